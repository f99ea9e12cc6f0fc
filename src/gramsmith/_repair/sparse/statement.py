"""The user's matrix as the symmetric CSR array of a repair that keeps its zeros and its diagonal."""

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs import as_square, entry_name, require_finite, round_off_of, symmetrized, unwrapped
from gramsmith._inputs.matrices import first_where
from gramsmith._inputs.tables import row_of_each
from gramsmith._types import Labels, MatrixLike, Sparse

_SAFE_SIZES = 1e-140, 1e140


def as_pattern(A: MatrixLike, name: str, rule: str | None) -> tuple[Sparse, Labels]:
    """What a sparse matrix stores, or a dense one's entries that are not zero. A single triangle is mirrored."""
    table = unwrapped(A)
    values, labels = as_square(table, name, keep_sparse=True)
    values = sparse.csr_array(values)
    values = values if values.has_sorted_indices else values.sorted_indices()
    require_finite(values, name, labels, labels)
    if found := first_where(values, np.isnan, labels, labels):
        raise InputError(
            f"{name} is unknown (NaN) at {found[0]}, and a repair that keeps zeros fills no gaps. Give its value, or 0."
        )
    rows = row_of_each(values.indptr)
    if (rows < values.indices).any() and (rows > values.indices).any():
        del rows
        mirror = values.T.tocsr()
        if not (np.array_equal(mirror.indptr, values.indptr) and np.array_equal(mirror.indices, values.indices)):
            own, other = values.tocoo(), mirror.tocoo()  # the side that is not stored is a zero, and not a gap
            places = np.append(own.row, other.row), np.append(own.col, other.col)
            values = sparse.csr_array((np.append(own.data, np.zeros(other.nnz)), places), values.shape)
        del mirror
    return symmetrized(values, name, labels, rule, round_off=round_off_of(table)), labels


def stated(A: MatrixLike, rule: str | None, unit_diagonal: bool = False) -> tuple[Sparse, Labels]:
    """`unit_diagonal` supplies the ones that a list of correlations leaves out."""
    values, labels = as_pattern(A, "A", rule)
    if unit_diagonal:
        if (off := (np.abs(values.diagonal() - 1) > round_off_of(A)) & (values.diagonal() != 0)).any():
            i = int(off.argmax())
            raise InputError(
                f"Entry {entry_name(i, i, labels)} is {values[i, i]:g}. A repair that keeps zeros keeps the diagonal "
                "too, so it cannot make this a correlation matrix. Rescale it first."
            )
        if (values.diagonal() != 1).any():
            entries, n = values.tocoo(), values.shape[0]
            kept = entries.row != entries.col
            places = tuple(np.append(index[kept], np.arange(n, dtype=index.dtype)) for index in entries.coords)
            values = sparse.csr_array((np.append(entries.data[kept], np.ones(n)), places), values.shape)
    diagonal, largest = values.diagonal(), abs(values).max(axis=1).toarray().ravel()
    if (bad := (diagonal <= 0) & (largest > 0)).any():
        i = int(bad.argmax())
        raise InputError(
            f"Diagonal entry {entry_name(i, i, labels)} is {diagonal[i]:g}, or is not stored. The diagonal is kept, so "
            "it must be positive wherever a row has entries. For correlations, store the ones, as setdiag(1) does."
        )
    if largest.max() > _SAFE_SIZES[1] or diagonal.min(initial=1, where=diagonal > 0) < _SAFE_SIZES[0]:
        raise InputError("The entries lie beyond 1e-140 or 1e140, where their squares are lost. Rescale the matrix.")
    return values, labels
