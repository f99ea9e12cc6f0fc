"""Long tables: on each row two ids, a value and perhaps a weight, in delimited text, a workbook or Parquet."""

import os

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.registry import BY_NAME, BY_OUTPUT_SUFFIX
from gramsmith._io.options import Reading
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import entries_of
from gramsmith._io.source import SAMPLE_LINES, suffix_of
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.pair_columns import PairColumns, Sample
from gramsmith._io.table.pair_guess import LONG_HEADER, guess_columns, has_weights
from gramsmith._io.table.rows import Row
from gramsmith._types import Array, PathLike


def find_pair_columns(
    rows: list[Row], numbers: Numbers, reading: Reading, *, headed: bool = False
) -> PairColumns | None:
    """The columns of a list of pairs in any format, judged by its first rows; None if the table is a matrix."""
    if reading.format == "matrix":
        return None
    finders = {name: find for name, format in BY_NAME.items() if (find := format.handler.columns)}
    named = reading.format == "long" or reading.format in finders
    certain = named or reading.options.id_columns is not None
    sample = Sample(rows[:SAMPLE_LINES], numbers, reading, named=certain, headed=headed)
    if not sample.rows:
        if sample.certain:
            needed = "two ids and a value" if reading.values else "two ids"
            raise InputError(f"{reading.name} lists no pairs. Each line needs {needed}.")
        return None
    may_claim = not named and not has_weights(sample)  # which no tool writes, and none of their readers would keep
    claimed = (find(sample) for name, find in finders.items() if name == reading.format or may_claim)
    found = next(filter(None, claimed), None) if reading.values else None
    if found is None and reading.values and reading.format in finders and reading.format != "blast":
        cause = f"{reading.at(sample.rows[0].line)} does not have the columns of the format {reading.format}."
        raise reading.options.ask("format", cause, ("long", "if it is another list of pairs"))
    found = found or guess_columns(sample)
    return found and found.moved_right(sample.margin)


def _long_table(matrix: Outgoing) -> dict[str, Array]:
    """The known entries, with only one triangle of a symmetric matrix, and a line for every object."""
    (rows, columns, values), (n_rows, n_columns) = entries_of(matrix.values), matrix.values.shape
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


def _write(path: PathLike, matrix: Outgoing) -> None:
    container = BY_NAME[BY_OUTPUT_SUFFIX.get(suffix_of(os.fsdecode(path)), "csv")].handler
    write = container.write_table or BY_NAME["csv"].handler.write_table
    assert write is not None
    write(path, _long_table(matrix), matrix.decimals)


LONG = Handler(write=_write)
