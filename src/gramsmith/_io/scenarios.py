"""The two small tables of a stress test: the scenarios, and the groups of labels that they may name."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from gramsmith._errors import InputError, in_words
from gramsmith._inputs.labels import nearest_labels
from gramsmith._io.detection import binary_handler, opened
from gramsmith._io.formats.excel import XLSX, sheet_rows
from gramsmith._io.labels import tidy
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.layout import is_rule, without_margin
from gramsmith._io.table.rows import find_delimiter, split_rows

Names = Mapping[str, Hashable]  # each label or group as a file spells it, and what stands for it in a scenario's key
Line = tuple[int, list[str]]
UNNAMED = "scenario"
_MAX_LINES = 1_000_000
_OF_SCENARIO = frozenset({"scenario", "scenarios", "scenario name", "scenario id", "name", "case", "stress test"})
_OF_VALUE = frozenset({"value", "correlation", "corr", "rho", "covariance", "level", "target", "stressed"})
_LAYOUT = "Each line needs a scenario, two labels or groups, and a value."


def _lines(path: str, options: ReadOptions) -> tuple[list[Line], Numbers, Reading]:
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
    lines = [(row.line, [tidy(cell, reading) for cell in row.cells()]) for row in without_margin(rows)]
    return lines, Numbers(reading, delimiter=delimiter), reading


def _split(lines: list[Line], is_data: Sequence[bool], reading: Reading) -> tuple[list[str], list[Line]]:
    """The header, if there is one, and the body. Titles, and remarks below the body, are skipped with a note."""
    first = list(is_data).index(True)
    last = max(k for k, (_, cells) in enumerate(lines) if is_data[k] or len(cells) > 1)
    headed = first > 0 and len(lines[first - 1][1]) > 1
    if skipped := [str(number) for number, _ in lines[: first - headed] + lines[last + 1 :]]:
        reading.note(f"skipped the text on {reading.line_word} {', '.join(skipped)}.")
    header = lines[first - 1][1] if headed else []
    return header, [line for line in lines[first : last + 1] if line[1] != header]


def _named(text: str, names: Names, place: str) -> Hashable:
    if text not in names:
        near = [quoted(str(name)) for name in nearest_labels(text, names)]
        hint = f"Did you mean {in_words(near, 'or')}?" if near else "Groups are defined by --groups FILE."
        raise InputError(f"{place}: {quoted(text)} is neither a label of the matrix nor a group. {hint}")
    return names[text]


def read_groups(path: str, options: ReadOptions, labels: Names) -> tuple[dict[str, tuple[Hashable, ...]], list[str]]:
    """Each group's members, and notes. A line has a group and its labels, or a label and its groups; or each column
    lists the group at its head."""
    lines, _, reading = _lines(path, options)
    if not any(is_data := [any(cell in labels for cell in cells) for _, cells in lines]):
        raise InputError(f"{reading.name} names no label of the matrix. Each line needs a group and a label.")
    header, body = _split(lines, is_data, reading)
    leading = np.mean([cells[0] in labels for _, cells in body if cells[0]] or [False]) > 0.5
    others = np.mean([cell in labels for _, cells in body for cell in cells[1:] if cell] or [True]) > 0.5
    groups: dict[str, dict[Hashable, None]] = {}
    for number, cells in body:
        if leading and others:
            pairs = list(zip([*header, *[""] * len(cells)], cells, strict=False))
        else:
            pairs = [(cell, cells[0]) for cell in cells[1:] if cell] if leading else [(cells[0], c) for c in cells[1:]]
        for group, member in (pair for pair in pairs if pair[1]):
            if not group or group in labels:
                cause = (
                    f"the group {quoted(group)} has the name of a label" if group else f"{quoted(member)} has no group"
                )
                raise InputError(f"{reading.at(number)}: {cause}. Give each group a name of its own.")
            groups.setdefault(group, {})[_named(member, labels, reading.at(number))] = None
    return {group: tuple(members) for group, members in groups.items()}, reading.notes


def read_scenarios(
    path: str, options: ReadOptions, names: Names
) -> tuple[dict[str, dict[tuple[Hashable, Hashable], float]], list[str]]:
    """Each scenario by its name, and notes. A table of three columns is one scenario."""
    lines, numbers, reading = _lines(path, options)
    is_data = [
        len(cells) > 2 and (sum(cell in names for cell in cells) > 1 or any(map(numbers.is_number, cells[1:])))
        for _, cells in lines
    ]
    if not any(is_data):
        raise InputError(f"{reading.name} holds no scenario. {_LAYOUT}")
    header, body = _split(lines, is_data, reading)
    columns, width = _columns(header, max(len(cells) for _, cells in body), reading), max(4, len(header))
    cells = [(row + [""] * width) for _, row in body]
    texts = SEPARATOR.join(row[columns[-1]] for row in cells)
    values = numbers.parse(texts, len(body), lambda k: reading.at(body[k][0]))
    scenarios: dict[str, dict[tuple[Hashable, Hashable], float]] = {}
    name = UNNAMED if len(columns) == 3 else ""
    for (number, _), row, value in zip(body, cells, values.tolist(), strict=True):
        *own, first, second, _ = (row[k] for k in columns)
        name = "".join(own) or name  # a spreadsheet names it once for a run of rows
        if not (name and first and second and np.isfinite(value)):
            raise InputError(f"{reading.at(number)} is incomplete. {_LAYOUT}")
        key = _named(first, names, reading.at(number)), _named(second, names, reading.at(number))
        if (earlier := scenarios.setdefault(name, {}).setdefault(key, value)) != value:
            raise InputError(
                f"{reading.at(number)} sets {quoted(first)} and {quoted(second)} to {value:g}, and an earlier line of "
                f"{quoted(name)} to {earlier:g}. Keep one of them."
            )
    return scenarios, reading.notes


def _columns(header: list[str], width: int, reading: Reading) -> list[int]:
    """Those of the scenario, if it has one, the two ids and the value: by the header's names, or else in this order."""
    folded, width = [name.casefold().replace("_", " ") for name in header], max(width, len(header))
    scenario, value = ([k for k, name in enumerate(folded) if name in known][:1] for known in (_OF_SCENARIO, _OF_VALUE))
    if width > 4 and not (scenario and value):
        raise InputError(f"{reading.name} has {width} columns. Head the right ones 'scenario' and 'value'. {_LAYOUT}")
    rest = [k for k in range(width) if k not in scenario + value and not (width > 4 and folded[k : k + 1] == [""])]
    value = value or [rest.pop()]
    if not scenario and len(rest) == 3:
        scenario = [rest.pop(0 if value[0] == 3 else 2)]
    if len(rest) < 2:
        raise InputError(f"{reading.name} has too few columns. {_LAYOUT}")
    if len(rest) > 2:
        reading.note(f"ignored column {in_words([str(k + 1) for k in rest[2:]])}.")
    return [*scenario, *rest[:2], *value]
