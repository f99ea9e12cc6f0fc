"""The points that a model is written in, and how their number is cut.

Nothing here is changed in place where an older object could see it. A learner can therefore be copied in constant
time, and a failed update is undone by keeping the copy.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gramsmith._kernels.functions import INDEFINITE, Kernel, Points, indefinite
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import matmul, row_squares
from gramsmith._types import Array

# Shares of k(x, x) to add to a kernel matrix's diagonal, tried in turn until it has a Cholesky factor.
JITTERS = (1e-13, 1e-11, 1e-9, 1e-7, 1e-5, INDEFINITE)
# Coefficients of a projection stay below 1 / sqrt(jitter), which leaves the products with them six digits.
_PROJECTION_JITTER = 1e-10
# A full dictionary loses this share at once, so that one factorisation serves many points.
_SHARE_DROPPED = 0.2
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


def pack(L: Array) -> Growing:
    """The lower triangle, row after row."""
    return Growing.of(L[np.tri(len(L), dtype=bool)])


def unpack(packed: Growing, n: int) -> Array:
    L = np.zeros((n, n))
    L[np.tri(n, dtype=bool)] = packed.values
    return L


@dataclass(frozen=True)
class Dictionary:
    """The columns of X: their places in the stream, the items themselves, and their kernel matrix if it is kept."""

    kernel: Kernel
    positions: Growing
    items: Growing
    packed_gram: Growing | None

    @classmethod
    def empty(cls, kernel: Kernel, *, keep_gram: bool) -> Self:
        nothing = Growing.of(np.zeros(0))
        return cls(kernel, Growing.of(np.zeros(0, np.int64)), nothing, nothing if keep_gram else None)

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

    def to_state(self) -> dict[str, Any]:
        gram = self.packed_gram and self.packed_gram.values
        return {"positions": self.positions.values, "items": self.items.values, "gram": gram}

    @classmethod
    def from_state(cls, kernel: Kernel, state: dict[str, Any]) -> Self:
        gram = None if state["gram"] is None else Growing.of(state["gram"])
        return cls(kernel, Growing.of(state["positions"]), Growing.of(state["items"]), gram)


def jittered_cholesky(K: Array, least: float, row: int) -> tuple[Array, float]:
    """The factor of K with its diagonal raised by a share of at least `least`, and that share."""
    for jitter in (least, *(larger for larger in JITTERS if larger > least)):
        L = linalg.cholesky(K, shift=jitter * K.diagonal())
        if L is not None:
            return L, jitter
    raise indefinite(row)


def thin(K: Array, targets: Array, limit: int, row: int) -> tuple[Array, Array]:
    """Choose somewhat fewer than `limit` points whose span loses least of the vectors X @ targets.

    Returns the points kept, and P such that X[:, kept] @ P is the projection of X on their span. With H the inverse of
    K, dropping point j costs |targets[j]|^2 / H[j, j], and the cheapest goes first.
    """
    n = len(K)
    L, jitter = jittered_cholesky(K, _PROJECTION_JITTER, row)
    H, targets = linalg.cholesky_inverse(L), np.array(targets, order="C")
    least_pivot = 0.5 / K.diagonal()  # H[j, j] never falls below 1 / K[j, j], except by round-off
    pivots, is_dropped = H.diagonal().copy(), np.zeros(n, bool)
    downdates = np.zeros((n - limit + int(_SHARE_DROPPED * limit), n))
    for step in range(len(downdates)):
        j = np.argmin(np.where(is_dropped, np.inf, row_squares(targets) / pivots))
        column = H[j] - matmul(downdates[:step].T, downdates[:step, j])
        targets -= np.outer(column / pivots[j], targets[j])
        downdates[step] = column / np.sqrt(pivots[j])
        pivots = np.maximum(pivots - downdates[step] ** 2, least_pivot)
        is_dropped[j] = True
    # The downdates are good enough to choose by. The projection comes from a fresh factor.
    kept, dropped = np.flatnonzero(~is_dropped), np.flatnonzero(is_dropped)
    L, _ = jittered_cholesky(K[np.ix_(kept, kept)], jitter, row)
    P = np.zeros((len(kept), n))
    P[np.arange(len(kept)), kept] = 1.0
    P[:, dropped] = linalg.cholesky_solve(L, K[np.ix_(kept, dropped)])
    return kept, P


def spanning_points(diagonal: Array, column: Callable[[int], Array], cutoff: float) -> tuple[Array, Array]:
    """Points that span all the others, and every point's coordinates G, with K = G G' and G[pivots] triangular.

    This is a pivoted Cholesky factorisation that asks only for the columns it uses. It stops where each point's
    squared distance from the span is below the share `cutoff` of k(x, x), or is lost in the kernel's own errors.
    """
    n = len(diagonal)
    scale = np.where(diagonal > 0, diagonal, 1.0)
    residual = diagonal.copy()
    columns, pivots = Growing.of(np.zeros((0, n))), list[int]()
    while n:
        shares = residual / scale
        j, worst = int(np.argmax(shares)), int(np.argmin(shares))
        if shares[worst] < -10 * INDEFINITE:  # small pivots magnify a kernel's errors
            raise indefinite(worst)
        if shares[j] <= max(cutoff, -4 * shares[worst]):
            break
        new = (column(j) - matmul(columns.values.T, columns.values[:, j])) / np.sqrt(residual[j])
        new[pivots], new[j] = 0.0, np.sqrt(residual[j])
        residual -= new**2
        residual[j] = 0.0
        columns = columns.extended(new[None])
        pivots.append(j)
    return np.array(pivots, np.int64), np.ascontiguousarray(columns.values.T)
