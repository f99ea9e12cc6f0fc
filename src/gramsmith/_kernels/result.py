"""What completed and approximated kernels show their users."""

from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._display import Displayed, plot_matrix, shown_positions
from gramsmith._errors import InputError
from gramsmith._inputs import check_integer, check_number, features_with_labels, with_labels
from gramsmith._kernels.evidence import Evidence
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._memory import require_memory
from gramsmith._schema import Stored
from gramsmith._types import Array, DataFrame, Figure, Series


class _HasKernel(Protocol):
    @property
    def kernel(self) -> FactoredKernel: ...
    @property
    def evidence(self) -> Evidence: ...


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
        return self._details.kernel.entries(*self._pairs(i, j))

    def neighbors(self, k: int = 10) -> tuple[Array, Array]:
        """The positions of each object's `k` most similar others, most similar first, and their similarities.

        Both are of shape (n, k). A pair that was measured counts at its measured value, and any other at its entry of
        `matrix`: making an indefinite kernel valid moves the largest entries most, and would reorder them.
        """
        if check_integer(k, "k", minimum=1) >= (n := self.shape[0]):
            raise InputError(f"k is {k}, and an object has only {n - 1:,} others. Ask for fewer.")
        require_memory(16.0 * n * k, f"{k:,} neighbours of {n:,} objects", "Ask for fewer.")
        return self._details.evidence.neighbors(*self._distinct(), int(k))

    def _distinct(self) -> tuple[FactoredKernel, Array]:
        """The kernel that the evidence is about, and its row for each object."""
        return self._details.kernel, np.arange(self.shape[0])

    def _pairs(self, i: ArrayLike, j: ArrayLike) -> tuple[Array, Array]:
        rows, columns = self._positions(i, "i"), self._positions(j, "j")
        try:
            rows, columns = np.broadcast_arrays(rows, columns)
        except ValueError as error:
            raise InputError(
                f"i has shape {rows.shape} and j has shape {columns.shape}, which do not broadcast. "
                "For a block of the matrix, pass i[:, None] and j."
            ) from error
        require_memory(8.0 * rows.size, f"{rows.size:,} entries", "Ask for fewer at a time.")
        return rows, columns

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


class PredictedKernel(KernelResult):
    """One whose entries were measured for some pairs and predicted for the others."""

    def interval(self, i: ArrayLike, j: ArrayLike, level: float = 0.9) -> tuple[Array, Array]:
        """Bounds (low, high) on the true entries, which hold for about the share `level` of the unmeasured pairs.

        Positions broadcast as in `entries`, which always lie inside. The bounds are calibrated on held-out pairs, and
        are wider for objects of which less is known. For a measured pair they are its value and its entry.

        Raises
        ------
        InputError
            If too few pairs were held out for this level.
        """
        if not 0 < check_number(level, "level") < 1:
            raise InputError(f"level must be a share between 0 and 1, such as 0.9, not {level!r}.")
        (rows, columns), (kernel, objects) = self._pairs(i, j), self._distinct()
        low, high = self._details.evidence.interval(kernel, objects[rows.ravel()], objects[columns.ravel()], level)
        entries = self._details.kernel.entries(rows, columns)
        return np.minimum(low.reshape(rows.shape), entries), np.maximum(high.reshape(rows.shape), entries)
