"""Douglas-Rachford splitting (ADMM) for 1/2 ||W o (X - A)||^2 - mu logdet X under all constraints.

The state is one matrix Q = X - S / rho. A step decomposes it into the semidefinite X and the dual S, with X S = mu I,
takes the entrywise step Y from 2 X - Q, and moves Q by Y - X.
"""

import numpy as np
from numpy.typing import DTypeLike

from gramsmith._numerics import linalg
from gramsmith._numerics.anderson import Anderson
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.proof.certificate import off_null_space
from gramsmith._repair.solvers.admm.entry_step import EntryStep
from gramsmith._repair.solvers.base import POLISH_UP_TO, suits_single_precision
from gramsmith._types import Array

_RELAXATION = 1.6
_MEMORY = 6  # more bought nothing on large problems; small ones, which can be hard, get three times as much
_FIRST_WINDOW, _WINDOW_GROWTH = 4, 1.3  # ever rarer reviews of the penalty let the acceleration build up
_PENALTY_TOLERANCE = 2.0  # a smaller change of the penalty does not repay the loss of the history
_SINGLE_PRECISION_RESIDUAL = 2e-6  # relative; ten times the noise of a float32 decomposition
_PENALTY_DECADES = 20  # how far the penalty may run where no dual solution exists


class Splitting:
    """The iteration, with Anderson acceleration and an adaptive penalty. Its attributes describe the last step."""

    X: Array
    Y: Array
    residual: Array  # Y - X
    values: Array  # of Q, ascending, without those of the forced null space
    vectors: Array

    def __init__(self, problem: Problem, X: Array, S: Array | None, rho: float, mu: float = 0.0) -> None:
        self.problem, self.rho, self.mu = problem, rho, mu
        self.steps = 0
        self.residual_norm = np.inf
        self._first_rho = rho
        self._dtype: DTypeLike = np.float32 if suits_single_precision(problem) else np.float64
        self._next: Array = (X if S is None else X - S / rho).astype(self._dtype)
        self._Q: Array = self._next
        self._entry_step = EntryStep(problem, rho, self._dtype)
        small = problem.n <= POLISH_UP_TO
        self._anderson = Anderson(X.size, 3 * _MEMORY if small else _MEMORY, np.float64 if small else np.float32)
        self._landmark: tuple[Array, Array] | None = None
        self._next_review, self._window = 2, float(_FIRST_WINDOW)

    @property
    def multipliers(self) -> Array | None:
        return self._entry_step.multipliers

    @property
    def is_single(self) -> bool:
        return self._dtype is np.float32

    def spectrum(self) -> Array:
        """The eigenvalues of X."""
        if not self.mu:
            return np.asarray(np.maximum(self.values, 0))
        larger = (np.abs(self.values) + np.sqrt(self.values**2 + 4 * self.mu / self.rho)) / 2
        return np.asarray(np.where(self.values > 0, larger, self.mu / self.rho / larger))

    def slack(self) -> Array:
        return np.asarray(self.rho * (self.X - self._Q))

    def factor(self, spectrum: Array, dtype: DTypeLike = np.float64) -> Array:
        """F for which F F' has the eigenvectors of Q and this spectrum, without its zero columns."""
        kept = np.flatnonzero(spectrum > 0)
        part = slice(kept[0], kept[-1] + 1) if len(kept) else slice(0)
        return np.asarray(self.vectors[:, part] * np.sqrt(spectrum[part]).astype(dtype))

    def step(self) -> None:
        self._evaluate(self._next)
        self.steps += 1
        if (plain := self._anderson.retreat(self.residual)) is not None:
            self._next = plain.astype(self._dtype, copy=False)
            return
        plain = self._Q + _RELAXATION * self.residual
        self._next = linalg.mirror_lower(self._anderson.extrapolate(plain, self.residual))
        if self.is_single and self.residual_norm < _SINGLE_PRECISION_RESIDUAL * linalg.norm(self.values):
            self.use_double_precision()
        if self.steps >= self._next_review:
            self._review_penalty()

    def free_history(self) -> None:
        """Give up the acceleration's memory while other work needs it."""
        self._anderson.reset()
        self._landmark = None

    def use_double_precision(self) -> None:
        if self.is_single:
            self._dtype, self._next = np.float64, self._next.astype(np.float64)
            self._entry_step = EntryStep(self.problem, self.rho, np.float64, self.multipliers)

    def _evaluate(self, Q: Array) -> None:
        N = self.problem.null_space
        if N is None:
            values, self.vectors = linalg.eigh(Q)
        else:
            # Sink the forced null space below the rest of the spectrum, where it can be cut off.
            N = N.astype(Q.dtype)
            on_face = off_null_space(Q, N)
            values, vectors = linalg.eigh(on_face - (2 * linalg.norm(on_face) + 1) * linalg.gram(N), overwrite=True)
            values, self.vectors = values[N.shape[1] :], vectors[:, N.shape[1] :]
        self._Q, self.values = Q, values.astype(np.float64)
        if N is None and not self.mu and np.count_nonzero(values < 0) < len(values) / 2:
            self.X = linalg.gram(self.factor(-self.values, Q.dtype))
            self.X += Q
        else:
            self.X = linalg.gram(self.factor(self.spectrum(), Q.dtype))
        reflected = 2 * self.X
        reflected -= Q
        self.Y = self._entry_step(reflected)
        self.residual = self.Y - self.X
        self.residual_norm = linalg.norm(self.residual)

    def _review_penalty(self) -> None:
        """Set rho to the ratio of how far S and X have lately moved, so that neither lags behind the other."""
        S = self.slack()
        landmark, self._landmark = self._landmark, (self.X, S)
        self._next_review = self.steps + int(self._window)
        if landmark is None:
            return
        self._window *= _WINDOW_GROWTH
        moved_x, moved_s = linalg.norm(self.X - landmark[0]), linalg.norm(S - landmark[1])
        if not (moved_x > 0 or moved_s > 0):
            return
        change = float(np.clip(moved_s / max(self.rho * moved_x, moved_s / 10), 0.1, 10))
        drift = abs(np.log10(self.rho * change / self._first_rho))
        if max(change, 1 / change) < _PENALTY_TOLERANCE or drift > _PENALTY_DECADES:
            return
        self.rho *= change
        self._entry_step = EntryStep(self.problem, self.rho, self._dtype, self.multipliers)
        self._next = (self.X - S / self.rho).astype(self._dtype, copy=False)
        self._anderson.reset()
