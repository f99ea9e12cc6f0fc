"""A bias for each row object and each column object, minimised out of the loss so that solvers never see them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gramsmith._learn.pairs.cells import Cells, times
from gramsmith._learn.pairs.losses import Loss, Tangent
from gramsmith._numerics.conjugate_gradients import LinearMap, conjugate_gradients
from gramsmith._numerics.linalg import EPS, inner
from gramsmith._types import Array

_FINE, _ROUGH = 1e-10, 1e-4  # of a solve's residual; the loss errs by its square
_NEWTON_REDUCTION = 1e-3
_STEPS, _NEWTON_STEPS, _HALVINGS = 1000, 50, 40


@dataclass
class _Memory:
    """What the last call leaves for the next."""

    biases: Array
    curvature: Array | None = None
    solve: LinearMap | None = None


@dataclass(frozen=True)
class BiasedLoss(Loss):
    """The least value of ``base(scores + a[rows] + b[columns]) + sum(ridge * [a, b]**2) / 2`` over a and b."""

    base: Loss
    cells: Cells
    ridge: Array
    reduction: float
    memory: _Memory = field(compare=False)

    @classmethod
    def around(cls, base: Loss, cells: Cells, strengths: tuple[float, float], *, rough: bool) -> Self:
        ridge, memory = np.repeat(strengths, cells.shape), _Memory(np.zeros(sum(cells.shape)))
        return cls(base.y, base.weights, base.fit_intercept, base, cells, ridge, _ROUGH if rough else _FINE, memory)

    @property
    def is_quadratic(self) -> bool:
        return self.base.is_quadratic

    def at(self, scores: Array) -> Tangent:
        now = self._with(self.memory.biases, scores)
        for _ in range(_NEWTON_STEPS):
            assert now.biases is not None
            gradient = self.cells.margins(now.slope) + self.ridge * now.biases
            step = -self._solver(now.curvature, self.reduction if self.is_quadratic else _NEWTON_REDUCTION)(gradient)
            promised, before = -inner(gradient, step) / 2, now
            for length in 0.5 ** np.arange(_HALVINGS):
                now = self._with(before.biases + length * step, scores)
                if self.is_quadratic or now.value <= before.value * (1 + len(scores) * EPS):
                    break
            if self.is_quadratic or promised * _NEWTON_REDUCTION**2 <= self.reduction**2 * now.value:
                break
        assert now.biases is not None
        self.memory.biases = now.biases
        return now

    def conjugate(self, slope: Array) -> float:
        return self.base.conjugate(slope) + inner(sums := self.cells.margins(slope), sums / self.ridge) / 2

    def curvature_times(self, curvature: Array, change: Array) -> Array:
        solve = self._solver(curvature, max(self.reduction, float(np.finfo(change.dtype).eps)))
        absorbed = solve(self.cells.margins(self.base.curvature_times(curvature, change)))
        return self.base.curvature_times(curvature, change - self.cells.sums(absorbed.astype(change.dtype)))

    def _with(self, biases: Array, scores: Array) -> Tangent:
        tangent = self.base.at(scores + self.cells.sums(biases))
        return tangent._replace(value=tangent.value + inner(biases, self.ridge * biases) / 2, biases=biases)

    def _solver(self, curvature: Array, reduction: float) -> LinearMap:
        """The inverse of the Hessian in the biases."""
        if curvature is self.memory.curvature and self.memory.solve is not None:
            return self.memory.solve
        D, margins, n = (
            self.cells.spread(curvature.astype(np.float64)),
            self.cells.margins(curvature),
            self.cells.shape[0],
        )
        diagonal, total = margins + self.ridge, float(margins[:n].sum())
        moves_intercept = self.fit_intercept and not self.is_quadratic and total > 0

        def apply(v: Array) -> Array:
            image: Array = diagonal * v + np.concatenate([times(D, v[n:]), times(D.T, v[:n])])
            return image - margins * (inner(margins, v) / total) if moves_intercept else image

        self.memory.curvature = curvature
        self.memory.solve = lambda b: conjugate_gradients(apply, b, diagonal, reduction, _STEPS)
        return self.memory.solve
