"""The linear system of a Newton step, in the two forms of Johnson, Kroschel and Wolkowicz.

With the other cones eliminated, the scaled step dX and the step dy in the rows' multipliers satisfy

    dX - G' A'(dy) G = B        A(G dX G') + compliance dy = q,

where the compliance is zero on fixed entries and equalities. Eliminating dX leaves one unknown for each row (dual step
first). Eliminating dy leaves one for each entry that is not fixed (primal step first).
"""

from typing import Literal

import numpy as np
from scipy import sparse

from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import row_squares
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.solvers.interior_point.cones import SemidefinitePair
from gramsmith._repair.solvers.interior_point.normal_equations import NormalMatrix, refined_solve, shifted_cholesky
from gramsmith._repair.solvers.interior_point.rows import Functionals, Rows, count_entries, independent_rows
from gramsmith._types import Array

Form = Literal["auto", "dual", "primal"]

_DENSE_SHARE = 0.1  # of nonzero coefficients, from which a dense product is the faster


def system_sizes(problem: Problem, n_rows: int, n_free: int) -> dict[Form, int]:
    """The order of each form's system, given the counts of `count_entries`."""
    n_equalities = len(problem.equalities or ())
    n_null = 0 if problem.null_space is None else problem.null_space.size
    sizes: dict[Form, int] = {"dual": n_rows + n_equalities, "primal": n_free + n_equalities + n_null}
    if _is_small_face(problem, n_free):
        sizes["primal"] = sizes["dual"]
    return sizes | {"auto": min(sizes.values())}


def _is_small_face(problem: Problem, n_free: int) -> bool:
    """Whether X N = 0 is more equations than there are free entries, which then make poor unknowns."""
    return problem.null_space is not None and problem.null_space.size > n_free


def build_system(problem: Problem, form: Form = "auto") -> "System":
    """The system in this form, or in the smaller. Raises `InputError` if it cannot fit in memory."""
    n_rows, n_free = count_entries(problem)
    sizes = system_sizes(problem, n_rows, n_free)
    size, n = sizes[form], problem.n
    copies = 2 if problem.null_space is None and problem.equalities is None else 4  # the search for dependent rows
    require_memory(
        8.0 * (copies * size**2 + 2 * n * size + 40 * n**2),
        f"The interior-point method's linear system, of order {size:,},",
        'Use solver="auto", which takes a first-order method for large problems.',
    )
    is_dual = form == "dual" or _is_small_face(problem, n_free) or (form == "auto" and size == sizes["dual"])
    return (DualSystem if is_dual else PrimalSystem)(Rows.of(problem), problem.null_space)


def sandwich(F: Array, M: Array) -> Array:
    """F M F'."""
    return linalg.matmul(linalg.matmul(F, M), F.T)


class DualSystem:
    """One unknown for each row, dependent ones left out: (A (W x W) A' + compliance) dy = q - A(G B G'), W = G G'."""

    def __init__(self, rows: Rows, null_space: Array | None) -> None:
        self.rows = rows
        self.contradiction: tuple[Array, Array] | None = None  # S and y of a ray, if the equations have no solution
        is_kept = np.ones(len(rows), bool)
        if null_space is not None or rows.functionals.general.shape[0]:
            is_kept[rows.exact] = False
            is_kept[rows.exact[self._independent(null_space)]] = True
        self._kept = np.flatnonzero(is_kept)
        self._functionals = rows.functionals if is_kept.all() else rows.functionals.subset(self._kept)
        self._matrix = NormalMatrix(self._functionals)

    def _independent(self, null_space: Array | None) -> Array:
        rows, n_fixed = self.rows, len(self.rows.fixed)
        exact = rows.functionals.subset(rows.exact)
        if null_space is None:
            kept, self.contradiction = _independent_equalities(rows, exact.general, rows.values[n_fixed:])
            return np.concatenate([np.arange(n_fixed), n_fixed + kept])
        gram = np.zeros((len(exact),) * 2, order="F")
        exact.congruence(np.eye(exact.n) - linalg.gram(null_space), gram)
        kept, y = independent_rows(gram, rows.values, 1 + np.abs(rows.values))
        if y is not None:
            self.contradiction = -exact.adjoint(y), y[n_fixed:]
        return kept

    def factorise(self, pair: SemidefinitePair, compliance: Array) -> None:
        self._G, self._compliance = pair.G, compliance[self._kept]
        self._matrix.factorise(self._G, self._compliance)

    def solve(self, B: Array, q: Array) -> tuple[Array, Array]:
        G, A, dy = self._G, self._functionals, np.zeros(len(q))

        def apply(y: Array) -> tuple[Array, Array]:
            change = sandwich(G.T, A.adjoint(y))
            return A.apply(sandwich(G, (change + change.T) / 2)) + self._compliance * y, change

        b = q[self._kept] - A.apply(sandwich(G, B))
        if self._matrix.is_accurate:
            dy[self._kept] = kept = self._matrix.solve(b)
            dX = B + sandwich(G.T, A.adjoint(kept))
        else:
            dy[self._kept], dX = refined_solve(apply, self._matrix.solve, b, B)
        return (dX + dX.T) / 2, dy


class PrimalSystem:
    """One unknown for each entry that is not fixed, bordered by the equalities and by X N = 0 for a null space N.

    The step in X is A'(u) for the map A to the free entries, so u is twice the step off the diagonal.
    """

    def __init__(self, rows: Rows, null_space: Array | None) -> None:
        self.rows = rows
        n, entries, n_equalities = rows.functionals.n, rows.functionals, rows.functionals.general.shape[0]
        none = sparse.csr_array((0, n * n))
        self._fixed = Functionals(n, entries.i[rows.fixed], entries.j[rows.fixed], none)
        is_free = ~np.tri(n, k=-1, dtype=bool)
        is_free[self._fixed.i, self._fixed.j] = False
        i, j = np.nonzero(is_free)
        self._free = Functionals(n, i, j, none)
        self._soft = np.flatnonzero(is_free[entries.i, entries.j])
        self._soft_among_free = np.searchsorted(np.flatnonzero(is_free), (entries.i * n + entries.j)[self._soft])
        self._null_space = null_space

        general, values = entries.general, rows.values[len(rows.fixed) :]
        if null_space is not None:
            general = sparse.csr_array(sparse.vstack([general, _null_equations(null_space)]))
            values = np.concatenate([values, np.zeros(null_space.size)])
        kept, self.contradiction = _independent_equalities(rows, general, values)
        self._border = Functionals(n, entries.i[:0], entries.j[:0], general[kept])
        self._border_rows = len(entries.i) + kept[kept < n_equalities]
        self._C = self._border.coefficients(self._free.i, self._free.j).toarray()
        self._matrix, self._border_factor = NormalMatrix(self._free), np.zeros((len(kept),) * 2, order="F")

    def factorise(self, pair: SemidefinitePair, compliance: Array) -> None:
        self._H = H = pair.H
        if self._null_space is not None:
            # A term in X N changes no step that keeps X N = 0, and it makes the matrix definite.
            size = np.sqrt(np.median(row_squares(H))) or 1.0
            self._H = H = np.hstack([H, size * self._null_space])
        self._compliance = compliance[self._soft]
        self._stiffness = self._on_free(1 / self._compliance) / _multiplicity(self._free) ** 2
        self._matrix.factorise(H, self._stiffness)
        if len(self._C):
            self._half_solved = linalg.solve_triangular(self._matrix.L, self._C.T)
            shifted_cholesky(self._border_factor, lambda out: np.copyto(out, linalg.gram(self._half_solved.T)))

    def solve(self, B: Array, q: Array) -> tuple[Array, Array]:
        H, free, fixed, rank, m = self._H, self._free, self._fixed, len(B), len(self._free)

        def apply(unknowns: Array) -> tuple[Array, Array]:
            u, multipliers = unknowns[:m], unknowns[m:]
            change = sandwich(H.T, free.adjoint(u))
            forces = free.apply(sandwich(H, (change + change.T) / 2)) + self._stiffness * u
            return np.concatenate([forces + linalg.matmul(self._C.T, multipliers), linalg.matmul(self._C, u)]), change

        fixed_step = fixed.adjoint(q[self.rows.fixed] * _multiplicity(fixed))
        excess = sandwich(H.T, fixed_step)  # of dX over B
        excess[:rank, :rank] -= B
        wanted = np.zeros(len(self._C))
        wanted[: len(self._border_rows)] = q[self._border_rows]
        forces = self._on_free(q[self._soft] / self._compliance) / _multiplicity(free) - free.apply(sandwich(H, excess))
        b = np.concatenate([forces, wanted - self._border.apply(fixed_step)])
        if self._matrix.is_accurate and not len(self._C):
            unknowns = self._matrix.solve(b)
            excess = excess + sandwich(H.T, free.adjoint(unknowns))
        else:
            unknowns, excess = refined_solve(apply, self._precondition, b, excess)
        excess = (excess + excess.T) / 2

        dy = np.zeros(len(q))
        step = (unknowns[:m] / _multiplicity(free))[self._soft_among_free]
        dy[self._soft] = (q[self._soft] - step) / self._compliance
        dy[self._border_rows] = -unknowns[m:][: len(self._border_rows)]
        if len(fixed):
            pull = sandwich(H, excess) + self._border.adjoint(unknowns[m:])
            dy[self.rows.fixed] = fixed.apply(pull) * _multiplicity(fixed)
        return excess[:rank, :rank] + B, dy

    def _precondition(self, b: Array) -> Array:
        if not len(self._C):
            return self._matrix.solve(b)
        forces, wanted = np.split(b, [len(self._free)])
        half = linalg.solve_triangular(self._matrix.L, forces)
        excess = linalg.matmul(self._half_solved.T, half) - wanted
        multipliers = linalg.cholesky_solve_vector(self._border_factor, excess)
        half = half - linalg.matmul(self._half_solved, multipliers)
        return np.concatenate([linalg.solve_triangular(self._matrix.L, half, transpose=True), multipliers])

    def _on_free(self, soft: Array) -> Array:
        values = np.zeros(len(self._free))
        values[self._soft_among_free] = soft
        return values


System = DualSystem | PrimalSystem


def _multiplicity(entries: Functionals) -> Array:
    return np.where(entries.i == entries.j, 1.0, 2.0)


def _null_equations(null_space: Array) -> sparse.csr_array:
    """The entries of X N, as flattened symmetric matrices."""
    identity, half = sparse.eye_array(len(null_space)), sparse.csr_array(null_space.T / 2)
    vectors = (half[[k]] for k in range(half.shape[0]))
    blocks = [sparse.kron(identity, v, format="csr") + sparse.kron(v, identity, format="csr") for v in vectors]
    return sparse.csr_array(sparse.vstack(blocks))


def _independent_equalities(
    rows: Rows, general: sparse.csr_array, values: Array
) -> tuple[Array, tuple[Array, Array] | None]:
    """The equations that neither the fixed entries nor each other imply, and the ray if they contradict them."""
    if not len(values):
        return np.arange(0), None
    fixed = rows.functionals.subset(rows.fixed)
    known = fixed.adjoint(rows.values[: len(fixed)] * _multiplicity(fixed)).ravel()
    is_free = fixed.adjoint(np.ones(len(fixed))).ravel() == 0
    on_free = general[:, np.flatnonzero(is_free)]
    sizes = np.abs(values) + abs(general) @ np.where(is_free, 1.0, np.abs(known))
    is_dense = on_free.nnz > _DENSE_SHARE * len(values) * on_free.shape[1]
    gram = linalg.gram(on_free.toarray()) if is_dense else (on_free @ on_free.T).toarray()
    kept, y = independent_rows(gram, values - general @ known, sizes)
    if y is None:
        return kept, None
    n_equalities = rows.functionals.general.shape[0]
    return kept, ((y[n_equalities:] @ general[n_equalities:]).reshape(fixed.n, fixed.n), y[:n_equalities])
