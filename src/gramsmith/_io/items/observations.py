"""A whole table of observations, with gaps: a row for each, and a column for each variable."""

from collections.abc import Sequence

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.detection import opened
from gramsmith._io.items.streams import as_table, batches_of
from gramsmith._io.labels import as_index, require_distinct
from gramsmith._io.options import Reading, ReadOptions
from gramsmith._io.records import MatrixFile, RowBatch
from gramsmith._io.source import Readable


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
    return found
