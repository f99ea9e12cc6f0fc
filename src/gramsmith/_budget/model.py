"""The landmark model: from an object's cosines with the landmarks to its cosine with any other object.

On the linear scale this is Nystrom's method with a truncated core. On the log scale, -2 log(cosine) is read as a
squared distance, and the landmarks place each object at z_i, at a squared distance r_i from their affine hull:

    cosine(i, j) = exp(-(|z_i - z_j|^2 + b (r_i + r_j)) / 2),    0 < b <= 1.

That is a Gaussian kernel scaled down on both sides, so it is semidefinite for any data. Residuals that were
orthogonal would have b = 1; they share the error of the landmarks' mean, which makes it a little less.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramsmith._linalg import EPS, Array, cholesky, cholesky_inverse, cholesky_solve, eigh, gram, matmul

_IMPUTATION_ROUNDS = 4
_IMPUTATION_RIDGE = 1e-6  # of the mean variance; keeps the covariance of dependent columns invertible


class Truncation(NamedTuple):
    """How the core is inverted. Its negative eigenvalues are always dropped."""

    threshold: float = 0.0
    is_gradual: bool = False
    residual_weight: float = 1.0  # b, on the log scale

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


def centred(rows: Array, centre: Array) -> tuple[Array, Array]:
    """Log cosines as inner products about the landmarks' mean, and the squared distances from that mean."""
    rows = rows - centre
    offsets = rows.mean(axis=1)
    return rows - offsets[:, None], -2 * offsets


@dataclass(frozen=True)
class Scale:
    """Takes cosines to the model's scale, and fills failed ones by regression on the object's others."""

    floor: float | None  # the least cosine on the log scale; None on the linear one
    mean: Array
    precision: Array

    @classmethod
    def fit(cls, cosines: Array, *, is_log: bool) -> "Scale":
        floor = float(cosines[cosines > 0].min()) if is_log else None
        rows = cosines if floor is None else np.log(np.maximum(cosines, floor))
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
        rows = cosines.copy() if self.floor is None else np.log(np.maximum(cosines, self.floor))
        for i in np.flatnonzero(np.isnan(rows).any(axis=1)):
            gaps = np.isnan(rows[i])
            pull = matmul(self.precision[gaps], np.where(gaps, 0.0, rows[i] - self.mean))
            root = cholesky(self.precision[np.ix_(gaps, gaps)])
            rows[i, gaps] = self.mean[gaps] - (0.0 if root is None else cholesky_solve(root, pull))
        return rows


class Places(NamedTuple):
    """Objects as the model sees them. On the log scale, cosine(i, j) = exp(z_i z_j + offset_i + offset_j)."""

    z: Array
    offsets: Array | None

    def cosines(self, others: "Places") -> Array:
        products = gram(self.z) if others is self else matmul(self.z, others.z.T)
        if self.offsets is None or others.offsets is None:
            return products
        products += self.offsets[:, None] + others.offsets
        return np.asarray(np.exp(np.minimum(products, 0.0, out=products), out=products))

    def pair_cosines(self, i: Array, j: Array) -> Array:
        products = np.zeros(len(i))
        for coordinate in self.z.T:
            products += coordinate[i] * coordinate[j]
        if self.offsets is None:
            return products
        return np.asarray(np.exp(np.minimum(products + self.offsets[i] + self.offsets[j], 0.0)))


@dataclass(frozen=True)
class LandmarkModel:
    scale: Scale
    centre: Array | None
    projection: Array
    residual_weight: float

    @classmethod
    def fit(cls, scale: Scale, core: Core, truncation: Truncation) -> "LandmarkModel":
        inverse = truncation.invert(core.eigenvalues)
        kept = np.flatnonzero(inverse)[::-1]
        return cls(scale, core.centre, core.vectors[:, kept] * np.sqrt(inverse[kept]), truncation.residual_weight)

    def place(self, cosines: Array) -> Places:
        rows = self.scale.apply(cosines)
        if self.centre is None:
            z = matmul(rows, self.projection)
            # Only an indefinite kernel makes an object longer than it is, and cutting it back keeps the diagonal.
            z /= np.sqrt(np.maximum(np.einsum("ik,ik->i", z, z), 1.0))[:, None]
            return Places(z, None)
        rows, distances = centred(rows, self.centre)
        z = matmul(rows, self.projection)
        squares = np.einsum("ik,ik->i", z, z)
        return Places(z, -(squares + self.residual_weight * np.maximum(distances - squares, 0.0)) / 2)
