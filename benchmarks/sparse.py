"""`nearest_sparse` on linkage disequilibrium, beside the shrinking that geneticists use and the dense solver."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh, norm

import gramsmith as gs
from benchmarks.harness import DATA, eigh_seconds, has_data, print_table, timed


def windowed_ld(n, window=100, seed=0):
    """Correlations of variants within a window, without those below 0.05, in 1,000 mosaics of 12 founders."""
    rng, recent, columns, values = np.random.default_rng(seed), np.zeros((window, 1000)), [], []
    ancestry = rng.integers(0, 12, 1000)
    for k in range(n):
        crossing = rng.random(1000) < 4 / window
        ancestry[crossing] = rng.integers(0, 12, np.count_nonzero(crossing))
        carried = (rng.permutation(12) < rng.integers(1, 7))[ancestry] != (rng.random(1000) < 0.02)
        variant = (carried - carried.mean()) / (carried.std() * np.sqrt(1000))
        products = recent @ variant
        slots = np.flatnonzero(np.abs(products) >= 0.05)
        columns.append((k - 1 - (k - 1 - slots) % window).astype(np.int32))
        values.append(products[slots])
        recent[k % window] = variant
    starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    lower = sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts), (n, n))
    return sparse.csr_array(lower + lower.T + sparse.eye_array(n))


def _figures(r):
    return f"{r.distance:.4f}", f"{r.distance / r.lower_bound - 1:.3%}", r.status


def mice():
    if not has_data():
        return
    A, unit = sparse.csr_array(sparse.load_npz(DATA / "genetics/mouse_ld.npz"), dtype=float), eigh_seconds(2000)
    corner, least = A[:400, :400], eigsh(A, 1, which="SA", tol=1e-4)[0][0]
    dense = corner.toarray()
    calls = {
        "nearest_sparse, all": lambda: gs.nearest_sparse(A),
        "nearest_sparse, 400 rows": lambda: gs.nearest_sparse(corner),
        "nearest_psd with the zeros fixed, 400 rows": lambda: gs.nearest_psd(
            dense, fixed=dense == 0, keep_diagonal=True, tol=1e-4
        ),
    }

    def rows():
        for name, call in calls.items():
            seconds, r = timed(call, 1)
            yield name, *_figures(r), seconds, seconds / unit
        yield "shrinking, all", f"{norm(A - sparse.eye_array(A.shape[0])) * least / (least - 1):.4f}", *[""] * 4

    print_table(("call", "distance", "above the bound", "status", "seconds", "eigh of 2,000"), rows())


def _measured(path):
    seconds, r = timed(lambda: gs.nearest_sparse(sparse.load_npz(path)), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return *_figures(r), r.n_iter, seconds, peak / 1e9


def scaling():
    """Each size has a process of its own, whose whole peak memory is counted."""

    def row(n):
        with tempfile.TemporaryDirectory() as folder:
            sparse.save_npz(path := Path(folder, "ld.npz"), windowed_ld(n), compressed=False)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                return n, *pool.submit(_measured, path).result()

    header = ("n", "distance", "above the bound", "status", "iterations", "seconds", "GB")
    print_table(header, map(row, (10_000, 30_000, 100_000)))


TABLES = (mice, scaling)
