"""A sparse symmetric matrix as its connected components, each in the order that makes its band narrow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gramsmith._inputs.tables import row_of_each
from gramsmith._types import Array, Sparse


class Band(NamedTuple):
    """Some whole components. Entry k is `values[k]` at (`i[k]`, `j[k]`), with i > j."""

    objects: Array  # the row of the matrix that each of its own is
    diagonal: Array
    i: Array
    j: Array
    values: Array
    width: int

    def diagonals(self) -> Array:
        """On the correlation scale, as `banded.is_definite` takes them."""
        packed, root = np.zeros((len(self.objects), self.width + 1)), np.sqrt(self.diagonal)
        packed[:, 0], packed[self.j, self.i - self.j] = 1, self.values / root[self.i] / root[self.j]
        return packed


def joined(bands: list[Band]) -> Band:
    starts = np.cumsum([0, *(len(band.objects) for band in bands[:-1])]).tolist()
    moved = [band._replace(i=band.i + start, j=band.j + start)[:-1] for band, start in zip(bands, starts, strict=True)]
    objects, diagonal, i, j, values = map(np.concatenate, zip(*moved, strict=True))
    return Band(objects, diagonal, i, j, values, max(band.width for band in bands))


@dataclass(frozen=True)
class Layout:
    order: Array
    sizes: Array  # of the components, which follow each other in `order`
    widths: Array

    @classmethod
    def of(cls, A: Sparse) -> "Layout":
        """Each component keeps the order that it has, unless Cuthill and McKee's is narrower."""
        pattern = sparse.csr_array((np.ones(A.nnz, np.int8), A.indices, A.indptr), A.shape)
        count, component = csgraph.connected_components(pattern, connection="strong")  # which needs no transpose
        starts, filled = np.arange(A.shape[0]), np.flatnonzero(np.diff(A.indptr))
        orders, widths = [], np.zeros((2, count), np.int64)
        for k, order in enumerate((starts, csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True))):
            orders.append(order[np.argsort(component[order], kind="stable")])
            place = np.argsort(orders[k]).astype(A.indices.dtype)
            reach = place[filled] - np.minimum.reduceat(place[A.indices], A.indptr[filled]) if A.nnz else 0
            np.maximum.at(widths[k], component[filled], reach)
        sizes = np.bincount(component)
        return cls(np.where(np.repeat(widths[1] < widths[0], sizes), orders[1], orders[0]), sizes, widths.min(axis=0))

    def bands(self, A: Sparse) -> Iterator[Band]:
        """The components that have more than one row. A has the pattern that this was made for, or less."""
        place, diagonal = np.argsort(self.order).astype(np.int32), A.diagonal()[self.order]
        i, j = place[row_of_each(A.indptr)], place[A.indices]
        below = i > j
        lower = sparse.csr_array((A.data[below], (i[below], j[below])), A.shape)
        del i, j, below
        stops = np.cumsum(self.sizes)
        for k in np.flatnonzero(self.sizes > 1):
            rows = slice(start := int(stops[k] - self.sizes[k]), int(stops[k]))
            starts = lower.indptr[start : rows.stop + 1]
            entries = slice(starts[0], starts[-1])
            columns, width = lower.indices[entries] - start, int(self.widths[k])
            yield Band(self.order[rows], diagonal[rows], row_of_each(starts), columns, lower.data[entries], width)
