"""The keywords of a repair, as one record. `nearest_psd` documents them and `statement` gives them their meaning."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramsmith._inputs import check_integer, check_number, check_positive
from gramsmith._repair.problem.control import Control
from gramsmith._types import MatrixLike

Constraints = Iterable[tuple[MatrixLike, float]]

# Those that only the exact solver can honour, and those that steer a solver without changing the problem.
HARD = ("fixed", "lower", "upper", "constraints")
OF_THE_SOLVER = ("solver", "tol", "max_iter", "max_time")
_SINGLE = (type(None), bool, str, float, int)


@dataclass(frozen=True, eq=False, kw_only=True)
class RepairOptions:
    unit_diagonal: bool = False
    weights: MatrixLike | None = None
    fixed: MatrixLike | None = None
    lower: MatrixLike | None = None
    upper: MatrixLike | None = None
    constraints: Constraints | None = None
    keep_diagonal: bool = False
    standardize: bool = False
    min_eigenvalue: float | None = None
    decimals: int | None = None
    symmetrize: str | None = None
    solver: str = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    max_time: float | None = None

    def given(self) -> dict[str, Any]:
        """The keywords that are not at their defaults."""
        usual = vars(RepairOptions()).items()
        return {
            name: own for name, value in usual if type(own := getattr(self, name)) is not type(value) or own != value
        }

    def settings(self) -> dict[str, Any]:
        """The keywords that are single values, which a result remembers."""
        plain = vars(self).copy()
        for name, value in vars(self).items():
            if type(value) not in _SINGLE:
                plain[name] = value.item() if isinstance(value, np.generic) else value
                if not isinstance(plain[name], _SINGLE):
                    del plain[name]
        return plain

    def control(self) -> Control:
        """The checked limits, with their clock started."""
        return Control(
            check_positive(self.tol, "tol"),
            None if self.max_iter is None else check_integer(self.max_iter, "max_iter", minimum=1),
            None if self.max_time is None else check_number(self.max_time, "max_time", minimum=0),
        )
