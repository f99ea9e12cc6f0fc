"""Meeting a few fixed entries exactly, by mixing the rows of a factor that they link."""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of, row_squares
from gramsmith._repair.problem.definition import Box
from gramsmith._repair.solvers.refit import refit
from gramsmith._types import Array


def only_fixes(box: Box) -> bool:
    """Whether each entry is either fixed or free."""
    return bool(((box.lower == box.upper) | (np.isinf(box.lower) & np.isinf(box.upper))).all())


def congruent(F: Array, box: Box, margin: Array, *, deadline: float | None = None) -> Array | None:
    """F with its rows rescaled, and mixed in each group, so that F F' + diag(margin) has the box's fixed entries.

    A group's block becomes itself with those entries put in. Where either is singular that fails, and the result is
    None; or, given a `deadline`, the group's rows are refitted, at a cost that does not grow with the other rows.
    """
    (lower, upper), squares = box.diagonal(), row_squares(F)
    wanted = np.where(lower == upper, upper - margin, squares)
    if not ((squares > 0) & (wanted > 0)).all():
        return None
    moved = F * np.sqrt(wanted / squares)[:, None]
    for rows, _ in box.blocks:
        own, now = Box(*(side[np.ix_(rows, rows)] for side in box.dense())), linalg.gram(moved[rows])
        goal = own.clip(now.copy())
        diagonal_of(goal)[...] = wanted[rows]
        if (old := linalg.cholesky(now)) is not None and (new := linalg.cholesky(goal)) is not None:
            moved[rows] = linalg.matmul(new, linalg.solve_triangular(old, moved[rows]))
        elif deadline is None:
            return None
        elif len(rows) < F.shape[1]:
            Q, R = linalg.qr(moved[rows].T)
            fitted = refit(R.T, own, margin=margin[rows], accuracy=margin.min() / 32, deadline=deadline)[0]
            moved[rows] = linalg.matmul(fitted, Q.T)
    return moved
