"""Which solvers run, and in what order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import check_choice
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.rotation import by_blocks
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.solvers import held_newton, newton
from gramsmith._repair.solvers.admm import solver as admm
from gramsmith._repair.solvers.base import Solver
from gramsmith._repair.solvers.centring import largest_determinant
from gramsmith._repair.solvers.interior_point import solver as interior_point

_FORMS: dict[str, Literal["auto", "dual", "primal"]] = {
    "interior_point": "auto",
    "interior_point_dual": "dual",
    "interior_point_primal": "primal",
}
SOLVERS = ("auto", "newton", "admm", *_FORMS)

_INTERIOR_POINT_FIRST = 400  # the order of linear system up to which it is also the quickest
_INTERIOR_POINT_THIN, _THIN_ROW = 1500, 15  # the same with few known entries a row, where ADMM may crawl
_INTERIOR_POINT_RESCUE = 6000  # up to which it is worth its time once ADMM crawls
_USUAL_ITERATIONS = 15  # of the interior-point method
_CALL_OVERHEAD = 1.7e6  # multiply-adds that take as long as the interpreter does over a few dozen array operations


@dataclass(frozen=True)
class Stage:
    name: str
    solve: Solver
    scaling: Callable[[Problem, float], Scaling] = Scaling.by_weights


def plan(problem: Problem, solver: str) -> list[Stage]:
    """The stages to run, until one of them gives a matrix that the verifier calls optimal."""
    check_choice(solver, "solver", SOLVERS)
    obstacle = newton.obstacle(problem)
    if obstacle is not None and solver in ("auto", "newton") and held_newton.applies(problem):
        if solver == "newton":
            return [Stage("newton", partial(held_newton.solve, is_last=True))]
        return [Stage("newton", held_newton.solve)] * held_newton.is_quickest(problem) + _general(problem)
    if solver == "newton" and obstacle is not None:
        raise InputError(f'solver="newton" cannot take {obstacle}. Use solver="auto" or solver="admm".')
    if solver == "newton":
        return [Stage("newton", newton.solve)]
    if solver in _FORMS:
        return [_interior_point(solver)]
    if solver == "admm":
        return _first_order(problem, np.inf)
    if obstacle is None:
        return [Stage("newton", newton.solve), *_rescue(interior_point.system_size(problem))]
    return _general(problem)


def _rescue(size: int) -> list[Stage]:
    return [_interior_point("interior_point")] if size <= _INTERIOR_POINT_RESCUE else []


def _general(problem: Problem) -> list[Stage]:
    size = interior_point.system_size(problem)
    rescue = _rescue(size)
    thinly_observed = problem.unknown is not None and size <= min(_INTERIOR_POINT_THIN, _THIN_ROW * problem.n)
    if size <= _INTERIOR_POINT_FIRST or thinly_observed:
        return [*rescue, *_first_order(problem, np.inf)]
    return [*_first_order(problem, steps_worth(size, problem.n) if rescue else np.inf), *rescue]


def _first_order(problem: Problem, max_steps: float) -> list[Stage]:
    general = Stage("admm", partial(admm.solve, max_steps=max_steps), by_blocks)
    if problem.unknown is None:
        return [general]
    return [Stage("admm", largest_determinant.solve, Scaling.by_diagonal), general]


def _interior_point(name: str) -> Stage:
    return Stage(name, partial(interior_point.solve, form=_FORMS[name]))


def steps_worth(size: int, n: int) -> float:
    """How many ADMM steps cost as much as an interior-point solve, so that trying ADMM first at most doubles the work.

    Costs are in the multiply-adds of a Cholesky factorisation, which BLAS runs faster than anything else. The factors
    on the other terms count both the passes over an array and how much slower each of their operations is.
    """
    factorise, assemble, scale_cone = size**3 / 6, 170 * size**2, 170 * n**3
    decompose, entrywise = 1.7 * n**3, 1700 * n**2
    interior_point_solve = _USUAL_ITERATIONS * (factorise + assemble + scale_cone + 20 * _CALL_OVERHEAD)
    return max(100.0, interior_point_solve / (decompose + entrywise + 3 * _CALL_OVERHEAD))
