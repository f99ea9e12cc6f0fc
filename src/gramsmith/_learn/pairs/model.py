"""Fitted models, in the user's units. A pair scores ``k_row' C k_col``, with k an object's row of its kernel."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from gramsmith._inputs import features_with_labels, is_frame, unwrapped
from gramsmith._learn.decompositions import leading_signs
from gramsmith._learn.pairs.cells import sample, times
from gramsmith._learn.pairs.objects import KnownObjects, Query
from gramsmith._learn.pairs.penalties import Trial
from gramsmith._learn.pairs.problem import Minimiser, Problem
from gramsmith._numerics.linalg import EPS, eigh, matmul
from gramsmith._schema import Key, stored
from gramsmith._types import Array, DataFrame, MatrixLike, Series, Sparse

_NEW_AT_ONCE = 256  # new objects whose scores against every partner are held together


@stored("U", "s", "V", "KU", "KV", mixed_side=Key(default=None))
@dataclass(frozen=True)
class FactoredModel:
    """``C = U diag(s) V'``, with the kernels' products ``KU`` and ``KV``, so that the kernels need not be kept."""

    U: Array
    s: Array
    V: Array
    KU: Array
    KV: Array
    mixed_side: int | None = None  # a side whose directions are not orthonormal; `s` is then ones

    @cached_property
    def decomposed(self) -> "FactoredModel":
        """The same with the singular values as `s`. Predictions do without that, so it waits until it is needed."""
        if self.mixed_side is None:
            return self
        squares, R = eigh(matmul(self.V.T, self.KV) if self.mixed_side else matmul(self.U.T, self.KU))
        count = np.count_nonzero(squares > len(squares) * EPS * max(squares[-1], 0.0))
        s, R = np.sqrt(squares[::-1][:count]), R[:, ::-1][:, :count]
        R = R * leading_signs(matmul(self.U, R))
        left, right = (R, R / s) if self.mixed_side else (R / s, R)
        return FactoredModel(
            matmul(self.U, left), s, matmul(self.V, right), matmul(self.KU, left), matmul(self.KV, right)
        )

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
    trials=Key("tried", holds=(Trial,)),
    col_alpha=Key(default=None), bias_alpha=Key(default=None), biases=Key(default=None), sign=Key(default=0),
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
    tried: list[Trial]
    col_alpha: float | None
    bias_alpha: tuple[float, float] | None
    biases: tuple[Array, Array] | None  # of each side's known objects
    sign: int  # what a pair's score is multiplied by when it is turned round, or 0 for two sets of objects

    def serving(self, new: NewKernels) -> NewKernels:
        """Where the objects are of one set, a single labelled table of new ones serves both sides."""
        given = [table for table in map(unwrapped, new) if table is not None]
        return given * 2 if self.sign and len(given) == 1 and is_frame(given[0]) else new

    def scores(self, ids: Sequence[Array], new: NewKernels) -> Array:
        new, needed = self.serving(new), self.model.needed
        needed = (needed[0] | needed[1],) * 2 if self.sign else needed
        rows = self.rows.query(ids[0], new[0], needed[0], self.columns)
        side = self.columns if new[1] is None or new[1] is new[0] else replace(self.columns, name="col_kernel")
        columns = side.query(ids[1], new[1], needed[1], self.rows)
        if not self.sign:
            return self._scores(rows, columns)
        # Each pair is scored in one fixed order, so that the symmetry holds to the last digit.
        i, j, stacked = _in_one_numbering(rows, columns, self.rows.n)
        scores = self._scores(Query(np.minimum(i, j), stacked), Query(np.maximum(i, j), stacked))
        return scores if self.sign > 0 else scores * np.sign(j - i) + 0.0

    def _scores(self, rows: Query, columns: Query) -> Array:
        scores = self.model.scores(rows, columns) + self.intercept
        for biases, query in zip(self.biases or (), (rows, columns), strict=False):
            scores += np.append(biases, 0.0).take(query.positions, mode="clip")  # a new object has none
        return scores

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
            seen = np.append(seen, own.locate(chosen, other)) if self.sign else seen
            scores = scores[~partners.isin(seen if other.labels is None else other.labels[seen])]
        return scores.sort_values(ascending=False, kind="stable")

    def biases_of(self, side: int) -> Array | Series:
        known = (self.rows, self.columns)[side]
        biases = np.zeros(known.n) if self.biases is None else self.biases[side].copy()
        return biases if known.labels is None else pd.Series(biases, known.labels, name="bias")

    def coefficient_factors(self) -> tuple[Array | DataFrame | Sparse, Array, Array | DataFrame | Sparse]:
        if isinstance(model := self.model, SparseModel):
            return model.C.copy(), np.ones(self.columns.n), sparse.eye_array(self.columns.n, format="csr")
        model = model.decomposed
        U = features_with_labels(model.U.copy(), self.rows.labels)
        return U, model.s.copy(), features_with_labels(model.V.copy(), self.columns.labels)


def _in_one_numbering(rows: Query, columns: Query, n_known: int) -> tuple[Array, Array, Array]:
    """Both sides' positions, and the new objects of both in an order that depends on their similarities alone."""
    stacked = np.ascontiguousarray(np.vstack([rows.new, columns.new]))
    _, first, place = np.unique(stacked.view(f"V{8 * n_known}").ravel(), return_index=True, return_inverse=True)
    known = np.arange(n_known)
    i, j = (np.r_[known, n_known + part] for part in np.split(place, [len(rows.new)]))
    return i[rows.positions], j[columns.positions], stacked[first]


def model_of(problem: Problem, minimiser: Minimiser, label_scale: float) -> Model:
    X, Y = problem.X, problem.Y
    x, y = X.kernel, Y.kernel
    if minimiser.dual is not None and x.residual is not None and y.residual is not None:
        cells = X.objects[problem.cells.rows], Y.objects[problem.cells.columns]
        C = sparse.csr_array((minimiser.dual * (label_scale / x.scale / y.scale), cells), shape=(len(x), len(y)))
        F, G = x.values * x.scale**0.5, y.values * y.scale**0.5
        return SparseModel(C, F, x.residual * x.scale, G, y.residual * y.scale)
    A, s, B = problem.triplets(minimiser.left, minimiser.right, problem.rank_limit(None))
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
