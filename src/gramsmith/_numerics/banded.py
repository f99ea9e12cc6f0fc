"""Symmetric matrices of narrow band, as LAPACK's diagonals or as strips of blocks for BLAS.

Strip i is the 2t by t array X[i t : (i + 2) t, i t : (i + 1) t], for a t of at least the bandwidth. A thin matrix that
goes with m strips has (m + 1) t rows, of which the last t are zero.
"""

import numpy as np
from scipy.linalg import get_blas_funcs, lapack

from gramsmith._numerics import linalg
from gramsmith._types import Array


def is_definite(diagonals: Array, shift: float) -> bool:
    """Whether X + shift I is, where row j of `diagonals` holds X[j:, j] as far as the band goes."""
    work = diagonals.copy()
    work[:, 0] += shift
    return bool(lapack.dpbtrf(work.T, lower=1, overwrite_ab=1)[1] == 0 and np.isfinite(work[:, 0]).all())


def masked_update(A: Array, mask: Array, V: Array, out: Array | None = None) -> tuple[Array, float]:
    """X V and ||X - A||^2, for X = A + mask o V V'. The strips of X go to `out`, if there is one."""
    gemm, dot = get_blas_funcs(("gemm", "dot"), (V,))
    t, product, squares = A.shape[2], np.zeros_like(V), 0.0
    X = np.empty(A.shape[1:], V.dtype)
    flat, below = X.ravel(), X[t:].ravel()
    for i in range(len(A)):  # BLAS reads each row-major array as its transpose
        own, window = V[i * t : (i + 1) * t].T, V[i * t : (i + 2) * t].T
        gemm(1.0, own, window, 0.0, X.T, 1, 0, 1)
        X *= mask[i]
        squares += dot(flat, flat) + dot(below, below)
        X += A[i]
        gemm(1.0, window, X.T, 1.0, product[i * t : (i + 1) * t].T, 0, 1, 1)
        gemm(1.0, own, X[t:].T, 1.0, product[(i + 1) * t : (i + 2) * t].T, 0, 0, 1)
        if out is not None:
            out[i] = X
    return product, float(squares)


def eliminated(strip: Array, taken: Array) -> tuple[Array, Array] | None:
    """A step of block Cholesky: the factor of the top block less `taken`, and the transposed factor below it."""
    t = strip.shape[1]
    L = linalg.cholesky_in_place(np.subtract(strip[:t], taken, order="F"))
    return None if L is None else (L, get_blas_funcs("trsm", (L,))(1.0, L, strip[t:].T, lower=1))


class StripSolver:
    """Solves with X + diag(shift), which must be definite, in the precision of the strips."""

    def __init__(self, strips: Array, shift: Array) -> None:
        m, _, t = strips.shape
        self._inverses, self._slopes = np.empty((2, m, t, t), strips.dtype)
        taken = np.zeros((t, t))
        for i, strip in enumerate(strips):
            step = eliminated(strip.astype(np.float64), taken - np.diag(shift[i * t : (i + 1) * t]))
            assert step is not None
            L, below = step
            self._inverses[i], taken = linalg.cholesky_inverse(L), linalg.gram(below.T)
            self._slopes[i] = linalg.solve_triangular(L, below, transpose=True).T

    def __call__(self, B: Array) -> Array:
        gemm, (m, t, _) = get_blas_funcs("gemm", (B,)), self._inverses.shape
        Y, Z = B.reshape(m + 1, t, -1).copy(), np.zeros((m + 1, t, B.shape[1]), B.dtype)
        for i in range(m - 1):
            gemm(-1.0, Y[i].T, self._slopes[i].T, 1.0, Y[i + 1].T, 0, 0, 1)
        for i in reversed(range(m)):
            gemm(1.0, Y[i].T, self._inverses[i].T, 0.0, Z[i].T, 0, 0, 1)
            gemm(-1.0, Z[i + 1].T, self._slopes[i].T, 1.0, Z[i].T, 0, 1, 1)
        return Z.reshape(B.shape)
