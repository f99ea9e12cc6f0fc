"""Buying pairs in rounds, where the row model expects them to be large or is unsure of them."""

from collections.abc import Callable

import numpy as np

from gramsmith._budget.choices import Choices, in_turns
from gramsmith._budget.sample import Sample
from gramsmith._complete.model import Scale, suits_log_scale
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.process import Process
from gramsmith._complete.proxy.rows import Regressors, RowFit, RowModel, conditioned, scale_for
from gramsmith._complete.proxy.tuning import Trial, Tuner
from gramsmith._complete.proxy.views import Proxy
from gramsmith._errors import warn
from gramsmith._kernels.calibration import FEWEST_HELD, HeldOut
from gramsmith._kernels.evidence import largest_of_rows
from gramsmith._numerics.linalg import norm
from gramsmith._progress import Report
from gramsmith._types import Array

UNIFORM_SHARE, ROUNDS = 0.24, 6
_HELD_ONE_IN, _MOST_HELD = 4, 8000  # of the uniform pairs
_CANDIDATES = 96  # of each row, beyond those that it needs, whose variance is worth computing
_BEHIND = 0.7  # of the median number of pairs; an object with fewer, as one added to a cached run, catches up first
_CLEARLY_LESS = 0.85  # of the held-out error
_NEW_ROW_ROUNDS, _NEW_ROW_SPREAD = 5, 0.15


def most_promising(process: Process, misfits: Array, expected: Array, is_open: Array, k: int) -> tuple[Array, Array]:
    """Each row's k best open columns by mean plus standard deviation, best first; and which of them are open."""
    expected = np.where(is_open, expected, -np.inf)
    spread = np.sqrt(misfits)[:, None]
    # What the row's entries leave of a column's variance is dear to find, so its prior variance makes a shortlist.
    hope = expected + 0.3 * spread * np.sqrt(process.covariance.diagonal())
    candidates = largest_of_rows(hope, min(expected.shape[1], k + _CANDIDATES))[0]
    scores = np.take_along_axis(expected, candidates, 1) + spread * np.sqrt(process.variances(candidates))
    places, best = largest_of_rows(scores, min(k, scores.shape[1]))
    return np.take_along_axis(candidates, places, 1), np.isfinite(best)


class Buyer:
    """Holds some uniform pairs back from the model. One that the model asks for joins it at no cost, so that the rest
    stay a fair sample of the pairs that were not bought."""

    def __init__(self, sample: Sample, choices: Choices, proxy: Proxy, scale: str, report: Report) -> None:
        self._sample, self._choices, self._proxy, self._scale, self._report = sample, choices, proxy, scale, report
        self._is_modelled = np.eye(sample.n, dtype=bool)  # or asked for and failed
        self._held = np.zeros(0, np.int64)
        self._tuner: Tuner | None = None
        self._n_rounds, self._may_try_log = 0, False

    def add_uniform(self, count: int, room: int) -> None:
        """The first `count` uniform pairs, as far as `room` for new ones allows."""
        codes = self._choices.pairs(count)
        codes = codes[: np.searchsorted(np.cumsum(~self._sample.has(codes)), room, side="right")]
        self._sample.add_pairs(codes)
        is_held = (np.arange(len(codes)) % _HELD_ONE_IN == 1) & (np.arange(len(codes)) < _HELD_ONE_IN * _MOST_HELD)
        self._held = codes[is_held]
        self.learn(np.append(codes[~is_held], self._sample.aimed))

    def choose(self, count: int) -> Array:
        """A round's pairs, `count` of them new. It refits even if a cache recalls them, so that a rerun ends alike."""
        tuner, n = self._tuner, self._sample.n
        assert tuner is not None
        for _ in range(1 if self._n_rounds else 3):
            tuner.sweep(climb=True)
        if self._n_rounds == ROUNDS // 2:
            tuner = self._tuner = self._better_scale(tuner)
        (sweep,) = tuner.sweep(climb=False)
        self._n_rounds += 1

        def ranked(recalled: Array, wanted: int) -> Array:
            filled, is_open = tuner.trials[0].fit.filled, ~self._is_modelled
            is_open.flat[recalled] = is_open.T.flat[recalled] = False
            counts = n - is_open.sum(axis=1)
            behind = np.maximum(_BEHIND * np.median(counts) - counts, 0).astype(int)
            k = 3 * wanted // n + 3 + behind.max()
            columns, is_valid = most_promising(sweep.process, sweep.misfits, filled - filled.mean(axis=0), is_open, k)
            return in_turns(columns, is_valid, behind, self._choices.turn_order(self._n_rounds))

        return self._choices.adaptive(count, self._sample.has, lambda codes: self._is_modelled.flat[codes], ranked)

    def held_out(self, *, polished: bool) -> HeldOut:
        assert self._tuner is not None
        self._tuner.sweep(climb=True)
        if polished:
            self._tuner.sweep(climb=False)
            self._tuner.polish()
        (trial,) = self._tuner.trials
        return HeldOut(trial.i, trial.j, trial.predictions(), self._errors(trial))

    def predictions(self) -> Array:
        assert self._tuner is not None
        return self._tuner.model().predict_all()

    def finish(self) -> RowModel:
        assert self._tuner is not None
        return self._tuner.finish()

    def learn(self, codes: Array) -> None:
        self._is_modelled.flat[codes] = self._is_modelled.T.flat[codes] = True
        self._held = self._held[~self._is_modelled.flat[self._held]]
        if self._tuner is None:
            self._tuner = self._started(Regressors(self._proxy), self._scale)
        else:
            fit = self._tuner.trials[0].fit
            fit.learn(*self._on_scale(codes, fit.scale))
            self._tuner.trials = [Trial(fit, *self._on_scale(self._held, fit.scale))]

    def _started(self, regressors: Regressors, name: str) -> Tuner:
        n, observed = self._sample.n, Observed.from_dense(self._sample.dense(), None, None)
        self._may_try_log = self._scale == "auto" and suits_log_scale(observed)
        if name == "log" and not suits_log_scale(
            observed
        ):  # calls are paid for, so a result is worth more than an error
            warn('The linear scale is used instead: scale="log" needs mostly positive entries.')
            name = "linear"
        scale, known = scale_for(observed, name), np.full((n, n), np.nan, np.float32)
        i, j, targets = self._on_scale(np.flatnonzero(np.triu(self._is_modelled, 1)), scale)
        known[i, j] = known[j, i] = targets
        return Tuner([Trial(RowFit(regressors, scale, known), *self._on_scale(self._held, scale))], self._report)

    def _on_scale(self, codes: Array, scale: Scale) -> tuple[Array, Array, Array]:
        is_known = ~np.isnan(values := self._sample.values(codes))
        i, j = np.divmod(codes[is_known], self._sample.n)
        return i, j, scale.targets(values[is_known] / scale.unit_of(i, j))

    def _errors(self, trial: Trial) -> Array:
        return np.asarray(trial.predictions() - self._sample.values(trial.i * self._sample.n + trial.j))

    def _better_scale(self, tuner: Tuner) -> Tuner:
        """A wide Gaussian kernel is hardly skewed, and yet far simpler on the log scale."""
        (trial,) = tuner.trials
        if not self._may_try_log or trial.fit.scale.name == "log" or len(trial.i) < FEWEST_HELD:
            return tuner
        rival = self._started(trial.fit.regressors, "log")
        rival.converge()
        return rival if norm(self._errors(rival.trials[0])) < _CLEARLY_LESS * norm(self._errors(trial)) else tuner


def bought_rows(model: RowModel, means: Array, calls: int, evaluate: Callable[[Array, Array], Array]) -> Array:
    """The whole rows of new objects with these prior means, from so many calls each. No row depends on another."""
    count, n = means.shape
    rows, is_open = np.full((count, n), np.nan), np.ones((count, n), bool)
    typical = model.filled.mean(axis=0)

    def buy(columns: Array) -> None:
        i, j = np.repeat(np.arange(count), columns.shape[1]), columns.ravel()
        rows[i, j], is_open[i, j] = evaluate(i, j), False

    spent = int(_NEW_ROW_SPREAD * calls)
    buy(np.tile((np.arange(spent) + 0.5) * n // max(1, spent), (count, 1)).astype(np.intp))
    for left in range(_NEW_ROW_ROUNDS, 0, -1):
        if k := -(-(calls - spent) // left):
            expected, misfits = conditioned(process := model.process(rows, means)[0], means, model.misfit)
            buy(most_promising(process, misfits, expected - typical, is_open, k)[0])
            spent += k
    return np.where(np.isnan(rows), model.predict_rows(rows, means), rows)
