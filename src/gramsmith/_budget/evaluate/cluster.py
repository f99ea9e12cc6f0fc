"""The workers of a Dask cluster. Imported only once the user has brought a client."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from distributed import Client, Future, SchedulerPlugin, WorkerPlugin

from gramsmith._budget.evaluate.calls import Job, Outcome, held_jobs, hold, pack
from gramsmith._budget.evaluate.workers import Batch, PoolWorkers
from gramsmith._errors import InputError

_SHORTEST_BATCH_SECONDS = 0.5  # a hundred times what the client and the scheduler spend on one
_BATCHES_A_SECOND = 50  # well below what one client and one scheduler keep up with
_PLACEHOLDER_SECONDS = 0.5  # Dask's guess for a kind of task that it has never run
_THREAD_SECONDS = 5.0  # the work for which an adaptive cluster adds a thread, by default
_LEAST_THREADS_ASKED, _GROWTH_ASKED = 100, 4  # bound the placeholders; a cluster that has grown is asked for more


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """Brings a job to each worker, those that join or restart later included.

    Scattered data would be lost with the workers that hold it, and would draw all batches to them.
    """

    def __init__(self, token: str, parcel: bytes) -> None:
        self.token, self.parcel = token, parcel

    def setup(self, worker: object) -> None:
        hold(self.token, self.parcel)
        self.parcel = b""

    def teardown(self, worker: object) -> None:
        held_jobs.pop(self.token, None)


def _caretaker(name: str, owner: str) -> SchedulerPlugin:
    """Takes the delivery, and itself, off the scheduler if our client goes without doing so, as when it is killed."""

    class Caretaker(SchedulerPlugin):  # type: ignore[misc]  # a local class travels whole: the scheduler may lack us
        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == owner:
                scheduler.loop.add_callback(scheduler.remove_plugin, name)
                if name in scheduler.worker_plugins:
                    scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)

    return Caretaker()


class DaskWorkers(PoolWorkers):
    """The scheduler itself gives the batches of a lost worker to another.

    An adaptive cluster grows with the tasks that wait on its scheduler. Our batches cannot wait there, since each round
    of pairs depends on the last. So the work ahead is shown by placeholders, which no worker can take.
    """

    least_batches = 16
    longest_wait = _SHORTEST_BATCH_SECONDS

    def __init__(self, job: Job, client: Client, cleanup: ExitStack) -> None:
        if client.status != "running":
            raise InputError(f"The Dask client is {client.status}. Pass one that is connected to its scheduler.")
        super().__init__(job, client.get_executor(pure=False), 1, cleanup)
        self._client, self._name = client, f"gramsmith-{job.token}"
        self._recount_at = self._forecast_at = 0.0
        self._n_timed, self._seconds = 0, 0.0
        self._placeholders: list[Future] = []
        delivery = _Delivery(job.token, pack(job))
        cleanup.callback(self._withdraw)
        client.register_plugin(_caretaker(self._name, client.id), name=self._name)
        client.register_plugin(delivery, name=self._name)

    @property
    def count(self) -> int:
        if time.monotonic() >= self._recount_at:  # clusters grow and shrink during a run
            with suppress(OSError):  # a lost scheduler shows in the batches
                self._count = max(1, sum(self._client.nthreads().values()))
            self._recount_at = time.monotonic() + self.batch_seconds
        return self._count

    @property
    def batch_seconds(self) -> float:
        return max(_SHORTEST_BATCH_SECONDS, self._count / _BATCHES_A_SECOND)

    def collect(self) -> Iterator[tuple[Batch, Outcome]]:
        for batch, outcome in super().collect():
            self._n_timed += len(outcome.values)
            self._seconds += outcome.seconds
            yield batch, outcome

    def expect(self, n_pairs: int) -> None:
        if not self._n_timed or time.monotonic() < self._forecast_at:
            return
        self._forecast_at = time.monotonic() + self.batch_seconds
        threads = n_pairs * min(self._seconds / self._n_timed / _THREAD_SECONDS, 1)
        threads = min(threads, max(_LEAST_THREADS_ASKED, _GROWTH_ASKED * self.count))
        wanted = int(threads * _THREAD_SECONDS / _PLACEHOLDER_SECONDS)
        del self._placeholders[wanted:]  # the scheduler forgets a task with its future
        if more := range(len(self._placeholders), wanted):
            with suppress(Exception):  # a lost scheduler shows in the batches
                self._placeholders += self._client.map(
                    abs, more, key="gramsmith_pairs_ahead", pure=False, resources={self._name: 1}
                )

    def _withdraw(self) -> None:
        self._placeholders.clear()
        for unregister in self._client.unregister_worker_plugin, self._client.unregister_scheduler_plugin:
            with suppress(Exception):  # the cluster may be gone, which must not hide a result or its own error
                unregister(self._name)
