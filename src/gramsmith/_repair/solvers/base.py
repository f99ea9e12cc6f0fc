"""What passes between a solver and the driver.

A solver is a generator over a scaled `Problem`, whose floor is zero. It yields an `Iterate` whenever it believes that
it has met `control.tol`, and a `Ray` whenever it suspects that the constraints are infeasible. If the verifier agrees
the generator is closed; otherwise it is resumed and should do better. Before it returns, because `control.step` said
so or because it can gain no more, it yields its best `Iterate`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramsmith._numerics.linalg import gram, row_squares
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._types import Array

# The gap is quadratic in the error of the entries. Up to this size, taking them to `tol` as well costs next to nothing.
POLISH_UP_TO = 150
_SINGLE_PRECISION_SPREAD = 1e-3
_SINGLE_PRECISION_RANGE = 1e15  # of the target over its diagonal; squares must stay within float32


@dataclass(frozen=True, eq=False)
class Iterate:
    """A nearly feasible matrix and a nearly feasible dual. The driver removes what error is left in each."""

    slack: Array  # the symmetric S, semidefinite off the problem's null space
    multipliers: Array | None = None  # y, with W o W o (X - A) = S + sum y_k M_k on entries that no bound holds
    matrix: Array | None = None  # exactly symmetric; taken as it is, once clipped to the box, if that is valid
    factor: Array | None = None  # F with X = F F'; at least one of `matrix` and `factor` is given
    centred: bool = False  # the solver has shown that the tie-break leaves nothing to move

    @cached_property
    def product(self) -> Array:
        """F F' if there is a factor, and otherwise the matrix."""
        return np.asarray(self.matrix) if self.factor is None else gram(self.factor)

    def variances(self) -> Array:
        """The diagonal of X."""
        if self.factor is not None:
            return row_squares(self.factor)
        assert self.matrix is not None
        return self.matrix.diagonal()


@dataclass(frozen=True, eq=False)
class Ray:
    """A direction in which the dual seems to grow without limit."""

    slack: Array
    multipliers: Array | None = None


Solver = Callable[[Problem, Control], Iterator[Iterate | Ray]]


def allowed_squared_gap(distance: float, allowed_gap: float) -> float:
    """A tolerance on the distance, as one on half its square, which is what solvers minimise."""
    return max(allowed_gap * max(distance - allowed_gap / 2, allowed_gap / 2), np.finfo(np.float64).tiny ** 0.5)


def suits_single_precision(problem: Problem) -> bool:
    """Whether float32 saves time on a scaled problem, and still holds its largest entry and its smallest row."""
    sizes = problem.magnitudes
    # Cutting off a forced null space costs digits that float32 does not have.
    return (
        problem.n > POLISH_UP_TO
        and problem.null_space is None
        and are_alike(sizes)
        and bool(problem.target_norm < _SINGLE_PRECISION_RANGE * sizes.max())
    )


def are_alike(sizes: Array) -> bool:
    """Whether float32 resolves the smallest of rows with these diagonal entries."""
    return bool(sizes.min() > _SINGLE_PRECISION_SPREAD * sizes.max())
