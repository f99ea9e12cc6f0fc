"""Preconditioned limited-memory BFGS, for objectives that are never negative."""

from collections import deque
from collections.abc import Callable

import numpy as np

from gramsmith._numerics.linalg import inner
from gramsmith._types import Array

SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
_FIRST_STEP = 0.5  # both factors of a product move at once, and a preconditioner supposes that one does


def minimise(
    objective: Callable[[Array], tuple[float, Array]],
    x: Array,
    precondition: Callable[[Array], Array],
    *,
    max_steps: int,
    memory: int,
    backtracks: tuple[int, float],
    start: tuple[float, Array] | None = None,
    least_gain: float = -np.inf,
    least_promise: float = -np.inf,
    round_off: float = 0.0,
    rescale_every: int = 1,
    proceed: Callable[[float, float], bool] | None = None,
) -> tuple[Array, float, int]:
    """The last point, the decrease that the last direction promised, and the steps tried.

    `objective` gives the value and the gradient, which at x are `start` if they are known; it is last called at the
    result. `backtracks` says how often, and by what factor, a step may be cut. The descent ends at a step that gains or
    promises less than the given share of the value, which is itself known only to the share `round_off`.
    It also ends before a step if `proceed(value, promised)` says so. Renewing the preconditioner's scale costs a call
    of it, which `rescale_every` spaces out.
    """
    value, gradient = start or objective(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
    scale, scratch = _FIRST_STEP, np.empty_like(gradient)
    for used in range(1, max_steps + 1):
        step, shares = -gradient, []
        for past, change, curvature in reversed(history):
            shares.append(inner(past, step) / curvature)
            step -= np.multiply(change, shares[-1], out=scratch)
        step = precondition(step)
        step *= scale
        for past, change, curvature in history:
            step += np.multiply(past, shares.pop() - inner(change, step) / curvature, out=scratch)
        slope = inner(step, gradient)
        if (promised := -slope / 2) <= least_promise * value and used > 1:
            break
        if proceed is not None and not proceed(value, promised):
            break
        for _ in range(backtracks[0]):
            new_value, new_gradient = objective(trial := x + step)
            if new_value < value + SUFFICIENT_DECREASE * min(slope, 0.0) + round_off * value:
                break
            step *= backtracks[1]
            slope *= backtracks[1]
        else:
            objective(x)
            break
        change = new_gradient - gradient
        if (curvature := inner(step, change)) > 0:
            if used > memory and used % rescale_every:
                history.append((step, change, curvature))
            elif (size := inner(change, precondition(change))) > 0:
                history.append((step, change, curvature))
                scale = curvature / size
        x, gain, value, gradient = trial, value - new_value, new_value, new_gradient
        if gain <= least_gain * value:
            break
    return x, promised, used
