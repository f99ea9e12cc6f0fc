"""The least step from a matrix towards a valid target that makes it valid (Higham, Strabic and Sego, 2016).

The least eigenvalue is concave along the line, so Newton's method climbs to its root from the invalid side. Each
eigenvector on the way proves that no shorter step will do.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.eigenpairs import eigenpairs
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.definition import round_off
from gramsmith._repair.problem.margin import CHOLESKY_MARGIN, FOR_SCIPY, HEADROOM, clears, margins, spectral_bound
from gramsmith._repair.proof.certificate import is_semidefinite
from gramsmith._repair.proof.verification import meets_floor
from gramsmith._types import Array

_MAX_STEPS = 100  # a step halves the distance to the root even where the line only touches the cone


class Step(NamedTuple):
    alpha: float
    least: float  # no smaller alpha is valid
    matrix: Array


def solve(A: Array, T: Array, floor: float, wants_margin: bool, control: Control) -> Iterator[Step]:
    """Valid points of the line from A to the valid T, the one with the widest margin first."""
    if clears(A, FOR_SCIPY) if wants_margin else meets_floor(A, floor):
        yield Step(0.0, 0.0, A.copy())
        return
    sizes = np.where(T.diagonal() > 0, T.diagonal(), np.abs(A).max(axis=1))
    sizes[sizes == 0] = sizes.max() or 1.0
    noise, least = round_off(len(A)) * sizes, 0.0
    wide: list[float | Array] = (
        [margin for _, margin in margins(max(A, T, key=spectral_bound), sizes)] if wants_margin else []
    )
    wide.append(CHOLESKY_MARGIN * noise)
    for margin in wide if wants_margin else []:
        if linalg.cholesky(T, shift=-margin) is not None:
            alpha, least = _climb(A, T, sizes, 0.0, margin, margin / HEADROOM, least, control)
            X = _on_line(A, T, alpha)
            if not clears(X, FOR_SCIPY) and clears(T, FOR_SCIPY):  # as when T is itself a repair
                yield Step(1.0, least, T.copy())
            yield Step(alpha, least, X)
    alpha, least = _climb(A, T, sizes, floor, floor, floor - noise / 2, least, control)
    yield Step(alpha, least, _on_line(A, T, alpha))


def _on_line(A: Array, T: Array, alpha: float) -> Array:
    """Entries on which the two agree stay exactly as they are."""
    return T.copy() if alpha == 1 else A + alpha * (T - A)


def _climb(
    A: Array,
    T: Array,
    sizes: Array,
    floor: float,
    aim: float | Array,
    enough: float | Array,
    alpha: float,
    control: Control,
) -> tuple[float, float]:
    """The least step to a margin that is `enough`, from one that is too short; and a bound on that to the `floor`."""
    least, root, identity = alpha, np.sqrt(sizes), np.eye(len(A))
    for _ in range(_MAX_STEPS):
        X = _on_line(A, T, alpha)
        if is_semidefinite(X, np.broadcast_to(-enough, len(A))):
            return alpha, least
        if control.limit_reached:
            break
        (value,), vectors = eigenpairs((X - aim * identity) / np.outer(root, root), 0, 1)
        control.step("shrinking", -value)
        v = vectors[:, 0] / root
        if not (slope := v @ linalg.matmul(T - A, v)) > 0:
            break
        least = min(1.0, max(least, alpha + float((floor * v @ v - v @ linalg.matmul(X, v)) / slope)))
        if (alpha := alpha - value / slope) >= 1:
            break
    return 1.0, least
