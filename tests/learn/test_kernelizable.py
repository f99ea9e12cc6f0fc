import numpy as np
import pytest
from sklearn.linear_model import Lasso, Perceptron, Ridge

import gramsmith as gs
from gramsmith.estimators import MatrixEGRegressor, OnlineKernelPCA, PairwiseClassifier, PairwiseRegressor
from tests.learn.online.explicit import matrix_eg, quadratic


def linear(weights):
    return lambda X, y, queries: queries @ weights(X, y)


def ridge(X, y):
    return Ridge(fit_intercept=False).fit(X, y).coef_


def perceptron(X, y):
    return Perceptron(fit_intercept=False, shuffle=False, tol=None, max_iter=5).fit(X, y).coef_[0]


def lasso(X, y):
    return Lasso(alpha=1.0).fit(X, y).coef_


def vector_eg(X, y):
    w = np.full(X.shape[1], 1 / X.shape[1])
    for x, target in zip(X, y, strict=True):
        w = w * np.exp(-0.3 * (w @ x - target) * x)
        w /= w.sum()
    return w


def in_span_by_coordinates(X, y):
    return X.T @ (y * np.abs(X).sum(axis=1))


@pytest.mark.parametrize("weights", [ridge, perceptron])
def test_passes_ridge_and_the_perceptron(weights):
    result = gs.check_kernelizable(linear(weights), weights=weights)
    assert result
    assert (result.passed, result.counterexample, result.n_trials) == (True, None, 20)
    assert "not proof" in repr(result)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weights", [lasso, vector_eg, in_span_by_coordinates])
def test_rejects_with_a_counterexample_that_can_be_replayed(weights, seed):
    algorithm = linear(weights)
    result = gs.check_kernelizable(algorithm, instances="vector", random_state=seed)
    found = result.counterexample
    assert not result
    assert "Not kernelizable" in repr(result)
    plain, turned = (
        np.vstack([found.instances, found.queries]),
        np.vstack([found.rotated_instances, found.rotated_queries]),
    )
    assert turned == pytest.approx(plain @ found.rotation.T)
    assert turned @ turned.T == pytest.approx(plain @ plain.T)
    assert algorithm(found.instances, found.labels, found.queries) == pytest.approx(found.expected)
    assert algorithm(found.rotated_instances, found.labels, found.rotated_queries) == pytest.approx(found.found)
    assert found.difference > 1e-3


def test_passes_matrix_eg_and_online_pca():
    def explicit(X, y):
        return matrix_eg(X, y, 0.3)[0]

    def ours(X, y, queries):
        return MatrixEGRegressor(kernel="linear").fit(X, y).predict(queries)

    def pca(X, y, queries):
        return OnlineKernelPCA(2, kernel="linear").fit(X).residuals(queries)

    assert gs.check_kernelizable(lambda X, y, Q: quadratic(explicit(X, y), Q), "symmetric", weights=explicit)
    with pytest.warns(gs.DataWarning):
        assert gs.check_kernelizable(ours, "symmetric", n_trials=6).n_trials == 6
    assert gs.check_kernelizable(pca, "symmetric", n_trials=6)


@pytest.mark.parametrize("Model", [PairwiseRegressor, PairwiseClassifier])
@pytest.mark.parametrize(
    "settings",
    [{"penalty": "frobenius"}, {"penalty": "trace"}, {"penalty": "elastic"}, {"penalty": "frobenius", "rank": 2}],
    ids=str,
)
def test_passes_the_pair_learners(Model, settings):
    def algorithm(instances, labels, queries):
        X, Y = (np.vstack(side) for side in zip(instances, queries, strict=True))
        pairs = np.arange(len(X)).repeat(2).reshape(-1, 2)
        model = Model(row_kernel=X @ X.T, col_kernel=Y @ Y.T, alpha=0.1, **settings).fit(pairs[: len(labels)], labels)
        return getattr(model, "decision_function", model.predict)(pairs[len(labels) :])

    def weights(instances, labels):
        n, m = (side.shape[1] for side in instances)
        units = (
            np.vstack([np.eye(n).repeat(m, axis=0), np.zeros(n)]),
            np.vstack([np.tile(np.eye(m), (n, 1)), np.zeros(m)]),
        )
        values = algorithm(instances, labels, units)
        return (values[:-1] - values[-1]).reshape(n, m)

    result = gs.check_kernelizable(algorithm, "asymmetric", weights=weights, n_features=(5, 4), n_trials=4)
    assert result.passed, result
    assert result.n_trials >= 3


def test_the_two_sides_turn_independently():
    def matching(instances, labels, queries):
        return (queries[0] * queries[1]).sum(axis=1)

    result = gs.check_kernelizable(matching, "asymmetric", n_features=(4, 4))
    assert len(result.counterexample.rotation) == 2


@pytest.mark.parametrize(
    ("instances", "weights", "kind"),
    [
        ("vector", in_span_by_coordinates, "coefficients"),
        ("vector", lambda X, y: X.T @ y + 1, "form"),
        ("symmetric", lambda X, y: (X.T * y) @ X + 3 * np.eye(12), None),
        ("symmetric", lambda X, y: (X.T * y) @ X + np.diag(np.arange(12)), "form"),
        ("symmetric", lambda X, y: (X.T * y) @ X + X[0, 0] * np.eye(12), "coefficients"),
        ("asymmetric", lambda XY, y: (XY[0].T * y) @ XY[1], None),
        ("asymmetric", lambda XY, y: (XY[0].T * y) @ XY[1] + np.eye(12, 10), "form"),
    ],
)
def test_the_form_of_the_weights(instances, weights, kind):
    result = gs.check_kernelizable(lambda X, y, queries: np.zeros(8), instances, weights=weights)
    assert (result.counterexample and result.counterexample.kind) == kind


def test_reflections_count():
    assert not gs.check_kernelizable(lambda X, y, Q: Q @ X[0] * np.linalg.det(X[:2]), n_features=2)


def test_round_off_in_a_chaotic_learner_is_no_counterexample():
    def chaotic(X, y, queries):
        state = np.abs(np.tanh(queries @ X[0]))
        for _ in range(200 if len(X) > 10 else 1):
            state = 3.9 * state * (1 - state)
        return state

    result = gs.check_kernelizable(chaotic)
    assert (result.passed, result.n_trials) == (True, 10)
    assert "unstable" in repr(result)


def test_an_algorithm_may_overwrite_its_arguments():
    def careless(X, y, queries):
        X *= y[:, None]
        return queries @ X.sum(axis=0)

    assert gs.check_kernelizable(careless)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algorithm": lambda X, y, Q: np.random.default_rng().random(len(Q))}, "random seed"),
        ({"algorithm": lambda X, y, Q: 1.0}, "a prediction for each"),
        ({"algorithm": lambda X, y, Q: np.full(len(Q), np.nan)}, "No trial gave a verdict"),
        ({"algorithm": linear(ridge), "weights": lambda X, y: y}, r"must be \(12,\)"),
        ({"algorithm": linear(ridge), "instances": "matrix"}, "instances must be one of"),
        ({"algorithm": Ridge()}, "Pass functions"),
    ],
)
def test_misuse_is_named(arguments, message):
    with pytest.raises(gs.InputError, match=message):
        gs.check_kernelizable(**arguments)


@pytest.mark.parametrize(("learner", "passes"), [(Ridge(), True), (Lasso(alpha=0.05), False)])
def test_a_large_intercept_changes_no_verdict(learner, passes):
    assert gs.check_kernelizable(lambda X, y, queries: learner.fit(X, y + 1e7).predict(queries)).passed == passes
