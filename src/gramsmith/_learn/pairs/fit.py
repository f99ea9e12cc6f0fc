"""From the user's kernels and labelled pairs to a fitted model."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._inputs import as_real, check_choice, check_flag, check_integer, check_number, check_positive, list_names
from gramsmith._inputs.symmetry import RULES
from gramsmith._learn.pairs import solvers
from gramsmith._learn.pairs.kernels import as_kernel
from gramsmith._learn.pairs.losses import LogisticLoss, Loss
from gramsmith._learn.pairs.model import PairFit, model_of
from gramsmith._learn.pairs.objects import KnownObjects, Pairs, split_columns
from gramsmith._learn.pairs.problem import Minimiser, Observations, Penalty, Problem, Stopping
from gramsmith._learn.pairs.splits import SETTINGS
from gramsmith._learn.pairs.tuning import HeldOutLoss, tune
from gramsmith._numerics.linalg import inner, norm
from gramsmith._numerics.seeds import as_generator
from gramsmith._progress import Report
from gramsmith._types import Array, RandomState

PENALTIES = ("auto", "frobenius", "trace", "elastic")
# Either default leaves scores right to about five digits: with a Frobenius term the gap is quadratic in the error, as
# the promised decrease always is, and for the trace norm alone it is linear.
_QUADRATIC_TOLERANCE, _LINEAR_TOLERANCE = 1e-11, 1e-6


@dataclass(frozen=True)
class Options:
    """Which loss to use, and the estimators' parameters, checked."""

    logistic: bool
    row_kernel: object
    col_kernel: object
    symmetrize: str | None
    normalize: bool
    penalty: str
    alpha: float | str
    l1_ratio: float
    rank: int | None
    setting: str
    fit_intercept: bool
    tol: float | None
    max_iter: int
    random_state: RandomState

    def __post_init__(self) -> None:
        check_choice(self.penalty, "penalty", PENALTIES)
        check_choice(self.setting, "setting", SETTINGS)
        check_choice(self.symmetrize, "symmetrize", RULES)
        check_flag(self.normalize, "normalize")
        check_flag(self.fit_intercept, "fit_intercept")
        if not (isinstance(self.alpha, str) and self.alpha == "auto"):
            check_positive(self.alpha, 'alpha, unless it is "auto",')
        if check_number(self.l1_ratio, "l1_ratio", minimum=0) > 1:
            raise InputError(f"l1_ratio is the trace norm's share of the penalty, from 0 to 1, not {self.l1_ratio!r}.")
        if self.rank is not None:
            check_integer(self.rank, "rank", minimum=1)
        if self.tol is not None:
            check_positive(self.tol, "tol")
        check_integer(self.max_iter, "max_iter", minimum=1)
        as_generator(self.random_state)


def fit_pairs(pairs: Pairs, labels: Array, given_weights: ArrayLike, options: Options, report: Report) -> PairFit:
    """Fit to real `labels`, or with the logistic loss to zeros and ones."""
    report("Checking the kernels", 0, None, "")
    x = as_kernel(options.row_kernel, "row_kernel", options.symmetrize, options.normalize)
    y = as_kernel(options.col_kernel, "col_kernel", options.symmetrize, options.normalize)
    rows = KnownObjects("row_kernel", len(x), x.labels, x.lengths)
    columns = KnownObjects("col_kernel", len(y), y.labels, y.lengths)
    row_ids, col_ids = split_columns(pairs)
    i, j = rows.locate(row_ids, columns), columns.locate(col_ids, rows)
    weights = _check_labels(labels, given_weights, row_ids, col_ids)
    i, j, labels, weights = (values[weights > 0] for values in (i, j, labels, weights))

    # The solvers work with kernels, weights and labels of unit size.
    weight_scale, logistic = float(weights.mean()), options.logistic
    weights = weights / weight_scale
    centre = float(np.average(labels, weights=weights)) if options.fit_intercept and not logistic else 0.0
    label_scale = 1.0 if logistic else norm(labels - centre) / len(labels) ** 0.5 or 1.0
    loss = (LogisticLoss if logistic else Loss)((labels - centre) / label_scale, weights, options.fit_intercept)
    observed, scatter = _merge_repeats(i, j, loss, len(y))
    if not observed.loss.has_minimum:
        raise InputError("All pairs of positive weight are in one class. A classifier needs examples of both.")
    frobenius, trace = 1 / weight_scale / x.scale / y.scale, 1 / weight_scale / label_scale / (x.scale * y.scale) ** 0.5
    ratios = {"frobenius": 0.0, "trace": 1.0, "elastic": options.l1_ratio}
    names = ("frobenius", "trace") if options.penalty == "auto" else (options.penalty,)
    units = {name: Penalty((1 - ratios[name]) * frobenius, ratios[name] * trace, options.rank) for name in names}

    report("Decomposing the kernels", 0, None, "")
    problem = Problem(x, y, observed)
    name, alpha = options.penalty, None if isinstance(options.alpha, str) else float(options.alpha)
    tried: list[HeldOutLoss] = []
    if alpha is None or name == "auto":
        best, tried = tune(problem, units, alpha, options.setting, as_generator(options.random_state), report)
        name, alpha = best.name, best.alpha
    penalty = units[name].times(alpha)
    gap = options.tol or (_QUADRATIC_TOLERANCE if penalty.frobenius else _LINEAR_TOLERANCE)
    stop = Stopping(gap, options.tol or _QUADRATIC_TOLERANCE, options.max_iter, report=report)
    minimiser = solvers.solve(problem, penalty, stop)
    if not minimiser.converged:
        warn(_describe_failure(minimiser, stop), ConvergenceWarning)

    loss_scale = weight_scale * label_scale * label_scale
    held_out_scale = 1.0 if logistic else 2 * label_scale * label_scale
    return PairFit(
        model=model_of(problem, minimiser, label_scale),
        intercept=centre + label_scale * minimiser.intercept,
        rows=rows,
        columns=columns,
        labelled=sparse.csr_array((np.ones(len(observed), bool), (observed.rows, observed.columns)), (len(x), len(y))),
        penalty=name,
        alpha=alpha,
        objective=(minimiser.objective + scatter) * loss_scale,
        gap=minimiser.gap * loss_scale,
        n_iter=minimiser.n_iter,
        converged=bool(minimiser.converged),
        tried=[replace(one, loss=one.loss * held_out_scale) for one in tried],
    )


def _check_labels(labels: Array, sample_weight: ArrayLike, row_ids: Array, col_ids: Array) -> Array:
    """The weights, once they and the labels are known to be usable."""
    if not (n := len(row_ids)):
        raise InputError("pairs is empty. A model needs at least one labelled pair.")
    weights = as_real(sample_weight, "sample_weight")
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    for values, name in ((labels, "y"), (weights, "sample_weight")):
        if values.shape != row_ids.shape:
            raise InputError(f"{name} has shape {values.shape}, and there are {n} pairs. Give one value each.")
    for values, bad, name, remedy in (
        (weights, ~(np.isfinite(weights) & (weights >= 0)), "weight", "Weights must be finite, not negative."),
        (labels, ~np.isfinite(labels) & (weights > 0), "label", "Leave out the pairs that have no finite label."),
    ):
        if bad.any():
            k = int(np.argmax(bad))
            raise InputError(f"The {name} of pair ({list_names([row_ids[k], col_ids[k]])}) is {values[k]}. {remedy}")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one pair a positive weight.")
    return weights


def _merge_repeats(rows: Array, columns: Array, loss: Loss, n_columns: int) -> tuple[Observations, float]:
    """Each distinct pair once, with its mean label and total weight; and the constant that the loss loses by that."""
    codes, cell_of = np.unique(rows.astype(np.int64) * n_columns + columns, return_inverse=True)
    weights = np.bincount(cell_of, loss.weights)
    means = np.bincount(cell_of, loss.weights * loss.y) / weights
    scatter = inner(loss.weights, (loss.y - means[cell_of]) ** 2) / 2 if loss.is_quadratic else 0.0
    return Observations(codes // n_columns, codes % n_columns, type(loss)(means, weights, loss.fit_intercept)), scatter


def _describe_failure(minimiser: Minimiser, stop: Stopping) -> str:
    state = "before the objective had settled"
    if not np.isnan(minimiser.gap):
        state = f"with a relative duality gap of {minimiser.gap / minimiser.objective:.1e}, above tol={stop.gap:g}"
    is_stalled = minimiser.n_iter < stop.max_iter
    remedy = "Round-off prevents more: raise tol." if is_stalled else "Raise max_iter, tol or alpha."
    return f"The fit stopped after {minimiser.n_iter} iterations {state}. {remedy}"
