"""`nearest_correlation`, `nearest_psd` and exact completion, beside R's nearPD, statsmodels and cvxpy with SCS."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import squareform

import gramsmith as gs
from benchmarks import workloads
from benchmarks.harness import DATA, eigh_seconds, has_data, peak_bytes, print_table, timed

FAMILIES = ("uniform", "mask", "wide")

_NEAR_PD = """
suppressMessages(library(Matrix))
args <- commandArgs(TRUE); n <- as.integer(args[2])
A <- matrix(readBin(args[1], "double", n * n), n)
seconds <- system.time(fit <- nearPD(A, corr = TRUE, maxit = 1000))[["elapsed"]]
cat(seconds, norm(as.matrix(fit$mat) - A, "F"), grepl("openblas", extSoftVersion()[["BLAS"]]))
"""


def _near_pd(A):
    """Seconds inside R and the distance, or why there are none."""
    if shutil.which("Rscript") is None:
        return "skipped: R is not installed"
    with tempfile.TemporaryDirectory() as folder:
        A.tofile(path := Path(folder, "A.bin"))
        run = subprocess.run(["Rscript", "-e", _NEAR_PD, path, str(len(A))], capture_output=True, text=True)
    if run.returncode:
        return "skipped: R lacks the package Matrix"
    seconds, distance, openblas = run.stdout.split()
    return (float(seconds), float(distance)) if openblas == "TRUE" else "skipped: R does not use OpenBLAS"


def _statsmodels(A):
    try:
        from statsmodels.stats.correlation_tools import corr_nearest
    except ImportError:
        return "skipped: statsmodels is not installed"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds, X = timed(lambda: corr_nearest(A), repeats=1)
    return seconds, float(np.linalg.norm(X - A))


def _scs(A, W):
    try:
        import cvxpy as cp
    except ImportError:
        return "skipped: cvxpy is not installed"

    def solve():
        X = cp.Variable(A.shape, PSD=True)
        cp.Problem(cp.Minimize(cp.sum_squares(cp.multiply(W, X - A))), [cp.diag(X) == 1]).solve("SCS", eps=1e-6)
        return X.value

    seconds, X = timed(solve, repeats=1)
    return seconds, float(np.linalg.norm(W * (X - A)))


def _row(name, call, n, peer_name="", peer=None):
    unit = eigh_seconds(n)
    seconds, result = timed(call)
    cells = [name, n, result.status, f"{result.distance:.7g}", seconds, seconds / unit]
    found = peer() if peer else ""
    if isinstance(found, str):
        return [*cells, f"{peer_name} {found}".strip(), "", "", ""]
    return [*cells, peer_name, f"{found[1]:.7g}", found[0], f"{found[0] / seconds:,.0f}"]


_HEADER = ("problem", "n", "status", "distance", "seconds", "eigh", "peer", "its distance", "its seconds", "times ours")


def plain():
    def rows():
        for n, name, peer in (100, "statsmodels", _statsmodels), (1000, "nearPD", _near_pd), (2000, "", None):
            A = workloads.noisy_correlation(n)
            yield _row(
                "noisy correlation", lambda A=A: gs.nearest_correlation(A), n, name, peer and (lambda A=A, p=peer: p(A))
            )

    print_table(_HEADER, rows())


def weighted(n=500):
    A = workloads.noisy_correlation(n)

    def row(family):
        W = workloads.weights(family, n)
        return _row(f"weights {family}", lambda: gs.nearest_correlation(A, weights=W), n, "SCS", lambda: _scs(A, W))

    print_table(_HEADER, map(row, FAMILIES))


def weighted_300():
    weighted(300)


def invalid_correlations(count, n, seed=0):
    """Indefinite pairwise correlations of five-factor returns over max(2n, 12) periods, 30% of them missing."""
    rng, periods, found = np.random.default_rng(seed), max(2 * n, 12), []
    while len(found) < count:
        loadings = np.vstack([rng.uniform(0.5, 1.5, n), rng.normal(0, 0.5, (4, n))])
        returns = rng.normal(size=(periods, 5)) @ loadings + rng.normal(size=(periods, n)) * rng.uniform(0.5, 1.5, n)
        A = (
            pd.DataFrame(returns)
            .mask(rng.random(returns.shape) < 0.3)
            .corr(min_periods=3)
            .fillna(0)
            .to_numpy(copy=True)
        )
        np.fill_diagonal(A, 1)
        if np.linalg.eigvalsh(A)[0] < 0:
            found.append(A)
    return found


def _alternating_projections(A, tol=1e-6):
    """Higham's (2002) loop as users write it, with no checks, no margin and no proof."""
    X, dykstra = A, np.zeros_like(A)
    while True:
        R = X - dykstra
        values, vectors = np.linalg.eigh(R)
        X = (vectors * np.maximum(values, 0)) @ vectors.T
        dykstra, error = X - R, np.linalg.norm(X.diagonal() - 1)
        np.fill_diagonal(X, 1)
        if error <= tol * np.linalg.norm(X):
            return X


def small():
    def row(n):
        matrices = invalid_correlations(2000 // n, n)
        ours, loop = (
            1e3 * timed(lambda f=f: list(map(f, matrices)), repeats=5)[0] / len(matrices)
            for f in (gs.nearest_correlation, _alternating_projections)
        )
        return n, ours, loop, loop / ours

    print_table(("n", "milliseconds a call", "alternating projections'", "times ours"), map(row, (5, 10, 15, 30, 100)))


def downstream():
    def row(name, matrices):
        optimal = accepted = 0
        for A in matrices:
            result = gs.nearest_correlation(A)
            optimal += result.status == "optimal"
            with suppress(np.linalg.LinAlgError):
                accepted += bool(
                    stats.multivariate_normal(cov=result.matrix) and stats.multivariate_t(shape=result.matrix)
                )
        return name, len(matrices), optimal, accepted

    sizes = np.geomspace(4, 500, 100).astype(int)
    rng = np.random.default_rng(0)
    uniform = [squareform(rng.uniform(-1, 1, n * (n - 1) // 2)) + np.eye(n) for n in sizes]
    rows = [row("uniform entries", uniform), row("noisy factors", [workloads.noisy_correlation(n, n) for n in sizes])]
    if has_data():
        names = ["high02", "tec03", "bhwi01", "mmb13", "fing97", "tyda99r1", "tyda99r2", "tyda99r3", "beyu11", "usgs13"]
        real = [np.loadtxt(DATA / "correlation" / f"{name}.csv", delimiter=",") for name in names]
        rows.append(row("Higham and Strabic's", [*real, np.load(DATA / "correlation" / "bccd16.npz")["A"]]))
    print_table(("matrices", "number", "optimal", "accepted by SciPy"), rows)


def completion():
    K, unit = workloads.digits_kernel(800), eigh_seconds(800)

    def row(observed):
        gaps = workloads.hide(K, observed)
        hidden = np.isnan(gaps)
        seconds, c = timed(lambda: gs.complete(gaps, method="sdp"))
        spectral = gs.complete(gaps, method="spectral")
        errors = [float(np.linalg.norm((X.matrix - K)[hidden]) / np.linalg.norm(K[hidden])) for X in (c, spectral)]
        return f"{observed:.0%}", c.repair.status, c.repair.centred, seconds, seconds / unit, *errors

    header = ("digits, observed", "status", "centred", "seconds", "eigh", "error on hidden", "spectral truncation's")
    print_table(header, map(row, (0.1, 0.3, 0.6)))


def memory():
    n = 2000
    A = workloads.noisy_correlation(n)

    def row(family):
        W = None if family == "none" else workloads.weights(family, n)
        return family, n, peak_bytes(lambda: gs.nearest_correlation(A, weights=W)) / A.nbytes

    print_table(("weights", "n", "peak memory in matrices"), map(row, ("none", *FAMILIES)))


def few_negative():
    def row(name, A):
        unit, (seconds, r) = eigh_seconds(len(A)), timed(lambda: gs.nearest_correlation(A))
        memory = peak_bytes(lambda: gs.nearest_correlation(A)) / A.nbytes
        return name, len(A), r.status, r.solver, seconds, seconds / unit, memory

    def rows():
        yield row("a stressed block", workloads.stressed_block(2000))
        yield row("late listings", workloads.late_listings(2000, 8000))
        A = workloads.stressed_block(10_000)
        seconds, r = timed(lambda: gs.nearest_correlation(A), repeats=1)
        memory = peak_bytes(lambda: gs.nearest_correlation(A)) / A.nbytes
        yield "a stressed block", len(A), r.status, r.solver, seconds, "", memory

    print_table(("problem", "n", "status", "solver", "seconds", "eigh", "peak memory in matrices"), rows())


def largest_real():
    if has_data():
        A = np.load(DATA / "correlation" / "bccd16.npz")["A"].astype(float)
        unit = eigh_seconds(len(A))

        def row(tol):
            seconds, r = timed(lambda: gs.nearest_correlation(A, tol=tol))
            return "bccd16", len(A), tol, r.status, f"{r.distance:.8f}", seconds, seconds / unit

        print_table(("matrix", "n", "tol", "status", "distance", "seconds", "eigh"), map(row, (1e-6, 1e-9)))


def import_time():
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode

    def seconds(statement):
        program = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return float(subprocess.check_output([sys.executable, "-c", program], env=environment))

    statements = ("import scipy.linalg, scipy.sparse", "import gramsmith", "from gramsmith import nearest_correlation")
    medians = [statistics.median(times) for times in zip(*[map(seconds, statements) for _ in range(9)], strict=True)]
    rows = ((f"`{statement}`", time, time / medians[0]) for statement, time in zip(statements, medians, strict=True))
    print_table(("statement", "seconds", "ratio"), rows)


TABLES = [plain, weighted, weighted_300, small, downstream, completion, memory, few_negative, largest_real, import_time]
