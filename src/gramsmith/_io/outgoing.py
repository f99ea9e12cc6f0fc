"""A matrix on its way to a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_real, axes_of, unwrapped
from gramsmith._inputs.labels import is_default_index, require_unique
from gramsmith._io import limits
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading, ReadOptions
from gramsmith._io.table.cells import Numbers, is_integer
from gramsmith._io.table.layout import EXPLICIT_CORNER, are_names
from gramsmith._types import Array, Index, MatrixLike, Sparse

_UNKNOWN = "NaN"  # the one spelling that NumPy, pandas, R and MATLAB all read


@dataclass
class Outgoing:
    """A matrix of our own, with labels as text on both axes or on none, and the keywords of `write_matrix`."""

    values: Array | Sparse  # if sparse, canonical CSR
    rows: list[str] | None
    columns: list[str] | None
    decimals: int | None = None
    original: MatrixLike | None = None
    classes: Sequence[object] | None = None
    attrs: dict[str, str] = field(default_factory=dict)  # as in the `MatrixFile` that it was made from

    def dense(self) -> Array:
        if isinstance(self.values, np.ndarray):
            return self.values
        limits.require_dense(self.values.shape[0], self.values.shape[1], "The matrix")
        return as_real(self.values, "M")

    def cells(self) -> Iterator[list[str]]:
        """The numbers of each row, as text."""
        return (number_cells(row, self.decimals) for row in self.dense())

    def is_symmetric(self) -> bool:
        """Exactly, since a triangle must read back as the same floats."""
        values = self.values
        if values.shape[0] != values.shape[1] or self.rows != self.columns:
            return False
        if isinstance(values, np.ndarray):
            return np.array_equal(values, values.T, equal_nan=True)
        mirror, parts = values.T.tocsr(), ("indptr", "indices", "data")
        return all(np.array_equal(getattr(values, part), getattr(mirror, part)) for part in parts)

    def header(self) -> list[str] | None:
        """The column labels, behind a corner that shows them to be labels."""
        if self.rows is None or self.columns is None:
            return None
        numbers = Numbers(Reading("", ReadOptions()))
        whole = all(map(is_integer, self.columns + self.rows)) and not np.isnan(self.values[0, 0])
        plain = whole or are_names(self.columns, numbers)
        return ["" if plain else EXPLICIT_CORNER, *self.columns]

    def object_names(self, format: str) -> list[str]:
        """For a format that holds only square matrices, and must name their objects."""
        if self.values.shape[0] != self.values.shape[1] or self.rows != self.columns:
            raise InputError(f"{format} holds only square matrices with the same labels on both axes. Write CSV.")
        return self.rows or [str(k + 1) for k in range(self.values.shape[0])]

    def warn_of_lost_labels(self, format: str) -> None:
        if self.rows is not None:
            warn(f"The format {format} has no place for labels, so they are not written. CSV and .npz keep them.")


def _as_texts(labels: Index | range, name: str) -> list[str]:
    names = labels.astype(str) if not isinstance(labels, range | list | tuple) and labels.dtype.kind == "M" else labels
    texts = [str(label).encode(errors="replace").decode() for label in names]
    require_unique(as_index(texts), f"The labels of {name}")
    if not all(map(str.strip, texts)):
        raise InputError(f"{name} has an empty label. Give each object its own label.")
    return texts


def as_outgoing(M: MatrixLike, name: str) -> Outgoing:
    table = unwrapped(M)
    if sparse.issparse(table) and table.ndim == 2:
        values = sparse.csr_array(table, copy=True)
        values.sum_duplicates()
        values.data = as_real(values.data, name)
    else:
        values = as_real(table, name)
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"{name} has shape {values.shape}. Only a matrix with rows and columns can be written.")
    axes, (n_rows, n_columns) = axes_of(table), values.shape
    if not (named := [axis for axis in axes if axis is not None and not is_default_index(axis)]):
        return Outgoing(values, None, None)
    if n_rows != n_columns:  # only in a square matrix do the labels of one axis name both
        named = [range(size) if axis is None else axis for axis, size in zip(axes, values.shape, strict=True)]
    return Outgoing(values, _as_texts(named[0], name), _as_texts(named[-1], name))


def number_cells(values: Array, decimals: int | None) -> list[str]:
    """The shortest text that reads back as the same floats, or `decimals` places."""
    floats = values.tolist()
    cells = list(map(repr, floats)) if decimals is None else [f"{value:z.{decimals}f}" for value in floats]
    return [_UNKNOWN if cell == "nan" else cell for cell in cells] if "nan" in cells else cells
