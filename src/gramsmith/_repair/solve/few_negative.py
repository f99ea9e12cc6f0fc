"""A short way to the answer of a large, plain problem whose matrix is wrong in only a few directions.

It builds the matrix and the dual from the thin factors of `solvers/subspace`, and holds no other array of their size.
The verifier judges the result as any other, and whatever does not pass is left to the driver's stages.
"""

from itertools import islice

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import round_off, row_blocks
from gramsmith._repair.problem.margin import CHOLESKY_MARGIN
from gramsmith._repair.proof.certificate import certify
from gramsmith._repair.proof.verification import assess
from gramsmith._repair.solve.candidates import Candidate, Judge
from gramsmith._repair.solvers import subspace
from gramsmith._types import Array

_TRIALS = 3


def shortcut(judge: Judge, control: Control) -> Candidate | None:
    """The optimal matrix with the widest margin that the tolerance pays for, or None.

    It takes less time than one iteration of a solver, which any limit allows, and so counts as one.
    """
    if judge.lift or not subspace.applies(judge.problem):
        return None
    for proposal in islice(subspace.solve(judge.problem, control.tol), _TRIALS):
        if (found := _judged(judge, proposal)) is not None:
            control.step("Newton")
            return found
    return None


def _judged(judge: Judge, proposal: subspace.Proposal) -> Candidate | None:
    problem = judge.problem
    X = linalg.symmetric_product(proposal.Q, -proposal.R)
    X += problem.target
    diagonal_of(X)[...] += proposal.y
    share, margin = next((pair for pair in judge.margins(X) if _may_afford(judge, proposal, pair[1])), (0.0, 0.0))
    _lift(X, judge, margin)
    certificate = certify(problem, linalg.gram(proposal.V), None, X.diagonal())
    verdict = assess(problem, X, certificate, judge.tol, margin=share, insist=True)
    return Candidate(X, certificate, verdict, "newton", True) if verdict.optimal else None


def _may_afford(judge: Judge, proposal: subspace.Proposal, margin: float) -> bool:
    """False if the margin alone costs more than the tolerance: it adds margin tr S to half the squared distance."""
    allowed = judge.tol * judge.problem.target_norm
    return margin * linalg.norm(proposal.V) ** 2 <= allowed * (allowed / 2 + proposal.distance)


def _lift(X: Array, judge: Judge, margin: float) -> None:
    """Add the floor and a margin to a semidefinite X in place, and rescale it to make room if its diagonal is fixed."""
    problem, squares = judge.problem, X.diagonal().copy()
    lower, upper = problem.box.diagonal()
    sizes = np.minimum(np.maximum(squares, problem.magnitudes), upper)
    rise = problem.floor + np.maximum(margin, CHOLESKY_MARGIN * round_off(problem.n) * sizes)
    if (lower == upper).all():
        stretch = np.sqrt(np.maximum(upper - rise, 0) / np.where(squares > 0, squares, np.inf))
        for rows in row_blocks(problem.n):
            X[rows] *= stretch[rows, None] * stretch
    diagonal_of(X)[...] = np.clip(squares + rise, lower, upper)
