"""The parameters of the pair learners, checked once."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import check_choice, check_flag, check_integer, check_number, check_positive
from gramsmith._inputs.symmetry import RULES
from gramsmith._learn.pairs.penalties import NAMES, SpectralPenalty
from gramsmith._learn.pairs.splits import SETTINGS
from gramsmith._learn.pairs.tuning import Request
from gramsmith._numerics.seeds import as_generator
from gramsmith._types import RandomState

_SIGNS = {None: 0, "symmetric": 1, "antisymmetric": -1}


@dataclass(frozen=True)
class Options:
    """Which loss to use, and the estimators' parameters."""

    logistic: bool
    row_kernel: object
    col_kernel: object
    symmetrize: str | None
    normalize: bool
    penalty: str | SpectralPenalty
    alpha: float | str
    l1_ratio: float
    rank: int | None
    setting: str
    fit_intercept: bool
    tol: float | None
    max_iter: int
    random_state: RandomState
    symmetry: str | None
    biases: bool
    bias_alpha: float | tuple[float, float] | str
    col_alpha: float | None

    def __post_init__(self) -> None:
        check_choice(self.setting, "setting", SETTINGS)
        check_choice(self.symmetrize, "symmetrize", RULES)
        check_choice(self.symmetry, "symmetry", tuple(_SIGNS))
        for name in ("normalize", "fit_intercept", "biases"):
            check_flag(getattr(self, name), name)
        if check_number(self.l1_ratio, "l1_ratio", minimum=0) > 1:
            raise InputError(f"l1_ratio is the trace norm's share of the penalty, from 0 to 1, not {self.l1_ratio!r}.")
        if self.rank is not None and check_integer(self.rank, "rank", minimum=1) == 1 and self.sign < 0:
            raise InputError("An antisymmetric model has an even rank, so rank=1 leaves nothing. Use 2 or more.")
        if self.tol is not None:
            check_positive(self.tol, "tol")
        check_integer(self.max_iter, "max_iter", minimum=1)
        as_generator(self.random_state)
        self._check_penalty()
        self.request(weighs_two_steps=False)

    def _check_penalty(self) -> None:
        if isinstance(self.penalty, str):
            check_choice(self.penalty, "penalty", NAMES)
        elif isinstance(self.penalty, type):
            raise InputError(f"penalty is the class {self.penalty.__name__}. Pass an object of it.")
        elif not all(callable(getattr(self.penalty, method, None)) for method in ("value", "prox")):
            raise InputError(
                f"penalty must be one of {', '.join(map(repr, NAMES))}, or an object with the methods value(s) and "
                f"prox(s, step), not {self.penalty!r}."
                + (" A file does not hold your own penalty: give it back with set_params." * (self.penalty is None))
            )
        if self.penalty == "two_step" and self.rank is not None:
            raise InputError('penalty="two_step" takes no rank. Leave the rank out, or use "frobenius".')
        if self.col_alpha is not None and self.penalty != "two_step":
            raise InputError('col_alpha is the second ridge of penalty="two_step". Name that, or leave col_alpha out.')
        if self.col_alpha is not None and self.sign and self.col_alpha != self.alpha:
            raise InputError("Under a symmetry both steps share alpha. Leave col_alpha out.")

    @property
    def sign(self) -> int:
        return _SIGNS[self.symmetry]

    @property
    def own(self) -> SpectralPenalty | None:
        return None if isinstance(self.penalty, str) else self.penalty

    def request(self, *, weighs_two_steps: bool) -> Request:
        """What to tune."""
        names = [self.penalty if isinstance(self.penalty, str) else f"own: {type(self.penalty).__name__}"]
        if self.penalty == "auto":
            names = ["frobenius", "trace", *(["two_step"] if weighs_two_steps and not self.rank else [])]
        alpha = None if _is_auto(self.alpha) else check_positive(self.alpha, 'alpha, unless it is "auto",')
        col_alpha = None if self.col_alpha is None else check_positive(self.col_alpha, "col_alpha")
        return Request(names, alpha, col_alpha, bool(self.biases), self._bias_strengths(), self.setting)

    def _bias_strengths(self) -> tuple[float, float] | None:
        if _is_auto(given := self.bias_alpha):
            return None
        if not self.biases:
            raise InputError("bias_alpha is the penalty on the biases. Pass biases=True too, or leave bias_alpha out.")
        is_pair = isinstance(given, tuple | list | np.ndarray) and np.shape(given) == (2,)
        name = 'bias_alpha, unless it is "auto" or a pair,'
        row, col = (check_positive(one, name) for one in (cast(tuple[float, float], given) if is_pair else [given] * 2))
        if self.sign and row != col:
            raise InputError("Under a symmetry each object has one bias. Give one number as bias_alpha.")
        return row, col


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
