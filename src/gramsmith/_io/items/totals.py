"""Rows that sum up the others, and are no observations."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gramsmith._io.labels import TOTAL, TOTAL_SLACK
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import RowBatch
from gramsmith._types import Array

_STATISTIC = re.compile(
    r"s\.?d\.?|std?\.? ?(dev\w*\.?)?|var(iance)?|median|min(imum)?|max(imum)?|count|n", re.IGNORECASE
)
_UNNAMED_SLACK = 1e-3  # with no word to go by, the sums must fit closely
_FEWEST_SUMMED = 3
_MOST_NOTED = 10  # a stream may have subtotals without end


@dataclass
class _Sums:
    total: Array | float = 0.0
    size: Array | float = 0.0
    count: Array | int = 0
    nonzero: Array | int = 0

    @np.errstate(all="ignore")
    def __add__(self, values: Array) -> "_Sums":
        known = np.isfinite(values)
        values = np.where(known, values, 0)
        parts = values, np.abs(values), known, values != 0
        return _Sums(*(before + part.sum(axis=0) for before, part in zip(vars(self).values(), parts, strict=True)))

    @np.errstate(all="ignore")
    def are_summed_by(self, row: Array) -> bool:
        """Whether most of a row's numbers are sums or means, perhaps rounded."""
        fits, count = np.zeros(len(row), dtype=bool), np.maximum(self.count, 1)
        for target in (self.total, self.total / count):
            fits |= np.abs(row - target) <= TOTAL_SLACK * np.maximum(np.abs(target), self.size / count / 4)
        return bool(np.max(self.count) > 0 and 2 * fits.sum() >= np.isfinite(row).sum() > 0)

    @np.errstate(all="ignore")
    def are_repeated_by(self, row: Array) -> bool:
        """Whether a row is the sums, and too large to be so by chance."""
        is_large = np.abs(row) * self.nonzero >= _FEWEST_SUMMED * self.size
        return bool(np.allclose(row, self.total, rtol=_UNNAMED_SLACK, atol=0) and (is_large & (row != 0)).sum() > 1)


def _part(rows: RowBatch, start: int, stop: int) -> RowBatch:
    labels = rows.labels and rows.labels[start:stop]
    return replace(rows, values=rows.values[start:stop], lines=rows.lines[start:stop], labels=labels)


def _without_named(batches: Iterable[tuple[RowBatch, list[str]]], reading: Reading) -> Iterator[RowBatch]:
    whole, section, last_skipped, noted = _Sums(), _Sums(), -2, itertools.count()

    def note(text: str) -> None:
        reading.note(text if next(noted) < _MOST_NOTED else "further rows named as totals were judged alike.")

    for rows, words in batches:
        start, n = 0, len(rows.lines)
        for k in [*(k for k, word in enumerate(words) if TOTAL.fullmatch(word) or _STATISTIC.fullmatch(word)), n]:
            if start < k:
                whole, section = whole + rows.values[start:k], section + rows.values[start:k]
                yield _part(rows, start, k)
            if k == n:
                break
            start, where = k, f"{reading.line_word} {rows.lines[k]}, {quoted(words[k])}"
            is_total = bool(TOTAL.fullmatch(words[k]))
            sums_up = is_total and any(sums.are_summed_by(rows.values[k]) for sums in (whole, section))
            if sums_up or rows.labels is None or rows.lines[k] == last_skipped + 1:
                note(f"left out {where}, which sums up other rows.")
                start, section, last_skipped = k + 1, _Sums(), rows.lines[k]
            elif is_total:
                note(f"{where}, is not the sum or mean of the rows above, so it was read as one of them.")


def without_totals(batches: Iterable[tuple[RowBatch, list[str]]], reading: Reading) -> Iterator[RowBatch]:
    """Leave out totals, subtotals and means. Each batch comes with the word, if any, that heads each of its rows."""
    sums, held = _Sums(), None  # a row that is the sum of the others waits until it is known whether it is the last
    for rows in _without_named(batches, reading):
        if held is not None:
            yield held
        n, sums = len(rows.lines), sums + rows.values[:-1]
        held = _part(rows, n - 1, n) if sums.are_repeated_by(rows.values[-1]) else None
        sums += rows.values[-1:]
        if held is None or n > 1:
            yield rows if held is None else _part(rows, 0, n - 1)
    if held is not None:
        reading.note(f"left out the last row, on {reading.line_word} {held.lines[0]}, which is the sum of the others.")
