"""Semismooth Newton on the dual (Qi and Sun, 2006), for even weights and at most a fixed diagonal.

The dual variable y lives on the fixed diagonal entries. With X(y) the semidefinite part of A + diag(y), it minimises
theta(y) = 1/2 ||X(y)||^2 - b'y, whose gradient is diag X(y) - b. With nothing fixed, one decomposition is the answer.

The certified gap is quadratic in the error of y and of the eigenvectors, so large problems take their decompositions
in single precision; the driver builds the matrix and the dual from these factors in double precision.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.lbfgs import SUFFICIENT_DECREASE
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.solvers.base import POLISH_UP_TO, Iterate, allowed_squared_gap, suits_single_precision
from gramsmith._repair.solvers.row_curvature import bent
from gramsmith._types import Array

_MAX_STEPS = 200
_MAX_CG_STEPS = 200
_MAX_BACKTRACKS = 25
_BENT_STEPS = 8  # a solve that needs more has a matrix of very low rank, whose rows do not move alone
SINGLE_PRECISION_TOL = 1e-7  # whoever asks for less wants more digits in the entries than float32 has
_SINGLE_PRECISION_RESIDUAL = 3e-3  # one Newton step from here goes below the noise of float32 eigenvectors


def obstacle(problem: Problem) -> str | None:
    """What this solver cannot handle in the problem, if anything."""
    lower, upper = problem.box.diagonal()
    if problem.row_weights is None:
        return "unknown entries" if problem.unknown is not None else "a matrix of weights"
    if problem.equalities is not None:
        return "constraints"
    if not problem.box.is_diagonal or ((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))).any():
        return "bounds, or fixed entries that force a singular matrix"
    return None


@dataclass(frozen=True, eq=False)
class Point:
    """A dual point, with the decomposition of A + diag(y)."""

    y: Array
    values: Array
    vectors: Array
    b: Array
    fixed: Array

    @cached_property
    def n_negative(self) -> int:
        return int(np.searchsorted(self.values, 0.0, side="right"))

    @cached_property
    def squares(self) -> Array:
        return np.square(self.vectors)

    def diagonal(self, spectrum: Array) -> Array:
        """The diagonal of the matrix with these eigenvectors and this spectrum."""
        return linalg.matmul(self.squares, spectrum.astype(self.squares.dtype)).astype(np.float64)

    @cached_property
    def gradient(self) -> Array:
        return np.where(self.fixed, self.diagonal(np.maximum(self.values, 0)) - self.b, 0.0)

    @cached_property
    def residual(self) -> float:
        return linalg.norm(self.gradient) / (linalg.norm(self.b) or 1.0)

    @cached_property
    def theta(self) -> float:
        return linalg.norm(self.values[self.n_negative :]) ** 2 / 2 - linalg.inner(self.b, self.y)

    def factor(self, sign: int) -> Array:
        """F with F F' the positive part, or minus the negative part, in double precision."""
        part = slice(self.n_negative, None) if sign > 0 else slice(self.n_negative)
        return np.asarray(self.vectors[:, part] * np.sqrt(np.abs(self.values[part])))


AnyPoint = TypeVar("AnyPoint", bound=Point)


def solve(problem: Problem, control: Control) -> Iterator[Iterate]:
    lower, upper = problem.box.diagonal()
    A, fixed = problem.target, lower == upper
    # A row whose diagonal is held at zero is zero, and no finite multiplier would make it so.
    if (vanishing := fixed & (upper <= 0)).any():
        A, fixed = np.where(vanishing | vanishing[:, None], 0.0, A), fixed & ~vanishing
    b = np.where(fixed, upper, 0.0)

    def decompose(y: Array, single: bool) -> Point:
        shifted = A.astype(np.float32 if single else np.float64)
        diagonal_of(shifted)[...] = A.diagonal() + y
        values, vectors = linalg.eigh(shifted, overwrite=True)
        point = Point(y, values.astype(np.float64), vectors, b, fixed)
        return with_matching_trace(point) if fixed.all() else point

    def iterate(point: Point) -> Iterate:
        slack, factor = linalg.gram(point.factor(-1)), point.factor(1)
        if fixed.any():
            factor *= 1 + _restoring_move(point)[0]
        if vanishing.any():
            slack += A - problem.target
            factor[vanishing] = 0
        return Iterate(slack, factor=factor)

    single = bool(fixed.any()) and suits_single_precision(problem)
    point = decompose(np.where(fixed, b - A.diagonal(), 0.0), single)
    caution = 1.0
    for steps in range(_MAX_STEPS):
        if not control.step("Newton", point.residual) or not fixed.any():
            break
        excess = _excess(point, problem, control.tol) * caution
        if excess <= 1 and not (single and control.tol < SINGLE_PRECISION_TOL):
            yield iterate(point)
            caution, single = 10 * caution, False
        if point.residual < _SINGLE_PRECISION_RESIDUAL:
            needed = point.residual / np.sqrt(max(excess, 1.0))
            single = single and control.tol >= SINGLE_PRECISION_TOL and needed > _SINGLE_PRECISION_RESIDUAL**2
        successor = line_search(point, direction_from(point, bend=steps < _BENT_STEPS), decompose, single)
        if successor is None and point.vectors.dtype == np.float64:
            break
        if successor is None:
            single = False
        point = successor or decompose(point.y, False)
    yield iterate(point)


def with_matching_trace(point: AnyPoint, identity: Array | float = 1.0) -> AnyPoint:
    """The best point of the form y + c, which needs no new decomposition: project the spectrum on a simplex.

    diag X(y) is convex, so a Newton step overshoots in all rows alike, and this removes most of its error.
    """
    descending = point.values[::-1]
    shifts = ((point.b * identity).sum() - np.cumsum(descending)) / np.arange(1, len(descending) + 1)
    shift = shifts.min()
    return replace(point, y=point.y + shift * identity, values=point.values + shift)


def _restoring_move(point: Point) -> tuple[Array, float]:
    """The relative change of the positive factor that nearly gives the right diagonal, and the gap once it is right.

    Stretching row i along an eigenvector costs in proportion to its eigenvalue plus S_ii, so that a plain rescaling
    of rows is dear beside a few large eigenvalues. Each takes a share in inverse proportion.
    """
    dtype, b, s = point.vectors.dtype, np.where(point.fixed, point.b, 1.0), point.diagonal(np.maximum(-point.values, 0))
    values, squares = point.values[point.n_negative :].astype(dtype), point.squares[:, point.n_negative :]
    stiffness = s + b  # b keeps the stretch small where both the eigenvalue and S_ii are tiny
    move = 1 / (values[:, None] + stiffness.astype(dtype)).T
    yields = linalg.matmul(squares * move, values).astype(np.float64)
    pull = np.clip(-point.gradient / np.maximum(2 * yields, linalg.EPS), -stiffness / 2, stiffness / 2)
    move *= pull.astype(dtype)[:, None]
    # What is left, the driver removes by rescaling.
    x = b + point.gradient + 2 * pull * yields + linalg.matmul(squares * move * move, values)
    stretch = np.sqrt(b / np.maximum(x, linalg.EPS * b)) - 1
    rescaling = linalg.inner(stretch**2, linalg.matmul(squares, values**2) + x * s)
    return move, (np.sqrt(linalg.inner(pull**2, yields * (1 + yields))) + np.sqrt(rescaling)) ** 2


def _excess(point: Point, problem: Problem, tol: float) -> float:
    """The gap to expect once X has the right diagonal, over the gap that is allowed."""
    if problem.n <= POLISH_UP_TO and point.residual > tol / 10:
        return (10 * point.residual / tol) ** 2
    positive, negative = np.maximum(point.values, 0), np.maximum(-point.values, 0)
    s, gap = point.diagonal(negative), _restoring_move(point)[1]
    # X - A = S + diag(y)
    distance = np.sqrt(max(0.0, linalg.inner(negative, negative) + linalg.inner(point.y, point.y + 2 * s)))
    return gap / allowed_squared_gap(distance, tol * max(problem.target_norm, linalg.norm(positive)))


def direction_from(point: Point, *, bend: bool = False) -> Array:
    """Solve V h = -gradient, where V h = diag(P (Omega o (P' diag(h) P)) P') is formed from the smaller eigenspace.

    `bend` corrects h for each row's own curvature, which needs the whole spectrum.
    """
    P, k, n = point.vectors, point.n_negative, len(point.y)
    from_negative = k < n - k
    small, large = (slice(k), slice(k, None)) if from_negative else (slice(k, None), slice(k))
    size = np.abs(point.values).astype(P.dtype)
    omega = np.ones((len(size), len(size[small])), P.dtype)
    omega[large] = 2 * size[small] / (size[small] + size[large, None])

    def complement(h: Array | float, image: Array) -> Array:
        return np.asarray(h - image if from_negative else image, np.float64)

    diagonal = complement(1.0, np.einsum("ij,ij->i", linalg.matmul(point.squares, omega), point.squares[:, small]))
    diagonal = np.maximum(diagonal, 64 * np.finfo(P.dtype).eps if from_negative else 1e-14)
    damping = min(1e-2, point.residual) * 1e-2 * diagonal

    def hessian(h: Array) -> Array:
        rotated = linalg.matmul(P.T, h.astype(P.dtype)[:, None] * P[:, small])
        rotated *= omega
        image = np.einsum("ij,ij->i", linalg.matmul(P, rotated), P[:, small])
        return np.where(point.fixed, complement(h, image) + damping * h, 0.0)

    reduction = float(np.clip(point.residual / 4, 1e-6, 0.02))
    direction = conjugate_gradients(hessian, -point.gradient, diagonal, reduction, _MAX_CG_STEPS)
    if bend:
        curved = bent(direction, diagonal, point.values, point.squares)
        if linalg.inner(curved, point.gradient) < linalg.inner(direction, point.gradient) / 2:
            direction = curved
    # Where a row of X has vanished the model is flat, and the step would leave the range of the spectrum.
    reach = 2 * float(size.max()) + point.b.max()
    return direction * min(1.0, reach / (np.abs(direction).max() or 1.0))


def line_search(
    point: AnyPoint, direction: Array, decompose: Callable[[Array, bool], AnyPoint], single: bool
) -> AnyPoint | None:
    slope = linalg.inner(point.gradient, direction)
    noise = 64 * float(np.finfo(point.vectors.dtype).eps) * linalg.norm(point.values) ** 2
    step = 1.0
    for _ in range(_MAX_BACKTRACKS):
        trial = decompose(point.y + step * direction, single)
        rise = trial.theta - point.theta
        if -slope * step > noise:
            if rise <= SUFFICIENT_DECREASE * step * slope:
                return trial
        # theta is too flat to tell from its own round-off, but its slope is not.
        elif trial.residual < 0.9 * point.residual or abs(linalg.inner(trial.gradient, direction)) < -slope / 4:
            return trial if point.residual > 16 * np.finfo(point.vectors.dtype).eps else None
        elif linalg.inner(trial.gradient, direction) < 0 or step < 0.01:
            return None
        step *= float(np.clip(slope / (slope - linalg.inner(trial.gradient, direction) or -1.0), 0.1, 0.7))
    return None
