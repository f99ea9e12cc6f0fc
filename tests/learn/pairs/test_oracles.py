"""The learners against versions that hold the features."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ortho_group
from sklearn.linear_model import LogisticRegression

import gramsmith as gs
from gramsmith._learn.pairs import cells, features
from gramsmith._learn.pairs.solvers import factored
from gramsmith.estimators import PairwiseClassifier, PairwiseRegressor

TRACE_SHARE = {"frobenius": 0.0, "trace": 1.0, "elastic": 0.5}


def fit(case, logistic, kernels=None, **options):
    model = (PairwiseClassifier if logistic else PairwiseRegressor)(**(kernels or case.kernels), **options)
    return model.fit(case.pairs, case.y > 3 if logistic else case.y, case.weights)


def scores(model, pairs, **kernels):
    return getattr(model, "decision_function", model.predict)(pairs, **kernels)


def kronecker_rows(case, pairs):
    return np.einsum("ta,tb->tab", case.X[pairs[:, 0]], case.Y[pairs[:, 1]]).reshape(len(pairs), -1)


def solve_explicitly(case, logistic, penalty, alpha):
    W = cp.Variable((case.X.shape[1], case.Y.shape[1]))
    b = cp.Variable() if logistic else cp.Constant(np.average(case.y, weights=case.weights))
    z = kronecker_rows(case, case.pairs) @ cp.vec(W, order="C") + b
    losses = cp.logistic(cp.multiply(np.where(case.y > 3, -1, 1), z)) if logistic else cp.square(z - case.y) / 2
    share = TRACE_SHARE[penalty]
    size = (1 - share) * cp.sum_squares(W) / 2 + (share * cp.normNuc(W) if share else 0)
    optimum = cp.Problem(cp.Minimize(case.weights @ losses + alpha * size)).solve(solver="SCS", eps=1e-9)
    return (case.X @ W.value @ case.Y.T).ravel() + b.value, optimum


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("penalty", TRACE_SHARE)
@pytest.mark.parametrize(("seed", "alpha"), [(0, 0.1), (1, 1.5)])
def test_scores_and_gap_agree_with_cvxpy(planted, logistic, penalty, seed, alpha):
    case = planted(seed)
    model = fit(case, logistic, penalty=penalty, alpha=alpha)
    expected, optimum = solve_explicitly(case, logistic, penalty, alpha)
    assert_allclose(scores(model, case.grid), expected, atol=5e-5)
    assert model.objective_ == pytest.approx(optimum, rel=1e-7)
    assert 0 <= model.dual_gap_ <= 1e-6 * model.objective_

    with pytest.warns(gs.ConvergenceWarning, match="after 2 iterations with a relative duality gap"):
        early = fit(case, logistic, penalty=penalty, alpha=alpha, max_iter=2)
    assert early.objective_ - early.dual_gap_ <= optimum < early.objective_


@pytest.mark.parametrize("alpha", [1e-7, 1e-3, 1e6])
def test_ridge_agrees_with_the_normal_equations(planted, alpha):
    case = planted(m=30)
    A = kronecker_rows(case, case.pairs)
    dual = np.linalg.solve(A @ A.T + np.diag(alpha / case.weights), case.y)
    model = fit(case, False, penalty="frobenius", alpha=alpha, fit_intercept=False)
    assert_allclose(
        model.predict(case.grid), kronecker_rows(case, case.grid) @ A.T @ dual, atol=1e-3 if alpha < 1e-6 else 1e-5
    )


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_logistic_agrees_with_scikit_learn(planted, fit_intercept):
    case = planted()
    peer = LogisticRegression(C=2, solver="newton-cholesky", tol=1e-12, fit_intercept=fit_intercept)
    peer.fit(kronecker_rows(case, case.pairs), case.y > 3, case.weights)
    model = fit(case, True, penalty="frobenius", alpha=0.5, fit_intercept=fit_intercept)
    assert_allclose(model.predict_proba(case.grid), peer.predict_proba(kronecker_rows(case, case.grid)), atol=1e-5)


@pytest.mark.parametrize("penalty", ["frobenius", "trace"])
def test_rank_limit_truncates_where_the_answer_is_known(penalty):
    labels = np.random.default_rng(0).normal(size=(9, 7))
    U, s, Vt = np.linalg.svd(labels - labels.mean())
    shrunk = s[:2] / 1.5 if penalty == "frobenius" else s[:2] - 0.5
    grid = np.argwhere(np.ones_like(labels))
    model = PairwiseRegressor(row_kernel=np.eye(9), col_kernel=np.eye(7), penalty=penalty, alpha=0.5, rank=2)
    model.fit(grid, labels.ravel())
    assert_allclose(model.predict(grid), (U[:, :2] * shrunk @ Vt[:2]).ravel() + labels.mean(), atol=1e-4)
    assert model.rank_ == 2
    assert np.isnan(model.dual_gap_)


def test_rank_limit_agrees_with_alternating_least_squares(planted):
    case = planted(dimensions=(5, 6), m=200)
    X, Y = case.X[case.pairs[:, 0]], case.Y[case.pairs[:, 1]]
    centre = np.average(case.y, weights=case.weights)

    def best_factor(own, other, basis):
        A = np.einsum("ta,tk->tak", own, other @ basis).reshape(len(own), -1)
        normal = (A.T * case.weights) @ A + 0.2 * np.eye(A.shape[1])
        return np.linalg.solve(normal, (A.T * case.weights) @ (case.y - centre)).reshape(-1, 2)

    V = np.eye(6, 2)
    for _ in range(200):
        U = np.linalg.qr(best_factor(X, Y, np.linalg.qr(V)[0]))[0]
        V = best_factor(Y, X, U)
    model = fit(case, False, penalty="frobenius", alpha=0.2, rank=2)
    assert_allclose(model.predict(case.grid), (case.X @ U @ V.T @ case.Y.T).ravel() + centre, atol=1e-4)


@pytest.mark.parametrize("penalty", TRACE_SHARE)
def test_a_slack_rank_limit_keeps_the_certificate(planted, penalty):
    case = planted()
    free, limited = (fit(case, False, penalty=penalty, alpha=0.5, rank=rank) for rank in (None, 8))
    assert_allclose(limited.predict(case.grid), free.predict(case.grid), atol=1e-4)
    assert limited.dual_gap_ <= 1e-6 * limited.objective_


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("options", [{}, {"penalty": "elastic", "alpha": 0.3}, {"penalty": "trace", "rank": 1}])
def test_rotating_the_features_changes_nothing(planted, logistic, options):
    case = planted()
    before = scores(fit(case, logistic, **options), case.grid)
    case.X, case.Y = (F @ ortho_group.rvs(F.shape[1], random_state=1) for F in (case.X, case.Y))
    factors = {"row_kernel": SimpleNamespace(factor=case.X), "col_kernel": SimpleNamespace(factor=case.Y)}
    for kernels in (case.kernels, factors):
        assert_allclose(scores(fit(case, logistic, kernels, **options), case.grid), before, atol=1e-4)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("penalty", TRACE_SHARE)
@pytest.mark.parametrize("residuals", [(1, 1), (1, 0), (0, 1)])
def test_large_scale_route_agrees_with_dense_kernels(planted, monkeypatch, logistic, penalty, residuals):
    case = planted(shape=(45, 40), dimensions=(4, 3), m=500)
    rng = np.random.default_rng(1)
    thin, dense, new = {}, {}, {}
    for name, F, size in zip(("row_kernel", "col_kernel"), (case.X, case.Y), residuals, strict=True):
        residual = size * (F**2).sum(axis=1) * rng.random(len(F)) * (np.arange(len(F)) > 5)
        thin[name], dense[name] = SimpleNamespace(factor=F, residual_diagonal=residual), F @ F.T + np.diag(residual)
        new[name] = rng.normal(size=(len(F), len(F))) @ dense[name] / 6
    expected = fit(case, logistic, dense, penalty=penalty, alpha=2.0)
    for module, limit in (
        (features, "FOLDED_OBJECTS"),
        (cells, "_SMALL_GRID"),
        (cells, "_BLAS_ADVANTAGE"),
        (factored, "_EXPLICIT_SIDE"),
    ):
        monkeypatch.setattr(module, limit, 0)
    model = fit(case, logistic, thin, penalty=penalty, alpha=2.0)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-8)
    for kernels in ({}, {"row_kernel": new["row_kernel"]}, {"col_kernel": new["col_kernel"]}, new):
        assert_allclose(scores(model, case.grid, **kernels), scores(expected, case.grid, **kernels), atol=1e-4)
    U, s, V = model.coef_factors_
    through_kernels = dense["row_kernel"] @ U * s @ V.T @ dense["col_kernel"] + model.intercept_
    assert_allclose(through_kernels.ravel(), scores(model, case.grid), atol=1e-9)


@pytest.mark.parametrize("penalty", ["frobenius", "trace"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_do_not_matter(planted, penalty, unit):
    case = planted()
    expected = fit(case, False, penalty=penalty, alpha=0.3).predict(case.grid)
    case.X, case.y, case.weights = case.X * unit, case.y * unit, case.weights / unit
    model = fit(case, False, penalty=penalty, alpha=0.3 * unit)
    assert_allclose(model.predict(case.grid) / unit, expected, atol=1e-5)
