"""A dense completion with a proxy: the row model, and as much of the factor model as held-out entries ask for."""

from dataclasses import dataclass

import numpy as np

from gramsmith._complete.holdout import Fold, Holdout
from gramsmith._complete.model import Scale
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.rows import Regressors, RowFit, RowModel, scale_for
from gramsmith._complete.proxy.tuning import Trial, Tuner
from gramsmith._complete.proxy.views import Proxy
from gramsmith._complete.selection import Scorer, Tested
from gramsmith._numerics.linalg import inner, norm
from gramsmith._progress import Report
from gramsmith._schema import stored
from gramsmith._types import Array

_ENOUGH_HELD, _MOST_FOLDS = 3000, 3
_FURTHER_FOLDS_COST = 4e8  # a fold costs the cube of each row's entries
_FULLY_KNOWN = 0.5  # of the median number of pairs; with fewer, the factor model has less say about an object


@stored("share", "counts", "enough", rows=RowModel)
@dataclass(frozen=True, eq=False)
class Blend:
    rows: RowModel
    share: float  # of the factor model, between well-known objects
    counts: Array  # of each object's observed pairs
    enough: float

    def mixed(self, by_factors: Array, by_rows: Array, counts: Array, is_linked: Array | bool) -> Array:
        """Rows of objects with these `counts`."""
        own, others = (np.minimum(part / self.enough, 1.0) for part in (counts, self.counts))
        return np.asarray(by_rows + self.share * np.outer(own, others) * is_linked * (by_factors - by_rows))

    def new_rows(self, known: Array, side: SideData) -> Array:
        return self.rows.predict_rows(known, self.rows.prior_means(side))


def fit_blend(
    observed: Observed, proxy: Proxy, scale_name: str, tested: Tested | None, report: Report
) -> tuple[Blend, Tested | None]:
    """`tested` has the factor model's errors, and what comes back those of the blend."""
    regressors, scale, counts = Regressors(proxy), scale_for(observed, scale_name), observed.counts
    folds = [Fold(np.zeros(len(observed.values), bool), np.zeros(0, np.intp))]
    if tested is not None:
        sizes = np.cumsum([len(fold.entries) for fold in tested.holdout.folds])
        affordable = 1 + int(_FURTHER_FOLDS_COST / np.sum(counts.astype(float) ** 3))
        folds = tested.holdout.folds[: min(_MOST_FOLDS, affordable, 1 + int(np.searchsorted(sizes, _ENOUGH_HELD)))]
    tuner = Tuner([_trial(observed, regressors, scale, fold) for fold in folds], report)
    tuner.converge()
    tuner.polish()
    share, enough = 0.0, _FULLY_KNOWN * float(np.median(counts[counts > 0]))
    if tested is not None:
        holdout = Holdout(folds, tested.holdout.gaps_are_random)
        scorer = Scorer(observed, holdout)
        errors = np.concatenate([trial.predictions() for trial in tuner.trials]) - scorer.truth
        say = np.minimum(counts / enough, 1.0)
        step = (tested.errors[: len(errors)] - errors) * np.concatenate([say[i] * say[j] for i, j in scorer.pairs])
        share = _best_share(errors * scorer.emphasis, step * scorer.emphasis)
        tested = tested._replace(holdout=holdout, errors=errors + share * step)
    return Blend(tuner.finish(), share, counts, enough), tested


def _best_share(errors: Array, step: Array) -> float:
    """The share of `step` that leaves the least squared error."""
    size = norm(step)
    return float(np.clip(-inner(step / size, errors / size), 0, 1)) if size else 0.0


def _trial(observed: Observed, regressors: Regressors, scale: Scale, fold: Fold) -> Trial:
    targets = scale.targets(observed.values / scale.unit_of(observed.rows, observed.columns))
    known = np.full((observed.n, observed.n), np.nan, np.float32)
    known[observed.rows, observed.columns] = np.where(fold.hidden, np.nan, targets)
    precision = None if observed.precision is None else observed.scattered(np.maximum(observed.precision, 1e-12))
    fit = RowFit(regressors, scale, known, precision)
    return Trial(fit, observed.rows[fold.entries], observed.columns[fold.entries], targets[fold.entries])
