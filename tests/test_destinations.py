"""Outputs that are not plain files of ours, and what a run that is stopped leaves behind."""

import errno
import io
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._cli import main
from gramsmith._storage import atomic_path, check_writable

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")
K = np.array([[1, 0.5], [0.5, 1]])


def write(path, text="new"):
    with atomic_path(path) as scratch:
        scratch.write_text(text)


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    return path


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(old):
    with pytest.raises(KeyboardInterrupt), atomic_path(old) as scratch:
        scratch.write_text("new")
        raise KeyboardInterrupt
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]


def test_a_long_name_in_any_script_can_be_written(tmp_path):
    write(path := tmp_path / ("相関" * 41 + ".csv"))
    assert path.read_text() == "new"


@posix
def test_a_write_keeps_links_permissions_and_owner(old):
    owner = (os.getuid() or 1234, os.getgid() or 1234)
    os.chown(old, *owner)
    old.chmod(0o640)
    (link := old.with_name("link.csv")).symlink_to(old)
    with atomic_path(link) as scratch:
        scratch.write_text("new")
        assert scratch.stat().st_mode & 0o077 == 0
    assert link.is_symlink() and old.read_text() == "new" and old.stat().st_mode & 0o777 == 0o640
    assert (old.stat().st_uid, old.stat().st_gid) == owner


@posix
def test_standard_output_that_is_appended_to_a_log(tmp_path):
    np.savetxt(tmp_path / "in.csv", K, delimiter=",")
    (log := tmp_path / "log").write_text("earlier\n")
    with open(log, "a") as appended:
        command = [sys.executable, "-m", "gramsmith", "repair", tmp_path / "in.csv", "-o", "/dev/stdout"]
        summary = subprocess.run(command, stdout=appended, stderr=subprocess.PIPE, text=True, check=True).stderr
        print("later", file=appended)
    first, *rows, last = log.read_text().splitlines()
    assert (first, last) == ("earlier", "later") and np.array_equal(np.loadtxt(rows, delimiter=","), K)
    assert "standard output" in summary


@posix
@pytest.mark.parametrize("format", ["npz", "xlsx", "npy", "result"])
@pytest.mark.parametrize("name", ["descriptor", "-"])
def test_an_archive_that_is_appended_is_whole(old, format, name, monkeypatch):
    """Writers that can seek go back to mend their headers."""
    if format == "xlsx":
        pytest.importorskip("openpyxl")
    with open(old, "a") as appended:
        monkeypatch.setattr(sys, "stdout", appended)
        descriptor = f"/dev/fd/{appended.fileno()}"
        if format == "result":
            gs.nearest_psd(K).save(descriptor)
        else:
            gs.write_matrix(name if name == "-" else descriptor, K, format=format)
    assert old.read_bytes().startswith(b"old")
    (rest := old.with_suffix(f".{format}")).write_bytes(old.read_bytes()[3:])
    assert np.array_equal(gs.load(rest).matrix if format == "result" else gs.read_matrix(rest), K)


@posix
def test_a_command_writes_to_named_pipes_and_the_null_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.csv", K, delimiter=",")
    os.mkfifo("out.csv")
    os.mkfifo("result.npz")
    with ThreadPoolExecutor(2) as readers:
        received = [readers.submit(Path(name).read_bytes) for name in ("out.csv", "result.npz")]
        unwanted = ["--certificate", "/dev/null", "--report", "/dev/null"]
        code = main(["repair", "in.csv", "-o", "out.csv", "--save", "result.npz", *unwanted])
        for name in ("out.csv", "result.npz") if code else ():
            Path(name).write_bytes(b"")
    assert code == 0 and Path("out.csv").is_fifo() and len(os.listdir()) == 3
    assert np.array_equal(np.loadtxt(io.BytesIO(received[0].result()), delimiter=","), K)
    Path("copy.npz").write_bytes(received[1].result())
    assert np.array_equal(gs.load("copy.npz").matrix, K)


@posix
def test_a_descriptor_that_cannot_be_written_is_refused_before_the_work(old):
    with open(old) as file, pytest.raises(gs.InputError, match="only for reading"):
        check_writable(f"/dev/fd/{file.fileno()}")
    with pytest.raises(gs.InputError, match="Cannot write /dev/fd/987"):
        check_writable("/dev/fd/987")


@pytest.mark.parametrize("text", ["n", "longer than the old"])
def test_a_file_that_is_mounted_by_itself_is_written_in_place(old, monkeypatch, text):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(os, "replace", busy)
    write(old, text)
    assert old.read_text() == text and list(old.parent.iterdir()) == [old]


@contextmanager
def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


AS_A_USER = """
import os, pathlib, sys, gramsmith._storage as storage
if os.getuid() == 0:
    os.setuid(1234)
for path in sys.argv[1:]:
    try:
        with storage.atomic_path(path) as scratch:
            scratch.write_text("new")
    except ValueError as error:
        print(error)
"""


@posix
def test_a_closed_folder_another_users_file_and_a_read_only_one():
    with tempfile.TemporaryDirectory() as name:
        (closed := Path(name, "closed")).mkdir()
        modes = {closed / "given.csv": 0o666, Path(name, "shared.csv"): 0o666, Path(name, "kept.csv"): 0o444}
        for path, mode in modes.items():
            path.write_text("old")
            path.chmod(mode)
        closed.chmod(0o555)
        os.chmod(name, 0o777)
        with python(AS_A_USER, *modes, closed / "new.csv") as process:
            refusals = process.stdout.readlines()
        assert [path.read_text() for path in modes] == ["new", "new", "old"]
        assert {path.stat().st_uid for path in modes} == {os.getuid()}
        assert len(refusals) == 2 and "read-only" in refusals[0] and "Permission denied" in refusals[1]


WRITING = """
import signal, sys
from gramsmith._cli.common import guarded
from gramsmith._storage import atomic_path
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
with guarded([]), atomic_path(sys.argv[1]) as scratch:
    scratch.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_runs_scratch_file_is_cleared_and_a_live_ones_is_not(old):
    with python(WRITING, old, "SIG_DFL") as process:
        process.stdout.readline()
        write(old)
        assert len(os.listdir(old.parent)) == 2
    assert len(os.listdir(old.parent)) == 2
    write(old.with_name("other.csv"))
    assert sorted(os.listdir(old.parent)) == ["other.csv", "out.csv"] and old.read_text() == "new"


def test_scratch_files_from_elsewhere_are_judged_by_their_age(old):
    kept = {".part-0a0a0a0a.7.00000000-out.csv": 0.1, ".part-00000001-other.csv": 30, ".part-1-out.csv": 900}
    gone = {".part-0a0a0a0a.7.00000002-out.csv": 2, ".part-00000003-other.csv": 200}
    for name, hours in (kept | gone).items():
        old.with_name(name).touch()
        os.utime(old.with_name(name), (time.time() - 3600 * hours,) * 2)
    write(old)
    assert set(os.listdir(old.parent)) == {*kept, old.name}


@posix
@pytest.mark.parametrize(("inherited", "content"), [("SIG_DFL", "old"), ("SIG_IGN", "theirs")])
def test_a_closed_terminal_ends_a_command_cleanly_unless_under_nohup(old, inherited, content):
    with python(WRITING, old, inherited) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert old.read_text() == content and list(old.parent.iterdir()) == [old]
