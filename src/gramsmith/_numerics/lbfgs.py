"""Limited-memory BFGS with a diagonal preconditioner."""

from collections import deque
from collections.abc import Callable

import numpy as np

from gramsmith._numerics.linalg import Array, inner

_MEMORY = 5
_SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
_BACKTRACKS = 8  # each cuts the step to a quarter; after so many, only round-off is in the way
_FIRST_STEP = 0.5  # both objects of a pair move at once, and the preconditioner supposes that one does


def descend(
    objective: Callable[[Array], tuple[float, Array]], x: Array, inverse_curvature: Array, max_iter: int, tol: float
) -> Array:
    """Minimise from x until a step gains less than `tol` of the value. `objective` is last called at the result."""
    value, gradient = objective(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    scaling = _FIRST_STEP
    for _ in range(max_iter):
        step = _direction(gradient, history, inverse_curvature, scaling)
        for _ in range(_BACKTRACKS):
            trial = x + step
            new_value, new_gradient = objective(trial)
            if new_value < value + _SUFFICIENT_DECREASE * min(inner(step, gradient), 0.0):
                break
            step *= 0.25
        else:
            objective(x)
            break
        change = new_gradient - gradient
        if (curvature := inner(step, change)) > 0 and (size := inner(change, inverse_curvature * change)) > 0:
            history.append((step, change, curvature))
            scaling = curvature / size
        gain = value - new_value
        x, value, gradient = trial, new_value, new_gradient
        if gain <= tol * value:
            break
    return x


def _direction(
    gradient: Array, history: deque[tuple[Array, Array, float]], inverse_curvature: Array, scaling: float
) -> Array:
    """The two-loop recursion."""
    direction, scratch = -gradient, np.empty_like(gradient)
    shares = []
    for step, change, curvature in reversed(history):
        shares.append(inner(step, direction) / curvature)
        direction -= np.multiply(change, shares[-1], out=scratch)
    direction *= inverse_curvature
    direction *= scaling
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction += np.multiply(step, share - inner(change, direction) / curvature, out=scratch)
    return direction
