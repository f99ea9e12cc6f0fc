"""From the user's kernels and labelled pairs to a fitted model."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith import _inputs
from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._learn.pairs import solvers
from gramsmith._learn.pairs.kernels import Kernel
from gramsmith._learn.pairs.losses import LogisticLoss, Loss
from gramsmith._learn.pairs.model import Model, model_from_state, model_of
from gramsmith._learn.pairs.objects import Objects, split_columns
from gramsmith._learn.pairs.problem import Observations, Penalty, Problem, Solution, Stopping
from gramsmith._learn.pairs.splits import SETTINGS, as_generator
from gramsmith._learn.pairs.tuning import Trial, tune
from gramsmith._numerics.linalg import inner, norm
from gramsmith._progress import Report
from gramsmith._types import Array

PENALTIES = ("auto", "frobenius", "trace", "elastic")
# Either default leaves scores right to about five digits: with a Frobenius term the gap is quadratic in the error, as
# the promised decrease always is, and for the trace norm alone it is linear.
_QUADRATIC_TOLERANCE, _LINEAR_TOLERANCE = 1e-11, 1e-6


@dataclass(frozen=True)
class Options:
    """The estimators' parameters, checked."""

    penalty: str
    alpha: Any
    l1_ratio: float
    rank: int | None
    setting: str
    fit_intercept: bool
    tol: float | None
    max_iter: int
    random_state: Any

    def __post_init__(self) -> None:
        _inputs.check_choice(self.penalty, "penalty", PENALTIES)
        _inputs.check_choice(self.setting, "setting", SETTINGS)
        _inputs.check_flag(self.fit_intercept, "fit_intercept")
        if not (isinstance(self.alpha, str) and self.alpha == "auto"):
            _inputs.check_positive(self.alpha, 'alpha, unless it is "auto",')
        if _inputs.check_number(self.l1_ratio, "l1_ratio", minimum=0) > 1:
            raise InputError(f"l1_ratio is the trace norm's share of the penalty, from 0 to 1, not {self.l1_ratio!r}.")
        if self.rank is not None:
            _inputs.check_integer(self.rank, "rank", minimum=1)
        if self.tol is not None:
            _inputs.check_positive(self.tol, "tol")
        _inputs.check_integer(self.max_iter, "max_iter", minimum=1)
        as_generator(self.random_state)


@dataclass(frozen=True)
class Fit:
    """A model, the objects that it knows, and how it was reached."""

    model: Model
    intercept: float
    rows: Objects
    columns: Objects
    labelled: Any  # a sparse mask of the training pairs
    penalty: str
    alpha: float
    objective: float
    gap: float
    n_iter: int
    converged: bool
    trials: list[Trial]

    def scores(self, row_ids: Array, col_ids: Array, row_kernel: Any = None, col_kernel: Any = None) -> Array:
        needed_rows, needed_columns = self.model.needed
        rows = self.rows.query(row_ids, row_kernel, needed_rows, self.columns)
        columns = self.columns.query(col_ids, col_kernel, needed_columns, self.rows)
        return self.model.scores(rows, columns) + self.intercept

    def _to_state(self) -> dict[str, Any]:
        parts = {name: _fields_of(getattr(self, name)) for name in ("model", "rows", "columns")}
        return {**_fields_of(self), **parts, "trials": [_fields_of(trial) for trial in self.trials]}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Fit":
        parts: dict[str, Any] = {name: Objects(**state[name]) for name in ("rows", "columns")}
        parts |= {"model": model_from_state(state["model"]), "trials": [Trial(**trial) for trial in state["trials"]]}
        return cls(**state | parts)


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def fit_pairs(
    x: Kernel,
    y: Kernel,
    pairs: Any,
    labels: Array,
    sample_weight: Any,
    options: Options,
    report: Report,
    *,
    logistic: bool,
) -> Fit:
    """Fit to real `labels`, or with `logistic` to zeros and ones."""
    rows, columns = (
        Objects("row_kernel", len(x), x.labels, x.lengths),
        Objects("col_kernel", len(y), y.labels, y.lengths),
    )
    row_ids, col_ids = split_columns(pairs)
    i, j = rows.locate(row_ids, columns), columns.locate(col_ids, rows)
    weights = _check_labels(labels, sample_weight, row_ids, col_ids)
    i, j, labels, weights = (values[weights > 0] for values in (i, j, labels, weights))

    # The solvers work with kernels, weights and labels of unit size.
    weight_scale = float(weights.mean())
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
    trials: list[Trial] = []
    if alpha is None or name == "auto":
        best, trials = tune(
            problem, observed, units, alpha, options.setting, as_generator(options.random_state), report
        )
        name, alpha = best.name, best.alpha
    penalty = units[name].times(alpha)
    gap = options.tol or (_QUADRATIC_TOLERANCE if penalty.frobenius else _LINEAR_TOLERANCE)
    stop = Stopping(gap, options.tol or _QUADRATIC_TOLERANCE, options.max_iter, report=report)
    solution = solvers.solve(problem, penalty, stop)
    if not solution.converged:
        warn(_describe_failure(solution, stop), ConvergenceWarning)

    loss_scale = weight_scale * label_scale * label_scale
    trial_scale = 1.0 if logistic else 2 * label_scale * label_scale
    return Fit(
        model=model_of(problem, solution, label_scale),
        intercept=centre + label_scale * solution.intercept,
        rows=rows,
        columns=columns,
        labelled=sparse.csr_array((np.ones(len(observed), bool), (observed.rows, observed.columns)), (len(x), len(y))),
        penalty=name,
        alpha=alpha,
        objective=(solution.objective + scatter) * loss_scale,
        gap=solution.gap * loss_scale,
        n_iter=solution.n_iter,
        converged=bool(solution.converged),
        trials=[Trial(trial.name, trial.alpha, trial.loss * trial_scale) for trial in trials],
    )


def _check_labels(labels: Array, sample_weight: Any, row_ids: Array, col_ids: Array) -> Array:
    """The weights, once they and the labels are known to be usable."""
    if not len(row_ids):
        raise InputError("pairs is empty. A model needs at least one labelled pair.")
    weights = _inputs.as_real(1.0 if sample_weight is None else sample_weight, "sample_weight")
    weights = np.full(len(row_ids), weights) if weights.ndim == 0 else weights
    for values, name in ((labels, "y"), (weights, "sample_weight")):
        if values.shape != row_ids.shape:
            raise InputError(
                f"{name} has shape {values.shape}, and there are {len(row_ids)} pairs. Give one value each."
            )
    for values, bad, name, remedy in (
        (weights, ~(np.isfinite(weights) & (weights >= 0)), "weight", "Weights must be finite, not negative."),
        (labels, ~np.isfinite(labels) & (weights > 0), "label", "Leave out the pairs that have no finite label."),
    ):
        if bad.any():
            k = int(np.argmax(bad))
            raise InputError(
                f"The {name} of pair ({_inputs.list_names([row_ids[k], col_ids[k]])}) is {values[k]}. {remedy}"
            )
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


def _describe_failure(solution: Solution, stop: Stopping) -> str:
    state = "before the objective had settled"
    if not np.isnan(solution.gap):
        state = f"with a relative duality gap of {solution.gap / solution.objective:.1e}, above tol={stop.gap:g}"
    remedy = (
        "Raise max_iter, tol or alpha." if solution.n_iter >= stop.max_iter else "Round-off prevents more: raise tol."
    )
    return f"The fit stopped after {solution.n_iter} iterations {state}. {remedy}"
