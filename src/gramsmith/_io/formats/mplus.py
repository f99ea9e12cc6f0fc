"""Mplus: the matrices of its output, under underlined names, and the summary data that it and LISREL read."""

import re
from collections.abc import Iterator

from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import Source
from gramsmith._io.table import panels
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.grid import read_grid
from gramsmith._io.table.panels import Panel
from gramsmith._io.table.sheet import Sheet
from gramsmith._io.text import Line

_UNDERLINES = r"(?:[ \t]*+_{8}(?!_))++[ \t]*+$"
_SIGNATURE = re.compile(f"^(?:Mplus VERSION|{_UNDERLINES})", re.MULTILINE)
_WANTED = re.compile("correlation|covariance", re.IGNORECASE)
_NOT_COMPUTED = re.compile(r"999\.000|\*+")


def _panels(lines: list[Line], numbers: Numbers) -> Iterator[Panel]:
    rules = [k for k, (_, text) in enumerate(lines) if k and "________" in text and re.match(_UNDERLINES, text)]
    title, done = "", 0
    for k, limit in zip(rules, [*rules[1:], len(lines) + 1], strict=False):
        title = lines[k - 2][1].strip() if k - 2 >= done else title
        panel, done = Panel(title, lines[k - 1][0], lines[k - 1][1].split()), k + 1
        is_scaled = "correlation" in title.lower() and "covariance" not in title.lower()
        for number, text in lines[k + 1 : limit - 1]:
            label, *words = text.split()
            words = ["" if _NOT_COMPUTED.fullmatch(word) and (is_scaled or "*" in word) else word for word in words]
            is_row = not numbers.is_text(words[0]) if words else label in panel.names  # a category has no variance
            if not is_row or numbers.is_fraction(label):  # means have no label
                break
            panel.add(number, label, panels.from_the_left(words, len(panel.names)))
            done += 1
        yield panel


def _read(source: Source) -> MatrixFile | PairTable:
    if not _SIGNATURE.search(source.glance):
        return read_delimited(source)
    reading, numbers = source.reading, Numbers(source.reading, delimiter=" ")
    tables = panels.tables_of(_panels(source.lines, numbers))
    tables = [table for table in tables if _WANTED.search(table.title) and table.is_square] or tables
    table = panels.chosen(tables, "matrix from Mplus. Ask for one with OUTPUT: SAMPSTAT or TECH4", reading)
    if any(
        "999.000" in text
        for number, text in source.lines
        if table.panels[0].line < number <= table.panels[-1].lines[-1]
    ):
        reading.note("Mplus prints 999.000 for what it could not compute. As a correlation, it was read as unknown.")
    return panels.read_table(table, source.lines, numbers, reading)


def _summary_data(sheet: Sheet) -> MatrixFile | None:
    """A line of means, perhaps one of standard deviations, and a lower triangle, all without names."""
    reading, numbers, top = sheet.reading, sheet.numbers, [row for row in sheet.top if row.filled]
    widths = [row.filled for row in top]
    start, n = (widths.index(1), widths[0]) if 1 in widths[1:3] else (0, 0)
    if n < 2 or widths != ([n] * start + list(range(1, n + 1)))[: max(len(widths), start + 2)]:
        return None
    above = [cell for row in top[:start] for cell in row.cells()]
    if not all(map(numbers.is_number, [*above, top[start].head])):
        return None
    if start == 1 and not any(map(numbers.is_fraction, above)):  # a header of numbers
        return None
    if start == 1:
        cause = f"{reading.at(top[0].line)} stands above a triangle, and may hold means or labels."
        otherwise = f"if it holds means, or {reading.options.spell('labels', 'columns')} if it holds labels"
        raise reading.options.ask("skip_rows", cause, (top[0].line, otherwise))
    reading.note_skipped([top[0].line, top[1].line], "triangle, as its means and standard deviations")
    return read_grid([row for row in sheet.rows if row.line > top[1].line], numbers, reading)


MPLUS = Handler(resembles=lambda source: bool(_SIGNATURE.search(source.glance)), read=_read, cells=_summary_data)
