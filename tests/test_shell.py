import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from gramsmith import _shell
from gramsmith._shell import command_line

WORDS = [
    "-o",
    r"C:\data\a.csv",
    "my data.csv",
    "it's",
    "Ann\u2019s",
    "$HOME",
    "a&b",
    "a;b,c",
    "1e-8",
    "-0.5",
    "%OS%",
    "@x",
]


def test_cmd():
    words = ["--lower", r"C:\data\a.csv", "C:\\my data\\", "a&b", "%OS%", "20%", 'a"&b', ""]
    assert command_line(words, "cmd") == r'--lower C:\data\a.csv "C:\my data\\" "a&b" ^%"OS"^% "20"^% "a""&b" ""'


def test_powershell():
    assert command_line([r".\a.csv", "it's $5", "1e-8", "a,b"], "powershell") == r".\a.csv 'it''s $5' '1e-8' 'a,b'"


@pytest.mark.parametrize(
    ("shell", "start"), [("posix", "sh -c"), ("powershell", "pwsh -NoProfile -Command"), ("cmd", "cmd /c")]
)
def test_a_real_shell_hands_the_words_on(shell, start, tmp_path):
    if not shutil.which(start.split()[0]):
        pytest.skip(f"needs {start.split()[0]}")
    (tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = "& " * (shell == "powershell") + command_line([sys.executable, "echo.py", *WORDS], shell)
    command = line if shell == "cmd" else [*start.split(), line]
    assert json.loads(subprocess.check_output(command, shell=shell == "cmd", cwd=tmp_path)) == WORDS


@pytest.mark.parametrize(("parents", "line"), [(["gramsmith.exe", "CMD.EXE", "pwsh.exe"], '"a b"'), ([], "'a b'")])
def test_on_windows_the_nearest_shell_counts(monkeypatch, parents, line):
    monkeypatch.setattr(_shell, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(psutil.Process, "parents", lambda _: [SimpleNamespace(name=name.__str__) for name in parents])
    assert command_line(["a b"]) == line
