"""The nearest semidefinite matrix with a band's pattern and diagonal, by L-BFGS on a thin factor of the dual.

With S = V V', the dual minimises 1/2 ||mask o S||^2 + <A, S>, and then X = A + mask o S. Any V gives a lower bound. Its
X is made definite by shrinking each stretch of rows as little as block Cholesky needs.
"""

import numpy as np
from numpy.typing import DTypeLike
from scipy.ndimage import uniform_filter1d

from gramsmith._memory import available_memory
from gramsmith._numerics import banded, linalg
from gramsmith._numerics.lbfgs import minimise
from gramsmith._repair.problem.control import Control
from gramsmith._repair.sparse.bands import Band
from gramsmith._types import Array

LEAST_BLOCK = 32  # rows; smaller products are all overhead
_MEMORY, _COPIES = 3, 15  # pairs that L-BFGS keeps, and the copies of V that are then alive
_MAX_STEPS, _CHECK_EVERY, _PATIENCE = 20_000, 25, 8  # the gap must fall by a third in at least so many checks
_AVERAGING = 0.2  # X is made from a running mean of V, because its least eigenvalue jumps from step to step
_PRECONDITIONER_SHIFT = 4  # times the least shift that makes A definite
_WINDOWS = 6  # in which negative eigenvalues are counted, to choose the columns of V
_RAISE, _STRETCH = 1.5, 3  # a block that fails has so many before it shrunk by that much more


def bytes_needed(n: float | Array, width: float | Array) -> float:
    """For the band itself, and the fewest columns that are worth having."""
    t = np.minimum(np.maximum(width, LEAST_BLOCK), n)
    return float(np.max(n * (44.0 * t + 4 * _COPIES * LEAST_BLOCK), initial=0))


class BandRepair:
    """After `solve`, `values` replace the band's and `factor` is V. `margin` is on the correlation scale."""

    def __init__(self, band: Band, margin: float, control: Control) -> None:
        self._band, self._margin, self._control = band, margin, control
        self._unit, n = float(band.diagonal.max()), len(band.objects)
        self._t = t = min(max(band.width, LEAST_BLOCK), n)
        self._shape = (-(-n // t), 2 * t, t)
        self._places = (band.j // t * np.int64(t) + band.i) * t + band.j % t  # in the flat strips
        self._diagonal = np.ones((self._shape[0] + 1) * t)
        self._diagonal[:n] = band.diagonal / self._unit
        # A row's curvature in the dual comes from its neighbours' sizes as much as from its own.
        self._nearby = self._diagonal.copy()
        self._nearby[:n] = np.maximum(self._diagonal[:n], uniform_filter1d(self._diagonal[:n], 2 * band.width + 1))
        self._off = 2 * (linalg.norm(band.values) / self._unit) ** 2
        self._allowed = 0.95 * control.tol * np.sqrt(self._off + linalg.norm(self._diagonal[:n]) ** 2)
        self._shift = self._least_shift()
        self._raised = np.full(self._shape[0], self._shift / 10)
        self.values, self.factor = band.values / (1 + self._shift), np.zeros((n, 0))
        self._distance, self._bound = np.sqrt(self._off) * self._shift / (1 + self._shift), 0.0

    @property
    def _is_done(self) -> bool:
        return self._distance - self._bound <= self._allowed or self._control.limit_reached is not None

    def _least_shift(self) -> float:
        """Of the diagonal, relatively, that leaves the margin; to within a half."""
        packed = self._band.diagonals()
        low, high = self._margin, 2 * self._margin + 2 * self._band.width * np.abs(packed[:, 1:]).max()
        while high > 1.5 * low:
            middle = np.sqrt(low * high)
            low, high = (low, middle) if banded.is_definite(packed, middle - self._margin) else (middle, high)
        return float(high)

    def _strips(self, values: Array | bool, diagonal: Array | bool, dtype: DTypeLike) -> Array:
        strips, t = np.zeros(self._shape, dtype), self._t
        strips.ravel()[self._places] = values
        for strip in strips:
            linalg.mirror_lower(strip[:t])
        strips[:, np.arange(t), np.arange(t)] = diagonal
        return strips

    def solve(self) -> None:
        """Begin in single precision. A stall is met with more columns, and then with double precision."""
        if self._is_done:
            return
        (m, _, t), band, rng = self._shape, self._band, np.random.default_rng(0)
        n, mask, values = len(band.objects), self._strips(True, False, bool), band.values / self._unit
        A = self._strips(values, self._diagonal[:-t].reshape(m, t), np.float32)
        # No more than width + 1 columns are needed in theory, but so few leave spurious minima.
        room = available_memory() // (8 * _COPIES * n) if n * t > 2**20 else n
        most = min(2 * band.width + 8, n, max(room, LEAST_BLOCK))
        V, columns = np.zeros((len(self._diagonal), 0), np.float32), min(self._columns(A), most)
        while True:
            fresh = rng.standard_normal((len(V), columns - V.shape[1]), np.float32)
            fresh *= np.sqrt(self._raised.max() * self._diagonal / columns)[:, None]
            fresh[n:] = 0
            V = np.hstack([V, fresh], dtype=A.dtype)
            del fresh
            V = self._descend(A, mask, V)
            if self._is_done or A.dtype == np.float64:
                break
            if columns == most:
                A = self._strips(values, self._diagonal[:-t].reshape(m, t), np.float64)
            columns = min(2 * columns, most)

    def _columns(self, A: Array) -> int:
        m, _, t = A.shape
        most_negative = 0
        for i in np.unique(np.linspace(0, max(m - 2, 0), _WINDOWS).astype(int)):
            window = A[i, :t] if m == 1 else np.hstack([A[i], np.vstack([A[i, t:].T, A[i + 1, :t]])])
            most_negative = max(most_negative, int(np.sum(linalg.eigvalsh(window) < 0)))
        return min(4 * most_negative + LEAST_BLOCK, 3 * self._band.width // 2 + 8)

    def _descend(self, A: Array, mask: Array, V: Array) -> Array:
        """Until the gap closes or stops falling."""
        latest, mean, X, steps, gaps = V, V.copy(), np.empty_like(A), 0, []

        def objective(V: Array) -> tuple[float, Array]:
            nonlocal latest
            latest, (product, squares) = V, banded.masked_update(A, mask, V)
            dual = np.einsum("ij,ij->i", product, V).sum(dtype=np.float64) - squares / 2
            return (self._off / 2 + float(dual)) / 2, product  # halved, so that the product is its gradient

        def check(value: float) -> None:
            if (bound := np.sqrt(max(self._off - 4 * value, 0.0))) > self._bound:
                self._bound, self.factor = bound, latest[: len(self._band.objects)]
            banded.masked_update(A, mask, mean, X)
            values = self._shrunk(X)
            if (distance := np.sqrt(2) * linalg.norm(values - self._band.values) / self._unit) < self._distance:
                self._distance, self.values = distance, values
            gaps.append(self._distance - self._bound + max(4 * value - self._off, 0) / self._distance)

        def proceed(value: float, _: float) -> bool:
            nonlocal steps
            steps += 1
            mean[...] += _AVERAGING * (latest - mean)
            if self._control.step("L-BFGS", gaps[-1] / self._allowed * self._control.tol if gaps else np.nan):
                if steps % _CHECK_EVERY:
                    return True
                check(value)
                wait = max(4 * _PATIENCE, 2 * len(gaps) // 3) if A.dtype == np.float64 else _PATIENCE
                return not self._is_done and (len(gaps) <= wait or gaps[-1] < gaps[-1 - wait] / 1.5)
            return False

        V, _, _ = minimise(
            objective, V, banded.StripSolver(A, _PRECONDITIONER_SHIFT * self._shift * self._nearby),
            max_steps=_MAX_STEPS, memory=_MEMORY, backtracks=(20, 0.3), round_off=float(np.finfo(A.dtype).eps) / 8,
            rescale_every=5, proceed=proceed,
        )  # fmt: skip
        if self._distance - self._bound > self._allowed:
            mean[...] = V
            check(objective(V)[0])
        return V

    def _shrunk(self, X: Array) -> Array:
        """The band's entries in X, after the diagonal has been raised until X is definite, and then scaled back."""
        (m, _, t), band = self._shape, self._band
        raised, taken, i = np.maximum(self._raised / 4, self._margin), {0: np.zeros((t, t))}, 0
        for used in range(1000 * m):  # only a NaN could use them up
            strip = X[i].astype(np.float64)
            rows = slice(i * t, (i + 1) * t)
            linalg.diagonal_of(strip[:t])[...] = (
                self._diagonal[rows] * (1 - self._margin) + raised[i] * self._nearby[rows]
            )
            if (step := banded.eliminated(strip, taken[i])) is None:
                # The fault may lie in any of the last blocks, so those that were raised least go first.
                first, reach = max(i - _STRETCH, min(taken)), max(i - 3 * _STRETCH, min(taken))
                while first > reach and raised[first - 1] < raised[first : i + 1].min() / 2:
                    first -= 1
                raised[first : i + 2] = np.maximum(raised[first : i + 2], _RAISE * raised[first : i + 1].min())
                i = first
            elif (i := i + 1) < m:
                taken[i] = linalg.gram(step[1].T)
                taken.pop(i - 6 * _STRETCH, None)
            else:
                self._raised = raised if used >= m else raised / 16  # no block failed, so less may do
                kept = np.sqrt(self._unit / (1 + np.repeat(raised, t) * (self._nearby / self._diagonal)[:-t]))
                return np.asarray(X.ravel()[self._places] * kept[band.i] * kept[band.j])
        return self.values

    def dual_factor(self) -> Array:
        """V in the band's units."""
        return np.asarray(self.factor * np.float64(np.sqrt(self._unit)) if self._unit != 1 else self.factor)
