"""A test of whether a learning algorithm can be run from kernel values alone.

Two sets of instances have the same kernel matrix exactly when one is a rotation of the other. So an algorithm is
kernelizable exactly when rotations do not change its predictions (Warmuth, Kotlowski and Zhou, 2012).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gramsmith._display import Displayed, Summary
from gramsmith._errors import InputError
from gramsmith._inputs import as_real, check_choice, check_integer, check_positive
from gramsmith._numerics.linalg import norm, qr
from gramsmith._numerics.seeds import as_generator
from gramsmith._types import Array, RandomState

_FORMS = {"vector": "X c", "asymmetric": "X C Y'", "symmetric": "X C X' + c I"}
_N_QUERIES = 8
_LENGTHS = (1.0, 0.5, 3.0)  # of typical instances, in turn: some faults show only at one scale
_ENLARGEMENTS = (1.0, 4.0, 16.0, 64.0)  # tried while a penalty hides the data and all predictions are the same
# A difference counts only if moving the instances by far more than a rotation's round-off causes a far smaller one.
_NUDGE = 1e-12
_MARGIN = 100.0
_LEAST_SPREAD = 1e-4  # of the predictions' size, so that nearly equal ones are not judged by their round-off
_REASONS = {
    "predictions": "A rotation leaves every kernel value as it was, but changes the predictions.",
    "form": "The weights are not of the form {form}: part of them lies outside the span of the instances.",
    "coefficients": "The weights do not turn with the instances, so their coefficients depend on the coordinates.",
}

Sides = Array | tuple[Array, ...]  # X, or (X, Y)
# What an algorithm takes depends on the case, so its arguments cannot be typed as `Sides`.
Algorithm = Callable[[Any, Array, Any], ArrayLike]
WeightsFunction = Callable[[Any, Array], ArrayLike]


@dataclass(frozen=True, repr=False, eq=False)
class Counterexample(Displayed):
    """Data on which an algorithm breaks the criterion. Rows are instances; asymmetric data are (X, Y) tuples.

    Attributes
    ----------
    kind : "predictions", "form" or "coefficients"
    reason : str
    instances, labels, queries
        What the algorithm was given.
    rotation
        The orthogonal U, or (U, V). The rotated instances are ``instances @ U.T``.
    rotated_instances, rotated_queries
    expected, found : arrays
        By kind: the predictions before and after the rotation; the nearest weights of the right form, and the
        weights; the weights rotated, and the weights learnt from the rotated instances.
    difference : float
        The distance between `expected` and `found`, relative to the larger; for predictions, to the larger spread.
    """

    kind: str
    reason: str
    instances: Sides
    labels: Array
    queries: Sides
    rotation: Sides
    rotated_instances: Sides
    rotated_queries: Sides
    expected: Array
    found: Array
    difference: float

    def _summary(self) -> Summary:
        facts = [("relative difference", self.difference), ("instances", len(self.labels))]
        return Summary("Not kernelizable", facts, notes=[self.reason])


@dataclass(frozen=True, repr=False, eq=False)
class KernelizableCheck(Displayed):
    """The outcome of `check_kernelizable`, truthy for a pass. `n_trials` counts the trials that gave a verdict."""

    counterexample: Counterexample | None
    n_trials: int
    _notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.counterexample is None

    def __bool__(self) -> bool:
        return self.passed

    def _summary(self) -> Summary:
        if self.counterexample is not None:
            return self.counterexample._summary()
        headline = f"No counterexample in {self.n_trials} random rotations: evidence of kernelizability, not proof"
        return Summary(headline, notes=self._notes)


@dataclass(frozen=True)
class _Trial:
    """One data set. Each tuple has an entry for X, and one for Y if the instances are asymmetric."""

    case: str
    instances: tuple[Array, ...]
    labels: Array
    queries: tuple[Array, ...]
    rotations: tuple[Array, ...]

    def mapped(self, move: Callable[[Array, Array], Array]) -> "_Trial":
        instances, queries = (tuple(map(move, part, self.rotations)) for part in (self.instances, self.queries))
        return replace(self, instances=instances, queries=queries)

    def scaled(self, factor: float) -> "_Trial":
        return self.mapped(lambda X, _: factor * X)

    def handed_over(self, sides: tuple[Array, ...]) -> Sides:
        """As the user's functions take them, and as copies, which they may overwrite."""
        return tuple(side.copy() for side in sides) if self.case == "asymmetric" else sides[0].copy()

    def predictions(self, algorithm: Algorithm) -> Array:
        answer = algorithm(self.handed_over(self.instances), self.labels.copy(), self.handed_over(self.queries))
        predictions = as_real(answer, "The algorithm's answer")
        if predictions.shape[:1] != (_N_QUERIES,):
            raise InputError(
                f"algorithm(instances, labels, queries) returned shape {predictions.shape} for {_N_QUERIES} queries. "
                "It must return a prediction for each row of the queries."
            )
        return predictions

    def weights(self, learn: WeightsFunction) -> Array:
        W = as_real(learn(self.handed_over(self.instances), self.labels.copy()), "The answer of weights")
        widths = len(self.rotations[0]), len(self.rotations[-1])
        W, shape = (W.squeeze(), widths[:1]) if self.case == "vector" else (W, widths)
        if W.shape != shape:
            raise InputError(
                f"weights(instances, labels) returned shape {W.shape}. For {self.case} instances it must be {shape}."
            )
        return W

    def turned(self, W: Array) -> Array:
        turned: Array = self.rotations[0] @ W
        return turned if self.case == "vector" else turned @ self.rotations[-1].T

    def nearest_of_form(self, W: Array) -> Array:
        projectors = [Q @ Q.T for Q, _ in (qr(side.T) for side in self.instances)]
        if self.case == "vector":
            return np.asarray(projectors[0] @ W)
        inside = np.asarray(projectors[0] @ W @ projectors[-1])
        spare = len(W) - len(self.labels)
        if self.case == "asymmetric" or spare <= 0:
            return inside
        return np.asarray(inside + np.trace(W - inside) / spare * (np.eye(len(W)) - projectors[0]))


def check_kernelizable(
    algorithm: Algorithm,
    instances: str = "vector",
    *,
    weights: WeightsFunction | None = None,
    labels: str = "signs",
    n_features: int | tuple[int, int] = 12,
    n_instances: int | None = None,
    n_trials: int = 20,
    tol: float = 1e-6,
    random_state: RandomState = 0,
) -> KernelizableCheck:
    """Look for a rotation of the instances that changes what an algorithm predicts.

    A counterexample shows that the algorithm cannot be run from kernel values. A pass is evidence, not proof.

    Parameters
    ----------
    algorithm : callable
        ``algorithm(instances, labels, queries)`` learns afresh and returns a prediction for each query. Rows are
        instances. It must be deterministic.
    instances : "vector", "asymmetric" or "symmetric"
        Whether an instance is x, x y' or x x'. Asymmetric instances and queries are (X, Y) tuples, and the two sides
        are rotated independently.
    weights : callable, optional
        ``weights(instances, labels)`` returns the learnt vector or matrix. It must then also have the form X c, X C Y'
        or X C X' + c I, with coefficients that rotations do not change.
    labels : "signs", "real" or "positive"
        The labels to draw: -1 and 1, any numbers, or numbers between 0 and 1.
    n_features : int, or a pair for asymmetric instances
    n_instances : int, optional
        By default the trials alternate between fewer and more instances than features. The form can be broken only
        with fewer.
    n_trials : int
    tol : float
        The relative difference that counts. Raise it for an algorithm that works in single precision or stops early.
    random_state : int or numpy.random.Generator

    Returns
    -------
    An object with ``passed``, ``counterexample`` (or None) and ``n_trials``, which is truthy for a pass.

    Raises
    ------
    InputError
        If an answer has the wrong shape or differs between two identical calls, or if no trial gives a verdict because
        the answers are not finite or round-off alone changes them.

    Examples
    --------
    >>> def least_squares(X, y, queries):
    ...     return queries @ np.linalg.pinv(X) @ y
    >>> check_kernelizable(least_squares).passed
    True
    >>> def first_feature(X, y, queries):
    ...     return queries[:, 0] * (X[:, 0] @ y)
    >>> check_kernelizable(first_feature).counterexample.kind
    'predictions'
    """
    check_choice(instances, "instances", tuple(_FORMS))
    check_choice(labels, "labels", ("signs", "real", "positive"))
    if not callable(algorithm) or not (weights is None or callable(weights)):
        raise InputError("Pass functions: algorithm(instances, labels, queries), and weights(instances, labels).")
    tol, widths = check_positive(tol, "tol"), _widths(n_features, instances)
    sizes = [max(2, min(widths) // 2), 2 * max(widths) + 6]
    sizes = sizes if n_instances is None else [check_integer(n_instances, "n_instances", minimum=2)]
    rng = as_generator(random_state)

    verdicts = informative = 0
    for number in range(check_integer(n_trials, "n_trials", minimum=1)):
        drawn = _draw(rng, instances, labels, sizes[number % len(sizes)], widths, reflect=number % 4 >= 2)
        for enlargement in _ENLARGEMENTS:
            trial = drawn.scaled(_LENGTHS[number % len(_LENGTHS)] * enlargement)
            predictions = trial.predictions(algorithm)
            if (predictions != predictions[0]).any():
                informative += 1
                break
        outcome = _judge(trial, predictions, algorithm, weights, tol, rng)
        if isinstance(outcome, Counterexample):
            return KernelizableCheck(outcome, verdicts + 1)
        verdicts += outcome
    if verdicts == 0:
        raise InputError(
            "No trial gave a verdict: the algorithm's answers were not finite, or round-off alone changed them. "
            "Lower its learning rate, or choose other labels."
        )
    notes = [f"{n_trials - verdicts} more trials were unstable and gave no verdict."] * (verdicts < n_trials)
    notes += ["The predictions never depended on the query, so this says little."] * (informative == 0)
    return KernelizableCheck(None, verdicts, tuple(notes))


def _widths(n_features: int | tuple[int, int], case: str) -> list[int]:
    if case == "asymmetric" and isinstance(n_features, tuple | list) and len(n_features) == 2:
        return [check_integer(width, "n_features", minimum=2) for width in n_features]
    width = check_integer(n_features, "n_features", minimum=2)
    # Unequal sides expose a weight matrix that is transposed.
    return [width, max(2, width - 2)] if case == "asymmetric" else [width]


def _draw(rng: Generator, case: str, labels: str, size: int, widths: list[int], *, reflect: bool) -> _Trial:
    """Instances of about unit length, with labels that they partly explain, so that there is something to learn."""
    sides = [rng.normal(size=(size + _N_QUERIES, width)) / np.sqrt(width) for width in widths]
    factors = [side[:size] @ rng.normal(size=side.shape[1]) for side in sides]
    y = (factors[0] if case == "vector" else factors[0] * factors[-1]) + 0.1 * rng.normal(size=size)
    y -= np.median(y)
    y = {"signs": np.where(y > 0, 1.0, -1.0), "real": y, "positive": (1 + np.tanh(y / y.std())) / 2}[labels]
    rotations = []
    for width in widths:
        Q, R = qr(rng.normal(size=(width, width)))
        Q = Q * np.sign(R.diagonal())  # uniform on the orthogonal group
        Q[:, 0] *= np.linalg.slogdet(Q).sign * (-1 if reflect else 1)
        rotations.append(Q)
    return _Trial(case, tuple(side[:size] for side in sides), y, tuple(side[size:] for side in sides), tuple(rotations))


def _judge(
    trial: _Trial, predictions: Array, algorithm: Algorithm, weights: WeightsFunction | None, tol: float, rng: Generator
) -> Counterexample | bool:
    """A counterexample, or else whether the trial was stable enough to count as a pass."""
    rotated, predict = trial.mapped(lambda X, U: X @ U.T), partial(_Trial.predictions, algorithm=algorithm)
    comparisons = [("predictions", predict, predictions, predictions, predict(rotated))]
    if weights is not None:
        learn = partial(_Trial.weights, learn=weights)
        if not np.isfinite(W := learn(trial)).all():
            return False
        comparisons.append(("form", learn, W, trial.nearest_of_form(W), W))
        comparisons.append(("coefficients", learn, W, trial.turned(W), learn(rotated)))

    for kind, run, answer, expected, found in comparisons:
        if not np.isfinite(answer).all():
            return False
        # An intercept must not hide what happens to the part of the predictions that depends on the query.
        distance = partial(_difference, centred=kind == "predictions")
        if (difference := distance(expected, found)) <= tol:
            continue
        if distance(answer, run(trial)) > tol:
            raise InputError("The algorithm gave two answers for the same data. Fix its random seed inside each call.")
        nudged = trial.mapped(lambda X, _: X * (1 + _NUDGE * rng.normal(size=X.shape)))
        if _MARGIN * distance(answer, run(nudged)) > min(difference, 1.0):
            return False
        return Counterexample(
            kind=kind,
            reason=_REASONS[kind].format(form=_FORMS[trial.case]),
            instances=trial.handed_over(trial.instances),
            labels=trial.labels,
            queries=trial.handed_over(trial.queries),
            rotation=trial.handed_over(trial.rotations),
            rotated_instances=trial.handed_over(rotated.instances),
            rotated_queries=trial.handed_over(rotated.queries),
            expected=expected,
            found=found,
            difference=difference,
        )
    return True


def _difference(a: Array, b: Array, *, centred: bool) -> float:
    if a.shape != b.shape or not np.isfinite(b).all():
        return np.inf
    size = max(norm(a), norm(b))
    if centred:
        size = max(norm(a - a.mean(axis=0)), norm(b - b.mean(axis=0)), _LEAST_SPREAD * size)
    return norm(a / size - b / size) if size else 0.0
