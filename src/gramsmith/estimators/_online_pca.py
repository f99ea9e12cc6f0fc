"""Kernel PCA on a stream."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from gramsmith._errors import InputError
from gramsmith._inputs import check_flag, check_integer, check_number
from gramsmith._kernels.functions import Points, UserKernel
from gramsmith._learn.online.dictionary import NOTHING, Dictionary
from gramsmith._learn.online.pca import CappedPCA, Projection
from gramsmith._types import Array, MatrixLike, RandomState
from gramsmith.estimators._streaming import BOOKMARK, Stream, StreamingEstimator, learnt, stored_stream

ADJUSTABLE = ("eta", "share")


@stored_stream(given=("kernel", "items"), bookmark=BOOKMARK)
class OnlineKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StreamingEstimator[CappedPCA]):  # type: ignore[misc]
    """Kernel PCA that learns a point at a time and follows drift, by the capped matrix exponentiated gradient update.

    The model is a distribution over subspaces of `n_components` dimensions in the kernel's feature space. A point's
    loss is its squared distance from the subspace. With ``share=0``, a fixed `eta`, ``k(x, x) <= 1``, no centring and
    no dictionary limit, the expected total loss on any stream is at most ``(eta L + n_components) / (1 - exp(-eta))``,
    where L is the loss of the best fixed subspace. `transform` and `residuals` use the likeliest directions.

    Parameters
    ----------
    n_components : int
    kernel : "rbf", "laplacian", "linear", "poly", "cosine", "precomputed" or callable
        A callable takes two items of any kind and returns a number. With "precomputed", the rows given to
        `partial_fit` have a column for each point learnt so far and then one for each row of the batch.
    gamma, degree, coef0
        As in scikit-learn; ``gamma=None`` is ``1 / n_features``.
    batch : bool
        The callable takes two equally long sequences and returns one value a pair.
    eta : float or "auto"
        The learning rate. "auto" is free of the kernel's units and rises while the losses are above their usual level.
        With ``share=0`` it depends on the usual ``k(x, x)`` alone, so it is fixed for a normalised kernel.
    share : float in [0, 1)
        The fixed share: the chance, at each step, that a direction is given up. 0 never forgets.
    center : bool
        Subtract a running mean in feature space, which forgets at the rate `share`.
    max_dictionary : int, optional
        Keep at most this many points, which bounds memory and time per point. By default all are kept.

    Attributes
    ----------
    cumulative_loss_ : float
        The expected total loss, each point scored before it was learnt.
    cumulative_residual_ : float
        The same for the leading directions: the sum of the residuals that `score_and_learn` returns.
    components_ : array of shape (n_components, len(dictionary_))
        Each direction as a combination of the dictionary's points. Directions not found yet are zero.
    probabilities_ : array
        The chance that `sample_subspace` includes each direction that the model holds, in descending order.
    dictionary_, dictionary_indices_, n_samples_seen_, eta_
        The points kept, their positions in the stream, the stream's length and the latest learning rate.

    Raises
    ------
    InputError
        If a row has NaN or the wrong width, or shows the kernel to be indefinite. The model is then left as it was.

    Examples
    --------
    >>> angles = np.linspace(0, 60, 300)
    >>> circle = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> model = OnlineKernelPCA(n_components=5, max_dictionary=50).partial_fit(circle)
    >>> model.transform(circle).shape
    (300, 5)
    >>> model.residuals([[0.0, 1.0], [3.0, 3.0]]).round(1)
    array([0., 1.])
    """

    _kind, _learners, _adjustable = "online_pca", (CappedPCA,), ADJUSTABLE

    cumulative_loss_ = learnt("expected_loss", float)
    cumulative_residual_ = learnt("top_loss", float)
    probabilities_ = learnt("probabilities", np.asarray)
    _n_features_out = learnt("n_components", int)

    def __init__(
        self,
        n_components: int = 5,
        *,
        kernel: str | UserKernel = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        batch: bool = False,
        eta: float | str = "auto",
        share: float = 1e-3,
        center: bool = False,
        max_dictionary: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.batch = batch
        self.eta = eta
        self.share = share
        self.center = center
        self.max_dictionary = max_dictionary

    def fit(self, X: Stream, y: object = None) -> Self:
        """Forget everything, then learn the rows of X in their order."""
        self._learn(X, restart=True)
        return self

    def partial_fit(self, X: Stream, y: object = None) -> Self:
        """Learn the rows of X in their order. How a stream is cut into batches makes no difference."""
        self.score_and_learn(X)
        return self

    def score_and_learn(self, X: Stream) -> tuple[Array, Array]:
        """`partial_fit`, returning each row's scores and residual under the model from just before that row."""
        return self._learn(X, restart=not self.__sklearn_is_fitted__())

    def _learn(self, X: Stream, *, restart: bool) -> tuple[Array, Array]:
        eta, share = self._rate(), check_number(self.share, "share", minimum=0)
        if share >= 1:
            raise InputError(f"share must be below 1, not {self.share!r}: it is the part forgotten at each point.")
        with self._updating(X, restart=restart) as points:
            if restart:
                k = check_integer(self.n_components, "n_components", minimum=1)
                limit = self._limit(minimum=k + k // 4 + 1)  # room for k directions just after points are dropped
                dictionary = Dictionary(self._kernel_function(), packed_gram=None if limit is None else NOTHING)
                self._learner = CappedPCA(dictionary, k, check_flag(self.center, "center"), limit)
            return self._learner.learn(points, eta, share)

    def transform(self, X: Stream) -> Array:
        """Each row's coordinates along the leading directions, of shape (len(X), n_components)."""
        return self._fitted.projection().scores(self._query_points(X))

    def residuals(self, X: Stream, *, diagonal: MatrixLike | None = None) -> Array:
        """Each row's squared distance in feature space from the leading directions: an anomaly score.

        A precomputed kernel needs each row's ``k(x, x)`` as `diagonal`, unless it was constant in training.
        """
        return self._fitted.projection().residuals(self._query_points(X, diagonal))

    def score(self, X: Stream, y: object = None) -> float:
        """Minus the mean residual. It compares settings for one kernel; different kernels have different scales."""
        return -float(self.residuals(X).mean())

    def sample_subspace(self, *, random_state: RandomState = None) -> "Subspace":
        """Draw a subspace as the loss bound assumes: a point's mean residual over the draws is its expected loss.

        The result has `transform`, `residuals` and `components_`, and does not change as the model goes on learning.
        Early in a stream it may have fewer than `n_components` directions; the other scores are zero.
        """
        # A seed means scikit-learn's generator here, and `as_generator` would draw another subspace from it.
        generator = random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
        return Subspace(copy.copy(self)._query_points, self._fitted.sampled_projection(generator.random()))

    @property
    def components_(self) -> Array:
        return self._fitted.projection().basis.T


class Subspace:
    """One draw of `OnlineKernelPCA.sample_subspace`. Its methods take what the model's take."""

    def __init__(self, as_points: Callable[[Stream, MatrixLike | None], Points], projection: Projection) -> None:
        self._as_points, self._projection = as_points, projection

    @property
    def components_(self) -> Array:
        """Each direction as a combination of the points that were in the model's dictionary at the draw."""
        return self._projection.basis.T.copy()

    def transform(self, X: Stream) -> Array:
        """Each row's coordinates in the subspace."""
        return self._projection.scores(self._as_points(X, None))

    def residuals(self, X: Stream, *, diagonal: MatrixLike | None = None) -> Array:
        """Each row's squared distance from the subspace."""
        return self._projection.residuals(self._as_points(X, diagonal))
