"""A whole table of observations, with gaps: a row for each, and a column for each variable."""

import re
from collections.abc import Sequence

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.detection import opened
from gramsmith._io.items.streams import as_table, batches_of
from gramsmith._io.labels import as_index, require_distinct
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.records import MatrixFile, RowBatch
from gramsmith._io.source import Readable

_INDEX_NAMES = re.compile(
    r"date|datetime|timestamp|yyyymm(dd)?|year|quarter|month|week|day|period|row|obs|no\.?|#|subject|participant"
    r"|respondent|patient|case|sample|(subject|participant|respondent|patient|case|sample|user)id",
    re.IGNORECASE,
)


def joined(batches: list[RowBatch], reading: Reading) -> MatrixFile:
    if not batches:
        raise InputError(f"{reading.name} has no rows of numbers.")
    lines, names = [line for batch in batches for line in batch.lines], batches[0].columns
    limits.require_dense(len(lines), batches[0].values.shape[1], reading.name)
    labels = [label for batch in batches for label in batch.labels or ()]
    values = np.concatenate([batch.values for batch in batches])
    rows, columns = as_index(labels) if labels else None, as_index(names) if names else None
    return MatrixFile(values, rows, columns, lines=lines, notes=reading.notes)


def read_observations(path: Readable, options: ReadOptions, ignore: Sequence[str] = ()) -> MatrixFile:
    """Dates or ids down the side become labels. Totals, text and the columns that `ignore` names are left out."""
    with opened(path, as_table(options), square=False) as source:
        reading = source.reading
        found = joined(list(batches_of(source, ignore)), reading)
    require_distinct(found.columns, (), "column", reading)
    if found.columns is not None and len(found.columns) > 1 and options.labels is None:
        first = found.values[:, 0]
        if (
            _INDEX_NAMES.fullmatch(name := found.columns[0])
            and (first % 1 == 0).all()
            and len(set(first)) == len(first)
        ):
            reading.note(
                f"column {quoted(name)} labels the rows. Pass {options.spell('labels', 'columns')} if it is a variable."
            )
            found.rows = as_index([f"{value:.0f}" for value in first])
            found.values, found.columns = found.values[:, 1:], found.columns[1:]
    return found
