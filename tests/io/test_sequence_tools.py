"""The results of BLAST, MMseqs2, FastANI and sourmash, laid out as the programs write them."""

from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._io import ReadOptions, read_file

nan = np.nan
CASES = Path(__file__).parents[1] / "fixtures" / "cases"
HITS = [("1", "1", 100, 1e-90, 200), ("1", "2", 40, 1e-9, 60), ("1", "2", 80, 1e-3, 25), ("2", "2", 100, 1e-70, 150)]
BITS, IDENTITIES = [[200, 60], [60, 150]], [[100, 40], [40, 100]]
STANDARD = "{0}\t{1}\t{2}.0\t50\t0\t0\t1\t50\t1\t50\t{3}\t{4}"
FIELDS = "# BLASTP 2.12.0+\n# Query: 1 a protein, with commas, 2\n# Fields: {}\n# 3 hits found\n"


def lines(pattern, hits=HITS):
    return "".join(pattern.format(*hit) + "\n" for hit in hits)


@pytest.mark.parametrize(
    "text",
    [
        lines(STANDARD),
        lines(STANDARD + "\t150\t150"),
        lines(STANDARD).replace("\t", ","),
        "query\ttarget\tqlen\tevalue\tbits\tfident\n" + lines("{0}\t{1}\t150\t{3}\t{4}\t{2}"),
        FIELDS.format("query id, query length, subject id, evalue, bit score, % identity, subject title")
        + lines("{0}\t150\t{1}\t{3}\t{4}\t{2}\ta protein, 2")
        + "# BLAST processed 2 queries\n",
        "".join(
            FIELDS.format("bit score, % identity, subject acc., query acc.") + lines("{4},{2},{1},{0}", [hit])
            for hit in HITS
        ),
    ],
)
def test_hits(text, read, saved, same):
    same(read(text), BITS, "12")
    same(read(text, value_column="pident"), IDENTITIES, "12")
    found = read_file(saved(text), ReadOptions())
    assert (found.search_hits, found.kind, found.weights) == (True, "kernel", None)


def test_many_commented_hits(read, refusal):
    header = FIELDS.format("query id, subject id, bit score")
    text = "".join(f"{header}q{k}\tq{k}\t{k}\nq{k}\tq0\t0.5\n" for k in range(1, 300))
    np.testing.assert_array_equal(np.diag(read(text)), [*range(1, 300), nan])
    assert "line 1793, column 3: 'x'" in refusal(text.replace("\t299\n", "\tx\n"))
    assert "lines differ" in refusal(text + FIELDS.format("query id, subject id, evalue") + "a\tb\t1\n")


def test_hits_with_columns_that_nothing_names(read, same, refusal):
    for name, pattern, column in (("a.tsv", "p{0}\tp{1}\t{3}\t{4}", 4), ("a.m8", "p{0}\tp{1}\t{4}\t{2}", 3)):
        assert f"value_column={column}" in refusal(lines(pattern), name)
        same(read(lines(pattern), name, value_column=column, duplicates="max"), BITS, ["p1", "p2"])


def test_a_matrix_of_twelve_columns_is_not_hits(read, same):
    values = np.random.default_rng(0).integers(1, 60, (12, 12)).astype(float)
    values[:, 2] += 0.5
    same(read("".join(",".join(f"{value:g}" for value in row) + "\n" for row in values)), values)


def test_fastani(read, same):
    expected = [[100, 99.5, 81, 80.2], [99.5, 100, 80.6, 80.9], [81, 80.6, 100, 98.7], [80.2, 80.9, 98.7, 100]]
    text, names = (CASES / "ani_triangle.matrix").read_text(), [f"g{name}.fna" for name in "ABCD"]
    for name in ("a.matrix", "a.txt"):
        same(read(text, name), expected, names)
    same(read(text, percent=True), np.divide(expected, 100), names)
    same(
        read("3\nmy a\nmy b\t99\nc\tNA\tNA\n", "a.matrix"),
        [[100, 99, nan], [99, 100, nan], [nan, nan, 100]],
        ["my a", "my b", "c"],
    )
    pairs = "a.fna\ta.fna\t99.9987\t20\t20\na.fna\tb.fna\t91.5\t19\t20\nb.fna\ta.fna\t91.25\t18\t21\n"
    same(read(pairs), [[99.9987, 91.5], [91.25, 100]], ["a.fna", "b.fna"])


@pytest.mark.parametrize(
    ("text", "diagonal"),
    [("3\na\nb 99.5\nc 81 80.5\n", 100), ("3\na.fa\nb.fa 99.5\nc.fa 0 0\n", 100), ("3\na\nb -0.5\nc 0.1 0.2\n", 1)],
)
def test_similarities_in_phylips_layout_never_get_zeros_in_silence(text, diagonal, read, refusal):
    assert f"diagonal={diagonal} for" in refusal(text)
    for value in (diagonal, 0):
        assert (np.diag(read(text, diagonal=value)) == value).all()


def test_distances_between_genomes_stay_distances(read, same):
    for value in (0.02, 85):
        same(read(f"2\na.fna\nb.fna\t{value}\n"), [[0, value], [value, 0]], ["a.fna", "b.fna"])


def test_sourmash_lists(read, same, refusal):
    text = (CASES / "pairs_id_between.csv").read_text()
    assert 'value_column="jaccard"' in refusal(text)
    same(read(text, value_column="jaccard"), [[1, 0.4], [0.4, 1]], "ab")
    same(read(text, value_column="containment"), [[1, 0.5], [0.6, 1]], "ab")
    pairwise = 'query_name,query_md5,match_name,match_md5,containment,jaccard\n"a, x",9f,b,77,0.5,0.4\n'
    same(read(pairwise, value_column="jaccard"), [[1, 0.4], [0.4, 1]], ["a, x", "b"])
    same(read(pairwise, value_column="containment"), [[1, 0.5], [nan, 1]], ["a, x", "b"])
    search = (
        "similarity,md5,filename,name,query_filename,query_name,query_md5,ani\n1,7e,x,a,,a,7e,1\n0.4,80,y,b,,a,7e,0.9\n"
    )
    same(read(search), [[1, 0.4], [0.4, 1]], "ab")


def test_sourmash_array_takes_the_labels_beside_it(saved, same, tmp_path):
    with open(tmp_path / "cmp", "wb") as file:
        np.save(file, np.eye(2))
    saved("a x\nb", "cmp.labels.txt")
    same(gs.read_matrix(tmp_path / "cmp"), np.eye(2), ["a x", "b"])
    saved("a", "cmp.labels.txt")
    with pytest.warns(gs.DataWarning, match="was not used"):
        same(gs.read_matrix(tmp_path / "cmp"), np.eye(2))
