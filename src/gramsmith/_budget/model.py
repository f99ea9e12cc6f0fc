"""The landmark model: from an object's cosines with the landmarks to its cosine with any other object.

On the linear scale this is Nystrom's method with a truncated core. On the log scale, -2 log(cosine) is read as a
squared distance, and the landmarks place each object at z_i, at a squared distance r_i from their affine hull:

    cosine(i, j) = exp(-(|z_i - z_j|^2 + r_i + r_j) / 2).

That is a Gaussian kernel scaled down on both sides, so it is semidefinite for any data.

Either scale leaves a share u_i^2 of each self-similarity unexplained, and takes those parts to be orthogonal. They
are not: objects that look alike to the landmarks tend to be alike in what the landmarks miss. So the model adds

    share * u_i u_j exp(-decay |z_i - z_j|^2),    0 <= share <= 1,

which is semidefinite too, and keeps the diagonal at or below 1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramsmith._numerics.linalg import (
    EPS,
    cholesky,
    cholesky_inverse,
    cholesky_solve,
    eigh,
    gram,
    matmul,
    row_products,
    row_squares,
)
from gramsmith._schema import stored
from gramsmith._types import Array

_IMPUTATION_ROUNDS = 4
_IMPUTATION_RIDGE = 1e-6  # of the mean variance; keeps the covariance of dependent columns invertible


class Truncation(NamedTuple):
    """How the core is inverted. Its negative eigenvalues are always dropped."""

    threshold: float = 0.0
    is_gradual: bool = False

    def invert(self, eigenvalues: Array) -> Array:
        round_off = 10 * len(eigenvalues) * EPS * np.abs(eigenvalues).max(initial=0.0)
        kept = eigenvalues > max(round_off, 0.0 if self.is_gradual else self.threshold)
        damped = eigenvalues**2 + (self.threshold**2 if self.is_gradual else 0.0)
        return np.asarray(np.divide(eigenvalues, damped, out=np.zeros_like(eigenvalues), where=kept))


class Core:
    """The landmarks' own block, decomposed; on the log scale, centred first."""

    def __init__(self, block: Array, *, is_log: bool) -> None:
        block = (block + block.T) / 2  # imputed entries differ from their mirrors
        self.centre = block.mean(axis=0) - block.mean() / 2 if is_log else None
        if self.centre is not None:
            block = block - self.centre - self.centre[:, None]
        self.eigenvalues, self.vectors = eigh(block)

    def projection(self, truncation: Truncation) -> Array:
        inverse = truncation.invert(self.eigenvalues)
        kept = np.flatnonzero(inverse)[::-1]
        return np.asarray(self.vectors[:, kept] * np.sqrt(inverse[kept]))


def centred(rows: Array, centre: Array) -> tuple[Array, Array]:
    """Log cosines as inner products about the landmarks' mean, and the squared distances from that mean."""
    rows = rows - centre
    offsets = rows.mean(axis=1)
    return rows - offsets[:, None], -2 * offsets


def _scaled(cosines: Array, floor: float | None) -> Array:
    return cosines.copy() if floor is None else np.log(np.where(cosines <= 0, floor, cosines))


@stored("floor", "mean", "precision")
@dataclass(frozen=True)
class Scale:
    """Takes cosines to the model's scale, and fills failed ones by regression on the object's others."""

    floor: float | None  # stands for cosines that have no logarithm; None on the linear one
    mean: Array
    precision: Array

    @classmethod
    def fit(cls, cosines: Array, *, is_log: bool) -> "Scale":
        floor = float(cosines[cosines > 0].min()) if is_log else None
        rows = _scaled(cosines, floor)
        known = ~np.isnan(rows)
        filled = np.where(known, rows, np.where(known, rows, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1))
        for _ in range(1 if known.all() else _IMPUTATION_ROUNDS):
            mean = filled.mean(axis=0)
            covariance = gram((filled - mean).T)
            root = cholesky(covariance / (covariance.diagonal().mean() or 1.0), shift=_IMPUTATION_RIDGE)
            scale = cls(floor, mean, np.eye(len(mean)) if root is None else cholesky_inverse(root))
            filled = scale.apply(cosines)
        return scale

    def apply(self, cosines: Array) -> Array:
        rows = _scaled(cosines, self.floor)
        for i in np.flatnonzero(np.isnan(rows).any(axis=1)):
            gaps = np.isnan(rows[i])
            shift = matmul(self.precision[gaps], np.where(gaps, 0.0, rows[i] - self.mean))
            root = cholesky(self.precision[np.ix_(gaps, gaps)])
            rows[i, gaps] = self.mean[gaps] - (0.0 if root is None else cholesky_solve(root, shift))
        return rows


@stored("z", "residuals", "unexplained")
class Places(NamedTuple):
    """Objects as the model sees them."""

    z: Array
    residuals: Array | None  # r, on the log scale
    unexplained: Array  # u

    @classmethod
    def of(cls, rows: Array, centre: Array | None, projection: Array) -> "Places":
        """From rows on the model's scale."""
        rows, distances = (rows, None) if centre is None else centred(rows, centre)
        z = matmul(rows, projection)
        squares = row_squares(z)
        if distances is None:
            # Only an indefinite kernel makes an object longer than it is, and cutting it back keeps the diagonal.
            z /= np.sqrt(np.maximum(squares, 1.0))[:, None]
            return cls(z, None, np.sqrt(np.maximum(1 - squares, 0.0)))
        residuals = np.maximum(distances - squares, 0.0)
        return cls(z, residuals, np.sqrt(-np.expm1(-residuals)))

    def against(self, others: "Places") -> "Comparison":
        """Each of these objects with each of the others."""
        products = gram(self.z) if others is self else matmul(self.z, others.z.T)
        return self._compared(others, products, np.s_[:, None], np.s_[:])

    def pairs(self, i: Array, j: Array) -> "Comparison":
        return self._compared(self, row_products(self.z, i, j), i, j)

    def _compared(self, others: "Places", products: Array, i: Any, j: Any) -> "Comparison":
        distances = np.maximum(row_squares(self.z)[i] + row_squares(others.z)[j] - 2 * products, 0.0)
        if self.residuals is not None and others.residuals is not None:
            products = np.exp(-(distances + (self.residuals[i] + others.residuals[j])) / 2)
        return Comparison(products, distances, self.unexplained[i] * others.unexplained[j])


class Comparison(NamedTuple):
    """Pairs of objects: the cosine that the landmarks explain, |z_i - z_j|^2, and u_i u_j."""

    explained: Array
    distances: Array
    unexplained: Array

    def local(self, decay: float) -> Array:
        return np.asarray(self.unexplained * np.exp(-decay * self.distances))


@stored("centre", "projection", "share", "decay", scale=Scale)
@dataclass(frozen=True)
class LandmarkModel:
    scale: Scale
    centre: Array | None
    projection: Array
    share: float = 0.0
    decay: float = 0.0

    def place(self, cosines: Array) -> Places:
        return Places.of(self.scale.apply(cosines), self.centre, self.projection)

    def cosines(self, pairs: Comparison) -> Array:
        return pairs.explained + self.share * pairs.local(self.decay) if self.share else pairs.explained
