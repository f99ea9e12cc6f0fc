"""Buying pairs in rounds, where the row model expects them to be large or is unsure of them."""

from collections.abc import Callable

import numpy as np

from gramsmith._budget.choices import Choices, in_turns
from gramsmith._budget.sample import Sample
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.process import Process
from gramsmith._complete.proxy.rows import Regressors, RowFit, RowModel, conditioned, scale_for
from gramsmith._complete.proxy.tuning import Trial, Tuner
from gramsmith._complete.proxy.views import Proxy
from gramsmith._kernels.calibration import HeldOut
from gramsmith._kernels.evidence import largest_of_rows
from gramsmith._progress import Report
from gramsmith._types import Array

UNIFORM_SHARE, ROUNDS = 0.24, 6
_HELD_ONE_IN, _MOST_HELD = 4, 8000  # of the uniform pairs
_CANDIDATES = 96  # of each row, beyond those that it needs, whose variance is worth computing
_BEHIND = 0.7  # of the median number of pairs; an object with fewer, as one added to a cached run, catches up first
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
        self._n_rounds = 0

    def add_uniform(self, count: int, room: int) -> None:
        """The first `count` uniform pairs, as far as `room` for new ones allows."""
        codes = self._choices.pairs(count)
        codes = codes[: np.searchsorted(np.cumsum(~self._sample.has(codes)), room, side="right")]
        self._sample.add_pairs(codes)
        is_held = (np.arange(len(codes)) % _HELD_ONE_IN == 1) & (np.arange(len(codes)) < _HELD_ONE_IN * _MOST_HELD)
        self._held = codes[is_held]
        self.learn(codes[~is_held])

    def choose(self, count: int) -> Array:
        """A round's pairs, `count` of them new. It refits even if a cache recalls them, so that a rerun ends alike."""
        tuner, n = self._tuner, self._sample.n
        assert tuner is not None
        for _ in range(1 if self._n_rounds else 3):
            tuner.sweep(climb=True)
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
        predictions = trial.predictions()
        return HeldOut(
            trial.i, trial.j, predictions, predictions - self._sample.values(trial.i * self._sample.n + trial.j)
        )

    def predictions(self) -> Array:
        assert self._tuner is not None
        return self._tuner.model().predict_all()

    def finish(self) -> RowModel:
        assert self._tuner is not None
        return self._tuner.finish()

    def learn(self, codes: Array) -> None:
        sample = self._sample
        self._is_modelled.flat[codes] = self._is_modelled.T.flat[codes] = True
        self._held = self._held[~self._is_modelled.flat[self._held]]
        if self._tuner is None:
            scale = scale_for(Observed.from_dense(sample.dense(), None, None), self._scale)
        else:
            scale = self._tuner.trials[0].fit.scale

        def on_scale(codes: Array) -> tuple[Array, Array, Array]:
            is_known = ~np.isnan(values := sample.values(codes))
            i, j = np.divmod(codes[is_known], sample.n)
            return i, j, scale.targets(values[is_known] / scale.unit_of(i, j))

        i, j, targets = on_scale(codes)
        if self._tuner is None:
            known = np.full((sample.n, sample.n), np.nan, np.float32)
            known[i, j] = known[j, i] = targets
            fit = RowFit(Regressors(self._proxy), scale, known)
            self._tuner = Tuner([], self._report)
        else:
            (fit := self._tuner.trials[0].fit).learn(i, j, targets)
        self._tuner.trials = [Trial(fit, *on_scale(self._held))]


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
            expected, misfits = conditioned(process := model.process(rows), means, model.misfit)
            buy(most_promising(process, misfits, expected - typical, is_open, k)[0])
            spent += k
    return np.where(np.isnan(rows), model.predict_rows(rows, means), rows)
