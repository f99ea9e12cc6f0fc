"""A stack's certificate is a `Certificate` whose parts lead with the member."""

from dataclasses import replace
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._types import Array


def blank(m: int, n: int, k: int) -> Certificate:
    """For m members of size n with k constraints."""
    lifts: Any = np.zeros(m)
    return Certificate(np.zeros((m, n, n)), np.zeros((m, k)), lift=lifts)


def of_member(stacked: Certificate, k: int) -> Certificate:
    """A member that needed no face has zeros there, and one that was not rounded has NaN."""
    face, unrounded = stacked.face, None if stacked.unrounded is None else stacked.unrounded[k]
    return Certificate(
        stacked.dual[k],
        stacked.multipliers[k],
        of_member(face, k) if face is not None and (face.dual[k].any() or face.multipliers[k].any()) else None,
        None if unrounded is None or np.isnan(unrounded).all() else unrounded,
        float(np.asarray(stacked.lift)[k]),
    )


def with_member(stacked: Certificate, k: int, own: Certificate) -> Certificate:
    """Writes into `stacked`, and adds the parts that no member has needed so far."""
    (m, n, _), lifts = stacked.dual.shape, np.asarray(stacked.lift)
    stacked.dual[k], stacked.multipliers[k], lifts[k] = own.dual, own.multipliers, own.lift
    if own.face is not None:
        stacked = replace(stacked, face=with_member(stacked.face or blank(m, n, len(own.multipliers)), k, own.face))
    if own.unrounded is not None:
        unrounded: Array = np.full((m, n, n), np.nan) if stacked.unrounded is None else stacked.unrounded
        unrounded[k] = own.unrounded
        stacked = replace(stacked, unrounded=unrounded)
    return stacked


def as_stacked(given: object, m: int, n: int, k: int) -> Certificate:
    """What a user passed for such a stack: its certificate, one for each member, or None."""
    if given is None:
        return blank(m, n, k)
    if isinstance(given, list | tuple) and len(given) == m and all(_fits(own, (), n, k) for own in given):
        stacked = blank(m, n, k)
        for position, own in enumerate(given):
            stacked = with_member(stacked, position, own)
        return stacked
    if isinstance(given, Certificate) and _fits(given, (m,), n, k):
        return given
    found = f"has shape {np.shape(given.dual)}" if isinstance(given, Certificate) else f"is a {type(given).__name__}"
    raise InputError(
        f"The certificate is not for this problem: it {found}, and the stack has shape {(m, n, n)} and {k} "
        "constraints. Pass the .certificate of the stack's result, or a list with that of each member."
    )


def _fits(found: object, lead: tuple[int, ...], n: int, k: int) -> bool:
    if not isinstance(found, Certificate):
        return False
    parts = [(found.dual, (n, n)), (found.multipliers, (k,)), (np.asarray(found.lift, float), ())]
    parts += [] if found.unrounded is None else [(found.unrounded, (n, n))]
    return (found.face is None or _fits(found.face, lead, n, k)) and all(
        isinstance(part, np.ndarray) and part.dtype == np.float64 and part.shape == lead + shape
        for part, shape in parts
    )
