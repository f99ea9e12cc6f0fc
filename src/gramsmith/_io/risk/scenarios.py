"""The scenarios of a stress test: a line for each pair or block that one of them sets."""

from collections.abc import Hashable

import numpy as np

from gramsmith._errors import InputError, in_words
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.risk.lines import (
    Names,
    Spellings,
    cell_at,
    columns_headed,
    header_and_body,
    named,
    numbers_in,
    read_lines,
)

UNNAMED = "scenario"
_OF_SCENARIO = frozenset({"scenario", "scenarios", "scenario name", "scenario id", "name", "case", "stress test"})
_OF_VALUE = frozenset({"value", "correlation", "corr", "rho", "covariance", "level", "target", "stressed"})
_LAYOUT = "Each line needs a scenario, two labels or groups, and a value."


def read_scenarios(
    path: str, options: ReadOptions, names: Names
) -> tuple[dict[str, dict[tuple[Hashable, Hashable], float]], list[str]]:
    """Each scenario by its name, and notes. A table of three columns is one scenario."""
    lines, numbers, reading = read_lines(path, options, names)
    is_data = [
        len(cells) > 2 and (sum(cell in names for cell in cells) > 1 or any(map(numbers.is_number, cells[1:])))
        for _, cells in lines
    ]
    if not any(is_data):
        raise InputError(f"{reading.name} holds no scenario. {_LAYOUT}")
    header, body = header_and_body(lines, is_data, reading)
    columns = _columns(header, max(len(cells) for _, cells in body), reading)
    values, spellings = numbers_in(body, columns[-1], numbers, reading), Spellings("scenario")
    scenarios: dict[str, dict[tuple[Hashable, Hashable], float]] = {}
    name = UNNAMED if len(columns) == 3 else ""
    for (number, cells), value in zip(body, values.tolist(), strict=True):
        *own, first, second, _ = (cell_at(cells, k) for k in columns)
        name = "".join(own) or name  # a spreadsheet names it once for a run of rows
        if not (name and first and second and np.isfinite(value)):
            raise InputError(f"{reading.at(number)} is incomplete. {_LAYOUT}")
        spellings.require_one(name, place := reading.at(number))
        key = named(first, names, place, or_group=True), named(second, names, place, or_group=True)
        if (earlier := scenarios.setdefault(name, {}).setdefault(key, value)) != value:
            raise InputError(
                f"{reading.at(number)} sets {quoted(first)} and {quoted(second)} to {value:g}, and an earlier line of "
                f"{quoted(name)} to {earlier:g}. Keep one of them."
            )
    return scenarios, reading.notes


def _columns(header: list[str], width: int, reading: Reading) -> list[int]:
    """Those of the scenario, if it has one, the two ids and the value: by the header's names, or else in this order."""
    width = max(width, len(header))
    scenario, value = (columns_headed(header, known)[:1] for known in (_OF_SCENARIO, _OF_VALUE))
    if width > 4 and not (scenario and value):
        raise InputError(f"{reading.name} has {width} columns. Head the right ones 'scenario' and 'value'. {_LAYOUT}")
    rest = [k for k in range(width) if k not in scenario + value and not (width > 4 and header[k : k + 1] == [""])]
    value = value or [rest.pop()]
    if not scenario and len(rest) == 3:
        scenario = [rest.pop(0 if value[0] == 3 else 2)]
    if len(rest) < 2:
        raise InputError(f"{reading.name} has too few columns. {_LAYOUT}")
    if len(rest) > 2:
        reading.note(f"ignored column {in_words([str(k + 1) for k in rest[2:]])}.")
    return [*scenario, *rest[:2], *value]
