"""The `gramsmith` command."""

import sys
import traceback
from collections.abc import Sequence

_INTERRUPTED = 130
# Python's own code for a crash is 1, which scripts would take for "invalid".
_INTERNAL_ERROR = 70


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit code."""
    try:
        from gramsmith._cli.app import app

        app(args=None if arguments is None else list(arguments), prog_name="gramsmith")
    except KeyboardInterrupt:  # while the imports run
        return _INTERRUPTED
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception:
        traceback.print_exc()
        print("This is a fault in gramsmith, not in your input. Please report it with the text above.", file=sys.stderr)
        return _INTERNAL_ERROR
    return 0
