"""Seeded damage to files in the named formats, and to their id files. FUZZ_ROUNDS=5000 makes it a long run."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._io import ReadOptions, read_pairs

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
IDS = b"#FID\tIID\nf\ta\nf\tb\ng\ta\n"
HIT = b"1\t2\t40.5\t50\t3\t0\t1\t50\t1\t50\t1e-9\t60\t7\n"
SHARED = "grm_related.grm ld_pairs.ld kinship_families.kin0 ani_triangle.matrix tridiagonal.mtx indexed_rows.txt"
SEEDS = [{name: (CASES / name).read_bytes()} for name in SHARED.split()] + [
    {"a.grm": (CASES / "grm_unrelated.grm").read_bytes(), "a.grm.id": IDS},
    {"a.grm.bin": np.array([1, 0.5, 1, 0, 0.25, 1], "<f4").tobytes(), "a.grm.id": IDS},
    {"a.rel.bin": np.eye(3).tobytes(), "a.rel.id": IDS},
    {"a.ld.bin": np.eye(4, dtype="<f4").tobytes()},
    {"a.mdist": b"0.5\n0.25\t0.75\n", "a.mdist.id": IDS},
    {"a.rel": b"1\t0\t0\n0.5\t1\t0\n0.25\t0.75\t1\n"},
    {"a.genome": b" FID1 IID1 FID2 IID2 RT PI_HAT DST\n f a f b UN 0.5 0.7\n f a g a UN 0.1 0.6\n"},
    {"a.csv": b"similarity,md5,name,query_name,query_md5\n1.0,7e,a,a,7e\n0.4,8f,b,a,7e\n"},
    {"a.tsv": b"a.fna\ta.fna\t99.9\t20\t20\na.fna\tb.fna\t91.5\t19\t20\n"},
    {"a.tsv": HIT + HIT.replace(b"1\t2", b"2\t2")},
    {"a.m8": b"a\ta\t1e-90\t200\na\tb\t1e-9\t60\n"},
    {"a.txt": b"# BLASTP\n# Fields: query id, subject id, evalue, bit score\n# 2 hits\na\ta\t0.0\t9\na\tb\t1e-5\t3\n"},
    {"a.csv": b"name,hash,other,value,weight\na,x,a,1,1\na,x,b,NA,2\nb,y,B,1,0\nb,y,B,2,3\n"},
    {"a.mtx": b'%%MatrixMarket matrix array real general\n% row labels: ["a",\\\n% "b"]\n2 1\n1\n0\n'},
]
PIECES = [*',;\t \n"#:%\\-01a', "", "\n\n", "NA", "nan", "inf", "1e999", "999999999", "9" * 5000, "\0", "²", "\x01"]
OPTIONS = [{}] * 12 + [{"absent": "zero"}, {"absent": "zero", "sparse": True}, {"diagonal": 1}, {"percent": True}]
OPTIONS += [{"value_column": k} for k in (3, 4, "r")] + [{"id_columns": ids} for ids in ((1, 3), ("name", "other"))]
OPTIONS += [{"id_columns": (1, 3), "duplicates": "mean"}, {"skip_rows": 1}, {"labels": "both"}, {"triangle": "lower"}]
FORMATS = ["grm", "grm_bin", "plink", "plink_bin", "ld", "genome", "king", "fastani", "sourmash", "blast", "libsvm"]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES).encode()] * 4 + [rng.randbytes(4), content[rng.randint(0, at) : at]])
        content[at : at + rng.choice([0, 1, len(piece), len(piece), 5, 40])] = piece
    return bytes(content)


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_damage_fails_only_with_input_error(seed, saved):
    rng, files, readable = random.Random(seed), SEEDS[seed], 0
    for _ in range(ROUNDS):
        victim = rng.choice([*files, *files, None])
        paths = [saved(damaged(content, rng) if name == victim else content, name) for name, content in files.items()]
        options = rng.choice(OPTIONS) | ({"format": rng.choice(FORMATS)} if rng.random() < 0.15 else {})
        try:
            if rng.random() < 0.2:
                read_pairs(paths[0], ReadOptions(**options), values=rng.random() < 0.7)
            else:
                gs.read_matrix(paths[0], square=rng.choice([None, True, False]), **options)
            readable += 1
        except gs.InputError:
            pass
    assert 0 < readable < ROUNDS
