"""The nearest correlation matrix of bounded condition number, by Newton's method on the dual.

The matrices with t I <= X <= c t I for some t form a cone, and projecting on it clips the spectrum to [t, c t] for the
best t. With X(y) the projection of A + diag(y), the dual is 1/2 ||X(y)||^2 - sum y, and its gradient is diag X(y) - 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.lbfgs import SUFFICIENT_DECREASE
from gramsmith._numerics.linalg import EPS, diagonal_of, gram, matmul
from gramsmith._repair.problem.control import Control
from gramsmith._repair.structured.proofs import SPECTRAL_NOISE
from gramsmith._repair.structured.unit_rows import unit
from gramsmith._types import Array

_MAX_STEPS, _MAX_CG_STEPS, _MAX_TRIALS = 200, 200, 12
_DAMPING_STEP = 5.0
_SINGLE_FROM = 100  # rows, from which the early decompositions are worth taking in single precision
_SINGLE_RESIDUAL = 3e-3  # the step from here needs double precision


class _Point(NamedTuple):
    y: Array
    values: Array
    vectors: Array
    clipped: Array
    gradient: Array
    dual: float

    @property
    def residual(self) -> float:
        return float(np.abs(self.gradient).max())


def solve(A: Array, cap: float, control: Control) -> Iterator[tuple[Array, Array]]:
    """Ever better pairs of a matrix that meets the cap and a dual S."""
    n, size = len(A), linalg.norm(A)
    point, caution = _decomposed(A, 1 - A.diagonal(), cap, n >= _SINGLE_FROM and size < 10 * n), 1.0
    damping = 1.0
    for _ in range(_MAX_STEPS):
        single = point.vectors.dtype == np.float32
        if not control.step("Newton", point.residual):
            break
        # Rescaling the rows moves the ends of the spectrum by this share of themselves, which shrinking must undo.
        excess = max(point.residual * point.clipped[0], point.residual**2) * caution / control.tol
        if not single and excess <= 1:
            yield _answer(point, cap)
            caution *= 10
        successor, damping = _step(A, cap, point, damping, single and point.residual > _SINGLE_RESIDUAL)
        if successor is None and not single:
            break
        point = successor or _decomposed(A, point.y, cap, False)
    yield _answer(point, cap)


def _clipped(values: Array, cap: float) -> Array:
    """The projection of ascending eigenvalues. Its t is the root of a rising function that is linear between knots."""
    knots = np.maximum(np.sort(np.concatenate([values, values / cap])), 0)
    n_low, n_kept = np.searchsorted(values, knots), np.searchsorted(values / cap, knots, side="right")
    below, above = np.append(0, np.cumsum(values)), np.append(np.cumsum(values[::-1])[::-1], 0)
    slope = (n_low * knots - below[n_low]) - cap * (above[n_kept] - (len(values) - n_kept) * cap * knots)
    t = np.interp(0, np.maximum.accumulate(slope), knots)
    return np.clip(values, t, cap * t)


def _decomposed(A: Array, y: Array, cap: float, single: bool) -> _Point:
    """The best point of the form y + s, which takes one decomposition and has the right trace."""
    shifted, n = A.astype(np.float32 if single else np.float64), len(A)
    diagonal_of(shifted)[...] = A.diagonal() + y
    values, vectors = linalg.eigh(shifted, overwrite=True)
    values = values.astype(np.float64)
    shift = brentq(lambda s: _clipped(values + s, cap).sum() - n, -values[-1], 2 - values[0], xtol=EPS, disp=False)
    clipped = _clipped(values + shift, cap)
    gradient = matmul(np.square(vectors), clipped.astype(vectors.dtype)) - np.ones(n)
    return _Point(y + shift, values + shift, vectors, clipped, gradient, clipped @ clipped / 2 - (y + shift).sum())


def _newton_direction(point: _Point, cap: float, damping: float) -> Array:
    """Solve V h = -gradient, where V h = diag(P (Omega o (P' diag(h) P)) P') + z z'h, and z comes from moving t."""
    w, p, P = point.values, point.clipped, point.vectors
    low = w < p
    high = (p >= p[-1]) & ~low & low.any()
    groups = low, high, ~(low | high)
    # Omega is constant among the eigenvalues of one group, so the largest group's block needs no product.
    largest = int(np.argmax([group.sum() for group in groups]))
    rest, constant = ~groups[largest], float(largest == 2)
    apart = w[:, None] - w[rest]
    tied = np.abs(apart) <= EPS * np.abs(w).max()
    omega = np.where(tied, groups[2][rest], np.clip((p[:, None] - p[rest]) / np.where(tied, 1, apart), 0, 1)) - constant
    omega[~rest] *= 2
    omega, Q, squares = omega.astype(P.dtype), P[:, rest], np.square(P)
    ends = groups[0] + cap * groups[1]
    z = matmul(squares, (ends / (linalg.norm(ends) or 1.0)).astype(P.dtype)).astype(np.float64)
    diagonal = constant + z * z + np.einsum("ij,ij->i", matmul(squares, omega), squares[:, rest])
    diagonal = np.maximum(diagonal, 64 * np.finfo(P.dtype).eps)

    def hessian(h: Array) -> Array:
        rotated = matmul(P.T, h.astype(P.dtype)[:, None] * Q)
        rotated *= omega
        return np.asarray((constant + damping) * h + z * (z @ h) + np.einsum("ij,ij->i", matmul(P, rotated), Q))

    reduction = float(np.clip(point.residual / 4, 1e-4, 0.02))
    return conjugate_gradients(hessian, -point.gradient, diagonal + damping, reduction, _MAX_CG_STEPS)


def _step(A: Array, cap: float, point: _Point, damping: float, single: bool) -> tuple[_Point | None, float]:
    """The next point, if there is a better one, and the damping for the step after it.

    Where most eigenvalues are clipped the dual is nearly flat up to a kink, so Newton's step needs Marquardt's damping.
    """
    size = linalg.norm(point.gradient)
    noise = 64 * float(np.finfo(point.vectors.dtype).eps) * linalg.norm(point.values) * linalg.norm(point.clipped)
    for _ in range(_MAX_TRIALS):
        direction = _newton_direction(point, cap, damping * size / np.sqrt(len(A)))
        trial, promised = _decomposed(A, point.y + direction, cap, single), -float(point.gradient @ direction) / 2
        # When the dual is too flat to tell from its round-off, its gradient is not.
        gain = (
            (point.dual - trial.dual) / promised
            if promised > noise
            else 1 - linalg.norm(trial.gradient) / (size or 1.0)
        )
        damping *= 1 / _DAMPING_STEP if gain > 0.7 else 1 if gain > 0.25 else _DAMPING_STEP
        if gain > SUFFICIENT_DECREASE:
            return trial, damping
        if size <= 16 * np.finfo(point.vectors.dtype).eps * linalg.norm(point.values):
            break
    return None, 1.0


def _answer(point: _Point, cap: float) -> tuple[Array, Array]:
    """Rescale the rows to a unit diagonal, and shrink towards the identity until the cap holds again."""
    P, change = point.vectors.astype(np.float64), point.clipped - point.values
    X = gram(unit(P * np.sqrt(point.clipped)))
    least, most = linalg.eigvalsh(X)[[0, -1]]
    excess = most - cap * (least - SPECTRAL_NOISE * most)
    if excess > 0:
        X *= (cap - 1) / (excess + cap - 1)
    diagonal_of(X)[...] = 1
    up, down = change > 0, change < 0
    # The dual needs tr S+ = c tr S-, and under a large cap the negative part is lost in the subtraction above.
    change[down] *= change[up].sum() / cap / (-change[down].sum() or 1.0)
    return X, gram(P[:, up] * np.sqrt(change[up])) - gram(P[:, down] * np.sqrt(-change[down]))
