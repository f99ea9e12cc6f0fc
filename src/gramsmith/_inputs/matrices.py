"""The checks of a square matrix, and of those that go with it. With `keep_sparse`, a sparse one comes back as CSR."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, warn
from gramsmith._inputs.labels import aligned, column_labels, entry_name, is_default_index, label_of, require_unique
from gramsmith._inputs.shapes import what_it_seems
from gramsmith._inputs.symmetry import ASK_FOR_RULE, symmetrized
from gramsmith._inputs.tables import (
    as_real,
    as_stored,
    axes_of,
    first_entry,
    is_series,
    known_entries,
    round_off_of,
    row_of_each,
    unwrapped,
)
from gramsmith._types import Array, Labels, MatrixLike, Sparse


def as_square(
    A: MatrixLike, name: str = "A", *, unstored: float = np.nan, keep_sparse: bool = False, is_main: bool = True
) -> tuple[Array, Labels]:
    """A fresh square array, not yet symmetric, whose columns are in the order of its rows; and its labels."""
    table = unwrapped(A)
    table = table if hasattr(table, "shape") else as_real(table, name)
    if 0 in (shape := tuple(table.shape)):
        raise InputError(f"{name} is empty (shape {shape}). Pass a square matrix with at least one row.")
    if len(shape) != 2 or shape[0] != shape[1]:
        guess = what_it_seems(shape, name) if is_main and not sparse.issparse(table) else ""
        refusal = f"{name} must be a square matrix, with a row and a column for each object, not shape {shape}."
        raise InputError(f"{refusal} {guess}".strip())
    stays_sparse = keep_sparse and sparse.issparse(table)
    values = as_stored(table, name) if stays_sparse else as_real(table, name, unstored=unstored)
    rows, columns = axes_of(table)
    if rows is None or columns is None:
        return values, columns if rows is None else rows
    if is_default_index(rows) or is_default_index(columns):
        # Labels on one axis name both, unless they are the other axis's positions in another order.
        labels = columns if is_default_index(rows) else rows
        require_unique(labels, f"The labels of {name}")
        if not (labels.dtype.kind in "iu" and set(labels) == set(range(len(labels)))):
            return values, labels
    require_unique(rows, f"The row labels of {name}")
    return aligned(values, columns, rows, f"The column labels of {name}", axis=1), rows


def as_symmetric(
    A: MatrixLike, name: str = "A", rule: str | None = None, *, remedy: str = ASK_FOR_RULE, keep_sparse: bool = False
) -> tuple[Array, Labels]:
    """A fresh, exactly symmetric float64 array with NaN for unknown entries; and its labels."""
    table = unwrapped(A)
    values, labels = as_square(table, name, keep_sparse=keep_sparse)
    require_finite(values, name, labels, labels)
    values = known_entries(values) if sparse.issparse(values) else values
    return symmetrized(values, name, labels, rule, round_off=round_off_of(table), remedy=remedy), labels


def as_complete(
    A: MatrixLike, name: str, rule: str | None = None, *, remedy: str = ASK_FOR_RULE
) -> tuple[Array, Labels]:
    """The same for a matrix that may have no gaps."""
    values, labels = as_symmetric(A, name, rule, remedy=remedy)
    if (unknown := np.isnan(values)).any():
        raise InputError(
            f"{name} has {unknown.sum():,} unknown entries (NaN), the first at "
            f"{entry_name(*first_entry(unknown), labels)}. Fill them in with `complete`, and pass its result."
        )
    return values, labels


def as_companion(
    value: MatrixLike, name: str, n: int, labels: Labels, *, unstored: float = np.nan, keep_sparse: bool = False
) -> Array:
    """A matrix that goes with the main one (weights, a mask, bounds), aligned to it by label."""
    values, own_labels = as_square(value, name, unstored=unstored, keep_sparse=keep_sparse, is_main=False)
    for axis in (0, 1):
        values = aligned(values, own_labels, labels, f"The labels of {name}", axis=axis)
    if values.shape != (n, n):
        raise InputError(f"{name} has shape {values.shape}, and the matrix has shape {(n, n)}. They must be the same.")
    return values


def as_weights(weights: MatrixLike, n: int, labels: Labels, *, keep_sparse: bool = False) -> Array:
    """Finite, non-negative weights: a symmetric matrix, or a vector w that means w_i w_j."""
    table, rule = unwrapped(weights), "Weights must be finite, not negative"
    table = table if hasattr(table, "shape") else as_real(table, "weights")
    if len(table.shape) == 1:
        given, found = as_real(table, "weights"), axes_of(table)[0]
        w = aligned(given, found, labels, "The labels of weights")
        if w is not given and is_default_index(found):
            warn(
                "weights is numbered from 0, and the matrix has those numbers as labels in another order, so they "
                "were matched by label. Pass weights.to_numpy() to match by position."
            )
        if len(w) != n:
            raise InputError(f"weights has {len(w)} values and the matrix has {n} rows. Give one for each row.")
        if (bad := ~(np.isfinite(w) & (w >= 0))).any():
            raise InputError(f"The weight of {label_of(int(np.argmax(bad)), labels)!r} is {w[bad][0]}. {rule}.")
        return w
    if axes_of(table)[0] is None and table.shape != (n, n):
        raise InputError(f"weights has shape {table.shape}. It must be a vector of {n} or a matrix of shape {(n, n)}.")
    W = as_companion(table, "weights", n, labels, unstored=0.0, keep_sparse=keep_sparse)
    W = W if sparse.issparse(W) else np.where(np.isnan(W), W.T, W)
    if found := first_where(W, lambda values: ~(np.isfinite(values) & (values >= 0)), labels, labels):
        raise InputError(f"The weight at {found[0]} is {found[1]}. {rule}; 0 marks an unknown entry.")
    return symmetrized(W, "weights", labels, round_off=round_off_of(table), remedy="Give both the same weight.")


def as_weight_matrix(weights: MatrixLike, n: int, labels: Labels) -> Array:
    W = as_weights(weights, n, labels)
    return np.outer(W, W) if W.ndim == 1 else W


def as_rows(rows: MatrixLike, name: str, n: int, labels: Labels) -> tuple[Sparse, Labels, bool]:
    """New objects' known entries with n old ones, as CSR; their labels; and whether they came as a single vector."""
    table = unwrapped(rows)
    frame = table.to_frame().T if is_series(table) else table
    own_labels, columns = axes_of(frame)
    values = frame if sparse.issparse(frame) else as_real(frame, name)
    is_single = is_series(table) or values.ndim == 1
    values = values.reshape(1, -1) if is_single else values
    values = as_stored(values, name) if sparse.issparse(values) else values
    what = f"The columns of {name}"
    values = aligned(values, column_labels(columns, labels, what), labels, what, axis=1, needed=False)
    if values.ndim != 2 or values.shape[1] != n:
        raise InputError(
            f"{name} has shape {values.shape}. It needs a row for each new object and a column for each of the "
            f"{n:,} objects of the kernel, with NaN where the pair is unknown."
        )
    require_finite(values, name, own_labels, labels)
    if sparse.issparse(values):
        return known_entries(as_stored(values, name)), own_labels, is_single
    known = ~np.isnan(values)
    starts = np.concatenate([[0], np.cumsum(known.sum(axis=1))])
    return sparse.csr_array((values[known], np.nonzero(known)[1], starts), shape=values.shape), own_labels, is_single


def require_finite(values: Array | Sparse, name: str, rows: Labels, columns: Labels) -> None:
    """Refuse infinity. NaN passes."""
    if found := first_where(values, np.isinf, rows, columns):
        raise InputError(f"{name} is infinite at {found[0]}: {found[1]}. Use NaN for an unknown entry.")


def first_where(
    values: Array | Sparse, is_bad: Callable[[Array], Array], rows: Labels, columns: Labels
) -> tuple[str, float] | None:
    """The name and the value of the first bad entry of an array or a CSR matrix, if there is one."""
    if not np.count_nonzero(bad := is_bad(values if isinstance(values, np.ndarray) else values.data)):
        return None
    k = bad.argmax()
    i, j = first_entry(bad) if isinstance(values, np.ndarray) else (row_of_each(values.indptr)[k], values.indices[k])
    return f"({label_of(i, rows)!r}, {label_of(j, columns)!r})", float(values[i, j])
