"""New objects: from their kernel values with a few anchors to features beside the factor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramsmith._budget.adaptive import bought_rows
from gramsmith._budget.model import LandmarkModel, Places
from gramsmith._budget.sample import PAIRS_A_REQUEST, inverse_or_zero, lengths_of
from gramsmith._complete.distances import Decay
from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.rows import RowModel
from gramsmith._complete.proxy.views import Proxy, blank_proxy
from gramsmith._complete.result import Completion
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._numerics.linalg import matmul, row_squares
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array

Evaluate = Callable[[Array, Array | None], Array]


@stored(
    "anchors", "lengths", "divisors", "typical_length", "damping",
    model=LandmarkModel, places=Places, completion=Completion,
    decay=Key(holds=(Decay,), default=None), rows=Key(holds=(RowModel,), default=None), calls=Key(default=0),
    shrinks=Key(default=None),
)  # fmt: skip
@dataclass(frozen=True)
class Placer:
    """Predicts a new object's row by the landmark `model`, a `completion` or `rows`; with none, the row is whole."""

    anchors: Array
    lengths: Array  # of all objects, after any normalisation
    divisors: Array | None  # what normalises the objects' raw values
    typical_length: float
    model: LandmarkModel | None = None
    places: Places | None = None  # only beside a dense kernel; a thin factor is these places itself
    completion: Completion | None = None
    damping: float = 0.0
    decay: Decay | None = None
    rows: RowModel | None = None
    calls: int = 0  # that `rows` may make for a new object, of which each anchor could be one
    shrinks: Array | None = None  # by which each object was scaled after the negative eigenvalues were dropped

    @property
    def proxy(self) -> Proxy | None:
        """The one that new objects must bring their side data for."""
        if self.rows is not None:
            return None if self.rows.proxy.is_blank else self.rows.proxy
        return None if self.completion is None else details_of(self.completion).extension.proxy

    @property
    def n_calls(self) -> int:
        return (len(self.anchors) if self.rows is None else self.calls) + self.needs_self_similarity

    @property
    def needs_self_similarity(self) -> bool:
        return self.decay is None and (self.model is not None or self.divisors is not None)

    def features(self, kernel: FactoredKernel, count: int, evaluate: Evaluate, side: SideData | None) -> Array:
        """Of `count` new objects. `evaluate` takes their positions, and those of anchors or None for themselves."""
        diagonal = evaluate(np.arange(count), None) if self.needs_self_similarity else np.full(count, np.nan)
        lengths = lengths_of(diagonal, self.typical_length)
        divisors = inverse_or_zero(lengths)
        lengths = lengths if self.divisors is None else (lengths > 0).astype(float)

        def values(first: int, i: Array, j: Array) -> Array:
            found = evaluate(first + i, j)
            if self.decay is not None:
                return self.decay.checked(found, lambda k: f"(new item {first + i[k]}, item {self.anchors[j[k]]})")
            return found if self.divisors is None else found * divisors[first + i] * self.divisors[self.anchors[j]]

        is_thin = self.model is not None and self.places is None
        dual = None if is_thin or self.completion is not None else self._dual_basis(kernel)
        features, width = np.empty((count, kernel.factor.shape[1])), len(self.anchors)
        step = max(1, PAIRS_A_REQUEST // (width if is_thin else kernel.n))
        for start in range(0, count, step):
            span, size = slice(start, start + step), min(step, count - start)
            own = None if side is None else side.rows(span)
            if self.rows is not None:
                means = self.rows.prior_means(own or blank_proxy(size).data)
                rows = bought_rows(self.rows, means, self.calls, partial(values, start))
            else:
                rows = values(start, *np.divmod(np.arange(size * width), width)).reshape(size, width)
            if self.model is not None:
                rows = rows * inverse_or_zero(lengths[span])[:, None] * inverse_or_zero(self.lengths[self.anchors])
            if self.model is not None and is_thin:
                features[span] = self.model.place(rows).z * lengths[span, None]
            elif self.completion is not None:
                given = {} if own is None else {"proxy": own.matrix, "features": own.features}
                features[span] = self.completion.embed(self._whole_rows(kernel, rows, lengths[span]), **given)
            elif dual is not None:
                features[span] = matmul(self._whole_rows(kernel, rows, lengths[span]), dual)
        return features

    def _whole_rows(self, kernel: FactoredKernel, rows: Array, lengths: Array) -> Array:
        if self.model is not None and self.places is not None:
            cosines = self.model.cosines(self.model.place(rows).against(self.places))
            return np.asarray(cosines * lengths[:, None] * self.lengths)
        if self.shrinks is not None:
            return np.asarray(rows * self.shrinks * np.median(self.shrinks))
        if self.completion is None:
            return np.where(np.isnan(rows), kernel.values.mean(axis=0), rows)
        whole = np.full((len(rows), kernel.n), np.nan)
        whole[:, self.anchors] = rows
        return whole

    def _dual_basis(self, kernel: FactoredKernel) -> Array:
        """Takes a row to the features that reproduce it.

        Restoring and repairing moved the kernel from the model that predicts the row. Directions weaker than that
        move would magnify the difference, so they are damped.
        """
        divisors = inverse_or_zero(np.sqrt(kernel.values.diagonal()))[:, None]
        directions = kernel.factor * divisors  # orthogonal columns
        eigenvalues = row_squares(directions.T)
        return np.asarray(directions * divisors * (eigenvalues / (eigenvalues**2 + self.damping**2)))
