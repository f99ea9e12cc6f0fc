"""Exact leave-one-out errors of the quadratic penalties, where every pair of the training objects has a label."""

from collections.abc import Callable

import numpy as np

from gramsmith._learn.pairs.penalties import Penalty
from gramsmith._learn.pairs.problem import Problem
from gramsmith._numerics.linalg import inner, matmul
from gramsmith._types import Array


def closed_form(problem: Problem, penalty: Penalty, setting: str) -> Callable[[Penalty], float] | None:
    """For penalties of this kind, the mean loss of each pair predicted from the rest; if there is a formula.

    What is left out with a pair is its row if that is to be new, and its column if that is.
    """
    is_plain = penalty.is_quadratic and penalty.biases is None and not problem.sign
    if not (is_plain and problem.is_grid) or problem.has_private_features:
        return None
    if setting == "both_new" and penalty.two_step is None:
        return None
    X, Y, loss, shape = problem.X, problem.Y, problem.loss, problem.cells.shape
    labels = -(loss.at(np.zeros(len(loss.y))).slope / np.sqrt(loss.weights)).reshape(shape)
    P, Q = (np.sqrt(side.weights)[:, None] * side.F / np.sqrt(side.spectrum) for side in (X, Y))
    curvatures, total = np.outer(X.spectrum, Y.spectrum), 2 * float(loss.weights.sum())
    if setting == "new_col":
        labels, P, Q = labels.T, Q, P
    rotated = matmul(labels, Q)
    spectral, squares = matmul(P.T, rotated), P**2
    unreachable = labels - matmul(rotated, Q.T)

    def ridge(penalty: Penalty) -> Array:
        shrinkage = curvatures / (curvatures + problem.ridge(penalty))
        shrinkage = shrinkage.T if setting == "new_col" else shrinkage
        residual, leverage = rotated - matmul(P, shrinkage * spectral), matmul(squares, shrinkage)
        if setting == "known":
            return np.asarray((matmul(residual, Q.T) + unreachable) / (1 - matmul(leverage, Q.T**2)))
        # In the columns' eigenbasis, each column is an ordinary kernel ridge regression over the rows.
        return np.hstack([residual / (1 - leverage), unreachable])

    def two_steps(penalty: Penalty) -> Array:
        """The second step smooths the first one's held-out predictions, which therefore never meet their own row."""
        assert penalty.two_step is not None
        smoothers = [
            s.spectrum / (s.spectrum + t) for s, t in zip((X, Y), problem.shifts(penalty.two_step), strict=True)
        ]
        first, second = smoothers[::-1] if setting == "new_col" else smoothers
        leverage = matmul(squares, first)[:, None]
        smoothed = (matmul(P * first, spectral) - leverage * rotated) / (1 - leverage)
        if setting != "both_new":
            return np.hstack([rotated - smoothed * second, unreachable])
        whole = (matmul(P * first, matmul(P.T, labels)) - leverage * labels) / (1 - leverage)
        leverage = matmul(Q**2, second)
        return np.asarray(labels - (matmul(smoothed * second, Q.T) - leverage * whole) / (1 - leverage))

    def error(penalty: Penalty) -> float:
        held_out = ridge(penalty) if penalty.two_step is None or setting == "known" else two_steps(penalty)
        return inner(held_out, held_out) / total

    return error
