"""Side data as similarities, and the test of whether they say anything about the kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gramsmith._complete.proxy.inputs import SideData
from gramsmith._errors import warn
from gramsmith._numerics.linalg import matmul, norm, row_products, row_squares
from gramsmith._schema import stored
from gramsmith._types import Array, Sparse

METRICS = ("euclidean", "standardized", "cosine")
_CONVINCING = 3.0  # standard errors; a shuffled proxy passes about once in 400 times
_SUGGESTIVE = 1.8
FEWEST_TO_TEST = 250  # pairs; on fewer, a helpful proxy would often fail
_FEWEST_TO_USE = 4
_CLEARLY_BETTER = 1.03  # times the agreement of plain distance, for another metric to replace it
_SHARED_BY_OBJECT = 0.1  # of the chance agreement: the part that remains, and does not shrink with more pairs
_TESTED_PAIRS, _REFERENCE_OBJECTS = 20_000, 256


@stored("sign", "metric", data=SideData)
@dataclass(frozen=True, eq=False)
class Proxy:
    """The side data of the kernel's objects, and how each part becomes a view: a number that rises with the kernel."""

    data: SideData
    sign: float = 1.0  # of the matrix, which may hold distances
    metric: str = METRICS[0]

    @property
    def is_blank(self) -> bool:
        return self.data.features is not None and not self.data.features.shape[1]

    def views(self, of: SideData, columns: Array | slice = slice(None)) -> list[Array]:
        """Of some objects, old or new, with the kernel's objects."""
        if self.is_blank:
            return [np.zeros((of.n, self.data.n))[:, columns]]
        found = [] if of.matrix is None else [self.sign * of.matrix[:, columns]]
        return found + [space.closeness(of.features, columns) for space in self._spaces if of.features is not None]

    def at(self, i: Array, j: Array) -> list[Array]:
        """The same for pairs of the kernel's objects."""
        found = [] if self.data.matrix is None else [self.sign * self.data.matrix[i, j]]
        return found + [space.closeness_at(i, j) for space in self._spaces]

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


class Assessment(NamedTuple):
    proxy: Proxy
    evidence: float
    n_pairs: int

    @property
    def is_undecided(self) -> bool:
        return _SUGGESTIVE < self.evidence < _CONVINCING

    def proxy_or_warning(self) -> Proxy | None:
        if self.evidence >= _CONVINCING or (_FEWEST_TO_USE <= self.n_pairs < FEWEST_TO_TEST and self.evidence > 0):
            return self.proxy
        name = "features" if self.proxy.data.matrix is None else "proxy"
        if self.n_pairs < _FEWEST_TO_USE:
            warn(f"{name} is not used, since it takes {_FEWEST_TO_USE} known pairs to relate it to the kernel.")
            return None
        warn(
            f"{name} shows no relation to the kernel on {self.n_pairs:,} known pairs, so it is not used. "
            "Check that its rows are the same objects, in the same order."
        )
        return None


def assess(data: SideData, i: Array, j: Array, values: Array, diagonal: Array | None) -> Assessment:
    """The proxy that agrees best with some known pairs, and the evidence that it does not do so by chance."""
    i, j, values = (part[:: 1 + len(values) // _TESTED_PAIRS] for part in (i, j, values))
    if diagonal is not None and (diagonal > 0).all():
        values = values / np.sqrt(diagonal[i]) / np.sqrt(diagonal[j])
    sign, metric, evidence = 1.0, METRICS[0], 0.0
    if data.matrix is not None:
        agreement, evidence = _agreement(Proxy(SideData(data.matrix, None)), i, j, values)
        sign = -1.0 if agreement < 0 else 1.0
    if data.features is not None:
        trials = {name: _agreement(Proxy(SideData(None, data.features), metric=name), i, j, values) for name in METRICS}
        metric = max(METRICS, key=lambda name: trials[name][0] / (1.0 if name == METRICS[0] else _CLEARLY_BETTER))
        evidence = max(evidence, trials[metric][1])
    return Assessment(Proxy(data, sign, metric), evidence, len(values))


def _agreement(proxy: Proxy, i: Array, j: Array, values: Array) -> tuple[float, float]:
    """The correlation of a view with the values' ranks; and by how many standard errors it says more than chance.

    For the second, each object's mean is removed: objects recur in the pairs, so their means agree by chance far more
    often than the number of pairs suggests.
    """
    if len(values) < 2:
        return 0.0, 0.0
    n, view = proxy.data.n, proxy.at(i, j)[0]
    reference = np.unique(np.linspace(0, n - 1, _REFERENCE_OBJECTS).astype(int))
    block = proxy.views(proxy.data, reference)[0]
    block[reference, np.arange(len(reference))] = np.nan
    means, ranks = np.nanmean(block, axis=1), _centred_ranks(values)
    if not ranks.any() or np.ptp(view) <= 1e-12 * np.abs(view).max():
        return 0.0, 0.0
    plain, own = _centred_ranks(view), view - means[i] - means[j]
    own = (own - own.mean()) / (np.abs(own).max() or 1.0)
    # Ranks find a weak trend in the bulk, and the values themselves a few close pairs.
    products = _centred_ranks(own) * ranks, own * ranks
    evidence = max(abs(part.sum()) / (norm(part) or 1.0) for part in products)
    evidence /= np.sqrt(1 + _SHARED_BY_OBJECT * len(values) / n)
    return float(plain @ ranks / (norm(plain) * norm(ranks))), float(evidence)


def _centred_ranks(values: Array) -> Array:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[places] / len(values) - 0.5)
