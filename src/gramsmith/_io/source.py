"""From a path, standard input or an open file to unpacked bytes, and from bytes to whole lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import Any

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.options import Reading
from gramsmith._memory import require_memory

STANDARD_STREAM = "-"
PACKED_SUFFIXES = (".gz", ".bz2", ".xz")
_CHUNK_BYTES = 2**20  # small enough that each pass over a block finds it in the cache
_MEMORY_CHECK_BYTES = 2**26
_MAGIC_BYTES = 6
_LONG_LINE = 500
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Bytes that are not UTF-8 arrive as lone surrogates, and are then read as Windows would read them.
_AS_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)}
_NOISE = "\0\x01\x1a\ufeff"  # padding, our own cell separator, DOS's end of file, byte-order marks


def suffix_of(path: str) -> str:
    """The suffix that tells the format, so ".csv" for "K.CSV.gz"."""
    plain = PurePath(path.lower())
    return (PurePath(plain.stem) if plain.suffix in PACKED_SUFFIXES else plain).suffix


def split_part(path: Any) -> tuple[Any, str | None]:
    """Take the sheet or key off "book.xlsx:NAME" or "arrays.npz:NAME"."""
    if isinstance(path, str | os.PathLike) and not os.path.lexists(path):
        file, _, part = os.fsdecode(path).rpartition(":")
        if suffix_of(file) in (".npz", ".xlsx", ".xlsm"):
            return file, part
    return path, None


class _Counted(io.RawIOBase):
    """A stream that cannot seek, with its first bytes put back."""

    def __init__(self, stream: Any) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self._pending = b""
        self.count = 0
        while len(self._pending) < _MAGIC_BYTES and (more := self._take(_MAGIC_BYTES)):
            self._pending += more
        self.magic = self._pending

    def _take(self, size: int) -> bytes:
        data = self._read(size)
        return data.encode("utf-8", "replace") if isinstance(data, str) else bytes(data)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pending or self._take(len(buffer))
        size = min(len(buffer), len(data))
        buffer[:size], self._pending = data[:size], data[size:]
        self.count += size
        return size


class Source:
    """An open file's unpacked bytes. If `live`, they are handed on as they arrive."""

    def __init__(self, stream: Any, name: str, suffix: str, *, own: bool, live: bool) -> None:
        self.name, self.suffix, self._live = name, suffix, live
        self._file = stream if own and stream.seekable() else None
        self._open(stream)
        if self._file is not None and self._packed:
            self._try_unpacking()
            stream.seek(0)
            self._open(stream)
        self.head = b""
        while len(self.head) < _MAGIC_BYTES and (more := self._next_chunk()):
            self.head += more

    def _open(self, stream: Any) -> None:
        self._counted, self._unpacked = _Counted(stream), 0
        unpackers = [unpack for magic, unpack in _UNPACKERS.items() if self._counted.magic.startswith(magic)]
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
            raise InputError(f"Cannot read {self.name}, which is damaged or cut short: {error}.") from error
        self._unpacked += len(chunk)
        limits.require_modest_packing(self._counted.count, self._unpacked, self.name)
        return chunk

    def chunks(self) -> Iterator[bytes]:
        chunk = self.head
        while chunk:
            yield chunk
            chunk = self._next_chunk()

    def seekable(self) -> Any:
        """The whole file, for formats that cannot be read from start to end."""
        if self._file is not None and not self._packed:
            self._file.seek(0)
            return self._file
        whole, checked = io.BytesIO(), 0
        for chunk in self.chunks():
            whole.write(chunk)
            if whole.tell() > checked + _MEMORY_CHECK_BYTES:
                checked = whole.tell()
                require_memory(checked, f"Unpacking {self.name}", "Read it from an uncompressed file.")
        whole.seek(0)
        return whole


@contextmanager
def open_source(path: Any, *, live: bool = False) -> Iterator[Source]:
    with ExitStack() as stack:
        own = False
        if hasattr(path, "read"):
            stream, name = path, str(getattr(path, "name", "the file"))
        elif not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected a path or an open file, not {type(path).__name__}.")
        elif (name := os.fsdecode(path)) == STANDARD_STREAM:
            if sys.stdin is None or sys.stdin.closed:
                raise InputError("Standard input is closed. Name a file.")
            stream, name = getattr(sys.stdin, "buffer", sys.stdin), "standard input"
        else:
            own = True
        try:
            if own:
                stream = stack.enter_context(open(os.path.expanduser(name), "rb"))
            source = Source(stream, name, suffix_of(name), own=own, live=live)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error
        yield source


def _guess_encoding(head: bytes, reading: Reading) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    sample = head[:1024]
    for zeros, others, encoding in ((sample[1::2], sample[::2], "utf-16-le"), (sample[::2], sample[1::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 3 and others.count(0) < len(others) / 10:
            return encoding
    if sum(byte < 9 or 14 <= byte < 26 for byte in sample) > max(4, len(sample) / 20):
        raise InputError(
            f"{reading.name} is not text, and not a binary format that gramsmith reads (xlsx, Parquet, .npy, .npz). "
            "Export it as CSV."
        )
    return None


def _decoded(source: Source, reading: Reading) -> Iterator[str]:
    encoding = reading.options.encoding or _guess_encoding(source.head, reading)
    characters = codecs.getincrementaldecoder(encoding or "utf-8")("strict" if encoding else "surrogateescape")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    try:
        yield from map(decoder.decode, source.chunks())
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        cause = f"{reading.name} is not valid {encoding} text, or is cut short."
        raise reading.options.ask("encoding", cause, ("NAME", "with the encoding that it was saved in")) from error


def _cleaned(text: str, reading: Reading) -> str:
    for character in _NOISE:
        if character in text:
            text = text.replace(character, "")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            remedy = reading.options.spell("encoding", "NAME")
            reading.note(f"not UTF-8, so read as Windows-1252. If labels look wrong, pass {remedy}.")
            return text.translate(_AS_WINDOWS).encode(errors="replace").decode()
    return text


def _split_lines(text: str) -> list[str]:
    """As text.split("\\n"), which looks at each character in turn where str.find leaps."""
    lines, start = list[str](), 0
    while (end := text.find("\n", start)) >= 0:
        if len(lines) > 2 and end < _LONG_LINE * len(lines):
            return lines + text[start:].split("\n")
        lines.append(text[start:end])
        start = end + 1
    return [*lines, text[start:]]


def text_blocks(source: Source, reading: Reading) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole lines, each run with the number of its first line. `skip_rows` is applied here."""
    pending, first, held = "", 1, False
    to_skip = reading.options.skip_rows or 0

    def block(lines: list[str]) -> tuple[int, list[str]]:
        skipped = max(0, to_skip - first + 1)
        return first + skipped, lines[skipped:]

    for text in _decoded(source, reading):
        pending += _cleaned(text, reading)
        # A quoted cell may hold a line end, so wait once for the closing quote.
        if held := not held and '"' in pending and pending.count('"', 0, pending.rfind("\n") + 1) % 2 == 1:
            continue
        *lines, pending = _split_lines(pending)
        if len(pending) > limits.MAX_LINE_CHARACTERS:
            raise InputError(
                f"{reading.at(first + len(lines))} is longer than the limit of {limits.MAX_LINE_CHARACTERS:,} "
                "characters. Put each row on a line of its own."
            )
        yield block(lines)
        first += len(lines)
    if pending:
        yield block(pending.removesuffix("\n").split("\n"))
