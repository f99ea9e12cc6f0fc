"""Exact reductions of an entry's range to a problem on few objects, often just the entry's own two.

The problems here are scaled: their floor is zero, and their diagonal is about one.
"""

from dataclasses import dataclass, replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.definition import Box, Equalities, Problem, round_off
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._types import Array

# Dropping rows first may leave others wholly fixed, but each block that it checks holds all those that already are.
_FEW_GIVEN = 100


@dataclass(frozen=True, eq=False)
class Reduction:
    """Constraints on Y = T' X T, where T is the identity on the `kept` rows and `-regression` on the `given` ones.

    Y is then the Schur complement of the given block, and X on the kept rows is Y + `shift`.
    """

    box: Box
    equalities: Equalities | None
    kept: Array
    given: Array
    regression: Array
    shift: Array
    noise: Array  # the round-off in each diagonal entry of Y

    def lifted(self, problem: Problem, proof: Certificate) -> Certificate:
        """A proof about Y, as one about X."""
        S = proof.dual if self.equalities is None else proof.dual - self.equalities.adjoint(proof.multipliers)
        G, across = np.zeros((problem.n, problem.n)), -linalg.matmul(self.regression, S)
        G[np.ix_(self.kept, self.kept)] = proof.dual
        G[np.ix_(self.given, self.kept)], G[np.ix_(self.kept, self.given)] = across, across.T
        G[np.ix_(self.given, self.given)] = linalg.symmetric_product(across, self.regression) / -2
        return Certificate(G, proof.multipliers, proof.face and self.lifted(problem, proof.face))


def reduce(problem: Problem, i: int, j: int) -> Reduction | None:
    """Take out the rows that are wholly fixed, and those that hang on a fixed block.

    None means that the fixed rows contradict each other.
    """
    n, (lower, upper) = problem.n, problem.box.dense()
    needed = np.zeros(n, bool)
    needed[[i, j]] = True
    if problem.equalities is not None:
        needed[problem.equalities.operator.indices // n] = True
    # A ridge of round-off lets a singular block through. Its effect on T' X T is of second order.
    ridge, fixed, present = round_off(n), lower == upper, np.arange(n)
    if np.count_nonzero(fixed.all(axis=1)) <= _FEW_GIVEN:
        present = _without_simplicial(Box(lower, upper), np.full(n, ridge), needed)
    is_given = fixed[np.ix_(present, present)].all(axis=1) & ~needed[present]
    given, rest = present[is_given], present[~is_given]
    known = lower[given]
    factor = linalg.cholesky(known.take(given, axis=1), shift=ridge)
    if factor is None:
        return None
    cross = known.take(rest, axis=1)
    regression = linalg.cholesky_solve(factor, cross)
    shift = linalg.symmetric_product(regression.T, (cross + ridge * regression).T) / 2
    noise = ridge * (1 + np.einsum("ki,ki->i", regression, regression))
    box = Box(*(side[np.ix_(rest, rest)] - shift for side in (lower, upper)))
    if (np.isinf(box.upper.diagonal()) & (noise > 1)).any():  # only the ridge keeps such a row's variance finite
        return None
    _flatten(box, noise)

    stays = _without_simplicial(box, noise, needed[rest])
    kept, block = rest[stays], np.ix_(stays, stays)
    equalities = problem.equalities and problem.equalities.restricted(kept)
    equalities = equalities and replace(equalities, values=equalities.values - equalities.apply(shift[block]))
    box = Box(box.lower[block], box.upper[block])
    return Reduction(box, equalities, kept, given, regression[:, stays], shift[block], noise[stays])


def _flatten(box: Box, noise: Array) -> None:
    """Make exactly zero, in place, the rows that the given ones determine to round-off."""
    caps = box.upper.diagonal().copy()
    flat = np.abs(caps) <= noise
    if not flat.any():
        return
    root = np.sqrt(np.where(np.isfinite(caps), np.maximum(caps, 0), 1.0) + noise)
    near_zero = np.abs(np.clip(0.0, box.lower, box.upper)) <= 2 * np.outer(root, root)
    implied = (flat | flat[:, None]) & near_zero
    box.lower[implied], box.upper[implied] = -np.inf, np.inf
    diagonal_of(box.lower)[flat] = diagonal_of(box.upper)[flat] = 0


def _without_simplicial(box: Box, noise: Array, needed: Array) -> Array:
    """The rows that stay once each row is dropped whose constraints all lie in one fixed, semidefinite block.

    Two semidefinite blocks that agree where they overlap always have a completion, so such a row restricts no other.
    """
    fixed, linked = box.lower == box.upper, np.isfinite(box.lower) | np.isfinite(box.upper)
    np.fill_diagonal(linked, True)
    stays, checked = np.ones(len(needed), bool), np.zeros(len(needed), bool)
    droppable = ~needed & (fixed == linked).all(axis=1)
    pending = droppable.copy()
    while pending.any():
        # A neighbour of the last block comes first, since its own block often lies inside that one.
        v = int(np.argmax(pending & checked if (pending & checked).any() else pending))
        pending[v] = False
        members = linked[v] & stays
        if (members & ~checked).any():
            rows = np.flatnonzero(members)
            if not all(fixed[u, rows].all() for u in rows):
                continue
            if linalg.cholesky(box.lower[np.ix_(rows, rows)], shift=noise[rows]) is None:
                continue
            checked = members
        stays[v] = False
        pending |= members & stays & droppable
    return np.flatnonzero(stays)
