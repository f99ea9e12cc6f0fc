"""An order of the objects in which a large heat map shows its structure."""

import numpy as np

from gramsmith._types import Array

_PROBES = 200  # columns that stand for a row
# An order tells a story if neighbouring rows differ by less than this share of what two random rows differ by.
_ORDERED = 0.8


def _profiles(matrix: Array) -> Array:
    """Short rows that are close where the matrix's rows are. The diagonal is left out: it makes every row unique."""
    n = len(matrix)
    rows = np.where(np.eye(n, dtype=bool), np.nan, matrix)
    known = ~np.isnan(rows)
    rows /= np.fmax.reduce(np.abs(rows), axis=None, initial=0.0) or 1.0
    rows = np.where(known, rows - (rows[known].mean() if known.any() else 0.0), 0.0)
    return rows if n <= _PROBES else np.asarray(rows @ np.random.default_rng(0).normal(size=(n, _PROBES)))


def grouped_order(matrix: Array) -> Array:
    """Positions in an order that puts similar objects side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    return np.asarray(leaves_list(linkage(_profiles(matrix), "ward")))


def is_ordered(matrix: Array) -> bool:
    """Whether the given order already puts similar rows, or rows with the same gaps, together."""
    shuffle = np.random.default_rng(0).permutation(len(matrix))
    for rows in (_profiles(matrix), _profiles(np.isnan(matrix).astype(float))):
        neighbours, shuffled = (np.square(np.diff(order, axis=0)).sum() for order in (rows, rows[shuffle]))
        if neighbours < _ORDERED * shuffled:
            return True
    return False
