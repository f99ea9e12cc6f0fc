"""Products with a matrix of which only some cells matter."""

import numpy as np
from scipy import sparse

from gramsmith._numerics.linalg import matmul
from gramsmith._types import Array, Sparse

# BLAS fills a whole grid about this many times faster, cell for cell, than a loop visits chosen cells.
_BLAS_ADVANTAGE = 16
_SMALL_GRID = 2**19  # filled sooner than Numba is imported


def _is_dense(shape: tuple[int, int], n_cells: int) -> bool:
    return shape[0] * shape[1] <= max(_SMALL_GRID, _BLAS_ADVANTAGE * n_cells)


def sample(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """(left @ right.T)[rows, columns]."""
    if _is_dense((len(left), len(right)), len(rows)):
        return np.asarray(matmul(left, right.T)[rows, columns])
    from gramsmith._learn.pairs._loops import sampled_products

    out = np.empty(len(rows), left.dtype)
    left, right, rows, columns = map(np.ascontiguousarray, (left, right, rows, columns))
    sampled_products(left, right, rows, columns, out)
    return out


def times(matrix: Array | Sparse, B: Array) -> Array:
    """The product with a dense or sparse matrix."""
    return np.asarray(matrix @ B) if sparse.issparse(matrix) else matmul(matrix, B)


def distinct(codes: Array, n_codes: int) -> tuple[Array, Array]:
    """The ascending distinct codes, and each one's place among them, by counting where that beats sorting."""
    if n_codes > 4 * len(codes):
        return np.unique(codes, return_inverse=True)
    is_present = np.zeros(n_codes, bool)
    is_present[codes] = True
    found = np.flatnonzero(is_present)
    return found, codes if len(found) == n_codes else (np.cumsum(is_present) - 1)[codes]


class Cells:
    """Distinct cells of a grid, in row-major order."""

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.shape = rows, columns, shape
        self._flat = rows * shape[1] + columns if _is_dense(shape, len(rows)) else None
        self._row_starts = np.searchsorted(rows, np.arange(shape[0] + 1))

    def __len__(self) -> int:
        return len(self.rows)

    def sample(self, left: Array, right: Array) -> Array:
        """These cells of left @ right.T."""
        if self._flat is None:
            return sample(left, right, self.rows, self.columns)
        return np.asarray(matmul(left, right.T).take(self._flat))

    def sums(self, both: Array) -> Array:
        """Each cell's row value plus its column value, from the rows' values followed by the columns'."""
        return np.asarray(both.take(self.rows) + both[self.shape[0] :].take(self.columns))

    def margins(self, values: Array) -> Array:
        """The total of each row, then of each column: the adjoint of `sums`. No row or column may be empty."""
        of_rows = np.add.reduceat(values, self._row_starts[:-1], dtype=np.float64)
        return np.concatenate([of_rows, np.bincount(self.columns, values)])

    def spread(self, values: Array) -> Array | Sparse:
        """The matrix that holds `values` in these cells and is zero elsewhere, dense or sparse."""
        if self._flat is None:
            return sparse.csr_array((values, self.columns, self._row_starts), shape=self.shape)
        grid = np.zeros(self.shape, values.dtype)
        grid.ravel()[self._flat] = values
        return grid
