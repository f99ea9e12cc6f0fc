"""Points for the user's own kernel function, which may be objects of any kind."""

import copy
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import first_entry, is_frame, is_series
from gramsmith._inputs.tables import without_polars
from gramsmith._kernels.functions import BadPointError, Points
from gramsmith._types import Array

_EXACT_INTEGERS = 2.0**53


def as_objects(X: object) -> Points:
    """The members of a sequence, or the rows of a table."""
    if isinstance(X, str | bytes | Mapping | Set) or not isinstance(X, Iterable):
        raise InputError(f"X must be a sequence of items, not one {type(X).__name__}. For one item, pass [item].")
    objects = np.fromiter(map(_own_copy, np.asarray(X) if is_frame(X) else X), dtype=object)
    if len(objects) == 0:
        raise InputError("X holds 0 items. Pass at least one.")
    return Points(objects)


def _own_copy(item: object) -> object:
    """A caller may refill one container for every point. Other objects stay, since their identity may matter."""
    if type(item) is list or type(item) is tuple:
        return type(item)(map(_own_copy, item))
    if type(item) is dict:
        return {key: _own_copy(value) for key, value in item.items()}
    is_container = isinstance(item, np.ndarray | list | dict | set | bytearray)
    return copy.copy(item) if is_container or is_series(item) else item


def require_exact(X: Any, rows: Array) -> None:
    """Refuse integers, such as hashes, that the user's function would receive rounded."""
    if (large := np.abs(rows) >= _EXACT_INTEGERS).any():
        dtypes = X.dtypes if is_frame(X) else [getattr(X, "dtype", rows.dtype)]
        if (large := large & np.array([dtype.kind in "iu" for dtype in dtypes])).any():
            raise BadPointError(
                first_entry(large)[0],
                "holds an integer of 2**53 or more, and a table reaches your kernel as floats, which would round it. "
                "Pass a list of rows instead.",
            )


def items_at(positions: Array, items: Any) -> Array:
    """A dictionary's items that a file could not hold, from all the points of the stream."""
    items = without_polars(items)
    source = items.to_numpy() if is_series(items) or is_frame(items) else items
    try:
        return np.fromiter((source[position] for position in positions.tolist()), dtype=object)
    except (TypeError, LookupError) as error:
        raise InputError(
            "The model's items could not be stored. Pass load(path, kernel=..., items=...), where items[i] is the "
            f"i-th point that it learnt, for i up to {positions.max()}."
        ) from error
