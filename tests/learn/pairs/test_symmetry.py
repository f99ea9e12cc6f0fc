"""Pairs from one set of objects."""

import warnings
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramsmith as gs
from gramsmith._learn.pairs import features
from gramsmith.estimators import PairSplit, PairwiseClassifier, PairwiseRegressor

SIGNS = {"symmetric": 1, "antisymmetric": -1}
GRID = np.argwhere(np.ones((16, 16)))


def one_set(sign, seed=0, m=110):
    """Features of 16 objects, and pairs among the first 13: some repeated, mirrored, or of an object with itself."""
    rng = np.random.default_rng(seed)
    X, A, pairs = rng.normal(size=(16, 5)), rng.normal(size=(5, 5)) / 5, rng.integers(0, 13, (m, 2))
    y = (X @ (A + sign * A.T) @ X.T)[tuple(pairs.T)] + rng.normal(size=m) + (sign > 0)
    return X, pairs, y, rng.uniform(0.5, 2, m)


def scores(model, pairs, **kernels):
    return getattr(model, "decision_function", model.predict)(pairs, **kernels)


@pytest.mark.parametrize("symmetry", SIGNS)
@pytest.mark.parametrize(
    ("logistic", "penalty", "biases"),
    [(False, "frobenius", False), (False, "trace", True), (True, "frobenius", True), (True, "trace", False)],
)
def test_scores_match_explicit_features(symmetry, logistic, penalty, biases):
    sign = SIGNS[symmetry]
    X, pairs, y, weights = one_set(sign)
    options = {"biases": True, "bias_alpha": 3.0} if biases else {}
    model = (PairwiseClassifier if logistic else PairwiseRegressor)(
        row_kernel=X @ X.T, symmetry=symmetry, penalty=penalty, alpha=4.0, **options
    ).fit(pairs, y > 0.5 if logistic else y, weights)

    A, a = cp.Variable((5, 5)), cp.Variable((16, 1))
    W, own = (A + sign * A.T) / 2, biases * a @ np.ones((1, 16))
    intercept = 0 if sign < 0 else cp.Variable() if logistic else np.average(y, weights=weights)
    grid = X @ W @ X.T + own + sign * own.T + intercept
    z = grid[tuple(pairs.T)]
    losses = cp.logistic(cp.multiply(np.where(y > 0.5, -1, 1), z)) if logistic else cp.square(z - y) / 2
    size = cp.normNuc(W) if penalty == "trace" else cp.sum_squares(W) / 2
    optimum = cp.Problem(cp.Minimize(weights @ losses + 4 * size + 1.5 * cp.sum_squares(a))).solve("SCS", eps=1e-9)
    assert_allclose(scores(model, GRID), grid.value.ravel(), atol=1e-4)
    assert model.objective_ == pytest.approx(optimum, rel=1e-7)
    assert (model.coef_factors_[1] > 1e-5).sum() == np.linalg.matrix_rank(W.value, tol=1e-5)


@pytest.mark.parametrize("symmetry", SIGNS)
@pytest.mark.parametrize("options", [{"biases": True}, {"penalty": "two_step"}, {"penalty": "trace", "rank": 3}])
def test_the_symmetry_is_exact_for_known_and_new_objects(symmetry, options, tmp_path):
    sign, names = SIGNS[symmetry], np.array(list("abcdefghijklmnop"))
    X, pairs, y, _ = one_set(sign)
    K = pd.DataFrame(X @ X.T, names, names)
    model = PairwiseRegressor(row_kernel=K.iloc[:14, :14], symmetry=symmetry, **options).fit(names[pairs], y)
    model.save(tmp_path / "model.npz")
    new = K.iloc[14:, :14]
    found = model.predict(names[GRID], row_kernel=new).reshape(16, 16)
    assert_array_equal(found, sign * found.T)
    assert_array_equal(gs.load(tmp_path / "model.npz").predict(names[GRID], col_kernel=new), found.ravel())
    assert model.predict([("p", "c")], row_kernel=new) == sign * model.predict([("c", "p")], row_kernel=new)
    assert_allclose(model.predict([(1, "c")], row_kernel=new.to_numpy()), found[15, 2])
    U, s, V = model.coef_factors_
    a = model.row_biases_.reindex(names, fill_value=0).to_numpy()
    through_kernels = K.iloc[:, :14] @ (U * s) @ V.T @ K.iloc[:14] + a[:, None] + sign * a + model.intercept_
    assert_allclose(through_kernels, found, atol=1e-8)
    assert model.rank_ <= options.get("rank", 5)
    assert "a" not in model.top_partners(row="a", n=99).index


def test_a_large_thin_kernel_gives_the_same_model(monkeypatch):
    X, pairs, y, _ = one_set(-1)
    options = {"symmetry": "antisymmetric", "penalty": "frobenius", "alpha": 1.0}
    dense = PairwiseRegressor(row_kernel=X @ X.T + np.eye(16), **options).fit(pairs, y)
    monkeypatch.setattr(features, "FOLDED_OBJECTS", 0)
    thin = PairwiseRegressor(row_kernel=SimpleNamespace(factor=X, residual_diagonal=np.ones(16)), **options)
    assert_allclose(thin.fit(pairs, y).predict(GRID), dense.predict(GRID), atol=1e-4)


def test_a_list_of_winners_gives_their_strengths():
    rng = np.random.default_rng(0)
    strength, matches = np.linspace(-2, 2, 16), rng.integers(0, 16, (900, 2))
    first_won = rng.logistic(size=900) < strength[matches[:, 0]] - strength[matches[:, 1]]
    winners = np.where(first_won[:, None], matches, matches[:, ::-1])
    model = PairwiseClassifier(row_kernel=np.eye(16), symmetry="antisymmetric", biases=True, penalty="frobenius")
    assert np.corrcoef(model.fit(winners, np.ones(900, bool)).row_biases_, strength)[0, 1] > 0.97
    assert_array_equal(model.predict_proba(GRID), model.predict_proba(GRID[:, ::-1])[:, ::-1])


def test_a_second_kernel_must_be_the_same():
    X, pairs, y, _ = one_set(1)
    model = PairwiseRegressor(row_kernel=X @ X.T, col_kernel=X @ X.T, symmetry="symmetric", alpha=1.0).fit(pairs, y)
    with pytest.raises(gs.InputError, match="col_kernel differs"):
        model.set_params(col_kernel=np.eye(16)).fit(pairs, y)
    with pytest.raises(gs.InputError, match="even rank"):
        model.set_params(col_kernel=None, symmetry="antisymmetric", rank=1).fit(pairs, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setting", ["known", "new_row", "new_col", "both_new"])
@pytest.mark.parametrize("pairs", [GRID, GRID[GRID[:, 0] < GRID[:, 1]], one_set(1)[1]])
def test_symmetric_folds_hide_mirrors_and_new_objects(setting, pairs):
    for train, test in PairSplit(setting, 3, symmetric=True).split(pairs):
        assert not {frozenset(pair) for pair in pairs[train]} & {frozenset(pair) for pair in pairs[test]}
        is_known = [setting in ("known", "new_col"), setting in ("known", "new_row")]
        assert (np.isin(pairs[test], pairs[train]) == is_known).all()


def test_mirrors_across_a_split_are_reported_and_coinciding_positions_are_not():
    rng = np.random.default_rng(0)
    noise, some = rng.normal(size=(16, 16)), rng.random(256) < 0.5

    def warns(pairs, y=None, setting="known"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            list(PairSplit(setting).split(pairs, y))
        return any("have their mirror" in str(one.message) for one in caught)

    assert warns(GRID) and warns(GRID, setting="new_row") and warns(np.array(list("abcdefghijklmnop"))[GRID[some]])
    assert warns(GRID[some], (noise - noise.T).ravel()[some])
    assert not (warns(GRID, noise.ravel()) or warns(GRID[some]) or warns(np.argwhere(np.ones((16, 12)))))
    assert not warns(GRID[GRID[:, 0] < GRID[:, 1]])
