"""FastANI's identities in percent: its list of pairs, and the triangle that `--matrix` writes in PHYLIP's layout."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.formats.phylip import read_phylip
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import Source
from gramsmith._io.table.cells import Numbers, is_integer
from gramsmith._io.table.pair_columns import PairColumns, Sample

_SELF = 100.0
_LOWEST = 60  # FastANI reports nothing far below 80
_GENOME_FILE = re.compile(r"\.(fna|fa|fas|fasta|fq|fastq)(\.gz)?$", re.IGNORECASE)


def _are_identities(values: list[float]) -> bool:
    known = [value for value in values if not np.isnan(value)]
    return bool(known) and min(known) >= _LOWEST and max(known) <= _SELF


def _columns(sample: Sample) -> PairColumns | None:
    """Query, reference, identity, the fragments that were matched, and all of the query's fragments."""
    reading, value_of = sample.reading, sample.numbers.rough_value
    if sample.width != 5 or sample.chosen_ids() not in (None, (0, 1)):
        return None
    if reading.format != "fastani":
        if sample.names or not (sample.is_text(0) and sample.is_text(1) and sample.is_whole(3) and sample.is_whole(4)):
            return None
        fits = all(float(matched) <= float(total) for matched, total in zip(*sample.columns[3:], strict=True))
        if not fits or not _are_identities(list(map(value_of, sample.columns[2]))):
            return None
    if (value := sample.chosen_value((0, 1)) or 2) != 2:
        return sample.pair_columns((0, 1), value)
    reading.note("read column 3 as FastANI's identities, in percent.")
    reading.search_hits = True
    return replace(sample.pair_columns((0, 1), value), finish=partial(replace, diagonal=_SELF, kind="kernel"))


def _top_of_triangle(source: Source) -> tuple[list[str], list[float]] | None:
    """The first names and values, if the file is a count and a lower triangle without its diagonal."""
    count, *lines = source.sample[:30]
    rows, numbers = [line.split("\t") if "\t" in line else line.split() for line in lines[1:]], Numbers(source.reading)
    if not is_integer(count.strip()) or not rows or any(len(row) != k for k, row in enumerate(rows, 2)):
        return None
    return [row[0].strip() for row in rows], [numbers.rough_value(cell) for row in rows for cell in row[1:]]


def _resembles(source: Source) -> bool:
    if (top := _top_of_triangle(source)) is None:
        return False
    names, values = top
    named = source.suffix == ".matrix" or all(map(_GENOME_FILE.search, names))
    if named and np.isnan(values).all():
        return True
    fractional = any(value % 1 > 0 for value in values)
    # Other tools in this layout write 0 for a pair that is too distant to measure.
    return _are_identities([value for value in values if value]) and (source.suffix == ".matrix" or fractional)


def _read(source: Source) -> MatrixFile | PairTable:
    reading, options = source.reading, source.reading.options
    if not is_integer(source.sample[0].strip()):
        return read_delimited(source)
    found = read_phylip(source, _SELF)
    known = found.values[~np.isnan(found.values)]
    named = source.suffix == ".matrix" or all(map(_GENOME_FILE.search, found.rows))
    if reading.format == "fastani" or (named and _are_identities([known.min(), known.max()])):
        reading.note("read as FastANI's identities in percent, whose diagonal is 100.")
        reading.search_hits = True
    elif options.diagonal is None:
        cause = f"{reading.name} is a triangle without its diagonal, and may hold identities in percent or distances."
        raise options.ask("diagonal", cause, (100, "for identities"), (0, "for distances"))
    return replace(found, kind="distance" if options.diagonal == 0 else "kernel")


FASTANI = Handler(resembles=_resembles, columns=_columns, read=_read)
