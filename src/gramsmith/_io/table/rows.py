"""From lines of text to rows of cells: the delimiter, and quotes."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.options import Reading
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.text import Block

# In order of precedence: a file with semicolons may hold decimal commas, and any file may hold spaces.
_DELIMITERS = ("\t", ";", ",", "|", " ")
_SNIFFED_LINES, _SNIFFED_CHARACTERS, _SNIFFED_CELLS = 60, 1000, 12
_QUOTED = re.compile(r'"[^"]*"')
_DECORATION = re.compile(r"```\w*|\|(?=.*---)[-:| ]*+|\"?sep=.\"?")
_NAME = re.compile(r"(?!\d*+\.?\d*+$)[^\s:=]*[^\s:=.!?]")
_PROSE = re.compile(  # words that give away a remark
    r"the|of|by|for|from|with|and|on|in|at|to|is|are|this|my|our|not|made|data|file|table|kernel|values|comments?|notes?"
    r"|matrix|example|version|export|(export|creat|generat|sav|comput)ed|correlations?|covariances?|similarity|distances",
    re.IGNORECASE,
)
_LONG_ROW = 3_000  # characters from which NumPy counts faster than str.count
_BLANKS = SEPARATOR + " \t\xa0"


def _count_separators(text: str) -> int:
    if len(text) < _LONG_ROW:
        return text.count(SEPARATOR)
    return int(np.count_nonzero(np.frombuffer(text.encode(), dtype=np.uint8) == ord(SEPARATOR)))


class Row:
    """One row's cells, kept joined: a million small strings would cost more than parsing them."""

    __slots__ = ("filled", "line", "text", "width")

    def __init__(self, line: int, text: str) -> None:
        self.line, self.text = line, text
        self.width = _count_separators(text) + 1
        end = len(text.rstrip(_BLANKS))
        self.filled = self.width - text.count(SEPARATOR, end) if end else 0  # cells up to the last that is not empty

    @property
    def head(self) -> str:
        end = self.text.find(SEPARATOR)
        return (self.text if end < 0 else self.text[:end]).strip()

    def cells(self, limit: int | None = None) -> list[str]:
        """The cells up to the last that is not empty, or the first `limit` of them."""
        count = self.filled if limit is None else min(limit, self.filled)
        return [cell.strip() for cell in self.text.split(SEPARATOR, count)[:count]]

    def between(self, start: int, stop: int) -> str:
        """The cells from `start` to before `stop`, joined, with empty ones where the row is too short."""
        text = self.text + SEPARATOR * (stop - self.width) if stop > self.width else self.text
        if stop < self.width:
            text = text.rsplit(SEPARATOR, self.width - stop)[0]
        return text.split(SEPARATOR, start)[-1]


def _sniffed_cells(line: str, delimiter: str) -> list[str]:
    cells = line.split() if delimiter == " " else line.split(delimiter)
    return cells if len(cells) <= _SNIFFED_CELLS else [*cells[: _SNIFFED_CELLS - 2], *cells[-2:]]


def find_delimiter(lines: Sequence[str], reading: Reading) -> str:
    """The delimiter that cuts the most lines into numbers. " " stands for any run of white space."""
    if reading.options.delimiter is not None:
        return reading.options.delimiter
    lines = [line for line in lines if line.strip()][:_SNIFFED_LINES]
    if lines and (declared := re.fullmatch(r'"?sep=([,;|\t])"?', lines[0].strip(" "))):
        return declared[1]
    numbers = Numbers(reading)

    def unquoted(match: re.Match[str]) -> str:
        return "0" if numbers.is_number(match[0][1:-1]) else "x"

    sample = [_QUOTED.sub(unquoted, line[:_SNIFFED_CHARACTERS]) for line in lines if not line.startswith("# ")]
    cut = {d: [cells for line in sample if len(cells := _sniffed_cells(line, d)) > 1] for d in _DELIMITERS}
    scores = {
        d: sum(any(cell.strip() and not numbers.is_text(cell) for cell in cells) for cells in cut[d]) for d in cut
    }
    if max(scores.values()) * 2 < max(map(len, cut.values())):  # hardly any numbers, as in a list of pairs
        scores = {d: len(cut[d]) for d in cut}
    if not any(scores.values()):
        return ","
    delimiter = next(d for d in _DELIMITERS if scores[d] * 2 > max(scores.values()))
    if delimiter == ",":
        # Decimal commas between spaces or bars leave pieces that are no numbers. A single column has nothing else.
        def has_text(d: str) -> bool:
            return any(numbers.is_text(cell) for cells in cut[d][len(cut[d]) // 2 :] for cell in cells[1:])

        for rival in ("|", " "):
            if scores[rival] * 2 > scores[","] and has_text(",") and not has_text(rival):
                return rival
        if reading.options.decimal_mark == "," and all(map(numbers.is_number, sample[1:])):
            return ";"
    return delimiter


def commented_names(lines: Sequence[str], *, is_sure: bool = False) -> list[str]:
    """The words of the last comment above the values, if they may be the names of the columns."""
    comments = list(takewhile(lambda line: line.lstrip().startswith("#"), lines))
    text = comments[-1].lstrip("# \t\xa0") if comments else ""
    names = [
        name.strip() for name in text.split("," if "," in text and "(" not in text else "\t" if "\t" in text else None)
    ]
    names = list(filter(None, names))
    is_sentence = len(names) > 1 and names[0].istitle() and all(name.isalpha() and name.islower() for name in names[1:])
    if not is_sure and (is_sentence or not all(map(_NAME.fullmatch, names)) or any(map(_PROSE.fullmatch, names))):
        return []
    return names if len(set(names)) == len(names) > 1 else []


def _quoted_cells(line: str, number: int, more: Iterator[tuple[int, str]], delimiter: str, reading: Reading) -> str:
    if delimiter == " ":
        line = line.strip().replace("\t", " ")
    end = line.find('"', 1)
    if delimiter != " " and line[0] == '"' and line[end + 1 : end + 2] == delimiter and line.find('"', end + 1) < 0:
        return line[1:end] + line[end + 1 :].replace(delimiter, SEPARATOR)  # only the label is quoted, as by R

    def lines() -> Iterator[str]:
        yield line + "\n"
        yield from (following + "\n" for _, following in more)
        raise csv.Error

    try:
        return SEPARATOR.join(next(csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:
        raise InputError(f'{reading.at(number)}: a quote (") is never closed. Close it or remove it.') from None


def split_rows(block: Block, delimiter: str, reading: Reading) -> list[Row]:
    """The rows of some lines, without blank lines and comments. Rows of bare delimiters stay."""
    rows = []
    numbered = enumerate(block[1], block[0])
    for number, line in numbered:
        if not line or (line.isspace() and (delimiter == " " or delimiter not in line)):
            continue
        if line[0] in '`|s"' and _DECORATION.fullmatch(line.rstrip(" ")):
            continue
        if line[0] == "#" and (line[1:2] in " #\xa0" if delimiter == " " else delimiter not in line and line != "#N/A"):
            continue
        if '"' in line:
            text = _quoted_cells(line, number, numbered, delimiter, reading)
        elif delimiter == " ":
            text = SEPARATOR.join(line.split())
        else:
            text = line.replace(delimiter, SEPARATOR)
        rows.append(Row(number, text))
    return rows
