"""Checks of single arguments."""

import math
import numbers
from collections.abc import Sequence

from gramsmith._errors import InputError


def check_choice(value: object, name: str, choices: Sequence[object]) -> None:
    if not (value.__hash__ is not None and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_flag(value: object, name: str) -> bool:
    check_choice(value, name, (True, False))
    return bool(value)


def check_number(value: object, name: str, *, minimum: float = -math.inf, strict: bool = False) -> float:
    """A finite real number that is at least `minimum`, or above it if `strict`."""
    if isinstance(value, bool) or not isinstance(value, (float, numbers.Real)) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if float(value) < minimum or (strict and float(value) == minimum):
        raise InputError(f"{name} must be {'above' if strict else 'at least'} {minimum:g}, not {value!r}.")
    return float(value)


def check_positive(value: object, name: str) -> float:
    return check_number(value, name, minimum=0, strict=True)


def check_integer(value: object, name: str, *, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)
