"""Which objects and pairs to pay for.

Each choice is a prefix of a seeded order, so a larger budget extends a smaller one. A cache also remembers what was
chosen and puts it first, so that adding items does not abandon what has been paid for.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gramsmith._budget.evaluate.evaluator import Evaluator
from gramsmith._types import Array

_SHUFFLED_UP_TO = 3000  # objects; beyond, listing every pair costs more than drawing with repeats
_STREAMS = {"order": 0, "landmarks": 1, "pivots": 2, "pairs": 3, "rows": 4, "turns": 5}
_OF_PAIRS = ("pairs", "adaptive")


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, _STREAMS[purpose]])


def distinct(values: Array) -> Array:
    """The first occurrence of each value, in order."""
    return np.asarray(values[np.sort(np.unique(values, return_index=True)[1])])


def in_turns(columns: Array, is_valid: Array, head_starts: Array, order: Array) -> Array:
    """The codes of each object's first choice among its `columns`, in this `order`; then of their second, and so on."""
    ranks, places = np.nonzero(is_valid[order].T)
    turns = np.argsort(ranks - head_starts[order[places]], kind="stable")
    i = order[places[turns]].astype(np.int64)
    j = columns[i, ranks[turns]]
    return distinct(np.minimum(i, j) * len(columns) + np.maximum(i, j))


class Choices:
    """The choices of one seed. A pair (i, j), with i < j, is known by its code i n + j."""

    def __init__(self, n: int, seed: int, evaluator: Evaluator) -> None:
        self.n, self.seed, self._evaluator = n, seed, evaluator
        self._chosen: dict[str, Array] = {}

    def chosen(self, role: str) -> Array:
        """The "landmarks", "pivots", "pairs" or "adaptive" pairs chosen so far, here or by an earlier run."""
        if role not in self._chosen:
            self._chosen[role] = self._recall(role)
        return self._chosen[role]

    def add(self, role: str, new: Array) -> None:
        self._chosen[role] = np.concatenate([self.chosen(role), new])
        if self._evaluator.cache is not None and len(new):
            positions = np.stack(np.divmod(new, self.n), axis=1) if role in _OF_PAIRS else new
            self._evaluator.cache.remember(f"{role} {self.seed}", self._evaluator.ids[positions])

    def _recall(self, role: str) -> Array:
        if self._evaluator.cache is None:
            return np.zeros(0, dtype=np.int64)
        ids, recalled = self._evaluator.ids, self._evaluator.cache.recall(f"{role} {self.seed}")
        position_of = np.full(int(max(ids.max(), recalled.max(initial=0))) + 1, -1, dtype=np.int64)
        position_of[ids] = np.arange(self.n)
        positions = position_of[recalled]
        if role not in _OF_PAIRS:
            return distinct(positions[positions >= 0])
        i, j = np.sort(positions.reshape(-1, 2), axis=1).T
        return distinct((i * self.n + j)[i >= 0])

    def landmarks(self, count: int, eligible: Array) -> Array:
        """Up to `count` of the eligible objects, uniformly at random."""
        earlier = self.chosen("landmarks")
        order = distinct(np.concatenate([earlier, np.argsort(stream(self.seed, "landmarks").random(self.n))]))
        picked: Array = order[eligible[order]][:count]
        self.add("landmarks", picked[~np.isin(picked, earlier)])
        return picked

    def pairs(self, count: int) -> Array:
        """The codes of `count` pairs, uniformly at random."""
        earlier = self.chosen("pairs")
        if count > len(earlier):
            drawn = self._draw(count + 2 * len(earlier))
            # Earlier pairs stand in for as many draws among the same objects, so added objects get their full share.
            is_old = np.zeros(self.n, dtype=bool)
            is_old[np.concatenate(np.divmod(earlier, self.n))] = True
            replaced = np.flatnonzero(is_old[drawn // self.n] & is_old[drawn % self.n])[: len(earlier)]
            drawn = np.concatenate([np.delete(drawn, replaced), drawn[replaced]])
            self.add("pairs", drawn[~np.isin(drawn, earlier)][: count - len(earlier)])
        return self.chosen("pairs")[:count]

    def adaptive(
        self,
        count: int,
        is_paid: Callable[[Array], Array],
        is_used: Callable[[Array], Array],
        ranked: Callable[[Array, int], Array],
    ) -> Array:
        """Unused pairs, `count` of them not yet paid for: an earlier run's, and then `ranked(those, how many more)`."""

        def leading(codes: Array, wanted: int) -> Array:
            return codes[: np.searchsorted(np.cumsum(~is_paid(codes)), wanted) + 1]

        recalled = leading((earlier := self.chosen("adaptive"))[~is_used(earlier)], count)
        if not (wanted := count - int(np.count_nonzero(~is_paid(recalled)))):
            return recalled
        self.add("adaptive", fresh := leading(ranked(recalled, wanted), wanted))
        return np.concatenate([recalled, fresh])

    def turn_order(self, round_number: int) -> Array:
        return np.random.default_rng([self.seed, _STREAMS["turns"], round_number]).permutation(self.n)

    @cached_property
    def _shuffled_pairs(self) -> Array:
        codes = np.flatnonzero(~np.tri(self.n, dtype=bool))
        stream(self.seed, "pairs").shuffle(codes)
        return codes

    def _draw(self, count: int) -> Array:
        if self.n <= _SHUFFLED_UP_TO:
            return self._shuffled_pairs[:count]
        total = self.n * (self.n - 1) // 2
        count = min(count, total)
        draws = int(-1.02 * total * np.log1p(-count / (total + 1))) + 100  # the coupon collector's, and some to spare
        while True:
            ends = stream(self.seed, "pairs").integers(0, self.n, (draws, 2), dtype=np.int32)
            i, j = np.minimum(ends[:, 0], ends[:, 1]), np.maximum(ends[:, 0], ends[:, 1])
            codes = distinct((i.astype(np.int64) * self.n + j)[i < j])
            if len(codes) >= count:
                return codes[:count]
            draws += draws // 4
