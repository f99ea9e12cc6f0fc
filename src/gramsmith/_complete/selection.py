"""The choice of scale, ridge and rank on held-out entries."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gramsmith._complete.holdout import Holdout
from gramsmith._complete.misfit import threads_for
from gramsmith._complete.model import FactorModel, Scale, object_units, suits_log_scale
from gramsmith._complete.observed import Observed
from gramsmith._complete.path import Path, Targets
from gramsmith._errors import InputError
from gramsmith._linalg import Array, norm
from gramsmith._memory import require_memory
from gramsmith._progress import Report

MAX_RANK = 128  # unless the user asks for more: on real kernels, 200 columns gained under 1%
_RIDGE_STEP = 2.5
_MOST_STAGES = 20
_FEWEST_STAGES = 3  # the first ridges may all be too large to admit a useful column
_UNVALIDATED_STAGES = 4  # where real kernels tend to do best, for when nothing can be held out
_WORTH_A_STAGE = 0.01  # relative gain in the held-out error
_WORTH_A_COLUMN = 0.003
_GAP = 10.0  # ratio of neighbouring eigenvalues that sets a low-rank signal apart from noise
# An error this far below the entries' spread is set by the iterations spent, not by the data.
_NEGLIGIBLE = 3e-3
_FACTOR_COPIES = 30  # held at once: the descent's history, the Krylov basis and temporaries


@dataclass(frozen=True)
class Choices:
    """What the user has settled. None, or "auto", is left to the held-out entries."""

    rank: int | None
    ridge: float | None
    scale: str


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

    def is_negligible(self, errors: Array) -> bool:
        return self.score(errors) <= _NEGLIGIBLE * self.score(self.truth - self.truth.mean())


@dataclass(frozen=True, eq=False)
class _Trial:
    targets: Targets
    models: list[FactorModel]  # one for each fold
    errors: Array


def fit_factor_model(
    observed: Observed,
    holdout: Holdout | None,
    choices: Choices,
    rng: np.random.Generator,
    report: Report,
    *,
    thin: bool,
) -> tuple[FactorModel, Array | None]:
    """The model of all observed entries, and the errors that its settings made on held-out ones."""
    max_rank = min(choices.rank or MAX_RANK, observed.n)
    n_folds = len(holdout.folds) if holdout else 1
    needed = 4.0 * _FACTOR_COPIES * observed.n * max_rank + (16.0 + 8 * n_folds) * len(observed.values)
    require_memory(needed, f"A factor model of {observed.n:,} objects and rank {max_rank}", "Pass a smaller rank.")
    scales = [Scale.of(observed, name, thin=thin) for name in _scale_names(observed, choices.scale, thin)]
    with threads_for(observed):
        if holdout is None:
            path = Path(targets := Targets(observed, scales[0]), None, rng)
            for ridge in _ridges(targets, choices.ridge, _UNVALIDATED_STAGES):
                path.advance(ridge, max_rank)
            return path.model, None

        scorer, trials = Scorer(observed, holdout), []
        for scale in scales:
            trials.append(_best_on_path(Targets(observed, scale), holdout, scorer, max_rank, choices, rng, report))
            if scorer.is_negligible(trials[-1].errors):
                break
        best = min(trials, key=lambda trial: scorer.score(trial.errors))
        if choices.rank is None:
            best = _without_idle_columns(best, scorer)
        model = best.models[0]
        report("Fitting all observed entries", 0, None, f"rank {model.rank}")
        return Path(best.targets, None, rng, model).advance(model.ridge, model.rank), best.errors


def _scale_names(observed: Observed, scale: str, thin: bool) -> list[str]:
    if scale == "auto":
        return ["linear", "log"] if not thin and suits_log_scale(observed) else ["linear"]
    if scale == "log" and not suits_log_scale(observed):
        raise InputError(
            f'scale="log" needs mostly positive entries, and {np.count_nonzero(observed.values > 0) // 2:,} of the '
            f'{observed.n_pairs:,} observed pairs are positive. Use scale="linear".'
        )
    return [scale]


def _ridges(targets: Targets, final: float | None, n_stages: int) -> Iterator[float]:
    for stage in range(n_stages if final is None else _MOST_STAGES):
        ridge = targets.first_ridge / _RIDGE_STEP**stage
        if final is not None and ridge <= final:
            break
        yield ridge
    if final is not None:
        yield from [final] * 2  # the rank can only double in a stage


def _best_on_path(
    targets: Targets,
    holdout: Holdout,
    scorer: Scorer,
    max_rank: int,
    choices: Choices,
    rng: np.random.Generator,
    report: Report,
) -> _Trial:
    paths = [Path(targets, fold.hidden, rng) for fold in holdout.folds]
    best, least = None, np.inf
    for stage, ridge in enumerate(_ridges(targets, choices.ridge, _MOST_STAGES), start=1):
        models = [path.advance(ridge, max_rank) for path in paths]
        errors = scorer.errors(models)
        score, previous = scorer.score(errors), least
        detail = f"rank {models[0].rank}, held-out RMSE {norm(errors) / np.sqrt(len(errors)):.3g}"
        report(f"Fitting on the {targets.scale.name} scale", stage, None, detail)
        if score < least or choices.ridge is not None:
            best, least = _Trial(targets, models, errors), score
        if choices.ridge is None and stage >= _FEWEST_STAGES and score >= (1 - _WORTH_A_STAGE) * previous:
            break
    assert best is not None, "the first stage has a finite error"
    return best


def _without_idle_columns(trial: _Trial, scorer: Scorer) -> _Trial:
    """Cut the columns at a gap in their lengths, if those beyond it predict nothing: the kernel then has low rank."""
    allowed = (1 + _WORTH_A_COLUMN) * scorer.score(trial.errors)
    squares = np.einsum("ik,ik->k", trial.models[0].factor, trial.models[0].factor)
    for rank in np.flatnonzero(squares[:-1] > _GAP * squares[1:]) + 1:
        models = [model.truncated(rank) for model in trial.models]
        if scorer.score(errors := scorer.errors(models)) <= allowed:
            return _Trial(trial.targets, models, errors)
    return trial
