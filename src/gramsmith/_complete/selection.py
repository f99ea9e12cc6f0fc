"""The choice of scale, ridge and rank on held-out entries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramsmith._complete.holdout import Holdout
from gramsmith._complete.misfit import threads_for
from gramsmith._complete.model import FactorModel, Scale, object_units, suits_log_scale
from gramsmith._complete.observed import Observed
from gramsmith._complete.path import Path, Targets
from gramsmith._errors import InputError
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import norm, row_squares
from gramsmith._progress import Report
from gramsmith._types import Array

MAX_RANK = 128  # by default; with up to 30% of a real kernel observed, 200 columns gained under 1%
_MAX_DENSE_RANK = 384
_RIDGE_STEP = 2.5
_MOST_STAGES = 20
_FEWEST_STAGES = 3  # the first ridges may all be too large to admit a useful column
_UNVALIDATED_STAGES = 4  # where real kernels tend to do best, for when nothing can be held out
_WORTH_A_STAGE = 0.01  # relative gain in the held-out error
_WORTH_A_REFIT = 3.0  # times the best error; a truncation that does worse has cut into the signal
_GAP = 10.0  # ratio of neighbouring eigenvalues that sets a low-rank signal apart from noise
_NEGLIGIBLE = 3e-3  # an error, relative to the entries' spread, that another scale need not try to beat
_ROUND_OFF = 1e-5  # an error that is single precision's, and so not worth estimating well
_STEADY_ENOUGH = 0.08  # relative standard error of the estimate
_FACTOR_COPIES = 30  # held at once: the descent's history, the Krylov basis and temporaries


@dataclass(frozen=True)
class Choices:
    """What the user has settled. None, or "auto", is left to the held-out entries."""

    rank: int | None
    ridge: float | None
    scale: str


class Tested(NamedTuple):
    """The folds that were used, the errors of the chosen settings on them, and the model that left out the first."""

    holdout: Holdout
    errors: Array
    first_model: FactorModel


class Scorer:
    """Errors on the held-out entries, with the weights by which the fit judges them."""

    def __init__(self, observed: Observed, holdout: Holdout) -> None:
        self.pairs = [(observed.rows[fold.entries], observed.columns[fold.entries]) for fold in holdout.folds]
        entries = holdout.entries
        self.truth = observed.values[entries]
        self.weights = np.ones(len(entries)) if observed.precision is None else np.sqrt(observed.precision[entries])
        self.emphasis = self.weights
        if (units := object_units(observed.diagonal)) is not None:
            self.emphasis = self.weights / (units[observed.rows[entries]] * units[observed.columns[entries]])

    def errors(self, models: list[FactorModel]) -> Array:
        predictions = [model.predict(*pairs) for model, pairs in zip(models, self.pairs, strict=True)]
        return np.asarray(np.concatenate(predictions) - self.truth)

    def score(self, errors: Array) -> float:
        return norm(errors * self.emphasis)

    def is_within(self, errors: Array, share: float) -> bool:
        """Whether the errors are at most this share of the entries' spread."""
        return self.score(errors) <= share * self.score(self.truth - self.truth.mean())


@dataclass(frozen=True, eq=False)
class _FoldFits:
    targets: Targets
    models: list[FactorModel]  # one for each fold
    errors: Array
    score: float
    stages: tuple[tuple[float, int], ...]  # the ridge and the limit on the rank of each stage that led here


def fit_factor_model(
    observed: Observed,
    holdout: Holdout | None,
    choices: Choices,
    rng: np.random.Generator,
    report: Report,
    *,
    thin: bool,
) -> tuple[FactorModel, Tested | None]:
    """The model of all observed entries, and how its settings did on held-out ones."""
    max_rank = min(choices.rank or _default_max_rank(observed, thin), observed.n)
    n_folds = len(holdout.folds) if holdout else 1
    needed = 4.0 * _FACTOR_COPIES * observed.n * max_rank + (16.0 + 8 * n_folds) * len(observed.values)
    require_memory(needed, f"A factor model of {observed.n:,} objects and rank {max_rank}", "Pass a smaller rank.")
    scales = [Scale.of(observed, name, thin=thin) for name in _scale_names(observed, choices.scale, thin)]
    with threads_for(observed):
        if holdout is None:
            path = Path(targets := Targets(observed, scales[0]), None, rng)
            for ridge in _ridges(targets.first_ridge, choices.ridge, _UNVALIDATED_STAGES):
                path.advance(ridge, max_rank)
            return path.model, None

        search = _Search(holdout, Scorer(observed, holdout), choices.ridge, rng, report)
        finalists = []
        for scale in scales:
            fits = search.from_scratch(Targets(observed, scale), max_rank)
            finalists.append(search.at_spectral_gap(fits))
            if search.scorer.is_within(finalists[-1].errors, _NEGLIGIBLE):
                break
        best = min(finalists, key=lambda fits: fits.score)
        model = best.models[0]
        report("Fitting all observed entries", 0, None, f"rank {model.rank}")
        final = Path(best.targets, None, rng, model).advance(model.ridge, model.rank)
        return final, Tested(*search.steadied(best), model)


def _default_max_rank(observed: Observed, thin: bool) -> int:
    """For a dense result, the rank r whose n r - r^2 / 2 free numbers are as many as the observed pairs."""
    determined = observed.n - np.sqrt(observed.n**2 - 2 * observed.n_pairs)
    return MAX_RANK if thin else int(np.clip(determined, MAX_RANK, _MAX_DENSE_RANK))


def _scale_names(observed: Observed, scale: str, thin: bool) -> list[str]:
    if scale == "auto":
        return ["linear", "log"] if not thin and suits_log_scale(observed) else ["linear"]
    if scale == "log" and not suits_log_scale(observed):
        raise InputError(
            f'scale="log" needs mostly positive entries, and {np.count_nonzero(observed.values > 0) // 2:,} of the '
            f'{observed.n_pairs:,} observed pairs are positive. Use scale="linear".'
        )
    return [scale]


def _ridges(first: float, final: float | None, n_stages: int) -> list[float]:
    falling = [first / _RIDGE_STEP**stage for stage in range(n_stages if final is None else _MOST_STAGES)]
    # A given ridge is fitted twice, since the rank can only double in a stage.
    return falling if final is None else [ridge for ridge in falling if ridge > final] + [final, final]


@dataclass(frozen=True, eq=False)
class _Search:
    holdout: Holdout
    scorer: Scorer
    ridge: float | None
    rng: np.random.Generator
    report: Report

    def from_scratch(self, targets: Targets, max_rank: int) -> _FoldFits:
        paths = [Path(targets, fold.hidden, self.rng) for fold in self.holdout.folds]
        return self._follow(targets, paths, targets.first_ridge, max_rank, ())

    def at_spectral_gap(self, fits: _FoldFits) -> _FoldFits:
        """Refit without the columns beyond a gap in their lengths, in case the kernel has low rank and they are noise.

        Without them a smaller ridge is safe, and the descent converges quickly.
        """
        squares = row_squares(fits.models[0].factor.T)
        for rank in (np.flatnonzero(squares[:-1] > _GAP * squares[1:]) + 1).tolist():
            models = [model.truncated(rank) for model in fits.models]
            if self.scorer.score(self.scorer.errors(models)) <= _WORTH_A_REFIT * fits.score:
                folds = zip(self.holdout.folds, models, strict=True)
                paths = [Path(fits.targets, fold.hidden, self.rng, model) for fold, model in folds]
                refit = self._follow(fits.targets, paths, models[0].ridge, rank, fits.stages)
                return refit if refit.score <= (1 + _WORTH_A_STAGE) * fits.score else fits
        return fits

    def steadied(self, fits: _FoldFits) -> tuple[Holdout, Array]:
        """Repeat the chosen fit on spare folds while a few errors rule the estimate."""
        holdout, errors = self.holdout, fits.errors
        if self.scorer.is_within(errors, _ROUND_OFF):
            return holdout, errors
        for done, fold in enumerate(holdout.spare):
            if relative_standard_error(errors) <= _STEADY_ENOUGH:
                break
            self.report("Steadying the error estimate", done, len(self.holdout.spare), "")
            path = Path(fits.targets, fold.hidden, self.rng)
            for ridge, max_rank in fits.stages:
                path.advance(ridge, max_rank)
            scorer = Scorer(fits.targets.observed, Holdout([fold], holdout.gaps_are_random))
            errors = np.append(errors, scorer.errors([path.model]))
            holdout = Holdout([*holdout.folds, fold], holdout.gaps_are_random)
        return holdout, errors

    def _follow(
        self, targets: Targets, paths: list[Path], first: float, max_rank: int, stages: tuple[tuple[float, int], ...]
    ) -> _FoldFits:
        """Lower the ridge on all folds in step, for as long as that pays."""
        best = None
        for ridge in _ridges(first, self.ridge, _MOST_STAGES):
            rank_before, stages = paths[0].model.rank, (*stages, (ridge, max_rank))
            models = [path.advance(ridge, max_rank) for path in paths]
            errors, rank = self.scorer.errors(models), models[0].rank
            detail = f"rank {rank}, held-out RMSE {norm(errors) / len(errors) ** 0.5:.3g}"
            self.report(f"Fitting on the {targets.scale.name} scale", len(stages), None, detail)
            score, previous = self.scorer.score(errors), np.inf if best is None or self.ridge else best.score
            if best is None or score < previous:
                best = _FoldFits(targets, models, errors, score, stages)
            # Below a strong component the error may rest for some stages, until the ridge admits the next one.
            is_waiting = rank <= rank_before < max_rank and ridge > paths[0].noise_level / 2
            if len(stages) >= _FEWEST_STAGES and score >= (1 - _WORTH_A_STAGE) * previous and not is_waiting:
                break
        assert best is not None
        return best


def relative_standard_error(errors: Array) -> float:
    """Of the root mean square of some errors."""
    size = norm(errors)
    return float(np.std((errors / size) ** 2) * np.sqrt(len(errors)) / 2) if size else 0.0
