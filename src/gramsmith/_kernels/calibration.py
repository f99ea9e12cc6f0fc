"""How large an entry's error is likely to be, learnt from the errors on held-out pairs.

The logarithm of the error's scale is a regression on the predicted value and on what is doubtful about the two
objects. The held-out errors, in units of that scale, then give conformal quantiles for each quarter of the predictions.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gramsmith._numerics.linalg import gram, least_squares, matmul, norm
from gramsmith._schema import stored
from gramsmith._types import Array

FEWEST_HELD = 20
_A_BAND = 200  # errors for each band of predictions that has quantiles of its own
_MOST_BANDS, _MOST_HELD = 4, 20_000
_BENDS = (0.02, 0.25, 0.5, 0.75, 0.93, 0.995)  # quantiles of the predictions
_COUNT_POWER = 0.35  # on real kernels, three times the pairs halve the error
_PRIOR_PAIRS, _OWN_PRIOR_PAIRS = 10.0, 4.0
_LARGEST_RATIO = 20.0  # of an error to its scale, so that no single pair sets the regression
_STEPS = 12
_FEW_OBJECTS_WORTH = 100  # fair pairs
_CAPPED, _UNCAPPING = 0.97, 0.6  # capped squares grow with the power 1 / 0.6 of the errors, and not with the second
_CAUTION = 0.7  # standard errors of the coverage by which the quantile is raised


class HeldOut(NamedTuple):
    """Pairs that a fit did not see, what it predicted for them, and by how much it missed."""

    i: Array
    j: Array
    predictions: Array
    errors: Array


@stored("bends", "doubts", "baseline", "coefficients", "least", "largest")
@dataclass(frozen=True, eq=False)
class ErrorScale:
    bends: Array
    doubts: Array  # objects by kinds of doubt, as logarithms
    baseline: Array  # each object's part that is not learnt
    coefficients: Array
    least: float = -np.inf  # logarithm; the regression is not followed far beyond the errors that it saw
    largest: float = np.inf

    def design(self, i: Array, j: Array, predictions: Array) -> Array:
        hats = [np.interp(predictions, self.bends, row) for row in np.eye(len(self.bends))[1:]]
        first, second = self.doubts[i], self.doubts[j]
        # Two doubtful objects can share just what the model lacks, so the lesser doubt counts once more.
        return np.column_stack([np.ones(len(i)), *hats, first + second, np.minimum(first, second)])

    def __call__(self, i: Array, j: Array, predictions: Array) -> Array:
        learnt = np.clip(matmul(self.design(i, j, predictions), self.coefficients), self.least, self.largest)
        return np.asarray(np.exp(learnt + (self.baseline[i] + self.baseline[j])))


@stored("edges", "ratios", "starts", scale=ErrorScale)
@dataclass(frozen=True, eq=False)
class Calibration:
    scale: ErrorScale
    edges: Array  # between the bands of predictions
    ratios: Array  # of the held-out errors to their scales, sorted within each band
    starts: Array  # of the bands

    @property
    def highest_level(self) -> float:
        return len(self.ratios) / (len(self.ratios) + 1)

    def levelled(self, fair: HeldOut) -> "Calibration":
        """For errors that came from a few objects only: they give the shape, and a `fair` sample most of the size."""
        if not (count := len(fair.errors)):
            return self
        cap = np.quantile(self.ratios, _CAPPED)
        own = np.minimum(self.ratios, cap) ** 2
        found = np.minimum(np.abs(fair.errors) / self.scale(fair.i, fair.j, fair.predictions), cap) ** 2
        excess = (found.mean() / own.mean() - 1) * count / (count + _FEW_OBJECTS_WORTH)
        doubt = own.std() / own.mean() / np.sqrt(count + _FEW_OBJECTS_WORTH)
        return replace(self, ratios=self.ratios * np.float32((1 + excess + doubt) ** _UNCAPPING))

    def half_widths(self, i: Array, j: Array, predictions: Array, level: float) -> Array:
        bands = np.split(self.ratios, self.starts)
        if level > (fewest := min(map(len, bands))) / (fewest + 1):
            bands = [np.sort(self.ratios)] * len(bands)
        quantiles = np.array([_quantile(ratios, level) for ratios in bands])
        return np.asarray(quantiles[np.searchsorted(self.edges, predictions)] * self.scale(i, j, predictions))


def _quantile(ratios: Array, level: float) -> float:
    count = len(ratios)
    place = level * (count + 1) + _CAUTION * np.sqrt(level * (1 - level) * count)
    return float(ratios[min(int(np.ceil(place)), count) - 1])


def calibrate(held: HeldOut, counts: Array, doubts: list[Array]) -> Calibration | None:
    """`counts` are the objects' numbers of known pairs. A doubt is a positive number for each object."""
    if len(held.errors) < FEWEST_HELD:
        return None
    chosen = np.random.default_rng(0).choice(len(held.errors), min(len(held.errors), _MOST_HELD), replace=False)
    i, j, predictions, errors = (part[chosen] for part in held)
    typical = norm(errors) / np.sqrt(len(errors)) or np.finfo(float).eps * np.abs(predictions).max() or 1e-300
    sizes, n = np.abs(errors) / typical + 1e-9, len(counts)
    baseline = -_COUNT_POWER * np.log((counts + 1) / np.median(counts[i] + 1))
    sizes /= np.exp(baseline[i] + baseline[j])
    logs = np.column_stack([np.zeros((n, 0)), *(np.log(doubt / np.median(doubt[i])) for doubt in doubts)])
    bends = np.unique(np.quantile(predictions, _BENDS if len(errors) >= _A_BAND else _BENDS[::5]))
    scale = ErrorScale(bends, logs, baseline + np.log(typical) / 2, np.zeros(0))

    # An object whose other held-out pairs were missed is doubtful too. Its own pair must not vouch for itself.
    design = scale.design(i, j, predictions)
    excess = np.minimum(sizes / np.exp(matmul(design, _regression(design, sizes))), _LARGEST_RATIO) - 1
    ends = np.stack([i, j])
    sums, seen = np.bincount(ends.ravel(), np.tile(excess, 2), n), np.bincount(ends.ravel(), minlength=n)
    own = np.log1p((sums[ends] - excess) / (seen[ends] - 1 + _OWN_PRIOR_PAIRS))
    scale = replace(scale, doubts=np.column_stack([logs, np.log1p(sums / (seen + _OWN_PRIOR_PAIRS))]))
    design = scale.design(i, j, predictions)
    design[:, -1], design[:, -2 - len(doubts)] = own.min(axis=0), own.sum(axis=0)
    coefficients = _regression(design, sizes)
    fitted = matmul(design, coefficients)
    scale = replace(scale, coefficients=coefficients, least=float(fitted.min()), largest=float(fitted.max()) + 2)

    ratios, n_bands = sizes / np.exp(fitted), int(np.clip(len(sizes) // _A_BAND, 1, _MOST_BANDS))
    edges = np.unique(np.quantile(predictions, np.arange(1, n_bands) / n_bands))
    if np.bincount(np.searchsorted(edges, predictions), minlength=len(edges) + 1).min() < _A_BAND / 2:
        edges = edges[:0]  # many predictions are equal
    bands = np.searchsorted(edges, predictions)
    starts = np.cumsum(np.bincount(bands))[:-1]
    return Calibration(scale, edges, ratios[np.lexsort((ratios, bands))].astype(np.float32), starts)


def _regression(design: Array, sizes: Array) -> Array:
    """Gamma regression with a log link, by Fisher scoring. Its first column is the intercept."""
    ridge = np.diag(np.where(np.arange(design.shape[1]), _PRIOR_PAIRS / 20, 0.0))
    normal = gram(design.T) + ridge
    coefficients = least_squares(normal, matmul(design.T, np.log(sizes + np.median(sizes) / 10)))
    for _ in range(_STEPS):
        ratios = np.minimum(sizes / np.exp(matmul(design, coefficients)), _LARGEST_RATIO)
        coefficients += 0.7 * least_squares(normal, matmul(design.T, ratios - 1) - ridge @ coefficients)
    return coefficients
