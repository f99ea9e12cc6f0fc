"""What a cache knows a kernel by."""

import dis
import functools
from collections.abc import Hashable, Iterator
from types import CodeType
from typing import Any

from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.items import digest, plain_digest
from gramsmith._errors import InputError


def kernel_name(kernel: object) -> str:
    """Its module and name."""
    while isinstance(kernel, functools.partial):
        kernel = kernel.func
    named = kernel if hasattr(kernel, "__name__") else type(kernel)
    return f"{getattr(named, '__module__', None)}:{getattr(named, '__qualname__', named.__name__)}"


def default_kernel_id(kernel: Kernel) -> str:
    """Its module and name, and a digest of its code and `partial` arguments; never captured state."""
    try:
        return f"{kernel_name(kernel)}@{digest(_description(kernel)).hex()[:16]}"
    except Exception as error:  # pickling runs the arguments' own code
        raise InputError(
            f"The cache cannot tell {kernel_name(kernel)} from other kernels, because its arguments cannot be "
            f"pickled ({type(error).__name__}). Pass kernel_id, a name that you change whenever the kernel changes."
        ) from error


def captured_floats(kernel: object) -> dict[str, float]:
    """The real numbers that a kernel reads from its closure, its module or its object, such as a width.

    They are no part of its identity, since they may as well be timers, but a change in one deserves a warning.
    """
    found: dict[str, Any] = {}
    for layer in _layers(kernel):
        code = getattr(layer, "__code__", None)
        if isinstance(code, CodeType):
            found.update((name, getattr(layer, "__globals__", {}).get(name)) for name in code.co_names)
            for name, cell in zip(code.co_freevars, getattr(layer, "__closure__", None) or (), strict=False):
                try:
                    found[name] = cell.cell_contents
                except ValueError:  # not assigned yet
                    continue
        found.update(getattr(getattr(layer, "__self__", layer), "__dict__", {}) if code else _attributes(layer))
    return {name: float(value) for name, value in found.items() if isinstance(value, float) and value == value}


def _attributes(layer: object) -> dict[str, Any]:
    return {name: value for name, value in getattr(layer, "__dict__", {}).items() if not name.startswith("_")}


def _layers(kernel: object) -> Iterator[Any]:
    """A callable, and whatever it passes its calls on to."""
    yield kernel
    if isinstance(kernel, functools.partial):
        yield from _layers(kernel.func)
    elif hasattr(kernel, "__wrapped__"):
        yield from _layers(kernel.__wrapped__)
    elif not hasattr(kernel, "__code__") and hasattr(type(kernel).__call__, "__code__"):
        yield type(kernel).__call__


def _description(kernel: object) -> list[Any]:
    parts: list[Any] = [kernel_name(kernel)]
    for layer in _layers(kernel):
        if isinstance(layer, functools.partial):
            arguments = [*enumerate(layer.args), *sorted(layer.keywords.items())]
            parts += [(key, _description(value) if _is_function(value) else value) for key, value in arguments]
        elif isinstance(code := getattr(layer, "__code__", None), CodeType):
            defaults = [*(layer.__defaults__ or ()), *(layer.__kwdefaults__ or {}).values()]
            # A mutable default is a place to keep state.
            parts += [_instructions(code), [plain_digest(value) for value in defaults if isinstance(value, Hashable)]]
    return parts


def _is_function(value: object) -> bool:
    return isinstance(value, functools.partial) or (callable(value) and hasattr(value, "__code__"))


def _instructions(code: CodeType) -> list[Any]:
    """What the code does, without its file, line numbers, comments and docstring."""
    steps: list[Any] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            steps.append(_instructions(step.argval))
        elif step.argval is dis.__dict__.get("UNKNOWN", NotImplemented) and step.opcode in dis.hasconst:
            steps.append(code.co_consts[step.arg or 0])  # Python 3.11 leaves the names of keywords unresolved
        else:
            steps.append((step.opname, plain_digest(step.argval) or repr(step.argval)))
    return steps
