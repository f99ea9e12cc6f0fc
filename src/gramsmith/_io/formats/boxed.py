"""Tables drawn with bars and rules: Markdown, Org, and what polars, Spark, psql, tabulate and PSPP print."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from gramsmith._errors import InputError
from gramsmith._io.formats.delimited import read_rows
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import Source
from gramsmith._io.table import panels
from gramsmith._io.table.cells import SEPARATOR
from gramsmith._io.table.rows import Row
from gramsmith._io.text import Line

_BARS = "|\u2502\u2503\u2506\u2507\u250a\u250b\u254e\u254f\u2551"
_DRAWING = "".join(map(chr, range(0x2500, 0x2580)))
_BAR = re.compile(f"(?<!\\\\)[{_BARS}]")
_STROKE = re.compile("--|==|:-|-:|[\u2500\u2501\u2504\u254c\u2550]")
_JOINT = re.compile(f"[|+\u250c-\u254b\u2552-\u2570{_BARS}]")
_BLANK_CELL = re.compile(f"[{_BARS}] ++[{_BARS}]")
_EMPHASIS = re.compile(r"(\*\*|__|\*|_|`)(?![*_])(.+)\1")
_TYPE = re.compile(
    r"[fiu]\d{1,3}|str|bool|cat|enum|date|null|(decimal|datetime)\[.*"
)  # polars names them under the header
_FIRST_WORD = re.compile(r"\w+")


@dataclass
class _Box:
    lines: list[Line] = field(default_factory=list)
    rules: list[int] = field(default_factory=list)  # how many of the lines stand above each


def _is_rule(line: str, *, is_second: bool = False) -> bool:
    """Elsewhere than under a header, spaced dashes beside empty cells are entries."""
    if line.strip(f" \t-=:+|{_DRAWING}") or not _JOINT.search(line):
        return False
    if line.strip()[0] in _BARS and len(_BAR.findall(line)) == 1:  # an empty cell and a dash
        return False
    if is_second and "-" in line and line.strip()[0] == line.strip()[-1] == "|" and not _BLANK_CELL.search(line):
        return True
    return bool(_STROKE.search(line)) and not (_BLANK_CELL.search(line) and " -" in line)


def _resembles(source: Source) -> bool:
    return any(
        _is_rule(below, is_second=True) and _BAR.search(above) and not _is_rule(above)
        for above, below in pairwise(source.sample)
    )


def _boxes(lines: list[Line]) -> list[_Box]:
    """Text ends a table. So does a blank line, if a rule then starts the next or stands under its header."""
    boxes, last = [_Box()], 0
    for (number, text), (_, below) in pairwise([*lines, (0, "")]):
        is_rule = _is_rule(text, is_second=len(boxes[-1].lines) == 1)
        is_row = not is_rule and _BAR.search(text) is not None
        if not (is_rule or is_row) or (number > last + 1 and len(boxes[-1].lines) > 1 and (is_rule or _is_rule(below))):
            boxes.append(_Box())
        if is_rule:
            boxes[-1].rules.append(len(boxes[-1].lines))
        elif is_row:
            boxes[-1].lines.append((number, text))
        last = number
    return [box for box in boxes if box.lines and box.rules]


def _plain(cell: str) -> str:
    """Without Markdown's emphasis and escapes."""
    if not any(mark in cell for mark in "*_`\\<"):
        return cell
    cell = re.sub("</?su[pb]>", "", cell.strip())
    if emphasis := _EMPHASIS.fullmatch(cell):
        cell = emphasis[2]
    return re.sub(r"\\([*_|\[\]().#-])", r"\1", cell)


def _rows(box: _Box) -> list[Row]:
    table = [_BAR.split(text.rstrip()) for _, text in box.lines]
    for edge in (0, -1):
        if not any(cells[edge].strip() for cells in table):
            table = [cells[1:] if edge == 0 else cells[:-1] for cells in table]
    rows = [Row(line, SEPARATOR.join(map(_plain, cells))) for (line, _), cells in zip(box.lines, table, strict=True)]
    depth = next((count for count in box.rules if count), 1)
    if depth == 1 and len(rows) > 1 and rows[1].filled and all(map(_TYPE.fullmatch, rows[1].cells())):
        del rows[1]
    elif 1 < depth < len(rows) and box.rules[0] == 0 and len({row.width for row in rows[:depth]}) == 1:
        parts = zip(*(row.text.split(SEPARATOR) for row in rows[:depth]), strict=True)  # names that were wrapped
        rows[:depth] = [Row(rows[0].line, SEPARATOR.join(" ".join(" ".join(part).split()) for part in parts))]
    return rows


def _has_names_on_both_axes(rows: list[Row]) -> bool:
    top, side = (
        {word[0] for cell in axis if (word := _FIRST_WORD.search(cell))}
        for axis in (rows[0].cells()[1:], [row.head for row in rows[1:]])
    )
    return not top.isdisjoint(side)


def _read(source: Source) -> MatrixFile | PairTable:
    reading, lines = source.reading, source.lines
    if not (tables := list(map(_rows, _boxes(lines)))):
        raise InputError(f"{reading.name} holds no table with bars between its cells and a rule under its header.")
    tables = list(filter(_has_names_on_both_axes, tables)) or tables
    rows = tables[reading.choose_table([f"the one on line {rows[0].line}" for rows in tables])]
    cells = {row.line: row.cells() for row in rows}
    for number, text in lines:
        if rows[0].line <= number <= rows[-1].line + 2 and panels.is_shortened(text, cells.get(number, ())):
            raise panels.shortened_error(number, reading)
    panels.note_the_rest(lines, range(rows[0].line, rows[-1].line + 1), reading)
    reading.delimited, reading.format = True, reading.format or "boxed"
    return read_rows(rows, reading)


BOXED = Handler(resembles=_resembles, read=_read)
