"""Which reader a file goes to. Its content decides; the suffix only helps where the content cannot."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace

from gramsmith._errors import InputError
from gramsmith._inputs import check_choice
from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.registry import BY_INPUT_SUFFIX, BY_NAME, FORMATS
from gramsmith._io.options import Reading, ReadOptions
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import Readable, Source, name_of, open_source, split_part, suffix_of

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls) or one with a password. Save it as plain xlsx or as CSV",
    b"MATLAB ": "a MATLAB file. Export it as CSV",
    b"\x89HDF": "an HDF5 file. Export it as .npy or CSV",
    b"X\n\0\0": "an R data file. Export it with write.csv",
    b"RDX": "an R data file. Export it with write.csv",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it with zstd -d or plink2 --zst-decompress",
    b"%PDF": "a PDF document. Export the table as CSV",
} | {
    bytes([0x80, protocol]): "a pickle, and gramsmith never loads one. Save it as .npy or CSV"
    for protocol in (2, 3, 4, 5)
}
_BRACKETED = re.compile(r'\[\[ *-?\d|\{"')


def opened(
    path: Readable,
    options: ReadOptions,
    *,
    square: bool | None,
    values: bool = True,
    vector: bool = False,
    live: bool = False,
) -> AbstractContextManager[Source]:
    """Open a file, or the sheet or array that "FILE:NAME" names. `Reading` explains what the caller may expect."""
    if options.format is not None:
        check_choice(options.format, options.name("format"), FORMATS)
    path, part = split_part(path)
    options = options if part is None else replace(options, sheet=part, key=part)
    format = options.format or BY_INPUT_SUFFIX.get(suffix_of(name_of(path)))
    reading = Reading(
        name_of(path), options, square, values, vector, format, format is not None and BY_NAME[format].bare
    )
    return open_source(path, reading, live=live)


def binary_handler(source: Source) -> Handler | None:
    if source.reading.bare:
        return BY_NAME[source.reading.format or ""].handler
    for magic, kind in _FOREIGN.items():
        if source.head.startswith(magic):
            raise InputError(f"{source.reading.name} is {kind}.")
    return next((f.handler for f in BY_NAME.values() if f.binary and f.handler.claims(source)), None)


def _text_handler(source: Source) -> Handler:
    reading, named = source.reading, BY_NAME.get(source.reading.format or "")
    if named is not None and named.binary and source.head:
        cause = f"{reading.name} does not start as a file in the format {named.name} does."
        raise reading.options.ask("format", cause, ("csv", "if it is text"))
    if not source.sample:
        raise InputError(f"{reading.name} is empty. It should hold {'a matrix' if reading.values else 'pairs'}.")
    if source.suffix == ".json" or _BRACKETED.match(source.sample[0].strip()):
        raise InputError(f"{reading.name} is JSON or a printed array, which gramsmith does not read. Export it as CSV.")
    for handler in (format.handler for format in BY_NAME.values() if not format.binary):
        if handler.claims(source) or (named is None and handler.resembles(source)):
            return handler
    return (named or BY_NAME["csv"]).handler


def read_source(source: Source) -> MatrixFile | PairTable:
    """A file's content as it is stored."""
    stored = ((binary_handler(source) or _text_handler(source)).read or read_delimited)(source)
    source.reading.require_table()
    return stored
