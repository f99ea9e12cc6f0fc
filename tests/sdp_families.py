"""Programs of the kinds in Borchers's SDPLIB, made afresh."""

import numpy as np

from gramsmith.sdp import Program


def symmetric(rng, n):
    B = rng.standard_normal((n, n))
    return (B + B.T) / 2


def control(seed, n=5, size=100.0):
    """The dual is: maximise t with [[-PA - A'P - C'DC, -PB], [-B'P, D]] >= t I, P >= I, and D diagonal."""
    rng = np.random.default_rng(seed)
    A, B, C = size * rng.uniform(-1, 1, (3, n, n)) * np.array([1, 1, 1 / size**0.5])[:, None, None]
    zero, constraints = np.zeros((n, n)), []
    for i, j in zip(*np.triu_indices(n), strict=True):
        P = zero.copy()
        P[i, j] = P[j, i] = 1
        constraints.append(([np.block([[P @ A + A.T @ P, P @ B], [B.T @ P, zero]]), -P], 0))
    for D in map(np.diag, np.eye(n)):
        constraints.append(([np.block([[C.T @ D @ C, zero], [zero, -D]]), zero], 0))
    return [np.zeros((2 * n, 2 * n)), -np.eye(n)], [*constraints, ([np.eye(2 * n), zero], 1)]


def without_optimum(seed, status, n=30, m=10):
    """Dense and random, around a planted ray."""
    rng = np.random.default_rng(seed)
    A, C = np.array([symmetric(rng, n) for _ in range(m)]), symmetric(rng, n)
    ray, point = (root @ root.T for root in rng.standard_normal((2, n, n)))
    if status == "unbounded":
        A -= np.multiply.outer(np.tensordot(A, ray), ray) / np.sum(ray**2)
        C -= (np.sum(C * ray) + 1) * ray / np.sum(ray**2)
        b = np.tensordot(A, point)
    else:
        y, b = rng.standard_normal((2, m))
        A[0] -= (np.tensordot(y, A, 1) + ray) / y[0]
        b += (1 - b @ y) * y / (y @ y)
        C = point + np.tensordot(rng.standard_normal(m), A, 1)
    return Program([C], [([M], value) for M, value in zip(A, b, strict=True)])


def max_cut(seed, n=20, density=0.15):
    W = np.triu(np.random.default_rng(seed).random((n, n)) < density, 1)
    W = 1.0 * (W | W.T)
    return [(W - np.diag(W.sum(axis=0))) / 4], [([np.diag(unit)], 1) for unit in np.eye(n)]
