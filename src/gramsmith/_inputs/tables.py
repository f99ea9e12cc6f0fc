"""Any array, table or result as numbers; and the labels and the precision that it came with."""

import numbers
import sys
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs.labels import list_names
from gramsmith._memory import require_memory
from gramsmith._types import Array, Labels, MatrixLike, Sparse

# Relative asymmetry that arithmetic can leave, an ill-conditioned inverse included, by the bytes of a float.
ROUND_OFF = {2: 2e-3, 4: 1e-5, 8: 1e-10}
_TILE = 256  # columns of a data frame, which is column-major, that the cache holds while they are transposed


def is_instance(value: object, library: str, name: str) -> bool:
    """`isinstance` without the import: whoever has such an object has loaded its library."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame")


def is_series(value: object) -> bool:
    return is_instance(value, "pandas", "Series")


def as_pandas(value: Any) -> Any:
    """A polars or xarray table as pandas would hold it, or as an array if it has no labels. Anything else stays."""
    if is_instance(value, "xarray", "DataArray"):
        # A rectangular array whose dimensions share a name has coordinates that fit only one of them.
        is_labelled = value.indexes and value.ndim <= 2 and value.shape == tuple(map(value.sizes.get, value.dims))
        return value.to_pandas() if is_labelled else value.to_numpy()
    return without_polars(value)


def without_polars(value: Any) -> Any:
    """The same for polars alone, whose tables iterate over their columns. A column of text stays a column."""
    if not is_instance(value, "polars", "DataFrame"):
        return value
    import pandas as pd

    columns = {column.name: column.to_numpy() for column in value}  # to_pandas would need pyarrow
    frame = pd.DataFrame({name: list(cells) if cells.ndim > 1 else cells for name, cells in columns.items()})
    if value.columns == [f"column_{k}" for k in range(value.width)]:
        return frame.to_numpy()
    is_numbered = value.columns == list(map(str, range(value.width)))  # pandas' default, as from_pandas spells it
    return frame.set_axis(pd.RangeIndex(value.width), axis=1) if is_numbered else frame


def unwrapped(value: Any) -> Any:
    """What stands for a matrix as an array, a sparse matrix or a pandas table: the `matrix` of a result, say."""
    if isinstance(value, np.ndarray) or is_frame(value) or is_series(value):
        return value
    table = as_pandas(value)
    if table is value:
        return getattr(value, "matrix", value)
    if is_frame(table) and is_instance(value, "polars", "DataFrame") and table.shape[1] > 1:
        # polars has no index, so its row labels are a column: the only one of text, or a first that lists the others.
        texts = [k for k, kind in enumerate(value.dtypes) if str(kind).startswith(("String", "Categorical", "Enum"))]
        first, *others = value.columns
        if len(texts) == 1 or (not first.isdigit() and sorted(map(str, value[first])) == sorted(others)):
            return table.set_index(table.columns[texts[0] if len(texts) == 1 else 0]).rename_axis(None)
    return table


def axes_of(table: Any) -> tuple[Labels, Labels]:
    """The row and column labels of what `unwrapped` gives. `read_matrix` hangs them on a sparse matrix."""
    if isinstance(table, np.ndarray):
        return None, None
    if sparse.issparse(table):
        return _attached(table, "labels"), _attached(table, "column_labels")
    return table.index if is_frame(table) or is_series(table) else None, table.columns if is_frame(table) else None


def _attached(matrix: Sparse, name: str) -> Labels:
    if (labels := getattr(matrix, name, None)) is None or is_instance(labels, "pandas", "Index"):
        return labels
    import pandas as pd

    return pd.Index(labels)


def float_bytes_of(value: MatrixLike) -> int:
    """The size of the narrowest floats that `value` came in."""
    table = unwrapped(value)
    if isinstance(table, np.ndarray):
        return min(8, table.itemsize) if table.dtype.kind == "f" else 8
    dtypes = set(table.dtypes) if is_frame(table) else {getattr(table, "dtype", None)}
    return min([8, *(getattr(dtype, "itemsize", 8) for dtype in dtypes if getattr(dtype, "kind", "") == "f")])


def round_off_of(value: MatrixLike) -> float:
    return ROUND_OFF[float_bytes_of(value)]


def first_entry(mask: Array) -> tuple[int, int]:
    """The position of the first largest entry of a matrix, which for a mask is the first that is set."""
    i, j = np.unravel_index(np.argmax(mask), mask.shape)
    return int(i), int(j)


def as_real(value: MatrixLike, name: str, *, unstored: float = np.nan) -> Array:
    """A fresh row-major float64 array. Masked and missing cells become NaN, a sparse matrix's gaps `unstored`."""
    table = unwrapped(value)
    if sparse.issparse(table):
        return _densify(table, name, unstored)
    if np.ma.isMaskedArray(table):
        hidden = np.ma.getmaskarray(table)
        values = as_real(np.where(hidden, 0, np.ma.getdata(table)), name)
        values[hidden] = np.nan
        return values
    try:
        raw = np.asarray(table)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths. Pad the short ones with NaN.") from error
    _require_not_complex(raw, name)
    if raw.dtype.kind not in "biuf":
        return _from_objects(table, raw, name)
    require_memory(8 * raw.size, f"A copy of {name}", "Use a smaller matrix.")
    if raw.ndim != 2 or raw.flags.c_contiguous or len(raw) <= _TILE:
        return np.array(raw, dtype=np.float64, order="C")
    values = np.empty(raw.shape)
    for start in range(0, raw.shape[1], _TILE):
        values[:, start : start + _TILE] = raw[:, start : start + _TILE]
    return values


def as_stored(source: Sparse, name: str) -> Sparse:
    """Canonical float64 CSR. It may share memory with `source`, so it is never written to."""
    _require_not_complex(source, name)
    matrix = sparse.csr_array(source, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def known_entries(matrix: Sparse) -> Sparse:
    """Such a matrix without the NaN that it stores."""
    if (unknown := np.isnan(matrix.data)).any():
        starts = matrix.indptr - np.searchsorted(np.flatnonzero(unknown), matrix.indptr)
        matrix = sparse.csr_array((matrix.data[~unknown], matrix.indices[~unknown], starts), shape=matrix.shape)
    return matrix


def row_of_each(starts: Array) -> Array:
    """The row of each entry of compressed rows."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def _require_not_complex(values: Array | Sparse, name: str) -> None:
    if values.dtype.kind == "c":
        raise InputError(f"{name} is complex, and only real matrices are supported. Pass its real part.")


def _densify(value: Sparse, name: str, unstored: float) -> Array:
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
