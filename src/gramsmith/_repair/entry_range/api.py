"""`entry_range`: how low and how high one entry can go."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import warn
from gramsmith._inputs import entry_name
from gramsmith._inputs.labels import position_of
from gramsmith._memory import require_memory
from gramsmith._progress import Report, reporter
from gramsmith._repair.entry_range.reduction import reduce
from gramsmith._repair.entry_range.statement import ADVICE, completions, is_in_equality
from gramsmith._repair.presolve.conflicts import explain
from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.options import Constraints, RepairOptions
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.proof.certificate import unscaled
from gramsmith._repair.proof.infeasible import Infeasible, raise_if_proven
from gramsmith._repair.solve import driver
from gramsmith._repair.solvers.interior_point import solver as interior_point
from gramsmith._types import Array, MatrixLike

INTERIOR_POINT_UP_TO = 6000  # the order of its linear system; first-order methods crawl on a linear objective
SPARE_ACCURACY = 0.01  # of `tol`: two more digits cost the interior-point method about one iteration
_NOISE_SHARE = 1 / 16  # of the worst case of round-off, about what does occur
_CLOSED_FORM_MATRICES, _SOLVER_MATRICES = 14, 36


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    error: float = 0.0  # how far either end may be from the truth; infinite if no valid matrix was found


def entry_range(
    A: MatrixLike,
    i: Hashable,
    j: Hashable,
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
) -> tuple[float, float]:
    """The least and the greatest value of entry (i, j) in a positive semidefinite matrix with A's other known entries.

    Every value between the two is possible. The entry's own value in A is ignored, and unknown entries take whatever
    values suit each end. If all other entries are known the answer costs one Cholesky factorisation; otherwise each
    end is a semidefinite program on the objects that have gaps.

    Parameters
    ----------
    A : (n, n) array, masked array, table, sparse matrix or result
        NaN, a masked entry and an entry that a sparse matrix does not store are unknown.
    i, j : label or int
        Labels of a DataFrame, or zero-based positions. If the labels are whole numbers, a number is a label.
        For ``i == j`` the high end is infinite, unless a constraint limits it.
    unit_diagonal : bool
        Hold the diagonal at 1, as in a correlation matrix.
    fixed : (n, n) boolean mask, optional
        Hold only these entries and the diagonal, and treat the others as unknown. By default all known ones are held.
    lower, upper, constraints, min_eigenvalue, symmetrize, max_iter, max_time, progress
        As in `nearest_psd`. The bounds apply to this entry too.
    tol : float
        The accuracy of each end, as a share of ``sqrt(A[i, i] * A[j, j])``.

    Returns
    -------
    (low, high) : floats
        With a `ConvergenceWarning` if the solver could not show that they are accurate to `tol`.

    Raises
    ------
    InputError
        If an argument cannot be used, or another diagonal entry is unknown and has no upper bound.
    InfeasibleError
        If no value of the entry gives a valid matrix. Its certificate is for `verify` with the held entries `fixed`.

    Examples
    --------
    >>> import gramsmith as gs
    >>> low, high = gs.entry_range([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]], 0, 2)
    >>> round(low, 6), round(high, 6)
    (0.62, 1.0)
    """
    options = RepairOptions(
        unit_diagonal=unit_diagonal, fixed=fixed, lower=lower, upper=upper, constraints=constraints,
        min_eigenvalue=min_eigenvalue, symmetrize=symmetrize, tol=tol, max_iter=max_iter, max_time=max_time,
    )  # fmt: skip
    return find_range(A, i, j, options, progress)[:2]


def find_range(
    A: MatrixLike, i: Hashable, j: Hashable, options: RepairOptions, progress: bool | Report
) -> tuple[float, float, bool]:
    """The two ends, and whether they are shown to be accurate."""
    control = options.control()
    values, labels = _inputs.as_symmetric(A, "A", options.symmetrize)
    n = len(values)
    _require_room(n, _CLOSED_FORM_MATRICES)
    row, column = position_of(i, "i", n, labels), position_of(j, "j", n, labels)
    problem = completions(values, labels, options, _inputs.round_off_of(A), (row, column))
    with reporter(progress) as control.report:
        try:
            found = _by_reduction(problem, row, column, control) or _by_solver(problem, row, column, control)
        except Infeasible as finding:
            raise explain(problem, finding.certificate, control, driver.solve, ADVICE) from None

    size = float(np.sqrt(problem.magnitudes[row]) * np.sqrt(problem.magnitudes[column]))
    if not (is_accurate := found.error <= control.tol * size):
        quality = f"may be off by {found.error:.2g}" if np.isfinite(found.error) else "comes from no valid matrix"
        control.warn_unfinished(f"the range of {entry_name(row, column, labels)} {quality}.", "Try a larger tol.")
    return *_tidied(found, problem, row, column, SPARE_ACCURACY * control.tol * size), bool(is_accurate)


def _by_reduction(problem: Problem, i: int, j: int, control: Control) -> _Range | None:
    """The range from the reduced problem, or None if that is in doubt. Raises `Infeasible`."""
    if (problem.box.lower > problem.box.upper).any():
        return None
    scaling = Scaling.by_diagonal(problem)
    reduction = reduce(scaling.problem, i, j)
    if reduction is None or len(reduction.kept) == problem.n > 2:
        return None
    m, (a, b) = len(reduction.kept), np.searchsorted(reduction.kept, [i, j]).tolist()
    caps = reduction.box.upper.diagonal()
    target = np.diag(np.where(np.isfinite(caps) & (caps > 0), caps, 1.0))
    small = Problem(target, np.ones((m, m)), reduction.box, reduction.equalities, 0.0, np.ones(m))
    try:
        found = _closed_form(small, a, b, reduction.noise) or _by_solver(small, a, b, control)
    except Infeasible as finding:
        raise_if_proven(problem, unscaled(reduction.lifted(scaling.problem, finding.certificate), scaling))
        return None
    if np.isinf(found.error) and not control.limit_reached:
        return None
    size = np.sqrt(problem.magnitudes[i]) * np.sqrt(problem.magnitudes[j])
    if (doubt := _NOISE_SHARE * reduction.noise[[a, b]].max()) > control.tol:
        warn(
            f"The other entries are so nearly singular that their round-off can move the range of "
            f"{entry_name(i, j, problem.labels)} by {doubt * size:.1g} or more."
        )
    origin = reduction.shift[a, b] * size + problem.floor * (i == j)
    return _Range(origin + size * found.low, origin + size * found.high, size * found.error)


def _closed_form(problem: Problem, i: int, j: int, noise: Array) -> _Range | None:
    """The range in a problem on no other object, unless it is empty."""
    (lower, upper), caps = problem.box.dense(), problem.box.diagonal()[1]
    if problem.n > len({i, j}) or problem.equalities is not None or (caps < 0).any():
        return None
    if i == j:
        return _Range(max(lower[i, i], 0.0), upper[i, i])
    reach = np.sqrt(caps[i] * caps[j])
    if abs(np.clip(0.0, lower[i, j], upper[i, j])) > np.sqrt((caps + noise).prod()):
        return None
    return _Range(*np.clip([-reach, reach], lower[i, j], upper[i, j]))


def _by_solver(problem: Problem, i: int, j: int, control: Control) -> _Range:
    """Each end is the entry of the valid matrix that comes nearest to a value out of reach. Raises `Infeasible`."""
    face = presolve(problem, thorough=True)
    _require_room(problem.n, _SOLVER_MATRICES)
    size = float(np.sqrt(problem.magnitudes[i]) * np.sqrt(problem.magnitudes[j]))
    weights = np.zeros((problem.n, problem.n))
    weights[i, j] = weights[j, i] = 1
    ends, error, copies = [], 0.0, np.sqrt(weights.sum())
    for side in (-1, 1):
        if side == 1 and i == j and not is_in_equality(problem, i):
            ends.append(problem.box.diagonal()[1][i])
            continue
        far = 2 * problem.box.diagonal()[1][i] if side == 1 and i == j else side * size * (1 if i == j else 2)
        one_sided = replace(problem, target=weights * far, weights=weights, row_weights=None)
        is_small = interior_point.system_size(one_sided) <= INTERIOR_POINT_UP_TO
        limits = replace(control, tol=control.tol * (SPARE_ACCURACY if is_small else 1 / 2) * size / abs(far or size))
        solution = driver.solve(one_sided, limits, "interior_point" if is_small else "admm", face=face, centre=False)
        control.n_iter, verdict = limits.n_iter, solution.verdict
        ends.append(solution.matrix[i, j])
        error = max(error, (verdict.distance - verdict.lower_bound) / copies if verdict.valid else np.inf)
    return _Range(ends[0], ends[1], error)


def _tidied(found: _Range, problem: Problem, i: int, j: int, slight: float) -> tuple[float, float]:
    """The ends in order and inside the limits that are known exactly, on which an end that is nearly there is put."""
    least, most = (side[0, j] for side in problem.box.dense(slice(i, i + 1)))
    if i == j:
        least = max(least, problem.floor)
    else:
        reach = np.sqrt(np.maximum(problem.box.diagonal()[1][[i, j]] - problem.floor, 0)).prod()
        least, most = np.clip([-reach, reach], least, most)
    ends = sorted(
        least if end <= least + slight else most if end >= most - slight else end for end in (found.low, found.high)
    )
    return float(ends[0]) + 0.0, float(ends[1]) + 0.0


def _require_room(n: int, matrices: int) -> None:
    require_memory(8.0 * n * n * matrices, f"The range in a {n:,} by {n:,} matrix", "Leave out some objects.")
