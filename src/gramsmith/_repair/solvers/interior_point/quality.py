"""How good a point is: an estimate of what the verifier would say of it."""

from dataclasses import dataclass

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.solvers.interior_point.newton import Point


@dataclass(frozen=True, eq=False)
class Quality:
    point: Point
    distance: float  # over the entries that are not fixed
    error: float  # the larger of the relative gap and the worst violation, on the correlation scale
    promised: float  # what the error would be if the point met its equations

    @classmethod
    def of(cls, problem: Problem, point: Point) -> "Quality":
        rows = point.rows
        fitted = rows.weights * point.x[rows.weighted]
        distance = linalg.norm(fitted - rows.weights * rows.targets)
        if not len(fitted):
            return cls(point, distance, _violation(problem, point), 0.0)
        # Where the dual is infeasible, S falls short of semidefinite by no more than this is worth.
        shortfall = linalg.norm(point.dual_residual) * linalg.norm(point.pair.scaled)
        bound = max(0.0, point.dual_objective - shortfall)
        scale = max(problem.target_norm, linalg.norm(fitted), EPS**2)
        gap = abs(np.hypot(distance, rows.offset) - np.hypot(bound, rows.offset)) / scale
        return cls(point, distance, max(_violation(problem, point), float(gap)), point.gap / scale)


def _violation(problem: Problem, point: Point) -> float:
    rows, diagonal = point.rows, point.X.diagonal()
    root = np.sqrt(np.maximum(diagonal, problem.magnitudes))
    sizes = root[rows.functionals.i] * root[rows.functionals.j]
    if problem.equalities is not None:
        sizes = np.concatenate([sizes, np.maximum(problem.equalities.sizes(diagonal), EPS**2)])
    outside = np.maximum(rows.signs * (rows.limits - point.x[rows.bounded]), 0) / sizes[rows.bounded]
    unmet = np.abs(point.primal_residuals[2]) / sizes[rows.exact]
    return float(max(outside.max(initial=0), unmet.max(initial=0)))
