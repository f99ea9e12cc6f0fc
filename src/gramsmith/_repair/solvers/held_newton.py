"""The dual Newton method for even weights and fixed entries off the diagonal too, as in a stress test.

The dual Y is symmetric and lives on the fixed entries, whose values are B. With X(Y) the semidefinite part of A + Y it
minimises 1/2 ||X(Y)||^2 - <B, Y>. A fixed block that is far from A has a dual that is large in a few directions, which
makes ADMM crawl. Here the preconditioner turns the block to those directions, and a step takes a few products.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_steps
from gramsmith._numerics.linalg import diagonal_of, matmul
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.solvers.base import POLISH_UP_TO, Iterate, Ray, allowed_squared_gap, suits_single_precision
from gramsmith._repair.solvers.congruence import congruent, only_fixes
from gramsmith._repair.solvers.newton import SINGLE_PRECISION_TOL, Point, line_search, with_matching_trace
from gramsmith._types import Array

_MAX_CG_STEPS = 60
_PATIENCE = 8  # steps that may pass without halving the residual
_DAMPING = 0.1  # keeps a step within ten times the size of the dual
_SINGLE_PRECISION_RESIDUAL = 1e-4  # below it the noise of float32 eigenvectors shows
_UNLIKE_ROWS, _MOSTLY_FIXED = 50, 0.4  # a ratio of weighted variances and a share of entries: beyond either it crawls
_UNKNOWN_GAIN = 30  # a guess at the gap over the squared gradient, where no congruence tells it


def applies(problem: Problem) -> bool:
    """A forced null space is left to the others, since no dual attains the bound then."""
    is_plain = problem.row_weights is not None and problem.equalities is None and problem.null_space is None
    return is_plain and not problem.box.is_diagonal and only_fixes(problem.box)


def is_quickest(problem: Problem) -> bool:
    """Whether it is likely to beat the general solvers, on a problem that it applies to."""
    sizes = problem.magnitudes * np.square(problem.row_weights)  # type: ignore[arg-type]
    n_fixed = np.count_nonzero(problem.box.lower == problem.box.upper)
    return bool(sizes.max() <= _UNLIKE_ROWS * sizes.min() and n_fixed <= _MOSTLY_FIXED * problem.n**2 + problem.n)


class _Layout:
    """Y as a vector: the block of the `linked` objects, which come first, and then the diagonal of the others."""

    def __init__(self, problem: Problem) -> None:
        fixed = problem.box.lower == problem.box.upper
        linked = np.concatenate([np.zeros(0, int), *(rows for rows, _ in problem.box.blocks)])
        self.m, self.order = len(linked), np.concatenate([linked, np.setdiff1d(np.arange(problem.n), linked)])
        self.A, block = problem.target[np.ix_(self.order, self.order)], np.ix_(linked, linked)
        self.fixed = np.append(fixed[block], fixed.diagonal()[self.order[self.m :]])
        self.b = self.packed(problem.box.upper[block], problem.box.upper.diagonal()[self.order[self.m :]])
        self.identity = self.packed(np.eye(self.m), np.ones(problem.n - self.m))
        # Objects whose fixed entries are the same can be rotated among themselves without leaving the pattern.
        alike: dict[bytes, list[int]] = {}
        for k, row in enumerate(fixed[block]):
            alike.setdefault(row.tobytes(), []).append(k)
        self.twins = [np.array(members) for members in alike.values() if len(members) > 1]

    def packed(self, block: Array, diagonal: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(self.fixed, np.append(block + block.T, 2 * diagonal), 0.0) / 2

    def parts(self, y: Array) -> tuple[Array, Array]:
        return y[: self.m**2].reshape(self.m, self.m), y[self.m**2 :]

    def of_product(self, L: Array, R: Array) -> Array:
        """The fixed entries of the symmetric part of L R'."""
        m = self.m
        return self.packed(matmul(L[:m], R[:m].T), np.einsum("ij,ij->i", L[m:], R[m:])).astype(np.float64)


@dataclass(frozen=True, eq=False)
class _Point(Point):
    layout: _Layout

    @cached_property
    def gradient(self) -> Array:
        P = self.vectors[:, self.n_negative :]
        return self.layout.of_product(P * self.values[self.n_negative :].astype(P.dtype), P) - self.b

    def factor(self, sign: int) -> Array:
        return super().factor(sign)[np.argsort(self.layout.order)]


def solve(problem: Problem, control: Control, *, is_last: bool = False) -> Iterator[Iterate | Ray]:
    """If it stalls, as it does on an infeasible problem, it offers its iterate only if no other solver follows."""
    layout = _Layout(problem)
    A, m = layout.A, layout.m

    def decompose(y: Array, single: bool) -> _Point:
        shifted, (block, diagonal) = A.astype(np.float32 if single else np.float64), layout.parts(y)
        shifted[:m, :m], diagonal_of(shifted)[m:] = A[:m, :m] + block, A.diagonal()[m:] + diagonal
        values, vectors = linalg.eigh(shifted, overwrite=True)
        point = _Point(y, values.astype(np.float64), vectors, layout.b, layout.fixed, layout)
        return with_matching_trace(point, layout.identity) if layout.identity.sum() == problem.n else point

    single = suits_single_precision(problem) and control.tol >= SINGLE_PRECISION_TOL
    point = decompose(layout.b - layout.packed(A[:m, :m], A.diagonal()[m:]), single)
    caution, wariness, least, unimproved = 1.0, 1.0, np.inf, 0
    while control.step("Newton", point.residual):
        if caution * _excess(point, problem, control.tol) <= 1:
            yield _iterate(point)
            caution, single = 10 * caution, False
        least, unimproved = (point.residual, 0) if point.residual < least / 2 else (least, unimproved + 1)
        if unimproved > _PATIENCE:
            break
        single = single and point.residual > _SINGLE_PRECISION_RESIDUAL
        successor = line_search(point, direction := _direction(point, wariness), decompose, single)
        if successor is None and point.vectors.dtype == np.float64:
            break
        single = single and successor is not None
        was_cut = successor is not None and linalg.norm(successor.y - point.y) < linalg.norm(direction) / 2
        wariness = 4 * wariness if was_cut else max(1.0, wariness / 2)
        point = successor or decompose(point.y, False)
    if point.residual > control.tol:
        yield Ray(linalg.gram(point.factor(-1)))
    if is_last or control.limit_reached or point.residual <= control.tol:
        yield _iterate(point)


def _iterate(point: _Point) -> Iterate:
    return Iterate(linalg.gram(point.factor(-1)), factor=point.factor(1))


def _excess(point: _Point, problem: Problem, tol: float) -> float:
    """The gap to expect once the factor is moved to meet the fixed entries, over the gap that is allowed."""
    positive, layout = point.values[point.n_negative :], point.layout
    # At the solution theta is 1/2 ||A||^2 less half the squared distance.
    distance = np.sqrt(max(0.0, linalg.norm(layout.A) ** 2 - 2 * point.theta))
    allowed = allowed_squared_gap(distance, tol * max(problem.target_norm, linalg.norm(positive)))
    squared = linalg.norm(point.gradient) ** 2
    polish = (10 * point.residual / tol) ** 2 * (problem.n <= POLISH_UP_TO)
    if (least := max(squared / 2 / allowed, polish)) > 1:
        return least
    F = point.factor(1)
    if (moved := congruent(F, problem.box, np.zeros(problem.n))) is None:
        return max(_UNKNOWN_GAIN * squared / allowed, polish)
    moved -= F
    gap = 2 * linalg.norm(moved * np.sqrt(positive)) ** 2 + linalg.norm(matmul(point.factor(-1).T, moved)) ** 2
    return max(2 * gap / allowed, polish)


def _direction(point: _Point, wariness: float) -> Array:
    """Solve V h = -gradient, with V as in `newton`, damped in proportion to the gradient."""
    layout, P, k, n = point.layout, point.vectors, point.n_negative, len(point.values)
    from_negative, m, gradient = k < n - k, layout.m, point.gradient
    small, large = (slice(k), slice(k, None)) if from_negative else (slice(k, None), slice(k))
    size = np.abs(point.values).astype(P.dtype)
    omega = np.ones((n, len(size[small])), P.dtype)
    omega[large] = 2 * size[small] / (size[small] + size[large, None])
    damping = _DAMPING * linalg.norm(gradient) / (linalg.norm(size[:k]) + linalg.norm(gradient) or 1.0)
    damping = max(wariness * damping, 8 * float(np.finfo(P.dtype).eps))

    def hessian(h: Array) -> Array:
        block, diagonal = layout.parts(h.astype(P.dtype))
        rotated = matmul(P.T, np.vstack([matmul(block, P[:m, small]), diagonal[:, None] * P[m:, small]]))
        rotated *= omega
        image = layout.of_product(matmul(P, rotated), P[:, small])
        return np.asarray((h - image if from_negative else image) + damping * h)

    turn = _rotation(P[:m, k:], layout.twins)
    squares = np.square(np.vstack([turn(P[:m].copy(), False), P[m:]]))
    curvature = layout.of_product(matmul(squares, omega), squares[:, small])
    curvature = np.maximum(1 - curvature if from_negative else curvature, 0) + damping

    def precondition(residual: Array) -> Array:
        (block, diagonal), (on_block, on_diagonal) = layout.parts(residual), layout.parts(curvature)
        turned = turn(turn(block.copy(), False).T, False) / on_block
        return layout.packed(turn(turn(turned, True).T, True), diagonal / on_diagonal)

    reduction = float(np.clip(np.sqrt(point.residual) / 2, 1e-3, 0.1))
    for steps, now in enumerate(conjugate_steps(hessian, -gradient, precondition)):
        if steps == 0:
            goal = reduction**2 * now.energy
        if steps == _MAX_CG_STEPS or not now.energy > goal:
            break
    return now.x


def _rotation(positive: Array, twins: list[Array]) -> Callable[[Array, bool], Array]:
    """Turns each set of twin rows, in place, to the axes of the projector on the positive eigenvectors; or back."""
    axes = [linalg.eigh(linalg.gram(positive[rows].astype(np.float64)))[1] for rows in twins]

    def turn(M: Array, back: bool) -> Array:
        for rows, E in zip(twins, axes, strict=True):
            M[rows] = matmul(E if back else E.T, M[rows])
        return M

    return turn
