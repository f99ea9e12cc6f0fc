"""Exact leave-one-out error of ridge regression, where every pair of the training objects has a label."""

from collections.abc import Callable

import numpy as np

from gramsmith._learn.pairs.problem import Problem
from gramsmith._numerics.linalg import inner, matmul
from gramsmith._types import Array

_SEPARABLE = 1e-12  # round-off in the margins of the weights


def closed_form(problem: Problem, setting: str) -> Callable[[float], float] | None:
    """The loss, as a function of alpha, of each pair, row or column predicted from the rest; if there is a formula."""
    X, Y, loss, shape = problem.X, problem.Y, problem.loss, problem.cells.shape
    has_gaps = len(problem.cells) < shape[0] * shape[1]
    if has_gaps or not loss.is_quadratic or setting == "both_new" or problem.has_private_features:
        return None
    weights = loss.weights.reshape(shape)
    if not np.allclose(np.outer(X.weights, Y.weights), weights, rtol=_SEPARABLE, atol=0):
        return None

    labels = -loss.at(np.zeros(weights.size)).slope.reshape(shape) / np.sqrt(weights)
    P, Q = (np.sqrt(side.weights)[:, None] * side.F / np.sqrt(side.spectrum) for side in (X, Y))
    curvatures = np.outer(X.spectrum, Y.spectrum)
    if setting == "new_col":
        labels, P, Q, curvatures = labels.T, Q, P, curvatures.T
    rotated = matmul(labels, Q)
    spectral, squares = matmul(P.T, rotated), P**2
    unreachable = labels - matmul(rotated, Q.T)

    def error(alpha: float) -> float:
        shrinkage = curvatures / (curvatures + alpha)
        residual, leverage = rotated - matmul(P, shrinkage * spectral), matmul(squares, shrinkage)
        if setting == "known":
            held_out: Array = (matmul(residual, Q.T) + unreachable) / (1 - matmul(leverage, Q.T**2))
            return inner(held_out, held_out) / 2
        # In the columns' eigenbasis, each column is an ordinary kernel ridge regression over the rows.
        held_out = residual / (1 - leverage)
        return (inner(held_out, held_out) + inner(unreachable, unreachable)) / 2

    return error
