"""Plain tables of results: predictions, scores, lists of pairs."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.excel import write_records
from gramsmith._io.parquet import write_parquet
from gramsmith._io.sinks import check_output, number_cells, open_sink, text_cell

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_ROWS_AT_ONCE = 2**16


def _as_column(column: Any) -> Any:
    """An array of numbers, or of objects, so that NumPy neither pads text nor turns numbers beside it into text."""
    is_text = isinstance(column, list | tuple) and any(isinstance(cell, str) for cell in column)
    return np.asarray(column, dtype=object if is_text else None)


def _cells(column: Any, decimals: int | None) -> list[str]:
    if column.dtype.kind == "f":
        return number_cells(column.tolist(), decimals)
    cells = column.tolist()
    if column.dtype.kind in "biu":
        return list(map(str, cells))
    spelled = {cell: "" if cell is None else text_cell(str(cell)) for cell in set(cells)}
    return [spelled[cell] for cell in cells]


@contextmanager
def table_writer(
    path: Any, header: Sequence[str], *, decimals: int | None = None, format: str | None = None
) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Yield a function that appends rows, given as one sequence for each column, to a CSV or TSV file."""
    if (format := check_output(path, format)) not in _DELIMITERS:
        raise InputError(f"Cannot write {path} row by row. Name a .csv or .tsv file.")
    delimiter = _DELIMITERS[format]
    with open_sink(path) as file:

        def write(columns: Sequence[Any]) -> None:
            arrays = list(map(_as_column, columns))
            for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
                cells = [_cells(array[start : start + _ROWS_AT_ONCE], decimals) for array in arrays]
                lines = "\n".join(map(delimiter.join, zip(*cells, strict=True))) + "\n"
                file.write(lines.encode(errors="replace"))
            if not hasattr(file, "mtime"):  # flushing gzip would spoil its compression
                file.flush()

        write([[name] for name in header])
        yield write


def write_table(path: Any, table: Any, *, decimals: int | None = None, format: str | None = None) -> None:
    """Write a DataFrame, without its index, or a mapping from names to columns, as CSV, TSV, xlsx or Parquet."""
    format = check_output(path, format)
    header, columns = [str(name) for name, _ in table.items()], [_as_column(column) for _, column in table.items()]
    if format in _DELIMITERS:
        with table_writer(path, header, decimals=decimals, format=format) as write:
            write(columns)
        return
    if decimals is not None:
        columns = [column.round(decimals) if column.dtype.kind == "f" else column for column in columns]
    content = io.BytesIO()
    if format == "xlsx":
        cells = [
            [None if c is None else str(c) for c in col] if col.dtype.kind not in "biuf" else col.tolist()
            for col in columns
        ]
        write_records(content, header, cells, decimals)
    elif format == "parquet":
        import pandas as pd

        write_parquet(content, pd.DataFrame(dict(zip(header, columns, strict=True))), index=False)
    else:
        raise InputError(f"Cannot write a table to {path}. Name a .csv, .tsv, .xlsx or .parquet file.")
    with open_sink(path) as file:
        file.write(content.getbuffer())
