"""A command as the user's shell must be given it."""

import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress

_WINDOWS_SHELLS = {"cmd.exe": "cmd", "powershell.exe": "powershell", "pwsh.exe": "powershell", "bash.exe": "posix"}
# PowerShell takes a word that begins as a number for one, and splits some that begin with a dash at their dot or colon.
_PLAIN_ON_WINDOWS = re.compile(r"-{1,2}[\w-]*|[^\W\d][\w./\\:=+-]*|[./\\][\w./\\:=+-]*|\d+")


def command_line(words: Iterable[str], shell: str | None = None) -> str:
    """`shell` is "posix", "cmd" or "powershell"; by default it is the one that started this process."""
    shell = shell or _own_shell()
    if shell == "posix":
        return shlex.join(words)
    quoted = _for_cmd if shell == "cmd" else _for_powershell
    return " ".join(word if _PLAIN_ON_WINDOWS.fullmatch(word) else quoted(word) for word in words)


def _own_shell() -> str:
    if sys.platform != "win32":
        return "posix"
    import psutil

    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if shell := _WINDOWS_SHELLS.get(parent.name().lower()):
                return shell
    return "powershell"


def _for_cmd(word: str) -> str:
    """Backslashes are doubled before a quotation mark. cmd expands %NAME% even between those, so % stands outside."""
    parts = (re.sub(r'(\\*)("|\Z)', lambda end: 2 * end[0], part) for part in word.split("%"))
    return "^%".join(f'"{part}"' if part else "" for part in parts) or '""'


def _for_powershell(word: str) -> str:
    """It expands nothing between single quotation marks, among which it counts the curly ones."""
    return "'" + re.sub("['\u2018-\u201b]", lambda mark: 2 * mark[0], word) + "'"
