"""The twelve standard columns of BLAST's and MMseqs2's tabular hits."""

from gramsmith._io.formats.handler import Handler
from gramsmith._io.table.pair_columns import PairColumns, Sample

_COLUMNS = "qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore".split()  # noqa: SIM905
_BEST_HIT = {"bitscore": "max", "evalue": "min"}


def _columns(sample: Sample) -> PairColumns | None:
    reading, last = sample.reading, len(_COLUMNS) - 1
    if not reading.values or sample.width != len(_COLUMNS) or not all(map(sample.is_whole, range(3, 10))):
        return None
    if reading.format != "blast" and not (sample.is_text(0) and sample.is_text(1) and not sample.is_text(last)):
        return None
    value = last if reading.options.value_column is None else sample.chosen_column(sample.folded or _COLUMNS, (0, 1))
    reading.note(f"read the {_COLUMNS[value]} of each pair's best hit.")
    reading.duplicates, reading.search_hits = _BEST_HIT.get(_COLUMNS[value], "first"), True
    return PairColumns(0, 1, value, None, sample.width, sample.rows[0].line)


BLAST = Handler(columns=_columns)
