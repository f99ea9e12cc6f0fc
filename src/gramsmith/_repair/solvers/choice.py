"""Which solvers run, and in what order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gramsmith._errors import InputError
from gramsmith._inputs import check_choice
from gramsmith._repair.problem import Problem
from gramsmith._repair.scaling import Scaling
from gramsmith._repair.solvers import admm, interior_point, largest_determinant, newton
from gramsmith._repair.solvers.base import Solver

SOLVERS = ("auto", "newton", "admm", "interior_point", "interior_point_dual", "interior_point_primal")

_INTERIOR_POINT_FIRST = 600  # the order of linear system up to which it is also the quickest
_INTERIOR_POINT_RESCUE = 6000  # and up to which it is worth its time once ADMM crawls
_PATIENCE_BEFORE_RESCUE = 150


@dataclass(frozen=True)
class Stage:
    name: str
    solve: Solver
    scaling: Callable[[Problem, float], Scaling] = Scaling.by_weights


def plan(problem: Problem, solver: str) -> list[Stage]:
    """The stages to run, until one of them gives a matrix that the verifier calls optimal."""
    check_choice(solver, "solver", SOLVERS)
    obstacle = newton.obstacle(problem)
    if solver == "newton" and obstacle is not None:
        raise InputError(f'solver="newton" cannot take {obstacle}. Use solver="auto" or solver="admm".')
    if solver == "newton":
        return [Stage("newton", newton.solve)]
    if solver.startswith("interior_point"):
        return [_interior_point(solver)]
    if solver == "admm":
        return _first_order(problem, admm.PATIENCE)
    size = interior_point.system_size(problem)
    rescue = [_interior_point("interior_point")] if size <= _INTERIOR_POINT_RESCUE else []
    if obstacle is None:
        return [Stage("newton", newton.solve), *rescue]
    if size <= _INTERIOR_POINT_FIRST:
        return [*rescue, *_first_order(problem, admm.PATIENCE)]
    return [*_first_order(problem, _PATIENCE_BEFORE_RESCUE if rescue else admm.PATIENCE), *rescue]


def _first_order(problem: Problem, patience: int) -> list[Stage]:
    general = Stage("admm", partial(admm.solve, patience=patience), Scaling.by_weights_within_reason)
    if problem.unknown is None:
        return [general]
    return [Stage("admm", largest_determinant.solve, Scaling.by_diagonal), general]


def _interior_point(name: str) -> Stage:
    form = name.removeprefix("interior_point").lstrip("_") or "auto"
    return Stage(name, partial(interior_point.solve, form=form))
