"""Files in and out. pandas is imported only once a file needs it."""

from gramsmith._io.options import ReadOptions
from gramsmith._io.reading import read_companion, read_file, read_matrix
from gramsmith._io.records import MatrixFile, PairTable, RowBatch
from gramsmith._io.writing import check_output, write_matrix

__all__ = [
    "MatrixFile",
    "PairTable",
    "ReadOptions",
    "RowBatch",
    "check_output",
    "read_companion",
    "read_file",
    "read_matrix",
    "write_matrix",
]
