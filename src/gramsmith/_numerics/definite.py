"""Whether a symmetric matrix is definite, in less memory or time than its whole Cholesky factor takes."""

import numpy as np
from scipy.linalg import blas

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._types import Array

_LARGE = 500  # rows
_LOW_RANK = 1 / 20  # of the rows
_PANEL = 384  # rows
_BAND = 32  # rows that are compared at a time


def is_definite(A: Array, shift: float | Array = 0.0) -> bool:
    """Whether the symmetric float64 A + diag(shift) has a Cholesky factor.

    A large one is factorised in panels, which hold one triangle only and are not copied before they are reached.
    """
    if (n := len(A)) < _LARGE:
        return linalg.cholesky(A, shift=shift) is not None
    rows, shifts = A.T if A.flags.f_contiguous else A, np.broadcast_to(shift, n)
    panels: list[Array] = []  # of the upper factor, each from the present column on
    for start in range(0, n, _PANEL):
        panel = rows[start:, start : start + _PANEL].copy().T
        height = len(panel)
        diagonal_of(panel)[...] += shifts[start : start + height]
        for above in panels:
            panel = blas.dgemm(-1.0, above[:, :height], above, 1.0, panel, trans_a=1, overwrite_c=1)
        if (corner := linalg.cholesky_in_place(panel[:, :height])) is None:
            return False
        panels = [above[:, height:] for above in panels]
        if start + height < n:
            panels.append(blas.dtrsm(1.0, corner, panel[:, height:], lower=1, overwrite_b=1))
    return True


@np.errstate(all="ignore")  # what overflows fails the comparisons
def is_thin_product(S: Array, share: float) -> bool:
    """Whether a large S is found to be F F' for a thin F, but for an error of norm `share` on the correlation scale.

    If so, S is semidefinite once its diagonal grows by that share. False says nothing.
    """
    n, diagonal = len(S), S.diagonal()
    if n < _LARGE or not diagonal.min() >= 0 or S[diagonal == 0].any():
        return False
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    if (F := _thin_factor(S, scales, share / 16)) is None:
        return False
    squares = 0.0
    for start in range(0, n, _BAND):
        stop = min(n, start + _BAND)
        error = S[start:stop, :stop] * scales[:stop]
        error *= scales[start:stop, None]
        error -= linalg.matmul(F[start:stop], F[:stop].T)
        squares += 2 * linalg.inner(error, error)  # with its mirror image
    return squares <= share**2


def _thin_factor(S: Array, scales: Array, cutoff: float) -> Array | None:
    """The pivoted Cholesky factor of S, scaled on both sides, from the pivots' rows alone. None if it is not thin."""
    rows, left = np.zeros((int(_LOW_RANK * len(S)), len(S))), S.diagonal() * scales * scales
    for rank, row in enumerate(rows):
        if left[pivot := left.argmax()] <= cutoff:
            return np.ascontiguousarray(rows[:rank].T)
        row[:] = S[pivot] * scales * scales[pivot] - linalg.matmul(rows[:rank].T, rows[:rank, pivot])
        row /= np.sqrt(left[pivot])
        left -= row * row
    return None
