"""Sweeps of the row model, steered by held-out pairs."""

from dataclasses import dataclass

import numpy as np

from gramsmith._complete.proxy.rows import FIRST_RUNG, LADDER, RowFit, RowModel, Sweep
from gramsmith._progress import Report
from gramsmith._types import Array

_STRIDE = 1.35
_RUNGS_TO_BORROW = 2  # what borrowing leaves is smaller and less smooth, so the rough part counts for more
_FEWEST_SWEEPS, _MOST_SWEEPS, _MOST_BORROWING = 3, 14, 6
_WORTH_A_SWEEP = 0.985  # of the held-out squared error
_FEWEST_HELD = 30  # pairs; fewer would steer by chance


@dataclass(eq=False)
class Trial:
    """A fit, and the pairs that it has not seen, with their values on the model's scale."""

    fit: RowFit
    i: Array
    j: Array
    targets: Array

    def predictions(self) -> Array:
        """On the kernel's own scale."""
        scale, targets = self.fit.scale, self.fit.filled[self.i, self.j].astype(np.float64)
        return np.asarray(scale.entries(targets) * scale.unit_of(self.i, self.j))

    def loss(self, predictions: Array) -> float:
        return float(np.sum((predictions[self.i, self.j] - self.targets) ** 2))


class Tuner:
    """Sweeps some trials in step, so that all their held-out pairs choose the settings."""

    def __init__(self, trials: list[Trial], report: Report) -> None:
        self.trials, self._report = trials, report
        self._rung, self._direction, self._n_sweeps = FIRST_RUNG, -1, 0
        self._borrows = False

    def sweep(self, *, climb: bool, stride: float = 1.0) -> list[Sweep]:
        """If it is to `climb`, it tries one neighbouring rung too: onwards after a success, and else the other way."""
        self._n_sweeps += 1
        self._report("Fitting the rows to the proxy", self._n_sweeps, None, "sweeps")
        sweeps = self._predict(self._rung)
        if climb and self._can_judge:
            if not 0 <= self._rung + self._direction < len(LADDER):
                self._direction *= -1
            rivals = self._predict(self._rung + self._direction)
            if self._loss(rivals) < self._loss(sweeps):
                sweeps, self._rung = rivals, self._rung + self._direction
            else:
                self._direction *= -1
        self._accept(sweeps, stride)
        return sweeps

    def converge(self) -> None:
        self.sweep(climb=False)
        self._sweep_while_it_helps(_MOST_SWEEPS)
        self.sweep(climb=False)

    def polish(self) -> None:
        """Let every row borrow, and go back if that does not help."""
        if not self._can_judge:
            return
        rung, before = self._rung, [trial.fit.filled for trial in self.trials]
        self._rung, self._direction, self._borrows = min(rung + _RUNGS_TO_BORROW, len(LADDER) - 1), -1, True
        self._sweep_while_it_helps(_MOST_BORROWING)
        if sum(
            trial.loss(trial.fit.filled) - trial.loss(filled) for trial, filled in zip(self.trials, before, strict=True)
        ) >= 0:  # fmt: skip
            self._rung, self._borrows = rung, False
            for trial, filled in zip(self.trials, before, strict=True):
                trial.fit.return_to(filled)

    def _sweep_while_it_helps(self, most: int) -> None:
        best, failures = np.inf, 0
        for done in range(1, 1 + (most if self._can_judge else _FEWEST_SWEEPS)):
            rung = self._rung
            # Once both neighbouring rungs have lost, they are tried only now and then.
            loss = self._loss(self.sweep(climb=failures < 2 or done % 3 == 0, stride=_STRIDE if self._can_judge else 1))
            failures = failures + 1 if rung == self._rung else 0
            if done >= _FEWEST_SWEEPS and loss >= _WORTH_A_SWEEP * best and failures:
                break
            best = min(best, loss)

    def finish(self) -> RowModel:
        """The model of all pairs, the held-out ones included."""
        trial = self.trials[0]
        trial.fit.learn(trial.i, trial.j, trial.targets)
        for _ in range(2):
            trial.fit.accept(trial.fit.predict(LADDER[self._rung], all_borrow=self._borrows))
        return self.model()

    def model(self) -> RowModel:
        """New rows always borrow."""
        return self.trials[0].fit.model(LADDER[self._rung if self._borrows else min(self._rung + 1, len(LADDER) - 1)])

    @property
    def _can_judge(self) -> bool:
        return sum(len(trial.targets) for trial in self.trials) >= _FEWEST_HELD

    def _predict(self, rung: int) -> list[Sweep]:
        return [trial.fit.predict(LADDER[rung], all_borrow=self._borrows) for trial in self.trials]

    def _accept(self, sweeps: list[Sweep], stride: float) -> None:
        for trial, sweep in zip(self.trials, sweeps, strict=True):
            trial.fit.accept(sweep, stride)

    def _loss(self, sweeps: list[Sweep]) -> float:
        return sum(trial.loss(sweep.predictions) for trial, sweep in zip(self.trials, sweeps, strict=True))
