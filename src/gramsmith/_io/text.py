"""From bytes to whole lines of text."""

import codecs
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.options import NeedsOption, Reading

Block = tuple[int, list[str]]  # the number of the first line, and the lines
Line = tuple[int, str]  # with its number

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
_NOISE = "\0\x01\x1a\ufeff"  # padding, our own cell separator, DOS's end of file, byte-order marks
_LONG_LINE = 500
_MAX_IDLE_LINES = 500_000  # comments and blank lines, beyond ten for each other line
_IDLE = re.compile(r"\s*+($|[#%][ #%]|[#%][^\s,;|]*+$|[#%][^\d,;|\t]*+$)")  # not a pair whose ids start with #


def _unreadable(reading: Reading, kind: str = "") -> NeedsOption:
    kind = kind or "Unicode or Windows-1252, nor a binary format that gramsmith reads"
    cause = f"{reading.name} is not text in {kind}, or it is cut short. Export it as CSV in UTF-8."
    return reading.options.ask("encoding", cause, ("NAME", "if it is text in another encoding"))


def _ascii_share(text: str) -> float:
    return (len(text.encode("ascii", "ignore")) - text.count("\0")) / max(len(text), 1)


def _encoding_of(data: bytes, reading: Reading) -> str:
    from charset_normalizer import from_bytes

    # The library's own ranking and threshold are made for prose, and take small UTF-8 tables for UTF-16 or
    # Windows-1252 (tests/io/test_encodings.py). The right reading of a table is the one richest in ASCII.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = max(matches, key=lambda match: _ascii_share(str(match)), default=None)
    if best is None or (str(best) and not _ascii_share(str(best))):
        raise _unreadable(reading)
    if not best.encoding.startswith("utf"):
        remedy = reading.options.spell("encoding", "NAME")
        reading.note(f"not Unicode, so read as Windows-1252. If labels look wrong, pass {remedy}.")
    return best.encoding


def _decoded(chunks: Iterator[bytes], reading: Reading) -> Iterator[str]:
    """The first chunk that is not plain ASCII settles the encoding, however late. What then breaks it is refused."""
    encoding, decoder = reading.options.encoding, None
    try:
        for k, chunk in enumerate(chunks):
            if encoding is None and (not chunk.isascii() or (k == 0 and b"\0" in chunk)):
                while _may_split_a_character(chunk) and (more := next(chunks, b"")):
                    chunk += more
                encoding = _encoding_of(chunk, reading)
            if encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
            text = decoder.decode(chunk) if decoder else chunk.decode()
            if k == 0 and not reading.options.encoding and _is_binary(text[:1024]):
                raise _unreadable(reading)
            yield text
        yield decoder.decode(b"", final=True) if decoder else ""
    except UnicodeError as error:
        raise _unreadable(reading, f"{encoding} throughout") from error


def _may_split_a_character(chunk: bytes) -> bool:
    is_wide = b"\0" in chunk
    return len(chunk) < limits.MAX_LINE_CHARACTERS and (not chunk[-2:].isascii() or (is_wide and len(chunk) % 4 > 0))


def _is_binary(sample: str) -> bool:
    return len(_CONTROL.findall(sample)) > max(4, len(sample) / 20)


def _split_lines(text: str) -> list[str]:
    """As text.split("\\n"), which looks at each character in turn where str.find leaps."""
    lines, start = list[str](), 0
    while (end := text.find("\n", start)) >= 0:
        if len(lines) > 2 and end < _LONG_LINE * len(lines):
            return lines + text[start:].split("\n")
        lines.append(text[start:end])
        start = end + 1
    return [*lines, text[start:]]


def _count_idle(lines: list[str]) -> int:
    """The comments and blank lines, unless a sample shows that they are few."""
    sample = lines[::61]
    if 2 * sum(_IDLE.match(line) is not None for line in sample) < len(sample):
        return 0
    return sum(count for line, count in Counter(lines).items() if _IDLE.match(line))


def text_blocks(chunks: Iterator[bytes], reading: Reading) -> Iterator[Block]:
    """Runs of whole lines, each run with the number of its first line. `skip_rows` is applied here."""
    pending, first, held, idle = "", 1, False, 0
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    to_skip = reading.options.skip_rows or 0

    def block(lines: list[str]) -> Block:
        skipped = max(0, to_skip - first + 1)
        return first + skipped, lines[skipped:]

    for text in _decoded(chunks, reading):
        text = line_ends.decode(text)
        for character in _NOISE:
            if character in text:
                text = text.replace(character, "")
        pending += text
        # A quoted cell may hold a line end, so wait once for the closing quote.
        if held := not held and '"' in pending and pending.count('"', 0, pending.rfind("\n") + 1) % 2 == 1:
            continue
        *lines, pending = _split_lines(pending)
        if len(pending) > limits.MAX_LINE_CHARACTERS:
            raise InputError(
                f"{reading.at(first + len(lines))} is longer than the limit of {limits.MAX_LINE_CHARACTERS:,} "
                "characters. Put each row on a line of its own."
            )
        idle += _count_idle(lines)
        if idle > _MAX_IDLE_LINES + 10 * (first + len(lines) - idle):
            raise InputError(
                f"{reading.name} has over {_MAX_IDLE_LINES:,} comments and blank lines and little else, which is the "
                "limit. Remove them."
            )
        yield block(lines)
        first += len(lines)
    if pending:
        yield block(pending.removesuffix("\n").split("\n"))


def numbered(block: Block) -> list[Line]:
    """The lines that are not blank."""
    return [(number, line) for number, line in enumerate(block[1], block[0]) if line.strip()]


def printed_lines(block: Block) -> list[Line]:
    """The same, with plain spaces for those that a web page pads its tables with."""
    return [(number, line.replace("\xa0", " ")) for number, line in numbered(block)]


def opening_of(blocks: Iterator[Block], is_enough: Callable[[list[str]], bool]) -> Block:
    """The first block that is not blank, joined with as many of those that follow as are needed."""
    start, joined = 1, list[str]()
    for first, lines in blocks:
        start = start if joined else first
        joined += lines if joined or any(map(str.strip, lines)) else []
        if is_enough(joined):
            break
    return start, joined
