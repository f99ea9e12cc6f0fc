"""What a format's module provides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import Source
from gramsmith._io.table.pair_columns import PairColumns, Sample
from gramsmith._io.table.sheet import Sheet
from gramsmith._types import Array, PathLike


@dataclass(frozen=True, kw_only=True)
class Handler:
    claims: Callable[[Source], bool] = lambda source: False  # by its magic, which no option overrules
    resembles: Callable[[Source], bool] = lambda source: False  # by its first lines, if no format is named
    columns: Callable[[Sample], PairColumns | None] | None = None  # a list of pairs, in text, xlsx or Parquet
    cells: Callable[[Sheet], MatrixFile | None] | None = None  # a layout of cells, in text, a workbook or a box
    read: Callable[[Source], MatrixFile | PairTable] | None = None  # None for delimited text
    write: Callable[[PathLike, Outgoing], None] | None = None
    sidecars: Callable[[PathLike], list[str]] = lambda path: []  # the further files that `write` puts beside a path
    write_table: Callable[[PathLike, dict[str, Array], int | None], None] | None = None  # columns, and decimals


def as_text(lines: Callable[[Outgoing], Iterable[str]]) -> Callable[[PathLike, Outgoing], None]:
    """The writer of a text format, from the function that spells its lines."""

    def write(path: PathLike, matrix: Outgoing) -> None:
        with open_sink(path) as file:
            for line in lines(matrix):
                file.write(line.encode())

    return write
