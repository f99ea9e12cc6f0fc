"""From a valid matrix on a grid of decimals to a nearer one, by single steps that keep it definite.

Rounding needs a raised floor, and most of that room is left over afterwards. The search spends it: it lowers
1/2 ||W o (X - A)||^2 - mu logdet X over the grid while mu falls, so that a step may also buy room for better ones.
With P the inverse, a step s on the pair (i, j) multiplies the determinant by (1 + s P_ij)^2 - s^2 P_ii P_jj.
"""

from dataclasses import dataclass

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._types import Array

_LEVELS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64, 1e-6)  # of mu; the last is a plain descent
_WORK = 3e6  # entries times rounds, with a round's overhead as 1000 entries: a fraction of a second
_LEAST_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class _Point:
    X: Array
    factor: Array
    loss: float  # half the squared distance

    def value(self, mu: float) -> float:
        return self.loss - 2 * mu * float(np.log(self.factor.diagonal()).sum())


def nearer_on_grid(problem: Problem, X: Array, decimals: int, floors: Array, bound: float, control: Control) -> Array:
    """The nearest matrix found that stays definite when `floors` leaves its diagonal. None is nearer than `bound`."""
    unit = problem.distance(X)  # so that no square overflows

    def point_at(X: Array) -> _Point | None:
        factor = linalg.cholesky(X, shift=-floors)
        return None if factor is None else _Point(X, factor, (problem.distance(X) / unit) ** 2 / 2)

    if (start := point_at(X)) is None:
        return X
    best = point = start
    rows, columns = np.triu_indices(problem.n)
    lower, upper = (side[rows, columns] for side in problem.box.dense())
    i, j, lower, upper = (part[lower < upper] for part in (rows, columns, lower, upper))
    stiffness, target = np.where(i == j, 0.5, 1.0) * (problem.weights[i, j] / unit) ** 2, problem.target[i, j]
    grid = 10.0**-decimals

    def steps_from(point: _Point, mu: float) -> tuple[Array, Array]:
        """Each entry's neighbour on the side where the objective falls, and what that step alone would gain."""
        P, x = linalg.cholesky_inverse(point.factor), point.X[i, j]
        p, d = np.where(i == j, 0.5, 1.0) * P[i, j], P.diagonal()
        step = np.copysign(grid, mu * p - stiffness * (x - target))
        growth = step * (2 * p + (i != j) * step * (p * p - d[i] * d[j]))
        moved = np.round(x + step, decimals) + 0.0
        possible = (growth > -1) & (lower <= moved) & (moved <= upper)
        gain = mu * np.log1p(growth * possible) - stiffness * step * (2 * (x - target) + step)
        return moved, gain * possible

    rounds = max(_LEAST_ROUNDS, int(_WORK / (problem.n**2 + 1000)))
    # A power of two, so that the last digits of the bound cannot steer the search.
    first_mu, count = 2.0 ** np.floor(np.log2((1 - (bound / unit) ** 2) / problem.n)), problem.n
    for level, mu in enumerate(first_mu * np.array(_LEVELS)):
        for _ in range(rounds // (len(_LEVELS) - level)):
            if control.limit_reached:
                return best.X
            rounds -= 1
            moved, gain = steps_from(point, mu)
            useful = np.flatnonzero(gain > 1e-12)
            useful = useful[np.argsort(-gain[useful], kind="stable")]
            # Steps interfere, so the best few are taken together: as many as keep half of their gains.
            while len(chosen := useful[:count]):
                trial = point.X.copy()
                trial[i[chosen], j[chosen]] = trial[j[chosen], i[chosen]] = moved[chosen]
                found = point_at(trial)
                if found is not None and point.value(mu) - found.value(mu) > gain[chosen].sum() / 2:
                    point, count = found, 3 * len(chosen) // 2 + 1
                    break
                count = len(chosen) // 2
            else:
                count = 2
                break
            best = min(best, point, key=lambda point: point.loss)
    return best.X
