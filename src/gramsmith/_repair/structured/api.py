"""`shrink`, `conditioned_correlation`, `low_rank_correlation` and `factor_correlation`, spelled out and documented."""

from gramsmith._progress import Report
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.structured.result import ConditionedRepair, FactorRepair, LowRankRepair, Shrinkage
from gramsmith._repair.structured.run import Job
from gramsmith._repair.structured.statement import Structure
from gramsmith._types import MatrixLike


def shrink(
    A: MatrixLike,
    target: MatrixLike | None = None,
    *,
    fixed: MatrixLike | None = None,
    weights: MatrixLike | None = None,
    min_eigenvalue: float | None = None,
    symmetrize: str | None = None,
    absent: str | None = None,
) -> Shrinkage:
    """The valid matrix ``(1 - alpha) A + alpha target`` of least alpha.

    Every entry moves by the same share of its way to the target, which is easy to explain, and by default keeps signs,
    zeros and the order of the correlations. The result is seldom the nearest valid matrix.

    Parameters
    ----------
    A : (n, n) array, table or result
        A correlation or covariance matrix without gaps.
    target : (n, n), optional
        A valid matrix. By default the diagonal of A, so that the variances stay.
    fixed : (n, n) boolean mask, optional
        Entries to keep exactly: the target takes them from A. If that makes the default target invalid, their
        completion of largest determinant is the target, with a warning.
    weights : (n, n) or (n,), optional
        From 0, for an entry that moves freely, to 1, for one that is kept: the target becomes
        ``W o A + (1 - W) o target``. They do not enter the distance. A vector w means ``W_ij = w_i w_j``.
    min_eigenvalue, symmetrize, absent
        As in `nearest_psd`.

    Returns
    -------
    Shrinkage
        A `Repair` with `alpha` and `target`.

    Raises
    ------
    InputError
        If an entry is unknown, or the target is not valid.
    InfeasibleError
        If no valid matrix has the fixed entries.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.shrink([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    >>> round(r.alpha, 4), r.matrix.round(4).tolist()
    (0.2929, [[1.0, 0.7071, 0.0], [0.7071, 1.0, 0.7071], [0.0, 0.7071, 1.0]])
    """
    options = RepairOptions(fixed=fixed, weights=weights, min_eigenvalue=min_eigenvalue, symmetrize=symmetrize)
    return Job.of(A, Structure("shrink", True), options, False, absent).shrunk(target)


def conditioned_correlation(
    A: MatrixLike,
    max_condition: float,
    *,
    symmetrize: str | None = None,
    absent: str | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> ConditionedRepair:
    """The nearest correlation matrix whose largest eigenvalue is at most `max_condition` times its least, with a proof.

    Recheck it with ``verify(A, r.matrix, r.certificate, max_condition=...)``.

    Parameters
    ----------
    A : (n, n) array, table or result
        It may have no gaps.
    max_condition : float
        At least 1.
    symmetrize, absent, tol, max_iter, max_time, progress
        As in `nearest_psd`.

    Returns
    -------
    ConditionedRepair
        A `Repair` with `condition`.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.conditioned_correlation([[1, 0.95], [0.95, 1]], 9)
    >>> r.status, r.matrix.round(6).tolist()
    ('optimal', [[1.0, 0.8], [0.8, 1.0]])
    """
    options = RepairOptions(symmetrize=symmetrize, tol=tol, max_iter=max_iter, max_time=max_time)
    return Job.of(A, Structure("max_condition", max_condition), options, progress, absent).conditioned()


def low_rank_correlation(
    A: MatrixLike,
    rank: int,
    *,
    weights: MatrixLike | None = None,
    symmetrize: str | None = None,
    absent: str | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> LowRankRepair:
    """A correlation matrix of at most this rank that minimises ``||W o (X - A)||_F``.

    The problem is not convex. The status is "optimal" if a lower bound proves the minimum global, which
    ``verify(A, r.matrix, r.certificate, rank=...)`` rechecks, and "stationary" for a local one. With gaps or a matrix
    of weights the bound seldom closes.

    Parameters
    ----------
    A : (n, n) array, masked array, table, sparse matrix or result
        An unknown entry has no weight, and gets the value that the factor implies.
    rank : int
        From 1 to n.
    weights, symmetrize, absent, tol, max_iter, max_time, progress
        As in `nearest_psd`.

    Returns
    -------
    LowRankRepair
        A `Repair` with `factor`, n by `rank`.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.low_rank_correlation([[1, 0.9, 0.7], [0.9, 1, 0.3], [0.7, 0.3, 1]], 2)
    >>> r.status, r.factor.shape, round(r.distance, 4)
    ('optimal', (3, 2), 0.0097)
    """
    options = RepairOptions(weights=weights, symmetrize=symmetrize, tol=tol, max_iter=max_iter, max_time=max_time)
    return Job.of(A, Structure("rank", rank), options, progress, absent).low_rank()


def factor_correlation(
    A: MatrixLike,
    n_factors: int,
    *,
    weights: MatrixLike | None = None,
    symmetrize: str | None = None,
    absent: str | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> FactorRepair:
    """A correlation matrix ``L L' + diag(1 - L L')``, with `n_factors` columns in L, that is near to A.

    It minimises ``||W o (X - A)||_F``. The problem is not convex, so the status is "stationary" unless the fit is
    exact. Unlike a matrix of low rank, the result is definite. The keywords are those of `low_rank_correlation`.

    Returns
    -------
    FactorRepair
        A `Repair` with `loadings`, n by `n_factors`, and `unique_variances`.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.factor_correlation([[1, 0.72, 0.63], [0.72, 1, 0.56], [0.63, 0.56, 1]], 1)
    >>> r.loadings.round(4).tolist()
    [[0.9], [0.8], [0.7]]
    """
    options = RepairOptions(weights=weights, symmetrize=symmetrize, tol=tol, max_iter=max_iter, max_time=max_time)
    return Job.of(A, Structure("n_factors", n_factors), options, progress, absent).factored()
