"""Files in and out. pandas, openpyxl and pyarrow are imported only once a file needs them."""

from gramsmith._io.options import ReadOptions
from gramsmith._io.reading import read_companion, read_file, read_matrix, read_pairs
from gramsmith._io.records import MatrixFile, PairTable, RowBatch
from gramsmith._io.sinks import check_output
from gramsmith._io.streams import stream_rows
from gramsmith._io.tables import table_writer, write_table
from gramsmith._io.writing import write_matrix

__all__ = [
    "MatrixFile",
    "PairTable",
    "ReadOptions",
    "RowBatch",
    "check_output",
    "read_companion",
    "read_file",
    "read_matrix",
    "read_pairs",
    "stream_rows",
    "table_writer",
    "write_matrix",
    "write_table",
]
