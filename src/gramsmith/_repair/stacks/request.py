"""The keywords of a stack: checked once, held as plain arrays, and handed to each member."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import as_companion, with_labels
from gramsmith._inputs.matrices import as_weights
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.stacks.members import Stack, as_stack, is_stack
from gramsmith._schema import stored
from gramsmith._types import Array

_MATRICES = {"weights": 0.0, "fixed": 0.0, "lower": np.nan, "upper": np.nan}  # with what a sparse one leaves out
_REAL = ("min_eigenvalue", "tol", "max_time")


@stored("settings", "arrays", "constraints")
@dataclass(frozen=True, eq=False)
class Request:
    settings: dict[str, Any]  # `RepairOptions.settings`
    arrays: dict[str, Array]  # in the order of the stack's rows; one with three axes has a matrix for each member
    constraints: list[tuple[Any, float]] | None

    @classmethod
    def of(cls, options: RepairOptions, stack: Stack) -> "Request":
        """Raises what is wrong with the keywords themselves, for which no member is to blame."""
        (m, n, _), labels, arrays = stack.values.shape, stack.labels, {}
        for name in _MATRICES:
            if is_stack(value := getattr(options, name)):
                arrays[name] = as_stack(value, name, labels).values
                if arrays[name].shape != (m, n, n):
                    raise InputError(
                        f"{name} has shape {arrays[name].shape}, and the stack has shape {(m, n, n)}. Give one "
                        "matrix for all members, or one for each."
                    )
        left_out: dict[str, Any] = dict.fromkeys(arrays)
        shared = replace(options, **left_out)
        if isinstance(options.constraints, Iterable):
            shared = replace(shared, constraints=list(options.constraints))
        options.control()
        # Without its own bounds or mask a weight of zero may leave a diagonal entry loose, so that is left to members.
        probe = replace(shared, weights=None) if arrays else shared
        equalities = state_problem(with_labels(np.eye(n), labels), probe).problem.equalities
        settings = shared.settings()
        settings |= {name: float(getattr(shared, name)) for name in _REAL if name not in settings}  # a Fraction, say
        for name, unstored in _MATRICES.items():
            if name not in settings:
                value = getattr(shared, name)
                if name == "weights":
                    arrays[name] = as_weights(value, n, labels)
                elif np.ndim(value) == 0 and not hasattr(value, "matrix"):
                    settings[name] = float(value)
                else:
                    arrays[name] = as_companion(value, name, n, labels, unstored=unstored)
        settings = {name: value for name, value in settings.items() if name not in arrays}
        if equalities is None:
            return cls(settings, arrays, None)
        pairs = [(equalities.operator[[k]].reshape(n, n), float(b)) for k, b in enumerate(equalities.values)]
        return cls(settings, arrays, pairs)

    def options(self, k: int) -> RepairOptions:
        """Those of one member."""
        own = {name: array[k] if array.ndim == 3 else array for name, array in self.arrays.items()}
        return RepairOptions(**{**self.settings, **own, "constraints": self.constraints})

    @property
    def is_plain(self) -> bool:
        """Whether the weights are those of rows, and nothing is held but perhaps the diagonal."""
        others = (self.constraints, *map(self.settings.get, ("lower", "upper", "decimals")))
        by_rows = all(name == "weights" and w.ndim == 1 and w.all() for name, w in self.arrays.items())
        both = self.settings["unit_diagonal"] and self.settings["keep_diagonal"]
        return by_rows and not both and all(other is None for other in others)
