"""Online PCA by the capped matrix exponentiated gradient update, in the limit of infinite dimension.

The model is an exponent A, positive semidefinite and of low rank, and a point's expected loss is x' exp(-A) x. It is
held as A = (X F)(X F)', where X F has orthogonal columns of squared lengths a, the eigenvalues. Adding eta x x' borders
diag(a) with one row, and the eigenvectors of that small matrix rotate F. F is only ever rotated and shrunk, and nothing
is divided by a point's distance from the span, so duplicates and nearly dependent points need no special care.
"""

from dataclasses import dataclass, field

import numpy as np

from gramsmith._errors import warn
from gramsmith._kernels.functions import INDEFINITE, Points, indefinite
from gramsmith._learn.online.dictionary import Dictionary
from gramsmith._learn.online.rate import AutoRate
from gramsmith._learn.online.reduction import thin
from gramsmith._numerics.linalg import eigh, matmul, row_squares
from gramsmith._schema import stored
from gramsmith._types import Array

# Eigenvalues below this share of the largest are round-off, and their directions arbitrary.
_NEGLIGIBLE = 1e-14
# After this many points, a mean residual this near k(x, x) = 1 shows that the kernel sees no two points as alike.
_POINTS_TO_JUDGE, _NOTHING_EXPLAINED = 100, 0.99


@dataclass(frozen=True)
class Projection:
    """Orthonormal directions X @ basis through the origin X @ centre. Absent directions are zero columns."""

    dictionary: Dictionary
    basis: Array
    centre: Array
    centre_scores: Array
    centre_square: float

    def scores(self, points: Points) -> Array:
        blocks = [matmul(K, self.basis) for _, K in self.dictionary.blocks(points)]
        return np.asarray(np.concatenate(blocks) - self.centre_scores)

    def residuals(self, points: Points) -> Array:
        squares = self.dictionary.kernel.diagonal(points) + self.centre_square
        for rows, K in self.dictionary.blocks(points):
            scores = matmul(K, self.basis) - self.centre_scores
            squares[rows] -= 2 * matmul(K, self.centre) + row_squares(scores)
        return np.asarray(np.maximum(squares, 0.0))


@stored(
    "n_components", "centred", "limit", "F", "a", "centre", "centre_products", "centre_square", "eta", "n_seen",
    "expected_loss", "top_loss", auto_rate=AutoRate, given=("dictionary",),
)  # fmt: skip
@dataclass
class CappedPCA:
    """The learner. Its arrays are replaced, never written to, so a shallow copy is a snapshot."""

    dictionary: Dictionary
    n_components: int
    centred: bool
    limit: int | None
    F: Array = field(default_factory=lambda: np.zeros((0, 0)))
    a: Array = field(default_factory=lambda: np.zeros(0))  # descending and positive
    centre: Array = field(default_factory=lambda: np.zeros(0))  # the mean is X @ centre, or zero if not centred
    centre_products: Array = field(default_factory=lambda: np.zeros(0))  # (X F)' mean
    centre_square: float = 0.0
    auto_rate: AutoRate = field(default_factory=AutoRate)
    eta: float = 0.0
    n_seen: int = 0
    expected_loss: float = 0.0
    top_loss: float = 0.0

    @property
    def probabilities(self) -> Array:
        """Each eigenvector's chance of being in a sampled subspace, 1 - exp(-a)."""
        return np.asarray(-np.expm1(-self.a))

    def learn(self, points: Points, eta: float | None, share: float) -> tuple[Array, Array]:
        """Learn the points in turn. Returns each one's scores and residual from just before it was learnt."""
        kernel, was_early = self.dictionary.kernel, self.n_seen < _POINTS_TO_JUDGE
        scores, residuals = np.zeros((len(points), self.n_components)), np.zeros(len(points))
        for i, square in enumerate(kernel.diagonal(points).tolist()):
            row = self.dictionary.row(points, i)
            products = matmul(self.F.T, row) - self.centre_products
            overlap = float(matmul(row[None], self.centre)[0]) if self.centred else 0.0
            length = square - 2 * overlap + self.centre_square  # |x - mean|^2

            coordinates = products / np.sqrt(self.a)
            top = coordinates[: self.n_components]
            scores[i, : len(top)] = top
            residuals[i] = max(length - top @ top, 0.0)
            self.top_loss += float(residuals[i])
            loss = max(length + float(np.expm1(-self.a) @ coordinates**2), 0.0)
            self.expected_loss += loss

            self.n_seen += 1
            rate = max(1 / self.n_seen, share)
            if self.centred and self.n_seen == 1:
                length = loss = 0.0  # the first point is its own mean
            self.auto_rate = self.auto_rate.after(length, loss, self.n_seen)
            self.eta = eta or self.auto_rate.eta(loss, self.n_components, follows_drift=share > 0)
            if square > 0:
                self.dictionary = self.dictionary.with_point(points[i : i + 1], self.n_seen - 1, row, square)
            elif row.any():
                raise indefinite(i)
            self._update(products, length, overlap, square, rate if self.centred else 0.0, share, i)
            if self.limit is not None and len(self.dictionary) > self.limit:
                self._thin(self.limit, i)
        is_due = was_early and self.n_seen >= _POINTS_TO_JUDGE and kernel.function in ("rbf", "laplacian")
        if is_due and self.top_loss > _NOTHING_EXPLAINED * self.n_seen:
            warn(
                f"With gamma={kernel.gamma:.3g} the points are so far apart that the components explain almost "
                "nothing. Standardise the columns, or choose a smaller value, such as 1 / (n_features * X.var())."
            )
        return scores, residuals

    def _update(
        self, products: Array, length: float, overlap: float, square: float, rate: float, share: float, row: int
    ) -> None:
        """A += eta (x - mean)(x - mean)', the cap and the fixed share; then the mean moves by `rate` towards x."""
        (n, m), root = self.F.shape, np.sqrt(self.eta)
        bordered = np.zeros((m + 1, m + 1))
        bordered.ravel()[: m * (m + 2) : m + 2] = self.a
        bordered[m, :m] = bordered[:m, m] = root * products
        bordered[m, m] = self.eta * length
        grown, V = eigh(bordered, overwrite=True)
        step_size = self.eta * max(square, self.centre_square)
        noise = _NEGLIGIBLE * max(grown[-1], step_size)
        if grown[0] < -INDEFINITE * max(step_size, self.eta * self.auto_rate.square) - (m + 1) * noise:
            raise indefinite(row)

        a = _shared(_capped(grown[grown > noise][::-1], self.n_components), share)
        rotation = _oriented(V[:, ::-1][:, : len(a)]) * np.sqrt(a / grown[::-1][: len(a)])
        self.a, is_stored = a, square > 0
        if self.centred:
            difference = np.append(-self.centre, 1.0)[: n + is_stored]
            F = np.outer(difference, root * rotation[m])
            F[:n] += matmul(self.F, rotation[:m])
            towards_mean = overlap - self.centre_square
            moved = np.append(self.centre_products + rate * products, root * (towards_mean + rate * length))
            self.centre_products = moved @ rotation
            self.centre = np.append(self.centre, 0.0)[: n + is_stored] + rate * difference
            self.centre_square = (1 - rate) ** 2 * self.centre_square + rate * (
                2 * (1 - rate) * overlap + rate * square
            )
        else:
            F = np.concatenate([matmul(self.F, rotation[:m]), root * rotation[m : m + is_stored]])
            self.centre, self.centre_products = np.zeros(len(F)), np.zeros(len(a))
        self.F = F

    def _thin(self, limit: int, row: int) -> None:
        """Project the model on fewer points. Its eigenvalues can only fall, so the cap still holds."""
        K = self.dictionary.gram()
        # Each direction counts by its chance of being used, and the mean as one that always is.
        targets = np.column_stack([self.F * np.sqrt(self.probabilities / self.a), self.centre])
        kept, P = thin(K, targets, limit, row)
        self.dictionary, K = self.dictionary.subset(kept, K), K[np.ix_(kept, kept)]
        F, self.centre = matmul(P, self.F), matmul(P, self.centre)
        a, V = eigh(matmul(F.T, matmul(K, F)))
        count = np.count_nonzero(a > _NEGLIGIBLE * len(K) * a.max(initial=0.0))
        self.a, self.F = a[::-1][:count].copy(), matmul(F, _oriented(V[:, ::-1][:, :count]))
        towards_mean = matmul(K, self.centre)
        self.centre_products, self.centre_square = matmul(self.F.T, towards_mean), float(self.centre @ towards_mean)

    def projection(self, directions: Array | None = None) -> Projection:
        """The subspace of some eigenvectors; by default the leading ones."""
        chosen = np.arange(min(self.n_components, len(self.a))) if directions is None else directions
        basis, centre_scores = np.zeros((len(self.F), self.n_components)), np.zeros(self.n_components)
        lengths = np.sqrt(self.a[chosen])
        basis[:, : len(chosen)] = self.F[:, chosen] / lengths
        centre_scores[: len(chosen)] = self.centre_products[chosen] / lengths
        return Projection(self.dictionary, basis, self.centre, centre_scores, self.centre_square)

    def sampled_projection(self, uniform: float) -> Projection:
        """A subspace that holds each eigenvector with its probability, by systematic sampling."""
        ends = np.cumsum(self.probabilities)
        hits = np.searchsorted(ends, uniform + np.arange(self.n_components), side="right")
        return self.projection(np.unique(hits[hits < len(ends)]))


def _capped(a: Array, k: int) -> Array:
    """Lower the descending a, dropping zeros, until the chances 1 - exp(-a) add up to at most k."""
    if len(a) <= k:
        return a
    thresholds = np.log(np.arange(1, len(a) - k + 1)) - np.logaddexp.accumulate(-a)[k:]
    lowered = a - max(0.0, thresholds.max())
    return np.asarray(lowered[lowered > _NEGLIGIBLE * a[0]])


def _shared(a: Array, share: float) -> Array:
    """-ln((1 - share) exp(-a) + share), accurately for small and for large a."""
    if share == 0:
        return a
    small = -np.log1p((1 - share) * np.expm1(-np.minimum(a, 1.0)))
    return np.where(a < 1, small, -np.log((1 - share) * np.exp(-a) + share))


def _oriented(V: Array) -> Array:
    """Make each column agree in sign with the old direction nearest to it, so that scores do not flip in a stream."""
    if V.size == 0:
        return V
    return np.asarray(V * np.sign(V[np.abs(V).argmax(axis=0), np.arange(V.shape[1])]))
