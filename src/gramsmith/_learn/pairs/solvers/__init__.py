"""One algorithm a file. Each takes a problem, a penalty and a stopping rule, and returns a solution."""

from gramsmith._learn.pairs.problem import Penalty, Problem, Solution, Stopping
from gramsmith._learn.pairs.solvers import factored, newton
from gramsmith._types import Array


def solve(problem: Problem, penalty: Penalty, stop: Stopping, warm_start: Array | None = None) -> Solution:
    """Minimise loss plus penalty. `warm_start` comes from the same problem, with a multiple of the same penalty."""
    solver = factored if penalty.trace or penalty.rank is not None else newton
    solution: Solution = solver.solve(problem, penalty, stop, warm_start)
    return solution
