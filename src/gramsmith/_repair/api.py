"""`nearest_psd` and `nearest_correlation`."""

from typing import Any

import numpy as np

from gramsmith._errors import ConvergenceWarning, warn
from gramsmith._inputs import check_choice, check_integer, check_number
from gramsmith._memory import require_memory
from gramsmith._progress import Report, reporter
from gramsmith._repair.presolve.conflicts import explain
from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.problem.statement import Statement, state_problem
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.proof.verification import clears_floor
from gramsmith._repair.result import Repair
from gramsmith._repair.solve import driver
from gramsmith._repair.solve.candidates import Solution
from gramsmith._repair.solve.rounding import rounded_solution
from gramsmith._repair.solvers.base import Control
from gramsmith._repair.solvers.choice import SOLVERS

# Peak memory in n by n matrices, from benchmarks/repair.py.
_PLAIN_MATRICES, _GENERAL_MATRICES = 10, 40


def nearest_psd(
    A: Any,
    *,
    weights: Any = None,
    fixed: Any = None,
    lower: Any = None,
    upper: Any = None,
    constraints: Any = None,
    keep_diagonal: bool = False,
    standardize: bool = False,
    min_eigenvalue: float | None = None,
    decimals: int | None = None,
    symmetrize: str | None = None,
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
    A : (n, n) array, masked array, DataFrame or sparse matrix
        NaN, a masked entry and an entry that a sparse matrix does not store are unknown. Zero is a value.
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
        Measure the distance on the correlation scale, as covariances with unlike variances need.
    min_eigenvalue : float, optional
        A floor on the eigenvalues. By default there is just enough margin for ``numpy.linalg.cholesky``; 0 asks for
        the closed cone.
    decimals : int, optional
        Round to so many decimal places, in such a way that the rounded matrix is itself valid.
    symmetrize : {"mean", "upper", "lower", "max"}, optional
        What to do with an asymmetric A, which is otherwise an error.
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
        With `matrix`, `status`, `distance`, `lower_bound`, `certificate` and `changes()`.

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
    return _repair(unit_diagonal=False, **locals())


def nearest_correlation(
    A: Any,
    *,
    weights: Any = None,
    fixed: Any = None,
    lower: Any = None,
    upper: Any = None,
    constraints: Any = None,
    keep_diagonal: bool = False,
    standardize: bool = False,
    min_eigenvalue: float | None = None,
    decimals: int | None = None,
    symmetrize: str | None = None,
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
    return _repair(unit_diagonal=True, **locals())


def _repair(
    A: Any, *, solver: str, tol: float, max_iter: int | None, max_time: float | None, progress: Any, **keywords: Any
) -> Repair:
    check_choice(solver, "solver", SOLVERS)
    control = Control(
        check_number(tol, "tol", minimum=0, strict=True),
        None if max_iter is None else check_integer(max_iter, "max_iter", minimum=1),
        None if max_time is None else check_number(max_time, "max_time", minimum=0),
    )
    plain = all(keywords[name] is None for name in ("fixed", "lower", "upper", "constraints"))
    _require_room(A, plain and np.ndim(keywords["weights"]) < 2 if hasattr(keywords["weights"], "shape") else plain)
    statement = state_problem(A, **keywords)
    if statement.problem.row_weights is None:
        _require_room(statement.original, False)
    with reporter(progress) as control.report:
        solution = _solve(statement, control, solver)

    verdict = solution.verdict
    status = "optimal" if verdict.optimal else control.limit_reached or "stalled"
    if status != "optimal":
        remedy = "Try a larger tol or another solver." if status == "stalled" else f"Raise {status}."
        quality = "valid, but not shown to be the nearest" if verdict.valid else "NOT valid"
        warn(
            f'The solve ended "{status}", and the matrix is {quality}. {verdict.reasons[0]} {remedy}',
            ConvergenceWarning,
        )
    singular = not (verdict._definite or (statement.problem.floor > 0 and clears_floor(solution.matrix, 0.0)))
    given = {name: value.item() if isinstance(value, np.generic) else value for name, value in keywords.items()}
    settings = {name: value for name, value in given.items() if isinstance(value, bool | int | float | str | None)}
    settings |= {"solver": solver, "tol": control.tol, "max_iter": control.max_iter, "max_time": control.max_time}
    return Repair(
        status, verdict.valid, solution.centred, singular, verdict.distance, verdict.lower_bound, solution.certificate,
        solution.solver, control.n_iter, solution.matrix, statement.original, statement.problem.labels, settings,
    )  # fmt: skip


def _solve(statement: Statement, control: Control, solver: str) -> Solution:
    problem = statement.problem
    try:
        face = presolve(problem)

        def solve(lift: float, start: Solution | None = None) -> Solution:
            return driver.solve(problem, control, solver, statement.wants_definite, face=face, lift=lift, start=start)

        return solve(0.0) if statement.decimals is None else rounded_solution(statement, control, solve)
    except Infeasible as proof:
        raise explain(problem, proof.certificate, control) from None


def _require_room(A: Any, plain: bool) -> None:
    shape: tuple[int, ...] = getattr(A, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        require_memory(
            8.0 * shape[0] ** 2 * (_PLAIN_MATRICES if plain else _GENERAL_MATRICES),
            f"Repairing a {shape[0]:,} by {shape[0]:,} matrix",
            'Use a larger machine, or complete(method="low_rank"), which never builds the whole matrix.',
        )
