"""What results of every kind have in common."""

from enum import StrEnum
from typing import Protocol, TypeVar

Details = TypeVar("Details", covariant=True)


class Status(StrEnum):
    """How a solve ended. Each member is a string, and equals its name in lower case: ``status == "optimal"``."""

    OPTIMAL = "optimal"
    """Feasible, and within the tolerance of the lower bound."""
    STATIONARY = "stationary"
    """A local minimum of a problem that is not convex. A nearer matrix may exist."""
    MAX_ITER = "max_iter"
    """Stopped by the limit on iterations."""
    MAX_TIME = "max_time"
    """Stopped by the limit on time."""
    STALLED = "stalled"
    """No more progress could be made."""
    INFEASIBLE = "infeasible"
    """Of an `sdp.Program` only; a repair raises `InfeasibleError` instead."""
    UNBOUNDED = "unbounded"
    """Of an `sdp.Program` only."""

    def __repr__(self) -> str:
        return repr(self.value)


class _Detailed(Protocol[Details]):
    @property
    def _details(self) -> Details: ...


def details_of(result: _Detailed[Details]) -> Details:
    """The record that a result shows to the rest of the package. A method for it would be public for ever."""
    return result._details
