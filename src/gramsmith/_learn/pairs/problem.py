"""What the solvers are given, what they return, and the lower bound that tells them when to stop."""

from dataclasses import dataclass, replace

import numpy as np

from gramsmith._learn.pairs.cells import Cells
from gramsmith._learn.pairs.features import Features, features_of
from gramsmith._learn.pairs.kernels import SideKernel
from gramsmith._learn.pairs.losses import Loss
from gramsmith._numerics.linalg import inner, matmul, qr, svd
from gramsmith._progress import Report, silent
from gramsmith._types import Array

_NEGLIGIBLE = 1e-12  # relative size of a component that has been driven to zero


@dataclass(frozen=True)
class Observations:
    """Distinct labelled pairs in row-major order, as positions in the two kernels."""

    rows: Array
    columns: Array
    loss: Loss

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, chosen: Array) -> "Observations":
        loss = replace(self.loss, y=self.loss.y[chosen], weights=self.loss.weights[chosen])
        return Observations(self.rows[chosen], self.columns[chosen], loss)


class Problem:
    """The loss of ``X W Y'`` on some cells, where X and Y are the features of the objects that those cells mention."""

    def __init__(self, row_kernel: SideKernel, col_kernel: SideKernel, observed: Observations) -> None:
        row_objects, rows = np.unique(observed.rows, return_inverse=True)
        col_objects, columns = np.unique(observed.columns, return_inverse=True)
        self.cells = Cells(rows, columns, (len(row_objects), len(col_objects)))
        self.observed, self.loss = observed, observed.loss
        # The product of the margins approximates the weights, gaps included. Were it exact, the squared loss's Hessian
        # would be the diagonal outer(X.spectrum, Y.spectrum), which makes that the solvers' preconditioner.
        weights = self.loss.weights / np.sqrt(self.loss.weights.sum())
        self.X: Features = features_of(row_kernel, row_objects, np.bincount(rows, weights))
        self.Y: Features = features_of(col_kernel, col_objects, np.bincount(columns, weights))

    @property
    def has_private_features(self) -> bool:
        return self.X.own is not None or self.Y.own is not None

    def curvature_share(self, curvature: Array) -> float:
        """A loss's mean curvature, relative to the squared loss's."""
        return float(curvature.sum() / self.loss.weights.sum())

    def lower_bound(self, penalty: "Penalty", slope: Array, singular_values: Array) -> float:
        """The dual objective at the loss's `slope`, given the singular values of the gradient ``X' slope Y``."""
        largest = float(singular_values.max(initial=0.0))
        # Scaled into the trace norm's dual ball, any slope costs nothing there.
        bound = -self.loss.conjugate(slope * (penalty.trace / largest if largest > penalty.trace else 1.0))
        if penalty.frobenius:
            excess = np.maximum(singular_values - penalty.trace, 0)
            bound = max(bound, -self.loss.conjugate(slope) - inner(excess, excess) / (2 * penalty.frobenius))
        return bound


@dataclass(frozen=True)
class Penalty:
    """``frobenius / 2 * ||W||_F^2 + trace * ||W||_*``, over matrices of at most `rank`."""

    frobenius: float
    trace: float
    rank: int | None = None

    @property
    def is_ridge(self) -> bool:
        return not self.trace and self.rank is None

    def times(self, alpha: float) -> "Penalty":
        return Penalty(alpha * self.frobenius, alpha * self.trace, self.rank)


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
    intercept: float
    objective: float
    gap: float  # NaN where a rank limit binds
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
