"""Labels of several words, in a table whose cells are also separated by spaces."""

import numpy as np

from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.layout import glance, looks_symmetric
from gramsmith._io.table.rows import Row


def with_whole_labels(rows: list[Row], numbers: Numbers) -> list[Row]:
    """Join the words of labels such as "US equity", if what follows them is a whole symmetric matrix."""
    for start in (0, 1) if numbers.is_spaced else ():
        body, n = rows[start:], len(rows) - start
        if n < 3 or min(row.width for row in body) <= n or max(row.width for row in body) == n + 1:
            continue
        words = [row.cells(row.width - n) for row in body]
        labels = [" ".join(label) for label in words]
        if len(set(labels)) < n or not all(numbers.is_text(row.head) for row in body):
            continue
        # "Fund 1" needs its number to be distinct. After a distinct word, a number is a value.
        if len({row.head for row in body}) == n and not all(numbers.is_text(label[-1]) for label in words):
            continue
        joined = [
            Row(row.line, label + SEPARATOR + row.between(row.width - n, row.width))
            for label, row in zip(labels, body, strict=True)
        ]
        corner = glance(joined, 1, numbers)
        known = not np.isnan(corner[:n, :n]).any()
        if known and looks_symmetric(corner) and (not start or " ".join(rows[0].cells()).endswith(" ".join(labels))):
            return joined
    return rows
