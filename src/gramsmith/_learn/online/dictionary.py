"""The points that a model is written in.

Nothing here is changed in place where an older object could see it. A learner can therefore be copied in constant
time, and a failed update is undone by keeping the copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from gramsmith._errors import warn
from gramsmith._kernels.functions import KernelFunction, Points
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._schema import Key, stored
from gramsmith._storage import is_storable
from gramsmith._types import Array

_VALUES_PER_BLOCK = 2**21


@dataclass(frozen=True)
class Growing:
    """An array that can be extended along its first axis in amortised constant time."""

    store: Array
    size: int
    written: list[int] = field(default_factory=list)  # how far the store is filled, shared by all who hold it

    @classmethod
    def of(cls, values: Array) -> "Growing":
        return cls(values, len(values))

    @property
    def values(self) -> Array:
        return self.store[: self.size]

    def extended(self, values: Array) -> "Growing":
        store, written, size = self.store, self.written, self.size + len(values)
        if size > len(store) or written != [self.size] or not store.flags.writeable:
            capacity = size + size // 2 + 8
            require_memory(capacity * values[:1].nbytes, "The model's dictionary", "Set max_dictionary to bound it.")
            store, written = np.zeros((capacity, *values.shape[1:]), values.dtype), [0]
            if self.size:
                store[: self.size] = self.values
        store[self.size : size], written[0] = values, size
        return Growing(store, size, written)


NOTHING = Growing.of(np.zeros(0))  # it has no room, so whoever extends it gets a store of their own
NO_POSITIONS = Growing.of(np.zeros(0, np.int64))
AS_ARRAY = Key(write=attrgetter("values"), read=Growing.of)


def pack(L: Array) -> Growing:
    """The lower triangle, row after row."""
    return Growing.of(L[np.tri(len(L), dtype=bool)])


def unpack(packed: Growing, n: int) -> Array:
    L = np.zeros((n, n))
    L[np.tri(n, dtype=bool)] = packed.values
    return L


def _storable(items: Growing) -> Array | None:
    if items.values.dtype != object or all(map(is_storable, items.values)):
        return items.values
    warn(
        "The model's items are objects that a file without pickles cannot hold, so they are left out. Open it "
        "with load(path, kernel=..., items=...), where items holds all the points learnt so far, in order."
    )
    return None


@stored(
    given=("kernel",),
    positions=AS_ARRAY,
    items=replace(AS_ARRAY, write=_storable),
    gram=replace(AS_ARRAY, attribute="packed_gram"),
)
@dataclass(frozen=True)
class Dictionary:
    """The columns of X: their places in the stream, the items themselves, and their kernel matrix if it is kept."""

    kernel: KernelFunction
    positions: Growing = NO_POSITIONS
    items: Growing = NOTHING
    packed_gram: Growing | None = NOTHING

    def __len__(self) -> int:
        return self.positions.size

    def row(self, points: Points, i: int) -> Array:
        """One point's kernel values. Learning takes them a point at a time, so that batching changes no digit."""
        return np.asarray(self.kernel.block(points[i : i + 1], self.items.values, i)[0])

    def blocks(self, points: Points) -> Iterator[tuple[slice, Array]]:
        """The kernel values of many points, in pieces of bounded size."""
        step = max(1, _VALUES_PER_BLOCK // max(1, len(self)))
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            yield rows, self.kernel.block(points[rows], self.items.values, start)

    def with_point(self, point: Points, position: int, row: Array, square: float) -> "Dictionary":
        place = np.array([position], np.int64)
        items = self.items.extended(place if self.kernel.is_precomputed else point.values)
        gram = self.packed_gram and self.packed_gram.extended(np.append(row, square))
        return Dictionary(self.kernel, self.positions.extended(place), items, gram)

    def gram(self) -> Array:
        assert self.packed_gram is not None
        return linalg.mirror_lower(unpack(self.packed_gram, len(self)))

    def subset(self, kept: Array, K: Array) -> "Dictionary":
        positions, items = Growing.of(self.positions.values[kept]), Growing.of(self.items.values[kept])
        return Dictionary(self.kernel, positions, items, pack(K[np.ix_(kept, kept)]))
