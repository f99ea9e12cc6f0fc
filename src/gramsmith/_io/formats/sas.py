"""SAS: listings of PROC CORR, PRINCOMP and FACTOR, and exported data sets of TYPE=CORR or TYPE=COV."""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile

from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import SAMPLE_LINES, Source
from gramsmith._io.table import panels
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.panels import Panel
from gramsmith._io.table.sheet import Sheet
from gramsmith._io.text import Line

_COEFFICIENTS = r"(?:Pearson|Spearman|Kendall (?:Partial )?Tau b) (?:Partial )?Correlation Coefficients"
_SIGNATURE = re.compile(
    rf"^\s*+(?:The (?:CORR|PRINCOMP|FACTOR) Procedure|{_COEFFICIENTS}, N = \d"
    r"|Prob > \|\w+\| under H0|Covariance Matrix, DF = )",
    re.MULTILINE,
)
_TITLE = re.compile(rf"({_COEFFICIENTS}|(Partial )?(Covariance|Correlation) Matrix|Correlations)(, (N|DF) = \d+)?")
_SUBTITLE = re.compile(r"Prob > .*|Number of Observations")
_NAME = re.compile(r"[^\W\d]\w*+")
_VALUE = re.compile(r"-?\d*+\.\d*+(E[-+]?\d++)?|-?\d++")
_CORRELATION = re.compile(r"-?[01]\.\d{5}")
_MOST_LINES_BELOW = 2
_MATRICES = {"CORR": "Correlations", "COV": "Covariances"}


def _names(head: list[Line]) -> list[str]:
    """A long name is split over lines, each part ending where its column does."""
    names = dict(zip(panels.word_ends(head[-1][1]), head[-1][1].split(), strict=True))
    for _, text in reversed(head[:-1]):
        for end, part in zip(panels.word_ends(text), text.split(), strict=True):
            if end in names:
                names[end] = part + names[end]
    return list(names.values())


def _panel(title: str, lines: list[Line], numbers: Numbers) -> Panel:
    """From the lines between one title and the next."""
    body = list(dropwhile(lambda line: _SUBTITLE.fullmatch(line[1].strip()), lines))
    has_lines_below = len(body) < len(lines)
    head = list(takewhile(lambda line: not _VALUE.fullmatch(line[1].split()[-1]), body))
    panel = Panel(title, head[-1][0], _names(head)) if head else Panel(title, 0, [])
    count, since = len(panel.names), 0
    for number, text in body[len(head) :] if head else ():
        name, *words = text.split()
        cells = words[-count:]  # a variable's label may stand in front of them
        is_row = _NAME.fullmatch(name) and len(cells) == count and not all(map(numbers.is_text, cells))
        if has_lines_below:
            # Under each row stand p-values and counts, perhaps behind the label. Only correlations have five decimals.
            is_first = not panel.lines or number > panel.lines[-1] + 1
            is_row = is_row and (any(map(_CORRELATION.fullmatch, cells)) or (set(cells) == {"."} and is_first))
        elif not is_row or not any(map(_VALUE.fullmatch, cells)):
            break
        if is_row:
            panel.add(number, name, cells)
            since = 0
        elif (since := since + 1) > _MOST_LINES_BELOW:
            break
    return panel


def _panels(lines: list[Line], numbers: Numbers) -> Iterator[Panel]:
    titles = [(k, match[1]) for k, (_, text) in enumerate(lines) if (match := _TITLE.fullmatch(text.strip()))]
    for (start, title), (stop, _) in pairwise([*titles, (len(lines), "")]):
        yield _panel(title, lines[start + 1 : stop], numbers)


def _read(source: Source) -> MatrixFile | PairTable:
    if "_TYPE_" in source.sample[0]:
        return read_delimited(source)
    reading, numbers = source.reading, Numbers(source.reading, delimiter=" ")
    tables = panels.tables_of(_panels(source.lines, numbers))
    wanted = "whole matrix as SAS lists it. Save one with PROC CORR OUTP= and export that as CSV"
    return panels.read_table(panels.chosen(tables, wanted, reading), source.lines, numbers, reading)


def typed_rows(sheet: Sheet, type_column: str, name_column: str) -> MatrixFile | None:
    """A data set in which one column says what each row holds, such as MEAN or CORR, and the next whose it is."""
    candidates = enumerate(sheet.top[:SAMPLE_LINES] if type_column in sheet.glance else ())
    if (start := next((k for k, row in candidates if {type_column, name_column} <= set(row.cells())), None)) is None:
        return None
    header, *rows = sheet.rows[start:]
    names = header.cells()
    kind, name = names.index(type_column), names.index(name_column)
    found: dict[str, Panel] = {}
    for row in rows:
        cells = panels.from_the_left(row.cells(), len(names))
        if cells[kind] in _MATRICES:
            group = [] if names[0] in ("", "Obs") else cells[:kind]  # BY variables, unless they number the rows
            title = " ".join([_MATRICES[cells[kind]], *group])
            panel = found.setdefault(title, Panel(title, header.line, names[name + 1 :]))
            panel.add(row.line, cells[name], cells[name + 1 :])
    table = panels.chosen(panels.tables_of(found.values()), f"row with CORR or COV under {type_column}", sheet.reading)
    return panels.read_table(table, sheet.lines, sheet.numbers, sheet.reading)


SAS = Handler(
    resembles=lambda source: bool(_SIGNATURE.search(source.glance)),
    read=_read,
    cells=lambda sheet: typed_rows(sheet, "_TYPE_", "_NAME_"),
)
