"""A symmetric matrix whose two sides were printed with different numbers of digits, as R prints each column."""

import numpy as np

from gramsmith._inputs.tables import ROUND_OFF
from gramsmith._types import Array

_COARSEST = 1e-3  # of an entry's scale. With fewer digits, as for 0.3 and 0.34, the sides may well disagree.
_MOST_DIGITS = 15
_TILE = 256  # a tile and its mirror fit in the cache
_PAIRS_TRIED = 50


def _digits(values: Array) -> tuple[Array, Array]:
    """The decimal exponent of each number, and how many significant digits spell it."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    exponents = np.floor(np.log10(np.where(sizes > 0, sizes, 1)) + 1e-14)
    mantissas, counts = sizes / 10.0**exponents, np.ones(values.shape)
    for places in range(_MOST_DIGITS - 1):
        counts += np.abs(np.round(mantissas, places) - mantissas) > 2e-14
    return exponents, counts


def _last_places(values: Array) -> Array:
    """The unit of each entry's last printed digit. Trailing zeros are lost, so its column or triangle tells."""
    exponents, counts = _digits(values)
    own, lower = exponents + 1 - counts, np.tri(len(values), k=-1, dtype=bool)
    scientific = np.where(values == 0, -np.inf, exponents + 1 - counts.max(axis=0))
    by_column = np.maximum(own.min(axis=0), scientific)
    by_triangle = np.where(lower, own[lower].min(), own[lower.T].min())
    return np.asarray(10.0 ** np.maximum(by_column, by_triangle))


def _agree(own: Array, other: Array, unit: Array, other_unit: Array) -> Array:
    return np.asarray((unit != other_unit) & (np.abs(own - other) <= (unit + other_unit) / 2 * (1 + 1e-6)))


def _differing_pairs(values: Array, sizes: Array) -> tuple[Array, Array] | None:
    """The pairs that differ by more than round-off; None as soon as it is clear that printing is not the cause."""
    rows, columns = [], []
    for top in range(0, len(values), _TILE):
        for left in range(top, len(values), _TILE):
            tile, mirror = (
                values[top : top + _TILE, left : left + _TILE],
                values[left : left + _TILE, top : top + _TILE].T,
            )
            if np.array_equal(tile, mirror):
                continue
            scale = np.maximum(np.outer(sizes[top : top + _TILE], sizes[left : left + _TILE]), np.abs(tile))
            i, j = np.nonzero(np.abs(tile - mirror) > ROUND_OFF[8] * scale)
            if len(i):
                tried = [side[i[:_PAIRS_TRIED], j[:_PAIRS_TRIED]] for side in (tile, mirror)]
                if not _agree(*tried, *(10.0 ** (power + 1 - count) for power, count in map(_digits, tried))).all():
                    return None
                rows.append(top + i)
                columns.append(left + j)
    return (np.concatenate(rows), np.concatenate(columns)) if rows else None


def with_longer_digits(values: Array) -> Array | None:
    """If rounding in print is all that parts the two sides of a square array, a copy with the longer of each pair.

    None if they agree already, to round-off, or if they really differ.
    """
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.abs(np.nan_to_num(values.diagonal())))
        if (pairs := _differing_pairs(values, sizes)) is None:
            return None
        (i, j), units = pairs, _last_places(values)
        own, other = values[i, j], values[j, i]
        scale = np.maximum(sizes[i] * sizes[j], np.abs(own))
        is_fine = np.maximum(units[i, j], units[j, i]) <= _COARSEST * scale * (1 + 1e-9)
        if not (is_fine & _agree(own, other, units[i, j], units[j, i])).all():
            return None
    settled = values.copy()
    settled[i, j] = settled[j, i] = np.where(units[i, j] < units[j, i], own, other)
    return settled
