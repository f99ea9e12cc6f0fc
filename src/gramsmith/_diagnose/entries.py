"""What single entries and their pattern reveal. All of it works on a list of pairs, so a sparse matrix stays sparse."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gramsmith._inputs.symmetry import half_gaps, object_sizes, settled
from gramsmith._inputs.tables import row_of_each
from gramsmith._types import Array, Sparse

# An entry may pass the root of its two diagonal entries by this many round-offs before it is called impossible.
_MINOR_SLACK = 16
# Gaps lie in blocks if the objects share so few patterns: a kind of row for every this many objects.
_OBJECTS_PER_PATTERN = 2.5
_MAX_PATTERNS = 20
# Gaps are concentrated if this share of the objects takes part in this share of them.
_FEW_OBJECTS, _MOST_GAPS = 0.1, 0.9
# Beyond this ratio between diagonal entries, an unweighted repair spoils the correlations of the small ones.
_UNLIKE_VARIANCES = 100.0
# A diagonal within this many round-offs of 1, or of 0, is taken for it.
_DIAGONAL_SLACK = 8


@dataclass(frozen=True)
class KnownPairs:
    """The diagonal, and each pair i < j that is known on at least one side. NaN marks an unknown side."""

    diagonal: Array
    i: Array
    j: Array
    upper: Array
    lower: Array

    @classmethod
    def of_dense(cls, values: Array) -> "KnownPairs":
        known = ~np.isnan(values)
        listed = np.triu(known | known.T, 1)
        i, j = (positions.astype(np.int32) for positions in np.nonzero(listed))
        return cls(values.diagonal().copy(), i, j, values[listed], values.T[listed])

    @classmethod
    def of_stored(cls, matrix: Sparse) -> "KnownPairs":
        n, rows, columns, values = matrix.shape[0], row_of_each(matrix.indptr), matrix.indices, matrix.data
        diagonal = np.full(n, np.nan)
        diagonal[rows[rows == columns]] = values[rows == columns]
        keep = (rows != columns) & ~np.isnan(values)
        rows, columns, values = rows[keep], columns[keep], values[keep]
        codes = np.minimum(rows, columns).astype(np.int64) * n + np.maximum(rows, columns)
        codes, pair = np.unique(codes, return_inverse=True)
        sides = np.full((2, len(codes)), np.nan)
        sides[(rows > columns).astype(np.intp), pair] = values
        return cls(diagonal, (codes // n).astype(np.int32), (codes % n).astype(np.int32), sides[0], sides[1])

    @property
    def n(self) -> int:
        return len(self.diagonal)

    def matrix(self, values: Array, objects: Array | None = None) -> Array:
        """The symmetric matrix with one of `values` for each pair, of all the objects or of some."""
        i, j, diagonal = self.i, self.j, self.diagonal
        if objects is not None:
            place = np.full(self.n, -1, np.int32)
            place[objects] = np.arange(len(objects))
            kept = (place[i] >= 0) & (place[j] >= 0)
            i, j, values, diagonal = place[i[kept]], place[j[kept]], values[kept], diagonal[objects]
        S = np.full((len(diagonal), len(diagonal)), np.nan)
        S[i, j] = S[j, i] = values
        np.fill_diagonal(S, diagonal)
        return S


@dataclass(frozen=True)
class Asymmetry:
    n_pairs: int  # that differ by more than round-off
    n_one_sided: int
    largest: float
    worst: tuple[int, int, float, float] | None  # i, j, the upper value, the lower value
    only_triangle: str | None  # "upper" or "lower", if the other triangle holds nothing but zeros


def examine_asymmetry(pairs: KnownPairs, round_off: float) -> Asymmetry:
    n_one_sided = int(np.count_nonzero(np.isnan(pairs.upper) | np.isnan(pairs.lower)))
    differs = np.flatnonzero((pairs.upper > pairs.lower) | (pairs.upper < pairs.lower))
    if not differs.size:
        return Asymmetry(0, n_one_sided, 0.0, None, None)
    i, j, upper, lower = (part[differs] for part in (pairs.i, pairs.j, pairs.upper, pairs.lower))
    sizes = object_sizes(pairs.diagonal, pairs.i, pairs.j, pairs.upper, pairs.lower)
    gaps, largest = half_gaps(sizes, i, j, upper, lower, round_off), 2 * float(np.abs(upper / 2 - lower / 2).max())
    if not gaps.any():
        return Asymmetry(0, n_one_sided, largest, None, None)
    k = int(np.argmax(gaps))
    empty = [not np.nan_to_num(side).any() for side in (pairs.lower, pairs.upper)]
    triangle = "upper" if empty[0] else "lower" if empty[1] else None
    return Asymmetry(
        int(np.count_nonzero(gaps)), n_one_sided, largest, (int(i[k]), int(j[k]), upper[k], lower[k]), triangle
    )


def symmetric_values(pairs: KnownPairs, rule: str | None) -> Array:
    """One value for each pair: the mean of its sides, unless `rule` names a triangle."""
    upper = np.where(np.isnan(pairs.upper), pairs.lower, pairs.upper)
    lower = np.where(np.isnan(pairs.lower), pairs.upper, pairs.lower)
    return settled(upper, lower, True, rule)


@dataclass(frozen=True)
class Gaps:
    n_pairs: int  # unknown on both sides, off the diagonal
    n_all_pairs: int
    diagonal: Array  # the objects whose diagonal entry is unknown
    isolated: Array  # the objects with no known partner
    n_groups: int  # of two or more objects, between which nothing is known
    fewest_partners: int
    median_partners: int
    pattern: str  # "none", "band", "objects", "blocks" or "scattered"
    bandwidth: int
    crowded: Array  # for "objects", the few that most gaps belong to
    kinds: Array  # for each object, a number that it shares with those that have the same gaps


def examine_gaps(pairs: KnownPairs) -> Gaps:
    n, nobody = pairs.n, np.zeros(0, np.intp)
    n_all = n * (n - 1) // 2
    n_gaps, diagonal = n_all - len(pairs.i), np.flatnonzero(np.isnan(pairs.diagonal))
    if not n_gaps:
        return Gaps(0, n_all, diagonal, nobody, 1, n - 1, n - 1, "none", n - 1, nobody, np.zeros(n, np.intp))
    from scipy.sparse.csgraph import connected_components

    partners = np.bincount(pairs.i, minlength=n) + np.bincount(pairs.j, minlength=n)
    graph = sparse.coo_array((np.ones(len(pairs.i), bool), (pairs.i, pairs.j)), shape=(n, n))
    isolated = np.flatnonzero(partners == 0)
    n_groups = int(connected_components(graph, directed=False)[0]) - len(isolated)
    bandwidth = int((pairs.j - pairs.i).max(initial=0))
    kinds, crowded = _kinds_of_row(pairs), _crowded_objects(pairs, partners, n_gaps)
    if bandwidth and n_gaps > 1 and len(pairs.i) == bandwidth * n - bandwidth * (bandwidth + 1) // 2:
        pattern = "band"
    elif crowded.size:
        pattern = "objects"
    elif n_gaps > 3 and kinds.max() < min(_MAX_PATTERNS, n / _OBJECTS_PER_PATTERN):
        pattern = "blocks"
    else:
        pattern = "scattered"
    fewest, median = int(partners.min()), int(np.median(partners))
    return Gaps(n_gaps, n_all, diagonal, isolated, n_groups, fewest, median, pattern, bandwidth, crowded, kinds)


def _kinds_of_row(pairs: KnownPairs) -> Array:
    # Sums of random whole numbers stand for sets of partners. They stay below 2^53, so their order does not matter.
    marks = np.random.default_rng(0).integers(1, 2**53 // pairs.n, pairs.n).astype(float)
    sums = marks + np.bincount(pairs.i, marks[pairs.j], pairs.n) + np.bincount(pairs.j, marks[pairs.i], pairs.n)
    return np.unique(sums, return_inverse=True)[1]


def _crowded_objects(pairs: KnownPairs, partners: Array, n_gaps: int) -> Array:
    """The few objects that take part in nearly every gap, if there are such."""
    gaps = pairs.n - 1 - partners
    few = np.flatnonzero(gaps > gaps.max() / 2)
    if gaps.max() < 3 or len(few) > max(1, _FEW_OBJECTS * pairs.n):
        return few[:0]
    is_few = np.isin(np.arange(pairs.n), few)
    known_within = int(np.count_nonzero(is_few[pairs.i] & is_few[pairs.j]))
    touched = gaps[few].sum() - (len(few) * (len(few) - 1) // 2 - known_within)
    return few[np.argsort(-gaps[few], kind="stable")] if touched >= _MOST_GAPS * n_gaps else few[:0]


@dataclass(frozen=True)
class Diagonal:
    """The objects whose diagonal entry is remarkable, and what the diagonal says about the kind of matrix."""

    values: Array
    negative: Array
    zero: Array
    off_unit: Array
    unlike: bool
    unit_where_known: bool

    @classmethod
    def of(cls, diagonal: Array, epsilon: float) -> "Diagonal":
        slack = _DIAGONAL_SLACK * epsilon
        top = float(np.fmax.reduce(diagonal, initial=0.0))
        zero = (diagonal <= 0) & (diagonal >= -slack * top)
        off_unit = np.abs(diagonal - 1) > slack
        return cls(
            values=diagonal,
            negative=np.flatnonzero((diagonal < 0) & ~zero),
            zero=np.flatnonzero(zero),
            off_unit=np.flatnonzero(off_unit),
            unlike=bool((diagonal > 0).all() and top / _UNLIKE_VARIANCES > diagonal.min()),
            unit_where_known=not off_unit.any() and top > 0,
        )


@dataclass(frozen=True)
class ImpossibleEntries:
    """Entries above the root of the product of their diagonal entries: correlations beyond 1."""

    n_pairs: int
    worst: tuple[int, int, float, float]  # i, j, the value, its limit


def find_impossible(pairs: KnownPairs, values: Array, precision: float) -> ImpossibleEntries | None:
    root = np.sqrt(np.where(pairs.diagonal >= 0, pairs.diagonal, np.nan))
    limit = root[pairs.i] * root[pairs.j]
    beyond = np.flatnonzero(np.abs(values) / (1 + _MINOR_SLACK * precision) > limit)
    if not beyond.size:
        return None
    k = beyond[np.argmin(limit[beyond] / np.abs(values[beyond]))]
    return ImpossibleEntries(len(beyond), (int(pairs.i[k]), int(pairs.j[k]), float(values[k]), float(limit[k])))
