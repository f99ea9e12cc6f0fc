"""The ways to complete a kernel, each from a checked request to a result."""

from dataclasses import replace
from typing import Any

import numpy as np

from gramsmith._complete.estimate import Trialled
from gramsmith._complete.extension import Extension, fingerprints_of
from gramsmith._complete.model import FactorModel, object_units
from gramsmith._complete.observed import Observed
from gramsmith._complete.path import leading_eigenpairs
from gramsmith._complete.proxy.blend import Blend
from gramsmith._complete.proxy.thin import FactorPrior
from gramsmith._complete.request import Request
from gramsmith._complete.result import Completed, Completion
from gramsmith._complete.selection import MAX_RANK
from gramsmith._errors import warn
from gramsmith._inputs import with_labels
from gramsmith._kernels.evidence import Evidence, are_nonnegative
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, inner, norm, row_squares
from gramsmith._progress import Report
from gramsmith._repair import run
from gramsmith._repair.result import Repair
from gramsmith._results import details_of
from gramsmith._types import Array

_FULLY_TRUSTED = 0.75  # quantile of the weights from which an observed entry replaces its prediction outright
_TOLERABLE_EXCESS = 0.1  # of the entries' norm: noise overshoots a true diagonal by less, a wrong diagonal by more
_SPECTRAL_BLOCKS = 6  # of the Krylov space behind a thin spectral truncation
_MOSTLY_KEPT = 0.5  # of the observed entries' squared norm; a thin truncation that keeps less is worth a warning


def by_sdp(request: Request, report: Report, trialled: Trialled | None = None) -> Completion:
    assert request.values is not None, '"sdp" is always dense'
    repair = _repaired(request, request.values, report, weights=request.weights)
    estimate = None if trialled is None else trialled.estimate()
    return _completion(request, "sdp", _extension(request, "conditional"), trialled, repair=repair, estimate=estimate)


def by_zero_fill(request: Request, rng: np.random.Generator, report: Report) -> Completion:
    """Take every gap as zero, and remove the negative eigenvalues or meet the constraints."""
    observed, extension = request.observed, _extension(request, "zero")
    diagonal = observed.diagonal
    if np.isnan(diagonal).any():
        largest = np.zeros(observed.n)
        np.maximum.at(largest, observed.rows, np.abs(observed.values))
        diagonal = _with_predicted_diagonal(observed, largest)
    if request.values is None:
        factor = _truncated_spectrum(observed, diagonal, request.choices.rank, rng)
        return _completion(request, request.method, extension, factor=factor, residual=_residual(diagonal, factor))
    filled, weights = observed.scattered(observed.values), request.weights
    np.fill_diagonal(filled, diagonal)
    if weights is not None and weights.any():
        weights = np.where(weights > 0, weights, np.median(weights[weights > 0]))
    repair = _repaired(request, filled, report, weights=weights)
    # With no gap left there is no factor model to fit, whatever was asked for.
    method = "spectral" if request.method != "sdp" and weights is None else "sdp"
    return _completion(request, method, extension, repair=repair)


def from_factor_model(
    request: Request, model: FactorModel, aid: Blend | FactorPrior | None, trialled: Trialled | None, report: Report
) -> Completion:
    """`aid` is what a proxy has added to the model."""
    observed, method = request.observed, "low_rank" if aid is None else "proxy"
    if request.values is None:
        factor = np.zeros((observed.n, min(request.choices.rank or model.rank, observed.n)))
        factor[:, : model.rank] = model.factor
        factor *= model.feature_unit * (1.0 if model.scale.units is None else model.scale.units[:, None])
        residual = _residual(_with_predicted_diagonal(observed, row_squares(factor)), factor)
        extension = _extension(request, "model", model=model, prior=aid)
        estimate = None if trialled is None else trialled.estimate()
        return _completion(request, method, extension, trialled, factor=factor, residual=residual, estimate=estimate)

    filled = model.predict_all()
    groups = observed.groups if observed.groups.any() else None
    is_linked = True if groups is None else groups[:, None] == groups
    if isinstance(aid, Blend):
        filled = aid.mixed(filled, aid.rows.predict_all(), observed.counts, is_linked)
    elif groups is not None:
        filled *= is_linked
    pairs = observed.rows, observed.columns
    predictions = filled[pairs]
    filled[pairs] = _restored(observed, predictions)
    np.fill_diagonal(filled, _with_predicted_diagonal(observed, filled.diagonal()))

    keep = request.options.keep_diagonal if request.says_keep_diagonal else _diagonal_is_credible(observed)
    fixed = np.diag(~np.isnan(observed.diagonal)) if keep and np.isnan(observed.diagonal).any() else None
    units = None if request.options.standardize else object_units(observed.diagonal)
    weights = None if units is None else 1 / units
    # An estimated diagonal entry is free to move.
    repair = _repaired(request, filled, report, weights=weights, fixed=fixed, keep_diagonal=fixed is None and keep)
    survival = _survival(filled[pairs] - predictions, details_of(repair).values[pairs] - predictions)
    if aid is not None:  # the row model reproduces its entries, so the repair's move says nothing of their noise
        survival = 1.0
    parts = {"model": model, "blend": aid, "groups": groups, "repair_weights": weights, "survival": survival}
    moves = details_of(repair).values - filled
    moves[pairs] = moves[np.diag_indices(observed.n)] = 0.0
    estimate = (
        None if trialled is None else trialled.estimate(filled, norm(moves) / np.sqrt(max(1, 2 * observed.n_gaps)))
    )
    extension = _extension(request, "model", **parts)
    return _completion(request, method, extension, trialled, repair=repair, estimate=estimate)


def _repaired(request: Request, values: Array, report: Report, **changes: Any) -> Repair:
    return run.repair(with_labels(values, request.observed.labels), replace(request.options, **changes), report)


def _extension(request: Request, fill: str, **parts: Any) -> Extension:
    if request.values is not None and request.options.standardize and (request.observed.diagonal > 0).all():
        parts["repair_weights"] = 1 / np.sqrt(request.observed.diagonal)
    return Extension(fill, fingerprints_of(request.observed), **parts)


def _completion(
    request: Request, method: str, extension: Extension, trialled: Trialled | None = None, **parts: Any
) -> Completion:
    observed = request.observed
    groups, deviations = observed.groups if observed.groups.any() else None, None
    if groups is not None and method == "proxy":
        deviations = np.quantile(np.abs(observed.values - observed.values.mean()), np.linspace(0, 1, 1001))
    evidence = Evidence(
        measured=None if request.values is None else observed.scattered(np.ones(len(observed.values), bool)),
        calibration=None if trialled is None else trialled.calibration(),
        groups=groups,
        deviations=deviations,
        is_nonnegative=are_nonnegative(observed.values),
    )
    parts |= {"held_evidence": evidence, "absent_is_zero": request.absent_is_zero, "had_proxy": request.had_proxy}
    return Completion(Completed(method, observed.n_pairs, extension, observed.labels, request.decay, **parts))


def _restored(observed: Observed, predictions: Array) -> Array:
    """The observed values, of which the lightly weighted move their predictions only part of the way."""
    if observed.precision is None:
        return observed.values
    trusted = np.quantile(observed.precision, _FULLY_TRUSTED, method="higher")
    distrust = 1 - observed.precision / np.maximum(observed.precision, max(trusted, EPS))
    return np.asarray(observed.values + distrust * (predictions - observed.values))


def _survival(before: Array, after: Array) -> float:
    """The slope of `after` on `before`: 1 if the kernel is valid, and near 0 if what the model misses is indefinite."""
    size = norm(before)
    return float(np.clip(inner(before / size, after / size), 0, 1)) if size else 1.0


def _diagonal_is_credible(observed: Observed) -> bool:
    """Whether the repair should keep the diagonal: not if entries are larger than any kernel with it allows."""
    unknown = np.isnan(observed.diagonal)
    if unknown.all() or (observed.diagonal <= 0).any():
        return False
    root = np.where(unknown, np.inf, np.sqrt(observed.diagonal))
    bounds = root[observed.rows] * root[observed.columns]
    return norm(np.maximum(np.abs(observed.values) - bounds, 0)) <= _TOLERABLE_EXCESS * norm(observed.values)


def _with_predicted_diagonal(observed: Observed, explained: Array) -> Array:
    """The diagonal, its unknown entries being what the other entries explain plus the typical remainder."""
    unknown = np.isnan(observed.diagonal)
    if not unknown.any():
        return observed.diagonal
    warn(
        f"The diagonal entry is unknown for {observed.names(np.flatnonzero(unknown))}, and was estimated. The "
        "other entries only bound it from below. Give each object's similarity to itself if you know it."
    )
    known = observed.diagonal[~unknown]
    if len(known) and known.min() == known.max():
        return np.full(observed.n, known[0])
    remainder = max(0.0, float(np.median(known - explained[~unknown]))) if len(known) else 0.0
    return np.where(unknown, np.maximum(explained, 0) + remainder, observed.diagonal)


def _residual(diagonal: Array, factor: Array) -> Array:
    return np.asarray(np.maximum(diagonal - row_squares(factor), 0.0))


def _truncated_spectrum(observed: Observed, diagonal: Array, rank: int | None, rng: np.random.Generator) -> Array:
    count, matrix = min(rank or MAX_RANK, observed.n), observed.as_sparse()
    what = f"A spectral truncation of {observed.n:,} objects to rank {count}"
    require_memory(24.0 * observed.n * count * _SPECTRAL_BLOCKS, what, "Pass a smaller rank.")
    unit = max(np.abs(observed.values).max(initial=0.0), np.abs(diagonal).max()) or 1.0

    def times(B: Array) -> Array:
        return np.asarray((matrix @ B + diagonal[:, None] * B) / unit)

    values, vectors = leading_eigenpairs(times, np.zeros((observed.n, 0)), count, rng, _SPECTRAL_BLOCKS)
    positive = values > observed.n * EPS
    factor = vectors[:, positive] * np.sqrt(values[positive])
    # For Ritz pairs, the kept part of the squared norm is the sum of the squared values.
    kept = np.sum(values[positive] ** 2) - np.sum(row_squares(factor) ** 2)
    if kept < _MOSTLY_KEPT * (total := norm(observed.values / unit) ** 2):
        warn(
            f"A factor of rank {factor.shape[1]} keeps only about {max(kept, 0) / total:.0%} of the observed entries' "
            'sum of squares. Pass a larger rank with absent="small", or complete each group of objects alone.'
        )
    return np.asarray(factor * np.sqrt(unit))
