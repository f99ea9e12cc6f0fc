"""The only code that calls a user's kernel. It runs in every worker, so it is quick to import: no SciPy."""

import math
import os
import pickle
import secrets
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gramsmith._errors import InputError
from gramsmith._types import Array, Sparse

Collected: TypeAlias = list[Any] | Array | Sparse
Kernel = Callable[[Any, Any], Any]

_REASON_CHARACTERS = 300
_JOBS_KEPT = 2  # by a worker of a pool that outlives its runs, and that no one tells when a run ends
_PARENT_CHECK_SECONDS = 1.0


@dataclass
class Outcome:
    """What came of a batch: NaN and a reason for each pair that failed."""

    values: Array
    reasons: dict[int, str] = field(default_factory=dict)
    seconds: float = 0.0
    error: Exception | None = None
    raised: bool = False  # a batch kernel did, so no pair has a value

    def __reduce__(self) -> tuple[object, ...]:
        return Outcome, (self.values, self.reasons, self.seconds, None, self.raised)  # an exception may not pickle

    def fail(self, position: int, error: Exception) -> None:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if frame.filename == __file__ else f" ({os.path.basename(frame.filename)}, line {frame.lineno})"
        self.reasons[position] = f"raised {type(error).__name__}: {error}"[:_REASON_CHARACTERS] + where
        self.error = self.error or error


@dataclass
class Job:
    """A kernel and its objects, which reach each worker once. Batches then name pairs by position."""

    kernel: Kernel
    batch: bool
    objects: Collected
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def run(self, first: Array, second: Array) -> Outcome:
        start = time.perf_counter()
        outcome = Outcome(np.full(len(first), np.nan))
        if self.batch:
            self._call_batch(first, second, outcome)
        else:
            self._call_pairs(first, second, outcome)
        for position in [] if outcome.raised else np.flatnonzero(~np.isfinite(outcome.values)).tolist():
            outcome.reasons.setdefault(position, f"returned {outcome.values[position]}")
            outcome.values[position] = np.nan
        outcome.seconds = time.perf_counter() - start
        return outcome

    def _call_pairs(self, first: Array, second: Array, outcome: Outcome) -> None:
        kernel, objects, values = self.kernel, self.objects, outcome.values
        for position, (i, j) in enumerate(zip(first.tolist(), second.tolist(), strict=True)):
            try:
                value = kernel(objects[i], objects[j])
            except Exception as error:
                outcome.fail(position, error)
                continue
            if isinstance(value, float):
                values[position] = value
            elif (number := _as_number(value)) is not None:
                values[position] = number
            else:
                outcome.reasons[position] = f"returned {repr(value)[:60]}, which is not one real number"

    def _call_batch(self, first: Array, second: Array, outcome: Outcome) -> None:
        try:
            returned = self.kernel(take(self.objects, first), take(self.objects, second))
        except Exception as error:
            outcome.fail(0, error)
            reason = outcome.reasons[0]
            if len(first) > 1:
                reason = f"was in a batch of {len(first):,} that {reason}, and the budget had no room to repeat it"
            outcome.reasons, outcome.raised = dict.fromkeys(range(len(first)), reason), True
        else:
            outcome.values[:] = _as_numbers(returned, len(first))


def take(objects: Collected, positions: Array) -> Collected:
    """The objects at some positions, in a collection of the same kind."""
    return [objects[position] for position in positions.tolist()] if isinstance(objects, list) else objects[positions]


def _as_number(value: Any) -> float | None:
    if value is np.ma.masked:
        return math.nan
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else None
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def _as_numbers(returned: Any, count: int) -> Array:
    try:
        values = np.asarray(np.ma.filled(returned.astype(float), np.nan) if np.ma.isMaskedArray(returned) else returned)
        if values.dtype.kind in "biufO" and values.size == count and max(values.shape, default=1) == count:
            return values.astype(float).ravel()
        found = f"{values.dtype} values of shape {values.shape}"
    except (TypeError, ValueError):
        found = repr(returned)[:60]
    raise InputError(
        f"With batch=True the kernel must return one real number for each pair (a[k], b[k]) of its two sequences. "
        f"Given {count} pairs, it returned {found}."
    )


# Jobs by token: those of runs in progress, and those that this process was sent as a worker of someone else's pool.
held_jobs: dict[str, Job | InputError] = {}
_received_jobs: dict[str, Job] = {}
_parcels: dict[str, bytes] = {}  # not opened before the first batch, through which an error can reach the user
_receiving = threading.Lock()


def run_batch(token: str, first: Array, second: Array, parcel: str | bytes | None = None) -> Outcome | None:
    """Evaluate pairs in a worker, or return None to ask for the job: as the path of its pickle, or else as bytes."""
    with _receiving:
        if token not in held_jobs and token not in _received_jobs and (parcel := parcel or _parcels.get(token)):
            if isinstance(parcel, str) and not os.path.exists(parcel):
                return None
            _received_jobs[token] = unpack(Path(parcel).read_bytes() if isinstance(parcel, str) else parcel)
            _parcels.clear()
            for stale in list(_received_jobs)[:-_JOBS_KEPT]:
                del _received_jobs[stale]
        job = held_jobs.get(token) or _received_jobs.get(token)
    if isinstance(job, InputError):
        raise job
    return None if job is None else job.run(first, second)


def hold(token: str, parcel: bytes) -> None:
    """Keep a job, or for its batches the reason why not: an error here would stop a Dask worker that is starting."""
    if token not in held_jobs:
        try:
            held_jobs[token] = unpack(parcel)
        except InputError as error:
            held_jobs[token] = error


def pack(job: Job) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(job))
    except Exception as error:
        raise InputError(
            f"The kernel and the items cannot be pickled for other processes ({type(error).__name__}: {error}). "
            "Open files and connections inside the kernel, or pass a ThreadPoolExecutor as the executor."
        ) from error


def unpack(parcel: bytes) -> Job:
    try:
        job: Job = pickle.loads(parcel)
    except Exception as error:
        raise InputError(
            f"A worker cannot load the kernel and the items ({type(error).__name__}: {error}). "
            "Install the modules that define them wherever the workers run."
        ) from error
    return job


def start_worker(parent: int, token: str, parcel: bytes) -> None:
    """Give a worker of our own pool its job, and see that it does not outlive a run that was killed."""
    _parcels[token] = parcel

    def watch() -> None:
        import psutil  # on Windows, getppid goes on naming a parent that has ended

        with suppress(psutil.NoSuchProcess):
            run = psutil.Process(parent)
            while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
