"""Shrinks a proof of infeasibility, by solving ever smaller problems made of the constraints that it leans on most."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Box, Equalities, Problem
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.infeasible import Infeasible, proves_infeasibility, raise_if_proven
from gramsmith._types import Array

# A trial on m objects costs max(m, _SMALL)^3. The budget, not the clock, ends the search, so that it repeats.
_SMALL = 12
_SMALL_TRIALS = 80
_LARGE_TRIALS = 6
_TRIAL_ITERATIONS = 300
_SUSPECTS = 24  # so many objects take the interior-point method a few hundredths of a second
_FEASIBILITY_TOL = 0.01  # any valid matrix settles a trial, unless equalities tie validity to the tolerance


@dataclass(frozen=True, eq=False)
class Conflict:
    """Some of a problem's constraints: the ranges of entries on or above the diagonal, and equalities."""

    objects: Array  # ascending, and holding every row and column that the constraints mention
    rows: Array
    columns: Array
    equalities: Array


@dataclass(frozen=True, eq=False)
class _Finding:
    """A conflict, how much its proof leans on each object and constraint, and that proof in terms of `stated`."""

    conflict: Conflict
    object_shares: Array
    constraint_shares: Array
    stated: Conflict
    proof: Certificate


class ConflictSearch:
    """One search, whose trials go to `solve`, which has the signature of the driver's."""

    def __init__(self, problem: Problem, control: Control, solve: Callable[..., object]) -> None:
        self._problem, self._control, self._solve = problem, control, solve
        self._equalities = problem.equalities or Equalities(sparse.csr_array((0, problem.n**2)), np.zeros(0), problem.n)
        self._root = np.sqrt(problem.magnitudes)
        self._sizes = self._equalities.sizes(problem.magnitudes)
        operator = self._equalities.operator
        self._mentions = sparse.csr_array(
            (np.ones(operator.nnz), operator.indices // problem.n, operator.indptr.copy()),
            (len(self._sizes), problem.n),
        )
        self._mentions.sum_duplicates()
        self._mentions.data[...] = 1
        self._budget = _SMALL_TRIALS * _SMALL**3 + _LARGE_TRIALS * problem.n**3
        self._trials = 0
        self._findings: list[_Finding] = []

    def shrink(self, certificate: Certificate) -> tuple[Conflict, Certificate]:
        """A conflict and its proof. If the budget lasts, dropping any one of its constraints resolves it."""
        self._start(certificate)
        while self._keep_leading(lambda found: found.object_shares, self._among_objects):
            pass
        self._drop_each(self._objects_by_share, self._without_object)
        while self._keep_leading(lambda found: found.constraint_shares, self._among_constraints):
            pass
        self._drop_each(self._constraints_by_share, self._without_constraint)
        for finding in reversed(self._findings[1:]):
            # Round-off is judged more strictly in a larger problem.
            if proves_infeasibility(self._problem, proof := self._embedded(finding.stated, finding.proof)):
                return finding.conflict, proof
        return self._findings[0].conflict, certificate

    def refute_near(self, suspect: Certificate) -> None:
        """Raise `Infeasible` if the objects that a failed proof leans on most are in conflict by themselves.

        A first-order method soon points at a slight conflict, and may take thousands of steps to prove it.
        """
        if not (suspect.dual.any() or suspect.multipliers.any()):
            return
        self._start(replace(suspect, face=None))
        order = np.argsort(-self._best.object_shares, kind="stable")
        if self._try(self._among_objects(np.sort(order[:_SUSPECTS]))):
            raise_if_proven(self._problem, self._embedded(self._best.stated, self._best.proof))

    def holds_without_floor(self, conflict: Conflict) -> bool:
        return self._refute(replace(self._subproblem(conflict), floor=0.0)) is not None

    def _start(self, certificate: Certificate) -> None:
        none = np.zeros(0, np.intp)
        self._record(Conflict(np.arange(self._problem.n), none, none, np.arange(len(self._equalities))), certificate)

    @property
    def _best(self) -> _Finding:
        return self._findings[-1]

    def _keep_leading(self, shares: Callable[[_Finding], Array], among: Callable[[Array], Conflict]) -> bool:
        """Try the few largest shares, then more of them."""
        order, count = np.argsort(-shares(self._best), kind="stable"), 2
        while count < len(order) - 1:
            if self._try(among(np.sort(order[:count]))):
                return True
            count += max(1, count // 3)
        return False

    def _drop_each(self, ranked: Callable[[], list[int]], without: Callable[[int], Conflict]) -> None:
        needed: set[int] = set()
        while self._may_go_on() and (item := next((k for k in ranked() if k not in needed), None)) is not None:
            needed.add(item)
            self._try(without(item))

    def _objects_by_share(self) -> list[int]:
        return list(self._best.conflict.objects[np.argsort(self._best.object_shares, kind="stable")])

    def _constraints_by_share(self) -> list[int]:
        conflict = self._best.conflict
        # Without equalities, an object is in a conflict only through its diagonal entry, which was tried with it.
        tried = np.flatnonzero((conflict.rows == conflict.columns) & (len(conflict.equalities) == 0))
        order = np.argsort(np.delete(self._best.constraint_shares, tried), kind="stable")
        return list(np.delete(self._keys(), tried)[order])

    def _keys(self) -> Array:
        conflict = self._best.conflict
        return np.concatenate([conflict.rows * self._problem.n + conflict.columns, -1 - conflict.equalities])

    def _without_object(self, position: int) -> Conflict:
        return self._among_objects(np.flatnonzero(self._best.conflict.objects != position))

    def _without_constraint(self, key: int) -> Conflict:
        return self._among_constraints(np.flatnonzero(self._keys() != key))

    def _among_objects(self, chosen: Array) -> Conflict:
        conflict, outside = self._best.conflict, np.ones(self._problem.n, bool)
        outside[conflict.objects[chosen]] = False
        inside = ~(outside[conflict.rows] | outside[conflict.columns])
        equalities = conflict.equalities[(self._mentions @ outside)[conflict.equalities] == 0]
        return self._conflict(conflict.rows[inside], conflict.columns[inside], equalities)

    def _among_constraints(self, chosen: Array) -> Conflict:
        conflict = self._best.conflict
        entries, equalities = chosen[chosen < len(conflict.rows)], chosen[chosen >= len(conflict.rows)]
        return self._conflict(
            conflict.rows[entries], conflict.columns[entries], conflict.equalities[equalities - len(conflict.rows)]
        )

    def _conflict(self, rows: Array, columns: Array, equalities: Array) -> Conflict:
        objects = np.unique(np.concatenate([rows, columns, self._mentions[equalities].indices]))
        return Conflict(objects, rows, columns, equalities)

    def _may_go_on(self) -> bool:
        return self._budget > 0 and self._trials < 2 * _SMALL_TRIALS and not self._limits(1.0).limit_reached

    def _try(self, conflict: Conflict) -> bool:
        if not (len(conflict.objects) and self._may_go_on()):
            return False
        self._budget -= max(len(conflict.objects), _SMALL) ** 3
        self._trials += 1
        self._control.report(
            "Narrowing the conflict", self._trials, None, f"{len(self._best.conflict.objects)} objects"
        )
        if (proof := self._refute(self._subproblem(conflict))) is not None:
            self._record(conflict, proof)
        return proof is not None

    def _limits(self, tol: float) -> Control:
        return Control(tol, _TRIAL_ITERATIONS, self._control.max_time, started=self._control.started)

    def _refute(self, problem: Problem) -> Certificate | None:
        control = self._limits(_FEASIBILITY_TOL if problem.equalities is None else self._control.tol)
        solver = "interior_point" if problem.n <= _SUSPECTS else "auto"
        try:
            self._solve(problem, control, solver, face=presolve(problem), centre=False)
        except Infeasible as finding:
            return finding.certificate
        return None

    def _subproblem(self, conflict: Conflict) -> Problem:
        """The matrix nearest to a diagonal one, on the correlation scale, under these constraints alone."""
        problem, objects = self._problem, conflict.objects
        m, w = len(objects), 1 / self._root[objects]
        i, j = np.searchsorted(objects, conflict.rows), np.searchsorted(objects, conflict.columns)
        box = Box(np.full((m, m), -np.inf), np.full((m, m), np.inf))
        for side, source in ((box.lower, problem.box.lower), (box.upper, problem.box.upper)):
            side[i, j] = side[j, i] = (
                source[conflict.rows] if source.ndim == 1 else source[conflict.rows, conflict.columns]
            )
        equalities = self._equalities.restricted(objects, conflict.equalities) if len(conflict.equalities) else None
        return Problem(np.diag(problem.magnitudes[objects]), np.outer(w, w), box, equalities, problem.floor, w)

    def _record(self, stated: Conflict, proof: Certificate) -> None:
        root = self._root[stated.objects]
        entry_shares, equality_shares = np.zeros_like(proof.dual), np.zeros_like(proof.multipliers)
        part: Certificate | None = proof
        while part is not None:
            on_entries = np.abs(part.dual) * np.outer(root, root)
            on_equalities = np.abs(part.multipliers) * self._sizes[stated.equalities]
            total = on_entries.sum() + on_equalities.sum()
            entry_shares += on_entries / total
            equality_shares += on_equalities / total
            part = part.face
        i, j = np.nonzero(np.triu(entry_shares))
        used = np.flatnonzero(equality_shares)
        conflict = self._conflict(stated.objects[i], stated.objects[j], stated.equalities[used])
        object_shares = self._mentions[conflict.equalities].T @ equality_shares[used]
        object_shares[stated.objects] += entry_shares.sum(axis=1)
        constraint_shares = np.concatenate([entry_shares[i, j], equality_shares[used]])
        self._findings.append(_Finding(conflict, object_shares[conflict.objects], constraint_shares, stated, proof))

    def _embedded(self, stated: Conflict, proof: Certificate) -> Certificate:
        G, y = np.zeros_like(self._problem.target), np.zeros(len(self._equalities))
        G[np.ix_(stated.objects, stated.objects)], y[stated.equalities] = proof.dual, proof.multipliers
        return Certificate(G, y, proof.face and self._embedded(stated, proof.face))
