"""The versioned .npz archive that holds results and models.

An archive's member `header` is UTF-8 JSON: {"format": version, "kind": name, "state": tree}. Arrays are further
members, to which the tree refers by name. Nothing is pickled.
"""

import json
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from scipy import sparse

from gramsmith._errors import DataWarning, InputError
from gramsmith._memory import require_memory
from gramsmith._storage.destinations import atomic_path
from gramsmith._types import Array, PathLike

FORMAT_VERSION = 2  # 1 lacks the keys that have a default in their schema
_Members = dict[int, tuple[str, Array]]  # by identity: the name in the archive, and the array


def save_state(path: PathLike, kind: str, state: Mapping[str, object]) -> None:
    """Store a tree of dicts, lists, tuples, scalars, arrays, sparse matrices and pandas indexes."""
    arrays: _Members = {}
    header = json.dumps({"format": FORMAT_VERSION, "kind": kind, "state": _encode(state, arrays)})
    with atomic_path(path) as scratch, open(scratch, "wb") as file:
        np.savez(file, header=np.frombuffer(header.encode(), dtype=np.uint8), **dict[str, Any](arrays.values()))


def load_state(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and the tree that `save_state` stored."""
    try:
        with open(path, "rb") as file:
            return _read(file, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _read(file: IO[bytes], path: PathLike) -> tuple[str, dict[str, Any]]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if any(m.compress_type == zipfile.ZIP_STORED and m.file_size != m.compress_size for m in members):
                raise zipfile.BadZipFile("a member has two sizes")
            require_memory(sum(m.file_size for m in members), f"Loading {path}", "Open it on a larger machine.")
            header = json.loads(_member(archive, "header").tobytes())
            if header["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format']}, and this gramsmith reads up to version "
                    f"{FORMAT_VERSION}. Upgrade gramsmith to open it."
                )
            return header["kind"], _decode(header["state"], archive)
    except (InputError, DataWarning):
        raise
    except Exception as error:  # neither zipfile nor NumPy says what it may raise on damaged bytes
        raise InputError(
            f"{path} is not a saved gramsmith result or model, or it is damaged. A plain matrix opens with read_matrix."
        ) from error


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # only the last byte brings the checksum to bear, and a damaged shape stops short of it
            raise zipfile.BadZipFile(f"{name} is longer than its shape")
    return array


def is_storable(item: Any) -> bool:
    """Whether a saved file gives this object back as it is, without a pickle."""
    if type(item) in (list, tuple, dict):
        return all(map(is_storable, item.items() if type(item) is dict else item))
    if type(item) is np.ndarray:
        return not item.dtype.hasobject
    if isinstance(item, np.generic):
        return item.dtype.kind in "biufU"
    return item is None or type(item) in (bool, int, float, str, bytes)


def _encode(node: Any, arrays: _Members) -> object:
    if isinstance(node, np.generic) and node.dtype.kind in "biufU":
        node = node.item()
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, list):
        return [_encode(item, arrays) for item in node]
    if isinstance(node, tuple):
        return {"tuple": _encode(list(node), arrays)}
    if isinstance(node, bytes):
        return {"bytes": node.hex()}
    if isinstance(node, Mapping):
        return {"dict": [[_encode(key, arrays), _encode(value, arrays)] for key, value in node.items()]}
    if isinstance(node, np.ndarray):
        if node.dtype == object:
            return {"objects": _encode([node.shape, list(node.ravel())], arrays)}
        name, _ = arrays.setdefault(id(node), (f"array{len(arrays)}", node))  # one that occurs twice is stored once
        return {"array": name}
    if sparse.issparse(node):
        rows = sparse.csr_array(node)
        return {"csr": _encode([rows.data, rows.indices, rows.indptr, rows.shape], arrays)}
    from gramsmith._storage.labels import taken_apart

    if (label := taken_apart(node)) is not None:
        return {label[0]: _encode(label[1], arrays)}
    raise InputError(
        f"Cannot save a value of type {type(node).__name__}: stored files hold numbers, text and arrays, never "
        "pickles. Use text, numbers or timestamps as labels."
    )


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return [_decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    parts = _decode(content, archive)
    match tag:
        case "tuple":
            return tuple(parts)
        case "bytes":
            return bytes.fromhex(parts)
        case "dict":
            return dict(parts)
        case "array":
            return _member(archive, parts)
        case "objects":
            return np.fromiter(parts[1], dtype=object).reshape(parts[0])
        case "csr":
            matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
            matrix.check_format()
            return matrix
    from gramsmith._storage.labels import put_together

    return put_together(tag, parts)
