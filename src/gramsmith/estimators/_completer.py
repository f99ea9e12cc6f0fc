"""`KernelCompleter`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._complete.api import complete
from gramsmith._complete.result import Completion
from gramsmith._inputs import as_real, is_frame, unwrapped
from gramsmith._inputs.tables import is_instance
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array, MatrixLike, RandomState
from gramsmith.estimators._base import StoredEstimator, with_columns_in_order


@stored(
    parameters="_parameters",
    completion=Key("completion_", holds=(Completion,)),
    feature_names=Key("feature_names_in_", optional=True),
)
class KernelCompleter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator):  # type: ignore[misc]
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

    _kind = "kernel_completer"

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
        random_state: RandomState = 0,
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

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Complete the training kernel, of shape (n, n). `y` is ignored."""
        self.completion_ = complete(self._checked(X, reset=True), **self.get_params())
        return self

    def fit_transform(self, X: MatrixLike, y: object = None) -> Array:
        """The completed training kernel, exactly symmetric and positive semidefinite."""
        return details_of(self.fit(X).completion_).kernel.fresh_values()  # later steps may work in place

    def transform(self, X: MatrixLike) -> Array:
        """The completed kernel between new objects and the training objects, of shape (m, n)."""
        check_is_fitted(self)
        return np.asarray(self.completion_.extend(self._checked(X, reset=False)))

    @classmethod
    def _restore(cls, _parameters: dict[str, object], **fitted: Any) -> Self:
        return super()._restore(_parameters, n_features_in_=fitted["completion_"].shape[0], **fitted)

    @property
    def _n_features_out(self) -> int:
        return self.completion_.shape[0]

    def _checked(self, X: MatrixLike, *, reset: bool) -> MatrixLike:
        """X after scikit-learn's checks, with the gaps and the labels that those would drop."""
        table: Any = as_real(X, "X") if isinstance(X, np.ma.MaskedArray) else unwrapped(X)
        if is_frame(table):
            table = with_columns_in_order(table, table.index if reset else getattr(self, "feature_names_in_", ()))
        dtypes = [np.float64, np.float32]
        named = X if is_instance(X, "polars", "DataFrame") and not is_frame(table) else table  # by its default names
        checked = self._validated(named, reset=reset, accept_sparse=True, dtype=dtypes, ensure_all_finite=False)
        return table if is_frame(table) or sparse.issparse(table) else checked

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
