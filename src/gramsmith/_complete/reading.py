"""Checks of the inputs that `_inputs` cannot take: kernels too large to be dense, and the rows of new objects."""

from typing import Any

import numpy as np
from scipy import sparse

from gramsmith import _inputs
from gramsmith._complete.observed import Observed, row_of_each
from gramsmith._errors import InputError
from gramsmith._inputs import Labels, entry_name, label_of
from gramsmith._numerics.linalg import Array


def attached_labels(K: Any) -> Labels:
    """The labels that `read_matrix` hangs on a sparse matrix."""
    return getattr(K, "labels", None) if sparse.issparse(K) else None


def read_sparse(K: Any, weights: Any, symmetrize: str | None) -> Observed:
    """The observed entries of a sparse matrix, under the same rules as a dense one, without an n by n array."""
    if K.shape[0] != K.shape[-1] or K.ndim != 2:
        raise InputError(f"K must be a square matrix, with a row and a column for each object, not shape {K.shape}.")
    labels = attached_labels(K)
    matrix = _stored_numbers(K, "K")
    _require_finite(matrix, "K", labels, labels)
    remedy = 'Pass symmetrize="mean", "upper", "lower" or "max" to say which value to use.'
    matrix = _symmetrized(matrix, "K", labels, symmetrize, _inputs.round_off_of(K), remedy)
    return Observed.from_sparse(matrix, None if weights is None else _weights_at(matrix, weights, labels), labels)


def read_rows(new_rows: Any, n: int, labels: Labels) -> tuple[Any, Labels]:
    """The observed entries of new objects as a CSR matrix with the training objects' columns; and their labels."""
    if _inputs.is_series(new_rows):
        new_rows = new_rows.to_frame().T
    row_labels = new_rows.index if _inputs.is_frame(new_rows) else attached_labels(new_rows)
    values = new_rows if sparse.issparse(new_rows) else _inputs.as_real(new_rows, "new_rows")
    values = values.reshape(1, -1) if values.ndim == 1 else values
    if _inputs.is_frame(new_rows) and labels is not None and not _columns_are_positions(new_rows.columns, labels):
        values = _aligned(values, new_rows.columns, labels)
    if values.ndim != 2 or values.shape[1] != n:
        raise InputError(
            f"new_rows has shape {values.shape}. It needs a row for each new object and a column for each of the "
            f"{n:,} objects of the kernel, with NaN where the pair is unknown."
        )
    if sparse.issparse(values):
        matrix = _stored_numbers(values, "new_rows")
    else:
        known = ~np.isnan(values)
        starts = np.concatenate([[0], np.cumsum(known.sum(axis=1))])
        matrix = sparse.csr_array((values[known], np.nonzero(known)[1], starts), shape=values.shape)
    _require_finite(matrix, "new_rows", row_labels, labels)
    return matrix, row_labels


def _columns_are_positions(columns: Labels, labels: Labels) -> bool:
    return type(columns).__name__ == "RangeIndex" and len(columns) == len(labels) and not columns.isin(labels).all()


def _aligned(values: Array, columns: Labels, labels: Labels) -> Array:
    """Columns in the order of `labels`. An object that has no column is unknown."""
    if not columns.is_unique:
        repeated = _inputs.list_names(columns[columns.duplicated()].unique())
        raise InputError(f"The columns of new_rows repeat {repeated}. Give each object one column.")
    positions = labels.get_indexer(columns)
    if (positions < 0).any() and labels.map(str).is_unique:
        positions = labels.map(str).get_indexer(columns.map(str))
    if (positions < 0).any():
        raise InputError(
            f"new_rows has columns for {_inputs.list_names(columns[positions < 0])}, which the kernel does not hold. "
            "Keep only the columns of the kernel's objects, or pass a plain array to match by position."
        )
    aligned = np.full((len(values), len(labels)), np.nan)
    aligned[:, positions] = values
    return aligned


def _stored_numbers(source: Any, name: str) -> Any:
    """Canonical float64 CSR without stored NaN. It may share memory with `source`, so it is never written to."""
    if source.dtype.kind == "c":
        raise InputError(f"{name} is complex, and only real matrices are supported. Pass its real part.")
    matrix = sparse.csr_array(source, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if (unknown := np.isnan(matrix.data)).any():
        starts = matrix.indptr - np.searchsorted(np.flatnonzero(unknown), matrix.indptr)
        matrix = sparse.csr_array((matrix.data[~unknown], matrix.indices[~unknown], starts), shape=matrix.shape)
    return matrix


def _position_of(matrix: Any, k: int) -> tuple[int, int]:
    return int(np.searchsorted(matrix.indptr, k, side="right")) - 1, int(matrix.indices[k])


def _require_finite(matrix: Any, name: str, row_labels: Labels, column_labels: Labels) -> None:
    if (infinite := np.isinf(matrix.data)).any():
        i, j = _position_of(matrix, k := int(np.argmax(infinite)))
        raise InputError(
            f"{name} is infinite at ({label_of(i, row_labels)!r}, {label_of(j, column_labels)!r}): {matrix.data[k]}. "
            "Use NaN for an unknown entry."
        )


def _symmetrized(matrix: Any, name: str, labels: Labels, rule: str | None, round_off: float, remedy: str) -> Any:
    _inputs.check_choice(rule, "symmetrize", (None, *_inputs.SYMMETRIZE_RULES))
    mirror = matrix.T.tocsr()
    if not (np.array_equal(matrix.indptr, mirror.indptr) and np.array_equal(matrix.indices, mirror.indices)):
        matrix, mirror = _on_both_sides(matrix, mirror)
    differs = np.flatnonzero(matrix.data != mirror.data)
    if not len(differs):
        return matrix
    own, other = matrix.data[differs], mirror.data[differs]
    i, j = row_of_each(matrix.indptr)[differs], matrix.indices[differs]
    if rule is None:
        root = np.sqrt(np.abs(matrix.diagonal()))
        gap = np.abs(own - other)
        gap[gap <= round_off * np.maximum(root[i] * root[j], np.abs(own))] = 0
        if gap[k := int(np.argmax(gap))]:
            raise InputError(
                f"{name} is asymmetric: entry {entry_name(i[k], j[k], labels)} is {own[k]:.12g} and entry "
                f"{entry_name(j[k], i[k], labels)} is {other[k]:.12g}. {remedy}"
            )
    if rule in ("upper", "lower"):
        mirror.data[differs] = np.where((i < j) == (rule == "upper"), own, other)
    else:
        mirror.data[differs] = np.maximum(own, other) if rule == "max" else own / 2 + other / 2
    return mirror


def _on_both_sides(matrix: Any, mirror: Any) -> tuple[Any, Any]:
    """A matrix and its transpose on the union of their patterns, each taking from the other what it lacks."""

    def numbered(part: Any, unit: complex) -> Any:
        return sparse.csr_array((unit * np.arange(1, part.nnz + 1), part.indices, part.indptr), shape=part.shape)

    # Adding positions, not values, keeps the stored zeros that a sparse sum would drop.
    union = numbered(matrix, 1) + numbered(mirror, 1j)
    own, other = (part.astype(np.intp) - 1 for part in (union.data.real, union.data.imag))
    first = np.where(own >= 0, matrix.data[own], mirror.data[other])
    second = np.where(other >= 0, mirror.data[other], first)
    return (
        sparse.csr_array((first, union.indices, union.indptr), shape=matrix.shape),
        sparse.csr_array((second, union.indices, union.indptr), shape=matrix.shape),
    )


def _weights_at(matrix: Any, weights: Any, labels: Labels) -> Array:
    """The weight of each stored entry of `matrix`."""
    n = matrix.shape[0]
    rows, columns = row_of_each(matrix.indptr), matrix.indices
    if sparse.issparse(weights) and weights.shape == matrix.shape:
        if labels is not None and (own_labels := attached_labels(weights)) is not None:
            order = _inputs.positions_of(labels, own_labels, "The labels of weights")
            rows, columns, labels = order[rows], order[columns], own_labels
        if not (np.isfinite(stored := sparse.coo_array(weights).data) & (stored >= 0)).all():
            entries = sparse.coo_array(weights)
            k = int(np.argmin(np.isfinite(stored) & (stored >= 0)))
            raise InputError(
                f"The weight at {entry_name(entries.row[k], entries.col[k], labels)} is {stored[k]}. "
                "Weights must be finite, not negative; 0 marks an unknown entry."
            )
        W = _stored_numbers(weights, "weights")
        W = _symmetrized(W, "weights", labels, None, _inputs.round_off_of(weights), "Give both the same weight.")
        return np.asarray(W[rows, columns]) if len(rows) else np.zeros(0)
    if sparse.issparse(weights) or np.shape(weights) not in ((n,), (n, n)):
        raise InputError(
            f"weights has shape {np.shape(weights)}. It must be a vector of {n} or a matrix of shape {(n, n)}."
        )
    if np.ndim(weights) == 2:
        return np.asarray(_inputs.as_weights(weights, n, labels)[rows, columns])
    w = _inputs.as_real(weights, "weights")
    if _inputs.is_series(weights) and labels is not None and not _columns_are_positions(weights.index, labels):
        w = w[_inputs.positions_of(labels, weights.index, "The labels of weights")]
    if (bad := ~(np.isfinite(w) & (w >= 0))).any():
        i = int(np.argmax(bad))
        raise InputError(f"The weight of {label_of(i, labels)!r} is {w[i]}. Weights must be finite, not negative.")
    return np.asarray(w[rows] * w[columns])
