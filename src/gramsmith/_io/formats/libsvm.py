"""LIBSVM's precomputed kernel: on each line a class, "0:serial", then "j:value" for each column j.

Other programs write such rows without the class, or without both. A row of features looks the same, so a file with
classes and no serial numbers is a kernel only if it is symmetric.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gramsmith._errors import InputError, warn
from gramsmith._inputs import entry_name, first_entry, list_names
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler, as_text
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading
from gramsmith._io.outgoing import Outgoing, number_cells
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table.cells import SEPARATOR, Numbers, is_integer
from gramsmith._types import Array

_START = re.compile(r"\s*+[^\s:,;]++\s++\d++:[^\s:]++(?:\s++\d++:[^\s:]|\s*+$)")
_WITHOUT_CLASS = re.compile(r"(?:\s*+\d++:[^\s:,;]++)++\s*+(?:#.*)?")
_LINE = re.compile(
    r"\s*+(?:(?P<label>[^\s:]++)\s)?+\s*+(?:0:(?P<serial>[^\s:]++))?+(?P<entries>(?:\s*+[0-9]{1,9}:[^\s:]++)*+)\s*"
)
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_PLAIN = re.compile(f"[-+.0-9eE{SEPARATOR}]*+")
_MAX_EMPTY_ROWS = 10_000
_NOT_A_KERNEL = (
    "is not a row of a precomputed LIBSVM kernel, which reads 'class 0:serial 1:value 2:value ...'. A file of "
    "features is not a kernel."
)


@dataclass
class _Row:
    line: int
    label: str | None
    serial: str | None
    columns: Array
    values: Array


def _row(match: re.Match[str], line: int, numbers: Numbers, reading: Reading) -> _Row:
    cells, where = match["entries"].replace(":", " ").split(), reading.at(line)
    columns = np.array(cells[::2], dtype=np.int64) - 1
    if (np.diff(columns, prepend=-1) <= 0).any():
        raise InputError(f"{where}: the column numbers must ascend from 1.")
    text, values = SEPARATOR.join(cells[1::2]), None
    if numbers.points_are_plain and _PLAIN.fullmatch(text):
        with suppress(ValueError):
            values = numbers.without_markers(np.array(cells[1::2], dtype=float))
    if values is None:
        values = numbers.parse(text, len(columns), lambda k: f"{where}, entry {cells[2 * k]}")
    return _Row(line, match["label"], match["serial"], columns, values)


def _rows(source: Source, numbers: Numbers) -> tuple[list[_Row], int]:
    reading, rows, width, count = source.reading, list[_Row](), 0, 0
    for first, lines in source.blocks():
        for number, line in enumerate(lines, first):
            if not (line := line.partition("#")[0].strip()):
                continue
            match = _LINE.fullmatch(line + " ")
            if match is None or (rows and (match["label"] is None) != (rows[0].label is None)):
                raise InputError(f"{reading.at(number)} {_NOT_A_KERNEL}")
            rows.append(row := _row(match, number, numbers, reading))
            width, count = max(width, int(row.columns.max(initial=-1)) + 1), count + len(row.columns)
            if len(rows) > min(count + _MAX_EMPTY_ROWS, limits.MAX_TABLE_ROWS):
                raise InputError(
                    f"{reading.name} is over the limit of {limits.MAX_TABLE_ROWS:,} rows, or of {_MAX_EMPTY_ROWS:,} "
                    "that have no entry."
                )
        limits.require_dense(len(rows), width, reading.name)
    limits.require_entries(width, count, reading.name)
    return rows, width


def _read(source: Source) -> MatrixFile:
    reading, numbers = source.reading, Numbers(source.reading)
    rows, width = _rows(source, numbers)
    serials = [(row.serial or "").removesuffix(".0") for row in rows]
    ranks = [int(serial) - 1 if is_integer(serial) and len(serial) < 10 else -1 for serial in serials]
    classified = bool(rows) and rows[0].label is not None
    from_zero = False
    if len(rows) == width and sorted(ranks) == list(range(width)):  # a training file: the serial names the column
        rows = [row for _, row in sorted(zip(ranks, rows, strict=True), key=lambda pair: pair[0])]
    elif not classified and any(serials):
        from_zero = width + 1 == len(rows) or ranks != list(range(len(rows)))
    matrix = np.zeros((len(rows), width + from_zero))
    for values, row in zip(matrix, rows, strict=True):
        values[row.columns + from_zero] = row.values
    if from_zero:
        reading.note("the columns were read as numbered from 0.")
        firsts = SEPARATOR.join(row.serial or "0" for row in rows)
        matrix[:, 0] = numbers.parse(firsts, len(rows), lambda k: f"{reading.at(rows[k].line)}, entry 0")
    if classified and not all(serials):
        if any(serials) or len(rows) != width or not np.allclose(matrix, matrix.T, rtol=1e-4, atol=0):
            raise InputError(f"{reading.at(rows[serials.index('')].line)} {_NOT_A_KERNEL}")
        reading.note("it has no serial numbers, and was read as a kernel since it is symmetric.")
    if any(len(row.columns) < width for row in rows):
        reading.note("entries that are left out were read as 0, as is usual in this format.")
    classes = [str(row.label) for row in rows] if classified else None
    return MatrixFile(matrix, lines=[row.line for row in rows], classes=classes, kind="kernel" if classified else None)


def _classes(matrix: Outgoing) -> list[str]:
    """LIBSVM reads a class as a number."""
    n_rows = matrix.values.shape[0]
    given = [0] * n_rows if matrix.classes is None else list(matrix.classes)
    texts = [str(label).strip() for label in given]
    unknown = (label is None or (isinstance(label, float) and not math.isfinite(label)) for label in given)
    if len(given) != n_rows or any(unknown) or {"", "nan", "<NA>"} & set(texts):
        raise InputError(f"classes must hold one known class for each of the {n_rows} rows.")
    if all(map(_NUMBER.fullmatch, texts)):
        return texts
    codes = {text: str(k) for k, text in enumerate(sorted(set(texts)))}
    warn(f"LIBSVM takes only numbers as classes, so they are numbered from 0 in this order: {list_names(codes)}.")
    return [codes[text] for text in texts]


def _lines(matrix: Outgoing) -> Iterator[str]:
    classes, values = _classes(matrix), matrix.dense()
    if (bad := ~np.isfinite(values)).any():
        i, j = first_entry(bad)
        labels = as_index(matrix.rows) if matrix.rows is not None and matrix.rows == matrix.columns else None
        raise InputError(
            f"LIBSVM takes only finite numbers, and entry {entry_name(i, j, labels)} is {values[i, j]}. Complete the "
            "matrix first, or write CSV."
        )
    matrix.warn_of_lost_labels("libsvm")
    for serial, (label, row) in enumerate(zip(classes, values, strict=True), 1):
        # LIBSVM refuses a file with a subnormal number, for which C's strtod reports an underflow.
        cells = number_cells(np.where(np.abs(row) < np.finfo(float).tiny, 0.0, row), matrix.decimals)
        yield f"{label} 0:{serial} {' '.join([f'{j}:{cell}' for j, cell in enumerate(cells, 1)])}\n"


def _resembles(source: Source) -> bool:
    """Ids such as 1:500, a variant's position, look like entries, but have bare numbers beside or below them."""
    top, reading = source.sample[:3], source.reading
    if all(map(_START.match, top)):
        return True
    may_be = reading.values and reading.options.delimiter is None and any(line.count(":") > 1 for line in top)
    return may_be and all(map(_WITHOUT_CLASS.fullmatch, top))


LIBSVM = Handler(resembles=_resembles, read=_read, write=as_text(_lines))
