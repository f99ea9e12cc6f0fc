"""The verifier of a cap on the condition number or the rank of a correlation matrix. It runs no solver.

With f(X) = 1/2 ||W o (X - A)||^2, any symmetric dual S gives a lower bound, as the sum of two minima.

Condition c:  f(X) - <S, X> entry by entry, and <S, X> >= lambda_max(X) (tr S+ / c - tr S-).
Rank r:       f(X) - <S, X> - 1/2 ||D X D||^2 entry by entry, which is convex for a diagonal D with d_i d_j <= W_ij;
              and <S, X> + 1/2 ||D X D||^2 >= -1/2 the sum of the r largest squares of the negative eigenvalues of
              inv(D) S inv(D), by Eckart and Young's theorem.
"""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS, diagonal_of
from gramsmith._repair.problem.definition import Problem, round_off, row_blocks
from gramsmith._repair.proof.certificate import Certificate, dual_value
from gramsmith._types import Array

SPECTRAL_NOISE = 32 * EPS  # the error of a computed eigenvalue, as a share of the largest
_GAP = 2e-3  # relative, between the eigenvalues that a rank keeps and the rest; a narrower one costs a decomposition
_LEAST_WEIGHT = 1e-6  # of the largest; a bound that rests on a smaller one is lost in round-off


def condition_flaw(spectrum: Array, cap: float) -> str | None:
    if spectrum[-1] <= cap * (spectrum[0] + SPECTRAL_NOISE * spectrum[-1]):
        return None
    found = f"{spectrum[-1] / spectrum[0]:.9g}" if spectrum[0] > 0 else "infinite"
    return f"The condition number is {found} and must be at most {cap:.9g}."


def thin_factor(X: Array, rank: int) -> tuple[Array, str | None]:
    """L with L L' = X and at most `rank` columns, for a semidefinite X with a unit diagonal; or why there is none."""
    values, vectors = linalg.eigh(X)
    found = np.count_nonzero(values > round_off(len(X)) + SPECTRAL_NOISE * values[-1])
    flaw = None if found <= rank else f"The rank is {found} and must be at most {rank}."
    return vectors[:, -rank:] * np.sqrt(np.maximum(values[-rank:], 0)), flaw


def condition_bound(problem: Problem, S: Array, cap: float) -> float:
    spectrum = linalg.eigvalsh(S)
    spectrum -= SPECTRAL_NOISE * np.abs(spectrum).max()
    shortfall = max(0.0, -spectrum[spectrum < 0].sum() - spectrum[spectrum > 0].sum() / cap)
    return _distance(dual_value(problem, Certificate(S, np.zeros(0))) - min(problem.n, cap) * shortfall)


def row_scales(problem: Problem) -> Array | None:
    """The diagonal of D; or None if an entry has next to no weight, so that there is no bound."""
    if (d := problem.row_weights) is not None:
        return d if d.min() ** 2 > _LEAST_WEIGHT * d.max() ** 2 else None
    most = problem.weights.max()
    least = problem.weights.min(initial=most, where=~np.eye(problem.n, dtype=bool))
    return np.full(problem.n, np.sqrt(least)) if least > _LEAST_WEIGHT * most else None


def rank_bound(problem: Problem, S: Array | None, L: Array, tol: float, *, factors: bool = False) -> float:
    """For the rank that L has columns. The bound holds whatever L is, and is quickest if L L' is the minimum.

    With `factors` the rank is that of the common part, whose diagonal may lie anywhere from 0 to 1.
    """
    forced = linalg.norm(problem.weights.diagonal() * (1 - problem.target.diagonal()))
    if S is None or (d := row_scales(problem)) is None:
        return forced
    # All is in units of the largest d_i d_j, and in terms of Z = D X D, whose dual is B = -inv(D) S inv(D).
    unit, d = d.max() ** 2, d / d.max()
    B, total, size = np.empty_like(S), 0.0, 0.0
    for rows in row_blocks(problem.n):
        M = np.outer(d[rows], d)
        b, a = np.divide(S[rows], M * (-unit * unit), out=B[rows]), M * problem.target[rows]
        if problem.row_weights is not None:
            terms = a * a - 2 * M * np.abs(a - b)
        else:
            ratio = np.square(problem.weights[rows] / (unit * M))
            curvature, pull = np.maximum(ratio - 1, 0), np.abs(ratio * a - b)
            z = np.divide(pull, curvature, out=M.copy(), where=pull < curvature * M)
            terms = ratio * a * a + z * (curvature * z - 2 * pull)
        at_one = np.square(d[rows]) * (2 * B.diagonal()[rows] - np.square(d[rows]))
        diagonal_of(terms[:, rows])[...] = np.minimum(at_one, 0) if factors else at_one
        total, size = total + terms.sum(), size + np.abs(terms).sum() + linalg.inner(b, b)
    if not 0 < total < size < np.inf:
        return forced
    leading = np.maximum(_leading_at_most(B, L * d[:, None], total, tol), 0)
    return float(np.hypot(forced, unit * _distance((total - leading @ leading - 2 * SPECTRAL_NOISE * size) / 2)))


def _leading_at_most(B: Array, guess: Array, total: float, tol: float) -> Array:
    """Upper bounds on the largest eigenvalues of B, as many as `guess` has columns that may span their vectors.

    If they do, B <= V diag(values) V' + rest (I - V V'), which one Cholesky factorisation shows. That
    serves if it takes little of `tol` from the squared distance, which is `total` less the squares of the values.
    """
    Q = linalg.qr(guess)[0]
    image = linalg.matmul(B, Q)
    values, turn = linalg.eigh(linalg.matmul(Q.T, image))
    V = linalg.matmul(Q, turn)
    residuals = linalg.row_squares((linalg.matmul(image, turn) - V * values).T)
    rest = (1 - _GAP) * values[0]
    errors = len(values) * residuals / max(_GAP * rest, EPS) + round_off(len(B)) * values[-1]
    if rest > 0 and (10 * values @ errors) ** 2 <= tol**2 * total * (total - values @ values):
        values += errors
        room = linalg.gram(V * np.sqrt(values - rest))
        room -= B
        if linalg.cholesky(room, shift=rest) is not None:
            return values
    return linalg.eigvalsh(B)[-len(values) :]


def _distance(value: float) -> float:
    return float(np.sqrt(2 * value)) if 0 < value < np.inf else 0.0
