"""The entries that a repair or a completion moved most, and those that it filled in."""

import numpy as np

from gramsmith._display.summary import Table
from gramsmith._inputs import Labels, label_of
from gramsmith._linalg import Array


def _largest(sizes: Array, top: int) -> list[tuple[int, int]]:
    """The positions, on or above the diagonal, of the largest positive sizes."""
    flat = np.triu(np.nan_to_num(sizes)).ravel()
    candidates = np.flatnonzero(flat > 0)
    if len(candidates) > top:
        candidates = candidates[flat[candidates] >= np.partition(flat[candidates], -top)[-top]]
    chosen = candidates[np.argsort(-flat[candidates], kind="stable")[:top]]
    return [divmod(int(k), len(sizes)) for k in chosen]


def changed_table(before: Array, after: Array, labels: Labels, top: int) -> Table:
    rows = [
        (
            label_of(i, labels),
            label_of(j, labels),
            before[i, j],
            after[i, j],
            float(f"{after[i, j] - before[i, j]:.3g}"),
        )
        for i, j in _largest(np.abs(after - before), top)
    ]
    return Table("Largest changes", ("row", "column", "before", "after", "change"), rows, n_labels=2)


def filled_table(before: Array, after: Array, labels: Labels, top: int) -> Table:
    # A filled zero is still worth listing, hence the floor.
    sizes = np.where(np.isnan(before), np.maximum(np.abs(after), np.finfo(float).tiny), 0.0)
    rows = [(label_of(i, labels), label_of(j, labels), after[i, j]) for i, j in _largest(sizes, top)]
    title = "Entries filled in" if len(rows) == count_unknown(before) else "Largest entries filled in"
    return Table(title, ("row", "column", "value"), rows, n_labels=2)


def count_unknown(symmetric: Array) -> int:
    """Unknown entries, a pair counting once."""
    unknown = np.isnan(symmetric)
    return int(np.count_nonzero(unknown) + np.count_nonzero(unknown.diagonal())) // 2
