"""Dense linear algebra: every LAPACK call, and the BLAS calls of hot loops.

NumPy's and SciPy's wheels each bundle an OpenBLAS with its own threads, which spin for a while after a call.
Alternating between the two makes them fight for the cores, so a loop that factorises through this module should also
multiply through it. Arrays keep their precision, float32 or float64.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from gramsmith._types import Array as Array

EPS = float(np.finfo(np.float64).eps)
_GATHERED = 2**18  # numbers copied at a time, few enough to stay in cache
_BLOCK = 128  # rows of a tile whose transpose stays in cache
_ABOVE, _IDENTITY = ~np.tri(_BLOCK, dtype=bool), np.eye(_BLOCK, order="F")

_SAFE_SQUARES = [(float(kind.tiny) ** 0.5, float(kind.max)) for kind in map(np.finfo, ("f8", "f4"))]


@cache
def _routine(name: str, *dtypes: np.dtype[Any]) -> Callable[..., Any]:
    """A BLAS or LAPACK routine for these precisions. SciPy's own search takes longer than a small product."""
    find = get_blas_funcs if hasattr(scipy.linalg.blas, "d" + name) else get_lapack_funcs
    found: Callable[..., Any] = find(name, [np.empty(0, dtype) for dtype in dtypes])
    return found


def _column_major(A: Array) -> tuple[Array, bool]:
    """A itself or its transpose, whichever BLAS can read without a copy, and whether it was transposed."""
    flags = A.flags
    return (A.T, True) if flags.c_contiguous and not flags.f_contiguous else (A, False)


def matmul(A: Array, B: Array) -> Array:
    """A @ B, row-major, for a matrix A and a matrix or vector B."""
    if A.size == 0 or B.size == 0:
        return np.asarray(A @ B)
    if B.ndim == 1:
        a, transposed = _column_major(A)
        image: Array = _routine("gemv", a.dtype, B.dtype)(1.0, a, B, trans=int(transposed))
        return image
    (b, b_transposed), (a, a_transposed) = _column_major(B.T), _column_major(A.T)
    product: Array = _routine("gemm", a.dtype, b.dtype)(1.0, b, a, trans_a=int(b_transposed), trans_b=int(a_transposed))
    return product.T


def gram(F: Array) -> Array:
    """F @ F.T, exactly symmetric, at half the cost of a general product."""
    if F.size == 0:
        return np.zeros((len(F), len(F)), F.dtype)
    f, transposed = _column_major(F)
    return mirror_lower(_routine("syrk", f.dtype)(1.0, f, trans=transposed).T)


def symmetric_product(A: Array, B: Array) -> Array:
    """A @ B.T + B @ A.T, exactly symmetric."""
    if A.size == 0:
        return np.zeros((len(A), len(A)), A.dtype)
    a, transposed = _column_major(A)
    b = B.T if transposed else B
    return mirror_lower(get_blas_funcs("syr2k", (a, b))(1.0, a, b, trans=int(transposed)).T)


def mirror_lower(A: Array) -> Array:
    """Copy the lower triangle over the upper one, in place."""
    if (n := len(A)) <= _BLOCK:
        np.copyto(A, A.T.copy(), where=_ABOVE[:n, :n])
        return A
    for start in range(0, n, _BLOCK):
        stop = start + _BLOCK
        mirror_lower(A[start:stop, start:stop])
        A[start:stop, stop:] = A[stop:, start:stop].T
    return A


def diagonal_of(X: Array) -> Array:
    """The diagonal as a writeable view."""
    view = X.diagonal()
    view.setflags(write=X.flags.writeable)
    return view


def row_squares(F: Array) -> Array:
    """The squared length of each row, which is the diagonal of F F'."""
    return np.asarray(np.einsum("ij,ij->i", F, F))


def row_products(F: Array, i: Array, j: Array) -> Array:
    """(F F')[i, j] for two arrays of one shape, as a vector."""
    found, step = np.empty(i.size, F.dtype), max(1, _GATHERED // max(1, F.shape[1]))
    for start in range(0, i.size, step):
        part = slice(start, start + step)
        found[part] = np.einsum("ik,ik->i", F.take(i.flat[part], axis=0), F.take(j.flat[part], axis=0))
    return found


def orthogonal_to(N: Array | None, M: Array) -> Array:
    """M without its part in the span of N's orthonormal columns."""
    return M if N is None else M - matmul(N, matmul(N.T, M))


def inner(A: Array, B: Array) -> float:
    """The sum of the entrywise product."""
    if A.size == 0:
        return 0.0
    return float(_routine("dot", A.dtype, B.dtype)(A.ravel(), B.ravel()))


def norm(A: Array) -> float:
    """The Frobenius norm, safe from overflow and underflow."""
    if (flat := A.ravel()).size == 0:
        return 0.0
    square, (least, most) = _routine("dot", A.dtype)(flat, flat), _SAFE_SQUARES[A.itemsize == 4]
    return math.sqrt(square) if least < square < most else float(_routine("nrm2", A.dtype)(flat))


def absolute_sum(A: Array) -> float:
    return float(_routine("asum", A.dtype)(A.ravel()))


def is_finite(A: Array) -> bool:
    return not A.size - np.count_nonzero(np.isfinite(A))  # counting has a fraction of the overhead of `all`


def is_symmetric(A: Array) -> bool:
    """Exactly so, and without NaN."""
    if len(A) <= _BLOCK:
        return not np.count_nonzero(A != A.T)
    tiles = [slice(start, start + _BLOCK) for start in range(0, len(A), _BLOCK)]
    return not any(np.count_nonzero(A[i, j] != A[j, i].T) for i, j in combinations_with_replacement(tiles, 2))


def largest_row_sum(A: Array) -> float:
    """The largest sum of absolute values in a row of a symmetric matrix."""
    return float(_routine("lange", A.dtype)("1", _column_major(A)[0]))


def eigh(A: Array, *, overwrite: bool = False) -> tuple[Array, Array]:
    """Ascending eigenvalues of a symmetric matrix, and its eigenvectors as column-major columns."""
    if A.size == 0:
        return np.zeros(0, A.dtype), A.copy()
    values, vectors, info = _routine("syevd", A.dtype)(_column_major(A)[0], lower=1, overwrite_a=overwrite)
    if info != 0:
        raise np.linalg.LinAlgError("The symmetric eigenvalue decomposition did not converge.")
    return values, vectors


def eigvalsh(A: Array) -> Array:
    """Ascending eigenvalues of a symmetric matrix."""
    return np.asarray(scipy.linalg.eigvalsh(_column_major(A)[0], driver="evd", check_finite=False))


def svd(A: Array) -> tuple[Array, Array, Array]:
    """The thin decomposition A = U diag(s) Vt."""
    try:
        U, s, Vt = scipy.linalg.svd(A, full_matrices=False, check_finite=False)
    except np.linalg.LinAlgError:  # divide and conquer fails on rare inputs that QR iteration takes
        U, s, Vt = scipy.linalg.svd(A, full_matrices=False, check_finite=False, lapack_driver="gesvd")
    return U, s, Vt


def qr(A: Array) -> tuple[Array, Array]:
    """The thin decomposition A = Q R."""
    Q, R = scipy.linalg.qr(A, mode="economic", check_finite=False)
    return Q, R


def cholesky(A: Array, *, shift: float | Array = 0.0) -> Array | None:
    """The lower Cholesky factor of the symmetric A + diag(shift), or None if that is not definite."""
    work = _column_major(A)[0].copy("F")
    if work.size == 0:
        return work
    work.ravel("F")[:: len(work) + 1] += shift
    factor, info = _routine("potrf", work.dtype)(work, lower=1, overwrite_a=1)
    return factor if info == 0 and is_finite(factor.diagonal()) else None


def cholesky_solve(L: Array, B: Array) -> Array:
    """Solve L L' X = B."""
    if B.size == 0:
        return B.copy()
    solution: Array = get_lapack_funcs("potrs", (L, B))(L, B, lower=1)[0]
    return solution


def downdated_solve(U: Array, V: Array, weight: float, b: Array) -> Array | None:
    """Solve (I - weight U V') x = b, for small float64 factors of a symmetric product. None if it is not definite."""
    system = scipy.linalg.blas.dgemm(-weight, U, V, 1.0, _IDENTITY[: len(b), : len(b)], 0, 1)
    _, x, info = scipy.linalg.lapack.dposv(system, b, 1, 1)
    return x if info == 0 else None


def cholesky_inverse(L: Array) -> Array:
    """The inverse of L L', exactly symmetric and row-major."""
    inverse: Array = mirror_lower(get_lapack_funcs("potri", (L,))(L, lower=1)[0])
    return inverse.T


def solve_triangular(L: Array, B: Array, *, transpose: bool = False) -> Array:
    """Solve L X = B, or L' X = B, for a lower triangular L."""
    return np.asarray(scipy.linalg.solve_triangular(L, B, lower=True, trans=int(transpose), check_finite=False))


def least_squares(A: Array, B: Array, *, cutoff: float | None = None) -> Array:
    """The least-norm minimiser of ||A X - B||; singular values below `cutoff` times the largest count as zero."""
    return np.asarray(scipy.linalg.lstsq(A, B, cond=cutoff, check_finite=False)[0])


def stacked_eigh(stack: Array) -> tuple[Array, Array]:
    """`eigh` of each of many small symmetric matrices."""
    values, vectors = np.linalg.eigh(stack)
    return values, vectors


def stacked_is_definite(stack: Array) -> bool:
    """Whether all of many small symmetric matrices are positive definite."""
    try:
        np.linalg.cholesky(stack)
    except np.linalg.LinAlgError:
        return False
    return True


def regress_on_rows(X: Array, rows: Array, a: Array, ridge: float) -> tuple[Array, Array] | None:
    """b with (X[rows, rows] + ridge I) b = a, and b @ X[rows], for a symmetric X; None if not definite.

    It is called once a row in Python loops, so it skips the copies of the functions above.
    """
    band = X.take(rows, axis=0)
    block = band.take(rows, axis=1)
    if ridge:
        block.ravel()[:: len(rows) + 1] += ridge
    _, b, info = _routine("posv", X.dtype)(block.T, a, lower=1, overwrite_a=1)
    return (b, _routine("gemv", X.dtype)(1.0, band.T, b)) if info == 0 else None


def cholesky_in_place(A: Array) -> Array | None:
    """Overwrite the lower triangle of a column-major A with its Cholesky factor. None if A is not definite."""
    if A.size == 0:
        return A
    factor, info = get_lapack_funcs("potrf", (A,))(A, lower=1, overwrite_a=1, clean=0)
    return factor if info == 0 and np.isfinite(factor.diagonal()).all() else None


def cholesky_solve_vector(L: Array, b: Array) -> Array:
    """Solve L L' x = b for a column-major L, without the packing that `cholesky_solve` spends on a matrix."""
    if b.size == 0:
        return b.copy()
    trsv = get_blas_funcs("trsv", (L,))
    solution: Array = trsv(L, trsv(L, b, lower=1), lower=1, trans=1, overwrite_x=1)
    return solution


def pivoted_cholesky(A: Array, cutoff: float) -> tuple[Array, Array]:
    """An order of the rows and a thin lower L with A[order][:, order] = L L', but for pivots below `cutoff`."""
    if A.size == 0 or not A.diagonal().max() > cutoff:
        return np.arange(len(A)), np.zeros((len(A), 0), A.dtype)
    factor, pivots, rank, _ = get_lapack_funcs("pstrf", (A,))(A, tol=cutoff, lower=1)
    return pivots - 1, np.tril(factor[:, :rank])


def least_eigenvalue(A: Array) -> float:
    """The least eigenvalue of a symmetric matrix, which may be empty."""
    if A.size == 0:
        return np.inf
    found = get_lapack_funcs("syevx", (A,))(_column_major(A)[0], compute_v=0, range="I", lower=1, il=1, iu=1)
    return float(found[0][0]) if found[-1] == 0 else float(eigvalsh(A)[0])


def symmetric_times(A: Array, v: Array) -> Array:
    """A @ v for a symmetric A, of which only one triangle is read."""
    product: Array = _routine("symv", A.dtype, v.dtype)(1.0, _column_major(A)[0], v, lower=1)
    return product


def packed_solve(packed: Array, b: Array) -> Array:
    """Solve L x = b, for a float64 lower triangular L that is stored row after row, so that it can grow in place."""
    return np.asarray(scipy.linalg.blas.dtpsv(len(b), packed, b, trans=1)) if len(b) else b


def triangular_update(R: Array, B: Array) -> Array:
    """The upper triangular factor of R'R + B'B, by Householder reflections. Overwrites both if column-major."""
    tpqrt = get_lapack_funcs("tpqrt", (R, B))
    updated: Array = tpqrt(0, min(32, len(R)), R, B, overwrite_a=1, overwrite_b=1)[0]
    return updated


def orthogonalise(Q: Array, w: Array) -> tuple[Array, Array, float]:
    """Q w for orthonormal float64 rows Q, what is left of w outside them, and its length. Overwrites w.

    It is called at each step of a short Lanczos run, so it skips the dispatch and the copies of `matmul`.
    """
    gemv, columns = scipy.linalg.blas.dgemv, Q.T
    overlaps = gemv(1.0, columns, w, trans=1)
    w = gemv(-1.0, columns, overlaps, 1.0, w, overwrite_y=1)
    # Twice, because one pass leaves round-off of the size of what it removed.
    w = gemv(-1.0, columns, gemv(1.0, columns, w, trans=1), 1.0, w, overwrite_y=1)
    return overlaps, w, float(scipy.linalg.blas.dnrm2(w))
