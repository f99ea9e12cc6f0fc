"""Which pairs each run is evaluating, so that runs on one cache share the work. Call all this within a transaction.

A claim is only advice: if it is wrongly dropped, a pair is paid for twice.
"""

import secrets
import sqlite3
import time

import numpy as np

from gramsmith._processes import is_alive, own_name
from gramsmith._types import Array

# A run that hangs, is suspended or died in another container is known only by its silence.
_LEAST_PATIENCE_SECONDS = 20.0
_PATIENCE_IN_BATCHES = 5


class Claims:
    """One run's."""

    def __init__(self) -> None:
        self.longest_batch = 0.0  # in seconds
        self._run, self._process = secrets.token_hex(8), own_name()

    def of_others(self, database: sqlite3.Connection) -> Array:
        """The codes of the pairs that live runs have claimed. Dead ones are struck out."""
        for run, process, expires in database.execute("SELECT * FROM runs WHERE id != ?", (self._run,)).fetchall():
            if expires < time.time() or is_alive(str(process)) is False:
                self.withdraw(database, run)
        claimed = database.execute("SELECT pairs FROM claims JOIN runs ON run = runs.id WHERE run != ?", (self._run,))
        return np.frombuffer(b"".join(codes for (codes,) in claimed), dtype="<u8")

    def add(self, database: sqlite3.Connection, codes: Array) -> int | None:
        self._renew(database)
        return database.execute("INSERT INTO claims VALUES (NULL, ?, ?)", (self._run, codes.tobytes())).lastrowid

    def settle(self, database: sqlite3.Connection, claim: int | None) -> None:
        self._renew(database)
        database.execute("DELETE FROM claims WHERE id = ? AND run = ?", (claim, self._run))

    def withdraw(self, database: sqlite3.Connection, run: str | None = None) -> None:
        database.execute("DELETE FROM claims WHERE run = ?", (run or self._run,))
        database.execute("DELETE FROM runs WHERE id = ?", (run or self._run,))

    def _renew(self, database: sqlite3.Connection) -> None:
        expires = time.time() + max(_LEAST_PATIENCE_SECONDS, _PATIENCE_IN_BATCHES * self.longest_batch)
        if not database.execute("UPDATE runs SET expires = ? WHERE id = ?", (expires, self._run)).rowcount:
            database.execute("INSERT INTO runs VALUES (?, ?, ?)", (self._run, self._process, expires))
