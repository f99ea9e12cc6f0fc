"""What `variance_range` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gramsmith._display import Account, Displayed, Summary, Table
from gramsmith._display.changes import count_unknown, filled_table
from gramsmith._inputs import label_of, with_labels
from gramsmith._repair.account import PROVEN
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.record import Terms, proof_sheets
from gramsmith._repair.variance_range.proof import End
from gramsmith._results import Status
from gramsmith._schema import Key, Stored, stored
from gramsmith._types import Array, DataFrame, Labels

_ENTRIES_SHOWN = 10


class VarianceEnd(float):
    """One end of a `VarianceRange`. It is a float: the variance that `matrix` gives.

    Attributes
    ----------
    matrix : (n, n) array, or DataFrame for labelled input
        A valid completion. None, with a variance of NaN, if the solver was stopped before it found one.
    bound : float
        No valid completion reaches this variance or goes beyond it. A low bound may be just below zero.
    certificate : Certificate
        The proof of that: one of infeasibility for `verify`, once ``(np.outer(e, e), bound)`` is added to the
        `constraints`.
    """

    matrix: Array | DataFrame | None
    bound: float
    certificate: Certificate | None


@stored("original", "labels", "exposures", "settings", ends=Key(holds=(End,)), terms=Terms)
@dataclass(frozen=True, eq=False)
class Ranged:
    original: Array  # NaN where the entry is not held
    labels: Labels
    exposures: Array
    settings: dict[str, Any]
    ends: list[End]
    terms: Terms


@stored("n_iter", status=Key(read=Status), inline={"_details": Ranged})
@dataclass(frozen=True, eq=False, repr=False)
class VarianceRange(Displayed, Stored):
    """The least and the greatest variance of a portfolio. It unpacks as ``low, high``.

    Attributes
    ----------
    low, high : VarianceEnd
        Floats that also have a `matrix`, a `bound` and a `certificate`.
    status : Status
        "optimal" if each end is within the tolerance of its bound; otherwise "max_iter", "max_time" or "stalled".
    n_iter : int
    """

    _kind = "variance_range"

    status: Status
    n_iter: int
    _details: Ranged

    @cached_property
    def low(self) -> VarianceEnd:
        return self._end(self._details.ends[0])

    @cached_property
    def high(self) -> VarianceEnd:
        return self._end(self._details.ends[1])

    def __iter__(self) -> Iterator[VarianceEnd]:
        return iter((self.low, self.high))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, position: int) -> VarianceEnd:
        return (self.low, self.high)[position]

    def _end(self, found: End) -> VarianceEnd:
        end = VarianceEnd(found.variance)
        end.matrix = None if found.values is None else with_labels(found.values, self._details.labels)
        end.bound, end.certificate = found.bound, found.certificate
        return end

    def _summary(self) -> Summary:
        low, high = np.sqrt([self.low, self.high])
        rows = [
            (name, float(np.sqrt(end)), float(end), max(end.bound, 0.0))
            for name, end in zip(("least", "greatest"), self, strict=True)
        ]
        headline = f"The standard deviation can go from {low:.6g} to {high:.6g}"
        facts = [("status", self.status), ("free entries", count_unknown(self._details.original))]
        table = Table("The two ends", ("end", "standard deviation", "variance", "proven bound"), rows, n_labels=1)
        return Summary(
            headline if self.status == "optimal" else f"Not converged. {headline}, or further", facts, [table]
        )

    def _account(self) -> Account:
        details, summary = self._details, self._summary()
        exposures = [(label_of(k, details.labels), value) for k, value in enumerate(details.exposures.tolist())]
        proven = (
            "Each end comes with a valid matrix that keeps the known entries and gives that variance, and with a "
            "certificate that no such matrix reaches its bound. Every variance between the two ends is possible too."
        )
        parts = [self._part(end, side) for end, side in zip(details.ends, (-1, 1), strict=True)]
        return Account(
            kind="Range of a portfolio's risk", headline=summary.headline, good=self.status == "optimal",
            original=details.original, labels=details.labels, tables=summary.tables, settings=details.settings,
            passages={PROVEN: [proven]}, sheets={"Exposures": Table("", ("row", "exposure"), exposures, n_labels=1)},
            verifiable=all(part.verifiable for part in parts), parts=parts,
        )  # fmt: skip

    def _part(self, end: End, side: int) -> Account:
        original, labels, proof = self._details.original, self._details.labels, end.certificate
        kind = "The greatest variance" if side > 0 else "The least variance"
        if end.values is None or proof is None:
            return Account(kind=kind, headline="No valid matrix was found", good=False)
        headline = f"This matrix gives {end.variance:.8g}, a standard deviation of {end.variance**0.5:.6g}"
        face = proof.face and replace(proof.face, multipliers=proof.face.multipliers[:-1])
        sheets = proof_sheets(
            self._details.terms, replace(proof, multipliers=proof.multipliers[:-1], face=face), labels
        )
        sheets["End"] = Table("", ("variance", "bound", "side"), [(end.variance, end.bound, side)])
        return Account(
            kind=kind, headline=headline,
            matrix=end.values, original=original, labels=labels, sheets=sheets, verifiable=True,
            tables=[filled_table(original, end.values, labels, _ENTRIES_SHOWN)],
        )  # fmt: skip
