"""One algorithm a file. Each takes a problem, a penalty and a stopping rule, and returns a minimiser."""

from gramsmith._learn.pairs.penalties import Penalty
from gramsmith._learn.pairs.problem import Minimiser, Problem, Stopping
from gramsmith._learn.pairs.solvers import factored, newton, proximal
from gramsmith._types import Array


def solve(problem: Problem, penalty: Penalty, stop: Stopping, warm_start: Array | None = None) -> Minimiser:
    """Minimise loss plus penalty. `warm_start` comes from the same problem, with the same kind of penalty."""
    solver = proximal if penalty.spectral else newton if penalty.is_quadratic else factored
    minimiser: Minimiser = solver.solve(problem.with_biases(penalty.biases, stop), penalty, stop, warm_start)
    return minimiser
