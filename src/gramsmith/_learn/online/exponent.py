"""The exponent S = L' D L of the matrix exponentiated gradient update, in the form that multiplies a vector fastest.

A product through L reads each of its rows twice, on one thread. With S itself BLAS reads half of it once, on all
threads. Adding a step to S would cost several products, so the latest steps wait beside it and are added together.
"""

from dataclasses import dataclass

import numpy as np

from gramsmith._learn.online.dictionary import NOTHING, Growing
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import matmul, symmetric_times
from gramsmith._types import Array

_WAITING = 64  # steps; with 2,000 points, fewer spend more on adding them and more on multiplying by them


@dataclass(frozen=True)
class Exponent:
    """``settled + rows' diag(steps) rows``, padded with zeros to make room for the coordinates of the waiting rows."""

    settled: Array
    rows: Growing
    steps: Growing = NOTHING

    @classmethod
    def of(cls, S: Array) -> "Exponent":
        n, width = len(S), len(S) + _WAITING
        require_memory(8.0 * width * width, f"A model of {n:,} points", "Set max_dictionary to bound it.")
        settled = np.zeros((width, width))
        settled[:n, :n] = S
        return cls(settled, Growing.of(np.zeros((0, width))))

    def plus(self, step: float, x: Array) -> "Exponent":
        """S + step x x', for coordinates that are one longer than the last."""
        rows, steps = self.rows.extended(self._padded(x)[None]), self.steps.extended(np.array([step]))
        if rows.size < _WAITING:
            return Exponent(self.settled, rows, steps)
        S = matmul(rows.values.T, steps.values[:, None] * rows.values)
        S += self.settled
        return Exponent.of(S)

    def times(self, v: Array) -> Array:
        padded, rows = self._padded(v), self.rows.values
        image = symmetric_times(self.settled, padded)
        image += matmul(rows.T, self.steps.values * matmul(rows, padded))
        return image[: len(v)]

    def _padded(self, v: Array) -> Array:
        padded = np.zeros(len(self.settled))
        padded[: len(v)] = v
        return padded
