"""Regression on x' W x by the matrix exponentiated gradient update, or by solving its offline problem."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_real, check_choice, check_integer, check_number, check_positive
from gramsmith._kernels.functions import Points, UserKernel
from gramsmith._learn.online import offline
from gramsmith._learn.online.losses import Loss, UserLoss
from gramsmith._learn.online.matrix_eg import MatrixEG
from gramsmith._learn.online.offline import BatchFit
from gramsmith._types import Array, MatrixLike
from gramsmith.estimators._base import as_input_error
from gramsmith.estimators._streaming import Stream, StreamingEstimator, learnt, stored_stream

_LARGEST_TARGET = 1e100  # its squared error is still finite


def _is_online(model: "MatrixEGRegressor") -> bool:
    if model.solver == "batch":
        raise AttributeError('partial_fit needs solver="online".')
    return True


@stored_stream(given=("kernel", "loss", "items"))
class MatrixEGRegressor(RegressorMixin, StreamingEstimator[MatrixEG | BatchFit]):  # type: ignore[misc]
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

    _kind, _learners, _adjustable = "matrix_eg", (BatchFit, MatrixEG), ("eta",)

    identity_coef_ = learnt("c", float)
    feature_dim_ = learnt("dimension", lambda N: int(N) if math.isfinite(N) else math.inf)
    cumulative_loss_ = learnt("total_loss", float, "online")
    objective_ = learnt("objective", float, "batch")
    dual_gap_ = learnt("gap", float, "batch")

    def __init__(
        self,
        *,
        kernel: str | UserKernel = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        batch: bool = False,
        feature_dim: float | None = None,
        loss: str | UserLoss = "squared",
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's trial targets are half negative, and x' W x never is
        return tags

    def fit(self, X: Stream, y: ArrayLike) -> Self:
        """Forget everything, then learn the rows of X in their order, or all at once with ``solver="batch"``."""
        return self._learn(X, y, restart=True)

    @available_if(_is_online)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Stream, y: ArrayLike) -> Self:
        """Learn the rows of X in their order. How a stream is cut into batches makes no difference."""
        return self._learn(X, y, restart=not self.__sklearn_is_fitted__())

    def _learn(self, X: Stream, y: ArrayLike, *, restart: bool) -> Self:
        check_choice(self.solver, "solver", ("online", "batch"))
        loss, eta = Loss(self.loss), self._rate()
        with self._updating(X, restart=restart) as points:
            targets = _targets(y, len(points))
            if restart:
                self._learner = self._begin(points, targets, loss)
            if isinstance(learner := self._learner, MatrixEG):
                learner.learn(points, targets, loss, eta)
            loss.warn_of_range(targets, learner.dictionary.kernel, points, is_normalised=learner.is_normalised)
        return self

    def _begin(self, points: Points, targets: Array, loss: Loss) -> MatrixEG | BatchFit:
        """The online learner before its first point, or the batch solver's answer."""
        kernel = self._kernel_function()
        dimension, rank_bound = kernel.dimensions(getattr(self, "n_features_in_", 0), self.feature_dim)
        if self.solver == "online" and self.alpha != 0:
            warn(f'alpha={self.alpha!r} has no effect unless solver="batch". Online, a smaller eta regularises more.')
        if self.solver == "online":
            return MatrixEG.start(kernel, dimension, rank_bound, self._limit(minimum=1))
        if self.max_dictionary is not None:
            raise InputError('max_dictionary is for solver="online". Leave it out.')
        alpha, tol = check_number(self.alpha, "alpha", minimum=0), check_positive(self.tol, "tol")
        max_iter = check_integer(self.max_iter, "max_iter", minimum=1)
        return offline.solve(kernel, points, targets, loss, dimension, alpha, tol, max_iter)

    def predict(self, X: Stream, *, diagonal: MatrixLike | None = None) -> Array:
        """``x' W x`` for each row.

        A precomputed kernel needs each row's ``k(x, x)`` as `diagonal`, unless it was constant in training. Without it,
        each point is replaced by its projection on the span of the training points, with a warning.
        """
        return self._fitted.predict(self._query_points(X, diagonal))

    @property
    def coef_(self) -> Array:
        return self._fitted.weights().coefficients()

    @property
    def n_iter_(self) -> int:
        return int(getattr(self._fitted, "n_iter", self._fitted.n_seen))


def _targets(y: ArrayLike | None, n: int) -> Array:
    if y is None:
        raise InputError("MatrixEGRegressor requires y to be passed, but the target y is None.")
    targets = as_real(y, "y")
    if targets.ndim != 1:
        with as_input_error():
            targets = column_or_1d(targets, warn=True)
    if len(targets) != n:
        raise InputError(f"X has {n} rows and y has {len(targets)} values. Give one target for each row.")
    if (bad := ~(np.abs(targets) <= _LARGEST_TARGET)).any():
        i = int(np.argmax(bad))
        value = "NaN" if np.isnan(targets[i]) else targets[i]
        raise InputError(f"y is {value} in row {i}. Targets must be finite and at most {_LARGEST_TARGET:g} in size.")
    return targets
