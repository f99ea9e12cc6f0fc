"""A kernel held whole or as a factor."""

import copy
from functools import cached_property

import numpy as np

from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, diagonal_of, eigh, gram, row_products
from gramsmith._schema import Key, stored
from gramsmith._types import Array, Labels

# Up to this many objects a result is a repaired dense matrix; above it, a thin factor. The limit is part of the
# documented behaviour, so it does not follow the machine's memory.
DENSE_LIMIT = 3000


# The factor is always stored, since a model trained on it needs the very same columns wherever the file is opened.
@stored("factor", values=Key("dense", optional=True), residual=Key(optional=True), labels=Key(optional=True))
class FactoredKernel:
    """``values = factor @ factor.T + diag(residual)``. Given as `dense` or as `factor`, it builds the other on use."""

    def __init__(
        self, *, dense: Array | None = None, factor: Array | None = None, residual: Array | None = None,
        labels: Labels = None,
    ) -> None:  # fmt: skip
        self.dense, self.labels = dense, labels
        if factor is not None:
            self.factor = factor
        self.n = len(self.factor if dense is None else dense)
        self.residual = np.zeros(self.n) if residual is None else residual
        self._taken_from: tuple[FactoredKernel, Array] | None = None

    @cached_property
    def values(self) -> Array:
        return self.fresh_values() if self.dense is None else self.dense

    @cached_property
    def factor(self) -> Array:
        if self._taken_from is None:
            return principal_factor(self.values)
        whole, positions = self._taken_from
        return whole.factor if self.n == whole.n else whole.factor[positions]

    def fresh_values(self) -> Array:
        """The matrix, for the caller to keep or to overwrite."""
        if self.dense is not None:
            return self.dense.copy()
        remedy = "Use factor and residual_diagonal, or entries(i, j), which need no such array."
        require_memory(8.0 * self.n**2, f"The {self.n:,} by {self.n:,} matrix", remedy)
        values = gram(self.factor)
        diagonal_of(values)[...] += self.residual
        return values

    def with_copies(self, positions: Array, labels: Labels) -> "FactoredKernel":
        """The kernel of a list in which these objects first occur in their order, and may recur. It shares `factor`."""
        if len(positions) == self.n:
            kernel = copy.copy(self)
            kernel.labels = labels
        elif self.dense is None or len(positions) > DENSE_LIMIT:
            kernel = FactoredKernel(factor=self.factor[positions], residual=self.residual[positions], labels=labels)
        else:
            kernel = FactoredKernel(dense=self.dense[np.ix_(positions, positions)], labels=labels)
        kernel._taken_from = self, positions
        return kernel

    def entries(self, rows: Array, columns: Array) -> Array:
        """At positions from 0, in two arrays of one shape."""
        if self.dense is not None:
            return self.dense[rows, columns]
        found = row_products(self.factor, rows, columns).reshape(rows.shape)
        found[rows == columns] += self.residual[rows[rows == columns]]
        return found[()]


def principal_factor(values: Array) -> Array:
    """F with F F' = values, without null directions; columns descend in length on the correlation scale."""
    # Decomposing the correlations keeps each object's entries accurate on its own scale.
    root = np.sqrt(np.where(values.diagonal() > 0, values.diagonal(), 1.0))
    eigenvalues, vectors = eigh(values / root[:, None] / root, overwrite=True)
    kept = np.flatnonzero(eigenvalues > EPS * np.sqrt(len(values)) * max(eigenvalues[-1], 0.0))[::-1]
    return np.ascontiguousarray(vectors[:, kept] * np.sqrt(eigenvalues[kept]) * root[:, None])
