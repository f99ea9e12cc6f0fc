"""Whatever takes a matrix gives the same answer for every kind of table, and matches labels and not positions."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import gramsmith as gs
from gramsmith import estimators, sdp

N = 7
NAMES, NEW = pd.Index(list("gbfacde")), pd.Index(["y", "x"])
rng = np.random.default_rng(0)
POINTS = rng.normal(size=(N + 2, N + 3))
WHOLE = POINTS @ POINTS.T / N
K, ROWS = WHOLE[:N, :N], WHOLE[N:, :N]
CORRELATIONS = K / np.sqrt(np.outer(K.diagonal(), K.diagonal()))
WEIGHTS = np.eye(N) + np.outer(*[rng.uniform(1, 2, N)] * 2)
COEFFICIENTS = np.cov(rng.normal(size=(N, 2 * N)))
BAND = np.abs(np.subtract.outer(range(N), range(N))) <= 2
GAPS, NEW_GAPS = np.where(BAND, K, np.nan), np.where(BAND[2:4], ROWS, np.nan)
PAIRS = np.argwhere(BAND)
LABELS = K[BAND] + rng.normal(size=len(PAIRS))


def as_polars(frame):
    return pl.DataFrame({"id": list(frame.index), **{name: frame[name].to_numpy() for name in frame}}, nan_to_null=True)


def as_result(frame):
    """A valid matrix comes back from a repair unchanged. No result holds any other."""
    square = frame.reindex(columns=frame.index)
    if frame.shape != square.shape or square.isna().any(axis=None) or not gs.diagnose(square):
        return frame
    return gs.nearest_psd(frame)


UNLABELLED = {"array": np.array, "masked": lambda values: np.ma.array(np.nan_to_num(values), mask=np.isnan(values))}
LABELLED = {"pandas": pd.DataFrame, "polars": as_polars, "xarray": xr.DataArray, "result": as_result}


class Giver:
    """Hands over matrices as one kind of table. Where that has labels, only `main` keeps even its rows in order."""

    def __init__(self, kind):
        self.kind, self.rng = kind, np.random.default_rng(1)

    def main(self, values, rows=NAMES):
        return self._table(values, rows, rows)

    def shuffled(self, values):
        return self._table(values, NAMES, self.rng.permutation(NAMES))

    def features(self, values):
        """Columns that are not objects, and so have only their positions."""
        if self.kind in UNLABELLED:
            return UNLABELLED[self.kind](values)
        frame = pd.DataFrame(values, NAMES, NAMES)
        return pl.DataFrame(frame.to_dict("list")) if self.kind == "polars" else LABELLED[self.kind](frame)

    def names(self, positions):
        return positions if self.kind in UNLABELLED else NAMES.to_numpy()[positions]

    def _table(self, values, rows, order):
        if self.kind in UNLABELLED:
            return UNLABELLED[self.kind](values)
        return LABELLED[self.kind](pd.DataFrame(values, rows, NAMES).loc[order, self.rng.permutation(NAMES)])


def problem(give):
    fixed = np.eye(N) + np.eye(N, k=1) + np.eye(N, k=-1)
    return {
        "weights": give.shuffled(WEIGHTS),
        "fixed": give.shuffled(fixed),
        "upper": give.shuffled(np.where(np.eye(N, k=4) + np.eye(N, k=-4), K - 0.05, np.nan)),
        "constraints": [(give.shuffled(COEFFICIENTS), float(np.sum(COEFFICIENTS * K)))],
    }


def verify(give):
    repair = gs.nearest_correlation(K, weights=WEIGHTS, min_eigenvalue=0.01)
    keywords = {"unit_diagonal": True, "weights": give.shuffled(WEIGHTS), "min_eigenvalue": 0.01}
    found = gs.verify(give.main(K), give.shuffled(repair.matrix), repair.certificate, **keywords)
    assert found
    return [found.distance, found.lower_bound]


def diagnose(give):
    found = gs.diagnose(give.main(K))
    return [found.valid, found.min_eigenvalue, found.asymmetry, gs.diagnose(give.main(GAPS)).n_unknown]


def complete(give):
    found, new = gs.complete(give.main(GAPS), weights=give.shuffled(WEIGHTS)), give.main(NEW_GAPS, NEW)
    return [gs.complete(give.main(K)).matrix, found.matrix, found.extend(new), found.embed(new) @ found.factor.T]


def inner_product(a, b):
    return float(np.sum(np.asarray(a) * np.asarray(b)))


def approximate_kernel(give):
    found = gs.approximate_kernel(give.features(K), inner_product, budget=1.0)
    return [found.matrix, np.asarray(found.transform(give.features(COEFFICIENTS))) @ np.asarray(found.factor).T]


def kernel_approximator(give):
    model = estimators.KernelApproximator(inner_product, budget=1.0)
    return [model.fit_transform(give.features(K)) @ model.transform(give.features(COEFFICIENTS)).T]


def kernel_completer(give):
    model = estimators.KernelCompleter()
    return [model.fit_transform(give.main(K)), model.transform(give.main(NEW_GAPS, NEW))]


def kernel_svd(give):
    U, s, V = gs.kernel_svd(give.main(K), give.shuffled(COEFFICIENTS), give.main(WEIGHTS))
    return [s, (U * s) @ V.T]


def kernel_eigh(give):
    w, U = gs.kernel_eigh(give.main(K), give.shuffled(COEFFICIENTS))
    return [w, (U * w) @ U.T]


def write_matrix(give):
    gs.write_matrix("written.csv", give.main(K))
    return [gs.nearest_psd(gs.read_matrix("written.csv")).matrix]


def on_pairs(cls, y, method):
    def call(give):
        model = cls(row_kernel=give.shuffled(K), col_kernel=give.shuffled(WEIGHTS), penalty="frobenius", alpha=1.0)
        return [getattr(model.fit(give.names(PAIRS), y), method)(give.names(np.argwhere(~BAND)))]

    return call


def online_pca(give):
    on_kernel = estimators.OnlineKernelPCA(2, kernel="precomputed").fit(give.main(K))
    on_points = estimators.OnlineKernelPCA(2).fit(give.features(K))
    return [np.abs(on_kernel.transform(give.main(ROWS, NEW))), np.abs(on_points.transform(give.features(WEIGHTS)))]


def matrix_eg(give):
    on_kernel = estimators.MatrixEGRegressor(kernel="precomputed", feature_dim=N + 3).fit(give.main(K), K[0] ** 2)
    on_points = estimators.MatrixEGRegressor(kernel="linear").fit(give.features(K), K[0] ** 2)
    predicted = on_kernel.predict(give.main(ROWS, NEW), diagonal=WHOLE.diagonal()[N:])
    return [predicted, on_points.predict(give.features(WEIGHTS))]


def combine(give):
    found = gs.combine([give.main(K), give.shuffled(K + WEIGHTS)], proxy=give.shuffled(WEIGHTS))
    return [found.matrix, *found.views]


def stress(give):
    return [
        gs.stress(give.main(CORRELATIONS), {tuple(give.names([0, 4])): 0.95}, weights=give.shuffled(WEIGHTS)).matrix
    ]


def fitted_with_weights(function):
    return lambda give: [function(give.main(CORRELATIONS), 2, weights=give.shuffled(WEIGHTS)).matrix]


CALLS = {
    "nearest_psd": lambda give: [gs.nearest_psd(give.main(K), **problem(give)).matrix],
    "nearest_correlation": lambda give: [gs.nearest_correlation(give.main(M)).matrix for M in (K, GAPS)],
    "verify": verify,
    "entry_range": lambda give: [gs.entry_range(give.main(M), *give.names([0, 4])) for M in (K, GAPS)],
    "variance_range": lambda give: [list(gs.variance_range(give.main(M), POINTS[0, :N])) for M in (K, GAPS)],
    "stress": stress,
    "nearest_sparse": lambda give: [gs.nearest_sparse(give.main(M)).matrix.toarray() for M in (K, 1.0 * BAND)],
    "shrink": lambda give: [gs.shrink(give.main(K), give.shuffled(WEIGHTS), min_eigenvalue=0.5).matrix],
    "conditioned_correlation": lambda give: [gs.conditioned_correlation(give.main(CORRELATIONS), 3).matrix],
    "low_rank_correlation": fitted_with_weights(gs.low_rank_correlation),
    "factor_correlation": fitted_with_weights(gs.factor_correlation),
    "estimate_covariance": lambda give: [gs.estimate_covariance(give.features(GAPS)).matrix],
    "IncompleteCovariance": lambda give: [estimators.IncompleteCovariance().fit(give.features(GAPS)).covariance_],
    "KernelPCADetector": lambda give: [estimators.KernelPCADetector(2).score_and_learn(give.features(K))],
    "combine": combine,
    "diagnose": diagnose,
    "complete": complete,
    "approximate_kernel": approximate_kernel,
    "kernel_svd": kernel_svd,
    "kernel_eigh": kernel_eigh,
    "write_matrix": write_matrix,
    "KernelCompleter": kernel_completer,
    "KernelApproximator": kernel_approximator,
    "PairwiseRegressor": on_pairs(estimators.PairwiseRegressor, LABELS, "predict"),
    "PairwiseClassifier": on_pairs(estimators.PairwiseClassifier, LABELS > 0, "decision_function"),
    "OnlineKernelPCA": online_pca,
    "MatrixEGRegressor": matrix_eg,
    "from_completion": lambda give: [sdp.from_completion(give.main(K), **problem(give)).solve().x],
    "Program": lambda give: [sdp.Program([give.features(K)], [([give.features(WEIGHTS)], 1)]).solve().value],
    "from_lp": lambda give: [sdp.from_lp(np.ones(N), give.features(K), K.sum(axis=1)).solve().x],
    "from_qcqp": lambda give: [sdp.from_qcqp((give.features(K), np.ones(N), 0)).solve().x],
}
TAKE_NO_MATRIX = {"check_kernelizable", "load", "read_matrix", "PairSplit", "Solution"}


@pytest.mark.parametrize("kind", ["masked", *LABELLED])
@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_table_gives_the_answer_of_an_array(name, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for found, expected in zip(CALLS[name](Giver(kind)), CALLS[name](Giver("array")), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_no_public_function_is_left_out():
    functions = {name for name in gs.__all__ if inspect.isfunction(getattr(gs, name))}
    assert functions | {*estimators.__all__, *sdp.__all__} == CALLS.keys() | TAKE_NO_MATRIX


@pytest.mark.parametrize("kind", LABELLED)
def test_labels_come_back(kind):
    give = Giver(kind)
    assert gs.nearest_psd(give.main(K)).matrix.columns.equals(NAMES)
    rows = gs.complete(give.main(GAPS)).extend(give.main(NEW_GAPS, NEW))
    assert rows.index.equals(NEW) and rows.columns.equals(NAMES)


def test_completions_and_approximations_are_inputs_too():
    frame = pd.DataFrame(POINTS[:N], NAMES)
    for result in gs.complete(frame @ frame.T), gs.approximate_kernel(frame, np.dot, budget=1.0):
        assert gs.diagnose(result).valid
        pd.testing.assert_frame_equal(gs.nearest_psd(result).matrix, result.matrix)
        np.testing.assert_allclose(estimators.KernelCompleter().fit_transform(result), N * K, atol=1e-9)
