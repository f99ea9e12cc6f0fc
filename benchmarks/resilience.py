"""Damaged caches, runs that share one, and clusters that grow. The kernels sleep, so two cores can play many."""

import logging
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import gramsmith as gs
from benchmarks.harness import print_table

_WORKERS = 8


def _free(a, b):
    return 1 / (1 + (a - b) ** 2 / 400)


def _slow(a, b):
    time.sleep(0.01)
    return _free(a, b)


def _paid(result) -> int:
    return result.n_evaluations - result.n_cached


def damage() -> None:
    """200 bytes of a cache, each changed in a copy of its own. Zero bytes, which are mostly unused, are spared."""
    rng, rows = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        keywords = {"budget": 0.5, "cache": (cache := Path(folder, "pairs.sqlite"))}
        sound = gs.approximate_kernel(range(100), _free, **keywords)
        content = np.fromfile(cache, np.uint8)
        for place in rng.choice(np.flatnonzero(content), 200):
            flipped = content.copy()
            flipped[place] ^= rng.integers(1, 256, dtype=np.uint8)
            flipped.tofile(cache)
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    result = gs.approximate_kernel(range(100), _free, **keywords)
                except gs.InputError:
                    rows.setdefault("refused", []).append(0)
                    continue
            same = "same result" if np.array_equal(result.matrix, sound.matrix) else "CHANGED result"
            rows.setdefault(f"{same}, {'with a' if caught else 'no'} warning", []).append(_paid(result))
    header = ["outcome", "flips", f"most pairs bought again, of {sound.n_evaluations:,}"]
    print_table(header, ([outcome, len(paid), max(paid)] for outcome, paid in rows.items()))


def _run_on(cache: Path, start: float) -> tuple[int, float]:
    time.sleep(max(0.0, start - time.time()))
    return _paid(gs.approximate_kernel(range(100), _slow, budget=0.1, cache=cache)), time.time() - start


def sharing() -> None:
    """Processes that start the same run together on one new cache."""

    def rows(folder, pool):
        for count in 1, 2, 4:
            runs = list(pool.map(_run_on, [Path(folder, f"{count}.sqlite")] * count, [time.time() + 5] * count))
            yield count, sum(paid for paid, _ in runs), max(seconds for _, seconds in runs)

    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(4, get_context("spawn")) as pool:
        print_table(["runs", "pairs paid for in all", "seconds"], rows(folder, pool))


def adaptive() -> None:
    """38 s of kernel calls. Start-up is the time that the fixed cluster's workers take to appear."""
    from distributed import Client, LocalCluster

    def row(name, n_workers, minimum=None):
        with LocalCluster(
            n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster, Client(cluster) as client:  # fmt: skip
            start = time.perf_counter()
            cluster.scale(n_workers)
            if n_workers:
                client.wait_for_workers(n_workers)
            if minimum is not None:
                cluster.adapt(minimum=minimum, maximum=_WORKERS)
            ready, sizes = time.perf_counter(), []
            gs.approximate_kernel(
                range(200), _slow, budget=3800, executor=client,
                progress=lambda *_: sizes.append(len(cluster.scheduler.workers)),
            )  # fmt: skip
            return name, ready - start, time.perf_counter() - ready, max(sizes)

    gs.approximate_kernel(range(200), _free, budget=3800)  # imports
    clusters = [("fixed", _WORKERS), ("adaptive from one worker", 1, 1), ("adaptive from none", 0, 0)]
    print_table(["cluster", "start-up, s", "run, s", "most workers"], (row(*cluster) for cluster in clusters))


TABLES = [damage, sharing, adaptive]
