"""`variance_range`: how far the unknown entries can move a portfolio's risk."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InputError
from gramsmith._inputs.labels import position_of
from gramsmith._memory import require_memory
from gramsmith._progress import Report, reporter
from gramsmith._repair.entry_range.statement import ADVICE, completions
from gramsmith._repair.presolve.conflicts import explain
from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.problem.definition import Box
from gramsmith._repair.problem.options import Constraints, RepairOptions
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.record import Terms
from gramsmith._repair.solve import driver
from gramsmith._repair.variance_range.proof import Extreme
from gramsmith._repair.variance_range.result import Ranged, VarianceRange
from gramsmith._repair.variance_range.search import find_end
from gramsmith._results import Status
from gramsmith._types import Array, Labels, MatrixLike

_MATRICES = 60
_MOST_DECADES = 140


def variance_range(
    A: MatrixLike,
    exposures: MatrixLike | Mapping[Any, float],
    *,
    unit_diagonal: bool = False,
    fixed: MatrixLike | None = None,
    lower: MatrixLike | None = None,
    upper: MatrixLike | None = None,
    constraints: Constraints | None = None,
    min_eigenvalue: float | None = None,
    symmetrize: str | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> VarianceRange:
    """The least and the greatest ``e' X e`` over the positive semidefinite X that keep A's known entries, with proofs.

    Parameters
    ----------
    A : (n, n) array, masked array, table, sparse matrix or result
        Covariances, or correlations. NaN, a masked entry and an entry that a sparse matrix does not store are unknown.
    exposures : (n,) array, Series or mapping
        The vector e. With correlations, each is a position's own standard deviation, negative if it is short. A Series
        is aligned by label. A mapping may leave out the objects that have no exposure.
    unit_diagonal, fixed, lower, upper, constraints, min_eigenvalue, symmetrize, max_iter, max_time, progress
        As in `entry_range`.
    tol : float
        The accuracy of each end, as a share of the variance without diversification, ``(|e| @ sqrt(diag(A)))**2``.

    Returns
    -------
    VarianceRange
        It unpacks as ``low, high``. Each is a float, with the `matrix` that attains it, a `bound` that no valid matrix
        reaches, and the `certificate` of that. A `ConvergenceWarning` says if an end and its bound are too far apart.

    Raises
    ------
    InputError
        If an argument cannot be used, or a diagonal entry is unknown and has no upper bound.
    InfeasibleError
        If A has no valid completion.

    Examples
    --------
    >>> import gramsmith as gs
    >>> A = [[1, 0.9, None], [0.9, 1, 0.9], [None, 0.9, 1]]
    >>> low, high = gs.variance_range(A, [1, 1, 1])
    >>> round(low, 4), round(high, 4), low.matrix[0, 2].round(4).item()
    (7.84, 8.6, 0.62)
    """
    options = RepairOptions(
        unit_diagonal=unit_diagonal, fixed=fixed, lower=lower, upper=upper, constraints=constraints,
        min_eigenvalue=min_eigenvalue, symmetrize=symmetrize, tol=tol, max_iter=max_iter, max_time=max_time,
    )  # fmt: skip
    return find_variance_range(A, exposures, options, progress)


def find_variance_range(
    A: MatrixLike, exposures: MatrixLike | Mapping[Any, float], options: RepairOptions, progress: bool | Report
) -> VarianceRange:
    control = options.control()
    values, labels = _inputs.as_symmetric(A, "A", options.symmetrize)
    n = len(values)
    require_memory(8.0 * n * n * _MATRICES, f"The range in a {n:,} by {n:,} matrix", "Leave out some objects.")
    e = _exposures(exposures, n, labels)
    problem = completions(values, labels, options, _inputs.round_off_of(A))
    problem = replace(problem, box=Box(*problem.box.dense()))
    if abs(np.log10(np.abs(e).max())) * 2 + abs(np.log10(problem.magnitudes.max())) > _MOST_DECADES:
        raise InputError("The exposures and the variances would overflow or underflow. Rescale them to be nearer 1.")
    extremes = [Extreme(problem, e, side, control.tol) for side in (-1, 1)]
    with reporter(progress) as control.report:
        try:
            face = presolve(problem)
            ends = [find_end(extreme, face, control) for extreme in extremes]
        except Infeasible as finding:
            raise explain(problem, finding.certificate, control, driver.solve, ADVICE) from None
    # A matrix that was found for one end serves the other too, which keeps the two in order.
    for k, other in enumerate([end.values for end in ends[::-1]]):
        ends[k] = ends[k] if other is None else extremes[k].with_matrix(ends[k], other)
    status = Status.OPTIMAL
    if not all(map(extremes[0].is_settled, ends)):
        error = max(end.error for end in ends)
        outcome = f"an end may be off by {error:.2g} in variance." if np.isfinite(error) else "an end was not found."
        status = control.warn_unfinished(outcome, "Try a larger tol.")
    original = np.where(problem.box.lower == problem.box.upper, problem.box.lower, np.nan)
    details = Ranged(original, labels, e, options.settings(), ends, Terms.of(problem))
    return VarianceRange(status, control.n_iter, details)


def _exposures(exposures: MatrixLike | Mapping[Any, float], n: int, labels: Labels) -> Array:
    if isinstance(exposures, Mapping):
        e = np.zeros(n)
        for key, value in exposures.items():
            e[position_of(key, "A name in exposures", n, labels)] += _inputs.check_number(value, f"Exposure {key!r}")
    else:
        table = _inputs.unwrapped(exposures)
        table = table.squeeze(axis=int(table.shape[1] == 1)) if _inputs.is_frame(table) else table
        e = _inputs.as_real(table, "exposures")
        e = e.ravel() if e.ndim == 2 and 1 in e.shape else e
        if e.ndim == 1:
            e = _inputs.aligned(e, _inputs.axes_of(table)[0], labels, "The labels of exposures")
        if e.shape != (n,):
            raise InputError(f"exposures has shape {e.shape}, and the matrix has {n} rows. Give one number for each.")
    if (bad := ~np.isfinite(e)).any():
        name = _inputs.label_of(int(np.argmax(bad)), labels)
        raise InputError(f"The exposure of {name!r} is {e[bad][0]}. Give a number, or 0 for none.")
    if not e.any():
        raise InputError("Every exposure is 0, so the variance is 0 whatever the matrix. Give the portfolio's.")
    return e
