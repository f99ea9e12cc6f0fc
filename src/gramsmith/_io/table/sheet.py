"""The cells of a file, as the named layouts get them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from gramsmith._io.options import Reading
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.grid import gather_rows
from gramsmith._io.table.rows import Row

_HEAD_ROWS, _HEAD_CELLS = 30, 12


@dataclass
class Sheet:
    """A layout is known by the first rows. Only the one that takes the file may ask for all."""

    top: list[Row]
    numbers: Numbers
    reading: Reading
    later: Iterable[list[Row]] = ()

    @cached_property
    def head(self) -> list[list[str]]:
        """The top left corner."""
        return [row.cells(_HEAD_CELLS) for row in self.top[:_HEAD_ROWS] if row.filled]

    @cached_property
    def rows(self) -> list[Row]:
        return gather_rows(chain([self.top], self.later), self.reading)
