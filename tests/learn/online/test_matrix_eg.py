import warnings

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures

import gramsmith as gs
from gramsmith._learn.online import exponent
from gramsmith._learn.online import matrix_eg as learner
from gramsmith._numerics import linalg
from gramsmith.estimators import MatrixEGRegressor
from tests.learn.online.explicit import features_of, matrix_eg, quadratic, with_duplicates

pytestmark = pytest.mark.filterwarnings("ignore:.*out of the model's reach")


def smooth(p, y):
    return np.hypot(1, p - y) - 1, (p - y) / np.hypot(1, p - y)


SLOPES = {
    "squared": lambda p, y: 2 * (p - y),
    "absolute": lambda p, y: np.sign(p - y),
    smooth: lambda p, y: smooth(p, y)[1],
}


def targets(X, noise=0.05):
    return (0.8 * X[:, 0] + 0.6 * X[:, 1]) ** 2 + noise * np.random.default_rng(1).random(len(X))


def dense(model):
    X = model.dictionary_
    return X.T @ model.coef_ @ X + model.identity_coef_ * np.eye(X.shape[1])


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize(("n", "d"), [(12, 30), (40, 5), (250, 4)])
@pytest.mark.parametrize("normalise", [True, False])
def test_matches_explicit_features(normalise, n, d, loss):
    X, queries = with_duplicates(n, d), with_duplicates(9, d, seed=1)
    y, eta = targets(X), 1.5 if normalise else 0.1
    W, predictions = matrix_eg(X, y, eta, slope=SLOPES[loss], normalise=normalise)
    model = MatrixEGRegressor(kernel="linear", loss=loss, eta=eta, feature_dim=None if normalise else np.inf).fit(X, y)
    assert model.predict(queries[:1]) == pytest.approx(quadratic(W, queries[:1]), abs=1e-9)
    assert model.predict(queries) == pytest.approx(quadratic(W, queries), abs=1e-9)
    assert dense(model) == pytest.approx(W, abs=1e-8)
    if loss == "squared":
        assert model.cumulative_loss_ == pytest.approx(((predictions - y) ** 2).sum(), abs=1e-9)


@pytest.mark.parametrize("feature_dim", [None, 100])
def test_a_sorted_stream_with_a_gaussian_kernel_stays_exact(feature_dim):
    X = np.linspace(-2, 2, 150)[:, None]
    j = np.arange(100)
    features = np.exp(-(X**2)) * X**j * np.sqrt(np.cumprod(np.append(1.0, 2 / j[1:])))
    y = 0.3 + 0.2 * np.sin(3 * X[:, 0])
    W, _ = matrix_eg(features, y, 0.7, normalise=feature_dim is not None)
    model = MatrixEGRegressor(gamma=1.0, eta=0.7, feature_dim=feature_dim).fit(X, y)
    assert model.predict(X) == pytest.approx(quadratic(W, features), abs=1e-9)
    assert model.predict(X[7:8]) == pytest.approx(quadratic(W, features[7:8]), abs=1e-9)


@pytest.mark.parametrize("order", [np.sort, np.array])
def test_the_polynomial_kernel_knows_its_dimension(order):
    X = order(np.random.default_rng(0).uniform(-1, 1, 200))[:, None]
    features = PolynomialFeatures(3).fit_transform(X) * np.sqrt([1, 3, 3, 1])
    y = X[:, 0] ** 2
    model = MatrixEGRegressor(kernel="poly", eta=0.05).fit(X, y)
    assert model.feature_dim_ == 4
    assert len(model.dictionary_) < 70
    assert model.predict(X) == pytest.approx(quadratic(matrix_eg(features, y, 0.05)[0], features), abs=1e-8)
    assert MatrixEGRegressor(kernel="poly", coef0=0, degree=2).fit(np.eye(3), np.ones(3)).feature_dim_ == 6


@pytest.mark.parametrize("target", [-1e3, 0.0, 1e3])
@pytest.mark.parametrize("d", [4, 50])
def test_exponents_far_beyond_overflow_stay_exact(d, target):
    X, eta = with_duplicates(120, d)[: 120 if d == 4 else 20], 1.0 if target else 5.0
    y = np.full(len(X), target)
    W, _ = matrix_eg(X, y, eta)
    model = MatrixEGRegressor(kernel="linear", eta=eta).fit(X, y)
    assert model.predict(X) == pytest.approx(quadratic(W, X), abs=1e-8)
    assert np.trace(dense(model)) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("eta", "scale"), [(1e6, 1.0), (1.0, 1e90), (1e300, 1e9), ("auto", 1e90)])
def test_never_overflows(kernel, eta, scale):
    X = with_duplicates(40, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gs.DataWarning)
        model = MatrixEGRegressor(kernel=kernel, eta=eta).fit(X, scale * targets(X))
    predictions = np.append(model.predict(X[:1]), model.predict(X))
    assert np.isfinite([*predictions, *model.coef_.ravel(), model.cumulative_loss_]).all()
    assert (predictions >= 0).all()
    if kernel == "rbf":
        assert any("cut short" in str(warning.message) for warning in caught) == (eta != "auto")
    else:
        assert (predictions[1:] <= (X**2).sum(axis=1) * (1 + 1e-9)).all()


def test_an_update_and_a_prediction_decompose_nothing_large(monkeypatch):
    X = with_duplicates(200, 8)
    sizes = []

    def recorded(decompose):
        return lambda A, **options: sizes.append(len(A)) or decompose(A, **options)

    monkeypatch.setattr(learner, "eigh", recorded(linalg.eigh))
    for name in ("eigvalsh", "cholesky"):
        monkeypatch.setattr(linalg, name, recorded(getattr(linalg, name)))
    MatrixEGRegressor(feature_dim=1000).fit(X, targets(X) / 4).predict(X[:2])
    assert len(sizes) > 200
    assert max(sizes) < 40


def test_kernel_eigh_gives_the_spectrum_of_the_weights():
    X = with_duplicates(12, 20)
    model = MatrixEGRegressor(kernel="linear", eta=20.0).fit(X, targets(X))
    w, _ = gs.kernel_eigh(model.dictionary_ @ model.dictionary_.T, model.coef_)
    assert w.sum() + 20 * model.identity_coef_ == pytest.approx(1)


@pytest.mark.parametrize(("kernel", "scale"), [("linear", 1e-6), ("linear", 1e6), ("rbf", 1.0)])
def test_the_default_rate_learns(kernel, scale):
    X = scale * with_duplicates(500, 3)
    y = targets(X, noise=0)
    assert MatrixEGRegressor(kernel=kernel).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.8


def test_a_dictionary_limit_costs_little():
    X = with_duplicates(300, 2)
    full, small = (MatrixEGRegressor(max_dictionary=m, eta=0.3).fit(X, targets(X)) for m in (None, 40))
    assert len(small.dictionary_) <= 40
    assert small.predict(X) == pytest.approx(full.predict(X), rel=0.01)


@pytest.mark.parametrize("solver", ["online", "batch"])
def test_a_singular_kernel_in_single_precision_is_accepted(solver):
    X = with_duplicates(80, 4)
    K, y = (X @ X.T).astype(np.float32), targets(X)
    model = MatrixEGRegressor(kernel="precomputed", feature_dim=4, eta=1.0, solver=solver).fit(K, y)
    exact = MatrixEGRegressor(kernel="linear", eta=1.0, solver=solver).fit(X, y)
    assert model.predict(K, diagonal=K.diagonal()) == pytest.approx(exact.predict(X), abs=1e-3)


@pytest.mark.parametrize("solver", ["online", "batch"])
def test_a_dimension_below_the_rank_is_refused(solver):
    with pytest.raises(gs.InputError, match="feature_dim is 3, but"):
        MatrixEGRegressor(feature_dim=3, solver=solver).fit(np.eye(6), np.ones(6))


def test_targets_out_of_reach_and_a_missing_diagonal_are_pointed_out():
    X = with_duplicates(20, 30)
    with pytest.warns(gs.DataWarning, match="20 of the 20 targets"):
        model = MatrixEGRegressor(kernel="precomputed").fit(X @ X.T, -np.ones(20))
    with pytest.warns(gs.DataWarning, match="diagonal="):
        projected = model.predict(X @ X.T)
    assert projected == pytest.approx(model.predict(X @ X.T, diagonal=(X**2).sum(axis=1)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"loss": "hinge"}, "loss must be"),
        ({"loss": lambda p, y: p - y}, "two arrays"),
        ({"loss": lambda p, y: (p, p * np.nan)}, "must be finite"),
        ({"solver": "batch", "max_dictionary": 5}, "max_dictionary is for"),
        ({"feature_dim": 2.5}, "whole number"),
    ],
)
def test_bad_settings_are_named(setting, message):
    with pytest.raises(gs.InputError, match=message):
        MatrixEGRegressor(**setting).fit(np.eye(3), np.ones(3))


def test_a_penalty_that_the_update_ignores_is_pointed_out():
    with pytest.warns(gs.DataWarning, match="alpha=1.0 has no effect"):
        MatrixEGRegressor(alpha=1.0).fit(np.eye(3), np.ones(3))


def oracle(X, y, loss, alpha, normalise=True):
    cp = pytest.importorskip("cvxpy")
    d = X.shape[1]
    W = cp.Variable((d, d), PSD=True)
    errors = cp.sum(cp.multiply(X @ W, X), axis=1) - y
    fit = {"squared": cp.sum_squares(errors), "absolute": cp.norm1(errors), huber: cp.sum(cp.huber(errors, 0.05))}[loss]
    offset = np.log(d) if normalise else d - cp.trace(W)
    penalty = alpha * (offset - cp.von_neumann_entr(W)) if alpha else 0
    problem = cp.Problem(cp.Minimize(fit + penalty), [cp.trace(W) == 1] if normalise else [])
    problem.solve(solver="CLARABEL")
    return problem.value, W.value


def huber(p, y):
    clipped = np.clip(p - y, -0.05, 0.05)
    return clipped * (2 * (p - y) - clipped), 2 * clipped


@pytest.mark.parametrize("loss", ["squared", "absolute", huber])
@pytest.mark.parametrize(("n", "d", "alpha"), [(40, 4, 0.0), (40, 4, 0.1), (8, 12, 0.0), (7, 6, 0.02)])
def test_the_batch_solver_matches_cvxpy(n, d, alpha, loss):
    X = with_duplicates(n, d)
    y = 0.3 * targets(X) + 0.1 * np.random.default_rng(2).normal(size=n)
    value, W = oracle(X, y, loss, alpha)
    model = MatrixEGRegressor(kernel="precomputed", feature_dim=d, solver="batch", loss=loss, alpha=alpha)
    model.fit(X @ X.T, y)
    kept = X[model.dictionary_indices_]
    ours = kept.T @ model.coef_ @ kept + model.identity_coef_ * np.eye(d)
    assert model.objective_ == pytest.approx(value, rel=2e-6, abs=1e-7)
    assert model.objective_ - model.dual_gap_ <= value + 1e-7
    assert np.trace(ours) == pytest.approx(1)
    assert np.linalg.eigvalsh(ours)[0] > -1e-10
    assert model.predict(X @ X.T, diagonal=(X**2).sum(axis=1)) == pytest.approx(quadratic(ours, X), abs=1e-10)
    if alpha or (n > d * d and loss == "squared"):
        assert ours == pytest.approx(W, abs=5e-4)


@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_the_batch_solver_in_infinite_dimension(alpha):
    X = np.random.default_rng(0).normal(size=(6, 2))
    y, features = np.linspace(0.1, 0.9, 6), features_of(rbf_kernel(X))
    # One spare dimension takes whatever part of the unit trace the span does not want.
    value, _ = oracle(features if alpha else np.pad(features, ((0, 0), (0, 1))), y, "squared", alpha, not alpha)
    model = MatrixEGRegressor(solver="batch", alpha=alpha).fit(X, y)
    assert model.objective_ == pytest.approx(value, rel=2e-6)
    assert model.predict([[50.0, 50.0]]) == pytest.approx([1.0 if alpha else 0.0])


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_batch_solver_ignores_units(scale):
    X = with_duplicates(3000, 4)
    y = targets(X)
    plain, scaled = (MatrixEGRegressor(kernel="linear", solver="batch").fit(s * X, s * s * y) for s in (1, scale))
    assert dense(scaled) == pytest.approx(dense(plain), abs=1e-5)


def test_the_batch_solver_says_when_it_stops_early():
    X = with_duplicates(40, 4)
    with pytest.warns(gs.ConvergenceWarning, match="Raise max_iter"):
        model = MatrixEGRegressor(kernel="linear", solver="batch", loss="absolute", max_iter=2).fit(X, targets(X))
    assert np.trace(dense(model)) == pytest.approx(1)
    assert not hasattr(model, "partial_fit")
    assert not hasattr(model, "cumulative_loss_")


def test_kernel_values_whose_gradients_underflow_are_refused():
    X = np.random.default_rng(0).normal(size=(5, 3)) * 1e-90
    with pytest.raises(gs.InputError, match="underflows"):
        MatrixEGRegressor(kernel="linear").fit(X, X[:, 0] ** 2)


@pytest.mark.parametrize("options", [{}, {"max_dictionary": 25}, {"kernel": "poly", "degree": 2}])
def test_when_steps_are_added_to_the_exponent_changes_nothing(monkeypatch, tmp_path, options):
    X = np.random.default_rng(0).normal(size=(110, 3))
    y = np.sin(X[:, 0]) ** 2
    expected = MatrixEGRegressor(**options).fit(X, y)
    monkeypatch.setattr(exponent, "_WAITING", 3)
    model = MatrixEGRegressor(**options).fit(X, y)
    assert model.cumulative_loss_ == pytest.approx(expected.cumulative_loss_, rel=1e-10)
    assert model.predict(X[:1] + 0.1) == pytest.approx(expected.predict(X[:1] + 0.1), rel=1e-9)
    MatrixEGRegressor(**options).fit(X[:80], y[:80]).save(tmp_path / "model.npz")
    assert gs.load(tmp_path / "model.npz").partial_fit(X[80:], y[80:]).cumulative_loss_ == model.cumulative_loss_
