"""FastANI's identities in percent: its list of pairs, and the triangle that `--matrix` writes in PHYLIP's layout."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.phylip import PHYLIP, are_identities, as_distances, read_layout
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import Source
from gramsmith._io.table.cells import is_integer
from gramsmith._io.table.pair_columns import PairColumns, Sample

_SELF = 100.0
_GENOME_FILE = re.compile(r"\.(fna|fa|fas|fasta|fq|fastq)(\.gz)?$", re.IGNORECASE)


def _columns(sample: Sample) -> PairColumns | None:
    """Query, reference, identity, the fragments that were matched, and all of the query's fragments."""
    reading = sample.reading
    if sample.width != 5 or sample.chosen_ids() not in (None, (0, 1)):
        return None
    if reading.format != "fastani":
        if sample.names or not (sample.is_text(0) and sample.is_text(1) and sample.are_counts(3, 4)):
            return None
        identities, matched, fragments = map(sample.values, (2, 3, 4))
        if (matched > fragments).any() or np.isnan(identities).all() or not are_identities(identities):
            return None
    if (value := sample.chosen_value((0, 1)) or 2) != 2:
        return sample.pair_columns((0, 1), value)
    reading.note("read column 3 as FastANI's identities, in percent.")
    reading.search_hits = True
    return replace(sample.pair_columns((0, 1), value), finish=partial(replace, diagonal=_SELF, kind="kernel"))


def _resembles(source: Source) -> bool:
    """A count, and then a name alone on its line."""
    named = source.suffix == ".matrix" or any(_GENOME_FILE.search(line.strip()) for line in source.sample[1:2])
    return named and PHYLIP.resembles(source)


def _read(source: Source) -> MatrixFile | PairTable:
    reading = source.reading
    if not is_integer(source.sample[0].strip()):
        return read_delimited(source)
    found, omitted = read_layout(source)
    is_meant = are_identities(found.values) and (source.suffix == ".matrix" or (found.values % 1 > 0).any())
    if not omitted or not (is_meant or reading.format == "fastani"):
        return as_distances(found, source, omitted=omitted)
    reading.note("read as FastANI's identities in percent, whose diagonal is 100.")
    reading.search_hits = True
    np.fill_diagonal(found.values, _SELF)
    return replace(found, kind="kernel")


FASTANI = Handler(resembles=_resembles, columns=_columns, read=_read)
