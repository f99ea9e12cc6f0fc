"""A change of variables that makes nearly singular fixed blocks diagonal.

Beside such a block the dual is huge in a few directions, which no scaling of rows can single out, so ADMM crawls and
its iterates are far from feasible. In the block's eigenbasis those directions are rows. The rotation keeps the problem
entrywise if the block's entries with all other rows are unconstrained, and their weights are an outer product.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._repair.problem.definition import Box, Problem
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._types import Array

_NEARLY_SINGULAR = 1e-3  # the ratio of a block's extreme eigenvalues
_STRETCH = 0.25  # a row is divided by this power of its eigenvalue, which about evens out X and the dual


def by_blocks(problem: Problem, lift: float = 0.0) -> Scaling:
    """`Scaling.by_weights`, followed by the rotation where it applies."""
    scaling = Scaling.by_weights(problem, lift)
    blocks = [*_fixed_blocks(scaling.problem)]
    return Rotation(scaling, blocks) if blocks else scaling


_Block = tuple[Array, Array, Array, Array]  # its rows, their factors of the weights, its eigenvalues and eigenvectors


def _fixed_blocks(problem: Problem) -> Iterator[_Block]:
    if problem.equalities is not None or problem.null_space is not None:
        return
    for rows, is_fixed in problem.box.blocks:
        if not (is_fixed and (W := np.delete(problem.weights[rows], rows, axis=1)).any()):
            continue
        a = W.sum(axis=1) / W.sum(axis=1).mean()
        if a.all() and np.allclose(W, np.outer(a, W.mean(axis=0)), rtol=1e-12, atol=0):
            values, vectors = linalg.eigh(problem.box.lower[np.ix_(rows, rows)] * np.outer(a, a))
            if 0 < values[0] < _NEARLY_SINGULAR * values[-1]:
                yield rows, a, values, vectors


class Rotation(Scaling):
    """Z = T Y T' for the Y of another scaling, where T is the identity outside the blocks.

    Its `d` only bounds the stretch of each row, which is enough to restate a floor.
    """

    def __init__(self, first: Scaling, blocks: list[_Block]) -> None:
        self._first, problem = first, first.problem
        self._forward: list[tuple[Array, Array]] = []
        self._backward: list[tuple[Array, Array]] = []
        self.d, weights = first.d.copy(), problem.weights.copy()
        lower, upper = (side.copy() for side in problem.box.dense())
        for rows, a, values, vectors in blocks:
            stretch = (values / values.mean()) ** -_STRETCH
            self._forward.append((rows, stretch[:, None] * vectors.T * a))
            self._backward.append((rows, vectors / stretch / a[:, None]))
            self.d[rows] = stretch * (first.d[rows] * a).max()
            column_weights = weights[rows].mean(axis=0)
            column_weights[rows] = np.delete(column_weights, rows).mean() / stretch
            weights[rows] = np.outer(1 / stretch, column_weights)
            weights[:, rows] = weights[rows].T
            lower[np.ix_(rows, rows)] = upper[np.ix_(rows, rows)] = np.diag(values * stretch**2)
        target = _congruent(problem.target, self._forward)
        for rows, *_ in blocks:
            target[np.ix_(rows, rows)] = lower[np.ix_(rows, rows)]
        self.problem = replace(
            problem, target=target, weights=linalg.mirror_lower(weights), box=Box(lower, upper), row_weights=None
        )

    def scale(self, X: Array) -> Array:
        return _congruent(self._first.scale(X), self._forward)

    def unscale(self, Z: Array) -> Array:
        return self._first.unscale(_congruent(Z, self._backward))

    def scale_slack(self, S: Array) -> Array:
        return _congruent(self._first.scale_slack(S), [(rows, T.T) for rows, T in self._backward])

    def unscale_dual(self, S: Array, y: Array | None) -> tuple[Array, Array]:
        return self._first.unscale_dual(_congruent(S, [(rows, T.T) for rows, T in self._forward]), y)

    def round_off_sizes(self) -> Array:
        sizes = self._first.problem.magnitudes.copy()
        for rows, T in self._forward:
            sizes[rows] = linalg.matmul(T * T, sizes[rows])
        return sizes


def _congruent(M: Array, parts: list[tuple[Array, Array]]) -> Array:
    M = M.astype(np.float64)
    for rows, T in parts:
        M[rows] = linalg.matmul(T, M[rows])
        M[:, rows] = linalg.matmul(M[:, rows], T.T)
    return linalg.mirror_lower(M)
