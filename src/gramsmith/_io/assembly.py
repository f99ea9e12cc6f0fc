"""From a list of pairs to a matrix: repeated pairs are settled, and one-sided pairs take their mirror."""

import re
from dataclasses import replace

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs import label_of
from gramsmith._io import limits
from gramsmith._io.options import Reading
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._types import Array, Index, Sparse

_PLAIN_INTEGER = re.compile("0|[1-9][0-9]{0,17}")


def _subset(table: PairTable, kept: Array) -> PairTable:
    fields = ("row_codes", "column_codes", "values", "weights", "lines")
    return replace(table, **{name: part[kept] for name in fields if (part := getattr(table, name)) is not None})


def _line(table: PairTable, position: int) -> int | None:
    return None if table.lines is None else int(table.lines[position])


def known_pairs(table: PairTable, reading: Reading) -> PairTable:
    """The pairs that have a value. Each of them needs a usable weight, if there are weights."""
    if table.values is not None and (unknown := np.isnan(table.values)).any():
        table = _subset(table, ~unknown)
    if table.weights is not None and (bad := ~(np.isfinite(table.weights) & (table.weights >= 0))).any():
        position = int(np.argmax(bad))
        cause = (
            f"{reading.at(_line(table, position))}: the weight is {table.weights[position]}. Weights must be finite "
            "and not negative."
        )
        if not table.guessed_weights:
            raise InputError(f"{cause} Correct it, or rename the column if it holds no weights.")
        raise reading.options.ask("value_column", cause, (3, "to read the third column alone"), (4, "for the fourth"))
    return table


def without_duplicates(table: PairTable, reading: Reading) -> PairTable:
    """One entry for each ordered pair, where it was first listed."""
    assert table.values is not None
    keys = table.row_codes.astype(np.int64) * (int(table.column_codes.max(initial=0)) + 1) + table.column_codes
    ordered = np.sort(keys)
    if not (ordered[1:] == ordered[:-1]).any():
        return table
    import pandas as pd

    pairs = pd.factorize(keys)[0]
    del keys, ordered
    positions, rule = pd.Series(np.arange(len(pairs))).groupby(pairs), reading.options.duplicates or reading.duplicates
    if rule in ("max", "min"):
        return _subset(table, pd.Series(table.values).groupby(pairs).agg(f"idx{rule}").to_numpy())
    chosen = (positions.last() if rule == "last" else positions.first()).to_numpy()
    merged = _subset(table, chosen)
    if rule is None:
        _require_agreement(table, chosen[pairs], reading)
    elif rule == "mean":
        merged.values = np.bincount(pairs, table.values) / np.bincount(pairs)
        if table.weights is not None:  # a pair whose weights are all zero keeps its plain mean
            totals = np.bincount(pairs, table.weights)
            shares = table.weights / np.where(totals > 0, totals, 1)[pairs]
            merged.values = np.where(totals > 0, np.bincount(pairs, shares * table.values), merged.values)
            merged.weights = totals / np.bincount(pairs)
    return merged


def _require_agreement(table: PairTable, first: Array, reading: Reading) -> None:
    """`first` holds where each pair was first listed."""
    for what, numbers in (("values", table.values), ("weights", table.weights)):
        if numbers is not None and (clashes := numbers != numbers[first]).any():
            earlier = first[later := int(np.argmax(clashes))]
            pair = (label_of(table.row_codes[later], table.rows), label_of(table.column_codes[later], table.columns))
            before = "" if table.lines is None else f" on {reading.line_word} {_line(table, earlier)}"
            raise reading.options.ask(
                "duplicates",
                f"{reading.at(_line(table, later))}: the pair {pair} is a duplicate with conflicting {what}, "
                f"{numbers[later]:.12g} here and {numbers[earlier]:.12g}{before}.",
                ("mean", "(or max, min, first, last) to say what to keep"),
            )


def _in_natural_order(labels: Index) -> tuple[Index, Array]:
    """Labels in their final order, and where each went. Plain whole numbers are sorted; others stay as they came."""
    places = np.arange(len(labels), dtype=np.int32)
    if not all(map(_PLAIN_INTEGER.fullmatch, labels)):
        return labels, places
    order = np.argsort(labels.to_numpy().astype(np.int64))
    places[order] = places.copy()
    return labels[order], places


def _on_common_axes(table: PairTable, reading: Reading) -> tuple[PairTable, tuple[int, int], bool]:
    """The pairs, the shape of their matrix, and whether its rows and columns are the same objects."""
    assert table.rows is not None and table.columns is not None
    among_rows = table.rows.get_indexer(table.columns)
    new, square = among_rows < 0, reading.square
    if square is None:  # as for a table, only square=False says that the axes of a square matrix differ
        square = not new.all() or len(table.rows) == len(table.columns)
    if square:
        among_rows[new] = len(table.rows) + np.arange(new.sum())
        rows, row_places = _in_natural_order(table.rows.append(table.columns[new]))
        columns, column_places = rows, row_places[among_rows]
    else:
        rows, row_places = _in_natural_order(table.rows)
        columns, column_places = _in_natural_order(table.columns)
    table = replace(table, row_codes=row_places[table.row_codes], column_codes=column_places[table.column_codes])
    return replace(table, rows=rows, columns=columns), (len(rows), len(columns)), square


def _positions(table: PairTable, shape: tuple[int, int], *, mirror: bool) -> Sparse:
    """A sparse matrix that holds, for each known entry, the position of its pair in the list."""
    # Ranks are never zero, so SciPy keeps them all, and a pair's own rank beats its mirror's.
    count = len(table.row_codes)
    ranks = np.arange(count + 1, 2 * count + 1, dtype=np.int32)
    positions = sparse.csr_array((ranks, (table.row_codes, table.column_codes)), shape=shape)
    if mirror:
        mirrored = positions.T.tocsr()
        mirrored.data -= count
        positions = positions.maximum(mirrored)
    positions.data = (positions.data - 1) % max(count, 1)
    return positions


def _extended(table: PairTable, rows: Array, columns: Array, value: float, weight: float) -> PairTable:
    def longer(part: Array | None, more: Array | float) -> Array | None:
        return None if part is None else np.append(part, np.broadcast_to(more, len(rows)).astype(part.dtype))

    table = replace(
        table, row_codes=np.append(table.row_codes, rows), column_codes=np.append(table.column_codes, columns)
    )
    return replace(table, values=longer(table.values, value), weights=longer(table.weights, weight), lines=None)


def _with_own_diagonal(table: PairTable, n: int, reading: Reading) -> PairTable:
    if table.diagonal is None or reading.options.diagonal is not None:
        return table
    unlisted = np.setdiff1d(np.arange(n), table.row_codes[table.row_codes == table.column_codes])
    if len(unlisted):
        reading.note(f"the diagonal is {table.diagonal:g} by definition, and was supplied where it is not listed.")
    return _extended(table, unlisted, unlisted, table.diagonal, 1)


def _with_gaps(known: PairTable, listed: PairTable, width: int, *, mirror: bool) -> PairTable:
    """Where an absent pair is zero, one that is listed as unknown must stay in the list."""

    def keys(table: PairTable) -> Array:
        i, j = table.row_codes.astype(np.int64), table.column_codes.astype(np.int64)
        return np.asarray(np.minimum(i, j) * width + np.maximum(i, j) if mirror else i * width + j)

    assert listed.values is not None
    if not (unknown := np.isnan(listed.values)).any():
        return known
    return _extended(known, *np.divmod(np.setdiff1d(keys(_subset(listed, unknown)), keys(known)), width), np.nan, 0)


def _is_one_triangle(table: PairTable) -> bool:
    return bool((table.row_codes < table.column_codes).any() != (table.row_codes > table.column_codes).any())


def note_absent(what: str, reading: Reading) -> None:
    """For a format whose users often mean zero by what it leaves out."""
    if (options := reading.options).absent is None:
        remedy = f"Pass {options.spell('absent', 'zero')} if they are zeros, or {options.spell('absent', 'unknown')}"
        reading.note(f"{what} were read as unknown. {remedy} to confirm it.")


def _stays_sparse(table: PairTable, shape: tuple[int, int], reading: Reading, *, sparse_format: bool) -> bool:
    options, size = reading.options, shape[0] * shape[1]
    if (keep := options.sparse) is None:  # zeros are known, and a sparse array would say that they are not
        is_whole = table.shape is not None and 2 * len(table.row_codes) > size
        keep = options.absent != "zero" and (sparse_format or (size > limits.DENSE_LIST_ENTRIES and not is_whole))
    if not keep:
        remedy = "With its zeros it is dense. read_matrix(sparse=True) and nearest_sparse keep it sparse."
        limits.require_dense(*shape, reading.name, remedy=remedy if options.absent == "zero" else "")
    return keep


def assemble(table: PairTable, reading: Reading, *, sparse_format: bool = False) -> MatrixFile:
    """The matrix of a list of pairs. A table with a `shape` has positions for codes."""
    square, shape, zeros = False, table.shape, reading.options.absent == "zero"
    if shape is None:
        table, shape, square = _on_common_axes(table, reading)
    limits.require_sparse(max(shape), len(table.row_codes), reading.name)
    limits.require_entries(max(shape), len(table.row_codes), reading.name)
    mirror = square if table.mirrored is None else table.mirrored
    if zeros and sparse_format and reading.square and shape[0] == shape[1] and _is_one_triangle(table):
        reading.note("mirrored the one triangle that is stored.")
        mirror = True
    mirror = mirror and reading.options.triangle != "both"
    known = without_duplicates(known_pairs(table, reading), reading)
    known = _with_own_diagonal(known, shape[0], reading) if square else known
    known = _with_gaps(known, table, shape[1], mirror=mirror) if zeros else known
    keep_sparse = _stays_sparse(known, shape, reading, sparse_format=sparse_format)
    positions = _positions(known, shape, mirror=mirror)
    n_absent = shape[0] * shape[1] - positions.nnz
    if n_absent and table.shape is not None:
        note_absent(f"the entries that it does not list ({n_absent:,})", reading)
    if n_absent and zeros and known.weights is not None and not keep_sparse:
        reading.note("the pairs that it does not list were read as 0, with a weight of 1.")

    def laid_out(numbers: Array | None, unlisted: float) -> Array | Sparse:
        if numbers is None:
            return None
        if keep_sparse:
            return sparse.csr_array((numbers[positions.data], positions.indices, positions.indptr), shape=shape)
        dense = np.full(shape, unlisted)
        dense[positions.tocoo().coords] = numbers[positions.data]
        return dense

    values, weights = laid_out(known.values, 0.0 if zeros else np.nan), laid_out(known.weights, float(zeros))
    return MatrixFile(values, table.rows, table.columns, weights, kind=table.kind, attrs=table.attrs)


def from_stored(stored: Sparse, reading: Reading, lines: Array | None = None) -> MatrixFile:
    """The matrix of a sparse format's entries, which come as COO."""
    values = stored.data.astype(float, copy=False)
    table = PairTable(stored.row, stored.col, None, None, values, shape=stored.shape, lines=lines)
    return assemble(table, reading, sparse_format=True)
