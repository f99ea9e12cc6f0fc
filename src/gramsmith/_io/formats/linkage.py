"""PLINK's lists of correlations between variants: .ld, and PLINK 2's .vcor."""

from dataclasses import replace

import numpy as np

from gramsmith._io.assembly import note_absent
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import PairTable
from gramsmith._io.table.cells import is_integer
from gramsmith._io.table.id_codes import on_one_axis
from gramsmith._io.table.pair_columns import PairColumns, Sample
from gramsmith._types import Array

_SIGNED = ("r", "unphased_r", "phased_r")
_SQUARED = ("r2", "unphased_r2", "phased_r2")
_UNIT_DIAGONAL = (*_SIGNED, *_SQUARED, "dp", "dprime", "abs_dprime")


def _along_the_genome(ids: list[list[str]]) -> Array:
    """The order of the genotypes, which a list that leaves out weak pairs does not keep."""
    chromosomes = {name: k for k, name in enumerate(dict.fromkeys(parts[0] for parts in ids))}
    places = [float(parts[1]) if is_integer(parts[1]) else np.inf for parts in ids]
    return np.lexsort((places, [chromosomes[parts[0]] for parts in ids]))


def _columns(sample: Sample) -> PairColumns | None:
    def twins(*stems: str) -> tuple[int, int] | None:
        first, second = (sample.position(*(f"{stem}_{side}" for stem in stems)) for side in "ab")
        return None if first is None or second is None else (first, second)

    reading, default = sample.reading, sample.position(*_SIGNED, *_SQUARED)
    chromosomes, places = twins("chr", "chrom"), twins("bp", "pos")
    ids = twins("snp", "id") if chromosomes or places else twins("snp")
    if ids is None or default is None or sample.chosen_ids() not in (None, ids):
        return None
    value = default if (chosen := sample.chosen_value(ids)) is None else chosen
    qualifiers = (chromosomes, places) if chromosomes and places else ()
    if value in map(sample.position, _SQUARED):
        reading.note(f"the column {sample.names[value]} holds squared correlations, which have lost their signs.")

    def finish(table: PairTable) -> PairTable:
        table, variants = on_one_axis(table, _along_the_genome if qualifiers else None)
        if 2 * len(table.row_codes) < len(variants) * (len(variants) - 1):
            note_absent("PLINK leaves out pairs that are distant or weakly linked, and they", reading)
        is_unit = value in map(sample.position, _UNIT_DIAGONAL)
        return replace(table, diagonal=1, kind="correlation") if is_unit else table

    return replace(sample.pair_columns(ids, value), qualifiers=qualifiers, finish=finish)


LD = Handler(columns=_columns)
