"""The sound rows of a damaged cache, read from its pages as SQLite's "Database File Format" lays them out.

SQLite reaches a row through the header, the schema and the pages above it, and gives up if one is damaged or the file
is cut short. A checksum proves a row wherever it lies, so here every page is read by itself.
"""

import io
import sqlite3
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from gramsmith._budget.evaluate.cache import rows
from gramsmith._budget.evaluate.cache.rows import PAGE_BYTES, Row

_PAGES_GLANCED_AT = 16
_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 13, 10, 2
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_CONSTANTS = {0: None, 8: 0, 9: 1}
_REAL, _FIRST_STRING = 7, 12
_MOST_LOCAL, _LEAST_LOCAL = PAGE_BYTES - 35, (PAGE_BYTES - 12) * 32 // 255 - 23  # of a record, before it overflows


def was_a_cache(path: Path) -> bool:
    with open(path, "rb") as file:
        start = file.read(_PAGES_GLANCED_AT * PAGE_BYTES)
    return start[68:72] == rows.APPLICATION_ID.to_bytes(4) or any(_sound_rows(io.BytesIO(start)))


def _sound_rows(file: IO[bytes]) -> tuple[list[Row], dict[int, Row], dict[int, Row]]:
    """Of the kernel, the items and the choices, without their checksums."""
    kernels: list[Row] = []
    keyed: dict[int, dict[int, Row]] = {3: {}, 4: {}}
    for key, fields in _records(file, (_TABLE_LEAF,)):
        if len(fields) == 3 and isinstance(fields[0], str) and rows.is_sound(fields):
            kernels.append(fields[:2])
        elif len(fields) in keyed and rows.is_sound(row := (key, *fields[1:])):  # the key's own field is left empty
            keyed[len(fields)][key] = row[:-1]
    return kernels, keyed[3], keyed[4]


def rebuild(file: IO[bytes], database: sqlite3.Connection, kernel: Row, own_items: Mapping[int, bytes]) -> int:
    """Fill a new database, and count its values. `kernel` stands in for a lost row, if the values bear it out."""
    kernels, items, choices = _sound_rows(file)
    if not kernels and not items:
        raise rows.DamageError("no row of it is sound")

    ids = {digest: k for k, digest in [*items.values(), *own_items.items()]}
    digests = {k: digest for digest, k in ids.items()} | dict(own_items)
    # The index of digests is a second copy of the items. It has no checksums, but those of the pairs cover it.
    indexed = _shaped(file, (bytes,), (int,))
    digests |= {k: digest for digest, k in indexed if digest not in ids and k not in digests and 0 < k < 2**32}
    digests = {k: digest for digest, k in {digest: k for k, digest in digests.items()}.items()}

    rows.create(database)
    rows.insert(database, "kernel", (kernels or [kernel])[:1])
    rows.insert(database, "items", digests.items())
    # What follows a lost step or item would come in the wrong order. Without it, the seed makes the same choices again.
    for step in count(1):
        if step not in choices or not digests.keys() >= set(np.frombuffer(choices[step][2], rows.ID_TYPE).tolist()):
            break
        rows.insert(database, "choices", [choices[step]])
    seal, n_found = rows.Seal((kernels or [kernel])[0][0], digests), 0
    for block in rows.in_blocks(_shaped(file, (int,), (int,), (int, float), (int,))):
        seal.insert(database, *block[:3, seal.are_sound(block)])
        n_found += block.shape[1]
    n_kept: int = database.execute("SELECT count(*) FROM pairs").fetchone()[0]
    if n_found and not n_kept and not kernels:
        raise rows.DamageError("the name of its kernel is lost, and its values are not this kernel's")
    return n_kept


def _shaped(file: IO[bytes], *types: tuple[type, ...]) -> Iterator[Row]:
    for _, fields in _records(file, (_INDEX_LEAF, _INDEX_INTERIOR)):
        if len(fields) == len(types) and all(map(isinstance, fields, types)):
            yield fields


def _page(file: IO[bytes], number: int) -> bytes:
    file.seek(PAGE_BYTES * (number - 1))
    return file.read(PAGE_BYTES)


def _records(file: IO[bytes], kinds: tuple[int, ...]) -> Iterator[tuple[int, Row]]:
    """The key, if it has one, and the fields of all that can be read as a record on these kinds of page."""
    n_pages = -(-file.seek(0, 2) // PAGE_BYTES)
    for number in range(2, n_pages + 1):  # the first holds the schema
        page = _page(file, number)
        kind = page[0]
        if kind not in kinds:
            continue
        header, child = (12, 4) if kind == _INDEX_INTERIOR else (8, 0)
        for pointer in range(header, min(header + 2 * int.from_bytes(page[3:5]), len(page)), 2):
            with suppress(IndexError, ValueError, struct.error):
                size, at = _varint(page, int.from_bytes(page[pointer : pointer + 2]) + child)
                key, at = _varint(page, at) if kind == _TABLE_LEAF else (0, at)
                if size <= _MOST_LOCAL:
                    yield key, _fields(page[at : at + size])
                elif kind == _TABLE_LEAF and size < n_pages * PAGE_BYTES:
                    yield key, _fields(_overflowing(file, page[at:], size))


def _overflowing(file: IO[bytes], start: bytes, size: int) -> bytes:
    local = _LEAST_LOCAL + (size - _LEAST_LOCAL) % (PAGE_BYTES - 4)
    local = local if local <= _MOST_LOCAL else _LEAST_LOCAL
    record, following = bytearray(start[:local]), start[local : local + 4]
    while len(record) < size and (number := int.from_bytes(following)):
        page = _page(file, number)
        if len(page) < PAGE_BYTES:
            break
        following = page[:4]
        record += page[4:]
    return bytes(record[:size])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 127
        if data[end] < 128:
            return value, end + 1
    raise ValueError("no number in a cache is so large")


def _fields(record: bytes) -> Row:
    header, at = _varint(record, 0)
    fields: list[object] = []
    start = header
    while at < header:
        kind, at = _varint(record, at)
        size = (kind - _FIRST_STRING) // 2 if kind >= _FIRST_STRING else _INTEGER_BYTES.get(kind, 8 * (kind == _REAL))
        content, start = record[start : start + size], start + size
        if kind >= _FIRST_STRING:
            fields.append(content.decode() if kind % 2 else content)
        elif kind == _REAL:
            fields += struct.unpack(">d", content)
        else:
            fields.append(_CONSTANTS.get(kind, int.from_bytes(content, signed=True)))
    return fields
