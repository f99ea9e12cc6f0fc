"""Which method finds an end."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from gramsmith._numerics import linalg
from gramsmith._repair.entry_range.api import INTERIOR_POINT_UP_TO, SPARE_ACCURACY
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Equalities, Problem
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.solve import driver
from gramsmith._repair.solvers.interior_point.solver import system_size
from gramsmith._repair.variance_range.proof import End, Extreme
from gramsmith._repair.variance_range.splitting import improvements

_SMALL_SYSTEM, _FEW_OBJECTS = 500, 60  # up to both, the interior-point method is the quicker
_STEPS_BEFORE_RESCUE = 1500


def find_end(extreme: Extreme, face: Certificate | None, control: Control) -> End:
    """The best that was found. `face` is presolve's. Raises `Infeasible`."""
    problem, end = extreme.problem, extreme.nothing()
    if np.array_equal(problem.box.lower, problem.box.upper):
        end = extreme.with_plain_proofs(_with_any_matrix(extreme, end, face, control))
    size = system_size(replace(extreme.tied, weights=np.zeros((problem.n, problem.n))))
    if face is None and not extreme.is_settled(end) and (size > _SMALL_SYSTEM or problem.n > _FEW_OBJECTS):
        limits = control
        if size <= INTERIOR_POINT_UP_TO:
            limits = replace(control, max_iter=min(control.max_iter or 2**62, control.n_iter + _STEPS_BEFORE_RESCUE))
        for better in improvements(extreme, end, limits):
            if better is None:
                _with_any_matrix(extreme, end, face, replace(control))
            elif extreme.is_settled(end := better):
                break
        control.n_iter = limits.n_iter
    if not extreme.is_settled(end) and (end.values is None or not control.limit_reached):
        with suppress(Infeasible):  # which is then proved of the user's own problem
            end = _by_repair(extreme, end, face, control, is_small=size <= INTERIOR_POINT_UP_TO)
    if end.values is None:
        end = _with_any_matrix(extreme, end, face, control)
    return end if extreme.is_settled(end) else extreme.with_plain_proofs(end)


def _with_any_matrix(extreme: Extreme, end: End, face: Certificate | None, control: Control) -> End:
    return extreme.with_matrix(end, driver.solve(extreme.problem, control, face=face, centre=False).matrix)


def _by_repair(extreme: Extreme, end: End, face: Certificate | None, control: Control, *, is_small: bool) -> End:
    """One more object has the variance 1 + e'Xe / scale, and is repaired towards a value out of its reach."""
    problem, tied, n = extreme.problem, extreme.tied.equalities, extreme.problem.n
    assert tied is not None
    # In the units of a typical variance, so that the new object is like the others.
    unit, entries = float(np.median(problem.magnitudes)), tied.operator.tocoo()
    share = np.append(np.ones(len(tied) - 1), unit / extreme.scale)
    rows, columns = np.append(entries.row, len(tied) - 1), np.append(entries.col + entries.col // n, n * n + 2 * n)
    operator = sparse.csr_array((np.append(entries.data * share[entries.row], -1.0), (rows, columns)))
    equalities = Equalities(operator, np.append(tied.values[:-1], -unit - problem.floor), n + 1)
    lower, upper = (np.pad(side, (0, 1)) for side in problem.box.dense())
    target, weights = np.zeros((n + 1, n + 1)), np.zeros((n + 1, n + 1))
    lower[n, n], upper[n, n], weights[n, n] = -np.inf, np.inf, 1
    target[n, n] = problem.floor + unit * (2.5 if extreme.side > 0 else 0.5)
    larger = Problem(target, weights, Box(lower, upper), equalities, problem.floor)
    padded = face and Certificate(np.pad(face.dual, (0, 1)), np.append(face.multipliers, 0.0))
    limits = replace(control, tol=control.tol * (SPARE_ACCURACY if is_small else 1 / 8) * unit / target[n, n])
    found = driver.solve(larger, limits, "interior_point" if is_small else "admm", face=padded, centre=False)
    control.n_iter, dual = limits.n_iter, found.certificate
    end = extreme.with_matrix(end, found.matrix[:n, :n].copy())
    face = face and replace(face, multipliers=np.append(face.multipliers, 0.0))
    if linalg.norm(dual.multipliers):
        end = extreme.with_proof(end, Certificate(dual.dual[:n, :n].copy(), dual.multipliers * share, face))
    return end
