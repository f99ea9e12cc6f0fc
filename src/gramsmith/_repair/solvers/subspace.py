"""The problem of `newton` without a full decomposition, for a matrix that is wrong in only a few directions.

The dual S = V V' is minus the negative part of A + diag(y), so it needs only the lowest eigenpairs. They are sought in
a small subspace, which moves as in LOBPCG (Knyazev, 2001), preconditioned by one shifted Cholesky factor of A. On each
subspace y takes a Newton step. Any V gives a lower bound. The matrix is A + diag(y) with V's span projected out, which
is semidefinite unless a direction was missed: the verifier's Cholesky factorisation decides that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.linalg import diagonal_of, matmul, row_squares
from gramsmith._repair.problem.definition import Problem, row_blocks
from gramsmith._repair.solvers import newton
from gramsmith._repair.solvers.base import allowed_squared_gap, are_alike
from gramsmith._types import Array

_FROM = 600  # rows; below, a full decomposition is as quick
_MOST_NEGATIVE = 1 / 30  # of the rows
_MOST_PRODUCTS = 0.6  # with A, for each row: about half the time of a decomposition
_MOST_STEPS, _PROBE_STEPS = 60, 20
_GUARDS = 6  # Ritz vectors beyond the negative ones, in which a further negative direction would show
_HIGHEST = 12  # Ritz vectors kept from the other end, whose directions would otherwise dominate the residuals
_SHIFT, _LEAST_SHIFT = 1.3, 1e-3  # of the preconditioner: over the least eigenvalue, and in units of the diagonal
_WILD = 1e3  # no valid matrix has entries above 1 in these units, and single precision loses one of this size
_GAP_SHARE = 0.3  # of the allowed gap, to aim at
_DISTANCE_SHARE = 1e-4  # the same of the squared distance, so that a slight fault gets no larger a repair than it needs
_CAUTION = 30  # by which those shares fall when the verifier refuses
_PATIENCE = 5  # steps in which to find a negative direction
_RESTORING_STEPS = 100


def applies(problem: Problem) -> bool:
    """Whether the problem is large and `newton`'s, and its diagonal either free or fixed above the floor."""
    if problem.n < _FROM or newton.obstacle(problem) or problem.null_space is not None:
        return False
    lower, upper = problem.box.diagonal()
    is_plain = (lower < upper).all() or ((lower == upper) & (upper > problem.floor)).all()
    return bool(is_plain) and are_alike(problem.weights.diagonal() * problem.magnitudes)


@dataclass(frozen=True, eq=False)
class Proposal:
    """The matrix A + diag(y) - Q R' - R Q', whose floor and diagonal are nearly right, and the dual V V'."""

    y: Array
    Q: Array
    R: Array
    V: Array
    distance: float  # an estimate


@dataclass(frozen=True, eq=False)
class _Ritz(newton.Point):
    """A dual point, with the Ritz pairs of A + diag(y) on a subspace. The rest of the spectrum counts as positive."""

    rotation: Array  # from the subspace's basis to `vectors`

    @cached_property
    def gradient(self) -> Array:
        return np.where(self.fixed, self.diagonal(np.maximum(-self.values, 0)) + self.y, 0.0)

    @cached_property
    def residual(self) -> float:
        return linalg.norm(self.gradient) / (linalg.norm(self.values[: self.n_negative]) or 1.0)

    @cached_property
    def theta(self) -> float:
        return (linalg.inner(self.y, self.y) - linalg.norm(self.values[: self.n_negative]) ** 2) / 2


class _Operator:
    """A = D (target - floor I) D with any fixed diagonal put in, for the D that leaves even weights and unit size."""

    def __init__(self, problem: Problem, tol: float) -> None:
        lower, upper = problem.box.diagonal()
        weights, given = problem.weights.diagonal(), problem.target.diagonal()
        self.fixed, self.unit = lower == upper, float(np.mean(weights * problem.magnitudes))
        self.scales = np.sqrt(weights / self.unit)
        self.diagonal = (np.where(self.fixed, upper, given) - problem.floor) * self.scales**2
        self.offset = self.diagonal - given * self.scales**2
        self.forced = linalg.norm(np.where(self.fixed, upper - given, 0.0) * self.scales**2)  # part of the distance
        self.size = problem.target_norm / self.unit
        self.dtype = np.float32 if tol >= newton.SINGLE_PRECISION_TOL else np.float64
        self.shift = _LEAST_SHIFT
        self._problem = problem

    @cached_property
    def matrix(self) -> Array:
        target, weights = self._problem.target, self._problem.weights
        A = np.empty(target.shape, self.dtype)
        if self._problem.is_unweighted:
            np.multiply(target, 1 / self.unit, out=A, casting="same_kind")
        else:
            for rows in row_blocks(len(A)):
                A[rows] = target[rows] * (weights[rows] / self.unit)
        diagonal_of(A)[...] = self.diagonal
        return A

    @cached_property
    def _factor(self) -> Array:
        while (factor := linalg.cholesky(self.matrix, shift=self.shift)) is None:
            self.shift *= 4
        return factor

    def precondition(self, R: Array) -> Array:
        return linalg.cholesky_solve(self._factor, R)

    def release(self) -> None:
        """Free both large arrays until they are next needed."""
        del self.matrix, self._factor

    def proposal(self, point: _Ritz, y: Array, distance: float) -> Proposal:
        """A + diag(y) with the negative Ritz vectors projected out, in double precision and the user's units."""
        d, y = self.scales[:, None], y + self.offset
        Q = linalg.qr(point.vectors[:, : point.n_negative].astype(np.float64))[0]
        image = d * matmul(self._problem.target, d * Q) + y[:, None] * Q
        R = image - matmul(Q, matmul(Q.T, image)) / 2
        return Proposal(y / self.scales**2, Q / d, R / d, point.factor(-1) * (d * self.unit), distance * self.unit)


class _Space:
    """An orthonormal basis Z, with A Z."""

    def __init__(self, A: _Operator) -> None:
        self._A, self.products = A, 0
        self.Z = self.AZ = np.zeros((len(A.diagonal), 0), A.dtype)

    def extend(self, new: Array) -> None:
        for _ in range(2):  # what is left of a column may be round-off, which leans on Z again
            new = _orthonormal(linalg.orthogonal_to(self.Z, new))
        self.Z, self.AZ = np.hstack([self.Z, new]), np.hstack([self.AZ, matmul(self._A.matrix, new)])
        self.products += new.shape[1]

    def restrict(self, rotation: Array) -> None:
        self.Z, self.AZ = matmul(self.Z, rotation), matmul(self.AZ, rotation)

    def improve(self, y: Array) -> _Ritz:
        """The point after a Newton step from y."""
        A, Z, projected = self._A, self.Z, matmul(self.Z.T, self.AZ)

        def decompose(y: Array, _single: bool = False) -> _Ritz:
            values, rotation = linalg.eigh(projected + matmul(Z.T, y.astype(Z.dtype)[:, None] * Z))
            return _Ritz(y, values.astype(np.float64), matmul(Z, rotation), A.diagonal, A.fixed, rotation)

        point = decompose(y)
        if not point.gradient.any():
            return point
        return newton.line_search(point, newton.direction_from(point), decompose, False) or point

    def residuals(self, point: _Ritz, count: int) -> Array:
        """Those of the lowest Ritz pairs."""
        shifts = np.subtract.outer(point.y, point.values[:count]).astype(self.Z.dtype)
        return np.asarray(matmul(self.AZ, point.rotation[:, :count]) + shifts * point.vectors[:, :count])


def solve(problem: Problem, tol: float) -> Iterator[Proposal]:
    """Better and better proposals for an invalid matrix. It ends as soon as a full decomposition looks the quicker."""
    n, A, rng = problem.n, _Operator(problem, tol), np.random.default_rng(0)
    if not (size := A.size) < _WILD * n or (probe := _probe(A.matrix, rng)) is None:
        return
    least, expected, krylov = probe
    A.shift = max(-_SHIFT * least, A.shift)

    def noise(count: int) -> Array:
        return rng.standard_normal((n, count)).astype(A.dtype)

    space, width, kept = _Space(A), expected + 2 * _GUARDS, 0
    space.extend(np.hstack([krylov.astype(A.dtype), A.precondition(A.precondition(noise(width)))]))
    y, caution = np.zeros(n), 1.0
    resolution = float(np.finfo(A.dtype).eps) * size
    for step in range(_MOST_STEPS):
        point = space.improve(y)
        y, k, values = point.y, point.n_negative, point.values
        width = min(max(width, k + _GUARDS), len(values))
        R = space.residuals(point, width)
        errors = row_squares(R.T).astype(np.float64)
        gap = float(errors[:k].sum())
        if k > _MOST_NEGATIVE * n or space.products > _MOST_PRODUCTS * n:
            return
        if step >= _PATIENCE and values[0] > -resolution / 10:
            return
        squared = max(-2 * point.theta, 0.0) + A.forced**2
        allowed = (
            min(
                _GAP_SHARE * allowed_squared_gap(np.sqrt(squared), tol * size),
                max(_DISTANCE_SHARE * squared, k * resolution**2),
            )
            / caution
        )
        if 0 < k < width and gap < allowed and errors[k] < (2 * values[k]) ** 2:
            change, cost = _diagonal_step(point, R[:, :k], size**2 / n)
            if gap + cost < allowed:
                A.release()
                yield A.proposal(point, y + change, np.sqrt(squared))
                caution, allowed = caution * _CAUTION, allowed / _CAUTION
            else:
                allowed *= gap / (gap + cost)
        active = np.flatnonzero((errors * k > allowed / 4) | (np.arange(width) >= k))
        space.restrict(_with_last_steps(point.rotation, width, kept, active))
        kept = width
        width = max(width, 3 * k // 2) if k + _GUARDS >= width else width
        space.extend(A.precondition(np.hstack([R[:, active], noise(width - kept)])))


def _probe(A: Array, rng: np.random.Generator) -> tuple[float, int, Array] | None:
    """Guesses at the least eigenvalue and the number of negative ones, from a short Lanczos run. None if many.

    The run is a Gauss quadrature of the spectrum's density. Its negative nodes but the last weigh no more than the
    negative eigenvalues (Chebyshev, Markov and Stieltjes), so a matrix with many is known after a few steps.
    """
    n = len(A)
    Q, T = np.empty((_PROBE_STEPS + 1, n)), np.zeros((_PROBE_STEPS, _PROBE_STEPS))
    Q[0] = rng.standard_normal(n)
    Q[0] /= linalg.norm(Q[0])
    for m in range(1, _PROBE_STEPS + 1):
        overlaps, rest, length = linalg.orthogonalise(Q[:m], matmul(A, Q[m - 1].astype(A.dtype)).astype(np.float64))
        T[m - 1, :m] = T[:m, m - 1] = overlaps
        nodes, vectors = linalg.eigh(T[:m, :m])
        weights = vectors[0, nodes < 0] ** 2
        if weights[:-1].sum() > _MOST_NEGATIVE:
            return None
        if length <= linalg.EPS * abs(nodes).max():
            break
        Q[m] = rest / length
    if weights.sum() > 2 * _MOST_NEGATIVE:
        return None
    return float(nodes[0]), int(min(weights.sum(), _MOST_NEGATIVE) * n), Q[:m].T


def _orthonormal(M: Array) -> Array:
    """Nearly orthonormal columns with the span of M's, less what round-off cannot resolve."""
    products = matmul(M.T, M)
    scales = 1 / np.sqrt(np.maximum(products.diagonal(), np.finfo(M.dtype).tiny))
    values, vectors = linalg.eigh(products * scales * scales[:, None])
    kept = values > 100 * np.finfo(M.dtype).eps * values.max(initial=0)
    return matmul(M, scales[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


def _with_last_steps(rotation: Array, width: int, kept: int, active: Array) -> Array:
    """The lowest Ritz vectors, and the directions in which the active ones left the first `kept` of the basis."""
    lowest, others, highest = np.hsplit(rotation, [width, max(width, len(rotation) - _HIGHEST)])
    if not (kept and others.size):
        return np.hstack([lowest, highest])
    steps = matmul(others, linalg.qr(matmul(others[kept:].T, lowest[kept:, active]))[0])
    return np.hstack([lowest, highest, steps])


def _diagonal_step(point: _Ritz, R: Array, stiffness: float) -> tuple[Array, float]:
    """The change of y that best restores the diagonal once the negative part is projected out, and the gap it costs.

    With P for the projection, a change h moves the diagonal by (P o P) h. What is left is removed by rescaling the
    rows, which costs `stiffness` times its square.
    """
    if not point.fixed.any():
        return np.zeros(len(R)), 0.0
    Q = point.vectors[:, : R.shape[1]].astype(np.float64)
    error, leverage = point.gradient - 2 * np.einsum("ij,ij->i", Q, R), row_squares(Q)
    own = 1 - 2 * leverage + 2 / stiffness

    def system(h: Array) -> Array:
        return np.asarray(own * h + np.einsum("ij,ij->i", matmul(Q, matmul(Q.T, h[:, None] * Q)), Q))

    change = conjugate_gradients(system, -error, own + leverage**2, 1e-3, _RESTORING_STEPS)
    return change, -linalg.inner(change, error) / 2
