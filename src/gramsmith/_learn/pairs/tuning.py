"""Choosing the penalty and alpha on held-out training pairs, along warm-started paths."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from gramsmith._errors import InputError, warn
from gramsmith._learn.pairs import leave_one_out, solvers
from gramsmith._learn.pairs.cells import sample
from gramsmith._learn.pairs.problem import Observations, Penalty, Problem, Stopping
from gramsmith._learn.pairs.solvers.factored import gradient_spectral_norm
from gramsmith._learn.pairs.splits import fold_limit, split_pairs
from gramsmith._numerics.linalg import norm
from gramsmith._progress import Report
from gramsmith._schema import stored
from gramsmith._types import Array

_FOLDS = 5
_ENOUGH_HELD_OUT = 30_000  # further folds would not change the choice
_ROUNDS = {"both_new": 2}  # one round holds out only a fifth of the pairs there
# Held-out losses settle long before the objective does.
_ROUGH = Stopping(gap=1e-2, decrease=3e-4, max_iter=200, rough=True)
_LONGEST_PATH = 24
_OVERFIT = 1.01  # a held-out loss this far above the best ends a path
_STALE = 1e-3  # and so do two steps that gain less than this share
_AS_GOOD = 1.002  # losses this close differ by chance, and the stronger penalty is then safer and faster
_GRID = 4  # points that the chosen alpha may take between two of the path's, so that round-off does not move it


@stored("name", "alpha", "loss")
@dataclass(frozen=True)
class HeldOutLoss:
    """The mean held-out loss of `alpha` times the named penalty."""

    name: str
    alpha: float
    loss: float


class _Fold:
    def __init__(self, whole: Problem, training: Observations, test: Observations) -> None:
        self.problem, self.test = Problem(whole.X.kernel, whole.Y.kernel, training), test
        self.share = float(training.loss.weights.sum() / whole.loss.weights.sum())
        self.warm_start: Array | None = None

    def held_out_loss(self, penalty: Penalty) -> float:
        # The trace penalty must outweigh the gradient's noise, which grows as the root of the sample.
        scaled = Penalty(penalty.frobenius, penalty.trace * self.share**0.5, penalty.rank)
        minimiser = solvers.solve(self.problem, scaled, _ROUGH, self.warm_start)
        self.warm_start = minimiser.warm_start
        left, right = self.problem.X.embed(minimiser.left), self.problem.Y.embed(minimiser.right)
        return self.test.loss.value(sample(left, right, self.test.rows, self.test.columns) + minimiser.intercept)


def tune(
    problem: Problem, penalties: dict[str, Penalty], alpha: float | None, setting: str, rng: Generator, report: Report
) -> tuple[HeldOutLoss, list[HeldOutLoss]]:
    """The best multiple of one of `penalties`, or the best of them at a given `alpha`; and everything tried."""
    limit, things = fold_limit(problem.observed.rows, problem.observed.columns, setting)
    is_ridge_path = alpha is None and all(unit.is_ridge for unit in penalties.values())
    if is_ridge_path and limit > 1 and (exact := leave_one_out.closed_form(problem, setting)):
        ((name, unit),), total = penalties.items(), float(problem.loss.weights.sum())
        path = _walk(problem, name, unit, lambda penalty: exact(penalty.frobenius) / total, _LONGEST_PATH, report)
        return _choose(path), path

    if limit < 2 or not (folds := _make_folds(problem, setting, min(_FOLDS, limit), rng)):
        raise InputError(
            f"The labelled pairs ({limit} {things}) leave nothing to hold out for the setting {setting!r}, so the "
            "model cannot be tuned. Name a penalty and an alpha, or tune for another setting."
        )
    held_out = sum(float(fold.test.loss.weights.sum()) for fold in folds)

    def mean_loss(penalty: Penalty) -> float:
        return sum(fold.held_out_loss(penalty) for fold in folds) / held_out

    paths, length = [], _LONGEST_PATH
    if not _can_judge(folds):
        length = 1
        warn(
            f"One class is so rare that none of its pairs can be held out for the setting {setting!r}, so the "
            '"auto" choices are cautious, not tuned. Name a penalty and an alpha, or tune for another setting.'
        )
    for name, unit in penalties.items():
        for fold in folds:
            fold.warm_start = None
        if alpha is None:
            paths.append(_walk(problem, name, unit, mean_loss, length, report))
        else:
            paths.append([HeldOutLoss(name, alpha, mean_loss(unit.times(alpha)))])
    return min(map(_choose, paths), key=lambda tried: tried.loss), [tried for path in paths for tried in path]


def _make_folds(problem: Problem, setting: str, n_splits: int, rng: Generator) -> list[_Fold]:
    observed, folds = problem.observed, list[_Fold]()
    for _ in range(_ROUNDS.get(setting, 1)):
        for train, test in split_pairs(observed.rows, observed.columns, setting, n_splits, rng):
            if sum(len(fold.test) for fold in folds) >= _ENOUGH_HELD_OUT and _can_judge(folds):
                return folds
            if train.any() and test.any() and (training := observed.subset(train)).loss.has_minimum:
                folds.append(_Fold(problem, training, observed.subset(test)))
    return folds


def _can_judge(folds: Sequence[_Fold]) -> bool:
    """Held-out pairs of one class alone would reward ever more confidence."""
    losses = [fold.test.loss for fold in folds]
    return replace(losses[0], y=np.concatenate([loss.y for loss in losses])).has_minimum


def _walk(
    problem: Problem, name: str, unit: Penalty, loss_of: Callable[[Penalty], float], length: int, report: Report
) -> list[HeldOutLoss]:
    """Lower alpha from where the model is nearly constant until the held-out loss rises or stops falling."""
    at_zero = problem.loss.at(np.zeros(len(problem.cells)))
    X, Y = problem.X.curvatures, problem.Y.curvatures
    # A flat stretch ends the path only below `typical`: above it, weak directions have not had their turn.
    # The two terms of the elastic penalty have different units, and the stronger one sets the path.
    starts, typical = [], np.inf
    if unit.trace:
        starts.append((gradient_spectral_norm(problem, at_zero.slope) / unit.trace / 2, 2.0))
        typical = norm(at_zero.slope) / max(1, min(len(X), len(Y))) ** 0.5 / unit.trace
    if unit.frobenius:
        strongest = problem.curvature_share(at_zero.curvature) * X.max(initial=0.0) * Y.max(initial=0.0)
        starts.append((strongest / unit.frobenius, 4.0))
        typical = min(typical, float(at_zero.curvature.mean()) / unit.frobenius)
    alpha, ratio = min(starts)
    alpha = 2.0 ** round(math.log2(alpha)) if alpha > 0 else 1.0

    path, best, stale = [], np.inf, 0
    for step in range(length):
        report(f"Tuning the {name} penalty", step, None, f"alpha {alpha:.3g}")
        loss = loss_of(unit.times(alpha))
        path.append(HeldOutLoss(name, alpha, loss))
        stale = 0 if loss < best * (1 - _STALE) else stale + 1
        best = min(best, loss)
        if loss > best * _OVERFIT or (stale >= 2 and alpha <= typical):
            break
        alpha /= ratio
    return path


def _choose(path: Sequence[HeldOutLoss]) -> HeldOutLoss:
    """The largest alpha whose interpolated loss is as good as the least, and that least loss."""
    losses, steps = np.array([tried.loss for tried in path]), np.arange((len(path) - 1) * _GRID + 1) / _GRID
    curve, k = np.interp(steps, np.arange(len(path)), losses), int(np.argmin(losses))
    if 0 < k < len(path) - 1:  # a parabola in the logarithm of alpha finds a bottom that lies between two steps
        (before, best, after), near = losses[k - 1 : k + 2], np.abs(steps - k) < 1
        shift = steps[near] - k
        curve[near] = np.maximum(0, best + (after - before) * shift / 2 + (after + before - 2 * best) * shift**2 / 2)
    step = float(steps[np.argmax(curve <= curve.min() * _AS_GOOD)])
    ratio = path[1].alpha / path[0].alpha if step else 1.0
    return HeldOutLoss(path[0].name, path[0].alpha * ratio**step, float(curve.min()))
