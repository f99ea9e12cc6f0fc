"""The boundary for pairs: labels or positions become positions, and new objects' similarities are lined up."""

import numbers
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InputError
from gramsmith._inputs.labels import require_unique
from gramsmith._types import Array, Labels

_SAME_LENGTH = 1e-6  # a diagonal this even was meant to be constant


def split_columns(pairs: Any) -> tuple[Array, Array]:
    """The row objects and the column objects of some pairs, each in its own type."""
    if "pandas" in sys.modules and isinstance(pairs, sys.modules["pandas"].MultiIndex):
        pairs = pairs.to_frame(allow_duplicates=True)
    if not hasattr(pairs, "shape"):
        pairs = np.array(pairs, dtype=object)  # a common type would turn the 7 of ("a", 7) into text
        pairs = pairs.reshape(0, 2) if pairs.shape == (0,) else pairs
    if len(pairs.shape) != 2 or pairs.shape[1] != 2:
        raise InputError(
            f"pairs must have shape (m, 2), a row object and a column object on each line, not {pairs.shape}. "
            "Write a single pair as [(row, column)]."
        )
    if _inputs.is_frame(pairs):
        return pairs.iloc[:, 0].to_numpy(), pairs.iloc[:, 1].to_numpy()
    return np.asarray(pairs)[:, 0], np.asarray(pairs)[:, 1]


class Query(NamedTuple):
    """One side of the pairs to score. Positions from the number of known objects upwards are rows of `new`."""

    positions: Array
    new: Array


@dataclass(frozen=True)
class Objects:
    """The objects of one kernel."""

    name: str  # of the kernel's argument
    n: int
    labels: Labels
    lengths: Array | None  # what normalising divided each object's similarities by

    def locate(self, ids: Array, other: "Objects", remedy: str = "") -> Array:
        """Positions of objects that must be in the kernel."""
        if self.labels is None:
            return self._as_positions(ids, remedy)
        positions: Array = self.labels.get_indexer(ids)
        if (positions < 0).any():
            unknown = list(dict.fromkeys(ids[positions < 0].tolist()))
            if other.labels is not None and (other.labels.get_indexer(unknown) >= 0).all():
                remedy = f"They are labels of {other.name}: each pair is (row object, column object), in that order."
            elif self.labels.map(str).isin(map(str, unknown)).any():
                remedy = f"Its labels look like {_inputs.label_of(0, self.labels)!r}: convert numbers or text to match."
            elif ids.dtype.kind in "iu" and self.labels.dtype.kind not in "iu":
                remedy = "Pairs name the objects of a labelled kernel by label, not by position."
            raise InputError(
                f"{self.name} has no object called {_inputs.list_names(unknown)}. "
                + (remedy or "Add them to the kernel, or drop their pairs.")
            )
        return positions

    def _as_positions(self, ids: Array, remedy: str) -> Array:
        if ids.dtype.kind not in "iu":
            for value in ids.tolist():
                if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
                    raise InputError(
                        f"{self.name} has no labels, so pairs must hold whole-number positions, not {value!r}. "
                        "To use labels, pass the kernel as a DataFrame."
                    )
        outside = (ids < 0) | (ids >= self.n)
        if outside.any():
            raise InputError(
                f"{self.name} has positions 0 to {self.n - 1}, and pairs ask for "
                f"{_inputs.list_names(dict.fromkeys(ids[outside].tolist()))}. {remedy or 'Positions count from zero.'}"
            )
        return ids.astype(np.intp)

    def query(self, ids: Array, similarities: Any, needed: Array, other: "Objects") -> Query:
        """Find objects among the rows of `similarities`, if there are any, and otherwise in the kernel."""
        if similarities is None:
            remedy = f"For new objects, pass their similarities to the known ones as {self.name}."
            return Query(self.locate(ids, other, remedy), np.zeros((0, self.n)))
        new = self._line_up(similarities, needed)
        labels = similarities.index if _inputs.is_frame(similarities) else None
        if labels is None:
            given = Objects(f"The {self.name} of the new objects", len(new), None, None)
            return Query(self.n + given.locate(ids, other, "With it, pairs count its rows from zero."), new)
        require_unique(labels, f"The row labels of {self.name}")
        positions = self.n + labels.get_indexer(ids)
        known = positions < self.n
        positions[known] = self.locate(ids[known], other, "They are not among the new objects either.")
        return Query(positions, new)

    def _line_up(self, similarities: Any, needed: Array) -> Array:
        """New objects' similarities, with a column for each known object. Only the `needed` ones must be there."""
        values = given = _inputs.as_real(similarities, self.name)
        is_frame = _inputs.is_frame(similarities)
        if is_frame and self.labels is not None:
            require_unique(similarities.columns, f"The column labels of {self.name}")
            columns = similarities.columns.get_indexer(self.labels)
            if (columns < 0).all():  # pandas.read_csv gives numeric column labels as text
                columns = similarities.columns.map(str).get_indexer(self.labels.map(str))
            if (absent := needed & (columns < 0)).any():
                raise InputError(
                    f"{self.name} has no column for {_inputs.list_names(self.labels[absent])}. It needs a row for each "
                    "new object and a column for each object that the model was fitted with."
                )
            values = given[:, columns]
        if values.ndim != 2 or values.shape[1] != self.n:
            raise InputError(
                f"{self.name} has shape {values.shape}. It needs a row for each new object and a column for each of "
                f"the {self.n} objects that the model was fitted with."
            )
        values = np.where(needed, values, 0.0)
        if not np.isfinite(values).all():
            i, j = _inputs.first_entry(~np.isfinite(values))
            entry = _inputs.label_of(i, similarities.index if is_frame else None), _inputs.label_of(j, self.labels)
            raise InputError(
                f"{self.name} is {values[i, j]} at {entry}. Fill in a new object's unknown similarities first, "
                "with the `extend` method of a completion."
            )
        if self.lengths is None:
            return values
        return np.asarray(values / self.lengths / self._new_lengths(similarities, given, self.lengths)[:, None])

    def _new_lengths(self, similarities: Any, given: Array, lengths: Array) -> Array:
        squares = np.full(len(given), np.nan)
        if _inputs.is_frame(similarities) and self.labels is not None:
            own = similarities.columns.get_indexer(similarities.index)
            squares[own >= 0] = given[np.flatnonzero(own >= 0), own[own >= 0]]
        if np.ptp(lengths) <= _SAME_LENGTH * lengths[0]:
            squares[np.isnan(squares)] = lengths[0] ** 2
        if not (np.isfinite(squares) & (squares > 0)).all():
            raise InputError(
                f"The model normalises {self.name}, so it needs each new object's positive similarity to itself. "
                "Use labelled kernels and give each new object a column too, or normalise before fitting."
            )
        return np.asarray(np.sqrt(squares))
