"""Symmetric matrices as bare runs of numbers: a lower triangle row by row, perhaps in single precision."""

import math
from typing import IO

import numpy as np

from gramsmith._errors import InputError, warn
from gramsmith._io import limits
from gramsmith._io.source import Source
from gramsmith._numerics.linalg import cholesky, mirror_lower
from gramsmith._types import Array

_SEMIDEFINITE = 1e-10  # how far below zero round-off may leave an eigenvalue, on the correlation scale
_ROUNDING = 2.0**-24  # of single precision, relatively
_MARGIN = _ROUNDING / 2  # kept above zero, so that another program's factorisation succeeds too


def side_of_triangle(count: float) -> int | None:
    """The side of a triangle, with its diagonal, that has this many entries."""
    side = math.isqrt(2 * int(count))
    return side if side * (side + 1) == 2 * count else None


def from_lower(flat: Array, n: int, diagonal: float | None = None) -> Array:
    """The symmetric matrix of a lower triangle. With `diagonal`, the triangle lacks it."""
    values, start = np.empty((n, n), flat.dtype), 0
    for i in range(n):
        count = i + (diagonal is None)
        values[i, :count], start = flat[start : start + count], start + count
    if diagonal is not None:
        np.fill_diagonal(values, diagonal)
    return mirror_lower(values)


def write_lower(file: IO[bytes], values: Array) -> None:
    for i, row in enumerate(values):
        file.write(row[: i + 1].astype("<f4").tobytes())


def size_of(source: Source) -> int:
    return source.seekable.seek(0, 2)


def read_floats(source: Source, n: int, itemsize: int) -> Array:
    """The whole file, which holds a matrix of n objects. Single precision is kept, since it tells what is round-off."""
    limits.require_dense(n, n, source.reading.name, bytes_each=2 * itemsize)
    content = bytearray(size_of(source))
    source.seekable.seek(0)
    source.seekable.readinto(content)  # type: ignore[attr-defined]
    return np.frombuffer(content, f"<f{itemsize}").astype(f"=f{itemsize}", copy=False)


def _exceeds(values: Array, floor: float) -> bool:
    """Whether the least eigenvalue, on the correlation scale, does. An object that is all zeros is left aside."""
    scales = values.diagonal().astype(float)
    return cholesky(values.astype(float), shift=np.where(values.any(axis=1), -floor * scales, 1)) is not None


def in_single_precision(values: Array) -> Array:
    """A symmetric matrix rounded to single precision, and valid if it was valid.

    A repaired matrix lies at the edge of the valid ones, and rounding pushes it over. Shrinking what is off the
    diagonal by a share s raises the least eigenvalue by about s on the correlation scale, and keeps the diagonal.
    """
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    if (np.isinf(rounded) & np.isfinite(values)).any():
        raise InputError("The matrix has entries too large for single precision. Scale it, or write .rel.")
    if not np.isfinite(values).all() or np.array_equal(rounded, values) or _exceeds(rounded, _MARGIN):
        return rounded
    if not _exceeds(values, -_SEMIDEFINITE):
        return rounded
    diagonal, share = rounded.diagonal().copy(), _ROUNDING
    while share < 8 * len(values) * _ROUNDING:  # rounding moves an eigenvalue by at most n roundings
        share *= 2
        np.multiply(values, 1 - share, out=rounded, casting="same_kind")
        np.fill_diagonal(rounded, diagonal)
        if _exceeds(rounded, _MARGIN):
            warn(f"To stay valid in single precision, the entries off the diagonal were shrunk by {share:.1e} of each.")
            return rounded
    raise InputError("The matrix has entries too small to stay valid in single precision. Scale it, or write .rel.")
