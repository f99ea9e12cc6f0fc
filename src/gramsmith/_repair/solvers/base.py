"""What passes between a solver and the driver.

A solver is a generator over a scaled `Problem`, whose floor is zero. It yields an `Iterate` whenever it believes that
it has met `control.tol`, and a `Ray` whenever it suspects that the constraints are infeasible. If the verifier agrees
the generator is closed; otherwise it is resumed and should do better. Before it returns, because `control.step` said
so or because it can gain no more, it yields its best `Iterate`.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gramsmith._numerics.linalg import Array
from gramsmith._progress import Report, silent
from gramsmith._repair.problem.definition import Problem

# The gap is quadratic in the error of the entries. Up to this size, taking them to `tol` as well costs next to nothing.
POLISH_UP_TO = 150
_SINGLE_PRECISION_SPREAD = 1e-3
_GRACE = 1.0  # seconds


@dataclass(frozen=True, eq=False)
class Iterate:
    """A nearly feasible matrix and a nearly feasible dual. The driver removes what error is left in each."""

    slack: Array  # the symmetric S, semidefinite off the problem's null space
    multipliers: Array | None = None  # y, with W o W o (X - A) = S + sum y_k M_k on entries that no bound holds
    matrix: Array | None = None  # exactly symmetric; taken as it is, once clipped to the box, if that is valid
    factor: Array | None = None  # F with X = F F'; at least one of `matrix` and `factor` is given
    centred: bool = False  # the solver has shown that the tie-break leaves nothing to move

    def variances(self) -> Array:
        """The diagonal of X."""
        if self.factor is not None:
            return np.asarray(np.einsum("ij,ij->i", self.factor, self.factor))
        assert self.matrix is not None
        return self.matrix.diagonal()


@dataclass(frozen=True, eq=False)
class Ray:
    """A direction in which the dual seems to grow without limit."""

    slack: Array
    multipliers: Array | None = None


@dataclass
class Control:
    """The tolerance, the limits and the progress of one call, over all of its stages."""

    tol: float
    max_iter: int | None = None
    max_time: float | None = None
    report: Report = silent
    n_iter: int = 0
    started: float = field(default_factory=time.monotonic)

    @property
    def limit_reached(self) -> str | None:
        if self.max_iter is not None and self.n_iter >= self.max_iter:
            return "max_iter"
        if self.max_time is not None and time.monotonic() - self.started >= self.max_time:
            return "max_time"
        return None

    @property
    def deadline(self) -> float:
        """When even the work of making the last iterate feasible must end, on the clock of `time.monotonic`."""
        return np.inf if self.max_time is None else self.started + self.max_time + max(self.max_time / 2, _GRACE)

    def step(self, stage: str, residual: float = np.nan) -> bool:
        """Count an iteration that has just been done, and say whether there may be another."""
        self.n_iter += 1
        self.report(stage, self.n_iter, None, "" if np.isnan(residual) else f"residual {residual:.1e}")
        return self.limit_reached is None


Solver = Callable[[Problem, Control], Iterator[Iterate | Ray]]


def allowed_squared_gap(distance: float, allowed_gap: float) -> float:
    """A tolerance on the distance, as one on half its square, which is what solvers minimise."""
    return max(allowed_gap * max(distance - allowed_gap / 2, allowed_gap / 2), np.finfo(np.float64).tiny ** 0.5)


def suits_single_precision(problem: Problem) -> bool:
    """Whether float32 saves time here and still resolves the smallest row."""
    sizes = problem.magnitudes
    # Cutting off a forced null space costs digits that float32 does not have.
    return (
        problem.n > POLISH_UP_TO
        and problem.null_space is None
        and bool(sizes.min() > _SINGLE_PRECISION_SPREAD * sizes.max())
    )
