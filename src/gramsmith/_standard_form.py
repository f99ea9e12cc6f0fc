"""A block-diagonal matrix as a vector, and linear equations on it: what `gramsmith.sdp` builds its programs from."""

from typing import Any

import numpy as np
from scipy import sparse

from gramsmith import _inputs
from gramsmith._errors import InputError
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._types import Array, MatrixLike, Sparse

# A number far smaller than its neighbours says nothing of their scale, so each pass trusts such numbers less.
_SCALING_PASSES = 6
_NEGLIGIBLE_LOG = 2.0
_ROUND_OFF = 1e-13  # of the largest in its row and in its column: such a number is not trusted at all


class StandardForm:
    """X as the vector of its blocks' upper triangles, column by column, and linear equations on that vector."""

    def __init__(self, sizes: list[int]) -> None:
        lengths = [n * (n + 1) // 2 if n > 0 else -n for n in sizes]
        require_memory(120.0 * sum(lengths), "The program in standard form", "Use a smaller problem, or nearest_psd.")
        places = [np.tril_indices(n) if n > 0 else (np.arange(-n),) * 2 for n in sizes]
        self.sizes, self.starts = sizes, np.cumsum([0, *lengths]).tolist()
        self.columns, self.rows = (np.concatenate(part) for part in zip(*places, strict=True))
        self.owners = np.repeat(np.arange(len(sizes)), lengths)
        self._left, self._right = [sparse.csr_array((0, len(self.rows)))], [np.zeros(0)]

    def require(self, left: Sparse, right: Array | float) -> None:
        self._left.append(left)
        self._right.append(np.broadcast_to(right, left.shape[0]))

    def require_linear(self, A: MatrixLike | None, b: MatrixLike | None, n: int) -> None:
        if (A is None) != (b is None):
            raise InputError("A and b state A x = b together. Give both, or neither.")
        if A is not None and b is not None:
            values = as_finite(b, "b", (None,))
            self.require(self.widened(as_finite(A, "A", (len(values), n))), values)

    def require_schur(self, block: int, R: Sparse) -> Sparse:
        """Make a block [[I, r], [r', t]] with r = R x, so that t >= r'r. Returns the row that picks t."""
        border, corner = self.starts[block + 1] - self.sizes[block], self.starts[block + 1] - 1
        identity = np.arange(self.starts[block], border)
        self.require(self.picking(identity), 1.0 * (self.rows[identity] == self.columns[identity]))
        self.require(self.picking(np.arange(border, corner)) - R, 0.0)
        return self.picking(np.array([corner]))

    def equations(self) -> tuple[Sparse, Array]:
        return sparse.csr_array(sparse.vstack(self._left)), np.concatenate(self._right)

    def units(self, c: Array) -> tuple[Array, Array, float]:
        """The sizes of the entries, of the equations and of the objective that bring all numbers nearest to one.

        Entry (i, j) has the size d_i d_j, which keeps the cone. The logarithms are fitted by least squares, after
        Curtis and Reid, so the scaled program is the same in whatever units it was stated.
        """
        from scipy.sparse.linalg import lsqr

        A, b = self.equations()
        table = sparse.coo_array(sparse.vstack([A, sparse.csr_array(c[None])]))
        table.data = np.abs(table.data)
        largest = [table.max(axis=1 - axis).toarray().ravel()[table.coords[axis]] for axis in (0, 1)]
        table.data[table.data < _ROUND_OFF * np.minimum(*largest)] = 0
        table.eliminate_zeros()
        (equation, at), stated = table.coords, np.flatnonzero(b)
        first = np.cumsum([0, *map(abs, self.sizes)])
        i, j, n = first[self.owners] + self.rows, first[self.owners] + self.columns, first[-1]
        terms = np.arange(len(at) + len(stated))
        fit = sparse.csr_array(
            (
                np.concatenate([np.ones(len(terms)), -np.ones(2 * len(at))]),
                (
                    np.concatenate([terms, *[terms[: len(at)]] * 2]),
                    np.concatenate([n + equation, n + stated, i[at], j[at]]),
                ),
            ),
            (len(terms), n + len(b) + 1),
        )
        logs, trust = np.log(np.abs(np.concatenate([table.data, b[stated]]))), np.ones(len(terms))
        for _ in range(_SCALING_PASSES):
            sizes = lsqr(sparse.diags_array(trust) @ fit, trust * logs, atol=1e-8, btol=1e-8, iter_lim=500)[0]
            trust = 1 / (1 + (np.maximum(fit @ sizes - logs, 0) / _NEGLIGIBLE_LOG) ** 2)
        return np.exp(sizes[i] + sizes[j]), np.exp(sizes[n:-1]), float(np.exp(sizes[-1]))

    def picking(self, positions: Array, factors: Array | float = 1.0) -> Sparse:
        count = len(positions)
        return sparse.csr_array((np.full(count, factors), positions, np.arange(count + 1)), (count, len(self.rows)))

    def widened(self, matrix: Array | Sparse) -> Sparse:
        """A map of the first block, as one of the whole vector."""
        part = sparse.csr_array(matrix)
        return sparse.csr_array((part.data, part.indices, part.indptr), (part.shape[0], len(self.rows)))

    def flattened(self, blocks: object, name: str) -> Sparse:
        """The row whose product with the vector is that of these blocks with X."""
        if len(blocks := as_list(blocks, name)) != len(self.sizes):
            raise InputError(
                f"{name} has {len(blocks)} blocks and the objective {len(self.sizes)}. Use None for zeros."
            )
        positions, values = [np.zeros(0, np.intp)], [np.zeros(0)]
        for k, (given, n) in enumerate(zip(blocks, self.sizes, strict=True)):
            if given is None:
                continue
            if (block := as_block(given, name)).shape != (shape := (n, n) if n > 0 else (-n,)):
                raise InputError(f"{name} has shape {block.shape} in block {k}, where the objective has {shape}.")
            first, last = np.min(block.coords, axis=0), np.max(block.coords, axis=0).astype(np.intp)
            positions.append(self.starts[k] + first + (last * (last + 1) // 2 if n > 0 else 0))
            values.append(block.data)
        at = np.concatenate(positions)
        return sparse.csr_array((np.concatenate(values), (np.zeros_like(at), at)), (1, len(self.rows)))

    def blocks(self, entries: Array) -> list[Array]:
        found = []
        for n, part in zip(self.sizes, np.split(entries, self.starts[1:-1]), strict=True):
            if n > 0:
                lower = np.zeros((n, n))
                lower[np.tril_indices(n)] = part
                part = linalg.mirror_lower(lower)
            found.append(part)
        return found


def as_list(blocks: object, name: str) -> list[MatrixLike | None]:
    if not (isinstance(blocks, list | tuple) and blocks):
        raise InputError(f"{name} must be a list of blocks. Write a single block M as [M].")
    return list(blocks)


def as_block(value: MatrixLike, name: str) -> Sparse:
    block: Sparse = value if sparse.issparse(value) else _inputs.as_real(value, name)
    if block.ndim not in (1, 2) or not 0 < block.shape[0] == block.shape[-1]:
        raise InputError(f"{name} has a block of shape {block.shape}. Give a list of square matrices and vectors.")
    block = sparse.coo_array(block)
    block.data = as_finite(block.data, name, (block.nnz,))
    return block


def as_finite(value: MatrixLike, name: str, shape: tuple[int | None, ...]) -> Array | Sparse:
    """A float array of this shape, in which None is any positive length. A sparse matrix stays sparse."""
    is_sparse = sparse.issparse(value) and len(shape) == 2
    values: Any = sparse.csr_array(value) if is_sparse else _inputs.as_real(value, name, unstored=0.0)
    if is_sparse:
        values.data = _inputs.as_real(values.data, name)
    if values.shape != shape and not (shape == (None,) and values.ndim == 1 and values.size):
        wanted = "be a vector that is not empty" if shape == (None,) else f"have shape {shape}"
        raise InputError(f"{name} has shape {values.shape}, and must {wanted}.")
    if not np.isfinite(values.data if is_sparse else values).all():
        raise InputError(f"{name} holds NaN or infinity. Use finite numbers.")
    return values
