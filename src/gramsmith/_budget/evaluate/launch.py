"""Which workers a run gets."""

import numbers
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gramsmith._budget.evaluate.calls import Job, pack, start_worker
from gramsmith._budget.evaluate.workers import Executor, PoolWorkers, Workers
from gramsmith._errors import InputError
from gramsmith._inputs.tables import is_instance

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def check_workers(executor: object, n_jobs: object) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}. "
            "For a Dask cluster or an address, pass distributed.Client(it)."
        )
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for one on each core, not {n_jobs!r}.")


@contextmanager
def open_workers(job: Job, executor: Executor | None, n_jobs: int | None) -> Iterator[Workers]:
    """Workers for a job. An executor that the user brought is left running."""
    if executor is None and n_jobs in (None, 1):
        yield Workers(job)
        return
    from joblib.externals import loky

    cores = int(loky.cpu_count())
    count = None if n_jobs is None else int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))
    with ExitStack() as cleanup:
        if is_instance(executor, "distributed", "Client"):
            from gramsmith._budget.evaluate.cluster import DaskWorkers

            yield DaskWorkers(job, executor, cleanup)
        elif executor is not None:
            yield PoolWorkers(job, executor, count or getattr(executor, "_max_workers", None) or cores, cleanup)
        elif count is None or count == 1:
            yield Workers(job)
        else:
            # Unlike the standard pool, loky's needs no `__main__` guard and never forks a threaded process.
            limits = {name: os.environ.get(name, str(max(1, cores // count))) for name in _THREAD_LIMITS}
            pool = loky.ProcessPoolExecutor(
                count, initializer=start_worker, initargs=(os.getpid(), job.token, pack(job)), env=limits
            )
            workers = PoolWorkers(job, pool, count, cleanup)
            cleanup.push(lambda error, *_: pool.shutdown(wait=error is not None, kill_workers=error is not None))
            yield workers
