"""What `nearest_sparse` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gramsmith._display import Account, Displayed, Summary, Table
from gramsmith._display.changes import CHANGE_COLUMNS
from gramsmith._inputs import check_integer, label_of
from gramsmith._inputs.tables import row_of_each
from gramsmith._repair.account import PROVEN
from gramsmith._repair.result import CHANGES_SHOWN
from gramsmith._repair.sparse.proof import SparseCertificate
from gramsmith._results import Status
from gramsmith._schema import Key, Stored, stored
from gramsmith._types import Array, DataFrame, Labels, Sparse


@stored("values", "original", "labels", "tol", "n_components", "bandwidth")
class SparseRepaired(NamedTuple):
    values: Sparse
    original: Array  # the input's entries, in the order of `values.data`
    labels: Labels
    tol: float
    n_components: int
    bandwidth: int


@stored(
    "feasible", "distance", "lower_bound", "n_iter",
    status=Key(read=Status), certificate=SparseCertificate, inline={"_details": SparseRepaired},
)  # fmt: skip
@dataclass(frozen=True, eq=False, repr=False)
class SparseRepair(Displayed, Stored):
    """A repaired sparse matrix and the proof of how close it is.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array
        It stores what the input stored, on both sides. Its attribute `labels` has the input's labels, or None.
    status, feasible, distance, n_iter
        As in `Repair`.
    lower_bound : float
        No valid matrix with these zeros and this diagonal has a smaller distance.
    certificate
        The proof of `lower_bound`, for `verify`. It holds a thin `factor` of the dual matrix.
    """

    _kind = "sparse_repair"

    status: Status
    feasible: bool
    distance: float
    lower_bound: float
    certificate: SparseCertificate
    n_iter: int
    _details: SparseRepaired

    @cached_property
    def matrix(self) -> Sparse:
        matrix = sparse.csr_array(self._details.values)
        matrix.labels = matrix.column_labels = self._details.labels
        return matrix

    def _changed(self, top: int | None) -> tuple[Array, Array, Array, Array, Array]:
        X, before = self._details.values, self._details.original
        rows, sizes = row_of_each(X.indptr), np.abs(X.data - before)
        found = np.flatnonzero((sizes > 0) & (rows < X.indices))
        if top is not None and len(found) > top > 0:
            found = found[sizes[found] >= np.partition(sizes[found], -top)[-top]]
        k = found[np.argsort(-sizes[found], kind="stable")[:top]]
        return rows[k], X.indices[k], before[k], X.data[k], X.data[k] - before[k]

    def changes(self, top: int | None = None) -> DataFrame:
        """The pairs that differ from the input, the largest first: row, column, before, after and change."""
        import pandas as pd

        i, j, *values = self._changed(None if top is None else check_integer(top, "top"))
        labels = self._details.labels
        names = [k if labels is None else labels.to_flat_index()[k] for k in (i, j)]
        return pd.DataFrame(dict(zip(CHANGE_COLUMNS, (*names, *values), strict=True)))

    def _summary(self) -> Summary:
        X, _, labels, _, n_components, bandwidth = self._details
        changed = zip(*self._changed(CHANGES_SHOWN), strict=True)
        rows = [(label_of(int(i), labels), label_of(int(j), labels), *values) for i, j, *values in changed]
        facts: list[tuple[str, object]] = [
            ("status", self.status), ("distance", self.distance), ("lower bound", self.lower_bound),
            ("stored entries", X.nnz), ("components", n_components), ("bandwidth", bandwidth),
            ("iterations", self.n_iter),
        ]  # fmt: skip
        headline = f"Repair of a sparse {X.shape[0]:,} by {X.shape[0]:,} matrix, with its zeros and its diagonal kept"
        notes = [] if self.feasible else ["The matrix is not valid."]
        return Summary(headline, facts, [Table("Largest changes", CHANGE_COLUMNS, rows, n_labels=2)], notes)

    def _account(self) -> Account:
        proven = (
            "The result is symmetric and has no negative eigenvalue. The certificate is a proof that every such matrix "
            f"with the same zeros and diagonal lies at least {self.lower_bound:.8g} from the input, and this one lies "
            f"{self.distance:.8g} from it."
        )
        passages = {PROVEN: [proven]} if self.feasible else {}
        return replace(super()._account(), passages=passages, settings={"keep_zeros": True, "tol": self._details.tol})
