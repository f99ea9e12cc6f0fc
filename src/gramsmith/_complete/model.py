"""The factor model: the scale on which it fits, its predictions, and new objects."""

from dataclasses import dataclass, replace

import numpy as np

from gramsmith._complete.observed import Observed
from gramsmith._numerics.linalg import EPS, cholesky, cholesky_solve, gram, matmul, row_products, row_squares
from gramsmith._schema import stored
from gramsmith._types import Array

_OUTSIZED = 4.0  # times the median diagonal entry: from here on, large objects would dominate the fit
_MOST_NOT_POSITIVE = 0.2  # of the entries, for the log scale to be worth a trial


def object_units(diagonal: Array) -> Array | None:
    """Divisors that bring outsized objects down to the typical size, or None if there are none.

    Small objects are not scaled up, since their noise would grow with them.
    """
    positive = diagonal[diagonal > 0]
    if not len(positive) or positive.max() <= _OUTSIZED * (typical := np.median(positive)):
        return None
    return np.asarray(np.sqrt(np.fmax(diagonal / typical, 1.0)))


def suits_log_scale(observed: Observed) -> bool:
    return bool(observed.n_pairs and np.mean(observed.values <= 0) <= _MOST_NOT_POSITIVE)


@stored("name", "has_offsets", "units", "typical", "least", "largest", "centre", "spread")
@dataclass(frozen=True, eq=False)
class Scale:
    """The map from kernel entries to targets of unit spread, and back."""

    name: str
    has_offsets: bool
    units: Array | None
    typical: float  # entry, after division by the units
    least: float  # entry that the log scale takes in place of zero and below
    largest: float  # entry: the limit of predictions on the log scale
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, observed: Observed, name: str, *, thin: bool) -> "Scale":
        units = object_units(observed.diagonal)
        values, diagonal = observed.values, observed.diagonal
        if units is not None:
            values, diagonal = values / (units[observed.rows] * units[observed.columns]), diagonal / units**2
        largest = max(values.max(initial=0.0), -values.min(initial=0.0), np.fmax.reduce(diagonal, initial=0.0)) or 1.0
        typical = least = largest
        if name == "log":
            positive = values[values > 0]
            typical = positive.mean()
            least = positive.min() if len(positive) == len(values) else np.quantile(positive, 0.01) / 2
        # Offsets would cost a thin kernel its definiteness, and a new object's unknown unit would multiply them.
        has_offsets = name == "log" or (not thin and units is None)
        scale = cls(name, has_offsets, units, float(typical), float(least), float(largest))
        if not len(values):
            return scale
        linked = scale._linked(values)
        mean, spread = float(linked.mean()), float(linked.std())
        if spread <= np.sqrt(EPS) * abs(mean) or spread == 0:
            spread = abs(mean) or 1.0
        return replace(scale, centre=mean if has_offsets else 0.0, spread=spread)

    def unit_of(self, i: Array, j: Array) -> Array | float:
        return 1.0 if self.units is None else self.units[i] * self.units[j]

    def targets(self, values: Array) -> Array:
        targets = self._linked(values)
        targets -= self.centre
        targets /= self.spread
        return targets

    def emphasis(self, values: Array) -> Array:
        """Weights for the targets: an error in a logarithm matters more where the entry is large."""
        if self.name == "linear":
            return np.broadcast_to(1.0, values.shape)
        return np.asarray((1 + np.maximum(values, 0) / self.typical) / 2)

    def entries(self, targets: Array, largest: float = 0.0) -> Array:
        linked = targets * self.spread + self.centre
        if self.name == "log":
            linked = np.exp(np.minimum(linked, np.log(max(self.largest, largest) / self.typical)))
        return np.asarray(linked * self.typical)

    def _linked(self, values: Array) -> Array:
        if self.name == "linear":
            return values / self.typical
        return np.asarray(np.log(np.where(values > 0, values, self.least)) - np.log(self.typical))


@stored("factor", "offsets", "ridge", "ridges", scale=Scale)
@dataclass(frozen=True, eq=False)
class FactorModel:
    """Predicts the target of objects i and j as ``factor[i] @ factor[j] + offsets[i] + offsets[j]``."""

    scale: Scale
    factor: Array  # columns in descending length
    offsets: Array
    ridge: float  # on the offsets
    ridges: Array  # on each column

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])

    def truncated(self, rank: int) -> "FactorModel":
        return replace(self, factor=self.factor[:, :rank], ridges=self.ridges[:rank])

    def predict(self, i: Array, j: Array) -> Array:
        targets = (self.offsets[i] + self.offsets[j]).astype(np.float64) + row_products(self.factor, i, j)
        return np.asarray(self.scale.entries(targets) * self.scale.unit_of(i, j))

    def predict_all(self) -> Array:
        offsets, everyone = self.offsets.astype(np.float64), np.arange(len(self.factor))
        targets = gram(self.factor.astype(np.float64)) + (offsets[:, None] + offsets)
        return np.asarray(self.scale.entries(targets) * self.scale.unit_of(everyone[:, None], everyone))

    def unexplained(self, diagonal: Array) -> Array | None:
        """The root of what the model misses of each self-similarity, on its own scale; None if any is unknown."""
        if not (diagonal > 0).all():
            return None
        scale, everyone = self.scale, np.arange(len(diagonal))
        units = scale.unit_of(everyone, everyone)
        missed = scale.spread * np.abs(scale.targets(diagonal / units) - row_squares(self.factor) - 2 * self.offsets)
        return np.asarray(np.sqrt(missed if scale.name == "log" else missed * scale.typical * units))

    def fold_in(self, columns: Array, values: Array) -> tuple[Array, float]:
        """The factor row and the offset of a new object, fitted as a training object's are."""
        values = values if self.scale.units is None else values / self.scale.units[columns]
        design, ridges = self.factor[columns].astype(np.float64), self.ridges
        if self.scale.has_offsets:
            design, ridges = np.column_stack([design, np.ones(len(columns))]), np.append(ridges, self.ridge)
        root = np.sqrt(self.scale.emphasis(values))
        design *= root[:, None]
        normal = gram(design.T)
        margin = len(ridges) * EPS * normal.trace()
        lower = cholesky(normal, shift=ridges + margin)
        assert lower is not None, "the ridges and the margin make the normal equations definite"
        solution = cholesky_solve(lower, matmul(design.T, root * (self.scale.targets(values) - self.offsets[columns])))
        return solution[: self.rank], float(solution[self.rank :].sum())

    def predict_row(self, columns: Array, values: Array) -> Array:
        """A new object's entries with every training object, from those that were observed."""
        row, offset = self.fold_in(columns, values)
        targets = matmul(self.factor, row.astype(self.factor.dtype)).astype(np.float64) + self.offsets + offset
        units = np.ones(len(self.factor)) if self.scale.units is None else self.scale.units
        return np.asarray(self.scale.entries(targets, (values / units[columns]).max(initial=0.0)) * units)

    @property
    def feature_unit(self) -> float:
        """What turns rows of a linear model without offsets into features of the kernel."""
        return float(np.sqrt(self.scale.spread * self.scale.typical))
