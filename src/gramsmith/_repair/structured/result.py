"""What the structured repairs return. Each is a `Repair` whose status and bound speak of its own, narrower problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from gramsmith._display import Account, Summary, Table, counted
from gramsmith._inputs import features_with_labels, label_of, list_names, with_labels
from gramsmith._repair.account import PROVEN, unproven_account
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.record import proof_sheets
from gramsmith._repair.result import Repair
from gramsmith._results import Status
from gramsmith._schema import schema_of, stored
from gramsmith._types import Array, DataFrame, Series

T = TypeVar("T")
_NO_UNIQUE_VARIANCE = 1e-4


def _stored_repair(**attributes: str) -> Callable[[type[T]], type[T]]:
    """The keys of a `Repair`, and these."""
    base = schema_of(Repair)
    assert base is not None
    return stored(inline=base.inline, given=base.given, **base.keys, **attributes)


@dataclass(frozen=True, eq=False, repr=False)
class Structured(Repair):
    def _kind_of_matrix(self) -> str:
        """What the result is the nearest of, after "a"."""
        raise NotImplementedError

    def _facts(self) -> list[tuple[str, object]]:
        return []

    def _remarks(self) -> list[str]:
        return []

    def _sheets(self) -> dict[str, Array | Table]:
        return {}

    def _headline(self) -> str:
        kind = self._kind_of_matrix()
        if np.array_equal(self._details.original, self._details.values):
            return f"Already a {kind}: nothing was changed" + " but for symmetry" * self._was_symmetrized()
        if self.status == Status.OPTIMAL:
            return f"The nearest {kind} (optimal)"
        if self.status == Status.STATIONARY:
            return f"A {kind}, locally the nearest (stationary)"
        return f"Not converged ({self.status}): a {kind}, not proven to be the nearest"

    def _was_symmetrized(self) -> bool:
        return self._details.settings.get("symmetrize") is not None

    def _claim(self) -> str:
        kind, bound = self._kind_of_matrix(), f"{self.lower_bound:.8g}"
        if self.status == Status.OPTIMAL:
            return f"No {kind} is nearer, within the tolerance."
        proof = f"No {kind} is nearer than {bound}." if self.lower_bound else "No lower bound on the distance is known."
        if self.status == Status.STATIONARY:
            return f"The descent has come to rest, but the problem is not convex: a nearer matrix may exist. {proof}"
        return f"The solver stopped early, so a nearer matrix may exist. {proof}"

    def _summary(self) -> Summary:
        plain = super()._summary()
        facts, notes = [*self._facts(), *plain.facts], [self._claim(), *self._remarks()]
        return replace(plain, headline=self._headline(), facts=facts, notes=notes)

    def _account(self) -> Account:
        n, plain = len(self._details.values), unproven_account(self)
        assert self._terms is not None
        sheets = proof_sheets(self._terms, Certificate(np.zeros((n, n)), np.zeros(0)), self._details.labels)
        del sheets["Certificate"]
        weighted = " Each change is first multiplied by its weight." * ("Weights" in sheets)
        distance = (
            f"The result is a {self._kind_of_matrix()}. Its distance from the input is {self.distance:.8g}: the square "
            f"root of the sum of the squared changes to known entries, on both sides of the diagonal.{weighted}"
        )
        return replace(
            plain, figures=[*self._facts(), *plain.figures], sheets=sheets | self._sheets(),
            passages={PROVEN: [distance, self._claim(), *self._remarks()]},
        )  # fmt: skip

    def _table(self, values: Array) -> Table:
        rows = [(label_of(k, self._details.labels), *row) for k, row in enumerate(values.tolist())]
        return Table("", ("row", *(f"factor {k + 1}" for k in range(values.shape[1]))), rows, n_labels=1)


@_stored_repair(alpha="alpha", target="_target")
@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Structured):
    """The matrix ``(1 - alpha) A + alpha target``. It has the attributes of a `Repair`, but no certificate.

    Its `status` and `lower_bound` speak only of the matrices between A and the target. Others may be nearer.

    Attributes
    ----------
    alpha : float
        The least step that is valid, from 0 to 1.
    target : (n, n) array or DataFrame
        Where the steps lead, with `fixed` and `weights` taken into account.
    """

    _kind = "shrinkage"

    alpha: float
    _target: Array

    @cached_property
    def target(self) -> Array | DataFrame:
        return with_labels(self._target, self._details.labels)

    def _kind_of_matrix(self) -> str:
        return "valid matrix on the line to the target" if self.alpha else "valid matrix"

    def _headline(self) -> str:
        if self.status == Status.OPTIMAL and self.alpha:
            return f"Shrunk by {100 * self.alpha:.4g}% of the way to the target, the least that is valid"
        return super()._headline()

    def _claim(self) -> str:
        off_line = " A matrix off that line may be nearer to the input, and the plain repair finds the nearest."
        return super()._claim() + off_line * bool(self.alpha)

    def _facts(self) -> list[tuple[str, object]]:
        return [("alpha", self.alpha)]

    def _remarks(self) -> list[str]:
        return list(Repair._summary(self).notes)

    def _sheets(self) -> dict[str, Array | Table]:
        return {"Target": self._target}


@_stored_repair(condition="condition")
@dataclass(frozen=True, eq=False, repr=False)
class ConditionedRepair(Structured):
    """The nearest correlation matrix under a cap on its condition number. It has the attributes of a `Repair`.

    Attributes
    ----------
    condition : float
        The largest eigenvalue over the least.
    """

    _kind = "conditioned_repair"

    condition: float

    def _kind_of_matrix(self) -> str:
        return f"correlation matrix of condition at most {self._details.settings['max_condition']:g}"

    def _facts(self) -> list[tuple[str, object]]:
        return [("condition", self.condition)]


@_stored_repair(factor="_factor")
@dataclass(frozen=True, eq=False, repr=False)
class LowRankRepair(Structured):
    """A correlation matrix of low rank. It has the attributes of a `Repair`.

    Its `status` is "optimal" if the certificate proves it the nearest of that rank, and otherwise "stationary".

    Attributes
    ----------
    factor : (n, rank) array or DataFrame
        Rows of unit length, with ``matrix = factor @ factor.T``. The columns are orthogonal, the largest first.
    """

    _kind = "low_rank_repair"

    _factor: Array

    @cached_property
    def factor(self) -> Array | DataFrame:
        return features_with_labels(self._factor, self._details.labels)

    def _kind_of_matrix(self) -> str:
        return f"correlation matrix of rank at most {self._factor.shape[1]}"

    def _remarks(self) -> list[str]:
        use = "The matrix is singular, so it has no inverse. To sample from it, multiply normal draws by its factor."
        return [use] * self.singular

    def _sheets(self) -> dict[str, Array | Table]:
        return {"Factor": self._table(self._factor)}


@_stored_repair(loadings="_factor")
@dataclass(frozen=True, eq=False, repr=False)
class FactorRepair(Structured):
    """A correlation matrix of a few common factors. It has the attributes of a `Repair`, but no certificate.

    Its `status` is "stationary", unless the fit is exact or a lower bound shows it to be "optimal".

    Attributes
    ----------
    loadings : (n, n_factors) array or DataFrame
        Off the diagonal, ``matrix = loadings @ loadings.T``. The columns are orthogonal, the largest first.
    unique_variances : (n,) array or Series
        What the factors leave of each unit variance.
    """

    _kind = "factor_repair"

    _factor: Array

    @cached_property
    def loadings(self) -> Array | DataFrame:
        return features_with_labels(self._factor, self._details.labels)

    @cached_property
    def unique_variances(self) -> Array | Series:
        return with_labels(1 - np.square(self._factor).sum(axis=1), self._details.labels)

    def _kind_of_matrix(self) -> str:
        return f"correlation matrix of {counted(self._factor.shape[1], 'factor')}"

    def _remarks(self) -> list[str]:
        explained = np.flatnonzero(np.asarray(self.unique_variances) < _NO_UNIQUE_VARIANCE)
        names = list_names(label_of(int(k), self._details.labels) for k in explained)
        heywood = (
            f"The factors explain all the variance of {names} (a Heywood case), which often means too many factors."
        )
        return [heywood] * bool(len(explained))

    def _sheets(self) -> dict[str, Array | Table]:
        return {"Loadings": self._table(self._factor)}
