"""From a path, standard input or an open file to its unpacked bytes and its lines."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any

from gramsmith._errors import GramsmithError, InputError
from gramsmith._io import limits
from gramsmith._io.options import Reading
from gramsmith._io.text import Block, Line, opening_of, printed_lines, text_blocks
from gramsmith._memory import require_memory
from gramsmith._types import PathLike

Readable = PathLike | IO[bytes] | IO[str]

STANDARD_STREAM = "-"
SAMPLE_LINES = 200
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz")
_CHUNK_BYTES = 2**20  # small enough that each pass over a block finds it in the cache
_MEMORY_CHECK_BYTES = 2**26
_MAGIC_BYTES = 6
_SAMPLE_CHARACTERS = 2**19
GLANCED_CHARACTERS = 300
_MAX_PRINTED_CHARACTERS = 2**28
_MAX_LINES_PER_BYTE, _ANY_RATIO_LINES = 25, 2**21  # of a compressed file
_UNPACKERS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)


def unpacked_name(path: str) -> str:
    return path.rpartition(".")[0] if PurePath(path.lower()).suffix in _PACKED_SUFFIXES else path


def suffix_of(path: str) -> str:
    """The suffix that tells the format, so ".csv" for "K.CSV.gz", and ".grm.bin" for "a.grm.bin"."""
    plain = PurePath(unpacked_name(path).lower())
    return PurePath(plain.stem).suffix + plain.suffix if plain.suffix == ".bin" else plain.suffix


def split_part(path: Readable) -> tuple[Readable, str | None]:
    """Take the sheet or key off "book.xlsx:NAME" or "arrays.npz:NAME"."""
    if isinstance(path, str | os.PathLike) and not os.path.lexists(path):
        file, _, part = os.fsdecode(path).rpartition(":")
        if suffix_of(file) in (".npz", ".xlsx", ".xlsm"):
            return file, part
    return path, None


class _Counted(io.RawIOBase):
    """A stream that cannot seek, with its first bytes put back."""

    def __init__(self, stream: IO[bytes] | IO[str]) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self.start, self.count = b"", 0
        while len(self.start) < _MAGIC_BYTES and (more := self._take(_CHUNK_BYTES)):
            self.start += more
        self._pending = io.BytesIO(self.start)

    def _take(self, size: int) -> bytes:
        data = self._read(size)
        return data.encode("utf-8", "replace") if isinstance(data, str) else bytes(data)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._pending.readinto(buffer)):
            # Encoded text may be longer than what was asked for, so the rest waits.
            self._pending = io.BytesIO(self._take(len(buffer)))
            size = self._pending.readinto(buffer)
        self.count += size
        return size


class Source:
    """An open file's unpacked bytes. If `live`, they are handed on as they arrive."""

    def __init__(self, stream: IO[bytes], reading: Reading, *, own: bool, live: bool) -> None:
        self.reading, self.suffix, self._live = reading, suffix_of(reading.name), live
        self._file = stream if own and stream.seekable() else None
        self._open(stream)
        if self._file is not None and self._packed:
            self._try_unpacking()
            stream.seek(0)
            self._open(stream)
        self.head = b""
        while len(self.head) < _MAGIC_BYTES and (more := self._next_chunk()):
            self.head += more

    def _open(self, stream: IO[bytes]) -> None:
        self._counted, self._unpacked, self._n_lines = _Counted(stream), 0, 0
        unpackers = [unpack for magic, unpack in _UNPACKERS.items() if self._counted.start.startswith(magic)]
        if self.reading.bare and unpacked_name(self.reading.name) == self.reading.name:
            unpackers = []
        self._packed = bool(unpackers)
        self._stream = unpackers[0](self._counted) if unpackers else io.BufferedReader(self._counted)

    def _try_unpacking(self) -> None:
        # Unpacking is a hundred times quicker than parsing, so a bomb is found before any of it is parsed.
        while self._counted.count * limits.MAX_PACKING_RATIO < limits.ANY_RATIO_TEXT_BYTES and self._next_chunk():
            pass

    def _next_chunk(self) -> bytes:
        try:
            chunk: bytes = self._stream.read1(_CHUNK_BYTES) if self._live else self._stream.read(_CHUNK_BYTES)
        except _DAMAGE as error:
            raise InputError(f"Cannot read {self.reading.name}, which is damaged or cut short: {error}.") from error
        self._unpacked += len(chunk)
        limits.require_modest_packing(self._counted.count, self._unpacked, self.reading.name)
        self._n_lines += chunk.count(b"\n") if self._packed else 0  # each costs far more than its bytes
        if self._n_lines > max(_ANY_RATIO_LINES, _MAX_LINES_PER_BYTE * self._counted.count):
            raise InputError(
                f"{self.reading.name} unpacks to over {_MAX_LINES_PER_BYTE} lines for each of its bytes, which is the "
                "limit. If it is meant to, store it without compression."
            )
        return chunk

    def chunks(self) -> Iterator[bytes]:
        chunk = self.head
        while chunk:
            yield chunk
            chunk = self._next_chunk()

    @cached_property
    def seekable(self) -> IO[bytes]:
        """The whole file, for formats that cannot be read from start to end."""
        if self._file is not None and not self._packed:
            return self._file
        whole, checked = io.BytesIO(), 0
        for chunk in self.chunks():
            whole.write(chunk)
            if whole.tell() > checked + _MEMORY_CHECK_BYTES:
                checked = whole.tell()
                require_memory(checked, f"Unpacking {self.reading.name}", "Read it from an uncompressed file.")
        return whole

    @property
    def is_zip(self) -> bool:
        return self.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    @cached_property
    def archive(self) -> zipfile.ZipFile:
        with damage_reported(self.reading.name, "xlsx or .npz file"):
            return zipfile.ZipFile(self.seekable)

    @cached_property
    def later_blocks(self) -> Iterator[Block]:
        """The text that has not been taken yet."""
        return text_blocks(self.chunks(), self.reading)

    @cached_property
    def opening(self) -> Block:
        """Enough of the text to tell its format and layout."""
        return opening_of(
            self.later_blocks,
            lambda lines: len(lines) >= SAMPLE_LINES or (len(lines) > 3 and sum(map(len, lines)) > _SAMPLE_CHARACTERS),
        )

    @cached_property
    def sample(self) -> list[str]:
        """The first lines that are not blank."""
        return list(islice(filter(str.strip, self.opening[1]), SAMPLE_LINES))

    @cached_property
    def glance(self) -> str:
        """How those lines start, for a signature to be sought in."""
        return "\n".join(line[:GLANCED_CHARACTERS] for line in self.sample).replace("\xa0", " ")

    @cached_property
    def lines(self) -> list[Line]:
        """All that are not blank, for formats that are printed for people and so are never huge."""
        lines, size = list[Line](), 0
        for block in self.blocks():
            lines += printed_lines(block)
            size += sum(map(len, block[1]))
            if len(lines) > limits.MAX_TABLE_ROWS or size > _MAX_PRINTED_CHARACTERS:
                raise InputError(
                    f"{self.reading.name} has over {limits.MAX_TABLE_ROWS:,} lines or {_MAX_PRINTED_CHARACTERS:,} "
                    "characters, which is the limit for its format. Export the matrix as CSV."
                )
            if size > _CHUNK_BYTES:
                require_memory(40 * size, f"Reading {self.reading.name}", "Export the matrix as CSV.")
        return lines

    def blocks(self) -> Iterator[Block]:
        return chain([self.opening], self.later_blocks)


def name_of(path: Readable) -> str:
    if isinstance(path, str | os.PathLike):
        return "standard input" if os.fsdecode(path) == STANDARD_STREAM else os.fsdecode(path)
    if not hasattr(path, "read"):
        raise InputError(f"Expected a path or an open file, not {type(path).__name__}.")
    return str(getattr(path, "name", "the file"))


@contextmanager
def open_source(path: Readable, reading: Reading, *, live: bool) -> Iterator[Source]:
    stream: Any = path
    if (own := isinstance(path, str | os.PathLike)) and os.fsdecode(stream) == STANDARD_STREAM:
        if sys.stdin is None or sys.stdin.closed:
            raise InputError("Standard input is closed. Name a file.")
        stream, own = getattr(sys.stdin, "buffer", sys.stdin), False
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(open(os.path.expanduser(reading.name), "rb")) if own else stream
            source = Source(stream, reading, own=own, live=live)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {reading.name}: {getattr(error, 'strerror', None) or error}.") from error
        yield source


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
