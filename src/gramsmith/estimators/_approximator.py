"""`KernelApproximator`."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._budget.api import approximate_kernel
from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.items import ItemsLike
from gramsmith._budget.evaluate.workers import Executor
from gramsmith._budget.result import Approximation
from gramsmith._inputs import check_integer
from gramsmith._progress import Report
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array, PathLike, RandomState
from gramsmith.estimators._base import StoredEstimator

_INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


@stored(
    given=("kernel",),
    parameters="_parameters",
    approximation=Key("approximation_", holds=(Approximation,)),
    n_components="n_components_",
    columns="_columns",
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
    _not_stored = ("kernel", "cache", "executor", "n_jobs", "progress")

    def __init__(
        self,
        kernel: Kernel,
        *,
        budget: float | int = 0.1,
        n_components: int | None = None,
        batch: bool = False,
        normalize: bool = False,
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
        self.normalize = normalize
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

    def fit(self, X: ItemsLike, y: object = None) -> Self:
        """Spend the budget on the pairs of `X`."""
        keywords = self.get_params(deep=False)
        if (most := keywords.pop("n_components")) is not None:
            check_integer(most, "n_components", minimum=1)
        self._check_columns(X, reset=True)
        self.approximation_ = approximate_kernel(X, **keywords)
        self.n_components_ = details_of(self.approximation_).kernel.factor[:, :most].shape[1]
        return self

    def fit_transform(self, X: ItemsLike, y: object = None) -> Array:
        """Fit, and return the training objects' features, of shape (n, n_components_), at no further calls."""
        return np.array(details_of(self.fit(X).approximation_).kernel.factor[:, : self.n_components_])

    def transform(self, X: ItemsLike) -> Array:
        """The features of any objects, of shape (len(X), n_components_)."""
        check_is_fitted(self)
        self._check_columns(X, reset=False)
        features = self.approximation_.transform(X, executor=self.executor, n_jobs=self.n_jobs, progress=self.progress)
        return np.ascontiguousarray(np.asarray(features)[:, : self.n_components_])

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

    def __sklearn_clone__(self) -> Self:
        """Clones share the executor, which cannot be copied, and a kernel unless that has parameters to tune."""
        shared = {"executor", "progress", *([] if hasattr(self.kernel, "get_params") else ["kernel"])}
        parameters = self.get_params(deep=False).items()
        twin = type(self)(**{name: value if name in shared else clone(value, safe=False) for name, value in parameters})
        if hasattr(self, "_sklearn_output_config"):  # where set_output keeps its choice
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # what an object may be is for the kernel to say
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
