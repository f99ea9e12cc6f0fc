"""Where output goes: to a file that appears only once it is complete, or to standard output."""

import bz2
import gzip
import io
import lzma
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from gramsmith._errors import InputError
from gramsmith._io.source import STANDARD_STREAM
from gramsmith._storage import open_destination
from gramsmith._types import PathLike

_PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    # gzip.open would store the scratch file's name and the time, and equal input should give equal bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115
}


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
def open_sink(path: PathLike, *, seekable: bool = False) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is complete, packed if the suffix says so; or a stream."""
    with ExitStack() as stack:
        if (name := os.fsdecode(path)) == STANDARD_STREAM:
            sys.stdout.flush()
            file: Any = getattr(sys.stdout, "buffer", None) or _TextOutput()
            stack.callback(file.flush)
        else:
            file = stack.enter_context(open_destination(os.path.expanduser(name)))
            if pack := _PACKERS.get(Path(name).suffix.lower()):
                file = stack.enter_context(pack(file))
        # Standard output may be appended to a file, where going back to mend a header would add to the end.
        if seekable and (name == STANDARD_STREAM or not (isinstance(file, io.BufferedWriter) and file.seekable())):
            yield (content := io.BytesIO())
            file.write(content.getbuffer())
        else:
            yield file
