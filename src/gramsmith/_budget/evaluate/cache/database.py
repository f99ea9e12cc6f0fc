"""The cache's file: its connection and transactions, and what is done when SQLite or a checksum objects."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from gramsmith._budget.evaluate.cache import rows, salvage
from gramsmith._errors import GramsmithError, InputError, warn
from gramsmith._storage import atomic_path
from gramsmith._types import PathLike

T = TypeVar("T")
_LOCK_SECONDS = 120.0  # other runs hold the lock for one batch at a time, so a longer wait means trouble
_LOCK_RETRY_SECONDS = 0.02
# Damage can put any type in any column, and bytes that are no text in SQLite's own messages.
_OBJECTIONS = (sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError)
_NOT_THE_FILES_FAULT = {
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_READONLY,
}  # fmt: skip


class Database:
    """`rebuild` fills a new database from a damaged file, and says how many values it kept."""

    def __init__(self, path: PathLike, rebuild: Callable[[IO[bytes], sqlite3.Connection], int]) -> None:
        self.path, self._file, self._rebuild = path, Path(os.path.realpath(path)), rebuild
        self.n_repairs = 0
        if not self._file.parent.is_dir():
            raise InputError(f"Cannot write the cache {path}: the folder {self._file.parent} does not exist.")
        if self._file.is_dir():
            raise InputError(f"The cache {path} is a folder. Name a file, such as {Path(path) / 'pairs.sqlite'}.")
        if os.path.exists(path) and not self._file.is_file():
            raise InputError(f"The cache {path} is a pipe or a device. Name a file.")
        with self._explained():
            self._connection = self._connect(self._file)

    @staticmethod
    def _connect(file: PathLike) -> sqlite3.Connection:
        connection = sqlite3.connect(file, timeout=_LOCK_SECONDS, isolation_level=None)
        connection.execute(f"PRAGMA page_size = {rows.PAGE_BYTES}")
        connection.execute("PRAGMA cell_size_check = ON")
        return connection

    def close(self) -> None:
        self._connection.close()

    def run(self, action: Callable[[sqlite3.Connection], T], *, writes: bool = True) -> T:
        """One transaction. If it meets damage, the file is rebuilt and it is run again."""
        with self._explained():
            try:
                return self.attempt(action, writes=writes)
            except _OBJECTIONS as error:
                if not self._is_damage(error):
                    raise
                self._repair(error)
            return self.attempt(action, writes=writes)

    def attempt(self, action: Callable[[sqlite3.Connection], T], *, writes: bool = True) -> T:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            return action(self._connection)

    def use_write_ahead_log(self) -> None:
        """A commit then survives the death of the process without waiting for the disk."""
        deadline = time.monotonic() + _LOCK_SECONDS
        with self._explained():
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    break
                except sqlite3.OperationalError as error:
                    # SQLite does not wait for this one lock by itself.
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(_LOCK_RETRY_SECONDS)
            self._connection.execute("PRAGMA synchronous = NORMAL")

    def _is_damage(self, error: BaseException) -> bool:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY:  # which a byte of the header can say
            return all(os.access(path, os.W_OK) for path in (self._file, self._file.parent))
        return not isinstance(error, GramsmithError | OSError) and _code(error) not in _NOT_THE_FILES_FAULT

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except GramsmithError:
            raise
        except (*_OBJECTIONS, OSError) as error:
            if self._is_damage(error):
                raise InputError(
                    f"{self.path} is not a pair cache, or it is damaged beyond repair: {error}. Name a new file."
                ) from error
            raise InputError(
                f"Cannot use the cache {self.path}: {error}. It needs a writable local disk with free space."
            ) from error

    def _repair(self, cause: BaseException) -> None:
        self.close()  # with the cursors that the failure left open
        if not salvage.was_a_cache(self._file):
            raise cause
        aside = self._file.with_name(f"{self._file.name}.damaged")
        self._connection = self._connect(self._file)
        with closing(self._connect("")) as sound:
            with atomic_path(aside) as copy:
                is_locked_copy = self._copy_to(copy)
                with open(copy, "rb") as file, sound:
                    sound.execute("BEGIN")
                    n_kept = self._rebuild(file, sound)
            if not (is_locked_copy and self._take_over(sound)):  # then no other run can be using the file either
                self.close()
                os.truncate(self._file, 0)
                self._connection = self._connect(self._file)
                sound.backup(self._connection)
        self.n_repairs += 1
        self.use_write_ahead_log()
        warn(
            f"The cache {self.path} was damaged. It has been rebuilt from its {n_kept:,} sound values, and any others "
            f"are evaluated again. The damaged file is kept as {aside.name}, which you may delete."
        )

    def _copy_to(self, copy: Path) -> bool:
        """Through SQLite if it can, which takes in its log and keeps other runs safe."""
        with suppress(*_OBJECTIONS), closing(self._connect(copy)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            self._connection.backup(target)
            return True
        shutil.copyfile(self._file, copy)
        return False

    def _take_over(self, sound: sqlite3.Connection) -> bool:
        try:
            sound.backup(self._connection)
        except _OBJECTIONS as error:
            if not self._is_damage(error):
                raise
            return False
        return True


def _code(error: BaseException) -> int:
    """SQLite's primary result code, or 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
