"""The scale and the truncation, chosen by leaving landmarks out, which costs no kernel calls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramsmith._budget.choices import stream
from gramsmith._budget.model import Comparison, Core, LandmarkModel, Places, Scale, Truncation, centred
from gramsmith._budget.sample import Sample, inverse_or_zero
from gramsmith._kernels.calibration import Calibration, HeldOut, calibrate
from gramsmith._numerics.linalg import inner, matmul
from gramsmith._types import Array

_ROWS_SCORED = 2000
_COLUMNS_SCORED = 96
_FOLD_SHARE = 32  # a fold leaves out at most one landmark in this many, so its error is nearly the whole model's
_SPREAD = 8  # thresholds evenly spread over the eigenvalues, and as many again among the largest
_DECAYS = (0, 1, 2, 4, 8, 16, 32, 64)  # over the median squared distance
_LEAST_WIDTH = 1e-10  # squared distances below this are round-off
_POSITIVE_SHARE = 0.5  # of the values, below which their logarithms say too little to try


@dataclass(frozen=True)
class Fit:
    """A model, every object's place in it, and its estimated error on pairs that were not evaluated."""

    model: LandmarkModel
    landmarks: Array
    places: Places
    rmse: float
    scattered: HeldOut
    left_out: HeldOut | None  # the columns of landmarks, if those are typical objects
    doubts: list[Array]

    def calibration(self) -> Calibration | None:
        counts = np.ones(len(self.places.z))
        found = None if self.left_out is None else calibrate(self.left_out, counts, self.doubts)
        return calibrate(self.scattered, counts, self.doubts) if found is None else found.levelled(self.scattered)


def fit_landmarks(sample: Sample, scale: str, seed: int, *, are_uniform: bool, is_thin: bool) -> Fit:
    """The best model on the sample's landmarks.

    Uniform landmarks are typical objects, so the error on their left-out columns is an estimate from many pairs.
    Pivots are not, and there the scattered pairs have the last word. A thin result has no room for the
    local term, which is of full rank.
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
    weights = np.outer(lengths[rows], lengths[landmarks])

    finalists: list[tuple[float, LandmarkModel, _LeftOutLandmarks]] = []
    for is_log in _scales_to_try(scale, typical, len(landmarks)):
        mapping = Scale.fit(typical, is_log=is_log)
        block, others = np.split(mapping.apply(typical), [len(landmarks)])
        core = Core(block, is_log=is_log)
        judge = _LeftOutLandmarks(block, others, cosines[rows], weights, is_log=is_log)
        truncation = judge.best_truncation(_candidates(core.eigenvalues))
        error, share, decay = judge.best_local_term(truncation, () if is_thin else _DECAYS)
        finalists.append((error, LandmarkModel(mapping, core.centre, core.projection(truncation), share, decay), judge))
        if not are_uniform:
            finalists.append((error, LandmarkModel(mapping, core.centre, core.projection(Truncation())), judge))

    i, j, values = sample.scattered(with_aimed=False)
    if are_uniform or not len(values):
        finalists = [min(finalists, key=lambda finalist: finalist[0])]
    best: Fit | None = None
    for left_out_error, model, judge in finalists:
        places = model.place(cosines)
        estimates = [left_out_error] if are_uniform or not len(values) else []
        predictions = model.cosines(places.pairs(i, j)) * lengths[i] * lengths[j]
        if len(values):
            estimates.append(float(np.mean((predictions - values / unit / unit) ** 2)))
        rmse = float(np.sqrt(np.mean(estimates))) * unit * unit
        if best is None or rmse < best.rmse:
            held = HeldOut(i, j, predictions * unit * unit, predictions * unit * unit - values)
            unexplained, left_out = places.unexplained.copy(), None
            if are_uniform:
                left_out, unexplained[landmarks[judge.scored]] = judge.held_out(model, rows, landmarks, unit)
            doubts = [np.hypot(unexplained, np.median(unexplained) + 1e-8), lengths + np.median(lengths) + 1e-8]
            best = Fit(model, landmarks, places, rmse, held, left_out, doubts)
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
    spread = len(positive) - np.geomspace(1, len(positive), _SPREAD), np.linspace(0, len(positive) - 1, _SPREAD)
    gaps = np.unique(np.concatenate([*spread, [np.diff(logs)[1:].argmax() + 1]]).round().astype(int))
    thresholds = np.exp((logs[gaps] + logs[gaps + 1]) / 2)
    return [Truncation(), *(Truncation(float(t), gradual) for t in thresholds for gradual in (False, True))]


class _LeftOutLandmarks:
    """Predicts the columns of left-out landmarks from the other landmarks, as if they were any other objects."""

    def __init__(self, block: Array, rows: Array, truth: Array, weights: Array, *, is_log: bool) -> None:
        count = len(block)
        size = -(-count // _FOLD_SHARE)
        folds = np.arange(count // size * size).reshape(size, -1).T[: max(1, _COLUMNS_SCORED // size)]
        rests = [np.delete(np.arange(count), fold) for fold in folds]
        self._block, self._rows = block, rows
        self._folds = [
            (fold, rest, Core(block[np.ix_(rest, rest)], is_log=is_log and count > 1))
            for fold, rest in zip(folds, rests, strict=True)
        ]
        known = ~np.isnan(truth)
        self._truth, self._weights = np.where(known, truth, 0.0), np.where(known, weights, 0.0)
        self.scored = folds.ravel()
        self._n_scored = max(1, int(known[:, self.scored].sum()))

    def best_truncation(self, candidates: list[Truncation]) -> Truncation:
        """`Places` and `Comparison` for all candidates at once, since they share each fold's eigenvectors."""
        if len(candidates) == 1:
            return candidates[0]
        errors = np.zeros(len(candidates))
        for fold, rest, core in self._folds:
            size = len(fold)
            inverses = np.array([candidate.invert(core.eigenvalues) for candidate in candidates])
            objects = np.concatenate([self._block[np.ix_(fold, rest)], self._rows[:, rest]])
            objects, distances = (objects, None) if core.centre is None else centred(objects, core.centre)
            coordinates = matmul(objects, core.vectors)
            squares = matmul(coordinates**2, inverses.T)  # by object and candidate
            scaled = (coordinates[:size, None] * inverses).reshape(-1, len(rest))
            products = matmul(coordinates[size:], scaled.T).reshape(-1, size, len(candidates))
            if distances is None:
                shrink = np.maximum(squares, 1.0) ** -0.5
                predicted = products * shrink[size:, None] * shrink[:size]
            else:
                halves = np.maximum(squares, distances[:, None]) / 2
                predicted = np.exp(np.minimum(products - halves[size:, None] - halves[:size], 0.0))
            misses = (predicted - self._truth[:, fold, None]) * self._weights[:, fold, None]
            errors += np.einsum("ijc,ijc->c", misses, misses)
        return candidates[int(errors.argmin())]

    def best_local_term(self, truncation: Truncation, decays: Sequence[float]) -> tuple[float, float, float]:
        """The least mean square error, and the share and the decay that give it."""
        parts, self._unexplained = [], []
        for fold, rest, core in self._folds:
            projection = core.projection(truncation)
            left_out = Places.of(self._block[np.ix_(fold, rest)], core.centre, projection)
            parts.append(Places.of(self._rows[:, rest], core.centre, projection).against(left_out))
            self._unexplained.append(left_out.unexplained)
        pairs = self._compared = Comparison(*(np.concatenate(columns, axis=1) for columns in zip(*parts, strict=True)))
        weights = self._weights[:, self.scored]
        misses = (self._truth[:, self.scored] - pairs.explained) * weights
        options = [(inner(misses, misses) / self._n_scored, 0.0, 0.0)]
        width = float(np.median(pairs.distances)) if misses.size else 0.0
        for decay in decays if width > _LEAST_WIDTH else decays[:1]:
            rate = decay and decay / width
            term = pairs.local(rate) * weights
            if (size := inner(term, term)) > 0:
                share = min(max(inner(term, misses) / size, 0.0), 1.0)
                left = misses - share * term
                options.append((inner(left, left) / self._n_scored, share, rate))
        return min(options)

    def held_out(self, model: LandmarkModel, rows: Array, landmarks: Array, unit: float) -> tuple[HeldOut, Array]:
        """The pairs that `best_local_term` scored, and what the others left unexplained of each left-out landmark."""
        weights = self._weights[:, self.scored]
        r, c = np.nonzero(weights)
        sizes, cosines = weights[r, c] * unit * unit, model.cosines(self._compared)[r, c]
        errors = (cosines - self._truth[:, self.scored][r, c]) * sizes
        return HeldOut(rows[r], landmarks[self.scored[c]], cosines * sizes, errors), np.concatenate(self._unexplained)
