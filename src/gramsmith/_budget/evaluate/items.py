"""The user's objects: how they are held, handed to a kernel, and known by their content."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Set
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gramsmith._budget.evaluate.calls import Collected, take
from gramsmith._errors import InputError
from gramsmith._inputs import is_frame, is_series, label_of
from gramsmith._inputs.tables import is_instance, without_polars
from gramsmith._types import Array, Labels

ItemsLike: TypeAlias = Any  # whatever collection the user has
DIGEST_BYTES = 16
_SHOWN_CHARACTERS = 30
_TAGS: dict[type, bytes] = {list: b"L", tuple: b"T", dict: b"D"}


class Items:
    """Objects by position: the rows of an array or a sparse matrix, or the members of a list."""

    def __init__(self, objects: Collected, labels: Labels = None) -> None:
        self.objects = objects
        self.labels = labels

    def __len__(self) -> int:
        return len(self.objects) if isinstance(self.objects, list) else int(self.objects.shape[0])

    def subset(self, positions: Array) -> "Items":
        return Items(take(self.objects, positions), None if self.labels is None else self.labels[positions])

    def name(self, position: int) -> Hashable:
        return label_of(position, self.labels)

    def digests(self, *, required: bool) -> list[bytes | None]:
        """Each object's digest. Unless they are `required`, objects that are not plain data have None."""
        found = []
        for position, item in enumerate(self.objects):
            try:
                found.append(digest(item) if required else plain_digest(item))
            except Exception as error:  # pickling runs the objects' own code
                raise InputError(
                    f"A cache knows items by their content, and item {self.name(position)!r}, a "
                    f"{type(item).__name__}, cannot be pickled to read it ({type(error).__name__}). Pass names or "
                    "paths as the items and let the kernel look the objects up, or leave the cache out."
                ) from error
        return found

    def keys(self, digests: list[bytes | None]) -> list[Hashable]:
        """Equal keys mean the same object: equal content where that was read, and identity otherwise."""
        if isinstance(self.objects, list):
            return [key or id(item) for item, key in zip(self.objects, digests, strict=True)]
        # An array makes a row anew at each access, so a row's own id says nothing.
        return [key or (id(self.objects), position) for position, key in enumerate(digests)]


def as_items(items: ItemsLike, name: str = "items") -> Items:
    """Hold whatever collection the user passed. A table's items are its rows. Labels come along."""
    if isinstance(items, str | bytes | PurePath) or (isinstance(items, Set) and not hasattr(items, "mapping")):
        cause = "a set, which has no order" if isinstance(items, Set) else f"the single value {str(items)[:40]!r}"
        raise InputError(f"{name} must be a sequence of objects, not {cause}. Pass a list.")
    if is_instance(items, "polars", "DataFrame"):
        return as_items(np.asarray(without_polars(items)), name)
    if is_instance(items, "xarray", "DataArray") and items.ndim:
        return Items(list(items), items.indexes.get(items.dims[0]))
    if is_frame(items) or is_series(items):
        return Items(as_items(items.to_numpy()).objects, items.index)
    if sparse.issparse(items):
        return Items(sparse.csr_matrix(items))  # unlike a sparse array, its single rows stay two-dimensional
    if isinstance(items, Mapping):
        import pandas as pd

        return Items(list(items.values()), pd.Index(list(items), tupleize_cols=False))
    if isinstance(items, np.ndarray) and items.ndim > 0:
        return Items(items.tolist() if items.ndim == 1 and items.dtype.kind in "OUST" else items)
    if hasattr(items, "__array__") and not isinstance(items, Iterable) and np.ndim(np.asarray(items)) > 0:
        return as_items(np.asarray(items), name)
    if hasattr(items, "matrix") and not isinstance(items, Iterable):
        return as_items(items.matrix, name)
    try:
        members = iter(items)
    except TypeError as error:
        raise InputError(f"{name} must be a sequence of objects, not a {type(items).__name__}. Pass a list.") from error
    return Items(list(members))


def joined(known: Collected, new: Collected) -> Collected:
    """One collection of both. Where the known objects are rows of a matrix, the new ones must be like them."""
    if isinstance(known, list):
        return known + list(new)
    if isinstance(new, list) and sparse.issparse(new[0]):
        new = sparse.vstack(new)
    try:
        rows = sparse.csr_matrix(new) if sparse.issparse(known) else np.asarray(new)
    except (ValueError, TypeError):
        rows = None
    if rows is None or rows.shape[1:] != known.shape[1:]:
        if isinstance(new, list) and isinstance(known, np.ndarray) and known.ndim > 1 and np.ndim(new[0]) > 0:
            return [*known, *new]  # series of other lengths, say
        raise InputError(
            f"The items have shape {known.shape[1:]} each, and new_items does not match: it starts with "
            f"{preview(new[0])}. "
            "Pass a row like theirs for each new object, and a single one in a list."
        )
    return sparse.vstack([known, rows], format="csr") if sparse.issparse(known) else np.concatenate([known, rows])


def preview(item: object) -> str:
    text = " ".join(repr(item).split())
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."


def first_occurrences(keys: list[Hashable]) -> tuple[Array, Array]:
    """The positions of the distinct keys, and for each key its place among them."""
    places: dict[Hashable, int] = {}
    inverse = np.array([places.setdefault(key, len(places)) for key in keys], dtype=np.intp)
    return np.unique(inverse, return_index=True)[1], inverse


class _NotPlainError(Exception):
    """An object's content is known only to its own class."""


def digest(item: object) -> bytes:
    """A digest of any object that can be pickled. That of plain data is the same in every process and release."""
    return _hash(_content(item, pickling=True))


def plain_digest(item: object) -> bytes | None:
    """The digest of text, numbers, arrays and containers of them, and None for anything else."""
    try:
        return _hash(_content(item, pickling=False))
    except (_NotPlainError, RecursionError):
        return None


def _hash(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=DIGEST_BYTES).digest()


def _content(item: Any, *, pickling: bool) -> bytes:
    """An unambiguous encoding. Caches are keyed by it, so it must never change."""
    if isinstance(item, np.generic) and item.dtype.kind in "biufcUS" and item.dtype.char not in "gG":
        item = item.item()
    kind = type(item)
    if kind is str:
        return b"s" + bytes(item.encode("utf-8", "surrogatepass"))
    if kind in (bytes, bytearray):
        return b"b" + bytes(item)
    if item is None or kind in (bool, float, complex):
        return b"n" + repr(item).encode()
    if kind is int:
        return b"i%x" % item
    if isinstance(item, PurePath):
        return b"p" + _content(item.as_posix(), pickling=pickling)
    if kind in (np.ndarray, np.memmap):
        data = _content(item.tolist(), pickling=pickling) if item.dtype.hasobject else item.tobytes()
        return f"a{item.dtype.str}{item.dtype.names}{item.shape}".encode() + data
    if kind in (list, tuple, set, frozenset, dict):
        parts = [_hash(_content(part, pickling=pickling)) for part in (item.items() if kind is dict else item)]
        # The order of a set of strings changes from one process to the next.
        return b"S" + b"".join(sorted(parts)) if isinstance(item, Set) else b"%c%s" % (_TAGS[kind], b"".join(parts))
    if sparse.issparse(item):
        rows = sparse.coo_array(item, copy=True)
        rows.sum_duplicates()
        return b"c" + _content((rows.shape, np.array(rows.coords, dtype=np.int64), rows.data), pickling=pickling)
    if not pickling:
        raise _NotPlainError
    import joblib

    return b"o" + str(joblib.hash(item, hash_name="sha1")).encode()
