import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

from gramsmith import InputError
from gramsmith._cli import common, main
from gramsmith._cli.app import app
from gramsmith._cli.outputs import Output, Outputs

COMMANDS = {"demo", "check", "repair", "complete", "verify", "range", "approximate", "pca", "pairs"}


def test_every_command_has_help_for_every_parameter(cli):
    commands = typer.main.get_command(app).commands
    assert commands.keys() >= COMMANDS
    for name, command in commands.items():
        run = cli(name, "--help")
        assert run.code == 0 and "<bool>" not in run.out
        for leaf in getattr(command, "commands", {name: command}).values():
            assert all(parameter.help for parameter in leaf.params), name


def test_help_loads_no_numerical_library_beyond_the_packages_own_import():
    script = (
        "import sys, gramsmith; before = set(sys.modules); from gramsmith._cli import main; main(['--help']); "
        "sys.exit(sorted({'numpy', 'scipy', 'pandas', 'sklearn', 'numba', 'matplotlib'} & set(sys.modules) - before) "
        "or 0)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_version_and_usage(cli):
    assert cli("--version").out.startswith("gramsmith 0.")
    assert cli("mend").code == cli("check", "--loudly").code == 2


def test_a_mistake_is_json_too_when_json_was_asked_for(cli):
    run = cli("check", "absent.csv", "--json")
    assert (run.code, run.json["error"]) == (2, "bad_input") and "absent.csv" in run.json["message"]


def test_a_crash_is_not_mistaken_for_a_finding(monkeypatch, capsys):
    monkeypatch.setattr("gramsmith._io.read_file", lambda *_, **__: 1 / 0)
    assert main(["check", "in.csv"]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('Pass symmetrize="mean" or "max".', 'Pass --symmetrize "mean" or "max".'),
        ("Raise max_iter. standardize=True needs it.", "Raise --max-iter. --standardize needs it."),
        ("decimals=2 is too coarse; raise decimals.", "--decimals 2 is too coarse; raise decimals."),
        ("Entry ('max_iter', 'decimals=2') of max_iter.csv or a/max_iter", None),
        ('It ended "max_iter". Use rank=3 or --max-iter.', None),
    ],
)
def test_keywords_become_flags_but_labels_and_paths_do_not(message, expected):
    token = common._run.set(common._Run(flags=frozenset({"--symmetrize", "--max-iter", "--standardize", "--decimals"})))
    try:
        assert common.in_flags(message) == (expected or message)
    finally:
        common._run.reset(token)


def test_json_is_strict():
    record = {"a": np.array([1.5, np.nan]), "b": np.int32(2), "c": (np.inf, np.True_, Path("x"))}
    assert common.plain(record) == {"a": [1.5, None], "b": 2, "c": [None, True, "x"]}


def test_an_error_names_the_target_and_not_its_scratch_file(tmp_path):
    outputs = Outputs([], output=Output("matrix", tmp_path / "out.csv"))
    with pytest.raises(InputError, match=r"Cannot use .*[/\\]out.csv\.") as raised, outputs.staged() as stage:
        raise InputError(f"Cannot use {stage('output')}.")
    assert ".part" not in str(raised.value)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize(("moment", "code", "left"), [("fsync", 130, []), ("replace", 0, ["c.npz", "out.csv"])])
def test_a_signal_leaves_all_of_the_files_or_none(cli, monkeypatch, name, moment, code, left):
    Path("in.csv").write_text("1,2\n2,1\n")
    original = getattr(os, moment)

    def signalling(*arguments):
        original(*arguments)
        if moment == "fsync" or not Path(arguments[1]).name.startswith(".part"):
            signal.raise_signal(getattr(signal, name))

    monkeypatch.setattr(os, moment, signalling)
    with common.handling((signal.SIGINT,), signal.default_int_handler):  # a background job ignores it
        assert cli("repair", "in.csv", "-o", "out.csv", "--certificate", "c.npz").code == code
    assert sorted(os.listdir()) == sorted(["in.csv", *left])


@pytest.mark.parametrize(("arguments", "code"), [(["check"], 0), (["repair", "-o", "-"], 141)])
def test_a_reader_that_has_left_does_not_make_a_matrix_invalid(arguments, code, cli, monkeypatch):
    Path("valid.csv").write_text("1,0\n0,1\n")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert cli(*arguments, "valid.csv").code == code
