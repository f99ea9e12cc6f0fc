"""The parameter W = X C X' + c I, in the decomposed form that predicts many points at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gramsmith._errors import warn
from gramsmith._kernels.functions import Points
from gramsmith._learn.online.dictionary import Dictionary
from gramsmith._numerics.linalg import matmul, mirror_lower, solve_triangular
from gramsmith._schema import stored
from gramsmith._types import Array


@stored("basis", "values", "c", given=("dictionary",))
@dataclass(frozen=True)
class Weights:
    """W has the eigenvalues `values` on the orthonormal columns of X @ basis, and c on all that is orthogonal."""

    dictionary: Dictionary
    basis: Array
    values: Array
    c: float

    @classmethod
    def from_coordinates(cls, dictionary: Dictionary, L: Array, values: Array, V: Array, c: float) -> Self:
        """From eigenvectors in the coordinates in which the dictionary's points are the rows of L."""
        basis = solve_triangular(L, V, transpose=True) if len(L) else V
        return cls(dictionary, np.ascontiguousarray(basis), values, c)

    def predict(self, points: Points, *, spans_everything: bool) -> Array:
        """x' W x. Without k(x, x), a precomputed point is replaced by its projection on the dictionary's span."""
        kernel, predictions = self.dictionary.kernel, np.empty(len(points))
        lacks_diagonal = kernel.is_precomputed and points.diagonal is None
        if lacks_diagonal and self.c > 0 and not spans_everything:
            warn(
                "Precomputed rows do not hold k(x, x), and the training points showed no constant one. Predictions "
                "are too low for points outside the span of those. Pass it: predict(X, diagonal=...)."
            )
        diagonal = None if lacks_diagonal or self.c == 0 else kernel.diagonal(points)
        for rows, K in self.dictionary.blocks(points):
            squares = matmul(K, self.basis) ** 2
            outside = 0.0 if diagonal is None else diagonal[rows] - squares.sum(axis=1)
            predictions[rows] = matmul(squares, self.values) + self.c * outside
        return np.asarray(np.maximum(predictions, 0.0))

    def coefficients(self) -> Array:
        """C."""
        return mirror_lower(np.array(matmul(self.basis * (self.values - self.c), self.basis.T)))
