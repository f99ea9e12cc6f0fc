"""A problem as a list of linear functions of X: one row for each weighted or constrained entry, then the equalities."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._numerics import linalg
from gramsmith._repair.problem.definition import Problem, row_blocks
from gramsmith._types import Array

# A row of unit length whose squared distance from the span of the others is below this is their round-off.
_DEPENDENT = 1e-13
# Dependent rows contradict each other if their values disagree by this share, which round-off cannot explain.
_CONTRADICTION = 1e-11
_ROOT_COLUMNS = 512


@dataclass(frozen=True, eq=False)
class Functionals:
    """The map A from a symmetric X to its entries (i, j), followed by its products with flattened sparse matrices."""

    n: int
    i: Array
    j: Array
    general: Any

    def __len__(self) -> int:
        return len(self.i) + int(self.general.shape[0])

    def apply(self, X: Array) -> Array:
        entries: Array = X[self.i, self.j]
        return np.concatenate([entries, self.general @ X.ravel()]) if self.general.shape[0] else entries

    def adjoint(self, y: Array) -> Array:
        half = np.zeros((self.n, self.n))
        half[self.i, self.j] = y[: len(self.i)]
        if self.general.shape[0]:
            half += (y[len(self.i) :] @ self.general).reshape(half.shape)
        return np.asarray((half + half.T) / 2)

    def subset(self, index: Array) -> "Functionals":
        """The rows at these ascending positions."""
        entries, general = np.split(index, [np.searchsorted(index, len(self.i))])
        return Functionals(self.n, self.i[entries], self.j[entries], self.general[general - len(self.i)])

    def congruence(self, W: Array, out: Array, V: Array | None = None) -> None:
        """Fill the lower triangle of the column-major `out` with the matrix of y -> A(W A'(y) V), by default V = W."""
        upper, i, j, m = out.T, self.i, self.j, len(self.i)
        # Gathering columns once leaves only copies of contiguous rows for the m^2 part.
        if V is None:
            Wi, Wj = (W.take(index, axis=1) * np.sqrt(0.5) for index in (i, j))
            terms = [(Wi, Wj), (Wj, Wi)]
        else:
            Wi, Wj, Vi, Vj = (matrix.take(index, axis=1) / 2 for matrix in (W, V) for index in (i, j))
            terms = [(Wi, Vj), (Wj, Vi), (Vi, Wj), (Vj, Wi)]
        for rows in row_blocks(m) if m else ():
            rest = slice(rows.start, m)
            products = [first[i[rows], rest] for first, _ in terms]
            for product, (_, second) in zip(products, terms, strict=True):
                product *= second[j[rows], rest]
            for product in products[2:]:
                products[0] += product
            np.add(products[0], products[1], out=upper[rows, rest])
        for k, (support, M) in enumerate(self._general_blocks()):
            image = linalg.matmul(W[:, support], linalg.matmul(M, (W if V is None else V)[support]))
            upper[:, m + k] = self.apply(image + image.T) / 2

    def congruence_root(self, G: Array) -> Iterator[Array]:
        """Blocks of columns of a B for which B B' is the matrix of `congruence` at W = G G'."""
        first, second = np.triu_indices(G.shape[1])
        Gi, Gj, norms = G[self.i], G[self.j], np.where(first == second, 0.5, np.sqrt(0.5))
        general = np.zeros((self.general.shape[0], len(first)))
        for row, (support, M) in zip(general, self._general_blocks(), strict=True):
            row[:] = 2 * linalg.matmul(G[support].T, linalg.matmul(M, G[support]))[first, second]
        for start in range(0, len(first), _ROOT_COLUMNS):
            part = slice(start, start + _ROOT_COLUMNS)
            a, b = first[part], second[part]
            entries = Gi.take(a, axis=1) * Gj.take(b, axis=1) + Gi.take(b, axis=1) * Gj.take(a, axis=1)
            yield np.vstack([entries, general[:, part]]) * norms[part]

    def _general_blocks(self) -> Iterator[tuple[Array, Array]]:
        """For each general row, the rows that its matrix uses, and the matrix on those."""
        for start, stop in pairwise(self.general.indptr):
            support, positions = np.unique(np.divmod(self.general.indices[start:stop], self.n), return_inverse=True)
            M = np.zeros((len(support), len(support)))
            M[tuple(positions.reshape(2, -1))] = self.general.data[start:stop]
            yield support, M

    def coefficients(self, i: Array, j: Array) -> Any:
        """The general rows' entries (i, j), as a sparse matrix."""
        return self.general[:, i * self.n + j]


@dataclass(frozen=True, eq=False)
class Rows:
    """What is asked of each row. `weighted`, `bounded` and `exact` are positions among the rows.

    The distance is ||weights (x[weighted] - targets)||, under signs (x[bounded] - limits) >= 0 and x[exact] = values.
    An entry with two bounds is listed twice.
    """

    functionals: Functionals
    weighted: Array
    weights: Array
    targets: Array
    bounded: Array
    signs: Array
    limits: Array
    exact: Array
    values: Array
    offset: float  # the part of the distance that fixed entries contribute

    @classmethod
    def of(cls, problem: Problem) -> "Rows":
        n, (lower, upper) = problem.n, problem.box.dense()
        i, j = np.nonzero(np.triu(_is_row(problem.weights, lower, upper)))
        lower, upper, targets = lower[i, j], upper[i, j], problem.target[i, j]
        weights = problem.weights[i, j] * np.where(i == j, 1, np.sqrt(2))
        fixed = lower >= upper
        weighted = np.flatnonzero((weights > 0) & ~fixed)
        below, above = (np.flatnonzero(np.isfinite(side) & ~fixed) for side in (lower, upper))
        equalities = problem.equalities
        general = sparse.csr_array((0, n * n) if equalities is None else equalities.operator, copy=True)
        general.sum_duplicates()
        return cls(
            Functionals(n, i, j, general),
            weighted, weights[weighted], targets[weighted],
            np.concatenate([below, above]),
            np.repeat([1.0, -1.0], [len(below), len(above)]),
            np.concatenate([lower[below], upper[above]]),
            np.concatenate([np.flatnonzero(fixed), len(i) + np.arange(general.shape[0])]),
            np.concatenate([lower[fixed], () if equalities is None else equalities.values]),
            linalg.norm(weights[fixed] * (lower[fixed] - targets[fixed])),
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.functionals)

    @property
    def fixed(self) -> Array:
        """The positions of the fixed entries, which come first in `exact`."""
        return self.exact[: len(self.exact) - self.functionals.general.shape[0]]

    def total(self, weighted: Array | float, bounded: Array | float, exact: Array | float = 0.0) -> Array:
        """For each row, the sum of the terms that belong to it."""
        total = np.zeros(len(self))
        total[self.weighted], total[self.exact] = weighted, exact
        np.add.at(total, self.bounded, bounded)
        return total


def count_entries(problem: Problem) -> tuple[int, int]:
    """How many entries of one triangle are weighted or constrained, and how many are not fixed."""
    if problem.row_weights is not None and problem.box.is_diagonal:
        pairs = problem.n * (problem.n - 1) // 2
        return pairs + problem.n, pairs + int(np.count_nonzero(problem.box.lower < problem.box.upper))
    n_rows = n_free = 0
    for rows in row_blocks(problem.n):
        lower, upper = problem.box.dense(rows)
        n_rows += int(np.triu(_is_row(problem.weights[rows], lower, upper), rows.start).sum())
        n_free += int(np.triu(lower < upper, rows.start).sum())
    return n_rows, n_free


def _is_row(weights: Array, lower: Array, upper: Array) -> Array:
    return np.asarray((weights > 0) | np.isfinite(lower) | np.isfinite(upper))


def independent_rows(gram: Array, values: Array, sizes: Array) -> tuple[Array, Array | None]:
    """A basis among equations whose rows, no longer than about one, have the Gram matrix with this lower triangle.

    If the others contradict it, also a y that combines the rows to zero and the `values` to a positive number.
    `sizes` are the units of the values' round-off.
    """
    order, L = linalg.pivoted_cholesky(gram, _DEPENDENT)
    rank = L.shape[1]
    kept, dropped = order[:rank], order[rank:]
    y = np.zeros(len(values))
    y[dropped] = values[dropped]
    if rank and len(dropped):
        y[dropped] -= linalg.matmul(L[rank:], linalg.solve_triangular(L[:rank], values[kept]))
        y[kept] = -linalg.solve_triangular(L[:rank], linalg.matmul(L[rank:].T, y[dropped]), transpose=True)
    is_contradiction = linalg.inner(y, values) > _CONTRADICTION * linalg.inner(np.abs(y), sizes)
    return np.sort(kept), y if is_contradiction else None
