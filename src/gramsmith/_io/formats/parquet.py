"""Parquet files: a matrix with one column for each object, or a long table."""

from typing import TYPE_CHECKING

import numpy as np

from gramsmith._errors import InputError, import_extra
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.long import find_pair_columns
from gramsmith._io.labels import as_index, counts_up
from gramsmith._io.options import Reading, quoted
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import SAMPLE_LINES, Source, damage_reported
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.id_codes import joined
from gramsmith._io.table.pair_lists import PairCollector
from gramsmith._io.table.rows import Row
from gramsmith._types import Array, Labels, PathLike

if TYPE_CHECKING:
    from pyarrow import ChunkedArray, DataType
    from pyarrow.parquet import ParquetFile

_ROWS_AT_ONCE = 2**18
_MAX_LONG_COLUMNS = 64


def _texts(column: "ChunkedArray") -> list[str]:
    cells = column.to_pylist()
    texts = ["" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell) for cell in cells]
    return [text.replace(SEPARATOR, "") for text in texts] if SEPARATOR in "".join(texts) else texts


def _is_numeric(kind: "DataType") -> bool:
    from pyarrow import types

    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(kind) for test in tests)


def _floats(column: "ChunkedArray", name: str, reading: Reading) -> Array:
    if not _is_numeric(column.type):
        raise InputError(f"{reading.name}: column {quoted(name)} holds {column.type}, not numbers. Convert or drop it.")
    values: Array = column.cast("float64", safe=False).to_numpy(zero_copy_only=False)
    return values


def _as_pairs(file: "ParquetFile", names: list[str], reading: Reading) -> PairTable | MatrixFile | None:
    first = next(file.iter_batches(SAMPLE_LINES, columns=names, use_threads=False))
    cells = [names, *zip(*map(_texts, first.columns), strict=True)]
    sample = [Row(k, SEPARATOR.join(cell.replace(SEPARATOR, "") for cell in row)) for k, row in enumerate(cells)]
    numbers = Numbers(reading)
    columns = find_pair_columns(sample, numbers, reading, headed=True)
    if columns is None:
        return None
    limits.require_sparse(0, file.metadata.num_rows, reading.name)
    collector, done = PairCollector(columns, numbers, reading), 0
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
        numeric = [_floats(batch[k], names[k], reading) for k in (columns.value, columns.weight) if k is not None]
        lines = np.arange(done + 1, done + len(batch) + 1)
        left, right = (joined([_texts(batch[k]) for k in side]) for side in columns.ids)
        collector.add(lines, left, right, map(numbers.without_markers, numeric))
        done += len(batch)
    return collector.table()


def _range_labels(file: "ParquetFile", names: list[str]) -> Labels:
    """Row labels that pandas kept as a range in the metadata, unless they only say that the rows have none."""
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if not isinstance(index, dict) or index.get("kind") != "range":
            continue
        numbers = range(index["start"], index["stop"], index["step"])
        if len(numbers) == file.metadata.num_rows:
            labels = list(map(str, numbers))
            if numbers != range(len(numbers)) or (labels != names and set(labels) == set(names)):
                return as_index(labels)
    return None


def _as_matrix(file: "ParquetFile", names: list[str], index: list[str], reading: Reading) -> MatrixFile:
    limits.require_dense(file.metadata.num_rows, len(names), reading.name, bytes_each=16)
    table = file.read(use_threads=False)
    if not index and (reading.options.labels in ("both", "rows") or not _is_numeric(table[names[0]].type)):
        index, names = names[:1], names[1:]
    if len(index) > 1:
        raise InputError(f"{reading.name} has {len(index)} levels of row labels. Join them into one.")
    single = all(table[name].type == "float32" for name in names)
    values = np.empty((len(table), len(names)), dtype=np.float32 if single else np.float64)
    for j, name in enumerate(names):
        values[:, j] = _floats(table[name], name, reading)
    rows = as_index(_texts(table[index[0]])) if index else _range_labels(file, names)
    unnamed = rows is None and names[:1] == ["0"] and counts_up(names)
    return MatrixFile(Numbers(reading).without_markers(values), rows, None if unnamed else as_index(names))


def _claims(source: Source) -> bool:
    return source.head.startswith(b"PAR1") and (b"\0" in source.head[:256] or source.suffix == ".parquet")


def _read(source: Source) -> MatrixFile | PairTable:
    stream, reading = source.seekable, source.reading
    parquet = import_extra("pyarrow.parquet", "parquet", "Reading Parquet")
    reading.line_word = "row"
    size = stream.seek(0, 2)
    with damage_reported(reading.name, "Parquet file"):
        file = parquet.ParquetFile(stream, pre_buffer=False)
        unpacked = sum(file.metadata.row_group(k).total_byte_size for k in range(file.num_row_groups))
        limits.require_modest_packing(size, unpacked, reading.name, free=limits.ANY_RATIO_ARRAY_BYTES)
        schema = file.schema_arrow
        index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
        names = [name for name in schema.names if name not in index]
        if not file.metadata.num_rows or not names:
            raise InputError(f"{reading.name} is empty. It should hold a matrix.")
        listed = [*index, *names] if len(index) == 2 else names  # a stacked matrix keeps its ids in the index
        ids = sum(str(schema.field(name).type) not in ("double", "float") for name in listed[:_MAX_LONG_COLUMNS])
        may_list_pairs = len(listed) <= _MAX_LONG_COLUMNS and (ids >= 2 or not reading.values)
        may_list_pairs = may_list_pairs or reading.options.id_columns is not None
        return (may_list_pairs and _as_pairs(file, listed, reading)) or _as_matrix(file, names, index, reading)


def _write_frame(
    path: PathLike, values: Array | dict[str, Array], rows: list[str] | None = None, columns: list[str] | None = None
) -> None:
    import pandas as pd

    arrow = import_extra("pyarrow", "parquet", "Writing Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "Writing Parquet")
    table = arrow.Table.from_pandas(pd.DataFrame(values, rows, columns), preserve_index=rows is not None, nthreads=1)
    with open_sink(path, seekable=True) as file:
        parquet.write_table(table, file)


def _write(path: PathLike, matrix: Outgoing) -> None:
    _write_frame(path, matrix.dense(), matrix.rows, matrix.columns or list(map(str, range(matrix.values.shape[1]))))


PARQUET = Handler(
    claims=_claims, read=_read, write=_write, write_table=lambda path, table, _: _write_frame(path, table)
)
