"""The synthetic problems behind the figures. The order of the random draws is part of each definition."""

from itertools import islice, repeat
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


def returns(n: int, periods: int, missing: float = 0.0, seed: int = 0) -> Matrix:
    """A row a period of n assets, moved by a market and four lesser factors. The share `missing` is NaN."""
    rng = np.random.default_rng(seed)
    exposures = np.vstack([rng.uniform(0.5, 1.5, n), rng.normal(size=(n, 4)).T / 2])
    table = rng.normal(size=(periods, 5)) @ exposures
    table += rng.uniform(0.5, 1.5, n) * rng.normal(size=table.shape)
    table[rng.random(table.shape) < missing] = np.nan
    return table


def pairwise_correlation(table: Matrix) -> Matrix:
    """By pairwise deletion. Two columns with fewer than three rows in common count as unrelated."""
    known, filled = np.isfinite(table).astype(float), np.nan_to_num(table)
    common, sums = known.T @ known, filled.T @ known
    with np.errstate(all="ignore"):
        squares = np.square(filled).T @ known - sums * sums / common
        correlation = (filled.T @ filled - sums * sums.T / common) / np.sqrt(squares * squares.T)
    return _from_upper(np.where(common >= 3, correlation, 0.0), 1.0)


def stressed_block(n: int, block: int = 20, level: float = 0.9, seed: int = 0) -> Matrix:
    """The correlations of 4 n periods of `returns`, with those among the first few assets set to `level`."""
    correlation = np.corrcoef(returns(n, 4 * n, seed=seed).T)
    correlation[:block, :block] = level
    return _from_upper(correlation, 1.0)


def late_listings(n: int, periods: int, late: int = 20, seed: int = 0) -> Matrix:
    """Pairwise correlations of `returns` in which the first few assets lack the first 50 to 90% of the periods."""
    table = returns(n, periods, seed=seed)
    for asset, share in enumerate(np.random.default_rng(seed + 1).uniform(0.5, 0.9, late)):
        table[: int(np.ceil(share * periods)), asset] = np.nan
    return pairwise_correlation(table)


def invalid_stack(count: int, n: int, seed: int = 0) -> Matrix:
    """The first indefinite ones among such correlations of independent `returns`, short and 30% missing."""
    rng = np.random.default_rng(seed)
    drawn = (pairwise_correlation(returns(n, max(2 * n, 12), 0.3, int(rng.integers(2**62)))) for _ in repeat(None))
    return np.array(list(islice((A for A in drawn if np.linalg.eigvalsh(A)[0] < 0), count)))


def rolling_stack(count: int, n: int, window: int, missing: float = 0.3, seed: int = 0) -> Matrix:
    """Those of successive windows on one table of `returns`."""
    table = returns(n, count + window, missing, seed)
    return np.array([pairwise_correlation(table[first : first + window]) for first in range(count)])
