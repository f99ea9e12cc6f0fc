"""Anomaly scores from a kernel PCA of the recent rows that leaves out the rows which it finds strange.

Every row enters a sliding window, and the components are renewed from it at fixed counts of rows. A row stays out of
the fit while its score stands apart from the others', but only a bounded share of the window can: so anomalies are not
learnt, even in a cluster, and a lasting shift is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from gramsmith._learn.online.dictionary import AS_ARRAY, Growing
from gramsmith._learn.online.reduction import jittered_cholesky
from gramsmith._numerics.linalg import eigh, gram, matmul, row_squares, solve_triangular
from gramsmith._schema import Key, stored
from gramsmith._types import Array

METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock"}
WARM_UP = 32  # rows before which a score would be mere chance
_RENEWALS = 8  # for each window of rows
_MOST_LEFT_OUT = 0.2  # of the window, unless the contamination is larger
_APART = 2.5  # the `_oddness` above which a row stands apart
_FRESH_START = 100  # with fewer rows, the previous fit is a worse judge than the distance from the centre
_ROWS_PER_COMPONENT = 40  # with fewer, components would describe single rows
_LANDMARKS = 100
_JITTER = 1e-6
_WIDTHS = {"sqeuclidean": 0.5, "cityblock": 0.25}  # gamma times the median distance from the centre
_KNEE = 2.0  # standard deviations, beyond which a value counts by its logarithm: one column cannot outweigh the rest
_WILD = 30.0  # times the 95th percentile of a column's deviations: no value raises its scale by more
_ROUND_OFF = 1e-12  # of a column's values: a smaller spread is none
_LEAST_RESIDUAL = 1e-5  # the jitter blurs smaller ones
_TIE = 1e-6  # a row that repeats the one at the threshold is not flagged by round-off
_FARTHEST = 1e50
_BLOCK = 2048  # rows scored at once


@stored("centre", "scale", "first_change")
@dataclass(frozen=True)
class Scaling:
    """Standardises columns. A constant one has scale zero, and any change in it counts as `first_change`."""

    centre: Array
    scale: Array
    first_change: float

    @classmethod
    def of(cls, rows: Array) -> "Scaling":
        centre = np.median(rows, axis=0)
        deviations = rows - centre
        usual = np.quantile(sizes := np.abs(deviations), 0.95, axis=0)
        bound = np.where(usual > _ROUND_OFF * np.abs(centre), _WILD * usual, sizes.max(axis=0))
        scale = bound * (np.clip(deviations, -bound, bound) / np.where(bound > 0, bound, 1.0)).std(axis=0)
        # One odd value among n equal ones lies about sqrt(n) standard deviations out, whatever its units.
        return cls(centre, np.where(scale > _ROUND_OFF * np.abs(centre), scale, 0.0), math.sqrt(len(rows)))

    def apply(self, rows: Array) -> Array:
        deviations = rows - self.centre
        changed = self.first_change * (np.abs(deviations) > _ROUND_OFF * np.abs(self.centre))
        with np.errstate(over="ignore"):
            standard = np.divide(deviations, self.scale, changed, where=self.scale > 0).clip(-_FARTHEST, _FARTHEST)
        return np.asarray(_KNEE * np.arcsinh(standard / _KNEE))


@stored("metric", "gamma", "landmarks", "basis", "typical", "threshold", scaling=Scaling)
@dataclass(frozen=True)
class Components:
    """Orthonormal directions ``landmarks @ basis`` in feature space, and the scores that the window has under them."""

    scaling: Scaling
    metric: str
    gamma: float
    landmarks: Array
    basis: Array
    typical: float = 1.0
    threshold: float = math.inf

    def scores(self, rows: Array) -> Array:
        """``-ln(1 - residual)``, which goes on rising far from the data, over its median in the window."""
        if len(rows) > _BLOCK:
            return np.concatenate([self.scores(rows[k : k + _BLOCK]) for k in range(0, len(rows), _BLOCK)])
        exponents = self.gamma * cdist(self.scaling.apply(rows), self.landmarks, self.metric)
        nearest = exponents.min(axis=1)  # taken out, so that nothing underflows
        explained = row_squares(matmul(np.exp(nearest[:, None] - exponents), self.basis))
        return np.asarray(np.maximum(2 * nearest - np.log(explained + 1e-300), _LEAST_RESIDUAL) / self.typical)

    def calibrated(self, rows: Array, contamination: float) -> "Components":
        scores = self.scores(rows)
        median, top = np.quantile(scores, [0.5, 1 - contamination])
        return replace(self, typical=self.typical * float(median), threshold=float(top / median) * (1 + _TIE))


@dataclass(frozen=True)
class Settings:
    n_components: int
    metric: str
    gamma: float | None
    window: int
    contamination: float


@stored("n_seen", "renew_at", rows=AS_ARRAY, components=Key(holds=(Components,)))
@dataclass
class Detector:
    """The learner. Its arrays are replaced or extended, never overwritten, so a shallow copy is a snapshot."""

    rows: Growing
    components: Components | None = None
    n_seen: int = 0
    renew_at: int = 1

    def score_and_learn(self, rows: Array, settings: Settings, *, scoring: bool = True) -> tuple[Array, Array]:
        """Each row's score from just before it was learnt, and whether that passed the threshold of the time."""
        scores, flagged, start = np.zeros(len(rows)), np.zeros(len(rows), bool), 0
        while start < len(rows):
            part = slice(start, stop := min(len(rows), start + self.renew_at - self.n_seen))
            if scoring and self.components is not None and self.n_seen >= WARM_UP:
                scores[part] = self.components.scores(rows[part])
                flagged[part] = scores[part] > self.components.threshold
            self.rows, self.n_seen, start = self.rows.extended(rows[part]), self.n_seen + stop - start, stop
            if self.n_seen == self.renew_at:
                self.renew(settings)
        return scores, flagged

    def renew(self, settings: Settings) -> None:
        rows, metric = self.rows.values[-settings.window :], settings.metric
        scaled = (scaling := Scaling.of(rows)).apply(rows)
        distances = cdist(scaled, np.zeros((1, rows.shape[1])), metric)[:, 0]
        gamma = settings.gamma or _WIDTHS[metric] / (float(np.median(distances)) or float(distances.mean()) or 1.0)
        share = 1 - max(_MOST_LEFT_OUT, settings.contamination)
        if self.components is None or self.n_seen < _FRESH_START:
            kept = scaled[distances <= np.quantile(distances, share)]
        else:
            # The distance from the centre evicts a far cluster that was learnt during a shift.
            oddness = np.maximum(_oddness(self.components.scores(rows)), _oddness(gamma * distances + _LEAST_RESIDUAL))
            kept = scaled[oddness <= max(np.quantile(oddness, share), _APART)]

        # Nystroem's approximation. Golden steps spread the landmarks evenly without falling in with any period.
        count = max(1, min(settings.n_components, len(kept) // _ROWS_PER_COMPONENT))
        places = np.arange(max(_LANDMARKS, 4 * count)) * (1 + 5**0.5) / 2 % 1
        chosen = np.unique((places * len(kept)).astype(int))
        K = np.exp(-gamma * cdist(kept[chosen], kept, metric))
        L, _ = jittered_cholesky(K[:, chosen], _JITTER, 0)
        leading = eigh(gram(solve_triangular(L, K)))[1][:, ::-1][:, :count]
        basis = np.ascontiguousarray(solve_triangular(L, leading, transpose=True))

        self.components = Components(scaling, metric, gamma, kept[chosen], basis).calibrated(
            rows, settings.contamination
        )
        step = max(1, min(settings.window // _RENEWALS, self.n_seen // 2))
        self.rows, self.renew_at = Growing.of(rows), self.n_seen + step
        if self.n_seen < WARM_UP:
            self.renew_at = min(self.renew_at, WARM_UP)


def _oddness(scores: Array) -> Array:
    """How far each logarithm lies above the median, in units of the median's distance from the lower quartile."""
    low, median = np.quantile(logs := np.log(scores), [0.25, 0.5])
    return np.asarray((logs - median) / max(median - low, _TIE))
