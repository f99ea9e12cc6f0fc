"""A matrix as R or pandas prints it: names above their columns, labels down the left, and panels if it is wide.

One panel with labels of one word and no blank among its numbers is a plain table, and is left to that reader.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from gramsmith._errors import InputError
from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import counts_up
from gramsmith._io.options import Reading
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table import panels
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.panels import Panel, Table
from gramsmith._io.text import Line, printed_lines

_WIDEST = 10_000  # R's limit on options(width=)
_FIRST_LINES = 40  # in which the first panel must start
_MARGINS = ("## ", "#> ")  # what knitr and reprex put before output
_SPARSE = re.compile(r"\d+ x \d+ (sparse|diagonal) Matrix of class")  # whose dots are zeros
_NO_ROW = re.compile(r"\[\d+ rows x \d+ columns\]| *\[\d+\] .*")  # pandas' last line, and a vector from R
_RULE = re.compile(r" *+[-=]{4}[-= ]*+")
_WIDE_GAP = re.compile(r"(?<=\S)  ++-?\.?\d")


class _Row(NamedTuple):
    line: int
    label: str
    text: str
    start: int  # of the values
    words: list[str]
    is_aligned: bool


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _without_corner(text: str, below: list[Line], numbers: Numbers) -> str:
    """The name of an axis may stand before the columns' names, the first of which is the first row's too."""
    corner, gap, names = text.partition("  ")
    if gap and corner.strip() and numbers.is_text(names.rsplit(None, 1)[-1]):
        first = names.split(None, 1)[0]
        if first != corner.split()[0] and any(row.split(None, 1)[0] == first for _, row in below):
            return " " * len(corner + gap) + names
    return text


def _tidied(lines: list[Line], numbers: Numbers) -> list[Line]:
    """Without a margin, rules, pandas' backslashes and corners."""
    for margin in _MARGINS:
        if sum(text.startswith(margin) for _, text in lines) * 2 > len(lines):
            lines = [(number, f"{text} ".removeprefix(margin)) for number, text in lines]
    lines = [(number, text.rstrip().removesuffix(" \\").rstrip()) for number, text in lines]
    lines = [(number, text) for number, text in lines if text and not _RULE.fullmatch(text)]
    return [(number, _without_corner(text, lines[k + 1 : k + 3], numbers)) for k, (number, text) in enumerate(lines)]


def _is_aligned_header(line: str, below: str) -> bool:
    """The names start to the right of the labels."""
    return _indent(line) > _indent(below) + len(below.split(None, 1)[0])


def _is_bare_header(line: str, below: str, numbers: Numbers) -> bool:
    """As when the spaces were lost in copying."""
    row = below.rsplit(None, 1)
    return len(row) > 1 and numbers.is_text(line.rsplit(None, 1)[-1]) and numbers.is_number(row[1])


def _as_row(line: Line, indent: int | None, numbers: Numbers) -> _Row | None:
    """Under an aligned header, which is indented by `indent`, a label may hold numbers and a row may be blank."""
    number, text = line
    if indent is None:
        after = zip(panels.word_ends(text), text.split()[1:], strict=False)
        start = next((end for end, following in after if not numbers.is_text(following)), 0)
    elif gap := _WIDE_GAP.search(text, 0, indent):
        start = gap.start()
    else:
        start = len(text) if len(text) < indent else max(text.rfind(" ", 0, indent), 0)
    row = _Row(number, " ".join(text[:start].split()), text, start, text[start:].split(), indent is not None)
    is_prose = (words := row.words) and numbers.is_text(words[0]) and numbers.is_text(words[-1])
    return None if is_prose or not row.label or _NO_ROW.fullmatch(text) else row


def _runs(lines: list[Line], numbers: Numbers) -> Iterator[tuple[str, Line, list[_Row]]]:
    """Each title and header, with its rows."""
    title, k, is_aligned = "", 0, False

    def starts_panel(k: int, may_be_bare: bool) -> bool:
        if k + 1 >= len(lines):
            return False
        line, below = lines[k][1], lines[k + 1][1]
        return _is_aligned_header(line, below) or (may_be_bare and _is_bare_header(line, below, numbers))

    while k < len(lines):
        header, rows, k = lines[k], list[_Row](), k + 1
        indent = _indent(header[1]) if starts_panel(k - 1, False) else None
        if starts_panel(k - 1, not is_aligned):
            while (
                k < len(lines) and not starts_panel(k, indent is None) and (row := _as_row(lines[k], indent, numbers))
            ):
                rows.append(row)
                k += 1
        if any(row.words for row in rows):
            is_aligned = indent is not None
            yield title, header, rows
        else:
            title = header[1].strip()


def _names(header: str, rows: list[_Row]) -> tuple[list[str], list[int]]:
    """The columns' names, which may have several words, and where each ends."""
    words, ends = header.split(), panels.word_ends(header)
    fullest = max(rows, key=lambda row: len(row.words))
    cuts = panels.word_ends(fullest.text, fullest.start)
    if len(cuts) == len(words):
        return words, ends
    if set(cuts) <= set(ends) and cuts[-1] == ends[-1]:
        return [" ".join(header[start:end].split()) for start, end in pairwise([0, *cuts])], cuts
    names = panels.whole_names(words, {row.label for row in rows})
    return names, [ends[count - 1] for count in accumulate(len(name.split()) for name in names)]


def _unabbreviated(names: list[str], labels: list[str]) -> list[str]:
    """R's abbreviate, which psych applies to the columns, keeps some of the letters of each label."""

    def shortens(name: str, label: str) -> bool:
        letters = iter(label)
        return name[0] == label[0] and all(letter in letters for letter in name)

    is_short = len(names) == len(labels) and set(names) != set(labels) and all(map(shortens, names, labels))
    return labels if is_short and not any(name[0].isdigit() for name in names) else names


def _tables(lines: list[Line], numbers: Numbers) -> list[Table]:
    runs = [(title, line, *_names(header, rows), rows) for title, (line, header), rows in _runs(lines, numbers)]
    # What has no value anywhere and names no column is the name of pandas' index, or text below the table.
    objects = {name for *_, names, _, rows in runs for name in (*names, *(row.label for row in rows if row.words))}
    found = []
    for title, line, names, ends, rows in runs:
        found.append(panel := Panel(title, line, _unabbreviated(names, [row.label for row in rows])))
        rows = [row for row in rows if row.label in objects]
        is_lower = all(len(row.words) == min(k, len(names)) for k, row in enumerate(rows, 1))
        for row in rows:
            by_count = panels.from_the_left(row.words, len(names)) if is_lower else row.words
            placed = row.is_aligned and panels.in_columns(row.text, row.start, ends)
            panel.add(row.line, row.label, placed or by_count)
    return panels.tables_of(found)


def _is_odd(panel: Panel) -> bool:
    """Whether it has blanks before values, labels of several words, or something under its header."""
    if panel.names[1:2] == panel.labels[:1] or not any(panel.cells[0]):  # a triangle without its diagonal
        return True
    has_blanks = any(any(row[row.index("") :]) for row in panel.cells if "" in row)
    return has_blanks or any(" " in label for label in (*panel.labels, *panel.names)) or panel.lines[0] > panel.line + 1


def _is_beyond_plain(table: Table, lines: list[Line]) -> bool:
    first = table.panels[0]
    if len(table.panels) > 1:
        return len(first.labels) > 1 and table.panels[1].labels[0] == first.labels[0]
    fits = all(len(cells) == len(first.names) for cells in first.cells)
    goes_on = any(number > first.lines[-1] and re.search(r"\d", text) for number, text in lines)
    return bool(_SPARSE.match(table.title)) or (table.is_square and fits and (goes_on or _is_odd(first)))


def _shortened_at(lines: list[Line]) -> int | None:
    return next((number for number, text in lines if panels.is_shortened(text, text.split())), None)


def _first_lines(source: Source, count: int, numbers: Numbers) -> list[Line]:
    return _tidied(printed_lines((source.opening[0], source.opening[1][:count])), numbers)


def _resembles(source: Source) -> bool:
    sample, numbers = source.sample, Numbers(source.reading)
    if source.reading.options.labels or max(map(len, sample)) > _WIDEST:
        return False
    if sum(" " not in line or "\t" in line or line[:1] == '"' for line in source.glance.split("\n")) * 3 > 2 * len(
        sample
    ):
        return False
    if not (tables := _tables(lines := _first_lines(source, _FIRST_LINES, numbers), numbers)):
        return False
    first = tables[-1].panels[0]
    is_start = first.labels[0] in first.names[:2] or counts_up(first.names, ["[,{}]"])
    n_lines, has_ended = len(source.opening[1]), first.lines[-1] < lines[-1][0]
    may_wrap = is_start and n_lines > first.line + len(first.names)
    if n_lines > _FIRST_LINES and (has_ended or may_wrap or _is_odd(first)):
        tables = _tables(lines := _first_lines(source, n_lines, numbers), numbers)
    is_cut = is_start and _shortened_at(lines) is not None
    has_margin = all(line.startswith(_MARGINS) for line in sample)  # or it would be all comments
    return is_cut or has_margin or any(_is_beyond_plain(table, lines) for table in tables)


def _require_uncut(lines: list[Line], table: Table, reading: Reading) -> None:
    first, last = table.panels[0].line, table.panels[-1].lines[-1]
    if (line := _shortened_at([line for line in lines if first <= line[0] <= last + 1])) is not None:
        raise panels.shortened_error(line, reading)
    for panel in table.panels:
        if panel.labels[0] != table.panels[0].labels[0]:
            raise InputError(f"{reading.at(panel.lines[0])}: these columns start at another row than the first ones.")


def _read(source: Source) -> MatrixFile:
    reading, numbers = source.reading, Numbers(source.reading, delimiter=" ")
    lines = _tidied(source.lines, numbers)
    table = panels.chosen(_tables(lines, numbers), "matrix as R or pandas prints it", reading)
    _require_uncut(lines, table, reading)
    if _SPARSE.match(table.title):
        for panel in table.panels:
            panel.cells = [["0" if cell == "." else cell for cell in cells] for cells in panel.cells]
        reading.note("read the dots as zeros, as R's sparse matrices mean them.")
    return panels.read_table(table, lines, numbers, reading)


PRINTED = Handler(resembles=_resembles, read=_read)
