"""How the sheets of a record look. Text is always text, numbers keep every digit, and no cell is a formula."""

import html
import io
import math
import numbers
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import Table
from gramsmith._display.heat import peak
from gramsmith._display.text import display_width, formatted, printable
from gramsmith._inputs import label_of
from gramsmith._io.formats.excel import CHANGED, FILLED, MAX_TEXT, NewSheet
from gramsmith._types import Array, Labels

if TYPE_CHECKING:
    from openpyxl.cell import Cell


SIGNATURE = "gramsmith record"
_HELD = "FFD5E8D4"
_NAME_WIDTH, _TEXT_WIDTH, _WIDEST_LABEL = 30, 100, 40
_PLACES = 4
_LINE_HEIGHT = 15  # points
_ONE_PAGE_WIDE = 30  # columns


class Book(NewSheet):
    COLOURS = (None, CHANGED, FILLED, _HELD)

    def __init__(self, decimals: object) -> None:
        super().__init__("Summary", 1, 1, None)
        styles = self._openpyxl.styles
        self._fills[_HELD] = styles.PatternFill("solid", _HELD)
        self._wrapped = styles.Alignment(wrap_text=True, vertical="top", horizontal="left")
        self._right, self._indented = styles.Alignment(horizontal="right"), styles.Alignment("left", indent=1)
        self._bodies: dict[str, Iterator[str]] = {}
        self._bold, self._decimals = styles.Font(name="Calibri", size=11, bold=True), decimals

    def _start(self, title: str, widths: Sequence[float]) -> None:
        if title != self.sheet.title:
            self.sheet = self.book.create_sheet(title)
        for k, width in enumerate(widths, 1):
            self.sheet.column_dimensions[self._openpyxl.utils.get_column_letter(k)].width = width
        self.sheet.page_setup.orientation = "landscape"
        self.sheet.oddHeader.left.text, self.sheet.oddHeader.right.text = "&A", "&P"  # the sheet's name, and the page
        if len(widths) <= _ONE_PAGE_WIDE:
            self.sheet.sheet_properties.pageSetUpPr.fitToPage, self.sheet.page_setup.fitToHeight = True, 0

    def _label(self, label: object, *, bold: bool = False, right: bool = False) -> "Cell":
        cell = self.text(_storable(label), bold=bold)
        if right:
            cell.alignment = self._right
        return cell

    def _show(self, values: Iterable[object]) -> int:
        """Choose how many digits of these numbers are shown, all being kept, and return the width that they need."""
        largest = max((abs(value) for value in values if isinstance(value, float) and math.isfinite(value)), default=0)
        places = self._decimals if isinstance(self._decimals, int) else _PLACES
        is_plain = largest == 0 or 10.0 ** min(2 - places, -2) <= largest < 1e12
        self._number_format = f"0.{'0' * places}".rstrip(".") if is_plain else "0.000E+00"
        return 3 + len(f"{largest:.{places}f}" if is_plain else f"{largest:.3e}")

    def summary(self, lines: Iterable[str | tuple[str, object] | Table]) -> None:
        self._start("Summary", (_NAME_WIDTH, _TEXT_WIDTH))
        self.sheet.sheet_view.showGridLines = False
        rows = [row for line in lines for row in self._summary_rows(line)]
        for k, (cells, height) in enumerate(rows, 1):
            self.sheet.row_dimensions[k].height = _LINE_HEIGHT * height  # Excel does not fit a row that it did not edit
            self.sheet.append(cells)

    def _summary_rows(self, line: str | tuple[str, object] | Table) -> Iterator[tuple[list["Cell"], int]]:
        """The cells of each row, and the lines of text that it takes."""
        if isinstance(line, str):
            yield from [([], 1), ([self._label(line, bold=True)], 1)]
        elif isinstance(line, Table):
            pairs = ((str(row[0]), ", ".join(map(formatted, row[1:]))) for row in (line.columns, *line.rows))
            parts: list[str | tuple[str, object]] = [line.title, *pairs]
            yield from (row for part in parts for row in self._summary_rows(part))
        else:
            (name, value), bold = line, line[0] in (SIGNATURE, "Outcome")
            is_figure = (isinstance(value, float) or type(value) is int) and math.isfinite(value)
            cells = [self._label(name, bold=bold), self._label(formatted(value), bold=bold)]
            cells[1] = self.number(float(value)) if is_figure else cells[1]  # type: ignore[arg-type]
            for cell in cells:
                cell.alignment = self._wrapped
            shares = display_width(name) / _NAME_WIDTH, display_width(str(value)) / _TEXT_WIDTH
            yield cells, math.ceil(max(shares)) or 1

    def table(self, title: str, table: Table) -> None:
        texts = [
            k < table.n_labels or any(isinstance(row[k], str) and row[k] for row in table.rows)
            for k in range(len(table.columns))
        ]
        figure = "0" * self._show(value for row in table.rows for value in row[table.n_labels :])
        if title.endswith(("Options", "End", "Rounding")):
            figure, self._number_format = "0" * 16, None
        widths = [
            _width([name, *({row[k] for row in table.rows} if texts[k] else []), *[figure] * (k >= table.n_labels)])
            for k, name in enumerate(table.columns)
        ]
        self._start(title, widths)
        self.sheet.freeze_panes, self.sheet.print_title_rows = "A2", "1:1"
        heads = [self._label(name, bold=True, right=True) for name in table.columns]
        indented = self.text("")
        indented.alignment = self._indented
        for k in np.flatnonzero(texts):
            heads[k].alignment = self._indented if k >= table.n_labels else self._wrapped
        self.sheet.append(heads)
        label, text, number = (cell.style_id for cell in (self.text(""), indented, self.number(0.0)))
        rows = (
            [(str(name), label) for name in row[: table.n_labels]]
            + [(value, text if isinstance(value, str) else number) for value in row[table.n_labels :]]
            for row in table.rows
        )
        self._add_body(len(widths), rows)

    def matrix(self, title: str, values: Array, labels: Labels, marks: Array | None) -> None:
        names = [label_of(k, labels) for k in range(len(values))]
        figure = self._show([peak(values)]) if values.dtype.kind == "f" else _PLACES
        self._start(title, [_width(names), *(max(figure, _width([name])) for name in names)])
        self.sheet.freeze_panes = "B2"
        self.sheet.append([None, *(self._label(name, bold=True, right=True) for name in names)])
        marks = np.zeros(values.shape, int) if marks is None else marks
        label, styles = self._label("", bold=True).style_id, [self.number(0.0, c).style_id for c in self.COLOURS]
        rows = (
            [(str(name), label), *zip(row.tolist(), np.take(styles, row_marks).tolist(), strict=True)]
            for name, row, row_marks in zip(names, values, marks, strict=True)
        )
        self._add_body(1 + len(names), rows)

    def _add_body(self, width: int, rows: Iterable[Iterable[tuple[object, int]]]) -> None:
        """The rows below the heading, as values and styles. openpyxl would take twenty times as long over them."""
        letters = [self._openpyxl.utils.get_column_letter(k + 1) for k in range(width)]

        def spelled(k: int, row: Iterable[tuple[object, int]]) -> str:
            cells = [_cell(f"{letter}{k}", *cell) for letter, cell in zip(letters, row, strict=True)]
            return f'<row r="{k}">{"".join(cells)}</row>'

        self._bodies[self.sheet.title] = (spelled(k, row) for k, row in enumerate(rows, 2))

    def save(self, path: Path) -> None:
        self.book.save(frame := io.BytesIO())
        bodies = {sheet.path.lstrip("/"): self._bodies.get(sheet.title, ()) for sheet in self.book.worksheets}
        with (
            zipfile.ZipFile(frame) as source,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as book,
        ):
            for name in source.namelist():
                head, end, tail = source.read(name).partition(b"</sheetData>")
                with book.open(name, "w") as member:
                    member.write(head)
                    member.writelines(row.encode() for row in bodies.get(name, ()))
                    member.write(end + tail)


def _cell(place: str, value: object, style: int) -> str:
    if value is None or value != value:
        return ""
    if type(value) is float and math.isfinite(value):
        return f'<c r="{place}" s="{style}"><v>{value!r}</v></c>'
    if isinstance(value, bool | np.bool_):
        return f'<c r="{place}" s="{style}" t="b"><v>{int(value)}</v></c>'
    if isinstance(value, numbers.Real) and math.isfinite(value):
        plain = int(value) if isinstance(value, numbers.Integral) else float(value)
        return f'<c r="{place}" s="{style * isinstance(plain, float)}"><v>{plain!r}</v></c>'
    text = html.escape(_storable(value), quote=False)
    return f'<c r="{place}" s="{style}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>' if text else ""


def _storable(label: object) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(str(label)))[:MAX_TEXT]


def _width(texts: Iterable[object]) -> int:
    return min(_WIDEST_LABEL, 2 + max(display_width(str(text)) for text in texts))
