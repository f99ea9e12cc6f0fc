"""What the constraints alone give away, cheaply: that they cannot hold, or that they force a singular matrix.

Both findings have one form. With Y = X - floor I, a semidefinite S has <S, Y> >= 0. If the constraints keep <S, Y>
below zero there is no such Y, and if they keep it at zero then Y maps the range of S to zero. The diagonal of S is
not negative, so a diagonal entry counts at its upper bound, and a row without one takes no part.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gramsmith._inputs import first_entry
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import EPS, row_squares
from gramsmith._repair.presolve.cliques import Graph
from gramsmith._repair.problem.definition import Problem, round_off, row_blocks
from gramsmith._repair.proof.certificate import Certificate, InvalidCertificate, empty_certificate, forced_null_space
from gramsmith._repair.proof.equality_proofs import EqualityProofs
from gramsmith._repair.proof.infeasible import raise_if_proven
from gramsmith._types import Array

_STACKED_UP_TO = 32  # blocks up to this size are factorised together, since a call costs more than their arithmetic
_LEAST_BUDGET = 3e7  # of `clique_cost`: a millisecond, which is enough to search a small matrix fully
# One singular clique suggests a matrix of low rank. Each further one shrinks the problem, so the search then goes on.
_THOROUGH_BUDGET = 30
_THOROUGH_ROUNDS = 24
_CLEAR_GAP = 1e-7  # a null vector's error is round-off over the next eigenvalue

_Singular = tuple[Array, Array, float]  # a block's rows, its null projector and its least other eigenvalue


def presolve(problem: Problem, *, thorough: bool = False) -> Certificate | None:
    """The proof that the constraints force a singular matrix, if one is found. Raises `Infeasible`.

    It costs a small part of a decomposition, or a few if it is `thorough` or meets a singular block.
    """
    if (problem.box.lower > problem.box.upper).any():
        raise_if_proven(problem, empty_certificate(problem))
    search_box, equalities = partial(_box_face, thorough=thorough), problem.equalities
    faces = [search_box(problem)] if equalities is None else [*EqualityProofs(problem, equalities).faces(search_box)]
    found = [face for face in faces if face is not None]
    if not found:
        return None
    face = Certificate(sum((f.dual for f in found[1:]), found[0].dual), np.sum([f.multipliers for f in found], axis=0))
    try:
        null_space = forced_null_space(problem, face)
    except InvalidCertificate:
        return None
    _refute_lost_rows(problem, face, null_space)
    return face


def _refute_lost_rows(problem: Problem, face: Certificate, null_space: Array) -> None:
    """A row that lies in the null space has its diagonal entry at the floor."""
    lower = problem.box.diagonal()[0]
    lost = (row_squares(null_space) >= 1 - round_off(problem.n)) & (lower > problem.floor)
    if lost.any():
        i = int(np.argmax(lost))
        raise_if_proven(problem, replace(_proof(problem, [i], np.full((1, 1), -1 / lower[i])), face=face))


def _box_face(problem: Problem, thorough: bool) -> Certificate | None:
    """`presolve` for a problem without equalities."""
    caps = problem.box.diagonal()[1]
    room = caps - problem.floor
    if (room < 0).any():
        i = int(np.argmin(room))
        raise_if_proven(problem, _proof(problem, [i], np.full((1, 1), 1 / (abs(caps[i]) + problem.floor))))
    flat = room <= 4 * EPS * problem.floor
    parts = []
    if flat.any():
        parts.append(np.diag(flat / problem.magnitudes))
    if not problem.box.is_diagonal:
        if flat.any():
            _refute_flat_rows(problem, flat)
        parts += _Blocks(problem, ~flat & np.isfinite(caps), thorough).faces()
    return Certificate(sum(parts[1:], parts[0]), np.zeros(0)) if parts else None


def _proof(problem: Problem, rows: Array | list[int], S: Array) -> Certificate:
    proof = empty_certificate(problem)
    proof.dual[np.ix_(np.asarray(rows), np.asarray(rows))] = S
    return proof


def _refute_flat_rows(problem: Problem, flat: Array) -> None:
    """A row whose diagonal entry is held at the floor must be zero elsewhere."""
    rows, root = np.flatnonzero(flat), np.sqrt(problem.magnitudes)
    least = np.clip(0.0, problem.box.lower[rows], problem.box.upper[rows])
    least[np.arange(len(rows)), rows] = 0
    if not least.any():
        return
    k, j = first_entry(np.abs(least) / np.outer(root[rows], root))
    i, entry, room = int(rows[k]), least[k, j], problem.box.upper[j, j] - problem.floor
    if np.isfinite(room):
        v = np.array([max(room / abs(entry), root[j] / root[i]), -np.sign(entry)]) / root[j]
        raise_if_proven(problem, _proof(problem, [i, j], np.outer(v, v)))
    # An ever larger entry (j, j) comes ever closer to feasible, so only a proof in two steps exists.
    face = _proof(problem, [i], np.full((1, 1), 1 / problem.magnitudes[i]))
    raise_if_proven(problem, replace(_proof(problem, [i, j], (np.eye(2) - 1) / entry), face=face))


class _Blocks:
    """The search of principal blocks, on the scale where each diagonal entry's upper bound is one.

    An entry counts at the value in its range that is nearest to zero.
    """

    def __init__(self, problem: Problem, usable: Array, thorough: bool) -> None:
        self._problem, self._usable, self._thorough = problem, usable, thorough
        self._caps = np.where(usable, problem.box.diagonal()[1], 1.0)
        self._scale = usable / np.sqrt(self._caps)

    def faces(self) -> list[Array]:
        """Matrices S for `_box_face`. Raises `Infeasible`."""
        if np.count_nonzero(self._usable) < 2:
            return []
        lower, upper = self._problem.box.dense()
        fixed, signed = self._edges(lower == upper), self._edges((lower > 0) | (upper < 0))
        faces, found = self._extreme_pairs() if signed.any() else [], []
        if any_fixed := fixed.any():
            found += self._search(Graph(fixed))
        # Positive lower bounds alone leave the matrix of ones, beside which the pairs have said all there is.
        if (signed & ~fixed).any() and (any_fixed or (upper < 0).any()):
            found += self._search(Graph(fixed | signed))
        found = self._trustworthy(found)
        return [*faces, self._sum(found)] if found else faces

    def _edges(self, mask: Array) -> Array:
        if not self._usable.all():
            mask &= np.outer(self._usable, self._usable)
        np.fill_diagonal(mask, False)
        return mask

    def _extreme_pairs(self) -> list[Array]:
        """The signed Laplacian of the pairs whose correlation must be 1 or -1, if there are any."""
        problem, n = self._problem, self._problem.n
        inverse_root = self._usable / np.sqrt(np.where(self._usable, self._caps - problem.floor, 1.0))
        magnification = float((self._caps * inverse_root**2).max())  # of round-off, by subtracting the floor
        reach = np.empty((n, n))
        for rows in row_blocks(n):
            np.clip(0.0, *problem.box.dense(rows), out=reach[rows])
            reach[rows] *= np.outer(inverse_root[rows], inverse_root)
        np.fill_diagonal(reach, 0)
        one = 1 - round_off(2) * magnification
        if max(reach.max(), -reach.min()) < one:
            return []
        i, j = first_entry(np.abs(reach))
        if abs(reach[i, j]) > 1:
            v = inverse_root[[i, j]] * [1, -np.sign(reach[i, j])]
            raise_if_proven(problem, _proof(problem, [i, j], np.outer(v, v)))
        signs = np.sign(reach) * (np.abs(reach) >= max(one, 0.5))
        degrees = np.maximum(np.count_nonzero(signs, axis=1), 1)
        links = signs / np.minimum.outer(degrees, degrees) / (2 * magnification)
        return [(np.diag(np.abs(links).sum(axis=1)) - links) * np.outer(inverse_root, inverse_root)]

    def _search(self, graph: Graph) -> list[_Singular]:
        budget = self._problem.n**3 + _LEAST_BUDGET
        cliques = graph.sweep(budget)
        found = list(self._singular(cliques))
        if found or self._thorough:
            budget *= _THOROUGH_BUDGET
            seen = {np.sort(clique).tobytes() for clique in cliques}
            more = {np.sort(c).tobytes(): c for c in graph.sweep(budget) + graph.sample(_THOROUGH_ROUNDS, budget)}
            found += self._singular([clique for key, clique in more.items() if key not in seen])
        return found

    def _singular(self, cliques: list[Array]) -> Iterator[_Singular]:
        """The singular ones among these blocks. Raises `Infeasible`."""
        by_size = defaultdict(list)
        for clique in cliques:
            by_size[len(clique)].append(clique)
        for size, group in sorted(by_size.items()):
            for rows, values, vectors in self._suspects(size, group):
                if values[0] < -round_off(self._problem.n):
                    v = vectors[:, 0] * self._scale[rows]
                    if self._highest(rows, np.outer(vectors[:, 0], vectors[:, 0])) < 0:
                        raise_if_proven(self._problem, _proof(self._problem, rows, np.outer(v, v)))
                nullity = np.count_nonzero(values <= round_off(size))
                P = vectors[:, :nullity] @ vectors[:, :nullity].T
                if nullity and self._highest(rows, P) <= nullity * round_off(size):
                    yield rows, P, float(values[nullity]) if nullity < size else 1.0

    def _suspects(self, size: int, cliques: list[Array]) -> Iterator[tuple[Array, Array, Array]]:
        """The decompositions of those blocks of one size that are not clearly definite."""
        margin = 2 * round_off(size)
        if size > _STACKED_UP_TO:
            for rows in cliques:
                rows = np.sort(rows)
                if linalg.cholesky(block := self._blocks(rows), shift=-margin) is None:
                    yield rows, *linalg.eigh(block)
            return
        stack = np.array(cliques)
        blocks = self._blocks(stack)
        if not linalg.stacked_is_definite(blocks - margin * np.eye(size)):
            values, vectors = linalg.stacked_eigh(blocks)
            yield from ((stack[k], values[k], vectors[k]) for k in np.flatnonzero(values[:, 0] < margin))

    def _blocks(self, rows: Array, S: Array | None = None) -> Array:
        """Blocks of Y: those that make the product with S largest, by default those nearest to the diagonal."""
        cells = rows[..., :, None] * self._problem.n + rows[..., None, :]
        lower, upper = (side.take(cells) for side in self._problem.box.dense())
        blocks: Array = np.clip(0.0, lower, upper)
        if S is not None:
            blocks = np.where(S > 0, upper, np.where(S < 0, lower, blocks))
        np.einsum("...ii->...i", blocks)[...] = self._caps[rows] - self._problem.floor
        scale = self._scale[rows]
        blocks *= scale[..., :, None] * scale[..., None, :]
        return blocks

    def _highest(self, rows: Array, S: Array) -> float:
        return float(np.vdot(S, self._blocks(rows, S)))

    def _trustworthy(self, found: list[_Singular]) -> list[_Singular]:
        """Leave out overlapping blocks whose eigenvalues fade into round-off, as a smooth kernel's do.

        Their null vectors disagree by far more than round-off, and would together cut off the feasible matrices.
        """
        distinct = {np.sort(block[0]).tobytes(): block for block in found}.values()
        uses = np.zeros(self._problem.n, int)
        for rows, _, _ in distinct:
            uses[rows] += 1
        return [(rows, P, gap) for rows, P, gap in distinct if gap > _CLEAR_GAP or uses[rows].max() == 1]

    def _sum(self, found: list[_Singular]) -> Array:
        """Add the projectors, each weighted by its gap beside the best one on any of its rows."""
        n = self._problem.n
        best, S = np.zeros(n), np.zeros((n, n))
        for rows, _, gap in found:
            best[rows] = np.maximum(best[rows], gap)
        for rows, P, gap in found:
            S[rows[:, None], rows] += P * (gap / best[rows].min())
        return np.asarray(linalg.mirror_lower(S) * np.outer(self._scale, self._scale))
