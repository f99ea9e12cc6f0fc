"""The Frobenius and the two-step penalty, both diagonal in W: Newton's method with preconditioned conjugate gradients.

For the squared loss one exact step would do. The steps are solved in single precision, at twice the speed, and the
gradient is recomputed in double precision between them, which is iterative refinement.
"""

from dataclasses import replace

import numpy as np

from gramsmith._learn.pairs.designs import Design, PrivateDesign
from gramsmith._learn.pairs.losses import Loss, Tangent
from gramsmith._learn.pairs.penalties import Penalty
from gramsmith._learn.pairs.problem import Minimiser, Problem, Stopping
from gramsmith._memory import require_memory
from gramsmith._numerics.conjugate_gradients import LinearMap, conjugate_steps
from gramsmith._numerics.lbfgs import SUFFICIENT_DECREASE
from gramsmith._numerics.linalg import EPS, inner, norm
from gramsmith._types import Array

_SINGLE_REDUCTION = 1e-9  # of the squared residual: about what one solve in single precision can deliver
_SINGLE_CONDITION = 1e7  # above this ratio of curvature to penalty, single precision would lose the penalty
_NEWTON_REDUCTION = 1e-2  # of the squared residual, while the logistic loss's Hessian is still changing
_HALVINGS = 40


def solve(problem: Problem, penalty: Penalty, stop: Stopping, warm_start: Array | None = None) -> Minimiser:
    X, Y, loss = problem.X, problem.Y, problem.loss
    size = len(X.curvatures) * len(Y.spectrum) + len(Y.curvatures) * len(X.spectrum)
    require_memory(50.0 * size, "The matrix parameter", "Use kernel factors of lower rank.")
    kind = PrivateDesign if problem.has_private_features else Design
    keeps_dual = X.own is not None and Y.own is not None  # then W has no thin factors
    exact, alpha = kind(problem), problem.ridge(penalty)
    fast = kind(problem, np.float32) if (exact.curvatures / alpha).max(initial=0.0) < _SINGLE_CONDITION else exact
    design = fast if stop.rough else exact

    W = np.zeros_like(design.curvatures) if warm_start is None else warm_start.astype(design.dtype)
    scores = np.zeros(len(problem.cells)) if warm_start is None else design.forward(W).astype(np.float64)
    n_iter, previous_gap = 0, np.inf
    while True:
        tangent = loss.at(scores)
        objective = tangent.value + inner(W, pull := _like(W, alpha) * W) / 2
        gradient = design.adjoint(tangent.slope) + pull
        gap = inner(gradient, gradient / alpha) / 2  # to the dual objective at the loss's slope
        if keeps_dual and not stop.rough:
            # The model is then stored as that dual point, so its own objective is the one to judge.
            stored = W - gradient / alpha
            gap += loss.at(design.forward(stored)).value + inner(stored, alpha * stored) / 2 - objective
        scaling = 1 / (problem.curvature_share(tangent.curvature) * fast.curvatures + alpha)
        promised = inner(gradient, gradient * scaling) / 2
        stop.tell(n_iter, gap, objective)
        excess = (promised / stop.decrease if stop.rough else gap / stop.gap) / objective if objective else 0.0
        idle = gap >= previous_gap and (loss.is_quadratic or promised <= EPS * objective)
        if excess <= 1 or n_iter >= stop.max_iter or (idle and fast is exact):
            break
        if idle:
            fast = design = exact
        previous_gap = gap

        reduction = max(0.3 / excess, _SINGLE_REDUCTION if fast is not exact else EPS**2)
        if not loss.is_quadratic:
            reduction = max(reduction, min(_NEWTON_REDUCTION, promised / objective))
        H, allowed = hessian(loss, fast, tangent, alpha), replace(stop, max_iter=stop.max_iter - n_iter)
        step, used = _newton_step(H, gradient, scaling.astype(fast.dtype, copy=False), reduction, allowed)
        n_iter += used
        change = design.forward(step := problem.symmetrised(step))
        length = step_length(loss, alpha, W, scores, step, change, inner(gradient, step))
        W, scores = W + length * step, scores + length * change

    dual = -tangent.slope / alpha if keeps_dual else None
    return Minimiser(*design.factors(W), tangent, objective, max(gap, 0.0), n_iter, excess <= 1, W, dual)


def _like(W: Array, alpha: Array | float) -> Array:
    return np.asarray(alpha, W.dtype)


def hessian(loss: Loss, design: Design, tangent: Tangent, alpha: Array | float) -> LinearMap:
    """That of the loss plus ``sum(alpha * W**2) / 2``."""
    curvature, alpha = tangent.curvature.astype(design.dtype, copy=False), _like(design.curvatures, alpha)
    return lambda step: design.adjoint(loss.curvature_times(curvature, design.forward(step))) + alpha * step


def _newton_step(H: LinearMap, gradient: Array, scaling: Array, reduction: float, stop: Stopping) -> tuple[Array, int]:
    """The step, in the precision of `scaling`, until the squared residual falls by `reduction`; and its iterations."""
    size = norm(gradient)
    for used, now in enumerate(conjugate_steps(H, (gradient / -size).astype(scaling.dtype), scaling.__mul__)):
        if used == 0:
            first_energy = now.energy
            continue
        left = now.energy / first_energy if stop.rough else inner(now.residual, now.residual)
        if left <= reduction or used >= stop.max_iter:
            break
    return size * now.x.astype(gradient.dtype), max(used, 1)


def step_length(
    loss: Loss, alpha: Array | float, W: Array, scores: Array, step: Array, change: Array, slope: float
) -> float:
    """How much of a Newton step lowers the same sum enough."""
    if loss.is_quadratic:
        return 1.0
    before, cross, square = loss.at(scores).value, inner(W, alpha * step), inner(step, alpha * step)
    length = 1.0
    for _ in range(_HALVINGS):
        rise = loss.at(scores + length * change).value - before + length * (cross + length * square / 2)
        if rise <= SUFFICIENT_DECREASE * length * slope + len(scores) * EPS * before:
            break
        length /= 2
    return length
