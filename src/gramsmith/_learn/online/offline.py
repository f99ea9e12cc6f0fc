"""The offline problem: the least total loss of x_t' W x_t, plus alpha times a negative von Neumann entropy.

By the symmetric representer theorem W is a matrix M on the span of the points and a multiple of the identity off it.
Douglas-Rachford splitting alternates between the graph {(M, p): p_t = z_t' M z_t}, whose projection is factorised once,
and the proximal steps of the entropy and of the loss. Anderson's method accelerates it, and a duality gap stops it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import wrightomega, xlogy

from gramsmith._errors import ConvergenceWarning, warn
from gramsmith._kernels.functions import KernelFunction, Points, indefinite
from gramsmith._learn.online.dictionary import Dictionary, Growing
from gramsmith._learn.online.losses import Loss
from gramsmith._learn.online.reduction import spanning_points, within_dimension
from gramsmith._learn.online.weights import Weights
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._numerics.anderson import Anderson
from gramsmith._numerics.linalg import EPS, eigh, inner, matmul, norm, row_squares
from gramsmith._schema import stored
from gramsmith._types import Array

_SPAN_CUTOFF = 1e-13  # of k(x, x): what is left out moves a training prediction by its square root at worst
_COLUMNS_CHECKED = 8
_UNEXPLAINED = 1e-2  # of a kernel value's scale: more than the factorisation ever leaves out of a valid kernel
_MEMORY = 15  # steps that Anderson's method combines
_CHECK_EVERY = 5  # a gap costs about one iteration
_REBALANCE_EVERY = 25
_IMBALANCE = 2.0  # the factor by which the step must be off before it is worth losing Anderson's memory
# Where the optimum is near zero a relative gap cannot close, so it is measured against this share of the first loss.
_EXACT_FIT = 1e-3


@stored("dimension", "is_normalised", "n_seen", "objective", "gap", "n_iter", "converged", decomposed=Weights)
@dataclass(frozen=True)
class BatchFit:
    """The minimiser, with the same face as the online learner."""

    decomposed: Weights
    dimension: float
    is_normalised: bool
    n_seen: int
    objective: float
    gap: float
    n_iter: int
    converged: bool

    @property
    def dictionary(self) -> Dictionary:
        return self.decomposed.dictionary

    @property
    def c(self) -> float:
        return self.decomposed.c

    def weights(self) -> Weights:
        return self.decomposed

    def predict(self, points: Points) -> Array:
        return self.decomposed.predict(points, spans_everything=len(self.dictionary) >= self.dimension)


@dataclass(frozen=True)
class _Entropy:
    """The constraint and the penalty, as functions of M's eigenvalues. `spare` dimensions lie off the span."""

    alpha: float
    rank: int
    dimension: float

    @property
    def spare(self) -> float:
        return self.dimension - self.rank

    @property
    def is_normalised(self) -> bool:
        return self.alpha == 0 or math.isfinite(self.dimension)

    def proximal(self, v: Array, step: float) -> tuple[Array, float]:
        """The eigenvalues m that minimise the penalty plus |m - v|^2 / (2 step), and the value c off the span."""
        if self.alpha == 0:
            level = np.max((np.cumsum(v[::-1]) - 1) / np.arange(1, len(v) + 1))
            m = np.maximum(v - (max(level, 0.0) if self.spare else level), 0.0)
            m /= max(m.sum(), 1.0) if self.spare else m.sum()
            return m, max(1 - m.sum(), 0.0) / self.spare if self.spare else 0.0
        weight = step * self.alpha

        def eigenvalues(log_c: float) -> Array:  # the root of m + weight ln(m / c) = v
            return np.asarray(weight * wrightomega(v / weight + log_c - math.log(weight)))

        def excess(log_c: float) -> float:
            return float(eigenvalues(log_c).sum()) + (self.spare * math.exp(log_c) if self.spare else 0.0) - 1

        if not self.is_normalised:
            return eigenvalues(0.0), 1.0
        # At these ends every eigenvalue is below 1 / (2 N), or one part of the trace is 2.
        low = -math.log(2 * self.dimension) - max(v[-1], 0.0) / weight
        high = math.log(2 / self.spare) if self.spare else math.log(2) + (2 - v[-1]) / weight
        log_c = brentq(excess, low, high, xtol=EPS, rtol=4 * EPS, maxiter=500)
        trace = excess(log_c) + 1
        return eigenvalues(log_c) / trace, math.exp(log_c) / trace if self.spare else 0.0

    def value(self, m: Array, c: float) -> float:
        """alpha times the relative entropy from the online update's start, I / N or I."""
        if self.alpha == 0:
            return 0.0
        if not self.is_normalised:
            return self.alpha * float(np.sum(xlogy(m, m) - m + 1))
        N = self.dimension
        return self.alpha * float(xlogy(m, m * N).sum() + xlogy(self.spare * c, c * N))

    def least(self, slopes: Array) -> float:
        """The minimum of <G, W> plus the penalty, for a G on the span with these ascending eigenvalues."""
        if self.alpha == 0:
            return float(min(slopes[0], 0.0) if self.spare else slopes[0])
        if not self.is_normalised:
            with np.errstate(over="ignore"):
                return -self.alpha * float(np.expm1(-slopes / self.alpha).sum())
        terms = np.append(-slopes / self.alpha, [math.log(self.spare)] if self.spare else [])
        return self.alpha * (math.log(self.dimension) - float(np.logaddexp.reduce(terms)))


class _Graph:
    """The map A(M)_t = z_t' M z_t for rows z_t of unit length, and the eigenvectors of A A*."""

    def __init__(self, Z: Array) -> None:
        (n, r), self.Z = Z.shape, Z
        width = min(n, r * (r + 1) // 2)
        what = f"The batch solver, for {n:,} points that span {r:,} dimensions,"
        require_memory(8.0 * (4 * n * width + (2 * _MEMORY + 10) * (r * r + n)), what, 'Use solver="online".')
        if width < n:
            i, j = np.triu_indices(r)
            self.Q, singular_values, _ = linalg.svd(Z[:, i] * Z[:, j] * np.where(i == j, 1.0, math.sqrt(2)))
            self.spectrum = singular_values**2
        else:
            self.spectrum, self.Q = eigh(linalg.gram(Z) ** 2, overwrite=True)
            self.spectrum = np.maximum(self.spectrum, 0.0)

    def forward(self, M: Array) -> Array:
        return np.asarray(np.einsum("ij,ij->i", matmul(self.Z, M), self.Z))

    def adjoint(self, u: Array) -> Array:
        return matmul(self.Z.T, u[:, None] * self.Z)

    def project(self, M: Array, p: Array, weight: float) -> tuple[Array, Array]:
        """The nearest point of the graph, in the norm |M|^2 + weight |p|^2."""
        miss = p - self.forward(M)
        closed = matmul(self.Q.T, miss) / (1 + weight * self.spectrum)
        nearest = M + weight * self.adjoint(matmul(self.Q, closed))
        return nearest, p - miss + matmul(self.Q, weight * self.spectrum * closed)


def solve(
    kernel: KernelFunction, points: Points, y: Array, loss: Loss, N: float, alpha: float, tol: float, max_iter: int
) -> BatchFit:
    """Minimise over W from kernel values alone, in a feature space of N dimensions."""
    dictionary, G = _span(kernel, points, N)
    entropy = _Entropy(alpha, len(dictionary), N)
    if len(dictionary):
        (m, V, c), objective, gap, n_iter, converged = _split(G, y, loss, entropy, tol, max_iter)
    else:
        m, V, c = np.zeros(0), np.zeros((0, 0)), 1 / N if entropy.is_normalised else 1.0
        objective, gap, n_iter, converged = float(loss(np.zeros(len(y)), y)[0].sum()), 0.0, 0, True
    if not converged:
        warn(
            f"The batch solver stopped after {n_iter} iterations with the objective {objective:.6g}, "
            f"which may be up to {gap:.2g} above the least. Raise max_iter or tol.",
            ConvergenceWarning,
        )
    weights = Weights.from_coordinates(dictionary, G[dictionary.positions.values], m, V, c)
    return BatchFit(weights, N, entropy.is_normalised, len(y), objective, gap, n_iter, converged)


def _span(kernel: KernelFunction, points: Points, dimension: float) -> tuple[Dictionary, Array]:
    """Points that span the others, and everyone's coordinates. Only their columns of the kernel matrix are computed."""
    diagonal = kernel.diagonal(points)
    items = np.arange(len(points)) if kernel.is_precomputed else points.values

    def column(j: int) -> Array:
        return np.asarray(kernel.block(points[j : j + 1], items, j)[0])

    pivots, G = spanning_points(diagonal, column, _SPAN_CUTOFF)
    # The factorisation has seen only its own columns, and an indefinite kernel can hide in the others.
    others = np.setdiff1d(np.arange(len(points)), pivots)
    for j in others[:: 1 if kernel.is_precomputed else len(others) // _COLUMNS_CHECKED + 1].tolist():
        if (np.abs(column(j) - matmul(G, G[j])) > _UNEXPLAINED * np.sqrt(diagonal * diagonal[j])).any():
            raise indefinite(j)
    pivots, G = within_dimension(pivots, G, diagonal, dimension)
    return Dictionary(kernel, Growing.of(pivots), Growing.of(items[pivots]), None), G


def _split(
    G: Array, y: Array, loss: Loss, entropy: _Entropy, tol: float, max_iter: int
) -> tuple[tuple[Array, Array, float], float, float, int, bool]:
    squares, r = row_squares(G), G.shape[1]
    constant = float(loss(squares[squares == 0], y[squares == 0])[0].sum())
    G, y, squares = G[squares > 0], y[squares > 0], squares[squares > 0]
    graph = _Graph(G / np.sqrt(squares)[:, None])  # its p is the prediction over k(x, x)
    ceiling = squares if entropy.is_normalised else np.full(len(y), np.inf)

    M = np.eye(r) / (r if entropy.is_normalised else 1)
    p = graph.forward(M)
    slopes = loss(p * squares * (1 - EPS), y)[1]
    loss_scale = float(np.abs(slopes * squares * p).sum())
    # The proximal steps of the two blocks: each is the size of a block over the size of its multiplier.
    steps = np.array([norm(M), norm(p)]) / (norm(slopes * squares) or 1.0)
    best, objective, bound = (M.diagonal(), np.eye(r), 0.0), math.inf, -math.inf
    anderson, anchor = Anderson(r * r + len(y), _MEMORY, np.float64), None
    for iteration in range(1, max_iter + 1):
        v, V = eigh(M)
        m, c = entropy.proximal(v, steps[0])
        W = linalg.gram(V * np.sqrt(m))
        q = loss.proximal(p * squares, y, steps[1] * squares**2, ceiling) / squares
        u = (p - q) / steps[1]  # a subgradient of the loss at q
        if iteration % _CHECK_EVERY == 0 or iteration == max_iter:
            value = float(loss(np.maximum(graph.forward(W), 0.0) * squares, y)[0].sum()) + entropy.value(m, c)
            if value < objective:
                best, objective = (m, V, c), value
            tangent = float(loss(q * squares, y)[0].sum()) - inner(u, q)
            bound = max(bound, tangent + entropy.least(linalg.eigvalsh(graph.adjoint(u))))
            if objective - bound <= tol * max(abs(objective), _EXACT_FIT * loss_scale):
                return best, objective + constant, max(objective - bound, 0.0), iteration, True
        if iteration % _REBALANCE_EVERY == 0:
            state = (W, (M - W) / steps[0], q, u)
            wanted = _balanced_steps(steps, state, anchor)
            anchor = state
            if np.abs(np.log(wanted / steps)).max() > math.log(_IMBALANCE):
                M, p, steps = W + wanted[0] * state[1], q + wanted[1] * u, wanted
                anderson.reset()
        M_graph, p_graph = graph.project(2 * W - M, 2 * q - p, steps[0] / steps[1])
        root = math.sqrt(steps[0] / steps[1])
        residual = np.append(M_graph - W, root * (p_graph - q))
        if (point := anderson.retreat(residual)) is None:
            point = anderson.extrapolate(np.append(M, root * p) + residual, residual)
        M, p = point[: r * r].reshape(r, r), point[r * r :] / root
        M = (M + M.T) / 2
    return best, objective + constant, objective - bound, max_iter, False


def _balanced_steps(steps: Array, state: tuple[Array, ...], anchor: tuple[Array, ...] | None) -> Array:
    """Steps halfway, on a logarithmic scale, to those under which each block and its multiplier moved equally far."""
    moves = np.array([norm(now - then) for now, then in zip(state, anchor or (0.0,) * 4, strict=True)])
    primal, dual = moves[::2], moves[1::2]
    ratios = np.clip((primal + EPS) / (dual * steps + EPS), 1e-2, 1e2)
    return np.asarray(steps * np.sqrt(ratios))
