"""Fitted models, in the user's units. A pair scores ``k_row' C k_col``, with k an object's row of its kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._learn.decompositions import leading_signs
from gramsmith._learn.pairs.cells import sample, times
from gramsmith._learn.pairs.objects import Query
from gramsmith._learn.pairs.problem import Problem, Solution, singular_triplets
from gramsmith._numerics.linalg import matmul
from gramsmith._types import Array

_NEW_AT_ONCE = 256  # new objects whose scores against every partner are held together


@dataclass(frozen=True)
class FactoredModel:
    """``C = U diag(s) V'``, with the kernels' products ``KU`` and ``KV``, so that the kernels need not be kept."""

    U: Array
    s: Array
    V: Array
    KU: Array
    KV: Array

    @cached_property
    def needed(self) -> tuple[Array, Array]:
        """The known objects to which a new one's similarity matters."""
        return np.asarray(self.U.any(axis=1)), np.asarray(self.V.any(axis=1))

    def scores(self, rows: Query, columns: Query) -> Array:
        (left, i), (right, j) = _embed(rows, self.U, self.KU), _embed(columns, self.V, self.KV)
        return sample(left * self.s, right, i, j)


def _embed(query: Query, coefficients: Array, known: Array) -> tuple[Array, Array]:
    """The embeddings of the distinct objects in a query, and which of them each pair uses."""
    objects, which = np.unique(query.positions, return_inverse=True)
    is_new = objects >= len(known)
    return np.vstack([known[objects[~is_new]], matmul(query.new[objects[is_new] - len(known)], coefficients)]), which


@dataclass(frozen=True)
class SparseModel:
    """A coefficient for each training pair, and kernels ``F F' + diag(d)`` and ``G G' + diag(e)``."""

    C: Any
    F: Array
    d: Array
    G: Array
    e: Array

    @cached_property
    def needed(self) -> tuple[Array, Array]:
        return np.diff(self.C.indptr) > 0, np.bincount(self.C.indices, minlength=len(self.G)) > 0

    def scores(self, rows: Query, columns: Query) -> Array:
        scores = np.empty(len(rows.positions))
        new_row, new_column = rows.positions >= len(self.F), columns.positions >= len(self.G)
        if (known := ~new_row & ~new_column).any():
            i, j = rows.positions[known], columns.positions[known]
            CG, CtF = times(self.C, self.G), times(self.C.T, self.F)
            left = matmul(self.F, matmul(self.F.T, CG)) + self.d[:, None] * CG
            own = self.d[i] * self.C[i, j] * self.e[j]
            scores[known] = sample(left, self.G, i, j) + sample(self.F, self.e[:, None] * CtF, i, j) + own
        self._score_new_rows(rows, columns, new_row, scores)
        transposed = SparseModel(self.C.T, self.G, self.e, self.F, self.d)
        transposed._score_new_rows(columns, rows, new_column & ~new_row, scores)
        return scores

    def _score_new_rows(self, rows: Query, columns: Query, chosen: Array, scores: Array) -> None:
        new = rows.positions - len(self.F)
        for start in np.unique(new[chosen] // _NEW_AT_ONCE) * _NEW_AT_ONCE:
            T = times(self.C.T, rows.new[start : start + _NEW_AT_ONCE].T)
            grid = np.vstack([matmul(self.G, matmul(self.G.T, T)) + self.e[:, None] * T, matmul(columns.new, T)])
            here = chosen & (start <= new) & (new < start + _NEW_AT_ONCE)
            scores[here] = grid[columns.positions[here], new[here] - start]


Model = FactoredModel | SparseModel


def model_of(problem: Problem, solution: Solution, label_scale: float) -> Model:
    X, Y = problem.X, problem.Y
    x, y = X.kernel, Y.kernel
    if solution.dual is not None and x.residual is not None and y.residual is not None:
        cells = X.objects[problem.cells.rows], Y.objects[problem.cells.columns]
        C = sparse.csr_array((solution.dual * (label_scale / x.scale / y.scale), cells), shape=(len(x), len(y)))
        return SparseModel(
            C, x.values * x.scale**0.5, x.residual * x.scale, y.values * y.scale**0.5, y.residual * y.scale
        )
    A, s, B = singular_triplets(solution.left, solution.right)
    U, V = X.coefficients(A), Y.coefficients(B)
    signs = leading_signs(U)
    U, V = U * (signs / x.scale**0.5), V * (signs / y.scale**0.5)
    return FactoredModel(
        U=x.pad(X.objects, U),
        s=s * (label_scale / x.scale**0.5 / y.scale**0.5),
        V=y.pad(Y.objects, V),
        KU=x.times(X.objects, U) * x.scale,
        KV=y.times(Y.objects, V) * y.scale,
    )


def model_from_state(state: dict[str, Any]) -> Model:
    return SparseModel(**state) if "C" in state else FactoredModel(**state)
