"""From a list of pairs to a matrix: repeated pairs are settled, and one-sided pairs take their mirror."""

import re
from dataclasses import replace

import numpy as np
from scipy import sparse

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
        raise reading.options.ask(
            "value_column",
            f"{reading.at(_line(table, position))}: the weight is {table.weights[position]}. Weights must be finite "
            "and not negative.",
            (3, "to read the third column alone"),
        )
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
        merged.weights = None if table.weights is None else np.bincount(pairs, table.weights) / np.bincount(pairs)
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


def assemble(table: PairTable, reading: Reading) -> MatrixFile:
    """The matrix of a list of pairs. A table with a `shape` has positions for codes, and by default stays sparse."""
    mirror, shape = False, table.shape
    if shape is None:
        table, shape, mirror = _on_common_axes(table, reading)
    limits.require_sparse(max(shape), len(table.row_codes), reading.name)
    table = without_duplicates(known_pairs(table, reading), reading)
    keep_sparse = reading.options.sparse
    if keep_sparse is None:
        keep_sparse = table.shape is not None or shape[0] * shape[1] > limits.DENSE_LIST_ENTRIES
    if not keep_sparse:
        limits.require_dense(*shape, reading.name)
    positions = _positions(table, shape, mirror=mirror and reading.options.triangle != "both")

    def laid_out(numbers: Array | None, unlisted: float) -> Array | Sparse:
        if numbers is None:
            return None
        if keep_sparse:
            return sparse.csr_array((numbers[positions.data], positions.indices, positions.indptr), shape=shape)
        dense = np.full(shape, unlisted)
        dense[positions.tocoo().coords] = numbers[positions.data]
        return dense

    return MatrixFile(laid_out(table.values, np.nan), table.rows, table.columns, laid_out(table.weights, 0.0))


def from_stored(stored: Sparse, reading: Reading, lines: Array | None = None) -> MatrixFile:
    """The matrix of a sparse format's entries, which come as COO."""
    values = stored.data.astype(float, copy=False)
    return assemble(PairTable(stored.row, stored.col, None, None, values, shape=stored.shape, lines=lines), reading)
