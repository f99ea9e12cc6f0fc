"""What `complete` returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gramsmith._complete.distances import Decay
from gramsmith._complete.estimate import Estimate
from gramsmith._complete.extension import Extender, Extension
from gramsmith._complete.proxy.inputs import SideData, as_new_side_data, refuse_side_data
from gramsmith._display import Summary, percent
from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_real, axes_of, features_with_labels, label_of, list_names, with_labels
from gramsmith._inputs.matrices import as_rows
from gramsmith._kernels.evidence import Evidence
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._kernels.result import PredictedKernel
from gramsmith._memory import require_memory
from gramsmith._repair.result import Repair
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array, DataFrame, Labels, MatrixLike, Series, Sparse


@stored(
    "method", "n_pairs", "labels", "factor", "residual",
    extension=Extension, decay=Decay, repair=Repair, estimate=Estimate,
    evidence=Key("held_evidence", holds=(Evidence,), default=Evidence()),
    absent_is_zero=Key(default=False), had_proxy=Key(default=False),
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class Completed:
    """A dense result has a `repair`, and a thin one a `factor` and a `residual`."""

    method: str
    n_pairs: int
    extension: Extension
    labels: Labels
    decay: Decay | None
    repair: Repair | None = None
    factor: Array | None = None
    residual: Array | None = None
    estimate: Estimate | None = None
    held_evidence: Evidence = field(default_factory=Evidence)  # without what the repair holds
    absent_is_zero: bool = False
    had_proxy: bool = False  # whether or not it was used

    @property
    def evidence(self) -> Evidence:
        return replace(self.held_evidence, unrepaired=None if self.repair is None else details_of(self.repair).original)

    @cached_property
    def kernel(self) -> FactoredKernel:
        dense = None if self.repair is None else details_of(self.repair).values
        return FactoredKernel(dense=dense, factor=self.factor, residual=self.residual, labels=self.labels)


@stored(inline={"_details": Completed})
class Completion(PredictedKernel):
    """A completed kernel, and how it was found.

    Attributes
    ----------
    matrix : (n, n) array, or DataFrame for labelled input
        Positive semidefinite. Above 3,000 objects it is built on access.
    factor, residual_diagonal : (n, r) and (n,)
        ``matrix = factor @ factor.T + diag(residual_diagonal)``.
    method : {"low_rank", "sdp", "spectral", "proxy"}
        "proxy" if the prediction used `proxy` or `features`.
    rank, ridge, scale
        The settings of the factor model, or None for the other methods. `rank` is also None if there was no gap.
    heldout_rmse : float or None
        The expected error of a filled entry, measured on observed entries that the fit did not see.
    heldout_reliable : bool
        Whether that estimate can be trusted. If not, the printed summary says why.
    gamma : float or None
        The rate at which the kernel falls with distance, if the input was distances.
    repair : Repair or None
        The certified repair that gave `matrix`; None for a thin result.
    """

    _kind, _title = "completion", "Completed kernel"
    _details: Completed

    def __init__(self, _details: Completed) -> None:
        self._details, model, estimate = _details, _details.extension.model, _details.estimate
        self.method, self.repair = _details.method, _details.repair
        has_gaps = _details.n_pairs < self.shape[0] * (self.shape[0] - 1) // 2
        rank = model.rank if model is not None and has_gaps else None
        self.rank: int | None = rank if _details.factor is None else _details.factor.shape[1]
        self.ridge: float | None = None if model is None else model.ridge
        self.scale: str | None = None if model is None else model.scale.name
        self.heldout_rmse = None if estimate is None else estimate.rmse
        self.heldout_reliable = estimate is not None and estimate.doubt is None
        self.gamma = None if _details.decay is None else _details.decay.gamma

    def extend(
        self, new_rows: MatrixLike, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None
    ) -> Array | DataFrame | Series:
        """The completed kernel between new objects and the n old ones, of shape (m, n).

        The gaps are filled as `method` fills them, and whatever the repair removed from the kernel is removed from the
        rows too, so a model trained on `matrix` can take them. A row of the input comes back as its row of `matrix`.

        Parameters
        ----------
        new_rows : (m, n) or (n,) array, masked array, table or sparse matrix
            Observed values, or distances if the input was distances, with gaps marked as in `complete`.
            Labelled columns are matched by label, and objects without a column are unknown.
        proxy : (m, n), optional
            The new objects' proxy values with the old ones, if the completion had a proxy.
        features : (m, d), optional
            Their features, if it had those. With either, a row needs no observed value.

        Raises
        ------
        InputError
            If the columns are not the kernel's objects, or the result would not fit in memory.
        """
        new, side, labels, is_single = self._read(new_rows, proxy, features)
        n, columns = self.shape[0], self._details.labels
        remedy = "Pass fewer at a time, or use embed."
        require_memory(24.0 * new.shape[0] * n, f"Extending by {new.shape[0]:,} rows", remedy)
        rows = with_labels(self._extender.rows(new, side), labels, range(n) if columns is None else columns)
        return _first_row(rows) if is_single else rows

    def embed(
        self, new_rows: MatrixLike, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None
    ) -> Array | DataFrame | Series:
        """Features of new objects, of shape (m, r), for a model trained on `factor`.

        It takes what `extend` takes, and ``embed(rows) @ factor.T`` is ``extend(rows)``.
        """
        new, side, labels, is_single = self._read(new_rows, proxy, features)
        embedded = features_with_labels(self._extender.features(new, side), labels)
        return _first_row(embedded) if is_single else embedded

    @cached_property
    def _extender(self) -> Extender:
        repaired = None if self.repair is None else details_of(self.repair)
        return Extender(self._details.extension, self._details.kernel, repaired)

    def _read(
        self, new_rows: MatrixLike, proxy: MatrixLike | None, features: MatrixLike | None
    ) -> tuple[Sparse, SideData | None, Labels, bool]:
        details, side = self._details, None
        if details.absent_is_zero and sparse.issparse(new_rows):
            new_rows = _with_zeros(new_rows)
        new, labels, is_single = as_rows(new_rows, "new_rows", self.shape[0], details.labels)
        if (used := details.extension.proxy) is not None:
            side = as_new_side_data(
                proxy, features, new.shape[0], labels, like=used.data, n=self.shape[0], labels=details.labels
            )
        elif not details.had_proxy:
            refuse_side_data(proxy, features)
        if side is None and len(empty := np.flatnonzero(np.diff(new.indptr) == 0)):
            warn(
                f"Some new objects have no observed pair: {list_names(label_of(int(i), labels) for i in empty)}. "
                "Their similarity to every object is given as 0."
            )
        if (decay := self._details.decay) is not None:
            if (least := new.data.min(initial=0.0)) < 0:
                raise InputError(f"new_rows holds the distance {least:g}. Use NaN, not a negative, for unknown.")
            new = sparse.csr_array((decay(new.data), new.indices, new.indptr), shape=new.shape)
        return new, side, labels, is_single

    def _summary(self) -> Summary:
        n, details, notes = self.shape[0], self._details, []
        share = details.n_pairs / max(1, n * (n - 1) // 2)
        facts = [
            ("observed", f"{details.n_pairs:,} pairs ({percent(share)})"),
            ("kernel", details.decay and f"{details.decay} of the distances d"),
            ("method", self.method),
            ("rank", self.rank),
            ("ridge", self.ridge),
            ("scale", self.scale),
            ("held-out RMSE", self.heldout_rmse),
            ("repair", self.repair and f"{self.repair.status}, distance {self.repair.distance:.3g}"),
        ]
        if details.estimate is not None and details.estimate.doubt is not None:
            notes.append(f"The held-out RMSE cannot be trusted: {details.estimate.doubt}.")
        if details.had_proxy and details.extension.proxy is None:
            notes.append("The proxy was not used, since the prediction is as good without it.")
        if self.repair is None:
            notes.append("The kernel is held as a thin factor, so observed entries are approximated too.")
        return Summary(f"Completion of a {n:,} by {n:,} kernel", [f for f in facts if f[1] is not None], [], notes)


def _with_zeros(rows: Sparse) -> Array | DataFrame:
    values, (labels, columns) = as_real(rows, "new_rows", unstored=0.0), axes_of(rows)
    if labels is None and columns is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, labels, columns)


def _first_row(rows: Array | DataFrame) -> Array | Series:
    return rows[0] if isinstance(rows, np.ndarray) else rows.iloc[0]
