"""`IncompleteCovariance`."""

from typing import Any, Self

import numpy as np
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._estimate.api import estimate_covariance
from gramsmith._estimate.density import log_likelihood, precision_of, squared_distances
from gramsmith._estimate.result import CovarianceEstimate
from gramsmith._inputs import as_real, check_flag, is_frame, with_labels
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array, MatrixLike
from gramsmith.estimators._base import StoredEstimator, with_columns_in_order


@stored(
    parameters="_parameters",
    estimate=Key("estimate_", holds=(CovarianceEstimate,)),
    feature_names=Key("feature_names_in_", optional=True),
)
class IncompleteCovariance(StoredEstimator, EmpiricalCovariance):  # type: ignore[misc]
    """`gramsmith.estimate_covariance` as a scikit-learn covariance estimator. Every method takes NaN for unknown.

    Parameters
    ----------
    store_precision : bool
        Whether to keep the inverse as `precision_`.

    Attributes
    ----------
    covariance_, precision_ : (n, n) array
    location_ : (n,) array
    estimate_ : CovarianceEstimate
        The same with labels, overlaps and a report.
    n_features_in_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from gramsmith.estimators import IncompleteCovariance
    >>> X = np.random.default_rng(0).normal(size=(2000, 2)) * [1, 2]
    >>> X[::3, 0] = np.nan
    >>> model = IncompleteCovariance().fit(X)
    >>> model.mahalanobis([[np.nan, 6.0]]).round().tolist()
    [9.0]
    """

    _kind = "incomplete_covariance"

    def __init__(self, *, store_precision: bool = True) -> None:
        self.store_precision = store_precision

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Estimate from the rows of X, of shape (rows, n). `y` is ignored."""
        check_flag(self.store_precision, "store_precision")
        values = self._checked(X, reset=True, ensure_min_samples=2)
        names = getattr(self, "feature_names_in_", None)
        return self._with(
            estimate_covariance(values if names is None else with_labels(values, range(len(values)), names))
        )

    def get_precision(self) -> Array:
        """The inverse of `covariance_`, however unlike the variances are."""
        check_is_fitted(self)
        return precision_of(details_of(self.estimate_)) if self.precision_ is None else self.precision_

    def score(self, X_test: MatrixLike, y: object = None) -> float:
        """The Gaussian log-likelihood of the known values, averaged over the rows. `y` is ignored."""
        check_is_fitted(self)
        return log_likelihood(details_of(self.estimate_), self._checked(X_test, reset=False))

    def mahalanobis(self, X: MatrixLike) -> Array:
        """Each row's squared Mahalanobis distance from the mean, over the values that it has."""
        check_is_fitted(self)
        return squared_distances(details_of(self.estimate_), self._checked(X, reset=False))

    def _with(self, estimate: CovarianceEstimate) -> Self:
        self.estimate_, self.n_features_in_ = estimate, len(estimate.mean)
        self.covariance_, self.location_ = np.array(estimate.matrix), np.array(estimate.mean)
        self.precision_: Array | None = precision_of(details_of(estimate)) if self.store_precision else None
        return self

    @classmethod
    def _restore(cls, _parameters: dict[str, object], **fitted: Any) -> Self:
        return super()._restore(_parameters, **fitted)._with(fitted["estimate_"])

    def _checked(self, X: MatrixLike, *, reset: bool, **checks: object) -> Array:
        table: Any = as_real(X, "X") if isinstance(X, np.ma.MaskedArray) else X
        if is_frame(table) and not reset:
            table = with_columns_in_order(table, getattr(self, "feature_names_in_", ()))
        return self._validated(table, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", **checks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
