"""What an end of the range rests on: a valid matrix, and a proof that the equality e'Xe = bound cannot be added.

That proof is an ordinary certificate of infeasibility, so the one verifier judges it. Its last multiplier, that of the
added equality, is -1 for the low end and 1 for the high one, so it holds for every value beyond the bound as well.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gramsmith._numerics import linalg
from gramsmith._repair.problem.definition import Equalities, Problem
from gramsmith._repair.proof.certificate import Certificate, dual_value
from gramsmith._repair.proof.infeasible import proves_infeasibility
from gramsmith._repair.proof.verification import violations
from gramsmith._schema import stored
from gramsmith._types import Array

_MARGINS = 10.0 ** np.arange(-9, -2.9, 0.5)  # shares of the scale to give up, until the verifier is content


@stored("variance", "bound", "values", certificate=Certificate)
@dataclass(frozen=True, eq=False)
class End:
    variance: float
    bound: float  # infinite without a certificate
    values: Array | None  # None if no valid matrix was found
    certificate: Certificate | None

    @property
    def error(self) -> float:
        return np.inf if self.values is None else abs(self.variance - self.bound)


@dataclass(frozen=True, eq=False)
class Extreme:
    """The search for one end: the greatest `side` times e'Xe over the matrices that meet the problem's constraints."""

    problem: Problem
    exposures: Array
    side: int
    tol: float

    @cached_property
    def scale(self) -> float:
        """The variance without any diversification, which no valid matrix exceeds."""
        return float(np.abs(self.exposures) @ np.sqrt(self.problem.magnitudes)) ** 2

    @cached_property
    def tied(self) -> Problem:
        """The problem with e'Xe = 0 as its last equality, in which every entry that is not fixed is unknown."""
        n, own = self.problem.n, self.problem.equalities
        row = sparse.csr_array(np.outer(self.exposures, self.exposures).reshape(1, -1))
        operator = row if own is None else sparse.csr_array(sparse.vstack([own.operator, row]))
        equalities = Equalities(operator, np.append([] if own is None else own.values, 0.0), n)
        return replace(self.problem, equalities=equalities, weights=np.eye(n), row_weights=None)

    def is_settled(self, end: End) -> bool:
        return end.error <= self.tol * self.scale

    def nothing(self) -> End:
        return End(np.nan, self.side * np.inf, None, None)

    def with_matrix(self, end: End, X: Array) -> End:
        """The better of `end` and the same with X, if that is valid."""
        if not np.isfinite(X).all():
            return end
        variance = linalg.inner(self.exposures, linalg.matmul(X, self.exposures))
        if self.side * variance <= self.side * end.variance or violations(self.problem, X, self.tol)[0]:
            return end
        return replace(end, variance=max(variance, 0.0), values=X)

    def with_proof(self, end: End, certificate: Certificate) -> End:
        """Likewise for a certificate of `tied`, in any units."""
        size, equalities = self.side * certificate.multipliers[-1], self.tied.equalities
        assert equalities is not None
        if not size > 0:
            return end
        proof = replace(certificate, dual=certificate.dual / size, multipliers=certificate.multipliers / size)
        reach = -dual_value(self.tied, proof, weighted=False)
        for bound in self.side * (reach + _MARGINS * self.scale):
            if not self.side * bound < self.side * end.bound:
                break
            beyond = replace(equalities, values=np.append(equalities.values[:-1], bound))
            if proves_infeasibility(replace(self.tied, equalities=beyond), proof):
                return replace(end, bound=float(bound), certificate=proof)
        return end

    def with_plain_proofs(self, end: End) -> End:
        """What holds whatever the pattern: each entry stays in its bounds, and a variance between 0 and `scale`."""
        e, y = self.exposures, np.append(np.zeros(len(self.problem.equalities or ())), self.side)
        spread = np.diag(np.abs(e) / np.sqrt(self.problem.magnitudes)) * np.sqrt(self.scale) * (1 + 1e-12)
        for dual in (self.side * np.outer(e, e), spread * (self.side > 0)):
            end = self.with_proof(end, Certificate(dual, y))
        return end
