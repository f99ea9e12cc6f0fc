"""The learners written with explicit features and dense matrix exponentials, as oracles."""

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq


def features_of(K):
    values, vectors = np.linalg.eigh(K)
    return vectors * np.sqrt(np.maximum(values, 0))


def matrix_eg(X, y, eta, *, slope=lambda p, y: 2 * (p - y), normalise=True):
    """The last W, and the prediction for each point before it was learnt."""
    identity = np.eye(X.shape[1])

    def weights(S):
        if not normalise:
            return expm(S)
        W = expm(S - np.linalg.eigvalsh(S)[-1] * identity)
        return W / np.trace(W)

    S, predictions = 0 * identity, []
    for x, target in zip(X, y, strict=True):
        predictions.append(x @ weights(S) @ x)
        S -= eta * slope(predictions[-1], target) * np.outer(x, x)
    return weights(S), np.array(predictions)


def quadratic(W, X):
    return np.einsum("ij,jk,ik->i", X, W, X)


def capped_pca(X, k, eta, share, *, center=False):
    """The expected total loss, and the last exponent and mean."""
    A, mean, total = np.zeros((X.shape[1],) * 2), np.zeros(X.shape[1]), 0.0
    for t, x in enumerate(X, start=1):
        total += (x - mean) @ expm(-A) @ (x - mean)
        if center and t == 1:
            mean = x
        a, V = np.linalg.eigh(A + eta * np.outer(x - mean, x - mean))

        def excess(tau, a=a):
            return np.sum(1 - np.exp(-np.maximum(a - tau, 0))) - k

        tau = brentq(excess, 0, a[-1], xtol=1e-15) if excess(0) > 0 else 0.0
        A = (V * -np.log((1 - share) * np.exp(-np.maximum(a - tau, 0)) + share)) @ V.T
        mean = mean + center * max(1 / t, share) * (x - mean)
    return total, A, mean


def with_duplicates(n, d, seed=0):
    """Points of about unit length, some repeated and one zero."""
    X = np.random.default_rng(seed).normal(size=(n, d)) * np.linspace(1.3, 0.5, d) / np.sqrt(d)
    X[3], X[-2], X[5] = X[2], X[0], 0.0
    return X
