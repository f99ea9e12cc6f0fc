"""From what a solver proposes to a judged answer in the user's units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.margin import margins
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._repair.proof.certificate import Certificate, certify, unscaled
from gramsmith._repair.proof.verification import Verdict, assess
from gramsmith._repair.solve.restoration import restorations
from gramsmith._repair.solvers.base import Iterate
from gramsmith._types import Array

_UNLIKE_ROWS = 1e3  # rows whose sizes differ by more are restored again on their own scales
_MARGIN_SHARE = 0.8  # of the allowed gap: a margin that costs less is worth further iterations


@dataclass(frozen=True, eq=False)
class Candidate:
    """A matrix in the user's units, with what the verifier said of it."""

    matrix: Array
    certificate: Certificate
    verdict: Verdict
    solver: str
    centred: bool
    cramped: bool = False  # a more accurate iterate would leave room for a wider margin


@dataclass(frozen=True, eq=False)
class Judge:
    """Makes iterates feasible and has them verified."""

    problem: Problem
    tol: float
    definite: bool  # whether a Cholesky margin is wanted
    face: Certificate | None = None
    lift: float = 0.0
    deadline: float = np.inf
    closed: bool = False  # the user set a floor, so no margin beyond Cholesky's is wanted

    def certificate(self, scaling: Scaling, iterate: Iterate) -> Certificate:
        scaled = certify(scaling.problem, iterate.slack, iterate.multipliers, iterate.variances())
        return replace(unscaled(scaled, scaling), face=self.face, lift=self.lift)

    def candidate(self, scaling: Scaling, iterate: Iterate, certificate: Certificate, solver: str) -> Candidate:
        """The restoration of the iterate with the widest margin that leaves it optimal, or else the best."""
        widest = None
        for roomy in self.with_margins(scaling, iterate, certificate, solver):
            if roomy.verdict.optimal:
                return self._beside(roomy, widest)
            widest = widest or roomy
        found = []
        for X in self._matrices(scaling, iterate):
            found.append(self.judged(X, certificate, solver, iterate.centred))
            if self.is_usable(found[-1]):
                break
        return self._beside(max(found, key=self.merit), widest)

    def with_margins(
        self, scaling: Scaling, iterate: Iterate, certificate: Certificate, solver: str
    ) -> Iterator[Candidate]:
        """A valid restoration for each margin that is wanted and can be reached, the widest first."""
        for share, floor in self.margins(scaling.unscale(iterate.product)):
            for X in self._matrices(scaling, iterate, floor):
                found = self.judged(X, certificate, solver, iterate.centred, share)
                if found.verdict.valid and found.verdict.margin:
                    yield found
                    break

    def margins(self, X: Array) -> list[tuple[float, float]]:
        problem = self.problem
        if not self.definite or self.closed or problem.floor or problem.null_space is not None:
            return []
        variances = np.minimum(np.maximum(X.diagonal(), problem.magnitudes), problem.box.diagonal()[1])
        return [(share, floor) for share, floor in margins(X, variances) if floor > self.lift]

    def _beside(self, tight: Candidate, roomy: Candidate | None) -> Candidate:
        """The choice between a matrix and one of wider margin that is not optimal."""
        if roomy is None:
            return tight
        verdict, cost = tight.verdict, roomy.verdict.distance - tight.verdict.distance
        if verdict.optimal:
            return replace(tight, cramped=cost < _MARGIN_SHARE * self.problem.allowed_gap(tight.matrix, self.tol))
        return roomy if not verdict.valid or 10 * cost < verdict.distance - verdict.lower_bound else tight

    def judged(self, X: Array, certificate: Certificate, solver: str, centred: bool, margin: float = 0.0) -> Candidate:
        verdict = assess(self.problem, X, certificate, self.tol, lifted=True, margin=margin)
        return Candidate(X, certificate, verdict, solver, bool(centred) or self.problem.unknown is None)

    def is_usable(self, solution: Candidate) -> bool:
        needs_margin = self.definite and self.problem.null_space is None
        return solution.verdict.valid and (solution.verdict.definite or not needs_margin)

    def merit(self, solution: Candidate) -> tuple[bool, bool, bool, bool, float, float]:
        verdict = solution.verdict
        centred, margin = verdict.optimal and solution.centred, verdict.optimal * verdict.margin
        return verdict.valid, verdict.optimal, self.is_usable(solution), centred, margin, -verdict.distance

    def _matrices(self, scaling: Scaling, iterate: Iterate, floor: float = 0.0) -> Iterator[Array]:
        problem, sizes = scaling.problem, scaling.round_off_sizes() if self.definite else None
        floors = floor * scaling.d**2 if floor else None
        for Z in restorations(problem, iterate, sizes, self.deadline, floors):
            yield self._in_users_units(scaling, Z)
        diagonal = np.maximum(Z.diagonal(), problem.magnitudes)
        if diagonal.max() > _UNLIKE_ROWS * diagonal.min():
            even = Scaling(problem, 1 / np.sqrt(diagonal))
            sizes, floors = (None if part is None else part * even.d**2 for part in (sizes, floors))
            iterate = Iterate(iterate.slack, matrix=even.scale(Z))
            for Z in restorations(even.problem, iterate, sizes, self.deadline, floors):
                yield self._in_users_units(scaling, even.unscale(Z))

    def _in_users_units(self, scaling: Scaling, Z: Array) -> Array:
        X, target = scaling.unscale(Z), self.problem.target
        if self.problem.unknown is not None:  # known entries of an exact completion come back bit for bit
            np.copyto(X, target, where=np.abs(X - target) <= 8 * EPS * np.abs(target))
        return self.problem.box.clip(X)
