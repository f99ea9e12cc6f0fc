"""The part of the presolve that reads linear equalities. Its proofs are those that `presolve` describes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.definition import Box, Equalities, Problem, round_off
from gramsmith._repair.proof.certificate import Certificate, InvalidCertificate, forced_null_space, slack_of
from gramsmith._repair.proof.infeasible import Infeasible, raise_if_proven
from gramsmith._types import Array

_DEPENDENT = 1e-12  # an eigenvalue of the Gram matrix of unit rows, or a share of a multiplier, that is round-off
_MOST_ENTANGLED = 3000  # more equalities than this are left to the solver, rather than factorised twice


class EqualityProofs:
    """A search through a problem's equalities. Every method may raise `Infeasible`."""

    def __init__(self, problem: Problem, equalities: Equalities) -> None:
        self._problem, self._equalities = problem, equalities
        operator, n = equalities.operator, problem.n
        self._owner = np.repeat(np.arange(len(equalities)), np.diff(operator.indptr))
        self._rows, self._columns = np.divmod(operator.indices, n)
        self._on_diagonal = self._rows == self._columns
        self._lower, self._upper = (side.take(operator.indices) for side in problem.box.dense())
        self._root = np.sqrt(problem.magnitudes)
        self._noise = round_off(n) * equalities.sizes(problem.magnitudes)
        self._trace = self._totals(operator.data * self._on_diagonal)
        self._excess = equalities.values - problem.floor * self._trace  # the value of <M, X - floor I>
        self._is_single = self._totals(self._rows <= self._columns) == 1

    def faces(self, search_box: Callable[[Problem], Certificate | None]) -> list[Certificate]:
        """Proofs of singularity, each of about unit size. `search_box` takes a problem without equalities."""
        self._refute_dependent()
        faces = [self._through_box(search_box)]
        for candidate in (*self._at_extremes(), *self._semidefinite(), *self._shifted(), *self._jointly_semidefinite()):
            raise_if_proven(self._problem, candidate)
            faces.append(self._as_face(candidate))
        return [face for face in faces if face is not None]

    def _totals(self, terms: Array) -> Array:
        return np.bincount(self._owner, terms, len(self._equalities))

    def _as_face(self, candidate: Certificate) -> Certificate | None:
        try:
            forced_null_space(self._problem, candidate)
        except InvalidCertificate:
            return None
        size = float((np.abs(slack_of(self._problem, candidate)) @ self._root * self._root).max())
        return Certificate(candidate.dual / size, candidate.multipliers / size)

    def _refute_dependent(self) -> None:
        """Look for a combination that cancels on every entry that is not fixed, and leaves a false statement."""
        operator, fixed = self._equalities.operator, self._lower == self._upper
        data = np.where(fixed, 0.0, operator.data * self._root[self._rows] * self._root[self._columns])
        rest = self._equalities.values - self._totals(operator.data * np.where(fixed, self._lower, 0.0))
        unit_rows, units = self._equalities.with_unit_rows(data)
        gram = sparse.csr_array(unit_rows @ unit_rows.T)
        entangled = np.flatnonzero(np.diff(gram.indptr) > 1)
        if not 0 < len(entangled) <= _MOST_ENTANGLED:
            return
        gram = gram[entangled][:, entangled].toarray()
        if linalg.cholesky(gram, shift=-_DEPENDENT) is not None:
            return
        values, vectors = linalg.eigh(gram)
        null = vectors[:, values <= _DEPENDENT]
        y = np.zeros(len(units))
        y[entangled] = null @ (null.T @ (rest / units)[entangled])
        y = np.where(np.abs(y) > _DEPENDENT * np.abs(y).max(), y, 0.0) / units
        lower, upper = self._problem.box.dense()
        raise_if_proven(self._problem, Certificate(np.where(lower == upper, self._equalities.adjoint(y), 0.0), y))

    def _through_box(self, search_box: Callable[[Problem], Certificate | None]) -> Certificate | None:
        """Search the box, in which an equality on a single entry fixes that entry."""
        problem, equalities = self._problem, self._equalities
        terms = np.flatnonzero(self._is_single[self._owner] & (self._rows <= self._columns))
        terms = terms[np.unique(equalities.operator.indices[terms], return_index=True)[1]]
        i, j, k = self._rows[terms], self._columns[terms], self._owner[terms]
        coefficients, box = equalities.operator.data[terms], problem.box
        if len(terms):
            box = Box(*(side.copy() for side in box.dense()))
            values = equalities.values[k] / coefficients / np.where(i == j, 1, 2)
            for side in (box.lower, box.upper):
                side[i, j] = side[j, i] = np.clip(values, self._lower[terms], self._upper[terms])

        def restated(proof: Certificate) -> Certificate:
            y = np.zeros(len(equalities))
            y[k] = -proof.dual[i, j] / coefficients
            proof.dual[i, j] = proof.dual[j, i] = 0
            return Certificate(proof.dual, y, proof.face and restated(proof.face))

        try:
            face = search_box(replace(problem, box=box, equalities=None))
        except Infeasible as finding:
            raise_if_proven(problem, restated(finding.certificate))
            return None
        return face and restated(face)

    def _at_extremes(self) -> Iterator[Certificate]:
        """Equalities whose value is at or past the least that the box and the floor allow, entry by entry."""
        at_floor = self._on_diagonal & (self._lower < self._problem.floor)
        lower = np.where(at_floor, self._problem.floor, self._lower)
        for sign in (1.0, -1.0):
            data = sign * self._equalities.operator.data
            least = self._totals(data * np.where(data > 0, lower, np.where(data < 0, self._upper, 0.0)))
            surplus = least - sign * self._equalities.values
            touches_floor = self._totals(at_floor & (data > 0)) > 0
            for k in np.flatnonzero(surplus > np.where(touches_floor, -self._noise, self._noise)):
                y = self._only(k, -sign)
                G = self._equalities.adjoint(y)
                diagonal_of(G)[(G.diagonal() < 0) & (self._problem.box.diagonal()[0] < self._problem.floor)] = 0
                yield Certificate(G, y)

    def _semidefinite(self) -> Iterator[Certificate]:
        """Equalities <M, X - floor I> <= 0 with a semidefinite M, or the same with both signs reversed."""
        sign = np.sign(self._trace)
        mixed = self._totals(self._on_diagonal & (self._equalities.operator.data * sign[self._owner] < 0)) > 0
        has_pairs = self._totals(~self._on_diagonal) > 0
        for k in np.flatnonzero((sign != 0) & ~mixed & has_pairs & (sign * self._excess <= self._noise)):
            yield Certificate(np.zeros_like(self._problem.target), self._only(k, -sign[k]))

    def _shifted(self) -> Iterator[Certificate]:
        """Equalities, such as an average correlation, that a fixed diagonal takes to an extreme eigenvalue of M."""
        problem, operator = self._problem, self._equalities.operator
        lower, upper = problem.box.diagonal()
        pinned = (lower == upper) & (upper > problem.floor)
        for k in np.flatnonzero((self._totals(~pinned[self._rows]) == 0) & ~self._is_single):
            terms = slice(operator.indptr[k], operator.indptr[k + 1])
            rows = np.flatnonzero(np.bincount(self._rows[terms], minlength=problem.n))
            position, root = np.zeros(problem.n, np.intp), np.sqrt(upper[rows] - problem.floor)
            position[rows] = np.arange(len(rows))
            M = np.zeros((len(rows), len(rows)))
            M[position[self._rows[terms]], position[self._columns[terms]]] = operator.data[terms]
            M *= np.outer(root, root)
            value = self._excess[k] - M.trace()
            diagonal_of(M)[...] = 0
            M *= -np.sign(value)
            if not M.any() or linalg.cholesky(M, shift=(abs(value) + self._noise[k]) / len(rows)) is None:
                continue
            y = self._only(k, np.sign(value))
            G = np.diag(self._equalities.adjoint(y).diagonal())
            diagonal_of(G)[rows] -= linalg.eigvalsh(M)[0] / root**2
            yield Certificate(G, y)

    def _jointly_semidefinite(self) -> Iterator[Certificate]:
        """The combination with value zero that is nearest to the identity. For X V = 0 it is the projector on V."""
        zero = (np.abs(self._excess) <= self._noise) & ~self._is_single
        if not (2 <= np.count_nonzero(zero) <= _MOST_ENTANGLED and self._trace[zero].any()):
            return
        data = self._equalities.operator.data * self._root[self._rows] * self._root[self._columns]
        unit_rows, units = self._equalities.with_unit_rows(data)
        gram = (unit_rows[zero] @ unit_rows[zero].T).toarray()
        traces = self._totals(data * self._on_diagonal) / units
        y = np.zeros(len(units))
        y[zero] = -linalg.least_squares(gram, traces[zero], cutoff=_DEPENDENT)
        y = np.where(np.abs(y) > _DEPENDENT * np.abs(y).max(), y, 0.0) / units
        yield Certificate(np.zeros_like(self._problem.target), y)

    def _only(self, k: int | np.integer, multiplier: float) -> Array:
        y = np.zeros(len(self._equalities))
        y[k] = multiplier
        return y
