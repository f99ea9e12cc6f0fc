"""How distances become a kernel."""

from dataclasses import dataclass, replace

import numpy as np

from gramsmith._complete.observed import Observed
from gramsmith._errors import InputError
from gramsmith._inputs import entry_name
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

    def __str__(self) -> str:
        return f"exp(-{self.gamma:.6g} d{'^2' if self.kind == 'gaussian' else ''})"


def from_distances(observed: Observed, kind: str, gamma: float | None) -> tuple[Observed, Decay]:
    """The kernel's observed entries. By default the median distance between distinct objects becomes 1/e."""
    noise = _ZERO_DISTANCE * np.abs(observed.values).max(initial=0.0)
    if (negative := observed.values < -noise).any():
        k = int(np.argmax(negative))
        entry = entry_name(observed.rows[k], observed.columns[k], observed.labels)
        raise InputError(f"The distance at {entry} is {observed.values[k]:g}. Use NaN, not a negative, for unknown.")
    if (apart := np.abs(observed.diagonal) > noise).any():
        i = int(np.argmax(apart))
        raise InputError(
            f"The distance at {entry_name(i, i, observed.labels)} is {observed.diagonal[i]:g}, and an object is at "
            "distance 0 from itself. If these are similarities, leave out distances."
        )
    if gamma is None:
        positive = observed.values[observed.values > noise]
        gamma = float(np.median(positive) ** -POWER_OF[kind]) if len(positive) else 1.0
    decay = Decay(kind, gamma)
    return replace(observed, values=decay(observed.values), diagonal=np.ones(observed.n)), decay
