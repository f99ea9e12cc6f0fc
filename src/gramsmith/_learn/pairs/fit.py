"""From the user's kernels and labelled pairs to a fitted model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._inputs import as_real, list_names
from gramsmith._learn.pairs import grid, solvers
from gramsmith._learn.pairs.cells import distinct
from gramsmith._learn.pairs.kernels import SideKernel, as_kernel
from gramsmith._learn.pairs.losses import LogisticLoss, Loss
from gramsmith._learn.pairs.model import Model, PairFit, model_of
from gramsmith._learn.pairs.objects import KnownObjects, Pairs, split_columns
from gramsmith._learn.pairs.options import Options
from gramsmith._learn.pairs.penalties import Penalty, Units
from gramsmith._learn.pairs.problem import Minimiser, Observations, Problem, Stopping
from gramsmith._learn.pairs.tuning import Tuner, suits_two_steps
from gramsmith._numerics.linalg import inner, norm
from gramsmith._numerics.seeds import as_generator
from gramsmith._progress import Report
from gramsmith._types import Array

# Either default leaves scores right to about five digits: with a Frobenius term the gap is quadratic in the error, as
# the promised decrease always is, and for the trace norm alone it is linear.
_QUADRATIC_TOLERANCE, _LINEAR_TOLERANCE = 1e-11, 1e-6


class _Outcome(NamedTuple):
    """A model in the user's units, and the rest in the problem's."""

    model: Model
    objective: float
    gap: float = 0.0
    n_iter: int = 1
    converged: bool = True
    intercept: float = 0.0
    biases: Array | None = None


def fit_pairs(pairs: Pairs, labels: Array, given_weights: ArrayLike, options: Options, report: Report) -> PairFit:
    """Fit to real `labels`, or with the logistic loss to zeros and ones."""
    report("Checking the kernels", 0, None, "")
    (x, y), sign, logistic = _kernels(options), options.sign, options.logistic
    rows = KnownObjects("row_kernel", len(x), x.labels, x.lengths)
    columns = rows if sign else KnownObjects("col_kernel", len(y), y.labels, y.lengths)
    row_ids, col_ids = split_columns(pairs)
    i, j = rows.locate(row_ids, columns), columns.locate(col_ids, rows)
    weights = _check_labels(labels, given_weights, row_ids, col_ids)
    if not weights.all():
        i, j, labels, weights = (values[weights > 0] for values in (i, j, labels, weights))
    if sign:
        mirrored = labels if sign > 0 else 1 - labels if logistic else -labels
        i, j, labels, weights = np.r_[i, j], np.r_[j, i], np.r_[labels, mirrored], np.r_[weights, weights] / 2

    # The solvers work with kernels, weights and labels of unit size.
    weight_scale, fit_intercept = float(weights.mean()), options.fit_intercept and sign >= 0
    weights = weights / weight_scale
    centre = inner(labels, weights) / float(weights.sum()) if fit_intercept and not logistic else 0.0
    label_scale = 1.0 if logistic else norm(labels := labels - centre) / len(labels) ** 0.5 or 1.0
    loss = (LogisticLoss if logistic else Loss)(labels / label_scale, weights, fit_intercept)
    observed, scatter = _merge_repeats(i, j, loss, (len(x), len(y)), sign)
    if not observed.loss.has_minimum:
        raise InputError("All pairs of positive weight are in one class. A classifier needs examples of both.")
    units = Units(weight_scale, label_scale, x.scale, y.scale, options.l1_ratio, options.rank, options.own, bool(sign))

    report("Decomposing the kernels", 0, None, "")
    problem = Problem((x, y), observed, folded=options.penalty == "two_step" or options.own is not None)
    request = options.request(weighs_two_steps=options.penalty == "auto" and suits_two_steps(problem, labels))
    best, tried = Tuner(problem, units, request, as_generator(options.random_state), report).choose()
    found = _solve(problem, units.penalty(best), options, label_scale, report)

    loss_scale = weight_scale * label_scale * label_scale
    held_out_scale = 1.0 if logistic else 2 * label_scale * label_scale
    row_starts = np.searchsorted(observed.rows, np.arange(len(x) + 1))
    return PairFit(
        model=found.model,
        intercept=centre + label_scale * found.intercept,
        rows=rows,
        columns=columns,
        labelled=sparse.csr_array((np.ones(len(observed), bool), observed.columns, row_starts), (len(x), len(y))),
        penalty=best.name,
        alpha=best.alpha,
        objective=(found.objective + scatter) * loss_scale,
        gap=found.gap * loss_scale,
        n_iter=found.n_iter,
        converged=bool(found.converged),
        tried=[replace(one, loss=one.loss * held_out_scale) for one in tried],
        col_alpha=best.col_alpha,
        bias_alpha=best.bias_alpha,
        biases=None if found.biases is None else problem.object_biases(found.biases * label_scale),
        sign=sign,
    )


def _kernels(options: Options) -> tuple[SideKernel, SideKernel]:
    x = as_kernel(options.row_kernel, "row_kernel", options.symmetrize, options.normalize)
    if options.col_kernel is options.row_kernel or (options.sign and options.col_kernel is None):
        return x, x
    y = as_kernel(options.col_kernel, "col_kernel", options.symmetrize, options.normalize)
    if options.sign and not x.is_same(y):
        raise InputError(
            f'symmetry="{options.symmetry}" is for pairs from one set of objects, and col_kernel differs from '
            "row_kernel. Leave col_kernel out."
        )
    return x, x if options.sign else y


def _solve(problem: Problem, penalty: Penalty, options: Options, label_scale: float, report: Report) -> _Outcome:
    if closed := grid.solve(problem, penalty, label_scale):
        return _Outcome(*closed)
    gap = options.tol or (_QUADRATIC_TOLERANCE if penalty.frobenius else _LINEAR_TOLERANCE)
    stop = Stopping(gap, options.tol or _QUADRATIC_TOLERANCE, options.max_iter, report=report)
    found = solvers.solve(problem, penalty, stop)
    if not found.converged:
        warn(_describe_failure(found, stop), ConvergenceWarning)
    model, tangent = model_of(problem, found, label_scale), found.tangent
    return _Outcome(model, found.objective, found.gap, found.n_iter, found.converged, tangent.intercept, tangent.biases)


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


def _merge_repeats(
    rows: Array, columns: Array, loss: Loss, shape: tuple[int, int], sign: int
) -> tuple[Observations, float]:
    """Each distinct pair once, with its mean label and total weight; and the constant that the loss loses by that."""
    given = rows.astype(np.int64, copy=False) * shape[1] + columns
    if (given[1:] > given[:-1]).all():
        return Observations(rows, columns, loss, sign), 0.0
    codes, cell_of = distinct(given, shape[0] * shape[1])
    weights = np.bincount(cell_of, loss.weights)
    means = np.bincount(cell_of, loss.weights * loss.y) / weights
    has_scatter = loss.is_quadratic and len(codes) < len(given)
    scatter = inner(loss.weights, (loss.y - means[cell_of]) ** 2) / 2 if has_scatter else 0.0
    rows = codes // shape[1]
    return Observations(rows, codes - rows * shape[1], replace(loss, y=means, weights=weights), sign), scatter


def _describe_failure(minimiser: Minimiser, stop: Stopping) -> str:
    state = "before the objective had settled"
    if not np.isnan(minimiser.gap):
        state = f"with a relative duality gap of {minimiser.gap / minimiser.objective:.1e}, above tol={stop.gap:g}"
    is_stalled = minimiser.n_iter < stop.max_iter
    remedy = "Round-off prevents more: raise tol." if is_stalled else "Raise max_iter, tol or alpha."
    return f"The fit stopped after {minimiser.n_iter} iterations {state}. {remedy}"
