"""Stacks of small matrices, against batched `numpy.linalg.eigh` and against one call a matrix."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numba
import numpy as np
from scipy.stats import multivariate_normal

import gramsmith as gs
from benchmarks.harness import print_table, timed
from benchmarks.workloads import invalid_stack, rolling_stack

COUNTS = {5: 20_000, 10: 10_000, 30: 1_000, 100: 96}
_SAMPLE = 40  # members that also get a call of their own


def _stacks():
    for n, count in COUNTS.items():
        yield "invalid_stack", invalid_stack(count, n)
        yield "rolling_stack", rolling_stack(count, n, max(2 * n, 12))


def _on_one_core(call):
    cores, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, 1
    try:
        return call()
    finally:
        numba.config.NUMBA_NUM_THREADS = cores


def speed():
    """The whole call, with the check of the input and of every certificate. The unit is eigh of the same stack."""

    def rows():
        for name, A in _stacks():
            repair, unit = partial(gs.nearest_correlation, A), timed(partial(np.linalg.eigh, A))[0]
            seconds, rs = timed(repair)
            assert (rs.status == "optimal").all()
            alone = timed(partial(_on_one_core, repair))[0]
            loop = timed(lambda A=A: [gs.nearest_correlation(a) for a in A[:_SAMPLE]])[0] * len(A) / _SAMPLE
            check = timed(partial(gs.verify, A, rs.matrix, rs.certificate, unit_diagonal=True))[0]
            n, target = A.shape[1], 1 if A.shape[1] <= 10 else 3
            yield name, n, len(A), 1e6 * seconds / len(A), target, *(t / unit for t in (seconds, alone, loop, check))

    columns = ("µs a matrix", "Target", "eigh", "On one core", "One call a matrix", "verify")
    print_table(("Stack", "n", "Matrices", *columns), rows())


def accuracy():
    """Of the first 200 members: what the single verifier and SciPy accept, and the error beside a finer solve."""

    def rows():
        for name, A in _stacks():
            pairs = list(zip(A[:200], gs.nearest_correlation(A), strict=False))
            confirmed = sum(bool(gs.verify(a, r.matrix, r.certificate, unit_diagonal=True)) for a, r in pairs)
            usable = sum(
                multivariate_normal(cov=r.matrix, allow_singular=True).cov_object.rank == len(a) for a, r in pairs
            )
            error = max(np.abs(r.matrix - gs.nearest_correlation(a, tol=1e-10).matrix).max() for a, r in pairs)
            yield name, A.shape[1], len(pairs), confirmed, usable, float(error)

    print_table(("Stack", "n", "Members", "Confirmed", "Full rank for SciPy", "Largest error of an entry"), rows())


def first_call():
    """A new process that repairs a stack of 5 by 5 matrices, from its start to its end."""
    with tempfile.TemporaryDirectory() as cache:

        def seconds(count):
            script = f"import numpy, gramsmith; gramsmith.nearest_correlation(numpy.ones(({count}, 5, 5)))"
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            return timed(partial(subprocess.run, [sys.executable, "-c", script], env=environment, check=True), 1)[0]

        cases = (("7 matrices", 7), ("8 matrices, for the first time", 8), ("8 matrices, later", 8))
        print_table(("Process", "Seconds"), ((name, seconds(count)) for name, count in cases))


TABLES = (speed, accuracy, first_call)
