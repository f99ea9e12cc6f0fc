"""The matrix A (W x W) A' + diag(d) of either Newton system, where W = G G', and accurate solves with it.

Near the solution W has eigenvalues of order 1 / sqrt(mu) and sqrt(mu). If the problem is degenerate, as every
completion of low rank is, the matrix has a condition number of 1 / mu^2, and Cholesky's method is lost by mu = 1e-8.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_steps
from gramsmith._numerics.linalg import EPS, diagonal_of, row_squares
from gramsmith._repair.solvers.interior_point.cones import Breakdown
from gramsmith._repair.solvers.interior_point.rows import Functionals
from gramsmith._types import Array

# Shares by which the diagonal is raised, in turn, until it factorises. Conjugate gradients take the error out again.
_SHIFTS = (8 * EPS, 1e-14, 1e-13, 1e-12, 1e-10, 1e-8)
_SAFE_PIVOT = 1e-6  # if no pivot falls below this share of its diagonal entry, a plain solve is accurate enough
_LOST_PIVOT = 1e-10  # below this, the next iteration's matrix is unlikely to survive being formed
_REFINED = 1e-12  # of the solution's squared energy norm, the share that may be left in the error
_RESIDUAL = 1e-12  # of the right-hand side; in stiff directions the energy norm does not see the residual
_MOST_REFINEMENTS = 20
_SPLIT_COST = 30  # how many plain factorisations a split one may cost
_TRIFLING_FLOPS = 1e10


def shifted_cholesky(matrix: Array, fill: Callable[[Array], object], extra: Array | float = 0.0) -> float:
    """Factorise in place what `fill` writes, plus a diagonal. Gives the least pivot, relative to its diagonal."""
    for shift in _SHIFTS:
        fill(matrix)
        diagonal = (matrix.diagonal() + extra) * (1 + shift)
        diagonal += EPS**2 * diagonal.max(initial=0) * (diagonal <= 0)
        diagonal_of(matrix)[...] = diagonal
        if linalg.cholesky_in_place(matrix) is not None:
            return float((matrix.diagonal() ** 2 / diagonal).min(initial=1))
    raise Breakdown


class NormalMatrix:
    """Its lower triangular factor `L`, and whether a solve with that needs no refinement."""

    def __init__(self, functionals: Functionals) -> None:
        self._A = functionals
        self.L = np.zeros((len(functionals),) * 2, order="F")
        self._least_pivot = 1.0

    @property
    def is_accurate(self) -> bool:
        return self._least_pivot > _SAFE_PIVOT

    def factorise(self, G: Array, extra: Array) -> None:
        if self._least_pivot > _LOST_PIVOT or not self._factorise_split(G, extra):
            W = linalg.gram(G)
            self._least_pivot = shifted_cholesky(self.L, lambda out: self._A.congruence(W, out), extra)

    def _factorise_split(self, G: Array, extra: Array) -> bool:
        """Form only what W's small eigenvalues take part in, and add the rest by orthogonal reflections.

        The first part has the condition number 1 / mu, and the second is never squared. False if this costs too much.
        """
        lengths = np.sqrt(row_squares(G))
        values, rotation = linalg.eigh(linalg.gram((G / np.where(lengths > 0, lengths, 1)[:, None]).T))
        is_large = values > np.sqrt(values[-1] * max(values[0], EPS * values[-1]))
        large, small = (linalg.matmul(G, rotation[:, part]) for part in (is_large, ~is_large))
        m, rank = len(self.L), large.shape[1]
        if (m * rank) ** 2 > max(_TRIFLING_FLOPS, _SPLIT_COST * m**3 / 3):
            return False
        W = linalg.gram(small)
        other = W + 2 * linalg.gram(large)
        shifted_cholesky(self.L, lambda out: self._A.congruence(W, out, other), extra)
        R = np.asfortranarray(self.L.T)
        for block in self._A.congruence_root(large):
            R = linalg.triangular_update(R, block.T)
        self.L[...] = R.T
        return True

    def solve(self, b: Array) -> Array:
        return linalg.cholesky_solve_vector(self.L, b)


def refined_solve(
    apply: Callable[[Array], tuple[Array, Array]], precondition: Callable[[Array], Array], b: Array, image: Array
) -> tuple[Array, Array]:
    """Solve M x = b by conjugate gradients, where `apply` gives M x and a linear image of x that is added to `image`.

    The formed matrix has lost what lies below its round-off, but `apply` works through the factor G, which has half the
    condition number. Summing the images as they were computed keeps the residual true of the step that is taken.
    """
    x = precondition(b)
    goal, allowed = _REFINED * abs(linalg.inner(x, b)), _RESIDUAL * linalg.norm(b)
    product, change = apply(x)
    image = image + change
    best = np.inf, x, image

    def times(direction: Array) -> Array:
        nonlocal change
        product, change = apply(direction)
        return product

    for now in islice(conjugate_steps(times, b - product, precondition), _MOST_REFINEMENTS):
        image = image + now.length * change if now.length else image
        if abs(now.energy) < best[0]:
            best = abs(now.energy), x + now.x, image
        if not (now.energy > goal or linalg.norm(now.residual) > allowed):
            break
    return best[1:]
