"""`KernelCompleter`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._complete.api import complete
from gramsmith._complete.request import UNSAID
from gramsmith._complete.result import Completion
from gramsmith._errors import InputError
from gramsmith._inputs import as_real, axes_of, is_frame, unwrapped
from gramsmith._inputs.labels import is_default_index
from gramsmith._inputs.tables import is_instance
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array, MatrixLike, RandomState
from gramsmith.estimators._base import StoredEstimator, with_columns_in_order
from gramsmith.estimators._side_data import REQUESTED, own_columns, with_columns

_IN_FOLDS = "In cross-validation, pass np.dstack([K, proxy]) as X; for features, the proxy is their distance matrix."


@stored(
    parameters="_parameters",
    completion=Key("completion_", holds=(Completion,)),
    feature_names=Key("feature_names_in_", optional=True),
    proxy_columns=Key("_proxy_columns", default=None),
    given=("proxy", "features"),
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
    proxy, features : labelled table, optional
        Of all the objects, old and new, for a kernel that has labels. For arrays, pass them to `fit` and `transform`.

    Notes
    -----
    Cross-validation slices ``np.dstack([K, proxy])`` as it slices K, and that can stand for X everywhere. With
    the metadata routing of scikit-learn 1.8, ``params={"proxy": P}`` or ``params={"features": F}`` works too.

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
    _not_stored = ("proxy", "features")
    _proxy_columns: Array | None = None
    __metadata_request__fit = __metadata_request__transform = REQUESTED

    def __init__(
        self,
        *,
        method: str = "auto",
        rank: int | None = None,
        ridge: float | None = None,
        scale: str = "auto",
        absent: str = UNSAID,
        distances: bool | str = False,
        gamma: float | None = None,
        symmetrize: str | None = None,
        proxy: MatrixLike | None = None,
        features: MatrixLike | None = None,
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
        self.proxy = proxy
        self.features = features
        self.random_state = random_state

    def fit(
        self, X: MatrixLike, y: object = None, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None
    ) -> Self:
        """Complete the training kernel, of shape (n, n). `y` is ignored, and the others have a row for each of X's."""
        X, proxy = _unstacked(X, proxy)
        self._proxy_columns = own_columns(proxy)
        K = self._checked(X, reset=True)
        side = self._side_data(K, with_columns(proxy, self._proxy_columns), features, is_fit=True)
        self.completion_ = complete(K, **self.get_params(deep=False) | side)
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None
    ) -> Array:
        """The completed training kernel, exactly symmetric and positive semidefinite."""
        self.fit(X, proxy=proxy, features=features)
        return details_of(self.completion_).kernel.fresh_values()  # later steps may work in place

    def transform(self, X: MatrixLike, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None) -> Array:
        """The completed kernel between new objects and the training objects, of shape (m, n)."""
        check_is_fitted(self)
        X, proxy = _unstacked(X, proxy)
        rows = self._checked(X, reset=False)
        side = self._side_data(rows, with_columns(proxy, self._proxy_columns), features, is_fit=False)
        if (used := details_of(self.completion_).extension.proxy) is not None and not any(
            part is not None for part in side.values()
        ):
            name = "features" if used.data.matrix is None else "proxy"
            raise InputError(f"The fit used {name}=, so transform needs that of the new objects. {_IN_FOLDS}")
        return np.asarray(self.completion_.extend(rows, **side))

    def _side_data(
        self, X: MatrixLike, proxy: MatrixLike | None, features: MatrixLike | None, *, is_fit: bool
    ) -> dict[str, MatrixLike | None]:
        """What was passed, or else the estimator's own, which only labels can match to a part of the objects."""
        side = {"proxy": proxy, "features": features}
        for name, own in (("proxy", self.proxy), ("features", self.features)):
            if side[name] is None and own is not None:
                rows, known = axes_of(X)[0], axes_of(table := unwrapped(own))[0]
                is_labelled = rows is not None and known is not None and not is_default_index(rows)
                if not (is_labelled or (is_fit and np.shape(table)[:1] == np.shape(X)[:1])):  # type: ignore[arg-type]
                    raise InputError(
                        f"Without labels on both, the rows of X cannot be found in the estimator's {name}. Pass "
                        f"{name}= to fit and transform. {_IN_FOLDS}"
                    )
                side[name] = own
        return side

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


def _unstacked(X: MatrixLike, proxy: MatrixLike | None) -> tuple[MatrixLike, MatrixLike | None]:
    if not (isinstance(X, np.ndarray) and X.shape[2:] == (2,)):
        return X, proxy
    if proxy is not None:
        raise InputError("X is a kernel stacked with its proxy, and proxy= gives a second. Leave one out.")
    return X[..., 0], X[..., 1]
