"""How distances become a kernel."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gramsmith._complete.observed import Observed
from gramsmith._errors import InputError
from gramsmith._inputs import check_choice, check_positive, label_of
from gramsmith._schema import stored
from gramsmith._types import Array

POWER_OF = {"gaussian": 2, "laplacian": 1}
# Distances computed through inner products are zero only to the square root of the round-off.
_ZERO_DISTANCE = 1e-6


@stored("kind", "gamma")
@dataclass(frozen=True)
class Decay:
    """The kernel ``exp(-gamma * distance ** power)``."""

    kind: str
    gamma: float

    def __call__(self, distances: Array) -> Array:
        return np.asarray(np.exp(-self.gamma * np.abs(distances) ** POWER_OF[self.kind]))

    def checked(self, distances: Array, place: Callable[[int], str]) -> Array:
        _refuse_negative(distances, _ZERO_DISTANCE * self.gamma ** (-1 / POWER_OF[self.kind]), place)
        return self(distances)

    def __str__(self) -> str:
        return f"exp(-{self.gamma:.6g} d{'^2' if self.kind == 'gaussian' else ''})"


def decay_for(
    kind: str, gamma: float | None, i: Array, j: Array, values: Array, diagonal: Array, name: Callable[[int], Hashable]
) -> Decay:
    """For some pairs' distances. By default the median distance between distinct objects becomes 1/e."""
    noise = _ZERO_DISTANCE * np.abs(values).max(initial=0.0)
    _refuse_negative(values, noise, lambda k: f"({name(i[k])!r}, {name(j[k])!r})")
    if (apart := np.abs(diagonal) > noise).any():
        k = int(np.argmax(apart))
        raise InputError(
            f"The distance at ({name(k)!r}, {name(k)!r}) is {diagonal[k]:g}, and an object is at distance 0 from "
            "itself. If these are similarities, leave out distances."
        )
    if gamma is None:
        positive = values[values > noise]
        gamma = float(np.median(positive) ** -POWER_OF[kind]) if len(positive) else 1.0
    return Decay(kind, gamma)


def _refuse_negative(values: Array, noise: float, place: Callable[[int], str]) -> None:
    if (negative := values < -noise).any():
        k = int(np.argmax(negative))
        raise InputError(f"The distance at {place(k)} is {values[k]:g}. Use NaN, not a negative, for unknown.")


def from_distances(observed: Observed, kind: str, gamma: float | None) -> tuple[Observed, Decay]:
    """The kernel's observed entries."""
    name = partial(label_of, labels=observed.labels)
    decay = decay_for(kind, gamma, observed.rows, observed.columns, observed.values, observed.diagonal, name)
    return replace(observed, values=decay(observed.values), diagonal=np.ones(observed.n)), decay


def check_distances(distances: bool | str, gamma: float | None) -> tuple[str | None, float | None]:
    """The kind of decay, if the values are distances, and its rate, if that is given."""
    check_choice(distances, "distances", (False, True, *POWER_OF))
    if gamma is not None and not distances:
        raise InputError("gamma says how distances become a kernel. Pass distances=True with it, or leave it out.")
    kind = distances if isinstance(distances, str) else "gaussian" if distances else None
    return kind, None if gamma is None else check_positive(gamma, "gamma")
