"""The completion of largest determinant, one row at a time. The fastest method where few entries are known.

With the rest of X held, the best row j is b' X_N, where N is the row's known entries and X_NN b = A_Nj. A start is
found by following min 1/2 ||X - A||^2 - mu logdet X as mu falls, whose rows solve (X_NN + l I) b = A_Nj with
l s = mu for the Schur complement s. X stays definite throughout.
"""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._repair.problem.control import Control
from gramsmith._repair.solvers.base import POLISH_UP_TO
from gramsmith._types import Array

_MU_DECAY = 0.45
_MAX_PATH_SWEEPS = 30
_MAX_SWEEPS = 80
_OVER_RELAXATION = 1.5  # any factor below 2 raises the determinant; this one halves the sweeps on real kernels
_CRAWLING = 0.93  # a slower rate means a nearly singular answer, which one row at a time cannot reach
# A sweep is bound by memory, and float32 halves that. It serves until mu, an eigenvalue or a move is this small.
_SINGLE_PRECISION = 1e-4


def is_affordable(known: Array) -> bool:
    """Whether a sweep costs at most about three decompositions, beyond which whole-matrix steps are quicker."""
    return bool(np.mean(known.sum(axis=1).astype(float) ** 3) <= 12 * len(known) ** 2)


def complete_by_sweeps(A: Array, known: Array, control: Control) -> tuple[Array | None, bool]:
    """A definite completion, or None if none was found; and whether it is the one of largest determinant."""
    off_diagonal = known & ~np.eye(len(A), dtype=bool)
    rows = [(j, N, A[j, N]) for j, N in enumerate(map(np.flatnonzero, off_diagonal))]
    X = _definite_start(A, known, rows, control)
    if X is None:
        return None, False
    if len(A) > POLISH_UP_TO and linalg.cholesky(X, shift=-_SINGLE_PRECISION) is not None:
        X = X.astype(np.float32)
    moves: list[float] = []
    while len(moves) < _MAX_SWEEPS and control.limit_reached is None:
        before = X.copy()
        for j, N, a in rows:
            if (fit := _fit_row(X, N, a, 0.0)) is None:
                return np.where(known, A, before), False
            row = fit[1]
            row += (_OVER_RELAXATION - 1) * (row - X[j])
            row[N], row[j] = a, A[j, j]
            X[j], X[:, j] = row, row
        moves.append(linalg.norm(X - before) / linalg.norm(X))
        control.step("Tie-break", moves[-1])
        if X.dtype == np.float32 and moves[-1] < _SINGLE_PRECISION:
            X = np.where(known, A, X)
            continue
        rate = (moves[-1] / moves[-4]) ** (1 / 3) if len(moves) > 3 else 0.999
        if moves[-1] <= max((1 - rate) * control.tol, 100 * linalg.EPS):
            return X, True
        if len(moves) > 8 and rate > _CRAWLING:
            break
    return np.where(known, A, X), False


def _definite_start(A: Array, known: Array, rows: list[tuple[int, Array, Array]], control: Control) -> Array | None:
    X, ridges, mu = np.diag(A.diagonal()), np.ones(len(A)), 1.0
    misfits: list[float] = []
    for _ in range(_MAX_PATH_SWEEPS):
        X = X.astype(np.float32 if len(A) > POLISH_UP_TO and mu > 10 * _SINGLE_PRECISION else np.float64, copy=False)
        for j, N, a in rows:
            if (fit := _fit_row(X, N, a, ridges[j])) is None:
                return None
            b, row = fit
            explained = float(b @ row[N])
            spare = A[j, j] - explained
            root = (spare * spare + 4 * mu) ** 0.5
            schur = (spare + root) / 2 if spare > 0 else 2 * mu / (root - spare)
            # One solve a sweep: l approaches mu / s along with the rest, damped because the two pull on each other.
            row[j], ridges[j] = explained + schur, (ridges[j] * mu / schur) ** 0.5 * _MU_DECAY**0.65
            X[j], X[:, j] = row, row
        completion = np.where(known, A, X)
        if linalg.cholesky(completion) is not None:
            return completion
        misfits.append(linalg.norm(completion - X) / linalg.norm(X))
        if not control.step("Completion", misfits[-1]) or (len(misfits) > 4 and misfits[-1] > 0.6 * misfits[-3]):
            break
        mu *= _MU_DECAY
    return None


def _fit_row(X: Array, N: Array, a: Array, ridge: float) -> tuple[Array, Array] | None:
    """b with (X_NN + ridge I) b = a, and b' X_N."""
    if len(N) == 0:
        return a, np.zeros(len(X))
    return linalg.regress_on_rows(X, N, a, ridge)
