"""Where output goes and in which format, and how cells are spelled in delimited text."""

import bz2
import gzip
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gramsmith._errors import InputError, import_extra
from gramsmith._inputs import check_choice
from gramsmith._io.labels import guarded
from gramsmith._io.source import STANDARD_STREAM, suffix_of
from gramsmith._storage import atomic_path

OUTPUT_FORMATS = ("csv", "tsv", "xlsx", "parquet", "npy", "npz", "mtx", "long", "phylip", "libsvm")
UNKNOWN = "NaN"  # the one spelling that NumPy, pandas, R and MATLAB all read
_BY_SUFFIX = {f".{name}": name for name in OUTPUT_FORMATS} | {
    "": "csv",
    ".txt": "tsv",
    ".tab": "tsv",
    ".pq": "parquet",
    ".phy": "phylip",
    ".dist": "phylip",
    ".svm": "libsvm",
}
_EXTRAS = {"xlsx": ("openpyxl", "excel"), "parquet": ("pyarrow", "parquet")}
_PACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),  # no name or time, so equal input gives equal bytes
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115
}
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^#|^`|^sep=')


def check_output(path: Any, format: str | None = None) -> str:
    """The format in which `path` would be written. Raises whatever would stop that, so call it before long work."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path to write to, not {type(path).__name__}. The path comes first.")
    name = os.fsdecode(path)
    if format is None and (format := _BY_SUFFIX.get(suffix_of(name))) is None:
        raise InputError(
            f"Cannot tell a format from the suffix of {name}. Use .csv, .tsv, .xlsx, .parquet, .npy, .npz, .mtx, "
            ".phy or .libsvm."
        )
    check_choice(format, "The output format", OUTPUT_FORMATS)
    if format in _EXTRAS:
        import_extra(*_EXTRAS[format], f"Writing {format}")
    if name != STANDARD_STREAM and not os.path.isdir(folder := os.path.dirname(os.path.expanduser(name)) or "."):
        raise InputError(f"Cannot write {name}: the folder {folder} does not exist.")
    return format


class _TextOutput:
    """Standard output where it takes no bytes, as in a notebook."""

    def write(self, data: bytes) -> None:
        try:
            sys.stdout.write(bytes(data).decode())
        except UnicodeDecodeError:
            raise InputError("Standard output takes only text here. Name a file.") from None

    def flush(self) -> None:
        sys.stdout.flush()


@contextmanager
def open_sink(path: Any) -> Iterator[Any]:
    """A binary file that replaces `path` only once it is complete, packed if the suffix says so; or standard output."""
    if (name := os.fsdecode(path)) == STANDARD_STREAM:
        sys.stdout.flush()
        output = getattr(sys.stdout, "buffer", None) or _TextOutput()
        yield output
        output.flush()
        return
    with atomic_path(os.path.expanduser(name)) as scratch, open(scratch, "wb") as file, ExitStack() as stack:
        pack = _PACKERS.get(Path(name).suffix.lower())
        yield file if pack is None else stack.enter_context(pack(file))


def text_cell(text: str) -> str:
    """Text as a cell of a CSV or TSV file: quoted where needed, and never a formula."""
    text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def number_cells(values: list[float], decimals: int | None) -> list[str]:
    """The shortest text that reads back as the same floats, or `decimals` places."""
    cells = list(map(repr, values)) if decimals is None else [f"{value:z.{decimals}f}" for value in values]
    return [UNKNOWN if cell == "nan" else cell for cell in cells] if "nan" in cells else cells
