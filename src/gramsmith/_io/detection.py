"""Which reader a file goes to. Its content decides; the suffix only helps where the content cannot."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from gramsmith._errors import InputError
from gramsmith._io.arrays import damage_reported, read_npy, read_npz
from gramsmith._io.cells import Numbers
from gramsmith._io.excel import read_sheet
from gramsmith._io.grid import gather_rows, read_grid
from gramsmith._io.libsvm import looks_like_libsvm, read_libsvm
from gramsmith._io.matrix_market import BANNER, read_matrix_market
from gramsmith._io.options import Reading, ReadOptions
from gramsmith._io.pair_columns import SAMPLE_ROWS, find_pair_columns
from gramsmith._io.pair_lists import PairCollector
from gramsmith._io.parquet import read_parquet
from gramsmith._io.phylip import looks_like_phylip, read_phylip
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.rows import Block, Row, find_delimiter, split_rows
from gramsmith._io.source import Source, open_source, split_part, text_blocks
from gramsmith._io.spaced_labels import with_whole_labels

_NPY, _ZIP, _PARQUET = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06"), b"PAR1"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls) or one with a password. Save it as plain xlsx or as CSV",
    b"MATLAB ": "a MATLAB file. Export it as CSV",
    b"\x89HDF": "an HDF5 file. Export it as .npy or CSV",
    b"X\n\0\0": "an R data file. Export it with write.csv",
    b"RDX": "an R data file. Export it with write.csv",
    b"%PDF": "a PDF document. Export the table as CSV",
} | {
    bytes([0x80, protocol]): "a pickle, and gramsmith never loads one. Save it as .npy or CSV"
    for protocol in (2, 3, 4, 5)
}
_BINARY_FORMATS = ("xlsx", "parquet", "npy", "npz")
_BY_SUFFIX = dict.fromkeys((".m8", ".blast", ".b6"), "blast") | {".mtx": "mtx", ".libsvm": "libsvm"}
_PHYLIP_SUFFIXES = (".phy", ".phylip", ".dist")
_BRACKETED = re.compile(r'\[\[ *-?\d|\{"')
_SAMPLE_CHARACTERS = 2**19


def is_binary(source: Source) -> bool:
    return source.head.startswith((_NPY, *_ZIP, _PARQUET, *_FOREIGN))


def peek_lines(blocks: Iterator[Block], wanted: int) -> tuple[Block, Iterator[Block]]:
    """The first block, joined with those that follow until it has `wanted` lines or is large; and the rest."""
    start, joined = 1, list[str]()
    for first, lines in blocks:
        start = start if joined else first
        joined += lines if joined or any(map(str.strip, lines)) else []
        if len(joined) >= wanted or (len(joined) > 3 and sum(map(len, joined)) > _SAMPLE_CHARACTERS):
            break
    return (start, joined), blocks


def _read_text(source: Source, reading: Reading, *, values: bool) -> MatrixFile | PairTable:
    head, rest = peek_lines(text_blocks(source, reading), SAMPLE_ROWS)
    lines = list(islice(filter(str.strip, head[1]), SAMPLE_ROWS))
    blocks, format = chain([head], rest), reading.options.format or _BY_SUFFIX.get(source.suffix)
    if not lines:
        raise InputError(f"{reading.name} is empty. It should hold {'a matrix' if values else 'pairs'}.")
    first = lines[0].strip()
    if source.suffix == ".json" or _BRACKETED.match(first):
        raise InputError(f"{reading.name} is JSON or a printed array, which gramsmith does not read. Export it as CSV.")
    if format == "mtx" or first.lower().startswith(BANNER):
        return read_matrix_market(blocks, reading)
    if format == "libsvm" or (format is None and looks_like_libsvm(lines)):
        return read_libsvm(blocks, reading)
    counted = source.suffix in _PHYLIP_SUFFIXES and first.isdigit()
    if format == "phylip" or (format is None and (counted or looks_like_phylip(lines, Numbers(reading)))):
        return read_phylip(blocks, reading)
    delimiter = "\t" if format == "tsv" and not reading.options.delimiter else find_delimiter(lines, reading)
    reading.delimited = True
    numbers = Numbers(reading, delimiter=delimiter)
    rows = split_rows(head, delimiter, reading)
    columns = find_pair_columns(with_whole_labels(rows, numbers), numbers, reading, format=format, values=values)
    if columns is None:
        later = (split_rows(block, delimiter, reading) for block in rest)
        return read_grid(gather_rows(chain([rows], later), reading), numbers, reading)
    collector = PairCollector(columns, numbers, reading)
    for block in blocks:
        collector.add_block(block, delimiter)
    return collector.table()


def _read_rows(rows: list[Row], reading: Reading, *, values: bool) -> MatrixFile | PairTable:
    numbers = Numbers(reading)
    columns = find_pair_columns(rows, numbers, reading, format=reading.options.format, values=values)
    if columns is None:
        return read_grid(rows, numbers, reading)
    collector = PairCollector(columns, numbers, reading)
    collector.add_rows(rows)
    return collector.table()


def read_source(
    source: Source, reading: Reading, *, values: bool = True, vector: bool = False
) -> MatrixFile | PairTable:
    """A file's content as it is stored. `values` is False for bare pairs, and `vector` admits a 1-D array."""
    for magic, kind in _FOREIGN.items():
        if source.head.startswith(magic):
            raise InputError(f"{reading.name} is {kind}.")
    if source.head.startswith(_NPY):
        return read_npy(source.seekable(), reading, vector=vector)
    if source.head.startswith(_PARQUET) and (b"\0" in source.head[:256] or source.suffix == ".parquet"):
        return read_parquet(source.seekable(), reading, values=values)
    if source.head.startswith(_ZIP):
        stream = source.seekable()
        with damage_reported(reading.name, "xlsx or .npz file"):
            archive = zipfile.ZipFile(stream)
        with archive:
            if "[Content_Types].xml" not in archive.namelist():
                return read_npz(archive, reading, vector=vector)
            rows = read_sheet(stream, archive, reading)
        return _read_rows(rows, reading, values=values)
    expected = reading.options.format or (source.suffix[1:] if source.suffix != ".xlsx" else None)
    if expected in _BINARY_FORMATS and source.head:
        cause = f"{reading.name} does not start as a file in the format {expected} does."
        raise reading.options.ask("format", cause, ("csv", "if it is text"))
    return _read_text(source, reading, values=values)


def begin(path: Any, options: ReadOptions) -> tuple[Any, ReadOptions]:
    """A path without its ":NAME", and options that hold that name."""
    path, part = split_part(path)
    return path, options if part is None else replace(options, sheet=part, key=part)


def read_stored(
    path: Any, options: ReadOptions, *, square: bool | None, values: bool = True, vector: bool = False
) -> tuple[MatrixFile | PairTable, Reading]:
    path, options = begin(path, options)
    with open_source(path) as source:
        reading = Reading(source.name, options, square)
        return read_source(source, reading, values=values, vector=vector), reading
