"""Anomalies on a stream."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._errors import InputError
from gramsmith._inputs import as_real, check_choice, check_integer, check_positive, is_series, list_names
from gramsmith._kernels.functions import BadPointError
from gramsmith._learn.online.detector import METRICS, WARM_UP, Components, Detector, Settings
from gramsmith._learn.online.dictionary import Growing
from gramsmith._schema import Key
from gramsmith._types import Array, MatrixLike, Series
from gramsmith.estimators._base import StoredEstimator
from gramsmith.estimators._streaming import BOOKMARK, checked_rows, stored_features, undone_on_error

Row = Mapping[Hashable, float] | ArrayLike
_LARGEST = 1e300  # two such values still have a finite difference


@stored_features(learner=Key("_learner", holds=(Detector,)), keys="_keys", bookmark=BOOKMARK)
class KernelPCADetector(OutlierMixin, StoredEstimator):  # type: ignore[misc]
    """Find unusual rows in a stream, by their distance from the kernel principal components of the recent usual ones.

    The columns are standardised, and the components and the threshold are renewed, eight times in each `window` of
    rows. Rows that score far above the rest are not learnt, up to a fifth of the window (or `contamination`, if that is
    more). Beyond that they count as the new normal, so the detector recovers from a lasting shift in about one window.

    A typical row has an anomaly score of 1, and stranger ones score higher. `score_one` and `score_and_learn` give
    that score, as river does; `score_samples` gives minus it, as scikit-learn does.

    Parameters
    ----------
    n_components : int
        At most one is used for every 40 rows learnt from.
    kernel : "laplacian" or "rbf"
    gamma : float, optional
        For the standardised columns. By default it follows the rows' median distance from their centre.
    contamination : float in (0, 0.5]
        The share of the window that lies above the threshold.
    window : int
        The number of recent rows that the model describes and keeps.

    Attributes
    ----------
    offset_ : float
        Minus the threshold: ``decision_function = score_samples - offset_``.
    n_samples_seen_ : int

    Raises
    ------
    InputError
        If a row has NaN or other columns than the first. The model is then left as it was.

    Examples
    --------
    >>> angles = np.linspace(0, 600, 1000)
    >>> circle = np.column_stack([np.cos(angles), np.sin(angles)]) + np.random.default_rng(0).normal(0, 0.05, (1000, 2))
    >>> detector = KernelPCADetector(contamination=0.01).fit(circle)
    >>> detector.predict([[0.0, 1.0], [0.0, 0.0], [3.0, 3.0]])
    array([ 1, -1, -1])
    """

    _kind = "kernel_pca_detector"
    _supervised = False  # river's pipelines ask
    _keys: list[Hashable] | None = None  # of the dicts that the stream began with
    _learner: Detector

    def __init__(
        self,
        n_components: int = 10,
        *,
        kernel: str = "laplacian",
        gamma: float | None = None,
        contamination: float = 0.1,
        window: int = 1000,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.contamination = contamination
        self.window = window

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learner")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _components(self) -> Components:
        check_is_fitted(self)
        assert self._learner.components is not None
        return self._learner.components

    @property
    def offset_(self) -> float:
        return -self._components.threshold

    @property
    def n_samples_seen_(self) -> int:
        check_is_fitted(self)
        return self._learner.n_seen

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Forget everything, learn the rows of X in their order, and set the threshold on all of them."""
        with undone_on_error(self):
            rows, settings = self._begin(X), self._settings()
            self._learner.score_and_learn(rows, settings, scoring=False)
            self._learner.renew(settings)
            self._learner = replace(self._learner, components=self._components.calibrated(rows, settings.contamination))
        return self

    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Learn the rows of X in their order. How a stream is cut into batches makes no difference."""
        self._learn(X, scoring=False)
        return self

    def score_and_learn(self, X: MatrixLike) -> tuple[Array, Array]:
        """`partial_fit`, returning each row's anomaly score from just before it was learnt, and whether it was flagged.

        The first 32 rows of a stream score 0.
        """
        return self._learn(X, scoring=True)

    def score_samples(self, X: MatrixLike) -> Array:
        """Minus each row's anomaly score: the lower, the stranger."""
        return -self._components.scores(self._rows(X))

    def decision_function(self, X: MatrixLike) -> Array:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: MatrixLike) -> Array:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def score_one(self, x: Row) -> float:
        """The anomaly score of a dict or a row: the higher, the stranger. It is 0 until 32 rows are learnt."""
        if not self.__sklearn_is_fitted__():
            return 0.0
        row, components = self._one(x), self._learner.components
        return float(components.scores(row)[0]) if components and self._learner.n_seen >= WARM_UP else 0.0

    def learn_one(self, x: Row) -> None:
        """Learn a dict or a row. Every dict must have the keys of the first, in any order."""
        with undone_on_error(self):
            if not self.__sklearn_is_fitted__():
                keys = list(named) if (named := _named(x)) is not None else None
                self._begin(np.zeros((1, len(keys) if keys is not None else np.size(as_real(x, "x")))))
                if keys and all(isinstance(key, str) for key in keys):
                    self.feature_names_in_ = np.array(keys, dtype=object)
                self._keys = keys
            self._learner = copy.copy(self._learner)
            self._learner.score_and_learn(self._one(x), self._settings(), scoring=False)

    def _learn(self, X: MatrixLike, *, scoring: bool) -> tuple[Array, Array]:
        with undone_on_error(self):
            rows = self._rows(X) if self.__sklearn_is_fitted__() else self._begin(X)
            self._learner = copy.copy(self._learner)
            return self._learner.score_and_learn(rows, self._settings(), scoring=scoring)

    def _settings(self) -> Settings:
        """Parameters may change during a stream. They take effect at the next renewal."""
        check_choice(self.kernel, "kernel", tuple(METRICS))
        if (contamination := check_positive(self.contamination, "contamination")) > 0.5:
            raise InputError(f"contamination is the share of rows to flag, at most 0.5, not {self.contamination!r}.")
        gamma = None if self.gamma is None else check_positive(self.gamma, "gamma")
        count = check_integer(self.n_components, "n_components", minimum=1)
        window = check_integer(self.window, "window", minimum=WARM_UP)
        return Settings(count, METRICS[self.kernel], gamma, window, contamination)

    def _begin(self, X: MatrixLike) -> Array:
        rows = self._rows(X, reset=True)
        self._learner, self._keys = Detector(Growing.of(rows[:0])), None
        return rows

    def _rows(self, X: MatrixLike, *, reset: bool = False) -> Array:
        rows = checked_rows(self, X, reset=reset)
        if (wild := np.abs(rows).max(axis=1) > _LARGEST).any():
            raise BadPointError(
                int(wild.argmax()), f"has a value beyond {_LARGEST:g}. Correct it, or leave the row out."
            )
        return rows

    def _one(self, x: Row) -> Array:
        keys = self._keys or list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        if (named := _named(x)) is not None and named.keys() != set(keys):
            missing, unknown = [key for key in keys if key not in named], [key for key in named if key not in keys]
            fault = f"lacks {list_names(missing)}" if missing else f"also has {list_names(unknown)}"
            raise InputError(f"x {fault}. Every row needs the features that the model began with: {list_names(keys)}.")
        row = as_real(x if named is None else [named[key] for key in keys], "x")
        if row.shape != (len(keys),):
            raise InputError(f"x must be a dict or a row of {len(keys)} numbers, and has shape {row.shape}.")
        if not (usable := np.abs(row) <= _LARGEST).all():
            k = int(usable.argmin())
            raise InputError(f"x is {row[k]} at {keys[k]!r}. Fill the value in, or leave the row out.")
        return row[None]


def _named(x: Row) -> Mapping[Hashable, float] | None:
    return x if isinstance(x, Mapping) else cast(Series, x).to_dict() if is_series(x) else None
