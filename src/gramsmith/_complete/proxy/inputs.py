"""`proxy=` and `features=` as checked arrays, in the order of the objects."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs import aligned, as_real, as_square, axes_of, round_off_of, symmetrized, unwrapped
from gramsmith._inputs.labels import column_labels
from gramsmith._inputs.matrices import first_where
from gramsmith._inputs.tables import as_stored
from gramsmith._schema import stored
from gramsmith._types import Array, Index, Labels, MatrixLike, Sparse


@stored("matrix", "features", "names")
@dataclass(frozen=True, eq=False)
class SideData:
    """A row for each object: its proxy values with the kernel's objects, its features, or both."""

    matrix: Array | None
    features: Array | Sparse | None
    names: Labels = None  # of the features

    @property
    def n(self) -> int:
        return next(int(part.shape[0]) for part in (self.matrix, self.features) if part is not None)

    def rows(self, positions: Array | slice) -> "SideData":
        matrix, features = (None if part is None else part[positions] for part in (self.matrix, self.features))
        return SideData(matrix, features, self.names)

    def columns(self, positions: Array) -> "SideData":
        return SideData(None if self.matrix is None else self.matrix[:, positions], self.features, self.names)


def as_side_data(
    proxy: MatrixLike | None, features: MatrixLike | None, n: int, labels: Labels, symmetrize: str | None = None
) -> SideData | None:
    """That of the kernel's own n objects. A labelled table may hold further objects."""
    if proxy is None and features is None:
        return None
    matrix = None if proxy is None else as_proxy(proxy, n, labels, symmetrize)
    values, names = (None, None) if features is None else _as_features(features, n, labels)
    return SideData(matrix, values, names)


def as_proxy(proxy: MatrixLike, n: int, labels: Labels, symmetrize: str | None = None) -> Array:
    """Symmetric and complete. Its diagonal is not used, and what a sparse matrix does not store is zero."""
    _refuse_function(proxy, "proxy")
    table = unwrapped(proxy)
    values, found = as_square(table, "proxy", unstored=0.0)
    for axis in (0, 1):
        values = aligned(values, found, labels, "The labels of proxy", axis=axis, allow_others=True)
    if len(values) != n:
        raise InputError(
            f"proxy is {len(values):,} by {len(values):,}, and there are {n:,} objects. Give it a row and a column "
            "for each, in their order, or give both the objects' labels."
        )
    remedy = "A proxy is the same both ways: pass (P + P.T) / 2."
    values = symmetrized(values, "proxy", labels, symmetrize, round_off=round_off_of(table), remedy=remedy)
    np.fill_diagonal(values, 0.0)
    _require_known(values, "proxy", labels, labels)
    return values


def as_new_side_data(
    proxy: MatrixLike | None,
    features: MatrixLike | None,
    count: int,
    new_labels: Labels,
    *,
    like: SideData,
    n: int,
    labels: Labels,
) -> SideData:
    """That of `count` new objects, which need whatever the n old ones had."""
    refuse_side_data(proxy if like.matrix is None else None, features if like.features is None else None)
    matrix = values = None
    if like.matrix is not None:
        if proxy is None:
            raise InputError(
                "The kernel was made with a proxy, so new objects need theirs. Pass proxy=, with a row for each new "
                f"object and a column for each of the {n:,} old ones."
            )
        table, rows, columns = _as_table(proxy, "proxy", count)
        matrix, what = as_real(table, "proxy", unstored=0.0), "The columns of proxy"
        matrix = aligned(matrix, rows, new_labels, "The row labels of proxy", allow_others=True)
        matrix = aligned(matrix, column_labels(columns, labels, what), labels, what, axis=1, allow_others=True)
        if matrix.shape != (count, n):
            raise InputError(
                f"proxy has shape {matrix.shape}. It needs a row for each of the {count:,} new objects and a column "
                f"for each of the {n:,} old ones."
            )
        _require_known(matrix, "proxy", new_labels, labels)
    if like.features is not None:
        if features is None:
            raise InputError("The kernel was made with features, so new objects need theirs. Pass features=.")
        values, found = _as_features(features, count, new_labels)
        values = aligned(values, found, like.names, "The columns of features", axis=1)
        if values.shape[1] != like.features.shape[1]:
            raise InputError(
                f"features has {values.shape[1]:,} columns, and the old objects had {like.features.shape[1]:,}. "
                "Pass the same features."
            )
    return SideData(matrix, values)


def refuse_side_data(proxy: object, features: object) -> None:
    for name, value in (("proxy", proxy), ("features", features)):
        if value is not None:
            raise InputError(f"The kernel was made without {name}=, so new objects cannot use it. Leave it out.")


def _as_features(features: MatrixLike, n: int, labels: Labels) -> tuple[Array | Sparse, Labels]:
    table, rows, names = _as_table(features, "features", n)
    values = as_stored(table, "features").copy() if sparse.issparse(table) else as_real(table, "features")
    values = aligned(values, rows, labels, "The row labels of features", allow_others=True)
    if values.shape[0] != n or not values.shape[1]:
        raise InputError(f"features has shape {values.shape}. It needs a row of numbers for each of the {n:,} objects.")
    _require_known(values, "features", labels, names)
    return values, names


def _as_table(value: MatrixLike, name: str, n_rows: int) -> tuple[Array | Sparse, Index | None, Index | None]:
    """Two-dimensional, and its labels. A vector is one row if one is wanted, and otherwise a column."""
    _refuse_function(value, name)
    table = unwrapped(value)
    rows, columns = axes_of(table)
    values = table if sparse.issparse(table) else as_real(table, name)
    if values.ndim == 1:
        return (values.reshape(1, -1), None, rows) if n_rows == 1 else (values.reshape(-1, 1), rows, None)
    if values.ndim < 2:
        raise InputError(f"{name} must be a table of numbers with a row for each object, not {value!r}.")
    return values.reshape(values.shape[0], -1) if values.ndim > 2 else values, rows, columns


def _refuse_function(value: object, name: str) -> None:
    if callable(value):
        raise InputError(f"{name} must be a table of numbers, not a function. Pass its values on the objects.")


def _require_known(values: Array | Sparse, name: str, rows: Labels, columns: Labels) -> None:
    if found := first_where(values, lambda part: ~np.isfinite(part), rows, columns):
        raise InputError(f"{name} is {found[1]} at {found[0]}, and it may have no gaps. Fill them in first.")
