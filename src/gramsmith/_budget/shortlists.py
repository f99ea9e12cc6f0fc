"""Buying each object's likely neighbours among too many objects for an n by n array.

The candidates of an object are its nearest by the proxy, its nearest by the landmarks, and the neighbours of its
neighbours. Their ranks are fused, with weights learnt from how often each list has turned out to be right.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from gramsmith._budget.choices import Choices, in_turns
from gramsmith._budget.sample import Sample
from gramsmith._complete.proxy.views import Proxy
from gramsmith._inputs.tables import row_of_each
from gramsmith._kernels.evidence import largest_of_rows
from gramsmith._numerics.linalg import matmul
from gramsmith._progress import Report
from gramsmith._types import Array, Sparse

ROUNDS = 4
_NEAR = 12  # neighbours, through which an object meets further candidates
_RANK_OFFSET = 8.0
_LEAST_WEIGHT = 0.05  # of the largest, so that no list is given up for good
_FACTOR_COLUMNS = 128
_NUMBERS_AT_A_TIME = 2**22


class Shortlists:
    def __init__(
        self, sample: Sample, choices: Choices, proxy: Proxy | None, factor: Array, count: int, report: Report
    ) -> None:
        """`count` pairs will be bought in all."""
        self._sample, self._choices, self._n_rounds = sample, choices, 0
        leading = np.ascontiguousarray(factor[:, :_FACTOR_COLUMNS] / (np.abs(factor).max() or 1.0), np.float32)
        sources: list[Callable[[slice], list[Array]]] = [partial(_by_factor, leading, 0.5 * np.sum(leading**2, axis=1))]
        sources += [] if proxy is None else [lambda span: proxy.views(proxy.data.rows(span))]
        self._lists = _nearest(sample.n, sources, min(sample.n - 1, 2 * count // sample.n + _NEAR), report)
        self._weights = np.ones(len(self._lists) + 1)
        self._voting = self._lists

    def choose(self, count: int) -> Array:
        sample, n = self._sample, self._sample.n
        lists = self._voting = [*self._lists, self._through_neighbours()]
        self._n_rounds += 1

        def ranked(recalled: Array, wanted: int) -> Array:
            fused = sparse.csr_array(sum(weight * votes for weight, votes in zip(self._weights, lists, strict=True)))
            i, j = row_of_each(fused.indptr).astype(np.int64), fused.indices
            codes = np.minimum(i, j) * n + np.maximum(i, j)
            fused.data[(i == j) | sample.has(codes) | np.isin(codes, recalled)] = -np.inf
            columns, scores = _largest(fused, 3 * wanted // n + 3)
            return in_turns(columns, np.isfinite(scores), np.zeros(n, int), self._choices.turn_order(self._n_rounds))

        return self._choices.adaptive(count, sample.has, sample.has, ranked)

    def learn(self, codes: Array) -> None:
        if not len(codes):
            return
        lists, bars = self._voting, _largest(self._sample.measured(), _NEAR)[1][:, -1]
        (i, j), values = np.divmod(codes, self._sample.n), self._sample.values(codes)
        table = [*(votes[i, j] + votes[j, i] for votes in lists), (values >= bars[i]) * 1.0 + (values >= bars[j])]
        weights = nnls(np.column_stack(table[:-1]), table[-1])[0]
        if weights.any():
            weights[[not votes.any() for votes in table[:-1]]] = weights.max()  # a list that has had no say yet
            self._weights = np.maximum(weights, _LEAST_WEIGHT * weights.max())

    def _through_neighbours(self) -> Sparse:
        n = self._sample.n
        if not self._n_rounds:
            return sparse.csr_array((n, n), dtype=np.float32)
        columns, values = _largest(self._sample.measured(), _NEAR)
        near = _votes(columns, np.isfinite(values))
        # Only a few of those who name an object, since a hub would otherwise link everyone with everyone.
        columns, votes = _largest(sparse.csr_array(near.T), _NEAR)
        paths = sparse.csr_array(near @ (near + _votes(columns, np.isfinite(votes))))
        columns, strengths = _largest(paths, 8 * _NEAR)
        return _votes(columns, np.isfinite(strengths))


def _by_factor(factor: Array, half_squares: Array, span: slice) -> list[Array]:
    """By distance, since the longest rows would have the largest products with everyone."""
    return [matmul(factor[span], factor.T) - half_squares]


def _nearest(n: int, sources: list[Callable[[slice], list[Array]]], k: int, report: Report) -> list[Sparse]:
    found, step = [], max(1, _NUMBERS_AT_A_TIME // n)
    for start in range(0, n, step):
        report("Listing likely neighbours", start, n, "objects")
        blocks = [block for source in sources for block in source(slice(start, start + step))]
        for block in blocks:
            np.fill_diagonal(block[:, start:], -np.inf)
        found.append([largest_of_rows(block, k)[0].astype(np.int32) for block in blocks])
    return [_votes(np.concatenate(parts), np.ones((n, k), bool)) for parts in zip(*found, strict=True)]


def _votes(columns: Array, is_valid: Array) -> Sparse:
    """The reciprocal ranks of each row's columns."""
    rows, ranks = np.nonzero(is_valid)
    votes = (_RANK_OFFSET / (ranks + _RANK_OFFSET)).astype(np.float32)
    return sparse.csr_array((votes, (rows, columns[is_valid])), shape=(len(columns), len(columns)))


def _largest(matrix: Sparse, k: int) -> tuple[Array, Array]:
    """The columns and values of each row's k largest stored entries, with minus infinity where it has fewer."""
    n, lengths = matrix.shape[0], np.diff(matrix.indptr)
    columns, values = np.zeros((n, k), np.int64), np.full((n, k), -np.inf)
    widths = np.maximum(k, 2 ** np.ceil(np.log2(np.maximum(lengths, 1)))).astype(int)
    for width in np.unique(widths) if matrix.nnz else ():  # rows of like length together, to spare the padding
        rows = np.flatnonzero(widths == width)
        places = np.minimum(matrix.indptr[rows, None] + np.arange(width), matrix.nnz - 1)
        best, values[rows] = largest_of_rows(
            np.where(np.arange(width) < lengths[rows, None], matrix.data[places], -np.inf), k
        )
        columns[rows] = matrix.indices[np.take_along_axis(places, best, 1)]
    return columns, values
