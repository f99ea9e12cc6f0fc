"""What `nearest_psd` and `nearest_correlation` return."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from gramsmith._display import Displayed, Summary, Table, plot_change
from gramsmith._inputs import Labels, check_integer, label_of, with_labels
from gramsmith._numerics.linalg import Array
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._storage import PathLike, save_state

_CHANGES_SHOWN = 5
_CHANGE_COLUMNS = ("row", "column", "before", "after", "change")


@dataclass(frozen=True, eq=False, repr=False)
class Repair(Displayed):
    """A repaired matrix and the proof of how close it is.

    Attributes
    ----------
    matrix : (n, n) array, or DataFrame for labelled input
    status : str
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

    status: str
    feasible: bool
    centred: bool
    singular: bool
    distance: float
    lower_bound: float
    certificate: Certificate
    solver: str
    n_iter: int
    _values: Array
    _original: Array
    _labels: Labels
    _settings: dict[str, Any]

    @cached_property
    def matrix(self) -> Any:
        return with_labels(self._values, self._labels)

    def changes(self, top: int | None = None) -> Any:
        """The entries that differ from the input, as a DataFrame of row, column, before, after and change.

        Each pair stands once. The largest changes come first, and filled entries, whose `before` is NaN, last.
        `top` keeps only so many rows.
        """
        import pandas as pd

        i, j = self._changed(None if top is None else check_integer(top, "top"))
        names = [k if self._labels is None else self._labels.to_flat_index()[k] for k in (i, j)]
        before, after = self._original[i, j], self._values[i, j]
        return pd.DataFrame(dict(zip(_CHANGE_COLUMNS, (*names, before, after, after - before), strict=True)))

    def plot(self) -> Any:
        """A Matplotlib figure of the matrix before and after, the change and the spectrum. Needs the extra "plot"."""
        return plot_change(self._original, self._values, self._labels)

    def save(self, path: PathLike) -> None:
        """Store the result, with its certificate, as an .npz file for `gramsmith.load`."""
        save_state(path, "repair", self._to_state())

    def _to_state(self) -> dict[str, Any]:
        state = {field.name.lstrip("_"): getattr(self, field.name) for field in fields(self)}
        return state | {"certificate": self.certificate._to_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Repair":
        state = state | {"certificate": Certificate._from_state(state["certificate"])}
        return cls(*(state[field.name.lstrip("_")] for field in fields(cls)))

    def _changed(self, top: int | None) -> tuple[Array, Array]:
        i, j = np.nonzero(np.triu(self._values != self._original))
        key = np.nan_to_num(-np.abs(self._values[i, j] - self._original[i, j]), nan=1.0)
        order = np.arange(len(key)) if top is None or top >= len(key) else np.sort(np.argpartition(key, top)[:top])
        order = order[np.argsort(key[order], kind="stable")]
        return i[order], j[order]

    def _summary(self) -> Summary:
        n, labels = len(self._values), self._labels
        facts = [
            ("status", self.status),
            ("distance", self.distance),
            ("lower bound", self.lower_bound),
            ("solver", f"{self.solver}, {self.n_iter} iteration{'s' * (self.n_iter != 1)}"),
        ]
        remarks = (
            (not self.feasible, "The matrix does not meet the constraints."),
            (self.feasible and self.singular, "The matrix is singular, so a Cholesky factorisation may fail."),
            (not self.centred, "The unknown entries are not shown to be those of largest determinant."),
        )
        rows = [
            (label_of(i, labels), label_of(j, labels), before, after, after - before)
            for i, j in zip(*(index.tolist() for index in self._changed(_CHANGES_SHOWN)), strict=True)
            for before, after in [(self._original[i, j], self._values[i, j])]
            if not np.isnan(before)
        ]
        tables = [Table("Largest changes", _CHANGE_COLUMNS, rows, n_labels=2)] if rows else []
        return Summary(f"Repair of a {n} by {n} matrix", facts, tables, [text for holds, text in remarks if holds])
