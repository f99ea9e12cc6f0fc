"""From any proof of infeasibility to a few constraints that cannot hold together, named for the user."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramsmith._errors import InfeasibleError, in_words
from gramsmith._inputs import entry_name, first_entry, label_of, list_names
from gramsmith._numerics import linalg
from gramsmith._repair.presolve.conflict_search import Conflict, ConflictSearch
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.proof.certificate import Certificate

_ENTRIES_SHOWN = 15  # a whole block of five objects
_SLIGHT_MISS = 1e-3  # in the least eigenvalue on the correlation scale: what three or four decimals can do
_ADVICE = "An entry that is given a large weight, instead of being held, moves only as far as it must."


def explain(
    problem: Problem, certificate: Certificate, control: Control, solve: Callable[..., object], advice: str = _ADVICE
) -> InfeasibleError:
    """The error to raise, given a certificate that `require_infeasibility` accepts. `solve` is the driver's."""
    if (problem.box.lower > problem.box.upper).any():
        return _empty_range(problem, certificate)
    search = ConflictSearch(problem, control, solve)
    conflict, certificate = search.shrink(certificate)
    floor_matters = problem.floor > 0 and not search.holds_without_floor(conflict)
    remark = _rounding_remark(problem, conflict)

    lower, upper = problem.box.diagonal()
    is_correlation = bool((lower == 1).all() and (upper == 1).all())
    if is_correlation and (len(conflict.equalities) or (conflict.rows != conflict.columns).any()):
        pairs = conflict.rows != conflict.columns
        conflict = replace(conflict, rows=conflict.rows[pairs], columns=conflict.columns[pairs])
    entries = list(zip(conflict.rows.tolist(), conflict.columns.tolist(), strict=True))

    clauses = [_entry_clause(problem, certificate, i, j) for i, j in entries[:_ENTRIES_SHOWN]]
    clauses += [_equality_clause(problem, k) for k in conflict.equalities[:_ENTRIES_SHOWN].tolist()]
    if more := len(entries) + len(conflict.equalities) - len(clauses):
        objects = list_names(label_of(i, problem.labels) for i in conflict.objects.tolist())
        clauses.append(f"{more:,} more constraints on {objects} hold")
    kind = "correlation matrix" if is_correlation else "positive semidefinite matrix"
    floor = f" with no eigenvalue below {problem.floor:.12g}" if floor_matters else ""
    remedy = "Change or drop " + ("that constraint" if len(clauses) == 1 else "at least one of these")
    message = (
        f"The constraints are infeasible: there is no {kind}{floor} in which {in_words(clauses)}. {remark}"
        f"{remedy}{', or lower min_eigenvalue' if floor_matters else ''}."
    )
    if len(entries) > 1:
        message += f" {advice}"
    named = sorted({*entries, *_equality_entries(problem, conflict)})
    labels = problem.labels
    return InfeasibleError(message, [(label_of(i, labels), label_of(j, labels)) for i, j in named], certificate)


def _empty_range(problem: Problem, certificate: Certificate) -> InfeasibleError:
    lower, upper = problem.box.dense()
    empty = np.triu(lower > upper)
    i, j = first_entry(empty)
    low, high, value = lower[i, j], upper[i, j], problem.target[i, j]
    if i == j and 1 in (low, high) and (lower.diagonal() >= 1).all() and (upper.diagonal() <= 1).all():
        other = high if low == 1 else low
        held = "is fixed at" if other == value else "must be at most" if low == 1 else "must be at least"
        cause, remedy = f"{held} {other:.12g}, and the diagonal must be 1", "Correct that value, or leave it free"
    else:
        kept, side, bound = (low, "upper", high) if abs(value - low) <= abs(value - high) else (high, "lower", low)
        cause, remedy = f"is fixed at {kept:.12g}, and its {side} bound is {bound:.12g}", "Widen the bound, or free it"
    others = np.count_nonzero(empty) - 1
    return InfeasibleError(
        f"The constraints are infeasible: entry {entry_name(i, j, problem.labels)} {cause}. {remedy}."
        + (f" {others:,} more {'entry has' if others == 1 else 'entries have'} such a conflict." if others else ""),
        [(label_of(i, problem.labels), label_of(j, problem.labels))],
        certificate,
    )


def _rounding_remark(problem: Problem, conflict: Conflict) -> str:
    """A sentence for a fixed block that is all but valid, as a singular one is once its entries have been rounded."""
    m, block = len(conflict.objects), np.ix_(conflict.objects, conflict.objects)
    if m < 2 or len(conflict.rows) < m * (m + 1) // 2 or len(conflict.equalities):
        return ""
    lower, upper = (side[block] for side in problem.box.dense())
    if (lower != upper).any() or (upper.diagonal() <= 0).any():
        return ""
    root = np.sqrt(upper.diagonal())
    miss = -linalg.eigvalsh((upper - problem.floor * np.eye(m)) / np.outer(root, root))[0]
    return f"They miss by only {miss:.1g}, which rounding may have caused. " if 0 < miss < _SLIGHT_MISS else ""


def _entry_clause(problem: Problem, certificate: Certificate, i: int, j: int) -> str:
    low, high = (side[0, j] for side in problem.box.dense(slice(i, i + 1)))
    duals = [proof.dual[i, j] for proof in (certificate, certificate.face) if proof is not None]
    if low == high:
        state = f"{low:.12g}"
    elif min(duals) < 0 < max(duals):
        state = f"between {low:.12g} and {high:.12g}"
    else:
        state = f"at most {high:.12g}" if max(duals) > 0 else f"at least {low:.12g}"
    return f"{entry_name(i, j, problem.labels)} is {state}"


def _equality_clause(problem: Problem, k: int) -> str:
    assert problem.equalities is not None
    entries = _entries_of(problem, k)
    names = ", ".join(entry_name(i, j, problem.labels) for i, j in entries[:3])
    scope = "whose matrix is zero" if not entries else f"on {names}" if len(entries) <= 3 else f"on {names} and more"
    return f"constraint {k}, {scope}, gives {problem.equalities.values[k]:.12g}"


def _entries_of(problem: Problem, k: int) -> list[tuple[int, int]]:
    """The entries in an equality, or one more than can be shown of those with the largest coefficients."""
    assert problem.equalities is not None
    row = problem.equalities.operator[[k]]
    i, j = np.divmod(row.indices, problem.n)
    order = np.argsort(-np.abs(row.data[i <= j]), kind="stable")[: _ENTRIES_SHOWN + 1]
    return list(zip(i[i <= j][order].tolist(), j[i <= j][order].tolist(), strict=True))


def _equality_entries(problem: Problem, conflict: Conflict) -> list[tuple[int, int]]:
    """The entries of the short equalities. A long one points at no entry, and counts only if nothing else does."""
    each = [_entries_of(problem, k) for k in conflict.equalities.tolist()]
    short = [entry for entries in each if len(entries) <= _ENTRIES_SHOWN for entry in entries]
    return short if short or len(conflict.rows) else each[0][:_ENTRIES_SHOWN]
