"""How a proxy and features reach a fit through cross-validation, which slices only some of what it is given."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from gramsmith._budget.evaluate.items import Items
from gramsmith._errors import InputError
from gramsmith._inputs import as_real, axes_of, list_names, round_off_of, unwrapped
from gramsmith._inputs.labels import find_labels, is_default_index, require_unique
from gramsmith._types import Array, Labels, MatrixLike, Sparse

TableOrFunction: TypeAlias = MatrixLike | Callable[..., MatrixLike]
REQUESTED = {"proxy": True, "features": True}  # under scikit-learn's metadata routing


def own_columns(proxy: MatrixLike | None) -> Array | None:
    """Cross-validation takes a fit parameter's rows but all its columns. These are the columns of those rows."""
    table = unwrapped(proxy)
    if len(shape := list(getattr(table, "shape", ()))) != 2 or shape[0] >= shape[1]:
        return None
    values, (rows, columns) = as_real(table, "proxy", unstored=0.0), axes_of(table)
    guesses = [np.argmax(np.nan_to_num(sign * values, nan=np.inf), axis=1) for sign in (1, -1)]
    if rows is not None and columns is not None and columns.is_unique:
        guesses.insert(0, find_labels(rows, columns))
    for found in guesses:  # an object is nearest to itself, and only the right columns make the block symmetric
        block, slack = values[:, found], round_off_of(table) * np.nanmax(np.abs(values))
        if found.min() >= 0 and not (np.abs(block - block.T) > slack).any():
            return np.asarray(found)
    raise InputError(
        f"proxy has shape {tuple(shape)}, and which of its columns belong to its rows cannot be told. Pass a square "
        "proxy, or a DataFrame with the same labels on both axes."
    )


def with_columns(proxy: MatrixLike | None, columns: Array | None) -> MatrixLike | None:
    """Those columns, unless they have been taken already."""
    if proxy is None or columns is None or np.shape(table := unwrapped(proxy))[-1] == len(columns):
        return proxy
    if np.shape(table)[-1] <= columns.max():
        return proxy  # for the error about its shape
    return table.iloc[:, columns] if hasattr(table, "iloc") else as_real(table, "proxy", unstored=0.0)[:, columns]


def looked_up(source: TableOrFunction, name: str, *items: Items) -> MatrixLike:
    """An estimator's own proxy or features, for the items of each axis."""
    if callable(source):
        return source(*(held.objects for held in items))
    table = unwrapped(source)
    values: Array | Sparse = sparse.csr_array(table) if sparse.issparse(table) else np.asarray(table)
    for axis, held in enumerate(items):
        places = _places(held, axes_of(table)[axis], values.shape[axis], name)
        values = values[:, places] if axis else values[places]
    return values


def _places(items: Items, labels: Labels, n: int, name: str) -> Array:
    import pandas as pd

    objects = items.objects
    if isinstance(objects, np.ndarray) and objects.shape[1:] == (1,):
        objects = objects[:, 0]
    if items.labels is not None and labels is not None:  # an index of numbers need not be positions in an array
        keys = items.labels
    elif not sparse.issparse(objects) and all(isinstance(item, str | int | np.integer) for item in objects):
        keys = pd.Index(objects)
    else:
        keys = None
    labels = pd.RangeIndex(n) if labels is None else labels
    require_unique(labels, f"The labels of {name}")
    if keys is None or (is_default_index(labels) and keys.dtype.kind not in "iu"):
        raise InputError(
            f"The estimator's {name} is a table, and nothing says which of its rows these items are. Pass a function "
            "of the items in its place, give the items and the table the same pandas index, or let the items be "
            "positions in the table."
        )
    if ((places := find_labels(keys, labels)) < 0).any():
        raise InputError(f"The estimator's {name} has no row for {list_names(keys[places < 0])}. Add them to it.")
    return places
