"""The general solver: accelerated ADMM, for any weights and constraints.

It stops on an estimate of the duality gap that is quadratic in the residual, because `refit` removes the first-order
error from both the matrix and the dual.
"""

from collections.abc import Iterator

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Problem
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.proof.certificate import off_null_space
from gramsmith._repair.solvers.admm.splitting import Splitting
from gramsmith._repair.solvers.base import POLISH_UP_TO, Iterate, Ray, allowed_squared_gap
from gramsmith._repair.solvers.refit import refit
from gramsmith._types import Array

_PATIENCE = 1000  # steps without halving the residual, after which the solver has stalled
_GAP_SHARE = 0.4  # of the allowed gap; the rest is for what restoration adds
_LIGHT_WEIGHT = 1e-2  # of the penalty: the dual of a lighter entry is mended like that of an unknown one
_FAR, _REFRESH = 4.0, 16  # while the gap is this many times too wide, the distance is measured once in so many steps
_LEAST_KNOWN = 0.3
_RAY_INTERVAL = 8
_POLISH_WORK = 1e6  # entries times steps, with a step's overhead as 1000 entries: a fraction of a second
_LARGE = 400  # beyond it memory matters more than the history, which only a rejected iterate would need again
_FAST_RATE = 0.45  # the residual's mean fall in a step
_FIRST_BALANCE = 30  # most problems are solved by then, and never pay for a restart
_LEAST_RESCALING, _MOST_RESCALING = 2.5, 5.0  # less does not repay a restart, and more outruns the evidence
_STILL_ROW = 1e-3  # a row that moved less than this share of the mean says nothing about its scale
_SINGLE_PRECISION_TOL, _SINGLE_PRECISION_PATIENCE = 1e-7, 50


def solve(problem: Problem, control: Control, max_steps: float = np.inf) -> Iterator[Iterate | Ray]:
    run = _Run(problem, control.tol)
    caution, first_met, steps = 1.0, None, 0
    least, least_at, next_ray = np.inf, 0, _RAY_INTERVAL
    while True:
        state, steps = run.step(), steps + 1
        relative = state.residual_norm / (linalg.norm(state.X) + state.problem.target_norm + EPS)
        if relative < least / 2:
            least, least_at = relative, steps
        if not control.step("ADMM", relative) or steps >= max_steps:
            break
        stalled = steps - least_at > (_PATIENCE if least > 100 * EPS else 10)
        if stalled or (steps >= next_ray and steps - least_at >= _RAY_INTERVAL // 2):
            next_ray = steps + max(_RAY_INTERVAL, steps // 8)
            yield from map(run.restated_ray, suspected_rays(state))
        if stalled:
            break
        if steps - least_at > _SINGLE_PRECISION_PATIENCE:
            state.use_double_precision()
        excess = run.gap.excess(state)
        if caution * excess > _GAP_SHARE:
            continue
        if state.is_single and control.tol < _SINGLE_PRECISION_TOL:
            state.use_double_precision()
            continue
        first_met = first_met or steps
        # Where more digits come cheaply they are taken: the entries, and the face that the tie-break needs, have
        # only half as many as the gap.
        cheap = problem.n <= POLISH_UP_TO or (problem.unknown is not None and relative < _FAST_RATE**steps)
        if cheap and relative > control.tol / 100 and steps < 3 * first_met + _POLISH_WORK / (problem.n**2 + 1000):
            continue
        yield run.iterate()
        state.use_double_precision()
        caution = 5 * _GAP_SHARE / max(excess, 1e-30)
    yield run.iterate()


class _Run:
    """A splitting whose rows are rescaled, now and then, so that X and S move alike in each of them.

    One penalty cannot serve rows of unlike variances or weights: a small row that is held fixed has a large dual.
    """

    def __init__(self, problem: Problem, tol: float) -> None:
        self._problem, self._tol = problem, tol
        self._steps, self._next_review = 0, _FIRST_BALANCE // 2
        self._landmark: tuple[Array, Array] | None = None
        self._scaling = Scaling(problem, np.ones(problem.n))
        scaled = self._scaling.problem
        weights = scaled.weights[scaled.weights > 0]
        # The more entries are unknown, the further X has to move beside the dual.
        known = 1.0 if scaled.unknown is None else max(1 - float(scaled.unknown.mean()), _LEAST_KNOWN)
        rho = 2 * known**2 * float(np.exp(2 * np.log(weights).mean())) if weights.size else 1.0
        self._start(Splitting(scaled, scaled.box.clip(scaled.target.copy()), None, rho))

    def _start(self, state: Splitting) -> None:
        self._state, self.gap = state, _GapEstimate(state.problem, self._tol)

    def step(self) -> Splitting:
        if self._steps == self._next_review:
            self._balance()
        self._steps += 1
        self._state.step()
        return self._state

    def iterate(self) -> Iterate:
        if self._problem.n > _LARGE:
            self._state.free_history()
            self._landmark = None
        found, scaling = _iterate(self._state, self.gap.H, self._tol), self._scaling
        assert found.matrix is not None and found.factor is not None
        dual = scaling.unscale_dual(found.slack, found.multipliers)
        return Iterate(*dual, matrix=scaling.unscale(found.matrix), factor=found.factor / scaling.d[:, None])

    def restated_ray(self, ray: Ray) -> Ray:
        return Ray(*self._scaling.unscale_dual(ray.slack, ray.multipliers))

    def _balance(self) -> None:
        old = self._scaling
        X, S = old.unscale(self._state.X), old.unscale_dual(self._state.slack(), None)[0]
        kept = np.float32 if self._state.is_single else np.float64
        landmark, self._landmark = self._landmark, (X.astype(kept), S.astype(kept))
        self._next_review += max(_FIRST_BALANCE // 2, self._steps // 3)
        if landmark is None:
            return
        moved_x, moved_s = np.square(X - landmark[0]), np.square(S - landmark[1])
        if not (moved_x.any() and moved_s.any()):
            return
        d = old.d
        for _ in range(10):
            x, s = linalg.matmul(moved_x, d**2) * d**2, linalg.matmul(moved_s, d**-2) * d**-2
            change = ((s / s.mean() + _STILL_ROW) / (x / x.mean() + _STILL_ROW)) ** (1 / 8)
            d = np.clip(d * change, old.d / _MOST_RESCALING, old.d * _MOST_RESCALING)
        del moved_x, moved_s
        if np.ptp(np.log(d / old.d)) < np.log(_LEAST_RESCALING):
            return
        self._state.free_history()
        self._scaling = new = Scaling(self._problem, d)
        rho = linalg.norm(new.scale_slack(S - landmark[1])) / linalg.norm(new.scale(X - landmark[0]))
        self._start(Splitting(new.problem, new.scale(X), new.scale_slack(S), rho))
        if kept is np.float64:
            self._state.use_double_precision()


def suspected_rays(state: Splitting) -> Iterator[Ray]:
    """The dual, if it separates the entrywise step from the cone. On an infeasible problem it grows along a ray."""
    problem = state.problem
    if (not problem.box.is_diagonal or problem.equalities is not None) and linalg.inner(state.slack(), state.Y) < 0:
        yield Ray(_slack(state, state.factor(state.rho * (state.spectrum() - state.values))), state.multipliers)


def _slack(state: Splitting, factor: Array) -> Array:
    """The dual with this factor off the forced null space. On that space it has no sign, and is the state's own."""
    slack, N = linalg.gram(factor), state.problem.null_space
    if N is not None:
        S = state.slack().astype(np.float64)
        slack += S - off_null_space(S, N)
    return slack


class _GapEstimate:
    """The sum of (H + rho)^2 (Y - X)^2 / 2H, which is the duality gap where no constraint binds."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self._problem, self.H, self._tol = problem, np.square(problem.weights), tol
        self._rho, self._allowed, self._zero = np.nan, np.inf, np.inf

    def excess(self, state: Splitting) -> float:
        """The estimate, over the gap that the tolerance allows."""
        problem, H = self._problem, self.H
        if state.rho != self._rho:
            self._rho = rho = state.rho
            self._gain = ((H + rho) / np.sqrt(np.where(_LIGHT_WEIGHT * rho > H, rho, H))).astype(np.float32)
        gap = linalg.norm(self._gain * state.residual) ** 2 / 2
        if state.steps % _REFRESH and gap > _FAR * self._allowed and state.residual_norm > self._zero:
            return gap / self._allowed
        distance, allowed = problem.distance(state.X), problem.allowed_gap(state.X, self._tol)
        self._allowed, self._zero = allowed_squared_gap(distance, allowed), _FAR * allowed
        if allowed == 0:  # nothing is weighted, and any feasible matrix is optimal
            return (state.residual_norm / (self._tol * linalg.norm(state.X) + EPS)) ** 2
        # With no distance to speak of the dual does not matter, and the residual is measured as the distance is.
        return min(gap / self._allowed, ((distance + state.residual_norm) / allowed) ** 2)


def _iterate(state: Splitting, H: Array, tol: float) -> Iterate:
    factor = state.factor(-state.rho * state.values)
    if state.problem.null_space is None:
        factor = _mended_dual(state, factor, H, tol)
    return Iterate(_slack(state, factor), state.multipliers, matrix=state.Y, factor=state.factor(state.values))


def _mended_dual(state: Splitting, factor: Array, H: Array, tol: float) -> Array:
    """Move the dual's factor to the entrywise step's gradient on light entries, where an error in it is dear."""
    problem = state.problem
    lower, upper = problem.box.astype(state.Y.dtype).dense()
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
    box = Box(np.where(light, wanted, -np.inf), np.where(light, wanted, np.inf))
    del lower, upper, wanted, weighted
    return refit(factor, box, accuracy=accuracy)[0]
