"""Labels: tidied on the way in, harmless on the way out, and matched between the two axes."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import MatrixFile
from gramsmith._types import Array, Index, Labels

TOTAL = re.compile(r"((grand |sub[- ]?|column )?totals?|sum|all|means?|average|avg):?", re.IGNORECASE)
TOTAL_SLACK = 0.02  # totals are often rounded to two digits
# What a spreadsheet would run as a formula, behind any apostrophes that already guard it.
_FORMULA = re.compile(r"[\s']*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_SIGNED_NUMBER = re.compile(r"[-+](\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?")
_MAX_CHARACTERS = 40_000  # proteins are sometimes named by their sequences, of up to 36,000 letters
_POSITIONS = ("{}", "V{}", "X{}", "Var{}", "[,{}]", "[{},]")  # what R, pandas and MATLAB write for want of names


def guarded(text: str) -> str:
    """Text that a spreadsheet will show and not run. `tidy` takes the guard off again."""
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def tidy(cell: str, reading: Reading) -> str:
    if len(label := cell.strip()) > _MAX_CHARACTERS:
        raise InputError(
            f"{reading.name}: the label {quoted(label)} has {len(label):,} characters, and the limit is "
            f"{_MAX_CHARACTERS:,}. Give the object a shorter name."
        )
    if not label.isascii():
        label = unicodedata.normalize("NFC", label.strip("\u200b").strip())
    return label[1:] if reading.delimited and label.startswith("'") and guarded(label[1:]) == label else label


def as_index(labels: Sequence[str]) -> Index:
    import pandas as pd

    return pd.Index(labels, dtype=str)


def counts_up(labels: Sequence[str], patterns: Sequence[str] = ("{}",)) -> bool:
    """Whether the labels only number the objects, from 0 or from 1."""
    return any(
        all(label == pattern.format(k) for k, label in enumerate(labels, start))
        for pattern in patterns
        for start in (0, 1)
    )


def require_distinct(labels: Labels, lines: Sequence[int | None], axis: str, reading: Reading) -> None:
    """Refuse empty and repeated labels. `lines` has the line of each, or one line for all, or nothing."""
    if labels is None:
        return
    bad = np.flatnonzero(labels.duplicated() | (labels == ""))
    if not len(bad):
        return
    position = int(bad[0])
    where = reading.at(lines[min(position, len(lines) - 1)] if len(lines) else None)
    fault = f"repeats the label {quoted(labels[position])}" if labels[position] else "has no label"
    raise InputError(f"{where}: {axis} {position + 1} {fault}. Give each object a label of its own.")


def _loosely(label: str) -> str:
    """A label without what tools change on one axis only: letter case, R's dots and X, a number's ".0"."""
    return re.sub(r"^x(?=[\d.])", "", re.sub(r"[\W_]", ".", re.sub(r"^(\d+)\.0+$", r"\1", label).casefold()))


def _column_order(rows: Index, columns: Index) -> Array | None:
    for left, right in ((rows, columns), (rows.map(_loosely), columns.map(_loosely))):
        if left.is_unique and right.is_unique and ((order := right.get_indexer(left)) >= 0).all():
            return np.asarray(order)
    return None


def describe_difference(rows: Index, columns: Index) -> str:
    only = (("rows", rows[~rows.isin(columns)]), ("columns", columns[~columns.isin(rows)]))
    return " and ".join(
        f"only the {axis} have {list_names(name[:40] for name in names)}" for axis, names in only if len(names)
    )


def share_labels(found: MatrixFile, reading: Reading) -> None:
    """Give both axes of a square matrix the same labels, with the columns in the order of the rows."""
    rows, columns, chosen = found.rows, found.columns, reading.options.labels_from
    if rows is None and columns is None:
        return
    if rows is None or columns is None:
        chosen = "columns" if rows is None else "rows"
    elif rows.equals(columns):
        chosen = "rows"
    elif chosen is None and (order := _column_order(rows, columns)) is not None:
        found.values, chosen = found.values[:, order], "rows"
    elif chosen is None:
        require_distinct(rows, found.lines, "row", reading)
        plain_rows, plain_columns = counts_up(rows, _POSITIONS), counts_up(columns, _POSITIONS)
        if plain_rows and plain_columns and not columns[0].isdigit():
            found.rows = found.columns = None
            return
        if plain_rows and (plain_columns or not rows.isin(columns).any()):
            chosen = "columns"
        elif plain_columns and not rows.isin(columns).any():
            chosen = "rows"
        else:
            raise _disagreement(found, rows, columns, reading)
    if chosen == "rows":
        require_distinct(rows, found.lines, "row", reading)
    else:
        require_distinct(columns, [found.header_line], "column", reading)
    found.rows = found.columns = rows if chosen == "rows" else columns


def _disagreement(found: MatrixFile, rows: Index, columns: Index, reading: Reading) -> InputError:
    options, position = reading.options, int(np.argmax(~rows.isin(columns)))
    error = options.ask(
        "labels_from",
        f"{reading.at(found.line_of(position))}: the labels differ between the axes: "
        f"{describe_difference(rows, columns)}. Correct them if they are mistyped.",
        ("rows", ""),
        ("columns", "if both axes list the same objects in the same order, to use that axis's labels"),
    )
    if reading.square is None and not options.as_flags:
        error.args = (f"{error} Pass square=False if the rows and the columns are different objects.",)
    return error
