"""Where a table starts, and which of its edges hold labels.

Text settles it at once. Numbers on an edge count as labels only where they could not well be values; where they
could be either, the error asks for `labels`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.labels import counts_up
from gramsmith._io.options import NeedsOption, Reading, quoted
from gramsmith._io.table.cells import SEPARATOR, Numbers, is_integer, is_padded
from gramsmith._io.table.rows import Row
from gramsmith._types import Array

EXPLICIT_CORNER = "row/column"  # written where numeric labels would otherwise pass for values
_CORNER_NAMES = re.compile(r"(.*[ _.])?(id|name|index)|label|unnamed: 0|row/column", re.IGNORECASE)
_UNITS = re.compile(r"|-|units?|\(.*\)|\[.*\]", re.IGNORECASE)
_TITLE_WORDS = re.compile(r"\b(correlation(s| of)|covariances?|matrix|similarities|table \d+)\b", re.IGNORECASE)
_SENTENCE = re.compile(r"[A-Z][\w-]*:?( ([a-z][a-z-]+|\(?\d{4}\)?)[,.:]?)+")
_PREAMBLE_ROWS = 50
_ENOUGH_NAMES = 30
_GLANCE = 10  # rows and columns of a corner that stand for the whole table


@dataclass
class Layout:
    body: list[Row]
    labelled: bool  # whether each row starts with its label
    header: list[str] | None = None  # without the corner
    header_line: int | None = None


def are_names(cells: Sequence[str], numbers: Numbers) -> bool:
    """Whether an edge holds text labels, as opposed to values with a stray word among them."""
    if len(cells) > _ENOUGH_NAMES and all(map(numbers.is_text, cells[:_ENOUGH_NAMES])):
        return True
    texts = sum(numbers.is_text(cell) or is_padded(cell) for cell in cells)
    if texts * 2 > len(cells):
        return True
    return texts > sum(map(numbers.is_fraction, cells)) and all(cells) and len(set(cells)) == len(cells)


def are_ids(cells: Sequence[str], numbers: Numbers) -> bool:
    """Whether an edge holds distinct whole numbers, perhaps with a label such as NA among them."""
    fitting = all(is_integer(cell) or (cell and numbers.is_unknown(cell)) for cell in cells)
    return fitting and any(map(is_integer, cells)) and len(set(cells)) == len(cells)


def glance(rows: Sequence[Row], start: int, numbers: Numbers) -> Array:
    """The values in the top left corner of a table, with NaN for the rest."""
    corner = np.full((_GLANCE, _GLANCE), np.nan)
    for i, row in enumerate(rows[:_GLANCE]):
        cells = row.cells(start + _GLANCE)[start:]
        corner[i, : len(cells)] = [numbers.rough_value(cell) for cell in cells]
    return np.where(np.isfinite(corner), corner, np.nan)


def looks_symmetric(corner: Array) -> bool:
    return bool((np.isclose(corner, corner.T, rtol=1e-3, atol=0) | np.isnan(corner) | np.isnan(corner.T)).all())


def _has_fractions(corner: Array) -> bool:
    return bool((corner % 1 > 0).any())


def without_margin(rows: list[Row]) -> list[Row]:
    """Drop the empty columns to the left of a table."""
    if any(row.head for row in rows):
        return rows
    margin = min(row.text.count(SEPARATOR, 0, len(row.text) - len(row.text.lstrip(SEPARATOR + " "))) for row in rows)
    return [Row(row.line, row.between(margin, row.width)) for row in rows]


def _reads_as_title(row: Row, numbers: Numbers) -> bool:
    words = " ".join(row.cells(4 * _GLANCE))
    return bool(_TITLE_WORDS.search(words) or (numbers.is_spaced and _SENTENCE.fullmatch(words)))


def _require_header(header: Row, body: list[Row], numbers: Numbers, reading: Reading) -> None:
    """With no row labels to agree with, only its wording tells a header from a title of as many words."""
    if not body or header.filled != max(row.filled for row in body):
        return
    set_apart = numbers.is_spaced and body[0].line > header.line + 1 and body[-1].line - body[0].line < len(body)
    if reading.square is not False and len(body) == header.filled and (set_apart or _reads_as_title(header, numbers)):
        start = quoted(" ".join(header.cells(_GLANCE)))
        raise NeedsOption(
            f"{reading.at(header.line)}: {start} may be a title or the labels of the columns. Pass "
            f"{reading.options.spell('skip_rows', header.line)} if it is a title, or "
            f"{reading.options.spell('labels', 'columns')} if it holds labels.",
            "labels",
        )
    if numbers.is_spaced:
        reading.note(f"read {reading.line_word} {header.line} as the labels of the columns.")


def _with_labels_first(rows: list[Row], numbers: Numbers) -> list[Row]:
    """Move labels that stand in the last column to the first."""
    last = rows[-1]
    if len(rows) < 3 or numbers.is_text(last.head) or any(row.width != last.width for row in rows):
        return rows
    parts = []
    for row in reversed(rows):
        rest, _, label = row.text.rpartition(SEPARATOR)
        if not rest or (row is not rows[0] and (numbers.is_text(row.head) or not numbers.is_text(label))):
            return rows
        parts.append((row.line, label, rest))
    if {label.strip() for _, label, _ in parts[:-1]} != set(rows[0].cells()[: last.width - 1]):
        return rows
    return [Row(line, label + SEPARATOR + rest) for line, label, rest in reversed(parts)]


def is_units_row(row: Row) -> bool:
    """Whether a row of text under the header describes the columns. Any other is an object's, and has bad cells."""
    return _UNITS.fullmatch(row.head) is not None


def is_rule(row: Row) -> bool:
    """Whether a row holds only dashes."""
    return not row.text.strip(SEPARATOR + " -")


def _scan_preamble(top: list[Row], numbers: Numbers) -> tuple[list[int], int | None]:
    """The rows that could be the header, and the first row of values."""
    seen = [row.cells(4 * _GLANCE) for row in top]
    words = [sum(map(numbers.is_text, cells[1:])) for cells in seen]
    values = [sum(bool(cell) and not numbers.is_text(cell) for cell in cells) for cells in seen]
    data = [k for k, cells in enumerate(seen) if values[k] > words[k] or not any(cells)]
    if not data:
        return [], None
    width, widest = max(top[k].filled for k in data), max(row.width for row in top[data[0] :])
    unlabelled = not numbers.is_text(top[data[-1]].head)
    headers: list[int] = []
    first = None
    for k, row in enumerate(top):
        detail = row.filled <= 2 < width and numbers.is_text(row.head)  # such as "Year, 2024"
        holds_values = k in data or bool(headers and values[k] and row.head)
        if holds_values and not (detail and unlabelled and not headers):
            first = k if first is None else first
            if not detail:
                break
        elif words[k] and width - 1 <= row.filled <= widest + 1:
            headers.append(k)
            first = None
    return headers, first


def _without_preamble(rows: list[Row], numbers: Numbers, reading: Reading) -> list[Row]:
    """Drop titles, export details and rows of units. The header, if it is text, stays as the first row."""
    headers, first = _scan_preamble(rows[:_PREAMBLE_ROWS], numbers)
    growing = len(rows) > 2 and all(after.width == before.width + 1 for before, after in pairwise(rows))
    if first is None or (growing and any(map(numbers.is_number, rows[0].cells()))):  # the tip of a triangle stays
        return rows
    kept: list[int] = []
    if headers:
        side = {row.head for row in rows[first:]}
        cells = {k: set(rows[k].cells()) for k in headers}
        header = max(
            headers, key=lambda k: (len(side & cells[k]), not _reads_as_title(rows[k], numbers), len(cells[k]))
        )
        kept = [header, *(k for k in range(header + 1, first) if not is_units_row(rows[k]))]
    reading.note_skipped([rows[k].line for k in range(first) if k not in kept], "values")
    return [rows[k] for k in kept] + rows[first:]


def _without_footer(rows: list[Row], numbers: Numbers, reading: Reading) -> list[Row]:
    header, width, end = set(rows[0].cells()), max(row.filled for row in rows[:_PREAMBLE_ROWS]), len(rows)
    while end > 1:
        row = rows[end - 1]
        if row.filled >= width or row.head in header or not all(map(numbers.is_text, filter(None, row.cells()))):
            break
        end -= 1
    # A label with empty cells is an object of which nothing is known, unless the matrix is square without it.
    last = rows[end - 1].head
    settled = not numbers.is_text(last) or (end > 1 and last in header and reading.square is not False)
    while not settled and end < len(rows) and rows[end].filled == 1 < rows[end].width and ": " not in rows[end].head:
        end += 1
    if end < len(rows):
        reading.note(f"skipped the text below the values, from {reading.line_word} {rows[end].line}.")
    return rows[:end]


class _Edges:
    """The first row and column of a table, and what they say about labels."""

    def __init__(self, rows: list[Row], numbers: Numbers, reading: Reading) -> None:
        self.rows, self.numbers, self.reading = rows, numbers, reading
        self.corner, *self.top = rows[0].cells()
        self.side = [row.head for row in rows[1:]]
        self.width = max(row.filled for row in rows[1:])
        self.top_named, self.side_named = are_names(self.top, numbers), are_names(self.side, numbers)
        self.top_ids, self.side_ids = are_ids(self.top, numbers), are_ids(self.side, numbers)
        self.same = len(self.top) == len(self.side) == len(set(self.side)) and set(self.top) == set(self.side)
        self.inner = glance(rows[1:], 1, numbers)

    def labels(self) -> str:
        numbers, n_rows = self.numbers, len(self.rows)
        if self._header_is_short():
            return "both"
        if not self.corner:
            return "both" if self.top_named or self.side_named else self._under_empty_corner()
        if self.corner == EXPLICIT_CORNER or self._names_around_filler():
            return "both"
        if self.same and numbers.is_text(self.corner):
            return self._under_word_in_corner()
        if not numbers.is_text(self.corner) and n_rows == max(self.width, len(self.top) + 1):
            return self._square_as_it_is()
        if self.top_named or (not self.top and self.width == 1 and numbers.is_text(self.corner)):
            return "both" if self.side_named or self._numbers_name_rows() else "columns"
        if self.side_named or numbers.is_text(self.corner):
            return self._beside_row_labels()
        return self._without_text()

    def _names_around_filler(self) -> bool:
        """The same names on both edges, around a corner such as a dash, 0 or a year that is no entry."""
        worded = sum(self.numbers.is_text(cell) and any(map(str.isalpha, cell)) for cell in self.top)
        is_entry = self.numbers.rough_value(self.corner) in self.inner.diagonal()
        return self.same and worded > max(1, len(self.top) / 2) and not is_entry

    def _unclear(self, *answers: tuple[str, str]) -> InputError:
        start = quoted(", ".join([self.corner, *self.top[:3]]))
        cause = f"{self.reading.at(self.rows[0].line)}: the table starts with {start}, which may be labels or values."
        return self.reading.options.ask("labels", cause, *answers, ("none", "if every cell is a value"))

    def _header_is_short(self) -> bool:
        """R leaves out the corner, and so does any table that is separated by spaces."""
        header = [self.corner, *self.top]
        if len(header) != self.width - 1 or not self.corner:
            return False
        if are_names(header, self.numbers) and (self.top_named or not self.top):
            return self.side_named or self.side_ids or header == self.side
        if len(self.side) < 2 or self.rows[0].width >= min(row.width for row in self.rows[1:]):
            return False
        regular = len({row.width for row in self.rows[1:]}) == 1
        numbered = are_ids(header, self.numbers) and (self.side_named or self.side_ids)
        return regular and (header == self.side or numbered)

    def _edge_as_scale(self) -> str | None:
        """If the first row runs in order, as maturities or doses do: "beyond" the entries' range or "within" it."""
        edge = np.array([self.numbers.rough_value(cell) for cell in self.top])
        if not (np.isfinite(edge).all() and ((edge[1:] > edge[:-1]).all() or (edge[1:] < edge[:-1]).all())):
            return None
        if not np.nan_to_num(self.inner.diagonal()).any() and np.abs(edge).max() < 1:
            return "within"  # a zeroed diagonal says nothing of the entries' range
        return "within" if (self.inner.diagonal() >= np.abs(edge).max()).any() else "beyond"

    def _under_word_in_corner(self) -> str:
        """The first row equals the first column, as labels do; but so do the values of a symmetric matrix."""
        if self.top_named or _CORNER_NAMES.fullmatch(self.corner) or self._edge_as_scale() == "beyond":
            return "both"
        if not any(map(self.numbers.is_fraction, self.top)) and not any(map(str.isdigit, self.corner)):
            return "both"
        raise self._unclear(("both", "if the first row and column are labels"))

    def _under_empty_corner(self) -> str:
        """The corner is empty because it is a corner, or because the first entry is unknown."""
        both = ("both", "if the first row and column are labels")
        diagonal = [row.cells(k + 1)[k:] for k, row in enumerate(self.rows[1:_GLANCE], 1)]
        empty_diagonal = not any(any(cells) for cells in diagonal)
        if self.top_ids and self.side_ids:
            if empty_diagonal and not (counts_up(self.top) or _has_fractions(self.inner)):
                raise self._unclear(both)
            return "both"
        if self.same and all(map(self.numbers.is_unknown, self.top)) and all(self.top):
            return "both"
        if self.same and not empty_diagonal and (scale := self._edge_as_scale()) is not None:
            if scale == "beyond":
                return "both"
            raise self._unclear(both)
        if len(self.top) > 2 and all(self.side) and counts_up(self.top):
            raise self._unclear(both)
        if self.same and self._edge_outweighs_diagonal():
            raise self._unclear(both)
        return "none"

    def _edge_outweighs_diagonal(self) -> bool:
        """Whether the first row is too large for the variances of the others, which are all known and positive."""
        edge = np.abs([self.numbers.rough_value(cell) for cell in self.top])
        diagonal = self.inner.diagonal()[: len(edge)]
        return len(edge) > 1 and bool(np.isfinite(edge).all() and diagonal.min() > 0 and diagonal.max() < edge.max())

    def _square_as_it_is(self) -> str:
        numbered = len(self.top) > 2 and self.same and counts_up(self.top) and not (np.abs(self.inner) > 1).any()
        # Arrays have no empty cell, so 0 or NaN fills the corner when numeric labels are stacked onto one.
        filler = self.numbers.is_unknown(self.corner) or self.numbers.rough_value(self.corner) == 0
        whole = all(self.numbers.rough_value(cell) % 1 == 0 for cell in self.top) if filler and self.same else False
        if (numbered or (whole and self._edge_outweighs_diagonal())) and _has_fractions(self.inner):
            raise self._unclear(("both", "if the first row and column are labels"))
        return "none"

    def _numbers_name_rows(self) -> bool:
        """Under a header of text, whether a first column of numbers holds labels."""
        if len(self.side) == self.width and looks_symmetric(glance(self.rows[1:], 0, self.numbers)):
            return False
        if self.side_ids and len(self.side) == self.width - 1 > 1 and self.reading.square is not False:
            return looks_symmetric(self.inner) or bool(self.reading.square)
        return _CORNER_NAMES.fullmatch(self.corner) is not None

    def _beside_row_labels(self) -> str:
        """There is text in the first column. Whether the numbers of the first row are labels as well."""
        if len(self.rows) == self.width - 1 and looks_symmetric(glance(self.rows, 1, self.numbers)):
            return "rows"
        square_inside = len(self.side) == self.width - 1 and looks_symmetric(self.inner)
        if _CORNER_NAMES.fullmatch(self.corner) or (self.top_ids and square_inside and len(self.top) > 1):
            return "both"
        if self.top_ids and len(self.top) > 2 and counts_up(self.top):
            return "both"
        if self.side_named and not (self.top_ids and len(self.top) > 2 and _has_fractions(self.inner)):
            return "rows"
        if self.side_named or self.top_ids or self.side_ids:
            raise self._unclear(("both", "if the first row and column are labels"), ("rows", "if only the column is"))
        return "none"  # a stray word, which the cell's own message will name

    def _without_text(self) -> str:
        """All numbers, and not square: one edge may be numeric labels."""
        n_rows, kernel = len(self.rows), self.reading.square is not False
        edges = {
            "columns": ([self.corner, *self.top], glance(self.rows[1:], 0, self.numbers), n_rows - 1 == self.width),
            "rows": ([self.corner, *self.side], glance(self.rows, 1, self.numbers), n_rows == self.width - 1),
        }
        for axis, (edge, rest, square_without) in edges.items():
            if len(edge) < 2 or self.width < 2 or not are_ids(edge, self.numbers):
                continue
            if kernel and square_without and looks_symmetric(rest):
                return axis
            if len(edge) > (2 if _has_fractions(rest) else 4) and counts_up(edge):
                if axis == "columns" and edge[0] == "0" and _has_fractions(rest):
                    return axis  # pandas' default header
                raise self._unclear((axis, f"if the first {'row' if axis == 'columns' else 'column'} is labels"))
        return "none"


def _without_remarks(layout: Layout, numbers: Numbers, reading: Reading) -> Layout:
    """Drop columns of text that stand beside a whole square matrix."""
    header, side = layout.header or [], {row.head for row in layout.body}
    if (
        not side
        or not side < set(header)
        or any(row.width <= len(header) or row.filled > len(header) + 1 for row in layout.body)
    ):
        return layout
    extra = {k for k, name in enumerate(header, 1) if name not in side}
    first = layout.body[0].text.split(SEPARATOR)
    if any(numbers.is_number(first[k]) for k in extra):
        return layout
    cells = [row.text.split(SEPARATOR) for row in layout.body]
    remarks = [row[k] for row in cells for k in extra]
    if any(map(numbers.is_number, remarks)) or not any(map(numbers.is_text, remarks)):
        return layout
    reading.note(f"skipped the text in column {quoted(header[min(extra) - 1])}.")
    kept = [k for k in range(len(header) + 1) if k not in extra]
    body = [
        Row(row.line, SEPARATOR.join([texts[k] for k in kept])) for row, texts in zip(layout.body, cells, strict=True)
    ]
    return Layout(body, True, [header[k - 1] for k in kept[1:]], layout.header_line)


def find_layout(rows: list[Row], numbers: Numbers, reading: Reading, *, complete: bool = True) -> Layout:
    """Tell the labels from the values in rows that are not blank. `complete` says that no rows follow."""
    rows, labels = without_margin(rows), reading.options.labels
    if complete and labels is None:  # a row that has only its label would pass for a title
        rows = _with_labels_first(rows, numbers)
    if reading.options.skip_rows is None:
        rows = _without_preamble(rows, numbers, reading)
    if complete:
        rows = _without_footer(rows, numbers, reading)
    rows = without_margin(rows)
    if labels is None and len(rows) == 1:
        if are_names(rows[0].cells()[1:] or [rows[0].head], numbers):
            labels = "columns"
        else:
            labels = "rows" if numbers.is_text(rows[0].head) else "none"
    elif labels is None:
        rows = _with_labels_first(rows, numbers) if complete else rows
        labels = _Edges(rows, numbers, reading).labels()
        if labels == "columns":
            _require_header(rows[0], rows[1:], numbers, reading)
    labelled = labels in ("both", "rows")
    if labels in ("rows", "none"):
        return Layout(rows, labelled)
    header, body = rows[0].cells(), rows[1:]
    width = max((row.filled for row in body), default=0)
    if body and is_rule(body[0]) and ((labelled and not body[0].head) or (len(body) == width + 1 and reading.square)):
        body = body[1:]
    if labelled and not (header[0] and (len(header) == width - 1 or header == [row.head for row in body])):
        header = header[1:]
    elif not labelled:
        if body and len(header) < width and reading.options.labels is None and reading.options.skip_rows is None:
            reading.note_skipped([rows[0].line], "values")  # a title with a comma
            return Layout(body, labelled)
        header[0] = header[0].removeprefix("# ")  # numpy.savetxt's header
    layout = Layout(body, labelled, header, rows[0].line)
    return _without_remarks(layout, numbers, reading) if complete and labelled else layout
