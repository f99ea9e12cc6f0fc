"""LIBSVM's precomputed kernel: on each line a class, "0:serial", then "j:value" for each column j."""

import re
from collections.abc import Iterator

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler, as_text
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table.cells import SEPARATOR, Numbers, is_integer
from gramsmith._types import Array

_START = re.compile(r"\s*[^\s:,;]+\s+\d+:[^\s:]+(\s+\d+:[^\s:]+|\s*$)")
_LINE = re.compile(r"\s*(?P<label>[^\s:]++)\s++0:(?P<serial>[^\s:]++)(?P<entries>(?:\s++[0-9]{1,9}:[^\s:]++)*+)\s*")


def _entries(text: str, where: str, numbers: Numbers) -> tuple[Array, Array]:
    cells = text.replace(":", " ").split()
    columns = np.array(cells[::2], dtype=np.int64) - 1
    if (np.diff(columns, prepend=-1) <= 0).any():
        raise InputError(f"{where}: the column numbers must ascend from 1.")
    return columns, numbers.parse(SEPARATOR.join(cells[1::2]), len(columns), lambda k: f"{where}, entry {cells[2 * k]}")


def _read(source: Source) -> MatrixFile:
    reading, numbers = source.reading, Numbers(source.reading)
    classes, serials, line_numbers, entries = [], [], [], []
    width = 0
    for first, lines in source.blocks():
        for number, line in enumerate(lines, first):
            if not (line := line.partition("#")[0]).strip():
                continue
            if (match := _LINE.fullmatch(line)) is None:
                raise InputError(
                    f"{reading.at(number)} is not a row of a precomputed LIBSVM kernel, which reads "
                    "'class 0:serial 1:value 2:value ...'. A file of features is not a kernel."
                )
            columns, values = _entries(match["entries"], reading.at(number), numbers)
            width = max(width, int(columns.max(initial=-1)) + 1)
            entries.append((columns, values))
            classes.append(match["label"])
            serials.append(match["serial"].removesuffix(".0"))
            line_numbers.append(number)
        limits.require_dense(len(entries), width, reading.name)
    order = list(range(len(entries)))
    ranks = [int(serial) - 1 if is_integer(serial) and len(serial) < 10 else -1 for serial in serials]
    if len(order) == width and sorted(ranks) == order:  # a training file, in which the serial number names the column
        order.sort(key=ranks.__getitem__)
    matrix = np.zeros((len(order), width))
    for row, k in zip(matrix, order, strict=True):
        row[entries[k][0]] = entries[k][1]
    if any(len(columns) < width for columns, _ in entries):
        reading.note("entries that are left out were read as 0, as is usual in this format.")
    return MatrixFile(matrix, lines=[line_numbers[k] for k in order], classes=[classes[k] for k in order])


def _lines(matrix: Outgoing) -> Iterator[str]:
    matrix.warn_of_lost_labels("libsvm")
    n_rows = matrix.values.shape[0]
    classes = ["0"] * n_rows if matrix.classes is None else list(map(str, matrix.classes))
    if len(classes) != n_rows or any(label.split() != [label] or ":" in label or "#" in label for label in classes):
        raise InputError(f"classes must hold one number for each of the {n_rows} rows.")
    for serial, (label, cells) in enumerate(zip(classes, matrix.cells(), strict=True), 1):
        yield f"{label} 0:{serial} {' '.join([f'{j}:{cell}' for j, cell in enumerate(cells, 1)])}\n"


LIBSVM = Handler(resembles=lambda source: all(map(_START.match, source.sample[:3])), read=_read, write=as_text(_lines))
