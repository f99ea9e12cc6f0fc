"""`complete`."""

from typing import Any

from gramsmith._complete import methods
from gramsmith._complete.automatic import by_prediction
from gramsmith._complete.observed import warn_of_unlinked
from gramsmith._complete.request import UNSAID, check_request
from gramsmith._complete.result import Completion
from gramsmith._numerics.seeds import as_generator
from gramsmith._progress import Report, reporter
from gramsmith._types import MatrixLike, RandomState


def complete(
    K: MatrixLike,
    *,
    method: str = "auto",
    rank: int | None = None,
    ridge: float | None = None,
    scale: str = "auto",
    absent: str = UNSAID,
    weights: MatrixLike | None = None,
    distances: bool | str = False,
    gamma: float | None = None,
    symmetrize: str | None = None,
    proxy: MatrixLike | None = None,
    features: MatrixLike | None = None,
    random_state: RandomState = 0,
    progress: bool | Report = False,
    **repair_options: Any,
) -> Completion:
    """The best prediction of a kernel's missing entries that is also a valid kernel.

    Up to 3,000 objects the observed entries are restored and the result is repaired. Above that it is a thin factor
    plus a diagonal, and sparse input never becomes an n by n array.

    Parameters
    ----------
    K : (n, n) array, masked array, table, sparse matrix or result
        NaN, a masked entry and an entry that a sparse matrix does not store are gaps. Zero is a value.
    method : {"auto", "low_rank", "sdp", "spectral"}
        "low_rank" fits a ridge-penalised factor model to the entries off the diagonal. "sdp" is `nearest_psd`, which
        fills the gaps so as to maximise the determinant. "spectral" fills them with zero and removes the negative
        eigenvalues. "auto" chooses on held-out entries, and takes "sdp" if there are too few or there are constraints.
    rank : int, optional
        The most columns that the factor model may have. By default it is chosen.
    ridge : float, optional
        The factor model's penalty, for entries scaled to unit spread. By default it is chosen.
    scale : {"auto", "linear", "log"}
        Whether the factor model describes the entries or their logarithms.
    absent : {"unknown", "zero", "small"}
        What a sparse K does not store is unknown, with a warning unless you say so, or it is zero.
        "small" is for the output of a search tool, where a pair is unlisted because it is weak. It counts as zero.
    weights : (n, n) or (n,), optional
        They multiply the errors of the observed entries, as in `nearest_psd`. Weight zero makes a gap.
    distances : bool or {"gaussian", "laplacian"}
        K holds distances d, and the kernel is ``exp(-gamma d^2)`` (True, "gaussian") or ``exp(-gamma d)``.
    gamma : float, optional
        By default the median observed distance becomes 1/e.
    symmetrize : {None, "mean", "upper", "lower", "max"}
        What to do with an asymmetric K, which is otherwise an error.
    proxy : (n, n), optional
        A cheap, complete similarity or distance of the same objects, in any units. With it the result keeps the large
        entries that neighbours and classifiers depend on, and an object with no observed pair is still placed. One
        that says nothing about the observed entries is left out, with a warning.
    features : (n, d) array, table or sparse matrix, optional
        A row of numbers for each object. The distances between the rows serve as a proxy.
    random_state : int, Generator or None
        Seeds the choice of held-out entries and the start of the fit.
    progress : bool or function
        Draw progress on a terminal, or call ``progress(stage, done, total, detail)``.
    **repair_options
        Keywords of `nearest_psd`. `fixed`, `lower`, `upper` and `constraints` need "sdp"; the others apply to the final
        repair of any method.

    Returns
    -------
    Completion
        With `matrix`, `factor`, `entries`, `neighbors`, `interval`, `extend`, `method` and `heldout_rmse`.

    Raises
    ------
    InputError
        If an argument cannot be used, or the problem does not fit in memory.
    InfeasibleError
        If no valid matrix meets the constraints.

    Examples
    --------
    >>> import numpy as np, gramsmith as gs
    >>> c = gs.complete([[1.0, 0.8, np.nan], [0.8, 1.0, 0.5], [np.nan, 0.5, 1.0]])
    >>> c.method, round(float(c.entries(0, 2)), 3)
    ('sdp', 0.4)
    """
    rng = as_generator(random_state)
    request = check_request(
        K, method=method, rank=rank, ridge=ridge, scale=scale, absent=absent, weights=weights, distances=distances,
        gamma=gamma, symmetrize=symmetrize, proxy=proxy, features=features, repair_options=repair_options,
    )  # fmt: skip
    if request.proxy is None:
        warn_of_unlinked(request.observed, absent_is_small=request.absent_is_small)
    with reporter(progress) as report:
        if request.absent_is_small or request.method == "spectral":
            return methods.by_zero_fill(request, rng, report)
        if request.method == "sdp":
            return methods.by_sdp(request, report)
        return by_prediction(request, rng, report)
