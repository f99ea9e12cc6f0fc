"""One structured repair, from its options to its result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InputError, warn
from gramsmith._inputs import entry_name, first_entry, with_labels
from gramsmith._inputs.matrices import as_weights
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of, gram, row_squares
from gramsmith._progress import Report, reporter
from gramsmith._repair.problem.cautions import warn_of_doubts
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import round_off, row_blocks
from gramsmith._repair.problem.margin import FOR_SCIPY, HEADROOM, clears, spectral_bound
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import Statement
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.verification import Verification, clears_floor, meets_floor, violations
from gramsmith._repair.record import Terms
from gramsmith._repair.result import Repaired
from gramsmith._repair.run import repair
from gramsmith._repair.structured import condition, proofs, shrinking
from gramsmith._repair.structured.result import ConditionedRepair, FactorRepair, LowRankRepair, Shrinkage, Structured
from gramsmith._repair.structured.statement import Structure, judged, verdict
from gramsmith._repair.structured.unit_rows import RowFit, dual_at, principal_axes
from gramsmith._results import Status, details_of
from gramsmith._types import Array, MatrixLike

_MATRICES = 16  # peak memory, in n by n matrices
_RESTARTS, _RESTARTED_UP_TO = 8, 60  # further starts for an unproven minimum, and the rows up to which they are cheap
_LOWER = 1 - 1e-9  # a restart must gain more than the same minimum's last digits


@dataclass
class Job:
    """A checked request. Each of its methods solves one kind."""

    structure: Structure
    options: RepairOptions
    statement: Statement
    control: Control
    progress: bool | Report

    @classmethod
    def of(
        cls, A: MatrixLike, structure: Structure, options: RepairOptions, progress: bool | Report, absent: str | None
    ) -> "Job":
        control = options.control()
        options = replace(options, unit_diagonal=options.unit_diagonal or structure.name != "shrink")
        statement = structure.stated(_inputs.with_absent(A, absent), options)
        n = statement.problem.n
        require_memory(8.0 * _MATRICES * n * n, f"Repairing a {n:,} by {n:,} matrix", "Use a larger machine.")
        return cls(structure, options, statement, control, progress)

    def solved(self, target: MatrixLike | None = None) -> Structured:
        if self.structure.name == "shrink":
            return self.shrunk(target)
        solvers = {"max_condition": self.conditioned, "rank": self.low_rank, "n_factors": self.factored}
        return solvers[self.structure.name]()

    def _fields(
        self, X: Array, found: Verification, solver: str, S: Array | None = None, *, settled: bool = False
    ) -> dict[str, Any]:
        """Those of a `Repair`."""
        problem, status = self.statement.problem, Status.OPTIMAL if found.optimal else Status.STATIONARY
        if not (found.optimal or (settled and found.valid)):
            quality = "valid, but not shown to be the nearest" if found.valid else "NOT valid"
            status = self.control.warn_unfinished(f"the matrix is {quality}. {found.reasons[0]}", "Try a larger tol.")
        settings = self.options.settings() | {self.structure.name: np.asarray(self.structure.value).item()}
        if self.options.unit_diagonal:
            warn_of_doubts(self.statement, self.options, X)
        is_thin = self.structure.name == "rank" and self.structure.value < len(X)
        return {
            "status": status, "feasible": found.valid, "centred": problem.unknown is None,
            "singular": is_thin or not clears_floor(X, 0.0), "distance": found.distance,
            "lower_bound": found.lower_bound,
            "certificate": None if S is None else Certificate(S, np.zeros(0)), "solver": solver,
            "n_iter": self.control.n_iter, "_terms": Terms.of(problem),
            "_details": Repaired(X, self.statement.original, problem.labels, settings),
        }  # fmt: skip

    def shrunk(self, target: MatrixLike | None) -> Shrinkage:
        problem = self.statement.problem
        A = problem.box.clip(problem.target.copy())
        T = self._target(A, target)
        with reporter(self.progress) as self.control.report:
            for step in shrinking.solve(A, T, problem.floor, self.statement.wants_definite, self.control):
                X, bound = step.matrix, problem.distance(A + step.least * (T - A))
                found = verdict(problem, X, bound, self.control.tol, violations(problem, X, self.control.tol)[0])
                if found.optimal:
                    break
        return Shrinkage(**self._fields(X, found, "shrinking"), alpha=float(step.alpha), _target=T)

    def _target(self, A: Array, given: MatrixLike | None) -> Array:
        problem, options = self.statement.problem, self.options
        n, labels, T = problem.n, problem.labels, np.diag(A.diagonal())
        if given is not None:
            T = _inputs.as_companion(given, "target", n, labels, unstored=0.0)
            _inputs.require_finite(T, "target", labels, labels)
            T = _inputs.symmetrized(T, "target", labels, round_off=_inputs.round_off_of(given), remedy="Correct it.")
            if (unknown := np.isnan(T)).any():
                raise InputError(f"target is unknown at {entry_name(*first_entry(unknown), labels)}. Give every entry.")
        if options.weights is not None:
            W = as_weights(options.weights, n, labels)
            if W.max() > 1:
                raise InputError(
                    f"For shrinking, weights lie from 0, for an entry that moves freely, to 1, for one that is kept. "
                    f"The largest here is {W.max():g}. Rescale them."
                )
            W = np.outer(W, W) if W.ndim == 1 else W
            T = np.where(W == 1, A, T + W * (A - T))
        T = problem.box.clip(T)
        if meets_floor(T, problem.floor) or meets_floor(A, problem.floor):
            return T if meets_floor(T, problem.floor) else A
        if given is None and options.weights is None and not problem.box.is_diagonal:
            return self._completed(A)
        cause = "The diagonal of the matrix" if given is None else "target"
        cause += (
            "" if options.weights is None and options.fixed is None else ", with the entries that are kept or weighted,"
        )
        raise InputError(
            f"{cause} has the least eigenvalue {linalg.eigvalsh(T)[0]:.3g}, and shrinking needs a target whose least "
            f"is {problem.floor:g} or more. Give such a target, lower the weights or the floor, or use a plain repair."
        )

    def _completed(self, A: Array) -> Array:
        """For fixed entries that are not valid beside zeros. It raises `InfeasibleError` if they never are."""
        problem = self.statement.problem
        kept = (problem.box.lower == problem.box.upper) | np.eye(problem.n, dtype=bool)
        options = RepairOptions(fixed=kept, min_eigenvalue=self.options.min_eigenvalue)
        completion = repair(with_labels(np.where(kept, A, np.nan), problem.labels), options, self.progress)
        warn(
            "The fixed entries are not valid with zeros in the other places, so the target is their completion of "
            "largest determinant."
        )
        return details_of(completion).values

    def conditioned(self) -> ConditionedRepair:
        problem, cap = self.statement.problem, float(self.structure.value)
        X = problem.box.clip(problem.target.copy())
        S, aim = np.zeros_like(X), min(cap, 1 / (HEADROOM * FOR_SCIPY))
        is_within = clears(X, FOR_SCIPY) and not proofs.condition_flaw(linalg.eigvalsh(X), cap)
        with reporter(self.progress) as self.control.report:
            answers = [(X, S)] if is_within else condition.solve(problem.target, aim, self.control)
            for X, S in answers:
                if (found := judged(problem, self.structure, X, S, self.control.tol)).optimal:
                    break
        least, most = linalg.eigvalsh(X)[[0, -1]]
        return ConditionedRepair(**self._fields(X, found, "newton", S), condition=float(most / least))

    def low_rank(self) -> LowRankRepair:
        L, X, S, found, settled = self._descended()
        S = np.zeros_like(X) if S is None else S
        return LowRankRepair(**self._fields(X, found, "lbfgs", S, settled=settled), _factor=L)

    def factored(self) -> FactorRepair:
        L, X, _, found, settled = self._descended()
        return FactorRepair(**self._fields(X, found, "lbfgs", settled=settled), _factor=L)

    def _descended(self) -> tuple[Array, Array, Array | None, Verification, bool]:
        problem, factors = self.statement.problem, self.structure.name == "n_factors"
        fit = RowFit(problem, int(self.structure.value), self.control, factors=factors)
        rng, least = np.random.default_rng(0), np.inf
        with reporter(self.progress) as self.control.report:
            for attempt in range(1 + _RESTARTS * (problem.n <= _RESTARTED_UP_TO)):
                descent = fit.descend(fit.start(rng, spectral=not attempt))
                if descent.value < _LOWER * least:
                    least, settled, L = descent.value, descent.settled, principal_axes(descent.factor)
                    L, X = self._matrix_of(L, factors)
                    S = dual_at(problem, L, X)
                    bound = proofs.rank_bound(problem, S, L, self.control.tol, factors=factors)
                    found = verdict(problem, X, bound, self.control.tol, [])  # a product of factors is valid
                if found.optimal or self.control.limit_reached:
                    break
        return L, X, S, found, settled

    def _matrix_of(self, L: Array, factors: bool) -> tuple[Array, Array]:
        """L L' with a unit diagonal; or the input, if that is the same to round-off."""
        X, original = gram(L), self.statement.original
        if factors:  # unique variances of at least the margin make the matrix definite by as much
            most = 1 - HEADROOM * FOR_SCIPY * (spectral_bound(X) + 1)
            L = L * np.sqrt(most / np.maximum(row_squares(L), most))[:, None]
            X = gram(L)
        diagonal_of(X)[...] = 1
        is_same = all(np.abs(X[rows] - original[rows]).max() <= round_off(len(X)) for rows in row_blocks(len(X)))
        if is_same and meets_floor(original, 0.0):
            X = original.copy()
            diagonal_of(X)[...] = 1
        return L, np.clip(X, -1, 1, out=X)
