"""What every command shares: exit codes, the summary or JSON, and errors and warnings in plain words."""

import errno
import json
import math
import os
import re
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from types import FrameType
from typing import Annotated, TextIO

import typer

from gramsmith._display import Summary
from gramsmith._display.text import printable
from gramsmith._errors import ConvergenceWarning, DataWarning, GramsmithError, InfeasibleError


class ExitCode(IntEnum):
    DONE = 0
    INVALID = 1
    BAD_INPUT = 2
    INFEASIBLE = 3
    NOT_CONVERGED = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


@dataclass
class _Run:
    """What the running command has said so far that its last words depend on."""

    arguments: Sequence[str] = ()
    as_json: bool = False
    flags: frozenset[str] = frozenset()
    warnings: list[str] = field(default_factory=list)


_run: ContextVar[_Run] = ContextVar("run")
_WIDEST_PROSE = 100
_READER_GONE = (errno.EPIPE, errno.EIO, errno.EINVAL)  # of a pipe, of a terminal, and of a pipe on Windows
# A keyword as the library spells it: name=value, or a bare name with an underscore. Quoted labels are skipped.
_KEYWORD = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")|(?<![\w/.\\-])"""
    r"""(?P<name>[a-z]+(?:_[a-z]+)*)(?:=(?P<value>"[^"]*"|'[^']*'|[\w+-]+(?:\.[\w+-]+)?))?"""
    r"(?![\w/\\=-]|\.\w)"
)


def _note_command(context: typer.Context, as_json: bool) -> bool:
    run = _run.get(_Run())
    run.as_json = as_json
    run.flags = frozenset(flag for parameter in context.command.params for flag in parameter.opts)
    return as_json


JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON object in place of the summary.", callback=_note_command)
]


def in_flags(message: str) -> str:
    """A message of the library, with the keywords that the running command has as flags spelled as flags."""
    flags = _run.get(_Run()).flags

    def respell(match: re.Match[str]) -> str:
        name, value = match["name"] or "", match["value"]
        flag = "--" + name.replace("_", "-")
        if flag not in flags or (value is None and "_" not in name):
            return match[0]
        return flag if value in (None, "True") else f"{flag} {value}"

    return _KEYWORD.sub(respell, message)


def plain(value: object) -> object:
    """`value` in strict JSON's types. NaN and infinity, which JSON lacks, become null."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if getattr(getattr(value, "dtype", None), "kind", None) != "M" and hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        if error.errno not in _READER_GONE:
            raise
        _discard(stream)  # only words are lost, so the exit code stays the command's own


def _discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere, once its reader has left, so that Python's last flush does not fail."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def warnings_so_far() -> list[str]:
    return list(_run.get(_Run()).warnings)


def typed_arguments() -> Sequence[str]:
    return _run.get().arguments


def _as_json(record: Mapping[str, object]) -> str:
    return json.dumps(plain({**record, "warnings": warnings_so_far()}), indent=2)


def finish(
    summary: Summary, record: Mapping[str, object], code: int = ExitCode.DONE, *, to_stderr: bool = False
) -> None:
    """Print a command's summary, or `record` as JSON, and exit with `code` if that is not zero.

    `to_stderr` is for a command whose standard output carries data.
    """
    width = min(shutil.get_terminal_size((_WIDEST_PROSE, 24)).columns, _WIDEST_PROSE)
    _write(_as_json(record) if _run.get().as_json else summary.text(width), sys.stderr if to_stderr else sys.stdout)
    if code:
        raise typer.Exit(int(code))


def _say(message: str) -> None:
    _write(printable(message), sys.stderr)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    text, run = in_flags(" ".join(str(message).splitlines())), _run.get(_Run())
    if text not in run.warnings:
        run.warnings.append(text)
        _say(f"Warning: {text}")


def _fail(message: str, kind: str, code: ExitCode, **details: object) -> typer.Exit:
    message = in_flags(message)
    _say(f"Error: {message}")
    if _run.get().as_json:
        _write(_as_json({"error": kind, "message": message, **details}), sys.stdout)
    return typer.Exit(int(code))


@contextmanager
def handling(signals: tuple[int, ...], handler: Callable[[int, FrameType | None], object] | int) -> Iterator[None]:
    """Install a signal handler for a block. Only the main thread gets signals, so elsewhere there is nothing to do."""
    on_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signals if on_main}
    try:
        yield
    finally:
        for number, restored in previous.items():
            signal.signal(number, restored)


def stop_signals() -> tuple[int, ...]:
    """Those that ask a command to end: Ctrl-C, `kill`, a closed terminal, Ctrl-Break. Under nohup one is ignored."""
    known = (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"))
    return tuple(number for number in known if number and signal.getsignal(number) not in (signal.SIG_IGN, None))


@contextmanager
def guarded(arguments: Sequence[str]) -> Iterator[None]:
    """Run a command so that warnings take a line each, and a user's mistake ends in a message and an exit code."""
    token = _run.set(_Run(arguments))
    try:
        # Termination unwinds as Ctrl-C does, so that scratch files are removed.
        with warnings.catch_warnings(), handling(stop_signals(), signal.default_int_handler):
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = _show_warning
            yield
    except InfeasibleError as error:
        stop = _fail(str(error), "infeasible", ExitCode.INFEASIBLE, conflicts=error.conflicts)
        for note in getattr(error, "__notes__", ()):
            _say(note)
        raise stop from None
    except GramsmithError as error:
        raise _fail(str(error), "bad_input", ExitCode.BAD_INPUT) from None
    except MemoryError:
        raise _fail("The memory ran out. Use a smaller problem.", "bad_input", ExitCode.BAD_INPUT) from None
    except BrokenPipeError:  # the reader has left, as `head` does; Typer's 1 would mean "invalid"
        _discard(sys.stdout)
        raise typer.Exit(int(ExitCode.BROKEN_PIPE)) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise _fail(f"{place}{error.strerror or error}.", "bad_input", ExitCode.BAD_INPUT) from None
    except KeyboardInterrupt:
        raise _fail("Interrupted.", "interrupted", ExitCode.INTERRUPTED) from None
    finally:
        _run.reset(token)
