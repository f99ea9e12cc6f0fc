"""A thin completion with a proxy: each object's row of the factor is drawn towards what the proxy predicts for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramsmith._complete.holdout import Holdout
from gramsmith._complete.model import FactorModel
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.views import Proxy
from gramsmith._complete.selection import Scorer, Tested
from gramsmith._numerics.linalg import cholesky, cholesky_solve, eigh, gram, matmul, row_squares
from gramsmith._progress import Report
from gramsmith._schema import stored
from gramsmith._types import Array

_LANDMARKS, _MOST_LENDERS = 400, 20_000
_LITTLE_KNOWN = 0.25  # of the median number of pairs
_RIDGES = np.geomspace(1e-9, 1, 10)  # of the largest eigenvalue
_LEAST_VARIANCE = 1e-4  # of the largest in the factor, so that observed entries can always correct the proxy
_ROUNDS = 4
_ROWS_AT_A_TIME = 10_000


@stored("landmarks", "centre", "units", "weights", "mean", "precision", proxy=Proxy)
@dataclass(frozen=True, eq=False)
class FactorPrior:
    """A Gaussian prior of a factor row, whose mean is a regression on the proxy's values with some landmarks."""

    proxy: Proxy
    landmarks: Array
    centre: Array
    units: Array
    weights: Array
    mean: Array
    precision: Array  # times the entries' noise

    def means(self, side: SideData, positions: Array | None = None) -> Array:
        """`positions` are the objects' own among the kernel's, unless they are new."""
        parts = []
        for start in range(0, side.n, _ROWS_AT_A_TIME):
            span = slice(start, start + _ROWS_AT_A_TIME)
            views = _views(self.proxy, side.rows(span), self.landmarks, None if positions is None else positions[span])
            design = np.hstack(views)
            parts.append(self.mean + matmul((design - self.centre) / self.units, self.weights))
        return np.concatenate(parts)

    def row(self, mean: Array, others: Array, targets: Array, weights: Array | None = None) -> Array:
        """Given its entries with objects whose rows are `others`."""
        others, left = others.astype(np.float64), targets - matmul(others, mean)
        if weights is not None:
            others, left = others * weights[:, None], left * weights
        root = cholesky(gram(others.T) + self.precision)
        return mean if root is None else mean + cholesky_solve(root, matmul(others.T, left))


def _views(proxy: Proxy, side: SideData, landmarks: Array, positions: Array | None) -> list[Array]:
    """A proxy's diagonal is not used, so a landmark is as like itself as it is like its nearest other."""
    views = proxy.views(side, landmarks)
    if positions is not None:
        rows, columns = np.nonzero(positions[:, None] == landmarks)
        for view in views:
            view[rows, columns] = view[rows].min(axis=1)
            view[rows, columns] = view[rows].max(axis=1)
    return views


class _Refit:
    def __init__(self, observed: Observed, proxy: Proxy, hidden: Array | None, noise: float) -> None:
        self._observed, self._proxy, self._noise = observed, proxy, noise
        self._kept = np.ones(len(observed.values), bool) if hidden is None else ~hidden
        counts = observed.counts
        self.is_little_known = counts < _LITTLE_KNOWN * np.median(counts[counts > 0])
        lenders = np.flatnonzero(~self.is_little_known)
        self._lenders = lenders[:: 1 + len(lenders) // _MOST_LENDERS]
        self._landmarks = self._lenders[:: 1 + len(self._lenders) // _LANDMARKS]

    @cached_property
    def _design(self) -> tuple[Array, Array, Array, Array, Array]:
        views = _views(self._proxy, self._proxy.data.rows(self._lenders), self._landmarks, self._lenders)
        units = np.repeat([view.std() or 1.0 for view in views], len(self._landmarks))
        design = np.hstack(views)
        centre = design.mean(axis=0)
        design = (design - centre) / units
        values, vectors = eigh(gram(design.T))
        return centre, units, matmul(design, vectors), np.maximum(values, 0.0), vectors

    def prior(self, model: FactorModel) -> FactorPrior:
        """The ridge and the covariance come from leaving each object out."""
        centre, units, design, values, vectors = self._design
        rows = model.factor[self._lenders].astype(np.float64)
        mean, scale = rows.mean(axis=0), row_squares(rows.T).max(initial=0.0) / len(rows) or 1.0
        products, trials = matmul(design.T, rows - mean), []
        for ridge in _RIDGES * (values[-1] or 1.0):
            weights = products / (values + ridge)[:, None]
            leverage = matmul(design**2, 1 / (values + ridge))
            covariance = gram(((rows - mean - matmul(design, weights)) / (1 - leverage)[:, None]).T) / len(rows)
            trials.append((covariance.trace(), weights, covariance))
        _, weights, covariance = min(trials, key=lambda trial: trial[0])
        variances, axes = eigh(covariance)
        precision = gram(axes * np.sqrt(self._noise / np.maximum(variances, _LEAST_VARIANCE * scale)))
        return FactorPrior(self._proxy, self._landmarks, centre, units, matmul(vectors, weights), mean, precision)

    def improved(self, model: FactorModel, objects: Array) -> FactorModel:
        observed, prior, factor = self._observed, self.prior(model), model.factor.copy()
        targets = model.scale.targets(observed.values / model.scale.unit_of(observed.rows, observed.columns))
        for i, mean in zip(objects, prior.means(self._proxy.data.rows(objects), objects), strict=True):
            own = observed.starts[i] + np.flatnonzero(self._kept[observed.starts[i] : observed.starts[i + 1]])
            weights = None if observed.precision is None else np.sqrt(observed.precision[own])
            factor[i] = prior.row(mean, factor[observed.columns[own]], targets[own], weights)
        return replace(model, factor=factor)


def refit_with_proxy(
    observed: Observed, proxy: Proxy, model: FactorModel, tested: Tested | None, report: Report
) -> tuple[FactorModel, FactorPrior, Tested | None]:
    """Every row is refitted for as many rounds as help on a fold, and those of little-known objects in any case."""
    everyone, rounds, noise = np.arange(observed.n), 0, 1.0
    if tested is not None:
        holdout = Holdout(tested.holdout.folds[:1], tested.holdout.gaps_are_random)
        scorer, trial = Scorer(observed, holdout), tested.first_model
        errors = scorer.errors([trial])
        noise = float(np.mean((errors / model.scale.unit_of(*scorer.pairs[0]) / model.feature_unit**2) ** 2)) + 1e-12
        refit = _Refit(observed, proxy, holdout.folds[0].hidden, noise)
        while rounds < _ROUNDS:
            report("Fitting the factor to the proxy", rounds, None, "rounds")
            trial = refit.improved(trial, everyone)
            if scorer.score(found := scorer.errors([trial])) >= 0.99 * scorer.score(errors):
                break
            rounds, errors, tested = rounds + 1, found, Tested(holdout, found, trial)
    refit = _Refit(observed, proxy, None, noise)
    for objects in [everyone] * rounds or [np.flatnonzero(refit.is_little_known)] * refit.is_little_known.any():
        model = refit.improved(model, objects)
    # The prior serves new objects, of which nobody knows how outsized they are, so it must predict that too.
    units = 1.0 if model.scale.units is None else model.scale.units[:, None]
    return model, refit.prior(replace(model, factor=model.factor * units)), tested
