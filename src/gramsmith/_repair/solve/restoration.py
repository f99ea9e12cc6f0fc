"""From a solver's nearly feasible matrix to one that meets the constraints."""

import time
from collections.abc import Iterator

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS, diagonal_of, row_squares
from gramsmith._repair.problem.definition import Problem, round_off
from gramsmith._repair.problem.margin import CHOLESKY_MARGIN
from gramsmith._repair.proof.certificate import off_null_space
from gramsmith._repair.solvers.admm.entry_step import EqualityProjection
from gramsmith._repair.solvers.base import Iterate
from gramsmith._repair.solvers.congruence import congruent, only_fixes
from gramsmith._repair.solvers.refit import refit
from gramsmith._types import Array

_TINY_SHARE = 1e-6  # of the largest eigenvalue


def restorations(
    problem: Problem, iterate: Iterate, sizes: Array | None, deadline: float, floors: Array | None = None
) -> Iterator[Array]:
    """Matrices to try, the cheapest first, for a scaled problem. The last clip to the box is left to the caller.

    They aim to be definite beyond the round-off of a diagonal of these `sizes`, if any, and to stay semidefinite when
    `floors` is taken from their diagonal.
    """
    if iterate.matrix is not None:
        clipped = _meeting_constraints(problem, iterate.matrix.astype(np.float64))
        if iterate.factor is None or linalg.cholesky(clipped) is not None:
            yield clipped
    F = iterate.factor
    if F is None:
        assert iterate.matrix is not None
        F = semidefinite_factor(off_null_space(iterate.matrix, problem.null_space))
    squares = row_squares(F)
    lower, upper = problem.box.diagonal()
    margin = np.zeros(problem.n)
    if sizes is not None and problem.null_space is None:
        margin = CHOLESKY_MARGIN * round_off(problem.n) * np.maximum(np.minimum(squares, upper), sizes)
    if floors is not None:
        margin = np.maximum(margin, floors)
    if problem.box.is_diagonal and problem.equalities is None:
        product = iterate.product if F is iterate.factor else linalg.gram(F)
        yield with_diagonal(product, squares, np.clip(squares + margin, lower, upper), margin)
        return
    if (aligned := _with_fixed_blocks(problem, F, margin)) is not None:
        squares = row_squares(aligned)
        yield with_diagonal(linalg.gram(aligned), squares, np.clip(squares + margin, lower, upper), margin)
        squares = row_squares(F)
    if not (squares > 0).all():  # a row that has vanished gives Gauss-Newton nothing to move
        F = np.hstack([F, np.diag(np.sqrt(np.clip(margin, lower, upper).clip(0)))[:, squares == 0]])

    def fitted(F: Array, margin: Array, null_space: Array | None) -> tuple[Array, Array]:
        F, _ = refit(
            F, problem.box, equalities=problem.equalities, near=iterate.matrix, margin=margin, null_space=null_space,
            accuracy=float(margin.min()) / 16, deadline=deadline,
        )  # fmt: skip
        Z = linalg.gram(F)
        diagonal_of(Z)[...] += margin
        return F, _meeting_constraints(problem, Z)

    if iterate.matrix is None and problem.equalities is None and problem.null_space is None and only_fixes(problem.box):
        moved = congruent(F, problem.box, margin, deadline=deadline)
        F = F if moved is None else moved
    F, Z = fitted(F, margin, problem.null_space)
    yield Z
    yield from _towards_interior(problem, Z, floors)
    if floors is not None or time.monotonic() > deadline:
        return
    # Every feasible matrix may be singular, whether or not that was proved. A margin is then out of reach, a null
    # space is known to fewer digits than validity takes, and columns that should vanish slow Gauss-Newton down.
    for start in _truncations(F):
        yield fitted(start, np.zeros(problem.n), None)[1]


def _with_fixed_blocks(problem: Problem, F: Array, margin: Array) -> Array | None:
    """The nearest factor that meets the box off the diagonal, if that only fixes separate definite blocks.

    Each block's rows become its own Cholesky factor, turned towards what they were (Procrustes' problem). Unlike
    Gauss-Newton this is exact however wrong a small row is.
    """
    blocks = problem.box.blocks
    if problem.equalities is not None or problem.null_space is not None or not all(fixed for _, fixed in blocks):
        return None
    F = np.pad(F, [(0, 0), (0, max([0, *(len(rows) - F.shape[1] for rows, _ in blocks)]))])
    for rows, _ in blocks:
        if (L := linalg.cholesky(problem.box.lower[np.ix_(rows, rows)], shift=-margin[rows])) is None:
            return None
        U, _, Vt = linalg.svd(linalg.matmul(L.T, F[rows]))
        F[rows] = linalg.matmul(L, linalg.matmul(U, Vt))
    return F


def _towards_interior(problem: Problem, Z: Array, floors: Array | None) -> Iterator[Array]:
    """Z blended just enough with the sparsest matrix that meets the box and the equalities, if that is definite."""
    anchor = _meeting_constraints(problem, np.diag(np.maximum(Z.diagonal(), problem.magnitudes)))
    floors = np.zeros(problem.n) if floors is None else floors
    L = linalg.cholesky(anchor, shift=-_TINY_SHARE * anchor.diagonal() - floors)
    if L is not None:
        spectrum = linalg.eigvalsh(linalg.solve_triangular(L, linalg.solve_triangular(L, Z - np.diag(floors)).T))
        lacking = CHOLESKY_MARGIN * round_off(problem.n) * max(1.0, spectrum[-1]) - min(spectrum[0], 0.0)
        yield Z + lacking / (1 + lacking) * (anchor - Z)


def _truncations(F: Array) -> Iterator[Array]:
    """F without the directions below the widest gap among its tiny singular values, and then F itself."""
    squares, rotation = linalg.eigh(linalg.gram(F.T))
    if len(squares) > 1 and squares[-1] > 0:
        shares = np.maximum(squares / squares[-1], EPS)
        gaps = shares[1:] / shares[:-1] * (shares[:-1] < _TINY_SHARE)
        if gaps.any():
            yield linalg.matmul(F, rotation[:, np.argmax(gaps) + 1 :])
    yield F


def semidefinite_factor(Z: Array) -> Array:
    """F for which F F' is the positive part of Z."""
    values, vectors = linalg.eigh(Z.astype(np.float64, copy=False))
    return np.asarray(vectors[:, values > 0] * np.sqrt(values[values > 0]))


def with_diagonal(product: Array, squares: Array, diagonal: Array, margin: Array | float) -> Array:
    """Rescale F F' on both sides, which leaves it semidefinite, so that with the margin it has this diagonal."""
    wanted = np.maximum(diagonal - margin, 0)
    stretch = np.sqrt(wanted / (squares + (squares == 0)))  # a row that has vanished stays so
    Z: Array = stretch[:, None] * stretch
    Z *= product
    diagonal_of(Z)[...] = diagonal
    return Z


def _meeting_constraints(problem: Problem, Z: Array) -> Array:
    """The nearest matrix, on the correlation scale, that meets the box and the equalities. Overwrites Z."""
    if problem.equalities is not None:
        sizes = np.maximum(Z.diagonal(), 1e-16 * problem.magnitudes)
        Z = linalg.mirror_lower(
            EqualityProjection(problem.equalities, problem.box, 1 / np.outer(sizes, sizes)).shift(Z)
        )
    return problem.box.clip(Z)
