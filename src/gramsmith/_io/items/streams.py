"""Rows of features, handed on as they arrive and in constant memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, warn
from gramsmith._io.detection import binary_handler, opened, read_source
from gramsmith._io.formats.excel import XLSX, sheet_rows
from gramsmith._io.items.columns import Columns, find_columns, has_number, positions_of, with_index_as_labels
from gramsmith._io.items.totals import without_totals
from gramsmith._io.labels import TOTAL, tidy
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.records import MatrixFile, RowBatch
from gramsmith._io.source import GLANCED_CHARACTERS, SAMPLE_LINES, Readable, Source
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.grid import parse_rows, ragged_error
from gramsmith._io.table.rows import Row, find_delimiter, split_rows
from gramsmith._io.text import opening_of

_LINES_TO_START = 3  # enough to tell a header and labels, and few enough for a slow pipe
_NUMBER_CELL = re.compile(r"(^|[,;\t|]) ?-?[\d.]++[,;\t|]")
_FOOTER_LINES = 50
_Headed = tuple[RowBatch, list[str]]  # with the word that heads each row, where there is one


def stream_rows(
    path: Readable, options: ReadOptions, *, ignore: Sequence[str] = (), batch: int = 256
) -> Iterator[RowBatch]:
    """The rows of a table, at most `batch` at a time, without the columns that `ignore` names or numbers from 1.

    Binary formats are read whole first. Notes come as warnings.
    """
    with opened(path, as_table(options), square=False, live=True) as source:
        warned = 0
        for rows in chain(batches_of(source, ignore, batch), [None]):
            for note in source.reading.notes[warned:]:
                warn(note)
                warned += 1
            if rows is not None:
                yield rows


def as_table(options: ReadOptions) -> ReadOptions:
    return replace(options, format=options.format or "matrix")


def batches_of(source: Source, ignore: Sequence[str], size: int = 2**13) -> Iterator[RowBatch]:
    reading, handler = source.reading, binary_handler(source)
    reading.require_table()
    if handler is XLSX:
        batches = _from_rows(iter([sheet_rows(source)]), Numbers(reading), ignore, size, reading)
    else:
        batches = (_whole if handler else _text)(source, ignore, size)
    return with_index_as_labels(without_totals(batches, reading), reading)


def _whole(source: Source, ignore: Sequence[str], size: int) -> Iterator[_Headed]:
    found, reading = read_source(source), source.reading
    if not isinstance(found, MatrixFile) or sparse.issparse(found.values):
        raise InputError(f"{reading.name} lists entries. A dense table is needed, with one row for each object.")
    names, width = None if found.columns is None else list(found.columns), found.values.shape[1]
    kept = sorted(set(range(width)) - positions_of(ignore, names, 1 + (found.rows is not None), width))
    for start in range(0, len(found.values), size):
        part = slice(start, start + size)
        lines = list((found.lines or range(1, len(found.values) + 1))[part])
        labels = None if found.rows is None else list(found.rows[part])
        values = found.values[part, kept].astype(np.float64) / reading.divisor
        yield RowBatch(values, lines, labels, names and [names[k] for k in kept]), labels or []


def _can_start(lines: list[str]) -> bool:
    top = lines[:SAMPLE_LINES]
    numeric = sum(
        line.rstrip(' "\t,;')[-1:].isdigit() or bool(_NUMBER_CELL.search(line, 0, GLANCED_CHARACTERS)) for line in top
    )
    return numeric >= _LINES_TO_START or len(lines) >= SAMPLE_LINES


def _text(source: Source, ignore: Sequence[str], size: int) -> Iterator[_Headed]:
    reading, blocks = source.reading, source.later_blocks
    reading.delimited = True
    opening = opening_of(blocks, _can_start)
    delimiter = find_delimiter(opening[1], reading)
    runs = (split_rows(block, delimiter, reading) for block in chain([opening], blocks))
    return _from_rows(runs, Numbers(reading, delimiter=delimiter), ignore, size, reading)


def _from_rows(
    runs: Iterator[list[Row]], numbers: Numbers, ignore: Sequence[str], size: int, reading: Reading
) -> Iterator[_Headed]:
    first = [row for row in next(runs) if row.filled]
    columns = find_columns(first[:SAMPLE_LINES], ignore, numbers, reading)
    footer: list[Row] = []  # text that is a note if nothing follows it, and a faulty row otherwise
    for run in chain([first], runs):
        rows, footer = footer + [row for row in run if row.filled and row.line >= columns.first_line], []
        while rows and len(footer) < _FOOTER_LINES and _may_be_note(rows[-1], columns, numbers):
            footer.insert(0, rows.pop())
        for k in range(0, len(rows), size):
            yield _parsed(rows[k : k + size], columns, numbers, reading)
    if footer:
        reading.note(f"skipped the text below the values, from {reading.line_word} {footer[0].line}.")


def _may_be_note(row: Row, columns: Columns, numbers: Numbers) -> bool:
    if row.filled >= columns.stop or has_number(row, numbers):
        return False
    words = {k for k, cell in enumerate(row.cells()) if numbers.is_text(cell)}.difference(columns.texts)
    is_sentence = row.width < columns.stop or ": " in row.head or row.head.count(" ") > 2
    return any(k != columns.label or is_sentence for k in words)


def _blanked(row: Row, positions: Iterable[int]) -> Row:
    """Emptied cells keep their places, so that messages count the columns as the file does."""
    cells = row.text.split(SEPARATOR)
    for k in positions:
        cells[k] = ""
    return Row(row.line, SEPARATOR.join(cells))


def _parsed(rows: list[Row], columns: Columns, numbers: Numbers, reading: Reading) -> _Headed:
    start, stop, place = columns.start, columns.stop, columns.label
    for row in rows:
        if row.width < stop or row.filled > stop:
            raise ragged_error(row, stop, columns.model_line, reading)
        cells = row.text.split(SEPARATOR) if columns.texts else []
        for k in columns.texts:
            if numbers.is_fraction(cell := cells[k]):
                raise InputError(
                    f"{reading.at(row.line)} has the number {quoted(cell)} in column {columns.name(k)}, which began "
                    f"with text. Pass {reading.options.spell('missing', 'TEXT')} if that text means unknown."
                )
    labels = None if place is None else [tidy(row.between(place, place + 1), reading) for row in rows]
    words = labels or []
    if place is None or place >= start:  # the word of a row of totals then stands in for its first number
        heads = [row.head if TOTAL.fullmatch(row.head) else "" for row in rows]
        rows = [_blanked(row, [0]) if head else row for row, head in zip(rows, heads, strict=True)]
        words = [head or word for head, word in zip(heads, labels or heads, strict=True)]
    if left_out := {*columns.texts, *columns.ignored}:
        rows = [_blanked(row, left_out) for row in rows]
    values = parse_rows(rows, start, [stop - start] * len(rows), numbers, reading).reshape(len(rows), stop - start)
    kept = [k - start for k in range(start, stop) if k not in left_out]
    names = columns.names and [columns.names[k] for k in kept]
    values = (values[:, kept] if left_out else values) / reading.divisor
    return RowBatch(values, [row.line for row in rows], labels, names), words
