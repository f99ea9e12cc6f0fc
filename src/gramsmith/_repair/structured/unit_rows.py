"""A correlation matrix of low rank, or of a few factors, by L-BFGS on rows of unit length.

For a rank, X = Y Y'. For factors, Y has one further column, the root of each unique variance, which only the diagonal
of X sees. Neither problem is convex.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.eigenpairs import rough_leading_eigenpairs
from gramsmith._numerics.lbfgs import minimise
from gramsmith._numerics.linalg import EPS, diagonal_of, gram, inner, matmul, row_squares
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem, row_blocks
from gramsmith._repair.structured.proofs import row_scales
from gramsmith._types import Array

_ROUNDS = (10, 30, *[200] * 100)  # steps between turns to the principal axes, in which the preconditioner is diagonal
_SETTLED = 1e-5  # of the allowed gap: what a step may still promise, since the whole way down is many such steps
_EXACT = 1e-3  # of the allowed gap: a distance that needs no further step
_CANCELS = 1e-7  # below this share of ||A||^2 the objective is summed entry by entry, not from Gram matrices
_RIDGE = 1e-6  # of a row's largest curvature, for a column that has vanished
_JITTER = 1e-2  # of what the start leaves unexplained; it moves the start off a saddle


class Descent(NamedTuple):
    factor: Array
    value: float
    settled: bool


def unit(Y: Array) -> Array:
    return np.asarray(Y / np.sqrt(row_squares(Y))[:, None])


def _dots(A: Array, B: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", A, B))[:, None]


def principal_axes(L: Array) -> Array:
    """L turned so that its columns are orthogonal, the largest first, and lean positive."""
    turned = matmul(L, linalg.eigh(gram(L.T))[1][:, ::-1])
    return np.asarray(turned * np.where(turned.sum(axis=0) < 0, -1.0, 1.0))


class RowFit:
    """Half the squared distance off the diagonal, in units of the largest weight there."""

    def __init__(self, problem: Problem, width: int, control: Control, *, factors: bool) -> None:
        self._problem, self._width, self._control, self._factors = problem, width, control, factors
        self._A, n, w = problem.target.copy(), problem.n, problem.row_weights
        diagonal_of(self._A)[...] = 0
        self._even = w is not None and w.min() == w.max()
        self._size = inner(self._A if self._even else self._W2 * self._A, self._A)
        self._gap = control.tol * np.sqrt(self._size + n * (1 if self._even else self._W2.mean()))

    @cached_property
    def _W2(self) -> Array:
        W = self._problem.weights.copy()
        diagonal_of(W)[...] = 0
        return np.asarray(np.square(W / (W.max() or 1.0)))

    def start(self, rng: np.random.Generator, *, spectral: bool) -> Array:
        """The leading principal components, or rows at random."""
        n, r = self._problem.n, self._width
        L = np.zeros((n, r))
        if spectral:
            values, vectors = rough_leading_eigenpairs(self._filled(), r, rng)
            L = vectors * np.sqrt(np.maximum(values, 0))
        left = np.abs(1 - row_squares(L))[:, None]
        L = L + rng.normal(size=(n, r)) * left * (_JITTER if spectral else 1.0) / np.sqrt(r)
        if self._factors:  # a row that starts without unique variance could never gain any
            L = np.column_stack([L, np.sqrt(np.maximum(1 - row_squares(L), 0.1))])
        return unit(L)

    def _filled(self) -> Array:
        """The target with a unit diagonal, and the mean of the known entries in the gaps."""
        A = self._A.copy()
        if self._problem.unknown is not None and (known := self._W2 > 0).any():
            A[~known] = A[known].mean()
        diagonal_of(A)[...] = 1
        return A

    def descend(self, Y: Array) -> Descent:
        if Y.shape[1] == 1:
            return self._flip_signs(Y[:, 0])
        for steps in _ROUNDS:
            Y = unit(Y)
            Y[:, : self._width] = principal_axes(Y[:, : self._width])
            Y, value, promised, used = self._round(Y, steps)
            if self._control.limit_reached or (used < steps and (used == 1 or self._is_settled(value, promised))):
                break
        settled = self._is_settled(value, promised) or (used == 1 and promised <= 1e3 * EPS * (self._size + value))
        return Descent(unit(Y)[:, : self._width], value, settled)

    def _is_settled(self, value: float, promised: float) -> bool:
        distance = np.sqrt(2 * max(value, 0.0))
        return bool(distance <= _EXACT * self._gap or promised <= _SETTLED * self._gap * distance)

    def _value_and_gradient(self, L: Array, quick: bool) -> tuple[float, Array]:
        if quick:
            K, AL, h = gram(L.T), matmul(self._A, L), row_squares(L)
            gradient = matmul(L, K) - AL - h[:, None] * L
            return (inner(K, K) - inner(h, h) + self._size) / 2 - inner(L, AL), 2 * gradient
        error = matmul(L, L.T)
        error -= self._A
        pull = self._W2 * error
        return inner(pull, error) / 2, 2 * matmul(pull, L)

    def _round(self, Z: Array, steps: int) -> tuple[Array, float, float, int]:
        """Descend on rows of any length, which stand for their directions."""
        r, n, quick = self._width, len(Z), self._even
        Y, value, multipliers = Z, np.inf, np.zeros((n, 1))

        def objective(Z: Array) -> tuple[float, Array]:
            nonlocal Y, value, multipliers
            inverse_length = 1 / np.sqrt(row_squares(Z))[:, None]
            Y = Z * inverse_length
            value, G = self._value_and_gradient(np.ascontiguousarray(Y[:, :r]), quick)
            G = np.column_stack([G, np.zeros(n)]) if self._factors else G
            multipliers = _dots(G, Y)
            G -= multipliers * Y
            G *= inverse_length
            return value, G

        first = objective(Z)
        if quick and value <= _CANCELS * self._size:
            quick = False
            first = objective(Z)
        # The diagonal of Gauss and Newton's matrix, and the curvature that the sphere adds.
        H = np.zeros_like(Z)
        squares = np.square(Z[:, :r])
        H[:, :r] = 2 * (squares.sum(axis=0) - squares if self._even else matmul(self._W2, squares))
        H += np.abs(multipliers) / 4 + _RIDGE * (H.max(axis=1, keepdims=True) + EPS)
        normals = Z / H
        normals /= np.sqrt(_dots(normals, Z))

        def precondition(G: Array) -> Array:
            return np.asarray(G / H - _dots(G, normals) * normals)

        def proceed(value: float, promised: float) -> bool:
            if going := not (self._is_settled(value, promised) or self._control.limit_reached):
                self._control.step("L-BFGS")
            return going

        Z, promised, used = minimise(
            objective, Z, precondition, max_steps=steps, memory=5, backtracks=(20, 0.3), start=first, proceed=proceed
        )
        return Z, value, promised, used

    def _flip_signs(self, y: Array) -> Descent:
        """At rank one each row is 1 or -1, and the neighbours of a point are those with one sign turned."""
        pulls, y = self._W2 * self._A, y.copy()
        field = matmul(pulls, y)
        while not (settled := (y * field).min() >= -EPS * len(y)) and not self._control.limit_reached:
            k = int(np.argmin(y * field))
            y[k] = -y[k]
            field += 2 * y[k] * pulls[k]
            self._control.step("sign flips")
        return Descent(y[:, None], self._value_and_gradient(y[:, None], False)[0], bool(settled))


def dual_at(problem: Problem, L: Array, common: Array) -> Array | None:
    """The S of `proofs.rank_bound` at which `common`, which is L L' off the diagonal, is stationary in both minima."""
    if (d := row_scales(problem)) is None:
        return None
    S, lengths = np.empty_like(common), row_squares(L)
    for rows in row_blocks(problem.n):
        pull = np.square(problem.weights[rows]) * (common[rows] - problem.target[rows])
        diagonal_of(pull[:, rows])[...] = 0
        multipliers = _dots(pull, common[rows])[:, 0] / np.maximum(lengths[rows], EPS)
        np.subtract(pull, np.outer(d[rows] ** 2, d**2) * common[rows], out=S[rows])
        diagonal_of(S[rows, rows])[...] = -multipliers - d[rows] ** 4 * lengths[rows]
    return S
