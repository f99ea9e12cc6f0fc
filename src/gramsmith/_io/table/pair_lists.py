"""Lists of pairs, read a block at a time so that only numbers and distinct ids are kept."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from gramsmith._display.text import counted
from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.table.cells import SEPARATOR, Numbers, read_with_pandas
from gramsmith._io.table.id_codes import IdCodes, joined, note_near_twins, spelled_alike
from gramsmith._io.table.pair_columns import PairColumns, is_comment
from gramsmith._io.table.rows import Row, split_rows
from gramsmith._io.text import Block
from gramsmith._types import Array

_BULK_LINES = 500  # below this, Python is done before pandas has started
_PAIRS_BETWEEN_CHECKS = 2**20
_MAX_PADDED_BYTES = 2**25  # each id of a block is padded to its longest line


def _has_blank_start(cells: Array) -> bool:
    first, second = cells.view(np.uint8).reshape(len(cells), -1).T[:2]
    return bool(((first <= ord(" ")) | ((first == 0xC2) & (second == 0xA0))).any())  # the latter is a no-break space


def _joined_bytes(left: Array, right: Array) -> Array:
    left, right = (cells.astype(f"S{np.strings.str_len(cells).max()}") for cells in (left, right))
    return np.strings.add(np.strings.add(left, SEPARATOR.encode()), right)


class PairCollector:
    """Gathers the pairs of one file."""

    def __init__(self, columns: PairColumns, numbers: Numbers, reading: Reading) -> None:
        self._columns, self._numbers, self._reading = columns, numbers, reading
        self._numeric = [k for k in (columns.value, columns.weight) if k is not None]
        self._row_ids, self._column_ids = IdCodes(reading), IdCodes(reading)
        self._parts: list[list[Array]] = [[], [], []]  # lines, values and weights
        self._count = self._checked = 0

    def add(self, lines: Array, rows: list[str] | Array, columns: list[str] | Array, numeric: Iterable[Array]) -> None:
        self._row_ids.add(rows)
        self._column_ids.add(columns)
        for part, new in zip(self._parts, (lines.astype(np.uint32), *numeric), strict=False):
            part.append(new)
        self._count += len(lines)
        if self._count > self._checked + _PAIRS_BETWEEN_CHECKS:
            self._require_room()

    def _require_room(self) -> None:
        self._checked, n_objects = self._count, max(len(self._row_ids.labels), len(self._column_ids.labels))
        limits.require_sparse(n_objects, self._count, self._reading.name)

    def add_rows(self, rows: list[Row]) -> None:
        columns, reading = self._columns, self._reading
        rows = [row for row in rows if row.filled and row.line >= columns.first_line]
        rows = [
            row for row in rows if not (is_comment(row, self._numbers) or (columns.commented and row.text[0] == "#"))
        ]
        needed = max(*columns.ids[0], *columns.ids[1], *self._numeric) + 1
        for row in rows:
            if row.width < needed or (row.filled > columns.width and self._numeric):
                raise InputError(
                    f"{reading.at(row.line)} has {counted(row.width, 'cell')}, and the lines around "
                    f"{reading.line_word} {columns.first_line} have {columns.width}. Give every pair the same columns."
                )
        cells = [row.text.split(SEPARATOR) for row in rows]
        lines = np.array([row.line for row in rows], dtype=np.int64)
        numeric = [self._parse([row[k] for row in cells], k, lines) for k in self._numeric]
        first, second = (joined([[row[k] for row in cells] for k in side]) for side in columns.ids)
        self.add(lines, first, second, numeric)

    def add_block(self, block: Block, delimiter: str) -> None:
        first, lines = block
        skipped = max(0, self._columns.first_line - first)
        block = (first + skipped, lines[skipped:])
        if len(block[1]) < _BULK_LINES or not self._add_in_bulk(block, delimiter):
            self.add_rows(split_rows(block, delimiter, self._reading))

    def _parse(self, cells: Sequence[str], k: int, lines: Array) -> Array:
        def place(position: int) -> str:
            return f"{self._reading.at(int(lines[position]))}, column {k + 1}"

        return self._numbers.parse(SEPARATOR.join(cells), len(cells), place)

    def _add_in_bulk(self, block: Block, delimiter: str) -> bool:
        """Parse a block of regular lines with pandas, or return False and leave it to the tolerant reader."""
        columns, numbers = self._columns, self._numbers
        texts, lines = block[1], np.arange(block[0], block[0] + len(block[1]))
        text = "\n".join(texts) + "\n"
        if columns.commented and "#" in text:
            lines = lines[[not line.startswith("#") for line in texts]]
            text = "\n".join(texts := [line for line in texts if not line.startswith("#")]) + "\n"
            if not texts:
                return True
        spaced, width, id_columns = delimiter == " ", columns.width, (*columns.ids[0], *columns.ids[1])
        regular = spaced or text.count(delimiter) == (width - 1) * len(lines)
        size = max(map(len, texts if text.isascii() else map(str.encode, texts)))
        if not regular or text.startswith("#") or "\n#" in text or not 2 <= size <= _MAX_PADDED_BYTES / len(lines):
            return False
        types: dict[int, object] = {k: f"S{size if k in id_columns else 1}" for k in range(width)}
        separator = r"\s+" if spaced else delimiter
        # Numbers are taken from pandas only where it can neither misread a mark nor hide one from the parser.
        direct = self._numeric if numbers.points_are_plain and (delimiter == "," or "," not in text) else []
        for floats in (direct, []):
            types |= {k: float if k in floats else object for k in self._numeric}
            try:
                table = read_with_pandas(text, numbers.markers, columns=floats, dtype=types, sep=separator)
                break
            except ValueError:
                continue
        else:
            return False
        if table.shape != (len(lines), width):
            return False
        last = np.asarray(table[width - 1])
        may_be_short = spaced and (np.isnan(last) if width - 1 in floats else ~last.astype(bool)).any()
        if may_be_short and len(text.split()) != table.size:  # pandas fills up a short line
            return False
        parts = {k: np.ascontiguousarray(table[k], dtype=f"S{size}") for k in id_columns}
        if any(map(_has_blank_start, parts.values())):
            return False  # a row of blanks, or a fault that the tolerant reader will name
        numeric = [
            numbers.without_markers(table[k].to_numpy(copy=True))
            if k in floats
            else self._parse(table[k].tolist(), k, lines)
            for k in self._numeric
        ]
        first, second = (reduce(_joined_bytes, map(parts.__getitem__, side)) for side in columns.ids)
        self.add(lines, first, second, numeric)
        return True

    def table(self) -> PairTable | MatrixFile:
        if not self._count:
            raise InputError(f"{self._reading.name} lists no pairs.")
        rows, columns = self._row_ids.codes(), self._column_ids.codes()
        lines, values, weights = (np.concatenate(part) if part else None for part in self._parts)
        self._parts.clear()
        assert lines is not None
        if (nameless := (rows < 0) | (columns < 0)).any():
            where = self._reading.at(int(lines[np.argmax(nameless)]))
            raise InputError(f"{where}: an id is empty. Each line needs two ids; remove totals and notes.")
        self._require_room()
        labels = list(self._row_ids.labels), list(self._column_ids.labels)
        row_ids, column_ids = map(
            as_index, labels if self._reading.square is False else spelled_alike(*labels, self._reading)
        )
        table = PairTable(rows, columns, row_ids, column_ids, values, weights, lines=lines, notes=self._reading.notes)
        table.guessed_weights = self._columns.guessed_weight
        if not self._columns.qualifiers:
            note_near_twins(self._row_ids.labels | self._column_ids.labels, self._reading)
        return table if self._columns.finish is None else self._columns.finish(table)
