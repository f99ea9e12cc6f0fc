"""What completed and approximated kernels have in common."""

from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import Labels, with_labels
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, Array, eigh, gram

# Up to this many objects a result is a repaired dense matrix; above it, a thin factor. The limit is part of the
# documented behaviour, so it does not follow the machine's memory.
DENSE_LIMIT = 3000
_GATHERED_NUMBERS = 2**18  # factor entries copied at a time by `entries`, few enough to stay in cache


class FactoredKernel:
    """A positive semidefinite kernel, ``matrix = factor @ factor.T + diag(residual_diagonal)``.

    It is held either as dense `values` or as a `factor` with its `residual`; the other form is built on first use.
    """

    def __init__(
        self,
        *,
        values: Array | None = None,
        factor: Array | None = None,
        residual: Array | None = None,
        labels: Labels = None,
    ) -> None:
        held = values if values is not None else factor
        if held is None:
            raise TypeError("A kernel needs its values or its factor.")
        self._n = len(held)
        self._is_dense = values is not None
        self._known_values = values
        self._known_factor = factor
        self._residual = np.zeros(self._n) if residual is None else residual
        self._labels = labels

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `matrix`, without building it."""
        return self._n, self._n

    @property
    def matrix(self) -> Any:
        """The n by n kernel. A thin result builds it on access, and raises `InputError` if it would not fit."""
        return with_labels(self._values, self._labels)

    @property
    def factor(self) -> Any:
        """Features of shape (n, rank), a row for each object, whose inner products are the kernel."""
        return self._features_with_labels(self._factor, self._labels)

    @property
    def residual_diagonal(self) -> Any:
        """The non-negative part of each object's self-similarity that `factor` leaves out, of shape (n,)."""
        if self._labels is None:
            return self._residual
        import pandas as pd

        return pd.Series(self._residual, index=self._labels)

    def entries(self, i: Any, j: Any) -> Any:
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
        if self._is_dense:
            return self._values[rows, columns]
        found = np.empty(rows.size)
        step = max(1, _GATHERED_NUMBERS // max(1, self._factor.shape[1]))
        for start in range(0, rows.size, step):
            first, second = rows.flat[start : start + step], columns.flat[start : start + step]
            products = np.einsum("ik,ik->i", self._factor.take(first, axis=0), self._factor.take(second, axis=0))
            found[start : start + step] = products + np.where(first == second, self._residual[first], 0.0)
        return found.reshape(rows.shape)[()]

    def _positions(self, value: Any, name: str) -> Array:
        positions = np.asarray(value)
        if positions.dtype.kind not in "iu" and positions.size:
            raise InputError(
                f"{name} must hold whole-number positions, not {positions.ravel()[:1].tolist()[0]!r}. "
                "For labels, find their positions with factor.index.get_indexer(labels)."
            )
        outside = (positions >= self._n) | (positions < -self._n)
        if outside.any():
            raise InputError(f"{name} holds position {positions[outside][0]}, and there are only {self._n} objects.")
        return np.asarray(positions.astype(np.intp) % self._n)

    @property
    def _values(self) -> Array:
        if self._known_values is None:
            self._known_values = self._expanded()
        return self._known_values

    def _expanded(self) -> Array:
        require_memory(
            8.0 * self._n**2,
            f"The {self._n:,} by {self._n:,} matrix",
            "Use factor and residual_diagonal, or entries(i, j), which need no such array.",
        )
        values = gram(self._factor)
        np.einsum("ii->i", values)[...] += self._residual
        return values

    @property
    def _factor(self) -> Array:
        if self._known_factor is None:
            self._known_factor = principal_factor(self._values)
        return self._known_factor

    @staticmethod
    def _features_with_labels(features: Array, labels: Labels) -> Any:
        return with_labels(features, labels, range(features.shape[1]))

    def _kernel_state(self) -> dict[str, Any]:
        """The keywords that rebuild this kernel, for `save_state`."""
        held = {"values": self._values} if self._is_dense else {"factor": self._factor, "residual": self._residual}
        return {**held, "labels": self._labels}


def principal_factor(values: Array) -> Array:
    """F with F F' = values, without null directions; columns descend in length on the correlation scale."""
    # Decomposing the correlations keeps each object's entries accurate on its own scale.
    root = np.sqrt(np.where(values.diagonal() > 0, values.diagonal(), 1.0))
    eigenvalues, vectors = eigh(values / root[:, None] / root, overwrite=True)
    kept = np.flatnonzero(eigenvalues > EPS * np.sqrt(len(values)) * max(eigenvalues[-1], 0.0))[::-1]
    return np.ascontiguousarray(vectors[:, kept] * np.sqrt(eigenvalues[kept]) * root[:, None])
