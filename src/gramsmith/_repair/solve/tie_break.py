"""Among the minimisers, move to the one of largest determinant.

All minimisers agree on the weighted entries and are orthogonal to the dual S. So the known entries stay as they are,
the certificate stays valid, and only unknown entries move.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Problem
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.proof.certificate import off_null_space, slack_of
from gramsmith._repair.solve.candidates import Candidate, Judge
from gramsmith._repair.solvers.base import Iterate
from gramsmith._repair.solvers.centring import dense_newton, largest_determinant
from gramsmith._repair.solvers.centring.ties import has_ties
from gramsmith._repair.solvers.choice import steps_worth
from gramsmith._types import Array

_NEWTON_FIRST = 1000  # the order of dense Newton system that is quicker than first-order steps
_NEWTON_RESCUE = 3000
_VANISHING = 0.01  # on the correlation scale
_DUAL_NOISE = 1e-8  # relative; the shift that made S semidefinite can be this large, or as large as `tol`


def break_ties(judge: Judge, solution: Candidate, control: Control) -> Candidate:
    """An optimal solution that is centred if that can be reached, and otherwise no worse than the one given."""
    scaling = Scaling.by_diagonal(judge.problem, judge.lift)
    Z = scaling.scale(solution.matrix)
    problem, null_space = _optimal_face(judge, solution, scaling.problem, Z)
    if problem.unknown is None or (null_space is not None and not has_ties(problem.unknown, null_space)):
        return replace(solution, centred=True)
    for iterate in _attempts(problem, Z, null_space, control):
        moved = judge.candidate(scaling, iterate, solution.certificate, solution.solver)
        if judge.merit(moved)[:3] >= judge.merit(solution)[:3]:
            solution = moved
        if solution.centred:
            break
    return solution


def _attempts(problem: Problem, Z: Array, null_space: Array | None, control: Control) -> Iterator[Iterate]:
    size = dense_newton.system_size(problem)
    if size > _NEWTON_FIRST and not control.limit_reached:
        steps = steps_worth(size, problem.n) if size <= _NEWTON_RESCUE else np.inf
        yield from largest_determinant.centre(problem, Z, null_space, control, steps)
    if size <= _NEWTON_RESCUE and not control.limit_reached:
        centre, centred = dense_newton.centre(problem, Z, control)
        yield Iterate(np.zeros_like(Z), matrix=centre, centred=centred)
        if not control.limit_reached:
            yield from largest_determinant.centre(problem, Z, null_space, control)


def _optimal_face(judge: Judge, solution: Candidate, scaled: Problem, Z: Array) -> tuple[Problem, Array | None]:
    """What the dual says of every minimiser: the bounds that it touches, now fixed, and its null space.

    Of a complementary pair the larger is taken to be the one that is not zero.
    """
    problem, forced = judge.problem, scaled.null_space
    if solution.verdict.lower_bound <= problem.allowed_gap(solution.matrix, judge.tol):
        return scaled, forced
    root = np.sqrt(problem.magnitudes)
    G, S, gradient = (
        np.outer(root, root) * M
        for M in (
            solution.certificate.dual,
            slack_of(problem, solution.certificate),
            problem.weights * (problem.weights * (solution.matrix - problem.target)),
        )
    )
    S = off_null_space(S, forced)
    # Bounds or equalities may account for the whole distance, and S is then noise beside the gradient.
    unit, verdict = max(np.abs(S).max(), np.abs(gradient).max()), solution.verdict
    # A dual of s holds its direction only to gap / s, so a small one beside the gap holds nothing.
    gap = verdict.distance * (verdict.distance - verdict.lower_bound) / problem.n
    noise = max(judge.tol, _DUAL_NOISE, gap / unit / _VANISHING)
    if not scaled.box.is_diagonal:
        lower, upper = scaled.box.dense()
        held = np.abs(G) / unit > noise + np.where(G > 0, upper - Z, Z - lower)
        scaled = replace(scaled, box=Box(np.where(held, Z, lower), np.where(held, Z, upper)))
    S /= unit
    values, vectors = linalg.eigh(Z - (S if forced is None else S + linalg.gram(forced)), overwrite=True)
    return scaled, vectors[:, values < -noise] if values[0] < -noise else None
