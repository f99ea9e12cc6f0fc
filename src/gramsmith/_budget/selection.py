"""The scale and the truncation, chosen by leaving landmarks out, which costs no kernel calls."""

from dataclasses import dataclass

import numpy as np

from gramsmith._budget.choices import stream
from gramsmith._budget.model import Core, LandmarkModel, Places, Scale, Truncation, centred
from gramsmith._budget.sample import Sample, inverse_or_zero
from gramsmith._linalg import Array, matmul

_ROWS_SCORED = 2000
_COLUMNS_SCORED = 96
_FOLD_SHARE = 32  # a fold leaves out at most one landmark in this many, so its error is nearly the whole model's
_THRESHOLDS = 16
_SHARED_RESIDUALS = np.array([0.0, 0.5, 1.0, 1.5, 2.0, 3.0])  # 1 - b, times the number of landmarks; theory says 1
_POSITIVE_SHARE = 0.5  # of the values, below which their logarithms say too little to try


@dataclass(frozen=True)
class Fit:
    """A model, every object's place in it, and its estimated error on pairs that were not evaluated."""

    model: LandmarkModel
    landmarks: Array
    places: Places
    rmse: float


def fit_landmarks(sample: Sample, scale: str, seed: int, *, are_uniform: bool) -> Fit:
    """The best model on the sample's landmarks.

    Uniform landmarks are typical objects, so the error on their left-out columns is an estimate from many pairs.
    Pivots are not, and there the scattered pairs have the last word.
    """
    failed = np.isnan(sample.columns).mean(axis=0)
    usable = failed <= max(0.5, failed.min())
    landmarks, divisors = sample.landmarks[usable], inverse_or_zero(sample.lengths)
    cosines = np.ascontiguousarray(sample.columns[:, usable])
    cosines *= divisors[:, None]
    cosines *= divisors[landmarks]
    order = stream(seed, "rows").permutation(sample.n)
    rows = order[~np.isin(order, landmarks) & (sample.lengths[order] > 0)][:_ROWS_SCORED]
    typical = cosines[np.concatenate([landmarks, rows])]
    unit = float(sample.lengths.max())  # squares of very large or small values would leave the range of a float
    lengths = sample.lengths / unit

    finalists: list[tuple[float, LandmarkModel]] = []
    for is_log in _scales_to_try(scale, typical, len(landmarks)):
        mapping = Scale.fit(typical, is_log=is_log)
        block, others = np.split(mapping.apply(typical), [len(landmarks)])
        core = Core(block, is_log=is_log)
        weights = np.outer(lengths[rows], lengths[landmarks])
        error, truncation = _best_truncation(core, block, others, cosines[rows], weights)
        finalists.append((error, LandmarkModel.fit(mapping, core, truncation)))
        if not are_uniform:
            finalists.append((error, LandmarkModel.fit(mapping, core, Truncation())))

    i, j, values = sample.scattered()
    if are_uniform or not len(values):
        finalists = [min(finalists, key=lambda finalist: finalist[0])]
    best: Fit | None = None
    for left_out_error, model in finalists:
        places = model.place(cosines)
        estimates = [left_out_error] if are_uniform or not len(values) else []
        if len(values):
            misses = places.pair_cosines(i, j) * lengths[i] * lengths[j] - values / unit / unit
            estimates.append(float(np.mean(misses**2)))
        rmse = float(np.sqrt(np.mean(estimates))) * unit * unit
        if best is None or rmse < best.rmse:
            best = Fit(model, landmarks, places, rmse)
    assert best is not None
    return best


def _scales_to_try(scale: str, cosines: Array, count: int) -> list[bool]:
    if scale == "auto":
        is_promising = count > 1 and (cosines > 0).mean() > _POSITIVE_SHARE
        return [False, True] if is_promising else [False]
    return [scale == "log"]


def _candidates(eigenvalues: Array) -> list[Truncation]:
    """Thresholds between the core's positive eigenvalues: spread over them, and in their widest gap."""
    positive = eigenvalues[Truncation().invert(eigenvalues) > 0]
    if len(positive) < 2:
        return [Truncation()]
    logs = np.log(np.concatenate([[positive[0] / 10], positive]))
    # Denser towards the large eigenvalues, where each one matters.
    spread = len(positive) - np.geomspace(1, len(positive), _THRESHOLDS // 2), np.linspace(0, len(positive) - 1, 8)
    gaps = np.unique(np.concatenate([*spread, [np.diff(logs)[1:].argmax() + 1]]).round().astype(int))
    thresholds = np.exp((logs[gaps] + logs[gaps + 1]) / 2)
    return [Truncation(), *(Truncation(float(t), gradual) for t in thresholds for gradual in (False, True))]


def _best_truncation(core: Core, block: Array, rows: Array, truth: Array, weights: Array) -> tuple[float, Truncation]:
    """The truncation that best predicts left-out landmarks' columns from the other landmarks, and its mean square."""
    count, is_log = len(block), core.centre is not None
    candidates = _candidates(core.eigenvalues)
    residual_weights = 1 - np.minimum(_SHARED_RESIDUALS / count, 0.5) if is_log else np.ones(1)
    known = ~np.isnan(truth)
    truth, weights = np.where(known, truth, 0.0), np.where(known, weights, 0.0)
    if count == 1:
        return float(np.sum((truth * weights) ** 2) / max(1, known.sum())), Truncation()

    size = -(-count // _FOLD_SHARE)
    folds = np.arange(count // size * size).reshape(size, -1).T[: max(1, _COLUMNS_SCORED // size)]
    errors = np.zeros((len(candidates), len(residual_weights)))
    for fold in folds:
        rest = np.delete(np.arange(count), fold)
        smaller = Core(block[np.ix_(rest, rest)], is_log=is_log)
        inverses = np.array([candidate.invert(smaller.eigenvalues) for candidate in candidates])
        # The left-out landmarks are placed as any other object is; they are the first rows here.
        objects = np.concatenate([block[np.ix_(fold, rest)], rows[:, rest]])
        objects, distances = (objects, None) if smaller.centre is None else centred(objects, smaller.centre)
        coordinates = matmul(objects, smaller.vectors)
        squares = matmul(coordinates**2, inverses.T)  # object, candidate
        scaled = (coordinates[:size, None] * inverses).reshape(-1, len(rest))
        products = matmul(coordinates[size:], scaled.T).reshape(len(rows), size, len(candidates))
        if distances is None:
            shrink = np.maximum(squares, 1.0) ** -0.5
            predictions = [products * shrink[size:, None] * shrink[:size]]
        else:
            residuals = np.maximum(distances[:, None] - squares, 0.0)
            near = np.minimum(products - (squares[size:, None] + squares[:size]) / 2, 0.0)
            far = (residuals[size:, None] + residuals[:size]) / 2
            predictions = [np.exp(near - b * far) for b in residual_weights]
        for k, predicted in enumerate(predictions):
            misses = (predicted - truth[:, fold, None]) * weights[:, fold, None]
            errors[:, k] += np.einsum("ijc,ijc->c", misses, misses)
    best, k = np.unravel_index(errors.argmin(), errors.shape)
    mean_square = float(errors[best, k] / max(1, known[:, folds.ravel()].sum()))
    return mean_square, candidates[best]._replace(residual_weight=float(residual_weights[k]))
