"""`nearest_psd`, `nearest_correlation` and `verify`: the keywords spelled out and documented."""

from dataclasses import replace
from typing import cast

from gramsmith._inputs import check_flag, with_absent
from gramsmith._progress import Report
from gramsmith._repair.problem.options import Constraints, RepairOptions
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.verification import Verification, recheck
from gramsmith._repair.result import Repair
from gramsmith._repair.run import repair
from gramsmith._repair.sparse.proof import DEFAULT_TOL, SparseCertificate, recheck_sparse
from gramsmith._repair.stacks.members import is_stack
from gramsmith._repair.stacks.run import recheck_stack, repair_stack
from gramsmith._repair.structured.statement import recheck_structured, refuse_others
from gramsmith._types import MatrixLike

_USUAL_TOL = float("1e-6")  # an object of its own, so that `verify` can tell it from a tol that was given


def _solved(A: MatrixLike, options: RepairOptions, progress: bool | Report, absent: str | None) -> Repair:
    """Types cannot tell a stack from a matrix, so the signatures name the usual result."""
    if is_stack(A):
        return cast(Repair, repair_stack(A, options, progress, absent))
    return repair(A, options, progress, absent, True)


def nearest_psd(
    A: MatrixLike,
    *,
    weights: MatrixLike | None = None,
    fixed: MatrixLike | None = None,
    lower: MatrixLike | None = None,
    upper: MatrixLike | None = None,
    constraints: Constraints | None = None,
    keep_diagonal: bool = False,
    standardize: bool = False,
    min_eigenvalue: float | None = None,
    decimals: int | None = None,
    symmetrize: str | None = None,
    absent: str | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> Repair:
    """The positive semidefinite X that minimises ``||W o (X - A)||_F`` under the constraints, with a proof.

    Where unknown entries leave many minimisers, the answer is the one of largest determinant.

    Parameters
    ----------
    A : (n, n) array, masked array, table, sparse matrix or result
        NaN and a masked entry are unknown. Zero is a value. An (m, n, n) array, a list of matrices and the table from
        pandas' ``rolling().corr()`` are stacks, whose members are repaired each on its own.
    weights : (n, n) or (n,), optional
        They multiply the difference. A vector w means ``W_ij = w_i w_j``. Weight zero makes an entry unknown.
    fixed : (n, n) boolean mask, optional
        Entries to keep exactly. Marking one of a pair fixes both.
    lower, upper : number or (n, n), optional
        A number bounds every off-diagonal entry. In a matrix, NaN means no bound.
    constraints : sequence of (M, b), optional
        Each means ``sum(M * X) == b``, with M dense or sparse.
    keep_diagonal : bool
        Fix the diagonal.
    standardize : bool
        Measure the distance on the correlation scale, as covariances with unlike variances need. The row of a zero
        variance is kept at zero.
    min_eigenvalue : float, optional
        A floor on the eigenvalues. By default there is just enough margin for Cholesky factorisation and for SciPy's
        ``multivariate_normal``; 0 asks for the closed cone.
    decimals : int, optional
        Round to so many decimal places, in such a way that the rounded matrix is itself valid. It is near, but not
        proved to be the nearest with so many places.
    symmetrize : {None, "mean", "upper", "lower", "max"}
        What to do with an asymmetric A, which is otherwise an error.
    absent : {None, "unknown", "zero"}
        What the entries are that a sparse A does not store. By default they are unknown, with a `DataWarning`.
    solver : {"auto", "newton", "admm", "interior_point", "interior_point_dual", "interior_point_primal"}
        It changes the speed, not the answer.
    tol : float
        "optimal" means ``distance - lower_bound <= tol * max(||W o A||, ||W o X||)``.
    max_iter, max_time : optional
        Limits on iterations and seconds. The best matrix so far is returned, with a `ConvergenceWarning`.
    progress : bool or function
        Draw progress on a terminal, or call ``progress(stage, done, total, detail)``.

    Returns
    -------
    Repair
        With `matrix`, `status`, `distance`, `lower_bound`, `certificate` and `changes()`. A stack gives a
        `RepairStack`.

    Raises
    ------
    InputError
        If an argument cannot be used, or the problem does not fit in memory.
    InfeasibleError
        If no valid matrix meets the constraints. It names the entries in conflict.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.nearest_psd([[1.0, 2.0], [2.0, 1.0]])
    >>> r.status, round(r.distance, 6)
    ('optimal', 1.0)
    >>> r.matrix.round(6).tolist()
    [[1.5, 1.5], [1.5, 1.5]]
    """
    options = RepairOptions(
        weights=weights, fixed=fixed, lower=lower, upper=upper, constraints=constraints, keep_diagonal=keep_diagonal,
        standardize=standardize, min_eigenvalue=min_eigenvalue, decimals=decimals, symmetrize=symmetrize,
        solver=solver, tol=tol, max_iter=max_iter, max_time=max_time,
    )  # fmt: skip
    return _solved(A, options, progress, absent)


def nearest_correlation(
    A: MatrixLike,
    *,
    weights: MatrixLike | None = None,
    fixed: MatrixLike | None = None,
    lower: MatrixLike | None = None,
    upper: MatrixLike | None = None,
    constraints: Constraints | None = None,
    keep_diagonal: bool = False,
    standardize: bool = False,
    min_eigenvalue: float | None = None,
    decimals: int | None = None,
    symmetrize: str | None = None,
    absent: str | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> Repair:
    """The nearest correlation matrix: `nearest_psd`, whose keywords it takes, with every diagonal entry held at 1.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.nearest_correlation([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    >>> r.matrix.round(4).tolist()
    [[1.0, 0.7607, 0.1573], [0.7607, 1.0, 0.7607], [0.1573, 0.7607, 1.0]]
    """
    options = RepairOptions(
        weights=weights, fixed=fixed, lower=lower, upper=upper, constraints=constraints, keep_diagonal=keep_diagonal,
        standardize=standardize, min_eigenvalue=min_eigenvalue, decimals=decimals, symmetrize=symmetrize,
        solver=solver, tol=tol, max_iter=max_iter, max_time=max_time, unit_diagonal=True,
    )  # fmt: skip
    return _solved(A, options, progress, absent)


def verify(
    A: MatrixLike,
    X: MatrixLike | None,
    certificate: Certificate | SparseCertificate | None,
    *,
    unit_diagonal: bool = False,
    weights: MatrixLike | None = None,
    fixed: MatrixLike | None = None,
    lower: MatrixLike | None = None,
    upper: MatrixLike | None = None,
    constraints: Constraints | None = None,
    keep_diagonal: bool = False,
    standardize: bool = False,
    min_eigenvalue: float | None = None,
    decimals: int | None = None,
    symmetrize: str | None = None,
    absent: str | None = None,
    max_condition: float | None = None,
    rank: int | None = None,
    keep_zeros: bool = False,
    tol: float = _USUAL_TOL,
    solver: object = None,
    max_iter: object = None,
    max_time: object = None,
    progress: object = None,
) -> Verification:
    """Recheck a repair from the problem and the certificate alone, at the cost of two Cholesky factorisations.

    Parameters
    ----------
    A
        The matrix that was repaired. A stack gives a `StackVerification`.
    X : (n, n) array or DataFrame, or None
        The answer to check. None checks the certificate of an `InfeasibleError` instead.
    certificate : Certificate or None
        ``result.certificate``. Without one, validity is still checked.
    unit_diagonal : bool
        True for a result of `nearest_correlation`.
    weights, fixed, lower, upper, constraints, keep_diagonal, standardize, min_eigenvalue, decimals, symmetrize, tol
        As they were given to `nearest_psd`.
    absent
        Likewise. Nothing is filled in, so there is no warning.
    max_condition, rank
        For a result of `conditioned_correlation` or `low_rank_correlation`, which takes two decompositions.
    keep_zeros : bool
        For a result of `nearest_sparse`, whose certificate implies it. `tol` is then that function's, unless given.
    solver, max_iter, max_time, progress
        Ignored, so that one dictionary of keywords serves both calls.

    Examples
    --------
    >>> import gramsmith as gs
    >>> A = [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    >>> r = gs.nearest_correlation(A)
    >>> bool(gs.verify(A, r.matrix, r.certificate, unit_diagonal=True))
    True
    >>> gs.verify(A, A, r.certificate, unit_diagonal=True).valid
    False
    """
    options = RepairOptions(
        weights=weights, fixed=fixed, lower=lower, upper=upper, constraints=constraints, keep_diagonal=keep_diagonal,
        standardize=standardize, min_eigenvalue=min_eigenvalue, decimals=decimals, symmetrize=symmetrize,
        tol=tol, unit_diagonal=unit_diagonal,
    )  # fmt: skip
    if check_flag(keep_zeros, "keep_zeros") or isinstance(certificate, SparseCertificate):
        caps = {"max_condition": max_condition, "rank": rank}
        refuse_others("keep_zeros", [*options.given(), *(name for name, cap in caps.items() if cap is not None)])
        return recheck_sparse(A, X, certificate, replace(options, tol=DEFAULT_TOL) if tol is _USUAL_TOL else options)
    A = with_absent(A, "unknown" if absent is None else absent)
    if max_condition is None and rank is None:
        return cast(Verification, (recheck_stack if is_stack(A) else recheck)(A, X, certificate, options))
    return recheck_structured(A, X, certificate, options, max_condition, rank)
