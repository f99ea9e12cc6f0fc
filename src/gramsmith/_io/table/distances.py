"""What NEXUS and MEGA share: comments in brackets, and distances that run on from row to row."""

import re
from collections.abc import Sequence

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.labels import as_index, tidy
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._types import Array

_MARK = re.compile(r"[\[\]']")


def without_comments(text: str, reading: Reading, *, quotes: bool) -> str:
    """Comments may nest. With `quotes`, brackets between apostrophes are text."""
    parts, start, depth, is_quoted = [], 0, 0, False
    for mark in _MARK.finditer(text):
        if mark[0] == "'":
            is_quoted ^= quotes and not depth
        elif not is_quoted and mark[0] == "[":
            parts += [] if depth else [text[start : mark.start()]]
            depth += 1
        elif not is_quoted and depth:
            depth, start = depth - 1, mark.end()
    if depth or is_quoted:
        raise InputError(f"{reading.name}: a {'comment ([)' if depth else 'quote'} is never closed. Close it.")
    return " ".join([*parts, text[start:]])


def listed_entries(n: int, triangle: str, has_diagonal: bool, reading: Reading) -> Array:
    """Which entries a file lists, for the triangle "lower", "upper" or "both"."""
    limits.require_dense(n, n, reading.name, bytes_each=16)
    lower = np.tri(n, dtype=bool)
    listed = lower if triangle == "lower" else lower.T if triangle == "upper" else lower | lower.T
    np.fill_diagonal(listed, has_diagonal)
    return listed


def count_error(found: int, expected: int, n: int, reading: Reading) -> InputError:
    return InputError(
        f"{reading.name} lists {found:,} distances, and its {n:,} taxa need {expected:,} in the format that it "
        "declares. It is cut short, or that declaration is wrong."
    )


def read_distances(cells: Sequence[str], listed: Array, taxa: Sequence[str], reading: Reading) -> MatrixFile:
    """A diagonal that is not listed is zero."""

    def place(k: int) -> str:
        i, j = np.argwhere(listed)[k]
        return f"{reading.name}, between {quoted(taxa[i])} and {quoted(taxa[j])}"

    values = np.full(listed.shape, np.nan)
    np.fill_diagonal(values, 0)
    values[listed] = Numbers(reading).parse(SEPARATOR.join(cells), len(cells), place)
    labels = as_index([tidy(taxon, reading) for taxon in taxa])
    found = MatrixFile(np.where(listed, values, values.T), labels, labels)
    found.kind = "distance"
    reading.note("these are distances, which are not similarities.")
    return found
