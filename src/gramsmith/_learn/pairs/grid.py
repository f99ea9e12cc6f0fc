"""A quadratic penalty in closed form, where every pair of the training objects has a label.

Only the side with fewer objects is decomposed. In its eigenbasis each column of labels is an ordinary kernel ridge
regression over the other side, with a ridge of its own.
"""

import numpy as np

from gramsmith._learn.pairs.features import Features
from gramsmith._learn.pairs.model import FactoredModel
from gramsmith._learn.pairs.penalties import Penalty
from gramsmith._learn.pairs.problem import Problem
from gramsmith._numerics.linalg import inner, matmul
from gramsmith._numerics.shifted import solve_shifted
from gramsmith._types import Array

_CONDITION = 1e9  # beyond it, coefficients in a kernel's null space would swamp the others


def solve(problem: Problem, penalty: Penalty, label_scale: float) -> tuple[FactoredModel, float] | None:
    """The model in the user's units, and the objective in the problem's; or None where this does not apply."""
    if not penalty.is_quadratic or penalty.biases is not None or not problem.is_grid:
        return None
    long = int(problem.cells.shape[0] < problem.cells.shape[1])
    kernel, objects, weights = problem.kernels[long], problem.objects[long], problem.margins[long][:, None]
    if (short := _features(problem, 1 - long)).own is not None or not len(short.spectrum):
        return None
    scales, shifts = short.spectrum, penalty.frobenius / short.spectrum
    if penalty.two_step is not None:
        own, other = problem.shifts(penalty.two_step)[:: -1 if long else 1]
        scales, shifts = scales + other, np.full(len(scales), own)
    labels = problem.loss.y.reshape(problem.cells.shape)  # centred already
    B = matmul(labels.T if long else labels, short.weights[:, None] * short.F)

    KU = None
    if kernel.residual is None:
        block, root = kernel.block(objects), np.sqrt(weights)
        block *= root
        block *= root.T
        if (condition := block.trace() / shifts.min()) > _CONDITION:
            return None
        if (U := solve_shifted(block, root * (targets := B / scales), shifts)) is None:
            return None
        if len(objects) == len(kernel) and condition > 1:  # the equations give the product, unless alpha swamps it
            KU = targets - U * shifts / root
        U *= root
    elif (side := _features(problem, long)).own is None:
        U = side.coefficients(side.adjoint(weights * B) / (np.add.outer(side.spectrum, shifts) * scales))
    else:
        return None

    V = short.F * short.weights[:, None] / short.spectrum
    KU, KV = kernel.times(objects, U) if KU is None else KU, _embedded(short, V)
    objective = (inner(problem.loss.weights * problem.loss.y, problem.loss.y) - inner(weights * B, KU[objects])) / 2
    size, unit = label_scale / short.kernel.scale**0.5, short.kernel.scale**0.5
    sides = [
        (kernel.pad(objects, U * (size / kernel.scale)), KU * size),
        (short.kernel.pad(short.objects, V / unit), KV * unit),
    ]
    (U, KU), (V, KV) = sides[:: -1 if long else 1]
    return FactoredModel(U, np.ones(len(scales)), V, KU, KV, mixed_side=long), max(objective, 0.0)


def _features(problem: Problem, side: int) -> Features:
    return problem.Y if side else problem.X


def _embedded(side: Features, coefficients: Array) -> Array:
    return side.F if len(side.objects) == len(side.kernel) else side.kernel.times(side.objects, coefficients)
