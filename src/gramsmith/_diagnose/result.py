"""What `diagnose` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from gramsmith._diagnose.advice import Advice
from gramsmith._diagnose.findings import Finding
from gramsmith._diagnose.meaning import NOUNS, Meaning
from gramsmith._display import Displayed, Summary, Table, plot_matrix, shown_positions
from gramsmith._types import Array, Figure, Labels

_CAUSES = {
    "distances": "it seems to hold distances",
    "asymmetric": "asymmetric",
    "unknown_entries": "incomplete",
    "unknown_diagonal": "the diagonal is missing",
    "not_unit_diagonal": "the diagonal is not 1",
    "not_zero_diagonal": "the diagonal is not 0",
    "negative_distance": "some entries are negative",
}


class Diagnosed(NamedTuple):
    n: int
    labels: Labels
    shown: Array  # the input, or a sample of its objects where it was never made dense
    eigenvalues: Array | None
    kind: str | None  # what the user says it is
    meaning: Meaning | None  # what it seems to be, if its diagonal does not fit
    advice: Advice | None

    @property
    def shown_labels(self) -> Labels | Array:
        if len(self.shown) == self.n:
            return self.labels
        return shown_positions(self.n) if self.labels is None else self.labels[shown_positions(self.n)]


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Displayed):
    """What `diagnose` found. It is true if the matrix is valid.

    Attributes
    ----------
    valid : bool
        Whether the matrix is complete, symmetric and positive semidefinite, the last two up to round-off. For
        ``kind="distance"``: complete, symmetric, nowhere negative and zero on the diagonal.
    definiteness : {"definite", "singular", "rounding", "indefinite", "unknown"}
        "rounding" is indefinite by no more than the digits given explain. With gaps it is "unknown", unless the
        known entries already rule out a valid matrix.
    findings : tuple of Finding
        Each has a `code`, a `severity` and a `message`. Errors come first.
    next_step : str or None
        The call that would make the matrix a valid kernel. Where the entries could be of two kinds, it is
        `diagnose` with the likelier `kind`. None if it is one already, or if only the user can supply what it lacks.
    min_eigenvalue, max_eigenvalue : float or None
        None with gaps, as are `n_negative`, `rank` and `condition`.
    n_negative, rank : int or None
        The eigenvalues below zero, and those other than zero, by more than round-off.
    condition : float or None
        The largest eigenvalue over the least: infinite if singular, None if some are negative.
    asymmetry : float
        The largest difference between the two sides of a pair.
    n_unknown : int
        Unknown entries on and above the diagonal that have no mirror to take.
    at_fault : dict
        The objects that carry most of the negative eigenvalues, by label or position, each with its share.
    duplicates : list of lists
        Groups of objects with equal rows.
    zero_variances : list
        Objects with zero on the diagonal.
    """

    valid: bool
    definiteness: str
    findings: tuple[Finding, ...]
    min_eigenvalue: float | None
    max_eigenvalue: float | None
    n_negative: int | None
    rank: int | None
    condition: float | None
    asymmetry: float
    n_unknown: int
    at_fault: dict[Hashable, float]
    duplicates: list[list[Hashable]]
    zero_variances: list[Hashable]
    _details: Diagnosed

    @property
    def next_step(self) -> str | None:
        return None if self._details.advice is None else str(self._details.advice)

    def __bool__(self) -> bool:
        return self.valid

    def plot(self) -> Figure:
        """A Matplotlib figure of the matrix and its eigenvalues. Needs the extra "plot"."""
        return plot_matrix(self._details.shown, self._details.shown_labels, title="Matrix", n_total=self._details.n)

    def _headline(self) -> str:
        kind, meaning = NOUNS[self._details.kind or "kernel"], self._details.meaning
        if self.valid:
            how = {"definite": ", positive definite", "singular": ", but singular"}.get(self.definiteness, "")
            return f"A valid {kind}{how}"
        codes = {finding.code for finding in self.findings}
        named = list(dict.fromkeys(words for code, words in _CAUSES.items() if code in codes))
        if meaning is None and self.definiteness in ("indefinite", "rounding"):
            named.append("indefinite" if self.definiteness == "indefinite" else "slightly indefinite, from rounding")
        return f"Not a valid {kind}: {', '.join(named)}"

    def _summary(self) -> Summary:
        n = self._details.n
        numbering = ", rows counted from 0" if self._details.labels is None and self.findings else ""
        facts = [("size", f"{n:,} by {n:,}{numbering}")]
        if self.min_eigenvalue is not None and self._details.meaning is None:
            facts.append(("eigenvalues", f"{self.min_eigenvalue:.4g} to {self.max_eigenvalue:.4g}"))
        if self.valid and self.definiteness == "definite":
            facts.append(("condition number", f"{self.condition:.3g}"))
        rows = [(label, f"{share:.1%}") for label, share in self.at_fault.items()]
        table = Table("Most at fault", ("row", "share of the negative part"), rows, n_labels=1)
        notes = [finding.message for finding in self.findings]
        return Summary(self._headline(), facts, [table], notes, f"Next: {self.next_step}" if self.next_step else "")
