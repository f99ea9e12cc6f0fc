"""The weighted squared error of a product of factors on the observed entries: by BLAS or by compiled loops."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from gramsmith._complete.observed import Observed
from gramsmith._kernels.factored import DENSE_LIMIT
from gramsmith._numerics.linalg import inner, matmul
from gramsmith._types import Array

_ALWAYS_DENSE = 1000  # objects; up to here a whole fit through BLAS takes about as long as loading the compiled loops
_DENSE_SHARE = 0.25  # of entries observed, above which BLAS wins although it also computes the gaps
_DOUBLE_PRECISION = 300  # objects; up to here float64 costs little, and exact low rank is recovered to more digits
_ENTRIES_PER_TASK = 2**17  # fixed, so that sums and results do not depend on the number of threads


class Misfit(Protocol):
    """Holds R = weights * (targets - left @ right.T), which is symmetric and zero on the gaps."""

    def update(self, left: Array, right: Array) -> tuple[float, Array]:
        """Recompute R. Return the weighted squared error, each pair counted twice, and R @ right."""

    def times(self, B: Array) -> Array:
        """R @ B."""


class DenseMisfit:
    def __init__(self, observed: Observed, targets: Array, weights: Array) -> None:
        self.targets, self.weights = observed.scattered(targets), observed.scattered(weights)
        self.residuals = np.zeros_like(self.targets)

    def update(self, left: Array, right: Array) -> tuple[float, Array]:
        differences = matmul(left, right.T)
        np.subtract(self.targets, differences, out=differences)
        np.multiply(differences, self.weights, out=self.residuals)
        return inner(differences, self.residuals), self.times(right)

    def times(self, B: Array) -> Array:
        return matmul(self.residuals, B)


class SparseMisfit:
    def __init__(self, observed: Observed, targets: Array, weights: Array) -> None:
        from gramsmith._complete import loops

        self.loops = loops
        self.starts, self.columns, self.targets, self.weights = observed.starts, observed.columns, targets, weights
        self.residuals = np.zeros_like(targets)
        cuts = np.searchsorted(self.starts, np.arange(0, len(targets), _ENTRIES_PER_TASK))
        self.cuts = np.unique(np.append(cuts, observed.n)).tolist()

    def update(self, left: Array, right: Array) -> tuple[float, Array]:
        padded = self._padded(right)
        product = np.zeros_like(padded)
        factors = (padded if left is right else self._padded(left), padded)
        error = self._run(self.loops.residual_pass, self.targets, self.weights, *factors, self.residuals, product)
        return error, product[:, : right.shape[1]]

    def times(self, B: Array) -> Array:
        padded = self._padded(B)
        product = np.zeros_like(padded)
        self._run(self.loops.product_pass, self.residuals, padded, product)
        return product[:, : B.shape[1]]

    def _padded(self, B: Array) -> Array:
        padded = np.zeros((len(B), B.shape[1] + -B.shape[1] % self.loops.LANES), np.float32)
        padded[:, : B.shape[1]] = B
        return padded

    def _run(self, loop: Callable[..., float], *arrays: Array) -> float:
        def task(first: int, last: int) -> float:
            return loop(first, last, self.starts, self.columns, *arrays)

        # Plain threads, unlike Numba's own pool, are safe after a fork and under a caller's threads.
        with ThreadPoolExecutor(self.loops.thread_count()) as pool:
            return float(sum(pool.map(task, self.cuts, self.cuts[1:])))


def _suits_blas(observed: Observed) -> bool:
    n = observed.n
    return n <= _ALWAYS_DENSE or (n <= DENSE_LIMIT and len(observed.values) >= _DENSE_SHARE * n * n)


def working_precision(observed: Observed) -> type[np.floating[Any]]:
    return np.float64 if observed.n <= _DOUBLE_PRECISION else np.float32


def misfit_for(observed: Observed, targets: Array, weights: Array) -> Misfit:
    return (DenseMisfit if _suits_blas(observed) else SparseMisfit)(observed, targets, weights)


@contextmanager
def threads_for(observed: Observed) -> Iterator[None]:
    """Keep BLAS on one thread beside the compiled loops, from which its idle, spinning threads would take cores."""
    if _suits_blas(observed):
        yield
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, user_api="blas"):
        yield
