"""Choosing the penalty and its strengths on held-out training pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from gramsmith._errors import InputError, warn
from gramsmith._learn.pairs import leave_one_out, solvers
from gramsmith._learn.pairs.cells import sample
from gramsmith._learn.pairs.metrics import ranking
from gramsmith._learn.pairs.penalties import Penalty, Trial, Units
from gramsmith._learn.pairs.problem import Observations, Problem, Stopping
from gramsmith._learn.pairs.search import AS_GOOD, Move, Search, path_for
from gramsmith._learn.pairs.splits import NEW_SIDES, fold_limit, split_pairs
from gramsmith._progress import Report
from gramsmith._types import Array

_FOLDS = 5
_ENOUGH_HELD_OUT = 30_000  # further folds would not change the choice
_ROUNDS = {"both_new": 2}  # one round holds out only a fifth of the pairs there
# Held-out losses settle long before the objective does.
_ROUGH = Stopping(gap=1e-2, decrease=3e-4, max_iter=200, rough=True)
_NEAR_TIE = 1.01  # of two penalties' held-out losses
_NEARLY_FULL = 0.75
_SILENCING = 2.0**12  # times the start of a path: an alpha that leaves nothing of W


@dataclass(frozen=True)
class Request:
    """The penalties to weigh, and the strengths that the user gave. The others, which are None, are to be tuned."""

    names: Sequence[str]
    alpha: float | None
    col_alpha: float | None
    biases: bool
    bias_alpha: tuple[float, float] | None
    setting: str

    @property
    def tunes_biases(self) -> bool:
        return self.biases and self.bias_alpha is None


def suits_two_steps(problem: Problem, labels: Array) -> bool:
    """Whether "auto" should pay for trying them: they help on interactions and on full grids, not on sparse ratings."""
    is_full = len(problem.cells) >= _NEARLY_FULL * problem.cells.shape[0] * problem.cells.shape[1]
    is_binary = bool(np.isin(labels, (labels.min(), labels.max())).all())
    return (is_full or is_binary) and not problem.has_private_features


class _Fold:
    def __init__(self, whole: Problem, training: Observations, test: Observations) -> None:
        self.problem, self.test = Problem(whole.kernels, training, folded=whole.folded), test
        self.share = float(training.loss.weights.sum() / whole.loss.weights.sum())
        self._warm_starts: dict[str, Array] = {}

    def predict(self, name: str, penalty: Penalty) -> Array:
        """The held-out scores. With no name, the model is nothing but the biases."""
        problem, test = self.problem, self.test
        if name:
            # The trace penalty must outweigh the gradient's noise, which grows as the root of the sample.
            scaled = replace(penalty, trace=penalty.trace * self.share**0.5)
            minimiser = solvers.solve(problem, scaled, _ROUGH, self._warm_starts.get(name))
            self._warm_starts[name], tangent = minimiser.warm_start, minimiser.tangent
            scores = sample(problem.X.embed(minimiser.left), problem.Y.embed(minimiser.right), test.rows, test.columns)
        else:
            tangent = problem.with_biases(penalty.biases, _ROUGH).loss.at(np.zeros(len(problem.cells)))
            scores = np.zeros(len(test))
        if tangent.biases is not None:
            a, b = problem.object_biases(tangent.biases)
            scores = scores + a[test.rows] + b[test.columns]
        return scores + tangent.intercept


@dataclass
class Tuner:
    """Walks each penalty's path, and then moves the strengths that a path holds still."""

    problem: Problem
    units: Units
    request: Request
    rng: Generator
    report: Report

    def choose(self) -> tuple[Trial, list[Trial]]:
        """The best trial, and everything tried."""
        request = self.request
        if request.alpha is not None and len(request.names) == 1 and not request.tunes_biases:
            return self._trial(request.names[0], request.alpha, request.bias_alpha), []
        bias_alpha = self._biases_alone() if request.tunes_biases else request.bias_alpha
        search, finalists, cautious = Search(self._held_out_loss, self.report), list[Trial](), list[Trial]()
        is_contest = len(request.names) > 1
        for name in request.names:
            start, moves = self._trial(name, request.alpha or 1.0, bias_alpha), self._moves(name)
            # Leave-one-out trains on more pairs than the folds do, so only the folds can compare penalties.
            exact = self._exact(start) if name == "two_step" or not is_contest else None
            own, can_judge = exact or search, bool(exact) or self._can_judge
            if moves:
                path = path_for(self.problem.with_biases(self.units.penalty(start).biases, _ROUGH), self.units, start)
                cautious.append(moves[0].applied(start, _SILENCING * path.start))
                start = own.walk(start, moves[0], path if can_judge else path._replace(length=1))
            # Known objects gain too little from two different ridges to pay for a search on the folds.
            if name == "two_step" and can_judge and (exact or not is_contest or request.setting != "known"):
                start = own.refine(start, moves[1:] or moves)
            search = search if is_contest else own
            finalists.append(start if own is search and not np.isnan(start.loss) else search.measure(start))
        best = self._winner(finalists)
        if request.biases and cautious and (alone := search.measure(cautious[0])).loss <= AS_GOOD * best.loss:
            best = alone  # the kernels add nothing that chance would not explain
        elif request.tunes_biases and self._can_judge:
            best = search.refine(best, [*self._bias_moves(), *self._moves(best.name)[:1]])
        return best, search.tried

    def _winner(self, finalists: list[Trial]) -> Trial:
        """Two steps shrink so unlike the others that their loss alone says little of how they rank new objects."""
        best, *_ = sorted(finalists, key=lambda trial: (trial.name == "two_step", trial.loss))
        rival = finalists[-1]
        if rival is best or rival.name != "two_step" or rival.loss > _NEAR_TIE * best.loss or not self._can_judge:
            return best
        return rival if self._ranking(rival) > self._ranking(best) else best

    def _ranking(self, trial: Trial) -> float:
        """The sum over the folds."""
        penalty = self.units.penalty(trial)
        return float(np.nansum([ranking(fold.test.loss.y, fold.predict(trial.name, penalty)) for fold in self._folds]))

    def _trial(self, name: str, alpha: float, bias_alpha: tuple[float, float] | None) -> Trial:
        if name != "two_step":
            return Trial(name, alpha, bias_alpha=bias_alpha)
        balance = self.units.col / self.units.row if self.request.alpha is None else 1.0
        return Trial(name, alpha, col_alpha=self.request.col_alpha or alpha * balance, bias_alpha=bias_alpha)

    def _moves(self, name: str) -> list[Move]:
        """The path's direction, and then those of its parts."""
        if self.request.alpha is not None:
            return []
        if name != "two_step" or self.request.col_alpha is not None:
            return [Move(alpha=1)]
        return [Move(alpha=1, col_alpha=1), *([] if self.problem.sign else [Move(alpha=1), Move(col_alpha=1)])]

    def _bias_moves(self) -> list[Move]:
        return [Move(row_bias=1, col_bias=1)] if self.problem.sign else [Move(row_bias=1), Move(col_bias=1)]

    def _biases_alone(self) -> tuple[float, float]:
        """The best strengths while W is zero. A new object gets no bias, so its side starts out heavily shrunk."""
        problem, new = self.problem, NEW_SIDES[self.request.setting]
        curvature = self.units.weight * problem.loss.at(np.zeros(len(problem.cells))).curvature
        typical = [float(curvature.sum()) / n for n in problem.cells.shape]
        is_new = [side in new or bool(new and problem.sign) for side in (0, 1)]
        row, col = (
            total if heavy else (total * curvature.mean()) ** 0.5 for total, heavy in zip(typical, is_new, strict=True)
        )
        start = Trial("frobenius", 1.0, bias_alpha=(float(row), float(col)))
        if self._can_judge:
            moves = [move for move, heavy in zip(self._bias_moves(), is_new, strict=False) if not heavy]
            start = Search(lambda trial: self._held_out_loss(trial, alone=True), self.report).refine(
                start, moves, finely=True
            )
        assert start.bias_alpha is not None
        return start.bias_alpha

    def _exact(self, trial: Trial) -> Search | None:
        formula = leave_one_out.closed_form(self.problem, self.units.penalty(trial), self.request.setting)
        if formula is None or self._fold_limit[0] < 2:
            return None
        return Search(lambda trial: formula(self.units.penalty(trial)), self.report)

    def _held_out_loss(self, trial: Trial, *, alone: bool = False) -> float:
        name, penalty = "" if alone else trial.name, self.units.penalty(trial)
        total = sum(fold.test.loss.value(fold.predict(name, penalty)) for fold in self._folds)
        return total / sum(float(fold.test.loss.weights.sum()) for fold in self._folds)

    @cached_property
    def _fold_limit(self) -> tuple[int, str]:
        observed = self.problem.observed
        return fold_limit(observed.rows, observed.columns, self.request.setting, symmetric=bool(observed.sign))

    @cached_property
    def _folds(self) -> list[_Fold]:
        observed, setting, (limit, things) = self.problem.observed, self.request.setting, self._fold_limit
        folds, pairs = list[_Fold](), (observed.rows, observed.columns)
        for _ in range(_ROUNDS.get(setting, 1) if limit > 1 else 0):
            for train, test in split_pairs(
                *pairs, setting, min(_FOLDS, limit), self.rng, symmetric=bool(observed.sign)
            ):
                if sum(len(fold.test) for fold in folds) >= _ENOUGH_HELD_OUT and _has_both_classes(folds):
                    return folds
                if train.any() and test.any() and (training := observed.subset(train)).loss.has_minimum:
                    folds.append(_Fold(self.problem, training, observed.subset(test)))
        if not folds:
            raise InputError(
                f"The labelled pairs ({limit} {things}) leave nothing to hold out for the setting {setting!r}, so the "
                f"model cannot be tuned. {self._remedy}"
            )
        return folds

    @cached_property
    def _can_judge(self) -> bool:
        if not (can_judge := _has_both_classes(self._folds)):
            warn(
                f"One class is so rare that none of its pairs can be held out for the setting "
                f'{self.request.setting!r}, so the "auto" choices are cautious, not tuned. {self._remedy}'
            )
        return can_judge

    @property
    def _remedy(self) -> str:
        strengths = ", an alpha and a bias_alpha" if self.request.biases else " and an alpha"
        return f"Name a penalty{strengths}, or tune for another setting."


def _has_both_classes(folds: Sequence[_Fold]) -> bool:
    """Held-out pairs of one class alone would reward ever more confidence."""
    losses = [fold.test.loss for fold in folds]
    return replace(losses[0], y=np.concatenate([loss.y for loss in losses])).has_minimum
