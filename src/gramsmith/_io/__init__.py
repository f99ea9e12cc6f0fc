"""Files in and out. Modules load on first use, so that `--help` can list the reading options without NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gramsmith._io.options import ReadOptions as ReadOptions
    from gramsmith._io.reading import read_companion as read_companion
    from gramsmith._io.reading import read_file as read_file
    from gramsmith._io.reading import read_matrix as read_matrix
    from gramsmith._io.reading import read_pairs as read_pairs
    from gramsmith._io.records import MatrixFile as MatrixFile
    from gramsmith._io.records import PairTable as PairTable
    from gramsmith._io.records import RowBatch as RowBatch
    from gramsmith._io.sinks import check_output as check_output
    from gramsmith._io.streams import stream_rows as stream_rows
    from gramsmith._io.tables import table_writer as table_writer
    from gramsmith._io.tables import write_table as write_table
    from gramsmith._io.writing import write_matrix as write_matrix
else:
    _HOMES = {
        "options": ("ReadOptions",),
        "reading": ("read_companion", "read_file", "read_matrix", "read_pairs"),
        "records": ("MatrixFile", "PairTable", "RowBatch"),
        "sinks": ("check_output",),
        "streams": ("stream_rows",),
        "tables": ("table_writer", "write_table"),
        "writing": ("write_matrix",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
