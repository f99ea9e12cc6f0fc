"""The entries that a repair or a completion moved most, and those that it filled in."""

from collections.abc import Sequence

import numpy as np

from gramsmith._display.heat import peak
from gramsmith._display.summary import Table
from gramsmith._display.text import counted
from gramsmith._inputs import label_of
from gramsmith._types import Array, Labels

# Changes this small beside their row's and column's scale are a solver's last digits, and not worth a table.
_LAST_DIGITS = 1e-7
_MOST_PLACES = 8
CHANGE_COLUMNS = ("row", "column", "before", "after", "change")


def largest_entries(sizes: Array, top: int) -> tuple[Array, Array]:
    """The rows and columns, on or above the diagonal, of the largest positive sizes."""
    flat = np.triu(np.nan_to_num(sizes)).ravel()
    candidates = np.flatnonzero(flat > 0)
    if len(candidates) > top > 0:
        candidates = candidates[flat[candidates] >= np.partition(flat[candidates], -top)[-top]]
    return np.divmod(candidates[np.argsort(-flat[candidates], kind="stable")[:top]], len(sizes))


def changed_entries(before: Array, after: Array, top: int | None = None) -> tuple[Array, Array]:
    """The rows and columns of the pairs that differ at all: the largest changes first, and filled entries last."""
    sizes = np.where(np.isnan(before), np.finfo(float).smallest_subnormal, np.abs(after - before))
    return largest_entries(sizes, sizes.size if top is None else top)


def asked_then_followed(before: Array, after: Array, asked: Array, top: int | None = None) -> tuple[Array, Array]:
    """Every pair of the mask `asked`, changed or not, and then the other `changed_entries`; each group by size."""
    i, j = np.nonzero(np.triu(asked))
    order = np.argsort(-np.abs(after[i, j] - before[i, j]), kind="stable")
    rows, columns = changed_entries(np.where(asked, after, before), after, top)
    return np.concatenate([i[order], rows]), np.concatenate([j[order], columns])


def _places(values: Sequence[float]) -> int | None:
    """Decimal places that give the smallest of these two digits and the largest three, if such are readable."""
    sizes = [abs(value) for value in values if value]
    if not sizes:
        return None
    places = int(max(2 - np.floor(np.log10(max(sizes))), 1 - np.floor(np.log10(min(sizes)))))
    return places if 0 <= places <= _MOST_PLACES else None


def _real_changes(before: Array, after: Array) -> Array:
    sizes, root = np.abs(after - before), np.sqrt(np.abs(after.diagonal()))
    return np.where(sizes > np.outer(_LAST_DIGITS * root, root), sizes, 0.0)


def changed_table(before: Array, after: Array, labels: Labels, top: int) -> Table:
    rows = [
        (label_of(i, labels), label_of(j, labels), before[i, j], after[i, j], after[i, j] - before[i, j])
        for i, j in zip(*largest_entries(_real_changes(before, after), top), strict=True)
    ]
    return Table("Largest changes", CHANGE_COLUMNS, rows, n_labels=2, decimals=_places([row[-1] for row in rows]))


def moved_rows_table(before: Array, after: Array, labels: Labels, top: int) -> Table:
    sizes = _real_changes(before, after)
    squares = np.square(sizes / (sizes.max() or 1.0)).sum(axis=1)
    order = [int(k) for k in np.argsort(-squares, kind="stable")[:top] if squares[k] > 0]
    rows = [(label_of(k, labels), f"{squares[k] / squares.sum():.1%}", sizes[k].max()) for k in order]
    columns = ("row", "share of the squared change", "largest")
    return Table("Rows that moved most", columns, rows, n_labels=1, decimals=_places([row[-1] for row in rows]))


def filled_table(before: Array, after: Array, labels: Labels, top: int) -> Table:
    # A filled zero is still worth listing, hence the floor.
    sizes = np.where(np.isnan(before), np.maximum(np.abs(after), np.finfo(float).tiny), 0.0)
    rows = [
        (label_of(i, labels), label_of(j, labels), after[i, j])
        for i, j in zip(*largest_entries(sizes, top), strict=True)
    ]
    title = "Entries filled in" if len(rows) == count_unknown(before) else "Largest entries filled in"
    decimals = _places([row[-1] / 10 for row in rows[:1]])
    return Table(title, ("row", "column", "value"), rows, n_labels=2, decimals=decimals)


def count_unknown(symmetric: Array) -> int:
    """Unknown entries, a pair counting once."""
    unknown = np.isnan(symmetric)
    return int(np.count_nonzero(unknown) + np.count_nonzero(unknown.diagonal())) // 2


def change_in_words(before: Array, after: Array) -> str:
    n_filled, largest = count_unknown(before), peak(after - before)
    filled = f"{counted(n_filled, 'unknown entry was', 'unknown entries were')} filled in. " if n_filled else ""
    known = "known " if n_filled else ""
    return filled + (
        f"The largest change to any {known}entry is {largest:.3g}." if largest else f"No {known}entry moved."
    )
