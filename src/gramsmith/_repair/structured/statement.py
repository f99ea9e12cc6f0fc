"""Which structure is asked for, the keywords that go with each, and the recheck of those that have a certificate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InputError, in_words
from gramsmith._inputs import entry_name, first_entry, label_of
from gramsmith._numerics import linalg
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import Statement, state_problem
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.verification import Verification, violations
from gramsmith._repair.structured import proofs
from gramsmith._types import Array, MatrixLike

_LARGEST_ENTRY, _HEAVIEST, _LARGEST_DUAL = 1e12, 1e100, 1e250  # beyond them round-off or overflow has the last word
_OF_ALL = ("unit_diagonal", "symmetrize", "tol", "max_iter", "max_time")
TAKES = {
    "shrink": (*_OF_ALL, "weights", "fixed", "keep_diagonal", "min_eigenvalue"),
    "max_condition": _OF_ALL,
    "rank": (*_OF_ALL, "weights"),
    "n_factors": (*_OF_ALL, "weights"),
    "keep_zeros": (*_OF_ALL, "keep_diagonal"),  # which `_repair/sparse` solves
}


def refuse_others(structure: str, given: Iterable[str]) -> None:
    if others := [name for name in given if name not in TAKES[structure]]:
        raise InputError(f"{structure} cannot be combined with {in_words(others, 'or')}. Leave one of them out.")


@dataclass(frozen=True)
class Structure:
    """One keyword of `TAKES`, with its value."""

    name: str
    value: float

    def stated(self, A: MatrixLike, options: RepairOptions) -> Statement:
        """The plain problem that this narrows, once all is checked."""
        refuse_others(self.name, options.given())
        if self.name == "shrink":  # whose weights shape the target, and not the distance
            statement = state_problem(A, replace(options, weights=None))
        else:
            statement = state_problem(A, replace(options, unit_diagonal=True))
        n, labels, unknown = statement.problem.n, statement.problem.labels, statement.problem.unknown
        if self.name == "max_condition":
            _inputs.check_number(self.value, self.name, minimum=1)
        elif self.name != "shrink" and _inputs.check_integer(self.value, self.name, minimum=1) > n:
            asked = f"A rank of {self.value} is" if self.name == "rank" else f"{self.value} factors are"
            raise InputError(f"{asked} more than the matrix's {n} rows allow. Ask for at most {n}.")
        largest, heaviest = np.abs(statement.problem.target).max(), statement.problem.weights.max()
        if self.name != "shrink" and (largest > _LARGEST_ENTRY or not 1 / _HEAVIEST < (heaviest or 1) < _HEAVIEST):
            raise InputError(
                f"The largest entry is {largest:g} and the largest weight {heaviest:g}, which is too far from 1 for a "
                "correlation matrix. Rescale them."
            )
        if self.name in ("shrink", "max_condition") and unknown is not None:
            raise InputError(
                f"Entry {entry_name(*first_entry(unknown), labels)} is unknown, and "
                f"{'shrinking' if self.name == 'shrink' else 'a cap on the condition'} needs every entry. Fill the "
                "gaps first with a plain repair, and pass its result."
            )
        if unknown is not None and (alone := (unknown | np.eye(n, dtype=bool)).all(axis=1)).any():
            raise InputError(
                f"Nothing is known of how {label_of(int(alone.argmax()), labels)!r} relates to the other variables, so "
                "its loadings would be arbitrary. Give some of its entries, or drop the row and column."
            )
        if self.name == "max_condition" and statement.problem.row_weights is None:  # the diagonal alone has gaps
            return replace(statement, problem=_with_unit_diagonal(statement.problem))
        return statement


def _with_unit_diagonal(problem: Problem) -> Problem:
    target = np.where(problem.weights == 0, 1.0, problem.target)
    return replace(problem, target=target, weights=np.ones_like(target), row_weights=np.ones(problem.n))


def judged(problem: Problem, structure: Structure, X: Array, S: Array | None, tol: float) -> Verification:
    """What the dual S proves of the finite X."""
    reasons = violations(problem, X, tol)[0]
    if structure.name == "max_condition":
        flaw = None if reasons else proofs.condition_flaw(linalg.eigvalsh(X), structure.value)
        bound = proofs.condition_bound(problem, np.zeros_like(X) if S is None else S, structure.value)
    else:
        L, flaw = proofs.thin_factor(X, int(structure.value))
        bound = proofs.rank_bound(problem, S, L, tol)
    return verdict(problem, X, bound, tol, reasons or ([] if flaw is None else [flaw]))


def verdict(problem: Problem, X: Array, bound: float, tol: float, flaws: list[str]) -> Verification:
    distance, allowed = problem.distance(X), problem.allowed_gap(X, tol)
    gap = f"The distance lies {distance - bound:.3g} above its lower bound, and the tolerance allows {allowed:.3g}."
    reasons = flaws + [gap] * (not distance - bound <= allowed)
    return Verification(not flaws, not reasons, reasons, distance, bound if flaws else min(bound, distance))


def recheck_structured(
    A: MatrixLike,
    X: MatrixLike | None,
    certificate: Certificate | None,
    options: RepairOptions,
    max_condition: float | None,
    rank: int | None,
) -> Verification:
    """`verify`, given one of the two caps."""
    asked = {"max_condition": max_condition, "rank": rank}
    caps = [Structure(name, value) for name, value in asked.items() if value is not None]
    if len(caps) > 1:
        raise InputError("max_condition and rank are different problems. Give the one that was solved.")
    if X is None:
        raise InputError(f"Some correlation matrix always meets {caps[0].name}, so give the matrix to check.")
    if not isinstance(certificate, Certificate | None):
        raise InputError(f"certificate is a {type(certificate).__name__}. Pass a result's .certificate.")
    problem = caps[0].stated(A, options).problem
    matrix = _inputs.as_companion(X, "X", problem.n, problem.labels)
    if (bad := ~np.isfinite(matrix)).any():
        entry = entry_name(*first_entry(bad), problem.labels)
        return Verification(False, False, [f"Entry {entry} is {matrix[bad][0]}."], np.nan, 0.0)
    S = None if certificate is None else np.asarray(certificate.dual, np.float64)
    if S is None or (S.shape == matrix.shape and np.array_equal(S, S.T) and np.abs(S).max() < _LARGEST_DUAL):
        with np.errstate(all="ignore"):  # a forged dual may overflow, and then proves nothing
            return judged(problem, caps[0], matrix, S, options.control().tol)
    found = judged(problem, caps[0], matrix, None, options.control().tol)
    return replace(found, optimal=False, reasons=[*found.reasons, "The certificate is for another problem."])
