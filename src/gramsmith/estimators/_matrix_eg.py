"""Regression on x' W x by the matrix exponentiated gradient update, or by solving its offline problem."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._inputs import as_real, check_choice, check_integer, check_number, check_positive
from gramsmith._kernels.functions import Kernel, Points
from gramsmith._learn.online import losses, offline
from gramsmith._learn.online.dictionary import Dictionary
from gramsmith._learn.online.matrix_eg import MatrixEG
from gramsmith._types import Array
from gramsmith.estimators._streaming import StreamingEstimator

_LARGEST_TARGET = 1e100  # its squared error is still finite
_FEWEST_TO_JUDGE = 10  # targets in a batch, before their range is worth a warning


def _is_online(model: "MatrixEGRegressor") -> bool:
    if model.solver == "batch":
        raise AttributeError('partial_fit needs solver="online".')
    return True


class MatrixEGRegressor(RegressorMixin, StreamingEstimator):  # type: ignore[misc]
    """Predict ``x' W x`` in a kernel's feature space, with a positive semidefinite ``W = X C X' + c I``.

    The online solver predicts each point and then sets ``W = exp(-sum_t eta g_t x_t x_t') / Z``, where g_t is the
    derivative of the loss. Z gives W unit trace if the feature dimension N is finite, and is 1 otherwise. Predictions
    are never negative, and under unit trace never above ``k(x, x)``.

    The batch solver minimises the total loss plus ``alpha tr(W ln(N W))`` over W of unit trace. If N is infinite and
    ``alpha=0``, the trace is at most 1 on the span of the points and c is 0. If N is infinite and ``alpha > 0``, W is
    unnormalised, like the update, and the penalty is ``alpha tr(W ln W - W + I)``.

    Parameters
    ----------
    kernel : "rbf", "laplacian", "linear", "poly", "cosine", "precomputed" or callable
        A callable takes two items of any kind and returns a number. With "precomputed", the rows given to
        `partial_fit` have a column for each point learnt so far and then one for each row of the batch.
    gamma, degree, coef0
        As in scikit-learn; ``gamma=None`` is ``1 / n_features``.
    batch : bool
        The callable takes two equally long sequences and returns one value a pair.
    feature_dim : int or infinity, optional
        N. By default it is worked out for "linear", "cosine" and "poly", and is infinite for the others.
    loss : "squared", "absolute" or callable
        ``(p - y)**2``, ``|p - y|``, or a function of arrays ``(p, y)`` that returns the losses and their derivatives
        by p. The batch solver needs a convex one.
    solver : "online" or "batch"
    eta : float or "auto"
        The online learning rate. "auto" is a constant over the norm of all gradients so far, which is free of units.
    max_dictionary : int, optional
        Keep at most this many points online, by projecting the exponent. A finite N bounds them without any loss.
    alpha, tol, max_iter
        For the batch solver: the entropy penalty, the relative duality gap at which to stop, and the iteration limit.

    Attributes
    ----------
    coef_, identity_coef_ : array of shape (len(dictionary_), len(dictionary_)), float
        C and c, where the columns of X are the points in `dictionary_`.
    dictionary_, dictionary_indices_, feature_dim_, n_samples_seen_
        The points kept, their positions in the stream, N, and the number of points learnt.
    cumulative_loss_, eta_ : float
        Online: the total loss, each point predicted before it was learnt, and the latest learning rate.
    objective_, dual_gap_ : float
        Batch: the value reached, and a bound on how far it is above the least.
    n_iter_ : int
        The batch solver's iterations, or the online updates.

    Raises
    ------
    InputError
        If a row has NaN or the wrong width, or shows the kernel to be indefinite. The model is then left as it was.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> y = (X @ [0.6, 0.8, 0.0, 0.0]) ** 2
    >>> model = MatrixEGRegressor(kernel="linear", solver="batch").fit(X, y)
    >>> model.predict([[3.0, 4.0, 1.0, 1.0]]).round(1)
    array([25.])
    """

    _KIND = "matrix_eg"
    _ADJUSTABLE = ("eta",)

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        batch: bool = False,
        feature_dim: float | None = None,
        loss: Any = "squared",
        solver: str = "online",
        eta: float | str = "auto",
        max_dictionary: int | None = None,
        alpha: float = 0.0,
        tol: float = 1e-6,
        max_iter: int = 10_000,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.batch = batch
        self.feature_dim = feature_dim
        self.loss = loss
        self.solver = solver
        self.eta = eta
        self.max_dictionary = max_dictionary
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's trial targets are half negative, and x' W x never is
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn the rows of X in their order, or all at once with ``solver="batch"``."""
        return self._learn(X, y, restart=True)

    @available_if(_is_online)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn the rows of X in their order. How a stream is cut into batches makes no difference."""
        return self._learn(X, y, restart=not self.__sklearn_is_fitted__())

    def _learn(self, X: Any, y: Any, *, restart: bool) -> Self:
        check_choice(self.solver, "solver", ("online", "batch"))
        if not callable(self.loss):
            check_choice(self.loss, "loss", losses.NAMES)
        loss, eta = losses.Loss(self.loss), self._rate()
        with self._updating(restart=restart):
            points = self._training_points(X)
            targets = _targets(y, len(points))
            if self.solver == "batch":
                self._solve(points, targets, loss)
            else:
                if restart:
                    self._start()
                limited = self._learner.n_limited
                self._learner.learn(points, targets, loss, eta)
                if self._learner.n_limited > limited:
                    warn(
                        f"With eta={self.eta!r} some steps were cut short, because they would have left double "
                        'precision. Lower eta, or use eta="auto".'
                    )
            self._warn_of_range(points, targets)
        return self

    def _dimensions(self, kernel: Kernel) -> tuple[float, float]:
        """N, and the most dimensions that points can span."""
        natural = kernel.dimension(getattr(self, "n_features_in_", 0))
        if self.feature_dim is None:
            return natural, natural
        if self.feature_dim == math.inf:
            return math.inf, natural
        given = float(check_integer(self.feature_dim, "feature_dim", minimum=1))
        return given, min(given, natural)

    def _start(self) -> None:
        if self.alpha != 0:
            warn(f'alpha={self.alpha!r} has no effect unless solver="batch". Online, a smaller eta regularises more.')
        kernel = self._resolved_kernel()
        dimension, rank_bound = self._dimensions(kernel)
        log_trace = math.log(dimension) if math.isfinite(dimension) else 0.0
        dictionary = Dictionary.empty(kernel, keep_gram=True)
        self._learner = MatrixEG(dictionary, dimension, rank_bound, self._limit(minimum=1), log_trace)

    def _solve(self, points: Points, targets: Array, loss: losses.Loss) -> None:
        if self.max_dictionary is not None:
            raise InputError('max_dictionary is for solver="online". Leave it out.')
        kernel = self._resolved_kernel()
        self._learner = offline.solve(
            kernel,
            points,
            targets,
            loss,
            alpha=check_number(self.alpha, "alpha", minimum=0),
            dimension=self._dimensions(kernel)[0],
            tol=check_positive(self.tol, "tol"),
            max_iter=check_integer(self.max_iter, "max_iter", minimum=1),
        )
        if not self._learner.converged:
            warn(
                f"The batch solver stopped after {self.n_iter_} iterations with the objective {self.objective_:.6g}, "
                f"which may be up to {self.dual_gap_:.2g} above the least. Raise max_iter or tol.",
                ConvergenceWarning,
            )

    def _warn_of_range(self, points: Points, targets: Array) -> None:
        if callable(self.loss) or len(targets) < _FEWEST_TO_JUDGE:
            return
        learner = self._learner
        ceiling = learner.dictionary.kernel.diagonal(points) if learner.is_normalised else np.inf
        outside = np.count_nonzero((targets < 0) | (targets > ceiling))
        if outside > len(targets) / 3:
            reach = "from 0 to k(x, x)" if learner.is_normalised else "from 0 up"
            warn(
                f"{outside} of the {len(targets)} targets are out of the model's reach: x' W x runs {reach}. "
                "Shift and scale y into that range."
            )

    def predict(self, X: Any, *, diagonal: Any = None) -> Array:
        """``x' W x`` for each row.

        A precomputed kernel needs each row's ``k(x, x)`` as `diagonal`, unless it was constant in training. Without it,
        each point is replaced by its projection on the span of the training points, with a warning.
        """
        learner, points = self._fitted, self._query_points(X, diagonal)
        is_projected = learner.dictionary.kernel.is_precomputed and points.diagonal is None
        if is_projected and learner.c > 0 and learner.rank < learner.dimension:
            warn(
                "Precomputed rows do not hold k(x, x), and the training points showed no constant one. Predictions "
                "are too low for points outside the span of those. Pass it: predict(X, diagonal=...)."
            )
        return np.asarray(learner.predict(points))

    def _of_solver(self, name: str, solver: str) -> float:
        if not hasattr(self._fitted, name):
            raise AttributeError(f'This attribute exists only after a fit with solver="{solver}".')
        return float(getattr(self._learner, name))

    @property
    def coef_(self) -> Array:
        return np.asarray(self._fitted.weights().coefficients())

    @property
    def identity_coef_(self) -> float:
        return float(self._fitted.c)

    @property
    def feature_dim_(self) -> float:
        dimension = self._fitted.dimension
        return int(dimension) if math.isfinite(dimension) else math.inf

    @property
    def n_samples_seen_(self) -> int:
        return int(self._fitted.n_seen)

    @property
    def n_iter_(self) -> int:
        return int(getattr(self._fitted, "n_iter", self._fitted.n_seen))

    @property
    def cumulative_loss_(self) -> float:
        return self._of_solver("total_loss", "online")

    @property
    def eta_(self) -> float:
        return self._of_solver("eta", "online")

    @property
    def objective_(self) -> float:
        return self._of_solver("objective", "batch")

    @property
    def dual_gap_(self) -> float:
        return self._of_solver("gap", "batch")

    @classmethod
    def _from_state(cls, state: dict[str, Any], *, kernel: Any = None, loss: Any = None, items: Any = None) -> Self:
        model, dictionary = cls._restored(state, items, kernel=kernel, loss=loss)
        learner = offline.Solution if model.solver == "batch" else MatrixEG
        model._learner = learner.from_state(dictionary, state["learner"])
        return model


def _targets(y: Any, n: int) -> Array:
    if y is None:
        raise InputError("MatrixEGRegressor requires y to be passed, but the target y is None.")
    targets = as_real(y, "y")
    if targets.ndim != 1:
        try:
            targets = np.asarray(column_or_1d(targets, warn=True))
        except ValueError as error:
            raise InputError(str(error)) from error
    if len(targets) != n:
        raise InputError(f"X has {n} rows and y has {len(targets)} values. Give one target for each row.")
    if (bad := ~(np.abs(targets) <= _LARGEST_TARGET)).any():
        i = int(np.argmax(bad))
        value = "NaN" if np.isnan(targets[i]) else targets[i]
        raise InputError(f"y is {value} in row {i}. Targets must be finite and at most {_LARGEST_TARGET:g} in size.")
    return targets
