import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._budget.evaluate.cache import PairCache, claims
from tests.budget.kernels import cauchy

KEYWORDS = {"budget": 0.2, "kernel_id": "cauchy", "scale": "linear"}
# It says when it has claimed its first batch, and evaluates that once it is told to.
OTHER_RUN = f"""
import sys, time, gramsmith as gs
from tests.budget.kernels import cauchy
calls = []
def kernel(a, b):
    if not calls:
        print(flush=True)
        sys.stdin.readline()
    calls.append(time.sleep(0.001))
    return cauchy(a, b)
gs.approximate_kernel(range(60), kernel, cache=sys.argv[1], **{KEYWORDS})
print(len(calls))
"""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "pairs.sqlite"


@pytest.fixture(scope="module")
def alone():
    return gs.approximate_kernel(range(60), cauchy, **KEYWORDS)


@contextmanager
def other_run(cache):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", OTHER_RUN, cache], **pipes) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_two_processes_pay_once_between_them(cache, alone):
    calls = []
    with other_run(cache) as other:

        def kernel(a, b):
            if not calls:
                other.stdin.close()
            calls.append(time.sleep(0.001))
            return cauchy(a, b)

        result = gs.approximate_kernel(range(60), kernel, cache=cache, **KEYWORDS)
        theirs = int(other.stdout.read())
    assert len(calls) + theirs == alone.n_evaluations and result.n_cached == theirs > 0
    assert np.array_equal(result.matrix, alone.matrix)
    with closing(sqlite3.connect(cache)) as database:
        assert database.execute("SELECT * FROM runs UNION SELECT * FROM claims").fetchall() == []


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_dead_or_suspended_run_does_not_block_a_live_one(cache, alone, fate):
    with other_run(cache) as other:
        other.send_signal(getattr(signal, fate))
        with closing(sqlite3.connect(cache)) as database, database:  # only the suspended one is waited for
            database.execute("UPDATE runs SET expires = ?", (time.time() + (0.3 if fate == "SIGSTOP" else 1e4),))
        result = gs.approximate_kernel(range(60), cauchy, cache=cache, **KEYWORDS)
    assert result.n_cached == 0 and np.array_equal(result.matrix, alone.matrix)


@pytest.mark.filterwarnings("ignore:The kernel failed")
@pytest.mark.parametrize("strategy", ["landmarks", "pivoted_cholesky", "entries"])
def test_runs_that_differ_share_what_they_have_in_common(cache, strategy, monkeypatch):
    """One pair makes its batch raise, so runs also wait on batches that are repeated in parts."""
    monkeypatch.setattr(claims, "_LEAST_PATIENCE_SECONDS", 1e4)
    bought, together = [], threading.Barrier(3)

    def kernel(a, b):
        time.sleep(0.001)
        if ((a == 5) & (b == 5)).any():
            raise OSError("refused")
        bought.extend(map(frozenset, zip(a.tolist(), b.tolist(), strict=True)))
        return cauchy(a, b)

    def run(items):
        together.wait()
        return gs.approximate_kernel(items, kernel, batch=True, cache=cache, strategy=strategy, **KEYWORDS)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run, [np.arange(50), np.arange(50), np.arange(60)[::-1]]))
    assert len(bought) == len(set(bought)) and all(result.failures for result in results)


def test_a_run_that_is_alone_looks_each_pair_up_once(cache, monkeypatch):
    read, counts = PairCache._read, []
    monkeypatch.setattr(PairCache, "_read", lambda *given: counts.append(len(given[-1])) or read(*given))
    assert gs.approximate_kernel(range(60), cauchy, cache=cache, **KEYWORDS).n_evaluations == sum(counts)
