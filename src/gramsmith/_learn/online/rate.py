"""The learning rate of online PCA when the user gives none.

No one rate serves both a steady stream, which wants a long memory, and one that changes. So the rate is low, in units
of the usual loss, and rises while the losses run above their usual level. It depends only on the points so far.
"""

import math
from dataclasses import dataclass

from gramsmith._schema import stored

_BASE = 0.03  # times sqrt(k) / loss, which has the form of the rate that minimises the loss bound
_USUAL, _RECENT = 1 / 200, 1 / 10  # the weights of the newest point in the two running means
_WINSOR = 2.0  # deviations count up to this many usual ones, so that one outlier is not taken for a change
_CHANCE = 0.2  # the recent mean of deviations that a steady stream often reaches
_GAIN = 4.0  # a full surprise raises the rate until the largest step stops it
_LARGEST_STEP = 1.0  # eta times the point's loss: above this, one outlier would displace a direction
_LEAST_LOSS = 1e-6  # of k(x, x): a stream that fits exactly would otherwise get an infinite rate
_OUTLIER = 100.0  # no point raises a running mean as if it were more than this many times as large


@stored("square", "loss", "spread", "surprise")
@dataclass(frozen=True)
class AutoRate:
    square: float = 0.0  # the usual k(x, x)
    loss: float = 0.0
    spread: float = 0.0  # the usual absolute deviation of the loss
    surprise: float = 0.0  # the recent deviation, in units of the spread

    def after(self, square: float, loss: float, n_seen: int) -> "AutoRate":
        weight = max(1 / n_seen, _USUAL)
        deviation = min(max((loss - self.loss) / self.spread, -_WINSOR), _WINSOR) if self.spread else 0.0
        return AutoRate(
            _moved(self.square, square, weight) if square > 0 else self.square,
            _moved(self.loss, loss, weight),
            _moved(self.spread, abs(loss - self.loss), weight) if n_seen > 1 else 0.0,
            self.surprise + _RECENT * (deviation - self.surprise),
        )

    def eta(self, loss: float, n_components: int, *, follows_drift: bool) -> float:
        """Without drift the rate depends on k(x, x) alone. Where that is constant, so is the rate: the bound holds."""
        base, square = _BASE * math.sqrt(n_components), self.square or 1.0
        if not follows_drift:
            return base / square
        eta = base * math.exp(_GAIN * max(self.surprise - _CHANCE, 0.0)) / max(self.loss, _LEAST_LOSS * square)
        return min(eta, _LARGEST_STEP / loss) if loss > 0 else eta


def _moved(mean: float, value: float, weight: float) -> float:
    return mean + weight * (min(value, _OUTLIER * mean) - mean) if mean > 0 else value
