"""Read a matrix, or a list of pairs, from a file in any supported format."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scipy import sparse as scipy_sparse

from gramsmith._errors import InputError, warn
from gramsmith._inputs import check_choice
from gramsmith._io import limits
from gramsmith._io.assembly import assemble, known_pairs, without_duplicates
from gramsmith._io.conventions import interpret, not_square_error
from gramsmith._io.detection import opened, read_source
from gramsmith._io.options import NeedsOption, ReadOptions
from gramsmith._io.records import MatrixFile, PairTable, entries_of
from gramsmith._io.source import STANDARD_STREAM, Readable

_CHANGE_VALUES = ("percent", "triangle", "diagonal", "absent")  # a further file gets these only by asking


def read_matrix(
    path: Readable,
    *,
    format: str | None = None,
    square: bool | None = None,
    labels: str | None = None,
    labels_from: str | None = None,
    delimiter: str | None = None,
    decimal_mark: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    missing: str | float | Sequence[str | float] = (),
    percent: bool | None = None,
    triangle: str | None = None,
    duplicates: str | None = None,
    value_column: str | int | None = None,
    id_columns: tuple[str | int, str | int] | None = None,
    table: int | None = None,
    diagonal: float | None = None,
    absent: str | None = None,
    sheet: str | None = None,
    key: str | None = None,
    sparse: bool | None = None,
    return_weights: bool = False,
) -> Any:
    """Read a matrix from a file, as people and programs save them.

    The formats are CSV and other delimited text, xlsx, Parquet, .npy, .npz, Matrix Market and long tables (id, id,
    value, optional weight); the files of genetics and sequence tools, such as GCTA, PLINK and BLAST; and tables as R,
    Stata, SPSS, SAS, Mplus and journals print them. Each may be compressed. The manual's page Formats lists them all.
    The content tells the format and the layout, so options are needed only where an error asks for one.
    A single triangle is mirrored. Asymmetric values are returned as they are.

    Parameters
    ----------
    path : path, open file, or "-" for standard input
    format : str, optional
        A format's name, such as "csv", "long" or "phylip"; or "matrix" for a plain table that is no list of pairs.
    square : bool, optional
        True requires rows and columns to be the same objects. False takes them as different ones, so that
        nothing is aligned or mirrored.
    labels : {None, "both", "rows", "columns", "none"}
        Which axes carry labels.
    labels_from : {None, "rows", "columns"}
        The axis whose labels name both, where they differ. If the other axis has further labels, as for a row of
        totals, those are left out.
    delimiter, decimal_mark, encoding : str, optional
    skip_rows : int, optional
        Lines above the table.
    missing : text, number or a list of them
        Markers of unknown entries, beside an empty cell, NA, NaN, N/A, #N/A, NULL, None, ?, a dot and a dash.
    percent : bool, optional
        Whether plain numbers are percentages, to be divided by 100. "45%" is always 0.45.
    triangle : {None, "upper", "lower", "both", "above", "below"}
        The triangle that holds the values. "both" takes the table as it stands. "above" and "below" say that a
        triangle without labels leaves out the diagonal.
    duplicates : {None, "mean", "max", "min", "first", "last"}
        What to keep of a pair that a list gives twice with different values.
    value_column : str or int, optional
        The column of a long table to read, by name or by number from 1. For BLAST the default is "bitscore".
    id_columns : pair of str or int, optional
        The two columns of a long table that name the objects, by name or by number from 1.
    table : int, optional
        Which table to read, from 1, of a file that holds several.
    diagonal : float, optional
        Fills the diagonal, or replaces whatever stands there: 1 for correlations, 0 for distances, NaN for unknown.
    absent : {None, "unknown", "zero"}
        What an entry is that a list or a sparse format leaves out. By default it is unknown.
        "zero" gives a dense matrix, unless `sparse` is True.
    sheet, key : str, optional
        The sheet of a workbook, or the array of an .npz archive.
    sparse : bool, optional
        Whether to return a sparse array. By default sparse formats, and lists of over 5,000 objects, give one.
    return_weights : bool
        Also return a long table's weights, laid out like the matrix and 0 for unlisted pairs; None if it has none.

    Returns
    -------
    ndarray, DataFrame or scipy.sparse.csr_array
        A DataFrame if the file has labels, which are always text. Unknown entries are NaN. A sparse array stores
        the known entries, zeros included, and has the attributes `labels` and `column_labels`.

    Raises
    ------
    InputError
        If the file is unreadable, over a limit or ambiguous. The message names the line and the option to pass.

    Warns
    -----
    DataWarning
        For whatever was skipped, supplied or assumed: a title, a mirrored triangle, text that is not Unicode.

    Examples
    --------
    >>> import io
    >>> read_matrix(io.StringIO(";NA;007\\nNA;1;0,25\\n007;0,25;1\\n"))
           NA   007
    NA   1.00  0.25
    007  0.25  1.00
    """
    check_choice(square, "square", (None, True, False))
    markers = missing if isinstance(missing, list | tuple | set) else [missing]
    options = ReadOptions(
        format=format,
        labels=labels,
        labels_from=labels_from,
        delimiter=delimiter,
        decimal_mark=decimal_mark,
        encoding=encoding,
        skip_rows=skip_rows,
        missing=tuple(map(str, markers)),
        percent=percent,
        triangle=triangle,
        duplicates=duplicates,
        value_column=value_column,
        id_columns=id_columns,
        table=table,
        diagonal=diagonal,
        absent=absent,
        sheet=sheet,
        key=key,
        sparse=sparse,
    )
    found = read_file(path, options, square=square, correlation=None)
    for note in found.notes:
        warn(note)
    if return_weights:
        return found.matrix, found.weights
    if found.weight_values is not None and value_column is None:
        warn("The file also has weights. Pass return_weights=True to get them, or value_column to read values alone.")
    return found.matrix


def read_file(
    path: Readable, options: ReadOptions, *, square: bool | None = True, correlation: bool | None = False,
    stacks: bool = False,
) -> MatrixFile:  # fmt: skip
    """A command's main matrix. `correlation` says that the scale matters, so that percentages must be settled."""
    with opened(path, options, square=square) as source:
        source.reading.stacks = stacks
        stored, reading = read_source(source), source.reading
    found = assemble(stored, reading) if isinstance(stored, PairTable) else stored
    if found.values.ndim == 3:
        if options.percent or options.triangle or options.diagonal is not None:
            names = ", ".join(map(options.name, ("percent", "triangle", "diagonal")))
            raise InputError(f"{reading.name} is a stack of matrices, which is read as it stands. Leave out {names}.")
        return found
    found = interpret(found, reading, correlation=correlation)
    if options.sparse and not scipy_sparse.issparse(found.values):
        *places, known = entries_of(found.values)
        limits.require_sparse(0, len(known), reading.name)
        found.values = scipy_sparse.csr_array((known.astype(float), tuple(places)), shape=found.values.shape)
    return found


def _read_vector_or_square(path: Readable, options: ReadOptions, stacks: bool) -> MatrixFile:
    with opened(path, options, square=None, vector=True) as source:
        source.reading.stacks = stacks
        stored, reading = read_source(source), source.reading
    if isinstance(stored, PairTable):
        reading.square = True
        stored = assemble(stored, reading)
    if len(shape := stored.values.shape) == 3:
        return stored
    if shape[0] != shape[1] and 1 not in shape:
        raise not_square_error(stored, reading)
    found = interpret(stored, reading, correlation=False)
    if shape[0] != shape[1] and not scipy_sparse.issparse(found.values):
        return MatrixFile(found.values.ravel(), found.rows if shape[1] == 1 else found.columns, notes=found.notes)
    return found


def read_companion(
    path: Readable, options: ReadOptions, *, square: bool = True, vector: bool = False, stacks: bool = False
) -> MatrixFile:
    """Any further matrix of a command. With `vector`, a single row or column is one-dimensional.

    It is read with only those of the options that it asks for, since they may be meant for another file.
    """
    content = None
    if isinstance(path, str | os.PathLike) and os.fsdecode(path) == STANDARD_STREAM and sys.stdin is not None:
        content = sys.stdin.buffer.read()  # it may have to be read twice
    # These are facts about how someone saves files, and a file cannot always tell that it needs them.
    shared = ("as_flags", "missing", "encoding", "decimal_mark")
    # What a sparse file leaves out is for its use to say: no weight, no bound.
    used = ReadOptions(absent="unknown", **{name: getattr(options, name) for name in shared})
    while True:
        if content is not None:
            path = io.BytesIO(content)
            path.name = "standard input"
        try:
            if vector:
                return _read_vector_or_square(path, used, stacks)
            return read_file(path, used, square=square, stacks=stacks)
        except InputError as error:
            option = error.option if isinstance(error, NeedsOption) else ""
            if option and getattr(used, option) != getattr(options, option):
                used = replace(used, **{option: getattr(options, option)})
            elif used != (every := replace(options, **{name: getattr(used, name) for name in _CHANGE_VALUES})):
                used = every
            else:
                raise


def read_pairs(path: Readable, options: ReadOptions, *, values: bool = True) -> PairTable:
    """The pairs of a long table, or the known entries of a matrix; without `values`, the ids of each line.

    Repeated pairs are replicates and all stay, unless `options.duplicates` says what to keep.
    """
    with opened(path, replace(options, diagonal=None), square=False, values=values) as source:
        stored, reading = read_source(source), source.reading
    if isinstance(stored, MatrixFile):
        found = interpret(stored, reading, correlation=False)
        (rows, columns, known), shape = entries_of(found.values), found.values.shape
        if not len(known):
            raise InputError(f"{reading.name} has no known entry.")
        return PairTable(rows, columns, found.rows, found.columns, known.astype(float), shape=shape, notes=found.notes)
    if not values:
        return stored
    table = known_pairs(stored, reading)
    if table.values is None or not len(table.values):
        raise InputError(f"{reading.name} has no pair with a value.")
    table.values /= reading.divisor
    return table if options.duplicates is None else without_duplicates(table, reading)
