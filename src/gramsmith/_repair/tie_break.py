"""Among the minimisers, move to the one of largest determinant.

All minimisers agree on the weighted entries and are orthogonal to the dual S. So the known entries stay as they are,
the certificate stays valid, and only unknown entries move.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramsmith import _linalg
from gramsmith._linalg import Array
from gramsmith._repair.candidates import Judge, Solution
from gramsmith._repair.certificate import off_null_space, slack_of
from gramsmith._repair.problem import Problem
from gramsmith._repair.scaling import Scaling
from gramsmith._repair.solvers import largest_determinant, newton_centring
from gramsmith._repair.solvers.base import Control, Iterate
from gramsmith._repair.solvers.ties import has_ties

_NEWTON_FIRST = 1000  # the order of dense Newton system that is quicker than first-order steps
_NEWTON_RESCUE = 3000
_DUAL_NOISE = 1e-8  # relative; the shift that made S semidefinite can be this large, or as large as `tol`


def break_ties(judge: Judge, solution: Solution, control: Control) -> Solution:
    """An optimal solution that is centred if that can be reached, and otherwise no worse than the one given."""
    scaling = Scaling.by_diagonal(judge.problem, judge.lift)
    problem, Z = scaling.problem, scaling.scale(solution.matrix)
    assert judge.problem.unknown is not None
    null_space = _shared_null_space(judge, solution, scaling, Z)
    if problem.unknown is None or (null_space is not None and not has_ties(problem.unknown, null_space)):
        return replace(solution, centred=True)
    for iterate in _attempts(problem, Z, null_space, control):
        moved = judge.solution(scaling, iterate, solution.certificate, solution.solver)
        if judge.merit(moved)[:3] >= judge.merit(solution)[:3]:
            solution = moved
        if solution.centred:
            break
    return solution


def _attempts(problem: Problem, Z: Array, null_space: Array | None, control: Control) -> Iterator[Iterate]:
    size = newton_centring.system_size(problem)
    if size > _NEWTON_FIRST and not control.limit_reached:
        yield from largest_determinant.centre(problem, Z, null_space, control)
    if size <= _NEWTON_RESCUE and not control.limit_reached:
        centre, centred = newton_centring.centre(problem, Z, control)
        yield Iterate(np.zeros_like(Z), matrix=centre, centred=centred)
        if size <= _NEWTON_FIRST and not control.limit_reached:
            yield from largest_determinant.centre(problem, Z, null_space, control)


def _shared_null_space(judge: Judge, solution: Solution, scaling: Scaling, Z: Array) -> Array | None:
    """The directions, on the scale of Z, that the constraints or the dual force every minimiser to vanish on."""
    forced, verdict = scaling.problem.null_space, solution.verdict
    if verdict.lower_bound <= judge.problem.allowed_gap(solution.matrix, judge.tol):
        return forced
    problem = judge.problem
    root = np.sqrt(problem.magnitudes)
    S = off_null_space(slack_of(problem, solution.certificate) * np.outer(root, root), forced)
    # Bounds or equalities may account for the whole distance, and S is then noise beside the gradient.
    gradient = problem.weights * (problem.weights * (solution.matrix - problem.target)) * np.outer(root, root)
    S /= max(np.abs(S).max(), np.abs(gradient).max())
    values, vectors = _linalg.eigh(Z - (S if forced is None else S + _linalg.gram(forced)), overwrite=True)
    vanishing = values < -max(judge.tol, _DUAL_NOISE)
    return vectors[:, vanishing] if vanishing.any() else None
