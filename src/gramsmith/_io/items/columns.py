"""What each column of a table of observations holds: labels, numbers, or text that is left out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.labels import TOTAL, tidy
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import RowBatch
from gramsmith._io.table.cells import SEPARATOR, Numbers, is_integer
from gramsmith._io.table.layout import find_layout, is_rule
from gramsmith._io.table.rows import Row

_MOST_NOTED = 5
_QUANTITY = re.compile(r"[^\w\s]{0,2} ?[\d.,]++\D*+")  # such as $5, <0.1 or 12 kg: a number to mend, not text to skip
_INDEX_NAMES = re.compile(
    r"date|datetime|timestamp|yyyymm(dd)?|year|quarter|month|week|day|period|row|obs|no\.?|#|subject|participant"
    r"|respondent|patient|case|sample|(subject|participant|respondent|patient|case|sample|user)id",
    re.IGNORECASE,
)


@dataclass
class Columns:
    """Positions count the cells of a row, from 0."""

    start: int  # the first that is neither margin nor the labels in front
    stop: int
    first_line: int
    model_line: int  # the line that the others must match
    label: int | None
    names: list[str] | None  # from `start` on
    texts: list[int]
    ignored: set[int]

    def name(self, position: int) -> str:
        return str(position + 1) if self.names is None else quoted(self.names[position - self.start])


def has_number(row: Row, numbers: Numbers) -> bool:
    return any(map(numbers.is_number, row.cells()))


def _text_columns(rows: list[Row], numbers: Numbers) -> list[int]:
    """Those that have text and no number, apart from the first, which is the layout's to judge."""
    rows = [row for row in rows if has_number(row, numbers)]
    rows = rows[len(rows) // 2 :]
    if not rows:
        return []
    width = Counter(row.width for row in rows).most_common(1)[0][0]
    cells = zip(*(row.text.split(SEPARATOR) for row in rows if row.width == width), strict=True)
    used = [(k, column) for k, column in enumerate(cells) if any(map(str.strip, column))]
    return [
        k
        for k, column in used[1:]
        if not any(numbers.is_number(cell) or _QUANTITY.fullmatch(cell.strip()) for cell in column)
        and any(map(numbers.is_text, column))
    ]


def _without(row: Row, positions: set[int]) -> Row:
    return Row(row.line, SEPARATOR.join(c for k, c in enumerate(row.text.split(SEPARATOR)) if k not in positions))


def positions_of(ignored: Sequence[str], names: Sequence[str] | None, first: int, count: int) -> set[int]:
    """Which of `count` columns, counted from 0, the user named. Their numbers in the file start at `first`."""
    positions = set()
    for name in ignored:
        if name in (names or ()):
            positions |= {k for k, known in enumerate(names or ()) if known == name}
        elif is_integer(name) and 0 <= int(name[:9]) - first < count:
            positions.add(int(name) - first)
        else:
            known = list_names(names or range(first, first + count))
            raise InputError(f"--ignore {name} names no column of numbers. They are {known}.")
    if len(positions) == count:
        raise InputError("--ignore leaves no column.")
    return positions


def find_columns(rows: list[Row], ignored: Sequence[str], numbers: Numbers, reading: Reading) -> Columns:
    """Judge by the first rows that are not blank."""
    is_note = (not has_number(row, numbers) and any(map(numbers.is_text, row.cells())) for row in reversed(rows))
    last = len(rows) - 1 - next((k for k, skipped in enumerate(is_note) if not skipped), 0)
    rows = [row for k, row in enumerate(rows[: last + 1]) if k < 2 or not TOTAL.fullmatch(row.head)]
    texts, by_line = _text_columns(rows, numbers), {row.line: row for row in rows}

    def places(row: Row) -> list[int]:
        is_short = row.width == rows[-1].width - 1 and not has_number(row, numbers)  # R's header has no corner
        return [k - is_short for k in texts]

    numeric = [_without(row, set(places(row))) for row in rows] if texts else rows
    numeric = [row for row in numeric if row.filled]
    layout = find_layout(numeric, numbers, reading, complete=False) if numeric else None
    if layout is None or not layout.body:
        raise InputError(f"{reading.name} has no rows of numbers.")
    if layout.header is not None and len(layout.body) > 1 and is_rule(layout.body[0]):
        reading.note_skipped([layout.body.pop(0).line], "values")
    model = layout.body[0]
    margin = next(row.width for row in numeric if row.line == model.line) - model.width
    start, names = margin + layout.labelled, layout.header
    width = min(model.width, max(row.filled for row in layout.body)) - layout.labelled if names is None else len(names)
    if width < 1:
        raise InputError(f"{reading.name} has no columns of numbers.")
    if names is not None and layout.header_line is not None:
        header = by_line[layout.header_line]
        cells = dict(enumerate(header.cells()))
        for position, place in zip(texts, places(header), strict=True):
            names.insert(position - start, cells.get(place, ""))
        names = [tidy(name, reading) for name in names]
        ignored = [name for name in ignored if not layout.labelled or name != header.head or name in names]
    width += len(texts)
    left_out = {start + k for k in positions_of(ignored, names, 1 + layout.labelled, width)}
    texts = [k for k in texts if start <= k < start + width and k not in left_out]
    if len(left_out) + len(texts) == width:
        raise InputError("--ignore leaves no column.")
    body = [dict(enumerate(by_line[row.line].cells())) for row in layout.body] if texts else []
    distinct = (k for k in texts if len({cells.get(k) for cells in body}) == len(body))
    label = margin if layout.labelled else next(distinct, None) if reading.options.labels is None else None
    columns = Columns(start, start + width, model.line, layout.header_line or model.line, label, names, texts, left_out)
    reading.text_columns = list(map(columns.name, texts))
    for k in texts[:_MOST_NOTED]:
        reading.note(f"column {columns.name(k)} holds text, and {'labels the rows' if k == label else 'was left out'}.")
    if len(texts) > _MOST_NOTED:
        reading.note(f"{len(texts):,} columns in all hold text, and are no variables.")
    return columns


def with_index_as_labels(batches: Iterable[RowBatch], reading: Reading) -> Iterator[RowBatch]:
    """Distinct whole numbers under a name such as date or subject, in the first column, are no measurements."""
    is_index = None
    for rows in batches:
        name, *others = rows.columns or [""]
        first = rows.values[:, 0].tolist()
        if is_index is None:
            is_named = rows.labels is None and reading.options.labels is None and _INDEX_NAMES.fullmatch(name)
            if is_index := bool(
                is_named and others and all(map(float.is_integer, first)) and len(set(first)) == len(first)
            ):
                remedy = reading.options.spell("labels", "columns")
                reading.note(f"column {quoted(name)} labels the rows. Pass {remedy} if it is a variable.")
        yield RowBatch(rows.values[:, 1:], rows.lines, [f"{k:.17g}" for k in first], others) if is_index else rows
