"""Randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber), as a way to choose landmarks."""

import numpy as np

from gramsmith._budget.choices import Choices, stream
from gramsmith._budget.sample import Sample
from gramsmith._numerics.linalg import matmul

# Both are shares of an object's self-similarity.
_EXPLAINED = 1e-12  # a smaller residual is round-off
_INDEFINITE = 1e-3  # a residual this far below zero is not, even from a kernel in single precision


class Pivots:
    """Draws each landmark in proportion to the self-similarity that the earlier ones leave unexplained.

    For a semidefinite kernel that residual is never negative. When it is, the method's guarantees and its own error
    measure are void, so `is_usable` turns false and the remaining landmarks are to be drawn uniformly.
    """

    def __init__(self, sample: Sample, choices: Choices) -> None:
        self._sample, self._choices = sample, choices
        self._residual = np.where(sample.eligible, sample.diagonal, 0.0)
        self._factor = np.empty((0, sample.n))
        self._rank = 0
        self._intact = sample.eligible.copy()  # objects whose residual no failed call has spoilt
        self._draws = stream(choices.seed, "pivots").random(sample.n)
        self.negative_residual: tuple[int, float] | None = None

    @property
    def is_usable(self) -> bool:
        return self.negative_residual is None and bool(2 * self._intact.sum() > self._sample.eligible.sum())

    @property
    def is_exhausted(self) -> bool:
        """Whether the landmarks span every object, so that more would be wasted."""
        return self.is_usable and not self._residual.any()

    def extend_to(self, count: int) -> None:
        sample = self._sample
        sample.reserve(count)
        self._factor = np.concatenate([self._factor[: self._rank], np.empty((count - self._rank, sample.n))])
        while len(sample.landmarks) < count and self.is_usable and not self.is_exhausted:
            pivot = self._next()
            sample.add_landmarks(np.array([pivot]))
            self._eliminate(pivot)

    def _next(self) -> int:
        earlier = self._choices.chosen("pivots")
        if (earlier := earlier[self._residual[earlier] > 0]).size:
            return int(earlier[0])
        mass = np.cumsum(self._residual)
        pivot = int(np.searchsorted(mass, self._draws[len(self._sample.landmarks)] * mass[-1], side="right"))
        self._choices.add("pivots", np.array([pivot]))
        return pivot

    def _eliminate(self, pivot: int) -> None:
        column, diagonal = self._sample.columns[:, -1], self._sample.diagonal
        failed = np.isnan(column)
        if 2 * failed.sum() > len(column):  # the pivot is at fault, not its partners
            self._residual[pivot], self._intact[pivot] = 0.0, False
            return
        self._intact &= ~failed
        factor = self._factor[: self._rank]
        step = (column - matmul(factor.T, factor[:, pivot].copy())) / np.sqrt(self._residual[pivot])
        self._factor[self._rank] = step = np.where(self._intact, step, 0.0)
        self._rank += 1
        residual = np.where(self._intact, self._residual - step**2, 0.0)
        shares = np.divide(residual, diagonal, out=np.zeros_like(residual), where=self._intact)
        if shares.min() < -_INDEFINITE:
            self.negative_residual = int(shares.argmin()), float(residual[shares.argmin()])
        self._residual = np.where(shares > _EXPLAINED, residual, 0.0)
        self._residual[pivot] = 0.0
