"""The fast path: a plain problem, a batch of members at a time, on all cores.

It only ever agrees with the general solver and the verifier. Whatever is odd, or near the edge of one of their rules,
it leaves to them. Importing this module imports the compiler.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numba
import numpy as np

from gramsmith._inputs.symmetry import settled
from gramsmith._inputs.tables import ROUND_OFF
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.definition import round_off
from gramsmith._repair.problem.margin import CHOLESKY_MARGIN, FOR_SCIPY, HEADROOM, MOST_OF_A_VARIANCE
from gramsmith._repair.solvers.base import POLISH_UP_TO
from gramsmith._repair.stacks import checks, newton
from gramsmith._repair.stacks.lanes import WIDTH
from gramsmith._repair.stacks.members import Stack
from gramsmith._repair.stacks.request import Request
from gramsmith._types import Array

T = TypeVar("T")

_BATCH_ENTRIES = 2**17  # enough work to hide the interpreter, in arrays that stay in cache
_LEAST_ENTRIES = 2**13  # less is not worth a thread
_MAX_STEPS = 25
_MODERATE = 1e30  # entries and weights within this factor of 1 have fourth powers in range
_TINY = 1e-300  # lets the zero rows of a dual pass
_SURE = 1e-3  # of the allowed gap: sums in another order may fall on the other side of a nearer call


class Survey(NamedTuple):
    norm: Array
    least: Array  # of the diagonal
    largest: Array
    skew: Array

    @classmethod
    def of(cls, M: Array) -> "Survey":
        checks.survey(M, found := np.empty((4, len(M))))
        return cls(*found)

    def is_sound(self) -> Array:
        return np.asarray((self.norm < _MODERATE**3) & (self.skew == 0))


class Findings(NamedTuple):
    """For each member of a batch. One that is neither `near` nor `far` has not been judged."""

    near: Array  # the certificate holds, and closes the gap
    far: Array  # it holds, and does not
    distance: Array
    lower_bound: Array
    of_X: Survey


def over_batches(stack: Stack, request: Request, work: Callable[["Batch"], T]) -> Iterator[tuple[slice, T]]:
    """What `work` returns for each batch, in order."""
    (m, n, _), cores = stack.values.shape, numba.config.NUMBA_NUM_THREADS
    entries = min(_BATCH_ENTRIES, max(_LEAST_ENTRIES, stack.values.size // cores))
    size = WIDTH * -(-entries // (WIDTH * n * n))
    parts = [slice(start, min(start + size, m)) for start in range(0, m, size)]

    def run(part: slice) -> tuple[slice, T]:
        with np.errstate(all="ignore"):  # odd members get odd figures, and are then passed on
            return part, work(Batch(stack, request, part))

    if min(cores, len(parts)) == 1:
        yield from map(run, parts)
        return
    with ThreadPoolExecutor(cores) as pool:
        yield from pool.map(run, parts)  # which cancels the rest on Ctrl-C


class Batch:
    """Consecutive members. Making it settles, in the stack itself, the two sides of those that it takes."""

    def __init__(self, stack: Stack, request: Request, part: slice) -> None:
        self.part, self.A, self._settings = part, stack.values[part], request.settings
        (m, n, _), settings = self.A.shape, request.settings
        self._closed = settings["min_eigenvalue"] is not None
        self._floor, self._tol = float(settings["min_eigenvalue"] or 0), float(settings["tol"])
        self._noise = round_off(n)
        self._workspace = np.empty(((newton.GRIDS * n + newton.ROWS) * (n | 1) + 1) * WIDTH)
        self._address = -(-self._workspace.ctypes.data // (8 * WIDTH)) * 8 * WIDTH  # on the boundary of a register

        found, rule = Survey.of(self.A), settings["symmetrize"]
        self.taken = (found.norm < _MODERATE) & (found.norm > 1 / _MODERATE)
        if rule is None:
            self.taken &= found.skew <= ROUND_OFF[stack.float_bytes] / 2 * np.maximum(found.least, 0)
        if len(uneven := np.flatnonzero(self.taken & (found.skew > 0))):
            own = self.A[uneven]
            self.A[uneven] = settled(own, own.transpose(0, 2, 1).copy(), ~np.tri(n, dtype=bool), rule)
        self.least, self.largest = found.least, found.largest

        diagonal = self.A.diagonal(axis1=1, axis2=2)
        self._weights = np.ones((m, n))
        if "weights" in request.arrays or settings["standardize"]:
            self._weights *= request.arrays.get("weights", 1.0)
            self._weights /= np.sqrt(diagonal) if settings["standardize"] else 1.0
            self.taken &= (np.maximum(self._weights, 1 / self._weights) < _MODERATE**0.5).all(axis=1)
        kept = diagonal.copy() if settings["keep_diagonal"] else np.empty((0, n))
        self._held = np.ones((m, n)) if settings["unit_diagonal"] else kept

    def _definite(self, M: Array, among: Array, shift: Array | float, share: float) -> Array:
        passed = np.zeros(len(M), bool)
        checks.factorise(M, np.flatnonzero(among), np.full(len(M), shift), share, passed, self._address)
        return passed

    def _findings(self, X: Array, dual: Array) -> Findings:
        of_X, of_dual = Survey.of(X), Survey.of(dual)
        checks.measure(
            self.A, X, dual, self._weights, self._held, self._floor, self._noise, got := np.empty((3, len(X)))
        )
        distance, bound, allowed = got[0], np.sqrt(2 * np.maximum(got[2], 0)), self._tol * got[1]
        holds = self.taken & of_X.is_sound() & of_dual.is_sound()
        is_zero = (of_dual.least == 0) & (of_dual.largest == 0)  # `measure` has looked at the other entries
        holds &= is_zero | self._definite(dual, holds & ~is_zero, _TINY, self._noise / 2)
        excess, doubt = distance - bound - allowed, _SURE * allowed + 64 * EPS * got[1]
        return Findings(holds & (excess < -doubt), holds & (excess > doubt), distance, bound, of_X)

    def _is_valid(self, X: Array, among: Array) -> Array:
        return self._definite(X, among, -self._floor, self._noise / 2)

    def repair(self, X: Array, dual: Array, steps: Array) -> tuple[Array, Array, Findings]:
        """Fill in a part of the result. Returns which members are finished, which singular, and their figures."""
        X[...] = self.A
        if len(self._held):
            np.einsum("mii->mi", X)[...] = self._held
        if self._closed:
            may_stay = self._definite(X, self.taken, -self._floor, 2 * self._noise)
        else:
            top = 1.0 if self._settings["unit_diagonal"] else self.largest
            may_stay = self._definite(X, self.taken, -FOR_SCIPY * top, self._noise)
        newton.solve(
            self.A, np.flatnonzero(self.taken & ~may_stay), self._weights, self._held, self._floor,
            0.0 if self._closed else HEADROOM * FOR_SCIPY, CHOLESKY_MARGIN * self._noise, self._tol,
            self._tol if X.shape[1] <= POLISH_UP_TO else np.inf,
            int(min(_MAX_STEPS, self._settings["max_iter"] or _MAX_STEPS)), X, dual, steps, self._address,
        )  # fmt: skip
        found = self._findings(X, dual)
        if self._closed:
            done = self._is_valid(X, found.near)
            return done, done & ~self._definite(X, done, 0.0, -self._noise / 2), found
        margin = FOR_SCIPY * found.of_X.norm
        is_slight = may_stay | (HEADROOM * margin < MOST_OF_A_VARIANCE * found.of_X.least)
        return self._definite(X, found.near & is_slight, -margin, -self._noise), np.zeros(len(X), bool), found

    def verify(self, X: Array, dual: Array) -> tuple[Array, Array, Findings]:
        """Which members are judged, which valid, and their figures."""
        found = self._findings(X, dual)
        valid = self._is_valid(X, found.near | found.far)
        others = (found.near | found.far) & ~valid
        invalid = others & ~self._definite(X, others, _TINY - self._floor, 2 * self._noise)
        return valid | invalid, valid, found
