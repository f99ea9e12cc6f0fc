"""Numbers for the ids of a list of pairs."""

from collections.abc import Sequence

import numpy as np

from gramsmith._io.labels import tidy
from gramsmith._io.options import Reading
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


def _hashed(words: Array) -> Array:
    hashes = np.zeros(len(words), dtype=np.uint64)
    for word in words.T:
        hashes ^= hashes >> np.uint64(32)
        hashes ^= word
        hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing
    return hashes
