"""NumPy's .npy and .npz files, and SciPy's sparse .npz. A header is checked before its array is read."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from gramsmith._errors import GramsmithError, InputError
from gramsmith._inputs import list_names
from gramsmith._io import limits
from gramsmith._io.assembly import assemble
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._types import Array, Labels


@contextmanager
def damage_reported(name: str, kind: str) -> Iterator[None]:
    """Turn whatever another library's parser raises into an `InputError`."""
    try:
        yield
    except GramsmithError:
        raise
    except Exception as error:  # a damaged file provokes a dozen unrelated types, which no library lists
        detail = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} is not a readable {kind}: it is damaged or cut short ({detail!r}).") from error


def _header(file: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _load(file: Any, size: int, name: str) -> Array:
    shape, dtype = _header(file)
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


def _as_matrix(array: Array, name: str, *, vector: bool = False) -> Array:
    if array.dtype.kind not in "biuf":
        held = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, f"values of type {array.dtype}")
        raise InputError(f"{name} holds {held}. Only real numbers are supported.")
    if array.ndim != 2 and not (vector and array.ndim == 1):
        raise InputError(f"{name} has shape {array.shape}. It must be a matrix, square if it is a kernel.")
    # Single precision is kept, because it tells how much asymmetry is round-off.
    narrow = array.dtype.kind == "f" and array.itemsize < 8
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = array.astype(array.dtype.newbyteorder("=") if narrow else np.float64, copy=False)
    return matrix if matrix.ndim == 2 else matrix[:, None]


def read_npy(file: Any, reading: Reading, *, vector: bool) -> MatrixFile:
    size = file.seek(0, 2)
    file.seek(0)
    with damage_reported(reading.name, ".npy file"):
        return MatrixFile(_as_matrix(_load(file, size, reading.name), reading.name, vector=vector))


class _Archive:
    def __init__(self, archive: zipfile.ZipFile, reading: Reading) -> None:
        self._archive, self._reading = archive, reading
        self.members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}

    def __getitem__(self, key: str) -> Array:
        member, name = self.members[key], f"{self._reading.name} (array {key[:40]!r})"
        limits.require_modest_packing(member.compress_size, member.file_size, name, free=limits.ANY_RATIO_ARRAY_BYTES)
        with self._archive.open(member) as file:
            return _load(file, member.file_size, name)

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        with self._archive.open(self.members[key]) as file:
            return _header(file)

    def labels(self, key: str, count: int) -> Labels:
        """Text labels, if there is one for each object. Numbers under this name are usually classes."""
        if key not in self.members or self.header(key)[0] != (count,) or self.header(key)[1].kind not in "US":
            return None
        labels = as_index(self[key].astype(str).tolist())
        return labels if labels.is_unique else None

    def chosen_key(self, *, vector: bool) -> str:
        options, name = self._reading.options, self._reading.name
        if options.key is not None and options.key in self.members:
            return options.key
        if options.key is not None:
            raise InputError(f"{name} has no array {options.key!r}. It has {list_names(self.members)}.")
        if "header" in self.members and self.header("header")[1] == np.uint8:
            raise InputError(f"{name} is a saved result or model, not a plain matrix. Open it with gramsmith.load.")
        keys = [key for key in self.members if len(self.header(key)[0]) == 2]
        keys = list(self.members) if vector and not keys else keys
        if not keys:
            raise InputError(f"{name} holds no matrix: none of its arrays ({list_names(self.members)}) has two axes.")
        if len(keys) > 1:
            raise options.ask("key", f"{name} holds several matrices: {list_names(keys)}.", (keys[0], "or another"))
        return keys[0]

    def sparse_matrix(self) -> MatrixFile:
        kind, shape = self["format"].astype(str).item(), tuple(int(side) for side in self["shape"])
        data = self["data"]
        limits.require_sparse(max(shape), data.size, self._reading.name)
        _as_matrix(data.reshape(-1, 1), self._reading.name)
        if kind == "coo":
            coordinates = tuple(self["coords"]) if "coords" in self.members else (self["row"], self["col"])
            stored = sparse.coo_array((data, coordinates), shape=shape)
        elif kind == "dia":
            stored = sparse.dia_array((data, self["offsets"]), shape=shape).tocoo()
        else:
            build = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[kind]
            compressed = build((data, self["indices"], self["indptr"]), shape=shape)
            compressed.check_format()
            stored = compressed.tocoo()
        stored.sum_duplicates()  # which is what they mean to SciPy
        rows, columns = stored.coords
        table = PairTable(rows, columns, None, None, stored.data.astype(float), shape=stored.shape)
        return assemble(table, self._reading, stay_sparse=True)


def read_npz(zipped: zipfile.ZipFile, reading: Reading, *, vector: bool) -> MatrixFile:
    with damage_reported(reading.name, ".npz archive"):
        archive = _Archive(zipped, reading)
        if not archive.members:
            raise InputError(f"{reading.name} is a zip archive, but neither .npz nor xlsx. Unpack it, or export CSV.")
        if {"format", "shape", "data"} <= archive.members.keys():
            found = archive.sparse_matrix()
        else:
            found = MatrixFile(_as_matrix(archive[archive.chosen_key(vector=vector)], reading.name, vector=vector))
        found.rows = archive.labels("labels", found.values.shape[0])
        found.columns = archive.labels("column_labels", found.values.shape[1])
        return found
