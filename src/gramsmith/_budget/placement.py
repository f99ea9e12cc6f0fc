"""New objects: from their kernel values with a few anchors to features beside the factor."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gramsmith._budget.model import LandmarkModel, Places
from gramsmith._budget.sample import inverse_or_zero, lengths_of
from gramsmith._complete.result import Completion
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._numerics.linalg import matmul, row_squares
from gramsmith._schema import stored
from gramsmith._types import Array

_NUMBERS_AT_A_TIME = 2**22  # of predicted rows, so that many new objects need no matrix of their own


@stored(
    "anchors", "lengths", "divisors", "typical_length", "damping",
    model=LandmarkModel, places=Places, completion=Completion,
)  # fmt: skip
@dataclass(frozen=True)
class Placer:
    """Predicts a new object's row by the landmark `model`, or by a `completion`; with neither, the row is whole."""

    anchors: Array
    lengths: Array  # of all objects, after any normalisation
    divisors: Array | None  # what normalises the objects' raw values
    typical_length: float
    model: LandmarkModel | None = None
    places: Places | None = None  # only beside a dense kernel; a thin factor is these places itself
    completion: Completion | None = None
    damping: float = 0.0

    @property
    def needs_self_similarity(self) -> bool:
        return self.model is not None or self.divisors is not None

    def features(self, kernel: FactoredKernel, rows: Array, diagonal: Array) -> Array:
        """From raw values with the anchors and with themselves, NaN where unknown."""
        lengths = lengths_of(diagonal, self.typical_length)
        if self.divisors is not None:
            rows = rows * inverse_or_zero(lengths)[:, None] * self.divisors[self.anchors]
            lengths = (lengths > 0).astype(float)
        if self.model is not None:
            rows = rows * inverse_or_zero(lengths)[:, None] * inverse_or_zero(self.lengths[self.anchors])
            if self.places is None:
                return np.asarray(self.model.place(rows).z * lengths[:, None])

        features = np.empty((len(rows), kernel.factor.shape[1]))
        embed = partial(matmul, B=self._dual_basis(kernel)) if self.completion is None else self.completion.embed
        step = max(1, _NUMBERS_AT_A_TIME // kernel.n)
        for start in range(0, len(rows), step):
            span = slice(start, start + step)
            features[span] = embed(self._whole_rows(kernel, rows[span], lengths[span]))
        return features

    def _whole_rows(self, kernel: FactoredKernel, rows: Array, lengths: Array) -> Array:
        if self.model is not None and self.places is not None:
            cosines = self.model.cosines(self.model.place(rows).against(self.places))
            return np.asarray(cosines * lengths[:, None] * self.lengths)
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
