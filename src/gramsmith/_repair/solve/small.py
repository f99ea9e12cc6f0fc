"""A short way to the answer of a small, plain problem, where the interpreter costs more than the arithmetic.

It is the method of `solvers/newton` without scaling or safeguards, and with its Hessian written out. The verifier
judges the result as any other, and whatever does not pass at once is left to the driver.
"""

import math
from bisect import bisect_left

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.margin import FOR_SCIPY, margins
from gramsmith._repair.problem.statement import Statement
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.verification import assess
from gramsmith._repair.solve.candidates import Candidate
from gramsmith._repair.solve.restoration import with_diagonal
from gramsmith._types import Array

_UP_TO = 50  # rows; beyond, conjugate gradients beat a Hessian that is written out
_MAX_STEPS = 10
_BORDERLINE = 1e-9  # of the largest eigenvalue: whether such an input may stay as it is, the driver decides
_MODERATE = 1e50


def shortcut(statement: Statement, control: Control) -> Candidate | None:
    """The optimal matrix with the default margin, or None."""
    problem, box = statement.problem, statement.problem.box
    is_plain = problem.is_unweighted and box.is_diagonal and problem.equalities is None and statement.wants_definite
    if not (is_plain and problem.n <= _UP_TO and 1 / _MODERATE < problem.target_norm < _MODERATE):
        return None
    lower, upper = box.lower.tolist(), box.upper.tolist()
    is_fixed = lower == upper and min(lower) > 0
    if not (is_fixed or -max(lower) == min(upper) == math.inf):
        return None
    if (found := _decomposition(problem, box.upper if is_fixed else None, control)) is None:
        return None
    V, F = found
    product = F.dot(F.T)
    squares = product.diagonal()
    share, margin = next(margins(product, box.upper if is_fixed else squares), (0.0, 0.0))
    if share < FOR_SCIPY:
        return None
    X = with_diagonal(product, squares, box.upper if is_fixed else squares + margin, margin)
    certificate = Certificate(V.dot(V.T), np.zeros(0))
    verdict = assess(problem, X, certificate, control.tol, margin=share)
    return Candidate(X, certificate, verdict, "newton", True) if verdict.optimal and verdict.margin else None


def _decomposition(problem: Problem, b: Array | None, control: Control) -> tuple[Array, Array] | None:
    """V and F with F F' - V V' = A + diag(y), where y gives F F' the diagonal b, or is zero if there is none."""
    n, shifted, previous = problem.n, problem.target.copy(), math.inf
    diagonal = diagonal_of(shifted)
    if b is not None:
        diagonal[:] = b
        size = b.dot(b)
    for _ in range(_MAX_STEPS):
        values, P = linalg.eigh(shifted)
        spectrum, sizes, residual = values.tolist(), abs(values), 0.0
        if not spectrum[0] < -_BORDERLINE * spectrum[-1]:
            return None
        k = bisect_left(spectrum, 0.0)
        N, column = P[:, :k], sizes[:k, None]
        if b is not None:
            gradient = (N * N).dot(sizes[:k]) + diagonal - b
            residual = math.sqrt(gradient.dot(gradient) / size)
        if not (control.step("Newton", residual) and residual < previous):
            return None
        if residual <= control.tol:
            P *= np.sqrt(sizes)
            return N, P[:, k:]
        # The Hessian is I - 2 sum of u u' |w_a| / (|w_a| + |w_b|), over u = P_a o P_b with w_a negative.
        pairs = (N.T[:, None] * P.T).reshape(-1, n).T
        step = linalg.downdated_solve(pairs * (column / (column + sizes)).ravel(), pairs, 2.0, gradient)
        if step is None:
            return None
        diagonal -= step
        previous = residual
    return None
