"""Write a matrix in any supported format."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_real, check_integer, is_frame, list_names
from gramsmith._io import limits
from gramsmith._io.cells import Numbers, is_integer
from gramsmith._io.excel import require_room, write_sheet
from gramsmith._io.labels import as_index
from gramsmith._io.layout import EXPLICIT_CORNER, are_names
from gramsmith._io.libsvm import libsvm_lines
from gramsmith._io.matrix_market import matrix_market_header
from gramsmith._io.options import Reading, ReadOptions
from gramsmith._io.pair_columns import LONG_HEADER
from gramsmith._io.parquet import write_parquet
from gramsmith._io.phylip import phylip_lines
from gramsmith._io.sinks import check_output, number_cells, open_sink, text_cell
from gramsmith._io.source import suffix_of
from gramsmith._io.tables import write_table
from gramsmith._types import Array

_MAX_DECIMALS = 30  # Excel's limit, and far more than a float holds
_ENTRIES_AT_ONCE = 2**16


@dataclass
class _Matrix:
    values: Any  # an array, or a sparse array in canonical row order
    rows: list[str] | None
    columns: list[str] | None

    def dense(self) -> Array:
        if not sparse.issparse(self.values):
            return np.asarray(self.values)
        limits.require_dense(self.values.shape[0], self.values.shape[1], "The matrix")
        return as_real(self.values, "M")

    def is_symmetric(self) -> bool:
        values = self.values
        if values.shape[0] != values.shape[1] or self.rows != self.columns:
            return False
        if not sparse.issparse(values):
            return np.array_equal(values, values.T, equal_nan=True)
        mirror = values.T.tocsr()
        return all(
            np.array_equal(getattr(values, part), getattr(mirror, part)) for part in ("indptr", "indices", "data")
        )

    def entries(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of the known entries."""
        if sparse.issparse(self.values):
            stored = self.values.tocoo()
            return stored.row, stored.col, stored.data
        rows, columns = np.nonzero(~np.isnan(self.values))
        return rows, columns, self.values[rows, columns]

    def header(self) -> list[str] | None:
        """The column labels, behind a corner that shows them to be labels."""
        if self.rows is None or self.columns is None:
            return None
        numbers = Numbers(Reading("", ReadOptions()))
        whole = all(map(is_integer, self.columns + self.rows)) and not np.isnan(self.values[0, 0])
        plain = whole or are_names(self.columns, numbers)
        return ["" if plain else EXPLICIT_CORNER, *self.columns]


def _as_texts(labels: Any) -> list[str]:
    dates = getattr(labels, "dtype", np.dtype(object)).kind == "M"
    texts = [str(label).encode(errors="replace").decode() for label in (labels.astype(str) if dates else labels)]
    if not (index := as_index(texts)).is_unique or not all(map(str.strip, texts)):
        faulty = list_names(index[index.duplicated() | (index.str.strip() == "")].unique())
        raise InputError(f"Labels are repeated or empty: {faulty}. Give each object a label of its own.")
    return texts


def _as_matrix(M: Any, name: str) -> _Matrix:
    M = M if sparse.issparse(M) or is_frame(M) else getattr(M, "matrix", M)
    rows = columns = None
    if sparse.issparse(M) and M.ndim == 2:
        rows = getattr(M, "labels", None)
        columns = getattr(M, "column_labels", rows)
        values = sparse.csr_array(M, copy=True)
        values.sum_duplicates()
        values.data = as_real(values.data, name)
    else:
        values = as_real(M, name)
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"{name} has shape {values.shape}. Only a matrix with rows and columns can be written.")
    if is_frame(M):
        named = [
            axis for axis in M.axes if not (type(axis).__name__ == "RangeIndex" and axis.start == 0 and axis.step == 1)
        ]
        if named:
            rows, columns = (named[0], named[-1]) if values.shape[0] == values.shape[1] else M.axes
    if rows is None and columns is None:
        return _Matrix(values, None, None)
    axes = [
        range(size) if labels is None else labels for labels, size in zip((rows, columns), values.shape, strict=True)
    ]
    return _Matrix(values, _as_texts(axes[0]), _as_texts(axes[1]))


def _aligned(other: Any, name: str, matrix: _Matrix) -> Array:
    """Another matrix, with its rows and columns in the order of this one's."""
    companion = _as_matrix(other, name)
    values = companion.dense()
    if values.shape != matrix.values.shape:
        raise InputError(f"{name} has shape {values.shape} and the matrix {matrix.values.shape}. They must be equal.")
    if companion.rows is None or matrix.rows is None:
        return values
    rows = as_index(companion.rows).get_indexer(matrix.rows)
    columns = as_index(companion.columns).get_indexer(matrix.columns)
    if min(rows.min(), columns.min()) < 0:
        raise InputError(f"{name} has other labels than the matrix. Use the same, or pass a plain array.")
    return np.asarray(values[np.ix_(rows, columns)])


def _rounded(values: Array, decimals: int) -> Array:
    """What the text with that many places reads back as. numpy.round can differ from it, and overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(values, decimals)
        scaled = np.abs(values) * 10.0**decimals
        doubtful = (scaled > 2.0**40) | (np.abs(scaled % 1 - 0.5) < 1e-3) | (decimals > 22)
    rounded[doubtful] = [round(value, decimals) for value in values[doubtful].tolist()]
    return np.asarray(rounded + 0.0)  # no minus on a zero


def _delimited(matrix: _Matrix, delimiter: str, decimals: int | None) -> Iterator[str]:
    if (header := matrix.header()) is not None:
        yield delimiter.join(map(text_cell, header)) + "\n"
    for i, row in enumerate(matrix.dense()):
        label = "" if matrix.rows is None else text_cell(matrix.rows[i]) + delimiter
        yield label + delimiter.join(number_cells(row.tolist(), decimals)) + "\n"


def _matrix_market(matrix: _Matrix, decimals: int | None) -> Iterator[str]:
    values, symmetric = matrix.values, matrix.is_symmetric()
    if not sparse.issparse(values):
        yield from matrix_market_header(values.shape, None, symmetric, matrix.rows, matrix.columns)
        for j, column in enumerate(values.T):
            yield "\n".join(number_cells(column[j * symmetric :].tolist(), decimals)) + "\n"
        return
    rows, columns, data = matrix.entries()
    kept = np.flatnonzero((rows >= columns) | (not symmetric))
    yield from matrix_market_header(values.shape, len(kept), symmetric, matrix.rows, matrix.columns)
    for start in range(0, len(kept), _ENTRIES_AT_ONCE):
        part = kept[start : start + _ENTRIES_AT_ONCE]
        cells = zip(
            rows[part].tolist(), columns[part].tolist(), number_cells(data[part].tolist(), decimals), strict=True
        )
        yield "".join(f"{i + 1} {j + 1} {cell}\n" for i, j, cell in cells)


def _long_table(matrix: _Matrix) -> dict[str, Array]:
    """The known entries, with only one triangle of a symmetric matrix, and a line for every object."""
    (rows, columns, values), (n_rows, n_columns) = matrix.entries(), matrix.values.shape
    kept = (rows <= columns) | (not matrix.is_symmetric())
    rows, columns, values = rows[kept], columns[kept], values[kept]
    lone_rows = np.setdiff1d(np.arange(n_rows), rows)
    lone_columns = np.setdiff1d(np.arange(n_columns), columns if n_rows != n_columns else np.arange(n_rows))
    rows = np.concatenate([rows, lone_rows, np.zeros_like(lone_columns)])
    columns = np.concatenate([columns, np.minimum(lone_rows, n_columns - 1), lone_columns])
    values = np.append(values, np.full(len(rows) - len(values), np.nan))
    order = np.argsort(rows, kind="stable")
    rows, columns = rows[order], columns[order]
    if matrix.rows is not None:
        rows, columns = np.array(matrix.rows, dtype=object)[rows], np.array(matrix.columns, dtype=object)[columns]
    return dict(zip(LONG_HEADER, (rows, columns, values[order]), strict=True))


def _class_labels(classes: Sequence[Any] | None, n_rows: int) -> list[str]:
    if classes is None:
        return ["0"] * n_rows
    labels = [str(label) for label in classes]
    if len(labels) != n_rows or any(label.split() != [label] or ":" in label or "#" in label for label in labels):
        raise InputError(f"classes must hold one number for each of the {n_rows} rows.")
    return labels


def _text_lines(matrix: _Matrix, format: str, decimals: int | None, classes: Sequence[Any] | None) -> Iterator[str]:
    if format in ("csv", "tsv"):
        return _delimited(matrix, "," if format == "csv" else "\t", decimals)
    if format == "mtx":
        return _matrix_market(matrix, decimals)
    n_rows, n_columns = matrix.values.shape
    cells = (number_cells(row.tolist(), decimals) for row in matrix.dense())
    if format == "libsvm":
        return libsvm_lines(cells, _class_labels(classes, n_rows))
    if n_rows != n_columns or matrix.rows != matrix.columns:
        raise InputError("PHYLIP holds only square matrices with the same labels on both axes. Write CSV.")
    return phylip_lines(cells, matrix.rows or [str(k + 1) for k in range(n_rows)])


def _write_npz(file: Any, matrix: _Matrix) -> None:
    values = matrix.values
    members = {"matrix": values}
    if sparse.issparse(values):  # as scipy.sparse.save_npz lays it out
        members = {name: getattr(values, name) for name in ("data", "indices", "indptr", "shape")}
        members |= {"format": b"csr", "_is_array": True}
    if matrix.rows is not None:
        members |= {"labels": matrix.rows, "column_labels": matrix.columns}
    np.savez(file, **members)


def _write_binary(file: Any, matrix: _Matrix, format: str, decimals: int | None, original: Any) -> None:
    if format == "npy":
        np.save(file, matrix.dense())
    elif format == "npz":
        _write_npz(file, matrix)
    elif format == "parquet":
        import pandas as pd

        columns = matrix.columns or list(map(str, range(matrix.values.shape[1])))
        frame = pd.DataFrame(matrix.dense(), index=matrix.rows, columns=columns)
        write_parquet(file, frame, index=matrix.rows is not None)
    else:
        require_room(matrix.values.shape[0] + 1, matrix.values.shape[1] + 1)
        before = None if original is None else _aligned(original, "original", matrix)
        if before is not None and matrix.rows == matrix.columns and before.shape == before.T.shape:
            before = np.where(np.isnan(before), before.T, before)  # an entry known on one side was not filled in
        write_sheet(file, matrix.dense(), matrix.header(), matrix.rows, decimals, before)


def write_matrix(
    path: str | os.PathLike[str],
    M: Any,
    *,
    format: str | None = None,
    decimals: int | None = None,
    original: Any = None,
    classes: Sequence[Any] | None = None,
) -> None:
    """Write a matrix, so that `read_matrix` returns the same floats and labels.

    The file is replaced only once it is complete. Labels stay text: a spreadsheet never runs them as formulas.

    Parameters
    ----------
    path : path, or "-" for standard output
        The suffix sets the format: .csv, .tsv, .xlsx, .parquet, .npy, .npz, .mtx, .phy or .libsvm. A further .gz,
        .bz2 or .xz compresses it.
    M : array, DataFrame, sparse array, or a result with a `matrix`
        NaN, and an entry that a sparse array does not store, is unknown.
    format : str, optional
        "csv", "tsv", "xlsx", "parquet", "npy", "npz", "mtx", "phylip", "libsvm", or "long" for a table of row,
        column and value, which the suffix then stores as CSV, TSV, xlsx or Parquet.
    decimals : int, optional
        Round to this many places. Rounding can make a valid kernel invalid; the `decimals` of a repair does not.
    original : matrix, optional
        What `M` was made from. A workbook then marks changed cells in orange and filled cells in blue.
    classes : sequence, optional
        The first column of a LIBSVM file. By default it is 0.

    Raises
    ------
    InputError
        If the format cannot hold the matrix, or the file cannot be written. An existing file is then untouched.

    Examples
    --------
    >>> write_matrix("-", [[1, 0.25], [0.25, 1]], decimals=2)
    1.00,0.25
    0.25,1.00
    """
    format = check_output(path, format)
    matrix = _as_matrix(M, "M")
    if decimals is not None:
        if check_integer(decimals, "decimals") > _MAX_DECIMALS:
            raise InputError(
                f"decimals must be at most {_MAX_DECIMALS}, not {decimals}. Leave it out to keep every digit."
            )
        numbers = matrix.values.data if sparse.issparse(matrix.values) else matrix.values
        numbers[...] = _rounded(numbers, decimals)
    if matrix.rows is not None and format in ("npy", "libsvm"):
        warn(f"The format {format} has no place for labels, so they are not written. CSV and .npz keep them.")
    if format == "long":
        container = {".tsv": "tsv", ".txt": "tsv", ".xlsx": "xlsx", ".parquet": "parquet"}
        write_table(
            path, _long_table(matrix), decimals=decimals, format=container.get(suffix_of(os.fsdecode(path)), "csv")
        )
        return
    with open_sink(path) as file:
        if format not in ("npy", "npz", "parquet", "xlsx"):
            for text in _text_lines(matrix, format, decimals, classes):
                file.write(text.encode())
        elif isinstance(file, io.BufferedWriter) and file.seekable():
            _write_binary(file, matrix, format, decimals, original)
        else:  # these libraries seek, which a pipe or a compressor cannot
            _write_binary(content := io.BytesIO(), matrix, format, decimals, original)
            file.write(content.getbuffer())
