"""The estimators as a user meets them."""

import pickle
import tracemalloc
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import gramsmith as gs
from gramsmith._learn.pairs import features
from gramsmith.estimators import PairSplit, PairwiseClassifier, PairwiseRegressor

RIDGE = {"penalty": "frobenius", "alpha": 0.3}
FIXTURES = Path(__file__).parents[2] / "fixtures" / "format1"


def labelled(case):
    """Drugs named by text and targets by numbers that are not their positions."""
    drugs, targets = pd.Index([f"d{i}" for i in range(len(case.X))]), pd.Index(100 + np.arange(len(case.Y)))
    kernels = {
        "row_kernel": pd.DataFrame(case.X @ case.X.T, drugs, drugs),
        "col_kernel": pd.DataFrame(case.Y @ case.Y.T, targets, targets),
    }
    return kernels, lambda pairs: [(f"d{i}", 100 + int(j)) for i, j in pairs]


@pytest.mark.parametrize("penalty", ["frobenius", "trace"])
def test_objects_absent_at_fit_time_score_as_if_present(planted, penalty):
    case = planted()
    Kx, Ky = case.kernels.values()
    expected = PairwiseRegressor(**case.kernels, penalty=penalty, alpha=0.3).fit(case.pairs, case.y).predict(case.grid)
    model = PairwiseRegressor(row_kernel=Kx[:-2, :-2], col_kernel=Ky[:-2, :-2], penalty=penalty, alpha=0.3)
    model.fit(case.pairs, case.y)
    assert_allclose(model.predict(case.grid, row_kernel=Kx[:, :-2], col_kernel=Ky[:, :-2]), expected, atol=1e-5)
    assert_allclose(model.predict([(1, 3)], row_kernel=Kx[-2:, :-2]), expected.reshape(14, 11)[13, 3], atol=1e-5)


@pytest.mark.parametrize("normalize", [False, True])
def test_labelled_new_objects_mix_with_known_ones(planted, normalize):
    case = planted()
    kernels, names = labelled(case)
    roots = {name: np.sqrt(K.diagonal()) if normalize else 1.0 for name, K in case.kernels.items()}
    plain = {name: K / np.outer(roots[name], roots[name]) for name, K in case.kernels.items()}
    expected = PairwiseRegressor(**plain, **RIDGE).fit(case.pairs, case.y).predict(case.grid)
    known = {name: K.iloc[:-2, :-2].iloc[:, ::-1] for name, K in kernels.items()}
    model = PairwiseRegressor(**known, **RIDGE, normalize=normalize).fit(names(case.pairs), case.y)
    new = {name: K.iloc[-2:, ::-1] for name, K in kernels.items()}
    assert_allclose(model.predict(pd.MultiIndex.from_tuples(names(case.grid)), **new), expected, atol=1e-5)
    with pytest.raises(gs.InputError, match="they lack 'd0'"):
        model.predict([("d13", 100)], row_kernel=new["row_kernel"].drop(columns="d0"))
    with pytest.raises(gs.InputError, match=r"nan at \('d12', 'd2'\)"):
        model.predict([("d13", 100)], row_kernel=new["row_kernel"].assign(d2=np.nan))
    if normalize:
        with pytest.raises(gs.InputError, match="similarity to itself"):
            model.predict([("d13", 100)], row_kernel=new["row_kernel"].drop(columns="d13"))


def test_indefinite_kernel_is_clipped_with_a_warning_and_so_are_new_rows(planted):
    case = planted()
    noise = np.random.default_rng(0).normal(size=(14, 14))
    raw = case.X @ case.X.T + 0.1 * noise
    d, P = np.linalg.eigh((raw + raw.T) / 2)
    expected = PairwiseRegressor(**case.kernels | {"row_kernel": P * np.maximum(d, 0) @ P.T}, **RIDGE)
    expected = expected.fit(case.pairs, case.y).predict(case.grid)
    model = PairwiseRegressor(**case.kernels | {"row_kernel": raw}, **RIDGE)
    with pytest.raises(gs.InputError, match=r"row_kernel is asymmetric.*symmetrize"):
        model.fit(case.pairs, case.y)
    with pytest.warns(gs.DataWarning, match=f"row_kernel.*changed it by {np.linalg.norm(d[d < 0]):.3g} in Frobenius"):
        model.set_params(symmetrize="mean").fit(case.pairs, case.y)
    assert_allclose(model.predict(case.grid), expected, atol=1e-5)
    assert_allclose(model.predict(case.grid, row_kernel=(raw + raw.T) / 2), expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_single_precision_round_off_needs_no_warning(planted):
    case = planted()
    single = {name: K.astype(np.float32) for name, K in case.kernels.items()}
    found, expected = (PairwiseRegressor(**K, **RIDGE).fit(case.pairs, case.y) for K in (single, case.kernels))
    assert_allclose(found.predict(case.grid), expected.predict(case.grid), atol=1e-4)


def test_an_object_that_dwarfs_the_rest_is_named():
    model = PairwiseRegressor(row_kernel=np.diag([1, 1e12, 1]), col_kernel=np.eye(1), **RIDGE)
    with pytest.warns(gs.DataWarning, match=r"1e\+12 at \(1, 1\).*normalize"):
        model.fit([(0, 0), (1, 0)], [0, 1])


def test_results_of_the_other_functions_are_kernels(planted):
    case = planted()
    kernels, names = labelled(case)
    holed = kernels["row_kernel"].copy()
    holed.iloc[2, 5] = holed.iloc[5, 2] = np.nan
    approximation = gs.approximate_kernel(list(case.Y), lambda a, b: a @ b, budget=0.8)
    pairs = [(drug, j) for (drug, _), j in zip(names(case.pairs), case.pairs[:, 1], strict=True)]
    for result in (gs.complete(holed, method="spectral"), gs.nearest_psd(kernels["row_kernel"])):
        found, expected = (
            PairwiseRegressor(row_kernel=x, col_kernel=y, **RIDGE).fit(pairs, case.y).predict(pairs)
            for x, y in ((result, approximation), (result.matrix, approximation.matrix))
        )
        assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("penalty", ["frobenius", "trace"])
def test_thin_factors_are_never_densified(planted, penalty):
    case = planted(shape=(6000, 6000), dimensions=(3, 3), m=10_000)
    kernels = [SimpleNamespace(factor=F, residual_diagonal=np.full(6000, 0.01)) for F in (case.X, case.Y)]
    model = PairwiseRegressor(row_kernel=kernels[0], col_kernel=kernels[1], penalty=penalty, alpha=8.0, tol=1e-4)
    tracemalloc.start()
    try:
        predicted = model.fit(case.pairs[1000:], case.y[1000:]).predict(case.pairs[:1000])
        assert tracemalloc.get_traced_memory()[1] < 6000**2 * 8 / 3
    finally:
        tracemalloc.stop()
    assert np.std(predicted - case.y[:1000]) == pytest.approx(0.3, rel=0.1)  # nothing is left but the noise


@pytest.mark.parametrize("kind", [PairwiseRegressor, PairwiseClassifier])
def test_whole_weights_are_repeats(planted, kind):
    case = planted()
    y, counts = case.y if kind is PairwiseRegressor else case.y > 3, np.arange(90) % 3
    weighted = kind(**case.kernels, **RIDGE).fit(case.pairs, y, counts)
    repeated = kind(**case.kernels, **RIDGE).fit(case.pairs.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.objective_ == pytest.approx(repeated.objective_)
    assert_allclose(weighted.coef_factors_[1], repeated.coef_factors_[1], atol=1e-5)


def test_coefficient_factors_are_the_parameters_svd(planted):
    case = planted()
    kernels, names = labelled(case)
    model = PairwiseRegressor(**kernels, penalty="trace", alpha=2.0).fit(names(case.pairs), case.y)
    U, s, V = model.coef_factors_
    scores = kernels["row_kernel"] @ (U * s) @ V.T @ kernels["col_kernel"] + model.intercept_
    assert_allclose(scores.to_numpy().ravel(), model.predict(names(case.grid)))
    assert_allclose(gs.kernel_svd(kernels["row_kernel"], (U * s) @ V.T, kernels["col_kernel"])[1], s)
    assert model.rank_ == len(s) < 5


def test_top_partners(planted):
    case = planted()
    kernels, names = labelled(case)
    model = PairwiseClassifier(**kernels, **RIDGE).fit(names(case.pairs), np.where(case.y > 3, "yes", "no"))
    p = model.predict_proba(names(case.grid))[:, 1].reshape(14, 11)
    p = pd.DataFrame(p, kernels["row_kernel"].index, kernels["col_kernel"].index)
    seen = 100 + case.pairs[case.pairs[:, 0] == 3, 1]
    for found, expected in (
        (model.top_partners(row="d3", n=3), p.loc["d3"].drop(seen).nlargest(3)),
        (model.top_partners(col=104, n=2, exclude_labelled=False), p[104].nlargest(2)),
        (model.top_partners(row=0, n=99, row_kernel=case.X[3:4] @ case.X.T), p.loc["d3"].nlargest(99)),
        (model.top_partners(col=104, row_kernel=kernels["row_kernel"].iloc[-2:]), p[104].iloc[-2:].nlargest(2)),
    ):
        pd.testing.assert_series_equal(found, expected, check_names=False)
    assert_array_equal(model.predict(names(case.grid)), np.where(p > 0.5, "yes", "no").ravel())
    with pytest.raises(gs.InputError, match="Name one object"):
        model.top_partners()


@pytest.mark.parametrize("penalty", ["auto", "frobenius", "trace", "elastic"])
@pytest.mark.parametrize("row_kernel", [np.eye(4), np.ones((4, 4)), np.diag([0, 0, 0, 1.0])])
def test_constant_labels_and_uninformative_kernels(penalty, row_kernel):
    pairs = np.argwhere(np.ones((3, 3)))
    model = PairwiseRegressor(row_kernel=row_kernel, col_kernel=np.ones((3, 3)), penalty=penalty)
    assert_allclose(model.fit(pairs, np.full(9, 0.7)).predict([(3, 0), (0, 0)]), 0.7)
    assert_allclose(model.fit(pairs, pairs[:, 1]).predict([(3, 0), (0, 0)]), 1, atol=1e-6)


def test_separable_classes_stay_finite(planted):
    case = planted(noise=0)
    model = PairwiseClassifier(**case.kernels, penalty="frobenius", alpha=1e-6).fit(case.pairs, case.y > 3)
    assert model.score(case.pairs, case.y > 3) == 1


@pytest.mark.parametrize("penalty", ["frobenius", "trace"])
def test_a_tolerance_below_round_off_ends_early(planted, penalty):
    case = planted()
    model = PairwiseClassifier(**case.kernels, penalty=penalty, alpha=0.3, tol=1e-300)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(case.pairs, case.y > 3)
    assert model.dual_gap_ == 0 or "Round-off" in str(caught[0].message)  # the last digit may close the gap
    assert model.n_iter_ < 2000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pairs": [("a", 7), ("zz", 7)]}, "row_kernel has no object called 'zz'"),
        ({"pairs": [(7, "a"), (8, "b")]}, "labels of col_kernel"),
        ({"pairs": [("a", "7"), ("b", "8")]}, "look like 7"),
        ({"pairs": np.array([[0, 7], [1, 8]])}, "by label, not by position"),
        ({"pairs": ["a", 7]}, r"shape \(m, 2\)"),
        ({"pairs": [], "y": []}, "pairs is empty"),
        ({"row_kernel": np.eye(2)}, "whole-number positions, not 'a'"),
        ({"row_kernel": np.eye(2), "pairs": [(0, 7), (-1, 8)]}, "positions 0 to 1, and pairs ask for -1"),
        ({"row_kernel": np.eye(2), "pairs": [(0, 7), (0.5, 8)]}, "not 0.5"),
        ({"row_kernel": None}, "row_kernel is missing"),
        ({"row_kernel": 1 - np.eye(2)}, "distances"),
        ({"row_kernel": [[1, np.nan], [np.nan, 1]]}, r"unknown entries \(NaN\), the first at \(0, 1\).*complete"),
        ({"row_kernel": np.diag([1, 0]), "normalize": True}, "positive diagonal"),
        ({"row_kernel": SimpleNamespace(factor=[[1], [np.nan]])}, "not a kernel at object 1"),
        ({"y": [1, np.nan]}, r"label of pair \('b', 8\) is nan"),
        ({"y": [1, 2, 3]}, "there are 2 pairs"),
        ({"weights": [1, -1]}, r"weight of pair \('b', 8\) is -1"),
        ({"weights": [0, 0]}, "Every sample weight is zero"),
        ({"alpha": 0}, "above 0"),
        ({"alpha": "best"}, 'unless it is "auto"'),
        ({"alpha": "auto"}, "nothing to hold out"),
        ({"penalty": "l1"}, "penalty must be one of"),
        ({"setting": "new"}, "setting must be one of"),
        ({"l1_ratio": 2}, "from 0 to 1"),
        ({"rank": 0}, "rank must be"),
        ({"kind": PairwiseClassifier, "y": [1, 1]}, "two classes, and it holds 1"),
        ({"kind": PairwiseClassifier, "y": [1, None]}, "no class at position 1"),
        ({"kind": PairwiseClassifier, "weights": [1, 0]}, "in one class"),
    ],
)
def test_bad_input_is_named(change, message):
    kernels = {
        "row_kernel": pd.DataFrame(np.eye(2), [*"ab"], [*"ab"]),
        "col_kernel": pd.DataFrame(np.eye(2), [7, 8], [7, 8]),
    }
    given = {
        "kind": PairwiseRegressor,
        "pairs": [("a", 7), ("b", 8)],
        "y": [1, 2],
        "weights": None,
        **kernels,
        **RIDGE,
    } | change
    kind, pairs, y, weights = map(given.pop, ("kind", "pairs", "y", "weights"))
    with pytest.raises(gs.InputError, match=message):
        kind(**given).fit(pairs, y, weights)


def test_scikit_learn_tools(planted):
    case = planted()
    kernels, names = labelled(case)
    before = {name: K.copy() for name, K in kernels.items()}
    model, pairs = PairwiseRegressor(**kernels, penalty="frobenius", normalize=True), pd.DataFrame(names(case.pairs))
    with pytest.raises(NotFittedError):
        model.predict(pairs)
    search = GridSearchCV(model, {"alpha": [0.1, 1e6]}, cv=PairSplit("new_row", 3)).fit(pairs, case.y)
    assert search.best_params_ == {"alpha": 0.1}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(pairs), search.predict(pairs))
    model.set_params(alpha=1.0).fit(pairs, case.y)
    assert all(K.equals(before[name]) for name, K in kernels.items())
    assert model.predict([]).shape == (0,)


def test_saved_models_predict_alike(planted, tmp_path, monkeypatch):
    case = planted()
    kernels, names = labelled(case)
    classifier = PairwiseClassifier(**kernels, penalty="frobenius").fit(
        names(case.pairs), np.where(case.y > 3, "y", "n")
    )
    classifier.save(tmp_path / "model.npz")
    loaded = gs.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(names(case.grid)), classifier.predict(names(case.grid)))
    assert loaded.top_partners(row="d2").equals(classifier.top_partners(row="d2"))
    assert loaded.cv_results_.equals(classifier.cv_results_)

    monkeypatch.setattr(features, "FOLDED_OBJECTS", 0)
    x, y = (SimpleNamespace(factor=F[:, :3], residual_diagonal=np.ones(len(F))) for F in (case.X, case.Y))
    regressor = PairwiseRegressor(row_kernel=x, col_kernel=y, **RIDGE).fit(case.pairs, case.y)
    regressor.save(tmp_path / "model.npz")
    assert regressor.rank_ is None
    assert_array_equal(gs.load(tmp_path / "model.npz").predict(case.grid), regressor.predict(case.grid))


def test_files_of_format_one_open():
    regressor = gs.load(FIXTURES / "pairwise_regressor.npz")
    assert_allclose(regressor.predict([("b", 0), ("b", 1)]), [7.16, 4.28], atol=1e-5)
    assert_allclose(regressor.predict([(0, 0)], row_kernel=[[0.5, 0, 0]]), 6.2, atol=1e-5)
    classifier = gs.load(FIXTURES / "pairwise_classifier.npz")
    assert_allclose(classifier.predict_proba([(0, 0)]), [[0.95, 0.05]], atol=1e-5)
    assert list(classifier.predict([(1, 0), (1, 1)])) == ["binds", "inert"]
    sparse = gs.load(FIXTURES / "pairwise_regressor_sparse.npz")
    assert_allclose(sparse.predict([(0, 0), (0, 1), (1, 1)]), [0.75, 0, -0.75], atol=1e-5)
