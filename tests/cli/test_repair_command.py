"""`repair` and `verify`, which is given what `repair` wrote."""

import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs

HIGHAM = "1,1,0\n1,1,1\n0,1,1\n"
DISTANCE = 0.52779046  # Higham 2002


def write(name, matrix):
    np.savetxt(name, matrix, delimiter=",", fmt="%.17g")
    return name


def read(name):
    return np.loadtxt(name, delimiter=",")


def noisy(n=6):
    A = np.triu(np.random.default_rng(3).uniform(-1, 1, (n, n)).round(2), 1)
    return A + A.T + np.eye(n)


def suggested(text, marker):
    return shlex.split(text.split(marker)[1].strip())[1:]


def files():
    return sorted(path.name for path in Path().iterdir())


def test_labels_survive_and_the_summary_and_json_agree_with_the_published_distance(cli):
    Path("in.csv").write_text(",NA,007,c\nNA,1,1,0\n007,1,1,1\nc,0,1,1\n")
    record = cli("repair", "in.csv", "-o", "out.csv", "--correlation", "--json").json
    assert (record["status"], record["n"], record["output"]) == ("optimal", 3, "out.csv")
    assert record["distance"] == pytest.approx(DISTANCE, abs=1e-5)
    assert {record["largest_changes"][0][side] for side in ("row", "column")} <= {"NA", "007", "c"}
    X = pd.read_csv("out.csv", index_col=0, dtype={0: str}, keep_default_na=False)
    assert list(X.index) == list(X.columns) == ["NA", "007", "c"]
    assert X.iloc[0, 1] == pytest.approx(0.7607, abs=1e-4)
    run = cli("repair", "in.csv", "-o", "out.csv", "--correlation")
    assert (run.code, run.err) == (0, "") and "0.5277" in run.out and "optimal" in run.out


def test_a_sparse_files_labels_survive(cli):
    A = sparse.csr_array([[1, 2], [2, 1.0]])
    A.labels = pd.Index(["a", "b"])
    gs.write_matrix("in.mtx", A)
    assert "Add --correlation" in cli("repair", "in.mtx", "-o", "out.csv").out
    assert list(gs.read_matrix("out.csv").index) == ["a", "b"]


def test_a_lists_own_weights_are_used(cli):
    Path("in.csv").write_text("a,b,value,weight\nx,x,1,1\ny,y,1,1\nx,y,2,3\n")
    run = cli("repair", "in.csv", "-o", "out.csv", "--correlation", "--json")
    assert run.json["distance"] == pytest.approx(3 * np.sqrt(2)) and "weights" in run.json["notes"][-1]


W = np.arange(1.0, 7)
BLOCK = np.pad(np.ones((2, 2)), (0, 4))
CASES = {
    "": {},
    "--weights w.csv": {"weights": W},
    "--weights W.csv --min-eigenvalue 0.1": {"weights": np.add.outer(W, W), "min_eigenvalue": 0.1},
    "--fixed block.csv --keep-diagonal": {"fixed": BLOCK, "keep_diagonal": True},
    "--lower -0.2 --upper cap.csv": {"lower": -0.2, "upper": 0.3 + np.eye(6)},
    "--constraint block.csv=2.5 --constraint eye.csv=6": {"constraints": [(BLOCK, 2.5), (np.eye(6), 6)]},
    "--standardize --decimals 3": {"standardize": True, "decimals": 3},
    "--solver admm --tol 1e-8 --max-iter 5000 --max-time 200": {"solver": "admm", "tol": 1e-8},
}


@pytest.mark.parametrize("flags", CASES)
def test_each_flag_is_the_librarys_keyword_and_the_suggested_recheck_passes(cli, flags):
    A = noisy() + np.diag(np.arange(6) / 10)
    others = {"w": W, "W": np.add.outer(W, W), "block": BLOCK, "cap": 0.3 + np.eye(6), "eye": np.eye(6)}
    for name, matrix in others.items():
        if f"{name}.csv" in flags:
            write(f"{name}.csv", matrix)
    run = cli("repair", write("my in.csv", A), "-o", "out.csv", "--certificate", "c.npz", *flags.split())
    assert run.code == 0, run.err
    np.testing.assert_allclose(read("out.csv"), gs.nearest_psd(A, **CASES[flags]).matrix, atol=1e-9)
    recheck = cli(*suggested(run.out, "Recheck:"))
    assert recheck.code == 0 and recheck.out.startswith("Confirmed")


def test_a_rounded_file_is_valid_when_read_back(cli):
    assert cli("repair", write("in.csv", noisy(20)), "-o", "out.csv", "--correlation", "--decimals", 4).code == 0
    X = read("out.csv")
    np.linalg.cholesky(X)
    assert np.array_equal(X, X.round(4)) and cli("check", "out.csv", "--correlation").code == 0


def test_verify_rejects_a_changed_matrix_a_changed_certificate_and_another_problem(cli):
    Path("in.csv").write_text(HIGHAM)
    cli("repair", "in.csv", "-o", "out.csv", "--correlation", "--certificate", "c.npz", "--save", "r.npz")

    def verify(*words):
        run = cli("verify", "in.csv", *words, "--json")
        return run.code, run.json["valid"], run.json["optimal"]

    assert verify("out.csv", "--certificate", "c.npz", "--correlation") == (0, True, True)
    assert verify("--certificate", "r.npz", "--correlation") == (0, True, True)
    assert verify("out.csv", "--correlation") == (0, True, False)
    assert verify("out.csv", "--certificate", "c.npz") == (1, True, False)
    assert verify("in.csv", "--certificate", "r.npz", "--correlation") == (1, False, False)
    assert verify(write("far.csv", np.eye(3)), "--certificate", "c.npz", "--correlation") == (1, True, False)
    assert verify("--certificate", "c.npz", "--correlation") == (1, False, False)
    proof = gs.load("c.npz")
    type(proof)(-proof.dual, proof.multipliers).save("forged.npz")
    assert verify("out.csv", "--certificate", "forged.npz", "--correlation") == (1, True, False)
    assert cli("verify", "in.csv").code == cli("verify", "in.csv", "--certificate", "out.csv").code == 2


def test_an_infeasible_problem_leaves_only_its_proof_which_verify_confirms(cli):
    Path("in.csv").write_text(HIGHAM)
    Path("out.csv").write_text("precious")
    words = ["repair", "in.csv", "-o", "out.csv", "--fixed", write("all.csv", np.ones((3, 3))), "--report", "r.html"]
    record = cli(*words, "--json").json
    assert record["error"] == "infeasible" and [0, 2] in record["conflicts"]
    run = cli(*words, "--certificate", "c.npz")
    assert run.code == 3
    assert files() == ["all.csv", "c.npz", "in.csv", "out.csv"] and Path("out.csv").read_text() == "precious"
    assert cli(*suggested(run.err, "Recheck the proof with:")).code == 0
    assert cli("verify", "in.csv", "--certificate", "c.npz").code == 1


def test_a_solve_that_stops_early_exits_4_and_writes_only_a_valid_matrix(cli):
    run = cli("repair", write("in.csv", noisy(30)), "-o", "out.csv", "--correlation", "--max-iter", 1, "--json")
    assert (run.code, run.json["status"]) == (4, "max_iter")
    assert run.err.startswith("Warning: ") and "--max-iter" in run.json["warnings"][0]
    assert Path("out.csv").exists() == run.json["feasible"]
    if run.json["feasible"]:
        assert cli("check", "out.csv", "--correlation").code == 0


def test_a_pipe_carries_only_the_matrix(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(HIGHAM.encode())))
    run = cli("repair", "-", "-o", "-", "--correlation")
    assert read(io.StringIO(run.out))[0, 2] == pytest.approx(0.1573, abs=1e-4)
    assert "optimal" in run.err and files() == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.csv -o out.csv", "absent.csv"),
        ("skew.csv -o out.csv", "--symmetrize"),
        ("in.csv -o in.csv", "is an input"),
        ("in.csv -o out.csv --report in.csv", "is an input"),
        ("in.csv -o out.csv --report out.csv", "both named"),
        ("in.csv -o out.csv --report nowhere/r.html", "does not exist"),
        ("in.csv -o .", "folder"),
        ("in.csv -o out.csv --report -", "standard output"),
        ("in.csv -o out.csv --weights skew.csv", "shape"),
        ("in.csv -o out.csv --constraint in.csv", "sums.csv=1.5"),
        ("in.csv -o out.csv --lower 0,5", "0,5"),
        ("in.csv -o out.csv --solver fast", "newton"),
        ("in.csv -o out.csv --tol nan", "tol"),
        ("in.csv -o out.csv --min-eigenvalue -1", "--min-eigenvalue"),
        ("in.csv -o out.csv --decimals two", "--decimals"),
        ("- -o out.csv --fixed -", "standard input"),
        ("in.csv", "--output"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(cli, words, cause):
    Path("in.csv").write_text(HIGHAM)
    Path("skew.csv").write_text("1,0.5\n0.2,1\n")
    run = cli("repair", *words.split())
    assert (run.code, run.out) == (2, "") and cause in run.err
    assert files() == ["in.csv", "skew.csv"] and Path("in.csv").read_text() == HIGHAM


@pytest.mark.parametrize(("failure", "code"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
def test_a_failure_in_the_last_file_leaves_none_of_them(cli, monkeypatch, failure, code):
    def write_half(path, *_, **__):
        Path(path).write_text("1,0.7")
        raise failure

    monkeypatch.setattr("gramsmith._io.write_matrix", write_half)
    Path("in.csv").write_text(HIGHAM)
    Path("r.html").write_text("precious")
    run = cli("repair", "in.csv", "-o", "out.csv", "--certificate", "c.npz", "--save", "r.npz", "--report", "r.html")
    assert run.code == code and ".part" not in run.err
    assert files() == ["in.csv", "r.html"] and Path("r.html").read_text() == "precious"
