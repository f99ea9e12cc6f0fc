"""What the readers hand back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gramsmith._inputs import with_labels
from gramsmith._types import Array, DataFrame, Labels, Series, Sparse


@dataclass
class MatrixFile:
    """A matrix as a file holds it."""

    values: Array | Sparse  # NaN for unknown, or a sparse array whose stored entries are the known ones
    rows: Labels = None
    columns: Labels = None
    weight_values: Array | Sparse | None = None  # from a long table's fourth column, laid out like `values`
    lines: Sequence[int] = ()  # the line of each row, where the file has lines
    header_line: int | None = None
    classes: list[str] | None = None  # the first column of a LIBSVM file
    search_hits: bool = False
    kind: str | None = None  # what the format says that the values are: correlation, covariance, kernel or distance
    attrs: dict[str, str] = field(default_factory=dict)  # what a writer of the same family of formats carries over
    notes: list[str] = field(default_factory=list)  # what the reader skipped or supplied

    @property
    def matrix(self) -> Array | DataFrame | Series | Sparse:
        """An array, a DataFrame if there are labels, or a sparse array with `labels` and `column_labels`."""
        return self._labelled(self.values)

    def line_of(self, row: int) -> int | None:
        return self.lines[row] if len(self.lines) else None

    @property
    def weights(self) -> Array | DataFrame | Sparse | None:
        return None if self.weight_values is None else self._labelled(self.weight_values)

    def _labelled(self, values: Array | Sparse) -> Array | DataFrame | Series | Sparse:
        if not isinstance(values, np.ndarray):
            values.labels, values.column_labels, table = self.rows, self.columns, values
        elif self.columns is None:
            table = with_labels(values, self.rows, range(values.shape[-1]))
        else:
            table = with_labels(values, range(len(values)) if self.rows is None else self.rows, self.columns)
        if self.attrs and not isinstance(table, np.ndarray):
            table.attrs = dict(self.attrs)
        return table


@dataclass
class PairTable:
    """Pairs in the file's order. Pair k joins `rows[row_codes[k]]` and `columns[column_codes[k]]`.

    A matrix without labels has None for `rows` or `columns`, and its codes are positions.
    """

    row_codes: Array
    column_codes: Array
    rows: Labels
    columns: Labels
    values: Array | None = None
    weights: Array | None = None
    shape: tuple[int, int] | None = None  # set if the file was a matrix and not a list
    lines: Array | None = None  # the line of each pair, for a list
    mirrored: bool | None = None  # whether a pair stands for its mirror too; by default, in a list but not a matrix
    diagonal: float | None = None  # what the format defines for an object with itself
    guessed_weights: bool = False  # whether no header names them
    kind: str | None = None  # these two are as in `MatrixFile`
    attrs: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class RowBatch:
    """Consecutive rows of a stream."""

    values: Array  # NaN where a cell is unknown
    lines: list[int]
    labels: list[str] | None
    columns: list[str] | None


def entries_of(values: Array | Sparse) -> tuple[Array, Array, Array]:
    """The rows, columns and values of the known entries, row by row."""
    if not isinstance(values, np.ndarray):
        stored = values.tocoo()
        return stored.row, stored.col, stored.data
    rows, columns = np.nonzero(~np.isnan(values))
    return rows, columns, values[rows, columns]
