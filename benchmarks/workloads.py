"""The synthetic problems behind the figures. The order of the random draws is part of each definition."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix = NDArray[np.float64]


def _from_upper(square: Matrix, diagonal: float) -> Matrix:
    full = np.where(np.tri(len(square), dtype=bool), square.T, square)
    np.fill_diagonal(full, diagonal)
    return full


def noisy_correlation(n: int, seed: int = 0) -> Matrix:
    """Correlations of a ten-factor model, each moved by up to 0.2."""
    rng = np.random.default_rng(seed)
    exposures = rng.normal(size=(n, 10))
    volatility = np.sqrt((exposures**2).sum(axis=1) + rng.uniform(1, 10, n))
    exposures /= volatility[:, None]
    return _from_upper(exposures @ exposures.T + rng.uniform(-0.2, 0.2, (n, n)), 1.0)


def weights(family: str, n: int, seed: int = 1) -> Matrix:
    """ "uniform" on [0.1, 10], a "mask" that keeps half of the pairs, or "wide": log-uniform on [0.01, 100]."""
    u = _from_upper(np.random.default_rng(seed).random((n, n)), 0.0)
    match family:
        case "uniform":
            W = 0.1 + 9.9 * u
        case "mask":
            W = (u < 0.5).astype(float)
        case "wide":
            W = 10 ** (4 * u - 2)
        case _:
            raise ValueError(f"no weights are called {family!r}")
    return _from_upper(W, 1.0)


def hide(kernel: Matrix, observed: float, seed: int = 2) -> Matrix:
    """A copy in which each off-diagonal pair is NaN with probability 1 - `observed`."""
    hidden = _from_upper(np.random.default_rng(seed).random(kernel.shape), -1.0) >= observed
    return np.where(hidden, np.nan, kernel)


def digits_kernel(n: int = 800) -> Matrix:
    """The Gaussian kernel of scikit-learn's first n digits, at the width that its SVC calls "scale"."""
    from scipy.spatial.distance import pdist, squareform
    from sklearn.datasets import load_digits

    pixels = load_digits().data[:n]
    return np.exp(-squareform(pdist(pixels, "sqeuclidean")) / (pixels.shape[1] * pixels.var()))


def sparse_low_rank(
    n: int = 100_000, pairs: int = 10_000_000, rank: int = 20, noise: float = 0.01, seed: int = 0
) -> tuple[Any, Matrix]:
    """A sparse symmetric sample of Z Z', noisy off the diagonal and exact on it; and Z."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, rank)) / np.sqrt(rank)
    first, second = rng.integers(0, n, (pairs, 2)).T
    codes = np.unique((np.minimum(first, second) * n + np.maximum(first, second))[first != second])
    i, j = (codes // n).astype(np.int32), (codes % n).astype(np.int32)
    sample = noise * rng.normal(size=len(codes))
    for k in range(rank):
        column = Z[:, k].copy()
        sample += column[i] * column[j]
    half = sparse.csr_array((sample, (i, j)), shape=(n, n))
    return sparse.csr_array(half + half.T + sparse.diags_array(np.einsum("ik,ik->i", Z, Z))), Z
