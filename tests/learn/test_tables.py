"""The learners read labels, masks and results as the rest of the package does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import gramsmith as gs
from gramsmith._kernels import factored
from gramsmith.estimators import MatrixEGRegressor, OnlineKernelPCA, PairSplit, PairwiseClassifier, PairwiseRegressor

rng = np.random.default_rng(0)
NAMES = list("abcdefgh")
X = pd.DataFrame(rng.normal(size=(8, 3)), NAMES, list("xyz"))
K = pd.DataFrame(rbf_kernel(X), NAMES, NAMES)
y = rng.random(8)
RIDGE = {"col_kernel": np.eye(2), "penalty": "frobenius", "alpha": 0.3}
PAIRS = [(name, k % 2) for k, name in enumerate(NAMES[:6])]


def as_polars(frame):
    return pl.DataFrame({"id": list(frame.index)} | {name: frame[name].to_numpy() for name in frame})


tables = pytest.mark.parametrize("table", [pd.DataFrame, as_polars, xr.DataArray])


@tables
def test_coefficients_are_matched_by_label(table):
    C = X @ X.T
    kernel, shuffled = table(K.iloc[:, ::-1]), table(C.iloc[rng.permutation(8), ::-1])
    pd.testing.assert_frame_equal(gs.kernel_eigh(kernel, shuffled)[1], gs.kernel_eigh(K, C)[1], check_names=False)
    assert_allclose(gs.kernel_svd(kernel, shuffled, kernel)[1], gs.kernel_svd(K, C, K)[1])


def test_coefficients_may_be_a_result_or_have_only_column_names():
    C = (X @ X.T + np.eye(8)).iloc[::-1, ::-1]
    for given in gs.nearest_psd(C), as_polars(C).drop("id"):
        assert_allclose(gs.kernel_eigh(K, given)[0], gs.kernel_eigh(K, C)[0])


@tables
def test_pair_kernels_and_new_objects_are_matched_by_label(table):
    whole = PairwiseRegressor(row_kernel=K, **RIDGE).fit(PAIRS, y[:6])
    model = PairwiseRegressor(row_kernel=table(K.iloc[:6, 5::-1]), **RIDGE).fit(PAIRS, y[:6])
    asked, new = [("h", 0), ("a", 1), ("g", 1)], table(K.iloc[:5:-1, ::-1])
    assert_allclose(model.predict(asked, row_kernel=new), whole.predict(asked), atol=1e-6)
    ranked = whole.top_partners(col=0)
    expected = ranked[ranked.index.isin(["g", "h"])]
    pd.testing.assert_series_equal(model.top_partners(col=0, row_kernel=new), expected, atol=1e-6, check_names=False)


def test_pairs_and_labels_may_be_polars_tables():
    pairs = pl.DataFrame(PAIRS, schema=["drug", "target"], orient="row")
    model = PairwiseRegressor(row_kernel=K, **RIDGE)
    assert_allclose(model.fit(pairs, pl.DataFrame({"y": y[:6]})).predict(pairs), model.fit(PAIRS, y[:6]).predict(PAIRS))


def test_a_masked_object_or_class_is_not_taken_as_known():
    pairs, classes = np.array([(0, 0), (1, 1), (2, 0)]), np.array([0, 1, 1])
    model = PairwiseClassifier(row_kernel=np.eye(3), **RIDGE)
    with pytest.raises(gs.InputError, match="Pair 2 has a masked object"):
        model.fit(np.ma.masked_equal(pairs, 2), classes)
    with pytest.raises(gs.InputError, match="Pair 2 has a masked object"):
        next(PairSplit("known", 2).split(np.ma.masked_equal(pairs, 2)))
    with pytest.raises(gs.InputError, match="no class at position 1"):
        model.fit(pairs, np.ma.array(classes, mask=[0, 1, 0]))


def test_a_result_that_holds_its_matrix_is_not_asked_for_a_factor(monkeypatch):
    result = gs.complete(K, method="spectral")
    monkeypatch.delattr(factored, "principal_factor")
    PairwiseRegressor(row_kernel=result, **RIDGE).fit(PAIRS, y[:6])


@tables
@pytest.mark.parametrize("Model", [OnlineKernelPCA, MatrixEGRegressor])
def test_streams_are_matched_by_label(Model, table):
    method = "residuals" if Model is OnlineKernelPCA else "predict"
    expected = getattr(Model().fit(X.to_numpy()[:6], y[:6]), method)(X.to_numpy()[6:])
    model = Model().fit(table(X[:4]), y[:4]).partial_fit(table(X.iloc[4:6, ::-1]), y[4:6])
    assert_allclose(getattr(model, method)(table(X.iloc[6:, [1, 2, 0]])), expected)
    with pytest.raises(gs.InputError, match="feature names"):
        model.partial_fit(table(X.rename(columns={"x": "w"})), y)

    model = Model(kernel="precomputed").fit(table(K.iloc[:4, 3::-1]), y[:4])
    model.partial_fit(table(K.iloc[4:6, 5::-1]), y[4:6])
    rows, diagonal = table(K.iloc[6:, 5::-1]), pd.Series({"h": 3.0, "g": 2.0})
    assert_allclose(getattr(model, method)(rows), expected)
    longer = getattr(model, method)(rows, diagonal=[2.0, 3.0])
    assert_allclose(getattr(model, method)(rows, diagonal=xr.DataArray(diagonal)), longer)


def test_a_kernel_function_receives_the_rows_of_a_polars_table():
    def kernel(a, b):
        return a[1] * b[1] + (a[0] == b[0])

    found = OnlineKernelPCA(2, kernel=kernel).fit(as_polars(X))
    assert found.cumulative_loss_ == OnlineKernelPCA(2, kernel=kernel).fit(X.reset_index()).cumulative_loss_


def test_a_function_that_a_stored_model_does_not_take_is_refused(tmp_path):
    OnlineKernelPCA().fit(X).save(tmp_path / "pca.npz")
    PairwiseRegressor(row_kernel=K, **RIDGE).fit(PAIRS, y[:6]).save(tmp_path / "pairs.npz")
    for name, keyword in ("pca", "loss"), ("pca", "kernel"), ("pairs", "kernel"):
        with pytest.raises(gs.InputError, match="Leave"):
            gs.load(tmp_path / f"{name}.npz", **{keyword: np.dot})
