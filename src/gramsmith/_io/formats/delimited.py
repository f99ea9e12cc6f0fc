"""Delimited text: what no other format claims is a plain table or a list of pairs."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

from gramsmith._io.formats.handler import Handler, as_text
from gramsmith._io.formats.long import find_pair_columns
from gramsmith._io.formats.registry import BY_NAME
from gramsmith._io.labels import guarded
from gramsmith._io.options import Reading
from gramsmith._io.outgoing import Outgoing, number_cells
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import Source
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.grid import read_grid
from gramsmith._io.table.pair_lists import PairCollector
from gramsmith._io.table.rows import Row, find_delimiter, split_rows
from gramsmith._io.table.sheet import Sheet
from gramsmith._io.table.spaced_labels import with_whole_labels
from gramsmith._types import Array, PathLike

DELIMITERS = {"csv": ",", "tsv": "\t"}
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^#|^`|^sep=')
_ROWS_AT_ONCE = 2**16


def _in_named_layout(sheet: Sheet) -> MatrixFile | None:
    """The matrix, if the cells are laid out as by a program or a journal."""
    reading, named = sheet.reading, BY_NAME.get(sheet.reading.format or "")
    if named is not None and named.handler.cells is not None:
        if (found := named.handler.cells(sheet)) is None:
            cause = f"{reading.name} is not laid out as a table in the format {named.name} is."
            raise reading.options.ask("format", cause, ("matrix", "if it is a plain table"))
        return found
    if reading.format not in (None, "boxed", "xlsx", *DELIMITERS) or reading.options.labels or not reading.values:
        return None
    readers = (read for format in BY_NAME.values() if (read := format.handler.cells))
    return next(filter(None, (read(sheet) for read in readers)), None)


def read_rows(rows: list[Row], reading: Reading) -> MatrixFile | PairTable:
    """The content of cells that come from something other than delimited text."""
    numbers = Numbers(reading)
    if (found := _in_named_layout(Sheet(rows, numbers, reading))) is not None:
        return found
    if (columns := find_pair_columns(rows, numbers, reading)) is None:
        return read_grid(rows, numbers, reading)
    collector = PairCollector(columns, numbers, reading)
    collector.add_rows(rows)
    return collector.table()


def read_delimited(source: Source) -> MatrixFile | PairTable:
    reading = source.reading
    reading.delimited = True
    tabs = reading.format == "tsv" and not reading.options.delimiter
    delimiter = "\t" if tabs else find_delimiter(source.sample, reading)
    numbers = Numbers(reading, delimiter=delimiter)
    rows = split_rows(source.opening, delimiter, reading)
    sheet = Sheet(rows, numbers, reading, (split_rows(block, delimiter, reading) for block in source.later_blocks))
    if (found := _in_named_layout(sheet)) is not None:
        return found
    if (columns := find_pair_columns(with_whole_labels(rows, numbers), numbers, reading)) is None:
        return read_grid(sheet.rows, numbers, reading)
    collector = PairCollector(columns, numbers, reading)
    for block in source.blocks():
        collector.add_block(block, delimiter)
    return collector.table()


def _text_cell(text: str) -> str:
    """Text as a cell of a CSV or TSV file: quoted where needed, and never a formula."""
    text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _lines(matrix: Outgoing, delimiter: str) -> Iterator[str]:
    if (header := matrix.header()) is not None:
        yield delimiter.join(map(_text_cell, header)) + "\n"
    for i, cells in enumerate(matrix.cells()):
        label = "" if matrix.rows is None else _text_cell(matrix.rows[i]) + delimiter
        yield label + delimiter.join(cells) + "\n"


def _cells(column: Array, decimals: int | None) -> list[str]:
    if column.dtype.kind == "f":
        return number_cells(column, decimals)
    cells = column.tolist()
    if column.dtype.kind in "biu":
        return list(map(str, cells))
    spelled = {cell: "" if cell is None else _text_cell(str(cell)) for cell in set(cells)}
    return [spelled[cell] for cell in cells]


def append_rows(file: IO[bytes], columns: Sequence[Array], delimiter: str, decimals: int | None) -> None:
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        cells = [_cells(column[start : start + _ROWS_AT_ONCE], decimals) for column in columns]
        file.write(("\n".join(map(delimiter.join, zip(*cells, strict=True))) + "\n").encode(errors="replace"))


def _handler(delimiter: str) -> Handler:
    def write_table(path: PathLike, table: dict[str, Array], decimals: int | None) -> None:
        with open_sink(path) as file:
            file.write((delimiter.join(map(_text_cell, table)) + "\n").encode(errors="replace"))
            append_rows(file, list(table.values()), delimiter, decimals)

    return Handler(write=as_text(partial(_lines, delimiter=delimiter)), write_table=write_table)


CSV, TSV = map(_handler, DELIMITERS.values())
MATRIX = Handler()  # names no format, and only says that a table is not a list of pairs
