"""What the readers hand back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from scipy import sparse

from gramsmith._types import Array, Labels


@dataclass
class MatrixFile:
    """A matrix as a file holds it."""

    values: Any  # an array with NaN for unknown, or a sparse array whose stored entries are the known ones
    rows: Labels = None
    columns: Labels = None
    weight_values: Any = None  # from a long table's fourth column, laid out like `values`
    lines: Sequence[int] = ()  # the line of each row, where the file has lines
    header_line: int | None = None
    classes: list[str] | None = None  # the first column of a LIBSVM file
    typed: bool = False  # whether it is a table that people type and edit, so that their habits apply
    percent_signs: bool = False
    search_hits: bool = False  # from BLAST or MMseqs2, which list only the strong pairs
    notes: list[str] = field(default_factory=list)  # what the reader skipped or supplied

    @property
    def matrix(self) -> Any:
        """An array, a DataFrame if there are labels, or a sparse array with `labels` and `column_labels`."""
        return self._labelled(self.values)

    @property
    def weights(self) -> Any:
        return None if self.weight_values is None else self._labelled(self.weight_values)

    def _labelled(self, values: Any) -> Any:
        if sparse.issparse(values):
            values.labels, values.column_labels = self.rows, self.columns
            return values
        if self.rows is None and self.columns is None:
            return values
        import pandas as pd

        if values.ndim == 1:
            return pd.Series(values, index=self.rows)
        return pd.DataFrame(values, index=self.rows, columns=self.columns, copy=False)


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
    duplicates: str | None = None  # the format's own rule for a pair that is listed twice
    percent_signs: bool = False
    search_hits: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass
class RowBatch:
    """Consecutive rows of a stream."""

    values: Array  # NaN where a cell is unknown
    lines: list[int]
    labels: list[str] | None
    columns: list[str] | None
