"""The cache's tables, and the checksum that each of their rows carries. All of this is the stored format."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np

from gramsmith._types import Array

FORMAT = 2  # 1 has no checksums and no claims
APPLICATION_ID = int.from_bytes(b"GRAM")
PAGE_BYTES = 4096
ID_TYPE = np.dtype("<u4")
BLOCK_ROWS = 2**16
_CODES_A_QUERY = 256
PAIR_COLUMNS = ["high", "low", "value", "checksum"]
Row: TypeAlias = Sequence[Any]  # whatever a damaged file holds
_TABLES = {
    "kernel": "(id TEXT NOT NULL, captured TEXT NOT NULL, checksum INTEGER NOT NULL)",
    "items": "(id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, checksum INTEGER NOT NULL)",
    "pairs": "(high INTEGER, low INTEGER, value REAL NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (high, low)) "
    "WITHOUT ROWID",
    "choices": "(step INTEGER PRIMARY KEY, plan TEXT NOT NULL, items BLOB NOT NULL, checksum INTEGER NOT NULL)",
    "runs": "(id TEXT NOT NULL, process TEXT NOT NULL, expires REAL NOT NULL)",
    "claims": "(id INTEGER PRIMARY KEY, run TEXT NOT NULL, pairs BLOB NOT NULL)",
}


class DamageError(sqlite3.DatabaseError):
    """What SQLite itself does not notice."""


def create(database: sqlite3.Connection) -> None:
    for name, columns in _TABLES.items():
        database.execute(f"CREATE TABLE {name} {columns}")
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT}")


def migrate(database: sqlite3.Connection) -> None:
    """From format 1, within the caller's transaction. Its values can only be taken on trust."""
    kept = ("kernel", "items", "choices", "pairs")
    for name in kept:
        database.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
    create(database)
    for name in kept[:-1]:
        insert(database, name, database.execute(f"SELECT * FROM old_{name}"))
    ((identity,),) = database.execute("SELECT id FROM kernel")
    seal = Seal(identity, dict(database.execute("SELECT id, digest FROM items")))
    for high, low, values in in_blocks(database.execute("SELECT * FROM old_pairs")):
        seal.insert(database, high, low, values)
    for name in kept:
        database.execute(f"DROP TABLE old_{name}")


def _checksum(fields: Row) -> int:
    total = 0
    for field in fields:
        content = field if isinstance(field, bytes) else str(field).encode()
        total = zlib.crc32(content, zlib.crc32(b"%d%c" % (len(content), b"tb"[isinstance(field, bytes)]), total))
    return total - 2**31  # which SQLite stores in four bytes


def is_sound(row: Row) -> bool:
    return bool(row[-1] == _checksum(row[:-1]))


def verified(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows of any table but `pairs`, without their checksums."""
    for row in rows:
        if not is_sound(row):
            raise DamageError("a row does not match its checksum")
        yield row[:-1]


def insert(database: sqlite3.Connection, table: str, rows: Iterable[Row]) -> None:
    places = ", ".join("?" * (_TABLES[table].count(",") + 1))
    database.executemany(f"INSERT INTO {table} VALUES ({places})", ((*row, _checksum(row)) for row in rows))


def in_blocks(rows: Iterable[Row]) -> Iterator[Array]:
    """Rows of numbers as arrays of columns. Floats hold ids and checksums exactly."""
    rest = iter(rows)
    while block := list(islice(rest, BLOCK_ROWS)):
        yield np.fromiter(chain.from_iterable(block), float).reshape(len(block), -1).T


def codes(first: Array, second: Array) -> Array:
    """One number for each pair of ids, in the order of the table."""
    high, low = np.maximum(first, second).astype("<u8"), np.minimum(first, second).astype("<u8")
    return np.asarray(high << np.uint64(32) | low, dtype="<u8")


def look_up(database: sqlite3.Connection, wanted: Array) -> Iterator[Row]:
    """The rows of the pairs with these codes. A search by range could read most of the table for one batch."""
    for start in range(0, len(wanted), _CODES_A_QUERY):
        chunk = wanted[start : start + _CODES_A_QUERY].tolist()
        size = 1 << (len(chunk) - 1).bit_length()  # few sizes, so that SQLite can keep the statements compiled
        yield from database.execute(
            f"SELECT pairs.* FROM (VALUES {'(?), ' * (size - 1)}(?)) CROSS JOIN pairs "
            "ON high = column1 >> 32 AND low = column1 & 4294967295",
            chunk + [0] * (size - len(chunk)),
        )


def _mixed(x: Array) -> Array:
    """The finaliser of SplitMix64, in which each bit of the input moves half those of the output."""
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ x >> np.uint64(31))


class Seal:
    """The checksums of pairs. They cover the kernel and both items, so no damage elsewhere can misplace a value."""

    def __init__(self, identity: str, digests: Mapping[int, bytes]) -> None:
        salt = int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=8).digest())
        ids = sorted(digests)
        self._ids = np.array([*ids, np.inf])
        self._keys = np.array([*(int.from_bytes(digests[k][:8]) ^ salt for k in ids), 0], dtype=np.uint64)

    def _checksums(self, high: Array, low: Array, values: Array) -> Array:
        """NaN where an item is unknown."""
        i, j = (np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1) for ids in (high, low))
        bits = np.where(values == 0, 0.0, values).view(np.uint64)  # SQLite drops the sign of a zero
        hashed = _mixed(_mixed(_mixed(self._keys[i]) ^ self._keys[j]) ^ bits) >> np.uint64(32)
        return np.where((self._ids[i] == high) & (self._ids[j] == low), hashed - 2.0**31, np.nan)

    def are_sound(self, block: Array) -> Array:
        high, low, values, checksums = block
        return np.asarray(self._checksums(high, low, values) == checksums)

    def verify(self, block: Array) -> None:
        if not self.are_sound(block).all():
            raise DamageError("a value does not match its checksum")

    def insert(self, database: sqlite3.Connection, high: Array, low: Array, values: Array) -> None:
        if np.isnan(checksums := self._checksums(high, low, values)).any():
            raise DamageError("a value belongs to no item")
        columns = (high.astype(np.int64), low.astype(np.int64), values, checksums.astype(np.int64))
        rows = zip(*(column.tolist() for column in columns), strict=True)
        database.executemany("INSERT OR IGNORE INTO pairs VALUES (?, ?, ?, ?)", rows)


def audit(database: sqlite3.Connection, identity: str) -> None:
    """Check the whole file, for the damage that only hides a row from a search."""
    if (finding := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise DamageError(finding)
    seal = Seal(identity, {row[0]: row[1] for row in verified(database.execute("SELECT * FROM items"))})
    for block in in_blocks(database.execute("SELECT * FROM pairs")):
        seal.verify(block)
