"""What the eigenvalues reveal: whether a matrix is valid, whether rounding explains why not, and who is at fault.

Verdicts are reached on the correlation scale, where a large variance cannot hide a fault among small ones.
"""

from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from gramsmith._diagnose.dependence import Relation, find_relations
from gramsmith._numerics.linalg import EPS, cholesky, cholesky_inverse, eigh, eigvalsh, matmul, norm, row_squares
from gramsmith._types import Array

# Round-offs that forming an entry may take, as in a sum of products followed by an exponential.
_ROUND_OFFS = 8
_SINGLE = float(np.finfo(np.float32).eps)
# Values with at least this many significant digits were not rounded for print.
_FULL_DIGITS = 14
_SINGLE_DIGITS = 7
# So many values of 8 or 9 digits are not each the shortest spelling of a float32 by chance.
_SINGLE_WITNESSES = 4
# Beyond this condition number a solve loses half of its digits.
ILL_CONDITIONED = 1e8
_SAMPLED_VALUES = 2000
# Steps coarser than this share of the diagonal are the user's own choices, such as 0.3 and 0.5, not rounding.
_COARSEST_STEP = 0.0101
# Independent errors, uniform within a step h, have norm h sqrt(k / 3) on a subspace of k dimensions. One step more
# allows for chance at small k.
_NOISE_NORM = 3**-0.5
# Eigenvalues this small beside the largest are what a long or ill-conditioned computation leaves.
_ACCUMULATED = 1e-10
_HUGE = 1e100  # stands for a correlation that overflows
_MAX_LEFT_OUT = 3
_BLOCK_SEARCHES = 12
_PROBED_COLUMNS = 16


@dataclass(frozen=True)
class Precision:
    """How finely the entries are given."""

    epsilon: float
    decimals: int | None = None  # set if they were rounded to so many decimal places
    digits: int | None = None  # set if they were rounded to so many significant digits

    @property
    def working(self) -> float:
        """The round-off that a valid matrix may show. Half precision is too coarse to be forgiven."""
        return min(self.epsilon, _SINGLE)

    def steps(self, A: Array) -> Array:
        """The spacing of the grid that each entry lies on."""
        steps = np.full_like(A, 0.0 if self.decimals is None else 10.0**-self.decimals)
        if self.digits is not None:
            leading = np.floor(np.log10(np.abs(A), out=np.full_like(A, -np.inf), where=A != 0))
            steps = 10.0 ** (leading + 1 - self.digits)
        if (A.diagonal() == 1).all():  # ones by definition, not by rounding
            np.fill_diagonal(steps, 0)
        return steps


def detect_precision(values: Array, declared_epsilon: float) -> Precision:
    """Read the precision off the values, since a file or a cast to float64 forgets it."""
    sample = values[:: max(1, len(values) // (50 * _SAMPLED_VALUES))]
    sample = np.unique(sample[(sample != 0) & ~np.isnan(sample)])
    sample = sample[:: max(1, len(sample) // _SAMPLED_VALUES)]
    if not sample.size:
        return Precision(declared_epsilon)
    with np.errstate(over="ignore"):
        single = sample.astype(np.float32)
    as_printed = single if declared_epsilon > EPS else sample
    # Through a fixed number of digits, so that 7% read as 0.07000000000000001 has one.
    texts = map(str, as_printed) if declared_epsilon > EPS else (f"{value:.{_FULL_DIGITS}g}" for value in sample)
    written = [Decimal(text).normalize().as_tuple() for text in texts]
    each_digits, each_decimals = [len(w.digits) for w in written], [max(0, -int(w.exponent)) for w in written]
    digits, decimals = max(each_digits), max(each_decimals)
    spelled_from_single = sum(count > _SINGLE_DIGITS for count in each_digits) >= _SINGLE_WITNESSES and all(
        float(str(short)) == value for short, value in zip(single, sample, strict=True)
    )
    if spelled_from_single or ((single == sample).all() and digits >= _FULL_DIGITS):
        return Precision(max(declared_epsilon, _SINGLE))
    if digits >= (_SINGLE_DIGITS if declared_epsilon > EPS else _FULL_DIGITS):
        return Precision(declared_epsilon)
    # Of the two ways to round, the one that was used is the one whose limit more values reach.
    if each_decimals.count(decimals) >= each_digits.count(digits):
        return Precision(declared_epsilon, decimals=decimals)
    return Precision(declared_epsilon, digits=digits)


@dataclass(frozen=True)
class Definiteness:
    verdict: str  # "definite", "singular", "rounding" or "indefinite"
    eigenvalues: Array  # ascending, in the user's units
    scaled: Array  # the same on the correlation scale
    rank: int
    n_negative: int
    cholesky: bool
    printed_rounding: bool = False  # for "rounding": whether the cause is the digits given, or arithmetic
    blame: Array = field(default_factory=lambda: np.zeros(0))  # each object's share of the negative part
    any_one_of: tuple[int, ...] = ()  # leaving out one of these leaves a valid matrix
    all_of: tuple[int, ...] = ()  # leaving out all of these does
    relations: list[Relation] = field(default_factory=list)  # among the variables of a nearly singular matrix


def _scales(A: Array, epsilon: float) -> Array:
    """The square roots that put A on the correlation scale."""
    diagonal, largest = A.diagonal(), np.abs(A).max(axis=1)
    top = float(largest.max()) or 1.0
    # A row of pure round-off, as centring leaves for an object at the mean, must not be magnified.
    fallback = np.where(largest > _ROUND_OFFS * epsilon * top, largest, top)
    return np.asarray(np.sqrt(np.where(diagonal > 0, diagonal, fallback)))


def _rescaled(A: Array, root: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.clip(A / root / root[:, None], -_HUGE, _HUGE))


def _round_off(C: Array, eigenvalues: Array, epsilon: float) -> float:
    """How far from zero an eigenvalue that is truly zero may be found."""
    stored = epsilon / 2 * norm(C)  # a bound
    formed = _ROUND_OFFS * epsilon * np.sqrt(row_squares(C).max())  # errors of independent signs
    decomposed = (np.sqrt(len(C)) + _ROUND_OFFS) * EPS * np.abs(eigenvalues).max()
    return float(stored + formed + decomposed)


def examine_definiteness(A: Array, precision: Precision) -> Definiteness:
    """Judge a complete symmetric matrix."""
    root = _scales(A, precision.working)
    C = _rescaled(A, root)
    factor = cholesky(C)
    scaled, vectors = (eigvalsh(C), None) if factor is not None else eigh(C)
    tolerance = _round_off(C, scaled, precision.working)
    uniform = bool((root == root[0]).all())
    with np.errstate(over="ignore"):
        eigenvalues = scaled * root[0] ** 2 if uniform else eigvalsh(A)
    n_negative, rank = int((scaled < -tolerance).sum()), int((np.abs(scaled) > tolerance).sum())
    if vectors is None or not n_negative:
        definite = factor is not None and scaled[0] > tolerance
        rank = len(A) if definite else min(rank, len(A) - 1)
        if factor is not None and definite and not uniform:
            # With unlike variances the least eigenvalue is lost in round-off, but is the largest of the inverse.
            inverse = _rescaled(cholesky_inverse(factor), root / root.min())
            eigenvalues[0] = root.min() ** 2 / eigvalsh(inverse)[-1]
            eigenvalues = np.maximum(eigenvalues, eigenvalues[0])
        noise = max(tolerance, scaled[-1] / ILL_CONDITIONED, _printed_step(A, root, precision) * definite)
        relations = find_relations(C, root, scaled, noise)
        verdict = "definite" if definite else "singular"
        return Definiteness(verdict, eigenvalues, scaled, rank, 0, factor is not None, relations=relations)

    negative = vectors[:, :n_negative]
    blame = matmul(negative**2, -scaled[:n_negative])
    blame /= blame.sum()
    printed = _rounding_explains(scaled, negative, _rescaled(precision.steps(A), root))
    if printed or -scaled[0] <= max(_ACCUMULATED, _ROUND_OFFS * precision.epsilon) * norm(C):
        relations = find_relations(C, root, scaled, max(-2 * scaled[0], _printed_step(A, root, precision) * printed))
        return Definiteness("rounding", eigenvalues, scaled, rank, n_negative, False, printed, relations=relations)
    any_one_of = _sole_culprits(scaled, vectors) if n_negative == 1 and rank == len(A) else ()
    all_of = () if any_one_of else _few_culprits(C, blame, n_negative, tolerance)
    return Definiteness("indefinite", eigenvalues, scaled, rank, n_negative, False, False, blame, any_one_of, all_of)


def _printed_step(A: Array, root: Array, precision: Precision) -> float:
    """The coarsest step of rounding for print, on the correlation scale."""
    if precision.decimals is None and precision.digits is None:
        return 0.0
    step = float(_rescaled(precision.steps(A), root).max())
    return step if step <= _COARSEST_STEP else 0.0


def _rounding_explains(eigenvalues: Array, negative: Array, steps: Array) -> bool:
    """Whether rounding a valid matrix to these steps can give such eigenvalues, and would be likely to."""
    step = float(np.sqrt((steps**2).mean(axis=1).max()))
    if not 0 < step <= _COARSEST_STEP:
        return False
    sizes = np.abs(negative)
    worst_case = np.einsum("ik,ik->k", sizes, matmul(steps, sizes)) / 2
    near_zero = np.count_nonzero(eigenvalues < step * np.sqrt(len(steps)))
    likely = step * (_NOISE_NORM * np.sqrt(near_zero) + 1)
    return bool((-eigenvalues[: negative.shape[1]] <= np.minimum(worst_case, likely)).all())


def _sole_culprits(eigenvalues: Array, vectors: Array) -> tuple[int, ...]:
    # With one negative eigenvalue, the minor without object i is definite exactly when its determinant is positive,
    # which is when the inverse is negative at (i, i).
    inverse_diagonal = matmul(vectors**2, 1 / eigenvalues)
    clear = np.sqrt(EPS) * matmul(vectors**2, 1 / np.abs(eigenvalues))
    culprits = np.flatnonzero(inverse_diagonal < -clear)
    return tuple(map(int, culprits)) if len(vectors) > 1 else ()


def _few_culprits(C: Array, blame: Array, n_negative: int, tolerance: float) -> tuple[int, ...]:
    order = np.argsort(-blame, kind="stable")
    # Leaving out one object removes at most one negative eigenvalue.
    for count in range(n_negative, min(_MAX_LEFT_OUT, len(C) - 2) + 1):
        if cholesky(C[np.ix_(order[count:], order[count:])], shift=tolerance) is not None:
            return tuple(sorted(map(int, order[:count])))
    return ()


def find_invalid_block(A: Array, kinds: Array, precision: Precision) -> tuple[Array, Definiteness] | None:
    """Search a matrix with gaps for objects whose pairs are all known and already contradict each other."""
    known = ~np.isnan(A)
    partners = np.where(known.diagonal(), known.sum(axis=1), 0)
    order = np.argsort(-partners, kind="stable")[: np.count_nonzero(partners)]
    starts = order[np.sort(np.unique(kinds[order], return_index=True)[1])][:_BLOCK_SEARCHES]
    tried, found = set(), None
    for start in starts:
        members, candidates = [start], order[known[start, order] & (order != start)]
        while candidates.size:
            members.append(candidates[0])
            candidates = candidates[1:][known[candidates[0], candidates[1:]]]
        block = np.sort(members)
        if block.tobytes() in tried:
            continue
        tried.add(block.tobytes())
        finding = examine_definiteness(A[np.ix_(block, block)], precision)
        if finding.verdict == "indefinite":
            return block, finding
        if finding.verdict == "rounding" and found is None:
            found = block, finding
    return found


def find_duplicates(A: Array, epsilon: float) -> tuple[list[list[int]], list[list[int]]]:
    """Groups of objects with equal rows, and groups whose rows are unequal multiples of each other."""
    diagonal = A.diagonal()
    usable = np.flatnonzero(diagonal > 0)
    C = _rescaled(A[np.ix_(usable, usable)], np.sqrt(diagonal[usable]))
    tolerance = 2 * _ROUND_OFFS * epsilon
    perfect = np.triu(np.abs(np.abs(C) - 1) <= tolerance, 1)
    probes = np.linspace(0, len(C) - 1, min(len(C), _PROBED_COLUMNS)).astype(np.intp)
    free = np.ones(len(C), dtype=bool)
    equal, multiples = [], []
    for first in np.flatnonzero(perfect.any(axis=1)):
        others = np.flatnonzero(perfect[first] & free) if free[first] else probes[:0]
        for columns in (probes, np.arange(len(C))):
            rows = C[np.ix_(others, columns)] * np.sign(C[others, first])[:, None]
            others = others[~(np.abs(rows - C[first, columns]) > tolerance).any(axis=1)]
        if not others.size:
            continue
        free[others] = False
        group = np.append(first, others)
        same_size = np.abs(diagonal[usable[group]] - diagonal[usable[first]]) <= tolerance * diagonal[usable[first]]
        same = same_size & (C[first, group] > 0)
        if same.sum() > 1:
            equal.append(usable[group[same]].tolist())
        if not same.all():
            multiples.append(usable[group].tolist())
    return equal, multiples
