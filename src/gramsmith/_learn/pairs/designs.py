"""The linear map from a matrix parameter to the training pairs' scores, without any Kronecker product."""

import numpy as np

from gramsmith._learn.pairs.cells import times
from gramsmith._learn.pairs.problem import Problem
from gramsmith._numerics.linalg import matmul
from gramsmith._types import Array


class Design:
    """W -> the cells of F W G', in a given precision."""

    def __init__(self, problem: Problem, dtype: type[np.floating] = np.float64) -> None:
        self.cells, self.dtype = problem.cells, dtype
        self.F, self.G = problem.X.F.astype(dtype, copy=False), problem.Y.F.astype(dtype, copy=False)
        self.curvatures: Array = np.outer(problem.X.spectrum, problem.Y.spectrum).astype(dtype)
        self._is_tall = self.F.shape[1] >= self.G.shape[1]

    def forward(self, W: Array) -> Array:
        if self._is_tall:
            return self.cells.sample(matmul(self.F, W), self.G)
        return self.cells.sample(self.F, matmul(self.G, W.T))

    def adjoint(self, values: Array) -> Array:
        R = self.cells.spread(values.astype(self.dtype, copy=False))
        if self._is_tall:
            return matmul(self.F.T, times(R, self.G))
        return matmul(times(R.T, self.F).T, self.G)

    def factors(self, W: Array) -> tuple[Array, Array]:
        """Two factors of W, with as few columns as is possible without decomposing it."""
        return (W, np.eye(W.shape[1])) if self._is_tall else (np.eye(len(W)), W.T)


class PrivateDesign(Design):
    """The same for features [F, diag(x)] and [G, diag(y)].

    The parameter is a vector of four blocks: F with G, x with G, y with F, and x with y. The last block is stored
    for the training pairs only, because the ridge penalty keeps the rest of it at zero.
    """

    def __init__(self, problem: Problem, dtype: type[np.floating] = np.float64) -> None:
        super().__init__(problem, dtype)
        X, Y, cells = problem.X, problem.Y, problem.cells
        self.x, self.y = (np.zeros((0, 1), dtype) if s.own is None else s.own.astype(dtype)[:, None] for s in (X, Y))
        both = len(self.x) and len(self.y)
        self.xy = self.x[cells.rows, 0] * self.y[cells.columns, 0] if both else np.zeros(0, dtype)
        blocks = [
            self.curvatures,
            np.outer(X.curvatures[len(X.spectrum) :], Y.spectrum),
            np.outer(Y.curvatures[len(Y.spectrum) :], X.spectrum),
            problem.loss.weights[: len(self.xy)] * self.xy**2,
        ]
        self._shapes = [block.shape for block in blocks]
        self._ends = np.cumsum([block.size for block in blocks])[:-1]
        self.curvatures = np.concatenate([block.ravel() for block in blocks], dtype=dtype)

    def _blocks(self, W: Array) -> list[Array]:
        return [part.reshape(shape) for part, shape in zip(np.split(W, self._ends), self._shapes, strict=True)]

    def forward(self, W: Array) -> Array:
        core, A, B, own = self._blocks(W)
        left = matmul(self.F, core)
        if len(self.x):
            left += self.x * A
        scores = self.cells.sample(left, self.G)
        if len(self.y):
            scores += self.cells.sample(self.F, self.y * B)
        if len(self.xy):
            scores += self.xy * own
        return scores

    def adjoint(self, values: Array) -> Array:
        values = values.astype(self.dtype, copy=False)
        R, result = self.cells.spread(values), np.empty(len(self.curvatures), self.dtype)
        core, A, B, own = self._blocks(result)
        RG = times(R, self.G)
        core[...] = matmul(self.F.T, RG)
        if len(self.x):
            np.multiply(self.x, RG, out=A)
        if len(self.y):
            np.multiply(self.y, times(R.T, self.F), out=B)
        if len(self.xy):
            np.multiply(self.xy, values, out=own)
        return result

    def factors(self, W: Array) -> tuple[Array, Array]:
        """Factors of the first three blocks, which are all that a pair outside the training set meets."""
        core, A, B, _ = self._blocks(W)
        r, s = core.shape
        if not len(self.y):
            return np.vstack([core, A]), np.eye(s)
        if not len(self.x):
            return np.eye(r), np.vstack([core.T, B])
        left = np.block([[core, np.eye(r)], [A, np.zeros((len(A), r))]])
        right = np.block([[np.eye(s), np.zeros((s, r))], [np.zeros((len(B), s)), B]])
        return left, right
