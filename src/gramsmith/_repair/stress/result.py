"""What `stress` returns."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from gramsmith._display import Account, Displayed, Summary, Table, account_of, counted
from gramsmith._display.changes import CHANGE_COLUMNS, asked_then_followed, changed_table
from gramsmith._display.heat import peak
from gramsmith._errors import InfeasibleError, in_words
from gramsmith._inputs import check_integer, first_entry, label_of
from gramsmith._repair.account import PROVEN, repair_account
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.record import Terms, proof_sheets
from gramsmith._repair.result import CHANGES_SHOWN, Repair, Repaired
from gramsmith._repair.stress.reach import Ranges
from gramsmith._results import Status, details_of
from gramsmith._schema import Key, Stored, schema_of, stored
from gramsmith._types import Array, DataFrame

_FIGURES = ("status", "n_asked", "distance", "largest_change", "row", "column")
_OF_A_REPAIR = schema_of(Repair)
assert _OF_A_REPAIR is not None


class ImpossibleScenario(InfeasibleError):
    """An `InfeasibleError` that also has `ranges`: for each key in conflict, the least and greatest possible value."""

    ranges: Ranges


@stored("places", "values")
@dataclass(frozen=True, eq=False)
class Asked:
    """The entries of a scenario, in the matrix's units, by their flat positions above the diagonal."""

    places: Array
    values: Array

    def put_in(self, matrix: Array) -> Array:
        matrix = matrix.copy()
        matrix.flat[self.places] = matrix.T.flat[self.places] = self.values
        return matrix

    def sheet(self, n: int) -> Array:
        return self.put_in(np.full((n, n), np.nan))


@stored(inline=_OF_A_REPAIR.inline, given=(), **_OF_A_REPAIR.keys, asked=Key("_asked", holds=(Asked,)))
@dataclass(frozen=True, eq=False, repr=False)
class Stress(Repair):
    """A valid matrix that holds a scenario. It has the attributes of a `Repair`.

    `distance` and `lower_bound` measure what followed: they start from the matrix with the scenario's values put in.
    """

    _kind = "stress"

    _asked: Asked

    def changes(self, top: int | None = None) -> DataFrame:
        """A DataFrame of row, column, before, after, change and cause, which is "asked" or "followed".

        Every entry that was asked for comes first. Each group is ordered by size, and `top` limits the others.
        """
        import pandas as pd

        after, before, labels, _ = self._details
        asked = ~np.isnan(self._asked.sheet(len(after)))
        i, j = asked_then_followed(before, after, asked, None if top is None else check_integer(top, "top"))
        names = [k if labels is None else labels.to_flat_index()[k] for k in (i, j)]
        columns = *names, before[i, j], after[i, j], after[i, j] - before[i, j]
        cause = np.where(asked[i, j], "asked", "followed")
        return pd.DataFrame(dict(zip(CHANGE_COLUMNS, columns, strict=True)) | {"cause": cause})

    def _start(self) -> Array:
        return self._asked.put_in(self._details.original)

    def _figures(self) -> tuple[object, ...]:
        sizes = np.nan_to_num(np.abs(self._details.values - self._start()))
        where = [label_of(k, self._details.labels) if sizes.any() else None for k in first_entry(sizes)]
        return self.status, len(self._asked.places), self.distance, peak(sizes), *where

    def _tables(self, top: int) -> list[Table]:
        after, before, labels, _ = self._details
        only_asked = np.where(np.isnan(self._asked.sheet(len(after))), after, before)
        asked = changed_table(only_asked, after, labels, top)
        title = "Asked for" if len(self._asked.places) <= top else "Asked for: the largest changes"
        followed = changed_table(self._start(), after, labels, top)
        return [replace(asked, title=title), replace(followed, title="What followed: the largest changes")]

    def _summary(self) -> Summary:
        n, summary = len(self._details.values), super()._summary()
        facts = [summary.facts[0], ("entries asked for", len(self._asked.places)), *summary.facts[1:]]
        return Summary(f"Stress of a {n} by {n} matrix", facts, self._tables(CHANGES_SHOWN), summary.notes)

    def _account(self) -> Account:
        details, (_, n_asked, _, largest, *_) = self._details, self._figures()
        solved = replace(self, _details=details._replace(original=self._start()))
        account = repair_account(solved, self._terms, "the input with the scenario's values put in")
        headline = "The scenario holds, and the rest moved as little as it could"
        if not account.good:
            headline = account.headline
        elif details.settings.get("decimals") is not None:
            headline = f"The scenario holds, in a valid matrix of {counted(details.settings['decimals'], 'decimal')}"
        elif not largest:
            headline = "The scenario holds, and no other known entry had to move"
        asked = self._asked.sheet(len(details.values))
        lead = f"{counted(len(self._asked.places), 'entry was', 'entries were')} asked for."
        return replace(
            account, kind="Stress test", headline=headline, original=details.original,
            lead=lead + f" The largest change that followed is {largest:.3g}." * bool(largest),
            figures=[("Entries asked for", n_asked), ("Distance of what followed", self.distance)],
            tables=self._tables(2 * CHANGES_SHOWN), asked=~np.isnan(asked),
            sheets={"Scenario": asked, **account.sheets},
        )  # fmt: skip


@stored(
    "message", "conflicts", "ranges", certificate=Certificate, asked=Key("_asked", holds=(Asked,)),
    terms=Key("_terms", holds=(Terms,)), inline={"_details": Repaired},
)  # fmt: skip
@dataclass(frozen=True, eq=False, repr=False)
class ImpossibleStress(Displayed):
    """Stands among `Scenarios` for one that no valid matrix holds. Asking for its `matrix` raises `InfeasibleError`.

    Attributes
    ----------
    status : Status
        "infeasible".
    message : str
    conflicts, ranges, certificate
        As on the `InfeasibleError` of a single scenario.
    """

    status, feasible, distance = Status.INFEASIBLE, False, np.nan

    message: str
    conflicts: list[tuple[Hashable, Hashable]]
    ranges: Ranges
    certificate: Certificate
    _asked: Asked
    _terms: Terms
    _details: Repaired  # whose values are the original's

    @property
    def matrix(self) -> NoReturn:
        raise self._error()

    def changes(self, top: int | None = None) -> NoReturn:
        """Raises `InfeasibleError`."""
        raise self._error()

    def _error(self) -> ImpossibleScenario:
        error = ImpossibleScenario(self.message, self.conflicts, self.certificate)
        error.ranges = self.ranges
        return error

    def _figures(self) -> tuple[object, ...]:
        return self.status, len(self._asked.places), np.nan, np.nan, None, None

    def _summary(self) -> Summary:
        return Summary("An impossible scenario", notes=[self.message])

    def _account(self) -> Account:
        _, original, labels, settings = self._details
        sheets = {"Scenario": self._asked.sheet(len(original)), **proof_sheets(self._terms, self.certificate, labels)}
        return Account(
            kind="Stress test", headline="No matrix was produced", good=False, original=original,
            labels=labels, notes=[self.message], settings=settings, sheets=sheets, verifiable=True,
        )  # fmt: skip


@stored(names="_names", results=Key("_results", holds=(Stress, ImpossibleStress)))
@dataclass(frozen=True, eq=False, repr=False)
class Scenarios(Displayed, Stored, Mapping[Hashable, Stress | ImpossibleStress]):
    """A mapping from each scenario's name to its `Stress`, or to an `ImpossibleStress`."""

    _kind = "scenarios"

    _names: list[Hashable]
    _results: list[Stress | ImpossibleStress]

    def __getitem__(self, name: Hashable) -> Stress | ImpossibleStress:
        return dict(zip(self._names, self._results, strict=True))[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def summary(self) -> DataFrame:
        """A row for each scenario: its status, `n_asked`, the `distance` and the `largest_change` of what followed,
        the `row` and `column` of that change, and a `message` if it is impossible."""
        import pandas as pd

        index = pd.Index(self._names, name="scenario", tupleize_cols=False)
        rows = [(*result._figures(), getattr(result, "message", "")) for result in self._results]
        table = pd.DataFrame(rows, index, (*_FIGURES, "message"), dtype=object)
        return table.astype({"status": str, "n_asked": int, "distance": float, "largest_change": float, "message": str})

    def _table(self) -> Table:
        rows = []
        for name, result in self.items():
            status, n_asked, distance, largest, *where = result._figures()
            at = "" if where[0] is None else ", ".join(map(str, where))
            rows.append((name, status, n_asked, *((distance, largest, at) if distance == distance else ("", "", ""))))
        columns = ("scenario", "status", "entries asked for", "distance", "largest that followed", "at")
        return Table("Scenarios", columns, rows, n_labels=1)

    def _summary(self) -> Summary:
        n, impossible = len(details_of(self._results[0]).original), [r for r in self.items() if not r[1].feasible]
        headline = f"{counted(len(self), 'scenario')} on a {n} by {n} matrix"
        notes = [f"{name}: {getattr(result, 'message', 'No valid matrix was found.')}" for name, result in impossible]
        return Summary(headline, tables=[self._table()], notes=notes)

    def _account(self) -> Account:
        parts = [replace(account_of(result), kind=str(name)) for name, result in self.items()]
        _, original, labels, settings = details_of(self._results[0])
        counts = [sum(result.status == status for result in self._results) for status in ("optimal", "infeasible")]
        outcomes = zip([*counts, len(self) - sum(counts)], ("held", "impossible", "not converged"), strict=True)
        proven = (
            "Each optimal scenario's matrix is valid and holds the scenario exactly, and its certificate bounds the "
            "distance of every other that does. The distance is that of what followed: the square root of the sum of "
            "the squared changes, times any weights, on both sides of the diagonal. An impossible scenario's "
            "certificate proves that no valid matrix holds it."
        )
        return Account(
            kind="Stress tests", good=counts[0] == len(self), original=original, labels=labels, settings=settings,
            headline=f"{counted(len(self), 'scenario')}: {in_words([f'{k} {word}' for k, word in outcomes if k])}",
            tables=[self._table()], passages={PROVEN: [proven]}, sheets={"Scenarios": self._table()}, verifiable=True,
            parts=parts,
        )  # fmt: skip
