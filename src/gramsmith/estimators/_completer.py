"""`KernelCompleter`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsmith._complete.api import complete
from gramsmith._complete.result import Completion
from gramsmith._errors import InputError
from gramsmith._inputs import as_real, is_frame
from gramsmith._numerics.linalg import Array
from gramsmith._storage import PathLike, save_state


class KernelCompleter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill the gaps of a precomputed kernel and repair it, as the first step of a pipeline.

    `fit` takes ``K[train, train]`` and `transform` takes ``K[test, train]``, both with NaN for gaps. Each test row is
    completed on its own, from the training kernel alone, so nothing leaks. A complete but indefinite kernel is
    repaired, and its test rows with it; a complete and valid one passes through.

    Parameters
    ----------
    method, rank, ridge, scale, absent, distances, gamma, symmetrize, random_state
        As in `gramsmith.complete`.

    Attributes
    ----------
    completion_ : Completion
        The completed training kernel, with the chosen `method` and its `heldout_rmse`.
    n_features_in_ : int
        The number of training objects.

    Examples
    --------
    >>> import numpy as np
    >>> from gramsmith.estimators import KernelCompleter
    >>> K = np.array([[1.0, 0.8, np.nan], [0.8, 1.0, 0.5], [np.nan, 0.5, 1.0]])
    >>> KernelCompleter().fit(K).transform([[0.5, np.nan, np.nan]]).round(3).tolist()
    [[0.5, 0.4, 0.2]]
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        rank: int | None = None,
        ridge: float | None = None,
        scale: str = "auto",
        absent: str = "unknown",
        distances: bool | str = False,
        gamma: float | None = None,
        symmetrize: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.rank = rank
        self.ridge = ridge
        self.scale = scale
        self.absent = absent
        self.distances = distances
        self.gamma = gamma
        self.symmetrize = symmetrize
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Complete the training kernel, of shape (n, n). `y` is ignored."""
        self.completion_ = complete(self._checked(X, reset=True), **self.get_params())
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """The completed training kernel, exactly symmetric and positive semidefinite."""
        completion = self.fit(X).completion_
        # A copy, since later steps may work in place; a thin kernel keeps no dense form to share.
        return completion._values.copy() if completion._is_dense else completion._expanded()

    def transform(self, X: Any) -> Array:
        """The completed kernel between new objects and the training objects, of shape (m, n)."""
        check_is_fitted(self)
        return np.asarray(self.completion_.extend(self._checked(X, reset=False)))

    def save(self, path: PathLike) -> None:
        """Store the fitted estimator as an .npz file for `gramsmith.load`."""
        check_is_fitted(self)
        parameters = self.get_params()
        if not isinstance(self.random_state, int | np.integer):
            parameters["random_state"] = None
        names = getattr(self, "feature_names_in_", None)
        state = {"parameters": parameters, "completion": self.completion_._to_state(), "feature_names": names}
        save_state(path, "kernel_completer", state)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        estimator = cls(**state["parameters"])
        estimator.completion_ = Completion._from_state(state["completion"])
        estimator.n_features_in_ = estimator.completion_.shape[0]
        if state["feature_names"] is not None:
            estimator.feature_names_in_ = state["feature_names"]
        return estimator

    @property
    def _n_features_out(self) -> int:
        return self.completion_.shape[0]

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X after scikit-learn's checks, with the gaps and the labels that those would drop."""
        if np.ma.isMaskedArray(X):
            X = as_real(X, "X")
        try:
            checked = validate_data(
                self, X, reset=reset, accept_sparse=True,
                dtype=[np.float64, np.float32], ensure_all_finite=False,
            )  # fmt: skip
        except ValueError as error:
            raise InputError(str(error)) from error
        return X if is_frame(X) or sparse.issparse(X) else checked

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
