"""Tables with a line for each pair of samples: PLINK's .genome, and .kin0 and .kin from KING or PLINK 2."""

from gramsmith._io.formats.handler import Handler
from gramsmith._io.samples import sample_pairs
from gramsmith._io.table.pair_columns import PairColumns, Sample

# What each column is for a sample and itself.
_GENOME = {"pi_hat": 1.0, "dst": 1.0, "z2": 1.0, "z1": 0.0, "z0": 0.0}
_KING = {"kinship": 0.5, "propibd": 1.0, "ibs0": 0.0}


def _genome(sample: Sample) -> PairColumns | None:
    return None if (value := sample.position("pi_hat")) is None else sample_pairs(sample, value, _GENOME)


def _king(sample: Sample) -> PairColumns | None:
    if sample.position("fid", "fid1", "iid1", "n_snp", "nsnp") is None:
        return None
    if (value := sample.position("kinship", "propibd")) is None:
        return None
    # PLINK 2 lists the later sample first, so its second column has the order of the genotypes.
    columns = sample_pairs(sample, value, _KING, swap=sample.position("iid1") is not None)
    if columns is not None and sample.position("fid1") is not None and sample.position("n_snp") is not None:
        sample.reading.note("KING lists pairs within a family in its .kin file, and not here.")
    return columns


GENOME, KING = Handler(columns=_genome), Handler(columns=_king)
