"""Small kernels with a known truth."""

import numpy as np
from scipy.spatial.distance import cdist


def gaussian(n, dimensions=4, seed=0):
    points = np.random.default_rng(seed).normal(size=(n, dimensions))
    return np.exp(-cdist(points, points, "sqeuclidean") / (2 * dimensions))


def laplacian(n, seed=0):
    points = np.random.default_rng(seed).normal(size=(n, 6))
    return np.exp(-cdist(points, points, "cityblock") / 8)


def low_rank(n, rank=3, seed=0):
    points = np.random.default_rng(seed).normal(size=(n, rank))
    return points @ points.T


def noisy(kernel, noise, seed=1):
    errors = np.triu(np.random.default_rng(seed).normal(scale=noise, size=kernel.shape), 1)
    return kernel + errors + errors.T


def rmse(estimate, truth, where):
    return np.sqrt(np.mean((np.asarray(estimate) - truth)[where] ** 2))


def families(n, seed=0):
    """A kernel whose large entries lie within small families, its points, and a noisy copy of those."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n // 5, 12))[np.arange(n) % (n // 5)] + 0.35 * rng.normal(size=(n, 12))
    return np.exp(-cdist(points, points, "cityblock") / 7), points, points + 0.45 * rng.normal(size=(n, 12))


def recall(neighbors, K):
    others = np.where(np.eye(len(K), dtype=bool), -np.inf, K)
    return np.mean(np.take_along_axis(others, neighbors, 1) >= np.sort(others)[:, -neighbors.shape[1], None])
