"""What a plot of eigenvalues shows, whoever draws it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramsmith._display.heat import AFTER_COLOUR, BEFORE_COLOUR
from gramsmith._numerics.linalg import eigvalsh
from gramsmith._types import Array

# An axis that spans more powers of ten than this spends its height on round-off.
_DECADES = 6


@dataclass(frozen=True)
class Spectrum:
    name: str
    values: Array  # descending
    colour: str = AFTER_COLOUR

    @classmethod
    def of(cls, name: str, matrix: Array, colour: str = AFTER_COLOUR) -> "Spectrum":
        """The eigenvalues of a symmetric matrix, in which unknown entries count as zero."""
        unknown = np.isnan(matrix)
        if unknown.any():
            name, matrix = f"{name}, with zero for unknown", np.where(unknown, 0.0, matrix)
        return cls(name, eigvalsh(matrix)[::-1], colour)


def change_spectra(before: Array, after: Array) -> list[Spectrum]:
    return [Spectrum.of("Before", before, BEFORE_COLOUR), Spectrum.of("After", after)]


def linear_threshold(spectra: Sequence[Spectrum]) -> float:
    """The power of ten within which the axis is linear. Outside it is logarithmic, so small negative values show."""
    values = np.concatenate([spectrum.values for spectrum in spectra])
    top = float(np.abs(values).max()) or 1.0
    least = top / 10**_DECADES
    visible = np.abs(values)[np.abs(values) >= least]
    small = float(np.quantile(visible, 0.1)) if visible.size else top
    if values.min() < -least:
        small = min(small, -float(values.min()))
    return float(10 ** np.floor(np.log10(small)))
