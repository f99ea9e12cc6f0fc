"""The arithmetic of a budget: what it buys, and in which rounds."""

import math
import numbers
from bisect import bisect_right
from dataclasses import dataclass, replace

from gramsmith._errors import InputError

STRATEGIES = ("auto", "landmarks", "pivoted_cholesky", "entries", "adaptive")
SCALES = ("auto", "linear", "log")
# Scattered pairs that check the result, as a share of the landmarks' columns. Pivots have no other estimate.
_VALIDATION_SHARE = {"landmarks": 0.02, "pivoted_cholesky": 0.05}
_RESERVE = 0.05  # of the calls, for repeating batches that raise; a batch is about a fiftieth of a run at most
_FIRST_ROUND = 8  # landmarks, or pairs for each object; fewer give no estimate worth stopping on
_ROUND_GROWTH = 1.3
_PROBE = 300  # pairs: their median is within a few percent, and a helpful proxy shows on them
_NEIGHBOUR_PAIRS = 48  # for each object, which with the others' gives it a hundred candidates
_SOME_LANDMARKS = 10  # the fewest worth recommending


def all_pairs(n: int) -> int:
    return n * (n + 1) // 2


def reserve_of(calls: int) -> int:
    return math.ceil(_RESERVE * calls)


def calls_allowed(budget: object, n: int) -> int:
    """A float is a share of all pairs, and an integer a number of calls."""
    if isinstance(budget, numbers.Real) and not isinstance(budget, bool):
        if isinstance(budget, numbers.Integral):
            if int(budget) > 0:
                return int(budget)
        elif 0 < float(budget) <= 1:
            return math.floor(float(budget) * all_pairs(n))
    raise InputError(
        f"budget must be a share of all pairs (a float above 0, up to 1.0) or a number of kernel calls (a positive "
        f"int), not {budget!r}."
    )


@dataclass(frozen=True)
class Plan:
    """The request, for `n` distinct objects."""

    n: int
    calls: int
    strategy: str
    scale: str
    max_landmarks: int | None
    target_error: float | None
    normalize: bool
    seed: int
    is_dense: bool
    distances: str | None = None  # how they become a kernel, if the function gives them
    gamma: float | None = None
    probe: int = 0  # uniform pairs that are bought first, to scale distances or to try a proxy

    @property
    def n_pairs(self) -> int:
        """What the budget buys off the diagonal."""
        return min(self.calls, all_pairs(self.n)) - self.n

    @property
    def with_probe(self) -> "Plan":
        return replace(self, probe=min(_PROBE, -(-self.n_pairs // 4)))

    @property
    def for_neighbours(self) -> int:
        """The calls that a thin, adaptive run does not spend on landmarks."""
        return min(self.n_pairs // 2, _NEIGHBOUR_PAIRS * self.n)

    @property
    def for_landmarks_alone(self) -> "Plan":
        return replace(self, calls=min(self.calls, all_pairs(self.n)) - self.for_neighbours)

    @property
    def covers_all_pairs(self) -> bool:
        return self.calls >= all_pairs(self.n) and (self.max_landmarks is None or self.max_landmarks >= self.n - 1)

    @property
    def with_reserve(self) -> "Plan":
        """The plan that holds calls back for repeating batches, as far as that leaves its strategy something to buy."""
        least = self.cost(1, "pivoted_cholesky") if self.strategy != "entries" else self.n + max(1, self.probe)
        return replace(self, calls=max(self.calls - reserve_of(self.calls), min(least, self.calls)))

    def validation_pairs(self, landmarks: int, strategy: str) -> int:
        """It depends on the landmarks alone and grows with them, so a larger budget keeps every pair of a smaller."""
        return min(max(math.ceil(_VALIDATION_SHARE[strategy] * landmarks * self.n), self.probe), all_pairs(self.n - 1))

    def cost(self, landmarks: int, strategy: str) -> int:
        """The most calls that so many landmarks take, diagonal and validation included."""
        outside = all_pairs(self.n - landmarks - 1)
        return all_pairs(self.n) - outside + min(self.validation_pairs(landmarks, strategy), outside)

    def landmarks(self, strategy: str) -> int:
        """The most that the budget buys."""
        counts = range(1, min(self.n - 1, self.max_landmarks or self.n) + 1)
        return bisect_right(counts, self.calls, key=lambda count: self.cost(count, strategy))

    def rounds(self, most: int, unit: int = 1) -> list[int]:
        """How many landmarks or pairs to have after each round. Only a target gives a reason to stop on the way."""
        sizes, size = [], _FIRST_ROUND
        while self.target_error is not None and size * unit < most:
            sizes.append(size * unit)
            size = math.ceil(size * _ROUND_GROWTH)
        return [*sizes, most]

    def require_enough(self, budget: object) -> None:
        if self.strategy in _VALIDATION_SHARE:
            least, bought = self.cost(1, self.strategy), "the diagonal and one landmark"
        else:
            least, bought = self.n + 1, "the diagonal and one other pair"
        if self.calls < (least := min(least, all_pairs(self.n))):
            remedy = f"budget=1.0 evaluates all {all_pairs(self.n):,} pairs"
            if (some := self.cost(_SOME_LANDMARKS, "landmarks")) < all_pairs(self.n) and self.n > _SOME_LANDMARKS:
                remedy = f"{some:,} calls buy {_SOME_LANDMARKS} landmarks, and {remedy}"
            raise InputError(
                f"budget={budget!r} allows {self.calls:,} kernel calls, and with {self.n:,} distinct items {bought} "
                f"take {least:,}. Raise the budget: {remedy}."
            )
