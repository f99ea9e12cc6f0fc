"""The curvature that a Newton step on the dual leaves out, as far as each row causes its own.

Moving y_i alone by t is an update of rank one, which turns the resolvent's entry G = [(A + diag(y) - i w)^-1]_ii into
G / (1 + t G). The semidefinite part is an integral of the resolvent over w > 0, so its entry X_ii departs from its
tangent by -1/pi times the integral of w Im(t^2 G^3 / (1 + t G)). That needs no product of matrices, and where the
eigenvectors are spread over many rows it is nearly all of the step's error.
"""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._types import Array

_NODES = np.linspace(0.0, 1.0, 16)  # of the trapezoidal rule, on the scale of log w
_LOWEST, _HIGHEST = 0.1, 3.0  # w, as a multiple of the typical step and of the largest eigenvalue
_ROUNDS = 3
_MOST_CHANGE = 3.0  # factor; beyond it the rows are too far from moving alone


def bent(step: Array, slopes: Array, values: Array, squares: Array) -> Array:
    """The step for which each X_ii changes as much as its tangent, with these `slopes`, does for the given one.

    `squares` holds the squared entries of the eigenvectors.
    """
    low, high = _LOWEST * linalg.norm(step) / np.sqrt(len(step)), _HIGHEST * max(-values[0], values[-1])
    if not 1e-8 * high < low < high:  # a shorter step meets no curvature
        return step
    w = (low * (high / low) ** _NODES) / high
    poles = 1 / (values[:, None] / high - 1j * w)
    G = linalg.matmul(squares, poles.view(np.float64).astype(squares.dtype)).astype(np.float64).view(np.complex128)
    weights = w * w * (_NODES[1] * np.log(high / low) / np.pi)
    cubes, tangent = G * G * G * weights, step / high
    t, ends = tangent, (tangent / _MOST_CHANGE, tangent * _MOST_CHANGE)
    least, most = np.minimum(*ends), np.maximum(*ends)
    for _ in range(_ROUNDS):
        curvature = np.maximum(-(cubes / (1 + t[:, None] * G)).imag.sum(axis=1), 0.0) / slopes
        # The root of t + curvature t^2 = tangent, or the parabola's lowest point.
        t = np.clip(2 * tangent / (1 + np.sqrt(np.maximum(1 + 4 * curvature * tangent, 0.0))), least, most)
    return np.asarray(t * high)
