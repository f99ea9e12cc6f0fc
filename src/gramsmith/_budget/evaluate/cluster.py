"""The workers of a Dask cluster. Imported only once the user has brought a client."""

import time
from contextlib import ExitStack, suppress

from distributed import Client, WorkerPlugin

from gramsmith._budget.evaluate.calls import Job, held_jobs, pack, unpack
from gramsmith._budget.evaluate.workers import PoolWorkers
from gramsmith._errors import InputError

_RECOUNT_SECONDS = 5.0  # clusters grow and shrink during a run
_SHORTEST_BATCH_SECONDS = 0.5  # a hundred times what the client and the scheduler spend on one
_BATCHES_A_SECOND = 50  # well below what one client and one scheduler keep up with


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """Brings a job to each worker, those that join or restart later included.

    Scattered data would be lost with the workers that hold it, and would draw all batches to them.
    """

    def __init__(self, token: str, parcel: bytes) -> None:
        self.token, self.parcel = token, parcel

    def setup(self, worker: object) -> None:
        if self.token not in held_jobs:
            held_jobs[self.token] = unpack(self.parcel)
        self.parcel = b""

    def teardown(self, worker: object) -> None:
        held_jobs.pop(self.token, None)


class DaskWorkers(PoolWorkers):
    """The scheduler itself gives the batches of a lost worker to another."""

    least_batches = 16

    def __init__(self, job: Job, client: Client, cleanup: ExitStack) -> None:
        if client.status != "running":
            raise InputError(f"The Dask client is {client.status}. Pass one that is connected to its scheduler.")
        super().__init__(job, client.get_executor(pure=False), 1, cleanup)
        self._client = client
        self._counted_at = -_RECOUNT_SECONDS
        cleanup.callback(self._withdraw)
        client.register_plugin(_Delivery(job.token, pack(job)), name=f"gramsmith-{self.job.token}")

    @property
    def count(self) -> int:
        if time.monotonic() - self._counted_at >= _RECOUNT_SECONDS:
            with suppress(OSError):  # a lost scheduler shows in the batches
                self._count = max(1, sum(self._client.nthreads().values()))
            self._counted_at = time.monotonic()
        return self._count

    @property
    def batch_seconds(self) -> float:
        return max(_SHORTEST_BATCH_SECONDS, self.count / _BATCHES_A_SECOND)

    def _withdraw(self) -> None:
        with suppress(Exception):  # the cluster may be gone, which must not hide a result or its own error
            self._client.unregister_worker_plugin(f"gramsmith-{self.job.token}")
