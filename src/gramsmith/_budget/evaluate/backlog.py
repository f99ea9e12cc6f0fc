"""The pairs of one request that still lack a value, handed out in batches that no other run is evaluating."""

import time
from collections.abc import Callable

import numpy as np

from gramsmith._budget.evaluate.cache import PairCache
from gramsmith._budget.evaluate.workers import Batch
from gramsmith._types import Array

_LOOK_AHEAD, _FURTHEST_LOOK = 2, 2**17  # the growth of a search that finds no work, and its most pairs
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.2
_PAUSE_IN_SEARCHES = 3  # so that waiting leaves the processor to the runs that are awaited


class Backlog:
    """`ids` gives the cache's, of both items of some pairs. `found` takes positions and values that others bought."""

    def __init__(
        self, count: int, cache: PairCache | None, ids: Callable[[Array], tuple[Array, Array]],
        found: Callable[[Array, Array], None],
    ) -> None:  # fmt: skip
        self._cache, self._ids, self._found = cache, ids, found
        self._unseen = np.arange(count)
        self._awaited: list[Array] = []
        self._pause, self._search_seconds = _SHORTEST_PAUSE, 0.0

    def __len__(self) -> int:
        """Without those that are awaited."""
        return len(self._unseen)

    def take(self, size: int) -> Batch | None:
        """Up to `size` pairs, or None if other runs have all the rest."""
        if self._cache is None:
            taken, self._unseen = self._unseen[:size], self._unseen[size:]
            return Batch(taken)
        width, start = size, time.thread_time()
        while len(self._unseen):
            width = max(size, min(_LOOK_AHEAD * width, _FURTHEST_LOOK))
            seen = self._unseen[:width]
            values, is_awaited, taken, claim = self._cache.claim(*self._ids(seen), size)
            if (is_found := ~np.isnan(values)).any():
                self._found(seen[is_found], values[is_found])
            if is_awaited.any():
                self._awaited.append(seen[is_awaited])
            is_left = ~is_found & ~is_awaited
            is_left[taken] = False
            taken, left = seen[taken], seen[is_left]
            self._unseen = self._unseen[len(seen) - len(left) :]
            self._unseen[: len(left)] = left
            if len(taken):
                self._pause = _SHORTEST_PAUSE
                return Batch(taken, claim)
        self._search_seconds = time.thread_time() - start
        return None

    def wait_for_others(self) -> bool:
        """Once this run has nothing in hand. False if no pair is awaited; else they are offered again after a pause."""
        if self._cache is not None:
            self._cache.release()  # of batches that were repeated in parts, so that no two runs wait for each other
        if not self._awaited:
            return False
        time.sleep(max(self._pause, _PAUSE_IN_SEARCHES * self._search_seconds))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._unseen, self._awaited = np.concatenate(self._awaited), []
        return True
