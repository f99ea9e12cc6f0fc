"""A primal-dual interior-point method, after Johnson, Kroschel and Wolkowicz (1998), which Graepel's paper uses.

It starts from a point that need not be feasible and takes Mehrotra's predictor-corrector steps in Nesterov and Todd's
direction. The number of steps hardly depends on the weights, the constraints or the rank of the answer. Each step
factorises a dense matrix of order `system_size`, which confines the method to small or sparsely known problems.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS, diagonal_of, row_squares
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem, round_off
from gramsmith._repair.solvers.base import POLISH_UP_TO, Iterate, Ray
from gramsmith._repair.solvers.interior_point.cones import Breakdown, SemidefinitePair
from gramsmith._repair.solvers.interior_point.newton import Newton, Point, centred
from gramsmith._repair.solvers.interior_point.quality import Quality
from gramsmith._repair.solvers.interior_point.rows import Rows, count_entries
from gramsmith._repair.solvers.interior_point.systems import Form, System, build_system, system_sizes
from gramsmith._types import Array

_STAGE = "interior point"
_GAP_SHARE = 0.5  # of the allowed gap; the rest is for centring and for the driver's last corrections
_FIRST_MU = 0.2  # of the weighted norm of the first X, for each row; the fewest iterations on a mix of problems
_AIM = 0.2  # the share of the goal that the last step aims at
_FINEST_GOAL = 1e-11  # round-off ends progress not far below this
_EARLY = 1e-2  # a larger error says little, being relative to a matrix that may still be far too large
_PATIENCE = 6  # iterations without a better point before the method gives up
_MOST_ITERATIONS = 150
_MOST_CENTRING_STEPS = 8
_TRIES_AT_FEASIBILITY = 3  # a residual that outlasts these means that there is no interior, so it is then held
_CENTRED = 1e-7  # the error left in an entry, on the correlation scale
_NOISY = 1e-5  # steps this short converge quadratically, unless they are round-off
_DIVERGED = 1e30  # no proof of infeasibility gets better once the dual has grown this much


def system_size(problem: Problem, form: Form = "auto") -> int:
    """The order of the dense linear system that each iteration factorises."""
    return system_sizes(problem, *count_entries(problem))[form]


def solve(problem: Problem, control: Control, form: Form = "auto") -> Iterator[Iterate | Ray]:
    """Follow the central path, with the dual step first, the primal step first, or whichever is cheaper."""
    system = build_system(problem, form)
    if system.contradiction is not None:
        yield Ray(*system.contradiction)
    if problem.null_space is not None and problem.null_space.shape[1] == problem.n:
        yield Iterate(-(problem.weights**2) * problem.target, matrix=np.zeros_like(problem.target), centred=True)
        return
    best = latest = Quality.of(problem, _start(problem, system.rows))
    offered, idle, promised = None, 0, latest.promised
    for _ in range(_MOST_ITERATIONS):
        goal = _goal(problem, latest, control.tol) if offered is None else _AIM * offered.error
        try:
            latest = _advanced(problem, latest, system, goal)
        except Breakdown:
            break
        promised = min(promised, latest.promised)
        is_early = best.error > _EARLY or promised > max(best.error, _FINEST_GOAL)
        idle = 0 if is_early or latest.error < best.error else idle + 1
        best = min(latest, best, key=lambda quality: quality.error)
        control.step(_STAGE, latest.error)
        if (finding := _ray(latest.point) or _exact_fit(problem, latest.point)) is not None:
            yield finding
        if best is not offered and best.error <= (_GAP_SHARE * control.tol if idle else goal):
            offered = best
            yield _finished(problem, best, system, control)
        if control.limit_reached or idle > _PATIENCE or not 1 / _DIVERGED < latest.point.mu < _DIVERGED:
            break
    if best is not offered:
        yield _finished(problem, best, system, control)


def _advanced(problem: Problem, quality: Quality, system: System, goal: float) -> Quality:
    # Going far beyond the goal would gain nothing and cost the Newton systems their accuracy.
    least_centring = _AIM * goal / quality.error if quality.error > goal else _AIM
    point = quality.point
    step = Newton(point, system).predictor_corrector(least_centring)
    return Quality.of(problem, point.moved(step, *point.long_steps(step)))


def _goal(problem: Problem, quality: Quality, tol: float) -> float:
    """The error at which to stop: below the tolerance, so that lightly weighted entries are right too.

    The barrier moves an entry of weight w by about distance * mu / w^2, and the gap hardly shows that.
    """
    rows, root = quality.point.rows, np.sqrt(problem.magnitudes)
    i, j = rows.functionals.i[rows.weighted], rows.functionals.j[rows.weighted]
    lightest = (rows.weights * root[i] * root[j]).min(initial=np.inf)
    leverage = quality.distance * max(problem.target_norm, quality.distance) / problem.n
    share = min(_GAP_SHARE, lightest**2 / leverage) if leverage else _GAP_SHARE
    return float(max(share * tol, min(_GAP_SHARE * tol, _FINEST_GOAL)))


def _start(problem: Problem, rows: Rows) -> Point:
    """A central point whose X and S are likely to exceed the solution's, as an infeasible start should."""
    functionals, root = rows.functionals, np.sqrt(problem.magnitudes)
    i, j = functionals.i, functionals.j
    wanted = problem.box.clip(np.where(problem.weights > 0, problem.target, 0.0)) / np.outer(root, root)
    root = root * np.sqrt(np.maximum(1, np.sqrt(row_squares(wanted))))
    if problem.equalities is not None:
        reach = abs(problem.equalities.operator) @ np.outer(root, root).ravel()
        root = root * np.sqrt((np.abs(problem.equalities.values[reach > 0]) / reach[reach > 0]).max(initial=1))
    sizes = root[i] * root[j]
    weighted = rows.weights * sizes[rows.weighted]
    mu = _FIRST_MU * (linalg.norm(weighted) / problem.n or 1.0)
    return Point.central(rows, SemidefinitePair.central(root, problem.null_space, mu), sizes)


def _ray(point: Point) -> Ray | None:
    """The multipliers of the constraints alone, once they have outgrown those of the objective."""
    rows, value = point.rows, point.constraint_value
    if not (value > 0 and point.dual_objective > point.u[0]):  # weak duality forbids this of a feasible point
        return None
    slack = rows.functionals.adjoint(-rows.total(0.0, rows.signs * point.z, point.y)) / value
    return Ray(slack, point.y[len(rows.fixed) :] / value)


def _exact_fit(problem: Problem, point: Point) -> Iterate | None:
    """X with its known entries put on their targets, if that is definite. No matrix in the box is nearer."""
    if problem.unknown is None or problem.equalities is not None or problem.null_space is not None:
        return None
    if not len(point.rows.weighted):  # then the path itself leads straight to the tie-break
        return None
    X = problem.box.clip(np.where(problem.unknown, point.X, problem.target))
    if linalg.cholesky(X, shift=-round_off(problem.n) * 2 * X.diagonal()) is None:
        return None
    return Iterate(np.zeros_like(X), matrix=X)


def _finished(problem: Problem, quality: Quality, system: System, control: Control) -> Iterate:
    """Return to the path, if the point is good enough to be worth it.

    Beside the path entries are wrong by the square root of the gap, and on it by the gap. On it, too, X is the
    completion of its own known entries with the largest determinant, unless a bound's barrier pushes an unknown one.
    """
    point, rows, unknown = quality.point, quality.point.rows, problem.unknown
    if quality.error > _GAP_SHARE * control.tol or (unknown is None and problem.n > POLISH_UP_TO):
        return _iterate(problem, point, False)
    root = np.sqrt(point.X.diagonal() + EPS * problem.magnitudes)
    sizes, mu, breaks_ties = np.outer(root, root), point.mu, unknown is not None
    if unknown is not None and unknown[rows.functionals.i[rows.bounded], rows.functionals.j[rows.bounded]].any():
        sizes[unknown], breaks_ties = np.inf, False
    previous = np.inf
    with suppress(Breakdown):
        for count in range(_MOST_CENTRING_STEPS):
            if control.limit_reached:
                break
            step = Newton(point, system).centring_step(mu, feasibility=float(count < _TRIES_AT_FEASIBILITY))
            moved, error = centred(point, step, mu, mu, sizes)
            control.step(_STAGE, error)
            if Quality.of(problem, moved).error > control.tol or previous <= error < _NOISY:
                break
            point, previous = moved, error
            if error <= (_CENTRED if breaks_ties else max(control.tol, _CENTRED)):
                return _iterate(problem, point, breaks_ties)
    return _iterate(problem, point, False)


def _iterate(problem: Problem, point: Point, is_centred: bool) -> Iterate:
    """The point in the terms of the squared distance, whose multipliers are the distance's own times the distance."""
    distance = max(0.0, point.dual_objective)
    slack: Array = distance * point.S
    root = np.sqrt(problem.magnitudes)
    if problem.null_space is None and (least := linalg.least_eigenvalue(slack * np.outer(root, root))) < 0:
        diagonal_of(slack)[...] -= least / problem.magnitudes
    multipliers = distance * point.y[len(point.rows.fixed) :]
    return Iterate(slack, multipliers, matrix=point.X, centred=is_centred)
