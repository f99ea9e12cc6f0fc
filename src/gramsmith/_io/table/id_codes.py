"""Numbers for the ids of a list of pairs."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from gramsmith._io.labels import as_index, tidy
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import PairTable
from gramsmith._io.table.cells import SEPARATOR, is_integer
from gramsmith._types import Array

_WORD = 8
_BYTES_AT_ONCE = 2**28


class IdCodes(dict[str, int]):
    """The code of each spelling of an id. Ids are numbered in the order in which they appear; an empty one is -1."""

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self._reading = reading
        self.labels: dict[str, int] = {}
        self._codes: list[Array] = []
        self._waiting: list[Array] = []
        self._count = self._width = 0  # of the ids that wait

    def __missing__(self, cell: str) -> int:
        label = tidy(cell, self._reading)
        if SEPARATOR in label:
            parts = [tidy(part, self._reading) for part in label.split(SEPARATOR)]
            label = parts[-1] and SEPARATOR.join(parts)
        code = self[cell] = self.labels.setdefault(label, len(self.labels)) if label else -1
        return code

    def _of(self, cells: Sequence[str]) -> Array:
        return np.fromiter(map(self.__getitem__, cells), dtype=np.int32, count=len(cells))

    def add(self, cells: list[str] | Array) -> None:
        """Take ids as text, or as an array of bytes. These wait, so that only the distinct ones become strings."""
        if isinstance(cells, list):
            self._number_waiting()
            self._codes.append(self._of(cells))
            return
        width = -(-int(np.strings.str_len(cells).max()) // _WORD) * _WORD
        if (self._count + len(cells)) * max(self._width, width) > _BYTES_AT_ONCE:
            self._number_waiting()
        self._waiting.append(cells.astype(f"S{width}"))
        self._count, self._width = self._count + len(cells), max(self._width, width)

    def _number_waiting(self) -> None:
        import pandas as pd

        if not self._waiting:
            return
        cells, self._waiting, self._count, self._width = np.concatenate(self._waiting), [], 0, 0
        # Given the ids themselves, pandas.factorize makes an object of each, which is slower than parsing them.
        words = cells.view(np.uint64).reshape(len(cells), -1)
        codes, hashes = pd.factorize(_hashed(words))
        examples = np.empty(len(hashes), dtype=np.intp)
        examples[codes] = np.arange(len(codes))
        distinct = cells[examples]
        if not np.array_equal(words[examples].take(codes, axis=0), words):  # two ids share a hash
            codes, distinct = pd.factorize(cells.astype(object))
        self._codes.append(self._of([cell.decode() for cell in distinct.tolist()])[codes])

    def codes(self) -> Array:
        """The code of each id that was added."""
        self._number_waiting()
        self._codes = [np.concatenate(self._codes)]
        return self._codes[0]


def joined(parts: Sequence[list[str]]) -> list[str]:
    """The ids that these columns make together."""
    return parts[0] if len(parts) == 1 else list(map(SEPARATOR.join, zip(*parts, strict=True)))


def labels_of(ids: Sequence[Sequence[str]]) -> list[str]:
    """Each id's last part, which is its name; with the parts before it, as in "family:name", if the name is shared."""
    counts = Counter(parts[-1] for parts in ids)
    return [parts[-1] if counts[parts[-1]] == 1 else ":".join(parts) for parts in ids]


def on_one_axis(
    table: PairTable, order: Callable[[list[list[str]]], Array] | None = None
) -> tuple[PairTable, list[list[str]]]:
    """Pairs among one set of objects, with the parts of each object's id. `order` sorts the objects by those."""
    assert table.rows is not None and table.columns is not None
    objects = table.rows.append(table.columns).unique()
    ids = [spelled.split(SEPARATOR) for spelled in objects.tolist()]
    if order is not None:
        objects, ids = objects[places := order(ids)], [ids[k] for k in places.tolist()]
    rows, columns = (objects.get_indexer(side).astype(np.int32) for side in (table.rows, table.columns))
    labels = as_index(labels_of(ids))
    if not labels.is_unique:
        labels = as_index([repr(tuple(parts)) for parts in ids])
    table = replace(table, row_codes=rows[table.row_codes], column_codes=columns[table.column_codes])
    return replace(table, rows=labels, columns=labels), ids


def spelled_alike(rows: list[str], columns: list[str], reading: Reading) -> tuple[list[str], list[str]]:
    """A table that passed through floats may have 7.0 on one side for the 7 on the other."""
    for floats, whole in ((rows, columns), (columns, rows)):
        if all(label.endswith(".0") and is_integer(label[:-2]) for label in floats) and all(map(is_integer, whole)):
            reading.note(f"read ids such as {quoted(floats[0])} as whole numbers, like those of the other column.")
            floats = [label[:-2] for label in floats]
            return (floats, columns) if whole is columns else (rows, floats)
    return rows, columns


def note_near_twins(labels: Collection[str], reading: Reading) -> None:
    """Ids that differ only in case or spacing are often one object, typed twice."""
    text = SEPARATOR.join(labels)
    if (plain := "".join(text.casefold().split())) == text or len(set(keys := plain.split(SEPARATOR))) == len(labels):
        return
    first: dict[str, str] = {}
    twins = [
        (first[key], label) for key, label in zip(keys, labels, strict=True) if first.setdefault(key, label) != label
    ]
    more = f", as do {len(twins) - 1:,} more ids" if len(twins) > 1 else ""
    reading.note(
        f"{quoted(twins[0][0])} and {quoted(twins[0][1])} differ only in case or spacing{more}, and were read as "
        "different objects. If they are one, spell them alike."
    )


def _hashed(words: Array) -> Array:
    hashes = np.zeros(len(words), dtype=np.uint64)
    for word in words.T:
        hashes ^= hashes >> np.uint64(32)
        hashes ^= word
        hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing
    return hashes
