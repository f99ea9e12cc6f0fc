"""GCTA's relationship matrices, which PLINK also writes. Their ids are in a .grm.id file beside them.

.grm and .grm.gz have a line for each entry of the lower triangle: two positions from 1, the number of markers that
were compared, and the value. .grm.bin has the values in single precision, and .grm.N.bin the numbers of markers.
"""

import os
from dataclasses import replace
from functools import partial

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import symmetrized
from gramsmith._io.assembly import assemble
from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.packed import from_lower, in_single_precision, read_floats, side_of_triangle, size_of, write_lower
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.samples import IdFile, attrs_at, beside, known_samples, write_with_ids
from gramsmith._io.source import Source, open_source, suffix_of
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.pair_columns import PairColumns, Sample
from gramsmith._types import Array, Index, PathLike

_COUNTS = "gcta_marker_counts"  # the file that has them; they are too many for `attrs`
_COUNTS_ENDING = ".N.bin"
_COUNT, _VALUE = 2, 3


def _positions(ids: Index, reading: Reading) -> Array:
    places = np.array(list(map(Numbers(reading).rough_value, ids)))
    if (bad := ~((places >= 1) & (places < 2**31) & (places == np.floor(places)))).any():
        raise InputError(f"{reading.name} has {quoted(ids[bad.argmax()])} where GCTA gives a position, from 1.")
    return places.astype(np.int32) - 1


def _as_matrix(table: PairTable, reading: Reading) -> MatrixFile:
    rows = _positions(table.rows, reading)[table.row_codes]
    columns = _positions(table.columns, reading)[table.column_codes]
    ids, n = IdFile(reading), int(max(rows.max(), columns.max())) + 1
    if ids.labels is not None and len(ids.labels) != n:
        raise ids.mismatch(f"has {n:,} objects")
    entries = PairTable(rows, columns, None, None, table.values, shape=(n, n), lines=table.lines, mirrored=True)
    attrs = {_COUNTS: os.path.abspath(os.path.expanduser(reading.name))}
    return ids.label(replace(assemble(entries, reading), kind="kernel", attrs=attrs))


def _is_meant(sample: Sample) -> bool:
    """Under another name, only its order and its counts tell this format from a list of values and weights."""
    reading, values = sample.reading, sample.values(_VALUE)
    pairs = list(zip(sample.values(0), sample.values(1), strict=True))
    if suffix_of(reading.name) == ".grm":
        return all(min(pair) >= 1 for pair in pairs) and not sample.is_square_or_triangle()
    in_order = pairs == [(i, j) for i in range(1, 22) for j in range(1, i + 1)][: len(pairs)]
    if len(pairs) < 3 or not in_order or sample.names or reading.options.value_column is not None:
        return False
    if not sample.are_counts(_COUNT) or (values == np.floor(values)).all():
        return False
    if (values < 0).any():
        return True
    raise reading.options.ask(
        "format",
        f"{reading.at(sample.rows[0].line)}: the third column may count markers, as GCTA's does, or hold the values.",
        ("grm", "if each line is i, j, count, value"),
        ("long", "if it is id, id, value, weight"),
    )


def _columns(sample: Sample) -> PairColumns | None:
    if sample.width != 4 or not sample.are_counts(0, 1) or sample.chosen_ids() not in (None, (0, 1)):
        return None
    if sample.reading.format != "grm" and not _is_meant(sample):
        return None
    columns = sample.pair_columns((0, 1), sample.chosen_value((0, 1)) or _VALUE)
    return replace(columns, finish=partial(_as_matrix, reading=sample.reading))


def _read_binary(source: Source) -> MatrixFile:
    reading, size = source.reading, size_of(source)
    ids, n = IdFile(reading), side_of_triangle(size / 4)
    if ids.labels is not None and len(ids.labels) != n:
        raise ids.mismatch(f"has {size:,} bytes")
    if n is None:
        raise InputError(f"{reading.name} has {size:,} bytes, which is no triangle of 4-byte numbers. It is cut short.")
    attrs = {_COUNTS: os.path.abspath(beside(reading.name, _COUNTS_ENDING))}
    return ids.label(MatrixFile(from_lower(read_floats(source, n, 4), n), kind="kernel", attrs=attrs))


def _marker_counts(matrix: Outgoing) -> Array | None:
    """Those of the file that the matrix came from, if that is still there and has all of its objects."""
    path, samples = matrix.attrs.get(_COUNTS, ""), as_index(list(known_samples(matrix.attrs)))
    if not os.path.isfile(path) or matrix.rows is None or ((places := samples.get_indexer(matrix.rows)) < 0).any():
        return None
    reading = Reading(path, ReadOptions(value_column=_COUNT + 1, absent="zero"), format="grm")
    reading.bare = path.endswith(_COUNTS_ENDING)
    try:
        with open_source(path, reading, live=False) as source:
            counts = (_read_binary(source) if reading.bare else read_delimited(source)).values
    except InputError:  # the matrix is worth more than its counts, and the warning says that they are lacking
        return None
    return counts[np.ix_(places, places)] if counts is not None and len(counts) == len(samples) else None


def _write(path: PathLike, matrix: Outgoing) -> None:
    labels = as_index(matrix.object_names("GCTA's format"))
    values = symmetrized(matrix.dense(), "The matrix", labels, remedy="GCTA's format holds one triangle. Write .rel.")
    if replaced := attrs_at(path, matrix):
        matrix = replace(matrix, attrs=replaced | {_COUNTS: beside(path, _COUNTS_ENDING)})
    values, counts = in_single_precision(values), _marker_counts(matrix)
    lacking = ["marker counts (all are written as 1)"] if counts is None else []
    counts = np.broadcast_to(1, values.shape) if counts is None else counts
    writers = {"": partial(write_lower, values=values), _COUNTS_ENDING: partial(write_lower, values=counts)}
    write_with_ids(path, matrix, dict(writers), lacking)


GRM = Handler(columns=_columns)
GRM_BIN = Handler(
    read=_read_binary, write=_write, sidecars=lambda path: [beside(path, ".id"), beside(path, _COUNTS_ENDING)]
)
