"""W = A B' with thin factors: for a rank limit, and for a trace norm whose W is too large to hold.

The trace norm is the least value of (|A|^2 + |B|^2) / 2 over factors of W, so the objective is smooth in them. Rounds
of preconditioned L-BFGS alternate with a look at the gradient's singular values: those above the trace penalty give
new columns, and together they give the duality gap of the convex problem.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from gramsmith._learn.pairs.cells import times
from gramsmith._learn.pairs.features import Features
from gramsmith._learn.pairs.losses import Tangent
from gramsmith._learn.pairs.penalties import Penalty
from gramsmith._learn.pairs.problem import Minimiser, Problem, Stopping
from gramsmith._memory import require_memory
from gramsmith._numerics.lbfgs import minimise
from gramsmith._numerics.linalg import EPS, eigh, gram, inner, matmul, orthogonal_to, qr
from gramsmith._types import Array, Sparse

_LEAST_HISTORY, _HISTORY, _HISTORY_BYTES = 3, 10, 2**29  # past steps in L-BFGS: fewer where they are large
# Steps between looks at the gradient, each of which rebalances the factors and so discards the past steps.
_ROUND_WHILE_GROWING, _ROUND = 20, 100
_PROGRESS_WHILE_GROWING = 1e-4  # more accuracy is wasted on a model that still lacks columns
_ROUGH_MARGIN = 0.05  # a singular value this close to the penalty gives a column too small to matter in tuning
_IDLE_ROUNDS = 4  # without progress, at round-off, after which a tolerance counts as out of reach
_LEAST_GROWTH = 8
_EXPLICIT_SIDE = 400  # a gradient with a side this short is decomposed outright, a larger one by Lanczos
_LANCZOS_TOLERANCE = 1e-4  # on the residual, whose square is the error of the values
_HALVINGS = 30


class _Point(NamedTuple):
    factors: Array  # A above B
    objective: float
    gradient: Array
    tangent: Tangent


def solve(problem: Problem, penalty: Penalty, stop: Stopping, warm_start: Array | None = None) -> Minimiser:
    split, height = len(problem.X.curvatures), len(problem.X.curvatures) + len(problem.Y.curvatures)
    full = min(split, height - split)
    limit = problem.rank_limit(penalty.rank)
    factors = np.zeros((height, 0)) if warm_start is None else warm_start
    n_iter, bound, promised = 0, -np.inf, np.inf
    gaps: deque[float] = deque(maxlen=_IDLE_ROUNDS)
    while True:
        U, values, V = problem.triplets(factors[:split], factors[split:], limit)
        factors = np.vstack([U, V]) * np.sqrt(values)
        point = _evaluate(problem, penalty, factors)
        room, R = limit - len(values), problem.cells.spread(point.tangent.slope)
        wanted = min(max(_LEAST_GROWTH, len(values)), max(room, 1))
        steepness, left, right, spectrum = _steepest_directions(problem.X, R, problem.Y, U, V, wanted)
        useful = np.flatnonzero(steepness > penalty.trace * (1 + (_ROUGH_MARGIN if stop.rough else stop.gap / 2)))
        # The elastic bound needs every singular value above the trace penalty.
        known = penalty if len(spectrum) >= full or len(useful) < len(steepness) else Penalty(0.0, penalty.trace)
        bound = max(bound, problem.lower_bound(known, point.tangent.slope, spectrum))
        gap = max(point.objective - bound, 0.0)
        stop.tell(n_iter, gap, point.objective)

        settled = promised <= stop.decrease * point.objective
        binds = room == 0 and len(useful) > 0 and gap > stop.gap * point.objective
        converged = gap <= stop.gap * point.objective or (settled and (binds or (stop.rough and not len(useful))))
        gaps.append(gap)
        stalled = len(gaps) == _IDLE_ROUNDS and gap > 0.99 * gaps[0] and promised <= EPS * point.objective
        if converged or stalled or n_iter >= stop.max_iter:
            A, B = factors[:split], factors[split:]
            gap = np.nan if binds else gap
            return Minimiser(A, B, point.tangent, point.objective, gap, n_iter, converged, factors)

        if len(useful := useful[:room]):
            size = 8.0 * (2 * _LEAST_HISTORY + 12) * height * (len(values) + len(useful))
            require_memory(size, f"A model of rank {len(values) + len(useful)}", "Pass a rank, or a larger alpha.")
            point = _grow(problem, penalty, point, steepness[useful], left[:, useful], right[:, useful])
        if stop.rough or binds:
            enough = stop.decrease
        elif len(useful):
            enough = _PROGRESS_WHILE_GROWING * (gap / point.objective) ** (1 if penalty.frobenius else 2)
        else:  # the gap falls as the promised decrease does, or without a Frobenius term as its root
            fall = (stop.gap * point.objective / gap) ** (1 if penalty.frobenius else 2)
            enough = min(promised / point.objective, 1) * fall / 10
        steps = min(_ROUND_WHILE_GROWING if len(useful) else _ROUND, stop.max_iter - n_iter)
        factors, promised, used = _descend(problem, penalty, point, steps, enough)
        n_iter += used


def _evaluate(problem: Problem, penalty: Penalty, factors: Array) -> _Point:
    A, B = np.split(factors, [len(problem.X.curvatures)])
    XA, YB = problem.X.apply(A), problem.Y.apply(B)
    tangent = problem.loss.at(problem.cells.sample(XA, YB))
    R = problem.cells.spread(tangent.slope)
    gradient = np.vstack([problem.X.adjoint(times(R, YB)), problem.Y.adjoint(times(R.T, XA))])
    gradient += penalty.trace * factors
    objective = tangent.value + penalty.trace * inner(factors, factors) / 2
    if penalty.frobenius:
        AtA, BtB = gram(A.T), gram(B.T)
        gradient += penalty.frobenius * np.vstack([matmul(A, BtB), matmul(B, AtA)])
        objective += penalty.frobenius * inner(AtA, BtB) / 2
    return _Point(factors, objective, gradient, tangent)


def _steepest_directions(
    X: Features, R: Array | Sparse, Y: Features, U: Array, V: Array, wanted: int
) -> tuple[Array, Array, Array, Array]:
    """The leading singular triplets of the descent direction -X' R Y outside U and V, and its own large values."""
    if len(U) < len(V):
        steepness, right, left, spectrum = _steepest_directions(Y, R.T, X, V, U, wanted)
        return steepness, -left, -right, spectrum

    def forward(B: Array) -> Array:
        return X.adjoint(times(R, Y.apply(B)))

    def square(v: Array) -> Array:
        image = orthogonal_to(U, forward(orthogonal_to(V, v.reshape(-1, 1))))
        return orthogonal_to(V, Y.adjoint(times(R.T, X.apply(image))))

    n, wanted = len(V), min(wanted, len(V) - V.shape[1])
    if n <= max(_EXPLICIT_SIDE, 3 * (V.shape[1] + wanted)):
        seen = forward(np.eye(n))
        right = eigh(gram(orthogonal_to(V, orthogonal_to(U, seen).T)))[1][:, ::-1][:, :wanted]
    else:
        start = np.random.default_rng(0).normal(size=n)
        if square(start).any():
            right = eigsh(LinearOperator((n, n), square), wanted, v0=start, tol=_LANCZOS_TOLERANCE)[1][:, ::-1]
        else:
            right = np.zeros((n, 0))
        seen = forward(qr(np.hstack([V, right]))[0])
    right = orthogonal_to(V, right)
    left = orthogonal_to(U, forward(right))
    steepness = np.linalg.norm(left, axis=0)
    spectrum = np.sqrt(np.maximum(eigh(gram(seen.T))[0], 0))
    return steepness, -left / np.where(steepness > 0, steepness, 1), right, spectrum


def _grow(problem: Problem, penalty: Penalty, point: _Point, steepness: Array, left: Array, right: Array) -> _Point:
    """Add columns, each at the size that would be best if it were added alone."""
    share = problem.curvature_share(point.tangent.curvature)
    x, y = (matmul((side.apply(part) ** 2).T, side.weights) for side, part in ((problem.X, left), (problem.Y, right)))
    sizes = (steepness - penalty.trace) / (share * x * y + penalty.frobenius)
    columns = np.vstack([left, right]) * np.sqrt(sizes)
    for _ in range(_HALVINGS):
        grown = _evaluate(problem, penalty, np.hstack([point.factors, columns]))
        if grown.objective <= point.objective * (1 + len(problem.cells) * EPS):
            break
        columns /= 2
    return grown


def _preconditioner(problem: Problem, penalty: Penalty, point: _Point) -> Callable[[Array], Array]:
    """The inverse of each factor's own Hessian, with the weights replaced by the product of their margins."""
    split, share = len(problem.X.curvatures), problem.curvature_share(point.tangent.curvature)
    A, B = np.split(point.factors, [split])
    blocks = []
    for side, other, partner in ((problem.X, problem.Y, B), (problem.Y, problem.X, A)):
        root = np.sqrt(penalty.trace + penalty.frobenius * (partner**2).sum(axis=0))
        mu, Q = eigh(gram((other.apply(partner / root) * np.sqrt(share * other.weights)[:, None]).T))
        blocks.append((Q / root[:, None], 1 / (np.outer(side.curvatures, np.maximum(mu, 0)) + 1)))

    def apply(gradient: Array) -> Array:
        parts = zip(np.split(gradient, [split]), blocks, strict=True)
        return np.vstack([matmul(matmul(part, T) * scaling, T.T) for part, (T, scaling) in parts])

    return apply


def _descend(problem: Problem, penalty: Penalty, point: _Point, steps: int, enough: float) -> tuple[Array, float, int]:
    """L-BFGS: the last factors, the decrease that a further step promises, and the steps taken."""
    affordable = _HISTORY_BYTES // max(1, 2 * point.factors.nbytes)
    return minimise(
        lambda factors: _evaluate(problem, penalty, factors)[1:3],
        point.factors,
        _preconditioner(problem, penalty, point),
        start=point[1:3],
        max_steps=steps,
        memory=min(_HISTORY, max(_LEAST_HISTORY, affordable)),
        backtracks=(_HALVINGS, 0.5),
        least_promise=enough,
        round_off=np.sqrt(len(problem.cells)) * 10 * EPS,
    )


def gradient_spectral_norm(problem: Problem, slope: Array) -> float:
    """The gradient's largest singular value. At W = 0, that is the least trace penalty that keeps W there."""
    U, V = (np.zeros((len(side.curvatures), 0)) for side in (problem.X, problem.Y))
    return float(_steepest_directions(problem.X, problem.cells.spread(slope), problem.Y, U, V, 1)[0].max(initial=0.0))
