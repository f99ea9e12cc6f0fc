"""No command writes over one of its inputs, and each reports what it wrote."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import typer

import gramsmith as gs
from gramsmith._cli.app import app
from gramsmith._repair import run
from gramsmith.estimators import OnlineKernelPCA, PairwiseRegressor

PROBLEM = "--weights w.csv --fixed fixed.csv --lower low.csv --upper book.npz:high --constraint sum.csv=2"
OF_PROBLEM = "in.csv w.csv fixed.csv low.csv book.npz sum.csv"
KERNELS = "--row-kernel rows.csv --col-kernel book.npz:K"
# A command that runs, its outputs' flags, and the files that it reads.
COMMANDS = [
    ("check in.csv", "--report", "in.csv"),
    ("check book.npz:K", "--report", "book.npz"),
    (f"repair in.csv -o out.csv {PROBLEM}", "-o --certificate --save --report", OF_PROBLEM),
    (f"complete in.csv -o out.csv --method sdp {PROBLEM}", "-o --factor --certificate --save --report", OF_PROBLEM),
    (
        "approximate items.csv --column seq --kernel by_file.py:k --budget 1.0 -o out.csv",
        "-o --factor --save --cache",
        "items.csv by_file.py",
    ),
    ("approximate book.npz:K --kernel by_name:k --budget 1.0 -o out.csv", "--save --cache", "book.npz by_name.py"),
    ("approximate items.csv --column seq --kernel relay:k --budget 1.0 -o out.csv", "--save", "relay.py by_name.py"),
    ("estimate data.csv -o out.csv", "-o --save --report", "data.csv"),
    ("combine a.csv b.csv -o out.csv", "-o --factor --save --report", "a.csv b.csv"),
    ("stress a.csv shocks.csv -o out.csv", "-o --summary --save --report", "a.csv shocks.csv"),
    ("pca in.csv --resume pca.npz", "-o", "in.csv pca.npz"),
    ("pca book.npz:K", "--save", "book.npz"),
    (f"pairs fit pairs.csv {KERNELS} --folds 0 --alpha 1 -o out.npz", "-o", "pairs.csv rows.csv book.npz"),
    (
        "pairs fit pairs.csv --row-kernel repair.npz --col-kernel in.csv --folds 0 --alpha 1 -o out.npz",
        "-o",
        "repair.npz in.csv",
    ),
    (f"pairs predict model.npz pairs.csv {KERNELS}", "-o", "model.npz pairs.csv rows.csv book.npz"),
]
K = np.array([[1, 0.5], [0.5, 1]])


@pytest.fixture
def inputs(cli):
    """Writes every file that `COMMANDS` read."""
    matrices = {"in": K, "rows": K, "w": K + 1, "fixed": np.eye(2), "low": K - 1, "sum": np.eye(2)}
    for name, matrix in matrices.items():
        np.savetxt(f"{name}.csv", matrix, delimiter=",")
    Path("data.csv").write_text("x,y\n1,2\n2,1\n4,4\n0,3\n5,7\n")
    for name, (i, j) in {"a": "pq", "b": "qr"}.items():
        Path(f"{name}.csv").write_text(f",{i},{j}\n{i},1,0.5\n{j},0.5,1\n")
    Path("shocks.csv").write_text("scenario,row,column,value\ncrash,p,q,0.9\n")
    np.savez("book.npz", K=K, high=K + 1)
    Path("items.csv").write_text("id,seq\na,AC\nb,GT\nc,TT\n")
    Path("pairs.csv").write_text("row,column,value\n0,0,1\n0,1,2\n1,0,4\n")
    for name in ("by_file", "by_name"):
        Path(f"{name}.py").write_text("def k(a, b):\n    return 1.0 + (str(a) == str(b))\n")
    Path("relay.py").write_text("from by_name import k\n")
    gs.nearest_psd(K).save("repair.npz")
    OnlineKernelPCA(n_components=1).fit(K).save("pca.npz")
    model = PairwiseRegressor(row_kernel=K, col_kernel=K, penalty="frobenius", alpha=1.0)
    model.fit([(0, 0), (0, 1), (1, 0)], [1.0, 2.0, 4.0]).save("model.npz")
    yield
    for name in ("by_file", "by_name", "relay"):
        sys.modules.pop(name, None)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def refused(cli, *words, cause="is an input"):
    before, outcome = contents(), cli(*words)
    return outcome.code == 2 and cause in outcome.err and contents() == before


def other_names(name):
    Path("folder").mkdir(exist_ok=True)
    if not os.path.exists(f"hard-{name}"):
        os.link(name, f"hard-{name}")
        os.symlink(name, f"soft-{name}")
    return name, f"./{name}", f"folder/../{name}", os.path.abspath(name), f"hard-{name}", f"soft-{name}"


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize(("command", "flags", "files"), COMMANDS)
def test_no_output_may_name_an_input(cli, command, flags, files):
    for file in files.split():
        for flag in flags.split():
            assert refused(cli, *command.split(), flag, file), (flag, file)
        for name in other_names(file):
            assert refused(cli, *command.split(), flag, name), (flag, name)
    outcome = cli(*command.split())
    assert outcome.code == 0, outcome.err


def test_every_command_that_reads_and_writes_is_listed_above():
    read_only, without_inputs = {"verify", "range"}, {"demo"}
    listed = {command.split()[0] for command, _, _ in COMMANDS}
    assert listed | read_only | without_inputs == set(typer.main.get_command(app).commands)


@pytest.mark.usefixtures("inputs")
def test_an_input_is_known_behind_a_link_a_tilde_or_standard_input(cli, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for name in (*other_names("in.csv"), "~/in.csv"):
        assert refused(cli, "repair", name, "-o", "in.csv"), name
    with open("in.csv") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert refused(cli, "repair", "-", "-o", "in.csv")
        assert cli("repair", "-", "-o", "out.csv").code == 0


@pytest.mark.usefixtures("inputs")
def test_no_output_may_name_the_cache(cli):
    command = ["approximate", "in.csv", "--kernel", "by_file.py:k", "--budget", "1.0", "--cache", "pairs.db", "--save"]
    assert refused(cli, *command, "./pairs.db", cause="both named")
    assert cli(*command, "out.npz").code == 0
    for name in other_names("pairs.db"):
        assert refused(cli, *command, name, cause="both named"), name


@pytest.mark.usefixtures("inputs")
def test_only_a_resumed_model_may_be_replaced(cli):
    assert refused(cli, "pca", "in.csv", "--resume", "pca.npz", "--save", "in.csv")
    assert cli("pca", "in.csv", "--resume", "pca.npz", "--save", os.path.abspath("pca.npz")).code == 0
    assert gs.load("pca.npz").n_samples_seen_ == 4


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("complete in.csv --factor -", "standard output"),
        ("approximate in.csv --kernel by_file.py:k -o - --factor -", "standard output"),
        ("approximate in.csv --kernel by_file.py:k --save -", "standard output"),
        ("pca in.csv -o out.csv --save -", "standard output"),
        (f"pairs fit pairs.csv {KERNELS} -o -", "standard output"),
        ("repair absent.csv -o out.doc", "Cannot tell a format"),
        ("pairs predict absent.npz pairs.csv -o out.npy", ".csv, .tsv, .xlsx or .parquet"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_any_work(cli, command, cause):
    assert refused(cli, *command.split(), cause=cause)


@pytest.mark.usefixtures("inputs")
def test_only_what_was_written_is_reported(cli, monkeypatch):
    command, keys = ["repair", "in.csv", "-o", "out.csv", "--certificate", "c.npz"], ["output", "certificate", "save"]
    stopped = replace(gs.nearest_psd(K), status=gs.Status.MAX_ITER, feasible=False)
    with monkeypatch.context() as patch:
        patch.setattr(run, "repair", lambda *_, **__: stopped)
        before, outcome = contents(), cli(*command)
        assert outcome.code == 4 and "Nothing was written" in outcome.out and "out.csv" not in outcome.out
        assert list(map(cli(*command, "--json").json.__getitem__, keys)) == [None, None, None]
        assert contents() == before
    assert list(map(cli(*command, "--json").json.__getitem__, keys)) == ["out.csv", "c.npz", None]
    assert "certificate in   c.npz" in cli(*command).out
