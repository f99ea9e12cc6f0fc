"""Where batches of pairs are evaluated: in this process, or by an executor's workers."""

import os
import tempfile
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from gramsmith._budget.evaluate.calls import Job, Outcome, held_jobs, pack, run_batch
from gramsmith._errors import GramsmithError
from gramsmith._types import Array

Executor: TypeAlias = Any  # a concurrent.futures.Executor, or a Dask Client, which is none
_SHORTEST_BATCH_SECONDS = 0.1  # long beside a commit or a round trip, and little to lose in a crash


class Batch(NamedTuple):
    positions: Array  # in the request
    claim: int | None = None  # in the cache


class Workers:
    """This process alone. Subclasses hand the batches to others."""

    least_batches = 50  # for each worker in a run, so that a crash loses a small share even of a quick one

    def __init__(self, job: Job) -> None:
        self.job = job
        self._finished: list[tuple[Batch, Outcome]] = []

    @property
    def count(self) -> int:
        return 1

    @property
    def batch_seconds(self) -> float:
        """How long a batch should take."""
        return _SHORTEST_BATCH_SECONDS

    @property
    def has_room(self) -> bool:
        return not self._finished

    @property
    def is_busy(self) -> bool:
        return bool(self._finished)

    def submit(self, batch: Batch, first: Array, second: Array) -> None:
        self._finished.append((batch, self.job.run(first, second)))

    def expect(self, n_pairs: int) -> None:
        """Learn how many pairs the run still means to evaluate, in this request and later ones."""

    def collect(self) -> Iterator[tuple[Batch, Outcome]]:
        """Wait for a batch, and yield all that have ended."""
        while self._finished:
            yield self._finished.pop()


class PoolWorkers(Workers):
    """The workers of a `concurrent.futures` executor.

    Executors cannot address a worker, so a batch carries only the job's token. Threads and forked processes find the
    job under it. Those of our own pool start with it. Any other worker asks, and is sent the path of a file;
    one that cannot see it is sent the bytes.
    """

    longest_wait: float | None = None  # for a batch to end, before the evaluator may look for room again

    def __init__(self, job: Job, executor: futures.Executor, count: int, cleanup: ExitStack) -> None:
        super().__init__(job)
        self._executor, self._count, self._cleanup = executor, count, cleanup
        self._path: str | None = None
        self._pending: dict[futures.Future[Outcome | None], tuple[Batch, Array, Array, str | bytes | None]] = {}
        held_jobs[job.token] = job
        cleanup.callback(held_jobs.pop, job.token, None)
        cleanup.callback(self._cancel)

    @property
    def count(self) -> int:
        return self._count

    @property
    def has_room(self) -> bool:
        return len(self._pending) < 2 * self.count  # one batch running and one waiting keep a worker busy

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def submit(self, batch: Batch, first: Array, second: Array, parcel: bytes | None = None) -> None:
        sent = parcel or self._path
        try:
            future = self._executor.submit(run_batch, self.job.token, first, second, sent)
        except RuntimeError as error:
            raise _lost(error) from error
        self._pending[future] = batch, first, second, sent

    def collect(self) -> Iterator[tuple[Batch, Outcome]]:
        ended = futures.wait(self._pending, self.longest_wait, return_when=futures.FIRST_COMPLETED).done
        # Good batches come first, so that they are kept before a bad one ends the run.
        for future in sorted(ended, key=lambda future: future.cancelled() or future.exception() is not None):
            batch, first, second, sent = self._pending.pop(future)
            try:
                outcome = future.result()
            except GramsmithError:
                raise
            except Exception as error:
                raise _lost(error) from error
            if outcome is not None:
                yield batch, outcome
            else:
                self._path = self._path or self._written()
                self.submit(batch, first, second, None if sent is None else self._packed)

    @cached_property
    def _packed(self) -> bytes:
        return pack(self.job)

    def _written(self) -> str:
        """The path of the job's pickle, in a file that only this user can read."""
        parcel = pack(self.job)
        descriptor, path = tempfile.mkstemp(prefix="gramsmith-", suffix=".job")
        self._cleanup.callback(os.unlink, path)
        with open(descriptor, "wb") as file:
            file.write(parcel)
        return path

    def _cancel(self) -> None:
        for future in self._pending:
            future.cancel()


class WorkerError(GramsmithError, RuntimeError):
    """An executor lost a batch for good."""


def _lost(error: BaseException) -> WorkerError:
    cause = " ".join(str(error).split())[:300]
    return WorkerError(
        f"The workers stopped ({type(error).__name__}: {cause}). The executor may be closed, or the kernel may "
        "have crashed its process or run out of memory. With a cache, the same call resumes where this one ended."
    )
