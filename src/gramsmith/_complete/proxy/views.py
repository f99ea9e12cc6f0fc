"""Side data as similarities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gramsmith._complete.proxy.inputs import SideData
from gramsmith._numerics.linalg import matmul, row_products, row_squares
from gramsmith._schema import Key, stored
from gramsmith._types import Array, Sparse

METRICS = ("euclidean", "standardized", "cosine")


@stored("sign", "metric", data=SideData, warp=Key(default=None))
@dataclass(frozen=True, eq=False)
class Proxy:
    """The side data of the kernel's objects, and how each part becomes a view: a number that rises with the kernel."""

    data: SideData
    sign: float = 1.0  # of the matrix, which may hold distances
    metric: str = METRICS[0]
    warp: Array | None = None  # two rows: some values of a heavy-tailed matrix, and what they become

    @property
    def is_blank(self) -> bool:
        return self.data.features is not None and not self.data.features.shape[1]

    def views(self, of: SideData, columns: Array | slice = slice(None)) -> list[Array]:
        """Of some objects, old or new, with the kernel's objects."""
        if self.is_blank:
            return [np.zeros((of.n, self.data.n))[:, columns]]
        found = [] if of.matrix is None else [self._rising(of.matrix[:, columns])]
        return found + [space.closeness(of.features, columns) for space in self._spaces if of.features is not None]

    def at(self, i: Array, j: Array) -> list[Array]:
        """The same for pairs of the kernel's objects."""
        found = [] if self.data.matrix is None else [self._rising(self.data.matrix[i, j])]
        return found + [space.closeness_at(i, j) for space in self._spaces]

    def _rising(self, values: Array) -> Array:
        return self.sign * (values if self.warp is None else np.interp(values, *self.warp))

    @cached_property
    def _spaces(self) -> list["_Space"]:
        """The cosine forgets the objects' lengths, so plain distance goes with it."""
        metrics = [self.metric, METRICS[0]][: 1 + (self.metric == "cosine")]
        return [] if self.data.features is None else [_Space(self.data.features, metric) for metric in metrics]


class _Space:
    """Features as points, between which the negative distance is a view."""

    def __init__(self, features: Array | Sparse, metric: str) -> None:
        self._is_sparse, self._is_sphere = sparse.issparse(features), metric == "cosine"
        largest = float(abs(features).max()) or 1.0
        X = features / largest
        mean = np.asarray(X.mean(axis=0))
        self._units = np.full(len(mean), largest)
        if metric == "standardized":
            variances = (X * X).mean(axis=0) - mean**2 if self._is_sparse else X.var(axis=0)
            self._units *= np.sqrt(np.where(variances > 1e-24 * mean**2, variances, np.inf))
        self._origin = largest * mean * (not self._is_sphere)  # distances through inner products need a near one
        self._points = self._placed(features)
        self._squares = _squares(self._points)

    def closeness(self, features: Array | Sparse, columns: Array | slice) -> Array:
        points = self._placed(features)
        squares = _products(-2 * points, self._points[columns])
        squares += _squares(points)[:, None]
        squares += self._squares[columns]
        return np.asarray(np.negative(np.sqrt(np.maximum(squares, 0.0, out=squares), out=squares), out=squares))

    def closeness_at(self, i: Array, j: Array) -> Array:
        points = self._points
        products = (points[i] * points[j]).sum(axis=1) if self._is_sparse else row_products(points, i, j)
        return np.asarray(-np.sqrt(np.maximum(self._squares[i] + self._squares[j] - 2 * products, 0.0)))

    def _placed(self, features: Array | Sparse) -> Array | Sparse:
        if self._is_sparse:
            points = sparse.csr_array(features) @ sparse.diags_array(1 / self._units)
        else:
            points = (
                (features if isinstance(features, np.ndarray) else features.toarray()) - self._origin
            ) / self._units
        if not self._is_sphere:
            return points
        lengths = np.sqrt(_squares(points))
        return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0)) @ points


def _products(A: Array | Sparse, B: Array | Sparse) -> Array:
    return matmul(A, B.T) if isinstance(A, np.ndarray) else np.asarray((A @ B.T).toarray())


def _squares(points: Array | Sparse) -> Array:
    return np.asarray((points * points).sum(axis=1)) if sparse.issparse(points) else row_squares(points)


def blank_proxy(n: int) -> Proxy:
    """One by which all objects are alike, for a row model that has none."""
    return Proxy(SideData(None, np.zeros((n, 0))))
