"""The boundary for pairs: labels or positions become positions, and new objects' similarities are lined up."""

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._errors import InputError
from gramsmith._inputs import aligned, as_real, axes_of, first_entry, is_frame, label_of, list_names, unwrapped
from gramsmith._inputs.labels import require_unique
from gramsmith._inputs.matrices import first_where
from gramsmith._inputs.tables import as_pandas, is_instance
from gramsmith._schema import stored
from gramsmith._types import Array, Labels, MatrixLike

_SAME_LENGTH = 1e-6  # a diagonal this even was meant to be constant

Pairs = ArrayLike | Sequence[Sequence[Hashable]]


def split_columns(given: Pairs) -> tuple[Array, Array]:
    """The row objects and the column objects of some pairs, each in its own type."""
    pairs = as_pandas(given)
    if is_instance(pairs, "pandas", "MultiIndex"):
        pairs = pairs.to_frame(allow_duplicates=True)
    if not hasattr(pairs, "shape"):
        pairs = np.array(pairs, dtype=object)  # a common type would turn the 7 of ("a", 7) into text
        pairs = pairs.reshape(0, 2) if pairs.shape == (0,) else pairs
    if len(pairs.shape) != 2 or pairs.shape[1] != 2:
        raise InputError(
            f"pairs must have shape (m, 2), a row object and a column object on each line, not {pairs.shape}. "
            "Write a single pair as [(row, column)]."
        )
    if np.ma.is_masked(pairs):
        raise InputError(f"Pair {first_entry(pairs.mask)[0]} has a masked object. Leave such pairs out.")
    if is_frame(pairs):
        return pairs.iloc[:, 0].to_numpy(), pairs.iloc[:, 1].to_numpy()
    return np.asarray(pairs)[:, 0], np.asarray(pairs)[:, 1]


class Query(NamedTuple):
    """One side of the pairs to score. Positions from the number of known objects upwards are rows of `new`."""

    positions: Array
    new: Array


@stored("name", "n", "labels", "lengths")
@dataclass(frozen=True)
class KnownObjects:
    """The objects that one side's kernel held at the fit."""

    name: str  # of the kernel's argument
    n: int
    labels: Labels
    lengths: Array | None  # what normalising divided each object's similarities by

    def locate(self, ids: Array, other: "KnownObjects", remedy: str = "") -> Array:
        """Positions of objects that must be in the kernel."""
        if self.labels is None:
            return self._as_positions(ids, remedy)
        positions: Array = self.labels.get_indexer(ids)
        if (positions < 0).any():
            unknown = list(dict.fromkeys(ids[positions < 0].tolist()))
            if other.labels is not None and (other.labels.get_indexer(unknown) >= 0).all():
                remedy = f"They are labels of {other.name}: each pair is (row object, column object), in that order."
            elif self.labels.map(str).isin(map(str, unknown)).any():
                remedy = f"Its labels look like {label_of(0, self.labels)!r}: convert numbers or text to match."
            elif ids.dtype.kind in "iu" and self.labels.dtype.kind not in "iu":
                remedy = "Pairs name the objects of a labelled kernel by label, not by position."
            raise InputError(
                f"{self.name} has no object called {list_names(unknown)}. "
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
                f"{list_names(dict.fromkeys(ids[outside].tolist()))}. {remedy or 'Positions count from zero.'}"
            )
        return ids.astype(np.intp)

    def query(self, ids: Array, similarities: MatrixLike | None, needed: Array, other: "KnownObjects") -> Query:
        """Find objects among the rows of `similarities`, if there are any, and otherwise in the kernel."""
        if similarities is None:
            remedy = f"For new objects, pass their similarities to the known ones as {self.name}."
            return Query(self.locate(ids, other, remedy), np.zeros((0, self.n)))
        table = unwrapped(similarities)
        labels, columns = axes_of(table) if is_frame(table) else (None, None)
        new = self._line_up(as_real(table, self.name), labels, columns, needed)
        if labels is None:
            given = KnownObjects(f"The {self.name} of the new objects", len(new), None, None)
            return Query(self.n + given.locate(ids, other, "With it, pairs count its rows from zero."), new)
        require_unique(labels, f"The row labels of {self.name}")
        positions = self.n + labels.get_indexer(ids)
        known = positions < self.n
        positions[known] = self.locate(ids[known], other, "They are not among the new objects either.")
        return Query(positions, new)

    def _line_up(self, given: Array, rows: Labels, columns: Labels, needed: Array) -> Array:
        """New objects' similarities, with a column for each known object. Only the `needed` ones must be there."""
        what = f"The columns of {self.name}"
        values = aligned(given, columns, self.labels, what, axis=1, needed=needed, allow_others=True)
        if values.ndim != 2 or values.shape[1] != self.n:
            raise InputError(
                f"{self.name} has shape {values.shape}. It needs a row for each new object and a column for each of "
                f"the {self.n} objects that the model was fitted with."
            )
        values = np.where(needed, values, 0.0)
        if found := first_where(values, lambda entries: ~np.isfinite(entries), rows, self.labels):
            raise InputError(
                f"{self.name} is {found[1]} at {found[0]}. Fill in a new object's unknown similarities first, "
                "with the `extend` method of a completion."
            )
        if (lengths := self.lengths) is None:
            return values
        squares = np.full(len(given), np.nan)
        if rows is not None and columns is not None and self.labels is not None:
            own = columns.get_indexer(rows)
            squares[own >= 0] = given[np.flatnonzero(own >= 0), own[own >= 0]]
        if np.ptp(lengths) <= _SAME_LENGTH * lengths[0]:
            squares[np.isnan(squares)] = lengths[0] ** 2
        if not (np.isfinite(squares) & (squares > 0)).all():
            raise InputError(
                f"The model normalises {self.name}, so it needs each new object's positive similarity to itself. "
                "Use labelled kernels and give each new object a column too, or normalise before fitting."
            )
        return np.asarray(values / lengths / np.sqrt(squares)[:, None])
