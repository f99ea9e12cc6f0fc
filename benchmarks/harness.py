"""Timing, memory and tables for the benchmark suites."""

import os
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# Third-party matrices that cannot be distributed with the project. docs/performance.md lists them.
DATA = Path(os.environ.get("GRAMSMITH_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def has_data() -> bool:
    """Whether the real data is here; says why a table is skipped if it is not."""
    if not DATA.is_dir():
        print("Skipped: the real data is absent. Set GRAMSMITH_DATA to its folder.")
    return DATA.is_dir()


def timed(call: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The least wall time of some calls, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        time.sleep(0.2)  # lets the previous call's BLAS threads stop spinning
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def eigh_seconds(n: int) -> float:
    """The unit "1 eigh": numpy.linalg.eigh on a random symmetric matrix."""
    noise = np.random.default_rng(0).normal(size=(n, n))
    symmetric = noise + noise.T
    return timed(lambda: np.linalg.eigh(symmetric))[0]


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most memory that Python and NumPy held at once for a call, LAPACK's workspace included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
