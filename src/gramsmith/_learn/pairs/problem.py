"""What the solvers are given, what they return, and the lower bound that tells them when to stop."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramsmith._learn.pairs.biases import BiasedLoss
from gramsmith._learn.pairs.cells import Cells, distinct
from gramsmith._learn.pairs.features import Features, features_of
from gramsmith._learn.pairs.kernels import SideKernel
from gramsmith._learn.pairs.losses import Loss, Tangent
from gramsmith._learn.pairs.penalties import Penalty
from gramsmith._numerics.linalg import inner, matmul, qr, svd
from gramsmith._progress import Report, silent
from gramsmith._types import Array

_NEGLIGIBLE = 1e-12  # relative size of a component that has been driven to zero
_ASYMMETRY = 1e-6  # relative size of a component that only an inexact symmetry has added
_SEPARABLE = 1e-12  # round-off in the margins of the weights


@dataclass(frozen=True)
class Observations:
    """Distinct labelled pairs in row-major order, as positions in the two kernels.

    With a `sign`, each pair's mirror is among them with the same weight. Transposing W and multiplying it by the sign
    then leaves the objective as it is, so that a convex problem has a minimiser with ``W' = sign * W``.
    """

    rows: Array
    columns: Array
    loss: Loss
    sign: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, chosen: Array) -> "Observations":
        loss = replace(self.loss, y=self.loss.y[chosen], weights=self.loss.weights[chosen])
        return Observations(self.rows[chosen], self.columns[chosen], loss, self.sign)


class Problem:
    """The loss of ``X W Y'`` on some cells, where X and Y are the features of the objects that those cells mention.

    `folded` asks for features without private ones, however many objects there are.
    """

    def __init__(self, kernels: tuple[SideKernel, SideKernel], observed: Observations, *, folded: bool = False) -> None:
        row_objects, rows = distinct(observed.rows, len(kernels[0]))
        col_objects, columns = distinct(observed.columns, len(kernels[1]))
        self.cells = Cells(rows, columns, (len(row_objects), len(col_objects)))
        self.kernels, self.objects, self.folded = kernels, (row_objects, col_objects), folded
        self.observed, self.loss, self.sign = observed, observed.loss, observed.sign
        # The product of the margins approximates the weights, gaps included. Were it exact, the squared loss's Hessian
        # would be the diagonal outer(X.spectrum, Y.spectrum), which makes that the solvers' preconditioner.
        margins = self.cells.margins(self.loss.weights) / np.sqrt(self.loss.weights.sum())
        self.margins = np.split(margins, [len(row_objects)])

    @cached_property
    def X(self) -> Features:
        return features_of(self.kernels[0], self.objects[0], self.margins[0], folded=self.folded)

    @cached_property
    def Y(self) -> Features:
        if self.sign:
            return self.X
        return features_of(self.kernels[1], self.objects[1], self.margins[1], folded=self.folded)

    @cached_property
    def is_grid(self) -> bool:
        """Whether the loss is the squared one on every cell, with weights that are the product of their margins."""
        weights = self.loss.weights
        if len(self.cells) < self.cells.shape[0] * self.cells.shape[1] or not self.loss.is_quadratic:
            return False
        return np.ptp(weights) == 0 or np.allclose(np.outer(*self.margins).ravel(), weights, rtol=_SEPARABLE, atol=0)

    def with_biases(self, strengths: tuple[float, float] | None, stop: "Stopping") -> "Problem":
        if strengths is None:
            return self
        biased = copy.copy(self)
        biased.X, biased.Y = self.X, self.Y
        biased.loss = BiasedLoss.around(self.loss, self.cells, strengths, rough=stop.rough)
        return biased

    def object_biases(self, biases: Array) -> tuple[Array, Array]:
        """The biases of all objects of each kernel, from those of the training objects."""
        a, b = (np.zeros(len(kernel)) for kernel in self.kernels)
        a[self.objects[0]], b[self.objects[1]] = np.split(biases, [self.cells.shape[0]])
        return ((a + self.sign * b) / 2, (b + self.sign * a) / 2) if self.sign else (a, b)

    def shifts(self, two_step: tuple[float, float]) -> tuple[float, float]:
        """The two ridges in the units of each side's spectrum, whose weights carry the other side's size."""
        aspect = (self.cells.shape[1] / self.cells.shape[0]) ** 0.5
        return two_step[0] * aspect, two_step[1] / aspect

    def ridge(self, penalty: Penalty) -> Array | float:
        """A quadratic penalty's curvature at each entry of W. For two steps it is (d + row) (e + col) - d e."""
        if penalty.two_step is None:
            return penalty.frobenius
        row, col = self.shifts(penalty.two_step)
        return np.add.outer(col * (self.X.spectrum + row), row * self.Y.spectrum)

    def rank_limit(self, rank: int | None) -> int:
        """The largest rank that W may take. That of an antisymmetric matrix is even."""
        limit = min(len(self.X.curvatures), len(self.Y.curvatures), rank or np.inf)
        return int(limit - limit % 2 if self.sign < 0 else limit)

    def symmetrised(self, W: Array) -> Array:
        return (W + self.sign * W.T) / 2 if self.sign and W.ndim == 2 else W

    def triplets(self, left: Array, right: Array, limit: int) -> tuple[Array, Array, Array]:
        """`singular_triplets` of the part of ``left @ right.T`` that has the problem's symmetry."""
        if not self.sign:
            return singular_triplets(left, right)
        U, s, V = singular_triplets(np.hstack([left, right]) / 2, np.hstack([right, self.sign * left]))
        count = min(limit, len(s), max(left.shape[1], np.count_nonzero(s > _ASYMMETRY * s.max(initial=0.0))))
        count -= count % 2 if self.sign < 0 else 0
        return U[:, :count], s[:count], V[:, :count]

    @property
    def has_private_features(self) -> bool:
        return self.X.own is not None or self.Y.own is not None

    def curvature_share(self, curvature: Array) -> float:
        """A loss's mean curvature, relative to the squared loss's."""
        return float(curvature.sum() / self.loss.weights.sum())

    def lower_bound(self, penalty: Penalty, slope: Array, singular_values: Array) -> float:
        """The dual objective at the loss's `slope`, given the singular values of the gradient ``X' slope Y``."""
        largest = float(singular_values.max(initial=0.0))
        # Scaled into the trace norm's dual ball, any slope costs nothing there.
        bound = -self.loss.conjugate(slope * (penalty.trace / largest if largest > penalty.trace else 1.0))
        if penalty.frobenius:
            excess = np.maximum(singular_values - penalty.trace, 0)
            bound = max(bound, -self.loss.conjugate(slope) - inner(excess, excess) / (2 * penalty.frobenius))
        return bound


@dataclass(frozen=True)
class Stopping:
    """When a solver is done. Both tolerances are relative to the objective."""

    gap: float
    decrease: float  # what a Newton step still promises; decides where a rank limit leaves no useful gap
    max_iter: int
    rough: bool = False  # while tuning, either test suffices and single precision does
    report: Report = silent

    def tell(self, n_iter: int, gap: float, objective: float) -> None:
        self.report("Fitting", n_iter, None, f"gap {gap / objective:.1e}" if objective > 0 else "")


@dataclass(frozen=True)
class Minimiser:
    """``W = left @ right.T`` in the problem's features. Where that is only part of W, `dual` holds all of C."""

    left: Array
    right: Array
    tangent: Tangent  # of the loss there, with the intercept and the biases
    objective: float
    gap: float  # NaN where a rank limit binds, and for the user's own penalty
    n_iter: int
    converged: bool
    warm_start: Array  # whatever the same solver needs to carry on at another penalty
    dual: Array | None = None


def singular_triplets(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """U, s and V of ``left @ right.T``, without null directions."""
    if left.size == 0 or right.size == 0:
        return left[:, :0], np.zeros(0), right[:, :0]
    (P, Ra), (Q, Rb) = qr(left), qr(right)
    U, s, Vt = svd(matmul(Ra, Rb.T))
    kept = s > _NEGLIGIBLE * s[0]
    return matmul(P, U[:, kept]), s[kept], matmul(Q, Vt[kept].T)
