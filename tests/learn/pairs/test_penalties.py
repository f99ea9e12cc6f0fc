"""Biases, the two-step penalty, the closed form on a full grid, and the user's own spectral penalty."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gramsmith as gs
from gramsmith._learn.pairs import features
from gramsmith.estimators import PairwiseClassifier, PairwiseRegressor


def fit(case, logistic, **options):
    model = (PairwiseClassifier if logistic else PairwiseRegressor)(**case.kernels | options)
    return model.fit(case.pairs, case.y > 3 if logistic else case.y, case.weights)


def check_against_cvxpy(model, case, logistic, size_of, bias_alpha=None):
    (n, d), (m, e) = case.X.shape, case.Y.shape
    W, a, b = cp.Variable((d, e)), cp.Variable((n, 1)), cp.Variable((1, m))
    grid = case.X @ W @ case.Y.T + (cp.Variable() if logistic else np.average(case.y, weights=case.weights))
    size = size_of(W)
    if bias_alpha:
        grid = grid + a @ np.ones((1, m)) + np.ones((n, 1)) @ b
        size += (bias_alpha[0] * cp.sum_squares(a) + bias_alpha[1] * cp.sum_squares(b)) / 2
    z = grid[tuple(case.pairs.T)]
    losses = cp.logistic(cp.multiply(np.where(case.y > 3, -1, 1), z)) if logistic else cp.square(z - case.y) / 2
    optimum = cp.Problem(cp.Minimize(case.weights @ losses + size)).solve("SCS", eps=1e-9)
    assert_allclose(getattr(model, "decision_function", model.predict)(case.grid), grid.value.ravel(), atol=1e-4)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)
    assert not model.dual_gap_ > 1e-6 * optimum


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(
    ("penalty", "size_of"), [("frobenius", lambda W: cp.sum_squares(W) / 2), ("trace", cp.normNuc)]
)
def test_biases_agree_with_cvxpy(planted, logistic, penalty, size_of):
    case = planted()
    model = fit(case, logistic, penalty=penalty, alpha=1.0, biases=True, bias_alpha=(0.3, 4.0))
    check_against_cvxpy(model, case, logistic, size_of, (0.3, 4.0))


def test_biases_are_stored_and_are_zero_for_new_objects(planted, tmp_path):
    case = planted()
    model = fit(case, False, biases=True, penalty="frobenius")
    assert model.row_biases_[:-2].all() and not model.row_biases_[-2:].any()
    twin = case.kernels["row_kernel"][[4]]
    assert_allclose(model.predict([(0, 3)], row_kernel=twin), model.predict([(4, 3)]) - model.row_biases_[4])
    model.save(tmp_path / "model.npz")
    loaded = gs.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(case.grid), model.predict(case.grid))
    assert loaded.cv_results_.equals(model.cv_results_) and loaded.bias_alpha_ == model.bias_alpha_


def test_useless_kernels_leave_a_tuned_model_of_biases():
    rng = np.random.default_rng(0)
    X, Y, pairs = rng.normal(size=(90, 6)), rng.normal(size=(60, 6)), rng.integers(0, (90, 60), (4000, 2))
    y = 3 + rng.normal(size=90)[pairs[:, 0]] + 0.3 * rng.normal(size=60)[pairs[:, 1]] + rng.normal(size=4000)
    model = PairwiseRegressor(row_kernel=X @ X.T, col_kernel=Y @ Y.T, biases=True).fit(pairs[:1000], y[:1000])
    Z = np.hstack([np.eye(90)[pairs[:, 0]], np.eye(60)[pairs[:, 1]]])
    best = max(Ridge(alpha).fit(Z[:1000], y[:1000]).score(Z[1000:], y[1000:]) for alpha in (0.5, 1, 2, 4, 8))
    assert model.score(pairs[1000:], y[1000:]) >= best
    assert model.bias_alpha_[0] < model.bias_alpha_[1]


def full_grid(shape, ranks, seed=0):
    """Kernels with two more objects each than have labels, the labels, and weights of each row and column."""
    rng = np.random.default_rng(seed)
    X, Y = (rng.normal(size=(n + 2, rank)) / rank**0.5 for n, rank in zip(shape, ranks, strict=True))
    labels = X[:-2, :1] @ Y[:-2, :1].T + 0.3 * rng.normal(size=shape)
    u, v = (rng.uniform(1, 3, n) for n in shape)
    return 3 * X @ X.T, Y @ Y.T / 5, labels, u * v.mean() / u.mean(), v


@pytest.mark.parametrize("shape", [(9, 6), (6, 9), (1, 1), (4, 1)])
@pytest.mark.parametrize("ranks", [(20, 20), (3, 20), (3, 4)])
def test_a_full_grid_agrees_with_direct_solves(shape, ranks):
    (K, G, labels, u, v), (n, m) = full_grid(shape, ranks), shape
    G = G[:m, :m] if m > n else G
    order = np.random.default_rng(0).permutation(n * m)
    data = np.argwhere(np.ones(shape))[order], labels.ravel()[order], np.outer(u, v).ravel()[order]
    model = PairwiseRegressor(row_kernel=K, col_kernel=G, alpha=0.3, fit_intercept=False)
    everything, pair_kernel = np.argwhere(np.ones((len(K), len(G)))), np.kron(K[:n, :n], G[:m, :m])
    ridge = np.linalg.solve(pair_kernel + np.diag(0.3 / np.outer(u, v).ravel()), labels.ravel()).reshape(shape)
    steps = np.linalg.solve(K[:n, :n] + np.diag(0.3 / u), labels) @ np.linalg.inv(G[:m, :m] + np.diag(2 / v))
    for C, options in ((ridge, {"penalty": "frobenius"}), (steps, {"penalty": "two_step", "col_alpha": 2.0})):
        expected = K[:, :n] @ C @ G[:m]
        assert_allclose(model.set_params(**options).fit(*data).predict(everything), expected.ravel(), atol=1e-11)
        assert model.objective_ == pytest.approx(u @ (labels * (labels - expected[:n, :m])) @ v / 2)
        U, s, V = model.coef_factors_
        assert_allclose(K @ (U * s) @ V.T @ G, expected, atol=1e-7)
        assert_allclose(s, gs.kernel_svd(K[:n, :n], C, G[:m, :m])[1], rtol=1e-6)
        assert_allclose(model.predict([(0, 0)], row_kernel=K[-1:]), expected[-1, 0])


@pytest.mark.parametrize("logistic", [False, True])
def test_two_steps_with_gaps_agree_with_cvxpy(planted, logistic):
    case = planted()
    n, m = (len(set(ids)) for ids in case.pairs.T)
    root = np.sqrt(case.weights.sum() / n / m)
    u, v = (np.bincount(ids, case.weights) / size / root for ids, size in zip(case.pairs.T, (m, n), strict=True))
    X, Y = np.sqrt(u)[:, None] * case.X[: len(u)], np.sqrt(v)[:, None] * case.Y[: len(v)]
    model = fit(case, logistic, penalty="two_step", alpha=0.5, col_alpha=0.1)
    check_against_cvxpy(
        model,
        case,
        logistic,
        lambda W: (0.1 * cp.sum_squares(X @ W) + 0.5 * cp.sum_squares(W @ Y.T) + 0.05 * cp.sum_squares(W)) / 2,
    )


@pytest.mark.parametrize("setting", ["known", "new_row", "new_col", "both_new"])
def test_two_step_leave_one_out_matches_refitting(setting):
    K, G, labels, u, v = full_grid((6, 5), (20, 3))
    model = PairwiseRegressor(row_kernel=K, col_kernel=G, penalty="two_step", setting=setting, fit_intercept=False)
    model.fit(np.argwhere(np.ones((6, 5))), labels.ravel(), np.outer(u, v).ravel())

    def smoother(kernel, ridge, i, is_new):
        kept = np.flatnonzero((np.arange(len(ridge)) != i) | (not is_new))
        return np.linalg.solve(kernel[np.ix_(kept, kept)] + np.diag(ridge[kept]), kernel[i, kept]), kept

    assert model.cv_results_["col_alpha"].div(model.cv_results_["alpha"]).round(9).nunique() > 1
    for _, alpha, loss, col_alpha in model.cv_results_[::4].itertuples(index=False):
        errors = labels.copy()
        for i, j in np.ndindex(6, 5):
            p, rows = smoother(K, alpha / u, i, setting in ("new_row", "both_new"))
            q, columns = smoother(G, col_alpha / v, j, setting in ("new_col", "both_new"))
            errors[i, j] -= p @ labels[np.ix_(rows, columns)] @ q
            if setting == "known":  # the label that the fit would reproduce is the held-out prediction
                errors[i, j] /= 1 - p[i] * q[j]
        assert loss == pytest.approx(np.average(errors**2, weights=np.outer(u, v)), rel=1e-7)


class SquaredTrace:
    """Half the square of the trace norm, which does not split over the singular values."""

    def value(self, s):
        return s.sum() ** 2 / 2

    def prox(self, s, step):
        return np.maximum(s - (step * np.cumsum(s) / (1 + step * np.arange(1, len(s) + 1))).max(), 0)


class Rank:
    def value(self, s):
        return np.count_nonzero(s)

    def prox(self, s, step):
        return np.where(s**2 > 2 * step, s, 0)


@pytest.mark.parametrize(("logistic", "bias_alpha"), [(False, None), (True, None), (False, (1.0, 2.0))])
def test_the_users_penalty_agrees_with_explicit_features(planted, logistic, bias_alpha):
    case, options = planted(), {"biases": True, "bias_alpha": bias_alpha} if bias_alpha else {}
    model = fit(case, logistic, penalty=SquaredTrace(), alpha=0.2, **options)
    check_against_cvxpy(model, case, logistic, lambda W: 0.1 * cp.square(cp.normNuc(W)), bias_alpha)


def test_the_users_trace_norm_is_tuned_like_ours_and_stored_without_code(planted, tmp_path):
    case = planted(m=200)
    case.y *= 1e4
    trace = SimpleNamespace(value=np.sum, prox=lambda s, step: np.maximum(s - step, 0))
    own, ours = (fit(case, False, penalty=penalty) for penalty in (trace, "trace"))
    assert own.cv_results_["loss"].min() == pytest.approx(ours.cv_results_["loss"].min(), rel=0.03)
    assert own.penalty_ is trace and clone(own).get_params()["penalty"] == trace
    own.save(tmp_path / "model.npz")
    loaded = gs.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(case.grid), own.predict(case.grid))
    with pytest.raises(gs.InputError, match="give it back with set_params"):
        loaded.set_params(**case.kernels).fit(case.pairs, case.y)


def test_a_penalty_that_is_not_convex_reaches_a_stationary_point(planted):
    case = planted(dimensions=(5, 6), m=300, noise=0.1)
    model = fit(case, False, penalty=Rank(), alpha=2.0)
    limited = fit(case, False, penalty="frobenius", alpha=1e-7, rank=model.rank_)
    assert 2 <= model.rank_ <= 3 and np.isnan(model.dual_gap_)
    assert_allclose(model.predict(case.grid), limited.predict(case.grid), atol=1e-3)


@pytest.mark.parametrize("penalty", ["two_step", SquaredTrace()])
def test_a_thin_kernel_with_a_residual_is_folded(planted, monkeypatch, penalty):
    case = planted()
    dense = fit(case, False, penalty=penalty, alpha=0.5, row_kernel=case.X @ case.X.T + np.eye(14))
    monkeypatch.setattr(features, "FOLDED_OBJECTS", 0)
    thin = SimpleNamespace(factor=case.X, residual_diagonal=np.ones(14))
    found = fit(case, False, penalty=penalty, alpha=0.5, row_kernel=thin)
    assert_allclose(found.predict(case.grid), dense.predict(case.grid), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": Rank}, "Pass an object"),
        ({"penalty": np.sum}, "value.s. and prox"),
        ({"penalty": SimpleNamespace(value=np.sum, prox=lambda s, step: s - step)}, "clip them at zero"),
        ({"penalty": SimpleNamespace(value=np.sum, prox=lambda s, step: s[:1])}, "returned shape"),
        ({"penalty": SimpleNamespace(value=np.abs, prox=Rank().prox), "alpha": 9.0}, "one number"),
        ({"penalty": "two_step", "rank": 2}, "takes no rank"),
        ({"col_alpha": 1.0}, "second ridge"),
        ({"bias_alpha": 1.0}, "biases=True"),
        ({"biases": True, "bias_alpha": (1, 0)}, "above 0"),
        ({"symmetry": True}, "symmetry must be"),
    ],
)
def test_mistakes_are_explained(planted, options, message):
    with pytest.raises(gs.InputError, match=message):
        fit(planted(), False, **options)
