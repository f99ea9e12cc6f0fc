"""The `gramsmith` command."""

from collections.abc import Sequence

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit code."""
    try:
        from gramsmith._cli.app import app

        app(args=None if arguments is None else list(arguments), prog_name="gramsmith")
    except KeyboardInterrupt:  # while the imports run
        return _INTERRUPTED
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    return 0
