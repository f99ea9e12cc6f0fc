"""Points near the central path, and Newton steps between them.

The problem is to minimise t over u = (t, r) with t >= ||r||, r = weights (x - targets), p = signs (x - limits) >= 0 and
x = values, each on its own rows of x = A(X). Minimising the distance itself, not its square, keeps strict
complementarity when the distance is zero, so completions converge as fast as repairs. The duals of u, p and the exact
rows are v, z and y, with v[0] = 1 and S = -A'(weights v[1:] + signs z + y).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._repair.solvers.interior_point.cones import (
    Breakdown,
    NormScaling,
    SemidefinitePair,
    barrier_step,
    relative_norm_step,
)
from gramsmith._repair.solvers.interior_point.rows import Rows
from gramsmith._repair.solvers.interior_point.systems import System, sandwich
from gramsmith._types import Array

_HARD_STEP, _EASY_STEP = 0.75, 0.99  # shares of the way to the edge of a cone
_CORRECTIONS = 2  # of a centring step; each costs a solve, where another step would cost a factorisation
_NEAR_PATH = 0.5  # a centring step that lowers no eigenvalue by more than this share is taken whole
_NO_DISTANCE = 1e-150  # t stays here when no entry is weighted
_STIFFEST = 1e150  # keeps the compliance of an entry of negligible weight finite


@dataclass(frozen=True, eq=False)
class Step:
    X: Array
    S: Array
    u: Array
    v: Array
    p: Array
    z: Array
    y: Array


@dataclass(frozen=True, eq=False)
class Point:
    """Primal and dual variables strictly inside their cones. The equations between them need not hold yet."""

    rows: Rows
    pair: SemidefinitePair
    u: Array
    v: Array
    p: Array
    z: Array
    y: Array

    @classmethod
    def central(cls, rows: Rows, pair: SemidefinitePair, margins: Array) -> "Point":
        """Extend a central pair, keeping each bound's slack at no less than its row's margin."""
        mu = float(pair.scaled[0] ** 2)
        x = rows.functionals.apply(linalg.gram(pair.factor()))
        p = np.maximum(rows.signs * (x[rows.bounded] - rows.limits), margins[rows.bounded])
        v = np.zeros(1 + len(rows.weighted))
        v[0] = 1
        return cls(rows, pair, (norm_degree(rows) * mu or _NO_DISTANCE) * v, v, p, mu / p, np.zeros(len(rows.exact)))

    @cached_property
    def X(self) -> Array:
        return linalg.gram(self.pair.factor())

    @cached_property
    def x(self) -> Array:
        return self.rows.functionals.apply(self.X)

    @cached_property
    def S(self) -> Array:
        """The slack that the multipliers imply, which is the pair's once the dual is feasible."""
        rows = self.rows
        return rows.functionals.adjoint(-rows.total(rows.weights * self.v[1:], rows.signs * self.z, self.y))

    @cached_property
    def dual_residual(self) -> Array:
        """How far that slack is from the pair's, in scaled coordinates."""
        residual = sandwich(self.pair.G.T, self.S)
        return np.asarray((residual + residual.T) / 2 - np.diag(self.pair.scaled))

    @cached_property
    def primal_residuals(self) -> tuple[Array, Array, Array]:
        """What the weighted, the bounded and the exact rows lack."""
        rows, x = self.rows, self.x
        return (
            self.u[1:] - rows.weights * (x[rows.weighted] - rows.targets),
            self.p - rows.signs * (x[rows.bounded] - rows.limits),
            rows.values - x[rows.exact],
        )

    @cached_property
    def gap(self) -> float:
        scaled = self.pair.scaled
        return linalg.inner(scaled, scaled) + linalg.inner(self.u, self.v) + linalg.inner(self.p, self.z)

    @property
    def constraint_value(self) -> float:
        """The part of the dual objective that the bounds, fixed entries and equalities give."""
        rows = self.rows
        return linalg.inner(rows.signs * rows.limits, self.z) + linalg.inner(rows.values, self.y)

    @property
    def dual_objective(self) -> float:
        return linalg.inner(self.rows.weights * self.rows.targets, self.v[1:]) + self.constraint_value

    @property
    def mu(self) -> float:
        return self.gap / (len(self.pair.scaled) + norm_degree(self.rows) + len(self.p))

    def deviation(self, mu: float) -> float:
        """How far the point is from the path's point at `mu`, in the local norm. Bounds are left out."""
        scaled, degree = self.pair.scaled, norm_degree(self.rows)
        parts = [linalg.norm(scaled**2 / mu - 1), linalg.norm(self.pair.relative(self.dual_residual))]
        if degree:
            parts.append(np.sqrt(degree) * NormScaling(self.u, self.v).deviation(degree * mu))
        return linalg.norm(np.array(parts))

    def longest_steps(self, step: Step) -> tuple[float, float]:
        """How far the primal and the dual variables can each follow the step before they leave a cone."""
        least = [
            min(linalg.least_eigenvalue(matrix), norm[0], bounds.min(initial=-linalg.EPS))
            for matrix, norm, bounds in self._relative(step)
        ]
        return -1 / float(least[0]), -1 / float(least[1])

    def _relative(self, step: Step) -> tuple[tuple[Array, Array, Array], ...]:
        return (
            (self.pair.relative(step.X), relative_norm_step(self.u, step.u), step.p / self.p),
            (self.pair.relative(step.S), relative_norm_step(self.v, step.v), step.z / self.z),
        )

    def gap_after(self, step: Step, primal: float, dual: float) -> float:
        scaled = np.diag(self.pair.scaled)
        pairs = (scaled, step.X, scaled, step.S), (self.u, step.u, self.v, step.v), (self.p, step.p, self.z, step.z)
        return sum(linalg.inner(x + primal * dx, s + dual * ds) for x, dx, s, ds in pairs)

    def moved(self, step: Step, primal: float, dual: float) -> "Point":
        return replace(
            self, pair=self.pair.moved(primal * step.X, dual * step.S),
            u=self.u + primal * step.u, p=self.p + primal * step.p,
            v=self.v + dual * step.v, z=self.z + dual * step.z, y=self.y + dual * step.y,
        )  # fmt: skip

    def long_steps(self, step: Step) -> tuple[float, float]:
        """Primal and dual lengths that stop just short of the cones' edges, the shorter the harder the step was."""
        primal, dual = self.longest_steps(step)
        share = _HARD_STEP + (_EASY_STEP - _HARD_STEP) * min(1.0, primal, dual)
        return min(1.0, share * primal), min(1.0, share * dual)

    def centring_steps(self, step: Step, mu: float, bound_mu: float) -> tuple[float, float]:
        """Primal and dual lengths that minimise the barrier function, and so converge from anywhere."""
        counts = len(self.pair.scaled), 2, len(self.p)
        barriers = np.repeat([mu, mu * norm_degree(self.rows) / 2, bound_mu], counts)
        slopes = self.gap_after(step, 1, 0) - self.gap, self.gap_after(step, 0, 1) - self.gap
        lengths = []
        for slope, (matrix, *others) in zip(slopes, self._relative(step), strict=True):
            changes = np.concatenate([linalg.eigvalsh(matrix), *others])
            lengths.append(1.0 if changes.min() > -_NEAR_PATH else barrier_step(slope, changes, barriers))
        return lengths[0], lengths[1]


def norm_degree(rows: Rows) -> float:
    """The weight of the norm's barrier, beside one for each eigenvalue and bound. A light one shortens the steps."""
    return float(rows.functionals.n) if len(rows.weighted) else 0.0


class Newton:
    """The optimality conditions, linearised at one point and factorised."""

    def __init__(self, point: Point, system: System) -> None:
        self._point, self._system, rows = point, system, point.rows
        self._norm = norm = NormScaling(point.u, point.v)
        stiffness = rows.total(rows.weights**2 / norm.compliance, point.z / point.p, np.inf)
        self._compliance = 1 / np.maximum(stiffness, 1 / _STIFFEST)
        system.factorise(point.pair, self._compliance)
        # The norm couples its rows by a term of rank one, which one more solve takes care of.
        self._coupled: tuple[Array, Array, Array] | None = None
        if norm.axis[1:].any():
            nothing = np.zeros((len(point.pair.scaled),) * 2)
            self._coupled = self._uncoupled(nothing, -norm.axis[1:], 0.0, 0.0)[:3]

    def step(
        self, mu: float, *, bound_mu: float | None = None, predictor: Step | None = None, feasibility: float = 1.0
    ) -> Step:
        """The step to products of `mu` (on the bounds, of `bound_mu`) that removes this share of the primal residuals.

        A `predictor` supplies the second-order terms.
        """
        point, rows, norm = self._point, self._point.rows, self._norm
        cone_target = point.pair.target(mu, (predictor.X, predictor.S) if predictor else None)
        norm_target = norm.target(norm_degree(rows) * mu, (predictor.u, predictor.v) if predictor else None)
        products = (mu if bound_mu is None else bound_mu) - (predictor.p * predictor.z if predictor else 0.0)
        bound_target = products / point.z - point.p

        # Most of the norm's target lies along the axis, where the coupling would only have to cancel it again.
        along = norm_target[0] / norm.axis[0]
        norm_target -= along * norm.axis

        weighted, bounded, exact = (feasibility * residual for residual in point.primal_residuals)
        bounded = bounded + bound_target
        dX, dy, dv, q = self._uncoupled(cone_target - point.dual_residual, weighted + norm_target[1:], bounded, exact)
        coupling = -along
        if self._coupled is not None:
            unit_dX, unit_dy, unit_dv = self._coupled
            axis = norm.axis[1:]
            give = 0.5 / norm.compliance
            coupling = (linalg.inner(axis, dv) - give * along) / (give - linalg.inner(axis, unit_dv))
            dX, dy, dv = dX + coupling * unit_dX, dy + coupling * unit_dy, dv + coupling * unit_dv
            q = q - coupling * self._compliance * rows.total(rows.weights * axis / norm.compliance, 0.0)
        dz = (bounded - rows.signs * (q - self._compliance * dy)[rows.bounded]) * point.z / point.p
        dv = np.concatenate([[0.0], dv])
        du = norm_target - norm.compliance * dv - coupling * norm.axis if len(rows.weighted) else dv
        if not np.isfinite(dX.sum() + du.sum() + dy.sum()):
            raise Breakdown
        return Step(dX, cone_target - dX, du, dv, bound_target - dz * point.p / point.z, dz, dy[rows.exact])

    def _uncoupled(
        self, B: Array, weighted: Array, bounded: Array | float, exact: Array | float
    ) -> tuple[Array, Array, Array, Array]:
        point, rows, compliance = self._point, self._point.rows, self._norm.compliance
        forces = rows.total(rows.weights * weighted / compliance, rows.signs * bounded * point.z / point.p)
        q = forces * self._compliance
        q[rows.exact] = exact
        dX, dy = self._system.solve(B, q)
        dx = q - self._compliance * dy
        return dX, dy, (weighted - rows.weights * dx[rows.weighted]) / compliance, q

    def predictor_corrector(self, least_centring: float = 0.0) -> Step:
        """Mehrotra's step: aim at the solution, see how far that gets, and centre the more the less it does."""
        point, predictor = self._point, self.step(0.0)
        primal, dual = (min(1.0, length) for length in point.longest_steps(predictor))
        left = min(1.0, point.gap_after(predictor, primal, dual) / point.gap)
        return self.step(max(least_centring, left**2) * point.mu, predictor=predictor)

    def centring_step(self, mu: float, *, bound_mu: float | None = None, feasibility: float = 1.0) -> Step:
        """The same as `step`, corrected by its own second-order terms where they are small enough to trust."""
        step = self.step(mu, bound_mu=bound_mu, feasibility=feasibility)
        for _ in range(_CORRECTIONS):
            if not linalg.norm(linalg.symmetric_product(step.X, step.S)) < mu:
                break
            step = self.step(mu, bound_mu=bound_mu, predictor=step, feasibility=feasibility)
        return step


def centred(point: Point, step: Step, mu: float, bound_mu: float, sizes: Array) -> tuple[Point, float]:
    """The point after a centring step, and about how far its entries still are from the path, in units of `sizes`."""
    lengths = point.centring_steps(step, mu, bound_mu)
    moved = point.moved(step, *lengths)
    change = float(np.abs(sandwich(point.pair.G, step.X) / sizes).max())
    before, after = point.deviation(mu), moved.deviation(mu)
    return moved, change * after / before if min(lengths) == 1 and after < before else change
