"""The boundary: whatever the user passed becomes a float64 array, with NaN for unknown, and its labels."""

import numbers
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import Array

Labels = Any  # a pandas.Index or None; pandas is imported only once the user has brought it

SYMMETRIZE_RULES = ("mean", "upper", "lower", "max")
# Relative asymmetry that arithmetic in each precision can leave, an ill-conditioned inverse included.
_ROUND_OFF = {2: 2e-3, 4: 1e-5, 8: 1e-10}
_NAMES_SHOWN = 5


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_series(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def label_of(position: int, labels: Labels) -> Hashable:
    """An object's label as a plain Python value, or its position."""
    label = position if labels is None else labels[position]
    plain: Hashable = label.item() if isinstance(label, np.generic) else label
    return plain


def entry_name(i: int, j: int, labels: Labels = None) -> str:
    return f"({label_of(i, labels)!r}, {label_of(j, labels)!r})"


def list_names(names: Iterable[Any]) -> str:
    """The first few of some labels or positions, for a message."""
    plain = [name.item() if isinstance(name, np.generic) else name for name in names]
    more = f" and {len(plain) - _NAMES_SHOWN} more" if len(plain) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, plain[:_NAMES_SHOWN])) + more


def first_entry(mask: Array) -> tuple[int, int]:
    """The position of the first largest entry of a matrix, which for a mask is the first that is set."""
    i, j = np.unravel_index(np.argmax(mask), mask.shape)
    return int(i), int(j)


def with_labels(values: Array, labels: Labels, columns: Labels = None) -> Any:
    """`values` as a DataFrame if there are labels; the columns default to the rows' labels."""
    if labels is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, index=labels, columns=labels if columns is None else columns, copy=False)


def check_choice(value: object, name: str, choices: Sequence[object]) -> None:
    if not (isinstance(value, Hashable) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(value: object, name: str, *, minimum: float = -np.inf, strict: bool = False) -> float:
    """A finite real number that is at least `minimum`, or above it if `strict`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if float(value) < minimum or (strict and float(value) == minimum):
        raise InputError(f"{name} must be {'above' if strict else 'at least'} {minimum:g}, not {value!r}.")
    return float(value)


def check_integer(value: object, name: str, *, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def as_real(value: Any, name: str, *, unstored: float = np.nan) -> Array:
    """A fresh row-major float64 array. Masked and missing cells become NaN, a sparse matrix's gaps `unstored`."""
    if sparse.issparse(value):
        return _densify(value, name, unstored)
    if np.ma.isMaskedArray(value):
        hidden = np.ma.getmaskarray(value)
        values = as_real(np.where(hidden, 0, np.ma.getdata(value)), name)
        values[hidden] = np.nan
        return values
    try:
        raw = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths. Pad the short ones with NaN.") from error
    if raw.dtype.kind == "c":
        raise InputError(f"{name} is complex, and only real matrices are supported. Pass its real part.")
    if raw.dtype.kind not in "biuf":
        return _from_objects(value, raw, name)
    require_memory(8 * raw.size, f"A copy of {name}", "Use a smaller matrix.")
    return np.array(raw, dtype=np.float64, order="C")


def _densify(value: Any, name: str, unstored: float) -> Array:
    require_memory(8.0 * np.prod(value.shape, dtype=float), f"{name} as a dense matrix", "Use a smaller matrix.")
    stored = sparse.coo_array(value, copy=True)
    stored.sum_duplicates()
    values = np.full(stored.shape, unstored)
    values[stored.coords] = as_real(stored.data, name)
    return values


def _from_objects(source: Any, raw: Array, name: str) -> Array:
    cells = np.asarray(source, dtype=object) if raw.dtype.kind in "US" else raw
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    values = np.empty(cells.shape)
    for position, cell in np.ndenumerate(cells):
        if cell is None or cell is pandas_na:
            values[position] = np.nan
        elif isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, complex | np.timedelta64):
            values[position] = cells[position]
        else:
            where: Any = (source.index[position[0]], source.columns[position[1]]) if is_frame(source) else position
            kind = "text" if isinstance(cell, str | bytes) else type(cell).__name__
            raise InputError(
                f"{name} holds {kind}, not a real number, at ({list_names(where)}): {str(cell)[:40]!r}. "
                "Use numbers, with NaN for unknown entries, and keep labels in a DataFrame's index and columns."
            )
    return values


def _is_default_index(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and index.start == 0 and index.step == 1


def _require_unique(labels: Labels, what: str) -> None:
    if not labels.is_unique:
        repeated = list_names(labels[labels.duplicated()].unique())
        raise InputError(f"{what} repeat {repeated}. Give each object its own label.")


def positions_of(labels: Labels, found: Labels, what: str) -> Array:
    """Where each of `labels` stands in `found`, which must hold the same labels in some order."""
    _require_unique(found, what)
    positions: Array = found.get_indexer(labels)
    if (positions < 0).any() and set(map(str, labels)) == set(map(str, found)) and labels.map(str).is_unique:
        # pandas.read_csv gives numeric row labels as numbers and the same column labels as text.
        positions = found.map(str).get_indexer(labels.map(str))
    if (positions < 0).any() or len(found) != len(labels):
        absent, extra = labels[positions < 0], found[~found.isin(labels)]
        causes = [f"{verb} {list_names(names)}" for verb, names in (("lack", absent), ("add", extra)) if len(names)]
        raise InputError(
            f"{what} do not match the matrix's row labels: they {' and '.join(causes)}. "
            "Use the same labels, or pass a plain array to match by position."
        )
    return positions


def as_square(A: Any, name: str = "A", *, unstored: float = np.nan) -> tuple[Array, Labels]:
    """A fresh square array, not yet symmetric, whose columns are in the order of its rows; and its labels."""
    shape = getattr(A, "shape", None)
    values = as_real(A, name, unstored=unstored) if shape is None else None
    shape = tuple(shape or ()) if values is None else values.shape
    if 0 in shape:
        raise InputError(f"{name} is empty (shape {shape}). Pass a square matrix with at least one row.")
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{name} must be a square matrix, with a row and a column for each object, not shape {shape}.")
    values = as_real(A, name, unstored=unstored) if values is None else values
    if not is_frame(A):
        return values, getattr(A, "labels", None) if sparse.issparse(A) else None  # as `read_matrix` attaches them
    if _is_default_index(A.index) or _is_default_index(A.columns):
        # Labels on one axis name both, unless they are the other axis's positions in another order.
        labels = A.columns if _is_default_index(A.index) else A.index
        _require_unique(labels, f"The labels of {name}")
        if not (labels.dtype.kind in "iu" and set(labels) == set(range(len(labels)))):
            return values, labels
    _require_unique(A.index, f"The row labels of {name}")
    if not A.columns.equals(A.index):
        values = np.ascontiguousarray(values[:, positions_of(A.index, A.columns, f"The column labels of {name}")])
    return values, A.index


def as_companion(value: Any, name: str, n: int, labels: Labels, *, unstored: float = np.nan) -> Array:
    """A matrix that goes with the main one (weights, a mask, bounds), aligned to it by label."""
    values, own_labels = as_square(value, name, unstored=unstored)
    if labels is not None and own_labels is not None and not own_labels.equals(labels):
        by_position = _is_default_index(own_labels) and not labels.isin(own_labels).all()
        if not by_position:
            order = positions_of(labels, own_labels, f"The labels of {name}")
            values = values[np.ix_(order, order)]
    if len(values) != n:
        raise InputError(f"{name} has shape {values.shape}, and the matrix has shape {(n, n)}. They must be the same.")
    return values


def require_finite(values: Array, name: str, labels: Labels = None) -> None:
    """Refuse infinity in a square matrix. NaN passes."""
    infinite = np.isinf(values)
    if infinite.any():
        i, j = first_entry(infinite)
        raise InputError(
            f"{name} is infinite at {entry_name(i, j, labels)}: {values[i, j]}. Use NaN for an unknown entry."
        )


def round_off_of(value: Any) -> float:
    """The relative asymmetry that counts as round-off in the precision that `value` came in."""
    dtypes = set(value.dtypes) if is_frame(value) else {getattr(value, "dtype", None)}
    sizes = [getattr(dtype, "itemsize", 8) for dtype in dtypes if getattr(dtype, "kind", "") == "f"]
    return _ROUND_OFF[min([*sizes, 8])]


def symmetrized(
    values: Array,
    name: str,
    labels: Labels = None,
    rule: str | None = None,
    *,
    round_off: float = _ROUND_OFF[8],
    remedy: str = 'Pass symmetrize="mean", "upper", "lower" or "max" to say which value to use.',
) -> Array:
    """An exactly symmetric version of `values`, in which an entry known on one side only takes its mirror."""
    check_choice(rule, "symmetrize", (None, *SYMMETRIZE_RULES))
    if np.array_equal(values, values.T):
        return values
    values = np.where(np.isnan(values), values.T, values)
    mirror = np.ascontiguousarray(values.T)
    differs = (values != mirror) & ~np.isnan(values)
    if not differs.any():
        return values
    if rule in ("upper", "lower"):
        below = np.tri(len(values), dtype=bool)
        return np.where(below if rule == "lower" else ~below, values, mirror)
    if rule == "max":
        return np.asarray(np.maximum(values, mirror))
    if rule is None:
        _require_nearly_symmetric(values, differs, name, labels, round_off, remedy)
    return np.where(differs, values / 2 + mirror / 2, values)


def _require_nearly_symmetric(
    values: Array, differs: Array, name: str, labels: Labels, round_off: float, remedy: str
) -> None:
    # Each pair is judged on its own objects' scale, so that a large variance cannot hide an error beside a small one.
    magnitude = np.where(np.isfinite(values), np.abs(values), 0.0)
    root = np.sqrt(np.where(magnitude.diagonal() > 0, magnitude.diagonal(), magnitude.max(axis=1)))
    allowed = round_off * np.maximum(np.outer(root, root), magnitude)
    gap = np.abs(np.subtract(values, values.T, out=np.zeros_like(values), where=differs))
    gap[gap <= allowed] = 0
    if gap.any():
        i, j = sorted(first_entry(gap))
        raise InputError(
            f"{name} is asymmetric: entry {entry_name(i, j, labels)} is {values[i, j]:.12g} and entry "
            f"{entry_name(j, i, labels)} is {values[j, i]:.12g}. {remedy}"
        )


def as_symmetric(A: Any, name: str = "A", symmetrize: str | None = None) -> tuple[Array, Labels]:
    """A fresh, exactly symmetric float64 array with NaN for unknown entries; and its labels."""
    values, labels = as_square(A, name)
    require_finite(values, name, labels)
    return symmetrized(values, name, labels, symmetrize, round_off=round_off_of(A)), labels


def as_weights(weights: Any, n: int, labels: Labels) -> Array:
    """Symmetric, finite, non-negative weights, from a matrix or from a vector w that means w_i w_j."""
    if is_frame(weights) or sparse.issparse(weights):
        W = as_companion(weights, "weights", n, labels, unstored=0.0)
    elif (W := as_real(weights, "weights")).ndim == 1:
        if is_series(weights) and labels is not None and not _is_default_index(weights.index):
            W = W[positions_of(labels, weights.index, "The labels of weights")]
        if len(W) != n:
            raise InputError(f"weights has {len(W)} values and the matrix has {n} rows. Give one for each row.")
        if (bad := ~(np.isfinite(W) & (W >= 0))).any():
            i = int(np.argmax(bad))
            raise InputError(f"The weight of {label_of(i, labels)!r} is {W[i]}. Weights must be finite, not negative.")
        return np.outer(W, W)
    elif W.shape != (n, n):
        raise InputError(f"weights has shape {W.shape}. It must be a vector of {n} or a matrix of shape {(n, n)}.")
    W = np.where(np.isnan(W), W.T, W)
    if (bad := ~(np.isfinite(W) & (W >= 0))).any():
        i, j = first_entry(bad)
        raise InputError(
            f"The weight at {entry_name(i, j, labels)} is {W[i, j]}. Weights must be finite, not negative; "
            "0 marks an unknown entry."
        )
    remedy = "Give both the same weight."
    return symmetrized(W, "weights", labels, round_off=round_off_of(weights), remedy=remedy)
