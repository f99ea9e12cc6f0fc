"""What every estimator shares: scikit-learn's checks as our errors, and storage."""

from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsmith._errors import InputError
from gramsmith._inputs import is_frame
from gramsmith._schema import Stored
from gramsmith._types import Array, DataFrame, PathLike


@contextmanager
def as_input_error() -> Iterator[None]:
    """Around one of scikit-learn's checks."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def with_columns_in_order(X: Array | DataFrame, names: Collection[Hashable]) -> Array | DataFrame:
    """scikit-learn refuses a table that has the expected columns in another order."""
    frame: DataFrame = X
    return frame[list(names)] if is_frame(X) and len(names) == X.shape[1] and set(names) == set(frame) else X


class StoredEstimator(Stored, BaseEstimator):  # type: ignore[misc]
    """Subclasses declare the key ``parameters="_parameters"``, and those of their fitted attributes."""

    _not_stored: ClassVar[tuple[str, ...]] = ()  # parameters that are code, or say where to run it

    def save(self, path: PathLike) -> None:
        """Store the fitted estimator as an .npz file, which `gramsmith.load` opens. The file holds no code."""
        check_is_fitted(self)
        super().save(path)

    @property
    def _parameters(self) -> dict[str, object]:
        stored = {name: value for name, value in self.get_params(deep=False).items() if name not in self._not_stored}
        if "random_state" in stored and not isinstance(stored["random_state"], int | np.integer):
            stored["random_state"] = None
        return stored

    @classmethod
    def _restore(cls, _parameters: dict[str, object], **fitted: object) -> Self:
        given = {name: fitted.pop(name) for name in cls._not_stored if name in fitted}
        estimator = cls(**_parameters, **given)
        estimator.__dict__.update((name, value) for name, value in fitted.items() if value is not None)
        return estimator

    def _validated(self, X: object, **checks: object) -> Array:
        with as_input_error():
            return cast(Array, validate_data(self, X, **checks))
