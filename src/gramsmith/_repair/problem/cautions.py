"""Warnings of a problem that was solved as stated, and is unlikely to be the one that was meant."""

import numpy as np

from gramsmith._errors import warn
from gramsmith._inputs import entry_name, first_entry, label_of, list_names
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import Statement
from gramsmith._types import Array

_NOT_ONE = 0.1  # a diagonal entry further from 1 is no noisy correlation
_UNLIKE = 1e4  # a ratio of variances
_LIGHT = 1e-2  # of the heaviest entry's weight, on the correlation scale
_VISIBLE = 0.05  # a change of a correlation


def warn_of_doubts(statement: Statement, options: RepairOptions, X: Array) -> None:
    """`X` is the result."""
    if options.unit_diagonal:
        _warn_of_covariances(statement)
    elif not options.standardize:
        _warn_of_light_rows(statement, X)
    _warn_of_unmeasured(statement)


def _warn_of_covariances(statement: Statement) -> None:
    diagonal = statement.original.diagonal()
    if not np.count_nonzero(diagonal != 1):
        return
    strays = np.abs(diagonal - 1) * (diagonal > 0)
    if (strays > _NOT_ONE).any():
        i = int(np.nanargmax(strays))
        warn(
            f"Diagonal entry {entry_name(i, i, statement.problem.labels)} is {diagonal[i]:.6g}, as in a covariance "
            "matrix. It was set to 1, and the other entries were not rescaled. To repair covariances, ask for no "
            "correlation matrix: use nearest_psd with keep_diagonal=True and standardize=True. For their correlations, "
            "first divide by the standard deviations."
        )


def _warn_of_light_rows(statement: Statement, X: Array) -> None:
    problem, variances = statement.problem, statement.original.diagonal()
    variances = np.where(variances > 0, variances, np.nan)
    if not np.fmax.reduce(variances) >= _UNLIKE * np.fmin.reduce(variances):
        return
    sizes = np.outer(*[np.sqrt(variances)] * 2)
    weights = problem.weights * sizes
    is_light = (weights > 0) & (weights <= _LIGHT * np.nanmax(weights))
    # What the bounds demand is no fault of the scale.
    changes = np.where(is_light, np.abs(X - problem.box.clip(problem.target.copy())) / sizes, 0.0)
    i, j = first_entry(changes)
    if changes[i, j] > _VISIBLE:
        small, large = (label_of(int(k), problem.labels) for k in (np.nanargmin(variances), np.nanargmax(variances)))
        warn(
            f"The variances run from {np.nanmin(variances):.3g} ({small!r}) to {np.nanmax(variances):.3g} ({large!r}), "
            f"so the small ones count for next to nothing in the distance: entry {entry_name(i, j, problem.labels)} "
            f"moved by {changes[i, j]:.2g} on the correlation scale. Pass standardize=True to weigh all alike."
        )


def _warn_of_unmeasured(statement: Statement) -> None:
    problem = statement.problem
    if problem.row_weights is not None or problem.unknown is None or problem.n == 1:
        return
    lower, upper = problem.box.dense()
    silent = problem.unknown & (lower <= 0) & (upper >= 0)
    if problem.equalities is not None:
        silent.flat[problem.equalities.operator.indices] = False
    np.fill_diagonal(silent, True)
    if len(alone := np.flatnonzero(silent.all(axis=1) & (upper.diagonal() > 0))):
        warn(
            f"Nothing is known of how {list_names(label_of(int(i), problem.labels) for i in alone)} "
            f"{'relates' if len(alone) == 1 else 'relate'} to the other variables, so those entries were filled in as "
            "if unrelated. That is an assumption, not an estimate: give some of them, or drop the row and column."
        )
