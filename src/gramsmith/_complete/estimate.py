"""What held-out errors say about the gaps: their root mean square, the reason to doubt it, and intervals."""

from dataclasses import dataclass

import numpy as np

from gramsmith._complete.holdout import Holdout
from gramsmith._complete.model import FactorModel
from gramsmith._complete.observed import Observed
from gramsmith._complete.selection import Scorer, relative_standard_error
from gramsmith._errors import warn
from gramsmith._kernels.calibration import Calibration, HeldOut, calibrate
from gramsmith._numerics.linalg import norm
from gramsmith._schema import stored
from gramsmith._types import Array

_STEADY = 0.125  # relative standard error of an estimate that is within a quarter of the truth 19 times in 20
_MOST_UNLINKED = 0.01  # share of the gaps that may lie between disconnected groups
_TOO_FEW_TO_SAMPLE = 10  # held-out pairs
_MUCH_AT_STAKE = 1 / 3  # of the squared bounds of all gaps
_WITNESSES, _BOUND_IS_MET = 30, 0.25  # held-out pairs of largest bound, and the share of it that their errors reach


@stored("rmse", "doubt")
@dataclass(frozen=True)
class Estimate:
    """The error on held-out entries, and the reason to doubt it, if there is one."""

    rmse: float
    doubt: str | None


class Trialled:
    """A method's errors on held-out entries. `model` is the factor model, if that took part."""

    def __init__(self, observed: Observed, holdout: Holdout, errors: Array, model: FactorModel | None = None) -> None:
        self._observed, self._holdout, self._model = observed, holdout, model
        entries = holdout.entries
        self._held = HeldOut(
            observed.rows[entries], observed.columns[entries], observed.values[entries] + errors, errors
        )
        self._unexplained = None if model is None else model.unexplained(observed.diagonal)

    def calibration(self) -> Calibration | None:
        doubts = []
        if self._unexplained is not None and (typical := np.median(self._unexplained)) > 0:
            doubts.append(np.hypot(self._unexplained, typical))
        return calibrate(self._held, self._observed.counts, doubts)

    def estimate(self, predictions: Array | None = None, moved: float = 0.0) -> Estimate:
        """`moved` is how far the repair then took the `predictions`, which the errors do not show: for an indefinite
        kernel it can be the larger part."""
        observed, weights = self._observed, Scorer(self._observed, self._holdout).weights
        errors = self._held.errors * weights
        rmse = None if predictions is None else self._with_rare_gaps(predictions, weights)
        rmse = float(np.hypot(rmse or norm(errors) / norm(weights), moved))
        if not self._holdout.gaps_are_random:
            doubt = "the gaps are not random, so they may differ from anything that can be held out"
            warn(
                f"The held-out RMSE, {rmse:.3g}, cannot be trusted: {doubt}. "
                'If weak pairs were left out, pass absent="small".'
            )
            return Estimate(rmse, doubt)
        sizes = np.bincount(observed.groups).astype(float)
        if (observed.n**2 - np.sum(sizes**2)) / 2 > _MOST_UNLINKED * observed.n_gaps:
            return Estimate(rmse, "it does not cover the entries between disconnected objects")
        if (uncertainty := relative_standard_error(errors)) > _STEADY:
            return Estimate(rmse, f"its {len(errors):,} entries leave a standard error of {uncertainty:.0%}")
        return Estimate(rmse, None)

    def _with_rare_gaps(self, predictions: Array, weights: Array) -> float | None:
        """The estimate where a few gaps carry much of the error, and are too few for a sample to meet.

        Two objects whose self-similarities the model leaves unexplained by u_i^2 and u_j^2 can be wrong by up to
        u_i u_j. If the held-out pairs show that such objects do share what the model lacks, the largest of these
        bounds stand for their gaps' errors, and the sample speaks for the other gaps.
        """
        observed, held, u = self._observed, self._held, self._unexplained
        if u is None or self._model is None or not observed.n_gaps:
            return None
        is_relative = self._model.scale.name == "log"
        bounds = np.outer(u, u) * (predictions if is_relative else 1.0)
        witnessed = u[held.i] * u[held.j] * (held.predictions if is_relative else 1.0)
        bounds = np.abs(bounds[np.triu(~observed.scattered(np.ones(len(observed.values), bool)), 1)])
        count = int(np.ceil(_TOO_FEW_TO_SAMPLE * len(bounds) / len(witnessed)))
        if 100 * count > len(bounds):
            return None
        rare, witnesses = np.partition(bounds, -count)[-count:], np.argsort(witnessed)[-_WITNESSES:]
        is_met = norm(held.errors[witnesses]) >= _BOUND_IS_MET * norm(witnessed[witnesses])
        if not (is_met and norm(rare) > np.sqrt(_MUCH_AT_STAKE) * norm(bounds)):
            return None
        usual = witnessed < rare.min()
        others = norm((held.errors * weights)[usual]) / (norm(weights[usual]) or 1.0)
        return float(np.hypot(others * np.sqrt(1 - count / len(bounds)), norm(rare) / np.sqrt(len(bounds))))
