"""A table of cells, from text or a worksheet, as a matrix."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from gramsmith._display.text import counted
from gramsmith._errors import InputError, warn
from gramsmith._io import limits
from gramsmith._io.labels import as_index, counts_up, tidy
from gramsmith._io.options import NeedsOption, Reading, quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.layout import Layout, find_layout
from gramsmith._io.table.rows import Row
from gramsmith._io.table.spaced_labels import with_whole_labels
from gramsmith._types import Array

_CELLS_AT_ONCE = 2**16  # enough to hide the cost of calling pandas, few enough to stay in the cache
_THREADS = 3  # pandas parses without the GIL; the joining between its calls keeps more threads waiting


def gather_rows(batches: Iterable[list[Row]], reading: Reading) -> list[Row]:
    """All the rows of a table, refused as soon as they are too many."""
    rows: list[Row] = []
    width = checked = 0
    for batch in batches:
        rows += batch
        width = max([width, *(row.width for row in batch)])
        if len(rows) > limits.MAX_TABLE_ROWS:
            raise InputError(
                f"{reading.name} has more than {limits.MAX_TABLE_ROWS:,} rows, which is the limit for a matrix. "
                f"Pass {reading.options.spell('format', 'long')} if it is a list of pairs."
            )
        if len(rows) * width > 1.25 * checked:
            checked = len(rows) * width
            limits.require_dense(len(rows), width, reading.name, bytes_each=16)
    return rows


def _spans(offsets: list[int]) -> list[range]:
    """Runs of rows with about the same number of cells."""
    cuts = [0]
    while cuts[-1] < len(offsets) - 1:
        cuts.append(min(bisect_right(offsets, offsets[cuts[-1]] + _CELLS_AT_ONCE), len(offsets) - 1))
    return [range(first, last) for first, last in pairwise(cuts)]


def parse_rows(rows: Sequence[Row], start: int, counts: Sequence[int], numbers: Numbers, reading: Reading) -> Array:
    """The values of `counts[i]` cells of each row i, from cell `start` on, end to end."""
    offsets = [0, *accumulate(counts)]
    values, spans = np.empty(offsets[-1]), _spans(offsets)

    def cells(span: range) -> tuple[str, Array]:
        text = SEPARATOR.join([rows[i].between(start, start + counts[i]) for i in span if counts[i]])
        return text, values[offsets[span.start] : offsets[span.stop]]

    def in_bulk(span: range) -> bool:
        text, out = cells(span)
        if (parsed := numbers.in_bulk(text, len(out))) is not None:
            out[:] = parsed
        return parsed is not None

    def locate(position: int) -> tuple[int, int]:
        i = bisect_right(offsets, position) - 1
        return i, start + position - offsets[i]

    def place(offset: int, position: int) -> str:
        i, column = locate(offset + position)
        return f"{reading.at(rows[i].line)}, column {column + 1}"

    def hint(offset: int, position: int) -> str:
        if start or 0 not in locate(offset + position) or reading.options.labels is not None:
            return ""
        return f"If it is a label, pass {reading.options.spell('labels', 'both')} (or rows, or columns)."

    # The one number that settles the decimal mark may come last.
    if numbers.is_continental or any("," in row.text for row in rows):
        for row, count in zip(rows, counts, strict=True):
            numbers.observe(row.between(start, start + count) if count else "")
    if len(spans) > 1:
        with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
            spans = [span for span, done in zip(spans, pool.map(in_bulk, spans), strict=True) if not done]
    for span in spans:
        text, out = cells(span)
        out[:] = numbers.parse(text, len(out), partial(place, offsets[span.start]), partial(hint, offsets[span.start]))
    return values


def ragged_error(row: Row, expected: int, other_line: int, reading: Reading) -> InputError:
    options, found = reading.options, row.width if row.width < expected else row.filled
    return NeedsOption(
        f"{reading.at(row.line)} has {counted(found, 'cell')}, and {reading.line_word} {other_line} has "
        f"{expected}. Give every row the same number, with an empty cell or NA for an unknown entry. Pass "
        f"{options.spell('skip_rows', 'N')} if the table starts lower down, or {options.spell('delimiter', 'NAME')} "
        "if its cells were split at the wrong character.",
        "skip_rows",
    )


def _triangle_counts(layout: Layout, n_columns: int) -> list[int] | None:
    """The number of values in each row, if the rows grow or shrink by one as in a printed triangle."""
    n = len(layout.body)
    widths = [row.width - layout.labelled for row in layout.body]
    trailing = min(row.width - row.filled for row in layout.body)  # a separator that ends every line
    steps = {after - before for before, after in pairwise(widths)}
    if steps == {1} or (steps == {-1} and n > 2):  # two rows that shrink are more likely a file cut short
        for counts in (widths, [width - trailing for width in widths]):
            if min(counts) in (0, 1) and n_columns in (n, max(counts)):
                return counts
    return None


def from_triangle(flat: Array, counts: list[int]) -> Array:
    """The matrix whose rows have these numbers of values, which grow or shrink by one. The rest is unknown."""
    n = len(counts)
    lower = np.tri(n, k=0 if min(counts) else -1, dtype=bool)
    values = np.full((n, n), np.nan)
    values[lower if counts[0] < counts[-1] else lower.T] = flat
    return values


def _require_rectangle(layout: Layout, width: int, reading: Reading) -> None:
    widths = [row.width for row in layout.body]
    if min(widths) >= width and (layout.header is None or len(layout.header) + layout.labelled == width):
        return
    usual = (
        max(Counter(widths).items(), key=lambda seen: seen[::-1])[0]
        if layout.header is None
        else len(layout.header) + layout.labelled
    )
    model = layout.header_line or layout.body[widths.index(usual)].line
    odd = next(row for row in layout.body if row.width < usual or row.filled > usual)
    raise ragged_error(odd, usual, model, reading)


def _with_unknown_rows(layout: Layout, blank: list[Row], width: int, reading: Reading) -> tuple[list[Row], int]:
    """Without labels, a row or column of empty cells is either padding or an object of which nothing is known."""
    body = layout.body
    full_width = min(row.width for row in body)
    blank = [row for row in blank if row.width >= width and row.line > (layout.header_line or 0)]
    inside = [row for row in blank if body[0].line < row.line < body[-1].line]
    if len(body) == width and reading.square is not False:
        return body, width
    if layout.labelled:
        return body, len(body) if layout.header is None and width < len(body) < full_width else width
    for extra in ([], inside, blank):
        n = len(body) + len(extra)
        if reading.square is not False and (n == width or (layout.header is None and width < n == full_width)):
            return sorted([*body, *extra], key=lambda row: row.line), n
    if inside:
        reading.note(f"{reading.line_word} {inside[0].line} is empty, and was read as a row of unknown entries.")
    return sorted([*body, *inside], key=lambda row: row.line), width


def _with_empty_border(found: MatrixFile, rows: list[Row], reading: Reading) -> MatrixFile:
    """An empty row and column around bare numbers are padding, unless they complete a triangle that has no diagonal."""
    values, blank = found.values, [row.line for row in rows if not row.filled]
    if not (len(rows) - len(blank) == len(values) < len(rows) and all(row.width == len(rows) for row in rows)):
        return found
    if values.shape == (len(rows) - 1,) * 2 and not (values.diagonal() == 1).all():
        above = ~np.tri(len(values), dtype=bool)
        is_lower = blank == [rows[0].line] and bool(rows[1].head) and np.isnan(values[above]).all()
        is_upper = blank == [rows[-1].line] and not rows[0].head and np.isnan(values.T[above]).all()
        if is_lower or is_upper:
            padding = (int(is_lower), int(is_upper))
            values = np.pad(values, (padding, padding[::-1]), constant_values=np.nan)
            return MatrixFile(values, lines=[row.line for row in rows])
    warn(
        f"{reading.at(blank[0])} and a column are empty, and were taken for padding. If they stand for an "
        "object of which nothing is known, write NA in them."
    )
    return found


def _require_unnumbered(layout: Layout, rows: list[Row], numbers: Numbers, reading: Reading) -> None:
    """The numbers of a triangle's objects pass for its first column, or row, if its diagonal was left out."""
    body, options = layout.body, reading.options
    if options.labels is not None or layout.labelled or len(body) < 3 or reading.square is False:
        return
    lacks_a_row = any(not row.filled and row.width >= len(body) for row in (rows[1], rows[-1]))
    if all(row.filled == k + 1 for k, row in enumerate(body)) and counts_up([row.head for row in body]):
        edge, answers = "column", ("rows", "none") if layout.header is None else ("both", "columns")
    elif layout.header is None and lacks_a_row and body[0].filled == len(body) and counts_up(body[0].cells()):
        edge, answers = "row", ("columns", "none")
    else:
        return
    if any(numbers.is_fraction(cell) for cell in body[-1].cells()):
        cause = f"{reading.at(body[0].line)}: the first {edge} counts up, so it may number the objects."
        raise options.ask("labels", cause, (answers[0], "if it does"), (answers[1], "if it holds values"))


def _without_worded_diagonal(rows: list[Row], start: int, numbers: Numbers, reading: Reading) -> list[Row]:
    """Text all along the diagonal, such as reliabilities in brackets, gives way to the option `diagonal`."""
    if len(rows) < 2 or rows[1].width <= start or not numbers.is_number(rows[1].between(start, start + 1)):
        return rows
    diagonal = (row.between(start + k, start + k + 1).strip() for k, row in enumerate(rows))
    if not all(map(numbers.is_text, diagonal)):
        return rows
    if reading.options.diagonal is None:
        first = rows[0].between(start, start + 1).strip()
        cause = f"{reading.at(rows[0].line)}: {quoted(first)} is text, not a number, as is the rest of the diagonal."
        raise reading.options.ask("diagonal", cause, (1, "if the other entries are correlations"), (0, "for distances"))
    table = [row.text.split(SEPARATOR) for row in rows]
    for k, cells in enumerate(table):
        cells[start + k] = "NA"
    return [Row(row.line, SEPARATOR.join(cells)) for row, cells in zip(rows, table, strict=True)]


def read_grid(rows: list[Row], numbers: Numbers, reading: Reading) -> MatrixFile:
    rows = with_whole_labels(rows, numbers)
    filled = [row for row in rows if row.filled]
    if not filled:
        raise InputError(f"{reading.name} is empty. It should hold a matrix.")
    layout = find_layout(_without_worded_diagonal(filled, 0, numbers, reading), numbers, reading)
    _require_unnumbered(layout, rows, numbers, reading)
    start = int(layout.labelled)
    layout.body = _without_worded_diagonal(layout.body, start, numbers, reading)
    n_columns = max([len(layout.header or ()), *(row.filled - start for row in layout.body)])
    if not layout.body or not n_columns:
        raise InputError(f"{reading.name} has no numbers, only text. It should hold a matrix, or pairs with values.")
    ragged = any(row.width < start + n_columns for row in layout.body)
    limits.require_dense(len(layout.body), n_columns, reading.name)
    if ragged and (counts := _triangle_counts(layout, n_columns)) is not None:
        body = layout.body
        if layout.header is not None and len(layout.header) != len(body):
            raise ragged_error(body[-1], len(layout.header) + start, layout.header_line or 0, reading)
        values = from_triangle(parse_rows(body, start, counts, numbers, reading), counts)
    else:
        _require_rectangle(layout, start + n_columns, reading)
        body, n_columns = _with_unknown_rows(layout, [row for row in rows if not row.filled], n_columns, reading)
        limits.require_dense(len(body), n_columns, reading.name)
        values = parse_rows(body, start, [n_columns] * len(body), numbers, reading).reshape(len(body), n_columns)
    reading.typed = True
    labels = as_index([tidy(row.head, reading) for row in body]) if layout.labelled else None
    columns = None if layout.header is None else as_index([tidy(cell, reading) for cell in layout.header])
    found = MatrixFile(values, labels, columns, lines=[row.line for row in body], header_line=layout.header_line)
    is_bare = reading.delimited and labels is None and columns is None
    return _with_empty_border(found, rows, reading) if is_bare else found
