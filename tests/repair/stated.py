"""A repair's inner problem, for the tests of its parts."""

from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem


def problem_of(A, **keywords):
    return state_problem(A, RepairOptions(**keywords)).problem
