"""SPSS and PSPP: tables of correlations, with rows of significance and N under each variable, and MATRIX OUT files.

jamovi and JASP lay theirs out alike.
"""

import re

import numpy as np

from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.sas import typed_rows
from gramsmith._io.options import quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.table import panels
from gramsmith._io.table.cells import SEPARATOR, without_marks
from gramsmith._io.table.panels import Panel
from gramsmith._io.table.rows import Row
from gramsmith._io.table.sheet import Sheet

# In English, German, Spanish, French, Italian, Portuguese and Dutch.
_CORRELATION = re.compile(
    r"pearson.{0,20}|(co[eë]f\w+ d[ei] )?[ck]orr?[eé]la.{0,25}|spearman.s rho|kendall.s tau.?b", re.I
)
_COVARIANCE = re.compile(r"[ck]ovari[ae]n\w{1,3}", re.IGNORECASE)
_BELOW = re.compile(r"sig.{0,30}|p-value|n|df", re.IGNORECASE)
_HINTS = ("Sig", "p-value", f"{SEPARATOR}N{SEPARATOR}", " N ")
_PASTED = re.compile(r"(?:(.{1,200}?) )??(Pearson Correlation|Correlation Coefficient|Sig\. \(.-tailed\)|N)(?: (.*))?")
_LEADING_CELLS = 4  # groups, the method, the variable, the statistic


def _cells(rows: list[Row], is_spaced: bool) -> list[list[str]]:
    """The variable and the statistic in cells of their own, which they are not in text from PSPP or from a PDF."""
    if is_spaced:
        matches = [_PASTED.fullmatch(" ".join(row.cells())) for row in rows]
        labels = {match[1] for match in matches if match}
        return [
            [match[1] or "", match[2], *(match[3] or "").split()]
            if match
            else ["", "", *panels.whole_names(row.cells(), labels)]
            for row, match in zip(rows, matches, strict=True)
        ]
    stubs = [row.text.partition(SEPARATOR)[0] for row in rows]
    if cut := next((stub.find(" Pearson") for stub in stubs if " Pearson" in stub), 0):
        return [
            [stub[:cut].strip(), stub[cut:].strip(), *row.cells()[1:]] for stub, row in zip(stubs, rows, strict=True)
        ]
    return [row.cells() for row in rows]


def _holds_correlations(table: list[list[str]], k: int, column: int) -> bool:
    """By its name or, in other languages, because it has the variable's label and stands above the significance."""
    if len(table[k]) <= column + 1 or not table[k][column]:
        return False
    below = table[k + 1][column - 1 : column + 1] if k + 1 < len(table) else []
    is_above = len(below) == 2 and not below[0] and below[1].startswith("Sig")
    return bool(_CORRELATION.fullmatch(" ".join(table[k][column].split())) or (table[k][column - 1] and is_above))


def _statistics_column(table: list[list[str]]) -> int | None:
    for k in range(len(table)):
        for column in reversed(range(1, _LEADING_CELLS)):
            below = (row[column] for row in table[k + 1 : k + 4] if len(row) > column)
            if _holds_correlations(table, k, column) and any(map(_BELOW.fullmatch, below)):
                return column
    return None


def _label(table: list[list[str]], start: int, column: int, is_boxed: bool) -> str:
    """In text, a long label goes on beside the rows below. An unmerged cell repeats it there."""
    parts = [table[start][column - 1]]
    for k in range(start + 1, len(table)) if is_boxed else ():
        _, own, name, *values = panels.from_the_left(["", *table[k][column - 1 :]], 3)
        if not own or (values and _CORRELATION.fullmatch(name)):
            break
        parts += [own] * (own != parts[0])
    return " ".join(parts)


def _panels(sheet: Sheet, table: list[list[str]], column: int) -> list[Panel]:
    found: dict[tuple[int, str], Panel] = {}
    header, names, group, label = 0, list[str](), [""] * (column - 1), ""
    for k, (row, cells) in enumerate(zip(sheet.rows, table, strict=True)):
        if not (values := cells[column + 1 :]):
            continue
        if not cells[column]:
            header, names = row.line, values
        elif (is_first := _holds_correlations(table, k, column)) or _COVARIANCE.fullmatch(cells[column]):
            if is_first:
                group = [new or old for new, old in zip(cells, group, strict=False)]
                label = _label(table, k, column, sheet.reading.format == "boxed")
            title = " ".join([*filter(None, group), "Correlations" if is_first else "Covariances"])
            title += " (Spearman)" * ("pearman" in cells[column]) + " (Kendall)" * ("endall" in cells[column])
            panel = found.setdefault((header, title), Panel(title, header, names))
            panel.add(row.line, label, panels.from_the_left(list(map(without_marks, values)), len(names)))
    first_seen = {title: k for k, (_, title) in reversed(list(enumerate(found)))}
    return sorted(found.values(), key=lambda panel: first_seen[panel.title])


def _has_number(panel: Panel, sheet: Sheet) -> bool:
    """In its last column, which may hold remarks."""
    return any(sheet.numbers.is_number(cell) for cells in panel.cells for cell in cells[len(panel.names) - 1 :])


def _read(sheet: Sheet) -> MatrixFile | None:
    found = typed_rows(sheet, "ROWTYPE_", "VARNAME_")
    if found is not None or not any(hint in sheet.glance for hint in _HINTS):
        return found
    if (column := _statistics_column(_cells(sheet.top, sheet.numbers.is_spaced))) is None:
        return None
    parts = _panels(sheet, _cells(sheet.rows, sheet.numbers.is_spaced), column)
    for panel in parts:  # the two axes wrap a long label at different places
        labels = {"".join(label.split()): label for label in panel.labels}
        panel.names = [labels.get("".join(name.split()), name) for name in panel.names]
        while panel.names[-1:] and panel.names[-1] not in panel.labels and not _has_number(panel, sheet):
            sheet.reading.note(f"skipped the text in column {quoted(panel.names.pop())}.")
            panel.cells = [cells[: len(panel.names)] for cells in panel.cells]
    table = panels.chosen(panels.tables_of(parts), "whole table of correlations from SPSS", sheet.reading)
    found = panels.read_table(table, sheet.lines, sheet.numbers, sheet.reading)
    if found.kind == "correlation" and table.is_square and np.isnan(found.values.diagonal()).all():
        np.fill_diagonal(found.values, 1)
        sheet.reading.note("read the dashes on the diagonal as 1.")
    return found


SPSS = Handler(cells=_read)
