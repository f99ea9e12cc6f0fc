"""The errors and warnings that gramsmith raises."""

import os
import sys
import warnings
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any


class GramsmithError(Exception):
    """The root of every error that gramsmith raises on purpose."""


class InputError(GramsmithError, ValueError):
    """An argument or a file cannot be used. The message names the cause and the remedy."""


class InfeasibleError(GramsmithError, ValueError):
    """No valid matrix meets the constraints.

    Attributes
    ----------
    conflicts : list of (row, column)
        Entries that cannot all hold, by label where the input had labels and by position otherwise.
    certificate
        The proof, for ``verify(A, None, certificate, ...)``.
    """

    def __init__(
        self, message: str, conflicts: Sequence[tuple[Hashable, Hashable]] = (), certificate: Any = None
    ) -> None:
        super().__init__(message)
        self.conflicts = list(conflicts)
        self.certificate = certificate


class MissingExtraError(GramsmithError, ImportError):
    """An optional dependency is not installed."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


class DataWarning(UserWarning):
    """The input was usable, but something about it limits or changes the result."""


def in_words(phrases: Sequence[str], last: str = "and") -> str:
    """A list as a sentence has it: a, b and c."""
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} {last} {phrases[-1]}"


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"{purpose} needs {package}, which comes with gramsmith's extra '{extra}'. "
            f'Run `pip install {package}`, or `pip install ".[{extra}]"` in a clone of gramsmith.'
        ) from error


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's line, however deep inside the package the cause was found."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(1), 2
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
