"""Where batches of pairs are evaluated: in this process, or by an executor's workers."""

import numbers
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from gramsmith._budget.evaluate.calls import Array, Job, Outcome, die_with_parent, held_jobs, pack, run_batch
from gramsmith._errors import GramsmithError, InputError

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_SHORTEST_BATCH_SECONDS = 0.1  # long beside a commit or a round trip, and little to lose in a crash


class Workers:
    """This process alone. Subclasses hand the batches to others."""

    least_batches = 50  # for each worker in a run, so that a crash loses a small share even of a quick one

    def __init__(self, job: Job) -> None:
        self.job = job
        self._finished: list[tuple[slice, Outcome]] = []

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

    def submit(self, span: slice, first: Array, second: Array) -> None:
        self._finished.append((span, self.job.run(first, second)))

    def collect(self) -> Iterator[tuple[slice, Outcome]]:
        """Wait for a batch, and yield all that have ended."""
        while self._finished:
            yield self._finished.pop()


class PoolWorkers(Workers):
    """The workers of a `concurrent.futures` executor.

    Executors cannot address a worker, so a batch carries only the job's token. Threads and forked processes find the
    job under it. Any other worker asks, and is sent the path of a file; one that cannot see it is sent the bytes.
    """

    def __init__(self, job: Job, executor: Any, count: int, cleanup: ExitStack) -> None:
        super().__init__(job)
        self.token = secrets.token_hex(8)
        self._executor, self._count, self._cleanup = executor, count, cleanup
        self._pending: dict[futures.Future[Outcome | None], tuple[slice, Array, Array, str | bytes | None]] = {}
        self._path: str | None = None
        held_jobs[self.token] = job
        cleanup.callback(held_jobs.pop, self.token, None)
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

    def submit(self, span: slice, first: Array, second: Array) -> None:
        self._send(span, first, second, self._path)

    def _send(self, span: slice, first: Array, second: Array, parcel: str | bytes | None) -> None:
        try:
            future = self._executor.submit(run_batch, self.token, first, second, parcel)
        except RuntimeError as error:
            raise _lost(error) from error
        self._pending[future] = span, first, second, parcel

    def collect(self) -> Iterator[tuple[slice, Outcome]]:
        ended = futures.wait(self._pending, return_when=futures.FIRST_COMPLETED).done
        # Good batches come first, so that they are kept before a bad one ends the run.
        for future in sorted(ended, key=lambda future: future.cancelled() or future.exception() is not None):
            span, first, second, parcel = self._pending.pop(future)
            try:
                outcome = future.result()
            except GramsmithError:
                raise
            except Exception as error:
                raise _lost(error) from error
            if outcome is not None:
                yield span, outcome
            else:
                self._send(span, first, second, self.written() if parcel is None else self._packed)

    @cached_property
    def _packed(self) -> bytes:
        return pack(self.job)

    def written(self) -> str:
        """The path of the job's pickle, in a file that only this user can read."""
        if self._path is None:
            parcel = pack(self.job)
            descriptor, self._path = tempfile.mkstemp(prefix="gramsmith-", suffix=".job")
            self._cleanup.callback(os.unlink, self._path)
            with open(descriptor, "wb") as file:
                file.write(parcel)
        return self._path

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


def is_dask_client(executor: object) -> bool:
    return "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client)


def check_workers(executor: Any, n_jobs: Any) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}. "
            "For a Dask cluster or an address, pass distributed.Client(it)."
        )
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for one on each core, not {n_jobs!r}.")


@contextmanager
def open_workers(job: Job, executor: Any, n_jobs: int | None) -> Iterator[Workers]:
    """Workers for a job. An executor that the user brought is left running."""
    if executor is None and n_jobs in (None, 1):
        yield Workers(job)
        return
    from joblib.externals import loky

    cores = int(loky.cpu_count())
    count = None if n_jobs is None else int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))
    with ExitStack() as cleanup:
        if is_dask_client(executor):
            from gramsmith._budget.evaluate.cluster import DaskWorkers

            yield DaskWorkers(job, executor, cleanup)
        elif executor is not None:
            yield PoolWorkers(job, executor, count or getattr(executor, "_max_workers", None) or cores, cleanup)
        elif count is None or count == 1:
            yield Workers(job)
        else:
            # Unlike the standard pool, loky's needs no `__main__` guard and never forks a threaded process.
            limits = {name: os.environ.get(name, str(max(1, cores // count))) for name in _THREAD_LIMITS}
            pool = loky.ProcessPoolExecutor(count, initializer=die_with_parent, initargs=(os.getpid(),), env=limits)
            workers = PoolWorkers(job, pool, count, cleanup)
            cleanup.push(lambda error, *_: pool.shutdown(wait=error is not None, kill_workers=error is not None))
            workers.written()
            yield workers
