"""Write a matrix, or a plain table of results, in any supported format."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._errors import InputError, import_extra
from gramsmith._inputs import check_choice, check_integer
from gramsmith._io.formats.delimited import DELIMITERS, append_rows
from gramsmith._io.formats.registry import BY_NAME, BY_OUTPUT_SUFFIX, OUTPUT_FORMATS, OUTPUT_SUFFIXES
from gramsmith._io.outgoing import as_outgoing
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import STANDARD_STREAM, suffix_of
from gramsmith._types import Array, DataFrame, MatrixLike, PathLike

_MAX_DECIMALS = 30  # Excel's limit, and far more than a float holds


def check_output(path: PathLike, format: str | None = None) -> str:
    """The format in which `path` would be written. Raises whatever would stop that, so call it before long work."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path to write to, not {type(path).__name__}. The path comes first.")
    name = os.fsdecode(path)
    if format is None and (format := BY_OUTPUT_SUFFIX.get(suffix_of(name))) is None:
        raise InputError(f"Cannot tell a format from the suffix of {name}. Use one of {', '.join(OUTPUT_SUFFIXES)}.")
    check_choice(format, "The output format", OUTPUT_FORMATS)
    if extra := BY_NAME[format].extra:
        import_extra(*extra, f"Writing {format}")
    if name != STANDARD_STREAM and not os.path.isdir(folder := os.path.dirname(os.path.expanduser(name)) or "."):
        raise InputError(f"Cannot write {name}: the folder {folder} does not exist.")
    return format


def sidecars_of(path: PathLike, format: str | None = None) -> list[str]:
    """The further files that `write_matrix` puts beside `path`, such as the ids of a .rel file."""
    format = format or BY_OUTPUT_SUFFIX.get(suffix_of(os.fsdecode(path)))
    return BY_NAME[format].handler.sidecars(path) if format in BY_NAME else []


def _rounded(values: Array, decimals: int) -> Array:
    """What the text with that many places reads back as. numpy.round can differ from it, and overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(values, decimals)
        scaled = np.abs(values) * 10.0**decimals
        doubtful = (scaled > 2.0**40) | (np.abs(scaled % 1 - 0.5) < 1e-3) | (decimals > 22)
    rounded[doubtful] = [round(value, decimals) for value in values[doubtful].tolist()]
    return np.asarray(rounded + 0.0)  # no minus on a zero


def write_matrix(
    path: PathLike,
    M: MatrixLike,
    *,
    format: str | None = None,
    decimals: int | None = None,
    original: MatrixLike | None = None,
    classes: Sequence[object] | None = None,
) -> None:
    """Write a matrix, so that `read_matrix` returns the same floats and labels.

    The file is replaced only once it is complete. Labels stay text: a spreadsheet never runs them as formulas.

    Parameters
    ----------
    path : path, or "-" for standard output
        The suffix sets the format: .csv, .tsv, .xlsx, .parquet, .npy, .npz, .mtx, .phy, .libsvm, GCTA's .grm.bin, or
        PLINK's .rel or .rel.bin. A further .gz, .bz2 or .xz compresses it. The last three get their id files beside
        them; .grm.bin is in single precision, in which a valid matrix stays valid.
    M : array, sparse array, pandas, polars or xarray table, or a result with a `matrix`
        NaN, a masked entry, and an entry that a sparse array does not store, is unknown.
    format : str, optional
        "csv", "tsv", "xlsx", "parquet", "npy", "npz", "mtx", "phylip", "libsvm", "grm_bin", "plink", "plink_bin", or
        "long" for a table of row, column and value, which the suffix then stores as CSV, TSV, xlsx or Parquet.
    decimals : int, optional
        Round to this many places. Rounding can make a valid kernel invalid; the `decimals` of a repair does not.
    original : matrix, optional
        What `M` was made from. A workbook then marks changed cells in orange and filled cells in blue. If
        `read_matrix` took it from a PLINK or GCTA file, those formats keep its family ids and marker counts.
    classes : sequence, optional
        The first column of a LIBSVM file. By default it is 0. Text is numbered from 0, in sorted order.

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
    write = BY_NAME[check_output(path, format)].handler.write
    assert write is not None
    attrs = {**getattr(M, "attrs", {}), **getattr(original, "attrs", {})}
    matrix = replace(as_outgoing(M, "M"), decimals=decimals, original=original, classes=classes, attrs=attrs)
    if decimals is not None:
        if check_integer(decimals, "decimals") > _MAX_DECIMALS:
            raise InputError(
                f"decimals must be at most {_MAX_DECIMALS}, not {decimals}. Leave it out to keep every digit."
            )
        numbers = matrix.values if isinstance(matrix.values, np.ndarray) else matrix.values.data
        numbers[...] = _rounded(numbers, decimals)
    write(path, matrix)


def _as_column(column: ArrayLike) -> Array:
    """An array of numbers, or of objects, so that NumPy neither pads text nor turns numbers beside it into text."""
    is_text = isinstance(column, list | tuple) and any(isinstance(cell, str) for cell in column)
    return np.asarray(column, dtype=object if is_text else None)


def write_table(
    path: PathLike,
    table: DataFrame | Mapping[str, ArrayLike],
    *,
    decimals: int | None = None,
    format: str | None = None,
) -> None:
    """Write a DataFrame, without its index, or a mapping from names to columns, as CSV, TSV, xlsx or Parquet."""
    if (write := BY_NAME[check_output(path, format)].handler.write_table) is None:
        raise InputError(f"Cannot write a table to {path}. Name a .csv, .tsv, .xlsx or .parquet file.")
    columns = {str(name): _as_column(column) for name, column in table.items()}
    if decimals is not None:
        columns |= {name: _rounded(column, decimals) for name, column in columns.items() if column.dtype.kind == "f"}
    write(path, columns, decimals)


@contextmanager
def table_writer(
    path: PathLike,
    header: Sequence[str],
    *,
    decimals: int | None = None,
    format: str | None = None,
    into: IO[bytes] | None = None,
) -> Iterator[Callable[[Sequence[ArrayLike]], None]]:
    """Yield a function that appends rows, given as one sequence for each column, to a CSV or TSV file.

    `into` is that file, if the caller has opened it to write in place. Past its start, it has its header already.
    """
    if (format := check_output(path, format)) not in DELIMITERS:
        raise InputError(f"Cannot write {path} row by row. Name a .csv or .tsv file.")
    with open_sink(path) if into is None else nullcontext(into) as file:

        def write(columns: Sequence[ArrayLike]) -> None:
            append_rows(file, list(map(_as_column, columns)), DELIMITERS[format], decimals)
            if not hasattr(file, "mtime"):  # flushing gzip would spoil its compression
                file.flush()

        if into is None or into.tell() == 0:
            write([[name] for name in header])
        yield write
