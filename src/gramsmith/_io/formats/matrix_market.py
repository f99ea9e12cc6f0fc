"""Matrix Market files. Labels, which the format lacks, travel as JSON in two comments."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from inspect import signature
from itertools import chain

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.assembly import from_stored
from gramsmith._io.formats.handler import Handler, as_text
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading, quoted
from gramsmith._io.outgoing import Outgoing, number_cells
from gramsmith._io.records import MatrixFile, entries_of
from gramsmith._io.source import Source, damage_reported
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.text import Block
from gramsmith._types import Array, Labels

_BANNER = "%%matrixmarket"
_KIND = re.compile(
    _BANNER + r"\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)\s+(general|symmetric|skew-symmetric)"
)
_LABELS = re.compile(r"%\s*(row|column) labels: (\[.*\])")
_PLACE, _VALUE = r"[1-9][0-9]{0,8}+", r"-?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+|NaN|nan"
_LABELS_START = re.compile(r"%\s*(row|column) labels: \[")
_CONTINUED = "\\"  # ends a comment that goes on in the next
_COMMENT_CHARACTERS = 1000  # the format allows lines of 1,024
_MAX_COMMENTS = 100_000  # lines of a header, apart from our labels; and of comments and blanks among the entries
_ENTRIES_AT_ONCE = 2**16


def _claims(source: Source) -> bool:
    return source.sample[0].strip().lower().startswith(_BANNER)


def _require_few_comments(count: int, reading: Reading) -> None:
    if count > _MAX_COMMENTS:
        raise InputError(f"{reading.name} has over {_MAX_COMMENTS:,} comments and blank lines, which is the limit.")


def _split_header(blocks: Iterator[Block], reading: Reading) -> tuple[list[str], int, str, Iterator[Block]]:
    """The comments, the size line's number and text, and what follows it."""
    comments: list[list[str]] = []  # the banner and the labels, each in its pieces
    continued, skipped = False, 0
    for first, lines in blocks:
        for k, line in enumerate(lines):
            if (line := line.strip()) and not line.startswith("%"):
                return list(map("".join, comments)), first + k, line, chain([(first + k + 1, lines[k + 1 :])], blocks)
            skipped += not continued or len(line) < _COMMENT_CHARACTERS
            if continued:
                comments[-1].append(line[1:].removesuffix(_CONTINUED))
            elif line and (not comments or _LABELS_START.match(line)):
                comments.append([line.removesuffix(_CONTINUED)])
            else:
                line = ""
            continued = len(comments) > 1 and line.endswith(_CONTINUED)
            _require_few_comments(skipped, reading)
    raise InputError(f"{reading.name} ends before the line that gives its size.")


def _respelled(block: Block, width: int, numbers: Numbers, reading: Reading) -> list[str]:
    """Lines of `width` numbers as the format spells them, with a blank line for each comment."""
    first, lines = block
    rows = {k: line.split() for k, line in enumerate(lines, first) if line.strip() and line[0] != "%"}
    for line, cells in rows.items():
        if len(cells) != width:
            raise InputError(f"{reading.at(line)} has {len(cells)} numbers, and its header calls for {width}.")
        if "," in cells[-1] and reading.options.decimal_mark is None:
            cause = f"{reading.at(line)}: {quoted(cells[-1])} has a comma, which Matrix Market does not allow."
            raise reading.options.ask("decimal_mark", cause, (",", "if the file has decimal commas"))
    places, text = list(rows), SEPARATOR.join(chain.from_iterable(rows.values()))
    values = numbers.parse(text, width * len(rows), lambda k: reading.at(places[k // width])).reshape(-1, width)
    if width > 1 and (bad := ~((values[:, :2] >= 1) & (values[:, :2] == np.floor(values[:, :2]))).all(axis=1)).any():
        raise InputError(f"{reading.at(places[bad.argmax()])}: the position must be two whole numbers, from 1.")
    spelled = dict(zip(places, map(" ".join(["{:.17g}"] * width).format, *values.T.tolist()), strict=True))
    return [spelled.get(k, "") for k in range(first, first + len(lines))]


def _copy_entries(blocks: Iterable[Block], out: io.BytesIO, width: int, count: int, reading: Reading) -> Array:
    """Pass on `count` lines of `width` numbers, and return the number of each line.

    mmread stops silently at a character that it does not expect, and so reads "0,5" as 0 and "1.5x" as 1.5.
    It therefore gets only lines in the format's own spelling.
    """
    cells = ([f"(?:{_VALUE})"] if width == 1 else [_PLACE, _PLACE, f"(?:{_VALUE})"])[:width]
    regular = re.compile(r"(?: *+" + r"[ \t]++".join(cells) + r" *+\n)*+")
    numbers, found, seen, line_numbers = Numbers(reading), 0, 0, [np.empty(0, dtype=np.uint32)]
    for first, lines in blocks:
        places = np.arange(first, first + len(lines), dtype=np.uint32)
        if not regular.fullmatch(text := "\n".join([*lines, ""])) or numbers.markers:
            lines = _respelled((first, lines), width, numbers, reading)
            text, places = "\n".join([*lines, ""]), places[np.flatnonzero(list(map(bool, lines)))]
        out.write(text.encode())
        line_numbers.append(places)
        if (found := found + len(places)) > count:
            break
        _require_few_comments((seen := seen + len(lines)) - 2 * found, reading)  # a file may be double-spaced
    if found != count:
        cause = f"only {found:,}" if found < count else "more"
        raise InputError(f"{reading.name} declares {count:,} entries and holds {cause}. It is damaged or cut short.")
    return np.concatenate(line_numbers)


def _labels(comments: list[str], axis: str, count: int, reading: Reading) -> Labels:
    for match in map(_LABELS.fullmatch, comments):
        if match and match[1] == axis:
            try:
                labels = json.loads(match[2])
                if len(labels) == count and "".join(labels).encode():
                    return as_index(labels)
            except (ValueError, TypeError, RecursionError):
                pass
            raise InputError(f"The {axis} labels in the comments of {reading.name} are not a list of {count} names.")
    return None


def _read(source: Source) -> MatrixFile:
    from scipy.io import mmread

    reading = source.reading
    comments, line, size, blocks = _split_header(source.blocks(), reading)
    banner = comments[0] if comments else size
    if (kind := _KIND.fullmatch(banner.lower())) is None or kind.group(1, 2) == ("array", "pattern"):
        raise InputError(
            f"{reading.name} starts with {quoted(banner.removeprefix('%%MatrixMarket '))}. gramsmith reads Matrix "
            "Market files that start like '%%MatrixMarket matrix coordinate real symmetric', and no complex ones."
        )
    storage, field, symmetry = kind.groups()
    if not re.fullmatch(r"[0-9]{1,18}" + r"\s+[0-9]{1,18}" * (1 if storage == "array" else 2), size):
        wanted = "rows and columns" if storage == "array" else "rows, columns and entries"
        raise InputError(f"{reading.at(line)} should give the numbers of {wanted}, not {quoted(size)}.")
    n_rows, n_columns, *stored = map(int, size.split())
    shape = (n_rows, n_columns)
    if symmetry != "general" and n_rows != n_columns:
        raise InputError(f"{reading.at(line)}: a {symmetry} matrix cannot be {n_rows:,} by {n_columns:,}.")
    if storage == "array":
        limits.require_dense(*shape, reading.name, bytes_each=32)
        sides = {"general": 2 * n_columns, "symmetric": n_rows + 1, "skew-symmetric": n_rows - 1}
        width, count = 1, n_rows * sides[symmetry] // 2
    else:
        limits.require_sparse(max(shape), stored[0], reading.name)
        limits.require_entries(max(shape), stored[0], reading.name)
        width, count = 2 if field == "pattern" else 3, stored[0]
    if 0 in shape:
        return MatrixFile(np.empty(shape))
    # Empty comments keep the numbers of the lines, which mmread's errors name.
    header = f"%%MatrixMarket matrix {storage} {'pattern' if width == 2 else 'real'} {symmetry}\n"
    (text := io.BytesIO()).write((header + "%\n" * (line - 2) + " ".join(size.split()) + "\n").encode())
    lines = _copy_entries(blocks, text, width, count, reading)
    with damage_reported(reading.name, "Matrix Market file"):
        text.seek(0)
        # SciPy 1.15 added the keyword, and 1.18 warns without it.
        values = mmread(text, **({"spmatrix": False} if "spmatrix" in signature(mmread).parameters else {}))
    if storage == "array":
        found = MatrixFile(values)
    else:  # any mirrors of the entries off the diagonal come last
        found = from_stored(values, reading, np.append(lines, lines[(values.row != values.col)[:count]])[: values.nnz])
    found.rows = _labels(comments, "row", n_rows, reading)
    found.columns = _labels(comments, "column", n_columns, reading)
    return found


def _comment(text: str) -> str:
    pieces = [text[start : start + _COMMENT_CHARACTERS] for start in range(0, len(text), _COMMENT_CHARACTERS)]
    return "%" + f"{_CONTINUED}\n%".join(pieces) + "\n"


def _lines(matrix: Outgoing) -> Iterator[str]:
    values, symmetric = matrix.values, matrix.is_symmetric()
    storage = "array" if isinstance(values, np.ndarray) else "coordinate"
    yield f"%%MatrixMarket matrix {storage} real {'symmetric' if symmetric else 'general'}\n"
    if matrix.rows is not None:
        yield _comment(f" row labels: {json.dumps(matrix.rows)}")
        yield _comment(f" column labels: {json.dumps(matrix.columns)}")
    if storage == "array":
        yield f"{values.shape[0]} {values.shape[1]}\n"
        for j, column in enumerate(values.T):
            yield "\n".join(number_cells(column[j * symmetric :], matrix.decimals)) + "\n"
        return
    rows, columns, data = entries_of(values)
    kept = np.flatnonzero((rows >= columns) | (not symmetric))
    yield f"{values.shape[0]} {values.shape[1]} {len(kept)}\n"
    for part in np.split(kept, range(_ENTRIES_AT_ONCE, len(kept), _ENTRIES_AT_ONCE)):
        cells = zip(rows[part].tolist(), columns[part].tolist(), number_cells(data[part], matrix.decimals), strict=True)
        yield "".join(f"{i + 1} {j + 1} {cell}\n" for i, j, cell in cells)


MTX = Handler(claims=_claims, read=_read, write=as_text(_lines))
