"""The entrywise half of the splitting: the objective, the box and the equalities."""

from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.definition import Box, Equalities, Problem
from gramsmith._types import Array

_MAX_NEWTON_STEPS = 30
_MAX_BACKTRACKS = 50
_RIDGE = 1e-11  # lets the Newton system of redundant equalities be factorised


class EntryStep:
    """T -> argmin 1/2 ||W o (Y - A)||^2 + rho/2 ||Y - T||^2 over the box and the equalities."""

    def __init__(self, problem: Problem, rho: float, dtype: Any, multipliers: Array | None = None) -> None:
        H = np.square(problem.weights)
        self._pull = (H * problem.target / (H + rho)).astype(dtype, copy=False)
        self._share = (rho / (H + rho)).astype(dtype, copy=False)
        self._box = problem.box.astype(dtype)
        self._equalities = None
        if problem.equalities is not None:
            self._equalities = EqualityProjection(problem.equalities, problem.box, H + rho, multipliers)

    @property
    def multipliers(self) -> Array | None:
        return None if self._equalities is None else self._equalities.multipliers

    def __call__(self, T: Array) -> Array:
        """Overwrites T."""
        T *= self._share
        T += self._pull
        return self._box.clip(T if self._equalities is None else self._equalities.shift(T))


class EqualityProjection:
    """Finds the y for which clip(C + sum_k y_k M_k / stiffness) meets the equalities, by semismooth Newton."""

    def __init__(self, equalities: Equalities, box: Box, stiffness: Array, multipliers: Array | None = None) -> None:
        operator = equalities.operator
        self._entries, columns = np.unique(operator.indices, return_inverse=True)
        shape = (len(equalities), len(self._entries))
        self._operator = sparse.csr_array((operator.data, columns, operator.indptr), shape=shape, copy=True)
        self._transpose, self._magnitude = self._operator.T, abs(self._operator)
        self._values = equalities.values
        self._lower, self._upper = (side.ravel()[self._entries] for side in box.dense())
        self._give = 1 / stiffness.ravel()[self._entries]
        self._ridge = _RIDGE * (self._operator.power(2) @ self._give)
        self._ridge[self._ridge == 0] = 1.0
        self._factorised: tuple[Array, Array] | None = None
        self.multipliers = np.zeros(len(equalities)) if multipliers is None else multipliers

    def shift(self, C: Array) -> Array:
        """Add the multipliers' term to C, in place. Clipping is left to the caller."""
        centre = C.ravel()[self._entries].astype(np.float64)

        def evaluate(y: Array) -> tuple[Array, Array]:
            point = centre + self._give * (self._transpose @ y)
            return point, self._values - self._operator @ np.clip(point, self._lower, self._upper)

        y = self.multipliers
        point, error = evaluate(y)
        noise = 16 * EPS * (np.abs(self._values) + self._magnitude @ (np.abs(centre) + np.abs(point)))
        for _ in range(_MAX_NEWTON_STEPS):
            if (np.abs(error) <= noise).all():
                break
            free = (self._lower < point) & (point < self._upper)
            direction = linalg.cholesky_solve(self._jacobian_factor(free), error)
            slope, step = linalg.inner(direction, error), 1.0
            for _ in range(_MAX_BACKTRACKS):
                point, trial_error = evaluate(y + step * direction)
                # The dual is concave, so it has risen if it is still rising, and nearly so if it has barely turned.
                if linalg.inner(direction, trial_error) >= -1e-3 * slope:
                    break
                step /= 2
            y, settled, error = y + step * direction, np.array_equal(error, trial_error), trial_error
            if settled and step == 1:
                break
        self.multipliers = y
        np.put(C, self._entries, point)
        return C

    def _jacobian_factor(self, free: Array) -> Array:
        if self._factorised is None or not np.array_equal(self._factorised[0], free):
            jacobian = (self._operator @ sparse.diags_array(self._give * free) @ self._transpose).toarray()
            factor = linalg.cholesky(jacobian, shift=self._ridge)
            assert factor is not None, "a Gram matrix with a ridge above its round-off is definite"
            self._factorised = free, factor
        return self._factorised[1]
