"""The row model: each row of the kernel is a Gaussian process over the objects.

Its mean is a regression on the proxy. Its covariance is that of the other rows, as far as they are filled in, plus a
rough part by which near objects have near values. Unlike a factor model, it reproduces a single large entry and
passes it on to that object's neighbours. Filling the rows and estimating the covariance alternate, in sweeps.

A row can also borrow: its mean is then interpolated from the rows of the objects that the proxy finds akin, and its
covariance is that of what such interpolation misses. That is how new objects and little-known ones are placed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramsmith._complete.model import Scale, suits_log_scale
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.process import Entries, Process
from gramsmith._complete.proxy.terms import TERMS_A_VIEW, Terms, distances_from, with_nearest_on_diagonal
from gramsmith._complete.proxy.views import Proxy
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import cholesky, cholesky_inverse, gram, inner, least_squares, matmul
from gramsmith._schema import stored
from gramsmith._types import Array


@stored("roughness", "noise")
class Rung(NamedTuple):
    """The rough part and the noise of the covariance, as multiples of the rows' variance."""

    roughness: float
    noise: float


# From kernels of nearly exact low rank to those that are mostly noise. Held-out pairs choose.
LADDER = [
    Rung(4e-4, 1e-5), Rung(3e-3, 1e-4), Rung(0.02, 1e-3), Rung(0.1, 6e-3), Rung(0.3, 0.03), Rung(0.6, 0.15),
    Rung(1.0, 0.5), Rung(1.5, 1.5),
]  # fmt: skip
FIRST_RUNG = 4
_LEVEL = 0.1  # the variance of a shift of a whole row
_KINSHIP = 0.4  # the proxy's share of the rough part
_BORROWING_RIDGE = 0.03
_LITTLE_KNOWN = 0.25  # of the median number of entries
_OWN_SAY = 20.0  # how much a little-known object's row counts beside the others' guesses at its column
_OFFSET_ROUNDS = 8
_WORKING_MATRICES = 24


def scale_for(observed: Observed, name: str) -> Scale:
    """By default the scale on which the entries are less skewed."""
    if name == "auto":
        scales = [Scale.of(observed, name, thin=False) for name in ("linear", "log")[: 1 + suits_log_scale(observed)]]
        values = observed.values / scales[0].unit_of(observed.rows, observed.columns)
        return min(scales, key=lambda scale: abs(np.mean(((t := scale.targets(values)) - t.mean()) ** 3)))
    return Scale.of(observed, name, thin=False)


def require_room(n: int, data: SideData) -> None:
    views = (data.matrix is not None) + 2 * (data.features is not None)
    needed = 4.0 * n * n * (views * (TERMS_A_VIEW + 4) + _WORKING_MATRICES)
    require_memory(needed, f"A model of {n:,} objects with a proxy", "Use fewer objects.")


class Regressors:
    """What all fits to one proxy share."""

    def __init__(self, proxy: Proxy) -> None:
        self.proxy, self.maker = proxy, Terms(proxy)
        self.terms = self.maker.of_own()
        self._inverse: tuple[Array, Array] | None = None

    def trend(self, coefficients: Array) -> Array:
        return _combined(self.terms, coefficients)

    def inverse_kinship(self, lenders: Array) -> Array:
        if self._inverse is None or not np.array_equal(self._inverse[0], lenders):
            root = cholesky(self.maker.kinship[np.ix_(lenders, lenders)].astype(np.float64), shift=_BORROWING_RIDGE)
            assert root is not None, "the ridge far exceeds the round-off of a semidefinite kernel"
            self._inverse = lenders, cholesky_inverse(root).astype(np.float32)
        return self._inverse[1]


def _combined(terms: Array, coefficients: Array) -> Array:
    return matmul(terms.reshape(len(terms), -1).T, coefficients.astype(np.float32)).reshape(terms.shape[1:])


class _Moments:
    """The mean and covariance of the lenders' rows: those of the objects that are known well enough."""

    def __init__(self, filled: Array, lenders: Array, regressors: Regressors) -> None:
        self.lenders, self.regressors = lenders, regressors
        self.rows = with_nearest_on_diagonal(filled.copy())[lenders]
        self.mean = self.rows.mean(axis=0)
        self.smooth, self.own = _covariance(self.rows - self.mean, lenders)
        distances = distances_from(self.smooth, self.smooth.diagonal(), self.smooth.diagonal())
        self.rough = (1 - _KINSHIP) * np.exp(-distances / (distances.mean() or 1.0))
        self.rough += _KINSHIP * regressors.maker.kinship

    def covariance(self, smooth: Array, rung: Rung) -> Array:
        return np.asarray(smooth + rung.roughness * self.rough + _LEVEL)


def _covariance(deviations: Array, lenders: Array, variance: float | None = None) -> tuple[Array, Array]:
    """That of the lenders' rows, in units of `variance` or of its own; and each row's root of its part in it."""
    n = deviations.shape[1]
    size = inner(deviations, deviations) / n if variance is None else variance * len(lenders)
    own = np.zeros((n, n), np.float32)
    own[lenders] = deviations / float(np.sqrt(max(size, 1e-20)))
    return gram(own.T), own


class _Borrowing:
    """The prior of a row that borrows."""

    def __init__(self, moments: _Moments, coefficients: Array) -> None:
        lenders, inverse = moments.lenders, moments.regressors.inverse_kinship(moments.lenders)
        self._moments, self._trend = moments, moments.regressors.trend(coefficients)
        left = moments.rows - self._trend[lenders]
        self._mean = left.mean(axis=0)
        left -= self._mean
        self._dual = matmul(inverse, left)
        self._borrowed = left - self._dual / inverse.diagonal()[:, None]  # by each lender from the others
        share = float(np.clip(inner(left, self._borrowed) / (inner(self._borrowed, self._borrowed) or 1.0), 0, 1))
        self._dual *= share
        self._borrowed *= share
        self.smooth, self.own = _covariance(left - self._borrowed, lenders)

    def means(self, trend: Array, kinship: Array) -> Array:
        return np.asarray(self._mean + trend + matmul(kinship[:, self._moments.lenders], self._dual))

    @cached_property
    def own_means(self) -> Array:
        lenders, means = self._moments.lenders, self._mean + self._trend
        means[lenders] += self._borrowed
        others = np.delete(np.arange(len(means)), lenders)
        means[others] = self.means(self._trend[others], self._moments.regressors.maker.kinship[others])
        return np.asarray(means)


@dataclass(frozen=True, eq=False)
class Sweep:
    """One prediction of every entry, on the model's scale."""

    predictions: Array
    coefficients: Array
    misfits: Array
    process: Process


class RowFit:
    """A fit in progress. `known` has the entries on the model's scale, with NaN for gaps and on the diagonal."""

    def __init__(self, regressors: Regressors, scale: Scale, known: Array, precision: Array | None = None) -> None:
        self.regressors, self.scale, self.known, self._precision = regressors, scale, known, precision
        self.filled = _first_guess(regressors, known)
        self.coefficients, self._misfit = np.zeros(len(regressors.terms)), 1.0
        self._moments: _Moments | None = None

    def learn(self, i: Array, j: Array, targets: Array) -> None:
        self.known[i, j] = self.known[j, i] = targets
        self.filled, self._moments = np.where(np.isnan(self.known), self.filled, self.known), None

    def predict(self, rung: Rung, *, all_borrow: bool = False) -> Sweep:
        """It changes nothing, so several settings can be tried before one is accepted."""
        lenders = self._lenders()
        if self._moments is None:
            self._moments = _Moments(self.filled, lenders, self.regressors)
        moments, entries = self._moments, Entries.of(self.known, self._precision)
        if all_borrow:
            coefficients = self.coefficients
            rows, misfits, process = self._borrowing_rows(np.arange(len(self.known)), rung, coefficients)
        else:
            process = Process(moments.covariance(moments.smooth, rung), moments.own, rung.noise, entries)
            rows, misfits, coefficients = _regressed_rows(process, moments)
        say = np.sqrt(entries.counts + 1.0) / misfits
        if len(others := np.delete(np.arange(len(rows)), lenders)):
            if not all_borrow:
                rows[others] = self._borrowing_rows(others, rung, coefficients)[0]
            say[others] = _OWN_SAY * np.median(say[lenders])
        say = (say / say.max()).astype(np.float32)
        rows *= say[:, None] / (say[:, None] + say)
        return Sweep(rows + rows.T, coefficients, misfits, process)

    def accept(self, sweep: Sweep, stride: float = 1.0) -> None:
        """A stride above 1 goes beyond the prediction, since the sweeps approach their limit from one side."""
        moved = self.filled + stride * (sweep.predictions - self.filled)
        self.filled, self.coefficients = np.where(np.isnan(self.known), moved, self.known), sweep.coefficients
        self._misfit, self._moments = float(np.median(sweep.misfits)), None

    def return_to(self, filled: Array) -> None:
        self.filled, self._moments = filled, None

    def model(self, rung: Rung) -> "RowModel":
        proxy = self.regressors.proxy
        return RowModel(proxy, self.scale, self.filled, self.coefficients, self._lenders(), rung, self._misfit)

    def _lenders(self) -> Array:
        counts = np.count_nonzero(~np.isnan(self.known), axis=1)
        return np.flatnonzero(counts >= _LITTLE_KNOWN * np.median(counts[counts > 0]))

    def _borrowing_rows(self, objects: Array, rung: Rung, coefficients: Array) -> tuple[Array, Array, Process]:
        assert self._moments is not None
        prior = _Borrowing(self._moments, coefficients)
        entries = Entries.of(self.known[objects], None if self._precision is None else self._precision[objects])
        process = Process(self._moments.covariance(prior.smooth, rung), prior.own[objects], rung.noise, entries)
        return *conditioned(process, prior.own_means[objects]), process


def conditioned(process: Process, means: Array, misfit: float | None = None) -> tuple[Array, Array]:
    """Rows with these prior means, given their entries; and their misfits."""
    entries = process.entries
    residuals = (entries.values - means[entries.rows, entries.columns]).astype(np.float64)
    weights = process.solve(residuals)
    return means + process.means(weights), entries.misfits(residuals, weights, misfit)


def _regressed_rows(process: Process, moments: _Moments) -> tuple[Array, Array, Array]:
    """The same for means that are a regression on the proxy, fitted by generalised least squares."""
    entries, regressors = process.entries, moments.regressors
    shares = np.bincount(moments.lenders, minlength=len(moments.mean)).astype(np.float32) / len(moments.lenders)
    centres = np.array([matmul(term.T, shares) for term in regressors.terms])
    design = np.empty((len(entries.values), len(centres) + 1))
    design[:, :-1] = (regressors.terms[:, entries.rows, entries.columns] - centres[:, entries.columns]).T
    design[:, -1] = entries.values - moments.mean[entries.columns]
    solved = process.solve(design)
    coefficients = _coefficients(design, solved)
    mix = np.append(-coefficients, 1.0)
    weights = matmul(solved, mix)
    means = regressors.trend(coefficients) + (moments.mean - coefficients @ centres).astype(np.float32)
    return means + process.means(weights), entries.misfits(matmul(design, mix), weights), coefficients


def _coefficients(design: Array, weighted: Array) -> Array:
    """Of the last column on the others. The ridge is a prior that no term explains much more than all there is."""
    normal, variances = matmul(design.T, weighted), np.mean(design[:, :-1] ** 2, axis=0)
    units = np.sqrt(np.where(variances > 1e-12, variances, np.inf))
    products, right = normal[:-1, :-1] / units / units[:, None], normal[:-1, -1] / units
    left = normal[-1, -1]
    for _ in range(3):
        ridge = len(right) * left / len(design) * np.eye(len(right))
        solution = least_squares(products + ridge, right, cutoff=1e-10)
        left = max(normal[-1, -1] - solution @ right, 0.0)
    return np.asarray(solution / units)


def _first_guess(regressors: Regressors, known: Array) -> Array:
    """A plain regression on the proxy, and an offset for each object."""
    n, (i, j) = len(known), np.nonzero(~np.isnan(known))
    design = np.column_stack([regressors.terms[:, i, j].T, known[i, j]]).astype(np.float64)
    design -= design.mean(axis=0)
    guess = regressors.trend(_coefficients(design, design))
    guess = (guess + guess.T) / 2
    left = known[i, j] - guess[i, j]
    level, offsets, counts = left.mean(), np.zeros(n), np.bincount(i, minlength=n)
    for _ in range(_OFFSET_ROUNDS):
        offsets += 0.7 * (np.bincount(i, left - level - offsets[j], n) / (counts + 1) - offsets)
    guess += (level + (offsets[:, None] + offsets)).astype(np.float32)
    return np.where(np.isnan(known), guess, known)


@stored("filled", "coefficients", "lenders", "misfit", proxy=Proxy, scale=Scale, rung=Rung)
@dataclass(frozen=True, eq=False)
class RowModel:
    """A finished fit, which places new objects."""

    proxy: Proxy
    scale: Scale
    filled: Array
    coefficients: Array
    lenders: Array
    rung: Rung
    misfit: float  # of a typical row

    def predict_all(self) -> Array:
        everyone = np.arange(len(self.filled))
        return np.asarray(
            self.scale.entries(self.filled.astype(np.float64)) * self.scale.unit_of(everyone[:, None], everyone)
        )

    @cached_property
    def _prior(self) -> tuple[Terms, _Borrowing, Array]:
        regressors = Regressors(self.proxy)
        moments = _Moments(self.filled, self.lenders, regressors)
        prior = _Borrowing(moments, self.coefficients)
        regressors.terms = regressors.terms[:0].copy()  # the bulk of the memory, and no longer needed
        return regressors.maker, prior, moments.covariance(prior.smooth, self.rung)

    def prior_means(self, new: SideData) -> Array:
        """The rows of new objects on the model's scale, before any of their entries is known."""
        maker, prior, _ = self._prior
        terms, kinship = maker.of_new(new)
        return prior.means(_combined(terms, self.coefficients), kinship)

    def process(self, rows: Array, means: Array) -> tuple[Process, Array | float]:
        """For new rows of kernel entries, with NaN for gaps; and the units that they were divided by."""
        units, gaps = self._units(rows, means), np.isnan(rows)
        targets = np.where(gaps, np.nan, self.scale.targets(np.where(gaps, 1.0, rows / units)))
        return Process(self._prior[2], None, self.rung.noise, Entries.of(targets)), units

    def predict_rows(self, rows: Array, means: Array) -> Array:
        process, units = self.process(rows, means)
        return np.asarray(self.scale.entries(conditioned(process, means)[0].astype(np.float64)) * units)

    def _units(self, rows: Array, means: Array) -> Array | float:
        """Outsized objects were scaled down. A new one is outsized as far as its entries exceed their prior."""
        if self.scale.units is None:
            return 1.0
        expected = np.where(np.isnan(rows), 0.0, np.abs(self.scale.entries(means.astype(np.float64)))).sum(axis=1)
        found = np.nansum(np.abs(rows) / self.scale.units, axis=1)
        own = np.divide(found, expected, out=np.ones(len(rows)), where=expected > 0)
        return np.asarray(np.clip(own, 1.0, 2 * self.scale.units.max())[:, None] * self.scale.units)
