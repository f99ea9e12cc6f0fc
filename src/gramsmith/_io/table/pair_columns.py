"""Whether a table lists pairs, and if so which columns hold the ids, the value and the weight."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.table.cells import Numbers, is_integer, is_padded
from gramsmith._io.table.layout import EXPLICIT_CORNER, glance, is_rule, is_units_row, looks_symmetric, without_margin
from gramsmith._io.table.rows import Row

LONG_HEADER = ("row", "column", "value")
_MAX_COLUMNS = 64  # a wider table is taken for a list of pairs only if the format says so
_MAX_RIVALS = 12  # columns of text that are tried as ids
_FIRST_ID = re.compile(r"(i|rows?|source|src|from|query|qseqid|drug|compound|ligand|user|first|left)([ _.]?id)?")
_SECOND_ID = re.compile(r"(j|col|columns?|target|dst|to|subject|sseqid|protein|item|movie|second|right)([ _.]?id)?")
_VALUE = re.compile(r"values?|similarity|sim|score|correlation|corr?|kernel|affinity|rating|label|y")
_WEIGHT = re.compile(r"(sample[ _]?)?weights?|w")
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


def _has_number(row: Row, numbers: Numbers) -> bool:
    return any(cell and not numbers.is_text(cell) for cell in row.cells(_MAX_COLUMNS))


def is_comment(row: Row, numbers: Numbers) -> bool:
    return (is_rule(row) and not row.head) or (row.text.startswith("# ") and not _has_number(row, numbers))


def _twins(names: list[str]) -> list[tuple[int, int]]:
    """Columns such as id1 and id2, or gene_a and gene_b."""
    places = {name: k for k, name in reversed(list(enumerate(names)))}
    return [
        (k, places[twin])
        for k, name in enumerate(names)
        for end, other in (("1", "2"), ("_a", "_b"))
        if name.endswith(end) and name[:1].isalpha() and (twin := name.removesuffix(end) + other) in places
    ]


def _has_ids(names: list[str]) -> tuple[int, int] | None:
    """The id columns, where the header names them in a usual way."""
    if twins := _twins(names):
        return twins[0]
    first = next((k for k, name in enumerate(names) if _FIRST_ID.fullmatch(name)), None)
    second = next((k for k, name in enumerate(names) if _SECOND_ID.fullmatch(name) and k != first), None)
    return None if first is None or second is None else (first, second)


def _is_surely_header(cells: list[str]) -> bool:
    names = [cell.lower() for cell in cells]
    return _has_ids(names) is not None or any(map(_VALUE.fullmatch, names))


def _is_pair_with_bad_value(row: Row, ids: set[str]) -> bool:
    """Whether a row without a number is a pair all the same: its ids are like the others, or its value is a bound."""
    cells = row.cells()
    if set(cells[:2]) <= ids:
        return True
    forms = {re.sub(r"\d+", "0", cell) for cell in ids}
    alike = any("0" in (form := re.sub(r"\d+", "0", cell)) and form in forms for cell in cells[:2])
    return not _is_surely_header(cells) and (alike or any(map(_CENSORED.fullmatch, cells[2:])))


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
        self._steps = {after.width - before.width for before, after in pairwise(rows[-3:])}
        rows = [row for row in rows if row.filled > 1 and not is_comment(row, numbers)]
        if reading.values and any(_has_number(row, numbers) for row in rows[-3:]):
            while not _has_number(rows[-1], numbers):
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
        has_number = [_has_number(row, numbers) for row in rows]
        start = next((k for k in full if rows[k].filled >= self.width and has_number[k]), None)
        later = {cell for row in rows[full[0] + 1 :] for cell in row.cells(2)}
        wanted = {name for given in self.reading.options.id_columns or () if not is_integer(name := _fold(given))}
        if wanted and (naming := [k for k, row in enumerate(rows) if wanted <= set(map(_fold, row.cells()))]):
            headers = naming[:1]
        elif labels is not None:
            headers = full[:1] if labels in ("both", "columns") else []
        elif start is None or (not self.reading.values and self.width == 2 and any(map(numbers.is_text, later))):
            first = rows[full[0]].cells()
            among_ids = not later or first[0].rstrip("1") in {cell.rstrip("0123456789") for cell in later}
            headers = full[:1] if _has_ids([cell.lower() for cell in first]) and not among_ids else []
        elif rows[start].cells() == [str(k) for k in range(self.width)] and not any(map(is_integer, later)):
            headers = [start]  # pandas' default
        else:
            ids = {cell for row in rows[start:] for cell in row.cells(2)}
            headers = [k for k in full if k < start and not has_number[k] and not _is_pair_with_bad_value(rows[k], ids)]
        if not headers:
            top = next((k for k, row in enumerate(rows) if self._may_be_pair(row)), 0)
            # Details such as "Year, 2024" are padded by a spreadsheet, and only the gap below tells them from pairs.
            details = start is not None and start > top and rows[start].line > rows[start - 1].line + 1
            self.rows = rows[start if details and all(row.filled == 2 for row in rows[top:start]) else top :]
            return
        best = max(
            headers,
            key=lambda k: (bool(_has_ids([cell.lower() for cell in rows[k].cells()])), len(set(rows[k].cells()))),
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

    def id_columns(self, first: int) -> tuple[int, int]:
        """The columns of the ids, where the header does not name them: the first two, unless two others are names."""
        used = [k for k in range(first, self.width) if any(self.columns[k])]
        leading = (used[0], used[1]) if len(used) > 1 else (first, first + 1)
        texts = [k for k in used if self.is_text(k)]
        if len(texts) < 2 or (named := (texts[0], texts[1])) == leading:
            return leading
        if not all(k in texts or self.is_whole(k) for k in leading) or set(used) <= {*leading, *texts}:
            return named
        # Whole numbers in front of two names: a row number or a fold, or else an id with a remark further on.
        if all(len(set(self.columns[k])) > 1 for k in named) and self.numbers_rows(leading[0]):
            chosen = named
        else:
            chosen = max(leading, named, key=lambda ids: len(set(zip(*(self.columns[k] for k in ids), strict=True))))
        self.reading.note(f"read columns {chosen[0] + 1} and {chosen[1] + 1} as the ids.")
        return chosen

    def numbers_rows(self, k: int) -> bool:
        return self.is_whole(k) and len(set(self.columns[k])) == len(self.rows)

    def position(self, *names: str) -> int | None:
        """The column of the first of these names that the header has."""
        return next((self.folded.index(name) for name in names if name in self.folded), None)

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

    def _distinct(self, *columns: int) -> int:
        return len(set(zip(*(self.columns[k] for k in columns), strict=True)))

    def _overlap(self, first: int, second: int) -> bool:
        return not set(self.columns[first]).isdisjoint(self.columns[second])

    def require_true_ids(self, ids: tuple[int, int], rivals: Sequence[tuple[int, int]], *, named: bool) -> None:
        """Ask if other columns tell the pairs apart better, and `ids` only describe them, as a checksum or a family."""
        count = self._distinct(*ids)
        describes = count == self._distinct(ids[0])
        unlinked = not self._overlap(*ids) and count in map(self._distinct, ids)
        better = [
            rival for rival in rivals
            if ((named or describes) and self._distinct(*rival) > count)
            or (unlinked and self._overlap(*rival) and self._distinct(*rival) >= count)
        ]  # fmt: skip
        if better:
            best = max(
                better, key=lambda rival: (self._distinct(*rival), self._overlap(*rival), self.is_text(rival[0]))
            )
            raise self.reading.options.ask(
                "id_columns",
                f"{self.reading.at(self.rows[0].line)}: more than two columns may name the objects.",
                (tuple(map(self.name_of, best)), "if those do"),
                (tuple(map(self.name_of, ids)), "if these do"),
            )

    def is_square_or_triangle(self) -> bool:
        if [row.width - self.rows[0].width for row in self.rows[:3]] in ([0, 1, 2], [0, -1, -2]):
            return True
        return any(
            len(self.rows) - skip_row == self.width - skip_column
            and looks_symmetric(glance(self.rows[skip_row:], skip_column, self.numbers))
            for skip_row in ((0,) if self.names else (0, 1))
            for skip_column in (0, 1)
        )

    def lists_pairs(self, ids: tuple[int, int]) -> bool:
        """Whether this is a list of pairs and not a narrow matrix."""
        numbers, (first, second), side = self.numbers, ids, self.columns[0]
        if self.names == list(LONG_HEADER):
            return True
        top, distinct = set(self.names or self.rows[0].cells()), len(set(side)) == len(side)
        has_corner = EXPLICIT_CORNER in top or (not self.rows[0].head and (any(side) or not self.names))
        if has_corner or (distinct and len(side) > 1 and set(side) <= top):
            return False
        if len(side) <= 2 and self._steps == {1} and not _is_surely_header(self.names):
            return False  # the foot of a triangle, with a stray word
        if self.is_mostly_text(first) and self.is_mostly_text(second):
            return len(side) > 1 or _has_number(self.rows[0], numbers)
        repeated_names = self.is_mostly_text(first) and len(set(self.columns[first])) < len(side)
        if not repeated_names and self.is_square_or_triangle():
            return False
        fractional = any(any(map(numbers.is_fraction, self.columns[k])) for k in ids)
        valued = any(_VALUE.fullmatch(name) or _WEIGHT.fullmatch(name) for name in self.folded)
        if _has_ids(self.folded) == ids and valued and not fractional:
            return True
        if not all(self.is_text(k) or self.is_whole(k) for k in ids):
            return False
        if self.width - (first > 0) > 4 and self.reading.options.value_column is None:
            return False
        if repeated_names or self.is_mostly_text(second) or (self.is_text(first) and self.is_text(second)):
            return True
        return not self.is_mostly_text(first) and self._numbers_list_pairs(ids)

    def _numbers_list_pairs(self, ids: tuple[int, int]) -> bool:
        n_rows, width, numbers, reading = len(self.rows), self.width, self.numbers, self.reading
        if any(row.width < width for row in self.rows[:2]):
            return False
        others = [cell for k in range(width) if k not in ids for cell in self.columns[k]]
        pairs = set(zip(self.columns[ids[0]], self.columns[ids[1]], strict=True))
        fractions = any(numbers.is_number(cell) and not is_integer(cell.lstrip("-")) for cell in others)
        if not fractions and (len(pairs) * 2 <= n_rows or n_rows <= width + 1):
            return False
        if n_rows != width and (fractions or reading.square):
            return True
        raise reading.options.ask(
            "format",
            f"{reading.at(self.rows[0].line)}: the first two columns hold whole numbers, which may be ids or values.",
            ("long", "if each line is id, id, value"),
            ("matrix", "if each line is a row of a matrix"),
        )


def _value_and_weight(sample: Sample, names: list[str], ids: tuple[int, int]) -> tuple[int, int | None]:
    reading, first = sample.reading, int(bool(names) and not names[0])
    others = [k for k in range(first, sample.width) if k not in ids]
    numeric = [k for k in others if not sample.is_text(k) and any(sample.columns[k])] or others[:1]
    if len(numeric) > 1 and numeric[0] < min(ids) and sample.numbers_rows(numeric[0]):
        numeric = numeric[1:]
    weights = [k for k in numeric if k < len(names) and _WEIGHT.fullmatch(names[k])]
    if (value := sample.chosen_value(ids)) is not None:
        return value, next((k for k in weights if k != value), None)
    if not numeric:
        raise InputError(f"{reading.name} lists pairs without values. Add a third column with each pair's value.")
    if len(numeric) == 1:
        return numeric[0], None
    if not names and numeric == [2, 3] and sample.width == 4:
        reading.note("read column 4 as weights.")
        return numeric[0], numeric[1]
    candidates = [k for k in numeric if k not in weights]
    named = [k for k in candidates if k < len(names) and _VALUE.fullmatch(names[k])]
    if len(candidates) == 1 or len(named) == 1:
        return (named or candidates)[0], next(iter(weights), None)
    raise sample.ask_for_value(numeric)


def guess_columns(sample: Sample) -> PairColumns | None:
    """The columns of a list of pairs that no named format claims; None if the table is a matrix."""
    reading, names = sample.reading, sample.folded
    certain, values = sample.certain, reading.values
    first = int(bool(names) and not names[0] and sample.width > 2 + values)  # pandas' and R's row numbers
    texts = [k for k in range(first, sample.width) if sample.is_text(k)]
    ids, rivals = sample.chosen_ids(), []
    if ids is None and (ids := _has_ids(names)) in (twins := _twins(names)):
        rivals = [
            twin for twin in twins if set(twin) <= set(texts) or (twin[0] == ids[0] + 1 and sample.is_whole(twin[0]))
        ]
    if ids is None or not (certain or all(sample.is_text(k) or sample.is_whole(k) for k in ids)):
        ids, rivals = sample.id_columns(first), list(combinations(texts[:_MAX_RIVALS], 2))
    if not certain and ((sample.width < 3 and len(texts) < 2) or not sample.lists_pairs(ids)):
        return None
    sample.require_true_ids(ids, rivals, named=ids in _twins(names))
    if names and not sample.headed and not _is_surely_header(names) and reading.options.id_columns is None:
        reading.note(f"read {quoted(', '.join(sample.names))} as the header.")
    return sample.pair_columns(ids, *(_value_and_weight(sample, names, ids) if values else (None, None)))
