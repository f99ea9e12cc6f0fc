"""Anderson acceleration (type II) of a fixed-point iteration."""

import numpy as np
from numpy.typing import DTypeLike

from gramsmith._numerics import linalg
from gramsmith._types import Array

_RIDGE = 1e-7  # relative; the history is held in float32, so nothing below this is signal


class Anderson:
    """Extrapolates from the last few points and their residuals."""

    def __init__(self, size: int, memory: int, dtype: DTypeLike) -> None:
        self._shape, self._dtype = (2, memory, size), dtype
        self._gram = np.zeros((memory, memory))
        self.reset()

    def reset(self) -> None:
        """Forget the history, and free its memory."""
        self._count = 0
        self._history: Array | None = None
        self._last: tuple[Array, Array] | None = None

    def retreat(self, residual: Array) -> Array | None:
        """If the last extrapolation led to a larger residual, the plain point that it replaced; and a fresh start."""
        if self._last is None or self._count == 0 or linalg.norm(residual) <= linalg.norm(self._last[1]):
            return None
        plain = self._last[0]
        self.reset()
        return plain

    def extrapolate(self, image: Array, residual: Array) -> Array:
        """The next point, given the plain next point `image` and the residual that led to it."""
        last, self._last = self._last, (image, residual)
        if last is None:
            return image
        if self._history is None:
            self._history = np.empty(self._shape, self._dtype)
        memory = len(self._gram)
        slot, held = self._count % memory, min(self._count + 1, memory)
        self._count += 1
        changes, image_changes = self._history[:, :held]
        np.subtract(residual.ravel(), last[1].ravel(), out=changes[slot], casting="same_kind")
        np.subtract(image.ravel(), last[0].ravel(), out=image_changes[slot], casting="same_kind")
        self._gram[slot, :held] = self._gram[:held, slot] = linalg.matmul(changes, changes[slot])
        gram = self._gram[:held, :held]
        # The second term keeps the mixture bounded when the residual has stopped changing, as on infeasible problems.
        ridge = _RIDGE * (gram.diagonal() + 1e-2 * linalg.inner(residual, residual))
        factor = linalg.cholesky(gram, shift=ridge)
        if factor is None:
            self.reset()
            return image
        overlap = linalg.matmul(changes, residual.ravel().astype(changes.dtype, copy=False))
        mixture = linalg.cholesky_solve(factor, overlap.astype(np.float64)).astype(changes.dtype)
        return np.asarray(image - linalg.matmul(image_changes.T, mixture).reshape(image.shape))
