"""Workbooks. A sheet is read as the rows of a CSV would be, and written with its changes marked."""

import datetime
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from itertools import islice
from typing import IO, TYPE_CHECKING

import numpy as np

from gramsmith._display.text import counted
from gramsmith._errors import InputError, import_extra
from gramsmith._inputs import aligned, list_names
from gramsmith._io import limits
from gramsmith._io.formats.delimited import read_rows
from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading, quoted
from gramsmith._io.outgoing import Outgoing, as_outgoing
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import Source, damage_reported
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.rows import Row
from gramsmith._types import Array, PathLike

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell
    from openpyxl.worksheet.worksheet import Worksheet

_MAX_COLUMNS = 2**14
MAX_TEXT = 2**15 - 1
_GLANCED_ROWS = 100
CHANGED, FILLED = "FFFFD9A0", "FFBDD7EE"  # orange and blue, which colour-blind readers can tell apart
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format: text, an escaped character, padding
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _sheet_cells(sheet: "Worksheet", reading: Reading) -> Iterator[Sequence["Cell"]]:
    sheet.reset_dimensions()  # the declared size is often wrong, and may be enormous
    width = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        width = max(width, len(cells))
        if line > limits.MAX_TABLE_ROWS or (cells and line * width > limits.MAX_WORKBOOK_CELLS + line + width):
            raise InputError(
                f"{reading.name} spans {line:,} rows and {width:,} columns, and the limit for a workbook is "
                f"{limits.MAX_WORKBOOK_CELLS:,} cells. Delete stray cells, or export CSV."
            )
        yield cells


def _chosen_sheet(book: "Workbook", reading: Reading) -> str:
    names, wanted = [sheet.title for sheet in book.worksheets], reading.options.sheet
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"{reading.name} has no sheet {wanted!r}. It has {list_names(names)}.")
        return wanted
    numbers = Numbers(reading)

    def count(sheet: "Worksheet") -> int:
        cells = (cell for row in islice(_sheet_cells(sheet, reading), _GLANCED_ROWS) for cell in row)
        return sum(islice((1 for cell in cells if cell.data_type == "f" or numbers.is_number(str(cell.value))), 4))

    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
    counts = {sheet.title: count(sheet) for sheet in visible} if len(visible) > 1 else {visible[0].title: 1}
    tables: list[str] = [name for name in counts if counts[name] == max(counts.values())]
    if len(tables) > 1 and counts[tables[0]]:
        cause = f"{reading.name} has numbers on several sheets: {list_names(tables)}."
        raise reading.options.ask("sheet", cause, (tables[0], "or another"))
    return tables[0]


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value).replace(SEPARATOR, "")


def _shown(cell: "Cell", reading: Reading) -> object:
    """A cell's value. A code such as 007 is often stored as 7, with its zeros in the format.

    A cell that shows 45% holds 0.45. If numbers are to be divided by 100, it is given as Decimal(45).
    """
    if reading.options.percent and type(cell.value) in (int, float) and "%" in _LITERAL.sub("", cell.number_format):
        return Decimal(repr(cell.value)).scaleb(2)
    if type(cell.value) is int and cell.value >= 0 and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _sheet_values(stream: IO[bytes], reading: Reading) -> list[list[object]]:
    openpyxl = import_extra("openpyxl", "excel", "Reading xlsx")
    with closing(openpyxl.load_workbook(stream, read_only=True, keep_links=False)) as book:
        name, values, formulas = _chosen_sheet(book, reading), [], set()
        for i, cells in enumerate(_sheet_cells(book[name], reading)):
            values.append([_shown(cell, reading) for cell in cells])
            formulas |= {(i, j) for j, cell in enumerate(cells) if cell.data_type == "f"}
    if formulas:
        with closing(openpyxl.load_workbook(stream, read_only=True, keep_links=False, data_only=True)) as book:
            for i, cells in enumerate(_sheet_cells(book[name], reading)):
                for j, cell in enumerate(cells):
                    if (i, j) in formulas and cell.value is None and cell.data_type == "n":
                        raise InputError(
                            f"{reading.at(i + 1)}, column {j + 1}: the formula has never been calculated. Open the "
                            "workbook in a spreadsheet program and save it, or paste values."
                        )
                    values[i][j] = _shown(cell, reading)
    return values


def sheet_rows(source: Source) -> list[Row]:
    reading, members = source.reading, source.archive.infolist()
    limits.require_modest_packing(
        sum(m.compress_size for m in members), sum(m.file_size for m in members), reading.name
    )
    reading.line_word = "row"
    with damage_reported(reading.name, "xlsx workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no values
        values = _sheet_values(source.seekable, reading)
    while values and all(value is None for value in values[-1]):
        values.pop()
    # Numbers are spelled with the decimal mark of any that were typed as text, so that one parser reads both.
    numbers = Numbers(reading)
    numbers.observe(SEPARATOR.join(v for row in values for v in row if isinstance(v, str) and numbers.is_number(v)))
    mark, width = "," if numbers.decimal_comma else ".", max(map(len, values), default=0)
    # With their signs percentages are read exactly. Beside plain ones they go without, and all are divided alike.
    plain = (v for row in values for v in row if isinstance(v, int | float) and abs(v) > 1)
    sign = "%" if reading.options.percent and not any(plain) else ""

    def spelled(value: object) -> str:
        if isinstance(value, Decimal):
            return spelled(float(value)) + sign
        if not isinstance(value, float):
            return _as_text(value)
        text = repr(value)
        return text.replace(".", mark) + "0" * (mark == "," and len(text.partition(".")[2]) == 3 and "e" not in text)

    rows = [
        Row(k, SEPARATOR.join(map(spelled, row)) + SEPARATOR * (width - len(row))) for k, row in enumerate(values, 1)
    ]
    return rows[reading.options.skip_rows or 0 :]


def _read(source: Source) -> MatrixFile | PairTable:
    return read_rows(sheet_rows(source), source.reading)


class NewSheet:
    """A new workbook with one sheet, in which text is always text and numbers keep every digit."""

    def __init__(self, title: str, n_rows: int, n_columns: int, decimals: int | None) -> None:
        self._openpyxl = import_extra("openpyxl", "excel", "Writing xlsx")
        too_many = (n_rows - 1) * (n_columns - 1) > limits.MAX_WORKBOOK_CELLS
        if n_rows > limits.MAX_TABLE_ROWS or n_columns > _MAX_COLUMNS or too_many:
            raise InputError(f"{n_rows:,} by {n_columns:,} cells are too many for a workbook. Write CSV or Parquet.")
        self.book = self._openpyxl.Workbook(write_only=True)
        self.sheet = self.book.create_sheet(title)
        self._number_format = None if decimals is None else f"0.{'0' * decimals}".rstrip(".")
        self._bold = self._openpyxl.styles.Font(bold=True)
        self._fills = {colour: self._openpyxl.styles.PatternFill("solid", colour) for colour in (CHANGED, FILLED)}

    def _cell(self, text: str, kind: str, colour: str | None) -> "Cell":
        cell = self._openpyxl.cell.WriteOnlyCell(self.sheet, text)
        cell.data_type = kind  # openpyxl would make "=..." a formula, and round a float to 16 digits
        if colour is not None:
            cell.fill = self._fills[colour]
        return cell

    def text(self, text: str, *, bold: bool = False, colour: str | None = None) -> "Cell":
        cell = self._cell(text, "s", colour)
        cell.quotePrefix = True  # so that it stays text when someone edits it
        if bold:
            cell.font = self._bold
        return cell

    def number(self, value: float, colour: str | None = None) -> "Cell":
        if not np.isfinite(value):
            return None if np.isnan(value) else self.text(repr(value))
        cell = self._cell(repr(value), "n", colour)
        if self._number_format is not None and isinstance(value, float):
            cell.number_format = self._number_format
        return cell


def _require_storable(texts: Iterable[object]) -> None:
    for text in texts:
        if isinstance(text, str) and (len(text) > MAX_TEXT or _NOT_XML.search(text)):
            raise InputError(f"A workbook cannot hold the label {quoted(text)}. Rename it, or write CSV.")


def _original(matrix: Outgoing) -> Array | None:
    """What the matrix was made from, in the order of its rows and columns."""
    if matrix.original is None:
        return None
    before = as_outgoing(matrix.original, "original")
    if (shape := before.values.shape) != matrix.values.shape:
        raise InputError(f"original has shape {shape} and the matrix {matrix.values.shape}. They must be equal.")
    values = before.dense()
    for axis, (found, wanted) in enumerate(((before.rows, matrix.rows), (before.columns, matrix.columns))):
        if found is not None and wanted is not None:
            values = aligned(values, as_index(found), as_index(wanted), "The labels of original", axis=axis)
    if matrix.rows == matrix.columns and shape[0] == shape[1]:
        return np.where(np.isnan(values), values.T, values)  # an entry known on one side was not filled in
    return values


def _write(path: PathLike, matrix: Outgoing) -> None:
    """Entries that differ from the original are orange, and those that were unknown in it blue."""
    header, labels, (n_rows, n_columns) = matrix.header(), matrix.rows, matrix.values.shape
    _require_storable([*(header or ()), *(labels or ())])
    out = NewSheet("Matrix", n_rows + 1, n_columns + 1, matrix.decimals)
    values, before = matrix.dense(), _original(matrix)
    unknown = np.isnan(values)
    marks = np.zeros(values.shape, dtype=np.int8)
    if before is not None:
        marks = np.where(unknown, 0, np.where(np.isnan(before), 2, values != before))
    # Without labels, nothing but a marker would show that an empty row or column is there.
    spelled = np.logical_or.outer(unknown.all(axis=1), unknown.all(axis=0))
    spelled[0, 0] = unknown[0, 0]
    if header is not None:
        out.sheet.freeze_panes = "B2"
        out.sheet.column_dimensions["A"].width = min(40, 2 + max(8, *map(len, labels or [""])))
        out.sheet.append([out.text(name, bold=True) if name else None for name in header])
    colours = (None, CHANGED, FILLED)
    for i, row in enumerate(values):
        cells = [out.number(value, colours[mark]) for value, mark in zip(row.tolist(), marks[i].tolist(), strict=True)]
        if labels is not None:
            cells.insert(0, out.text(labels[i], bold=True))
        else:
            cells = [out.text("NA") if marker else cell for cell, marker in zip(cells, spelled[i], strict=True)]
        out.sheet.append(cells)
    if before is not None:
        out.sheet = out.book.create_sheet("Legend")
        out.sheet.column_dimensions["A"].width = 50
        for mark, meaning in ((1, "Changed"), (2, "Filled in, having been unknown")):
            out.sheet.append(
                [out.text(f"{meaning}: {counted(int((marks == mark).sum()), 'cell')}", colour=colours[mark])]
            )
    with open_sink(path, seekable=True) as file:
        out.book.save(file)


def _write_table(path: PathLike, table: dict[str, Array], decimals: int | None) -> None:
    columns = [
        column.tolist() if column.dtype.kind in "biuf" else [None if cell is None else str(cell) for cell in column]
        for column in table.values()
    ]
    for texts in (table, *columns):
        _require_storable(texts)
    out = NewSheet("Table", len(columns[0]) + 1, len(table), decimals)
    out.sheet.freeze_panes = "A2"
    out.sheet.append([out.text(name, bold=True) for name in table])
    for row in zip(*columns, strict=True):
        out.sheet.append(
            [out.number(c) if type(c) in (int, float) else out.text(c) if isinstance(c, str) else c for c in row]
        )
    with open_sink(path, seekable=True) as file:
        out.book.save(file)


def _claims(source: Source) -> bool:
    return source.is_zip and "[Content_Types].xml" in source.archive.namelist()


XLSX = Handler(claims=_claims, read=_read, write=_write, write_table=_write_table)
