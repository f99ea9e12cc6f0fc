"""Numbers for the ids of a list of pairs, found for a whole block of lines at once."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gramsmith._io.labels import tidy
from gramsmith._io.options import Reading
from gramsmith._types import Array

MAX_PACKED_BYTES = 64  # every id of a block is padded to the longest, so longer ones are looked up as text
_WORD = 8
_FIRST_BYTES = np.array([256**k - 1 for k in range(_WORD + 1)], dtype="<u8")
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing
_SLOTS_PER_ID = 2
_PROBES = 8  # an id that finds no free slot this near its own is looked up as text each time


def packed(text: Array, starts: Array, ends: Array) -> Array:
    """Each span of bytes as a row of words, padded with zeros. `text` goes on for MAX_PACKED_BYTES after the last."""
    lengths = ends - starts
    n_words = -(-int(lengths.max()) // _WORD)
    words: Array = sliding_window_view(text, n_words * _WORD)[starts].view("<u8")
    for k in range(int(lengths.min()) // _WORD, n_words):
        words[:, k] &= _FIRST_BYTES[np.clip(lengths - k * _WORD, 0, _WORD)]
    return words


class _Table:
    """A hash table from packed ids to codes. It may forget an id, but compares every byte and so never confuses two."""

    def __init__(self) -> None:
        self._slots = np.zeros((2**10, 2), dtype="<u8")  # the code plus one, or 0 if free; then the id

    def _home(self, words: Array) -> Array:
        mixed = np.zeros(len(words), dtype=np.uint64)
        for column in words.T:
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ column) * _MIXER
        mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXER
        return (mixed >> np.uint64(65 - len(self._slots).bit_length())).astype(np.intp)

    def _fitted(self, words: Array) -> Array:
        """The ids at the table's width, which grows to theirs if need be."""
        spare = self._slots.shape[1] - 1 - words.shape[1]
        if spare < 0:
            self._rebuild(len(self._slots), words.shape[1])
        return np.pad(words, ((0, 0), (0, spare))) if spare > 0 else words

    def _rebuild(self, n_slots: int, n_words: int) -> None:
        taken = self._slots[self._slots[:, 0] > 0]
        self._slots = np.zeros((n_slots, n_words + 1), dtype="<u8")
        self._place(np.pad(taken, ((0, 0), (0, n_words + 1 - taken.shape[1]))))

    def _place(self, entries: Array) -> None:
        slots = self._home(entries[:, 1:])
        for _ in range(_PROBES):
            free = np.flatnonzero(self._slots[slots, 0] == 0)
            winners = free[np.unique(slots[free], return_index=True)[1]]
            self._slots[slots[winners]] = entries[winners]
            left = self._slots[slots, 0] != entries[:, 0]
            entries, slots = entries[left], (slots[left] + 1) % len(self._slots)

    def find(self, words: Array) -> Array:
        """The code of each id, or -1."""
        words = self._fitted(words)
        codes, pending, slots = np.full(len(words), -1, dtype=np.int32), np.arange(len(words)), self._home(words)
        for _ in range(_PROBES):
            entries = self._slots.take(slots, axis=0)
            differs = entries[:, 1] != words[:, 0]
            for k in range(1, words.shape[1]):
                differs |= entries[:, k + 1] != words[:, k]
            codes[pending] = np.where(differs, -1, entries[:, 0].astype(np.int32) - 1)
            left = np.flatnonzero(differs & (entries[:, 0] > 0))
            pending, words, slots = pending[left], words[left], (slots[left] + 1) % len(self._slots)
        return codes

    def add(self, words: Array, codes: Array, n_ids: int) -> None:
        """Remember some ids, of `n_ids` in all."""
        words = self._fitted(words)
        if n_ids * _SLOTS_PER_ID > len(self._slots):
            self._rebuild(1 << (n_ids * _SLOTS_PER_ID).bit_length(), words.shape[1])
        self._place(np.column_stack([(codes + 1).astype(np.uint64), words]))


class IdCodes:
    """Numbers the ids in the order in which they first appear. An empty id is -1."""

    def __init__(self, reading: Reading) -> None:
        self._by_text = _ByText(reading)
        self._table = _Table()
        self.labels = self._by_text.labels

    def of(self, cells: Sequence[str]) -> Array:
        return np.fromiter(map(self._by_text.__getitem__, cells), dtype=np.int32, count=len(cells))

    def of_packed(self, words: Array) -> Array:
        """As `of`, several times faster: no string is made for an id that has been seen."""
        codes = self._table.find(words)
        if len(new := np.flatnonzero(codes < 0)):
            spelled = words[new].view(f"S{words.shape[1] * _WORD}").ravel().tolist()
            codes[new] = self.of(b"\0".join(spelled).decode().split("\0"))
            self._table.add(words[new], codes[new], len(self.labels))
        return codes


class _ByText(dict[str, int]):
    """The code of each spelling of an id."""

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self._reading = reading
        self.labels: dict[str, int] = {}

    def __missing__(self, cell: str) -> int:
        label = tidy(cell, self._reading)
        code = self[cell] = self.labels.setdefault(label, len(self.labels)) if label else -1
        return code
