"""Rows with gaps, arranged so that what a Gaussian model expects of them costs few and large products.

The columns come longest history first, and are cut into stages of about equal length of history. A row reaches to the
end of the last stage in which it has a value. What lies beyond is its tail, which is never filled in row by row. The
gaps before that are its holes. Series that start late leave long tails and few holes.

A model is a lower triangular W that makes W z white. Its leading block is the model of the leading columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import gram, matmul
from gramsmith._types import Array

_STAGE_SHARE = 0.75  # a stage's columns have this share of the rows of its first, so EM has little to fill in it
_GOING_ON = 0.95  # if more of the rows go on to the next stage, the two are merged
_MOST_STACKED = 32  # holes in a row, beyond which one LAPACK call a pattern beats a stacked inverse
_STACK_ENTRIES = 2**18


class _Patterns(NamedTuple):
    """Rows that have equally many holes."""

    holes: Array  # a line for each distinct pattern
    rows: Array
    pattern_of_row: Array


class Tier:
    """The rows that reach to the end of one stage, which has the columns from `start` to `stop`."""

    def __init__(self, rows: Array, start: int, stop: int) -> None:
        gaps = np.isnan(rows[:, :stop])
        self.start, self.stop, self.n_rows = start, stop, len(rows)
        self._holed = np.flatnonzero(gaps.any(axis=0))
        whole = ~gaps.any(axis=1)
        self._rows = np.where(gaps, 0.0, rows[:, :stop])[~whole]
        self._known_moments = gram(rows[whole, :stop].T) + gram(self._rows.T)
        self._patterns = list(_patterns_of(gaps[~whole][:, self._holed]))

    @property
    def has_holes(self) -> bool:
        return bool(self._patterns)

    def moments(self, W: Array) -> Array:
        """The sum of z z' over these rows, as the model expects it given their known values. Not to be written to."""
        if not self.has_holes:
            return self._known_moments
        holed, (filled, doubt) = self._holed, self._fillings(W)
        cross, moments = matmul(self._rows.T, filled), self._known_moments.copy()
        moments[:, holed] += cross
        moments[holed] += cross.T
        moments[np.ix_(holed, holed)] += gram(filled.T) + doubt
        return moments

    def deviance(self, W: Array) -> float:
        """Minus twice the log-likelihood of the known values, without its term in 2 pi."""
        own, P = W[: self.stop, : self.stop], self._precision(W)[self._holed]
        total = linalg.inner(matmul(own, self.moments(W)), own) - 2 * self.n_rows * np.log(own.diagonal()).sum()
        for holes, _, which in self._patterns:  # each hole's own variance has added 1 to the trace above
            total += (np.linalg.slogdet(P[holes[:, :, None], holes[:, None, :]])[1][which] - holes.shape[1]).sum()
        return float(total)

    def filled_rows(self, W: Array) -> Array:
        """The rows that have holes, with the expected values in them."""
        rows = self._rows.copy()
        rows[:, self._holed] += self._fillings(W)[0]
        return rows

    def _fillings(self, W: Array) -> tuple[Array, Array]:
        precision = self._precision(W)
        return _conditionals(precision[self._holed], -matmul(self._rows, precision), self._patterns)

    def _precision(self, W: Array) -> Array:
        """The columns of the model's inverse covariance in which there are holes."""
        return matmul(W[: self.stop, : self.stop].T, W[: self.stop, self._holed])


def _patterns_of(gaps: Array) -> Iterator[_Patterns]:
    counts, packed = gaps.sum(axis=1), np.ascontiguousarray(np.packbits(gaps, axis=1))
    for count in np.unique(counts):
        rows = np.flatnonzero(counts == count)
        _, first, which = np.unique(packed[rows].view(f"V{packed.shape[1]}").ravel(), True, True)
        holes, size = np.nonzero(gaps[rows[first]])[1].reshape(-1, count), max(_STACK_ENTRIES // count**2, 1)
        for start in range(0, len(holes), size):
            part = which // size == start // size
            yield _Patterns(holes[start : start + size], rows[part], which[part] - start)


def _conditionals(P: Array, pulls: Array, patterns: list[_Patterns]) -> tuple[Array, Array]:
    """The mean of each row's holes h, which is inv(P[h, h]) pulls[h]; and the sum of their covariances inv(P[h, h])."""
    filled, doubt = np.zeros_like(pulls), np.zeros(P.size)
    for holes, rows, which in patterns:
        if holes.shape[1] <= _MOST_STACKED:
            places, cells = holes[:, :, None] * len(P) + holes[:, None, :], (rows[:, None], holes[which])
            inverses = np.linalg.inv(P.take(places))
            filled[cells] = np.einsum("rij,rj->ri", inverses[which], pulls[cells])
            np.add.at(doubt, places.ravel(), (inverses * np.bincount(which)[:, None, None]).ravel())
            continue
        for k, h in enumerate(holes):
            places, cells = h[:, None] * len(P) + h, (rows[which == k, None], h)
            inverse = linalg.cholesky_inverse(_factor(P.take(places)))
            filled[cells] = matmul(pulls[cells], inverse)
            np.add.at(doubt, places.ravel(), inverse.ravel() * len(cells[0]))
    return filled, doubt.reshape(P.shape)


def _factor(S: Array) -> Array:
    L = linalg.cholesky(S)
    assert L is not None, "the prior and the floor keep every matrix here far from singular"
    return L


def whitening(S: Array, start: int = 0) -> Array:
    """The model with second moments S, or its rows from `start` on."""
    return linalg.solve_triangular(_factor(S), np.eye(len(S), len(S) - start, -start), transpose=True).T


def tiers_of(Z: Array) -> list[Tier]:
    """The rows of Z by their reach, the shortest first."""
    known = ~np.isnan(Z)
    counts, stops = known.sum(axis=0), [0]
    while stops[-1] < len(counts):
        alike = counts[stops[-1] :] >= _STAGE_SHARE * counts[stops[-1]]
        stops.append(len(counts) if alike.all() else stops[-1] + int(np.argmin(alike)))
    stage = np.searchsorted(stops, len(counts) - np.argmax(known[:, ::-1], axis=1))
    tiers, start, first = [], 0, 1
    for k, stop in enumerate(stops[1:], 1):
        if stop == len(counts) or np.count_nonzero(stage > k) < _GOING_ON * np.count_nonzero(stage >= first):
            tiers.append(Tier(Z[(stage >= first) & (stage <= k)], start, stop))
            start, first = stop, k + 1
    return tiers


def expected_moments(tiers: list[Tier], W: Array) -> Array:
    """The sum of z z' over whole rows, tails included, as the model expects it given their known values."""
    total, n_rows = np.zeros_like(W), 0
    for tier in tiers:
        before, own = slice(tier.start), slice(tier.start, tier.stop)
        if n_rows:  # the shorter rows go on by the regression of this stage on the earlier ones
            noise = linalg.solve_triangular(W[own, own], np.eye(tier.stop - tier.start))
            slopes = -matmul(noise, W[own, before])
            total[own, before] = matmul(slopes, total[before, before])
            total[before, own] = total[own, before].T
            total[own, own] = matmul(total[own, before], slopes.T) + n_rows * gram(noise)
        total[: tier.stop, : tier.stop] += tier.moments(W)
        n_rows += tier.n_rows
    return total


def refitted(tiers: list[Tier], W: Array, prior_rows: float) -> Array:
    """A step of EM that fills only the holes: each stage is regressed on the earlier ones, in the rows that reach it.

    The prior is so many further rows of uncorrelated values. Without holes, one step is exact.
    """
    total, n_rows, better = prior_rows * np.eye(len(W)), prior_rows, np.zeros_like(W)
    for tier in reversed(tiers):
        total, n_rows = total[: tier.stop, : tier.stop] + tier.moments(W), n_rows + tier.n_rows
        better[tier.start : tier.stop, : tier.stop] = whitening(total, tier.start) * np.sqrt(n_rows)
    return better
