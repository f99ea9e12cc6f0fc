"""Gaussian regression of many rows at once, each on its own known entries."""

from dataclasses import dataclass

import numpy as np

from gramsmith._complete.observed import row_sums
from gramsmith._numerics.linalg import cholesky, cholesky_solve, matmul, row_squares, solve_triangular
from gramsmith._types import Array

_MOST_ENTRIES = 400  # of a row; the cost grows with their cube
_PRIOR_ENTRIES = 5  # the weight of all rows' misfit in that of one


@dataclass(frozen=True, eq=False)
class Entries:
    """The known entries on which rows are conditioned, row after row."""

    rows: Array
    columns: Array
    values: Array
    starts: Array
    precision: Array | None

    @classmethod
    def of(cls, known: Array, precision: Array | None = None) -> "Entries":
        """From rows with NaN for gaps. A long row keeps its largest entries, and an even sample of the others."""
        used, half = ~np.isnan(known), _MOST_ENTRIES // 2
        for i in np.flatnonzero(used.sum(axis=1) > _MOST_ENTRIES):
            smaller = np.argsort(-known[i], kind="stable")[half : used[i].sum()]
            used[i, np.delete(smaller, np.linspace(0, len(smaller) - 1, half).astype(int))] = False
        starts = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
        rows, columns = np.nonzero(used)
        return cls(rows, columns, known[used], starts, None if precision is None else precision[used])

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    def misfits(self, residuals: Array, weights: Array, typical: float | None = None) -> Array:
        """For each row, the factor on the covariance that suits its residuals; by default drawn towards all rows'."""
        sums = row_sums(residuals * weights, self.starts)
        typical = typical or max(sums.sum() / max(1, len(weights)), 1e-20)
        return np.asarray((np.maximum(sums, 0.0) + _PRIOR_ENTRIES * typical) / (self.counts + _PRIOR_ENTRIES))


@dataclass(frozen=True, eq=False)
class Process:
    """Row i has the covariance ``covariance - own[i] own[i]' + noise I``: what it adds to the estimate is left out."""

    covariance: Array
    own: Array | None
    noise: float
    entries: Entries

    def solve(self, residuals: Array) -> Array:
        """The inverse covariance of each row's entries, times its part of a vector or of each column of a matrix."""
        solved = np.empty(residuals.shape)
        for i in np.flatnonzero(self.entries.counts).tolist():
            span = self._span(i)
            solved[span] = cholesky_solve(self._root(i), residuals[span])
        return solved

    def means(self, weights: Array) -> Array:
        """The rows' expected residuals everywhere, from what `solve` made of the known ones."""
        spread = np.zeros((len(self.entries.counts), len(self.covariance)), np.float32)
        spread[self.entries.rows, self.entries.columns] = weights
        means = matmul(spread, self.covariance)
        if self.own is not None:
            means -= np.einsum("ij,ij->i", spread, self.own)[:, None] * self.own
        return means

    def variances(self, columns: Array) -> Array:
        """What is left of the variance at some columns of each row."""
        own = np.zeros(columns.shape, np.float32) if self.own is None else np.take_along_axis(self.own, columns, 1)
        left = self.covariance.diagonal()[columns] - own**2
        for i in np.flatnonzero(self.entries.counts).tolist():
            known = self.entries.columns[self._span(i)]
            cross = self.covariance.take(known[:, None] * len(self.covariance) + columns[i])
            if self.own is not None:
                cross -= self.own[i, known][:, None] * own[i]
            left[i] -= row_squares(solve_triangular(self._root(i).astype(np.float32), cross).T)
        return np.asarray(np.maximum(left, 0.0) + self.noise)

    def _span(self, i: int) -> slice:
        return slice(self.entries.starts[i], self.entries.starts[i + 1])

    def _root(self, i: int) -> Array:
        span, precision = self._span(i), self.entries.precision
        known = self.entries.columns[span]
        block = self.covariance.take(known[:, None] * len(self.covariance) + known).astype(np.float64)
        if self.own is not None:
            own = self.own[i, known].astype(np.float64)
            block -= own[:, None] * own
        noise = self.noise if precision is None else self.noise / precision[span]
        for _ in range(12):  # single precision can leave the covariance slightly indefinite
            if (root := cholesky(block, shift=noise)) is not None:
                return root
            noise = noise * 10
        raise np.linalg.LinAlgError("The covariance of a row is not finite.")
