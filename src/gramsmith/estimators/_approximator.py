"""`KernelApproximator`."""

import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._budget.api import approximate_kernel
from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.items import Items, ItemsLike, as_items
from gramsmith._budget.evaluate.workers import Executor
from gramsmith._budget.result import Approximation
from gramsmith._inputs import check_integer
from gramsmith._progress import Report
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._storage import is_storable
from gramsmith._types import Array, MatrixLike, PathLike, RandomState
from gramsmith.estimators._base import StoredEstimator
from gramsmith.estimators._side_data import REQUESTED, TableOrFunction, looked_up, own_columns, with_columns

_INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


def _if_storable(items: Items) -> list[object] | None:
    return [items.objects, items.labels] if sparse.issparse(items.objects) or is_storable(items.objects) else None


@stored(
    given=("kernel", "proxy", "features"),
    parameters="_parameters",
    approximation=Key("approximation_", holds=(Approximation,)),
    n_components="n_components_",
    columns="_columns",
    proxy_columns=Key("_proxy_columns", default=None),
    items=Key("_items", write=_if_storable, read=lambda parts: Items(*parts), default=None),
)
class KernelApproximator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator):  # type: ignore[misc]
    """Features of any objects whose inner products approximate an expensive kernel, from a budget of its pairs.

    `fit` is `gramsmith.approximate_kernel`, whose keywords these are. `X` is its `items`: a list of strings or of any
    objects, or the rows of an array. `transform` compares each new object with the landmarks only. With a `cache`, the
    folds and candidates of a grid search share their landmarks and pay for each pair once.

    Parameters
    ----------
    n_components : int, optional
        Keep so many leading features. By default all are kept: at most one for each training object up to 3,000 of
        them, and one for each landmark beyond.
    proxy, features : function or table, optional
        ``features(items)`` gives a row for each item, and ``proxy(items, others)`` a row for each item and a column for
        each other. A table covers all the objects, old and new, and is looked up by a shared pandas index, or else by
        the items themselves as labels or positions. Either way a fit sees that of its training objects alone. They can
        also be passed as arrays to `fit` and `transform`.

    Attributes
    ----------
    approximation_ : Approximation
        The training kernel, with its error estimate and the calls that it took.
    n_components_ : int
        The number of features.

    Examples
    --------
    >>> from difflib import SequenceMatcher
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import LinearSVC
    >>> from gramsmith.estimators import KernelApproximator
    >>> words = ["walking", "talking", "singing", "reading", "walked", "talked", "jumped", "played"]
    >>> def likeness(a, b):
    ...     return SequenceMatcher(None, *sorted([a[-4:], b[-4:]])).ratio()
    >>> model = make_pipeline(KernelApproximator(likeness, budget=1.0), LinearSVC())
    >>> model.fit(words, ["now"] * 4 + ["past"] * 4).predict(["cooking", "cooked"]).tolist()
    ['now', 'past']
    """

    _kind = "kernel_approximator"
    _not_stored = ("kernel", "proxy", "features", "cache", "executor", "n_jobs", "progress")
    _proxy_columns: Array | None = None
    _items: Items | None = None  # with which the estimator's own proxy compares new ones
    __metadata_request__fit = __metadata_request__transform = REQUESTED

    def __init__(
        self,
        kernel: Kernel,
        *,
        budget: float | int = 0.1,
        n_components: int | None = None,
        batch: bool = False,
        batch_size: int | None = None,
        normalize: bool = False,
        distances: bool | str = False,
        gamma: float | None = None,
        proxy: TableOrFunction | None = None,
        features: TableOrFunction | None = None,
        strategy: str = "auto",
        scale: str = "auto",
        max_landmarks: int | None = None,
        target_error: float | None = None,
        cache: PathLike | None = None,
        kernel_id: str | None = None,
        executor: Executor | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        progress: bool | Report = False,
    ) -> None:
        self.kernel = kernel
        self.budget = budget
        self.n_components = n_components
        self.batch = batch
        self.batch_size = batch_size
        self.normalize = normalize
        self.distances = distances
        self.gamma = gamma
        self.proxy = proxy
        self.features = features
        self.strategy = strategy
        self.scale = scale
        self.max_landmarks = max_landmarks
        self.target_error = target_error
        self.cache = cache
        self.kernel_id = kernel_id
        self.executor = executor
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(
        self, X: ItemsLike, y: object = None, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None
    ) -> Self:
        """Spend the budget on the pairs of `X`."""
        keywords = self.get_params(deep=False)
        if (most := keywords.pop("n_components")) is not None:
            check_integer(most, "n_components", minimum=1)
        self._check_columns(X, reset=True)
        items = as_items(X)
        self._proxy_columns, self._items = own_columns(proxy), None if self.proxy is None else items
        self.approximation_ = approximate_kernel(items, **keywords | self._side_data(items, proxy, features))
        self.n_components_ = details_of(self.approximation_).kernel.factor[:, :most].shape[1]
        return self

    def fit_transform(
        self, X: ItemsLike, y: object = None, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None
    ) -> Array:
        """Fit, and return the training objects' features, of shape (n, n_components_), at no further calls."""
        self.fit(X, proxy=proxy, features=features)
        return np.array(details_of(self.approximation_).kernel.factor[:, : self.n_components_])

    def transform(self, X: ItemsLike, *, proxy: MatrixLike | None = None, features: MatrixLike | None = None) -> Array:
        """The features of any objects, of shape (len(X), n_components_)."""
        check_is_fitted(self)
        self._check_columns(X, reset=False)
        items, running = as_items(X, "X"), {"executor": self.executor, "n_jobs": self.n_jobs, "progress": self.progress}
        is_needed = details_of(self.approximation_).built.placer.proxy is not None
        side = self._side_data(items, proxy, features) if is_needed else {"proxy": proxy, "features": features}
        placed = self.approximation_.transform(items, **side, **running)  # type: ignore[arg-type]
        return np.ascontiguousarray(np.asarray(placed)[:, : self.n_components_])

    def _side_data(
        self, items: Items, proxy: MatrixLike | None, features: MatrixLike | None
    ) -> dict[str, MatrixLike | None]:
        """What was passed, or else the estimator's own."""
        proxy = with_columns(proxy, self._proxy_columns)
        if proxy is None and self.proxy is not None and self._items is not None:
            proxy = looked_up(self.proxy, "proxy", items, self._items)
        if features is None and self.features is not None:
            features = looked_up(self.features, "features", items)
        return {"proxy": proxy, "features": features}

    def _check_columns(self, X: ItemsLike, *, reset: bool) -> None:
        """Only a table has columns to count and to name; lists may hold objects of any length."""
        if len(getattr(X, "shape", ())) == 2:
            self._validated(X, reset=reset, skip_check_array=True)
        elif reset:
            for name in _INPUT_ATTRIBUTES:
                self.__dict__.pop(name, None)

    @property
    def _n_features_out(self) -> int:
        return int(self.n_components_)

    @property
    def _columns(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _INPUT_ATTRIBUTES if hasattr(self, name)}

    @classmethod
    def _restore(cls, _parameters: dict[str, object], **fitted: Any) -> Self:
        columns = fitted.pop("_columns")
        return super()._restore(_parameters, **fitted, **{name: columns.get(name) for name in _INPUT_ATTRIBUTES})

    def __getstate__(self) -> dict[str, object]:
        """An executor cannot leave its process, and `n_jobs` is then its size. A copy evaluates where it is."""
        state = dict(super().__getstate__())
        return state if self.executor is None else state | {"executor": None, "n_jobs": None}

    def __sklearn_clone__(self) -> Self:
        """Clones share the executor, which cannot be copied, and functions and tables without parameters to tune."""
        plain = [name for name in ("kernel", "proxy", "features") if not hasattr(getattr(self, name), "get_params")]
        shared = {"executor", "progress", *plain}
        parameters = self.get_params(deep=False).items()
        twin = type(self)(**{name: value if name in shared else clone(value, safe=False) for name, value in parameters})
        if hasattr(self, "_sklearn_output_config"):  # where set_output keeps its choice
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        if hasattr(self, "_metadata_request"):  # and set_fit_request its own
            twin._metadata_request = copy.deepcopy(self._metadata_request)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # what an object may be is for the kernel to say
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
