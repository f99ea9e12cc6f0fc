"""PLINK's matrices: bare numbers as text or binary, as a square, a square with zeros above, or a lower triangle.

The suffix says what they are and whether a triangle has the diagonal. The ids are in a file beside them.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import IO

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler
from gramsmith._io.options import Reading
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.packed import from_lower, read_floats, side_of_triangle, size_of
from gramsmith._io.records import MatrixFile
from gramsmith._io.samples import IdFile, beside, write_with_ids
from gramsmith._io.source import Source, unpacked_name
from gramsmith._io.table.cells import Numbers
from gramsmith._io.table.grid import parse_rows, ragged_error
from gramsmith._io.table.rows import Row, find_delimiter, split_rows
from gramsmith._numerics.linalg import mirror_lower
from gramsmith._types import Array, PathLike


@dataclass(frozen=True)
class _Content:
    kind: str
    diagonal: float | None = None  # where it is the same for every object
    omitted_in: tuple[str, ...] = ()  # the forms whose triangle leaves the diagonal out
    of_variants: bool = False  # and not of samples


_DISTANCES = _Content("distance", 0, ("text", "binary"))
_LINKAGE = _Content("correlation", 1, of_variants=True)
_CONTENTS = {
    ".rel": _Content("kernel"),
    ".mibs": _Content("kernel", 1, ("binary",)),
    ".king": _Content("kernel", 0.5, ("text", "binary")),
    ".mdist": _DISTANCES,
    ".dist": _DISTANCES,
    ".ld": _LINKAGE,
    ".vcor1": _LINKAGE,
    ".vcor2": _LINKAGE,
}
_JUDGED = 1000  # rows and columns that stand for the whole
_PLAUSIBLE = (1e-30, 1e12)  # the bytes of numbers of the other size fall outside, sooner or later


def _content(source: Source) -> _Content:
    return _CONTENTS.get(source.suffix.removesuffix(".bin"), _CONTENTS[".rel"])


def _id_path(source: Source) -> str:
    name = source.reading.name
    return os.path.expanduser(unpacked_name(name)) + ".vars" if _content(source).of_variants else beside(name, ".id")


def _numeric_rows(rows: list[Row], numbers: Numbers) -> list[Row]:
    """The rows from the first that starts with a number. What stands above is a title."""
    rows = [row for row in rows if row.filled]
    return rows[next((k for k, row in enumerate(rows) if not any(map(numbers.is_text, row.cells(3)))), len(rows)) :]


def _resembles(source: Source) -> bool:
    """Other programs use these suffixes too, so a table with labels, or that needs no help, is a plain one."""
    reading, has_ids = source.reading, source.suffix in _CONTENTS and os.path.isfile(_id_path(source))
    if not has_ids and (source.suffix not in _CONTENTS or source.suffix == ".dist" or reading.options.triangle):
        return False
    delimiter = find_delimiter(source.sample, reading)
    top, numbers = split_rows((1, source.sample), delimiter, reading), Numbers(reading, delimiter=delimiter)
    if not (rows := _numeric_rows(top, numbers)) or any(not row.head or numbers.is_text(row.head) for row in rows[:-1]):
        return False
    widths = [row.filled for row in rows]
    if any(row.filled >= max(widths) > 2 for row in top if row.line < rows[0].line):
        return False  # a header
    if widths[:3] == [1, 2, 3][: len(widths)]:
        return True
    above = [numbers.rough_value(cell) for cell in rows[0].cells(100)[1:]]
    return len(set(widths[:3])) == 1 and (has_ids or (len(rows) > 1 and not any(above)))


def _from_square(values: Array, content: _Content) -> Array:
    if any(row[i + 1 :].any() for i, row in enumerate(values)):
        return values
    if content.diagonal and not values.diagonal().any():  # as in a binary .mibs with zeros above
        np.fill_diagonal(values, content.diagonal)
    return mirror_lower(values)


def _finished(values: Array, ids: IdFile, content: _Content, reading: Reading) -> MatrixFile:
    if content.kind == "distance":
        reading.note("it holds distances, which are not similarities.")
    found = MatrixFile(values, kind=content.kind)
    return found if content.of_variants and ids.labels is None else ids.label(found)


def _read_text(source: Source) -> MatrixFile:
    reading, content, ids = source.reading, _content(source), IdFile(source.reading, _id_path(source))
    delimiter = find_delimiter(source.sample, reading)
    numbers = Numbers(reading, delimiter=delimiter)
    every: list[Row] = []
    for block in source.blocks():
        every += split_rows(block, delimiter, reading)
        limits.require_dense(len(every), len(every), reading.name, bytes_each=16)
    if not (rows := _numeric_rows(every, numbers)):
        raise InputError(f"{reading.name} has no rows of bare numbers, as a PLINK matrix has.")
    reading.note_skipped([row.line for row in every if row.filled and row.line < rows[0].line], "values")
    m, is_triangle = len(rows), rows[0].filled == 1
    counts = list(range(1, m + 1)) if is_triangle else [rows[0].filled] * m
    for row, count in zip(rows, counts, strict=True):
        if not row.filled <= count <= row.width and is_triangle:
            raise InputError(f"{reading.at(row.line)} has {row.filled:,} values, where a triangle has {count:,}.")
        if not row.filled <= count <= row.width:
            raise ragged_error(row, count, rows[0].line, reading)
    limits.require_dense(m, counts[-1], reading.name)
    flat = parse_rows(rows, 0, counts, numbers, reading)
    omitted = is_triangle and "text" in content.omitted_in
    if omitted and (ids.labels is None or len(ids.labels) == m):  # unless another program wrote it after all
        omitted = not (flat[np.cumsum(counts) - 1] == content.diagonal).all()
    if ids.labels is not None and not len(ids.labels) == m + omitted == counts[-1] + omitted:
        raise ids.mismatch(f"has {m:,} rows of up to {counts[-1]:,} values")
    if counts[-1] != m:
        raise InputError(f"{reading.name} has {m:,} rows of {counts[-1]:,} values, and is not square. It is cut short.")
    if omitted:
        reading.note(f"PLINK leaves the diagonal out of this triangle, so it has {m + 1:,} objects.")
    if not is_triangle:
        return _finished(_from_square(flat.reshape(m, m), content), ids, content, reading)
    return _finished(from_lower(flat, m + omitted, content.diagonal if omitted else None), ids, content, reading)


def _is_plausible(values: Array, content: _Content) -> bool:
    with np.errstate(invalid="ignore"):
        corner, diagonal = values[:_JUDGED, :_JUDGED], values.diagonal()
        sizes, least = np.abs(corner), 0 if content.of_variants else _PLAUSIBLE[0]  # R2 may be round-off squared
        if (((sizes < least) & (sizes > 0)) | (sizes > _PLAUSIBLE[1])).any() or (diagonal < 0).any():
            return False
        if content.diagonal is not None and (np.abs(diagonal - content.diagonal) > 1e-3).any():
            return False
        return bool(np.allclose(corner, corner.T, equal_nan=True))


def _shapes(size: int, content: _Content) -> Iterator[tuple[int, int, bool]]:
    """What that many bytes can be: the number of objects, the bytes of a number, and whether it is a square."""
    for itemsize in (8, 4):
        if (side := math.isqrt(size // itemsize)) ** 2 * itemsize == size:
            yield side, itemsize, True
        if (rows := side_of_triangle(size / itemsize)) is not None:
            yield rows + ("binary" in content.omitted_in), itemsize, False


def _read_binary(source: Source) -> MatrixFile:
    """Nothing but the file's size tells its shape and precision; without the ids, its numbers must help."""
    reading, content, ids = source.reading, _content(source), IdFile(source.reading, _id_path(source))
    size, diagonal = size_of(source), content.diagonal if "binary" in content.omitted_in else None

    def read(n: int, itemsize: int, is_square: bool) -> Array:
        flat = read_floats(source, n, itemsize)
        with np.errstate(invalid="ignore"):
            return _from_square(flat.reshape(n, n), content) if is_square else from_lower(flat, n, diagonal)

    if ids.labels is not None:
        if (shape := next((shape for shape in _shapes(size, content) if shape[0] == len(ids.labels)), None)) is None:
            raise ids.mismatch(f"has {size:,} bytes")
        return _finished(read(*shape), ids, content, reading)
    readings = [values for values in starmap(read, _shapes(size, content)) if _is_plausible(values, content)]
    if len({values.shape for values in readings}) != 1:
        fault = "could be matrices of several sizes" if readings else "are no whole symmetric matrix"
        raise InputError(
            f"The {size:,} bytes of {reading.name} {fault}. If it is not cut short, put {ids.path} beside it, with a "
            "line for each object."
        )
    return _finished(readings[0], ids, content, reading)


def _write_text(path: PathLike, matrix: Outgoing) -> None:
    def write(file: IO[bytes]) -> None:
        for cells in matrix.cells():
            file.write(("\t".join(cells) + "\n").encode())

    write_with_ids(path, matrix, {"": write})


def _write_binary(path: PathLike, matrix: Outgoing) -> None:
    write_with_ids(
        path, matrix, {"": lambda file: file.write(np.ascontiguousarray(matrix.dense(), "<f8").data.cast("B"))}
    )


def _sidecars(path: PathLike) -> list[str]:
    return [beside(path, ".id")]


PLINK = Handler(resembles=_resembles, read=_read_text, write=_write_text, sidecars=_sidecars)
PLINK_BIN = Handler(read=_read_binary, write=_write_binary, sidecars=_sidecars)
