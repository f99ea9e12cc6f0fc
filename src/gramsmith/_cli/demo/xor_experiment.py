"""The experiment in section 4 of Graepel's paper: an SVM for XOR, trained on completions of its kernel matrix."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from gramsmith._complete.api import complete
from gramsmith._errors import DataWarning
from gramsmith._numerics import linalg
from gramsmith._progress import Report, silent
from gramsmith._types import Array

N_TRAINING, N_TEST, N_MASKS = 40, 1000, 30
FRACTIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
METHODS = ("sdp", "spectral")
MEASURES = ("test_error", "support_vectors", "kernel_error", "seconds")

# Of the largest eigenvalue. It makes every kernel separate the classes, and is too small to show in one that does.
_RIDGE = 1e-13


def kernel(first: Array, second: Array) -> Array:
    return linalg.matmul(first, second.T) ** 2


@dataclass(frozen=True, eq=False)
class Sample:
    points: Array

    @property
    def classes(self) -> Array:
        return np.where(self.points[:, 0] * self.points[:, 1] > 0, 1, -1)


@dataclass(frozen=True, eq=False)
class Machine:
    """A hard-margin SVM, whose decision function is +1 and -1 on the support vectors."""

    coefficients: Array
    intercept: float

    @classmethod
    def trained(cls, K: Array, classes: Array) -> "Machine":
        """Find the shortest w with w'(x - z) >= 1 for all x and z of unlike class, by non-negative least squares.

        XOR's margin is about 1e-3, at which an SVM library's single-precision cache miscounts the support vectors.
        """
        values, vectors = linalg.eigh(K)
        features = vectors * np.sqrt(np.maximum(values / values[-1], 0) + _RIDGE)
        positive, negative = np.nonzero(classes[:, None] > classes)
        system = np.vstack([(features[positive] - features[negative]).T, np.ones(len(positive))])
        multipliers = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(positive))[0]
        coefficients = np.bincount(positive, multipliers, len(K)) - np.bincount(negative, multipliers, len(K))
        outputs = values[-1] * linalg.matmul(features, linalg.matmul(features.T, coefficients))
        high, low = outputs[classes > 0].min(), outputs[classes < 0].max()
        return cls(2 * coefficients / (high - low), float((high + low) / (low - high)))

    def decide(self, rows: Array) -> Array:
        return linalg.matmul(rows, self.coefficients) + self.intercept


@dataclass(frozen=True, eq=False)
class Experiment:
    """Fixed training and test samples. Test points are compared with training points by the true kernel."""

    training: Sample
    test: Sample
    seed: int

    @classmethod
    def drawn(cls, seed: int) -> "Experiment":
        points = np.random.default_rng(seed).uniform(-1, 1, (N_TRAINING + N_TEST, 2))
        return cls(Sample(points[:N_TRAINING]), Sample(points[N_TRAINING:]), seed)

    @property
    def K(self) -> Array:
        return linalg.gram(self.training.points) ** 2

    def scores(self, K: Array) -> dict[str, float]:
        machine = Machine.trained(K, self.training.classes)
        decisions = machine.decide(kernel(self.test.points, self.training.points))
        return {
            "test_error": float(np.mean(decisions * self.test.classes <= 0)),
            "support_vectors": int(np.count_nonzero(machine.coefficients)),
            "kernel_error": linalg.norm(K - self.K) / linalg.norm(self.K),
        }

    def run(self, fractions: Sequence[float], n_masks: int, report: Report = silent) -> "Results":
        """Hide each off-diagonal pair with probability 1 - d, for each d of `fractions`, and complete it both ways."""
        rng, K = np.random.default_rng([self.seed, 1]), self.K
        values = np.empty((len(METHODS), len(MEASURES), len(fractions), n_masks))
        for done, (row, mask) in enumerate(np.ndindex(len(fractions), n_masks)):
            report("XOR", done, len(fractions) * n_masks, f"d = {fractions[row]:g}")
            hidden = np.triu(rng.random(K.shape) >= fractions[row], 1)
            given = np.where(hidden | hidden.T, np.nan, K)
            for method, found in zip(METHODS, values, strict=True):
                start = time.perf_counter()
                completed = _completed(given, method)
                scores = {"seconds": time.perf_counter() - start} | self.scores(completed)
                found[:, row, mask] = [scores[measure] for measure in MEASURES]
        return Results(tuple(fractions), values, self.scores(K))


def _completed(given: Array, method: str) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # thin masks leave some points without a pair, as in the paper
        return np.asarray(complete(given, method=method).matrix)


@dataclass(frozen=True, eq=False)
class Results:
    fractions: tuple[float, ...]
    values: Array  # by method, measure, fraction and mask
    full: dict[str, float]  # the scores of the kernel with nothing hidden

    def mean(self, method: str, measure: str) -> Array:
        return np.asarray(self._of(method, measure).mean(axis=1))

    def standard_error(self, method: str, measure: str) -> Array:
        """The standard deviation of that mean, which the paper's error bars show."""
        values = self._of(method, measure)
        return np.asarray(values.std(axis=1, ddof=1) / np.sqrt(values.shape[1]))

    def _of(self, method: str, measure: str) -> Array:
        return np.asarray(self.values[METHODS.index(method), MEASURES.index(measure)])
