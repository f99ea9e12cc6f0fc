"""What the two online estimators share: input checks, updates that succeed whole or not at all, and storage."""

import copy
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsmith import _inputs
from gramsmith._errors import InputError, warn
from gramsmith._inputs import aligned
from gramsmith._inputs.labels import is_default_index, require_unique
from gramsmith._kernels.functions import NAMES, BadPointError, Kernel, Points, screen_precomputed
from gramsmith._learn.decompositions import unwrapped
from gramsmith._learn.online.dictionary import Dictionary
from gramsmith._storage import save_state
from gramsmith._types import Array, Labels, PathLike

_PLAIN_TYPES = (type(None), bool, int, float, str, bytes)
_EXACT_INTEGERS = 2.0**53
_CONSTANT_DIAGONAL = 1e-6  # the relative spread that single precision leaves on a normalised kernel's diagonal


class StreamingEstimator(BaseEstimator):  # type: ignore[misc]
    """A base for estimators that keep a learner, whose shallow copy is a snapshot, in `_learner`."""

    _KIND: ClassVar[str]
    _ADJUSTABLE: ClassVar[tuple[str, ...]]  # the parameters that may change in the middle of a stream

    kernel: Any
    gamma: float | None
    degree: int
    coef0: float
    batch: bool
    eta: float | str
    max_dictionary: int | None
    n_features_in_: int
    _learner: Any

    def __sklearn_tags__(self) -> Any:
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
    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self._learner

    @property
    def dictionary_(self) -> Array:
        """The points that the model is written in: rows, objects, or positions if the kernel is precomputed."""
        return np.array(self._fitted.dictionary.items.values)

    @property
    def dictionary_indices_(self) -> Array:
        """The positions of those points in the stream, from zero."""
        return np.array(self._fitted.dictionary.positions.values)

    @contextmanager
    def _updating(self, *, restart: bool) -> Iterator[None]:
        """Leave the model as it was unless the block ends without error."""
        before = dict(vars(self))
        try:
            parameters = {name: before[name] for name in self._get_parameter_names()}
            if restart:
                for name in ("_learner", "n_features_in_", "feature_names_in_"):
                    self.__dict__.pop(name, None)
                self._started_with, self._labels, self._diagonal_range = parameters, None, (np.inf, -np.inf)
            else:
                self._require_unchanged(parameters)
                self._learner = copy.copy(self._learner)
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _get_parameter_names(self) -> list[str]:
        # get_params inspects the signature, which takes as long as an update.
        return list(getattr(self, "_started_with", None) or self.get_params(deep=False))

    def _require_unchanged(self, parameters: Mapping[str, Any]) -> None:
        for name, value in parameters.items():
            if name not in self._ADJUSTABLE and value != self._started_with[name]:
                raise InputError(
                    f"{name} was {self._started_with[name]!r} when learning began and is now {value!r}. Only "
                    f"{' and '.join(self._ADJUSTABLE)} can change during a stream. Call fit to start again."
                )

    def _rate(self) -> float | None:
        """`eta` as a number, or None for "auto"."""
        if isinstance(self.eta, str):
            if self.eta != "auto":
                raise InputError(f'eta must be "auto" or a number above 0, not {self.eta!r}.')
            return None
        return _inputs.check_positive(self.eta, "eta")

    def _limit(self, minimum: int) -> int | None:
        if self.max_dictionary is None:
            return None
        return _inputs.check_integer(self.max_dictionary, "max_dictionary", minimum=minimum)

    def _resolved_kernel(self) -> Kernel:
        _inputs.check_flag(self.batch, "batch")
        if callable(self.kernel):
            return Kernel(self.kernel, batch=bool(self.batch))
        if not (isinstance(self.kernel, str) and self.kernel in NAMES):
            shown = repr(self.kernel) if isinstance(self.kernel, str) else f"a {type(self.kernel).__name__}"
            raise InputError(f"kernel must be a function or one of {', '.join(map(repr, NAMES))}, not {shown}.")
        gamma = 1 / self.n_features_in_ if self.gamma is None else self.gamma
        return Kernel(
            self.kernel,
            _inputs.check_positive(gamma, "gamma"),
            _inputs.check_integer(self.degree, "degree", minimum=1),
            _inputs.check_number(self.coef0, "coef0", minimum=0),
        )

    def _training_points(self, X: Any) -> Points:
        """The next points of the stream. Call it inside `_updating`."""
        is_first = not self.__sklearn_is_fitted__()
        if not self._is_precomputed:
            return self._items(X, self.kernel, reset=is_first)
        seen = 0 if is_first else self.n_features_in_
        X = unwrapped(X)
        self._labels = _labels_after(X, self._labels) if is_first or self._labels is not None else None
        K = self._kernel_rows(X)
        if K.shape[1] != seen + len(K):
            raise InputError(
                f"X has {K.shape[1]} features, but {type(self).__name__} is expecting {seen + len(K)} features as "
                f"input: precomputed rows need a column for each of the {seen} points learnt so far, then one for "
                f"each of the {len(K)} new points."
            )
        remedy = 'Repair it first: nearest_psd(K, symmetrize="mean").'
        names = None if self._labels is None else self._labels[seen:]
        own = _inputs.symmetrized(K[:, seen:], "X", names, round_off=_inputs.round_off_of(X), remedy=remedy)
        diagonal = own.diagonal().copy()
        screen_precomputed(K, own)
        self._diagonal_range = (
            min(self._diagonal_range[0], diagonal.min()),
            max(self._diagonal_range[1], diagonal.max()),
        )
        self.n_features_in_ = K.shape[1]
        return Points(K, diagonal)

    def _query_points(self, X: Any, diagonal: Any = None) -> Points:
        kernel = self._fitted.dictionary.kernel
        if not kernel.is_precomputed:
            if diagonal is not None:
                raise InputError('diagonal is only for kernel="precomputed". Leave it out.')
            return self._items(X, kernel.function, reset=False)
        X = unwrapped(X)
        K = self._kernel_rows(X)
        if K.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {K.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input: precomputed rows need a column for each point learnt so far."
            )
        if diagonal is None:
            low, high = self._diagonal_range
            low = low if K.shape[1] > 1 else 1.0  # one value is no sign of a constant, unless it is the usual one
            return Points(K, np.full(len(K), high) if abs(high - low) <= _CONSTANT_DIAGONAL * high else None)
        if _inputs.is_series(diagonal) and _inputs.is_frame(X) and not is_default_index(diagonal.index):
            diagonal = diagonal.iloc[
                aligned(np.arange(len(diagonal.index)), diagonal.index, X.index, "The labels of diagonal")
            ]
        squares = _inputs.as_real(diagonal, "diagonal")
        if squares.shape not in ((), (len(K),)):
            raise InputError(f"diagonal has shape {squares.shape}. Give one k(x, x) for each of the {len(K)} rows.")
        return Points(K, np.broadcast_to(squares, len(K)))

    def _kernel_rows(self, X: Any) -> Array:
        if _inputs.is_frame(X):
            if self._labels is not None and not is_default_index(X.columns):
                X = X.iloc[:, aligned(np.arange(len(X.columns)), X.columns, self._labels, "The column labels of X")]
            X = _inputs.as_real(X, "X")
        return self._matrix(X, BaseEstimator(), reset=True)

    def _items(self, X: Any, function: Any, *, reset: bool) -> Points:
        is_table = sparse.issparse(X) or (getattr(X, "ndim", 0) == 2 and np.asarray(X).dtype.kind in "biufc")
        if not callable(function) or (is_table if reset else hasattr(self, "n_features_in_")):
            rows = self._matrix(X, self, reset=reset)
            if callable(function):
                _require_exact(X, rows)
            return Points(rows)
        if isinstance(X, str | bytes | Mapping | Set) or not hasattr(X, "__iter__"):
            raise InputError(f"X must be a sequence of items, not one {type(X).__name__}. For one item, pass [item].")
        items = np.asarray(X) if _inputs.is_frame(X) else X
        objects = np.fromiter(map(_own_copy, items), dtype=object)
        if len(objects) == 0:
            raise InputError("X holds 0 items. Pass at least one.")
        return Points(objects)

    @staticmethod
    def _matrix(X: Any, owner: Any, *, reset: bool) -> Array:
        if np.ma.isMaskedArray(X) or sparse.issparse(X):
            X = _inputs.as_real(X, "X", unstored=0.0)
        # scikit-learn's checks take as long as an update, and have nothing to add for a plain array of the right width.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and len(X) > 0
        if reset or not is_plain or X.shape[1] != owner.n_features_in_ or hasattr(owner, "feature_names_in_"):
            try:
                X = validate_data(owner, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
            except ValueError as error:
                raise InputError(str(error)) from error
        if not np.isfinite(X).all():
            i, j = _inputs.first_entry(~np.isfinite(X))
            column = _inputs.label_of(j, getattr(owner, "feature_names_in_", None))
            value = "NaN" if np.isnan(X[i, j]) else X[i, j]
            raise BadPointError(i, f"is {value} in column {column!r}. Fill the value in, or leave the row out.")
        return np.ascontiguousarray(X)

    def save(self, path: PathLike) -> None:
        """Store the model, so that ``gramsmith.load(path)`` can use it or go on with the stream.

        The file holds no code, so a kernel or a loss of your own must be given again: ``load(path, kernel=f)``. Items
        are stored if they are made of numbers, text, arrays, lists, tuples and dicts. Others are left out with a
        warning, and ``load(path, kernel=f, items=items)`` takes them from everything learnt so far, in its order.
        """
        dictionary = self._fitted.dictionary.to_state()
        if dictionary["items"].dtype == object and not all(map(_is_storable, dictionary["items"])):
            warn(
                "The model's items are objects that a file without pickles cannot hold, so they are left out. Open it "
                "with load(path, kernel=..., items=...), where items holds all the points learnt so far, in order."
            )
            dictionary["items"] = None
        adjusted = {name: getattr(self, name) for name in self._ADJUSTABLE}
        parameters = self._started_with | adjusted
        state = {
            "parameters": {name: None if callable(value) else value for name, value in parameters.items()},
            "functions": [name for name, value in parameters.items() if callable(value)],
            "n_features": getattr(self, "n_features_in_", None),
            "feature_names": getattr(self, "feature_names_in_", None),
            "labels": self._labels,
            "diagonal_range": self._diagonal_range,
            "dictionary": dictionary,
            "learner": self._learner.to_state(),
        }
        save_state(path, self._KIND, state)

    @classmethod
    def _restored(cls, state: dict[str, Any], items: Any, **functions: Any) -> tuple[Self, Dictionary]:
        """The estimator of a stored state, still without its learner, and the learner's dictionary."""
        for name, function in functions.items():
            if name in state["functions"] and not callable(function):
                raise InputError(f"The model was built on your own {name} function. Pass it: load(path, {name}=f).")
            if name not in state["functions"] and function is not None:
                raise InputError(f"The model's {name} is {state['parameters'][name]!r}. Leave {name}= out.")
        model = cls(**state["parameters"] | {name: functions[name] for name in state["functions"]})
        model._started_with = model.get_params(deep=False)
        model._labels, model._diagonal_range = state["labels"], state["diagonal_range"]
        if state["n_features"] is not None:
            model.n_features_in_ = state["n_features"]
        if state["feature_names"] is not None:
            model.feature_names_in_ = state["feature_names"]
        stored = state["dictionary"]
        if stored["items"] is None:
            stored["items"] = _items_at(stored["positions"], items)
        return model, Dictionary.from_state(model._resolved_kernel(), stored)


def _labels_after(X: Any, earlier: Labels) -> Labels:
    """The labels of the points learnt so far and then of a precomputed batch; None if the batch has none."""
    if not _inputs.is_frame(X):
        return None
    new = X.index
    if is_default_index(new):  # then the columns name the batch's points, if anything does
        if earlier is not None:
            new = X.columns[~X.columns.isin(earlier)]
        elif not X.columns.isin(new).all():
            new = X.columns
        if len(new) != len(X):
            return None
    labels = new if earlier is None else earlier.append(new)
    require_unique(labels, "The row labels of X")
    return labels


def _own_copy(item: Any) -> Any:
    """A caller may refill one container for every point. Other objects stay, since their identity may matter."""
    if type(item) in (list, tuple):
        return type(item)(map(_own_copy, item))
    if type(item) is dict:
        return {key: _own_copy(value) for key, value in item.items()}
    is_container = isinstance(item, np.ndarray | list | dict | set | bytearray)
    return copy.copy(item) if is_container or _inputs.is_series(item) else item


def _require_exact(X: Any, rows: Array) -> None:
    """Refuse integers, such as hashes, that the user's function would receive rounded."""
    if (large := np.abs(rows) >= _EXACT_INTEGERS).any():
        dtypes = X.dtypes if _inputs.is_frame(X) else [getattr(X, "dtype", rows.dtype)]
        if (large := large & np.array([dtype.kind in "iu" for dtype in dtypes])).any():
            raise BadPointError(
                _inputs.first_entry(large)[0],
                "holds an integer of 2**53 or more, and a table reaches your kernel as floats, which would round it. "
                "Pass a list of rows instead.",
            )


def _is_storable(item: Any) -> bool:
    """Whether an item comes back from a file with the same type and value."""
    if type(item) in (list, tuple):
        return all(map(_is_storable, item))
    if type(item) is dict:
        return all(map(_is_storable, item.items()))
    if type(item) is np.ndarray or isinstance(item, np.generic):
        return item.dtype.kind in "biufU"
    return type(item) in _PLAIN_TYPES


def _items_at(positions: Array, items: Any) -> Array:
    source = items.to_numpy() if _inputs.is_series(items) or _inputs.is_frame(items) else items
    try:
        return np.fromiter((source[position] for position in positions.tolist()), dtype=object)
    except (TypeError, LookupError) as error:
        raise InputError(
            "The model's items could not be stored. Pass load(path, kernel=..., items=...), where items[i] is the "
            f"i-th point that it learnt, for i up to {positions.max()}."
        ) from error
