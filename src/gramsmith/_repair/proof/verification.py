"""The verifier: the only judge of a matrix. It runs no solver and shares no state with one."""

from dataclasses import dataclass

import numpy as np

from gramsmith import _inputs
from gramsmith._display import Displayed, Summary
from gramsmith._errors import InputError
from gramsmith._inputs import entry_name, first_entry
from gramsmith._numerics import linalg
from gramsmith._numerics.definite import is_definite
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.definition import Problem, round_off
from gramsmith._repair.problem.margin import clears
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.proof.certificate import (
    Certificate,
    InvalidCertificate,
    empty_certificate,
    forced_null_space,
    is_semidefinite,
    lower_bounds,
    require_infeasibility,
)
from gramsmith._types import Array, MatrixLike

EQUALITY_SHARE = 0.01  # of `tol`: equalities are held more tightly than the distance
NEGLIGIBLE = 1e-280  # a distance that is zero in all but name: the Cholesky margin of an all-zero matrix


@dataclass(frozen=True)
class Verification(Displayed):
    """What `verify` found. It is truthy when the matrix is valid and optimal.

    Attributes
    ----------
    valid : bool
        The matrix meets every constraint. For a proof of infeasibility: the proof holds.
    optimal : bool
        The matrix is valid, and the certificate shows that none is closer by more than the tolerance.
    reasons : list of str
        What failed, in plain words. Empty on success.
    distance, lower_bound : float
        The matrix's distance, and what the certificate proves of every valid matrix's.
    """

    valid: bool
    optimal: bool
    reasons: list[str]
    distance: float
    lower_bound: float

    def __bool__(self) -> bool:
        return self.valid and self.optimal

    def _summary(self) -> Summary:
        headline = "Confirmed" if self else "Valid, but not proven to be the nearest" if self.valid else "Not confirmed"
        return Summary(headline, [("distance", self.distance), ("lower bound", self.lower_bound)], notes=self.reasons)


@dataclass(frozen=True)
class Verdict(Verification):
    definite: bool = False  # X - floor I is definite beyond round-off
    margin: float = 0.0  # a share of its largest eigenvalue that X was asked to clear, if it does


def recheck(
    A: MatrixLike, X: MatrixLike | None, certificate: Certificate | None, options: RepairOptions
) -> Verification:
    """`verify`."""
    tol, statement = options.control().tol, state_problem(A, options)
    problem = statement.problem
    if certificate is None:
        certificate = empty_certificate(problem)
    elif not isinstance(certificate, Certificate):
        raise InputError(f"certificate is a {type(certificate).__name__}. Pass a result's or an error's .certificate.")
    if X is None:
        try:
            require_infeasibility(problem, certificate)
        except InvalidCertificate as flaw:
            return Verification(False, False, [str(flaw)], np.inf, 0.0)
        return Verification(True, True, [], np.inf, np.inf)
    matrix = _inputs.as_companion(X, "X", problem.n, problem.labels)
    found = assess(problem, matrix, certificate, tol, statement.decimals)
    return Verification(found.valid, found.optimal, found.reasons, found.distance, found.lower_bound)


def assess(
    problem: Problem,
    X: Array,
    certificate: Certificate,
    tol: float,
    decimals: int | None = None,
    *,
    lifted: bool = False,
    margin: float = 0.0,
    insist: bool = False,
) -> Verdict:
    """Judge a matrix and its certificate. `lifted` judges a solve on the way to rounding, against its raised floor.

    `insist` rejects a matrix that lacks the `margin` or is not definite at once, which spares finding out by how much.
    """
    if not linalg.is_finite(X):
        i, j = first_entry(~np.isfinite(X))
        return Verdict(False, False, [f"Entry {entry_name(i, j, problem.labels)} is {X[i, j]}."], np.nan, 0.0)
    has_margin = margin > 0 and not problem.floor and clears(X, margin)
    if insist and not (has_margin if margin else clears_floor(X, problem.floor)):
        return Verdict(False, False, ["The matrix does not have the margin that it needs."], np.nan, 0.0)
    margin = margin if has_margin else 0.0
    reasons, definite = violations(problem, X, tol, decimals, definite=has_margin or insist)
    if lifted and not reasons and not _meets_lift(problem, X, certificate):
        reasons.append("The matrix does not reach the raised floor.")
    valid, own_distance = not reasons, problem.distance(X)
    try:
        solution = X if decimals is None else _unrounded(problem, X, certificate, decimals)
        bound, lifted_bound = lower_bounds(problem, certificate)
    except InvalidCertificate as flaw:
        return Verdict(valid, False, [*reasons, str(flaw)], own_distance, 0.0, definite, margin)
    distance = own_distance if solution is X else problem.distance(solution)
    gap = distance - (lifted_bound if lifted or decimals is not None else bound)
    allowed = problem.allowed_gap(solution, tol)
    if not gap <= allowed + NEGLIGIBLE:
        lacks_decimals = decimals is None and certificate.unrounded is not None
        hint = " It is for a rounded matrix: pass decimals." if lacks_decimals else ""
        reasons.append(
            f"The certificate leaves a gap of {gap:.3g} between the distance and its lower bound, and the tolerance "
            f"allows {allowed:.3g}.{hint}"
        )
    bound = min(bound, own_distance) if valid else bound
    return Verdict(valid, not reasons, reasons, own_distance, bound, definite, margin)


def violations(
    problem: Problem, X: Array, tol: float, decimals: int | None = None, *, definite: bool = False
) -> tuple[list[str], bool]:
    """Each kind of constraint that the finite X breaks, with an instance; and whether X clears its floor.

    `definite` says that the latter is already known.
    """
    reasons, labels = [], problem.labels
    if not linalg.is_symmetric(X):
        i, j = first_entry(np.abs(X - X.T))
        reasons.append(f"The matrix is not symmetric: entry {entry_name(i, j, labels)} differs from its mirror.")
        X = X / 2 + X.T / 2
    if not problem.box.contains(X):
        lower, upper = problem.box.dense()
        i, j = first_entry(np.maximum(lower - X, X - upper))
        low, high = float(lower[i, j]), float(upper[i, j])
        wanted = f"be {low!r}" if low == high else f"lie between {low!r} and {high!r}"
        reasons.append(f"Entry {entry_name(i, j, labels)} is {float(X[i, j])!r} and must {wanted}.")
    if decimals is not None and (off_grid := np.round(X, decimals) != X).any():
        reasons.append(f"Entry {entry_name(*first_entry(off_grid), labels)} has more than {decimals} decimals.")
    if (equalities := problem.equalities) is not None:
        found = equalities.apply(X)
        allowed = max(EQUALITY_SHARE * tol, round_off(problem.n)) * equalities.sizes(X.diagonal())
        if (broken := np.abs(found - equalities.values) > allowed).any():
            k = int(np.argmax(broken))
            reasons.append(f"Constraint {k} gives {found[k]:.12g} and must give {equalities.values[k]:.12g}.")
    definite = definite or clears_floor(X, problem.floor)
    if not definite and not meets_floor(X, problem.floor):
        least = linalg.eigvalsh(X)[0]
        reasons.append(f"The least eigenvalue is about {least:.3g} and must be at least {problem.floor:g}.")
    return reasons, definite


def clears_floor(X: Array, floor: float) -> bool:
    """Whether X - floor I is definite by so much that any implementation of Cholesky's method will agree."""
    return is_definite(X, -floor - round_off(len(X)) / 2 * np.abs(X.diagonal()))


def meets_floor(X: Array, floor: float) -> bool:
    """Whether X - floor I is semidefinite to round-off, each row judged on its own scale."""
    allowance = round_off(len(X)) * np.abs(X.diagonal())
    if floor > 0:
        X = X.copy()
        diagonal_of(X)[...] -= floor
    return is_semidefinite(X, allowance)


def largest_lift(n: int, decimals: int) -> float:
    """A rise of the floor that no rounding can use up, since it moves no eigenvalue by more than half of this."""
    return n * 10.0**-decimals


def _unrounded(problem: Problem, X: Array, certificate: Certificate, decimals: int) -> Array:
    solution = X if certificate.unrounded is None else np.asarray(certificate.unrounded)
    if solution.shape != X.shape or not np.isfinite(solution).all():
        raise InvalidCertificate("The solution that the certificate carries is for another problem.")
    # A search of the grid may have found a nearer matrix, but none that is merely as near.
    rounded = np.round(solution, decimals)
    if not (np.array_equal(rounded, X) or problem.distance(X) < problem.distance(rounded)):
        raise InvalidCertificate(
            "The matrix is neither the rounding of the solution that the certificate carries, nor nearer than that."
        )
    if not 0 <= certificate.lift <= largest_lift(problem.n, decimals):
        raise InvalidCertificate("The certificate raises the eigenvalue floor by more than rounding can need.")
    if certificate.lift and not _meets_lift(problem, solution, certificate):
        raise InvalidCertificate("The solution that the certificate carries does not reach its raised floor.")
    return solution


def _meets_lift(problem: Problem, X: Array, certificate: Certificate) -> bool:
    """Whether X shows that the raised floor can be met. If it could not, any bound at all would follow from it."""
    if not certificate.lift:
        return True
    if not (np.array_equal(X, X.T) and np.array_equal(problem.box.clip(X.copy()), X)):
        return False
    room = X - (problem.floor + certificate.lift) * np.eye(problem.n)
    if certificate.face is not None:
        room += certificate.lift * linalg.gram(forced_null_space(problem, certificate.face))
    return is_semidefinite(room, round_off(problem.n) * np.abs(X.diagonal()))
