"""Progress of long computations: silent, drawn on a terminal, or handed to the user's function."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gramsmith._errors import InputError

# Called with the stage's name, the steps done, the steps in all if known, and a short detail.
Report = Callable[[str, int, int | None, str], None]


def silent(stage: str, done: int, total: int | None, detail: str) -> None:
    """Report to nobody."""


@contextmanager
def reporter(progress: bool | Report) -> Iterator[Report]:
    """Turn a `progress` argument into a function. True draws on standard error, if that is a terminal."""
    if callable(progress):
        yield progress
    elif progress not in (True, False):
        raise InputError(f"progress must be True, False or a function (stage, done, total, detail), not {progress!r}.")
    elif progress and sys.stderr is not None and sys.stderr.isatty():
        with _terminal_reporter() as report:
            yield report
    else:
        yield silent


@contextmanager
def _terminal_reporter() -> Iterator[Report]:
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=20),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )

    def report(stage: str, done: int, total: int | None, detail: str) -> None:
        if not display.tasks or display.tasks[0].description != stage:
            for finished in display.task_ids:
                display.remove_task(finished)
            display.add_task(stage, total=total, completed=done, detail="")
        count = f"{done:,}" if total is None else f"{done:,}/{total:,}"
        display.update(display.task_ids[0], completed=done, total=total, detail=f"{count} {detail}")

    with display:
        yield report
