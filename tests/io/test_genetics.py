"""GCTA's, PLINK's and KING's files, laid out as the programs write them, and their way back."""

import gzip
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from gramsmith._cli import main
from gramsmith._io import ReadOptions, read_file

nan = np.nan
CASES = Path(__file__).parents[1] / "fixtures" / "cases"
NAMES = ["9", "2", "10", "NA", "007"]
IDS = "".join(f"f{k // 2}\t{name}\n" for k, name in enumerate(NAMES))
LOWER = np.tril_indices(5)


def symmetric(diagonal=None, n=5):
    values = np.random.default_rng(n).integers(1, 64, (n, n)) / 64  # exact in single precision and in text
    values = np.tril(values) + np.tril(values, -1).T + np.eye(n)
    return values if diagonal is None else np.where(np.eye(n), diagonal, values)


def grm_text(values, count="4990"):
    return "".join(
        f"{i + 1}\t{j + 1}\t{count}\t{values[i, j]:e}\n" for i, j in np.transpose(np.tril_indices(len(values)))
    )


def test_the_cases(same):
    for name, (a, b, c) in {"related": (0.48, 0.03, 0.05), "unrelated": (-0.04, 0.03, -0.05)}.items():
        same(gs.read_matrix(CASES / f"grm_{name}.grm"), [[1.02, a, b], [a, 0.99, c], [b, c, 1.01]])
    same(gs.read_matrix(CASES / "ld_pairs.ld"), [[1, 0.8, -0.3], [0.8, 1, -0.1], [-0.3, -0.1, 1]], ["s1", "s2", "s3"])
    kinship = [[0.5, nan, 0.01, 0.02], [nan, 0.5, 0.11, 0], [0.01, 0.11, 0.5, 0.03], [0.02, 0, 0.03, 0.5]]
    same(gs.read_matrix(CASES / "kinship_families.kin0"), kinship, ["p1", "p2", "p3", "p4"])
    distances = [[0, 0.38, 0.41, 0.37], [0.38, 0, 0.39, 0.12], [0.41, 0.39, 0, 0.4], [0.37, 0.12, 0.4, 0]]
    for options in ({}, {"diagonal": 0}):
        same(gs.read_matrix(CASES / "triangle_without_diagonal.mdist", **options), distances)


@pytest.mark.parametrize("ids", [IDS, "#FID\tIID\n" + IDS, "#IID\n" + "\n".join(NAMES), IDS.replace("\t", " ")])
def test_gcta(ids, read, saved, same):
    saved(ids, "a.grm.id")
    values = symmetric()
    same(read(grm_text(values), "a.grm"), values, NAMES)
    same(read(gzip.compress(grm_text(values, "4.99e+03").encode()), "a.grm.gz"), values, NAMES)
    found = read(values[LOWER].astype("<f4").tobytes(), "a.grm.bin")
    assert set(found.dtypes) == {np.dtype("float32")}
    same(found.astype(float), values, NAMES)


def test_a_large_list_of_relationships_is_dense(read, same, monkeypatch):
    monkeypatch.setattr("gramsmith._io.limits.DENSE_LIST_ENTRIES", 100)
    same(read(grm_text(symmetric(n=40)), "a.grm"), symmetric(n=40))


def test_gcta_under_another_name(read, same, refusal):
    values = symmetric()
    assert 'format="grm" if each line is i, j, count, value, or format="long"' in refusal(grm_text(values), "a.txt")
    same(read(grm_text(values), "a.txt", format="grm"), values)
    assert (read(grm_text(values), "a.txt", format="long") == 4990).all(axis=None)
    same(read(grm_text(values - 0.5), "a.txt"), values - 0.5)
    same(read("2 1 0 0\n1 2 1 0\n0 1 2 1\n0 0 1 2\n", "a.grm"), 2 * np.eye(4) + np.eye(4, k=1) + np.eye(4, k=-1))


@pytest.mark.parametrize("start", [b"\x1f\x8b", b"\x80\x04", b"BZh", b"RDX"])
def test_bare_numbers_may_start_like_any_other_file(start, read):
    content = start + np.array([1, 0.5, 1], "<f4").tobytes()[len(start) :]
    assert read(content, "a.grm.bin")[0, 0] == np.frombuffer(content, "<f4")[0]


# Each suffix's diagonal, and whether PLINK leaves it out of a triangle as text and as binary.
CONTENTS = {
    "rel": (None, 0, 0),
    "mibs": (1, 0, 1),
    "mdist": (0, 1, 1),
    "dist": (0, 1, 1),
    "king": (0.5, 1, 1),
    "ld": (1, 0, 0),
    "vcor1": (1, 0, 0),
}


@pytest.mark.parametrize("suffix", CONTENTS)
@pytest.mark.parametrize("shape", ["square", "square0", "triangle"])
def test_plink_matrices(suffix, shape, read, saved, same):
    diagonal, *omitted = CONTENTS[suffix]
    values = symmetric(diagonal)

    def rows(binary):
        if shape == "triangle":
            return [row[: i + 1 - omitted[binary]] for i, row in enumerate(values)][omitted[binary] :]
        return values if shape == "square" else np.tril(values, -(binary and suffix == "mibs"))

    files = [(f"a.{suffix}.bin", np.concatenate(rows(1)).astype(kind).tobytes()) for kind in ("<f4", "<f8")]
    files.append((f"a.{suffix}", "".join("\t".join(f"{value:.7g}" for value in row) + "\n" for row in rows(0))))
    for name, content in files[: 2 if suffix == "dist" else 3]:  # without its ids, .dist is PHYLIP's suffix
        same(read(content, name).astype(float), values)
    for name, content in files:
        if suffix in ("ld", "vcor1"):
            saved("\n".join(NAMES), f"{name}.vars")
        else:
            saved(IDS, f"a.{suffix}.id")
        same(read(content, name).astype(float), values, NAMES)


def test_other_tables_with_plinks_suffixes_are_plain_tables(read, same):
    for name in ("a.rel", "a.ld", "a.mdist"):
        same(read(",a,b\na,1,0\nb,0,1\n", name), np.eye(2), "ab")
        same(read("a b c\n1\n0 1\n0 0 1\n", name), np.eye(3), "abc")
    same(read("0\n0.5 0\n", "a.mdist"), [[0, 0.5], [0.5, 0]])
    assert read("Distances\n0.5\n0.25 0.75\n", "a.mdist").shape == (3, 3)


def test_files_that_do_not_fit_their_ids(saved, refusal):
    saved(IDS, "a.grm.id"), saved(IDS, "a.rel.id"), saved(IDS, "a.mdist.id")
    short = symmetric(n=4)
    for name, content in {
        "a.grm": grm_text(short),
        "a.grm.bin": symmetric()[LOWER].astype("<f4").tobytes()[:-4],
        "a.rel.bin": short.tobytes(),
        "a.rel": "1\n0 1\n0 0 1\n0 0 0 1\n",
        "a.mdist": "1\n1 1\n1 1 1\n1 1 1 1\n1 1 1 1 1\n",
    }.items():
        assert "does not fit the 5 ids" in refusal(content, name)
    assert "line 5 has 2 values, where a triangle has 5" in refusal("1\n0 1\n0 0 1\n0 0 0 1\n0 0", "a.rel")
    assert "cut short" in refusal(symmetric().tobytes()[:128], "b.rel.bin")
    saved("f a\nf a\n", "c.rel.id")
    assert "repeats the label" in refusal("1\n0 1\n", "c.rel")


def test_individuals_who_share_an_id_keep_their_families(read, saved, same):
    names = ["f:1", "g:1", "2"]
    saved("f 1\ng 1\ng 2\n", "a.rel.id")
    same(read("1\n0 1\n0 0 1\n", "a.rel"), np.eye(3), names)
    genome = " FID1 IID1 FID2 IID2 RT EZ Z0 Z1 Z2 PI_HAT PHE DST PPC RATIO\n" + "".join(
        f"  {pair} UN NA 1.0 0.0 0.0 {value} -1 0.7 0.5 NA\n"
        for pair, value in (("f 1 g 1", 0.1), ("f 1 g 2", 0.2), ("g 1 g 2", 0.3))
    )
    same(read(genome, "a.genome"), [[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]], names)
    same(read(genome, value_column="DST"), np.where(np.eye(3), 1, 0.7), names)


@pytest.mark.parametrize(
    "text",
    [
        "#FID1\tIID1\tFID2\tIID2\tNSNP\tKINSHIP\nf\tb\tf\ta\t9\t0.1\ng\tc\tf\ta\t9\t0.2\ng\tc\tf\tb\t9\t-0.3\n",
        "#IID1\tIID2\tNSNP\tIBS0\tKINSHIP\nb\ta\t9\t0\t0.1\nc\ta\t9\t0\t0.2\nc\tb\t9\t0\t-0.3\n",
        "FID\tID1\tID2\tN_SNP\tPhi\tKinship\tError\nf\ta\tb\t9\t0\t0.1\t0\nf\ta\tc\t9\t0\t0.2\t0\nf\tb\tc\t9\t0\t-0.3\t1\n",
    ],
)
def test_kinship(text, read, same):
    same(read(text), [[0.5, 0.1, 0.2], [0.1, 0.5, -0.3], [0.2, -0.3, 0.5]], "abc")
    assert (np.diag(read(text, diagonal=1)) == 1).all()


@pytest.mark.parametrize("n", [6, 700])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        (" CHR_A  BP_A SNP_A  CHR_B  BP_B SNP_B  R2  DP \n", "     1 {} {}      1 {} {}  {}  0.9 \n"),
        ("#CHROM_A\tPOS_A\tID_A\tCHROM_B\tPOS_B\tID_B\tUNPHASED_R\n", "1\t{}\t{}\t1\t{}\t{}\t{}\n"),
    ],
)
def test_linkage_follows_the_genome_and_tells_nameless_variants_apart(header, line, n, read, same):
    names = ["." if k % 3 == 1 else f"rs{k}" for k in range(n)]
    pairs = [(i, i + step) for i in range(0, n - 2, 2) for step in (1, 2)] + [(n - 2, n - 1)]
    text = header + "".join(line.format(10 * i, names[i], 10 * j, names[j], j / 1024) for i, j in pairs)
    expected = np.eye(n)
    for i, j in pairs:
        expected[i, j] = expected[j, i] = j / 1024
    labels = [f"1:{10 * k}:." if name == "." else name for k, name in enumerate(names)]
    same(read(text, absent="zero"), expected, labels)
    with pytest.warns(gs.DataWarning, match='distant or weakly linked.*absent="zero"'):
        same(read(text), np.where(expected, expected, nan), labels)


def invalid_relationships(n, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n, n)) / 10
    return np.corrcoef(rng.normal(size=(n, 5)) + 2) + noise + noise.T


@pytest.mark.parametrize("n", [3, 30, 120])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_a_valid_matrix_stays_valid_in_single_precision(n, scale, tmp_path):
    factor = np.random.default_rng(n).normal(size=(n, 2)) * np.geomspace(1, 100, n)[:, None]
    valid = scale * factor @ factor.T
    gs.write_matrix(tmp_path / "a.grm.bin", valid)
    stored = gs.read_matrix(tmp_path / "a.grm.bin").to_numpy(float)
    np.linalg.cholesky(stored)
    np.testing.assert_allclose(stored, valid, rtol=2e-6)
    np.testing.assert_array_equal(stored.diagonal(), valid.diagonal().astype(np.float32))


def test_an_invalid_matrix_is_only_rounded(tmp_path):
    gs.write_matrix(tmp_path / "a.grm.bin", values := invalid_relationships(5))
    np.testing.assert_array_equal(np.fromfile(tmp_path / "a.grm.bin", "<f4"), values[LOWER].astype(np.float32))


@pytest.mark.parametrize("source", ["in.grm.bin", "in.grm"])
@pytest.mark.parametrize("target", ["out.grm.bin", "out.rel", "out.rel.bin"])
def test_a_repair_goes_back_with_its_families_and_counts(source, target, saved, tmp_path, capsys):
    values, counts = invalid_relationships(5)[LOWER], np.arange(100, 115, dtype="<f4")
    (
        saved(IDS, "in.grm.id"),
        saved(counts.tobytes(), "in.grm.N.bin"),
        saved(values.astype("<f4").tobytes(), "in.grm.bin"),
    )
    saved("".join(f"{i + 1} {j + 1} {c} {v}\n" for i, j, c, v in zip(*LOWER, counts, values, strict=True)), "in.grm")
    files = [str(tmp_path / name) for name in (source, target, "proof.npz")]
    assert main(["repair", files[0], "-o", files[1], "--certificate", files[2]]) == 0
    assert "came without" not in capsys.readouterr().err
    assert main(["check", files[1]]) == main(["verify", *files[:2], "--certificate", files[2]]) == 0
    written = {path.name for path in tmp_path.iterdir() if not path.name.startswith(("in.", "proof"))}
    if target == "out.grm.bin":
        assert written == {target, "out.grm.id", "out.grm.N.bin"}
        assert (tmp_path / "out.grm.N.bin").read_bytes() == counts.tobytes()
    else:
        assert written == {target, "out.rel.id"}
    assert next(tmp_path.glob("out.*.id")).read_text() == IDS


def test_writing_from_python(read, saved, tmp_path):
    saved(IDS, "a.grm.id"), saved(np.arange(15, dtype="<f4").tobytes(), "a.grm.N.bin")
    found = read(symmetric()[LOWER].astype("<f4").tobytes(), "a.grm.bin")
    part = pd.DataFrame(np.eye(2), ["007", "2"], ["007", "2"])
    with warnings.catch_warnings(action="error"):
        gs.write_matrix(tmp_path / "b.grm.bin", part, original=found)
        gs.write_matrix(tmp_path / "b.grm.bin", 2 * part)  # in place, which loses nothing
    assert (tmp_path / "b.grm.id").read_text() == "f2\t007\nf0\t2\n"
    assert list(np.fromfile(tmp_path / "b.grm.N.bin", "<f4")) == [14, 11, 2]
    with pytest.warns(gs.DataWarning, match="without family ids .* or marker counts"):
        gs.write_matrix(tmp_path / "e.grm.bin", part)
    assert (tmp_path / "e.grm.id").read_text() == "007\t007\n2\t2\n"
    with pytest.warns(gs.DataWarning, match="underscores"):
        gs.write_matrix(tmp_path / "c.rel", part.rename(index={"2": "a b"}, columns={"2": "a b"}))
    assert list(gs.read_matrix(tmp_path / "c.rel").index) == ["007", "a_b"]
    gs.write_matrix(tmp_path / "d.rel.gz", sparse.csr_array(np.ones((2, 2))))
    assert read_file(tmp_path / "d.rel.gz", ReadOptions()).kind == "kernel"


@pytest.mark.parametrize(
    ("matrix", "said"), [([[1, 0], [1, 1]], "asymmetric"), ([[1e39]], "too large"), ([[1, 0]], "only square")]
)
def test_a_refused_matrix_leaves_no_file(matrix, said, tmp_path):
    with pytest.raises(gs.InputError, match=said):
        gs.write_matrix(tmp_path / "a.grm.bin", matrix)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK is not installed")
def test_plink_itself(tmp_path, monkeypatch):
    def plink(arguments):
        subprocess.run(["plink1.9", "--silent", "--memory", "128", "--threads", "1", *arguments.split()], check=True)

    monkeypatch.chdir(tmp_path)
    plink("--dummy 12 60 --seed 1 --make-bed --out d")
    plink("--bfile d --make-rel --distance triangle bin 1-ibs ibs --out a")
    plink("--bfile d --make-grm-bin --genome --out a")
    relationships, similarities = gs.read_matrix("a.grm.bin"), gs.read_matrix("a.mibs.bin")
    pd.testing.assert_frame_equal(relationships.astype(float), gs.read_matrix("a.rel"), atol=1e-5)
    pd.testing.assert_frame_equal(1 - gs.read_matrix("a.mdist.bin"), similarities)
    pd.testing.assert_frame_equal(gs.read_matrix("a.genome", value_column="DST"), similarities, atol=1e-5)
    gs.write_matrix("b.grm.bin", gs.nearest_psd(relationships), original=relationships)
    for name in "ab":
        plink(f"--grm-bin {name} --rel-cutoff 0.05 --out unrelated_{name}")
    assert 1 < len((kept := Path("unrelated_b.grm.id").read_text()).splitlines()) < 12
    assert kept == Path("unrelated_a.grm.id").read_text()
