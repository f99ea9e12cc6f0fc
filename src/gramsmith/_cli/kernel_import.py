"""The function that `gramsmith approximate` imports to compare its items."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from gramsmith._errors import InputError
from gramsmith._inputs import list_names


@contextmanager
def imported_kernel(reference: str, *, by_value: bool, flag: str = "--kernel") -> Iterator[Any]:
    """The function that "module:function" or "file.py:function" names. The module's folder is on the path meanwhile.

    With `by_value`, a module from that folder travels inside the kernel's pickle, to workers that do not have it.
    """
    import cloudpickle

    location, _, name = reference.rpartition(":")
    if not location or not name:
        raise InputError(f"{flag} must be module:function or file.py:function, not {reference!r}.")
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise InputError(f"Cannot read the {flag[2:]}'s file {location}: there is no such file.")
    folder = Path(location).resolve().parent if is_file else Path.cwd().resolve()
    sys.path.insert(0, str(folder))
    try:
        try:
            module = import_module(Path(location).resolve().stem if is_file else location)
        except Exception as error:
            raise InputError(f"Cannot import {location} for {flag}: {type(error).__name__}: {error}.") from error
        home = Path(getattr(module, "__file__", None) or os.devnull).resolve()
        if is_file and home != Path(location).resolve():
            raise InputError(f"{location} has the name of another module, {module.__name__}. Rename the file.")
        kernel: Any = module
        for part in name.split("."):
            kernel = getattr(kernel, part, None)
        if not callable(kernel):
            own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
            raise InputError(f"{location} has no function {name!r}. It defines {list_names(own) or 'none'}.")
        travels = by_value and home.parent == folder
        if travels:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield kernel
        finally:
            if travels:
                cloudpickle.unregister_pickle_by_value(module)
    finally:
        sys.path.remove(str(folder))
