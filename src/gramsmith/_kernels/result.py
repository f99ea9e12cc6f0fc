"""What completed and approximated kernels show their users."""

from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._display import Displayed, plot_matrix, shown_positions
from gramsmith._errors import InputError
from gramsmith._inputs import features_with_labels, with_labels
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._memory import require_memory
from gramsmith._schema import Stored
from gramsmith._types import Array, DataFrame, Figure, Series


class _HasKernel(Protocol):
    @property
    def kernel(self) -> FactoredKernel: ...


class KernelResult(Displayed, Stored):
    """A positive semidefinite kernel, ``matrix = factor @ factor.T + diag(residual_diagonal)``."""

    _title: ClassVar[str]
    _details: _HasKernel

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `matrix`, without building it."""
        return self._details.kernel.n, self._details.kernel.n

    @property
    def matrix(self) -> Array | DataFrame:
        """The n by n kernel. A thin result builds it on access, and raises `InputError` if it would not fit."""
        return with_labels(self._details.kernel.values, self._details.kernel.labels)

    @property
    def factor(self) -> Array | DataFrame:
        """Features of shape (n, rank), a row for each object, whose inner products are the kernel."""
        return features_with_labels(self._details.kernel.factor, self._details.kernel.labels)

    @property
    def residual_diagonal(self) -> Array | Series:
        """The non-negative part of each object's self-similarity that `factor` leaves out, of shape (n,)."""
        return with_labels(self._details.kernel.residual, self._details.kernel.labels)

    def entries(self, i: ArrayLike, j: ArrayLike) -> Array:
        """``matrix[i, j]`` for positions, or arrays of positions that broadcast, without building the matrix."""
        rows, columns = self._positions(i, "i"), self._positions(j, "j")
        try:
            rows, columns = np.broadcast_arrays(rows, columns)
        except ValueError as error:
            raise InputError(
                f"i has shape {rows.shape} and j has shape {columns.shape}, which do not broadcast. "
                "For a block of the matrix, pass i[:, None] and j."
            ) from error
        require_memory(8.0 * rows.size, f"{rows.size:,} entries", "Ask for fewer at a time.")
        return self._details.kernel.entries(rows, columns)

    def plot(self) -> Figure:
        """A Matplotlib figure of the kernel and its spectrum. Needs the extra "plot"."""
        kernel = self._details.kernel
        shown = shown_positions(kernel.n)
        labels = None if kernel.labels is None else kernel.labels[shown]
        return plot_matrix(self.entries(shown[:, None], shown), labels, title=self._title, n_total=kernel.n)

    def _positions(self, value: ArrayLike, name: str) -> Array:
        positions, n = np.asarray(value), self._details.kernel.n
        if positions.dtype.kind not in "iu" and positions.size:
            raise InputError(
                f"{name} must hold whole-number positions, not {positions.ravel()[:1].tolist()[0]!r}. "
                "For labels, find their positions with factor.index.get_indexer(labels)."
            )
        if (outside := (positions >= n) | (positions < -n)).any():
            raise InputError(f"{name} holds position {positions[outside][0]}, and there are only {n} objects.")
        return np.asarray(positions.astype(np.intp) % n)
