"""What `combine` returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gramsmith._display import Summary, Table, counted
from gramsmith._inputs import with_labels
from gramsmith._kernels.evidence import Evidence
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._kernels.result import KernelResult
from gramsmith._schema import Key, stored
from gramsmith._storage import is_storable
from gramsmith._types import Array, DataFrame, Labels


@stored(
    "values", "views", "labels", "is_keyed", "sizes", "shared", "errors", "used_proxy", "n_uncovered",
    names=Key(write=lambda names: [name if is_storable(name) else str(name) for name in names]),
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class Combined:
    values: Array
    views: list[Array]
    labels: Labels
    names: list[Hashable]
    is_keyed: bool  # whether the kernels came as a mapping
    sizes: list[int]
    shared: list[int]  # objects of each source that another has too
    errors: list[float | None]
    used_proxy: bool
    n_uncovered: int
    evidence: Evidence = field(default_factory=Evidence)

    @cached_property
    def kernel(self) -> FactoredKernel:
        return FactoredKernel(dense=self.values, labels=self.labels)


@stored(inline={"_details": Combined})
class Combination(KernelResult):
    """One valid kernel on the objects of several, and each of those made whole.

    Attributes
    ----------
    matrix : (n, n) DataFrame, or array for unlabelled input
        The mean of the views, each brought to their mean scale. Objects stand in the order in which they first occur.
    views : list of (n, n), or dict if the kernels came in one
        Each source on all the objects, in its own units and with its own entries kept. Each is a valid kernel.
    heldout_rmse : list or dict of float or None
        For each view, the error of the entries of some objects that were hidden from its source and then predicted.
        None if it needed no prediction, or too few of its objects could be spared.
    """

    _kind, _title = "combination", "Combined kernel"
    _details: Combined

    def __init__(self, _details: Combined) -> None:
        self._details, names = _details, _details.names
        views: list[Array | DataFrame] = [with_labels(view, _details.labels) for view in _details.views]
        self.views: Any = dict(zip(names, views, strict=True)) if _details.is_keyed else views
        self.heldout_rmse: Any = (
            dict(zip(names, _details.errors, strict=True)) if _details.is_keyed else _details.errors
        )

    def _summary(self) -> Summary:
        details = self._details
        errors = [np.nan if error is None else float(f"{error:.3g}") for error in details.errors]
        rows = list(zip(details.names, details.sizes, details.shared, errors, strict=True))
        table = Table("Sources", ("kernel", "objects", "shared", "held-out RMSE"), rows, n_labels=1)
        facts = [("objects", self.shape[0]), ("proxy", "used" if details.used_proxy else "none")]
        notes = [f"No kernel has {counted(details.n_uncovered, 'object')}, which the proxy alone places."]
        title = f"Combination of {counted(len(rows), 'kernel')}"
        return Summary(title, facts, [table], notes * bool(details.n_uncovered))
