"""Fitted models, in the user's units. A pair scores ``k_row' C k_col``, with k an object's row of its kernel."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from gramsmith._inputs import features_with_labels, is_frame, unwrapped
from gramsmith._learn.decompositions import leading_signs
from gramsmith._learn.pairs.cells import sample, times
from gramsmith._learn.pairs.objects import KnownObjects, Query
from gramsmith._learn.pairs.problem import Minimiser, Problem, singular_triplets
from gramsmith._learn.pairs.tuning import HeldOutLoss
from gramsmith._numerics.linalg import matmul
from gramsmith._schema import Key, stored
from gramsmith._types import Array, DataFrame, MatrixLike, Series, Sparse

_NEW_AT_ONCE = 256  # new objects whose scores against every partner are held together


@stored("U", "s", "V", "KU", "KV")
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


@stored("C", "F", "d", "G", "e")
@dataclass(frozen=True)
class SparseModel:
    """A coefficient for each training pair, and kernels ``F F' + diag(d)`` and ``G G' + diag(e)``."""

    C: Sparse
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
        self.score_new_rows(rows, columns, new_row, scores)
        transposed = SparseModel(self.C.T, self.G, self.e, self.F, self.d)
        transposed.score_new_rows(columns, rows, new_column & ~new_row, scores)
        return scores

    def score_new_rows(self, rows: Query, columns: Query, chosen: Array, scores: Array) -> None:
        new = rows.positions - len(self.F)
        for start in np.unique(new[chosen] // _NEW_AT_ONCE) * _NEW_AT_ONCE:
            T = times(self.C.T, rows.new[start : start + _NEW_AT_ONCE].T)
            grid = np.vstack([matmul(self.G, matmul(self.G.T, T)) + self.e[:, None] * T, matmul(columns.new, T)])
            here = chosen & (start <= new) & (new < start + _NEW_AT_ONCE)
            scores[here] = grid[columns.positions[here], new[here] - start]


Model = FactoredModel | SparseModel
NewKernels = Sequence[MatrixLike | None]  # for each side, new objects' similarities to the known ones


@stored(
    "intercept", "labelled", "penalty", "alpha", "objective", "gap", "n_iter", "converged",
    model=Key(holds=(SparseModel, FactoredModel)), rows=KnownObjects, columns=KnownObjects,
    trials=Key("tried", holds=(HeldOutLoss,)),
)  # fmt: skip
@dataclass(frozen=True)
class PairFit:
    """A model, the objects that it knows, and how it was reached."""

    model: Model
    intercept: float
    rows: KnownObjects
    columns: KnownObjects
    labelled: Sparse  # a mask of the training pairs
    penalty: str
    alpha: float
    objective: float
    gap: float
    n_iter: int
    converged: bool
    tried: list[HeldOutLoss]

    def scores(self, ids: Sequence[Array], new: NewKernels) -> Array:
        rows = self.rows.query(ids[0], new[0], self.model.needed[0], self.columns)
        columns = self.columns.query(ids[1], new[1], self.model.needed[1], self.rows)
        return self.model.scores(rows, columns) + self.intercept

    def ranked_partners(self, name: Hashable, side: int, new: NewKernels, *, exclude_labelled: bool) -> Series:
        """The scores of a row object (side 0) or a column object (side 1) with each partner, descending."""
        tables, own_first = [unwrapped(kernel) for kernel in new], slice(None, None, -1 if side else 1)
        (own, other), (own_new, other_new) = [self.rows, self.columns][own_first], tables[own_first]
        if other_new is None:
            partners = pd.RangeIndex(other.n) if other.labels is None else other.labels
        else:
            partners = other_new.index if is_frame(other_new) else pd.RangeIndex(np.shape(other_new)[0])
        chosen = pd.Index([name], tupleize_cols=False).to_numpy()
        ids = [chosen.repeat(len(partners)), partners.to_numpy()][own_first]
        scores = pd.Series(self.scores(ids, tables), index=partners, name="score")

        is_known = own_new is None or (is_frame(own_new) and own.labels is not None and chosen[0] in own.labels)
        if exclude_labelled and is_known and (other_new is None or other.labels is not None):
            seen = (self.labelled.T.tocsr() if side else self.labelled)[own.locate(chosen, other)].indices
            scores = scores[~partners.isin(seen if other.labels is None else other.labels[seen])]
        return scores.sort_values(ascending=False, kind="stable")

    def coefficient_factors(self) -> tuple[Array | DataFrame | Sparse, Array, Array | DataFrame | Sparse]:
        if isinstance(model := self.model, SparseModel):
            return model.C.copy(), np.ones(self.columns.n), sparse.eye_array(self.columns.n, format="csr")
        U = features_with_labels(model.U.copy(), self.rows.labels)
        return U, model.s.copy(), features_with_labels(model.V.copy(), self.columns.labels)


def model_of(problem: Problem, minimiser: Minimiser, label_scale: float) -> Model:
    X, Y = problem.X, problem.Y
    x, y = X.kernel, Y.kernel
    if minimiser.dual is not None and x.residual is not None and y.residual is not None:
        cells = X.objects[problem.cells.rows], Y.objects[problem.cells.columns]
        C = sparse.csr_array((minimiser.dual * (label_scale / x.scale / y.scale), cells), shape=(len(x), len(y)))
        F, G = x.values * x.scale**0.5, y.values * y.scale**0.5
        return SparseModel(C, F, x.residual * x.scale, G, y.residual * y.scale)
    A, s, B = singular_triplets(minimiser.left, minimiser.right)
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
