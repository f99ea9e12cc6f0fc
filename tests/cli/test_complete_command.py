"""`complete`, and `demo`, which is built on it."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs

CHAIN = ",a,b,c\na,1,0.8,\nb,0.8,1,0.5\nc,,0.5,1\n"


def with_gaps(matrix, share=0.3):
    hidden = np.triu(np.random.default_rng(1).random(matrix.shape) < share, 1)
    return np.where(hidden | hidden.T, np.nan, matrix)


POINTS = np.random.default_rng(0).normal(size=(24, 3))
DISTANCES = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
CASES = {
    "--method spectral --keep-diagonal": {"method": "spectral", "keep_diagonal": True},
    "--rank 4 --ridge 0.1 --scale linear --seed 7": {"rank": 4, "ridge": 0.1, "scale": "linear", "random_state": 7},
    "--absent small": {"absent": "small"},
    "--lower 0.05 --decimals 4": {"lower": 0.05, "decimals": 4},
    "--distances --method sdp": {"distances": True, "method": "sdp"},
    "--decay laplacian --gamma 2 --method sdp": {"distances": "laplacian", "gamma": 2, "method": "sdp"},
}


@pytest.mark.parametrize("flags", CASES)
def test_each_flag_is_the_librarys_keyword(cli, flags):
    K = with_gaps(DISTANCES if "distances" in CASES[flags] else np.exp(-DISTANCES))
    np.save("in.npy", K)
    run = cli("complete", "in.npy", "-o", "out.npy", "--save", "c.npz", "--report", "r.html", "--json", *flags.split())
    expected = gs.complete(K, **CASES[flags])
    assert (run.code, run.json["method"]) == (0, expected.method)
    np.testing.assert_allclose(np.load("out.npy"), expected.matrix, atol=1e-9)
    np.testing.assert_array_equal(gs.load("c.npz").matrix, np.load("out.npy"))
    assert "Completed to a valid kernel" in Path("r.html").read_text(encoding="utf-8")


def test_a_chain_gets_the_product_of_its_links_a_factor_and_a_proof(cli):
    Path("in.csv").write_text(CHAIN)
    run = cli("complete", "in.csv", "-o", "out.csv", "--factor", "f.csv", "--method", "sdp", "--certificate", "c.npz")
    X, table = pd.read_csv("out.csv", index_col=0), pd.read_csv("f.csv", index_col="object")
    assert X.loc["a", "c"] == pytest.approx(0.4, abs=1e-5) and list(table.index) == ["a", "b", "c"]
    residual = table.pop("residual_diagonal")
    np.testing.assert_allclose(table @ table.T + np.diag(residual), X, atol=1e-12)
    assert cli(*shlex.split(run.out.split("Recheck:")[1])[1:]).code == 0


def test_a_prediction_claims_no_certificate(cli):
    Path("in.csv").write_text(CHAIN)
    assert "--method sdp" in cli("complete", "in.csv", "-o", "out.csv", "--certificate", "c.npz").err
    cli("complete", "in.csv", "--method", "spectral", "--save", "c.npz")
    assert cli("verify", "in.csv", "--certificate", "c.npz").code == 2


def test_a_long_list_stays_thin_and_its_report_shows_a_sample(cli):
    n = 50_000
    K = sparse.diags_array([0.4, 1.0, 0.4], offsets=[-1, 0, 1], shape=(n, n))
    gs.write_matrix("in.npz", K)
    assert "--factor in-factor.csv" in cli("check", "in.npz").out
    refused = cli("complete", "in.npz", "-o", "out.csv")
    assert refused.code == 2 and "--factor" in refused.err
    run = cli("complete", "in.npz", "--absent", "small", "--rank", 2, "--factor", "f.csv", "--report", "r.html")
    assert run.code == 0 and pd.read_csv("f.csv").shape == (n, 4)
    assert "1,000 of the 50,000" in Path("r.html").read_text(encoding="utf-8")


def test_search_hits_are_advised_to_count_absent_pairs_as_small(cli):
    hits = [("a", "a", 90), ("b", "b", 80), ("c", "c", 70), ("a", "b", 30)]
    Path("hits.m8").write_text("".join(f"{q}\t{t}\t0.9\t50\t1\t0\t1\t50\t1\t50\t1e-9\t{s}\n" for q, t, s in hits))
    assert "--absent small" in cli("check", "hits.m8").out


def test_a_libsvm_file_keeps_its_classes(cli):
    Path("in.libsvm").write_text("7 0:1 1:1 2:2\n9 0:2 1:2 2:1\n")
    assert cli("complete", "in.libsvm", "-o", "out.libsvm").code == 0
    assert [line[0] for line in Path("out.libsvm").read_text().splitlines()] == ["7", "9"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("complete in.csv", "-o FILE"),
        ("complete in.csv -o out.csv --method best", "low_rank"),
        ("complete in.csv -o out.csv --gamma 1", "--distances"),
        ("complete in.csv -o out.csv --decay fast", "laplacian"),
        ("complete in.csv --factor f.npy", "table"),
        ("demo iris", "xor"),
        ("demo --observed 10", "share"),
        ("demo xor --size 200", "digits"),
        ("demo --figures in.csv", "in.csv"),
    ],
)
def test_a_mistake_is_named(cli, words, cause):
    Path("in.csv").write_text(CHAIN)
    run = cli(*words.split())
    assert run.code == 2 and cause in run.err and [path.name for path in Path().iterdir()] == ["in.csv"]


def test_the_demo_beats_spectral_truncation(cli):
    run = cli("demo", "--size", 100, "--observed", 0.3, "--figures", "new/folder", "--json")
    results = {row["method"]: row for row in run.json["results"]}
    assert results["full"]["error"] == 0 and results["full"]["accuracy"] > 0.9
    assert max(results["sdp"]["error"], results["auto"]["error"]) < results["spectral"]["error"] / 2
    assert Path("new/folder/digits.png").read_bytes().startswith(b"\x89PNG")
