"""A rounded matrix that is itself valid: raise the floor, solve, round, check, and repeat."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramsmith._errors import InputError
from gramsmith._numerics import linalg
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem, round_off
from gramsmith._repair.problem.margin import CHOLESKY_MARGIN, FOR_SCIPY, HEADROOM, clears, spectral_bound
from gramsmith._repair.problem.statement import Statement
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.proof.verification import assess, largest_lift
from gramsmith._repair.solve.candidates import Candidate
from gramsmith._repair.solve.grid_search import nearer_on_grid

_MAX_ATTEMPTS = 30
_MAX_REFUSALS = 6  # raised floors that prove infeasible, each of which halves the room left to try
_GROWTH = 1.25  # the next solve rounds differently, so its floor goes a little beyond what this one lacked
_WORTH_A_SEARCH = 1e-3  # the share of the distance that rounding must have cost


def rounded_candidate(
    statement: Statement, control: Control, solve: Callable[[float, Candidate | None], Candidate]
) -> Candidate:
    """`solve(lift, start)` is the unrounded solution with the floor raised by `lift`."""
    problem, decimals = statement.problem, statement.decimals
    assert decimals is not None
    grid, ceiling = 10.0**-decimals, largest_lift(problem.n, decimals)
    room = problem.box.diagonal()[1] - problem.floor
    lift, too_high = 0.0, float(room[room > 0].min(initial=np.inf))
    solution, fallback, refusals = solve(0.0, None), None, 0
    for _ in range(_MAX_ATTEMPTS):
        X = np.round(solution.matrix, decimals) + 0.0  # no negative zeros
        certificate = replace(solution.certificate, unrounded=solution.matrix, lift=lift)
        needs_margin = statement.wants_definite and certificate.face is None
        # The unrounded solution shows which margin is within reach, unless its own floor is already above them all.
        share = (solution.verdict.margin or FOR_SCIPY * clears(solution.matrix, FOR_SCIPY)) if needs_margin else 0.0
        verdict = assess(problem, X, certificate, control.tol, decimals, margin=share)
        rounded = replace(solution, matrix=X, certificate=certificate, verdict=verdict)
        if verdict.valid and (verdict.definite or not needs_margin) and verdict.margin == share:
            return _searched(problem, rounded, decimals, control)
        fallback = rounded if verdict.valid else fallback
        if not solution.verdict.valid:
            return fallback or rounded
        lacking = max(problem.floor - linalg.eigvalsh(X)[0], grid / 20)
        trial = min(_GROWTH * (lift + lacking), ceiling, (lift + too_high) / 2)
        try:
            solution, lift = solve(trial, solution), trial
        except Infeasible:
            too_high, refusals = trial, refusals + 1
            if refusals == _MAX_REFUSALS:
                break
    if fallback is not None:
        return fallback
    raise InputError(
        f"No valid matrix with {decimals} decimals was found: the constraints leave less room above the eigenvalue "
        "floor than rounding takes. Raise decimals, or loosen the constraints."
    )


def _searched(problem: Problem, rounded: Candidate, decimals: int, control: Control) -> Candidate:
    """A nearer matrix of the same quality, if a search of the grid finds one."""
    X, before = rounded.matrix, rounded.verdict
    bound = max(before.lower_bound, problem.distance(problem.box.clip(np.round(problem.target, decimals))))
    if before.distance - bound <= max(_WORTH_A_SEARCH * before.distance, problem.allowed_gap(X, control.tol)):
        return rounded
    margin = HEADROOM * before.margin * spectral_bound(X)
    floors = problem.floor + np.maximum(margin, CHOLESKY_MARGIN * round_off(problem.n) * X.diagonal())
    X = nearer_on_grid(problem, X, decimals, floors, bound, control)
    after = assess(problem, X, rounded.certificate, control.tol, decimals, margin=before.margin)
    is_as_good = after.valid and after.optimal >= before.optimal and after.margin == before.margin
    return replace(rounded, matrix=X, verdict=after) if is_as_good else rounded
