"""One algorithm a file. Each takes a problem, a penalty and a stopping rule, and returns a minimiser."""

from gramsmith._learn.pairs.problem import Minimiser, Penalty, Problem, Stopping
from gramsmith._learn.pairs.solvers import factored, newton
from gramsmith._types import Array


def solve(problem: Problem, penalty: Penalty, stop: Stopping, warm_start: Array | None = None) -> Minimiser:
    """Minimise loss plus penalty. `warm_start` comes from the same problem, with a multiple of the same penalty."""
    return (newton.solve if penalty.is_ridge else factored.solve)(problem, penalty, stop, warm_start)
