"""Preconditioned conjugate gradients on arrays of any shape."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gramsmith._numerics.linalg import inner
from gramsmith._types import Array

LinearMap = Callable[[Array], Array]


class Progress(NamedTuple):
    """Where the iteration stands. The next step overwrites the arrays."""

    x: Array
    residual: Array
    energy: float  # the residual's squared length in the preconditioner's norm
    length: float  # of the step that led here, along the direction that `apply` was last given


def conjugate_steps(apply: LinearMap, b: Array, precondition: LinearMap) -> Iterator[Progress]:
    """From x = 0 towards apply(x) = b, for a semidefinite map, until the caller stops or round-off does."""
    x, residual = np.zeros_like(b), b.copy()
    direction = precondition(residual)
    energy, length = inner(residual, direction), 0.0
    while True:
        yield Progress(x, residual, energy, length)
        if not (energy > 0 and (curvature := inner(direction, image := apply(direction))) > 0):
            return
        length = energy / curvature
        x += length * direction
        residual -= length * image
        preconditioned = precondition(residual)
        previous, energy = energy, inner(residual, preconditioned)
        direction *= energy / previous
        direction += preconditioned


def conjugate_gradients(apply: LinearMap, b: Array, diagonal: Array | float, reduction: float, max_steps: int) -> Array:
    """Solve apply(x) = b, until the residual, preconditioned by a diagonal, has fallen by `reduction`."""
    for steps, now in enumerate(conjugate_steps(apply, b, lambda residual: residual / diagonal)):
        if steps == 0:
            goal = reduction**2 * now.energy
        if steps == max_steps or not now.energy > goal:
            break
    return now.x
