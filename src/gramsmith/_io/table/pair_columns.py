"""The first rows of what may be a list of pairs: its header, what its columns hold, and those that options name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.options import Reading
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.table.cells import Numbers, is_integer, is_padded
from gramsmith._io.table.layout import glance, is_rule, is_units_row, looks_symmetric, without_margin
from gramsmith._io.table.rows import Row
from gramsmith._types import Array

_MAX_COLUMNS = 64  # a wider table is taken for a list of pairs only if the format says so
_FIRST_ID = re.compile(r"(i|rows?|source|src|from|query|qseqid|drug|compound|ligand|user|first|left)([ _.]?id)?")
_SECOND_ID = re.compile(r"(j|col|columns?|target|dst|to|subject|sseqid|protein|item|movie|second|right)([ _.]?id)?")
VALUE_NAME = re.compile(r"values?|similarity|sim|score|correlation|corr?|kernel|affinity|rating|label|y")
_NO_ID = re.compile(r"|-+|units?|id|name|text|string|\(.*\)|\[.*\]", re.IGNORECASE)  # what a row of units has for ids
_CENSORED = re.compile(r"[<>~\u2264\u2265]=? ?-?[\d.,]+|n\.?d\.?|tbd", re.IGNORECASE)


@dataclass
class PairColumns:
    """Zero-based columns of a list of pairs, and the line on which its pairs start."""

    row: int
    column: int
    value: int | None
    weight: int | None
    width: int
    first_line: int
    guessed_weight: bool = False
    commented: bool = False  # whether every line that starts with a hash is a comment
    qualifiers: tuple[tuple[int, int], ...] = ()  # further parts of each side's id, such as its family
    finish: Callable[[PairTable], PairTable | MatrixFile] | None = None  # adds what a named format knows

    @property
    def ids(self) -> list[tuple[int, ...]]:
        """The columns that together make each side's id, which ends with its name."""
        return list(zip(*self.qualifiers, (self.row, self.column), strict=True))

    def moved_right(self, margin: int) -> "PairColumns":
        names = ("row", "column", "value", "weight", "width")
        moved = replace(self, **{name: k + margin for name in names if (k := getattr(self, name)) is not None})
        return replace(moved, qualifiers=tuple((first + margin, second + margin) for first, second in self.qualifiers))


def _fold(name: object) -> str:
    return str(name).strip().lower().removeprefix("#")  # PLINK 2 starts its headers with a hash


def has_number(row: Row, numbers: Numbers) -> bool:
    return any(cell and not numbers.is_text(cell) for cell in row.cells(_MAX_COLUMNS))


def is_comment(row: Row, numbers: Numbers) -> bool:
    return (is_rule(row) and not row.head) or (row.text.startswith("# ") and not has_number(row, numbers))


def twin_columns(names: list[str]) -> list[tuple[int, int]]:
    """Columns such as id1 and id2, or gene_a and gene_b."""
    places = {name: k for k, name in reversed(list(enumerate(names)))}
    return [
        (k, places[twin])
        for k, name in enumerate(names)
        for end, other in (("1", "2"), ("_a", "_b"))
        if name.endswith(end) and name[:1].isalpha() and (twin := name.removesuffix(end) + other) in places
    ]


def named_ids(names: list[str]) -> tuple[int, int] | None:
    """The id columns, where the header names them in a usual way."""
    if twins := twin_columns(names):
        return twins[0]
    first = next((k for k, name in enumerate(names) if _FIRST_ID.fullmatch(name)), None)
    second = next((k for k, name in enumerate(names) if _SECOND_ID.fullmatch(name) and k != first), None)
    return None if first is None or second is None else (first, second)


def is_surely_header(cells: list[str]) -> bool:
    names = [cell.lower() for cell in cells]
    return named_ids(names) is not None or any(map(VALUE_NAME.fullmatch, names))


def _is_pair_with_bad_value(row: Row, ids: set[str]) -> bool:
    """Whether a row without a number is a pair all the same: its ids are like the others, or its value is a bound."""
    cells = row.cells()
    if set(cells[:2]) <= ids:
        return True
    forms = {re.sub(r"\d+", "0", cell) for cell in ids}
    alike = any("0" in (form := re.sub(r"\d+", "0", cell)) and form in forms for cell in cells[:2])
    return not is_surely_header(cells) and (alike or any(map(_CENSORED.fullmatch, cells[2:])))


class Sample:
    """The first rows of a table, split into a header, if there is one, and data."""

    def __init__(self, rows: list[Row], numbers: Numbers, reading: Reading, *, named: bool, headed: bool) -> None:
        """`named` says that the format is one of pairs, and `headed` that the first row is the header."""
        self.numbers, self.reading, self.headed = numbers, reading, headed
        self.certain = named or not reading.values
        filled = [row for row in rows if row.filled]
        self.lines = [row.line for row in filled if not is_comment(row, numbers)]
        if filled and not filled[-1].head:  # a title or a comment may start to the left of the table
            filled = [row for row in filled if row.filled > 1 and not is_comment(row, numbers)]
        rows = without_margin(filled) if filled else []
        self.margin = filled[0].width - rows[0].width if rows else 0
        self.steps = {after.width - before.width for before, after in pairwise(rows[-3:])}
        rows = [row for row in rows if row.filled > 1 and not is_comment(row, numbers)]
        if reading.values and any(has_number(row, numbers) for row in rows[-3:]):
            while not has_number(rows[-1], numbers):
                rows.pop()  # a note below the table
        widths = Counter(row.filled for row in rows[len(rows) // 2 :])
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.names: list[str] = []
        self.header_line: int | None = None
        self.rows = rows
        if self.width >= 2 and (self.width <= _MAX_COLUMNS or named):
            self._find_header("columns" if headed else reading.options.labels)
            self.width = max(self.width, len(self.names))
            cells = [row.cells(self.width) for row in self.rows]
            self.columns = [[row[k] if k < len(row) else "" for row in cells] for k in range(self.width)]
        else:
            self.rows = []
        self.folded = list(map(_fold, self.names))

    def _find_header(self, labels: str | None) -> None:
        rows, numbers = self.rows, self.numbers
        full = [k for k, row in enumerate(rows) if row.filled >= self.width or row.width == self.width - 1]
        numbered = [has_number(row, numbers) for row in rows]
        start = next((k for k in full if rows[k].filled >= self.width and numbered[k]), None)
        later = {cell for row in rows[full[0] + 1 :] for cell in row.cells(2)}
        wanted = {name for given in self.reading.options.id_columns or () if not is_integer(name := _fold(given))}
        if wanted and any(hits := [len(wanted & set(map(_fold, row.cells()))) for row in rows]):
            headers = [hits.index(max(hits))]
        elif labels is not None:
            headers = full[:1] if labels in ("both", "columns") else []
        elif start is None or (not self.reading.values and self.width == 2 and any(map(numbers.is_text, later))):
            first = rows[full[0]].cells()
            among_ids = not later or first[0].rstrip("1") in {cell.rstrip("0123456789") for cell in later}
            headers = full[:1] if named_ids([cell.lower() for cell in first]) and not among_ids else []
        elif rows[start].cells() == [str(k) for k in range(self.width)] and not any(map(is_integer, later)):
            headers = [start]  # pandas' default
        else:
            ids = {cell for row in rows[start:] for cell in row.cells(2)}
            headers = [k for k in full if k < start and not numbered[k] and not _is_pair_with_bad_value(rows[k], ids)]
        if not headers:
            top = next((k for k, row in enumerate(rows) if self._may_be_pair(row)), 0)
            # Details such as "Year, 2024" are padded by a spreadsheet, and only the gap below tells them from pairs.
            details = start is not None and start > top and rows[start].line > rows[start - 1].line + 1
            self.rows = rows[start if details and all(row.filled == 2 for row in rows[top:start]) else top :]
            return
        best = max(
            headers,
            key=lambda k: (bool(named_ids([cell.lower() for cell in rows[k].cells()])), len(set(rows[k].cells()))),
        )
        self.names, self.header_line = rows[best].cells(), rows[best].line
        if rows[best].width == self.width - 1:  # R's header has no cell for its row names
            self.names.insert(0, "")
        self.rows = [row for k, row in enumerate(rows) if k > best and not (k in headers and is_units_row(row))]
        if self.rows and self._holds_units(self.rows[0]):
            self.rows = self.rows[1:]

    def _may_be_pair(self, row: Row) -> bool:
        """A short line at the top is a title, unless it has a value: then it is a fault, and must not be dropped."""
        return row.width >= self.width or (row.filled > 2 and self.numbers.is_fraction(row.cells(3)[2]))

    def _holds_units(self, row: Row) -> bool:
        cells = row.cells()
        return all(map(_NO_ID.fullmatch, cells[:2])) and not any(map(self.numbers.is_number, cells))

    def _texts(self, k: int) -> list[bool]:
        return [self.numbers.is_text(cell) or is_padded(cell) for cell in self.columns[k]]

    def is_mostly_text(self, k: int) -> bool:
        return sum(self._texts(k)) * 2 > len(self.columns[k])

    def is_text(self, k: int) -> bool:
        """Whether a column holds names, perhaps among whole numbers."""
        some = any(self._texts(k)[not self.names :])  # a first row may be a header that was not recognised
        mixed = some and k < self.width - 1 and not any(map(self.numbers.is_fraction, self.columns[k]))
        return mixed or self.is_mostly_text(k)

    def is_whole(self, k: int) -> bool:
        return all(map(is_integer, self.columns[k]))

    def values(self, k: int) -> Array:
        """Roughly what a column holds, with NaN for text. A row of totals, which lacks its second id, is left out."""
        cells = zip(self.columns[k], self.columns[1], strict=True)
        return np.array([self.numbers.rough_value(cell) for cell, second in cells if second])

    def are_counts(self, *columns: int) -> bool:
        """Whether columns hold whole numbers, even if they were saved as 12.0."""
        counts = map(self.values, columns)
        return all(len(column) and ((column >= 0) & (column == np.floor(column))).all() for column in counts)

    def position(self, *names: str) -> int | None:
        """The column of the first of these names that the header has."""
        header = [name.replace(" ", "_") for name in self.folded]
        return next((header.index(name) for name in names if name in header), None)

    def name_of(self, k: int) -> str | int:
        """What an option calls a column."""
        unique = k < len(self.names) and self.folded.count(self.folded[k]) == 1
        return self.names[k] if unique and 0 < len(self.names[k]) <= 40 else k + 1

    def _named_by(self, option: str | int, respell: Callable[[str], str]) -> int:
        chosen, names = _fold(option), self.folded
        for known, spelled in ((chosen, names), (respell(chosen), list(map(respell, names)))):
            if known in spelled:
                return spelled.index(known)
        if is_integer(chosen) and len(chosen) < 9 and 1 <= int(chosen) <= self.width:
            return int(chosen) - 1
        listed = f"{', '.join(repr(name[:40]) for name in self.names)}, or " if names else ""
        raise InputError(f"{self.reading.name} has no column {option!r}. Its columns are {listed}1 to {self.width}.")

    def chosen_ids(self, respell: Callable[[str], str] = str) -> tuple[int, int] | None:
        """The columns that the option `id_columns` names. `respell` gives the usual name among a column's several."""
        if (option := self.reading.options.id_columns) is None:
            return None
        first, second = (self._named_by(name, respell) for name in option)
        if first == second:
            raise InputError(f"{self.reading.options.name('id_columns')} names column {first + 1} twice. Name two.")
        return first, second

    def chosen_value(self, ids: tuple[int, int], respell: Callable[[str], str] = str) -> int | None:
        """The column that the option `value_column` names."""
        if (option := self.reading.options.value_column) is None:
            return None
        if (column := self._named_by(option, respell)) in ids:
            raise InputError(f"Column {column + 1} of {self.reading.name} holds ids. Choose one of its values.")
        return column

    def ask_for_value(self, candidates: Sequence[int]) -> InputError:
        choices = list(map(self.name_of, candidates))
        cause = (
            f"{self.reading.at(self.rows[0].line)}: each pair has several numbers, in columns {list_names(choices)}."
        )
        return self.reading.options.ask("value_column", cause, (choices[0], "or another of them"))

    def pair_columns(self, ids: tuple[int, int], value: int | None, weight: int | None = None) -> PairColumns:
        line = self.rows[0].line
        self.reading.note_skipped([k for k in self.lines if k < line and k != self.header_line], "pairs")
        return PairColumns(*ids, value, weight, self.width, line, guessed_weight=not self.names)

    def is_square_or_triangle(self) -> bool:
        if [row.width - self.rows[0].width for row in self.rows[:3]] in ([0, 1, 2], [0, -1, -2]):
            return True
        return any(
            len(self.rows) - skip_row == self.width - skip_column
            and looks_symmetric(glance(self.rows[skip_row:], skip_column, self.numbers))
            for skip_row in ((0,) if self.names else (0, 1))
            for skip_column in (0, 1)
        )
