"""A few eigenpairs from either end of a symmetric matrix's spectrum."""

import numpy as np
import scipy.linalg

from gramsmith._numerics import linalg
from gramsmith._types import Array

_FEW = 0.1  # of the rows; for more, the whole decomposition is the quicker
_POWERS, _SPARE = 8, 2  # blocks of a Krylov space, and columns in each beyond those asked for


def eigenpairs(A: Array, start: int, stop: int) -> tuple[Array, Array]:
    """Those from `start` to `stop` in ascending order."""
    if stop - start <= _FEW * len(A):
        values, vectors = scipy.linalg.eigh(A.T, subset_by_index=(start, stop - 1), driver="evx", check_finite=False)
        if len(values) == stop - start:  # bisection can lose some of a tight cluster
            return values, vectors
    values, vectors = linalg.eigh(A)
    return values[start:stop], vectors[:, start:stop]


def rough_leading_eigenpairs(A: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The largest, good enough to start from, and exact if A has no further rank."""
    n, width = len(A), count + _SPARE
    if 3 * _POWERS * width > n:
        return eigenpairs(A, n - count, n)
    Q = linalg.qr(rng.normal(size=(n, width)))[0]
    images = [linalg.matmul(A, Q)]
    while len(images) < _POWERS:
        newest = images[-1]
        for _ in range(2):  # what is left of a block may be round-off, which leans on Q again
            newest = linalg.qr(linalg.orthogonal_to(Q, newest))[0]
        Q = np.hstack([Q, newest])
        images.append(linalg.matmul(A, newest))
    values, vectors = linalg.eigh(linalg.matmul(Q.T, np.hstack(images)))
    return values[-count:], linalg.matmul(Q, vectors[:, -count:])
