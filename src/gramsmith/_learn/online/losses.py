"""Losses of one prediction, with what the online update and the batch solver need of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_real, check_choice
from gramsmith._kernels.functions import KernelFunction, Points
from gramsmith._numerics.linalg import EPS
from gramsmith._types import Array

NAMES = ("squared", "absolute")
_MAX_ROOT_STEPS = 100  # bisection alone would need 53
_FEWEST_TO_JUDGE = 10  # targets in a batch, before their range is worth a warning

UserLoss = Callable[[Array, Array], Sequence[ArrayLike]]


@dataclass(frozen=True)
class Loss:
    """`function` is one of `NAMES`, or maps (predictions, targets) to (values, derivatives)."""

    function: str | UserLoss

    def __post_init__(self) -> None:
        if not callable(self.function):
            check_choice(self.function, "loss", NAMES)

    def __call__(self, p: Array, y: Array, *, needs_values: bool = True) -> tuple[Array, Array]:
        if not callable(self.function):
            error = p - y
            return (error**2, 2 * error) if self.function == "squared" else (np.abs(error), np.sign(error))
        answer = self.function(p.copy(), y.copy())
        parts = [as_real(part, "The loss's answer") for part in answer] if isinstance(answer, tuple | list) else []
        if len(parts) != 2 or any(part.size != p.size for part in parts):
            raise InputError(
                "loss(predictions, targets) must return two arrays as long as its arguments: the losses, and their "
                "derivatives by the predictions."
            )
        values, slopes = parts[0].ravel(), parts[1].ravel()
        if not (finite := (np.isfinite(values) | (not needs_values)) & np.isfinite(slopes)).all():
            i = int(np.argmin(finite))
            raise InputError(
                f"At the prediction {p[i]:.6g} and the target {y[i]:.6g} the loss is {values[i]:.6g} and its "
                f"derivative {slopes[i]:.6g}. Both must be finite."
            )
        return values, slopes

    def proximal(self, v: Array, y: Array, step: Array, ceiling: Array) -> Array:
        """The minimiser of loss(p) + (p - v)^2 / (2 step) for each point. Predictions lie in [0, ceiling]."""
        if self.function == "squared":
            return np.asarray((v + 2 * step * y) / (1 + 2 * step))
        if self.function == "absolute":
            return np.asarray(v - np.clip(v - y, -step, step))

        def excess(p: Array) -> Array:
            with np.errstate(over="ignore"):  # a bracket's far end may be where only the derivative is finite
                return np.asarray(p - v + step * self(p, y, needs_values=False)[1])

        # The ends are left out, because losses such as the logarithmic one are infinite there.
        low, high = EPS * np.minimum(ceiling, np.abs(v) + np.abs(y) + EPS), (1 - EPS) * ceiling
        start = np.clip(v, low, high)
        other = np.clip(start - excess(start), low, high)  # the slope is at least 1, so the root lies between the two
        return _increasing_root(excess, np.minimum(start, other), np.maximum(start, other))

    def warn_of_range(self, y: Array, kernel: KernelFunction, points: Points, *, is_normalised: bool) -> None:
        """Say so if no W can come near many of the targets. What the user's own loss makes of a target is unknown."""
        if callable(self.function) or len(y) < _FEWEST_TO_JUDGE:
            return
        ceiling, reach = (kernel.diagonal(points), "to k(x, x)") if is_normalised else (np.inf, "up")
        if (outside := np.count_nonzero((y < 0) | (y > ceiling))) > len(y) / 3:
            warn(
                f"{outside} of the {len(y)} targets are out of the model's reach: x' W x runs from 0 {reach}. "
                "Shift and scale y into that range."
            )


def _increasing_root(f: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The roots of many functions of slope at least 1, or the nearer end: secant steps and bisections in turn."""
    f_low, f_high, resolution = f(low), f(high), 4 * EPS * high
    root = np.where(f_low >= 0, low, high)
    active = (f_low < 0) & (f_high > 0)
    for step in range(_MAX_ROOT_STEPS):
        if not active.any():
            break
        share = 0.5 if step % 2 else -f_low / np.where(active, f_high - f_low, 1.0)
        root = np.where(active, low + share * (high - low), root)
        value = f(root)
        below = value < 0
        low, f_low = np.where(below, root, low), np.where(below, value, f_low)
        high, f_high = np.where(below, high, root), np.where(below, f_high, value)
        active &= (np.abs(value) > resolution) & (high - low > resolution)
    return root
