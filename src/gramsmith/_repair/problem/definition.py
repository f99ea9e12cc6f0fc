"""The problem as solvers and the verifier see it: clean, symmetric and never changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from gramsmith._numerics.linalg import EPS, diagonal_of, norm
from gramsmith._types import Array, Labels, Sparse

_BLOCK_ENTRIES = 2**15  # entrywise work on this many numbers stays in cache


def round_off(n: int) -> float:
    """How far arithmetic can push an eigenvalue of an n by n matrix with a unit diagonal."""
    return (64 + 8 * n) * EPS


def row_blocks(n: int) -> Iterator[slice]:
    height = max(1, _BLOCK_ENTRIES // n)
    return (slice(start, min(n, start + height)) for start in range(0, n, height))


@dataclass(frozen=True, eq=False)
class Box:
    """Entrywise bounds, infinite where there are none. A fixed entry has equal bounds.

    `lower` and `upper` are whole matrices, diagonal included, or vectors if only the diagonal is constrained.
    """

    lower: Array
    upper: Array

    @property
    def is_diagonal(self) -> bool:
        return self.lower.ndim == 1

    def diagonal(self) -> tuple[Array, Array]:
        return (self.lower, self.upper) if self.is_diagonal else (self.lower.diagonal(), self.upper.diagonal())

    def dense(self, rows: slice = slice(None)) -> tuple[Array, Array]:
        """The bounds of some rows, by default of all, as matrices that must not be written to."""
        if not self.is_diagonal:
            return self.lower[rows], self.upper[rows]
        index = np.arange(len(self.lower))[rows]
        lower, upper = (np.full((len(index), len(self.lower)), side * np.inf) for side in (-1, 1))
        on_diagonal = np.arange(len(index)), index
        lower[on_diagonal], upper[on_diagonal] = self.lower[rows], self.upper[rows]
        return lower, upper

    @cached_property
    def blocks(self) -> list[tuple[Array, bool]]:
        """The rows of each group that constraints off the diagonal link, and whether its whole block is fixed."""
        if self.is_diagonal:
            return []
        from scipy.sparse.csgraph import connected_components

        groups = connected_components(np.isfinite(self.lower) | np.isfinite(self.upper), directed=False)[1]
        members = [np.flatnonzero(groups == group) for group in np.flatnonzero(np.bincount(groups) > 1)]
        is_fixed = self.lower == self.upper
        return [(rows, bool(is_fixed[np.ix_(rows, rows)].all())) for rows in members]

    def astype(self, dtype: DTypeLike) -> "Box":
        with np.errstate(over="ignore"):  # a bound beyond the type's range is as good as none
            return Box(self.lower.astype(dtype, copy=False), self.upper.astype(dtype, copy=False))

    def contains(self, X: Array) -> bool:
        part = X.diagonal() if self.is_diagonal else X
        return not np.count_nonzero((part < self.lower) | (part > self.upper))

    def clip(self, X: Array) -> Array:
        """Move X into the box, in place."""
        part = diagonal_of(X) if self.is_diagonal else X
        np.minimum(np.maximum(part, self.lower, out=part), self.upper, out=part)
        return X


@dataclass(frozen=True, eq=False)
class Equalities:
    """The constraints <M_k, X> = b_k. Row k of the sparse `operator` is the symmetric M_k, flattened."""

    operator: Sparse
    values: Array
    n: int

    def __len__(self) -> int:
        return len(self.values)

    def apply(self, X: Array) -> Array:
        return np.asarray(self.operator @ X.ravel())

    def adjoint(self, y: Array) -> Array:
        """The sum of y_k M_k."""
        return np.asarray(self.operator.T @ y).reshape(self.n, self.n)

    def restricted(self, objects: Array, chosen: Array | slice = slice(None)) -> "Equalities":
        """The chosen equalities, on the block of some ascending objects that holds all their entries."""
        rows, m = self.operator[chosen], len(objects)
        i, j = np.searchsorted(objects, np.divmod(rows.indices, self.n))
        operator = sparse.csr_array((rows.data, i * m + j, rows.indptr), (rows.shape[0], m * m))
        return Equalities(operator, self.values[chosen], m)

    def with_unit_rows(self, data: Array) -> tuple[Sparse, Array]:
        """The operator's pattern with other entries, and the norms that were divided out of its rows."""
        starts = self.operator.indptr
        units = np.array([norm(row) or 1.0 for row in np.split(data, starts[1:-1])])
        data = data / np.repeat(units, np.diff(starts))
        return sparse.csr_array((data, self.operator.indices, starts), self.operator.shape), units

    def sizes(self, diagonal: Array) -> Array:
        """How large each side can be for a semidefinite matrix with this diagonal: the unit of its error."""
        root = np.sqrt(np.abs(diagonal))
        return np.asarray(np.maximum(abs(self.operator) @ np.outer(root, root).ravel(), np.abs(self.values)))


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ||weights o (X - target)|| over X in the box, meeting the equalities, with X - floor I semidefinite."""

    target: Array  # finite; meaningless where the weight is zero
    weights: Array  # n by n, perhaps a broadcast view
    box: Box
    equalities: Equalities | None = None
    floor: float = 0.0
    row_weights: Array | None = None  # the positive w with weights = w w', if there is one
    null_space: Array | None = None  # orthonormal columns that every feasible X - floor I maps to zero
    labels: Labels = None

    @property
    def n(self) -> int:
        return len(self.target)

    @property
    def is_unweighted(self) -> bool:
        """Whether the weights are the one number 1, broadcast."""
        return self.weights.strides == (0, 0) and self.weights.item(0) == 1

    @cached_property
    def unknown(self) -> Array | None:
        """The entries that are neither weighted nor fixed, or None if there are none."""
        if self.row_weights is not None:
            return None
        lower, upper = self.box.dense()
        mask = (self.weights == 0) & (lower < upper)
        return mask if mask.any() else None

    @cached_property
    def magnitudes(self) -> Array:
        """A positive guess at the size of each diagonal entry of the answer."""
        lower, upper = self.box.diagonal()
        wanted = np.where(self.weights.diagonal() > 0, np.abs(self.target.diagonal()), np.inf)
        guess = np.maximum(np.clip(wanted, lower, upper), self.floor)
        if not (guess > 0).all():
            rows = np.abs(self.target).max(axis=1)
            guess = np.where(guess > 0, guess, np.where(rows > 0, rows, max(guess.max(), rows.max()) or self._hint()))
        return np.asarray(guess)

    def _hint(self) -> float:
        """The scale of a problem whose target is all zero, which only its constraints can give."""
        sizes = [np.abs(side[np.isfinite(side)]).max(initial=0) for side in (self.box.lower, self.box.upper)]
        if self.equalities is not None:
            reach = np.asarray(abs(self.equalities.operator).sum(axis=1)).ravel()
            sizes.append((np.abs(self.equalities.values)[reach > 0] / reach[reach > 0]).max(initial=0))
        return float(max(sizes)) or 1.0

    @cached_property
    def target_norm(self) -> float:
        return self.weighted_norm(self.target)

    def weighted_norm(self, X: Array) -> float:
        if self.is_unweighted:
            return norm(X)
        return norm(np.array([norm(self.weights[rows] * X[rows]) for rows in row_blocks(self.n)]))

    def distance(self, X: Array) -> float:
        if self.is_unweighted and X.size <= _BLOCK_ENTRIES:
            return norm(X - self.target)
        parts = [norm(self.weights[rows] * (X[rows] - self.target[rows])) for rows in row_blocks(self.n)]
        return norm(np.array(parts))

    def allowed_gap(self, X: Array, tol: float) -> float:
        """How far the distance of an optimal X may lie above the lower bound."""
        return tol * max(self.target_norm, self.weighted_norm(X))
