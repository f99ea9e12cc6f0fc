"""Tables that a program printed for people: among other text, and cut into panels that fit the page."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.labels import as_index, require_distinct, tidy
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import GLANCED_CHARACTERS
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.grid import parse_rows
from gramsmith._io.table.rows import Row
from gramsmith._io.text import Line

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"\S+")
_ELLIPSES = frozenset(("...", "\u2026"))
_OMITTED = re.compile(r'reached .{0,20}getOption\("max.print"\)|^only showing top \d')
_SLACK = 2  # characters by which a number's end may miss its column's
_MOST_WORDS = 12  # in a label


@dataclass
class Panel:
    """Some columns of a table. Each row has a cell for each name."""

    title: str
    line: int
    names: list[str]
    lines: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    cells: list[list[str]] = field(default_factory=list)

    def add(self, line: int, label: str, cells: list[str]) -> None:
        self.lines.append(line)
        self.labels.append(label)
        self.cells.append(cells)


@dataclass
class Table:
    panels: list[Panel] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)  # with the line on which each first stands
    columns: dict[str, set[str]] = field(default_factory=dict)  # with the rows that each has reached

    @property
    def title(self) -> str:
        return self.panels[0].title

    @property
    def is_square(self) -> bool:
        """Whether both axes list the same objects, allowing for a triangle without its diagonal."""
        rows, columns = list(self.rows), list(self.columns)
        return set(rows) == set(columns) or (len(rows) > 1 and rows[:-1] == columns[1:])

    def goes_on_in(self, panel: Panel) -> bool:
        touches = panel.labels[0] in self.rows or panel.names[0] in self.columns
        repeats = any(not self.columns[name].isdisjoint(panel.labels) for name in panel.names if name in self.columns)
        return panel.title == self.title and touches and not repeats

    def add(self, panel: Panel) -> None:
        self.panels.append(panel)
        for label, line in zip(panel.labels, panel.lines, strict=True):
            self.rows.setdefault(label, line)
        shared = set(panel.labels)
        for name in panel.names:
            self.columns[name] = self.columns[name] | shared if name in self.columns else shared


def tables_of(panels: Iterable[Panel]) -> list[Table]:
    tables: list[Table] = []
    for panel in panels:
        if panel.labels and panel.names:
            if not tables or not tables[-1].goes_on_in(panel):
                tables.append(Table())
            tables[-1].add(panel)
    return tables


def in_columns(line: str, start: int, ends: Sequence[int]) -> list[str] | None:
    """The words from `start` on as cells of the columns that end at `ends`; None if they do not line up."""
    if len(words := line[start:].split()) == len(ends):
        return words
    cells, last = [""] * len(ends), -1
    for word in _WORD.finditer(line, start):
        end = word.start() + len(word[0].rstrip("*"))
        column = bisect_left(ends, end, hi=len(ends) - 1) if ends else 0
        column -= column > 0 and end - ends[column - 1] < ends[column] - end
        if not ends or column <= last or abs(ends[column] - end) > _SLACK:
            return None
        cells[last := column] = word[0]
    return cells


def from_the_left(words: list[str], count: int) -> list[str]:
    """A row of a lower triangle. One that is too long stays so, and is refused if its table is read."""
    return words + [""] * (count - len(words))


def word_ends(line: str, start: int = 0) -> list[int]:
    return [word.end() for word in _WORD.finditer(line, start)]


def whole_names(words: list[str], labels: Collection[str]) -> list[str]:
    """Join the words of a header where they spell the label of a row."""
    names, k = [], 0
    while k < len(words):
        runs = (words[k : k + size] for size in range(min(_MOST_WORDS, len(words) - k), 1, -1))
        run = next((run for run in runs if " ".join(run) in labels), words[k : k + 1])
        names.append(" ".join(run))
        k += len(run)
    return names


def is_shortened(line: str, cells: Iterable[str]) -> bool:
    return not _ELLIPSES.isdisjoint(cells) or _OMITTED.search(line, 0, GLANCED_CHARACTERS) is not None


def shortened_error(line: int, reading: Reading) -> InputError:
    return InputError(
        f"{reading.at(line)}: the program left rows or columns out when it printed this table. Save all of it, with "
        "write.csv in R, to_csv in pandas or write_csv in polars."
    )


def note_the_rest(lines: Iterable[Line], used: Collection[int], reading: Reading) -> None:
    """Say where numbers were passed over."""
    if rest := [number for number, text in lines if number not in used and _DIGIT.search(text)]:
        more = f" and {len(rest) - 1:,} more" if len(rest) > 1 else ""
        reading.note(f"skipped the numbers on {reading.line_word} {rest[0]}{more}, which are no entries of the matrix.")


def chosen(tables: list[Table], wanted: str, reading: Reading) -> Table:
    """The square table to read. `wanted` says what should have been there."""
    if not tables or (len(tables) > 1 and not any(table.is_square for table in tables)):
        raise InputError(f"{reading.name} holds no {wanted}.")
    tables = [table for table in tables if table.is_square] or tables
    places = [f"{reading.line_word} {table.panels[0].line}" for table in tables]
    titles = [
        f"{quoted(t.title)} on {at}" if t.title else f"the one on {at}" for t, at in zip(tables, places, strict=True)
    ]
    return tables[reading.choose_table(titles)]


def _require_whole(table: Table, reading: Reading) -> None:
    order = list(table.rows)
    for panel in table.panels:
        require_distinct(as_index(panel.labels), panel.lines, "row", reading)
        require_distinct(as_index(panel.names), [panel.line], "column", reading)
        for line, cells in zip(panel.lines, panel.cells, strict=True):
            if len(cells) != len(panel.names):
                raise InputError(
                    f"{reading.at(line)} has {len(cells)} values for the {len(panel.names)} columns that "
                    f"{reading.line_word} {panel.line} names. Put each value under the name of its column."
                )
        reached = table.columns[panel.names[0]]  # a triangle's later panels start lower down
        if lacking := next((row for row in order[-len(reached) :] if row not in reached), None):
            raise InputError(
                f"{reading.at(panel.line)}: these columns have no row {quoted(lacking)}, so the table is cut short or "
                "damaged. Copy all of it, as it was printed."
            )


def read_table(table: Table, lines: Iterable[Line], numbers: Numbers, reading: Reading) -> MatrixFile:
    """The matrix of one table among these lines."""
    limits.require_dense(len(table.rows), len(table.columns), reading.name)
    _require_whole(table, reading)
    rows, columns = ({label: k for k, label in enumerate(axis)} for axis in (table.rows, table.columns))
    values = np.full((len(rows), len(columns)), np.nan)
    for panel in table.panels:
        body = [Row(line, SEPARATOR.join(["", *cells])) for line, cells in zip(panel.lines, panel.cells, strict=True)]
        flat = parse_rows(body, 1, [len(panel.names)] * len(body), numbers, reading)
        places = np.ix_([rows[label] for label in panel.labels], [columns[name] for name in panel.names])
        values[places] = flat.reshape(len(body), -1)
    note_the_rest(lines, {line for panel in table.panels for line in (panel.line, *panel.lines)}, reading)
    reading.typed = True
    side, top = (as_index([tidy(label, reading) for label in axis]) for axis in (rows, columns))
    found = MatrixFile(values, side, top, lines=list(table.rows.values()), header_line=table.panels[0].line)
    found.kind = _kind_of(table.title)
    return found


def _kind_of(title: str) -> str | None:
    words = set(re.findall(r"correlation|covariance|residual|coverage|s\.e\.|p-value", title.lower()))
    return words.pop() if words in ({"correlation"}, {"covariance"}) else None
