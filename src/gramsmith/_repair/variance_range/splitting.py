"""ADMM for one end of a large problem: minimise <C, X> over the semidefinite matrices in the box.

The state is Q = X - S / rho, as in the repair's splitting. Two things make it quick. Between decompositions the
projection on the cone is replaced by its derivative, which takes four thin products. And both factors are refitted at
the end, which leaves a gap of the second order, so that three digits are enough.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.anderson import Anderson
from gramsmith._numerics.linalg import matmul
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Problem
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.proof.certificate import certify, unscaled
from gramsmith._repair.solve.restoration import restorations
from gramsmith._repair.solvers.admm.entry_step import EntryStep
from gramsmith._repair.solvers.base import Iterate
from gramsmith._repair.solvers.refit import refit
from gramsmith._repair.variance_range.proof import End, Extreme
from gramsmith._types import Array

_RELAXATION, _MEMORY, _FIRST_PENALTY = 1.8, 8, 0.05
_PERIOD = 5  # steps that share a decomposition
_GAIN = 400  # about the gap over rho times the squared residual; a failed attempt measures it
_MARGIN_SHARE = 0.1  # of the allowed gap, for each of the two margins that spare the refits their last digits
_WIDEST_MARGIN = 1e-6
_SINGLE_PRECISION_RESIDUAL = 2e-6  # relative; ten times the noise of a float32 decomposition
_SUSPICION, _PATIENCE = 100, 600  # steps without halving the residual


def improvements(extreme: Extreme, end: End, control: Control) -> Iterator[End | None]:
    """Ever better ends, for a problem with no forced null space. None, once, says that it may be infeasible."""
    scaling = Scaling.by_diagonal(extreme.tied)
    u, n, tied = extreme.exposures / scaling.d, len(scaling.d), scaling.problem.equalities
    assert tied is not None
    own = tied.restricted(np.arange(n), slice(-1)) if len(tied) > 1 else None
    unit = linalg.inner(u, u)  # of the scaled objective, which is the last equality's row
    state = _State(replace(scaling.problem, equalities=own), np.outer(u, u) * (-extreme.side / unit))
    allowed, gain = extreme.tol * extreme.scale / unit, float(_GAIN)
    least, least_at, suspected = np.inf, 0, False
    while True:
        if state.step() < least / 2:
            least, least_at = state.residual_norm, state.steps
        goes_on = control.step("ADMM", state.residual_norm) and state.steps - least_at <= _PATIENCE
        if state.steps - least_at >= _SUSPICION and not suspected:
            suspected = True
            yield None
        estimate = state.rho * state.residual_norm**2
        if goes_on and gain * estimate > allowed:
            continue
        if goes_on and not state.is_exact:
            state.age = _PERIOD
            continue
        end = _restored(extreme, end, scaling, state, allowed, control.deadline)
        yield end
        if not goes_on:
            return
        shortfall = float(np.clip(2 * end.error / unit / allowed, 3, 100))
        gain = shortfall * allowed / max(estimate, 1e-300)


class _State:
    def __init__(self, problem: Problem, C: Array) -> None:
        self.problem, self.C = replace(problem, weights=np.zeros_like(C)), C
        self.rho, self.steps, self.age, self.residual_norm = _FIRST_PENALTY, 0, _PERIOD, np.inf
        self._landmark: tuple[Array, Array] | None = None
        self._next_review, self._window = 2, 4.0
        self._restart(problem.box.clip(problem.target.copy()).astype(np.float32))

    def _restart(self, Q: Array, multipliers: Array | None = None) -> None:
        self._Q, self._pull = Q, (self.C / self.rho).astype(Q.dtype)
        self.entry_step = EntryStep(self.problem, self.rho, Q.dtype, multipliers)
        self._anderson = Anderson(Q.size, _MEMORY, Q.dtype)

    @property
    def is_exact(self) -> bool:
        return self.age == 1

    def factor(self, sign: int) -> Array:
        """Of X, or with a negative sign of S, at the last decomposition."""
        kept = sign * self._values > 0
        return np.asarray(self._vectors[:, kept] * np.sqrt(np.abs(self._values[kept]) * (1 if sign > 0 else self.rho)))

    def step(self) -> float:
        Q, self.steps = self._Q, self.steps + 1
        changed = self.steps > 1 and Q.dtype != self._vectors.dtype
        X = self._decomposed(Q) if self.age >= _PERIOD or self.steps <= 3 or changed else self._linearised(Q)
        self.age += 1
        self.Y = self.entry_step(2 * X - Q - self._pull)
        residual = self.Y - X
        self.residual_norm = linalg.norm(residual)
        # A new decomposition changes the map a little, so a rise there is no fault of the extrapolation.
        plain = None if self.is_exact else self._anderson.retreat(residual)
        self._Q = self._anderson.extrapolate(Q + _RELAXATION * residual, residual) if plain is None else plain
        if self.is_exact and self.steps >= self._next_review:
            self._review_penalty(X, X - Q)
        if self._Q.dtype == np.float32 and self.residual_norm < _SINGLE_PRECISION_RESIDUAL * linalg.norm(self._values):
            self._restart(self._Q.astype(np.float64), self.entry_step.multipliers)
        return self.residual_norm

    def _decomposed(self, Q: Array) -> Array:
        values, P = linalg.eigh(linalg.mirror_lower(Q))
        self._values, self._vectors, self.age = values.astype(np.float64), P, 0
        k = int(np.searchsorted(values, 0.0, side="right"))
        self._from_negative = k < len(Q) - k
        small, large = (slice(k), slice(k, None)) if self._from_negative else (slice(k, None), slice(k))
        size = np.abs(values)
        self._thin, self._omega = P[:, small], np.full((len(Q), len(size[small])), 0.5, Q.dtype)
        self._omega[large] = size[small] / (size[small] + size[large, None])
        part = linalg.gram(self._thin * np.sqrt(size[small]))
        return Q + part if self._from_negative else part

    def _linearised(self, Q: Array) -> Array:
        """The projection is homogeneous, so its derivative applied to Q is its first-order model at Q."""
        P, thin = self._vectors, self._thin
        half = matmul(matmul(P, self._omega * matmul(P.T, matmul(Q, thin))), thin.T)
        return np.asarray(Q - half - half.T if self._from_negative else half + half.T)

    def _review_penalty(self, X: Array, negative: Array) -> None:
        """Set rho to the ratio of how far S and X have lately moved, so that neither lags behind the other."""
        landmark, self._landmark = self._landmark, (X, self.rho * negative)
        self._next_review = self.steps + int(self._window)
        if landmark is None:
            return
        self._window *= 1.3
        moved_x, moved_s = (linalg.norm(now - then) for now, then in zip(self._landmark, landmark, strict=True))
        change = float(np.clip(moved_s / (self.rho * moved_x or np.inf), 0.1, 10))
        if max(change, 1 / change) > 2 and 1e-6 < self.rho * change < 1e6:
            # The decomposition stays that of the new Q, whose negative part is only rescaled.
            self._values = np.where(self._values < 0, self._values / change, self._values)
            self.rho *= change
            self._restart(X - negative / change, self.entry_step.multipliers)


def _restored(extreme: Extreme, end: End, scaling: Scaling, state: _State, allowed: float, deadline: float) -> End:
    """`end`, improved by the state's matrix and dual once each is feasible."""
    problem, n = state.problem, state.problem.n
    F, V, y = state.factor(1), state.factor(-1), state.entry_step.multipliers
    lower, upper = problem.box.astype(state.Y.dtype).dense()
    free = (lower < state.Y) & (upper > state.Y)
    margin = np.full(n, min(_MARGIN_SHARE * allowed / max(linalg.norm(V) ** 2, 1e-300), _WIDEST_MARGIN))
    iterate = Iterate(V, factor=F, matrix=None if (free | (lower == upper)).all() else state.Y)
    for Z in restorations(problem, iterate, problem.magnitudes, deadline, margin):
        found = extreme.with_matrix(extreme.nothing(), extreme.problem.box.clip(scaling.unscale(Z)))
        if found.values is not None:
            is_better = not extreme.side * found.variance <= extreme.side * end.variance
            end = replace(end, variance=found.variance, values=found.values) if is_better else end
            break
    # Where no bound holds an entry, S must be the objective's gradient.
    wanted = state.C if problem.equalities is None or y is None else state.C - problem.equalities.adjoint(y)
    if V.size:
        box = Box(np.where(free, wanted, -np.inf), np.where(free, wanted, np.inf))
        V = refit(V, box, accuracy=4 * _MARGIN_SHARE * allowed / n, deadline=deadline)[0]
    multipliers = np.append([] if y is None else y, extreme.side)
    proof = certify(scaling.problem, linalg.gram(V), multipliers, problem.magnitudes)
    return extreme.with_proof(end, unscaled(proof, scaling))
