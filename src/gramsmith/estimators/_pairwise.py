"""Regression and classification of pairs, from a kernel for each side."""

from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramsmith._errors import InputError
from gramsmith._inputs import as_real, check_integer, is_frame, list_names
from gramsmith._inputs.tables import as_pandas
from gramsmith._learn.pairs.fit import fit_pairs
from gramsmith._learn.pairs.model import PairFit, SparseModel
from gramsmith._learn.pairs.objects import Pairs, split_columns
from gramsmith._learn.pairs.options import Options
from gramsmith._learn.pairs.penalties import SpectralPenalty, Trial
from gramsmith._progress import Report, reporter
from gramsmith._schema import Key, stored
from gramsmith._types import Array, DataFrame, MatrixLike, RandomState, Series, Sparse
from gramsmith.estimators._base import StoredEstimator

New = MatrixLike | None  # new objects' similarities to the known ones
_FIT = Key("_details", holds=(PairFit,))


class _PairwiseModel(StoredEstimator):
    _is_logistic: ClassVar[bool]

    def __init__(
        self,
        *,
        row_kernel: MatrixLike | None = None,
        col_kernel: MatrixLike | None = None,
        penalty: str | SpectralPenalty = "auto",
        alpha: float | str = "auto",
        setting: str = "known",
        l1_ratio: float = 0.5,
        rank: int | None = None,
        fit_intercept: bool = True,
        symmetrize: str | None = None,
        normalize: bool = False,
        tol: float | None = None,
        max_iter: int = 10_000,
        random_state: RandomState = 0,
        progress: bool | Report = False,
        symmetry: str | None = None,
        biases: bool = False,
        bias_alpha: float | tuple[float, float] | str = "auto",
        col_alpha: float | None = None,
    ) -> None:
        self.row_kernel = row_kernel
        self.col_kernel = col_kernel
        self.penalty = penalty
        self.alpha = alpha
        self.setting = setting
        self.l1_ratio = l1_ratio
        self.rank = rank
        self.fit_intercept = fit_intercept
        self.symmetrize = symmetrize
        self.normalize = normalize
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.progress = progress
        self.symmetry = symmetry
        self.biases = biases
        self.bias_alpha = bias_alpha
        self.col_alpha = col_alpha

    def _fit_labels(self, pairs: Pairs, labels: Array, sample_weight: ArrayLike | None) -> Self:
        parameters = self.get_params(deep=False)
        with reporter(parameters.pop("progress")) as report:
            options = Options(logistic=self._is_logistic, **parameters)
            fit = fit_pairs(pairs, labels, 1.0 if sample_weight is None else sample_weight, options, report)
        self._adopt(fit).penalty_ = options.own or fit.penalty
        return self

    def _adopt(self, fit: PairFit) -> Self:
        self._details = fit
        self.penalty_: str | SpectralPenalty = fit.penalty
        self.alpha_, self.col_alpha_, self.bias_alpha_ = fit.alpha, fit.col_alpha, fit.bias_alpha
        self.intercept_ = fit.intercept
        self.objective_, self.dual_gap_, self.n_iter_ = fit.objective, fit.gap, fit.n_iter
        self.n_features_in_ = 2
        return self

    @property
    def _parameters(self) -> dict[str, object]:
        """The file predicts without the kernels and the user's own penalty, so it does not hold them."""
        penalty = self.penalty if isinstance(self.penalty, str) else None
        return super()._parameters | {"row_kernel": None, "col_kernel": None, "progress": False, "penalty": penalty}

    @classmethod
    def _restore(cls, _parameters: dict[str, object], **fitted: Any) -> Self:
        return super()._restore(_parameters, **fitted)._adopt(fitted["_details"])

    @property
    def coef_factors_(self) -> tuple[Array | DataFrame | Sparse, Array, Array | DataFrame | Sparse]:
        """``U, s, V`` with ``C = U diag(s) V'``, where the scores are ``row_kernel @ C @ col_kernel + intercept_``."""
        check_is_fitted(self)
        return self._details.coefficient_factors()

    @property
    def rank_(self) -> int | None:
        """The rank of W, or None if it has no thin factors."""
        check_is_fitted(self)
        return None if isinstance(model := self._details.model, SparseModel) else len(model.decomposed.s)

    @property
    def row_biases_(self) -> Array | Series:
        """The bias of each object of `row_kernel`: zero without `biases`, and for an object without labels."""
        check_is_fitted(self)
        return self._details.biases_of(0)

    @property
    def col_biases_(self) -> Array | Series:
        """The same for the column objects."""
        check_is_fitted(self)
        return self._details.biases_of(1)

    @property
    def cv_results_(self) -> DataFrame:
        """Each penalty and strength that was tried, with its held-out `loss`."""
        check_is_fitted(self)
        return _table_of(self._details.tried)

    def _scores(self, pairs: Pairs, *new: New) -> Array:
        check_is_fitted(self)
        return self._details.scores(split_columns(pairs), new)

    def top_partners(
        self,
        *,
        row: Hashable | None = None,
        col: Hashable | None = None,
        n: int = 10,
        exclude_labelled: bool = True,
        row_kernel: New = None,
        col_kernel: New = None,
    ) -> Series:
        """The `n` best partners of one object, as a Series of predictions (or probabilities) that descends.

        Name the object as `row` or as `col`. Partners that it was trained with are left out, unless `exclude_labelled`
        is false; under a `symmetry`, so is the object itself. A kernel of new objects, as in `predict`, supplies the
        object on its side and the candidates on the other.
        """
        check_is_fitted(self)
        if (row is None) == (col is None):
            raise InputError("Name one object: row=... for its best column objects, or col=... for its best rows.")
        n, (name, side) = check_integer(n, "n", minimum=1), (row, 0) if col is None else (col, 1)
        scores = self._details.ranked_partners(name, side, (row_kernel, col_kernel), exclude_labelled=exclude_labelled)
        return expit(scores.iloc[:n]) if self._is_logistic else scores.iloc[:n]


@stored(parameters="_parameters", fit=_FIT)
class PairwiseRegressor(RegressorMixin, _PairwiseModel):  # type: ignore[misc]
    """Predict a number for a pair of objects, as ``x' W y + intercept``, through a kernel for each side.

    With the intercept at the weighted mean label, W minimises ``sum(weight * error**2) / 2 + alpha * penalty(W)``.

    Parameters
    ----------
    row_kernel, col_kernel : square array or table, or a result of `complete`, `approximate_kernel` or `nearest_psd`
        They may hold objects that no training pair mentions. An indefinite one is replaced by the nearest positive
        semidefinite matrix, with a `DataWarning` that says how much changed.
    penalty : "auto", "frobenius", "two_step", "trace", "elastic" or an object
        Half the squared Frobenius norm (Kronecker ridge regression); a ridge regression over the rows, with `alpha`,
        and one over the columns, with `col_alpha`; the trace norm, which favours low rank; or `l1_ratio` times the
        trace norm plus ``1 - l1_ratio`` times the Frobenius term. "auto" tries the first three. An object is your own
        function of W's singular values: it has ``value(s)``, and ``prox(s, step)``, the non-negative t that minimises
        ``step * value(t) + |t - s|**2 / 2``.
    alpha : float or "auto"
        The penalty's strength. "auto" takes the one with the least loss on held-out training pairs.
    setting : "known", "new_row", "new_col" or "both_new"
        Which objects of the pairs to predict will have no training label. Only "auto" choices depend on it.
    l1_ratio : float
        The trace norm's share of the elastic penalty.
    rank : int, optional
        A limit on the rank of W. Where it binds, the problem is not convex and the fit is a stationary point.
    fit_intercept : bool
    symmetrize : "mean", "upper", "lower" or "max", optional
        What to do with an asymmetric kernel, which is otherwise an error.
    normalize : bool
        Scale each kernel to a unit diagonal first, as raw alignment scores need.
    tol : float, optional
        The duality gap to stop at, relative to the objective: by default 1e-6 for the trace norm, otherwise 1e-11.
        Your own penalty has no gap, and stops at a relative subgradient of 1e-6.
    max_iter : int
    random_state : int, Generator or None
        Draws the folds of the "auto" choices.
    progress : bool or callable
    symmetry : "symmetric" or "antisymmetric", optional
        For pairs from the one set of `row_kernel`: (b, a) scores exactly as (a, b) does, or exactly minus that.
    biases : bool
        Add a term for each row object and each column object. It is zero for an object without labels.
    bias_alpha : float, pair of floats or "auto"
        Half the squared biases, times this, join the objective. A pair is for the rows and the columns.
    col_alpha : float, optional
        The second ridge of "two_step". By default it equals a given `alpha`, and is tuned beside an "auto" one.

    Attributes
    ----------
    penalty_, alpha_, col_alpha_, bias_alpha_ : what was used; the last two are None where they do not apply
    cv_results_ : DataFrame of each penalty and alpha tried, with its held-out mean squared error as `loss`
    intercept_, coef_factors_, rank_, row_biases_, col_biases_ : the model
    objective_, dual_gap_, n_iter_ : no W is better than ``objective_ - dual_gap_``; NaN if `rank` binds, and
        for your own penalty

    Raises
    ------
    InputError
        If a kernel is asymmetric or has unknown entries, a pair names an unknown object, or a label is not finite.

    Examples
    --------
    >>> drugs = pd.DataFrame([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]], index=list("abc"), columns=list("abc"))
    >>> model = PairwiseRegressor(row_kernel=drugs, col_kernel=np.eye(2), penalty="frobenius", alpha=0.25)
    >>> model = model.fit([("a", 0), ("a", 1), ("c", 0), ("c", 1)], [8.0, 4.0, 4.0, 4.0])
    >>> model.predict([("b", 0), ("b", 1)]).round(2)
    array([7.16, 4.28])
    """

    _kind, _is_logistic = "pairwise_regressor", False

    def fit(self, X: Pairs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from pairs `X` of shape (m, 2): labels for a labelled kernel, otherwise positions. Pairs may repeat."""
        return self._fit_labels(X, as_real(_one_column(y), "y"), sample_weight)

    def predict(self, X: Pairs, *, row_kernel: New = None, col_kernel: New = None) -> Array:
        """A prediction for each pair in `X`.

        For objects that the kernels lacked at fit time, pass their similarities to the objects that were there, of
        shape (new, known). Pairs name the rows of an array by position. They name those of a table by label, and
        may then name known objects too. Under a `symmetry`, one labelled table serves both sides.
        """
        return self._scores(X, row_kernel, col_kernel)


@stored(parameters="_parameters", fit=_FIT, classes="classes_")
class PairwiseClassifier(ClassifierMixin, _PairwiseModel):  # type: ignore[misc]
    """Predict which of two classes a pair of objects is in, with log-odds ``x' W y + intercept``.

    W and the intercept minimise ``sum(weight * logistic loss) + alpha * penalty(W)``. Parameters, attributes and errors
    are those of `PairwiseRegressor`; `cv_results_` holds the mean logistic loss, and `classes_` the two classes.

    Examples
    --------
    >>> drugs = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
    >>> model = PairwiseClassifier(row_kernel=drugs, col_kernel=np.eye(2), penalty="trace", alpha=0.1)
    >>> model = model.fit([(0, 0), (0, 1), (2, 0), (2, 1)], ["binds", "inert", "inert", "binds"])
    >>> model.predict_proba([(1, 0)]).round(2)
    array([[0.93, 0.07]])
    """

    _kind, _is_logistic = "pairwise_classifier", True

    def fit(self, X: Pairs, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from pairs `X` of shape (m, 2), and their two classes `y`."""
        y = np.asarray(given := _one_column(y))
        if (missing := pd.isna(y) | (np.ma.isMaskedArray(given) and given.mask)).any():
            raise InputError(f"y has no class at position {np.argmax(missing)}. Leave out the pairs that have none.")
        codes, classes = pd.factorize(y.ravel(), sort=True)
        if self.symmetry == "antisymmetric" and len(classes) == 1 and classes[0] in (0, 1):  # a list of winners first
            codes, classes = codes + int(classes[0]), np.array([0, 1], classes.dtype)
        if len(classes) != 2:
            raise InputError(
                f"y must hold two classes, and it holds {len(classes)}: {list_names(classes)}. "
                "Give examples of exactly two, or use PairwiseRegressor for numbers."
            )
        self._fit_labels(X, codes.reshape(y.shape).astype(float), sample_weight)
        self.classes_: Array = classes
        return self

    def decision_function(self, X: Pairs, *, row_kernel: New = None, col_kernel: New = None) -> Array:
        """The log-odds of ``classes_[1]``. New objects' kernels are as in `PairwiseRegressor.predict`."""
        return self._scores(X, row_kernel, col_kernel)

    def predict_proba(self, X: Pairs, *, row_kernel: New = None, col_kernel: New = None) -> Array:
        """The probabilities of `classes_`, of shape (m, 2)."""
        scores = self._scores(X, row_kernel, col_kernel)
        return np.column_stack([expit(-scores), expit(scores)])

    def predict(self, X: Pairs, *, row_kernel: New = None, col_kernel: New = None) -> Array:
        """The more probable class of each pair."""
        is_second = self._scores(X, row_kernel, col_kernel) > 0
        return self.classes_.take(is_second.astype(int))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _table_of(tried: list[Trial]) -> DataFrame:
    rows = [(one.name, one.alpha, one.loss, one.col_alpha, *(one.bias_alpha or (None, None))) for one in tried]
    table = pd.DataFrame(rows, columns=["penalty", "alpha", "loss", "col_alpha", "row_bias_alpha", "col_bias_alpha"])
    return table.drop(columns=[name for name in table.columns[3:] if table[name].isna().all()])


def _one_column(labels: ArrayLike) -> Array | Series:
    """Labels that came as a table of one column, as a vector."""
    y = as_pandas(labels)
    if is_frame(y) and y.shape[1] == 1:
        return y.iloc[:, 0]
    return y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
