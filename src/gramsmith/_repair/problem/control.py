"""When a solve must end."""

import time
from dataclasses import dataclass, field

import numpy as np

from gramsmith._errors import ConvergenceWarning, warn
from gramsmith._progress import Report, silent
from gramsmith._results import Status

_GRACE = 1.0  # seconds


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
    def limit_reached(self) -> Status | None:
        if self.max_iter is not None and self.n_iter >= self.max_iter:
            return Status.MAX_ITER
        if self.max_time is not None and time.monotonic() - self.started >= self.max_time:
            return Status.MAX_TIME
        return None

    @property
    def deadline(self) -> float:
        """When even the work of making the last iterate feasible must end, on the clock of `time.monotonic`."""
        return np.inf if self.max_time is None else self.started + self.max_time + max(self.max_time / 2, _GRACE)

    def step(self, stage: str, residual: float = np.nan) -> bool:
        """Count an iteration that has just been done, and say whether there may be another."""
        self.n_iter += 1
        if self.report is not silent:
            self.report(stage, self.n_iter, None, "" if np.isnan(residual) else f"residual {residual:.1e}")
        return self.limit_reached is None

    def warn_unfinished(self, outcome: str, remedy_if_stalled: str) -> Status:
        """Warn that the tolerance was not met, and return why."""
        status = self.limit_reached or Status.STALLED
        remedy = f"Raise {status}." if self.limit_reached else remedy_if_stalled
        warn(f'The solve ended "{status}", and {outcome} {remedy}', ConvergenceWarning)
        return status
