"""The cells of a file, as the named layouts get them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from gramsmith._io.options import Reading
from gramsmith._io.source import GLANCED_CHARACTERS, SAMPLE_LINES
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.grid import gather_rows
from gramsmith._io.table.rows import Row
from gramsmith._io.text import Line


@dataclass
class Sheet:
    """A layout is known by the first rows. Only the one that takes the file may ask for all."""

    top: list[Row]
    numbers: Numbers
    reading: Reading
    later: Iterable[list[Row]] = ()

    @cached_property
    def glance(self) -> str:
        """How the first rows start, for a signature to be sought in."""
        return "\n".join(row.text[:GLANCED_CHARACTERS] for row in self.top[:SAMPLE_LINES])

    @property
    def lines(self) -> list[Line]:
        return [(row.line, row.text) for row in self.rows]

    @cached_property
    def rows(self) -> list[Row]:
        return gather_rows(chain([self.top], self.later), self.reading)
