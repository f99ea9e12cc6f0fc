"""Matrix Market files. Labels, which the format lacks, travel as JSON in two comments.

The numbers go through the same parser as a CSV's, because scipy.io.mmread reads "0,5" as 0 and "1.5x" as 1.5.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.assembly import assemble
from gramsmith._io.cells import SEPARATOR, Numbers
from gramsmith._io.labels import as_index
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.rows import Block
from gramsmith._types import Array, Labels

BANNER = "%%matrixmarket"
_KIND = re.compile(
    BANNER + r"\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)\s+(general|symmetric|skew-symmetric)"
)
_LABELS = re.compile(r"%\s*(row|column) labels: (\[.*\])")


def _split_header(blocks: Iterator[Block], reading: Reading) -> tuple[list[str], int, str, Iterator[Block]]:
    """The comments, the size line's number and text, and what follows it."""
    comments: list[str] = []
    for first, lines in blocks:
        for k, line in enumerate(lines):
            if (line := line.strip()).startswith("%"):
                comments += [line] if not comments or _LABELS.fullmatch(line) else []
            elif line:
                return comments, first + k, line, chain([(first + k + 1, lines[k + 1 :])], blocks)
    raise InputError(f"{reading.name} ends before the line that gives its size.")


def _entries(blocks: Iterable[Block], width: int, count: int, reading: Reading) -> tuple[Array, Array]:
    """`count` lines of `width` numbers, and the number of each line."""
    numbers, found = Numbers(reading), 0
    values, line_numbers = [np.empty((0, width))], [np.empty(0, dtype=np.uint32)]
    for first, lines in blocks:
        kept = [k for k, line in enumerate(lines) if line.strip() and line[0] != "%"]
        cells = [lines[k].split() for k in kept]
        places = np.array(kept, dtype=np.uint32) + first
        for row, line in zip(cells, places.tolist(), strict=True):
            if len(row) != width:
                raise InputError(f"{reading.at(line)} has {len(row)} numbers, and its header calls for {width}.")

        def place(position: int, places: Array = places) -> str:
            return reading.at(int(places[position // width]))

        text = SEPARATOR.join(chain.from_iterable(cells))
        values.append(numbers.parse(text, width * len(cells), place).reshape(-1, width))
        line_numbers.append(places)
        if (found := found + len(cells)) > count:
            break
    if found != count:
        cause = f"only {found:,}" if found < count else "more"
        raise InputError(f"{reading.name} declares {count:,} entries and holds {cause}. It is damaged or cut short.")
    return np.concatenate(values), np.concatenate(line_numbers)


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


def _from_array(flat: Array, shape: tuple[int, int], symmetry: str) -> Array:
    if symmetry == "general":
        return np.ascontiguousarray(flat.reshape(shape[::-1]).T)
    skew = symmetry == "skew-symmetric"
    upper, values = np.tri(shape[0], k=-skew, dtype=bool).T, np.zeros(shape)
    values[upper] = -flat if skew else flat
    values.T[upper] = flat
    return values


def _from_coordinates(
    entries: Array, lines: Array, shape: tuple[int, int], symmetry: str, reading: Reading
) -> PairTable:
    places = entries[:, :2]
    if (outside := ~((places >= 1) & (places <= shape) & (places == np.floor(places))).all(axis=1)).any():
        raise InputError(
            f"{reading.at(int(lines[np.argmax(outside)]))}: the position is not in a {shape[0]:,} by {shape[1]:,} "
            "matrix. Matrix Market counts from 1."
        )
    rows, columns = places.T.astype(np.int32) - 1
    values = entries[:, 2].copy() if entries.shape[1] == 3 else np.ones(len(rows))
    if symmetry != "general":
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        values = np.append(values, values[off] if symmetry == "symmetric" else -values[off])
        lines = np.append(lines, lines[off])
    return PairTable(rows, columns, None, None, values, shape=shape, lines=lines)


def read_matrix_market(blocks: Iterator[Block], reading: Reading) -> MatrixFile:
    comments, line, size, blocks = _split_header(blocks, reading)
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
        limits.require_dense(*shape, reading.name, bytes_each=24)
        sides = {"general": 2 * n_columns, "symmetric": n_rows + 1, "skew-symmetric": n_rows - 1}
        found = MatrixFile(
            _from_array(_entries(blocks, 1, n_rows * sides[symmetry] // 2, reading)[0][:, 0], shape, symmetry)
        )
    else:
        limits.require_sparse(max(shape), stored[0], reading.name)
        entries, lines = _entries(blocks, 2 if field == "pattern" else 3, stored[0], reading)
        found = assemble(_from_coordinates(entries, lines, shape, symmetry, reading), reading, stay_sparse=True)
    found.rows, found.columns = (
        _labels(comments, "row", n_rows, reading),
        _labels(comments, "column", n_columns, reading),
    )
    return found


def matrix_market_header(
    shape: tuple[int, ...],
    stored: int | None,
    symmetric: bool,
    rows: Sequence[str] | None,
    columns: Sequence[str] | None,
) -> Iterator[str]:
    """The lines above the entries. `stored` is their number in a coordinate file, and None for an array."""
    storage, count = ("array", "") if stored is None else ("coordinate", f" {stored}")
    yield f"%%MatrixMarket matrix {storage} real {'symmetric' if symmetric else 'general'}\n"
    for axis, labels in (("row", rows), ("column", columns)):
        if labels is not None:
            yield f"% {axis} labels: {json.dumps(list(labels))}\n"
    yield f"{shape[0]} {shape[1]}{count}\n"
