"""Gauss-Newton on a factor: move F as little as possible until F F' meets a box and equalities.

Clipping a nearly feasible matrix would break semidefiniteness, and shifting its diagonal would cost distance in
proportion to the error. A move of the factor stays in the cone and, at a solution, costs only the error squared. So a
solver needs half as many digits. The same routine mends the dual, and finishes low-rank completions.
"""

import time

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.linalg import EPS, diagonal_of, orthogonal_to
from gramsmith._repair.problem.definition import Box, Equalities
from gramsmith._types import Array

_MAX_STEPS = 25
_MAX_CG_STEPS = 100
_PATIENCE = 3  # steps that may pass without halving the error
_SINGLE_PRECISION_FROM = 150  # the linear solves are rough, so large ones run in float32


def refit(
    F: Array,
    box: Box,
    *,
    equalities: Equalities | None = None,
    near: Array | None = None,
    margin: Array | float = 0.0,
    null_space: Array | None = None,
    accuracy: float = 0.0,
    deadline: float = np.inf,
) -> tuple[Array, float]:
    """The moved factor, and the norm of what F F' + diag(margin) still violates.

    Entries of `near` that lie on a bound are held there, since a multiplier may be paying for them. The factor stays
    orthogonal to `null_space`. The work ends at `accuracy` or the `deadline`, or else at round-off.
    """
    F = orthogonal_to(null_space, F)
    lower, upper = box.dense()
    held, goal = lower == upper, np.where(lower == upper, lower, 0.0)
    if near is not None:
        for bound in lower, upper:
            touching = np.isfinite(bound) & (np.abs(near - bound) <= 2e-7 * np.abs(bound))  # float32 bounds too
            held, goal = held | touching, np.where(touching, bound, goal)
    best, least, unimproved = F, np.inf, 0
    for _ in range(_MAX_STEPS):
        Z = linalg.gram(F)
        diagonal_of(Z)[...] += margin
        inside = np.clip(Z, lower, upper)
        outside = inside != Z
        unmet = np.zeros(0) if equalities is None else equalities.values - equalities.apply(Z)
        violation = float(np.hypot(linalg.norm(inside - Z), linalg.norm(unmet)))
        unimproved = 0 if violation < least / 2 else unimproved + 1
        if violation < least:
            best, least = F, violation
        noise = 2 * EPS * Z.trace()
        if violation <= max(accuracy, noise) or unimproved > (_PATIENCE if least > 16 * noise else 0):
            break
        if not violation < 1e3 * least or time.monotonic() > deadline:
            break
        # More entries can be held than a factor of this rank has freedom for. Those inside the box then go free.
        held = (lower == upper) | outside if unimproved else held | outside
        goal = np.where(outside, inside, goal)
        enough = max(accuracy, noise) / violation / 2
        error = np.where(held, goal - Z, 0.0)
        del Z, inside
        F = F + _step(F, held, error, equalities, unmet, null_space, enough)
    return best, least


def _step(
    F: Array, held: Array, error: Array, equalities: Equalities | None, unmet: Array, N: Array | None, enough: float
) -> Array:
    """dF = G F (F'F + tau I)^-1, for the G on the constraints that removes their error to first order.

    F F' then changes by G P + P G, where P is nearly the projector on the range of F. That system is well conditioned
    whatever the spectrum of F, and tau keeps the step short along directions that F barely has.
    """
    n = len(F)
    size = linalg.norm(F) ** 2 / n
    if size == 0:
        return np.zeros_like(F)
    unit = float(np.hypot(linalg.norm(error), linalg.norm(unmet)))
    relative = min(1.0, unit / size / n**0.5)
    factor = linalg.cholesky(linalg.gram(F.T), shift=size * max(relative**0.75, 1e-9))
    assert factor is not None, "a Gram matrix with a ridge above its round-off is definite"
    whitened = linalg.solve_triangular(factor, F.T)
    dtype = np.float32 if n > _SINGLE_PRECISION_FROM and N is None else np.float64
    P, mask = linalg.gram(whitened.T.astype(dtype)), held.astype(dtype)

    def spread(unknowns: Array) -> Array:
        G = unknowns[: n * n].reshape(n, n)
        return G if equalities is None else G + equalities.adjoint(unknowns[n * n :]).astype(dtype)

    diagonal = (P.diagonal() + P.diagonal()[:, None]).ravel() + np.finfo(dtype).tiny ** 0.5
    if equalities is not None:
        diagonal = np.append(diagonal, equalities.operator.power(2) @ diagonal + (unmet == 0)).astype(dtype)
    damping = max(relative / 10, 1e-10) * diagonal  # constraints may be redundant, and then inconsistent by round-off

    def apply(unknowns: Array) -> Array:
        half = orthogonal_to(N, linalg.matmul(spread(unknowns), P))
        change = half + half.T
        image = (change * mask).ravel()
        if equalities is not None:
            image = np.append(image, equalities.apply(change)).astype(dtype)
        image += damping * unknowns
        return np.asarray(image)

    b = np.append((error / unit).astype(dtype), (unmet / unit).astype(dtype))
    reduction = float(np.clip(max(relative**0.75, enough), 1e-4, 0.1))
    G = spread(conjugate_gradients(apply, b, diagonal, reduction, _MAX_CG_STEPS))
    leverage = linalg.solve_triangular(factor, whitened, transpose=True).T
    return np.asarray(unit * orthogonal_to(N, linalg.matmul(G, leverage.astype(dtype)).astype(np.float64)))
