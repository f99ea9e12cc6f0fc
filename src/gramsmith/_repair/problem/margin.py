"""How far above zero the least eigenvalue of a default result lies, so that the next program accepts it.

Cholesky factorisation (NumPy, PyTorch, R's `chol`) needs round-off on each row's own scale, and R's `mvrnorm` less.
Programs that read the spectrum need a share of the largest eigenvalue.
"""

from collections.abc import Iterator

import numpy as np

from gramsmith._inputs import label_of
from gramsmith._numerics import linalg
from gramsmith._numerics.definite import is_definite
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.definition import round_off
from gramsmith._types import Array, Labels

FOR_SCIPY = 1.01e6 * EPS  # scipy.stats takes an eigenvalue below 1e6 EPS times the largest for zero
FOR_SIGN = 16 * EPS  # below it `eigvalsh` may report a negative one
CHOLESKY_MARGIN = 3  # in units of round-off: enough that clipping and a change of units leave the matrix definite
HEADROOM = 1.15  # so that a result passes the test itself, and a second repair leaves it alone
MOST_OF_A_VARIANCE = 1e-3  # a larger margin would change that variable's correlations visibly
_UNLIKE = 100  # the ratio of variances from which they, and not the constraints, are blamed for a small margin
_NEARLY_SINGULAR = 1e-5  # an eigenvalue on the correlation scale


def margins(X: Array, variances: Array) -> Iterator[tuple[float, float]]:
    """The shares of the largest eigenvalue that a matrix near X can aim at, best first, with the floor for each."""
    top, least = spectral_bound(X), min(variances.tolist())
    for share in FOR_SCIPY, FOR_SIGN:
        if CHOLESKY_MARGIN * round_off(len(X)) * least < HEADROOM * share * top <= MOST_OF_A_VARIANCE * least:
            yield share, HEADROOM * share * top


def spectral_bound(X: Array) -> float:
    """An upper bound on the largest eigenvalue, without a decomposition."""
    return min(linalg.norm(X), linalg.largest_row_sum(X))


def clears(X: Array, share: float) -> bool:
    """Whether X is definite beyond round-off, with no eigenvalue below this share of its largest."""
    noise = round_off(len(X)) / 2

    def beyond(top: float) -> bool:
        margin = share * top if share >= noise else np.maximum(share * top, noise * np.abs(X.diagonal()))
        return is_definite(X, -margin)

    # The largest eigenvalue lies between these two, and is rarely needed itself.
    return beyond(spectral_bound(X)) or (beyond(X.diagonal().max()) and beyond(linalg.eigvalsh(X)[-1]))


def remarks_on_use(X: Array, singular: bool, labels: Labels = None) -> list[str]:
    """What a user should know before sampling from a valid X or inverting it."""
    variances, remarks = X.diagonal(), []
    if singular:
        remarks.append(
            "The matrix is singular, so a Cholesky factorisation may fail. SciPy's multivariate_normal takes it with "
            "allow_singular=True."
        )
    elif not clears(X, FOR_SCIPY / 1.005):
        small, large = (label_of(int(k), labels) for k in (variances.argmin(), variances.argmax()))
        if variances.max() > _UNLIKE * variances.min():
            sign = "" if clears(X, FOR_SIGN / 2) else ", and eigvalsh may show a negative eigenvalue"
            remarks.append(
                f"The variances of {small!r} and {large!r} lie so far apart that SciPy's multivariate_normal refuses "
                f"the matrix{sign}. It is definite: rescale the variables, or give SciPy its Cholesky factor through "
                "Covariance.from_cholesky."
            )
        else:
            remarks.append(
                "The constraints, tol or min_eigenvalue leave too little margin for SciPy's multivariate_normal, which "
                "takes the matrix with allow_singular=True. Cholesky factorisation works."
            )
    if singular or linalg.cholesky(X, shift=-_NEARLY_SINGULAR * variances) is None:
        remarks.append(
            ("" if singular else "The matrix is nearly singular, which sampling tolerates and inversion does not. ")
            + "For an optimiser or a regression, set min_eigenvalue or, if you have the observations, use "
            "estimate_covariance."
        )
    return remarks
