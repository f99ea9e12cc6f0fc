"""The tie-break at any size: maximise det X with the known entries held.

`solve` tries this first, with the known entries at their targets, because real kernels with gaps usually have an
exact completion. Where there is none it ends quietly. `centre` moves a solution that another solver has found.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Problem, round_off
from gramsmith._repair.proof.certificate import forced_null_space, off_null_space
from gramsmith._repair.proof.infeasible import Infeasible, proves_infeasibility
from gramsmith._repair.proof.rays import certify_ray
from gramsmith._repair.solvers.admm.solver import suspected_rays
from gramsmith._repair.solvers.admm.splitting import Splitting
from gramsmith._repair.solvers.base import POLISH_UP_TO, Iterate
from gramsmith._repair.solvers.centring import row_sweeps, truncated_newton
from gramsmith._repair.solvers.centring.ties import has_ties, is_only_completion
from gramsmith._repair.solvers.refit import refit
from gramsmith._types import Array

_FIRST_PENALTY = 30.0  # the curvature of -logdet at an eigenvalue near 0.2, on the correlation scale
_PATIENCE = 60  # steps without halving the residual; small problems get ten times as many
_FIRST_FINISH = 16  # steps before a low-rank finish is tried; later tries are half as many again apart
_RARER_CHECKS = 100  # steps, after each run of which the tests of feasibility thin out
_REFIT_FROM = 1e-5  # the residual from which Gauss-Newton finishes a completion that is the only one
_RANK_GAP = 8.0  # the least ratio of neighbouring eigenvalues that suggests a rank


def solve(problem: Problem, control: Control) -> Iterator[Iterate]:
    assert problem.unknown is not None
    pinned = _pinned(problem, problem.box.clip(problem.target.copy()))
    try:
        face = presolve(pinned)
    except Infeasible:
        return
    start = None
    known = pinned.box.lower == pinned.box.upper
    if face is not None:
        pinned = replace(pinned, null_space=forced_null_space(pinned, face))
    elif problem.equalities is None and problem.n > POLISH_UP_TO // 5 and row_sweeps.is_affordable(known):
        start, centred = row_sweeps.complete_by_sweeps(pinned.target, known, control)
        if start is not None:
            yield from _from_definite(pinned, start, control, centred)
    if start is None:
        # The mean is a better first guess at a kernel's gaps than zero, which would cut its largest eigenvalue.
        off_diagonal = pinned.target[known & ~np.eye(problem.n, dtype=bool)]
        start = pinned.box.clip(np.full_like(pinned.target, off_diagonal.mean() if off_diagonal.size else 0.0))
        diagonal_of(start)[...] = np.where(known.diagonal(), start.diagonal(), pinned.magnitudes)
    if control.limit_reached:
        yield Iterate(np.zeros_like(start), matrix=start)
    else:
        yield from _maximise(pinned, start, control)


def centre(
    problem: Problem, Z: Array, null_space: Array | None, control: Control, max_steps: float = np.inf
) -> Iterator[Iterate]:
    """Move the unknown entries of a feasible Z, on the face that has this null space."""
    Z = off_null_space(Z, null_space)
    pinned = replace(_pinned(problem, Z, on_face=True), null_space=null_space)
    if null_space is None:
        yield from _from_definite(pinned, Z, control)
    # A gap of `tol` settles the known entries, and with them the face, only to about its square root.
    yield from _maximise(pinned, Z, control, np.sqrt(control.tol) / 5, max_steps)


def _pinned(problem: Problem, values: Array, *, on_face: bool = False) -> Problem:
    """The problem of feasibility alone, with every entry but the unknown ones fixed at `values`."""
    assert problem.unknown is not None
    lower, upper = (np.where(problem.unknown, side, values) for side in problem.box.dense())
    equalities = problem.equalities
    if on_face:  # the projection on the face has moved `values` a little, and they must stay feasible
        lower, upper = np.minimum(lower, values), np.maximum(upper, values)
        equalities = equalities and replace(equalities, values=equalities.apply(values))
    elif equalities is None:  # the determinant rises with each diagonal entry
        diagonal_of(lower)[...] = upper.diagonal()
    target = np.where(lower == upper, lower, 0.0)
    return Problem(target, np.broadcast_to(0.0, target.shape), Box(lower, upper), equalities)


def _accuracy(pinned: Problem, control: Control) -> float:
    return max(control.tol / 100 if pinned.n <= POLISH_UP_TO else 3 * control.tol, 1e-12)


def _from_definite(pinned: Problem, X: Array, control: Control, centred: bool = False) -> Iterator[Iterate]:
    """Finish by methods that know no constraints on unknown entries. Their answer stands if it happens to keep them."""
    lower, upper = pinned.box.dense()
    if pinned.equalities is not None or pinned.unknown is None or ((lower >= X) | (upper <= X))[pinned.unknown].any():
        return
    if not centred:
        X, centred = truncated_newton.centre(X, pinned.unknown, _accuracy(pinned, control), control)
    if (centred or control.limit_reached) and ((lower <= X) & (upper >= X)).all():
        yield Iterate(np.zeros_like(X), matrix=X, centred=centred)


def _maximise(
    pinned: Problem, start: Array, control: Control, face_error: float = 0.0, max_steps: float = np.inf
) -> Iterator[Iterate]:
    """`face_error` is the residual at which the iteration may level off because the face is inexact."""
    state = Splitting(pinned, start, None, _FIRST_PENALTY, mu=1.0)
    small, N = pinned.n <= POLISH_UP_TO, pinned.null_space
    accuracy = _accuracy(pinned, control)
    unique = pinned.unknown is None or (N is not None and not has_ties(pinned.unknown, N))
    least, least_at, next_finish = np.inf, 0, _FIRST_FINISH
    low_rank, feasible, converged = None, False, False
    while True:
        state.step()
        residual = state.residual_norm / linalg.norm(state.X) if state.X.any() else 0.0
        if residual < least / 2:
            least, least_at = residual, state.steps
        idle = state.steps - least_at
        going = control.step("Tie-break", residual) and idle <= _PATIENCE * (10 if small else 1) and residual > 1e-14
        going, interval = going and state.steps < max_steps, 2 * (1 + state.steps // _RARER_CHECKS)
        # On a face Y is never quite semidefinite, and a residual well below the spectrum must stand for that.
        if N is not None:
            feasible |= state.residual_norm * (1 if face_error else 100) < state.spectrum().min(initial=np.inf)
        elif not feasible and state.steps % interval == 0 and linalg.cholesky(Y := _in_double(state)) is not None:
            feasible = True
            yield from _from_definite(pinned, Y, control)
            going = going and not control.limit_reached
        if not feasible and state.steps % (2 * interval) == 0 and _is_infeasible(state):
            return
        if not (feasible or face_error) and (state.steps >= next_finish or not going):
            next_finish += next_finish // 2
            low_rank = _low_rank_finish(state) or low_rank
            if low_rank is not None and low_rank.centred:
                yield low_rank
                low_rank = None
        # Near a singular answer the penalty is so high that every step is short, however far the centre is.
        error = max(residual, _stationarity(state) / 10) if feasible else np.inf
        levelled = error <= face_error and idle > _PATIENCE // 3
        converged = bool(error <= accuracy or levelled or (unique and residual <= _REFIT_FROM))
        if converged or not going:
            break
    if low_rank is not None and not feasible:
        yield low_rank
    yield _last_iterate(state, converged, control)


def _in_double(state: Splitting) -> Array:
    """Y, with the bounds that it touches as they were before single precision rounded them."""
    if state.Y.dtype == np.float64:
        return state.Y.copy()
    Y = state.Y.astype(np.float64)
    box = state.problem.box
    for bound, rounded in zip(box.dense(), box.astype(state.Y.dtype).dense(), strict=True):
        np.copyto(Y, bound, where=rounded == state.Y)
    return Y


def _last_iterate(state: Splitting, centred: bool, control: Control) -> Iterate:
    pinned, Y = state.problem, _in_double(state)
    if linalg.cholesky(Y, shift=-round_off(pinned.n) * Y.diagonal()) is not None:
        return Iterate(np.zeros_like(Y), matrix=Y, centred=centred)
    F = state.factor(state.spectrum())
    if not control.limit_reached:
        F, _ = refit(F, pinned.box, equalities=pinned.equalities, near=Y, null_space=pinned.null_space)
    return Iterate(np.zeros_like(Y), factor=F, centred=centred)


def _stationarity(state: Splitting) -> float:
    """How far the dual's error, rho (Y - X), could still move X at its typical curvature, relative to its size."""
    return float(state.rho * state.residual_norm * np.median(state.spectrum()) ** 2 / linalg.norm(state.X))


def _is_infeasible(state: Splitting) -> bool:
    proofs = (certify_ray(state.problem, ray.slack, ray.multipliers) for ray in suspected_rays(state))
    return any(proves_infeasibility(state.problem, proof) for proof in proofs)


def _low_rank_finish(state: Splitting) -> Iterate | None:
    """Where every completion is singular the iteration crawls, but its spectrum soon shows the rank."""
    pinned, spectrum = state.problem, state.spectrum()
    known = pinned.box.lower == pinned.box.upper
    ranks = np.arange(len(spectrum) - 1, 0, -1)
    determined = ranks * (pinned.n - (ranks - 1) / 2) < (np.count_nonzero(known) + pinned.n) / 2
    gaps = spectrum[1:] / spectrum[:-1] * determined
    for cut in np.argsort(gaps)[::-1][:2] + 1:
        if gaps[cut - 1] < _RANK_GAP:
            break
        start = state.factor(np.where(np.arange(len(spectrum)) < cut, 0.0, spectrum))
        F, violation = refit(start, pinned.box, equalities=pinned.equalities)
        if violation <= 1e-7 * linalg.norm(F) ** 2 / np.sqrt(pinned.n):  # the noise of data that was once float32
            stress = state.slack().astype(np.float64)
            return Iterate(
                np.zeros_like(stress), factor=F, centred=is_only_completion(known, F, stress, pinned.null_space)
            )
    return None
