"""From a solver's approximate ray to an exact proof of infeasibility."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS, diagonal_of
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.proof.certificate import Certificate, dual_value, off_null_space, slack_of
from gramsmith._types import Array

_SLIGHT = 1e-6  # a part of a ray below this share is taken for the solver's error
_CANCELLING = 1e-13  # the accuracy of the least-squares solves
_DAMPING = 1e-6  # a unit equality that has less than this on the entries to be cut keeps its multiplier
_RAISES = (1.0, 2.0, 8.0, 64.0)  # multiples of S's shortfall to try


def certify_ray(problem: Problem, slack: Array, multipliers: Array | None) -> Certificate:
    """A candidate proof for a scaled problem, from a nearly semidefinite `slack`. The verifier has the last word.

    G must vanish where it pulls an entry towards infinity. Cutting it there leaves S short of semidefinite, which a
    larger diagonal can mend only on rows that a bound or an equality holds down. The other rows of S must be zero.
    """
    lower, upper = problem.box.dense()
    slack = np.asarray(slack, np.float64)
    core = off_null_space(slack, problem.null_space)
    y = np.zeros(len(problem.equalities or ())) if multipliers is None else np.array(multipliers, np.float64)
    if (equalities := problem.equalities) is not None and problem.null_space is None:
        # A solver's multipliers may lag behind its slack. Those that leave the least to be cut are the ones to use.
        G = slack + equalities.adjoint(y)
        cut = np.flatnonzero(_is_unbounded(G, lower, upper) | (np.isinf(lower) & np.isinf(upper)))
        y -= _least_squares(equalities.operator[:, cut].T, G.ravel()[cut], _DAMPING)
    slight = _SLIGHT * max(np.abs(slack).max(), np.abs(y).max(initial=0))
    y[np.abs(y) <= slight] = 0
    idle = np.isinf(upper.diagonal()) & (core.diagonal() <= slight)
    held_down = np.isfinite(upper.diagonal())
    if problem.equalities is not None:
        held_down |= problem.equalities.adjoint(y).diagonal() < 0
    if problem.null_space is None:
        idle |= ~held_down
    else:
        idle |= ~held_down & ~problem.null_space.any(axis=1)
    on_idle = idle | idle[:, None]
    G = np.where(on_idle, slack - core, slack)
    if problem.equalities is not None:
        if problem.null_space is None:
            y = _cancelling(
                problem.equalities.operator, y, on_idle & _is_unbounded(G + problem.equalities.adjoint(y), lower, upper)
            )
        G += problem.equalities.adjoint(y)
    G[_is_unbounded(G, lower, upper)] = 0
    certificate = Certificate(G, y)
    return _raised(problem, certificate, idle) if dual_value(problem, certificate, weighted=False) > 0 else certificate


def _is_unbounded(G: Array, lower: Array, upper: Array) -> Array:
    return np.where(G > 0, np.isinf(upper), np.isinf(lower))


def _cancelling(operator: sparse.csr_array, y: Array, entries: Array) -> Array:
    """The nearest multipliers, zero where y is, whose sum of y_k M_k vanishes on these entries."""
    used = np.flatnonzero(y)
    part = operator[used][:, np.flatnonzero(entries)].T
    if part.nnz:
        size = np.abs(y).max()
        y[used] -= _least_squares(part, part @ y[used])
        y[np.abs(y) <= 100 * _CANCELLING * size] = 0
    return y


def _least_squares(A: sparse.sparray, b: Array, damping: float = 0.0) -> Array:
    from scipy.sparse.linalg import lsqr

    return np.asarray(lsqr(A, b, damping, atol=_CANCELLING, btol=_CANCELLING, conlim=0, iter_lim=200)[0])


def _raised(problem: Problem, certificate: Certificate, idle: Array) -> Certificate:
    """Add enough of a nearly diagonal direction to make S semidefinite, if that can be done."""
    S = off_null_space(slack_of(problem, certificate), problem.null_space)
    rows = np.flatnonzero(S.any(axis=0) & ~idle)
    if not len(rows):
        return certificate
    block = np.ix_(rows, rows)
    spectrum = linalg.eigvalsh(S[block])
    noise = 16 * EPS * max(np.abs(spectrum).max(), np.abs(certificate.dual).max())
    if (shortfall := noise - spectrum[0]) <= 0:
        return certificate
    direction = _rising_direction(problem, certificate, rows, idle)
    rise = off_null_space(slack_of(problem, direction), problem.null_space)[block]
    allowance = 0.0 if problem.null_space is None else 4 * noise
    steps = (shortfall * multiple for multiple in _RAISES)
    step = next((t for t in steps if linalg.cholesky(S[block] + t * rise, shift=allowance) is not None), shortfall)
    return Certificate(certificate.dual + step * direction.dual, certificate.multipliers + step * direction.multipliers)


def _rising_direction(problem: Problem, certificate: Certificate, rows: Array, idle: Array) -> Certificate:
    """A change of G and y that adds nearly the identity to these rows of S, and needs no bound that is not there."""
    lower, upper = problem.box.dense()
    wanted = np.zeros_like(certificate.dual)
    diagonal_of(wanted)[rows] = 1
    adjustable = np.isfinite(lower) & np.isfinite(upper)
    diagonal_of(adjustable)[...] = np.isfinite(upper.diagonal())
    direction = Certificate(wanted * adjustable, np.zeros_like(certificate.multipliers))
    if (equalities := problem.equalities) is None or adjustable.diagonal()[rows].all():
        return direction
    mentions_idle = abs(equalities.operator) @ (idle | idle[:, None]).ravel() > 0
    usable, rigid = np.flatnonzero(~mentions_idle), np.flatnonzero(~adjustable)
    if len(usable):
        direction.multipliers[usable] = _least_squares(equalities.operator[usable][:, rigid].T, -wanted.ravel()[rigid])
    return replace(direction, dual=(wanted + equalities.adjoint(direction.multipliers)) * adjustable)
