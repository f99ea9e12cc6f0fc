"""The estimate for standardised series: eigenvectors from EM, and eigenvalues from rows that EM did not see.

The eigenvalues of a fitted covariance are too spread out, which makes an optimiser find riskless portfolios that are
not. The variance of held-out rows along each eigenvector has no such bias. Column 0 of the rows is a constant 1, so
that a model of their second moments includes the means.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from gramsmith._estimate.gaps import Tier, expected_moments, refitted, tiers_of, whitening
from gramsmith._numerics import linalg
from gramsmith._numerics.linalg import gram, matmul
from gramsmith._progress import Report
from gramsmith._types import Array

_FOLDS = 5
_RUNS = 4  # a fold is so many runs of rows: runs keep similar neighbours together, and several meet every short history
_SETTLED = 0.1  # EM ends on a step of this share of a correlation's standard error
_MOST_STEPS = 100
_HELD_OUT_ROUNDS = 3  # the gaps of held-out rows are filled from the eigenvalues that are being measured
_LEAST_ROWS = 0.1  # no direction varies less than if this much of one further row were independent noise
_MOST_CONDITION = 1e6
_FIRST_PRIOR, _PRIOR_FALL = 1.0, 4.0  # in rows for each series; and the ratio of one tried to the next
_ENOUGH_VALUES = 10_000  # held out, to choose the prior
_TIED = 1e-9  # eigenvalues this near, relatively, have no eigenvectors of their own


class Fit(NamedTuple):
    mean: Array
    deviation: Array
    correlation: Array
    floored: bool  # some combination of the series did not vary in the held-out rows


@dataclass
class _Fold:
    """The model of all rows but some, and those."""

    kept: list[Tier]
    held: list[Tier]
    model: Array


def fit(Z: Array, report: Report) -> Fit:
    """Z has columns of mean 0 and variance 1, NaN for gaps, and no row that is all gaps."""
    T, n = Z.shape
    order = np.argsort(np.isnan(Z).sum(axis=0), kind="stable")
    rows, has_gaps = np.column_stack([np.ones(T), Z[:, order]]), bool(np.isnan(Z).any())
    fold_of_row = np.arange(T) * min(_FOLDS * _RUNS, T) // T % _FOLDS
    folds = (_split(rows, fold_of_row == k) for k in range(min(_FOLDS, T)))
    report("choosing the prior", 0, None, "")
    n_judges = min(_FOLDS, T, -(-_ENOUGH_VALUES * _FOLDS // np.count_nonzero(~np.isnan(Z)))) if has_gaps else 0
    judges = [next(folds) for _ in range(n_judges)]
    prior = _chosen_prior(judges, n) if judges else _LEAST_ROWS

    variances, start = np.zeros(n), np.zeros((n + 1, n + 1))
    for k in range(min(_FOLDS, T)):
        report("holding out rows", k, _FOLDS + 1, "")
        fold = judges[k] if k < n_judges else next(folds)
        model = fold.model if k < n_judges else _converged(fold.kept, fold.model, prior)
        variances += _held_out_squares(fold.held, model, T, _HELD_OUT_ROUNDS if has_gaps else 1) / T
        start += model / min(_FOLDS, T)

    report("fitting all rows", _FOLDS, _FOLDS + 1, "")
    tiers = tiers_of(rows)
    mean, S = _mean_and_covariance(_converged(tiers, start, prior))
    fitted, U = linalg.eigh(S)
    spectrum = _spectrum(variances, fitted, T)
    R = gram(U * np.sqrt(spectrum))
    R /= np.outer(*[np.sqrt(R.diagonal())] * 2)
    moments = expected_moments(tiers, _model(mean, R * np.outer(*[np.sqrt(S.diagonal())] * 2)))
    mean = moments[0, 1:] / T
    deviation, back = np.sqrt(_about(mean, moments).diagonal() / (T - 1)), np.argsort(order)
    np.fill_diagonal(R, 1.0)
    floored = bool(spectrum[0] <= _floor(spectrum, T))
    return Fit(mean[back], deviation[back], R[np.ix_(back, back)], floored)


def _split(rows: Array, held: Array) -> _Fold:
    """Centred on the kept rows, or the prior's mean would tell the model where the held-out ones lie."""
    kept = rows[~held]
    centre = np.nansum(kept, axis=0) / np.maximum(np.count_nonzero(~np.isnan(kept), axis=0), 1)
    centre[0] = 0
    return _Fold(tiers_of(kept - centre), tiers_of(rows[held] - centre), np.eye(len(centre)))


def _chosen_prior(folds: list[_Fold], n: int) -> float:
    """Weaken the prior while the held-out rows grow likelier. Each fold is left with its model for the best."""
    prior, best, least = _FIRST_PRIOR * n, np.nan, np.inf
    while prior >= _LEAST_ROWS:
        models = [_converged(fold.kept, fold.model, prior) for fold in folds]
        deviance = sum(tier.deviance(model) for fold, model in zip(folds, models, strict=True) for tier in fold.held)
        if deviance > least - 1:  # a smaller gain is no evidence
            break
        for fold, model in zip(folds, models, strict=True):
            fold.model = model
        prior, best, least = prior / _PRIOR_FALL, prior, deviance
    return best


def _converged(tiers: list[Tier], W: Array, prior: float) -> Array:
    goal = _SETTLED**2 / sum(tier.n_rows for tier in tiers)
    for _ in range(_MOST_STEPS):
        old, W = W, refitted(tiers, W, prior)
        if not any(tier.has_holes for tier in tiers):
            break
        # The change in the old model's white coordinates, where small eigenvalues count as much as large ones.
        step = linalg.solve_triangular(old, W.T, transpose=True) - np.eye(len(W))
        if linalg.row_squares(step + step.T).max() <= goal * len(W):
            break
    return W


def _held_out_squares(held: list[Tier], W: Array, T: int, rounds: int) -> Array:
    """The sum of squares of the held-out rows along each eigenvector of the model, by rising eigenvalue."""
    mean, S = _mean_and_covariance(W)
    fitted, U = linalg.eigh(S)
    for left in reversed(range(rounds)):
        moments = expected_moments(held, W)
        squares = _averaged_over_ties(np.einsum("ij,ij->j", U, matmul(_about(mean, moments), U)), fitted)
        if left:
            W = _model(mean, gram(U * np.sqrt(_spectrum(squares / moments[0, 0], fitted, T))))
    return np.asarray(squares)


def _averaged_over_ties(values: Array, fitted: Array) -> Array:
    tie = np.cumsum(np.diff(fitted, prepend=fitted[0]) > _TIED * fitted[-1])
    return np.take(np.bincount(tie, values) / np.bincount(tie), tie)


def _spectrum(variances: Array, fitted: Array, T: int) -> Array:
    """The nearest variances that rise with the fitted eigenvalues and clear the floor."""
    rising: Array = isotonic_regression(_averaged_over_ties(variances, fitted)).x
    return np.maximum(rising, _floor(rising, T))


def _floor(spectrum: Array, T: int) -> float:
    return max(_LEAST_ROWS / T, float(spectrum[-1]) / _MOST_CONDITION)


def _mean_and_covariance(W: Array) -> tuple[Array, Array]:
    L = linalg.solve_triangular(W, np.eye(len(W)))
    return L[1:, 0] / L[0, 0], gram(L[1:, 1:])


def _model(mean: Array, S: Array) -> Array:
    W = np.eye(len(S) + 1)
    W[1:, 1:] = whitening(S)
    W[1:, 0] = -matmul(W[1:, 1:], mean)
    return W


def _about(mean: Array, moments: Array) -> Array:
    """The sum of (z - mean)(z - mean)', from the sum of z z'."""
    half = np.outer(moments[0, 1:] - moments[0, 0] / 2 * mean, mean)
    return np.asarray(moments[1:, 1:] - half - half.T)
