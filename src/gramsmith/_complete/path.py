"""Fitting the factor model along a path of falling ridges.

Each stage minimises, over the observed pairs off the diagonal,

    1/2 sum w_ij (z_i . z_j + a_i + a_j - t_ij)^2  +  1/2 sum_k ridge_k |Z_k|^2  +  1/2 ridge |a|^2.

One ridge for all columns is the trace norm, which shrinks the strong components as much as it takes to hold down the
noise. Here ridge_k falls as column k grows: one step of majorising a log-determinant penalty. A column is worth adding
exactly where the residual has an eigenvalue above the ridge, so the rank grows as the ridge falls.
"""

from collections.abc import Callable

import numpy as np

from gramsmith._complete.misfit import misfit_for, working_precision
from gramsmith._complete.model import FactorModel, Scale
from gramsmith._complete.observed import Observed, row_sums
from gramsmith._numerics.lbfgs import minimise
from gramsmith._numerics.linalg import eigh, gram, inner, matmul, orthogonal_to
from gramsmith._types import Array

_RELIEF = 3.0  # a column whose strength is so many ridges has its ridge halved
_DEAD = 1e-2  # strength, in ridges, below which the penalty has removed a column
_FIRST_COLUMNS = 24  # later stages may double the rank
_KRYLOV_BLOCKS = 3
_RITZ_SHORTFALL = 0.7  # so short a Krylov space finds about this share of an eigenvalue
_MEMORY = 5
_BACKTRACKS = 8, 0.25  # after so many cuts, only round-off is in the way
_ITERATIONS = 15  # a stage; the next one starts warm, and so carries on the work
_TOLERANCE = 1e-3  # gain of a step, relative to the objective, below which predictions no longer move


class Targets:
    """The observed entries on a scale, with their weights."""

    def __init__(self, observed: Observed, scale: Scale) -> None:
        self.observed, self.scale = observed, scale
        values, precision = observed.values, working_precision(observed)
        if scale.units is not None:
            values = values / scale.unit_of(observed.rows, observed.columns)
        self.values = scale.targets(values).astype(precision)
        self.weights = scale.emphasis(values).astype(precision, order="C")
        if observed.precision is not None:
            self.weights *= observed.precision

    @property
    def first_ridge(self) -> float:
        """The norm that the observed matrix would have if it were all noise."""
        return float(2 * np.sqrt(max(len(self.values) / self.observed.n, 1.0)))


class Path:
    """The state of one fit. `hidden` marks entries that it must not see."""

    def __init__(
        self, targets: Targets, hidden: Array | None, rng: np.random.Generator, start: FactorModel | None = None
    ) -> None:
        weights = targets.weights if hidden is None else targets.weights * ~hidden
        self.misfit = misfit_for(targets.observed, targets.values, weights)
        self.rng, self.n = rng, targets.observed.n
        self.degrees = row_sums(weights, targets.observed.starts)
        self.density = max(float(self.degrees.mean()), 1e-6) / self.n
        empty = np.zeros((self.n, 0), weights.dtype)
        self.model = start or FactorModel(targets.scale, empty, np.zeros(self.n, weights.dtype), 0.0, np.zeros(0))
        self.squared_error = 0.0
        self.n_offsets = int(targets.scale.has_offsets)
        self._misfit_at(self._parameters(self.model.factor))

    def advance(self, ridge: float, max_rank: int) -> FactorModel:
        """Refit at this ridge, with as many further columns as it admits."""
        Z = self.model.factor[:, :max_rank]
        if (room := min(max_rank - Z.shape[1], max(_FIRST_COLUMNS, Z.shape[1]))) > 0:
            Z = np.hstack([Z, self._new_columns(ridge, room)])
        Z, squares = self._principal(Z, ridge)
        ridges = np.append(np.full(self.n_offsets, ridge), self._relieved(ridge, squares)).astype(Z.dtype)

        # On principal axes a row's Hessian is nearly diagonal. Half a ridge more keeps new, short columns in check.
        mean_squares = np.append(np.ones(self.n_offsets), squares / self.n).astype(Z.dtype)
        inverse_curvature = 1 / (self.degrees[:, None] * mean_squares + (ridges + ridge / 2))

        def objective(X: Array) -> tuple[float, Array]:
            error, descent = self._misfit_at(X)
            gradient = X * ridges
            penalty = float(np.einsum("ik,ik->k", gradient, X).sum(dtype=np.float64))
            gradient -= descent
            return error / 4 + penalty / 2, gradient

        X, _, _ = minimise(
            objective, self._parameters(Z), inverse_curvature.__mul__,
            max_steps=_ITERATIONS, memory=_MEMORY, backtracks=_BACKTRACKS, least_gain=_TOLERANCE,
        )  # fmt: skip
        offsets = X[:, 0].copy() if self.n_offsets else self.model.offsets
        Z, squares = self._principal(X[:, self.n_offsets :], ridge)
        self.model = FactorModel(self.model.scale, Z, offsets, ridge, self._relieved(ridge, squares))
        return self.model

    @property
    def noise_level(self) -> float:
        """The norm that the residual would have if it were noise."""
        return float(2 * np.sqrt(self.squared_error / self.n))

    def _relieved(self, ridge: float, squares: Array) -> Array:
        return np.asarray(ridge / (1 + self.density * squares / (_RELIEF * ridge)))

    def _parameters(self, Z: Array) -> Array:
        return np.column_stack([self.model.offsets, Z]) if self.n_offsets else Z

    def _misfit_at(self, X: Array) -> tuple[float, Array]:
        """The squared error, and minus the gradient of a quarter of it."""
        if not self.n_offsets:
            self.squared_error, product = self.misfit.update(X, X)
            return self.squared_error, product
        ones = np.ones((self.n, 1), X.dtype)
        self.squared_error, product = self.misfit.update(np.hstack([X, ones]), np.hstack([ones, X[:, 1:], X[:, :1]]))
        return self.squared_error, product[:, :-1]

    def _principal(self, Z: Array, ridge: float) -> tuple[Array, Array]:
        """Z on its principal axes, longest first and without dead columns; and their squared lengths."""
        squares, axes = eigh(gram(Z.T.astype(np.float64)))
        alive = np.flatnonzero(self.density * squares > _DEAD * ridge)[::-1]
        return matmul(Z, axes[:, alive].astype(Z.dtype)), squares[alive]

    def _new_columns(self, ridge: float, count: int) -> Array:
        values, vectors = leading_eigenpairs(self.misfit.times, self.model.factor, count, self.rng, _KRYLOV_BLOCKS)
        useful = values > _RITZ_SHORTFALL * ridge
        # Half the length that would be best if the gaps were evenly spread, since overshooting costs more.
        lengths = np.sqrt(np.maximum(values[useful] - ridge, 0.1 * ridge) / (2 * self.density))
        return np.asarray(vectors[:, useful] * lengths, dtype=vectors.dtype)


def leading_eigenpairs(
    times: Callable[[Array], Array], like: Array, count: int, rng: np.random.Generator, n_blocks: int
) -> tuple[Array, Array]:
    """The largest Ritz values of a symmetric operator on a random block Krylov space, and their vectors."""
    block = rng.standard_normal((len(like), count), like.dtype)
    basis, images = like[:, :0], []
    for _ in range(n_blocks):
        for _ in range(2):  # one pass leaves the round-off of a nearly dependent block
            block = _orthonormal(orthogonal_to(basis, block), inner(block, block))
        basis = np.hstack([basis, block])
        block = np.ascontiguousarray(times(block))
        images.append(block)
    values, vectors = eigh(np.hstack([matmul(basis.T, image) for image in images]).astype(np.float64))
    return values[::-1][:count], matmul(basis, vectors[:, ::-1][:, :count].astype(like.dtype))


def _orthonormal(block: Array, square_before: float) -> Array:
    """An orthonormal basis of what stands above round-off in a block that had the given squared norm."""
    squares, axes = eigh(gram(block.T).astype(np.float64))
    kept = squares > 10 * np.finfo(block.dtype).eps * square_before
    return matmul(block, (axes[:, kept] / np.sqrt(squares[kept])).astype(block.dtype))
