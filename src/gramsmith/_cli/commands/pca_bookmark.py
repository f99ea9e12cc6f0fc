"""How far `gramsmith pca` has got in its input and its output, stored with the model so that a run can be taken up."""

import os
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from gramsmith._errors import InputError, warn
from gramsmith._io import RowBatch
from gramsmith._types import Array

_OPENING = 32  # rows by which an input is recognised
_ENDING = 4096  # bytes by which a file of scores is
_FIRST_WAIT = 1.0  # seconds; it doubles up to the user's interval, so that a short run has checkpoints too
_WAIT_PER_SAVE = 10  # a large model spends at most a tenth of the time on checkpoints


@dataclass(frozen=True)
class Bookmark:
    """Its fields are keys of the stored model."""

    n_rows: int = 0  # of the input, skipped ones included
    checksum: int = 0
    opening: tuple[int, ...] = ()
    n_learnt: int = 0  # by the model; if that has changed since, the bookmark is stale
    finished: bool = False
    scores_name: str = ""
    scores_size: int = 0
    scores_ending: int = 0

    def after(self, values: Array) -> "Bookmark":
        opening = (*self.opening, *(zlib.crc32(row.tobytes()) for row in values[: _OPENING - len(self.opening)]))
        checksum = zlib.crc32(values.tobytes(), self.checksum)
        return replace(self, n_rows=self.n_rows + len(values), checksum=checksum, opening=opening)


def ending_of(path: Path, size: int) -> int:
    """A checksum of the bytes just before `size`, or -1 if the file is shorter."""
    with suppress(OSError), open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size >= size:
            return zlib.crc32(file.read(size - file.seek(max(0, size - _ENDING))))
    return -1


def take_up(batches: Iterator[RowBatch], left: Bookmark, from_row: int | None) -> tuple[Bookmark, Iterator[RowBatch]]:
    """Pass over the rows before `from_row`; by default over those that a stopped run had read, if they recur."""
    if from_row is not None:
        return _passed_over(batches, from_row - 1, f"--from-row is {from_row:,}")
    held, seen = list[RowBatch](), Bookmark()
    while len(seen.opening) < len(left.opening) and seen.opening == left.opening[: len(seen.opening)]:
        if (rows := next(batches, None)) is None:
            break
        held.append(rows)
        seen = seen.after(rows.values)
    batches = chain(held, batches)
    if not left.n_rows or seen.opening[: len(left.opening)] != left.opening:
        return Bookmark(), batches
    onward = f"--from-row {left.n_rows + 1}"
    if left.finished:
        warn(f"The input begins as the model's last one did, and is learnt again. {onward} would pass over those rows.")
        return Bookmark(), batches
    place, batches = _passed_over(batches, left.n_rows, f"The stopped run had read {left.n_rows:,}")
    if place.checksum != left.checksum:
        raise InputError(
            f"The input begins as that of the stopped run did, but its first {left.n_rows:,} rows are not all equal. "
            f"Pass {onward} to go on after them, or --from-row 1 to learn them too."
        )
    return place, batches


def _passed_over(batches: Iterator[RowBatch], count: int, reason: str) -> tuple[Bookmark, Iterator[RowBatch]]:
    place = Bookmark()
    while (wanted := count - place.n_rows) > 0:
        if (rows := next(batches, None)) is None:
            raise InputError(f"The input has {place.n_rows:,} rows. {reason}. Pass --from-row 1 to learn them all.")
        place = place.after(rows.values[:wanted])
        if wanted < len(rows.values):
            labels = rows.labels and rows.labels[wanted:]
            rest = replace(rows, values=rows.values[wanted:], lines=rows.lines[wanted:], labels=labels)
            return place, chain([rest], batches)
    return place, batches


@contextmanager
def checkpoints(save: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `save` now and then from a thread, since the command itself may be waiting for its next row for hours."""
    done = threading.Event()

    def work() -> None:
        wait = min(_FIRST_WAIT, seconds)
        while not done.wait(min(wait, threading.TIMEOUT_MAX)):
            start = time.monotonic()
            try:
                save()
            except (InputError, OSError) as error:
                warn(f"A checkpoint failed, and the stream goes on. {error}")
            wait = max(min(2 * wait, seconds), _WAIT_PER_SAVE * (time.monotonic() - start))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
