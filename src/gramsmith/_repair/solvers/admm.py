"""The general solver: accelerated ADMM, for any weights and constraints.

It stops on an estimate of the duality gap that is quadratic in the residual, because `refit` removes the first-order
error from both the matrix and the dual.
"""

from collections.abc import Iterator

import numpy as np

from gramsmith import _linalg
from gramsmith._linalg import EPS, Array
from gramsmith._repair.certificate import off_null_space
from gramsmith._repair.problem import Box, Problem
from gramsmith._repair.solvers.base import POLISH_UP_TO, Control, Iterate, Ray, allowed_squared_gap
from gramsmith._repair.solvers.refit import refit
from gramsmith._repair.solvers.splitting import Splitting

PATIENCE = 1000  # steps without halving the residual, after which the solver has stalled
_GAP_SHARE = 0.4  # of the allowed gap; the rest is for what restoration adds
_LIGHT_WEIGHT = 1e-2  # of the penalty: the dual of a lighter entry is mended like that of an unknown one
_RAY_INTERVAL = 8
_SINGLE_PRECISION_TOL = 1e-7


def solve(problem: Problem, control: Control, patience: int = PATIENCE) -> Iterator[Iterate | Ray]:
    H = np.square(problem.weights)
    rho = 2 * float(np.exp(np.log(H[H > 0]).mean())) if H.any() else 1.0
    state = Splitting(problem, problem.box.clip(problem.target.copy()), None, rho)
    gap = _GapEstimate(problem, H, control.tol)
    caution, first_met = 1.0, None
    least, least_at, next_ray = np.inf, 0, _RAY_INTERVAL
    while True:
        state.step()
        relative = state.residual_norm / (_linalg.norm(state.X) + problem.target_norm + EPS)
        if relative < least / 2:
            least, least_at = relative, state.steps
        if not control.step("ADMM", relative):
            break
        stalled = state.steps - least_at > (patience if least > 100 * EPS else 10)
        if stalled or (state.steps >= next_ray and state.steps - least_at >= _RAY_INTERVAL // 2):
            next_ray = state.steps + max(_RAY_INTERVAL, state.steps // 8)
            yield from suspected_rays(state)
        if stalled:
            break
        if caution * gap.excess(state) > _GAP_SHARE:
            continue
        if state.is_single and control.tol < _SINGLE_PRECISION_TOL:
            state.use_double_precision()
            continue
        first_met = first_met or state.steps
        if problem.n <= POLISH_UP_TO and relative > control.tol / 100 and state.steps < 3 * first_met + 20:
            continue
        yield _iterate(state, H, control.tol)
        caution = 5 * max(caution, _GAP_SHARE / max(gap.excess(state), 1e-30))
    yield _iterate(state, H, control.tol)


def suspected_rays(state: Splitting) -> Iterator[Ray]:
    """The dual, if it separates the entrywise step from the cone. On an infeasible problem it grows along a ray."""
    problem = state.problem
    if not problem.box.is_diagonal or problem.equalities is not None:
        S = state.slack()
        if _linalg.inner(S, state.Y) < 0:
            yield Ray(_linalg.gram(state.factor(state.rho * (state.spectrum() - state.values))), state.multipliers)


class _GapEstimate:
    """The sum of (H + rho)^2 (Y - X)^2 / 2H, which is the duality gap where no constraint binds."""

    def __init__(self, problem: Problem, H: Array, tol: float) -> None:
        self._problem, self._H, self._tol = problem, H, tol
        self._rho = np.nan

    def excess(self, state: Splitting) -> float:
        """The estimate, over the gap that the tolerance allows."""
        problem, H = self._problem, self._H
        if state.rho != self._rho:
            self._rho = rho = state.rho
            self._gain = ((H + rho) / np.sqrt(np.where(_LIGHT_WEIGHT * rho > H, rho, H))).astype(np.float32)
        distance, allowed = problem.distance(state.X), problem.allowed_gap(state.X, self._tol)
        gap = _linalg.norm(self._gain * state.residual) ** 2 / 2
        if allowed == 0:  # nothing is weighted, and any feasible matrix is optimal
            return (state.residual_norm / (self._tol * _linalg.norm(state.X) + EPS)) ** 2
        # With no distance to speak of the dual does not matter, and the residual is measured as the distance is.
        return min(gap / allowed_squared_gap(distance, allowed), ((distance + state.residual_norm) / allowed) ** 2)


def _iterate(state: Splitting, H: Array, tol: float) -> Iterate:
    problem = state.problem
    factor = state.factor(-state.rho * state.values)
    if problem.null_space is not None:
        S = state.slack().astype(np.float64)
        slack = _linalg.gram(factor) + (S - off_null_space(S, problem.null_space))
    else:
        slack = _linalg.gram(_mended_dual(state, factor, H, tol))
    return Iterate(slack, state.multipliers, matrix=state.Y, factor=state.factor(state.values))


def _mended_dual(state: Splitting, factor: Array, H: Array, tol: float) -> Array:
    """Move the dual's factor to the entrywise step's gradient on light entries, where an error in it is dear."""
    problem = state.problem
    lower, upper = (side.astype(state.Y.dtype, copy=False) for side in problem.box.dense())
    light = (_LIGHT_WEIGHT * state.rho > H) & (lower < state.Y) & (upper > state.Y)
    if not light.any() or factor.size == 0:
        return factor
    wanted = H * (state.Y - problem.target)
    if problem.equalities is not None and state.multipliers is not None:
        wanted -= problem.equalities.adjoint(state.multipliers)
    allowed = allowed_squared_gap(problem.distance(state.X), problem.allowed_gap(state.X, tol))
    # What is left is made up by a shift of the diagonal, which costs its spectral norm times the trace of X.
    accuracy = 0.2 * allowed / max(float(state.X.trace()), EPS)
    if (weighted := H[light & (H > 0)]).size:
        price = np.sqrt(0.2 * allowed * weighted.min())
        accuracy = price if problem.unknown is None else min(accuracy, price)
    return refit(factor, Box(np.where(light, wanted, -np.inf), np.where(light, wanted, np.inf)), accuracy=accuracy)[0]
