"""One repair, from its options to its result."""

from contextlib import nullcontext

from gramsmith._inputs import check_choice, with_absent
from gramsmith._progress import Report, reporter, silent
from gramsmith._repair.presolve.conflicts import explain
from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.problem.cautions import warn_of_doubts
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.options import HARD, RepairOptions
from gramsmith._repair.problem.statement import Statement, state_problem
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.proof.verification import clears_floor
from gramsmith._repair.record import Terms
from gramsmith._repair.result import Repair, Repaired
from gramsmith._repair.solve import driver, room
from gramsmith._repair.solve.candidates import Candidate
from gramsmith._repair.solve.rounding import rounded_candidate
from gramsmith._repair.solve.small import shortcut
from gramsmith._repair.solvers.choice import SOLVERS
from gramsmith._results import Status
from gramsmith._types import MatrixLike


def repair(
    A: MatrixLike,
    options: RepairOptions,
    progress: bool | Report = False,
    absent: str | None = "unknown",
    advise: bool = False,
) -> Repair:
    """`advise` warns of a problem that is unlikely to be the one meant, which suits a user's own."""
    check_choice(options.solver, "solver", SOLVERS)
    control = options.control()
    is_free = all(getattr(options, name) is None for name in HARD)
    shape: tuple[int, ...] = getattr(A, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        room.require_room(shape[0], room.least_for(options, is_free))
    statement = state_problem(with_absent(A, absent), options)
    if statement.problem.row_weights is None:
        room.require_room(statement.problem.n, room.GENERAL)
    with nullcontext(silent) if progress is False else reporter(progress) as control.report:
        best = _solve(statement, control, options.solver)
    verdict, status = best.verdict, Status.OPTIMAL
    if not verdict.optimal:
        quality = "valid, but not shown to be the nearest" if verdict.valid else "NOT valid"
        outcome = f"the matrix is {quality}. {verdict.reasons[0]}"
        status = control.warn_unfinished(outcome, "Try a larger tol or another solver.")
    if advise:
        warn_of_doubts(statement, options, best.matrix)
    singular = not (verdict.definite or (statement.problem.floor > 0 and clears_floor(best.matrix, 0.0)))
    details = Repaired(best.matrix, statement.original, statement.problem.labels, options.settings())
    terms = None if is_free and options.weights is None else Terms.of(statement.problem)  # the settings may say it all
    return Repair(
        status, verdict.valid, best.centred, singular, verdict.distance, verdict.lower_bound, best.certificate,
        best.solver, control.n_iter, details, _terms=terms,
    )  # fmt: skip


def _solve(statement: Statement, control: Control, solver: str) -> Candidate:
    problem = statement.problem
    is_usual = statement.decimals is None and control.max_iter is None and control.max_time is None
    if is_usual and solver in ("auto", "newton") and (found := shortcut(statement, control)) is not None:
        return found
    try:
        face = presolve(problem)

        def solve(lift: float, start: Candidate | None = None) -> Candidate:
            return driver.solve(problem, control, solver, statement.wants_definite, face=face, lift=lift, start=start)

        return solve(0.0) if statement.decimals is None else rounded_candidate(statement, control, solve)
    except Infeasible as proof:
        raise explain(problem, proof.certificate, control, driver.solve) from None
