"""What a table of numbers means as a square matrix: shared labels, a single triangle, percentages."""

from pathlib import PurePath

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, warn
from gramsmith._inputs import entry_name, first_entry
from gramsmith._inputs.printed import with_longer_digits
from gramsmith._inputs.shapes import what_it_seems
from gramsmith._io.diagonal import restore_bare, restore_labelled, set_diagonal
from gramsmith._io.labels import TOTAL, TOTAL_SLACK, describe_difference, require_distinct, share_labels
from gramsmith._io.options import STRICT_TRIANGLES, Reading, quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import STANDARD_STREAM, unpacked_name
from gramsmith._types import Array

_PERCENT_SLACK = 1e-4  # how far from 100 a diagonal in single precision, or a rounded one, may lie
_TYPICAL_PERCENTAGE = 10  # a median above this cannot be blamed on a few bad correlations


def _contained_axis(found: MatrixFile) -> str | None:
    """The shorter axis, if the longer one has all of its labels."""
    rows, columns = found.rows, found.columns
    if rows is None or columns is None or len(rows) == len(columns) or not (rows.is_unique and columns.is_unique):
        return None
    axis, short, long = ("rows", rows, columns) if len(rows) < len(columns) else ("columns", columns, rows)
    return axis if (long.get_indexer(short) >= 0).all() else None


def _keep_common_labels(found: MatrixFile) -> None:
    assert found.rows is not None and found.columns is not None
    rows = np.flatnonzero((columns := found.columns.get_indexer(found.rows)) >= 0)
    found.rows, found.values = found.rows[rows], found.values[rows][:, columns[rows]]
    found.columns, found.lines = found.rows, [found.lines[k] for k in rows.tolist()] if len(found.lines) else ()


def _warn_of_totals(found: MatrixFile, reading: Reading) -> None:
    """Totals on both axes leave a table square and symmetric, and may even be meant, as in a covariance matrix."""
    if not reading.typed or found.rows is None or len(found.rows) < 3 or not TOTAL.fullmatch(found.rows[-1]):
        return
    with np.errstate(all="ignore"):
        sums, last = np.nansum(found.values[:-1, :-1], axis=0), found.values[-1, :-1]
        if any(np.allclose(last, sums / count, rtol=TOTAL_SLACK, atol=0) for count in (1, len(sums))):
            warn(
                f"{reading.at(found.line_of(-1))}: {quoted(found.rows[-1])} sums up the other rows, and was read as an "
                "object. Delete its row and column if it is not one."
            )


def _shape_error(found: MatrixFile, reading: Reading) -> InputError:
    n_rows, n_columns = found.values.shape
    cause = f"{reading.name} is not square: it has {n_rows:,} by {n_columns:,} values"
    if found.rows is not None and found.columns is not None:
        difference = describe_difference(found.rows, found.columns) or "a label is repeated"
        cause += f", and {difference}. Keep one row and one column for each object."
        if (axis := _contained_axis(found)) is None:
            return InputError(cause)
        return reading.options.ask("labels_from", cause, (axis, "to leave out the rest, such as totals or means"))
    cause += ", and needs one row and one column for each object."
    if reading.typed and abs(n_rows - n_columns) == 1 and found.rows is None and found.columns is None:
        axis, edge = ("columns", "row") if n_rows > n_columns else ("rows", "column")
        return reading.options.ask("labels", cause, (axis, f"if its first {edge} holds labels"))
    if reading.typed and n_columns in (3, 4) and n_rows > n_columns and (found.values[:, :2] % 1 == 0).all():
        return reading.options.ask("format", cause, ("long", "if it lists pairs as id, id, value"))
    return InputError(cause)


def not_square_error(found: MatrixFile, reading: Reading) -> InputError:
    error, options = _shape_error(found, reading), reading.options
    has_objects = found.rows is not None and found.columns is not None and found.rows.isin(found.columns).any()
    if not has_objects and not sparse.issparse(found.values):
        file = STANDARD_STREAM if reading.name == "standard input" else reading.name
        output = "covariance.csv" if file == STANDARD_STREAM else f"{PurePath(unpacked_name(file)).stem}-covariance.csv"
        command = options.command("estimate", file, "-o", output) if options.as_flags else None
        seems = what_it_seems(found.values.shape, f"gramsmith.read_matrix({file!r})", command)
        error.args = (f"{error} {seems}".strip(),)
    return error


def _settle_printed_digits(found: MatrixFile, reading: Reading) -> None:
    if reading.typed and reading.options.triangle is None and (settled := with_longer_digits(found.values)) is not None:
        found.values = settled
        reading.note("the two sides differ only in the digits printed, and the longer of each pair was kept.")


def _complete_triangle(found: MatrixFile, reading: Reading, *, headed: bool) -> None:
    values, chosen = found.values, reading.options.triangle
    n, is_strict = len(values), chosen in STRICT_TRIANGLES
    chosen = STRICT_TRIANGLES.get(chosen or "", chosen)
    if chosen == "both" or (n < 2 and not is_strict) or (chosen is None and not reading.typed):
        return
    if chosen is None and np.nan_to_num(values[0, 1:]).any() and np.nan_to_num(values[1:, 0]).any():
        return
    below = np.tri(n, k=-1, dtype=bool)
    known, content = ~np.isnan(values), np.nan_to_num(values) != 0
    for filled, other, kept, dropped in (("upper", "lower", below.T, below), ("lower", "upper", below, below.T)):
        if chosen == filled and not (known & kept).any() and (known & dropped).any():
            cause = f"{reading.name} has nothing in its {filled} triangle."
            raise reading.options.ask("triangle", cause, (other, "to read the other one"))
        if chosen == filled or (chosen is None and (known & kept).any() and not (known & dropped).any()):
            if (chosen is None or is_strict) and not headed:
                restore_bare(found, filled, reading)
            lower = np.tri(len(found.values), dtype=bool)
            found.values = np.where(lower if filled == "lower" else lower.T, found.values, found.values.T)
            reading.note(f"mirrored the {filled} triangle.")
            return
        if chosen is None and not (content & dropped).any() and (clash := content & kept & known.T).any():
            i, j = first_entry(clash)
            raise reading.options.ask(
                "triangle",
                f"{reading.at(found.line_of(j))}: the {other} triangle is all zeros and the {filled} is not, so the "
                f"matrix is asymmetric: entry {entry_name(j, i, found.rows)} is 0 and its mirror is {values[i, j]:g}.",
                (filled, "if the zeros are only filling"),
                ("both", "if they are values"),
            )


def _looks_like_percentages(values: Array, *, correlation: bool) -> bool:
    diagonal = values.diagonal()[~np.isnan(values.diagonal())]
    hundreds = len(diagonal) > 0 and np.allclose(diagonal, 100, rtol=_PERCENT_SLACK)
    if not hundreds and not (correlation and (diagonal == 1).all()):
        return False
    if not hundreds and not (np.abs(values) > _TYPICAL_PERCENTAGE).any():
        return False
    others = np.abs(values[~np.eye(len(values), dtype=bool) & ~np.isnan(values)])
    if not len(others) or others.max() > 100 * (1 + _PERCENT_SLACK):
        return False
    return hundreds or bool(np.median(others) > _TYPICAL_PERCENTAGE)


def _scale_percentages(found: MatrixFile, reading: Reading, *, square: bool, ask: bool, correlation: bool) -> None:
    values, percent = found.values, reading.options.percent
    if reading.percent_signs or percent is False:
        return
    if percent and not isinstance(values, np.ndarray):
        values.data = values.data / 100
    elif percent:
        found.values = values / 100
        if square and (values.diagonal() == 1).all():
            np.fill_diagonal(found.values, 1)
    elif ask and square and isinstance(values, np.ndarray) and _looks_like_percentages(values, correlation=correlation):
        i, j = first_entry(np.abs(np.nan_to_num(values)) > 1)
        raise reading.options.ask(
            "percent",
            f"{reading.at(found.line_of(i))}: entry {entry_name(i, j, found.rows)} is {values[i, j]:g} and none is "
            "above 100, so these look like percentages.",
            (True, "to divide them by 100"),
            (False, "to take them as they stand"),
        )


def interpret(found: MatrixFile, reading: Reading, *, correlation: bool | None) -> MatrixFile:
    """Apply the conventions. `correlation` says whether the scale matters, and is None if that is not known."""
    chosen = reading.options.labels_from
    if chosen is not None and found.weight_values is None and chosen == _contained_axis(found):
        _keep_common_labels(found)
    n_rows, n_columns = found.values.shape
    if not n_rows or not n_columns:
        raise InputError(f"{reading.name} is empty (shape {found.values.shape}). It should hold a matrix.")
    square = n_rows == n_columns and reading.square is not False
    if square:
        headed = found.columns is not None
        if chosen is None:
            restore_labelled(found, reading)
        share_labels(found, reading)
        if not sparse.issparse(found.values):
            _complete_triangle(found, reading, headed=headed)
            _settle_printed_digits(found, reading)
            _warn_of_totals(found, reading)
    elif reading.square:
        raise not_square_error(found, reading)
    else:
        require_distinct(found.rows, found.lines, "row", reading)
        require_distinct(found.columns, [found.header_line], "column", reading)
    set_diagonal(found, reading)
    ask = reading.typed if correlation is None else correlation
    _scale_percentages(found, reading, square=square, ask=ask, correlation=correlation is not False)
    found.notes, found.search_hits = reading.notes, reading.search_hits
    return found
