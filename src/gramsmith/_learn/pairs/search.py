"""Searches among the strengths of one penalty: down a warm-started path, or along each strength in turn."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gramsmith._learn.pairs.designs import Design
from gramsmith._learn.pairs.penalties import Spectral, Trial, Units
from gramsmith._learn.pairs.problem import Problem
from gramsmith._learn.pairs.solvers.factored import gradient_spectral_norm
from gramsmith._numerics.linalg import norm, svd
from gramsmith._progress import Report
from gramsmith._types import Array

_LONGEST_PATH = 24
_OVERFIT = 1.01  # a held-out loss this far above the best ends a path
_STALE = 1e-3  # and so do two steps that gain less than this share
AS_GOOD = 1.002  # losses this close differ by chance, and the stronger penalty is then safer and faster
_GRID = 4  # points that the chosen alpha may take between two of the path's, so that round-off does not move it
_STRIDES, _FINE_STRIDES = (4.0, 2.0), (4.0, 2.0, 2**0.5, 2**0.25)
_WORTH_A_MOVE = 2e-4  # a smaller share of the loss is within the error of a rough fit
_EXPONENTS = 600  # of two: the user's penalty has unknown units


class Move(NamedTuple):
    """Which strengths a step multiplies."""

    alpha: int = 0
    col_alpha: int = 0
    row_bias: int = 0
    col_bias: int = 0

    def applied(self, trial: Trial, factor: float) -> Trial:
        alpha, col_alpha, row_bias, col_bias = (factor**power for power in self)
        biases = trial.bias_alpha and (trial.bias_alpha[0] * row_bias, trial.bias_alpha[1] * col_bias)
        return Trial(trial.name, trial.alpha * alpha, np.nan, trial.col_alpha and trial.col_alpha * col_alpha, biases)


class Path(NamedTuple):
    """Values of alpha. A flat stretch ends it only below `typical`: above, weak directions have not had their turn."""

    start: float  # where the model is nearly constant
    ratio: float
    typical: float
    length: int = _LONGEST_PATH


@dataclass
class Search:
    """Measures trials, each once, and remembers them."""

    loss_of: Callable[[Trial], float]
    report: Report
    tried: list[Trial] = field(default_factory=list)

    def measure(self, trial: Trial) -> Trial:
        for earlier in self.tried:
            if replace(earlier, loss=0.0) == replace(trial, loss=0.0):
                return earlier
        self.report(f"Tuning the {trial.name} penalty", len(self.tried), None, f"alpha {trial.alpha:.3g}")
        self.tried.append(replace(trial, loss=self.loss_of(trial)))
        return self.tried[-1]

    def walk(self, unit: Trial, move: Move, path: Path) -> Trial:
        """Lower alpha until the held-out loss rises or stops falling, and choose a value along the way."""
        losses, best, stale = list[float](), np.inf, 0
        for step in range(path.length):
            trial = self.measure(move.applied(unit, path.start / path.ratio**step))
            losses.append(trial.loss)
            stale = 0 if trial.loss < best * (1 - _STALE) else stale + 1
            best = min(best, trial.loss)
            if trial.loss > best * _OVERFIT or (stale >= 2 and trial.alpha <= path.typical):
                break
        place, least = _earliest_good(np.array(losses))
        return replace(move.applied(unit, path.start / path.ratio**place), loss=least)

    def refine(self, start: Trial, moves: Sequence[Move], *, finely: bool = False) -> Trial:
        """Follow each move for as long as it pays, in long strides and then in short ones."""
        best = self.measure(start) if moves else start
        for stride in _FINE_STRIDES if finely else _STRIDES:
            k = idle = 0
            while idle < len(moves):
                before = best
                for factor in (stride, 1 / stride):
                    for _ in range(_LONGEST_PATH):
                        trial = self.measure(moves[k % len(moves)].applied(best, factor))
                        if not trial.loss < best.loss * (1 - _WORTH_A_MOVE ** (1 + finely / 2)):
                            break
                        best = trial
                k, idle = k + 1, idle + 1 if best is before else 1
        return best


def path_for(problem: Problem, units: Units, unit: Trial) -> Path:
    """The path of a penalty, given as a trial whose alpha is 1."""
    penalty, at_zero = units.penalty(unit), problem.loss.at(np.zeros(len(problem.cells)))
    X, Y = problem.X.curvatures, problem.Y.curvatures
    strongest = problem.curvature_share(at_zero.curvature) * X.max(initial=0.0) * Y.max(initial=0.0)
    noise, curvature = norm(at_zero.slope) / max(1, min(len(X), len(Y))) ** 0.5, float(at_zero.curvature.mean())
    paths = []  # the two terms of the elastic penalty have different units, and the stronger one sets the path
    if penalty.two_step:
        paths.append(Path(strongest**0.5 / penalty.two_step[0], 4.0, curvature**0.5 / penalty.two_step[0]))
    elif penalty.frobenius:
        paths.append(Path(strongest / penalty.frobenius, 4.0, curvature / penalty.frobenius))
    if penalty.trace:
        paths.append(
            Path(gradient_spectral_norm(problem, at_zero.slope) / penalty.trace / 2, 2.0, noise / penalty.trace)
        )
    if penalty.spectral:
        steepness = svd(Design(problem).adjoint(at_zero.slope))[1]
        weak = steepness * (noise / (steepness.max(initial=0.0) or 1.0))
        start, typical = _halving(penalty.spectral, steepness, strongest), _halving(penalty.spectral, weak, curvature)
        paths.append(Path(start, 2.0, typical, 2 * _LONGEST_PATH))
    path = min(paths)
    start = 2.0 ** round(math.log2(path.start)) if path.start > 0 else 1.0
    return path._replace(start=start, typical=min(one.typical for one in paths))


def _halving(penalty: Spectral, steepness: Array, curvature: float) -> float:
    """The alpha at which the penalty halves a gradient step from zero, or 1 if there is none."""
    if not steepness.any():
        return 1.0
    s, low, high = steepness / curvature, -_EXPONENTS, _EXPONENTS
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if penalty.prox(s, 2.0**middle / curvature).max() <= s[0] / 2 else (middle, high)
    return 2.0**high if low > -_EXPONENTS and high < _EXPONENTS else 1.0


def _earliest_good(losses: Array) -> tuple[float, float]:
    """The first place on a path whose interpolated loss is as good as the least, and that least loss."""
    steps = np.arange((len(losses) - 1) * _GRID + 1) / _GRID
    curve, k = np.interp(steps, np.arange(len(losses)), losses), int(np.argmin(losses))
    if 0 < k < len(losses) - 1:  # a parabola in the logarithm of alpha finds a bottom that lies between two steps
        (before, best, after), near = losses[k - 1 : k + 2], np.abs(steps - k) < 1
        shift = steps[near] - k
        curve[near] = np.maximum(0, best + (after - before) * shift / 2 + (after + before - 2 * best) * shift**2 / 2)
    return float(steps[np.argmax(curve <= curve.min() * AS_GOOD)]), float(curve.min())
