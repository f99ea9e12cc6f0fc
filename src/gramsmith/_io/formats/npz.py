"""NumPy's .npz archives, and SciPy's sparse ones."""

import zipfile
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io import limits
from gramsmith._io.assembly import from_stored
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.npy import as_matrix, header_of, load_array
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import Source, damage_reported
from gramsmith._types import Array, Labels, PathLike


class _Archive:
    def __init__(self, archive: zipfile.ZipFile, reading: Reading) -> None:
        self._archive, self._reading = archive, reading
        self.members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}

    def __getitem__(self, key: str) -> Array:
        member, name = self.members[key], f"{self._reading.name} (array {key[:40]!r})"
        limits.require_modest_packing(member.compress_size, member.file_size, name, free=limits.ANY_RATIO_ARRAY_BYTES)
        with self._archive.open(member) as file:
            array = load_array(file, member.file_size, name)
            if file.read(1):  # only the last byte brings the checksum to bear, and a damaged shape stops short of it
                raise zipfile.BadZipFile(f"{key} is longer than its shape")
        return array

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
        with self._archive.open(self.members[key]) as file:
            return header_of(file)

    def labels(self, key: str, count: int) -> Labels:
        """Text labels, if there is one for each object. Numbers under this name are usually classes."""
        if key not in self.members or self.header(key)[0] != (count,) or self.header(key)[1].kind not in "US":
            return None
        labels = as_index(self[key].astype(str).tolist())
        return labels if labels.is_unique else None

    def chosen_key(self) -> str:
        options, name = self._reading.options, self._reading.name
        if options.key is not None and options.key in self.members:
            return options.key
        if options.key is not None:
            raise InputError(f"{name} has no array {options.key!r}. It has {list_names(self.members)}.")
        if "header" in self.members and self.header("header")[1] == np.uint8:
            raise InputError(f"{name} is a saved result or model, not a plain matrix. Open it with gramsmith.load.")
        keys = [key for key in self.members if len(self.header(key)[0]) == 2]
        keys = list(self.members) if self._reading.vector and not keys else keys
        if not keys:
            raise InputError(f"{name} holds no matrix: none of its arrays ({list_names(self.members)}) has two axes.")
        if len(keys) > 1:
            raise options.ask("key", f"{name} holds several matrices: {list_names(keys)}.", (keys[0], "or another"))
        return keys[0]

    def sparse_matrix(self) -> MatrixFile:
        """As scipy.sparse.load_npz, which would unpack each array unchecked."""
        kind, shape = self["format"].astype(str).item(), tuple(int(side) for side in self["shape"])
        data = self["data"]
        limits.require_sparse(max(shape), data.size, self._reading.name)
        limits.require_entries(max(shape), data.size, self._reading.name)
        as_matrix(data.reshape(-1, 1), self._reading)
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
        return from_stored(stored, self._reading)


def _read(source: Source) -> MatrixFile:
    reading = source.reading
    with damage_reported(reading.name, ".npz archive"):
        archive = _Archive(source.archive, reading)
        if not archive.members:
            raise InputError(f"{reading.name} is a zip archive, but neither .npz nor xlsx. Unpack it, or export CSV.")
        if {"format", "shape", "data"} <= archive.members.keys():
            found = archive.sparse_matrix()
        else:
            found = MatrixFile(as_matrix(archive[archive.chosen_key()], reading))
        if found.values.ndim == 3:
            return found
        found.rows = archive.labels("labels", found.values.shape[0])
        found.columns = archive.labels("column_labels", found.values.shape[1])
        return found


def _write(path: PathLike, matrix: Outgoing) -> None:
    members: dict[str, Any] = {"matrix": matrix.values}
    if sparse.issparse(matrix.values):  # as scipy.sparse.save_npz lays it out
        members = {name: getattr(matrix.values, name) for name in ("data", "indices", "indptr", "shape")}
        members |= {"format": b"csr", "_is_array": True}
    if matrix.rows is not None:
        members |= {"labels": matrix.rows, "column_labels": matrix.columns}
    with open_sink(path, seekable=True) as file:
        np.savez(file, **members)


NPZ = Handler(claims=lambda source: source.is_zip, read=_read, write=_write)
