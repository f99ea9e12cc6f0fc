"""`stress`: the keywords spelled out and documented."""

from collections.abc import Hashable, Mapping
from typing import Any, overload

from gramsmith._errors import InputError
from gramsmith._inputs import with_absent
from gramsmith._progress import Report
from gramsmith._repair.problem.options import Constraints, RepairOptions
from gramsmith._repair.stress.result import Scenarios, Stress
from gramsmith._repair.stress.run import stress_each, stress_one
from gramsmith._repair.stress.scenario import Scenario
from gramsmith._types import MatrixLike


@overload
def stress(C: MatrixLike, scenario: Scenario, **keywords: Any) -> Stress: ...
@overload
def stress(C: MatrixLike, *, scenarios: Mapping[Any, Scenario], **keywords: Any) -> Scenarios: ...
def stress(  # type: ignore[misc]
    C: MatrixLike,
    scenario: Scenario | None = None,
    *,
    scenarios: Mapping[Hashable, Scenario] | None = None,
    units: str | None = None,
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
) -> Stress | Scenarios:
    """Set some entries of a correlation or covariance matrix, and move the others as little as validity allows.

    The answer is that of `nearest_correlation`, or of `nearest_psd` with the variances kept, on the matrix with the
    scenario's values put in and `fixed`.

    Parameters
    ----------
    C : (n, n) array, table or result
        It may be invalid or have gaps. Its diagonal is always kept.
    scenario : mapping
        A key is two labels, or positions. Either may be a tuple of them, which makes the key a block, without its
        diagonal. A value is a number, or a table of the block's shape. A key that lies inside another prevails.
    scenarios : mapping from name to scenario
        In place of `scenario`. An impossible one then gives a warning, and the others are still solved.
    units : {None, "correlation", "covariance"}
        What the values are, if C is a covariance matrix. By default they are covariances, unless some could only be
        correlations, and a warning says which was taken.
    weights, fixed, lower, upper, constraints, keep_diagonal, standardize, min_eigenvalue, decimals, symmetrize, absent
        As in `nearest_correlation`. `fixed` marks further entries to keep as they are in C.
    solver, tol, max_iter, max_time, progress
        Likewise. The limits are for each scenario.

    Returns
    -------
    Stress, or Scenarios
        A `Repair` whose `changes()` tell what was asked for from what followed; or a mapping from each name to its
        result, with `summary()`.

    Raises
    ------
    InputError
        If an argument cannot be used. For an unknown label it suggests the nearest.
    InfeasibleError
        If no valid matrix holds `scenario`. Its `conflicts` are the entries at fault, and its `ranges` say how far
        each of their keys could go.

    Examples
    --------
    >>> import gramsmith as gs
    >>> r = gs.stress([[1, 0.2, 0], [0.2, 1, 0.3], [0, 0.3, 1]], {(0, 1): 0.9, (1, 2): 0.9})
    >>> r.changes().round(4)
       row  column  before  after  change     cause
    0    0       1     0.2   0.90    0.70     asked
    1    1       2     0.3   0.90    0.60     asked
    2    0       2     0.0   0.62    0.62  followed
    """
    options = RepairOptions(
        weights=weights, fixed=fixed, lower=lower, upper=upper, constraints=constraints, keep_diagonal=keep_diagonal,
        standardize=standardize, min_eigenvalue=min_eigenvalue, decimals=decimals, symmetrize=symmetrize,
        solver=solver, tol=tol, max_iter=max_iter, max_time=max_time,
    )  # fmt: skip
    if scenario is not None and scenarios is None:
        return stress_one(with_absent(C, absent, "C"), scenario, options, units, progress)
    if scenarios is not None and scenario is None:
        return stress_each(with_absent(C, absent, "C"), scenarios, options, units, progress)
    raise InputError('Give either one scenario, as in stress(C, {("a", "b"): 0.9}), or scenarios={name: scenario}.')
