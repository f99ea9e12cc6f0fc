"""A typed table as lines of cells, its header, and the labels that it names."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence

from gramsmith._errors import InputError, in_words
from gramsmith._inputs.labels import list_names, nearest_labels
from gramsmith._io.detection import binary_handler, opened
from gramsmith._io.formats.excel import XLSX, sheet_rows
from gramsmith._io.labels import tidy
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.layout import is_rule, without_margin
from gramsmith._io.table.rows import find_delimiter, split_rows
from gramsmith._types import Array

Names = Mapping[str, Hashable]  # each label or group as a file spells it, and what stands for it in a scenario's key
Line = tuple[int, list[str]]
_MAX_LINES = 1_000_000


def read_lines(path: str, options: ReadOptions, names: Names) -> tuple[list[Line], Numbers, Reading]:
    """The command's other options are for its matrix."""
    own = ReadOptions(as_flags=options.as_flags, encoding=options.encoding, decimal_mark=options.decimal_mark)
    with opened(path, own, square=False) as source:
        reading, handler, delimiter = source.reading, binary_handler(source), None
        if handler is XLSX:
            rows = sheet_rows(source)
        elif handler is not None:
            raise InputError(f"{reading.name} must be delimited text, such as CSV, or xlsx.")
        else:
            reading.delimited, delimiter, rows = True, find_delimiter(source.sample, reading), []
            for block in source.blocks():
                rows += split_rows(block, delimiter, reading)
                if len(rows) > _MAX_LINES:
                    raise InputError(f"{reading.name} has over {_MAX_LINES:,} lines, the limit. Name groups instead.")
    if not (rows := [row for row in rows if row.filled and not is_rule(row)]):
        raise InputError(f"{reading.name} is empty.")
    by_words = {tuple(name.split()): name for name in names}  # a pasted name often has no-break spaces

    def spelled(cell: str) -> str:
        return cell if cell in names else by_words.get(tuple(cell.split()), cell)

    lines = [(row.line, [spelled(tidy(cell, reading)) for cell in row.cells()]) for row in without_margin(rows)]
    return lines, Numbers(reading, delimiter=delimiter), reading


def header_and_body(lines: list[Line], is_data: Sequence[bool], reading: Reading) -> tuple[list[str], list[Line]]:
    """The header, if there is one, and the body. Titles, and remarks below the body, are skipped with a note."""
    first = list(is_data).index(True)
    below = {cell for (_, cells), holds in zip(lines, is_data, strict=True) if holds for cell in enumerate(cells)}
    while (
        first
        and any(cell[1] and cell in below for cell in enumerate(lines[first - 1][1]))
        and _is_wide(lines[first - 1])
    ):
        first -= 1  # a line with a mistyped label, which must not pass for a header
    last = max(k for k in range(len(lines)) if is_data[k] or _is_wide(lines[k]))
    headed = first > 0 and _is_wide(lines[first - 1])
    if skipped := [str(number) for number, _ in lines[: first - headed] + lines[last + 1 :]]:
        reading.note(f"skipped the text on {reading.line_word} {', '.join(skipped)}.")
    header = lines[first - 1][1] if headed else []
    return header, [line for line in lines[first : last + 1] if line[1] != header]


def _is_wide(line: Line) -> bool:
    return len(line[1]) > 1


def named(text: str, names: Names, place: str, *, or_group: bool = False) -> Hashable:
    if text not in names:
        near = [quoted(str(name)) for name in nearest_labels(text, names)]
        otherwise = "Groups are defined by --groups FILE." if or_group else f"They are {list_names(names)}."
        hint = f"Did you mean {in_words(near, 'or')}?" if near else otherwise
        fault = "neither a label of the matrix nor a group" if or_group else "not a label of the matrix"
        raise InputError(f"{place}: {quoted(text)} is {fault}. {hint}")
    return names[text]


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def numbers_in(body: list[Line], column: int, numbers: Numbers, reading: Reading) -> Array:
    texts = SEPARATOR.join(cell_at(cells, column) for _, cells in body)
    return numbers.parse(texts, len(body), lambda k: reading.at(body[k][0]))


def columns_headed(header: list[str], known: frozenset[str]) -> list[int]:
    return [k for k, name in enumerate(header) if name.casefold().replace("_", " ") in known]


class Spellings:
    """Refuses a second spelling of a name, which would split one group or scenario in two."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._first: dict[str, str] = {}

    def require_one(self, name: str, place: str) -> None:
        key = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if (first := self._first.setdefault(key, name)) != name:
            raise InputError(
                f"{place}: the {self._what} {quoted(name)} looks like {quoted(first)}. Spell them alike if they are "
                "one, and less alike if they are two."
            )
