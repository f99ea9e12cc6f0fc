"""Tabular hits of BLAST, MMseqs2 and DIAMOND: the twelve standard columns, or any that a header or comment names."""

from dataclasses import replace
from functools import partial

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import SAMPLE_LINES, Source
from gramsmith._io.table.cells import SEPARATOR, Numbers
from gramsmith._io.table.pair_columns import PairColumns, Sample
from gramsmith._io.table.pair_guess import leading_ids
from gramsmith._io.table.pair_lists import PairCollector
from gramsmith._io.table.rows import Row, find_delimiter, split_rows

_STANDARD = "qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore".split()  # noqa: SIM905
# What else the programs call a column, in a header or after "# Fields:".
_OTHER_NAMES = {
    "qseqid": "query|query id|query acc.|query acc.ver|query seq - id|qacc|qaccver",
    "sseqid": "target|subject|subject id|subject acc.|subject acc.ver|subject seq - id|sacc|saccver",
    "pident": "fident|% identity|percentage of identical matches",
    "length": "alnlen|alignment length",
    "mismatch": "mismatches",
    "gapopen": "gap opens|gap openings",
    "qstart": "q. start",
    "qend": "q. end",
    "sstart": "tstart|s. start",
    "send": "tend|s. end",
    "evalue": "e-value|expected value",
    "bitscore": "bits|bit score",
    "score": "raw|raw score",
    "nident": "identical",
    "positive": "positives",
    "ppos": "% positives",
    "qlen": "query length",
    "slen": "tlen|subject length",
    "qcovs": "% query coverage per subject",
    "qcovhsp": "% query coverage per hsp",
}
_USUAL = {other: name for name, others in _OTHER_NAMES.items() for other in others.split("|")}
_MEASURES = ("bitscore", "score", "pident", "ppos", "nident", "evalue")
_BEST_HIT = {"bitscore": "max", "score": "max", "evalue": "min"}  # otherwise the first, since hits come best first
_FIELDS = "# Fields:"
_TINY = 1e-20  # as the e-value of a sequence against itself is


def _usual(name: str) -> str:
    return _USUAL.get(name, name)


def _is_standard(sample: Sample) -> bool:
    if sample.width < len(_STANDARD) or not sample.are_counts(*range(3, 10)) or sample.is_text(11):
        return False
    if sample.width == len(_STANDARD) and (sample.reading.format == "blast" or all(map(sample.is_text, (0, 1)))):
        return True
    if not all(sample.is_text(k) or sample.are_counts(k) for k in (0, 1)) or all(map(sample.is_whole, (2, 10, 11))):
        return False
    # With numbers for ids, or further columns, only an alignment's arithmetic tells hits from any other table.
    with np.errstate(all="ignore"):
        identity, length, mismatches, gaps, *ends, evalue = map(sample.values, range(2, 11))
        fits = (identity > 0) & (identity * length / 100 + mismatches <= length * 1.001 + 1) & (gaps < length)
        return bool((fits & (np.abs(ends[1] - ends[0]) <= 3 * length) & ~(evalue < 0)).all())


def _has_evalues(sample: Sample, k: int) -> bool:
    """Whether the pairs of an object with itself, which a kernel or a weight would favour, have tiny numbers."""
    rows = zip(*sample.columns[:2], sample.columns[k], strict=True)
    own = [sample.numbers.rough_value(cell) for first, second, cell in rows if first == second]
    tiny = [value for value in own if 0 <= value < _TINY]
    return 2 * len(tiny) > len(own) and any(tiny) and not sample.is_text(5 - k)


def _unnamed_columns(sample: Sample) -> PairColumns | None:
    """Columns of the user's own choice, which could otherwise pass for values and weights."""
    reading, evalues = sample.reading, [k for k in (2, 3) if sample.width == 4 and _has_evalues(sample, k)]
    if sample.names or sample.width < 3 or (reading.format != "blast" and not evalues):
        return None
    ids = sample.chosen_ids() or leading_ids(sample, 0)
    numeric = [k for k in range(sample.width) if k not in ids and not sample.is_text(k)]
    if (value := sample.chosen_value(ids)) is None:
        if len(numeric) > 1:
            raise sample.ask_for_value(sorted(numeric, key=evalues.__contains__))
        value = next(iter(numeric), None)
    reading.search_hits = True
    return None if value is None else sample.pair_columns(ids, value)


def _columns(sample: Sample) -> PairColumns | None:
    names = list(map(_usual, sample.folded))
    if not ({"qseqid", "sseqid"} <= set(names) and {"bitscore", "evalue", "pident"} & set(names)):
        if not _is_standard(sample):
            return _unnamed_columns(sample)
        names = [*_STANDARD, *(f"column {k + 1}" for k in range(len(_STANDARD), sample.width))]
        if not sample.names:
            sample.names = sample.folded = names
    return _hit_columns(sample, names)


def _hit_columns(sample: Sample, names: list[str]) -> PairColumns:
    reading = sample.reading
    ids = sample.chosen_ids(_usual) or (names.index("qseqid"), names.index("sseqid"))
    measures = [names.index(name) for name in _MEASURES if name in names]
    measures = measures or [k for k in range(len(names)) if k not in ids and not sample.is_text(k)]
    if (value := sample.chosen_value(ids, _usual)) is None:
        if not measures:
            raise InputError(f"{reading.name} lists hits without values. Search again with the column bitscore.")
        if len(measures) > 1 and _BEST_HIT.get(names[measures[0]]) != "max":
            raise sample.ask_for_value(measures)
        value = measures[0]
    name = names[value] if value < len(names) else f"column {value + 1}"
    reading.note(f"read the {name} of each pair's best hit.")
    reading.duplicates, reading.search_hits = _BEST_HIT.get(name, "first"), True
    kind = "kernel" if name in _MEASURES and name != "evalue" else None
    return replace(sample.pair_columns(ids, value), finish=partial(replace, kind=kind))


def _fields(lines: list[str]) -> set[str]:
    return {line.strip() for line in lines if line.startswith(_FIELDS)}


def _named_fields(source: Source) -> list[str]:
    line = next((line for line in source.opening[1] if line.startswith(_FIELDS)), "")
    names = [name.strip() for name in line.removeprefix(_FIELDS).split(",")]
    return names if {"qseqid", "sseqid"} <= {_usual(name.lower()) for name in names} else []


def _read(source: Source) -> MatrixFile | PairTable:
    reading, names, (first, lines) = source.reading, _named_fields(source), source.opening
    hits = [(k, line) for k, line in enumerate(lines, first) if line.strip() and line[0] != "#"][:SAMPLE_LINES]
    if not names or not hits or not reading.values:
        return read_delimited(source)
    delimiter = find_delimiter([line for _, line in hits], reading)
    rows = [row for k, line in hits for row in split_rows((k, [line]), delimiter, reading)]
    if not rows or rows[-1].width < len(names) or (rows[-1].filled > len(names) and delimiter == "\t"):
        return read_delimited(source)  # the columns were changed afterwards
    numbers = Numbers(reading, delimiter=delimiter)
    sample = Sample([Row(first - 1, SEPARATOR.join(names)), *rows], numbers, reading, named=True, headed=True)
    if not sample.rows:
        raise InputError(f"{reading.name} lists no pairs. Each line needs two ids and a value.")
    columns = _hit_columns(sample, [_usual(name.lower()) for name in names])
    collector, layouts = PairCollector(replace(columns, commented=True), numbers, reading), set[str]()
    for block in source.blocks():
        if len(layouts := layouts | _fields(block[1])) > 1:
            raise InputError(
                f"{reading.name} joins searches whose '{_FIELDS}' lines differ. Give all the same columns."
            )
        collector.add_block(block, delimiter)
    return collector.table()


BLAST = Handler(resembles=lambda source: bool(_named_fields(source)), columns=_columns, read=_read)
