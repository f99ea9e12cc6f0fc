"""Completion by prediction: the factor model, its contest with "sdp" on small problems, and the error estimate."""

import warnings

import numpy as np

from gramsmith._complete import methods
from gramsmith._complete.holdout import Holdout, hold_out
from gramsmith._complete.observed import Observed
from gramsmith._complete.request import Request
from gramsmith._complete.result import Completion, Estimate
from gramsmith._complete.selection import Scorer, fit_factor_model
from gramsmith._errors import ConvergenceWarning, warn
from gramsmith._linalg import Array, eigvalsh, norm
from gramsmith._progress import Report
from gramsmith._repair.api import nearest_psd
from gramsmith._repair.result import Repair

# Up to this size "sdp" is cheap enough to run on held-out entries, and its use of the diagonal can make it the better.
_CONTEST_OBJECTS, _CONTEST_PAIRS = 200, 1600
_CONTEST_FOLDS = 4
_CONVINCING = 2.0  # standard errors by which the factor model must beat "sdp", the method without settings
_EXACT = 1e-4  # relative size of a misfit or an eigenvalue that is only the solver's tolerance
_STEADY = 0.125  # relative standard error of an estimate that is within a quarter of the truth 19 times in 20
_MOST_UNLINKED = 0.01  # share of the gaps that may lie between disconnected groups


def by_prediction(request: Request, rng: np.random.Generator, report: Report) -> Completion:
    observed, values = request.observed, request.values
    holdout = hold_out(observed, rng)
    is_small = observed.n <= _CONTEST_OBJECTS and observed.n_pairs <= _CONTEST_PAIRS
    may_use_sdp = request.method == "auto" and not np.isnan(observed.diagonal).any()
    exact = None
    if values is not None and may_use_sdp and (holdout is None or is_small):
        exact = methods.solve_sdp(request, values, report)
        if holdout is None:
            return methods.from_sdp(request, exact)
        rival = Holdout(holdout.folds[:_CONTEST_FOLDS], holdout.gaps_are_random)
        rival_errors = _sdp_errors(request, values, rival, report)
        if _is_determined(exact, observed):
            return methods.from_sdp(request, exact, _estimate(observed, rival, rival_errors))

    model, errors = fit_factor_model(observed, holdout, request.choices, rng, report, thin=values is None)
    if holdout is None or errors is None:
        return methods.from_factor_model(request, model, None, report)
    if exact is not None and not _clearly_smaller(errors[: len(rival_errors)], rival_errors, Scorer(observed, rival)):
        return methods.from_sdp(request, exact, _estimate(observed, rival, rival_errors))
    return methods.from_factor_model(request, model, _estimate(observed, holdout, errors), report)


def _sdp_errors(request: Request, values: Array, holdout: Holdout, report: Report) -> Array:
    observed, errors = request.observed, []
    for done, fold in enumerate(holdout.folds):
        report('Trying "sdp" on held-out entries', done, len(holdout.folds), "")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            repair = nearest_psd(np.where(observed.scattered(fold.hidden), np.nan, values), weights=request.weights)
        predictions = repair._values[observed.rows[fold.entries], observed.columns[fold.entries]]
        errors.append(predictions - observed.values[fold.entries])
    return np.concatenate(errors)


def _is_determined(repair: Repair, observed: Observed) -> bool:
    """Whether the completion of largest rank fits exactly with fewer free numbers than there are observed entries."""
    X = repair._values
    if norm(np.nan_to_num(X - repair._original)) > _EXACT * norm(X):
        return False
    spectrum = eigvalsh(X)
    rank = int(np.count_nonzero(spectrum > _EXACT * spectrum[-1]))
    return observed.n * rank - rank * (rank - 1) // 2 < observed.n_pairs


def _clearly_smaller(errors: Array, rival_errors: Array, scorer: Scorer) -> bool:
    # Absolute errors, since the few largest squares would swamp the test.
    gains = (np.abs(rival_errors) - np.abs(errors)) * scorer.emphasis
    mean = gains.mean()
    return bool(
        scorer.score(errors) < scorer.score(rival_errors) and mean > _CONVINCING * norm(gains - mean) / len(gains)
    )


def _estimate(observed: Observed, holdout: Holdout, errors: Array) -> Estimate:
    weights = Scorer(observed, holdout).weights
    size = norm(errors * weights)
    rmse = size / norm(weights)
    if not holdout.gaps_are_random:
        doubt = "the gaps are not random, so they may differ from anything that can be held out"
        warn(
            f"The held-out RMSE, {rmse:.3g}, cannot be trusted: {doubt}. "
            'If weak pairs were left out, pass absent="small".'
        )
        return Estimate(rmse, doubt)
    sizes = np.bincount(observed.groups).astype(float)
    if (observed.n**2 - np.sum(sizes**2)) / 2 > _MOST_UNLINKED * observed.n_gaps:
        return Estimate(rmse, "it does not cover the entries between disconnected objects")
    if size > 0 and (uncertainty := np.std((errors * weights / size) ** 2) * np.sqrt(len(errors)) / 2) > _STEADY:
        return Estimate(rmse, f"its {len(errors):,} entries leave a standard error of {uncertainty:.0%}")
    return Estimate(rmse, None)
