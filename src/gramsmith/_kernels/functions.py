"""Named kernels, the user's function and precomputed values, behind one interface."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from gramsmith._errors import InputError
from gramsmith._inputs import as_real, check_integer, first_entry
from gramsmith._numerics.linalg import matmul, row_squares
from gramsmith._types import Array

NAMES = ("rbf", "laplacian", "linear", "poly", "polynomial", "cosine", "precomputed")
# A kernel that is negative in some direction by this share of k(x, x) is indefinite, not merely rounded.
INDEFINITE = 1e-4
# Above this, the squares of kernel values that the updates form would overflow.
_LARGEST_VALUE = 1e100
# |a|^2 + |b|^2 - 2 a'b is much faster than differences on a large block, and loses this many times the round-off.
_EXPANSION_LOSS = 100.0
_EXPANSION_SIZE = 16

UserKernel = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Points:
    """Validated points. For a precomputed kernel, each of `values` is a row of kernel values."""

    values: Array
    diagonal: Array | None = None  # k(x, x), where the kernel cannot compute it

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Points":
        return Points(self.values[rows], None if self.diagonal is None else self.diagonal[rows])


class BadPointError(InputError):
    """One row of a batch cannot be used. A caller that knows where the rows came from can name the place."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"Row {self.row} of X {self.cause}"


def indefinite(row: int) -> BadPointError:
    return BadPointError(
        row,
        "shows that the kernel is not positive semidefinite: no vectors have its inner products with the other "
        'points. Use a valid kernel, or repair the kernel matrix with nearest_psd and pass kernel="precomputed".',
    )


@dataclass(frozen=True)
class KernelFunction:
    """A kernel with its settings resolved. `function` is one of `NAMES` or the user's callable."""

    function: str | UserKernel
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    batch: bool = False

    @property
    def is_precomputed(self) -> bool:
        return self.function == "precomputed"

    def dimensions(self, n_features: int, given: float | None) -> tuple[float, float]:
        """The feature space's dimension, unless `given`, and the most that points can span; infinity if unknown."""
        natural = float(n_features) if self.function in ("linear", "cosine") else math.inf
        if self.function in ("poly", "polynomial"):
            monomials = math.comb(n_features + self.degree - (self.coef0 == 0), self.degree)
            natural = float(monomials) if monomials < _LARGEST_VALUE else math.inf
        if given is None or given == math.inf:
            return given or natural, natural
        dimension = float(check_integer(given, "feature_dim", minimum=1))
        return dimension, min(dimension, natural)

    def block(self, points: Points, items: Array, first_row: int = 0) -> Array:
        """k(point, item), for stored items: rows, objects, or positions in the stream if precomputed."""
        if len(items) == 0:
            return np.zeros((len(points), 0))
        if self.is_precomputed:
            values = points.values[:, items]
        elif callable(self.function):
            repeated = (points.values[np.full(len(items), i)] for i in range(len(points)))
            values = np.array([self._call(self.function, copies, items) for copies in repeated])
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self._named(points.values, items)
        return _checked(values, first_row)

    def diagonal(self, points: Points) -> Array:
        """k(x, x) for each point."""
        X = points.values
        if points.diagonal is not None:
            values = points.diagonal
        elif callable(self.function):
            values = self._call(self.function, X, X)
        elif self.is_precomputed:
            raise InputError(
                "Precomputed rows do not hold k(x, x), and the training points showed no constant one. Pass diagonal=."
            )
        elif self.function in ("rbf", "laplacian"):
            return np.ones(len(X))
        elif self.function == "cosine":
            return np.asarray(X.any(axis=1), dtype=float)
        else:
            with np.errstate(over="ignore"):
                values = self._of_inner_products(row_squares(X))
        _checked(values[:, None], 0)
        if (values < 0).any():
            raise indefinite(int(np.argmax(values < 0)))
        return values

    def _call(self, function: UserKernel, left: Array, right: Array) -> Array:
        if self.batch:
            # Copies, because the function may write to its arguments.
            answer = function(*(list(side) if side.dtype == object else side.copy() for side in (left, right)))
        else:
            answer = [function(a, b) for a, b in zip(left.copy(), right.copy(), strict=True)]
        values = as_real(answer, "The kernel's answer")
        if values.size != len(left):
            raise InputError(
                f"The kernel returned {values.size} values for {len(left)} pairs. It must take two items and return "
                "one number or, with batch=True, take two equally long sequences and return one number a pair."
            )
        return values.ravel()

    def _named(self, A: Array, B: Array) -> Array:
        if self.function == "rbf":
            return np.exp(-self.gamma * _squared_distances(A, B, self.gamma))
        if self.function == "laplacian":
            return np.asarray(np.exp(-self.gamma * cdist(A, B, "cityblock")))
        if self.function == "cosine":
            A, B = _unit_rows(A), _unit_rows(B)
        return self._of_inner_products(matmul(B, A[0])[None] if len(A) == 1 else matmul(A, B.T))

    def _of_inner_products(self, products: Array) -> Array:
        is_polynomial = self.function in ("poly", "polynomial")
        return (self.gamma * products + self.coef0) ** self.degree if is_polynomial else products


def _checked(values: Array, first_row: int) -> Array:
    if not np.abs(values).max() <= _LARGEST_VALUE:
        i, j = first_entry(~(np.abs(values) <= _LARGEST_VALUE))
        raise BadPointError(
            first_row + i,
            f"gives the kernel value {values[i, j]:.3g}. Kernel values must be finite and at most "
            f"{_LARGEST_VALUE:g} in size: check the row, or scale the data.",
        )
    return values


def _unit_rows(X: Array) -> Array:
    X = X / np.maximum(np.abs(X).max(axis=1, keepdims=True), np.finfo(float).tiny)
    lengths = np.sqrt(row_squares(X))[:, None]
    return np.asarray(X / np.where(lengths > 0, lengths, 1.0))


def _squared_distances(A: Array, B: Array, gamma: float) -> Array:
    if min(*A.shape, len(B)) >= _EXPANSION_SIZE:
        centre = B.mean(axis=0)
        left, right = A - centre, B - centre
        a, b = row_squares(left), row_squares(right)
        if gamma * max(a.max(), b.max()) <= _EXPANSION_LOSS:
            return np.asarray(np.maximum(a[:, None] + b - 2 * matmul(left, right.T), 0.0))
    return np.asarray(cdist(A, B, "sqeuclidean"))
