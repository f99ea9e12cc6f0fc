"""Numba's compiler, with a disk cache that can only save time. Import this module only where a loop is needed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _DispensableCache(FunctionCache):  # type: ignore[misc]
    """Numba's own lets the errors of a truncated file or a full disk through to the caller."""

    def load_overload(self, signature: Any, context: object) -> object:
        try:
            loaded = super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # so that the code that is compiled next replaces it
            return None
        # Two processes that compile for different types at once can be given the same file name.
        return loaded if loaded is None or loaded.signature.args == getattr(signature, "args", signature) else None

    def save_overload(self, signature: object, code: object) -> None:
        with suppress(Exception):
            super().save_overload(signature, code)


def compiled(**options: object) -> Callable[[_Function], _Function]:
    """`numba.njit(nogil=True, cache=True, **options)`, which compiles afresh where the cache cannot be used.

    Numba renews the cache only when the function's own file changes, so keep the loops that it calls in that file.
    """

    def decorate(function: _Function) -> _Function:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # no folder can be written
            dispatcher._cache = _DispensableCache(function)
        return cast(_Function, dispatcher)

    return decorate
