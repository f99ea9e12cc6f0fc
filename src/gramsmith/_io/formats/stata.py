"""Stata's results, alone or in a log: correlate, pwcorr, spearman, estat vce, matlist and matrix list."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from gramsmith._errors import InputError
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table import panels
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.panels import Panel
from gramsmith._io.text import Line

_RULE = re.compile(r"\s*+-++\+-++\s*+")
_LISTED = re.compile(r"(symmetric )?[\w()]++\[\d++,\d++\](:.*)?")
_LOG = re.compile(r"^ *+log type: ++text|^\. (pw)?corr?(elate)?\b|^\(obs=[\d,]+\)|^\{smcl\}", re.MULTILINE)
_SURE_RULE = re.compile(r"^[^|\n]*+\|[^|\n]*+\n *+-++\+-++ *+$|^(symmetric )?[\w()]++\[\d++,\d++\]", re.MULTILINE)


def _abbreviates(name: str, label: str) -> bool:
    """Columns have less room than rows, as in displa~t, and may lack the name of their equation."""
    start, tilde, end = name.partition("~")
    if tilde:
        return label.startswith(start) and label.endswith(end)
    return name in (label, re.split("[:.]", label)[-1])


def _named_as_rows(panel: Panel) -> bool:
    """Give the columns the rows' names. False for a table of something else, such as means or coefficients."""
    count, labels = len(panel.names), panel.labels
    for start in range(len(labels) - count + 1):  # a triangle's panels start on its diagonal
        if all(_abbreviates(name, labels[start + k]) for k, name in enumerate(panel.names)):
            panel.names = labels[start : start + count]
            return True
    return set(panel.names) <= set(labels)


def _ruled(title: str, header: Line, below: list[Line]) -> Panel:
    bar = header[1].index("|") + 1
    panel, ends = Panel(title, header[0], header[1][bar:].split()), panels.word_ends(header[1], bar)
    for number, text in below:
        # Levels of significance and numbers of observations stand on lines without a label.
        if label := text[: (bar := text.index("|"))].strip():
            cells = panels.in_columns(text, bar + 1, ends) or panels.from_the_left(text[bar + 1 :].split(), len(ends))
            panel.add(number, label, cells)
    return panel


def _listed(title: str, paragraph: list[Line], numbers: Numbers) -> Panel:
    head = list(takewhile(lambda line: numbers.is_text(line[1].split()[-1]), paragraph))
    panel = Panel(title, head[-1][0], head[-1][1].split()) if head else Panel(title, 0, [])
    for number, text in paragraph[len(head) :]:
        label, *words = text.split()
        panel.add(number, label, panels.from_the_left(words, len(panel.names)))
    return panel


def _end_of_rows(lines: list[Line], start: int, numbers: Numbers) -> int:
    stop = next((k for k in range(start, len(lines)) if "|" not in lines[k][1]), len(lines))
    is_next_header = stop > start and any(map(numbers.is_text, lines[stop - 1][1].partition("|")[2].split()))
    return stop - (is_next_header and stop < len(lines) and bool(_RULE.fullmatch(lines[stop][1])))


def _panels(lines: list[Line], numbers: Numbers) -> Iterator[Panel]:
    title, is_listed, start = "", False, 0
    for k, ((number, text), (following, below)) in enumerate(pairwise([*lines, (0, "")])):
        if (is_command := text.startswith(". ")) or _LISTED.fullmatch(text.strip()):
            title, is_listed, start = text.removeprefix(". ").strip(), not is_command, k + 1
        elif text.count("|") == 1 and _RULE.fullmatch(below):
            is_listed = False
            yield _ruled(title, (number, text), lines[k + 2 : _end_of_rows(lines, k + 2, numbers)])
        elif is_listed and (following != number + 1 or below.startswith(". ")):
            yield _listed(title, lines[start : k + 1], numbers)
            start = k + 1


def _read(source: Source) -> MatrixFile:
    reading, numbers = source.reading, Numbers(source.reading, delimiter=" ")
    if source.sample[0].startswith("{smcl}"):
        raise InputError(f"{reading.name} is a Stata log in SMCL. Turn it into text with Stata's command translate.")
    found = [panel for panel in _panels(source.lines, numbers) if panel.labels]
    # If the names of a lone table disagree, the refusal should say which.
    tables = panels.tables_of(list(filter(_named_as_rows, found)) or found[: len(found) == 1])
    table = panels.chosen(tables, "matrix from Stata's correlate, pwcorr, estat vce or matrix list", reading)
    return panels.read_table(table, source.lines, numbers, reading)


STATA = Handler(
    resembles=lambda source: bool(_LOG.search(source.glance) or _SURE_RULE.search(source.glance)), read=_read
)
