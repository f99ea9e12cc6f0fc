"""The test of whether side data says anything about the kernel, and the form in which it says most."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.views import METRICS, Proxy
from gramsmith._errors import warn
from gramsmith._numerics.linalg import norm
from gramsmith._types import Array

_CONVINCING = 3.0  # standard errors; a shuffled proxy passes about once in 400 times
FEWEST_TO_TEST = 250  # pairs; on fewer, a helpful proxy would often fail
_FEWEST_TO_USE = 4
_CLEARLY_BETTER = 1.03  # times the agreement of plain distance, for another metric to replace it
_SHARED_BY_OBJECT = 0.1  # of the chance agreement: the part that remains, and does not shrink with more pairs
_TESTED_PAIRS, _REFERENCE_OBJECTS, _RUNGS = 20_000, 256, 64
_SQUEEZED = 1.0  # standard deviations that the central 80% of a proxy's values span; a normal variable's span 2.6
_NORMAL_SCORES = np.linspace(-4, 4, 65)


class Assessment(NamedTuple):
    proxy: Proxy
    evidence: float
    n_pairs: int

    @property
    def is_convincing(self) -> bool:
        return self.evidence >= _CONVINCING

    def proxy_or_warning(self) -> Proxy | None:
        if self.is_convincing or (_FEWEST_TO_USE <= self.n_pairs < FEWEST_TO_TEST and self.evidence > 0):
            return self.proxy
        name = "features" if self.proxy.data.matrix is None else "proxy"
        if self.n_pairs < _FEWEST_TO_USE:
            warn(f"{name} is not used, since it takes {_FEWEST_TO_USE} known pairs to relate it to the kernel.")
            return None
        warn(
            f"{name} shows no relation to the kernel on {self.n_pairs:,} known pairs, so it is not used. "
            "Check that its rows are the same objects, in the same order."
        )
        return None


def assess(data: SideData, i: Array, j: Array, values: Array, diagonal: Array | None) -> Assessment:
    """The proxy that agrees best with some known pairs, and the evidence that it does not do so by chance."""
    i, j, values = (part[:: 1 + len(values) // _TESTED_PAIRS] for part in (i, j, values))
    if diagonal is not None and (diagonal > 0).all():
        values = values / np.sqrt(diagonal[i]) / np.sqrt(diagonal[j])
    sign, metric, warp, evidence = 1.0, METRICS[0], None, 0.0
    if data.matrix is not None:
        agreement, evidence = _agreement(plain := Proxy(SideData(data.matrix, None)), i, j, values)
        sign, warp = -1.0 if agreement < 0 else 1.0, _warp(plain, i, j, values)
    if data.features is not None:
        trials = {name: _agreement(Proxy(SideData(None, data.features), metric=name), i, j, values) for name in METRICS}
        metric = max(METRICS, key=lambda name: trials[name][0] / (1.0 if name == METRICS[0] else _CLEARLY_BETTER))
        evidence = max(evidence, trials[metric][1])
    return Assessment(Proxy(data, sign, metric, warp), evidence, len(values))


def _agreement(proxy: Proxy, i: Array, j: Array, values: Array) -> tuple[float, float]:
    """The correlation of a view with the values' ranks; and by how many standard errors it says more than chance.

    For the second, each object's mean is removed: objects recur in the pairs, so their means agree by chance far more
    often than the number of pairs suggests.
    """
    if len(values) < 2:
        return 0.0, 0.0
    view, block, ranks = proxy.at(i, j)[0], _reference_rows(proxy), _centred_ranks(values)
    if not ranks.any() or np.ptp(view) <= 1e-12 * np.abs(view).max():
        return 0.0, 0.0
    ladder = np.sort(np.nanquantile(block[:: 1 + len(block) // _REFERENCE_OBJECTS], np.linspace(0, 1, _RUNGS)))

    def ranked(part: Array) -> Array:
        return np.where(np.isnan(part), np.nan, np.searchsorted(ladder, part) + np.searchsorted(ladder, part, "right"))

    evidence = 0.0
    # Ranks find a weak trend in the bulk whatever the proxy's scale, and the values themselves a few close pairs.
    for own, rows in ((ranked(view), ranked(block)), (view, block)):
        means = np.nanmean(rows, axis=1)
        own = own - means[i] - means[j]
        products = (own - own.mean()) / (np.abs(own).max() or 1.0) * ranks
        evidence = max(evidence, abs(products.sum()) / (norm(products) or 1.0))
    evidence /= np.sqrt(1 + _SHARED_BY_OBJECT * len(values) / proxy.data.n)
    return _correlation(_centred_ranks(view), ranks), float(evidence)


def _centred_ranks(values: Array) -> Array:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[places] / len(values) - 0.5)


def _reference_rows(proxy: Proxy) -> Array:
    """The first view of every object with some evenly spaced ones, and NaN where it meets itself."""
    reference = np.unique(np.linspace(0, proxy.data.n - 1, _REFERENCE_OBJECTS).astype(int))
    block = proxy.views(proxy.data, reference)[0]
    block[reference, np.arange(len(reference))] = np.nan
    return block


def _warp(plain: Proxy, i: Array, j: Array, values: Array) -> Array | None:
    """Normal scores for a proxy whose few extremes hide the rest, as E-values do, unless the kernel's do too."""
    block = _reference_rows(plain)
    knots = np.nanquantile(block, ndtr(_NORMAL_SCORES))
    if len(values) < _FEWEST_TO_USE or not (span := np.ptp(knots)):
        return None
    if np.ptp(np.nanquantile(block, [0.1, 0.9])) / span >= _SQUEEZED * np.nanstd(block / span):
        return None
    knots, places = np.unique(knots, return_inverse=True)
    warp = np.array([knots, np.bincount(places, _NORMAL_SCORES) / np.bincount(places)])
    before, after = (abs(_correlation(proxy.at(i, j)[0], values)) for proxy in (plain, replace(plain, warp=warp)))
    return warp if after > before else None


def _correlation(first: Array, second: Array) -> float:
    first, second = (part - part.mean() for part in (first, second))
    return float((first / (norm(first) or 1.0)) @ (second / (norm(second) or 1.0)))


def telling_pairs(proxy: Proxy, objects: Array, count: int) -> tuple[Array, Array]:
    """Pairs that test a proxy far better than random ones: some `objects` with their nearest or their farthest.

    No object occurs twice, so that one odd object cannot make a useless proxy look right.
    """
    chosen = objects[: min(count, len(objects) // 2)]
    views, is_taken, partners = proxy.views(proxy.data.rows(chosen)), np.zeros(proxy.data.n, bool), []
    is_taken[chosen] = True
    for k in range(len(chosen)):
        row = views[k // 2 % len(views)][k, objects] * (-1) ** k  # in the order of `objects`, which breaks ties
        partners.append(objects[np.argmax(np.where(is_taken[objects], -np.inf, row))])
        is_taken[partners[-1]] = True
    return chosen, np.array(partners, np.intp)
