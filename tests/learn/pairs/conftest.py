from dataclasses import dataclass

import numpy as np
import pytest


@dataclass
class Planted:
    """Explicit features, whose last objects no pair mentions, and noisy labels from a rank-two parameter."""

    X: np.ndarray
    Y: np.ndarray
    pairs: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @property
    def kernels(self):
        return {"row_kernel": self.X @ self.X.T, "col_kernel": self.Y @ self.Y.T}

    @property
    def grid(self):
        return np.indices((len(self.X), len(self.Y))).reshape(2, -1).T


@pytest.fixture
def planted():
    def make(seed=0, shape=(14, 11), dimensions=(5, 13), m=90, noise=0.3):
        rng = np.random.default_rng(seed)
        X, Y = (rng.normal(size=(n, d)) / np.sqrt(d) for n, d in zip(shape, dimensions, strict=True))
        X[1] = X[0]
        pairs = np.column_stack([rng.integers(0, n - 2, m) for n in shape])
        W = rng.normal(size=(dimensions[0], 2)) @ rng.normal(size=(2, dimensions[1]))
        y = (X @ W @ Y.T)[tuple(pairs.T)] + noise * rng.normal(size=m) + 3
        return Planted(2 * X, Y / 3, pairs, y, rng.uniform(0.2, 3, m))

    return make
