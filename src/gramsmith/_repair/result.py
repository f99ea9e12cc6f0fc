"""What `nearest_psd` and `nearest_correlation` return."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gramsmith._display import Account, Displayed, Summary, counted, plot_change
from gramsmith._display.changes import CHANGE_COLUMNS, changed_entries, changed_table
from gramsmith._inputs import check_integer, with_labels
from gramsmith._repair.account import repair_account
from gramsmith._repair.problem.margin import remarks_on_use
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.record import Terms
from gramsmith._results import Status
from gramsmith._schema import Key, Stored, stored
from gramsmith._types import Array, DataFrame, Figure, Labels

CHANGES_SHOWN = 5


@stored("values", "original", "labels", "settings")
class Repaired(NamedTuple):
    values: Array
    original: Array  # symmetric, NaN where the entry was unknown
    labels: Labels
    settings: dict[str, Any]  # `RepairOptions.settings`


@stored(
    "feasible", "centred", "singular", "distance", "lower_bound", "solver", "n_iter",
    status=Key(read=Status), certificate=Certificate, inline={"_details": Repaired},
    terms=Key("_terms", holds=(Terms,), default=None),
)  # fmt: skip
@dataclass(frozen=True, eq=False, repr=False)
class Repair(Displayed, Stored):
    """A repaired matrix and the proof of how close it is.

    Attributes
    ----------
    matrix : (n, n) array, or DataFrame for labelled input
    status : Status
        "optimal" if the verifier found the matrix feasible and within the tolerance of the lower bound; otherwise
        "max_iter", "max_time" or "stalled".
    feasible : bool
        The matrix meets every constraint.
    centred : bool
        Unknown entries have the values of largest determinant. True if there are none.
    singular : bool
        The matrix is singular to round-off, so that a Cholesky factorisation may fail.
    distance : float
        ``||W o (matrix - A)||`` over the known entries.
    lower_bound : float
        No valid matrix has a smaller distance.
    certificate : Certificate
        The proof of `lower_bound`, for `verify`.
    solver : str
        The solver that found the matrix.
    n_iter : int
        Iterations over all stages.
    """

    _kind = "repair"

    status: Status
    feasible: bool
    centred: bool
    singular: bool
    distance: float
    lower_bound: float
    certificate: Certificate
    solver: str
    n_iter: int
    _details: Repaired
    _terms: Terms | None = field(default=None, kw_only=True)  # for the record

    @cached_property
    def matrix(self) -> Array | DataFrame:
        return with_labels(self._details.values, self._details.labels)

    def changes(self, top: int | None = None) -> DataFrame:
        """The entries that differ from the input, as a DataFrame of row, column, before, after and change.

        Each pair stands once. The largest changes come first, and filled entries, whose `before` is NaN, last.
        `top` keeps only so many rows.
        """
        import pandas as pd

        after, before, labels, _ = self._details
        i, j = changed_entries(before, after, None if top is None else check_integer(top, "top"))
        names = [k if labels is None else labels.to_flat_index()[k] for k in (i, j)]
        columns = *names, before[i, j], after[i, j], after[i, j] - before[i, j]
        return pd.DataFrame(dict(zip(CHANGE_COLUMNS, columns, strict=True)))

    def plot(self) -> Figure:
        """A Matplotlib figure of the matrix before and after, the change and the spectrum. Needs the extra "plot"."""
        return plot_change(self._details.original, self._details.values, self._details.labels)

    def _account(self) -> Account:
        return repair_account(self, self._terms)

    def _summary(self) -> Summary:
        after, before, labels, settings = self._details
        facts = [
            ("status", self.status),
            ("distance", self.distance),
            ("lower bound", self.lower_bound),
            ("solver", f"{self.solver}, {counted(self.n_iter, 'iteration')}"),
        ]
        remarks = (
            (not self.feasible, "The matrix does not meet the constraints."),
            (not self.centred, "The unknown entries are not shown to be those of largest determinant."),
            (
                settings.get("decimals") is not None and self.distance > 0,
                "The status is that of the solve before rounding. A nearer matrix with as many decimals may exist.",
            ),
        )
        notes = [text for holds, text in remarks if holds]
        notes += remarks_on_use(after, self.singular, labels) if self.feasible else []
        tables = [changed_table(before, after, labels, CHANGES_SHOWN)]
        return Summary(f"Repair of a {len(after)} by {len(after)} matrix", facts, tables, notes)
