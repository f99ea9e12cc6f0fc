"""Runs solvers until the verifier is satisfied, and keeps the best matrix and the best bound on the way."""

from dataclasses import replace

import numpy as np

from gramsmith._errors import InputError
from gramsmith._repair.presolve.conflict_search import ConflictSearch
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.margin import clears
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.proof.certificate import Certificate, empty_certificate, forced_null_space, unscaled
from gramsmith._repair.proof.infeasible import Infeasible, proves_infeasibility
from gramsmith._repair.proof.rays import certify_ray
from gramsmith._repair.proof.verification import meets_floor
from gramsmith._repair.solve import few_negative, room
from gramsmith._repair.solve.candidates import Candidate, Judge
from gramsmith._repair.solve.tie_break import break_ties
from gramsmith._repair.solvers.base import Iterate, Ray
from gramsmith._repair.solvers.choice import plan

_TINY_DIAGONAL = 1e-300  # makes the zero matrix definite, at a distance that the verifier calls negligible
_MOST_DECADES = 140
_RETRIES_FOR_MARGIN = 3
_RAYS_BEFORE_SEARCH = (3, 6, 12, 24)  # ADMM points at a slight conflict long before it can prove it


def solve(
    problem: Problem,
    control: Control,
    solver: str = "auto",
    definite: bool = False,
    *,
    face: Certificate | None = None,
    lift: float = 0.0,
    centre: bool = True,
    start: Candidate | None = None,
) -> Candidate:
    """The best solution found. Raises `Infeasible`.

    `definite` asks for the default margin, `face` is presolve's proof of a forced null space, `lift` raises the floor
    off that null space, and `centre=False` skips the tie-break. `start` is a solution for another `lift`, which is
    often as good as a new solve once it is moved to this floor.
    """
    if face is not None:
        problem = replace(problem, null_space=forced_null_space(problem, face))
    stages = plan(problem, solver)
    has_ties = centre and problem.unknown is not None
    judge = Judge(problem, control.tol, definite or has_ties, face, lift, control.deadline, closed=not definite)
    if (trivial := _nearest_in_box(judge, stages[0].name)) is not None:
        return trivial
    _require_moderate_scale(problem)
    if solver == "auto" and (found := few_negative.shortcut(judge, control)) is not None:
        return found
    if solver == "auto" and problem.is_unweighted:  # it was let in for the shortcut's memory, and holds the target
        room.require_room(problem.n, room.PLAIN - 1)

    best: Candidate | None = None
    if start is not None:
        scaling = Scaling.by_weights(problem, lift)
        moved = Iterate(start.certificate.dual, matrix=scaling.scale(start.matrix), centred=start.centred)
        best = judge.candidate(scaling, moved, replace(start.certificate, lift=lift), start.solver)
        # With gaps the centre moves with the floor, so only a limit excuses them from a new solve.
        if control.limit_reached or (best.verdict.optimal and judge.is_usable(best) and problem.unknown is None):
            return best
        best = replace(best, centred=problem.unknown is None)
    for stage in stages:
        scaling, retries, rays = stage.scaling(problem, lift), _RETRIES_FOR_MARGIN, 0
        for proposal in stage.solve(scaling.problem, control):
            if isinstance(proposal, Ray):
                rays += 1
                suspect = _raise_if_infeasible(judge, scaling, proposal)
                if stage.name == "admm" and not lift and rays in _RAYS_BEFORE_SEARCH:
                    ConflictSearch(problem, control, solve).refute_near(suspect)
                continue
            best = _improved(judge, best, scaling, proposal, stage.name)
            retries -= best.verdict.optimal
            if best.verdict.optimal and ((judge.is_usable(best) and not best.cramped) or retries <= 0):
                break
        if best is not None and (control.limit_reached or (best.verdict.optimal and judge.is_usable(best))):
            break
    assert best is not None, "the last stage always yields an iterate"
    if centre and best.verdict.optimal and not best.centred:
        return break_ties(judge, best, control)
    return best


def _nearest_in_box(judge: Judge, solver: str) -> Candidate | None:
    """The answer that needs no solver: the input, moved into the box, if that is already valid."""
    problem, X = judge.problem, judge.problem.target
    if not (problem.box.is_diagonal and problem.box.contains(X)):
        X = problem.box.clip(X.copy())
    if not (X.diagonal().any() or X.any()) and problem.weights.diagonal().all():
        X = problem.box.clip(np.eye(problem.n) * (_TINY_DIAGONAL if judge.definite else 0.0))
    elif problem.unknown is not None or judge.lift or not meets_floor(X, problem.floor):
        return None
    X = X.copy() if X is problem.target else X  # only now, since most inputs are not valid
    certificate, wanted = replace(empty_certificate(problem), face=judge.face), judge.margins(X)
    solution = judge.judged(X, certificate, solver, True, wanted[0][0] if wanted else 0.0)
    if not solution.verdict.optimal:
        return None
    if not (judge.is_usable(solution) or problem.floor > 0):
        try:
            np.linalg.cholesky(X)  # the promise names this function, so a borderline input is its to decide
        except np.linalg.LinAlgError:
            return None
        solution = replace(solution, verdict=replace(solution.verdict, definite=True))
    if wanted and not solution.verdict.margin:
        scaling = Scaling.by_diagonal(problem)
        iterate = Iterate(certificate.dual, matrix=scaling.scale(X), centred=True)
        for roomy in judge.with_margins(scaling, iterate, certificate, solver):
            if roomy.verdict.optimal:
                return solution if clears(X, roomy.verdict.margin) else roomy
    return solution


def _require_moderate_scale(problem: Problem) -> None:
    """The dual holds weights squared times entries, and its products with entries must stay within float64."""
    largest = max(problem.magnitudes.max(), problem.target.max(), -problem.target.min())
    size, weight = np.log10(largest), np.log10(float(problem.weights.max()) or 1.0)
    if max(abs(size), abs(2 * weight), abs(2 * weight + size)) > _MOST_DECADES:
        raise InputError(
            f"Entries of about 1e{size:.0f} with weights of about 1e{weight:.0f} would overflow or underflow when "
            "squared. Rescale them to be nearer 1."
        )
    diagonal = float((problem.weights.diagonal() * problem.magnitudes).max())
    if 0 < diagonal < problem.target_norm / 10.0**_MOST_DECADES and np.isfinite(problem.box.diagonal()[1]).any():
        raise InputError(
            f"Entries of about 1e{size:.0f} are too large to be squared on the scale of a diagonal that is held at "
            f"about {problem.magnitudes.max():.0e}. Check them and the diagonal, or let the diagonal move."
        )


def _improved(judge: Judge, best: Candidate | None, scaling: Scaling, iterate: Iterate, solver: str) -> Candidate:
    found = judge.candidate(scaling, iterate, judge.certificate(scaling, iterate), solver)
    if best is None:
        return found
    leader = max(found, best, key=judge.merit)
    prover = max(found, best, key=lambda solution: solution.verdict.lower_bound)
    if leader.verdict.optimal or prover is leader:
        return leader
    return judge.judged(leader.matrix, prover.certificate, leader.solver, leader.centred, leader.verdict.margin)


def _raise_if_infeasible(judge: Judge, scaling: Scaling, ray: Ray) -> Certificate:
    """Returns the certificate that fell short."""
    scaled = certify_ray(scaling.problem, ray.slack, ray.multipliers)
    certificate = replace(unscaled(scaled, scaling), face=judge.face)
    # A lifted problem is the caller's own device, so its proof need not hold in the user's terms.
    if proves_infeasibility(*((scaling.problem, scaled) if judge.lift else (judge.problem, certificate))):
        raise Infeasible(certificate)
    return certificate
