"""Pairs in, values out: from the cache where it has them, and otherwise from the kernel, in batches."""

import math
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramsmith._budget.evaluate.backlog import Backlog
from gramsmith._budget.evaluate.cache import PairCache
from gramsmith._budget.evaluate.calls import Collected, Job, Kernel, Outcome
from gramsmith._budget.evaluate.items import Items, joined, preview
from gramsmith._budget.evaluate.launch import open_workers
from gramsmith._budget.evaluate.workers import Batch, Executor, Workers
from gramsmith._errors import InputError, warn
from gramsmith._progress import Report
from gramsmith._types import Array, PathLike

_LARGEST_BATCH = 2**16
_LARGEST_BATCH_BYTES = 2**25  # of array rows gathered for a batch kernel
_TAIL_SHRINKAGE = 8
_BATCH_GROWTH = 4  # a few quick pairs say little about the next ones
_ROOM_TO_REPEAT = 4  # batches' worth for each worker: two are in flight, and halving one repeats it twice over
_CACHE_READ = 2**20
_FAILURES_TO_JUDGE = 32  # this many, and a majority, are no accident
_FAILURES_SHOWN = 3


class Failure(NamedTuple):
    """A pair on which the kernel gave no value, by labels or else by positions."""

    first: Hashable
    second: Hashable
    reason: str


@dataclass(frozen=True)
class Source:
    """A kernel, and how and where to call it."""

    kernel: Kernel
    batch: bool = False
    cache: PathLike | None = None
    kernel_id: str | None = None
    executor: Executor | None = None
    n_jobs: int | None = None
    batch_size: int | None = None  # the most pairs in one call of a batch kernel


class Roster(NamedTuple):
    """Distinct objects, and what the cache and the user know each of them by."""

    objects: Collected
    digests: list[bytes | None]
    names: list[Hashable]

    @classmethod
    def of(cls, items: Items, digests: list[bytes | None], positions: Array) -> "Roster":
        return cls(items.objects, digests, positions.tolist() if items.labels is None else list(items.labels))

    def followed_by(self, other: "Roster") -> "Roster":
        return Roster(joined(self.objects, other.objects), self.digests + other.digests, self.names + other.names)


class Evaluator:
    """Evaluates pairs of positions. The caller asks for each pair at most once, and within its budget.

    A batch that raises is repeated in parts, to find the pairs at fault. `spare` is how many pairs may yet be repeated;
    a batch that it cannot cover is unknown as a whole. While `guards_spare`, batches are kept small enough for it.
    """

    def __init__(self, source: Source, roster: Roster, report: Report, cleanup: ExitStack) -> None:
        self.planned = 0
        self.n_evaluations = 0
        self.n_cached = 0
        self.spare: float = math.inf
        self.guards_spare = self.has_raised = False
        self.is_batched = source.batch
        self.cache: PairCache | None = None
        self.cache_holds_only_others = False
        self._source, self._roster, self._report, self._cleanup = source, roster, report, cleanup
        self._workers: Workers | None = None
        self._failed: list[tuple[int, int, str]] = []
        self._first_error: Exception | None = None
        self._largest_batch = _largest_batch(source, roster.objects)
        # A service that caps its requests also takes its time over each, however small, so they are sent full.
        self._fills_batches = source.batch and source.batch_size is not None
        self._batch_size = self._largest_batch if self._fills_batches else 1
        if source.cache is not None:
            self.cache = PairCache(source.cache, source.kernel, source.kernel_id)
            cleanup.callback(self.cache.close)
            self.ids, self.cache_holds_only_others = self.cache.register(roster.digests)

    @property
    def failures(self) -> list[Failure]:
        return [Failure(self.name(i), self.name(j), reason) for i, j, reason in sorted(self._failed)]

    def name(self, position: int) -> Hashable:
        return self._roster.names[position]

    def evaluate(self, first: Array, second: Array) -> Array:
        """The kernel's values, with NaN where it failed."""
        values = np.full(len(first), np.nan)
        if self.cache is None:
            self._compute(first, second, values)
            return values
        for start in range(0, len(first), _CACHE_READ):
            span = slice(start, start + _CACHE_READ)
            values[span] = self.cache.read(self.ids[first[span]], self.ids[second[span]])
        absent = np.isnan(values)
        computed = values[absent]
        self._advance(len(values) - len(computed), cached=True)
        if len(computed):  # damage may hide a pair that was paid for
            self.cache.audit(self.planned)
        self._compute(first[absent], second[absent], computed)
        values[absent] = computed
        return values

    def _compute(self, first: Array, second: Array, values: Array) -> None:
        if not len(first):
            return
        if self._workers is None:  # not before, so that a run that finds everything in the cache starts none
            job = Job(self._source.kernel, self._source.batch, self._roster.objects)
            self._workers = self._cleanup.enter_context(open_workers(job, self._source.executor, self._source.n_jobs))

        def found(positions: Array, theirs: Array) -> None:
            values[positions] = theirs
            self._advance(len(theirs), cached=True)

        backlog = Backlog(len(first), self.cache, lambda at: (self.ids[first[at]], self.ids[second[at]]), found)
        workers, end = self._workers, self.n_evaluations + len(first)
        again: list[Batch] = []
        while backlog or again or workers.is_busy or backlog.wait_for_others():
            while (again or backlog) and workers.has_room:
                if (
                    batch := again.pop() if again else backlog.take(self._next_size(len(backlog), workers))
                ) is not None:
                    workers.submit(batch, first[batch.positions], second[batch.positions])
            workers.expect(max(self.planned, end) - self.n_evaluations)
            for batch, outcome in workers.collect():
                self.has_raised |= outcome.raised
                if outcome.raised and (parts := self._parts_to_repeat(batch, end - self.n_evaluations - len(backlog))):
                    again += parts
                    continue
                values[batch.positions] = outcome.values
                self._record(first[batch.positions], second[batch.positions], outcome, batch.claim)
                self._resize(workers, outcome)
            if len(self._failed) >= _FAILURES_TO_JUDGE:
                self.require_mostly_values()

    def _next_size(self, n_left: int, workers: Workers) -> int:
        # Batches shrink towards the end, so that the workers finish together.
        share = max(n_left // (2 * workers.count - 1), self._batch_size // _TAIL_SHRINKAGE, 1)
        return int(min(self._batch_size, share, self._repeatable_size(workers)))

    def _repeatable_size(self, workers: Workers) -> float:
        if not (self.guards_spare or self.has_raised):
            return math.inf
        # The more pairs have failed, the more will, and the spare calls must last for those too.
        return max(1.0, self.spare / (_ROOM_TO_REPEAT * workers.count * (1 + len(self._failed))))

    def _parts_to_repeat(self, batch: Batch, n_open: int) -> list[Batch]:
        """Halves, if the spare calls could then still try each of the `n_open` unsettled pairs alone; else pairs."""
        size = len(batch.positions)
        if size == 1 or size > self.spare:
            return []
        self.spare -= size
        step = (size + 1) // 2 if n_open <= self.spare else 1
        return [Batch(batch.positions[start : start + step]) for start in range(0, size, step)]

    def _record(self, first: Array, second: Array, outcome: Outcome, claim: int | None) -> None:
        if self.cache is not None:
            self.cache.write(self.ids[first], self.ids[second], outcome.values, claim, outcome.seconds)
        self._failed += [(int(first[k]), int(second[k]), reason) for k, reason in outcome.reasons.items()]
        self._first_error = self._first_error or outcome.error
        self._advance(len(first))

    def _advance(self, count: int, *, cached: bool = False) -> None:
        self.n_evaluations += count
        self.n_cached += cached * count
        counts = ((self.n_cached, "from the cache"), (len(self._failed), "failed"))
        detail = ", ".join(["calls", *(f"{number:,} {what}" for number, what in counts if number)])
        self._report("Evaluating pairs", self.n_evaluations, max(self.planned, self.n_evaluations), detail)

    def _resize(self, workers: Workers, outcome: Outcome) -> None:
        if self._fills_batches:
            return
        size = len(outcome.values)
        limits = [
            size * workers.batch_seconds / max(outcome.seconds, 1e-9),
            max(_BATCH_GROWTH * size, self._batch_size),
            self.planned / (workers.least_batches * workers.count),
            self._largest_batch,
        ]
        self._batch_size = max(1, int(min(limits)))

    def require_mostly_values(self) -> None:
        if 2 * len(self._failed) > self.n_evaluations:
            (i, j, reason), objects = min(self._failed), self._roster.objects
            kept = "" if self.cache is None else " The values that it did give are in the cache."
            raise InputError(
                f"The kernel failed on {len(self._failed):,} of {self.n_evaluations:,} pairs, so the run stopped. On "
                f"the pair ({self.name(i)!r}, {self.name(j)!r}), which is {preview(objects[i])} "
                f"and {preview(objects[j])}, it {reason}. Mend the kernel or leave out the items at fault." + kept
            ) from self._first_error

    def warn_of_failures(self, where_listed: str = "") -> None:
        if self._failed:
            shown = "; ".join(f"({i!r}, {j!r}) {reason}" for i, j, reason in self.failures[:_FAILURES_SHOWN])
            warn(
                f"The kernel failed on {len(self._failed):,} of {self.n_evaluations:,} pairs, which are treated as "
                f"unknown: {shown}{'; ...' if len(self._failed) > _FAILURES_SHOWN else '.'}{where_listed}"
            )


def _largest_batch(source: Source, objects: Collected) -> int:
    limits = [_LARGEST_BATCH]
    if source.batch and source.batch_size is not None:
        limits.append(source.batch_size)
    if source.batch and isinstance(objects, np.ndarray):
        limits.append(_LARGEST_BATCH_BYTES * len(objects) // max(1, objects.nbytes))
    return max(1, min(limits))


@contextmanager
def open_evaluator(source: Source, roster: Roster, report: Report) -> Iterator[Evaluator]:
    with ExitStack() as cleanup:
        yield Evaluator(source, roster, report, cleanup)
