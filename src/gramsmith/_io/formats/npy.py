"""NumPy's .npy files. A header is checked before its array is read."""

import math
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.sourmash import with_labels_beside
from gramsmith._io.options import Reading
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import Source, damage_reported
from gramsmith._types import Array, PathLike


def header_of(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    file.seek(0)
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def load_array(file: IO[bytes], size: int, name: str) -> Array:
    shape, dtype = header_of(file)
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects, which only a pickle can restore, and gramsmith never loads one. "
            "Save an array of numbers, with NaN for unknown entries."
        )
    limits.require_dense(
        math.prod(shape[:1]), math.prod(shape[1:]), name, bytes_each=dtype.itemsize + 8 * (dtype != np.float64)
    )
    if math.prod(shape) * dtype.itemsize > size:
        raise InputError(f"{name} declares shape {shape} and has only {size:,} bytes. It is damaged or cut short.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def as_matrix(array: Array, reading: Reading) -> Array:
    if array.dtype.kind not in "biuf":
        held = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, f"values of type {array.dtype}")
        raise InputError(f"{reading.name} holds {held}. Only real numbers are supported.")
    if array.ndim == 3 and getattr(reading, "stacks", False):
        for option in ("percent", "triangle", "diagonal"):
            if getattr(reading.options, option) is not None:
                raise InputError(f"{reading.name} holds a stack, and {reading.options.name(option)} is for one matrix.")
    elif array.ndim != 2 and not (reading.vector and array.ndim == 1):
        stack = " Only `repair` and `verify` take a stack of matrices, which numpy.load opens." * (array.ndim == 3)
        raise InputError(
            f"{reading.name} has shape {array.shape}. It must be a matrix, square if it is a kernel.{stack}"
        )
    # Single precision is kept, because it tells how much asymmetry is round-off.
    narrow = array.dtype.kind == "f" and array.itemsize < 8
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = array.astype(array.dtype.newbyteorder("=") if narrow else np.float64, copy=False)
    return matrix if matrix.ndim > 1 else matrix[:, None]


def _read(source: Source) -> MatrixFile:
    file, reading = source.seekable, source.reading
    with damage_reported(reading.name, ".npy file"):
        found = MatrixFile(as_matrix(load_array(file, file.seek(0, 2), reading.name), reading))
    return found if found.values.ndim == 3 else with_labels_beside(found, reading)


def _write(path: PathLike, matrix: Outgoing) -> None:
    matrix.warn_of_lost_labels("npy")
    write_array(path, matrix.dense())


def write_array(path: PathLike, array: Array) -> None:
    with open_sink(path, seekable=True) as file:
        np.save(file, array)


NPY = Handler(claims=lambda source: source.head.startswith(npy.MAGIC_PREFIX), read=_read, write=_write)
