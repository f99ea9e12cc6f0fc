"""Preconditioned conjugate gradients on arrays of any shape."""

from collections.abc import Callable

import numpy as np

from gramsmith._numerics.linalg import Array, inner


def conjugate_gradients(
    apply: Callable[[Array], Array], b: Array, diagonal: Array | float, reduction: float, max_steps: int
) -> Array:
    """Solve apply(x) = b for a semidefinite map, until the preconditioned residual has fallen by `reduction`."""
    x, residual = np.zeros_like(b), b.copy()
    direction = residual / diagonal
    energy = inner(residual, direction)
    goal = reduction**2 * energy
    for _ in range(max_steps):
        if not energy > goal:
            break
        image = apply(direction)
        curvature = inner(direction, image)
        if not curvature > 0:
            break
        x += (energy / curvature) * direction
        residual -= (energy / curvature) * image
        preconditioned = residual / diagonal
        previous, energy = energy, inner(residual, preconditioned)
        direction = preconditioned + (energy / previous) * direction
    return x
