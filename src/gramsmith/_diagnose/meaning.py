"""What the entries are, when the diagonal cannot say: it is absent, zero, or holds something else.

Repairing such a matrix as it stands would bend good entries to fit a diagonal that was never theirs. Where the entries
could be of two kinds, both are named and the user is asked.
"""

from dataclasses import dataclass

import numpy as np

from gramsmith._diagnose.entries import Diagonal, KnownPairs
from gramsmith._numerics.linalg import inner, matmul
from gramsmith._types import Array

NOUNS = {
    "correlation": "correlation matrix",
    "covariance": "covariance matrix",
    "kernel": "kernel",
    "distance": "distance matrix",
}
_LARGEST_CORRELATION = 1 + 1e-6
_CORRELATION_SIZED = 0.05  # of correlations, some are at least this large
# A diagonal is not the entries' own if they overshoot what it allows by this factor, and in this share of the pairs.
_OVERSHOOT, _MANY_PAIRS = 1.5, 0.2
_NEAR_ONE = 2  # a diagonal within this factor of 1 may be that of correlations
_CONVINCING = 3.0  # standard deviations
_CENTRING_ROUNDS = 10


@dataclass(frozen=True)
class Meaning:
    kind: str
    fault: str | None = None  # of the whole diagonal: "absent", "zero" or "foreign"
    rival: str | None = None  # what the entries could be as well


def interpret(
    pairs: KnownPairs, values: Array, diagonal: Diagonal, sample: Array, expected: str | None, *, certain: bool
) -> Meaning | None:
    """What the entries seem to be, or None if they can be taken as they stand.

    `values` has one for each pair, and `sample` is the symmetric matrix of some of the objects. The `expected` kind
    is the user's, or, if `certain`, one that the file's format defines.
    """
    known = ~np.isnan(pairs.diagonal)
    hollow = "absent" if not known.any() else "zero" if len(diagonal.zero) == known.sum() else None
    if expected == "distance":
        return Meaning("distance", hollow or ("foreign" if (pairs.diagonal[known] != 0).any() else "zero"))
    if not values.any():
        return None
    largest, positive = float(np.abs(values).max()), bool(values.min() >= 0)
    bounded = largest <= _LARGEST_CORRELATION
    if expected in ("covariance", "kernel"):
        return Meaning(expected, hollow) if hollow else None
    far_from_one = (pairs.diagonal < 1 / _NEAR_ONE) | (pairs.diagonal > _NEAR_ONE)
    if expected == "correlation" and (bounded or not hollow):
        if hollow or (certain and bounded and diagonal.off_unit.size > pairs.n / 2):
            return Meaning("correlation", hollow or "foreign")
        if far_from_one.mean() <= 0.5 or diagonal.negative.size:
            return None
        if (_overshoots(pairs, values) > _OVERSHOOT).any():
            return Meaning("correlation", "foreign") if bounded else None
        return Meaning("covariance", rival="correlation")
    if positive and (hollow or _is_least_in_its_row(pairs, values)):
        return _distances_or_not(hollow or "foreign", _likeness(sample), bounded)
    if hollow:
        if bounded and largest < _CORRELATION_SIZED:
            return Meaning("covariance", hollow, "correlation")
        return Meaning("correlation" if bounded else "kernel", hollow)
    if bounded and largest >= _CORRELATION_SIZED and pairs.n > 2 and not diagonal.negative.size:
        return _standard_errors(pairs, values)
    return None


def _distances_or_not(fault: str, likeness: float, bounded: bool) -> Meaning:
    similar = "correlation" if bounded else "kernel"
    if likeness > _CONVINCING:
        return Meaning(similar, fault)
    if likeness < -_CONVINCING or (fault != "absent" and not bounded):
        return Meaning("distance", fault)
    # Distances are written with their zeros more often than similarities are.
    leans_to_distance = likeness < (-1 if fault == "absent" else _CONVINCING)
    return Meaning("distance", fault, similar) if leans_to_distance else Meaning(similar, fault, "distance")


def _likeness(sample: Array) -> float:
    """How many standard deviations speak for similarities (positive) or distances (negative).

    Take away what each object adds to all of its entries. If two objects are alike, they then differ from a third in
    the same direction, so the product around a triangle has the sign of an alike pair's entry.
    """
    known = ~np.isnan(sample) & ~np.eye(len(sample), dtype=bool)
    R = np.where(known, sample, 0.0)
    if not (size := np.abs(R).max()):
        return 0.0
    R, counts = R / size, np.maximum(known.sum(axis=1), 1)
    for _ in range(_CENTRING_ROUNDS):
        effects = R.sum(axis=1) / counts / 2
        R -= known * (effects + effects[:, None])
    spread = 6 * inner(matmul(R**2, R**2), R**2)
    return inner(matmul(R, R), R) / float(np.sqrt(spread)) if spread > 0 and len(R) > 3 else 0.0


def _is_least_in_its_row(pairs: KnownPairs, values: Array) -> bool:
    """Whether each object is less like itself than like nearly every other."""
    own = pairs.diagonal
    return bool(pairs.n > 2 and (own >= 0).all() and np.mean(np.maximum(own[pairs.i], own[pairs.j]) < values) > 0.9)


def _overshoots(pairs: KnownPairs, values: Array) -> Array:
    """The size of each entry as a correlation, were the diagonal to hold variances."""
    root = np.sqrt(np.where(pairs.diagonal > 0, pairs.diagonal, np.nan))
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(values) / root[pairs.i] / root[pairs.j])


def _standard_errors(pairs: KnownPairs, values: Array) -> Meaning | None:
    overshoots = _overshoots(pairs, values)
    if not (overshoots > _OVERSHOOT).any() or np.mean(pairs.diagonal == 1) >= 0.5:
        return None
    beyond = overshoots > 1
    if beyond.mean() < _MANY_PAIRS:
        return None
    # One mistyped variance would explain it too, if every such entry lies in one row.
    in_one_row = np.bincount(np.append(pairs.i[beyond], pairs.j[beyond])).max() == beyond.sum()
    return Meaning("correlation", "foreign", "covariance" if in_one_row else None)
