"""Groups of labels, which a scenario may name."""

from collections.abc import Hashable

import numpy as np

from gramsmith._errors import InputError, in_words
from gramsmith._io.options import ReadOptions, quoted
from gramsmith._io.risk.lines import Names, Spellings, cell_at, header_and_body, named, read_lines


def read_groups(path: str, options: ReadOptions, labels: Names) -> tuple[dict[str, tuple[Hashable, ...]], list[str]]:
    """Each group's members, and notes. A line has a group and its labels, or a label and its groups; or each column
    lists the group at its head."""
    lines, _, reading = read_lines(path, options, labels)
    if not any(is_data := [any(cell in labels for cell in cells) for _, cells in lines]):
        raise InputError(f"{reading.name} names no label of the matrix. Each line needs a group and a label.")
    header, body = header_and_body(lines, is_data, reading)
    leading = np.mean([cells[0] in labels for _, cells in body if cells[0]] or [False]) > 0.5
    others = np.mean([cell in labels for _, cells in body for cell in cells[1:] if cell] or [True]) > 0.5
    unlabelled = [k for k in range(len(header)) if not any(cell_at(cells, k) in labels for _, cells in body)]
    if remarks := [] if leading else [k for k in unlabelled if k > 1]:
        reading.note(f"ignored column {in_words([str(k + 1) for k in remarks])}.")
    groups: dict[str, dict[Hashable, None]] = {}
    spellings = Spellings("group")
    for number, cells in body:
        if leading and others:
            pairs = list(zip([*header, *[""] * len(cells)], cells, strict=False))
        elif leading:
            pairs = [(cell, cells[0]) for cell in cells[1:] if cell]
        else:
            pairs = [(cells[0], cell) for k, cell in enumerate(cells) if k and k not in remarks]
        for group, member in (pair for pair in pairs if pair[1]):
            if not group or group in labels:
                cause = (
                    f"the group {quoted(group)} has the name of a label" if group else f"{quoted(member)} has no group"
                )
                raise InputError(f"{reading.at(number)}: {cause}. Give each group a name of its own.")
            spellings.require_one(group, reading.at(number))
            groups.setdefault(group, {})[named(member, labels, reading.at(number))] = None
    return {group: tuple(members) for group, members in groups.items()}, reading.notes
