"""The arithmetic of the verifier, for many matrices at once. It shares nothing with the solver."""

import numpy as np

from gramsmith._numerics.compiled import compiled
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.stacks.lanes import WIDTH, compact, grid_at, lane_of, put, spread, sqrt, where
from gramsmith._types import Array

_SQUARABLE = 1e-200  # below it a row of a dual may have lost its diagonal to underflow


@compiled(error_model="numpy", _nrt=False)
def survey(M: Array, found: Array) -> None:
    """Fill `found` with each matrix's norm, its least and largest diagonal entry, and the largest gap between sides."""
    compact()
    for m in range(M.shape[0]):
        square, least, largest, skew = 0.0, np.inf, -np.inf, 0.0
        for i in range(M.shape[1]):
            entry = M[m, i, i]
            row = entry * entry
            least, largest = entry if entry < least else least, entry if entry > largest else largest
            for j in range(i):
                entry, mirror = M[m, i, j], M[m, j, i]
                row += entry * entry + mirror * mirror
                skew = abs(entry - mirror) if abs(entry - mirror) > skew else skew
            square += row
        found[0, m], found[1, m], found[2, m], found[3, m] = np.sqrt(square), least, largest, skew


@compiled(error_model="numpy", _nrt=False)
def measure(
    A: Array, X: Array, dual: Array, weights: Array, held: Array, floor: float, round_off: float, found: Array
) -> None:
    """Fill `found` with each distance, the larger weighted norm of A and X, and `certificate.dual_value`.

    The distance is NaN if X lacks the diagonal `held`, and the value if the dual has faded. All are taken as symmetric.
    """
    compact()
    fixed = held.shape[0] > 0
    for m in range(A.shape[0]):
        distance = of_A = of_X = value = size = tolerated = 0.0
        for i in range(A.shape[1]):
            faded = not dual[m, i, i] > _SQUARABLE
            for j in range(i + 1):
                w, a, x, g = weights[m, i] * weights[m, j], A[m, i, j], X[m, i, j], dual[m, i, j]
                count, best = 2.0, a + g / (w * w)
                if i == j:
                    count, best = 1.0, held[m, i] if fixed else best
                    distance += np.nan if fixed and x != best else 0.0
                    value += floor * g
                    tolerated += abs(g) * (abs(best) if abs(best) > floor else floor)
                if g != 0 and (faded or not dual[m, j, j] > _SQUARABLE):
                    value = np.nan
                change, step, a, x = w * (x - a), w * (best - a), w * a, w * x
                distance, of_A, of_X = distance + count * change * change, of_A + count * a * a, of_X + count * x * x
                value, size = value + count * (0.5 * step * step - g * best), size + count * abs(g * best)
        found[0, m], found[1, m] = np.sqrt(distance), np.sqrt(of_A if of_A > of_X else of_X)
        found[2, m] = value - 4 * EPS * size - round_off * tolerated


@compiled(error_model="numpy", _nrt=False)
def factorise(M: Array, members: Array, shift: Array, share: float, passed: Array, workspace: int) -> None:
    """Mark the members whose Cholesky factor exists once the diagonal has risen by `shift` and this share of itself."""
    compact()
    n = M.shape[1]
    L = grid_at(workspace, 0, n | 1)
    for start in range(0, len(members), WIDTH):
        count = WIDTH if start + WIDTH < len(members) else len(members) - start
        for lane in range(WIDTH):
            m = members[start + (lane if lane < count else 0)]
            for i in range(n):
                for j in range(i):
                    put(L[i], j, lane, M[m, i, j])
                put(L[i], i, lane, M[m, i, i] + shift[m] + share * abs(M[m, i, i]))
        positive = spread(1.0)
        for i in range(n):
            row = L[i]
            pivot = row[i]
            for j in range(i):
                above, entry = L[j], row[j]
                for k in range(j):
                    entry -= row[k] * above[k]
                row[j] = entry = entry * above[j]
                pivot -= entry * entry
            positive = where(pivot > 0.0, positive, 0.0)
            row[i] = where(positive > 0.0, 1.0 / sqrt(pivot), 0.0)
        for lane in range(count):
            passed[members[start + lane]] = lane_of(positive, lane) > 0
