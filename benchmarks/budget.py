"""`approximate_kernel`: accuracy beside scikit-learn's Nystroem, overhead, scaling and memory."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import gramsmith as gs
from benchmarks.harness import DATA, has_data, print_table

KERNELS = {"bace": 0.17, "digits": 0.06, "scop": 0.24, "leaf": 0.24}  # and the error to stay under
SEEDS = range(5)
SHARE = 0.1


def _lookup(K, i, j):
    return K[i, j]


def _approximate(K, **keywords):
    return gs.approximate_kernel(np.arange(len(K)), partial(_lookup, K), batch=True, **keywords)


def _nystroem(K, seed):
    """On the same budget, all of which goes on landmarks."""
    from sklearn.kernel_approximation import Nystroem

    n = len(K)
    count = max(m for m in range(n) if m * n - m * (m - 1) // 2 <= SHARE * n * (n + 1) / 2)
    peer = Nystroem(kernel=lambda a, b: K[int(a[0]), int(b[0])], n_components=count, random_state=seed)
    return peer.fit(np.arange(n)[:, None])


def _peer_features(K, peer, rows):
    """What `peer.transform` gives, without a Python call for each entry."""
    return K[np.ix_(rows, peer.component_indices_)] @ peer.normalization_.T


def _accuracy(train_kernel, test_kernel, y_train, y_test):
    from sklearn.svm import SVC

    return 100 * SVC(kernel="precomputed", C=10).fit(train_kernel, y_train).score(test_kernel, y_test)


def _files() -> Iterator[tuple[str, np.ndarray, dict]]:
    for name in KERNELS:
        saved = dict(np.load(DATA / "kernels" / f"{name}.npz"))
        yield name, saved["K"].astype(float), saved


def _error(approximation, K):
    return float(np.linalg.norm(approximation - K) / np.linalg.norm(K))


def error() -> None:
    """Relative Frobenius error at a tenth of the pairs: the median of five seeds."""

    def rows():
        for name, K, _ in _files():
            results = [_approximate(K, random_state=seed) for seed in SEEDS]
            errors = np.array([_error(result.matrix, K) for result in results])
            ratios = [result.relative_error for result in results] / errors
            features = [_peer_features(K, _nystroem(K, seed), np.arange(len(K))) for seed in SEEDS]
            peer = np.median([_error(F @ F.T, K) for F in features])
            yield (
                name,
                KERNELS[name],
                np.median(errors),
                errors.max(),
                f"{ratios.min():.2f} to {ratios.max():.2f}",
                peer,
            )

    if has_data():
        print_table(["kernel", "target", "gramsmith", "worst seed", "estimate / error", "Nystroem"], rows())


def accuracy() -> None:
    """An SVM on the saved folds, each with its own seed. Test objects are placed by `transform`."""

    def rows():
        for name, K, saved in _files():
            scores = []
            for fold in range(5):
                train, test = np.flatnonzero(saved["fold"] != fold), np.flatnonzero(saved["fold"] == fold)
                labels = saved["y"][train], saved["y"][test]
                ours = gs.approximate_kernel(train, partial(_lookup, K), batch=True, random_state=fold)
                peer = _nystroem(K[np.ix_(train, train)], fold)
                F, G = (_peer_features(K[:, train], peer, rows) for rows in (train, test))
                scores.append(
                    [
                        _accuracy(ours.matrix, ours.transform(test) @ ours.factor.T, *labels),
                        _accuracy(F @ F.T, G @ F.T, *labels),
                        _accuracy(K[np.ix_(train, train)], K[np.ix_(test, train)], *labels),
                    ]
                )
            yield name, *np.mean(scores, axis=0)

    if has_data():
        print_table(["kernel", "gramsmith", "Nystroem", "all pairs"], rows())


def strategies() -> None:
    """Relative error, with its estimate in brackets, for one seed."""

    def cell(K, **keywords):
        with warnings.catch_warnings(action="ignore", category=gs.DataWarning):
            result = _approximate(K, **keywords)
        return f"{_error(result.matrix, K):.3f} ({result.relative_error:.3f})"

    names = ["landmarks", "pivoted_cholesky", "entries"]
    if has_data():
        print_table(
            ["kernel", "budget", *names],
            (
                [name, budget, *(cell(K, budget=budget, strategy=strategy) for strategy in names)]
                for name, K, _ in _files()
                for budget in (0.1, 0.3)
            ),
        )


def _busy(a, b):
    """A millisecond of this thread's processor time."""
    end = time.thread_time() + 1e-3
    while time.thread_time() < end:
        pass
    return 1 / (1 + (a - b) ** 2)


def _free(a, b):
    return 1 / (1 + (a - b) ** 2)


def _seconds(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _cluster(n_workers):
    from distributed import LocalCluster

    return LocalCluster(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def overhead() -> None:
    """A kernel of 1 ms a pair and a new cache. Evaluation lasts from the call to its last pair, with a pool's start."""
    from distributed import Client

    items = np.random.default_rng(0).normal(size=450).tolist()
    count = gs.approximate_kernel(items, _free).n_evaluations

    def runs(folder):
        def run(name, **keywords):
            moments = {}

            def note(stage, *_):
                moments[stage] = time.perf_counter()

            start = time.perf_counter()
            gs.approximate_kernel(items, _busy, cache=folder / name, progress=note, **keywords)
            return moments["Evaluating pairs"] - start, time.perf_counter() - start

        yield "one worker", *run("serial")
        yield "n_jobs=2", *run("jobs", n_jobs=2)
        with ProcessPoolExecutor(2) as pool:
            yield "ProcessPoolExecutor(2)", *run("pool", executor=pool)
        with _cluster(2) as cluster, Client(cluster) as client:
            yield "Dask, two running workers", *run("dask", executor=client)

    bare = _seconds(lambda: [_busy(items[k % 450], items[k // 450]) for k in range(count)])[0]
    with tempfile.TemporaryDirectory() as folder:
        times = list(runs(Path(folder)))
    _, one, one_whole = times[0]
    print(f"A bare loop over {count:,} pairs takes {bare:.2f} s.\n")
    print_table(
        ["run", "evaluation, s", "times the bare loop", "speed-up", "whole call, s", "times the bare loop", "speed-up"],
        (
            [name, part, f"{part / bare:.3f}", one / part, whole, f"{whole / bare:.3f}", one_whole / whole]
            for name, part, whole in times
        ),
    )


def limits() -> None:
    """What the one client, scheduler and cache spend, on a kernel that costs next to nothing."""
    from distributed import Client

    items = np.random.default_rng(0).normal(size=20_000)
    run = partial(gs.approximate_kernel, items, _free, batch=True, max_landmarks=50)
    run(max_landmarks=2)  # imports

    def rows(cache):
        plain, result = _seconds(run)
        count = result.n_evaluations
        yield f"planning and fitting, {count:,} pairs", f"{1e6 * plain / count:.2f} us a pair"
        yield "writing the cache", f"{1e6 * (_seconds(partial(run, cache=cache))[0] - plain) / count:.2f} us a pair"
        yield "reading the cache", f"{1e6 * (_seconds(partial(run, cache=cache))[0] - plain) / count:.2f} us a pair"
        yield "size of the cache", f"{cache.stat().st_size / count:.0f} bytes a pair"
        with _cluster(2) as cluster, Client(cluster) as client:
            batches = []
            small = partial(run, max_landmarks=5, executor=client)
            small()
            start = time.process_time()  # the scheduler shares this process with the client
            small(progress=lambda *_: batches.append(1))
            spent = time.process_time() - start
        yield "Dask client and scheduler together", f"{1e3 * spent / len(batches):.1f} ms a batch"

    with tempfile.TemporaryDirectory() as folder:
        print_table(["cost", "measured"], rows(Path(folder) / "pairs.sqlite"))


_LARGE_RUN = """
import resource, sys, time
import numpy as np
import gramsmith as gs

def kernel(A, B):
    return np.exp(-((A - B) ** 2).sum(axis=1) / 100)

X = np.random.default_rng(0).normal(size=(100_000, 20))
start = time.perf_counter()
a = gs.approximate_kernel(X, kernel, batch=True, max_landmarks=100, cache=sys.argv[1] or None)
seconds = time.perf_counter() - start
i, j = np.random.default_rng(1).integers(len(X), size=(2, 100_000))
truth = kernel(X[i], X[j])
error = np.linalg.norm(a.entries(i, j) - truth) / np.linalg.norm(truth)
try:  # on Linux ru_maxrss starts from the parent's peak, so earlier tables would leak into this one
    peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
except OSError:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(a.n_evaluations, seconds, peak / 1e9, error, a.relative_error)
"""


def memory() -> None:
    """100,000 objects and 100 landmarks, each run in a process of its own."""

    def rows(folder):
        for cache in ("", os.path.join(folder, "pairs.sqlite")):
            output = subprocess.run([sys.executable, "-c", _LARGE_RUN, cache], capture_output=True, check=True).stdout
            calls, *figures = output.split()
            yield "on" if cache else "off", f"{int(calls):,}", *map(float, figures)

    with tempfile.TemporaryDirectory() as folder:
        print_table(["cache", "pairs", "seconds", "peak resident GB", "error", "estimate"], rows(folder))


TABLES = [error, accuracy, strategies, overhead, limits, memory]
