"""The record that a reviewer files. Text is always text, numbers keep every digit, and no cell is a formula."""

import datetime
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import Account, Table
from gramsmith._display.changes import CHANGE_COLUMNS, change_in_words, changed_entries
from gramsmith._display.heat import peak
from gramsmith._display.text import display_width, formatted, printable
from gramsmith._errors import InputError, import_extra
from gramsmith._inputs import label_of
from gramsmith._io.formats.excel import CHANGED, FILLED, MAX_TEXT, NewSheet
from gramsmith._repair.record import MEANINGS
from gramsmith._report.provenance import Provenance
from gramsmith._shell import command_line
from gramsmith._types import Array, Labels

if TYPE_CHECKING:
    from openpyxl.cell import Cell

    from gramsmith._diagnose.result import Diagnosis

MAX_OBJECTS = 1000  # the changes of many more would not fit on a sheet, and a report holds no more of a thin kernel
MAX_CELLS = 10_000_000
SIGNATURE = "gramsmith record"
_HELD = "FFD5E8D4"
_NAME_WIDTH, _TEXT_WIDTH, _WIDEST_LABEL = 30, 100, 40
_PLACES = 4
_LINE_HEIGHT = 15  # points
_ONE_PAGE_WIDE = 30  # columns
_MEANINGS = {
    "Original": "The input. An empty cell was unknown. Its digest is of the entries as little-endian float64, by rows.",
    "Result": "The result. Orange entries changed, blue ones were filled in, and green ones were held.",
    "Changes": "Each pair that differs from the original, the largest change first.",
    "Options": "The options that are single values, by their names in Python. The others have sheets.",
    **MEANINGS,
}
Content = Array | Table


def is_named(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".xlsx"


def require_room(n: int) -> None:
    import_extra("openpyxl", "excel", "Writing xlsx")
    if n > MAX_OBJECTS:
        raise InputError(
            f"A record in a workbook takes up to {MAX_OBJECTS:,} objects, and there are {n:,}. Write the report as "
            ".html, and save the result as .npz."
        )


def write(path: Path, account: Account, found: "Diagnosis | None", origin: Provenance, name: Path) -> None:
    sheets: dict[str, Content] = {} if account.original is None else {"Original": account.original}
    marks: dict[str, Array] = {}
    for prefix, part in [("", account), *((f"{k} ", part) for k, part in enumerate(account.parts, 1))]:
        sheets |= {prefix + title: content for title, content in _sheets_of(part).items()}
        if part.matrix is not None and part.original is not None:
            marks[f"{prefix}Result"] = _marks(part.original, part.matrix, part.sheets.get("Fixed"))
    if used := [(name, value) for name, value in account.settings.items() if value is not None]:
        sheets["Options"] = Table("", ("option", "value"), used, n_labels=1)
    cells = sum(len(c.rows) * len(c.columns) if isinstance(c, Table) else c.size for c in sheets.values())
    if cells > MAX_CELLS:
        raise InputError(
            f"This record would have {cells:,} cells, and the limit is {MAX_CELLS:,}. Write a record of each part, or "
            "the report as .html."
        )
    book = _Book(account.settings.get("decimals"))
    book.summary(_summary(account, found, origin, _recheck(account, name), sheets))
    for title, content in sheets.items():
        if isinstance(content, Table):
            book.table(title, content)
        else:
            book.matrix(title, content, account.labels, marks.get(title))
    book.book.save(path)


def _sheets_of(account: Account) -> dict[str, Content]:
    before, after, labels = account.original, account.matrix, account.labels
    sheets: dict[str, Content] = {} if after is None else {"Result": after}
    if before is not None and after is not None:
        asked = np.zeros(after.shape, bool) if account.asked is None else account.asked
        first = np.nonzero(np.triu(asked))
        i, j = np.hstack([first, changed_entries(np.where(asked, after, before), after)])
        names = [label_of(k, labels) for k in range(len(after))]
        columns = [[names[k] for k in side] for side in (i, j)]
        columns += [values[i, j].tolist() for values in (before, after, after - before)]
        columns += [np.where(asked[i, j], "asked", "followed").tolist()] * (account.asked is not None)
        rows = list(zip(*columns, strict=True))
        sheets["Changes"] = Table("", (*CHANGE_COLUMNS, "cause")[: len(columns)], rows, n_labels=2)
    return sheets | dict(account.sheets)


def _marks(before: Array, after: Array, fixed: Content | None) -> Array:
    """Positions in `_Book.COLOURS`."""
    held = ~np.isnan(fixed) if isinstance(fixed, np.ndarray) else False
    return np.where(held, 3, np.where(np.isnan(before), 2, before != after))


def _recheck(account: Account, name: Path) -> list[tuple[str, object]]:
    file = f"./{name}" if str(name).startswith("-") else str(name)
    if account.verifiable:
        return [("To verify this again", command_line(["gramsmith", "verify", file]))]
    if account.matrix is None and account.original is None:
        return []
    words = ["gramsmith", "check", f"{file}:{'Original' if account.matrix is None else 'Result'}", "--labels", "both"]
    words += ["--correlation"] * bool(account.settings.get("unit_diagonal"))
    return [("To check its validity again", command_line(words))]


def _summary(
    account: Account,
    found: "Diagnosis | None",
    origin: Provenance,
    recheck: list[tuple[str, object]],
    sheets: Mapping[str, Content],
) -> Iterator[str | tuple[str, object] | Table]:
    """Headings, named values and tables, from the top down."""
    yield SIGNATURE, origin.title(account.kind)
    yield "Outcome", account.headline
    if account.lead or (account.original is not None and account.matrix is not None):
        yield "", account.lead or change_in_words(account.original, account.matrix)  # type: ignore[arg-type]
    yield from account.figures
    yield from recheck
    for title, texts in account.passages.items():
        yield title
        yield from (("", text) for text in texts if text)
    if account.parts:
        yield "Parts, by the number on their sheets"
    for k, part in enumerate(account.parts, 1):
        yield f"{k}: {part.kind}", " ".join([f"{part.headline}.", part.lead, *part.notes]).strip()
    if said := origin.remarks(found, account):
        yield "Notes"
        yield from said
    yield "Where this came from"
    yield "written", datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")
    if origin.command:
        yield "command", origin.command
    yield from origin.facts(account, with_settings=False)
    if explained := [(name, text) for name, text in _MEANINGS.items() if any(t.endswith(name) for t in sheets)]:
        yield "Sheets"
        yield from explained
    if not account.sheets:  # which otherwise hold the same, whole
        yield from (table for table in account.tables if table.rows and "Changes" not in sheets)


class _Book(NewSheet):
    COLOURS = (None, CHANGED, FILLED, _HELD)

    def __init__(self, decimals: object) -> None:
        super().__init__("Summary", 1, 1, None)
        styles = self._openpyxl.styles
        self._fills[_HELD] = styles.PatternFill("solid", _HELD)
        self._wrapped = styles.Alignment(wrap_text=True, vertical="top", horizontal="left")
        self._right, self._indented = styles.Alignment(horizontal="right"), styles.Alignment("left", indent=1)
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
        cell = self.text(printable(str(label))[:MAX_TEXT], bold=bold)
        if right:
            cell.alignment = self._right
        return cell

    def _value(self, value: object) -> "Cell":
        if value is None or isinstance(value, bool | np.bool_):
            return None if value is None else bool(value)
        if isinstance(value, numbers.Real):
            return self.number(int(value) if isinstance(value, numbers.Integral) else float(value))
        cell = self._label(value)
        cell.alignment = self._indented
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
            is_figure = isinstance(value, float) and math.isfinite(value)
            cells = [self._label(name, bold=bold), self._label(formatted(value), bold=bold)]
            cells[1] = self._value(value) if is_figure or type(value) is int else cells[1]
            for cell in cells:
                cell.alignment = self._wrapped
            shares = display_width(name) / _NAME_WIDTH, display_width(str(value)) / _TEXT_WIDTH
            yield cells, math.ceil(max(shares)) or 1

    def table(self, title: str, table: Table) -> None:
        texts = [
            k < table.n_labels or any(isinstance(row[k], str) for row in table.rows) for k in range(len(table.columns))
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
        self.sheet.append([self._label(name, bold=True, right=not texts[k]) for k, name in enumerate(table.columns)])
        for row in table.rows:
            self.sheet.append([*map(self._label, row[: table.n_labels]), *map(self._value, row[table.n_labels :])])

    def matrix(self, title: str, values: Array, labels: Labels, marks: Array | None) -> None:
        names = [label_of(k, labels) for k in range(len(values))]
        figure = self._show([peak(values)]) if values.dtype.kind == "f" else _PLACES
        self._start(title, [_width(names), *(max(figure, _width([name])) for name in names)])
        self.sheet.freeze_panes = "B2"
        self.sheet.append([None, *(self._label(name, bold=True, right=True) for name in names)])
        marks = np.zeros(values.shape, int) if marks is None else marks
        for name, row, row_marks in zip(names, values.tolist(), marks.tolist(), strict=True):
            cells = (self.number(value, self.COLOURS[mark]) for value, mark in zip(row, row_marks, strict=True))
            self.sheet.append([self._label(name, bold=True), *cells])


def _width(texts: Iterable[object]) -> int:
    return min(_WIDEST_LABEL, 2 + max(display_width(str(text)) for text in texts))
