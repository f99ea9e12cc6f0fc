"""One symmetric matrix with another shift for each right-hand side, at under half the cost of its eigenvectors."""

import numpy as np
from scipy.linalg import lapack

from gramsmith._types import Array

_BLOCK = 64  # reflections applied at once


def solve_shifted(A: Array, B: Array, shifts: Array) -> Array | None:
    """X with ``(A + shifts[k] I) X[:, k] = B[:, k]``, or None if a sum is not definite. Overwrites the float64 A."""
    n, count = B.shape
    if n == 1:
        return np.asarray(B / (A + shifts))
    packed, diagonal, beside, tau, _ = lapack.dsytrd(A.T, lower=1, lwork=_BLOCK * n, overwrite_a=1)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(rows: Array, transpose: str) -> Array:
        work = _BLOCK * (count + _BLOCK + 1)
        rows[:, 1:] = lapack.dormqr("R", transpose, reflectors, tau, rows[:, 1:], work, overwrite_c=1)[0]
        return rows

    # The tridiagonal systems, end to end, are one tridiagonal system.
    right = rotate(np.array(B.T, order="F"), "N").ravel()
    *_, solution, info = lapack.dptsv(
        np.add.outer(shifts, diagonal).ravel(), np.tile(np.append(beside, 0.0), count)[:-1], right, 1, 1, 1
    )
    return rotate(np.asfortranarray(solution.reshape(count, n)), "T").T if info == 0 else None
