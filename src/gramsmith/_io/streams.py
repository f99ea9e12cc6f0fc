"""Rows of features, handed on as they arrive and in constant memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, warn
from gramsmith._io.detection import binary_handler, opened, read_source
from gramsmith._io.labels import tidy
from gramsmith._io.options import ReadOptions
from gramsmith._io.records import MatrixFile, RowBatch
from gramsmith._io.source import SAMPLE_LINES, Readable, Source
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.grid import parse_rows, ragged_error
from gramsmith._io.table.layout import find_layout
from gramsmith._io.table.rows import find_delimiter, split_rows
from gramsmith._io.text import opening_of

_LINES_TO_START = 3  # enough to tell a header and labels, and few enough for a slow pipe


def stream_rows(path: Readable, options: ReadOptions, *, batch: int = 256) -> Iterator[RowBatch]:
    """The rows of a table, at most `batch` at a time. Binary formats are read whole first. Notes come as warnings."""
    with opened(path, replace(options, format=options.format or "matrix"), square=False, live=True) as source:
        warned = 0
        for rows in _whole(source, batch) if binary_handler(source) else _text(source, batch):
            for note in source.reading.notes[warned:]:
                warn(note)
                warned += 1
            yield rows


def _whole(source: Source, size: int) -> Iterator[RowBatch]:
    found, reading = read_source(source), source.reading
    if not isinstance(found, MatrixFile) or sparse.issparse(found.values):
        raise InputError(f"{reading.name} lists entries. A dense table is needed, with one row for each object.")
    columns = None if found.columns is None else list(found.columns)
    for start in range(0, len(found.values), size):
        part = slice(start, start + size)
        lines = list((found.lines or range(1, len(found.values) + 1))[part])
        labels = None if found.rows is None else list(found.rows[part])
        yield RowBatch(found.values[part].astype(np.float64) / reading.divisor, lines, labels, columns)


def _can_start(lines: list[str]) -> bool:
    numeric = sum(line.rstrip(' "\t,;')[-1:].isdigit() for line in lines[:SAMPLE_LINES])
    return numeric >= _LINES_TO_START or len(lines) >= SAMPLE_LINES


def _text(source: Source, size: int) -> Iterator[RowBatch]:
    reading, blocks = source.reading, source.later_blocks
    reading.delimited = True
    opening = opening_of(blocks, _can_start)
    delimiter = find_delimiter(opening[1], reading)
    numbers = Numbers(reading, delimiter=delimiter)
    first_rows = split_rows(opening, delimiter, reading)
    sample = [row for row in first_rows if row.filled][:SAMPLE_LINES]
    layout = find_layout(sample, numbers, reading, complete=False) if sample else None
    if layout is None or not layout.body:
        raise InputError(f"{reading.name} has no rows of numbers.")
    model = layout.body[0]
    margin = next(row.width for row in sample if row.line == model.line) - model.width
    start = margin + layout.labelled
    if layout.header is not None:
        width = len(layout.header)
    else:
        width = min(model.width, max(row.filled for row in layout.body)) - layout.labelled
    if width < 1:
        raise InputError(f"{reading.name} has no columns of numbers.")
    columns = None if layout.header is None else [tidy(cell, reading) for cell in layout.header]
    for rows in chain([first_rows], (split_rows(block, delimiter, reading) for block in blocks)):
        rows = [row for row in rows if row.filled and row.line >= model.line]
        for k in range(0, len(rows), size):
            part = rows[k : k + size]
            for row in part:
                if row.width < start + width or row.filled > start + width:
                    raise ragged_error(row, start + width, layout.header_line or model.line, reading)
            values = parse_rows(part, start, [width] * len(part), numbers, reading).reshape(len(part), width)
            labels = [tidy(row.between(margin, start), reading) for row in part] if layout.labelled else None
            yield RowBatch(values / reading.divisor, [row.line for row in part], labels, columns)
