"""The forms that a stack comes in, and how messages name one of its members."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramsmith._errors import InfeasibleError, InputError, warn
from gramsmith._inputs import aligned, as_real, as_square, axes_of, is_frame, label_of, list_names, unwrapped
from gramsmith._inputs.labels import require_unique, with_labels
from gramsmith._inputs.tables import float_bytes_of, is_instance
from gramsmith._types import Array, DataFrame, Labels, MatrixLike


def is_stack(value: Any) -> bool:
    """Whether it has three axes, is a list of matrices, or is what pandas' `rolling().corr()` returns."""
    if isinstance(value, list | tuple):
        if not value or isinstance(first := value[0], list | tuple):
            return bool(value and first) and (isinstance(first[0], list | tuple) or getattr(first[0], "ndim", 0) == 1)
        return getattr(unwrapped(first), "ndim", 0) == 2 and first.__class__ is not np.matrix
    if not hasattr(value, "shape"):
        value = unwrapped(value)
    if is_frame(value):
        return bool(value.index.nlevels > 1 == value.columns.nlevels and len(value) > value.shape[1] > 0)
    return getattr(value, "ndim", 0) == 3


@dataclass(frozen=True, eq=False)
class Stack:
    values: Array  # a fresh (m, n, n) float64 array, NaN for unknown
    labels: Labels = None
    keys: Labels = None  # of the members
    float_bytes: int = 8

    def member(self, k: int) -> Array | DataFrame:
        """As it would have come alone, in the precision that tells its round-off."""
        narrow = self.values[k].astype(f"f{self.float_bytes}", copy=False)
        is_exact = self.float_bytes == 8 or np.array_equal(narrow, self.values[k], equal_nan=True)
        return with_labels(narrow if is_exact else self.values[k], self.labels)


def as_stack(value: Any, name: str, labels: Labels = None) -> Stack:
    """Its rows and columns come in the order of `labels`, or else of the first member's."""
    if isinstance(value, list | tuple):
        stack = _from_list(value, name, labels)
    elif is_instance(value, "xarray", "DataArray") and value.size:
        stack = _with_axes(as_real(value, name), value, *axes_of(unwrapped(value[0])), name, labels)
    elif is_frame(table := unwrapped(value)):
        stack = _from_blocks(table, name, labels)
    else:
        stack = Stack(as_real(table, name), labels, None, float_bytes_of(table))
    if 0 in (shape := stack.values.shape):
        raise InputError(f"{name} is empty (shape {shape}). Pass a stack of at least one matrix.")
    if shape[1] != shape[2]:
        remedy = f" If they lie along the last axis, pass numpy.moveaxis({name}, -1, 0)." * (shape[0] == shape[1])
        raise InputError(f"{name} must be a stack of square matrices, of shape (m, n, n), not {shape}.{remedy}")
    return stack


def _from_list(matrices: "list[MatrixLike] | tuple[MatrixLike, ...]", name: str, labels: Labels) -> Stack:
    values: list[Array] = []
    for k, matrix in enumerate(matrices):
        with naming(k):
            if hasattr(unwrapped(matrix), "nnz"):
                raise InputError(f"{name} is sparse, and a stack holds dense matrices. Use its .toarray().")
            square, own = as_square(matrix, name, is_main=False)
            labels = own if labels is None and not k else labels
            for axis in (0, 1):
                square = aligned(square, own, labels, f"The labels of {name}", axis=axis)
            if k and square.shape != values[0].shape:
                raise InputError(f"{name} has shape {square.shape}, and the first has {values[0].shape}. Use one size.")
        values.append(square)
    return Stack(np.array(values), labels, None, min(map(float_bytes_of, matrices)))


def _from_blocks(frame: DataFrame, name: str, labels: Labels) -> Stack:
    n, rows, keys = frame.shape[1], frame.index.get_level_values(-1), frame.index.droplevel(-1)
    block, row = np.divmod(np.arange(len(frame)), n)
    if len(frame) % n or not (rows.equals(rows[row]) and keys.equals(keys[block * n])):
        raise InputError(
            f"{name} has shape {frame.shape} and several levels of row labels, like a stack from rolling().corr(). "
            f"Each of its keys must then have the same {n:,} rows, in the same order."
        )
    stack = _with_axes(as_real(frame, name).reshape(-1, n, n), frame, rows[:n], frame.columns, name, labels)
    return Stack(stack.values, stack.labels, keys[::n], stack.float_bytes)


def _with_axes(values: Array, source: MatrixLike, rows: Labels, columns: Labels, name: str, labels: Labels) -> Stack:
    if labels is None and rows is not None:
        require_unique(labels := rows, f"The row labels of {name}")
    for axis, found, what in ((1, rows, "row"), (2, columns, "column")):
        values = aligned(values, found, labels, f"The {what} labels of {name}", axis=axis)
    return Stack(np.ascontiguousarray(values), labels, None, float_bytes_of(source))


def as_given(values: Array, labels: Labels, keys: Labels) -> Array | DataFrame:
    """A table of blocks if the stack came as one, and otherwise the array."""
    if keys is None or labels is None:
        return values
    import pandas as pd

    levels = [keys.get_level_values(level).repeat(len(labels)) for level in range(keys.nlevels)]
    index = pd.MultiIndex.from_arrays([*levels, labels[np.tile(np.arange(len(labels)), len(keys))]])
    return pd.DataFrame(values.reshape(-1, len(labels)), index=index, columns=labels, copy=False)


def member_name(k: int, keys: Labels = None) -> str:
    return f"Member {k}" + ("" if keys is None else f" ({label_of(k, keys)})")


@contextmanager
def naming(k: int, keys: Labels = None) -> Iterator[None]:
    """An error in the block says which member it is about."""
    try:
        yield
    except InfeasibleError as error:
        raise InfeasibleError(f"{member_name(k, keys)}: {error}", error.conflicts, error.certificate) from None
    except InputError as error:
        raise InputError(f"{member_name(k, keys)}: {error}") from None


class Remarks:
    """The warnings of a stack's members. Each kind is given once, for the first member that it concerns."""

    def __init__(self, keys: Labels) -> None:
        self._keys = keys
        self._kinds: dict[tuple[type[Warning], str], tuple[str, list[int]]] = {}

    @contextmanager
    def about(self, k: int) -> Iterator[None]:
        with naming(k, self._keys), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        for found in caught:
            text = str(found.message)
            kind = found.category, " ".join(text.split()[:2])
            self._kinds.setdefault(kind, (text, []))[1].append(k)

    def give(self) -> None:
        for (category, _), (text, members) in self._kinds.items():
            first, *others = dict.fromkeys(members)
            more = f" The like holds for {'member' if len(others) == 1 else 'members'} {list_names(others)}."
            warn(f"{member_name(first, self._keys)}: {text}{more if others else ''}", category)
