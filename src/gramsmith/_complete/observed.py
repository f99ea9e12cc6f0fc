"""The observed entries of a kernel, in one layout whatever form they came in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gramsmith._errors import warn
from gramsmith._inputs import label_of, list_names
from gramsmith._inputs.tables import row_of_each
from gramsmith._types import Array, Labels, Sparse


@dataclass(frozen=True, eq=False)
class Observed:
    """Off-diagonal entries in compressed rows with sorted columns, each pair standing in both of its rows."""

    starts: Array
    columns: Array
    values: Array
    precision: Array | None  # the squared weights, scaled to a mean of one
    diagonal: Array  # NaN where it is unknown
    labels: Labels

    @classmethod
    def from_dense(cls, values: Array, weights: Array | None, labels: Labels) -> "Observed":
        known = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
        diagonal = np.where(known.diagonal(), values.diagonal(), np.nan)
        np.fill_diagonal(known, False)
        starts = np.concatenate([[0], np.cumsum(known.sum(axis=1))])
        columns = np.broadcast_to(np.arange(len(values), dtype=np.int32), values.shape)[known]
        precision = None if weights is None else _precision(weights[known])
        return cls(starts, columns, values[known], precision, diagonal, labels)

    @classmethod
    def from_sparse(cls, matrix: Sparse, weights: Array | Sparse | None, labels: Labels) -> "Observed":
        """From a symmetric, canonical CSR matrix without NaN, and what `as_weights` gives."""
        n = matrix.shape[0]
        rows = row_of_each(matrix.indptr)
        if weights is not None and weights.ndim == 1:
            weights = weights[rows] * weights[matrix.indices]
        elif weights is not None:
            weights = np.asarray(weights[rows, matrix.indices]) if len(rows) else np.zeros(0)
        kept = rows != matrix.indices
        on_diagonal = np.flatnonzero(~kept if weights is None else ~kept & (weights > 0))
        diagonal = np.full(n, np.nan)
        diagonal[rows[on_diagonal]] = matrix.data[on_diagonal]
        if weights is not None:
            kept &= weights > 0
        starts = matrix.indptr - np.searchsorted(np.flatnonzero(~kept), matrix.indptr)
        precision = None if weights is None else _precision(weights[kept])
        columns = matrix.indices[kept].astype(np.int32, copy=False)
        return cls(starts.astype(np.int64), columns, matrix.data[kept], precision, diagonal, labels)

    @property
    def n(self) -> int:
        return len(self.diagonal)

    @property
    def n_pairs(self) -> int:
        return len(self.values) // 2

    @property
    def n_gaps(self) -> int:
        return self.n * (self.n - 1) // 2 - self.n_pairs

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def rows(self) -> Array:
        return row_of_each(self.starts)

    @cached_property
    def groups(self) -> Array:
        """For each object, the number of the group to which chains of observed pairs join it."""
        # In a symmetric graph the strong components are the ordinary ones, and they need no transpose.
        return np.asarray(connected_components(self.as_sparse(), directed=True, connection="strong")[1])

    def neighbours(self, i: int) -> Array:
        return self.columns[self.starts[i] : self.starts[i + 1]]

    def as_sparse(self) -> Sparse:
        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        return sparse.csr_array((self.values, self.columns, starts), shape=(self.n, self.n))

    def scattered(self, per_entry: Array) -> Array:
        """An n by n array with a number for each observed entry, and zero elsewhere."""
        dense = np.zeros((self.n, self.n), per_entry.dtype)
        dense[self.rows, self.columns] = per_entry
        return dense

    def names(self, positions: Array) -> str:
        return list_names(label_of(int(i), self.labels) for i in positions)


def row_sums(per_entry: Array, starts: Array) -> Array:
    sums = np.zeros(len(starts) - 1, per_entry.dtype)
    occupied = np.diff(starts) > 0
    if occupied.any():
        sums[occupied] = np.add.reduceat(per_entry, starts[:-1][occupied])
    return sums


def _precision(weights: Array) -> Array | None:
    if weights.size == 0 or weights.min() == weights.max():
        return None
    squares = (weights / weights.max()) ** 2
    return np.asarray(squares / squares.mean())


def warn_of_unlinked(observed: Observed, *, absent_is_small: bool) -> None:
    """Name the objects and the groups about whose similarity to the rest the data say nothing."""
    sizes = np.bincount(observed.groups)
    if len(sizes) == 1:
        return
    if len(alone := np.flatnonzero(sizes[observed.groups] == 1)):
        subject = "1 object has" if len(alone) == 1 else f"{len(alone):,} objects have"
        warn(
            f"{subject} no observed pair: {observed.names(alone)}. Nothing ties such an object to the others. "
            "Measure some of its pairs, or leave it out."
        )
    if len(linked := np.flatnonzero(sizes > 1)) > 1:
        first_members = np.unique(observed.groups, return_index=True)[1][linked[np.argsort(-sizes[linked])]]
        consequence = (
            "They are taken to be unrelated."
            if absent_is_small
            else "Entries between groups cannot be predicted. Measure pairs that join them, or complete each alone."
        )
        warn(
            f"The observed pairs fall into {len(linked):,} disconnected groups, those of "
            f"{observed.names(first_members)}. {consequence}"
        )
