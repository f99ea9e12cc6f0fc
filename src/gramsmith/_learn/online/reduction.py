"""Fewer points to write a model in: those that span the same space, or those that lose least of it."""

from collections.abc import Callable

import numpy as np

from gramsmith._errors import InputError
from gramsmith._kernels.functions import INDEFINITE, indefinite
from gramsmith._learn.online.dictionary import Growing
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import matmul, row_squares
from gramsmith._types import Array

# Shares of k(x, x) to add to a kernel matrix's diagonal, tried in turn until it has a Cholesky factor.
JITTERS = (1e-13, 1e-11, 1e-9, 1e-7, 1e-5, INDEFINITE)
# Coefficients of a projection stay below 1 / sqrt(jitter), which leaves the products with them six digits.
_PROJECTION_JITTER = 1e-10
# A full dictionary loses this share at once, so that one factorisation serves many points.
_SHARE_DROPPED = 0.2


def jittered_cholesky(K: Array, least: float, row: int) -> tuple[Array, float]:
    """The factor of K with its diagonal raised by a share of at least `least`, and that share."""
    for jitter in (least, *(larger for larger in JITTERS if larger > least)):
        L = linalg.cholesky(K, shift=jitter * K.diagonal())
        if L is not None:
            return L, jitter
    raise indefinite(row)


def thin(K: Array, targets: Array, limit: int, row: int) -> tuple[Array, Array]:
    """Choose somewhat fewer than `limit` points whose span loses least of the vectors X @ targets.

    Returns the points kept, and P such that X[:, kept] @ P is the projection of X on their span. With H the inverse of
    K, dropping point j costs |targets[j]|^2 / H[j, j], and the cheapest goes first.
    """
    n = len(K)
    L, jitter = jittered_cholesky(K, _PROJECTION_JITTER, row)
    H, targets = linalg.cholesky_inverse(L), np.array(targets, order="C")
    least_pivot = 0.5 / K.diagonal()  # H[j, j] never falls below 1 / K[j, j], except by round-off
    pivots, is_dropped = H.diagonal().copy(), np.zeros(n, bool)
    downdates = np.zeros((n - limit + int(_SHARE_DROPPED * limit), n))
    for step in range(len(downdates)):
        j = np.argmin(np.where(is_dropped, np.inf, row_squares(targets) / pivots))
        column = H[j] - matmul(downdates[:step].T, downdates[:step, j])
        targets -= np.outer(column / pivots[j], targets[j])
        downdates[step] = column / np.sqrt(pivots[j])
        pivots = np.maximum(pivots - downdates[step] ** 2, least_pivot)
        is_dropped[j] = True
    # The downdates are good enough to choose by. The projection comes from a fresh factor.
    kept, dropped = np.flatnonzero(~is_dropped), np.flatnonzero(is_dropped)
    L, _ = jittered_cholesky(K[np.ix_(kept, kept)], jitter, row)
    P = np.zeros((len(kept), n))
    P[np.arange(len(kept)), kept] = 1.0
    P[:, dropped] = linalg.cholesky_solve(L, K[np.ix_(kept, dropped)])
    return kept, P


def spanning_points(diagonal: Array, column: Callable[[int], Array], cutoff: float) -> tuple[Array, Array]:
    """Points that span all the others, and every point's coordinates G, with K = G G' and G[pivots] triangular.

    This is a pivoted Cholesky factorisation that asks only for the columns it uses. It stops where each point's
    squared distance from the span is below the share `cutoff` of k(x, x), or is lost in the kernel's own errors.
    """
    n = len(diagonal)
    scale = np.where(diagonal > 0, diagonal, 1.0)
    residual = diagonal.copy()
    columns, pivots = Growing.of(np.zeros((0, n))), list[int]()
    while n:
        shares = residual / scale
        j, worst = int(np.argmax(shares)), int(np.argmin(shares))
        if shares[worst] < -10 * INDEFINITE:  # small pivots magnify a kernel's errors
            raise indefinite(worst)
        if shares[j] <= max(cutoff, -4 * shares[worst]):
            break
        new = (column(j) - matmul(columns.values.T, columns.values[:, j])) / np.sqrt(residual[j])
        new[pivots], new[j] = 0.0, np.sqrt(residual[j])
        residual -= new**2
        residual[j] = 0.0
        columns = columns.extended(new[None])
        pivots.append(j)
    return np.array(pivots, np.int64), np.ascontiguousarray(columns.values.T)


def within_dimension(pivots: Array, G: Array, diagonal: Array, dimension: float) -> tuple[Array, Array]:
    """The spanning points and the coordinates, without those beyond the dimension, which must be round-off."""
    rank = int(min(dimension, len(pivots)))
    if rank < len(pivots) and G[pivots[rank], rank] ** 2 > INDEFINITE * diagonal[pivots[rank]]:
        raise InputError(
            f"feature_dim is {rank}, but the points span at least {rank + 1} dimensions. Give the dimension of the "
            "kernel's feature space, or leave feature_dim out."
        )
    return pivots[:rank], G[:, :rank]
