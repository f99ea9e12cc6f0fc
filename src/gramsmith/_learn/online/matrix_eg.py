"""The matrix exponentiated gradient update, W = exp(S) / Z with S = X D X' and D = diag(-eta g_t).

An update decomposes nothing large. The points' coordinates are the rows of a Cholesky factor L, which grows by a row,
so S is L' D L. A few Lanczos steps on S from x give x' exp(S) x by Gauss quadrature. The change d x x' stays inside
that Krylov space, so the same small tridiagonal matrix gives the change in Z = tr exp(S) too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gramsmith._errors import warn
from gramsmith._kernels.functions import INDEFINITE, BadPointError, KernelFunction, Points, indefinite
from gramsmith._learn.online.dictionary import AS_ARRAY, NOTHING, Dictionary, Growing, pack, unpack
from gramsmith._learn.online.exponent import Exponent
from gramsmith._learn.online.losses import Loss
from gramsmith._learn.online.reduction import JITTERS, jittered_cholesky, spanning_points, thin, within_dimension
from gramsmith._learn.online.weights import Weights
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS, eigh, matmul
from gramsmith._schema import stored
from gramsmith._types import Array

AUTO_STEP = 4.0  # the first and largest step of eta="auto", as a change in the exponent's eigenvalues
# Without normalisation nothing undoes a step. One above this changes W by more than double precision can span.
UNNORMALISED_STEP_LIMIT = 40.0
# With it, a larger step would leave no digit of the exponent's other eigenvalues.
NORMALISED_STEP_LIMIT = 1e12
_SMALLEST_VALUE = 1e-140  # a gradient is a product of two such; beside larger ones its loss does no harm
_LARGEST_EXPONENT = 100.0  # exp(this), times the largest kernel value and squared, is still finite
_LOG_QUADRATURE_ERROR = math.log(1e-14)  # relative to the largest eigenvalue of W
_TRACE_ERROR = 1e-10  # the relative error that Z may gather before it is computed afresh
_SPARE_POINTS = 64  # a finite feature space's dictionary grows by at least this many between two reductions
_SPAN_CUTOFF = 16 * EPS
_NEW_DIRECTION = 1e-6  # a squared distance from the span, as a share of k(x, x), that round-off does not explain
_FAR_FROM_ZERO = 30.0  # a common part of the exponent's eigenvalues that is worth the digits regained by removing it
_QUERIES_PER_DECOMPOSITION = 1 / 30  # times the dictionary's size: the number of quadratures that cost one eigh
_LOG_HALF = -math.log(2)
_USUAL_STEPS = 16  # of Lanczos, for which room is made at the start


@stored(
    "dimension", "rank_bound", "limit", "log_trace", "dense_steps", "jitter", "rank", "trace_error", "gradient_norm",
    "eta", "n_seen", "n_limited", "total_loss", packed_factor=AS_ARRAY, steps=AS_ARRAY, given=("dictionary",),
)  # fmt: skip
@dataclass
class MatrixEG:
    """The learner. Its arrays are replaced or extended, never overwritten, so a shallow copy is a snapshot."""

    dictionary: Dictionary
    dimension: float  # N, or infinity for the unnormalised update
    rank_bound: float  # the most dimensions that the points can span
    limit: int | None
    log_trace: float  # ln Z, or 0 if unnormalised
    packed_factor: Growing = NOTHING
    dense_steps: Array = field(default_factory=lambda: np.zeros((0, 0)))  # D's leading block, left by reductions
    steps: Growing = NOTHING  # the diagonal of the rest of D
    jitter: float = JITTERS[0]
    rank: int = 0  # roughly the dimensions spanned so far
    trace_error: float = 0.0
    gradient_norm: float = 0.0
    eta: float = 0.0
    n_seen: int = 0
    n_limited: int = 0
    total_loss: float = 0.0
    decomposed: Weights | None = None
    multiplied_out: Exponent | None = None  # until the factor is replaced

    @classmethod
    def start(cls, kernel: KernelFunction, dimension: float, rank_bound: float, limit: int | None) -> Self:
        """W = I / N, or I if N is infinite."""
        log_trace = math.log(dimension) if math.isfinite(dimension) else 0.0
        return cls(Dictionary(kernel), dimension, rank_bound, limit, log_trace)

    @property
    def is_normalised(self) -> bool:
        return math.isfinite(self.dimension)

    @property
    def c(self) -> float:
        return math.exp(-self.log_trace)

    def learn(self, points: Points, targets: Array, loss: Loss, eta: float | None) -> None:
        """Predict each point, then step against the loss's derivative."""
        self.decomposed, limited = None, self.n_limited
        for i, square in enumerate(self.dictionary.kernel.diagonal(points).tolist()):
            self.n_seen += 1
            row = self.dictionary.row(points, i)
            if square == 0:
                if row.any():
                    raise indefinite(i)
                self.total_loss += float(loss(np.zeros(1), targets[i : i + 1])[0][0])
                continue
            if 0 < square < _SMALLEST_VALUE and self.gradient_norm < _SMALLEST_VALUE**2:
                raise BadPointError(
                    i, f"gives the kernel value {square:.3g}, whose gradient underflows. Scale the data."
                )
            x = self._admit(points[i : i + 1], row, square, i)
            tridiagonal = _lanczos(self._explicit().times, x)
            nodes, vectors = eigh(tridiagonal)
            prediction = self._quadrature(nodes, vectors, float(x @ x), square)
            values, slopes = loss(np.array([prediction]), targets[i : i + 1])
            self.total_loss += float(values[0])

            step = self._step(float(slopes[0]) * square, eta)
            self.multiplied_out = self._explicit().plus(step / square, x)
            self.steps = self.steps.extended(np.array([step / square]))
            if self.is_normalised:
                tridiagonal[0, 0] += step / square * (x @ x)
                self._move_trace(nodes, eigh(tridiagonal)[0])
            self._maintain(i)
        if self.n_limited > limited:
            warn(
                f"With eta={eta!r} some steps were cut short, because they would have left double precision. "
                'Lower eta, or use eta="auto".'
            )

    def _admit(self, point: Points, row: Array, square: float, i: int) -> Array:
        """Add a point to the dictionary and return its coordinates. Skipping near-duplicates instead is unstable."""
        self.dictionary = self.dictionary.with_point(point, self.n_seen - 1, row, square)
        inside = linalg.packed_solve(self.packed_factor.values, row)
        outside = square * (1 + self.jitter) - float(inside @ inside)
        if outside > self.jitter * square / 2:
            self.rank += outside > max(_NEW_DIRECTION, 100 * self.jitter) * square
            self.packed_factor = self.packed_factor.extended(np.append(inside, math.sqrt(outside)))
        else:  # the kernel's own errors exceed the jitter
            if self.jitter >= INDEFINITE:
                raise indefinite(i)
            self._factorise(min(larger for larger in JITTERS if larger > self.jitter), i)
        return self.packed_factor.values[-len(self.dictionary) :]

    def _factorise(self, jitter: float, i: int) -> None:
        L, self.jitter = jittered_cholesky(self.dictionary.gram(), jitter, i)
        self.packed_factor, self.multiplied_out = pack(L), None

    def _explicit(self) -> Exponent:
        """S, summed in the order of the stream, so that a saved and loaded model goes on to the same digits."""
        if self.multiplied_out is None:
            packed, block = self.packed_factor.values, len(self.dense_steps)
            L = unpack(Growing.of(packed[: block * (block + 1) // 2]), block)
            S = Exponent.of(matmul(L.T, matmul(self.dense_steps, L)))
            for t, step in enumerate(self.steps.values.tolist(), block):
                S = S.plus(step, packed[t * (t + 1) // 2 :][: t + 1])
            self.multiplied_out = S
        return self.multiplied_out

    def _eigenvalues_of_weights(self, exponents: Array) -> Array:
        ceiling = math.log(2) if self.is_normalised else _LARGEST_EXPONENT  # c itself may reach 2
        return np.exp(np.minimum(exponents - self.log_trace, ceiling))

    def _quadrature(self, nodes: Array, vectors: Array, inside: float, square: float) -> float:
        """x' W x, where `inside` of k(x, x) lies in the coordinates' span."""
        value = inside * float(vectors[0] ** 2 @ self._eigenvalues_of_weights(nodes)) + self.c * (square - inside)
        return max(value, 0.0)

    def _step(self, gradient: float, eta: float | None) -> float:
        """The change in the exponent along x, for a gradient of this size."""
        self.gradient_norm = math.hypot(self.gradient_norm, gradient)
        self.eta = eta or AUTO_STEP / (self.gradient_norm or 1.0)
        limit = NORMALISED_STEP_LIMIT if self.is_normalised else UNNORMALISED_STEP_LIMIT
        self.n_limited += self.eta * abs(gradient) > limit
        return min(max(-self.eta * gradient, -limit), limit)

    def _move_trace(self, before: Array, after: Array) -> None:
        top = max(self.log_trace, before[-1], after[-1])
        old = math.exp(self.log_trace - top)
        new = old + float(np.exp(after - top).sum() - np.exp(before - top).sum())
        if new <= EPS:
            self.trace_error = math.inf
            return
        round_off = EPS * (1 + max(-before[0], before[-1], -after[0], after[-1]))
        self.trace_error = (self.trace_error * old + round_off * max(1.0, old)) / new
        self.log_trace = top + math.log(new)

    def _maintain(self, i: int) -> None:
        n = len(self.dictionary)
        # Z < 1 needs a span that is the whole space. X C X' then has to cancel c I, which costs digits as c grows.
        is_stale = self.trace_error > _TRACE_ERROR or self.log_trace < _LOG_HALF
        is_redundant = n > self.rank_bound + max(_SPARE_POINTS, self.rank_bound / 2) or self.rank > self.rank_bound
        if is_redundant or (is_stale and n >= self.rank_bound):
            self._reduce(i)
        elif not is_stale and n <= (self.limit or n):
            return
        if self.limit is not None and len(self.dictionary) > self.limit:
            self._thin(self.limit, i)
        if self.is_normalised:
            exponents = linalg.eigvalsh(self._exponent(unpack(self.packed_factor, len(self.dictionary))))
            self.log_trace, self.trace_error = _log_trace(exponents, self.dimension), 0.0

    def _exponent(self, G: Array) -> Array:
        """G' D G."""
        return linalg.mirror_lower(np.array(matmul(G.T, self._steps_times(G))))

    def _steps_times(self, G: Array) -> Array:
        block = len(self.dense_steps)
        return np.concatenate([matmul(self.dense_steps, G[:block]), self.steps.values[:, None] * G[block:]])

    def _rewrite(self, kept: Array, K: Array, D: Array, i: int) -> None:
        self.dictionary, self.dense_steps, self.steps = self.dictionary.subset(kept, K), D, NOTHING
        self.rank = min(self.rank, len(kept))
        self._factorise(self.jitter, i)

    def _reduce(self, i: int) -> None:
        """Rewrite the exponent, without loss, in well-separated points that span the same space."""
        K = self.dictionary.gram()
        pivots, G = spanning_points(K.diagonal(), K.__getitem__, _SPAN_CUTOFF)
        pivots, G = within_dimension(pivots, G, K.diagonal(), self.rank_bound)
        L, rank = G[pivots], len(pivots)
        D = self._exponent(linalg.solve_triangular(L, G.T, transpose=True).T)
        if rank == self.dimension:
            # The identity lies in the span, and adding a multiple of it to the exponent does not change W.
            exponents = linalg.eigvalsh(self._exponent(G))
            log_trace = _log_trace(exponents, rank)
            if log_trace < 0 or exponents[0] > _FAR_FROM_ZERO:
                D -= (log_trace - math.log(rank) if log_trace < 0 else exponents[0]) * linalg.cholesky_inverse(L)
        self._rewrite(pivots, K, D, i)

    def _thin(self, limit: int, i: int) -> None:
        """Project the exponent on the points that lose least of it."""
        K, L = self.dictionary.gram(), unpack(self.packed_factor, len(self.dictionary))
        kept, P = thin(K, self._steps_times(L), limit, i)
        self._rewrite(kept, K, self._exponent(P.T), i)

    def weights(self) -> Weights:
        """W from one decomposition, which serves until the next update."""
        if self.decomposed is None:
            n = len(self.dictionary)
            require_memory(48.0 * n * n, f"Decomposing a model of {n:,} points", "Set max_dictionary to bound it.")
            L = unpack(self.packed_factor, n)
            exponents, V = eigh(self._exponent(L), overwrite=True)
            values = self._eigenvalues_of_weights(exponents)
            self.decomposed = Weights.from_coordinates(self.dictionary, L, values, V, self.c)
        return self.decomposed

    def predict(self, points: Points) -> Array:
        """x' W x. A few points go by quadrature, so that predicting between updates decomposes nothing either."""
        kernel = self.dictionary.kernel
        is_few = len(points) < _QUERIES_PER_DECOMPOSITION * len(self.dictionary)
        if self.decomposed is not None or not is_few or (kernel.is_precomputed and points.diagonal is None):
            return self.weights().predict(points, spans_everything=self.rank >= self.dimension)
        squares = kernel.diagonal(points)
        predictions = self.c * squares
        for i, square in enumerate(squares):
            row = self.dictionary.row(points, i)
            x = linalg.packed_solve(self.packed_factor.values, row)
            if (inside := float(x @ x)) > EPS**2 * square:
                predictions[i] = self._quadrature(*eigh(_lanczos(self._explicit().times, x)), inside, square)
        return predictions


def _log_trace(exponents: Array, dimension: float) -> float:
    """ln tr exp(S), where S is zero in the other dimensions. Exponents beyond the dimension are the jitter's zeros."""
    if len(exponents) > dimension:
        exponents = exponents[np.argsort(-np.abs(exponents))[: int(dimension)]]
    others = [math.log(dimension - len(exponents))] if dimension > len(exponents) else []
    return float(np.logaddexp.reduce(np.append(exponents, others)))


def _lanczos(multiply: Callable[[Array], Array], x: Array) -> Array:
    """The tridiagonal form of a symmetric S on enough of the Krylov space of x to give x' exp(S) x.

    Gauss quadrature with j nodes errs by at most exp(largest eigenvalue) (beta_1 ... beta_j)^2 / (2j)! times x'x.
    The betas do not change when a multiple of x x' is added to S, so the same space serves after the step.
    """
    basis, w, beta = np.empty((_USUAL_STEPS, len(x))), x, linalg.norm(x)
    alphas, betas, log_error = list[float](), list[float](), 0.0
    for j in range(1, len(x) + 1):
        image = multiply(np.divide(w, beta, out=basis[j - 1]))
        overlaps, w, beta = linalg.orthogonalise(basis[:j], image)
        alphas.append(overlaps[-1])
        if j == len(x) or beta <= EPS * math.hypot(*overlaps[-2:]):
            break
        log_error += 2 * math.log(beta) - math.log(2 * j * (2 * j - 1))
        if log_error < _LOG_QUADRATURE_ERROR:
            break
        betas.append(beta)
        if j == len(basis):
            basis = np.concatenate([basis, np.empty_like(basis)])
    return np.asarray(np.diag(alphas) + np.diag(betas, 1) + np.diag(betas, -1))
