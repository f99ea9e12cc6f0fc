"""From a definite completion to the one of largest determinant, by Newton's method with conjugate gradients.

With S the inverse of X, the gradient of logdet on the unknown entries is S and its Hessian is D -> -S D S. Unlike a
first-order step, a Newton step measures how far the centre still is.
"""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._repair.problem.control import Control
from gramsmith._repair.solvers.base import POLISH_UP_TO
from gramsmith._types import Array

_MAX_STEPS = 40
_MAX_CG_STEPS = 120
_CG_REDUCTION = 0.1
_MAX_BACKTRACKS = 30
_SINGLE_PRECISION_CURVATURE = 1e4  # the largest entry of S, on the correlation scale, that float32 products resolve
_FULL_STEP_DECREMENT = 0.25  # below it self-concordance guarantees a gain, which round-off could hide


def centre(X: Array, unknown: Array, accuracy: float, control: Control) -> tuple[Array, bool]:
    """The best completion reached, and whether the last step moved it by less than `accuracy`, relatively."""
    L = linalg.cholesky(X)
    for _ in range(_MAX_STEPS):
        if L is None or control.limit_reached:
            break
        direction, decrement = _newton_step(linalg.cholesky_inverse(L), unknown)
        height = np.log(L.diagonal()).sum()
        for step in 0.5 ** np.arange(_MAX_BACKTRACKS):
            trial = X + step * direction
            L = linalg.cholesky(trial)
            if L is not None and (decrement < _FULL_STEP_DECREMENT or np.log(L.diagonal()).sum() > height):
                break
        else:
            break
        X, move = trial, linalg.norm(direction) / linalg.norm(X)
        control.step("Tie-break", move)
        if move <= accuracy and decrement < _FULL_STEP_DECREMENT:
            return X, True
    return X, False


def _newton_step(S: Array, unknown: Array) -> tuple[Array, float]:
    """The step, and the square of Newton's decrement."""
    gradient = S * unknown
    size = linalg.norm(gradient) or 1.0
    if len(S) > POLISH_UP_TO and S.diagonal().max() < _SINGLE_PRECISION_CURVATURE:
        S = S.astype(np.float32)
    half_mask = unknown * S.dtype.type(0.5)

    def hessian(D: Array) -> Array:
        image = linalg.matmul(S, linalg.matmul(D, S))
        return np.asarray((image + image.T) * half_mask)

    diagonal = np.outer(S.diagonal(), S.diagonal()) + S * S
    direction = conjugate_gradients(hessian, (gradient / size).astype(S.dtype), diagonal, _CG_REDUCTION, _MAX_CG_STEPS)
    direction = size * direction.astype(np.float64)
    return direction, linalg.inner(direction, gradient)
