"""The tie-break by Newton's method: the completion of largest determinant, for small or sparsely known problems.

With the known entries fixed, the answer is the feasible X for which X S = mu I, where S is zero on the unknown entries
that no bound holds. So this is the interior-point method without an objective, and with mu held still at the end.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Problem, round_off
from gramsmith._repair.solvers.interior_point.cones import Breakdown, SemidefinitePair
from gramsmith._repair.solvers.interior_point.newton import Newton, Point, centred
from gramsmith._repair.solvers.interior_point.rows import count_entries
from gramsmith._repair.solvers.interior_point.systems import System, build_system, sandwich, system_sizes
from gramsmith._types import Array

_STAGE = "tie-break"
_ACCURACY = 3e-8  # of an entry, on the correlation scale
# Known entries that allow only singular completions are approached from inside, until this share of the first residual
# is left, and the rest is extrapolated. Round-off grows on the way, so the first stop that is semidefinite is taken.
_STOPS = (1e-8, 1e-10, 1e-12)
_NOISY = 1e-4  # steps this short converge, unless they are round-off
_WELL_INSIDE = 1e-4  # with no eigenvalue below this, on the correlation scale, Z is a better start than its diagonal
_MOST_STEPS = 60
_PATIENCE = 8  # centring steps without progress
_FAR = 1e-2  # from further off, damped steps need not get shorter
_STUCK = 0.05  # past the first stop, a step this short has met the round-off in the known entries
_ROUNDS_OF_BOUNDS = 3


def system_size(problem: Problem) -> int:
    """The largest order of dense linear system that `centre` may factorise."""
    n_unknown = 0 if problem.unknown is None else int(np.count_nonzero(np.triu(problem.unknown)))
    return system_sizes(problem, count_entries(problem)[0], n_unknown)["auto"]


def centre(problem: Problem, Z: Array, control: Control) -> tuple[Array, bool]:
    """Move the unknown entries of the feasible Z to maximise its determinant, and say whether that was achieved.

    On failure the result is Z. Where only singular completions exist it is extrapolated, and may need restoring.
    """
    unknown = problem.unknown
    if unknown is None or (problem.null_space is not None and problem.null_space.shape[1] == problem.n):
        return Z, True
    lower, upper = (np.where(unknown, side, Z) for side in problem.box.dense())
    equalities = problem.equalities and replace(problem.equalities, values=problem.equalities.apply(Z))
    if equalities is None and problem.null_space is None:
        np.fill_diagonal(lower, upper.diagonal())  # the determinant rises with each diagonal entry

    # Few bounds bind as a rule, and each costs a row and slows convergence, so they join once they are broken.
    is_held, sizes = ~unknown | np.eye(problem.n, dtype=bool), np.sqrt(np.outer(*[_diagonal(problem, Z)] * 2))
    for round_ in range(_ROUNDS_OF_BOUNDS + 1):
        is_held |= round_ == _ROUNDS_OF_BOUNDS
        held = Box(np.where(is_held, lower, -np.inf), np.where(is_held, upper, np.inf))
        completion = Problem(Z, np.broadcast_to(0.0, Z.shape), held, equalities, null_space=problem.null_space)
        if (X := _largest_determinant(completion, sizes, control)) is None:
            break
        excess = np.maximum(lower - X, X - upper) / sizes
        if not (excess > 0).any():
            return X, True
        is_held |= excess > -excess.max()  # bounds that are nearly broken are likely to be next
    return Z, False


def _diagonal(problem: Problem, Z: Array) -> Array:
    return np.asarray(np.maximum(Z.diagonal(), EPS * problem.magnitudes))


def _largest_determinant(completion: Problem, sizes: Array, control: Control) -> Array | None:
    """The answer, inside the box. None if round-off or the limits of `control` stop the method."""
    system, X = build_system(completion), None
    with suppress(Breakdown):
        for point, is_feasible in _starts(completion, system, sizes, control):
            X = completion.box.clip(_centre_from(point, is_feasible, system, sizes, control))
            if linalg.cholesky(X, shift=round_off(len(X)) * sizes.diagonal()) is not None:
                break
    return X


def _starts(completion: Problem, system: System, sizes: Array, control: Control) -> Iterator[tuple[Point, bool]]:
    """Definite matrices ever nearer to meeting the constraints, and whether each does."""
    rows = system.rows
    margins = sizes[rows.functionals.i, rows.functionals.j]
    pair = SemidefinitePair.central(np.sqrt(sizes.diagonal()), completion.null_space, 1.0)
    values, vectors = linalg.eigh(sandwich(pair.H.T, completion.target))
    if values[0] > _WELL_INSIDE and not len(rows.bounded):
        G, H = linalg.matmul(pair.G, vectors) * np.sqrt(values), linalg.matmul(pair.H, vectors) / np.sqrt(values)
        yield Point.central(rows, replace(pair, G=G, H=H), margins), True
        return
    point, left, stops = Point.central(rows, pair, margins), 1.0, list(_STOPS)
    for _ in range(_MOST_STEPS):
        if control.limit_reached:
            return
        step = Newton(point, system).predictor_corrector()
        length, dual_length = point.long_steps(step)
        if length < 1:
            length = min(length, 1 - stops[0] / 2 / left)
        point, left = point.moved(step, length, dual_length), left * (1 - length)
        control.step(_STAGE, left)
        if length < _STUCK and left < _STOPS[0] and left > stops[0]:
            return
        if left <= stops[0]:
            yield point, left == 0
            stops.pop(0)
            if left == 0 or not stops:
                return


def _centre_from(point: Point, is_feasible: bool, system: System, sizes: Array, control: Control) -> Array:
    """Centre with the residual held, unless it is only round-off, and then extrapolate to a residual of zero."""
    mu, feasibility, previous = float(np.mean(point.pair.scaled**2)), float(is_feasible), np.inf
    least, last_progress = np.inf, 0
    for count in range(_MOST_STEPS):
        if control.limit_reached or count > last_progress + _PATIENCE:
            break
        newton, bound_gap = Newton(point, system), linalg.inner(point.p, point.z)
        if len(point.p) and point.deviation(mu) < 1:
            moved = _towards_bounds(point, newton, mu, feasibility)
            error = float(np.abs((moved.X - point.X) / sizes).max())
        else:
            bound_mu = bound_gap / max(1, len(point.p))
            step = newton.centring_step(mu, bound_mu=bound_mu, feasibility=feasibility)
            moved, error = centred(point, step, mu, bound_mu, sizes)
        control.step(_STAGE, error)
        if bound_gap <= _ACCURACY * mu and (error <= _ACCURACY or previous <= error <= _NOISY):
            if is_feasible:
                return moved.X
            whole, held = (newton.step(mu, bound_mu=0.0, feasibility=share).X for share in (1.0, 0.0))
            rest = sandwich(point.pair.G, whole - held)
            return np.asarray(moved.X + (rest + rest.T) / 2)
        point, previous, left = moved, error, max(error, bound_gap / mu)
        if left < least or least > _FAR:
            least, last_progress = min(left, least), count
    raise Breakdown


def _towards_bounds(point: Point, newton: Newton, mu: float, feasibility: float) -> Point:
    """Keep the matrix's barrier at `mu`, and let that of the bounds fall as fast as Mehrotra's rule allows."""
    predictor = newton.step(mu, bound_mu=0.0, feasibility=feasibility)
    primal, dual = (min(1.0, length) for length in point.longest_steps(predictor))
    gap = linalg.inner(point.p, point.z)
    share = min(1.0, linalg.inner(point.p + primal * predictor.p, point.z + dual * predictor.z) / gap)
    step = newton.step(mu, bound_mu=share**2 * gap / len(point.p), predictor=predictor, feasibility=feasibility)
    return point.moved(step, *[min(point.long_steps(step))] * 2)
