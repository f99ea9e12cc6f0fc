"""What the online estimators share: input checks, updates that succeed whole or not at all, and storage."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsmith._errors import InputError
from gramsmith._inputs import check_flag, check_integer, check_number, check_positive, label_of
from gramsmith._inputs.tables import as_real, first_entry, is_frame, unwrapped, without_polars
from gramsmith._kernels.functions import NAMES, BadPointError, KernelFunction, Points, UserKernel
from gramsmith._learn.online.dictionary import Dictionary
from gramsmith._learn.online.items import as_objects, items_at, require_exact
from gramsmith._learn.online.matrix_eg import MatrixEG
from gramsmith._learn.online.offline import BatchFit
from gramsmith._learn.online.pca import CappedPCA
from gramsmith._learn.online.precomputed import Precomputed
from gramsmith._schema import Key, from_state, stored
from gramsmith._types import Array, MatrixLike
from gramsmith.estimators._base import StoredEstimator, as_input_error, with_columns_in_order

T = TypeVar("T")
Learner = TypeVar("Learner", bound=CappedPCA | MatrixEG | BatchFit)
Stream = MatrixLike | Iterable[object]


def learnt(name: str, kind: Callable[..., T], solver: str = "") -> T:
    """A fitted attribute that is read off the learner when asked for, so that an update has none to refresh."""

    def read(self: "StreamingEstimator[Learner]") -> T:
        if not hasattr(self._fitted, name.partition(".")[0]):
            raise AttributeError(f'This attribute exists only after a fit with solver="{solver}".')
        return kind(attrgetter(name)(self._learner))

    return cast(T, property(read))


# Each estimator adds its own keys, and what a reader may give it.
stored_features = partial(
    stored,
    parameters="_parameters",
    n_features=Key("n_features_in_", optional=True),
    feature_names=Key("feature_names_in_", optional=True),
)
stored_stream = partial(
    stored_features,
    inline={"_precomputed": Precomputed},
    functions="_functions",
    dictionary="_learner.dictionary",
    learner="_learner",
)
BOOKMARK = Key("_bookmark", optional=True, default=None)  # where `gramsmith pca` had got to in its input


@contextmanager
def undone_on_error(estimator: BaseEstimator) -> Iterator[None]:
    """Put the attributes back unless the block ends well. What they hold must be replaced, not changed."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class StreamingEstimator(StoredEstimator, Generic[Learner]):
    """A base for estimators that keep a learner, whose shallow copy is a snapshot, in `_learner`."""

    _learners: ClassVar[tuple[type[Any], ...]]  # the classes that a file may hold
    _adjustable: ClassVar[tuple[str, ...]]  # the parameters that may change in the middle of a stream

    kernel: str | UserKernel
    gamma: float | None
    degree: int
    coef0: float
    batch: bool
    eta: float | str
    max_dictionary: int | None
    n_features_in_: int
    _learner: Learner

    dictionary_ = learnt("dictionary.items.values", np.array)
    """The points that the model is written in: rows, objects, or positions if the kernel is precomputed."""
    dictionary_indices_ = learnt("dictionary.positions.values", np.array)
    """The positions of those points in the stream, from zero."""
    n_samples_seen_ = learnt("n_seen", int)
    eta_ = learnt("eta", float, "online")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learner")

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def _fitted(self) -> Learner:
        check_is_fitted(self)
        return self._learner

    @contextmanager
    def _updating(self, X: Stream, *, restart: bool) -> Iterator[Points]:
        """Give the next points of the stream, and leave the model as it was unless the block ends without error."""
        with undone_on_error(self):
            if restart:
                for name in ("_learner", "n_features_in_", "feature_names_in_"):
                    self.__dict__.pop(name, None)
                self._started_with, self._precomputed = self.get_params(deep=False), Precomputed()
            else:
                self._require_unchanged()
                self._learner = copy.copy(self._learner)
            if self._is_precomputed:
                table, n_seen = unwrapped(X), 0 if restart else self.n_features_in_
                K = _kernel_rows(table)
                self._precomputed, points = self._precomputed.after(table, K, n_seen, type(self).__name__)
                self.n_features_in_ = K.shape[1]
            else:
                points = self._points(X, self.kernel, reset=restart)
            yield points

    def _require_unchanged(self) -> None:
        for name, first in self._started_with.items():  # get_params would take as long as an update
            if name not in self._adjustable and (now := getattr(self, name)) != first:
                raise InputError(
                    f"{name} was {first!r} when learning began and is now {now!r}. Only "
                    f"{' and '.join(self._adjustable)} can change during a stream. Call fit to start again."
                )

    def _rate(self) -> float | None:
        """`eta` as a number, or None for "auto"."""
        is_auto = isinstance(self.eta, str) and self.eta == "auto"
        return None if is_auto else check_positive(self.eta, 'eta, unless it is "auto",')

    def _limit(self, minimum: int) -> int | None:
        limit = self.max_dictionary
        return None if limit is None else check_integer(limit, "max_dictionary", minimum=minimum)

    def _kernel_function(self) -> KernelFunction:
        batch = check_flag(self.batch, "batch")
        if callable(self.kernel):
            return KernelFunction(self.kernel, batch=batch)
        if not (isinstance(self.kernel, str) and self.kernel in NAMES):
            shown = repr(self.kernel) if isinstance(self.kernel, str) else f"a {type(self.kernel).__name__}"
            raise InputError(f"kernel must be a function or one of {', '.join(map(repr, NAMES))}, not {shown}.")
        gamma = check_positive(1 / self.n_features_in_ if self.gamma is None else self.gamma, "gamma")
        degree = check_integer(self.degree, "degree", minimum=1)
        return KernelFunction(self.kernel, gamma, degree, check_number(self.coef0, "coef0", minimum=0))

    def _query_points(self, X: Stream, diagonal: MatrixLike | None = None) -> Points:
        kernel = self._fitted.dictionary.kernel
        if kernel.is_precomputed:
            K = _kernel_rows(table := unwrapped(X))
            return self._precomputed.query(table, K, diagonal, self.n_features_in_, type(self).__name__)
        if diagonal is not None:
            raise InputError('diagonal is only for kernel="precomputed". Leave it out.')
        return self._points(X, kernel.function, reset=False)

    def _points(self, X: Stream, function: str | UserKernel, *, reset: bool) -> Points:
        if not callable(function):
            return Points(checked_rows(self, X, reset=reset))
        table = unwrapped(X := without_polars(X))  # a column of text may be what the function compares
        is_numeric = getattr(table, "ndim", 0) == 2 and np.asarray(table).dtype.kind in "biufc"
        if not ((is_numeric or sparse.issparse(table)) if reset else hasattr(self, "n_features_in_")):
            return as_objects(X)
        require_exact(table, rows := checked_rows(self, table, reset=reset))
        return Points(rows)

    @property
    def _parameters(self) -> dict[str, object]:
        parameters = self._started_with | {name: getattr(self, name) for name in self._adjustable}
        return {name: None if callable(value) else value for name, value in parameters.items()}

    @property
    def _functions(self) -> list[str]:
        return [name for name, value in self._started_with.items() if callable(value)]

    @classmethod
    def _restore(cls, _parameters: dict[str, object], **parts: Any) -> Self:
        own, dictionary, learner, items = map(parts.pop, ("_functions", "dictionary", "_learner", "items"))
        for name in ("kernel", "loss"):
            if name not in own and parts.pop(name, None) is not None:
                raise InputError(f"The model's {name} is {_parameters[name]!r}. Leave {name}= out.")
            if name in own and not callable(parts[name]):
                raise InputError(f"The model was built on your own {name} function. Pass it: load(path, {name}=f).")
        _parameters |= {name: parts.pop(name) for name in own}
        self = super()._restore(_parameters, _started_with=_parameters, **parts)
        if dictionary["items"] is None:
            dictionary["items"] = items_at(dictionary["positions"], items)
        # These two are read last, because they hold the kernel, which follows from the parameters.
        dictionary = from_state((Dictionary,), dictionary, kernel=self._kernel_function())
        self._learner = from_state(cls._learners, learner, dictionary=dictionary)
        return self


def _kernel_rows(table: MatrixLike) -> Array:
    """Their columns are points, not features, so the estimator keeps no names or width of them."""
    return checked_rows(BaseEstimator(), as_real(table, "X") if is_frame(table) else table, reset=True)


def checked_rows(owner: BaseEstimator, given: Stream, *, reset: bool) -> Array:
    names = None if reset else getattr(owner, "feature_names_in_", None)
    # A table with the expected columns goes on as it is, since converting one takes as long as an update.
    is_as_expected = names is not None and list(getattr(given, "columns", ())) == list(names)
    X: Any = given if is_as_expected else unwrapped(given)
    if np.ma.isMaskedArray(X) or sparse.issparse(X):
        X = as_real(X, "X", unstored=0.0)
    elif not is_as_expected and names is not None:
        X = with_columns_in_order(X, names)
    # scikit-learn's checks take as long as an update, and have nothing to add for a plain array of the right width.
    is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and len(X) > 0
    if reset or not is_plain or X.shape[1] != owner.n_features_in_ or names is not None:
        with as_input_error():
            X = validate_data(owner, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
    if not np.isfinite(X).all():
        i, j = first_entry(~np.isfinite(X))
        column = label_of(j, getattr(owner, "feature_names_in_", None))
        value = "NaN" if np.isnan(X[i, j]) else X[i, j]
        raise BadPointError(i, f"is {value} in column {column!r}. Fill the value in, or leave the row out.")
    return np.ascontiguousarray(X)
