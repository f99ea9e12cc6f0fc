"""sourmash's results: the lists of search, prefetch, multisearch and pairwise, and the array of `compare -o`."""

import os
from dataclasses import replace
from functools import partial

from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import as_index, tidy
from gramsmith._io.options import Reading
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import open_source
from gramsmith._io.table.pair_columns import PairColumns, Sample

# Each is 1 for a sketch and itself. A containment in one direction says nothing of the other.
_SYMMETRIC = (
    "similarity", "jaccard", "cosine", "max_containment", "average_containment", "ani", "max_containment_ani",
    "average_containment_ani",
)  # fmt: skip
_DIRECTED = ("containment", "f_query_match", "f_match_query", "query_containment_ani", "match_containment_ani")
_IDS = ((("query_name",), ("match_name", "name")), (("query_filename",), ("match_filename",)))


def _ids(sample: Sample) -> tuple[int, int] | None:
    """The sketches' names, or their files if they were given none."""
    for query, match in _IDS:
        first, second = sample.position(*query), sample.position(*match)
        if first is not None and second is not None and any(sample.columns[first]):
            return first, second
    return None


def _columns(sample: Sample) -> PairColumns | None:
    measures = [k for k in map(sample.position, (*_SYMMETRIC, *_DIRECTED)) if k is not None]
    if not measures or sample.position("query_md5", "match_md5") is None:
        return None
    if (ids := sample.chosen_ids() or _ids(sample)) is None:
        return None
    if (value := sample.chosen_value(ids)) is None:
        if len(measures) > 1 and "similarity" not in sample.folded:
            raise sample.ask_for_value(measures)
        sample.reading.note(f"read the column {sample.names[value := measures[0]]}.")
    if value not in measures:
        return sample.pair_columns(ids, value)
    sample.reading.search_hits, mirrored = True, False if value in map(sample.position, _DIRECTED) else None
    finish = partial(replace, diagonal=1, kind="kernel", mirrored=mirrored)
    return replace(sample.pair_columns(ids, value), finish=finish)


def with_labels_beside(found: MatrixFile, own: Reading) -> MatrixFile:
    """`compare -o NAME` saves a NumPy array, and its labels in NAME.labels.txt."""
    if not os.path.isfile(path := os.path.expanduser(own.name) + ".labels.txt"):
        return found
    reading = Reading(path, replace(own.options, skip_rows=None), notes=own.notes)
    with open_source(path, reading, live=False) as text:
        labels = as_index([tidy(line, reading) for _, lines in text.blocks() for line in lines if line.strip()])
    if found.values.shape != (len(labels),) * 2 or not labels.is_unique:
        own.note(f"{os.path.basename(path)} does not give each object a label of its own, and was not used.")
        return found
    return replace(found, rows=labels, columns=labels)


SOURMASH = Handler(columns=_columns)
