import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.covariance import LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

import gramsmith as gs
from benchmarks.estimation import backtest, ftse_returns
from benchmarks.harness import DATA
from gramsmith.estimators import IncompleteCovariance

pytestmark = pytest.mark.filterwarnings("error::gramsmith.DataWarning", "ignore:.*fewer than 10 values")


def sample(n, T, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    B = rng.normal(size=(n, 2)) + np.array([1, 0])
    S = B @ B.T + noise * np.diag(rng.uniform(0.5, 1.5, n) ** 2)
    return rng.normal(size=(T, n)) @ np.linalg.cholesky(S).T, S, rng


def hidden(X, kind, rng):
    T, n = X.shape
    late = np.arange(T)[:, None] < rng.integers(-T, 3 * T // 4, n)
    return np.where({"none": False, "late": late, "random": rng.random(X.shape) < 0.3}[kind], np.nan, X)


def stein_loss(S, estimate):
    ratios = np.linalg.eigvals(np.linalg.solve(estimate, S)).real
    return np.mean(ratios - 1 - np.log(ratios))


def frame(X):
    return pd.DataFrame(X, columns=list("abcdefgh")[: X.shape[1]])


@pytest.mark.parametrize("kind", ["none", "late", "random"])
@pytest.mark.parametrize(("n", "T"), [(20, 100), (40, 25)])
def test_it_is_nearer_the_truth_than_ledoit_wolf(kind, n, T):
    gains = []
    for seed in range(4):
        X, S, rng = sample(n, T, seed)
        e = gs.estimate_covariance(X := hidden(X, kind, rng))
        gains.append(stein_loss(S, LedoitWolf().fit(np.nan_to_num(X)).covariance_) - stein_loss(S, e.matrix))
    assert np.mean(gains) > 0
    assert np.array_equal(e.matrix, e.matrix.T) and (e.correlation.diagonal() == 1).all()
    assert e.condition == pytest.approx(np.linalg.cond(e.correlation)) and e.condition < 1e3
    stats.multivariate_normal(e.mean, e.matrix)


@pytest.mark.parametrize("kind", ["none", "late", "random"])
def test_many_rows_give_the_truth_even_in_the_small_directions(kind):
    X, S, rng = sample(5, 4000, noise=0.01)
    assert stein_loss(S, gs.estimate_covariance(hidden(X, kind, rng)).matrix) < 0.005


def test_whole_data_keeps_its_sample_mean_and_variances():
    X = sample(6, 30)[0] + 5
    e = gs.estimate_covariance(X)
    np.testing.assert_allclose(e.mean, X.mean(axis=0))
    np.testing.assert_allclose(e.matrix.diagonal(), X.var(axis=0, ddof=1))


def test_gaps_that_depend_on_another_series_leave_no_bias():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], size=4000)
    X[X[:, 0] < 0, 1] = np.nan
    e = gs.estimate_covariance(X)
    assert np.nanmean(X[:, 1]) > 0.5 and abs(e.mean[1]) < 0.06
    np.testing.assert_allclose(e.matrix, [[1, 0.8], [0.8, 1]], atol=0.06)


def test_a_pair_that_never_overlaps_gets_what_the_others_imply():
    rng = np.random.default_rng(0)
    X = 0.9 * rng.normal(size=(2000, 1)) + np.sqrt(0.19) * rng.normal(size=(2000, 4))
    X[:1000, 0] = X[1000:, 1] = np.nan
    e = gs.estimate_covariance(frame(X))
    assert e.n_overlap.loc["a"].tolist() == [1000, 0, 1000, 1000]
    assert e.correlation.loc["a", "b"] == pytest.approx(2 * 0.81**2 / 1.81, abs=0.04)
    assert "1 pair is never known together, such as ('a', 'b')" in repr(e)


@pytest.mark.parametrize(("n", "T"), [(6, 60), (30, 8)])
def test_units_offsets_and_the_order_of_the_series_do_not_matter(n, T):
    X, _, rng = sample(n, T)
    X[: T // 4, :2] = np.nan
    units, order = 10.0 ** rng.integers(-100, 100, n), rng.permutation(n)
    e, moved = gs.estimate_covariance(X), gs.estimate_covariance(((X - 7) * units)[:, order])
    back = np.argsort(order)
    np.testing.assert_allclose(moved.matrix[np.ix_(back, back)] / np.outer(units, units), e.matrix, atol=2e-3)
    np.testing.assert_allclose(moved.mean[back] / units + 7, e.mean, atol=2e-3)
    assert "SciPy will call the covariance singular" in repr(moved) and "SciPy" not in repr(e)


@pytest.mark.parametrize("shape", [(2, 1), (2, 5), (3, 40), (50, 1)])
def test_tiny_tables_give_a_definite_matrix(shape):
    X = np.random.default_rng(0).normal(size=shape)
    e = gs.estimate_covariance(X)
    np.testing.assert_allclose(e.matrix.diagonal(), X.var(axis=0, ddof=1))
    assert e.condition < 1e3


def test_constant_and_copied_series_leave_it_definite():
    X = frame(sample(4, 100)[0]).assign(cash=0.1, twin=lambda X: X.a)
    X.iloc[:10, [1, 4]] = np.nan
    with pytest.warns(gs.DataWarning, match="Nothing changes in the series 'cash'"):
        e = gs.estimate_covariance(X)
    assert e.correlation["cash"].tolist() == [0, 0, 0, 0, 1, 0] and e.mean["cash"] == 0.1
    assert e.correlation.loc["a", "twin"] > 0.99 and "combinations of others" in repr(e)
    stats.multivariate_normal(e.mean, e.matrix)


def test_every_kind_of_table_gives_the_same():
    pl = pytest.importorskip("polars")
    X, _, rng = sample(3, 40)
    X = hidden(X, "random", rng)
    before, dates = X.copy(), pd.date_range("2024-01-01", periods=40).to_numpy()
    expected = gs.estimate_covariance(X).matrix
    padded = np.vstack([X, np.full((3, 3), np.nan)])
    polars = pl.DataFrame({"day": dates, **dict(zip("abc", X.T, strict=True))})
    for table in (padded, np.ma.masked_invalid(X), X.tolist(), frame(X).astype("Float64"), polars):
        np.testing.assert_allclose(gs.estimate_covariance(table).matrix, expected)
    assert list(gs.estimate_covariance(polars).matrix.index) == ["a", "b", "c"]
    np.testing.assert_array_equal(X, before)


def prices_of(returns):
    return frame(100 * np.cumprod(1 + returns / 100, axis=0)).set_axis(
        pd.bdate_range("2024-01-01", periods=len(returns))
    )


@pytest.mark.parametrize("spelling", [None, "serial", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%d-%b-%Y"])
def test_prices_become_returns_in_the_order_of_their_dates(spelling):
    prices = prices_of(sample(3, 80)[0])
    prices.iloc[:20, 1] = prices.iloc[40, 2] = np.nan
    expected = gs.estimate_covariance(prices.pct_change(fill_method=None))
    if spelling is not None:
        prices.index = 45_292 + np.arange(80) if spelling == "serial" else prices.index.strftime(spelling)
    for table in (prices, prices[::-1], prices.sample(frac=1, random_state=0)):
        e = gs.estimate_covariance(table, prices=True)
        pd.testing.assert_frame_equal(e.matrix, expected.matrix)
        pd.testing.assert_series_equal(e.mean, expected.mean)


def test_tables_that_are_not_what_they_should_be_are_warned_of():
    X, S, _ = sample(4, 80)
    with pytest.warns(gs.DataWarning, match="prices=True"):
        gs.estimate_covariance(prices_of(X))
    gs.estimate_covariance(X + 100)  # positive, and no prices
    with pytest.warns(gs.DataWarning, match="symmetric"):
        gs.estimate_covariance(S)
    X[4:, 2] = np.nan
    with pytest.warns(gs.DataWarning, match="fewer than 10 values in the series 'c'"):
        gs.estimate_covariance(frame(X))


@pytest.mark.parametrize(
    ("data", "prices", "message"),
    [
        (frame(np.array([[1, np.nan], [2, 1], [4, np.nan]])), False, "fewer in the series 'b'"),
        ([[1, 2], [np.inf, 3]], False, r"infinite at \(1, 0\)"),
        ([1, 2, 3], False, r"shape \(3,\)"),
        (np.empty((0, 3)), False, r"shape \(0, 3\)"),
        (np.full((3, 2), np.nan), False, "fewer in the series 0, 1"),
        (np.ones((5, 2)), False, "Every series is constant"),
        ([[1e200, 1], [-1e200, 2]], False, "cannot hold the variance of the series 0"),
        (sparse.eye_array(3), False, "sparse"),
        (pd.DataFrame([[1, 2], [3, 5]], columns=["a", "a"]), False, "repeat 'a'"),
        ([[1, 2], [2, 0], [1, 3]], True, "price of 1 in row 1 is 0"),
        (pd.DataFrame([1, 2, 3], ["2024-01-02", "2024-01-02", "2024-01-03"]), True, "repeat '2024-01-02'"),
        (pd.DataFrame([1, 2, 4, 3], ["02/03/24", "01/04/24", "03/05/24", "04/01/24"]), True, "the month first"),
        ([[1, 2], [2, 1]], "yes", "prices must be"),
    ],
)
def test_bad_input_is_refused_by_name(data, prices, message):
    with pytest.raises(gs.InputError, match=message):
        gs.estimate_covariance(data, prices=prices)


def test_an_estimate_is_stored_reported_and_taken_as_a_matrix(tmp_path):
    X, _, rng = sample(4, 60)
    e = gs.estimate_covariance(frame(hidden(X, "late", rng)))
    e.save(tmp_path / "e.npz")
    again = gs.load(tmp_path / "e.npz")
    assert repr(again) == repr(e) and again.n_overlap.equals(e.n_overlap) and again.matrix.equals(e.matrix)
    again.report(tmp_path / "e.html")
    assert "nothing about it is proved" in (tmp_path / "e.html").read_text(encoding="utf-8")
    assert gs.nearest_psd(e).matrix.equals(e.matrix)


@pytest.mark.skipif(not DATA.is_dir(), reason="the real data is absent")
def test_portfolios_of_late_starters_are_calm_and_as_calm_as_predicted():
    volatility, ratio = backtest(ftse_returns(), lambda past: gs.estimate_covariance(past).matrix, "late")
    assert volatility <= 12.5 and ratio <= 1.3


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_keeps_scikit_learns_conventions():
    check_estimator(IncompleteCovariance())
    X = sample(4, 60)[0] + np.arange(60)[:, None] % 2 * [0, 6, 0, -6]
    classifier = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=IncompleteCovariance())
    assert classifier.fit(X, np.arange(60) % 2).score(X, np.arange(60) % 2) > 0.95


def test_the_estimator_scores_the_known_values_of_each_row(tmp_path):
    X, _, rng = sample(4, 60)
    X = frame(hidden(X, "random", rng) * [1, 10, 100, 0.1]).dropna(how="all")
    IncompleteCovariance(store_precision=False).fit(X).save(tmp_path / "m.npz")
    model = gs.load(tmp_path / "m.npz")
    S, scores, distances = model.covariance_, [], []
    for row in (X - model.location_).to_numpy():
        block, z = S[np.ix_(*[~np.isnan(row)] * 2)], row[~np.isnan(row)]
        scores.append(stats.multivariate_normal(cov=block).logpdf(z))
        distances.append(z @ np.linalg.solve(block, z))
    assert model.score(X[["d", "c", "b", "a"]]) == pytest.approx(np.mean(scores))
    np.testing.assert_allclose(model.mahalanobis(X), distances)
    np.testing.assert_allclose(model.mahalanobis(X.dropna()), np.array(distances)[X.notna().all(axis=1)])
    np.testing.assert_allclose(model.get_precision() @ S, np.eye(4), atol=1e-9)
    assert model.precision_ is None and model.estimate_.matrix.equals(gs.estimate_covariance(X).matrix)


def test_one_gap_among_many_values_is_not_rounded_away():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    assert "100%" in str(gs.estimate_covariance(X))
    X[0, 0] = np.nan
    assert "over 99.9%" in str(gs.estimate_covariance(X))
