"""`KernelApproximator`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsmith._budget.api import approximate_kernel
from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.result import Approximation
from gramsmith._errors import InputError
from gramsmith._inputs import check_integer
from gramsmith._numerics.linalg import Array
from gramsmith._progress import Report
from gramsmith._storage import PathLike, save_state

# Code, and where to run it, are no part of a stored model.
_NOT_STORED = ("kernel", "cache", "executor", "n_jobs", "progress")
_INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


class KernelApproximator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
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
        executor: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Spend the budget on the pairs of `X`."""
        keywords = self.get_params(deep=False)
        if (most := keywords.pop("n_components")) is not None:
            check_integer(most, "n_components", minimum=1)
        self._check_columns(X, reset=True)
        self.approximation_ = approximate_kernel(X, **keywords)
        self.n_components_ = self._n_features_out = self.approximation_._factor[:, :most].shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the training objects' features, of shape (n, n_components_), at no further calls."""
        return np.array(self.fit(X).approximation_._factor[:, : self.n_components_])

    def transform(self, X: Any) -> Array:
        """The features of any objects, of shape (len(X), n_components_)."""
        check_is_fitted(self)
        self._check_columns(X, reset=False)
        features = self.approximation_.transform(X, executor=self.executor, n_jobs=self.n_jobs, progress=self.progress)
        return np.ascontiguousarray(np.asarray(features)[:, : self.n_components_])

    def _check_columns(self, X: Any, *, reset: bool) -> None:
        """Only a table has columns to count and to name; lists may hold objects of any length."""
        if len(getattr(X, "shape", ())) == 2:
            try:
                validate_data(self, X, reset=reset, skip_check_array=True)
            except ValueError as error:
                raise InputError(str(error)) from error
        elif reset:
            for name in _INPUT_ATTRIBUTES:
                self.__dict__.pop(name, None)

    def save(self, path: PathLike) -> None:
        """Store the model for ``gramsmith.load(path, kernel=...)``; see `Approximation.save`."""
        check_is_fitted(self)
        parameters = {name: value for name, value in self.get_params(deep=False).items() if name not in _NOT_STORED}
        if not isinstance(self.random_state, int | np.integer):
            parameters["random_state"] = None
        state = {
            "parameters": parameters,
            "approximation": self.approximation_._to_state(),
            "n_components": self.n_components_,
            "columns": {name: getattr(self, name) for name in _INPUT_ATTRIBUTES if hasattr(self, name)},
        }
        save_state(path, "kernel_approximator", state)

    @classmethod
    def _from_state(cls, state: dict[str, Any], *, kernel: Any = None, items: Any = None) -> Self:
        model = cls(kernel, **state["parameters"])
        model.approximation_ = Approximation._from_state(state["approximation"], kernel=kernel, items=items)
        model.n_components_ = model._n_features_out = state["n_components"]
        model.__dict__.update((name, value) for name, value in state["columns"].items() if name in _INPUT_ATTRIBUTES)
        return model

    def __sklearn_clone__(self) -> Self:
        """Clones share the executor, which cannot be copied, and a kernel unless that has parameters to tune."""
        shared = {"executor", "progress", *([] if hasattr(self.kernel, "get_params") else ["kernel"])}
        parameters = self.get_params(deep=False).items()
        twin = type(self)(**{name: value if name in shared else clone(value, safe=False) for name, value in parameters})
        if hasattr(self, "_sklearn_output_config"):  # where set_output keeps its choice
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # what an object may be is for the kernel to say
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
