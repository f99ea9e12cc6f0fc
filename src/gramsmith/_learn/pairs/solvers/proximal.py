"""The user's spectral penalty: ADMM between the loss, by one inexact Newton step, and the proximal map, by an SVD.

Nothing is known of the penalty's conjugate, so there is no duality gap. The proximal map does yield a subgradient of
the penalty at its answer, and the fit ends when the loss's gradient there cancels it.
"""

import numpy as np

from gramsmith._learn.pairs.designs import Design
from gramsmith._learn.pairs.penalties import Penalty, Spectral
from gramsmith._learn.pairs.problem import Minimiser, Problem, Stopping
from gramsmith._learn.pairs.solvers.newton import hessian, step_length
from gramsmith._memory import require_memory
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.linalg import inner, matmul, norm, svd
from gramsmith._types import Array

_INNER_REDUCTION, _INNER_STEPS = 0.2, 20
_RELAXATION = 1.5
_IMBALANCE = 5.0  # of the two relative residuals, at which rho moves
_PATIENCE = 30  # iterations without a smaller residual: a penalty that is not convex then needs a larger rho
_FLAT = 1e-4  # of the gradient at zero: the size that stands in for a subgradient that vanishes


def solve(problem: Problem, penalty: Penalty, stop: Stopping, warm_start: Array | None = None) -> Minimiser:
    spectral, loss = penalty.spectral, problem.loss
    assert spectral is not None
    require_memory(
        150.0 * len(problem.X.spectrum) * len(problem.Y.spectrum), "The matrix parameter", "Use thin kernels."
    )
    design = Design(problem)
    at_zero = loss.at(np.zeros(len(problem.cells)))
    least_gradient = _FLAT * norm(design.adjoint(at_zero.slope))
    W = Z = np.zeros_like(design.curvatures) if warm_start is None else warm_start
    scores = design.forward(W)
    tangent = loss.at(scores)
    subgradient = np.zeros_like(W) if warm_start is None else -design.adjoint(tangent.slope)
    rho = norm(subgradient) / norm(Z) if Z.any() and subgradient.any() else float(tangent.curvature.mean())
    least_rho, best, idle, changes, n_iter = 0.0, np.inf, 0, 0, 0
    while True:
        n_iter += 1
        offset = W - Z + subgradient / rho
        gradient = design.adjoint(tangent.slope) + rho * offset
        diagonal = problem.curvature_share(tangent.curvature) * design.curvatures + rho
        H = hessian(loss, design, tangent, rho)
        step = conjugate_gradients(H, -gradient, diagonal, _INNER_REDUCTION, _INNER_STEPS)
        change = design.forward(step)
        length = step_length(loss, rho, offset, scores, step, change, inner(gradient, step))
        W, scores = W + length * step, scores + length * change
        tangent = loss.at(scores)

        previous, V = Z, Z + (1.0 if least_rho else _RELAXATION) * (W - Z) + subgradient / rho
        left, values, right = _shrunk(problem, spectral, problem.symmetrised(V), 1 / rho, penalty.rank)
        Z = matmul(left, right.T)
        subgradient = rho * (problem.symmetrised(V) - Z)
        size = max(norm(subgradient), least_gradient) or 1.0
        primal, dual = norm(W - Z) / (max(norm(W), size / diagonal.max(initial=rho))), rho * norm(Z - previous) / size
        stop.report("Fitting", n_iter, None, f"residual {max(primal, dual):.1e}")
        if (is_last := n_iter >= stop.max_iter) or max(primal, dual) <= stop.gap:
            there = loss.at(design.forward(Z))
            # Where the loss is steep, a small error of W makes a large gradient.
            excess = norm((design.adjoint(there.slope) + subgradient) * (rho / diagonal) ** 0.5) / size
            if is_last or excess <= stop.gap:
                objective = there.value + spectral.value(values)
                return Minimiser(left, right, there, objective, np.nan, n_iter, excess <= stop.gap, Z)

        best, idle = (max(primal, dual), 0) if max(primal, dual) < best else (best, idle + 1)
        if idle >= _PATIENCE:
            rho = least_rho = 2 * rho
            best = np.inf
        elif (
            n_iter > changes**2 / 4 and not 1 / _IMBALANCE < (primal or dual) / (dual or primal / 10 or 1) < _IMBALANCE
        ):
            rho, changes = max(least_rho, 2 * rho if primal > dual else rho / 2), changes + 1


def _shrunk(
    problem: Problem, spectral: Spectral, V: Array, step: float, rank: int | None
) -> tuple[Array, Array, Array]:
    """Two factors of the proximal point, and all its singular values."""
    U, s, Vt = svd(V)
    s = spectral.prox(s, step)
    s[problem.rank_limit(rank) :] = 0
    return U[:, s > 0] * s[s > 0], s, Vt[s > 0].T
