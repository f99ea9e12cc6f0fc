"""Expectation-maximisation for kernels that are noisy copies of blocks of one.

Each source is made whole as the matrix with its block that is nearest to the consensus in Kullback-Leibler divergence,
and the consensus is the mean of those. Tsuda, Akaho and Asai's em algorithm and the Wishart model share this step.
"""

from itertools import combinations

import numpy as np

from gramsmith._complete.combine.sources import Source
from gramsmith._numerics.linalg import cholesky, cholesky_solve, diagonal_of, inner, matmul, norm
from gramsmith._progress import Report
from gramsmith._types import Array

_MOST_ROUNDS, _SETTLED = 24, 2e-4  # relative change of the consensus
_FITTING_SWEEPS, _CLOSING_ROUNDS = 2, 6
_PROXY_WEIGHT = 0.5  # of a source's
_LEAST_RIDGE, _MOST_RIDGE = 1e-6, 0.1  # of a diagonal entry
_LEAST_RESEMBLANCE = 0.1
_SAME_DIAGONAL = 1e-5


def units_of(sources: list[Source], n: int) -> Array:
    """For each source, the divisor by which it best agrees with the others on the shared objects' diagonal."""
    logs = np.full((len(sources), n), np.nan)
    for row, source in zip(logs, sources, strict=True):
        diagonal = source.values.diagonal()
        row[source.objects[diagonal > 0]] = np.log(diagonal[diagonal > 0])
    own = np.log([source.values.diagonal().mean() for source in sources])
    laplacian, right = np.zeros((len(sources),) * 2), np.zeros(len(sources))
    for a, b in combinations(range(len(sources)), 2):
        gaps = (logs[a] - own[a]) - (logs[b] - own[b])
        laplacian[np.ix_([a, b], [a, b])] += np.count_nonzero(~np.isnan(gaps)) * np.array([[1, -1], [-1, 1]])
        right[[a, b]] += np.nansum(gaps) * np.array([1, -1])
    return np.asarray(np.exp(own + np.linalg.pinv(laplacian, hermitian=True) @ right))


def _disagreement(sources: list[Source], units: Array) -> float:
    """The root mean square by which sources differ on the pairs that they share, or infinity."""
    squares, count = 0.0, 0
    for (a, unit_a), (b, unit_b) in combinations(zip(sources, units, strict=True), 2):
        _, in_a, in_b = np.intersect1d(a.objects, b.objects, return_indices=True)
        squares += norm(a.values[np.ix_(in_a, in_a)] / unit_a - b.values[np.ix_(in_b, in_b)] / unit_b) ** 2
        count += len(in_a) * (len(in_a) - 1)
    return float(np.sqrt(squares / count)) if count else np.inf


def made_whole(sources: list[Source], n: int, proxy: Array | None, report: Report) -> tuple[list[Array], Array]:
    """Each source on all n objects, in its own units; and their mean, in their mean unit."""
    units = units_of(sources, n)
    # Sources are trusted to carry over to each other as far as they agree.
    ridge = float(np.clip(2 * _disagreement(sources, units), _LEAST_RIDGE, _MOST_RIDGE))
    blocks = [Source(s.name, s.values / unit, s.objects) for s, unit in zip(sources, units, strict=True)]
    consensus, alike = np.eye(n) if proxy is None else proxy, np.ones(len(sources))

    def mean(views: list[Array], weights: Array, proxy_weight: float) -> Array:
        total = sum(weight * view for weight, view in zip(weights, views, strict=True))
        return np.asarray(
            total / weights.sum() if proxy is None else (total + proxy_weight * proxy) / (weights.sum() + proxy_weight)
        )

    for block in blocks * _FITTING_SWEEPS * (proxy is None):  # proportional fitting: exact for a chain that agrees
        consensus = _with_block(consensus, block, ridge)
    for done in range(_MOST_ROUNDS):
        report("Combining the kernels", done, _MOST_ROUNDS, "rounds")
        views = [_with_block(consensus, block, ridge) for block in blocks]
        before, consensus = consensus, mean(views, alike, _PROXY_WEIGHT)
        if norm(consensus - before) <= _SETTLED * norm(consensus):
            break
    # In closing, each source listens most to those that resemble it, and to the proxy only as far as they are noisy.
    heeds, proxy_weight = _resemblances(views), _PROXY_WEIGHT * ridge / _MOST_RIDGE
    for left in reversed(range(_CLOSING_ROUNDS)):
        views = [
            _with_block(mean(views, weights, proxy_weight), block, ridge, continues_diagonal=not left)
            for block, weights in zip(blocks, heeds, strict=True)
        ]
    combined = mean(views, alike, 0.0) * units.mean()
    for view, source, unit in zip(views, sources, units, strict=True):
        view *= unit
        view[np.ix_(source.objects, source.objects)] = source.values
    return views, combined


def _resemblances(views: list[Array]) -> Array:
    """For each view, a weight of 1 on itself, and the others' squared correlations with it, scaled to a mean of 1."""
    centred = [(part := view - view.mean()) / (norm(part) or 1.0) for view in views]
    weights = np.array([[max(inner(a, b), _LEAST_RESEMBLANCE) ** 2 for b in centred] for a in centred])
    np.fill_diagonal(weights, 0.0)
    weights *= (len(views) - 1) / np.maximum(weights.sum(axis=1, keepdims=True), _LEAST_RESEMBLANCE**2)
    return np.asarray(weights + np.eye(len(views)))


def _with_block(M: Array, source: Source, ridge: float, *, continues_diagonal: bool = False) -> Array:
    """The other objects keep their regression on the source's, and what that leaves of them.

    If it `continues_diagonal` and the source's objects are all of one length, the others get that length too.
    """
    K, known = source.values, source.objects
    others, whole = np.delete(np.arange(len(M)), known), np.empty_like(M)
    whole[np.ix_(known, known)] = K
    if not len(others):
        return whole
    while (root := cholesky(M[np.ix_(known, known)], shift=ridge)) is None:
        ridge *= 10
    weights = cholesky_solve(root, cross := M[np.ix_(known, others)])
    across = matmul(K, weights)
    length = K.diagonal().max()
    if continues_diagonal and len(K) > 1 and np.ptp(K.diagonal()) <= _SAME_DIAGONAL * length:
        explained, left = matmul(across.T, weights), M[np.ix_(others, others)] - matmul(cross.T, weights)
        # What is left over gives way first, since nothing that was measured speaks for it.
        shrinks = np.sqrt(length / np.maximum(explained.diagonal(), length))
        room = np.maximum(length - explained.diagonal(), 0.0)
        yields = np.sqrt(room / np.maximum(left.diagonal(), room + _LEAST_RIDGE**2))
        across, among = across * shrinks, explained * np.outer(shrinks, shrinks) + left * np.outer(yields, yields)
        diagonal_of(among)[...] = length
    else:
        among = M[np.ix_(others, others)] + matmul((across - cross).T, weights)
    whole[np.ix_(known, others)], whole[np.ix_(others, known)] = across, across.T
    whole[np.ix_(others, others)] = (among + among.T) / 2
    return whole
