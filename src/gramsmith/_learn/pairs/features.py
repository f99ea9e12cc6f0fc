"""Coordinates of one side's training objects, in which the loss's curvature is nearly diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramsmith._learn.pairs.kernels import SideKernel
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, diagonal_of, eigh, gram, matmul, svd
from gramsmith._types import Array

# Up to this many training objects, folding a residual diagonal into the coordinates is faster than keeping it apart.
FOLDED_OBJECTS = 500
# Dividing by the residual diagonal needs a floor, whose error the steps of refinement remove.
_RESIDUAL_FLOOR = 1e-8
_REFINEMENTS = 3


@dataclass(frozen=True)
class Features:
    """Coordinates ``[F, diag(own)]`` of the training objects, with ``F' diag(weights) F = diag(spectrum)``.

    `own` is the root of a large kernel's residual diagonal: one private feature for each object, never stored densely.
    """

    kernel: SideKernel
    objects: Array
    weights: Array
    F: Array
    spectrum: Array
    own: Array | None = None
    rotation: Array | None = None  # F = kernel.values[objects] @ rotation, where the kernel is a factor

    @property
    def curvatures(self) -> Array:
        """The weighted squared length of every feature, the private ones included."""
        return self.spectrum if self.own is None else np.r_[self.spectrum, self.weights * self.own**2]

    def apply(self, A: Array) -> Array:
        """The training objects' inner products with the columns of A."""
        rank = len(self.spectrum)
        product = matmul(self.F, A[:rank])
        return product if self.own is None else np.asarray(product + self.own[:, None] * A[rank:])

    def adjoint(self, R: Array) -> Array:
        """The training objects' combinations that the columns of R give."""
        product = matmul(self.F.T, R)
        return product if self.own is None else np.vstack([product, self.own[:, None] * R])

    @cached_property
    def _of_others(self) -> tuple[Array, Array]:
        """The objects without labels, and their coordinates."""
        others, kernel = np.setdiff1d(np.arange(len(self.kernel)), self.objects, assume_unique=True), self.kernel
        rows = kernel.values[others]
        similarities = rows[:, self.objects] if kernel.residual is None else matmul(rows, kernel.rows(self.objects).T)
        return others, matmul(similarities * self.weights, self.F) / self.spectrum

    def embed(self, A: Array) -> Array:
        """`apply` for every object of the kernel."""
        if self.rotation is None:
            others, coordinates = self._of_others
            product = np.empty((len(self.kernel), A.shape[1]))
            product[self.objects], product[others] = matmul(self.F, A), matmul(coordinates, A)
            return product
        rank = len(self.spectrum)
        product = matmul(self.kernel.values, matmul(self.rotation, A[:rank]))
        if self.own is not None and len(A) > rank:
            product[self.objects] += self.own[:, None] * A[rank:]
        return product

    def coefficients(self, A: Array) -> Array:
        """The combinations of the training objects that come nearest to the columns of A."""
        if self.own is None:
            return np.asarray(self.weights[:, None] * matmul(self.F, A / self.spectrum[:, None]))
        root = np.sqrt(np.maximum(self.own**2, _RESIDUAL_FLOOR))[:, None]
        P, s, _ = svd(self.F / root)
        U = np.zeros((len(self.F), A.shape[1]))
        for _ in range(_REFINEMENTS):  # Woodbury's identity on (F F' + own^2) U = apply(A)
            left_over = self.apply(A - self.adjoint(U)) / root
            U += (left_over - matmul(P * (s**2 / (1 + s**2)), matmul(P.T, left_over))) / root
        return U


def features_of(kernel: SideKernel, objects: Array, weights: Array, *, folded: bool = False) -> Features:
    """Decompose the kernel's block of `objects`, each scaled by the root of its weight."""
    root = np.sqrt(weights)[:, None]
    if kernel.residual is None:
        block = kernel.block(objects)
    else:
        Z, residual = kernel.rows(objects), kernel.residual[objects]
        if Z.shape[1] < len(objects) and ((len(objects) > FOLDED_OBJECTS and not folded) or not residual.any()):
            spectrum, rotation = _positive_part(gram((root * Z).T))
            own = np.sqrt(residual) if residual.any() else None
            return Features(kernel, objects, weights, matmul(Z, rotation), spectrum, own, rotation)
        task = f"Decomposing a kernel of {len(objects):,} objects for this penalty"
        require_memory(32.0 * len(objects) ** 2, task, 'Use "frobenius", "trace" or "elastic".')
        block = gram(Z)
        diagonal_of(block)[...] += residual
    block *= root
    block *= root.T
    spectrum, P = _positive_part(block)
    return Features(kernel, objects, weights, np.ascontiguousarray(P * np.sqrt(spectrum) / root), spectrum)


def _positive_part(matrix: Array) -> tuple[Array, Array]:
    values, vectors = eigh(matrix, overwrite=True)
    first = np.count_nonzero(values <= np.sqrt(len(values)) * EPS * values.max(initial=0.0))
    return values[first:], vectors[:, first:]
