"""Completion by prediction: the factor model, the proxy's part, and the contest with "sdp" on small problems."""

import warnings

import numpy as np

from gramsmith._complete import methods
from gramsmith._complete.estimate import Trialled
from gramsmith._complete.holdout import Holdout, hold_out
from gramsmith._complete.model import FactorModel
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.blend import Blend, fit_blend
from gramsmith._complete.proxy.thin import FactorPrior, refit_with_proxy
from gramsmith._complete.request import Request
from gramsmith._complete.result import Completion
from gramsmith._complete.selection import Scorer, fit_factor_model
from gramsmith._errors import ConvergenceWarning
from gramsmith._numerics.linalg import eigvalsh, norm
from gramsmith._progress import Report
from gramsmith._repair import run
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.result import Repaired
from gramsmith._results import details_of
from gramsmith._types import Array

# "sdp" competes where it is cheap and can win: on small problems, in which the diagonal counts for much; on mostly
# observed ones whose flat spectrum defeats the factor model; and at exactly low rank, which it recovers to round-off.
_SMALL_OBJECTS, _SMALL_PAIRS = 200, 1600
_CONTEST_OBJECTS, _WELL_PREDICTED, _ALL_BUT_EXACT = 500, 0.15, 0.01  # the last two are shares of the entries' spread
_CONTEST_FOLDS, _CONTEST_ENTRIES = 4, 500  # either is enough
_CONTEST_ITERATIONS = 200
_CONVINCING = 2.0  # standard errors by which the factor model must beat "sdp", the method without settings
_EXACT = 1e-4  # relative size of a misfit or an eigenvalue that is only the solver's tolerance


def by_prediction(request: Request, rng: np.random.Generator, report: Report) -> Completion:
    observed, proxy = request.observed, request.proxy
    holdout, is_thin = hold_out(observed, rng), request.values is None
    may_use_sdp = request.method == "auto" and not is_thin and not np.isnan(observed.diagonal).any()
    may_use_sdp &= proxy is None or (holdout is not None and observed.n_gaps > 0 and not observed.groups.any())
    if holdout is None and may_use_sdp:
        return methods.by_sdp(request, report)
    is_small = observed.n <= _SMALL_OBJECTS and observed.n_pairs <= _SMALL_PAIRS
    if holdout is not None and may_use_sdp and is_small and _is_determined(request):
        return methods.by_sdp(request, report, Trialled(observed, *_sdp_errors(request, holdout, report)))

    model, tested = fit_factor_model(observed, holdout, request.choices, rng, report, thin=is_thin)
    aid: Blend | FactorPrior | None = None
    if proxy is not None and is_thin:
        model, aid, tested = refit_with_proxy(observed, proxy, model, tested, report)
    elif proxy is not None:
        aid, tested = fit_blend(observed, proxy, request.choices.scale, tested, report)
    if tested is None:
        return methods.from_factor_model(request, model, aid, None, report)
    holdout, errors, _ = tested
    if may_use_sdp and (is_small or _sdp_may_win(observed, model, holdout, errors)):
        contest, rival_errors = _sdp_errors(request, holdout, report)
        own_errors, scorer = errors[: len(rival_errors)], Scorer(observed, contest)
        # Without a proxy "sdp" has the benefit of the doubt, and with one the model that can use it.
        loses = not _clearly_smaller(own_errors, rival_errors, scorer)
        if loses and (aid is None or _clearly_smaller(rival_errors, own_errors, scorer)):
            return methods.by_sdp(request, report, Trialled(observed, contest, rival_errors))
    return methods.from_factor_model(request, model, aid, Trialled(observed, holdout, errors, model), report)


def _sdp_may_win(observed: Observed, model: FactorModel, holdout: Holdout, errors: Array) -> bool:
    if observed.n > _CONTEST_OBJECTS:
        return False
    scorer = Scorer(observed, holdout)
    if not scorer.is_within(errors, _WELL_PREDICTED):
        return observed.n_pairs >= observed.n_gaps or (observed.n <= _SMALL_OBJECTS and not holdout.gaps_are_random)
    has_low_rank = model.scale.name == "linear" and observed.n * model.rank < observed.n_pairs
    return has_low_rank and scorer.is_within(errors, _ALL_BUT_EXACT)


def _trial_sdp(request: Request, hidden: Array | None = None) -> Repaired:
    """The method "sdp" without some entries. Its result is only looked at, so it need not converge."""
    assert request.values is not None
    values = request.values if hidden is None else np.where(request.observed.scattered(hidden), np.nan, request.values)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return details_of(run.repair(values, RepairOptions(weights=request.weights, max_iter=_CONTEST_ITERATIONS)))


def _sdp_errors(request: Request, holdout: Holdout, report: Report) -> tuple[Holdout, Array]:
    """The first few folds, and the errors of "sdp" on them."""
    observed, errors = request.observed, []
    folds = holdout.folds[: min(_CONTEST_FOLDS, 1 + _CONTEST_ENTRIES // len(holdout.folds[0].entries))]
    for done, fold in enumerate(folds):
        report('Trying "sdp" on held-out entries', done, len(folds), "")
        predictions = _trial_sdp(request, fold.hidden).values
        pairs = observed.rows[fold.entries], observed.columns[fold.entries]
        errors.append(predictions[pairs] - observed.values[fold.entries])
    return Holdout(folds, holdout.gaps_are_random), np.concatenate(errors)


def _is_determined(request: Request) -> bool:
    """Whether the completion of largest rank fits exactly with fewer free numbers than there are observed entries."""
    repair, observed = _trial_sdp(request), request.observed
    X = repair.values
    if norm(np.nan_to_num(X - repair.original)) > _EXACT * norm(X):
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
