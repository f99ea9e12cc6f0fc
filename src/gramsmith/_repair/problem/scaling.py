"""The change of variables under which solvers work, and the way back to the user's units."""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.definition import Box, Equalities, Problem
from gramsmith._types import Array

_BALANCING_PASSES = 12


class Scaling:
    """Z = D (X - floor I - lift P) D for a positive diagonal D, where P projects out the forced null space.

    This keeps the cone and the entrywise structure. The scaled problem has floor zero, and entries, weights and
    equalities of size about one.
    """

    def __init__(self, problem: Problem, d: Array, lift: float = 0.0) -> None:
        self.d = d = d / np.sqrt(np.mean(problem.magnitudes * d * d))
        self._uniform = bool((d == d[0]).all())
        self._offset: Array = np.full(problem.n, problem.floor + lift)
        if lift and problem.null_space is not None:
            self._offset = np.diag(self._offset) - lift * linalg.gram(problem.null_space)

        w = problem.row_weights
        if w is not None and np.allclose(w / d, w[0] / d[0], rtol=1e-14, atol=0):
            self._weight_unit = float(w[0] / d[0]) ** 2
            weights, w = np.broadcast_to(1.0, problem.weights.shape), np.ones(problem.n)
        else:
            weights = problem.weights / self._products()
            self._weight_unit = linalg.norm(weights) / np.sqrt(max(1, int(np.count_nonzero(weights)))) or 1.0
            weights /= self._weight_unit
            w = None if w is None else np.sqrt(weights.diagonal())

        if problem.box.is_diagonal:
            shift = self._offset if self._offset.ndim == 1 else self._offset.diagonal()
            box = Box(*((side - shift) * self._squares() for side in problem.box.diagonal()))
        else:
            box = Box(self.scale(problem.box.lower), self.scale(problem.box.upper))
        equalities, self._equality_units = self._scale_equalities(problem)
        null_space = None if problem.null_space is None else linalg.qr(problem.null_space / d[:, None])[0]
        unchanged = self._uniform and d[0] == 1 and not self._offset.any()
        self.problem = Problem(
            problem.target if unchanged else self.scale(problem.target), weights, box, equalities, 0.0, w, null_space
        )

    @classmethod
    def by_weights(cls, problem: Problem, lift: float = 0.0) -> "Scaling":
        """Make the weights as even as a diagonal scaling can, which first-order and Newton methods need."""
        return cls(problem, _balancing(problem), lift)

    @classmethod
    def by_diagonal(cls, problem: Problem, lift: float = 0.0) -> "Scaling":
        """Move to the correlation scale, on which every row's feasibility is resolved alike."""
        return cls(problem, 1 / np.sqrt(problem.magnitudes), lift)

    def scale(self, X: Array) -> Array:
        return np.asarray(self._shifted(X.copy(), -1) * self._products())

    def unscale(self, Z: Array) -> Array:
        return self._shifted(Z / self._products(), 1)

    def scale_slack(self, S: Array) -> Array:
        return np.asarray(S / (self._products() * self._weight_unit * self._weight_unit))

    def unscale_dual(self, S: Array, y: Array | None) -> tuple[Array, Array]:
        unit = self._weight_unit
        y = np.zeros(len(self._equality_units)) if y is None else y
        return S * (self._products() * unit * unit), y * unit * unit / self._equality_units

    def round_off_sizes(self) -> Array:
        """The sizes to which round-off in the user's units is relative, for each scaled diagonal entry."""
        return np.minimum(self.problem.magnitudes, self.problem.box.diagonal()[1])

    def _squares(self) -> Array:
        return np.asarray(self.d * self.d)

    def _products(self) -> Array:
        return np.asarray(self._squares()[0] if self._uniform else np.outer(self.d, self.d))

    def _shifted(self, X: Array, sign: int) -> Array:
        part = diagonal_of(X) if self._offset.ndim == 1 else X
        part += sign * self._offset
        return X

    def _scale_equalities(self, problem: Problem) -> tuple[Equalities | None, Array]:
        if (equalities := problem.equalities) is None:
            return None, np.ones(0)
        rows, columns = np.divmod(equalities.operator.indices, problem.n)
        operator, units = equalities.with_unit_rows(equalities.operator.data / (self.d[rows] * self.d[columns]))
        values = equalities.values - equalities.apply(self._shifted(np.zeros_like(problem.target), 1))
        return Equalities(operator, values / units, problem.n), units


def _balancing(problem: Problem) -> Array:
    """The d for which the weights are nearest to d d'."""
    if problem.row_weights is not None:
        return np.asarray(problem.row_weights / problem.row_weights.max())
    # Sinkhorn's iteration on the weights of the correlation scale, so that unweighted rows get that scale.
    root = np.sqrt(problem.magnitudes / problem.magnitudes.max())
    counts, d = np.count_nonzero(problem.weights, axis=1), np.ones(problem.n)
    if counts.any():
        relative = problem.weights * np.outer(root, root)
        relative /= relative.max()
        for _ in range(_BALANCING_PASSES):
            d = np.sqrt(d * linalg.matmul(relative, 1 / d) / np.maximum(counts, 1))
            d[d == 0] = np.median(d[d > 0])
    return np.asarray(d / root)
