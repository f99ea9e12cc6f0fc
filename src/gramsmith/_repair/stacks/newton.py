"""Semismooth Newton on the dual, as in `solvers/newton`, for `WIDTH` matrices at a time and without LAPACK.

At these sizes LAPACK spends its time on calls and on scalar recurrences, which here run for all lanes at once. A lane
that has finished only repeats its last step, so that no matrix's answer depends on its neighbours.
"""

from typing import TypeVar, cast

import numpy as np
from numba.extending import register_jitable

from gramsmith._numerics.compiled import compiled
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.stacks.lanes import (
    WIDTH,
    Grid,
    Lanes,
    Mask,
    Row,
    any_lane,
    compact,
    get,
    grid_at,
    lane_of,
    larger,
    put,
    spread,
    sqrt,
    transposed,
    where,
)
from gramsmith._types import Array

GRIDS, ROWS = 6, 16  # the workspace: so many n by n grids, and so many further rows
Grids = tuple[Grid, Grid, Grid, Grid, Grid, Grid, Grid]
_TINY = 1e-290
_QL_STEPS = 8  # for each eigenvalue, which takes fewer than two on average
_Function = TypeVar("_Function")


def _inner(function: _Function) -> _Function:
    """Compiled only as a part of `solve`, and cached with it."""
    return cast(_Function, register_jitable(error_model="numpy", _nrt=False)(function))


@_inner
def _tridiagonalise(B: Grid, P: Grid, d: Row, e: Row, q: Row, n: int) -> None:
    """Householder's reduction of B's lower triangle: P B P' has d on its diagonal, and e[i] at (i, i + 1)."""
    compact()
    zero = spread(0.0)
    for i in range(n - 1, 0, -1):
        u, square = B[i], zero
        for j in range(i):
            square += u[j] * u[j]
            q[j] = zero
        last, length = u[i - 1], sqrt(square)
        d[i], e[i - 1] = u[i], where(last > 0.0, -length, length)
        u[i - 1] = last - e[i - 1]
        u[i] = beta = where(square > _TINY, 1.0 / (square + abs(last) * length), 0.0)  # the reflection is I - beta u u'
        for j in range(i):
            row, uj = B[j], u[j]
            total = row[j] * uj
            for k in range(j):
                total += row[k] * u[k]
                q[k] += row[k] * uj
            q[j] = total
        total = zero
        for j in range(i):
            total += q[j] * u[j]
        total *= 0.5 * beta
        for j in range(i):
            row, uj = B[j], u[j]
            q[j] = qj = beta * (q[j] - total * uj)
            for k in range(j + 1):
                row[k] = row[k] - uj * q[k] - qj * u[k]
    d[0] = B[0][0]
    for i in range(n):
        u = B[i]
        for j in range(0, i, 2):  # two rows at a time, whose sums overlap
            row, other, total, second = P[j], P[min(j + 1, i - 1)], zero, zero
            for k in range(i):
                total += row[k] * u[k]
                second += other[k] * u[k]
            total, second = total * u[i], second * u[i]
            for k in range(i):
                row[k], other[k] = row[k] - total * u[k], other[k] - second * u[k]
        for j in range(i):
            P[i][j] = P[j][i] = zero
        P[i][i] = spread(1.0)


@_inner
def _diagonalise(P: Grid, d: Row, e: Row, negligible: Lanes, n: int) -> None:
    """The QL algorithm, which leaves eigenvalues in d, unsorted, and eigenvectors in the rows of P.

    The shift is explicit, so a step passes through a zero of e unharmed and each lane deflates at its own pace.
    """
    compact()
    zero = shifted = spread(0.0)
    for _ in range(_QL_STEPS * n):
        top, first, second, link = n, zero, zero, zero
        for i in range(n - 2, -1, -1):
            live = abs(e[i]) > negligible
            e[i] = where(live, e[i], 0.0)
            first, second, link = where(live, d[i], first), where(live, d[i + 1], second), where(live, e[i], link)
            top = i if any_lane(live) else top
        if top == n:
            break
        half = 0.5 * (second - first)
        root = sqrt(half * half + link * link) + _TINY
        shift = first - link * link / where(half < 0.0, half - root, half + root)  # Wilkinson's
        shifted += shift
        for i in range(n):
            d[i] -= shift
        p, c, s = d[n - 1], spread(1.0), zero
        for i in range(n - 2, top - 1, -1):
            link = e[i]
            live, square, g, h = abs(link) > 0.0, p * p + link * link, c * link, c * p
            root = sqrt(square)
            inverse = root * (1.0 / square)  # the root and the division overlap
            e[i + 1] = s * where(live, root, p)
            c, s = where(live, p * inverse, 1.0), where(live, link * inverse, 0.0)
            p = c * d[i] - s * g
            d[i + 1] = h + s * (c * g + s * d[i])
            upper, lower = P[i], P[i + 1]
            for k in range(n):
                upper[k], lower[k] = c * upper[k] - s * lower[k], s * upper[k] + c * lower[k]
        e[top], d[top] = s * p, c * p
    for i in range(n):
        d[i] += shifted


@_inner
def _multiply(C: Grid, L: Grid, R: Grid, rows: int, columns: int, inner: int, lower: np.bool_) -> None:
    """C = L R', or at least its lower triangle, in tiles of 2 by 4 that overlap at the edges."""
    compact()
    for j in range(0, columns, 4):
        j1, j2, j3 = min(j + 1, columns - 1), min(j + 2, columns - 1), min(j + 3, columns - 1)
        for i in range(j if lower else 0, rows, 2):
            i1 = min(i + 1, rows - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
            for k in range(inner):
                a, b, r0, r1, r2, r3 = L[i, k], L[i1, k], R[j, k], R[j1, k], R[j2, k], R[j3, k]
                a0, a1, a2, a3 = a0 + a * r0, a1 + a * r1, a2 + a * r2, a3 + a * r3
                b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
            row, other = C[i], C[i1]
            row[j], row[j1], row[j2], row[j3] = a0, a1, a2, a3
            other[j], other[j1], other[j2], other[j3] = b0, b1, b2, b3


@_inner
def _matching_trace(w: Row, trace: Lanes, n: int) -> Lanes:
    """Add to w the number that makes its positive entries sum to `trace`, found by Michelot's iteration."""
    compact()
    shift, before = spread(np.inf), spread(n + 1.0)
    for _ in range(n + 1):
        total = count = spread(0.0)
        for a in range(n):
            kept = w[a] + shift > 0.0
            total, count = total + where(kept, w[a], 0.0), count + where(kept, 1.0, 0.0)
        fewer = count < before
        if not any_lane(fewer):
            break
        shift, before = where(fewer, (trace - total) / count, shift), where(fewer, count, before)
    for a in range(n):
        w[a] += shift
    return shift


@_inner
def _negative_part(P: Grid, w: Row, V: Grid, size: Row, n: int) -> int:
    """Copy the eigenvectors of negative eigenvalues to V, and their sizes. Lanes that have fewer get zeros."""
    compact()
    most = 0
    for lane in range(WIDTH):
        count = 0
        for a in range(n):
            if get(w, a, lane) < 0:
                if count == most:
                    most += 1
                    size[count] = spread(0.0)
                    for i in range(n):
                        V[count][i] = spread(0.0)
                put(size, count, lane, -get(w, a, lane))
                for i in range(n):
                    put(V[count], i, lane, get(P[a], i, lane))
                count += 1
    return most


@_inner
def _newton_direction(
    grids: Grids, w: Row, size: Row, r: Row, h: Row, residual: Lanes, reduction: Lanes, wanted: Mask, k: int, n: int
) -> None:
    """Solve H h = r by conjugate gradients, where H h = h - diag(V' (omega o (V diag(h) P')) P). Overwrites r."""
    compact()
    _, U, P, V, G, omega, rows = grids
    diagonal, p, image = rows[0], rows[1], rows[2]
    zero = spread(0.0)
    for a in range(k):
        for b in range(n):
            omega[a][b] = where(w[b] < 0.0, 1.0, 2.0 * size[a] / (size[a] + w[b] + _TINY))
    for b in range(n):
        for i in range(n):
            U[i][b] = P[b][i] * P[b][i]
    _multiply(G, omega, U, k, n, n, np.bool_(False))
    damping, product = where(residual < 1e-2, 1e-2 * residual, 1e-4), zero
    for i in range(n):
        total = spread(1.0)
        for a in range(k):
            total -= G[a][i] * V[a][i] * V[a][i]
        diagonal[i] = larger(total, 64 * EPS)
        h[i], p[i] = zero, r[i] / diagonal[i]
        product += r[i] * p[i]
    enough = reduction * reduction * product
    for _ in range(2 * n):
        wanted = wanted & (product > enough)
        if not any_lane(wanted):
            break
        for a in range(k):
            for i in range(n):
                U[a][i] = V[a][i] * p[i]
        _multiply(G, U, P, k, n, n, np.bool_(False))
        for a in range(k):
            for b in range(n):
                G[a][b] *= omega[a][b]
        _multiply(U, G, transposed(P), k, n, n, np.bool_(False))
        curvature = following = zero
        for i in range(n):
            total = p[i] + damping * diagonal[i] * p[i]
            for a in range(k):
                total -= U[a][i] * V[a][i]
            image[i] = total
            curvature += total * p[i]
        wanted = wanted & (curvature > 0.0)
        length = where(wanted, product / curvature, 0.0)
        for i in range(n):
            h[i] += length * p[i]
            r[i] -= length * image[i]
            image[i] = r[i] / diagonal[i]
            following += r[i] * image[i]
        turn, product = where(wanted, following / product, 0.0), following
        for i in range(n):
            p[i] = image[i] + turn * p[i]


@_inner
def _diagonals(P: Grid, w: Row, x: Row, s: Row, x2: Row, n: int) -> tuple[Lanes, Lanes]:
    """Those of the positive part, the negative part and the square of the former; and the two parts' squared norms."""
    compact()
    above = below = zero = spread(0.0)
    for i in range(n):
        x[i] = s[i] = x2[i] = zero
    for a in range(n):
        vector, positive, negative = P[a], larger(w[a], 0.0), larger(-w[a], 0.0)
        above, below = above + positive * positive, below + negative * negative
        for i in range(n):
            square = vector[i] * vector[i]
            x[i] += positive * square
            s[i] += negative * square
            x2[i] += positive * positive * square
    return above, below


@_inner
def _iterate(
    grids: Grids, b: Row, w: Row, size: Row, fixed: bool, tol: float, polished: float, max_steps: int, n: int
) -> tuple[Lanes, int]:
    """Find the y for which the positive part of T + diag(y) has the diagonal b; y stays zero unless that is `fixed`.

    Leaves its decomposition in P, w, V and `size`. Returns each lane's count of steps, and the rows of V in use.
    """
    compact()
    T, B, P, V, _, _, rows = grids
    y, r, h, base, direction, x, s, x2 = rows[3], rows[4], rows[5], rows[6], rows[7], rows[8], rows[9], rows[10]
    square = trace = taken = slope = zero = spread(0.0)
    for i in range(n):
        y[i] = base[i] = direction[i] = zero
        trace, square = trace + b[i], square + b[i] * b[i]
        for j in range(i):
            square += 2.0 * T[i, j] * T[i, j]
    norm = reach = sqrt(square)
    negligible = larger(spread(EPS), 1e-3 * (tol if tol < 1e-6 else 1e-6) * fixed) * norm / n
    theta, length, going, k = spread(np.inf), spread(1.0), zero <= 0.0, n
    for step in range(max_steps):
        taken += where(going, 1.0, 0.0)
        for i in range(n):
            for j in range(i):
                B[i, j] = T[i, j]
            B[i, i] = b[i] + y[i]
        _tridiagonalise(B, P, w, r, h, n)
        _diagonalise(P, w, r, negligible, n)
        shift = _matching_trace(w, trace, n) if fixed else zero
        k = _negative_part(P, w, V, size, n)
        if not fixed:
            break
        value, distance = _diagonals(P, w, x, s, x2, n)
        value *= 0.5
        gap = residual = ahead = longest = zero
        for i in range(n):
            r[i], at = b[i] - x[i], y[i] + shift
            error = r[i] / b[i]
            gap, residual = gap + error * error * (x2[i] + x[i] * s[i]), residual + error * error
            value, distance = value - b[i] * at, distance + at * (at + 2.0 * s[i])
            ahead, longest = ahead + r[i] * direction[i], larger(longest, abs(direction[i]))
        # The gap to expect once rows are rescaled to the right diagonal, and the error of that, over what is allowed.
        residual, allowed = sqrt(residual / n), tol * norm
        excess = larger(sqrt(gap / (allowed * (2.0 * sqrt(abs(distance)) + 0.25 * allowed))), residual / polished)
        going = going & (excess > 1.0)
        if step == max_steps - 1 or not any_lane(going):
            break
        # Where the dual objective has risen, go back to where its slope should vanish, and trust the next step less.
        forward = going & (value <= theta + negligible * norm)
        reach = where(forward & (length < 1.0), 2.0 * length * longest, where(forward, 2.0 * reach, reach))
        shorter = where(ahead < -0.5 * slope, larger(slope / (slope - ahead), 0.1), 0.6)
        theta, length = where(forward, value, theta), where(forward, 1.0, shorter * length)
        reduction = larger(0.25 / excess, where(residual < 0.2, 0.25 * residual, 0.05))
        _newton_direction(grids, w, size, r, h, residual, reduction, forward, k, n)
        longest, slope = zero, where(forward, 0.0, slope)
        for i in range(n):
            longest = larger(longest, abs(h[i]))
        for i in range(n):
            base[i] = where(forward, y[i] + shift, base[i])
            direction[i] = where(forward, reach / larger(longest, reach) * h[i], direction[i])
            slope += where(forward, direction[i] * (b[i] - x[i]), 0.0)
            y[i] = where(going, base[i] + length * direction[i], y[i])
    return taken, k


@_inner
def _gram(C: Grid, vectors: Grid, values: Row, scale: Row, F: Grid, k: int, n: int) -> Lanes:
    """The lower triangle of F F', where F holds the scaled vectors of positive values; and its norm.

    As a product of factors it is semidefinite, however inexact the vectors are. C may be `vectors`.
    """
    compact()
    square = spread(0.0)
    for a in range(k):
        root = sqrt(larger(values[a], 0.0))
        for i in range(n):
            F[i, a] = root * vectors[a, i] * scale[i]
    _multiply(C, F, F, n, n, k, np.bool_(True))
    for i in range(n):
        square += C[i, i] * C[i, i]
        for j in range(i):
            square += 2.0 * C[i, j] * C[i, j]
    return sqrt(square)


@compiled(error_model="numpy", _nrt=False)
def solve(
    A: Array, members: Array, weights: Array, held: Array, floor: float, share: float, least_share: float, tol: float,
    polished: float, max_steps: int, X: Array, dual: Array, steps: Array, workspace: int,
) -> None:  # fmt: skip
    """Propose X and its dual for these members of A, and count the decompositions in `steps`.

    `weights` has a row for each matrix, and so has `held`, the diagonal to keep, unless it is empty. X clears `floor`
    by `share` of its norm, and by `least_share` of its own diagonal. `polished` is the relative error of the diagonal
    at which the iteration may end, if the gap is then within `tol`.
    """
    compact()
    n, fixed = A.shape[1], held.shape[0] > 0
    stride = n | 1  # so that a column does not fall into one set of the cache
    T, B, P = grid_at(workspace, 0, stride), grid_at(workspace, n, stride), grid_at(workspace, 2 * n, stride)
    V, G = grid_at(workspace, 3 * n, stride), grid_at(workspace, 4 * n, stride)
    omega, rows = grid_at(workspace, 5 * n, stride), grid_at(workspace, 6 * n, stride)
    scale, inverse, b, w, size = rows[11], rows[12], rows[13], rows[14], rows[15]
    for start in range(0, len(members), WIDTH):
        count = WIDTH if start + WIDTH < len(members) else len(members) - start
        for lane in range(WIDTH):
            m = members[start + (lane if lane < count else 0)]
            for i in range(n):
                weight = weights[m, i]
                put(scale, i, lane, weight)
                put(b, i, lane, ((held[m, i] if fixed else A[m, i, i]) - floor) * weight * weight)
                for j in range(i):
                    put(T[i], j, lane, A[m, i, j] * weight * weights[m, j])
        taken, k = _iterate((T, B, P, V, G, omega, rows), b, w, size, fixed, tol, polished, max_steps, n)
        for i in range(n):
            inverse[i] = 1.0 / scale[i]
        norm = _gram(P, P, w, inverse, B, n, n)
        _gram(G, V, size, scale, B, k, n)
        for i in range(n):
            margin = larger(share * norm, least_share * (P[i, i] + floor))
            w[i] = stretch = sqrt((b[i] * inverse[i] * inverse[i] - margin) / P[i, i]) if fixed else spread(1.0)
            P[i, i] += margin + floor
            for j in range(i):
                P[j, i] = P[i, j] = P[i, j] * stretch * w[j]
                G[j, i] = G[i, j]
        for lane in range(count):
            m = members[start + lane]
            steps[m] = lane_of(taken, lane)
            for i in range(n):
                for j in range(n):
                    X[m, i, j], dual[m, i, j] = get(P[i], j, lane), get(G[i], j, lane)
                if fixed:
                    X[m, i, i] = held[m, i]
