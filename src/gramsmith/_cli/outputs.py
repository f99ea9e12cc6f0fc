"""A command's output files, which appear all together or not at all."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gramsmith._cli.common import handling
from gramsmith._errors import InputError


def check_outputs(*paths: Path | None) -> None:
    """Refuse, before any long work, files that could not be written. None stands for an output not asked for."""
    from gramsmith._storage import atomic_path

    seen = set()
    for path in filter(None, paths):
        target = os.path.realpath(path)
        if target in seen:
            raise InputError(f"Two outputs are both named {path}. Give each its own name.")
        seen.add(target)
        try:
            with atomic_path(path) as scratch:
                scratch.touch()
                raise _TrialOver
        except _TrialOver:
            continue


class _TrialOver(Exception):
    """Leaves `atomic_path` without replacing anything."""


class Staging:
    """Hands out scratch paths that take their targets' places when `staged_outputs` ends."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.targets: dict[Path, Path] = {}

    def __call__(self, path: Path) -> Path:
        from gramsmith._storage import atomic_path

        scratch = self._stack.enter_context(atomic_path(path))
        self.targets[scratch] = path
        return scratch


@contextmanager
def staged_outputs() -> Iterator[Staging]:
    """`with staged_outputs() as stage: write(stage(path))`, for each path. An error or Ctrl-C leaves none of them."""
    with ExitStack() as uninterrupted, ExitStack() as stack:
        stage = Staging(stack)
        try:
            yield stage
        except InputError as error:
            message = str(error)
            for scratch, target in stage.targets.items():
                message = message.replace(str(scratch), str(target)).replace(scratch.name, target.name)
            raise InputError(message) from error
        # A full disk may show only on flushing, so flush every file before the first takes its place.
        for scratch in stage.targets:
            with open(scratch, "rb+") as written:
                os.fsync(written.fileno())
        uninterrupted.enter_context(handling((signal.SIGINT, signal.SIGTERM), signal.SIG_IGN))
