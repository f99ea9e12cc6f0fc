"""When the two sides of a pair differ by more than round-off, and which value stands for both.

The rules take an entry's value and its mirror's as arrays, so they serve whole matrices and lists of entries alike.
"""

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs.arguments import check_choice
from gramsmith._inputs.labels import entry_name
from gramsmith._inputs.tables import ROUND_OFF, row_of_each
from gramsmith._numerics.linalg import is_symmetric
from gramsmith._types import Array, Labels, Sparse

RULES = (None, "mean", "upper", "lower", "max")
ASK_FOR_RULE = 'Pass symmetrize="mean", "upper", "lower" or "max" to say which value to use.'
ASK_FOR_REPAIR = 'Repair it first: nearest_psd(K, symmetrize="mean").'  # where there is no such option


def object_sizes(diagonal: Array, i: Array, j: Array, own: Array, other: Array) -> Array:
    """The root of each object's diagonal entry or, where that gives no scale, of its largest entry."""
    scales = np.nan_to_num(np.abs(diagonal))
    if not scales.all():
        largest, sizes = np.zeros(len(scales)), np.fmax(np.abs(own), np.abs(other))
        for ends in (i, j):
            np.fmax.at(largest, np.broadcast_to(ends, sizes.shape).ravel(), sizes.ravel())
        scales = np.where(scales > 0, scales, largest)
    return np.asarray(np.sqrt(scales))


def half_gaps(sizes: Array, i: Array, j: Array, own: Array, other: Array, round_off: float) -> Array:
    """Half of how far two sides differ, which cannot overflow; zero where round-off explains it.

    Each pair is judged on its own objects' `sizes`, so that a large variance cannot hide an error beside a small one.
    """
    gaps = np.abs(own / 2 - other / 2)
    allowed = round_off / 2 * np.maximum(sizes[i] * sizes[j], np.maximum(np.abs(own), np.abs(other)))
    return np.where(gaps > allowed, gaps, 0.0)


def settled(own: Array, other: Array, is_upper: Array | bool, rule: str | None) -> Array:
    """One value for both sides: by default their mean."""
    if rule in ("upper", "lower"):
        return np.where(is_upper == (rule == "upper"), own, other)
    return np.maximum(own, other) if rule == "max" else np.where(own == other, own, own / 2 + other / 2)


def symmetrized(
    values: Array | Sparse,
    name: str,
    labels: Labels = None,
    rule: str | None = None,
    *,
    round_off: float = ROUND_OFF[8],
    remedy: str = ASK_FOR_RULE,
) -> Array | Sparse:
    """An exactly symmetric array or CSR matrix, in which an entry known on one side only takes its mirror."""
    check_choice(rule, "symmetrize", RULES)
    if sparse.issparse(values):
        matrix, mirror = _on_both_sides(values)
        own, other = matrix.data, mirror.data
    elif is_symmetric(values):
        return values
    elif rule is None and (mean := _mean_of_near_sides(values, round_off)) is not None:
        return mean
    else:
        matrix = own = np.where(np.isnan(values), values.T, values)
        other = np.ascontiguousarray(own.T)
    if not ((own < other) | (own > other)).any():
        return matrix
    i, j = np.indices(own.shape, sparse=True) if own is matrix else (row_of_each(matrix.indptr), matrix.indices)
    sides = i, j, own, other
    if rule is None and (gaps := half_gaps(object_sizes(matrix.diagonal(), *sides), *sides, round_off)).any():
        row, column, here, there = (np.broadcast_to(part, gaps.shape).flat[gaps.argmax()] for part in sides)
        raise InputError(
            f"{name} is asymmetric: entry {entry_name(row, column, labels)} is {here:.12g} and entry "
            f"{entry_name(column, row, labels)} is {there:.12g}. {remedy}"
        )
    chosen = settled(own, other, i < j, rule)
    return sparse.csr_array((chosen, j, matrix.indptr), matrix.shape) if sparse.issparse(matrix) else chosen


def _mean_of_near_sides(values: Array, round_off: float) -> Array | None:
    """The usual case, in three passes: no gaps, and sides that differ by round-off even for the smallest object."""
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = values - values.T  # antisymmetric, so its largest entry is its largest in size
        if not gaps.max() <= round_off * np.abs(values.diagonal()).min():
            return None
        mean = np.add(values, values.T, out=gaps)
    return np.divide(mean, 2, out=mean) if np.isfinite(mean).all() else None


def _on_both_sides(matrix: Sparse) -> tuple[Sparse, Sparse]:
    """A matrix and its transpose on the union of their patterns, each taking from the other what it lacks."""
    mirror = matrix.T.tocsr()
    if np.array_equal(matrix.indptr, mirror.indptr) and np.array_equal(matrix.indices, mirror.indices):
        return matrix, mirror

    def like(pattern: Sparse, data: Array) -> Sparse:
        return sparse.csr_array((data, pattern.indices, pattern.indptr), shape=pattern.shape)

    # Adding positions, not values, keeps the stored zeros that a sparse sum would drop.
    union = like(matrix, np.arange(1, matrix.nnz + 1)) + like(mirror, 1j * np.arange(1, mirror.nnz + 1))
    own, other = (part.astype(np.intp) - 1 for part in (union.data.real, union.data.imag))
    first = np.where(own >= 0, matrix.data[own], mirror.data[other])
    return like(union, first), like(union, np.where(other >= 0, mirror.data[other], first))
