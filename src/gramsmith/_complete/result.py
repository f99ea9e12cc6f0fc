"""What `complete` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._complete.distances import Decay
from gramsmith._complete.extension import Extender, Extension
from gramsmith._complete.reading import read_rows
from gramsmith._display import Displayed, Summary, plot_matrix, shown_positions
from gramsmith._errors import InputError, warn
from gramsmith._inputs import Labels, label_of, list_names, with_labels
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import Array
from gramsmith._repair.result import Repair
from gramsmith._storage import PathLike, save_state


@dataclass(frozen=True)
class Estimate:
    """The error on held-out entries, and the reason to doubt it, if there is one."""

    rmse: float
    doubt: str | None


class Completion(FactoredKernel, Displayed):
    """A completed kernel, and how it was found.

    Attributes
    ----------
    matrix : (n, n) array, or DataFrame for labelled input
        Positive semidefinite. Above 3,000 objects it is built on access.
    factor, residual_diagonal : (n, r) and (n,)
        ``matrix = factor @ factor.T + diag(residual_diagonal)``.
    method : {"low_rank", "sdp", "spectral"}
    rank, ridge, scale
        The settings of the factor model, or None for the other methods.
    heldout_rmse : float or None
        The expected error of a filled entry, measured on observed entries that the fit did not see.
    heldout_reliable : bool
        Whether that estimate can be trusted. If not, the printed summary says why.
    gamma : float or None
        The rate at which the kernel falls with distance, if the input was distances.
    repair : Repair or None
        The certified repair that gave `matrix`; None for a thin result.
    """

    def __init__(
        self,
        method: str,
        n_pairs: int,
        extension: Extension,
        *,
        repair: Repair | None = None,
        factor: Array | None = None,
        residual: Array | None = None,
        labels: Labels = None,
        estimate: Estimate | None = None,
        decay: Decay | None = None,
    ) -> None:
        values = None if repair is None else repair._values
        super().__init__(values=values, factor=factor, residual=residual, labels=labels)
        self._n_pairs, self._extension, self._estimate, self._decay = n_pairs, extension, estimate, decay
        model = extension.model
        self.method, self.repair = method, repair
        self.rank = (model and model.rank) if factor is None else factor.shape[1]
        self.ridge = model and model.ridge
        self.scale = model and model.scale.name
        self.heldout_rmse = estimate and estimate.rmse
        self.heldout_reliable = estimate is not None and estimate.doubt is None
        self.gamma = decay and decay.gamma

    def extend(self, new_rows: Any) -> Any:
        """The completed kernel between new objects and the n old ones, of shape (m, n).

        The gaps are filled as `method` fills them, and whatever the repair removed from the kernel is removed from the
        rows too, so a model trained on `matrix` can take them. A row of the input comes back as its row of `matrix`.

        Parameters
        ----------
        new_rows : (m, n) or (n,) array, masked array, DataFrame or sparse matrix
            Observed values, or distances if the input was distances, with gaps marked as in `complete`.
            Labelled columns are matched by label, and objects without a column are unknown.

        Raises
        ------
        InputError
            If the columns are not the kernel's objects, or the result would not fit in memory.
        """
        new, labels = self._read(new_rows)
        require_memory(
            24.0 * new.shape[0] * self._n, f"Extending by {new.shape[0]:,} rows", "Pass fewer at a time, or use embed."
        )
        rows = self._extender.rows(new)
        rows = with_labels(rows, labels, range(self._n) if self._labels is None else self._labels)
        return _first_row(rows) if np.ndim(new_rows) == 1 else rows

    def embed(self, new_rows: Any) -> Any:
        """Features of new objects, of shape (m, r), for a model trained on `factor`.

        It takes what `extend` takes, and ``embed(rows) @ factor.T`` is ``extend(rows)``.
        """
        new, labels = self._read(new_rows)
        features = self._features_with_labels(self._extender.features(new), labels)
        return _first_row(features) if np.ndim(new_rows) == 1 else features

    def plot(self) -> Any:
        """A Matplotlib figure of the kernel. Needs the extra "plot"."""
        shown = shown_positions(self._n)
        labels = None if self._labels is None else self._labels[shown]
        return plot_matrix(self.entries(shown[:, None], shown), labels, title="Completed kernel", n_total=self._n)

    def save(self, path: PathLike) -> None:
        """Store the result, with all that `extend` needs, as an .npz file for `gramsmith.load`."""
        save_state(path, "completion", self._to_state())

    @cached_property
    def _extender(self) -> Extender:
        return Extender(self._extension, self, self.repair)

    def _read(self, new_rows: Any) -> tuple[Any, Labels]:
        new, labels = read_rows(new_rows, self._n, self._labels)
        if len(empty := np.flatnonzero(np.diff(new.indptr) == 0)):
            warn(
                f"Some new objects have no observed pair: {list_names(label_of(int(i), labels) for i in empty)}. "
                "Their similarity to every object is given as 0."
            )
        if self._decay is not None:
            if (new.data < 0).any():
                raise InputError(
                    f"new_rows holds the distance {new.data.min():g}. Use NaN, not a negative, for unknown."
                )
            new = sparse.csr_array((self._decay(new.data), new.indices, new.indptr), shape=new.shape)
        return new, labels

    def _to_state(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "n_pairs": self._n_pairs,
            "extension": self._extension.to_state(),
            "repair": self.repair and self.repair._to_state(),
            "factor": None if self._is_dense else self._factor,
            "residual": self._residual,
            "labels": self._labels,
            "estimate": self._estimate and vars(self._estimate),
            "decay": self._decay and vars(self._decay),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Completion":
        parts: dict[str, Any] = {
            "extension": Extension.from_state(state["extension"]),
            "repair": state["repair"] and Repair._from_state(state["repair"]),
            "estimate": state["estimate"] and Estimate(**state["estimate"]),
            "decay": state["decay"] and Decay(**state["decay"]),
        }
        return cls(**state | parts)

    def _summary(self) -> Summary:
        n, notes = self._n, []
        share = self._n_pairs / max(1, n * (n - 1) // 2)
        facts = [
            ("observed", f"{self._n_pairs:,} pairs ({100 * share:.3g}%)"),
            ("kernel", self._decay and f"{self._decay} of the distances d"),
            ("method", self.method),
            ("rank", self.rank),
            ("ridge", self.ridge),
            ("scale", self.scale),
            ("held-out RMSE", self.heldout_rmse),
            ("repair", self.repair and f"{self.repair.status}, distance {self.repair.distance:.3g}"),
        ]
        if self._estimate is not None and self._estimate.doubt is not None:
            notes.append(f"The held-out RMSE cannot be trusted: {self._estimate.doubt}.")
        if not self._is_dense:
            notes.append("The kernel is held as a thin factor, so observed entries are approximated too.")
        return Summary(f"Completion of a {n:,} by {n:,} kernel", [f for f in facts if f[1] is not None], [], notes)


def _first_row(rows: Any) -> Any:
    return rows[0] if isinstance(rows, np.ndarray) else rows.iloc[0]
