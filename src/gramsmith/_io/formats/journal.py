"""A table of correlations as journals set it: numbered variables, means and SDs, stars, dashes or reliabilities.

A table with none of these, or with stars alone, is a plain one.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import NamedTuple

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import as_index, tidy
from gramsmith._io.options import NeedsOption, Reading
from gramsmith._io.records import MatrixFile
from gramsmith._io.table import panels
from gramsmith._io.table.cells import SEPARATOR, Numbers, without_marks
from gramsmith._io.table.layout import without_margin
from gramsmith._io.table.rows import Row
from gramsmith._io.table.sheet import Sheet
from gramsmith._types import Array

_MOST_CELLS, _MOST_TITLES, _HINTED_CHARACTERS = 120, 8, 200
_NUMBERED = re.compile(r"[(\[]?(\d{1,3})(?:[.)\]]\s*+(?!\d)|\s++|\.0$|$)(.*)")
_STATISTIC = re.compile(
    r"(m|mw|means?|mdn|median|s\.?[de]\.?|std?\.? ?(dev\w*\.?)?|standard deviations?|var(iance)?|n|(min|max)(imum)?"
    r"|range|skew(ness)?|kurt(osis)?|(cronbach.s )?(alpha|\u03b1)|omega|\u03c9|reliability|ave|cr|icc|vif|items)\.?"
    r"( ?\(sd\))?",
    re.IGNORECASE,
)
_HINT = re.compile(  # a star, a number in brackets or with no zero in front, a first variable, or a mean
    rf"\d[*\u2020]|\([\d.,]++\)|(^|{SEPARATOR}) *+"
    rf"(-?[.,]\d|[(\[]?1[.)\]]?[ {SEPARATOR}]*+(?!e[-+\d])[^\W\d]|(M|Mean|SD) *+({SEPARATOR}|$))",
    re.MULTILINE,
)
_ENCLOSED = re.compile(r"[(\[]\s*+([^\s()\[\]]++)\s*+[)\]]")
_WITH_ASIDE = re.compile(r"([^(\[]*?\d[*\u2020]*+) ?[(\[][^(\[]*+")  # as in .42** (.03)
_BOUNDED = re.compile(r"\W?[.,]\d")  # no zero in front, which is the style for what cannot exceed 1
# Whether row i has a cell in column j: in a square, and in either triangle with or without its diagonal.
_PRINTED: tuple[Callable[[int, int], bool], ...] = (
    lambda j, i: True,
    operator.le,
    operator.lt,
    operator.ge,
    operator.gt,
)


class _Row(NamedTuple):
    line: int
    label: str
    cells: list[str]


@dataclass
class _Table:
    header: int
    rows: list[_Row]  # each with a cell for each variable
    statistics: list[str]  # the other columns and rows
    is_numbered: bool
    lacks_column: bool

    @property
    def diagonal(self) -> list[str]:
        return [row.cells[k] for k, row in enumerate(self.rows)]

    def side(self, is_on_it: Callable[[int, int], bool]) -> list[str]:
        return [cell for i, row in enumerate(self.rows) for j, cell in enumerate(row.cells) if is_on_it(j, i)]


def _entry(cell: str) -> str:
    return without_marks(aside[1] if (aside := _WITH_ASIDE.fullmatch(cell)) else cell)


def _is_value(cell: str, numbers: Numbers) -> bool:
    return bool(cell) and not numbers.is_text(_entry(cell).strip("()[]"))


def _split(row: Row, numbers: Numbers) -> _Row:
    """Where spaces separate the cells, the label runs up to the first value."""
    cells, end = row.cells(), 1
    while numbers.is_spaced and end < len(cells) and not _is_value(cells[end], numbers):
        end += 1
    return _Row(row.line, " ".join(cells[:end]), cells[end:])


def _numbered(body: list[_Row]) -> list[_Row]:
    """The variables 1, 2, 3 and so on, without their numbers."""
    variables: list[_Row] = []
    for row in body:
        if (match := _NUMBERED.fullmatch(row.label)) and match[2] and int(match[1]) == len(variables) + 1:
            variables.append(row._replace(label=match[2]))
    return variables if len({row.label for row in variables}) == len(variables) > 1 else []


def _unnumbered(body: list[_Row], names: list[str], numbers: Numbers) -> list[_Row]:
    variables = [
        row
        for k, row in enumerate(row for row in body if row.label)
        if k == 0 or row.label in names or any(_is_value(cell, numbers) for cell in row.cells)
    ]
    while variables and _STATISTIC.fullmatch(variables[-1].label) and variables[-1].label not in names:
        variables.pop()
    return variables


def _place(name: str, labels: dict[str, int]) -> int | None:
    """The variable that a column stands for, by name or by number."""
    match = _NUMBERED.fullmatch(name)
    return labels.get(name, int(match[1]) - 1 if match and (not match[2] or match[2] in labels) else None)


def _places_filled(variables: list[_Row], places: list[int | None], is_spaced: bool) -> list[list[int | None]] | None:
    """For each row, whose its cells are. Between spaces, a triangle's empty cells are not there to be counted."""
    if not is_spaced:
        return [places] * len(variables) if all(len(row.cells) <= len(places) for row in variables) else None
    for is_printed in _PRINTED:
        filled = [[j for j in places if j is None or is_printed(j, i)] for i in range(len(variables))]
        if all(len(row.cells) == len(own) for row, own in zip(variables, filled, strict=True)):
            return filled
    return None


def _table(header: Row, body: list[_Row], numbers: Numbers) -> _Table | None:
    names = header.cells()
    numbered = [] if any(row.label in names[1:] for row in body if numbers.is_text(row.label)) else _numbered(body)
    variables = numbered or _unnumbered(body, names, numbers)
    labels, n = {row.label: k for k, row in enumerate(variables)}, len(variables)
    if numbers.is_spaced:  # the corner may have any number of words
        names = panels.whole_names(names, labels)
        names = list(dropwhile(lambda name: _place(name, labels) is None and not _STATISTIC.fullmatch(name), names))
    else:
        names = names[1:]
    places = [_place(name, labels) for name in names]
    taken = [k for k in places if k is not None]
    others = [name for name, k in zip(names, places, strict=True) if k is None and name]
    if n < 2 or not all(map(numbers.is_text, [*labels, *others])) or (len(taken) < 2 and not numbered):
        return None
    if taken not in (list(range(n)), list(range(n - 1)), list(range(1, n))):
        return None
    filled = _places_filled(variables, places, numbers.is_spaced)
    if filled is None or not (numbered or all(map(_STATISTIC.fullmatch, others))):
        return None
    entries = [dict(zip(own, row.cells, strict=False)) for row, own in zip(variables, filled, strict=True)]
    rows = [row._replace(cells=[own.get(j, "") for j in range(n)]) for row, own in zip(variables, entries, strict=True)]
    others += [row.label for row in body if row.line > rows[-1].line and _STATISTIC.fullmatch(row.label)]
    return _Table(header.line, rows, others, bool(numbered), len(taken) < n)


def _holds_entries(row: Row, numbers: Numbers) -> bool:
    """Unlike a title, which is mostly words, or a header, whose numbers are whole."""
    cells = row.cells()
    return 2 * sum(numbers.is_fraction(cell) and numbers.rough_value(cell) % 1 > 0 for cell in cells) >= len(cells) > 2


def _found(rows: list[Row], numbers: Numbers) -> _Table | None:
    rows = without_margin([row for row in rows if row.filled])
    before_names = {row.head.strip("().") for row in rows if row.filled > 1 and numbers.is_text(row.cells(2)[1])}
    if not numbers.is_spaced and {"1", "2"} <= before_names:  # the numbers have a column of their own
        rows = [Row(row.line, row.text.replace(SEPARATOR, " ", 1)) for row in rows]
    body = [_split(row, numbers) for row in rows]
    above = takewhile(lambda row: not _holds_entries(row, numbers), rows[:_MOST_TITLES])
    tables = (_table(row, body[k + 1 :], numbers) for k, row in enumerate(above) if row.filled > 1)
    return next(filter(None, tables), None)


def _is_journals(table: _Table, is_said: bool, numbers: Numbers) -> bool:
    lower, upper = (
        [cell for cell in table.side(on) if not numbers.is_unknown(cell)] for on in (operator.lt, operator.gt)
    )
    entries, diagonal, is_triangle = lower + upper, table.diagonal, not (lower and upper)
    if not entries or (table.lacks_column and not is_triangle):
        return False
    has_footnotes = any(numbers.is_text(cell) and numbers.is_number(_entry(cell)) for cell in entries)
    if has_footnotes or any(map(_ENCLOSED.fullmatch, diagonal)):
        return True
    has_stars, is_bounded = any("*" in cell for cell in entries), any(map(_BOUNDED.match, entries))
    is_styled = has_stars or is_bounded or table.is_numbered
    if table.statistics or table.lacks_column:
        return is_styled or is_triangle
    if all(cell and numbers.is_unknown(cell) and not cell[0].isalpha() for cell in diagonal):
        return is_bounded or (is_said and is_styled) or (table.is_numbered and numbers.is_spaced)
    return has_stars and is_bounded and any(numbers.rough_value(cell) != 1 for cell in diagonal)


def _settle_diagonal(values: Array, table: _Table, is_said: bool, reading: Reading) -> bool:
    """Set it to 1 if the entries are correlations, and say whether they are."""
    options, diagonal = reading.options, values.diagonal()
    is_enclosed = np.array([bool(_ENCLOSED.fullmatch(cell)) for cell in table.diagonal])
    signs = is_said, table.statistics, is_enclosed.any(), any(map(_BOUNDED.match, table.side(operator.ne)))
    if not any(signs) or (np.abs(values[~np.eye(len(values), dtype=bool)]) > 1).any():
        return False
    if options.diagonal is not None or (diagonal == 1).all():
        return options.diagonal in (None, 1)
    if (is_plain := ~is_enclosed & ~np.isnan(diagonal) & (diagonal != 1)).any():
        if options.triangle is not None:
            return False
        k, is_unknown = int(np.argmax(is_plain)), np.isnan(values)
        side = "lower" if is_unknown[0, 1:].all() else "upper" if is_unknown[1:, 0].all() else "both"
        raise NeedsOption(
            f"{reading.at(table.rows[k].line)}: the diagonal holds {diagonal[k]:g}, which may be a reliability or a "
            f"variance. Pass {options.spell('diagonal', 1)} if the other entries are correlations, or "
            f"{options.spell('triangle', side)} to take the diagonal as it stands.",
            "diagonal",
        )
    held = "in place of the numbers in brackets" if is_enclosed.any() else "where the table has none"
    reading.note(f"read the entries as correlations, with a diagonal of 1 {held}.")
    np.fill_diagonal(values, 1)
    return True


def _read(sheet: Sheet) -> MatrixFile | None:
    reading, numbers, is_named = sheet.reading, sheet.numbers, sheet.reading.format == "journal"
    if not 2 < len(sheet.top) <= 3 * _MOST_CELLS or any(row.width > _MOST_CELLS for row in sheet.top):
        return None
    ends = "\n".join(row.text[:_HINTED_CHARACTERS] for row in sheet.top[: 2 * _MOST_TITLES] + sheet.top[-_MOST_TITLES:])
    if not is_named and (reading.square is False or not _HINT.search(ends)):
        return None
    is_said = "correlation" in sheet.glance.lower()
    if (table := _found(sheet.top, numbers)) is None or not (is_named or _is_journals(table, is_said, numbers)):
        return None
    if len(sheet.rows) > len(sheet.top):
        raise InputError(f"{reading.name} starts as a table from a journal, but goes on. Keep only that table.")
    n, lines, cells = len(table.rows), [row.line for row in table.rows], [c for row in table.rows for c in row.cells]
    cells[:: n + 1] = [enclosed[1] if (enclosed := _ENCLOSED.fullmatch(cell)) else cell for cell in table.diagonal]
    text = SEPARATOR.join(map(_entry, cells))
    flat = numbers.parse(text, n * n, lambda k: f"{reading.at(lines[k // n])}, variable {k % n + 1}")
    if table.statistics:
        reading.note(f"left out {list_names(table.statistics)}, which describe single variables.")
    if any(map(_WITH_ASIDE.fullmatch, cells)):
        reading.note("left out the numbers in brackets behind the entries.")
    panels.note_the_rest(sheet.lines, {table.header, *lines}, reading)
    labels, reading.typed = as_index([tidy(row.label, reading) for row in table.rows]), True
    found = MatrixFile(flat.reshape(n, n), labels, labels, lines=lines, header_line=table.header)
    found.kind = "correlation" if _settle_diagonal(found.values, table, is_said, reading) else None
    return found


JOURNAL = Handler(cells=_read)
