"""The three cones of the problem, with Nesterov and Todd's scaling and the longest steps that stay inside them."""

from dataclasses import dataclass

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._types import Array

_BISECTIONS = 7
_SHORTEST_DAMPING = 0.5  # a step that changes no eigenvalue by more than this share is always safe


class Breakdown(Exception):
    """Round-off has ended the method's progress."""


@dataclass(frozen=True, eq=False)
class SemidefinitePair:
    """X = G diag(scaled) G' and S = H diag(scaled) H', where G'H = I. G's columns span the face that holds X.

    Holding both through their common scaling keeps small eigenvalues to high relative accuracy, and makes a forced
    null space cost nothing. Steps are in the same coordinates: dX stands for G dX G', and dS for H dS H'.
    """

    G: Array
    H: Array
    scaled: Array

    @classmethod
    def central(cls, root: Array, null_space: Array | None, mu: float) -> "SemidefinitePair":
        """The pair with X S = mu I whose X is diag(root^2), projected off the null space."""
        basis = np.eye(len(root))
        if null_space is not None:
            projector = linalg.gram(linalg.qr(null_space * root[:, None])[0])
            basis = linalg.eigh(projector)[1][:, : len(root) - null_space.shape[1]]
        stretch = root[:, None] / mu**0.25
        return cls(basis * stretch, basis / stretch, np.full(basis.shape[1], np.sqrt(mu)))

    def factor(self) -> Array:
        """F with X = F F'."""
        return np.asarray(self.G * np.sqrt(self.scaled))

    def relative(self, step: Array) -> Array:
        """A step as a share of the matrix that it is added to."""
        root = np.sqrt(self.scaled)
        return np.asarray(step / root / root[:, None])

    def target(self, mu: float, second_order: tuple[Array, Array] | None) -> Array:
        """What dX + dS must be for the next pair to have the product mu I."""
        target = np.diag(mu / self.scaled - self.scaled)
        if second_order is not None:
            target -= linalg.symmetric_product(*second_order) / np.add.outer(self.scaled, self.scaled)
        return target

    def moved(self, dX: Array, dS: Array) -> "SemidefinitePair":
        primal, dual = linalg.cholesky(dX, shift=self.scaled), linalg.cholesky(dS, shift=self.scaled)
        if primal is None or dual is None:
            raise Breakdown
        # Near the path this product is well conditioned, so its Gram matrix serves for a singular value decomposition.
        product = linalg.matmul(dual.T, primal)
        squares, right = linalg.eigh(linalg.gram(product.T))
        if not (squares > 0).all():
            raise Breakdown
        scaled = np.sqrt(squares)
        change = linalg.matmul(primal, right) / np.sqrt(scaled)
        inverse_change = linalg.matmul(dual, linalg.matmul(product, right)) / scaled**1.5
        return SemidefinitePair(linalg.matmul(self.G, change), linalg.matmul(self.H, inverse_change), scaled)


class NormScaling:
    """The symmetric W with W v = W^-1 u, for u and v inside the second-order cone {(t, r): t >= ||r||}.

    W^2 = compliance (2 axis axis' - J), with J = diag(1, -1, ..., -1).
    """

    def __init__(self, u: Array, v: Array) -> None:
        size_u, size_v = _cone_size(u), _cone_size(v)
        axis = u / size_u + _reflected(v) / size_v
        self.axis = axis / np.sqrt(2 + 2 * linalg.inner(u, v) / size_u / size_v)
        self.compliance = size_u / size_v
        self._scaled, self._determinant = self._rotated(v, 1) * np.sqrt(self.compliance), size_u * size_v
        if not (self._scaled[0] > 0 and self._determinant > 0):  # both are, but for cancellation at the cone's edge
            raise Breakdown
        self._u, self._inverse_v = u, _reflected(v) / size_v**2

    def target(self, mu: float, second_order: tuple[Array, Array] | None) -> Array:
        """What du + W^2 dv must be for the next pair to have the product (mu, 0)."""
        target: Array = mu * self._inverse_v - self._u
        if second_order is not None:
            du, dv, scaled = self._rotated(second_order[0], -1), self._rotated(second_order[1], 1), self._scaled
            head, tail = linalg.inner(du, dv), du[0] * dv[1:] + dv[0] * du[1:]
            first = (scaled[0] * head - linalg.inner(scaled[1:], tail)) / self._determinant
            quotient = np.concatenate([[first], (tail - first * scaled[1:]) / scaled[0]])
            target -= self._rotated(quotient, 1) * np.sqrt(self.compliance)
        return target

    def deviation(self, mu: float) -> float:
        """How far the product of u and v is from (mu, 0), relatively."""
        head, tail = self._scaled[0], linalg.norm(self._scaled[1:])
        return float(np.hypot(head**2 + tail**2 - mu, 2 * head * tail) / mu)

    def _rotated(self, x: Array, sign: int) -> Array:
        return _boost(self.axis, x, sign)


def relative_norm_step(u: Array, du: Array) -> Array:
    """The two eigenvalues of a step in the second-order cone, as shares of u."""
    size = _cone_size(u)
    relative = _boost(u / size, du / size, -1)
    return np.asarray(relative[0] + np.array([-1, 1]) * linalg.norm(relative[1:]))


def barrier_step(slope: float, changes: Array, barriers: Array) -> float:
    """The length in (0, 1] that minimises length * slope - sum(barriers * log(1 + length * changes))."""
    low, high = 0.0, 1 / max(1.0, -float(changes.min()))
    for _ in range(_BISECTIONS):
        length = (low + high) / 2
        low, high = (length, high) if slope < np.sum(barriers * changes / (1 + length * changes)) else (low, length)
    return max(length, _SHORTEST_DAMPING * min(1.0, 1 / float(np.abs(changes).max(initial=1))))


def _boost(axis: Array, x: Array, sign: int) -> Array:
    """The hyperbolic rotation that takes (1, 0) to `axis`, or with a negative sign its inverse."""
    along = sign * linalg.inner(axis[1:], x[1:])
    result = x + sign * (x[0] + along / (1 + axis[0])) * axis
    result[0] = axis[0] * x[0] + along
    return np.asarray(result)


def _cone_size(u: Array) -> float:
    length = linalg.norm(u[1:])
    if not u[0] > length:
        raise Breakdown
    return float(np.sqrt(u[0] - length) * np.sqrt(u[0] + length))


def _reflected(u: Array) -> Array:
    return np.concatenate([u[:1], -u[1:]])
