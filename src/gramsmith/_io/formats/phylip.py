"""PHYLIP distance matrices: a count, then each object's name and values, as a square or either triangle."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from gramsmith._errors import InputError, warn
from gramsmith._inputs import list_names
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler, as_text
from gramsmith._io.labels import as_index, tidy
from gramsmith._io.options import quoted
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table.cells import SEPARATOR, Numbers, is_integer
from gramsmith._io.table.grid import from_triangle, gather_rows, parse_rows
from gramsmith._io.table.rows import Row
from gramsmith._types import Array

_SUFFIXES = (".phy", ".phylip", ".dist")
_LEAST_IDENTITY = 60  # programs that estimate it report nothing far below 80
_NAME_WIDTH = 10
_RESERVED = set("():;,[]")  # the punctuation of a tree
_MAX_DIGITS = 18
_LINES_AT_ONCE = 1000
# A name ends at white space, at a tab, or after ten characters as in PHYLIP's own programs.
_NAME_ENDS: tuple[Callable[[str], int], ...] = (
    lambda line: len(line) - len(line.lstrip()) + len(line.split(None, 1)[0]),
    lambda line: line.find("\t") if "\t" in line else len(line),
    lambda line: _NAME_WIDTH,
)


def _resembles(source: Source) -> bool:
    lines, numbers = source.sample, Numbers(source.reading)
    if source.suffix in _SUFFIXES and lines[0].strip().isdigit():
        return True
    if len(lines) < 2 or not is_integer(count := lines[0].strip()) or len(count) > _MAX_DIGITS:
        return False
    first = lines[1].split()
    if int(count) == 1 and len(lines) > 2:
        return False  # the tip of a triangle
    if any(mark in lines[1] for mark in ",;") and not numbers.is_number(first[-1]):
        return False
    if numbers.is_text(first[0]):  # and not a header under a title that happens to be a year
        return len(first) <= 2 or numbers.is_number(first[-1])
    if any(numbers.is_fraction(line.split(None, 1)[0]) for line in lines[1:]) and len(first) == 1:
        return False  # a triangle without names, under its size
    return is_integer(first[0]) and (len(first) == int(count) + 1 > 2 or len(first) == 1 < len(lines[-1].split()))


def _records(lines: list[Row], counts: list[int], name_end: Callable[[str], int]) -> list[Row]:
    """Each object's name and values, joined over wrapped lines, for as long as they fit `counts`."""
    records: list[Row] = []
    remaining, names = iter(lines), set()
    for count, line in zip(counts, remaining, strict=False):
        end = name_end(line.text)
        name, cells = line.text[:end].strip(), line.text[end:].split()
        while len(cells) < count and (following := next(remaining, None)) is not None:
            cells += following.text.split()
        if len(cells) != count or name in names or not name:
            return records
        names.add(name)
        records.append(Row(line.line, SEPARATOR.join([name, *cells])))
    return records if next(remaining, None) is None else records[:-1]


def read_layout(source: Source) -> tuple[MatrixFile, bool]:
    """The matrix, and whether its diagonal is left out."""
    reading = source.reading
    rows = (Row(k, line) for first, lines in source.blocks() for k, line in enumerate(lines, first) if line.strip())
    if (top := next(rows, None)) is None or not is_integer(top.head) or len(top.head) > _MAX_DIGITS:
        where = reading.at(top.line if top else None)
        raise InputError(f"{where}: a PHYLIP matrix starts with the number of objects, alone on its line.")
    n, numbers = int(top.head), Numbers(reading)
    limits.require_dense(n, n, reading.name)
    enough = islice(rows, n * (n + 1) + 1)  # a line for each name and value, and one too many
    lines = [top, *gather_rows(iter(lambda: list(islice(enough, _LINES_AT_ONCE)), []), reading)]
    below = list(range(n))  # the number of values in each row of a triangle without its diagonal
    whole = list(range(1, n + 1))
    best: list[Row] = []
    error = None
    for name_end in _NAME_ENDS:
        for counts in ([n] * n, below, below[::-1], whole, whole[::-1]):
            records = _records(lines[1:], counts, name_end)
            best = max(best, records, key=len)
            if len(records) < max(n, 1):
                continue
            try:
                flat = parse_rows(records, 1, counts, numbers, reading)
            except InputError as refusal:
                error = error or refusal
                continue
            values = flat.reshape(n, n) if len(flat) == n * n else _mirrored(flat, counts)
            labels = as_index([tidy(record.head, reading) for record in records])
            return MatrixFile(values, labels, labels, lines=[record.line for record in records]), not min(counts)
    last = f"after {quoted(best[-1].head)} on line {best[-1].line}" if best else f"after line {lines[0].line}"
    raise error or InputError(
        f"{reading.name} declares {n:,} objects as a PHYLIP matrix, but what comes {last} does not fit. Each object "
        f"needs a name of its own and a full row or a triangle's worth of values. Pass "
        f"{reading.options.spell('skip_rows', lines[0].line)} if it is a plain table under a number."
    )


def are_identities(values: Array) -> bool:
    """Whether these could be identities of related sequences, in percent."""
    return bool(((values >= _LEAST_IDENTITY) & (values <= 100) | np.isnan(values)).all())


def as_distances(found: MatrixFile, source: Source, *, omitted: bool) -> MatrixFile:
    """A diagonal that is left out is a distance of zero. But other programs put similarities in this layout."""
    reading, values, diagonal = source.reading, found.values, source.reading.options.diagonal
    if omitted and diagonal is None:
        known = values[np.nan_to_num(values) != 0]  # some write 0 for sequences that are too unlike to compare
        cause = f"{reading.name} is a triangle without its diagonal, and may hold distances or"
        if source.suffix not in _SUFFIXES and are_identities(known) and (known % 1).any():
            raise reading.options.ask("diagonal", f"{cause} identities.", (100, "for identities"), (0, "for distances"))
        if 4 * (known < 0).sum() > len(known) and np.abs(known).max() <= 1:
            raise reading.options.ask("diagonal", f"{cause} correlations.", (1, "for correlations"), (0, "otherwise"))
        reading.note(f"the diagonal is left out, and was read as 0. {reading.options.name('diagonal')} sets another.")
        np.fill_diagonal(values, 0)
    if diagonal == 0 or (diagonal is None and not np.nan_to_num(values.diagonal()).any()):
        reading.note("PHYLIP files usually hold distances, which are not similarities.")
        found.kind = "distance"
    return found


def _read(source: Source) -> MatrixFile:
    found, omitted = read_layout(source)
    return as_distances(found, source, omitted=omitted)


def _mirrored(flat: Array, counts: list[int]) -> Array:
    values = from_triangle(flat, counts)
    return np.where(np.isnan(values), values.T, values)


def _lines(matrix: Outgoing) -> Iterator[str]:
    labels = matrix.object_names("PHYLIP")
    for label in labels:
        if not label.isprintable() or not label.strip():
            raise InputError(f"PHYLIP cannot hold the label {quoted(label)}. Rename it, or write CSV.")
    if odd := [label for label in labels if len(label.encode()) > _NAME_WIDTH or _RESERVED & set(label)]:
        warn(
            f"PHYLIP's own programs read names of up to {_NAME_WIDTH} characters without ( ) : ; , [ ], and will "
            f"refuse or misread {list_names(odd)}. Names are written whole, for programs that take the relaxed format."
        )
    gap = "\t" if any(" " in label for label in labels) else " "
    yield f"{len(labels):5d}\n"
    for label, cells in zip(labels, matrix.cells(), strict=True):
        yield f"{label:<{_NAME_WIDTH}}{gap}{' '.join(cells)}\n"


PHYLIP = Handler(resembles=_resembles, read=_read, write=as_text(_lines))
