"""A command's output files: checked before any work, written all together or not at all, and named in its summary."""

import os
import shutil
import signal
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gramsmith import _io
from gramsmith._cli.common import ExitCode, finish, handling, stop_signals
from gramsmith._cli.files import file_of
from gramsmith._display import Summary
from gramsmith._errors import InputError, in_words

TABLE_FORMATS = ("csv", "tsv", "xlsx", "parquet")


@dataclass(frozen=True)
class Output:
    """One file that a command can write."""

    holds: str  # as the summary and messages call it
    path: str | Path | None  # None if it was not asked for
    pipes: bool = False  # whether it is a matrix or a table that may go to standard output
    formats: Sequence[str] = ()  # those that its suffix may choose, if not all that `write_matrix` knows
    format: str | None = None  # from --output-format
    updates: Path | None = None  # the one input that it may replace

    @property
    def is_stdout(self) -> bool:
        from gramsmith._storage import descriptor_of

        return self.is_dash or (self.path is not None and descriptor_of(self.path) == 1)

    @property
    def is_dash(self) -> bool:
        return str(self.path) == "-"

    @property
    def is_direct(self) -> bool:
        """Whether it goes to a reader as it is written, and so cannot be taken back."""
        from gramsmith._storage import is_stream

        return self.is_dash or (self.pipes and self.path is not None and is_stream(self.path))

    def sidecars(self, path: str | Path | None) -> list[str]:
        """The further files that come with it if it is written to `path`, such as the ids of a .rel file."""
        is_matrix = self.pipes and not self.formats and path is not None and not self.is_direct
        return _io.sidecars_of(str(path), self.format) if is_matrix else []


class Outputs:
    """Every output of a command, each under its JSON key. Making one refuses whatever could not be written safely.

    `inputs` are the arguments that may name a file to read. The command itself reads and writes its `cache`.
    """

    def __init__(self, inputs: Iterable[str | Path | None], cache: Path | None = None, /, **outputs: Output) -> None:
        self._outputs = outputs
        self._written: list[str] = []
        asked = [output for output in outputs.values() if output.path is not None]
        piped = [output.holds for output in asked if output.is_stdout]
        if len(piped) > 1:
            raise InputError(f"Only one of the {' and the '.join(piped)} can go to standard output (-). Name a file.")
        self.uses_stdout = bool(piped)
        self._files: list[tuple[Path, Path | None]] = [(Path(cache), None)] if cache else []
        self._files += [(Path(file.path), file.updates) for file in asked if file.path is not None and not file.is_dash]
        self._files += [(Path(name), None) for file in asked for name in file.sidecars(file.path)]
        self.spare(inputs)
        _check_writable([path for path, _ in self._files])
        for output in asked:
            _check_format(output)

    def spare(self, inputs: Iterable[str | Path | None]) -> None:
        """Refuse to write over these. Call it for an input that is found only later."""
        for source in filter(None, inputs):
            identity = _identity_of_input(source)
            for path, updated in self._files:
                if _identity(path) == identity and source != updated:
                    raise InputError(f"{path} is an input, and would be lost. Write to another file.")

    def write(self, **writers: Callable[[Path], object]) -> None:
        """Call the writer of each output that was asked for. What cannot be taken back comes last."""
        with self.staged() as stage:
            for key in sorted(writers, key=lambda key: self._outputs[key].is_direct):
                if self._outputs[key].path is not None:
                    writers[key](stage(key))

    @contextmanager
    def staged(self) -> Iterator[Callable[[str], Path]]:
        """`with outputs.staged() as stage: write(stage(key))`, for each key. An error or Ctrl-C leaves no file."""
        from gramsmith._storage import atomic_path, is_stream

        targets: dict[Path, Path] = {}

        def stage(key: str) -> Path:
            self._written.append(key)
            target = Path(str(self._outputs[key].path))
            if self._outputs[key].is_direct:
                return target
            targets[scratch := stack.enter_context(atomic_path(target))] = target
            for written, final in zip(*map(self._outputs[key].sidecars, (scratch, target)), strict=True):
                stack.enter_context(_taking_place(Path(written), Path(final)))
            return scratch

        with ExitStack() as uninterrupted, ExitStack() as stack:
            try:
                yield stage
            except InputError as error:
                message = str(error)
                for scratch, target in targets.items():
                    message = message.replace(str(scratch), str(target)).replace(scratch.name, target.name)
                raise InputError(message) from error
            # A full disk may show only on flushing, so flush every file before the first takes its place.
            for scratch in targets:
                with open(scratch, "rb+") as written:
                    os.fsync(written.fileno())
            if not any(map(is_stream, targets.values())):  # a pipe may wait for ever for its reader
                uninterrupted.enter_context(handling(stop_signals(), signal.SIG_IGN))

    def facts(self) -> list[tuple[str, object]]:
        """For the summary: where each written output is."""
        written = [output for key, output in self._outputs.items() if key in self._written]
        return [(f"{output.holds} in", "standard output" if output.is_stdout else output.path) for output in written]

    def paths(self) -> dict[str, object]:
        """For JSON: each output's path, or None if it was not written."""
        return {key: output.path if key in self._written else None for key, output in self._outputs.items()}

    def finish(self, summary: Summary, record: Mapping[str, object], code: int = ExitCode.DONE) -> None:
        """End the command, with the files added to its summary, and to its record where that lacks their keys."""
        paths = {key: path for key, path in self.paths().items() if key not in record}
        summary = replace(summary, facts=[*summary.facts, *self.facts()])
        finish(summary, {**record, **paths}, code, to_stderr=self.uses_stdout)


@contextmanager
def _taking_place(written: Path, target: Path) -> Iterator[None]:
    """`written`, which a writer puts beside a scratch file, replaces `target` if the block ends without error."""
    from gramsmith._storage import atomic_path

    try:
        yield
        with atomic_path(target) as scratch:
            shutil.move(written, scratch)
    finally:
        written.unlink(missing_ok=True)


def _check_format(output: Output) -> None:
    if output.is_dash and not output.pipes:
        raise InputError(f"The {output.holds} cannot go to standard output (-). Name a file.")
    if output.pipes or output.formats:  # the others have one format, whatever their suffix
        format = _io.check_output(str(output.path), output.format)
        if output.formats and format not in output.formats:
            suffixes = in_words([f".{name}" for name in output.formats], "or")
            raise InputError(f"Cannot write the {output.holds}, a table, to {output.path}. Name a {suffixes} file.")


def _identity(path: Path) -> object:
    """What is equal for all the names of one file, even of a file that is yet to be made."""
    try:
        status = path.stat()
    except OSError:
        return Path(os.path.realpath(path))
    # Nothing is lost by writing twice to a terminal or the null device. Some network drives number every file 0.
    if stat.S_ISCHR(status.st_mode):
        return object()
    return (status.st_dev, status.st_ino) if status.st_ino else Path(os.path.realpath(path))


def _identity_of_input(argument: str | Path) -> object:
    if argument == "-":  # the shell may have opened a file as standard input
        with suppress(AttributeError, OSError, ValueError):
            status = os.fstat(sys.stdin.fileno())
            return status.st_dev, status.st_ino
    return (file := file_of(argument)) and _identity(file)


def _check_writable(paths: Sequence[Path]) -> None:
    from gramsmith._storage import check_writable

    for k, path in enumerate(paths):
        if _identity(path) in map(_identity, paths[:k]):
            raise InputError(f"Two outputs are both named {path}. Give each its own name.")
        check_writable(path)
