"""What an estimate says of new rows, which may have gaps too. It is all worked out on the correlation scale."""

import numpy as np

from gramsmith._estimate.gaps import Tier, whitening
from gramsmith._estimate.result import Estimated
from gramsmith._numerics.linalg import gram, matmul, row_squares
from gramsmith._types import Array


def precision_of(estimate: Estimated) -> Array:
    return gram((whitening(estimate.correlation) / estimate.deviation).T)


def log_likelihood(estimate: Estimated, X: Array) -> float:
    """Of the known values, averaged over the rows."""
    tier = Tier((X - estimate.mean) / estimate.deviation, 0, X.shape[1])
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    constant = counts @ (np.log(2 * np.pi) + 2 * np.log(estimate.deviation))
    return float(-(tier.deviance(whitening(estimate.correlation)) + constant) / (2 * len(X)))


def squared_distances(estimate: Estimated, X: Array) -> Array:
    """The distance over the known values is that of the row whose gaps hold their expected values."""
    Z, W = (X - estimate.mean) / estimate.deviation, whitening(estimate.correlation)
    Z[np.isnan(Z).any(axis=1)] = Tier(Z, 0, X.shape[1]).filled_rows(W)
    return row_squares(matmul(Z, W.T))
