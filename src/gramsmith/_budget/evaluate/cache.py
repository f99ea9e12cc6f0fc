"""The SQLite store of evaluated pairs. docs/approximate.md describes its tables."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np

from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.identity import captured_floats, default_kernel_id
from gramsmith._errors import InputError, warn
from gramsmith._types import Array, PathLike

CACHE_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"GRAM")
_LOCK_SECONDS = 120.0  # other runs hold the lock for one batch at a time, so a longer wait means trouble
_LOCK_RETRY_SECONDS = 0.02
_ID_TYPE = np.dtype("<u4")
_TABLES = (
    "CREATE TABLE kernel (id TEXT NOT NULL, captured TEXT NOT NULL)",
    "CREATE TABLE items (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE)",
    "CREATE TABLE pairs (high INTEGER, low INTEGER, value REAL NOT NULL, PRIMARY KEY (high, low)) WITHOUT ROWID",
    "CREATE TABLE choices (step INTEGER PRIMARY KEY, plan TEXT NOT NULL, items BLOB NOT NULL)",
)


class PairCache:
    """One kernel's values, by the content of both items. Each write is a transaction, and runs may share a file."""

    def __init__(self, path: PathLike, kernel: Kernel, kernel_id: str | None) -> None:
        self.path = path
        identity = default_kernel_id(kernel) if kernel_id is None else kernel_id
        captured = captured_floats(kernel) if kernel_id is None else {}
        if not Path(path).parent.is_dir():
            raise InputError(f"Cannot write the cache {path}: the folder {Path(path).parent} does not exist.")
        if Path(path).is_dir():
            raise InputError(f"The cache {path} is a folder. Name a file, such as {Path(path) / 'pairs.sqlite'}.")
        with self._explained():
            self._database = sqlite3.connect(os.path.abspath(path), timeout=_LOCK_SECONDS, isolation_level=None)
        try:
            self._open(identity, captured)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def _open(self, identity: str, captured: dict[str, float]) -> None:
        with self._transaction() as database:
            application, version = (
                database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            )
            if application == 0 and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _TABLES:
                    database.execute(statement)
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {CACHE_FORMAT}")
                database.execute("INSERT INTO kernel VALUES (?, ?)", (identity, json.dumps(captured)))
            elif application != _APPLICATION_ID:
                raise InputError(f"{self.path} is another program's database, not a pair cache. Name a new file.")
            elif version > CACHE_FORMAT:
                raise InputError(
                    f"The cache {self.path} has format version {version}, and this gramsmith reads up to version "
                    f"{CACHE_FORMAT}. Upgrade gramsmith to open it."
                )
            if not database.execute("SELECT 1 FROM pairs").fetchone():
                # A kernel that never gave a value, and has since been mended, has no claim on the file.
                database.execute("UPDATE kernel SET id = ?, captured = ?", (identity, json.dumps(captured)))
            self._identity = identity
            self._check_kernel(captured)
        self._use_write_ahead_log()

    def _check_kernel(self, captured: dict[str, float]) -> None:
        stored, stored_floats = self._database.execute("SELECT id, captured FROM kernel").fetchone()
        if stored != self._identity:
            raise InputError(
                f"The cache {self.path} was made for the kernel {stored!r}, and this one is {self._identity!r}. "
                f'Name a new cache file, or, if the kernel\'s values have not changed, pass kernel_id="{stored}".'
            )
        for name, before in json.loads(stored_floats).items() if captured else ():
            if captured.get(name, before) != before:
                warn(
                    f"The kernel reads {name} = {captured[name]!r}, which was {before!r} when the cache {self.path} "
                    "was made. If that changes its values, the cached ones are wrong: name a new cache file. "
                    f'If not, pass kernel_id="{stored}" to say so.'
                )

    def _use_write_ahead_log(self) -> None:
        """A commit then survives the death of the process without waiting for the disk."""
        deadline = time.monotonic() + _LOCK_SECONDS
        with self._explained():
            while True:
                try:
                    self._database.execute("PRAGMA journal_mode = WAL")
                    break
                except sqlite3.OperationalError as error:
                    # SQLite does not wait for this one lock by itself.
                    if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                        raise
                    time.sleep(_LOCK_RETRY_SECONDS)
            self._database.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(
                f"Cannot use the cache {self.path}: {error}. It needs a writable local disk with free space."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} is not a pair cache, or it is damaged: {error}. Name a new file.") from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    def register(self, digests: Sequence[bytes | None]) -> tuple[Array, bool]:
        """The items' ids, and whether all of them are new to a cache that already holds values."""
        with self._transaction() as database:
            last_id = database.execute("SELECT coalesce(max(id), 0) FROM items").fetchone()[0]
            has_values = database.execute("SELECT 1 FROM pairs").fetchone() is not None
            database.executemany("INSERT OR IGNORE INTO items (digest) VALUES (?)", zip(digests))
            query = "SELECT id FROM items WHERE digest = ?"
            ids = np.array([database.execute(query, (key,)).fetchone()[0] for key in digests], dtype=_ID_TYPE)
        return ids, has_values and bool((ids > last_id).all())

    def read(self, first: Array, second: Array) -> Array:
        """The values of pairs of ids, with NaN for those that are not held."""
        high, low = np.maximum(first, second), np.minimum(first, second)
        values = np.full(len(high), np.nan)
        order = np.lexsort((low, high))
        high, low = high[order], low[order]
        query = "SELECT low, value FROM pairs WHERE high = ? AND low BETWEEN ? AND ?"
        starts = np.flatnonzero(np.diff(high, prepend=0)).tolist()
        with self._explained():
            for start, stop in pairwise([*starts, len(high)]):
                wanted = low[start:stop].tolist()
                if held := dict(self._database.execute(query, (int(high[start]), wanted[0], wanted[-1]))):
                    values[order[start:stop]] = [held.get(partner, np.nan) for partner in wanted]
        return values

    def write(self, first: Array, second: Array, values: Array) -> None:
        """Keep the values that are not NaN. A failure may be passing, so the next run tries that pair again."""
        known = ~np.isnan(values)
        high, low = np.maximum(first, second)[known], np.minimum(first, second)[known]
        with self._transaction() as database:
            self._check_kernel({})  # another kernel may have claimed the file while it was empty
            rows = zip(high.tolist(), low.tolist(), values[known].tolist(), strict=True)
            database.executemany("INSERT OR IGNORE INTO pairs VALUES (?, ?, ?)", rows)

    def recall(self, plan: str) -> Array:
        """The ids that earlier runs chose under this plan, in their order."""
        with self._explained():
            steps = self._database.execute("SELECT items FROM choices WHERE plan = ? ORDER BY step", (plan,))
            return np.frombuffer(b"".join(step for (step,) in steps), dtype=_ID_TYPE)

    def remember(self, plan: str, ids: Array) -> None:
        with self._transaction() as database:
            database.execute("INSERT INTO choices (plan, items) VALUES (?, ?)", (plan, ids.astype(_ID_TYPE).tobytes()))
