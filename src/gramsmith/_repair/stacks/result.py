"""What `nearest_psd`, `nearest_correlation` and `verify` return for a stack."""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramsmith._display import Account, Displayed, Summary, Table, account_of, counted
from gramsmith._inputs import label_of, list_names
from gramsmith._repair.problem.margin import remarks_on_use
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.record import Terms
from gramsmith._repair.result import CHANGES_SHOWN, Repair, Repaired
from gramsmith._repair.stacks.certificates import of_member
from gramsmith._repair.stacks.members import as_given, member_name
from gramsmith._repair.stacks.request import Request
from gramsmith._results import Status
from gramsmith._schema import Stored, stored
from gramsmith._types import Array, DataFrame, Labels

_MEMBERS_REPORTED = 20
_MOST_IN_A_RECORD = 500_000  # rows of the sheet that lists every member
_COLUMNS = ("member", "status", "distance", "lower bound", "largest change")


@stored("values", "original", "labels", "keys", "outcomes", "outcome", request=Request)
class Stacked(NamedTuple):
    values: Array
    original: Array  # symmetric, NaN where the entry was unknown
    labels: Labels
    keys: Labels  # of the members
    outcomes: list[tuple[str, str]]  # each pair of a status and a solver that occurs
    outcome: Array  # each member's, by its position among them
    request: Request

    def changed(self) -> Array:
        return np.asarray((self.values != self.original).any(axis=(1, 2)))


@stored(
    "feasible", "centred", "singular", "distance", "lower_bound", "n_iter", certificate=Certificate,
    inline={"_details": Stacked},
)  # fmt: skip
@dataclass(frozen=True, eq=False, repr=False)
class RepairStack(Displayed, Stored):
    """The repairs of a stack of m matrices. ``rs[i]`` is the `Repair` of one, and iterating gives them all.

    Attributes
    ----------
    matrix : (m, n, n) array, or a DataFrame if the stack came as one
    status, feasible, centred, singular, distance, lower_bound, solver, n_iter : (m,) arrays
        As in `Repair`, for each member.
    certificate : Certificate
        The proofs of all members, for `verify`.
    """

    _kind = "repair_stack"

    feasible: Array
    centred: Array
    singular: Array
    distance: Array
    lower_bound: Array
    certificate: Certificate
    n_iter: Array
    _details: Stacked

    @cached_property
    def matrix(self) -> Array | DataFrame:
        return as_given(self._details.values, self._details.labels, self._details.keys)

    @cached_property
    def status(self) -> Array:
        return np.array([Status(status) for status, _ in self._details.outcomes], object).take(self._details.outcome)

    @cached_property
    def solver(self) -> Array:
        return np.array([solver for _, solver in self._details.outcomes], object).take(self._details.outcome)

    def __len__(self) -> int:
        return len(self.distance)

    def __iter__(self) -> Iterator[Repair]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> Repair:
        if not isinstance(position, numbers.Integral):
            raise TypeError(f"A member is chosen by its position, not by {position!r}. For several, index .matrix.")
        if not -len(self) <= (k := int(position)) < len(self):
            raise IndexError(f"There is no member {k} in a stack of {len(self):,}.")
        own, request = self._details, self._details.request
        status, solver = own.outcomes[own.outcome[k]]
        varies = request.arrays or request.settings["keep_diagonal"] or request.settings["standardize"]
        return Repair(
            Status(status), bool(self.feasible[k]), bool(self.centred[k]), bool(self.singular[k]),
            float(self.distance[k]), float(self.lower_bound[k]), of_member(self.certificate, k), solver,
            int(self.n_iter[k]), Repaired(own.values[k], own.original[k], own.labels, request.options(k).settings()),
            _terms=self._terms_of(k) if varies else self._common_terms,
        )  # fmt: skip

    def _terms_of(self, k: int) -> Terms:
        return Terms.of(state_problem(self._details.original[k], self._details.request.options(k)).problem)

    @cached_property
    def _common_terms(self) -> Terms:
        return self._terms_of(0)

    def _first(self, count: int) -> list[int]:
        """The members that a reader wants to see: unfinished ones, and then those that moved most."""
        unfinished = self.status != Status.OPTIMAL
        order = np.lexsort((-self.distance, ~unfinished))
        return [int(k) for k in order[(unfinished | self._details.changed())[order]][:count]]

    def _table(self, title: str, members: Sequence[int]) -> Table:
        own = self._details
        changes = np.nan_to_num(np.abs(own.values[members] - own.original[members])).max(axis=(1, 2))
        figures = [part[members].tolist() for part in (self.status, self.distance, self.lower_bound)]
        names = [[str(label_of(k, own.keys)) for k in members]] if own.keys is not None else []
        rows = list(zip(members, *names, *figures, changes.tolist(), strict=True))
        return Table(title, (_COLUMNS[0], *["key"] * len(names), *_COLUMNS[1:]), rows, n_labels=1 + len(names))

    def _summary(self) -> Summary:
        own, first = self._details, self._first(CHANGES_SHOWN)
        (m, n, _), changed = own.values.shape, own.changed()
        counts = {status: np.count_nonzero(self.status == status) for status in dict(own.outcomes)}
        facts: list[tuple[str, object]] = [
            ("status", ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)),
            ("changed", np.count_nonzero(changed)),
            ("median distance", np.median(self.distance)),
            ("largest distance", self.distance.max()),
        ]
        remarks = (
            (~self.feasible, "The constraints are not met"),
            (~self.centred, "The unknown entries are not shown to be those of largest determinant"),
            (self.singular & self.feasible, "A Cholesky factorisation may fail, since the matrix is singular,"),
        )
        notes = [f"{text} in {members_named(holds)}." for holds, text in remarks if holds.any()]
        for k in first[:1]:
            advice = remarks_on_use(own.values[k], bool(self.singular[k]), own.labels) if self.feasible[k] else []
            notes += [f"{member_name(k, own.keys)}, for one: {remark}" for remark in advice]
        headline = f"Repair of {counted(m, 'matrix', 'matrices')} of size {n} by {n}"
        return Summary(headline, facts, [self._table("Members that moved most", first)], notes)

    def _account(self) -> Account:
        own, first, account = self._details, self._first(_MEMBERS_REPORTED), super()._account()
        account = replace(
            account, kind="Repair of a stack", matrix=None, labels=own.labels, settings=own.request.settings,
            tables=[self._table("Members that moved most", first)],
            sheets={"Members": self._table("", range(min(len(self), _MOST_IN_A_RECORD)))},
            passages={"Checking it": [
                "Each member has its own proof, which `verify` rechecks from the stack, the result and the "
                "certificate. In Python, rs[i].report(...) writes the whole record of member i."
            ]},
        )  # fmt: skip
        if not first:
            return replace(account, lead="Every member was valid, and none was changed.")
        worst = account_of(self[first[0]])
        lead = f"{member_name(first[0], own.keys)} heads the table below, and is the one that is shown in detail."
        return replace(account, lead=lead, matrix=worst.matrix, original=worst.original)


def members_named(chosen: Array) -> str:
    members = np.flatnonzero(chosen)
    return f"{'member' if len(members) == 1 else 'members'} {list_names(members)}"


@dataclass(frozen=True, eq=False, repr=False)
class StackVerification(Displayed):
    """What `verify` found of a stack. It is truthy when every member is valid and optimal.

    Attributes
    ----------
    valid, optimal, distance, lower_bound : (m,) arrays
        As in `Verification`, for each member.
    reasons : list of str
        What failed in the first few members that did. Empty on success.
    """

    valid: Array
    optimal: Array
    reasons: list[str]
    distance: Array
    lower_bound: Array

    def __bool__(self) -> bool:
        return bool(self.optimal.all())

    def _summary(self) -> Summary:
        is_valid = self.valid.all()
        headline = "Confirmed" if self else "Valid, but not proven to be the nearest" if is_valid else "Not confirmed"
        facts = [("members", len(self.valid)), ("valid", self.valid.sum()), ("optimal", self.optimal.sum())]
        return Summary(headline, facts, notes=self.reasons)
