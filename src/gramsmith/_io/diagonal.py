"""The option `diagonal`, and triangles that were printed without one."""

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._io.options import STRICT_TRIANGLES, NeedsOption, Reading
from gramsmith._io.records import MatrixFile, entries_of
from gramsmith._types import Array, Sparse

_USUAL = (0, 1, 100)  # the diagonals of distances, correlations and percentages


def _pad(found: MatrixFile, side: str) -> None:
    """Move the edge of a triangle off the diagonal."""
    padding = (1, 0) if side == "lower" else (0, 1)
    found.values = np.pad(found.values.astype(float, copy=False), (padding, padding[::-1]), constant_values=np.nan)
    found.lines = np.pad(found.lines, padding, mode="edge").tolist() if len(found.lines) else ()


def restore_labelled(found: MatrixFile, reading: Reading) -> None:
    """A printed triangle without its diagonal leaves out its empty first row and last column, or the reverse."""
    rows, columns, values = found.rows, found.columns, found.values
    if not reading.typed or rows is None or columns is None or len(rows) < 2 or rows.equals(columns):
        return
    above = ~np.tri(len(rows), dtype=bool)
    for early, late, empty, side in ((columns, rows, above, "lower"), (rows, columns, above.T, "upper")):
        if early[1:].equals(late[:-1]) and early[0] != late[-1] and np.isnan(values[empty]).all():
            _pad(found, side)
            found.rows = found.columns = early.append(late[-1:])
            if reading.options.diagonal is None:
                reading.note("the triangle has no diagonal, which was read as unknown.")
            return


def restore_bare(found: MatrixFile, side: str, reading: Reading) -> None:
    """A triangle with no header may have left out the diagonal, and then every value would be misplaced."""
    options, edge = reading.options, found.values.diagonal()
    if options.triangle not in STRICT_TRIANGLES:
        size = np.abs(np.nan_to_num(found.values))
        is_odd = len(set(edge)) > 1 and bool((edge < 0).any() or size.max() > size.diagonal().max())
        if np.isnan(edge).all() or (options.diagonal is None and not is_odd):
            return
        if options.diagonal is None or (is_odd and found.rows is not None):
            raise _unclear_edge(found, side, "does not look like a diagonal", reading)
        if not is_odd:
            if found.rows is not None or any((edge == usual).all() for usual in (*_USUAL, options.diagonal)):
                return
            raise _unclear_edge(found, side, "may be the diagonal or lie beside it", reading)
    elif found.rows is not None:
        cause = f"{reading.name} labels {len(edge)} objects, and a triangle without its diagonal would have one more."
        raise options.ask("triangle", f"{cause} Add its label on a row of its own.", (side, "if none is missing"))
    _pad(found, side)
    reading.note(f"read the triangle as that of {len(edge) + 1} objects, without its diagonal.")


def _unclear_edge(found: MatrixFile, side: str, doubt: str, reading: Reading) -> NeedsOption:
    options, (first, second) = reading.options, found.values.diagonal()[:2]
    if found.rows is not None:
        otherwise = "add the diagonal, and the row that has nothing else,"
    elif options.diagonal is None:
        otherwise = f"{options.spell('diagonal', 1)} (for distances, {options.spell('diagonal', 0)})"
    else:
        otherwise = options.spell("triangle", "below" if side == "lower" else "above")
    return NeedsOption(
        f"{reading.at(found.line_of(0))}: the file holds one triangle, and its edge ({first:g}, {second:g}, ...) "
        f"{doubt}. Pass {options.spell('triangle', side)} if that edge is the diagonal, or {otherwise} if the "
        "diagonal was left out.",
        "triangle" if options.diagonal is not None else "diagonal",
    )


def _with_diagonal(values: Array | Sparse, diagonal: Array) -> Array | Sparse:
    if isinstance(values, np.ndarray):
        values = np.require(values, values.dtype if values.dtype.kind == "f" else float, "W")
        np.fill_diagonal(values, diagonal)
        return values
    rows, columns, known = entries_of(values)  # by hand, since setdiag may not store a zero
    off, places = rows != columns, np.flatnonzero(~np.isnan(diagonal)).astype(rows.dtype)
    coordinates = np.concatenate([rows[off], places]), np.concatenate([columns[off], places])
    return sparse.csr_array((np.concatenate([known[off], diagonal[places]]), coordinates), shape=values.shape)


def set_diagonal(found: MatrixFile, reading: Reading) -> None:
    """Fill or replace the diagonal, if the option says so."""
    if (value := reading.options.diagonal) is None:
        return
    n, width = found.values.shape
    if n != width:
        raise InputError(f"{reading.name} has {n:,} by {width:,} values, and so no diagonal to set.")
    found.values = _with_diagonal(found.values, np.full(n, float(value)))
    if (weights := found.weight_values) is not None:  # with no weight, the new entries would count as unknown
        own = np.where(weights.diagonal() > 0, weights.diagonal(), weights.max() or 1)
        unlisted = 0 if isinstance(weights, np.ndarray) else np.nan
        found.weight_values = _with_diagonal(weights, np.full(n, unlisted) if np.isnan(value) else own)
