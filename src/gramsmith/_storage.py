"""Atomic writes, and the versioned .npz archive that holds results and models.

An archive's member `header` is UTF-8 JSON: {"format": version, "kind": name, "state": tree}. Arrays are further
members, to which the tree refers by name. Nothing is pickled.
"""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs.tables import is_instance
from gramsmith._memory import require_memory
from gramsmith._types import Array, Index, PathLike

FORMAT_VERSION = 2  # 1 lacks the keys that have a default in their schema
_Members = dict[int, tuple[str, Array]]  # by identity: the name in the archive, and the array


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffixes, that replaces `path` only if the block ends without error."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    scratch = target.with_name(f".part-{secrets.token_hex(4)}-{Path(path).name[-100:]}")
    try:
        yield scratch
        with open(scratch, "rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()


def save_state(path: PathLike, kind: str, state: Mapping[str, object]) -> None:
    """Store a tree of dicts, lists, tuples, scalars, arrays, sparse matrices and pandas indexes."""
    arrays: _Members = {}
    header = json.dumps({"format": FORMAT_VERSION, "kind": kind, "state": _encode(state, arrays)})
    with atomic_path(path) as scratch, open(scratch, "wb") as file:
        np.savez(file, header=np.frombuffer(header.encode(), dtype=np.uint8), **dict[str, Any](arrays.values()))


def load_state(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and the tree that `save_state` stored."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_memory(unpacked, f"Loading {path}", "Open it on a larger machine.")
        with np.load(path, allow_pickle=False) as members:
            header = json.loads(members["header"].tobytes())
            if header["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format']}, and this gramsmith reads up to version "
                    f"{FORMAT_VERSION}. Upgrade gramsmith to open it."
                )
            return header["kind"], _decode(header["state"], members)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, MemoryError) as error:
        raise InputError(
            f"{path} is not a saved gramsmith result or model, or it is damaged. A plain matrix opens with read_matrix."
        ) from error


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
    if is_instance(node, "pandas", "Index"):
        return _encode_index(node, arrays)
    raise InputError(
        f"Cannot save a value of type {type(node).__name__}: stored files hold numbers, text and arrays, never "
        "pickles. Use text, numbers or timestamps as labels."
    )


def _encode_index(index: Index, arrays: _Members) -> object:
    if index.nlevels > 1:
        return {"levels": _encode([index.get_level_values(k) for k in range(index.nlevels)], arrays)}
    zone = getattr(index, "tz", None)
    if zone is not None:
        index = index.tz_convert(None)
    if str(index.dtype).startswith("period"):
        return {"periods": _encode([list(index.astype(str)), str(index.dtype), index.name], arrays)}
    return {"index": _encode([index.to_numpy(), index.name, zone and str(zone)], arrays)}


def _decode(node: Any, members: Mapping[str, Array]) -> Any:
    if isinstance(node, list):
        return [_decode(item, members) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    parts = _decode(content, members)
    match tag:
        case "tuple":
            return tuple(parts)
        case "bytes":
            return bytes.fromhex(parts)
        case "dict":
            return dict(parts)
        case "array":
            return members[parts]
        case "objects":
            return np.fromiter(parts[1], dtype=object).reshape(parts[0])
        case "csr":
            matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
            matrix.check_format()
            return matrix
    return _decode_index(tag, parts)


def _decode_index(tag: str, parts: Any) -> Any:
    import pandas as pd

    if tag == "levels":
        return pd.MultiIndex.from_arrays(parts)
    if tag == "periods":
        return pd.PeriodIndex(parts[0], dtype=parts[1], name=parts[2])
    if tag != "index":
        raise ValueError(f"unknown tag {tag!r}")
    values, name, zone = parts
    index = pd.Index(values, name=name, tupleize_cols=False)
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)
