"""Penalties as the user names them, and in the solvers' units, where kernels, weights and labels have unit size."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._errors import InputError
from gramsmith._inputs import as_real
from gramsmith._schema import Key, stored
from gramsmith._types import Array

NAMES = ("auto", "frobenius", "trace", "elastic", "two_step")


class SpectralPenalty(Protocol):
    """The user's own function of the singular values `s`, which come in descending order."""

    def value(self, s: Array, /) -> float: ...

    def prox(self, s: Array, step: float, /) -> ArrayLike:
        """The non-negative t that minimises ``step * value(t) + |t - s|^2 / 2``."""


@dataclass(frozen=True)
class Spectral:
    """``weight * given.value(unit * s)``, with the answers checked."""

    given: SpectralPenalty
    unit: float
    weight: float

    def value(self, s: Array) -> float:
        value = as_real(self.given.value(self.unit * s), "The answer of the penalty's value")
        if value.size != 1 or np.isnan(value).any():
            raise InputError(f"The penalty's value(s) must return one number, not {value!r}.")
        return self.weight * float(value.item())

    def prox(self, s: Array, step: float) -> Array:
        answer = self.given.prox(self.unit * s, step * self.weight * self.unit**2)
        shrunk = as_real(answer, "The answer of the penalty's prox")
        if shrunk.shape != s.shape:
            raise InputError(
                f"The penalty's prox(s, step) was given {len(s)} values, and returned shape {shrunk.shape}."
            )
        if (bad := ~(np.isfinite(shrunk) & (shrunk >= 0))).any():
            raise InputError(
                f"The penalty's prox(s, step) turned {self.unit * s[bad][0]:.6g} into {shrunk[bad][0]:.6g}. "
                "Singular values are finite and not negative: clip them at zero."
            )
        return shrunk / self.unit


@dataclass(frozen=True)
class Penalty:
    """``frobenius / 2 * ||W||_F^2 + trace * ||W||_*``, or a `spectral` one, over matrices of at most `rank`."""

    frobenius: float
    trace: float
    rank: int | None = None
    two_step: tuple[float, float] | None = None  # the rows' and the columns' ridge; `frobenius` is then their product
    spectral: Spectral | None = None
    biases: tuple[float, float] | None = None  # the ridge on the rows' and on the columns' biases

    @property
    def is_quadratic(self) -> bool:
        return not self.trace and self.rank is None and self.spectral is None


@stored("name", "alpha", "loss", col_alpha=Key(default=None), bias_alpha=Key(default=None))
@dataclass(frozen=True)
class Trial:
    """A named penalty with its strengths in the user's units, and its mean held-out loss if that was measured."""

    name: str
    alpha: float
    loss: float = np.nan
    col_alpha: float | None = None
    bias_alpha: tuple[float, float] | None = None


@dataclass(frozen=True)
class Units:
    """What was divided out of the user's problem, and the parts of the penalty that are never tuned."""

    weight: float
    label: float
    row: float
    col: float
    l1_ratio: float
    rank: int | None
    spectral: SpectralPenalty | None
    is_mirrored: bool

    def penalty(self, trial: Trial) -> Penalty:
        penalty = self._of_matrix(trial)
        if trial.bias_alpha is None:
            return penalty
        weight = self.weight * (2 if self.is_mirrored else 1)  # mirrored pairs give each object's bias twice
        return replace(penalty, biases=(trial.bias_alpha[0] / weight, trial.bias_alpha[1] / weight))

    def _of_matrix(self, trial: Trial) -> Penalty:
        alpha, root = trial.alpha / self.weight, self.row**0.5 * self.col**0.5
        if self.spectral is not None:
            spectral = Spectral(self.spectral, self.label / root, alpha / self.label / self.label)
            return Penalty(0.0, 0.0, self.rank, spectral=spectral)
        if trial.col_alpha is not None:
            row, col = trial.alpha / self.row / self.weight**0.5, trial.col_alpha / self.col / self.weight**0.5
            return Penalty(row * col, 0.0, two_step=(row, col))
        share = {"frobenius": 0.0, "trace": 1.0, "elastic": self.l1_ratio}[trial.name]
        return Penalty((1 - share) * alpha / self.row / self.col, share * alpha / self.label / root, self.rank)
