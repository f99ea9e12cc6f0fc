"""The two losses, as functions of the scores that the matrix parameter gives the training pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, logit

from gramsmith._numerics.linalg import inner
from gramsmith._types import Array

_INTERCEPT_STEPS = 100  # enough for bisection alone
_INTERCEPT_TOLERANCE = 1e-9  # Newton's last step squares it, to round-off


class Tangent(NamedTuple):
    """A loss's value and derivatives at some scores."""

    value: float
    slope: Array
    curvature: Array
    intercept: float
    biases: Array | None = None  # of the row objects, then of the column objects


@dataclass(frozen=True)
class Loss:
    """Half the weighted squared error on centred labels."""

    y: Array
    weights: Array
    fit_intercept: bool

    @property
    def is_quadratic(self) -> bool:
        return True

    @property
    def has_minimum(self) -> bool:
        """Whether the best intercept is finite."""
        return self.is_quadratic or bool(self.y.max() > 0 and self.y.min() < 1)

    def at(self, scores: Array) -> Tangent:
        intercept = self._mean() if self.fit_intercept else 0.0
        error = scores + (intercept - self.y)
        slope = self.weights * error
        return Tangent(inner(slope, error) / 2, slope, self.weights, intercept)

    def value(self, predictions: Array) -> float:
        """The loss of predictions that include the intercept."""
        return inner(self.weights, (predictions - self.y) ** 2) / 2

    def conjugate(self, slope: Array) -> float:
        """The convex conjugate, at a slope that `at` returned, times at most 1."""
        centre = self._mean() if self.fit_intercept else 0.0
        return inner(slope, self.y - centre + slope / self.weights / 2)

    def curvature_times(self, curvature: Array, change: Array) -> Array:
        """The Hessian's product with a change of the scores."""
        return np.asarray(curvature * change)

    def _mean(self) -> float:
        return inner(self.weights, self.y) / float(self.weights.sum())


class LogisticLoss(Loss):
    """The weighted logistic loss, for shares `y` in [0, 1]. The intercept is minimised out, so solvers never see it."""

    @property
    def is_quadratic(self) -> bool:
        return False

    def at(self, scores: Array) -> Tangent:
        scores = scores.astype(np.float64)
        intercept = self._best_intercept(scores) if self.fit_intercept else 0.0
        p = expit(scores + intercept)
        return Tangent(
            self.value(scores + intercept), self.weights * (p - self.y), self.weights * p * (1 - p), intercept
        )

    def value(self, predictions: Array) -> float:
        hinge = np.maximum(predictions, 0) - self.y * predictions
        return inner(self.weights, hinge + np.log1p(np.exp(-np.abs(predictions))))

    def conjugate(self, slope: Array) -> float:
        p = np.clip(self.y + slope / self.weights, 0, 1)
        return -inner(self.weights, entr(p) + entr(1 - p))

    def curvature_times(self, curvature: Array, change: Array) -> Array:
        if self.fit_intercept and (total := float(curvature.sum())) > 0:
            change = change - inner(curvature, change) / total
        return np.asarray(curvature * change)

    def _best_intercept(self, scores: Array) -> float:
        """Newton's method inside a bracket."""
        prior, total = float(logit(self._mean())), inner(self.weights, self.y)
        low, high = prior - float(scores.max()), prior - float(scores.min())
        intercept = prior - float(scores.mean())
        for _ in range(_INTERCEPT_STEPS):
            p = expit(scores + intercept)
            excess, curvature = inner(self.weights, p) - total, inner(self.weights * p, 1 - p)
            if abs(excess) < _INTERCEPT_TOLERANCE * curvature:
                return intercept - excess / curvature
            low, high = (low, intercept) if excess > 0 else (intercept, high)
            newton = intercept - excess / curvature if curvature > 0 else np.inf
            intercept = newton if low < newton < high else (low + high) / 2
        return intercept
