"""However `gramsmith pca --save` ends, the resumed run gives what an unbroken one would have."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs

LINES = ["a,b\n", *(f"{a:.3f},{b:.3f}\n" for a, b in np.random.default_rng(0).normal(size=(120, 2)))]
SAVING = ["-o", "out.csv", "--save", "model.npz"]
RESUMING = ["pca", "in.csv", *SAVING, "--resume", "model.npz"]


def write(lines=LINES):
    Path("in.csv").write_text("".join(lines))


def check_resumption(cli, n_done, *options):
    assert gs.load("model.npz").n_samples_seen_ == n_done
    write()
    assert cli(*RESUMING, "--json").json["first_row"] == n_done + 1
    assert cli("pca", "in.csv", "-o", "whole.csv", *options).code == 0
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1) == pytest.approx(
        np.loadtxt("whole.csv", delimiter=",", skiprows=1)
    )
    assert gs.load("model.npz").n_samples_seen_ == 120


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("name", "seconds", "code"), [("SIGHUP", "0", 130), ("SIGKILL", "0.05", -9)])
def test_a_signal_loses_nothing_of_a_waiting_stream(cli, name, seconds, code):
    command = [sys.executable, "-m", "gramsmith", "pca", "-", *SAVING, "--checkpoint", seconds]
    hangs_up = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case these tests run under nohup
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGHUP, hangs_up)
        process.stdin.write("".join(LINES[:71]))
        process.stdin.flush()
        wait_for(lambda: Path("out.csv").exists() and Path("out.csv").read_text().count("\n") == 71)
        if name == "SIGKILL":
            wait_for(lambda: Path("model.npz").exists() and gs.load("model.npz").n_samples_seen_ == 70)
        process.send_signal(getattr(signal, name))
        assert process.wait(120) == code
        assert name == "SIGKILL" or "holds the model after row" in process.stdout.read()
    with open("out.csv", "a") as scores:
        scores.write("71,0.5,0.")  # as a kill between two checkpoints leaves it
    check_resumption(cli, gs.load("model.npz").n_samples_seen_)


@pytest.fixture
def stopped(cli):
    def run(*options):
        write([*LINES[:61], "0.5,\n", *LINES[62:]])
        result = cli("pca", "in.csv", *SAVING, *options)
        assert result.code == 2 and "after row 60: add --resume model.npz" in result.err

    return run


@pytest.mark.parametrize("options", [(), ("--contamination", 0.1)])
def test_a_bad_row_is_mended_and_the_run_goes_on(cli, stopped, options):
    stopped(*options)
    check_resumption(cli, 60, *options)


def test_skipped_rows_count_and_a_grown_file_is_taken_up(cli, stopped):
    stopped()
    assert cli(*RESUMING, "--skip-bad-rows", "--json").json["next_row"] == 121
    write([*LINES, "1,2\n"])
    assert "--from-row 121" in cli("pca", "in.csv", "--resume", "model.npz").err
    assert cli(*RESUMING, "--from-row", 121).code == 0
    assert list(np.genfromtxt("out.csv", delimiter=",")[1:, 0]) == list(range(1, 122))


def test_other_input_is_learnt_whole_and_changed_files_are_refused(cli, stopped):
    stopped()
    write([*LINES[:5], *LINES[61:]])
    assert cli("pca", "in.csv", "-o", "other.csv", "--resume", "model.npz", "--json").json["n_rows"] == 64
    write([*LINES[:50], "9,9\n", *LINES[51:]])
    assert "--from-row 61" in cli(*RESUMING).err
    write(LINES[:50])
    assert "The input has 49 rows" in cli(*RESUMING).err
    write()
    Path("out.csv").write_text("edited")
    assert "Name another file" in cli(*RESUMING).err
    assert (Path("out.csv").read_text(), gs.load("model.npz").n_samples_seen_) == ("edited", 60)
