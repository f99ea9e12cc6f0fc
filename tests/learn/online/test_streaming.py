"""What both online estimators promise: kernels of every kind, whole updates, storage and scikit-learn's rules."""

import copy
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import gramsmith as gs
from gramsmith.estimators import MatrixEGRegressor, OnlineKernelPCA
from tests.learn.online.explicit import with_duplicates

pytestmark = pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
FIXTURES = Path(__file__).parents[2] / "fixtures" / "format1"
X = with_duplicates(90, 3)
y = X[:, 0] ** 2
WORDS = ["kernel", "kennel", "colonel", "matrix", "metrics", "mattress", "kernel", "a"]
# The first two pass indefinite matrices as kernels. The others give partial_fit no columns for the earlier points.
UNFIT_FOR_PRECOMPUTED = {
    "check_estimators_dtypes",
    "check_positive_only_tag_during_fit",
    "check_fit_score_takes_y",
    "check_n_features_in_after_fitting",
}
both = pytest.mark.parametrize("Model", [OnlineKernelPCA, MatrixEGRegressor])


def output(model, rows, **keywords):
    return (model.residuals if isinstance(model, OnlineKernelPCA) else model.predict)(rows, **keywords)


def letters_in_common(a, b):
    return len(set(a) & set(b))


@pytest.mark.parametrize(
    "model",
    [
        OnlineKernelPCA(),
        OnlineKernelPCA(center=True, max_dictionary=20),
        MatrixEGRegressor(),
        MatrixEGRegressor(kernel="linear"),
        MatrixEGRegressor(feature_dim=500, max_dictionary=20),
    ],
    ids=str,
)
def test_batches_single_points_and_a_saved_file_give_the_same_model(model, tmp_path):
    whole, single, resumed = clone(model).fit(X, y), clone(model), clone(model)
    for i in range(len(X)):
        output(single.partial_fit(X[i : i + 1], y[i : i + 1]), X[:5])
    for part in np.array_split(np.arange(len(X)), 4):
        resumed.partial_fit(X[part], y[part]).save(tmp_path / "model.npz")
        resumed = gs.load(tmp_path / "model.npz")
    assert resumed.get_params() == model.get_params()
    for other in (single, resumed, pickle.loads(pickle.dumps(whole))):
        assert other.cumulative_loss_ == pytest.approx(whole.cumulative_loss_, rel=1e-13)
        assert output(other, X) == pytest.approx(output(whole, X), abs=1e-12)


@both
@pytest.mark.parametrize("limit", [None, 25])
def test_every_form_of_a_kernel_gives_the_same_model(Model, limit):
    rows, targets = np.random.default_rng(0).normal(size=(50, 3)), y[:40]
    expected = output(Model(gamma=0.5, max_dictionary=limit).fit(rows[:40], targets), rows[40:])
    K = rbf_kernel(rows, gamma=0.5)
    precomputed = Model(kernel="precomputed", max_dictionary=limit).fit(K[:30, :30], targets[:30])
    assert output(precomputed.partial_fit(K[30:40, :40], targets[30:]), K[40:, :40]) == pytest.approx(expected)
    for batch in (False, True):
        model = Model(kernel=lambda a, b: np.exp(-0.5 * ((a - b) ** 2).sum(axis=-1)), batch=batch, max_dictionary=limit)
        assert output(model.fit(rows[:40], targets), rows[40:]) == pytest.approx(expected)
    assert output(
        Model(gamma=0.5, max_dictionary=limit).fit(sparse.csr_array(rows[:40]), targets), rows[40:]
    ) == pytest.approx(expected)


@pytest.mark.parametrize("model", [OnlineKernelPCA(2), MatrixEGRegressor(), MatrixEGRegressor(solver="batch")], ids=str)
def test_strings_are_learnt_and_stored(model, tmp_path):
    targets, new = np.linspace(0.5, 2, len(WORDS)), ["kestrel", "trix"]
    features = np.array([[letter in word for letter in "abcdefghijklmnopqrstuvwxyz"] for word in WORDS + new], float)
    K = features @ features.T
    expected = output(
        clone(model).set_params(kernel="precomputed").fit(K[:8, :8], targets), K[8:, :8], diagonal=K.diagonal()[8:]
    )
    clone(model).set_params(kernel=letters_in_common).fit(WORDS, targets).save(tmp_path / "words.npz")
    assert output(gs.load(tmp_path / "words.npz", kernel=letters_in_common), new) == pytest.approx(expected)
    with pytest.raises(gs.InputError, match="kernel=f"):
        gs.load(tmp_path / "words.npz")


@both
def test_objects_that_cannot_be_stored_are_given_again(Model, tmp_path):
    graphs = [Counter(zip(word, word[1:] + "$", strict=True)) for word in WORDS]

    def shared_edges(a, b):
        return sum(a[edge] * b[edge] for edge in a)

    model = Model(kernel=shared_edges).fit(graphs[:6], np.ones(6))
    with pytest.warns(gs.DataWarning, match="items="):
        model.save(tmp_path / "graphs.npz")
    with pytest.raises(gs.InputError, match="items="):
        gs.load(tmp_path / "graphs.npz", kernel=shared_edges)
    resumed = gs.load(tmp_path / "graphs.npz", kernel=shared_edges, items=graphs)
    ours, theirs = (output(each.partial_fit(graphs[6:], np.ones(2)), graphs) for each in (model, resumed))
    assert theirs == pytest.approx(ours)
    with pytest.raises(gs.InputError, match=r"pass \[item\]"):
        output(model, "word")


@both
def test_labelled_precomputed_columns_are_aligned(Model):
    names = list("abcdefgh")
    K = pd.DataFrame(rbf_kernel(X[10:18]), index=names, columns=names)
    plain = Model(kernel="precomputed").fit(K.to_numpy(), y[:8])
    model = Model(kernel="precomputed").fit(K.iloc[:5, 4::-1], y[:5]).partial_fit(K.iloc[5:, ::-1], y[5:8])
    assert output(model, K.iloc[:, ::-1]) == pytest.approx(output(plain, K.to_numpy()))


@both
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0, 1, 2], [0, np.nan, 1]], "Row 1 of X is NaN in column 1"),
        (np.ma.masked_equal([[0.0, 1, 2], [3, 4, 5]], 5), "Row 1 of X is NaN in column 2"),
        ([[0, 1, 2], [np.inf, 0, 1]], "Row 1 of X is inf"),
        (np.ones((2, 4)), "4 features"),
        ([[0, 1, 2], [0, 1]], "shape"),
        ([[0, 1, 2], [1e200, 0, 0]], "Row 1 of X gives the kernel value inf"),
        ([[0, 1, 2], [0, 1, "x"]], "'x'"),
    ],
)
def test_a_bad_row_leaves_the_model_as_it_was(Model, rows, message):
    model = Model(kernel="linear").fit(X[:50], y[:50])
    with pytest.raises(gs.InputError, match=message):
        model.partial_fit(rows, [1.0, 1.0])
    assert model.partial_fit(X[50:], y[50:]).cumulative_loss_ == Model(kernel="linear").fit(X, y).cumulative_loss_


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, gs.InputError])
def test_a_kernel_that_fails_in_the_middle_of_a_batch_changes_nothing(Model, method, failure):
    def kernel(a, b):
        if {a, b} == {"trap", "matrix"}:
            if failure is KeyboardInterrupt:
                raise KeyboardInterrupt
            return 1e3  # far more than Cauchy and Schwarz allow
        return letters_in_common(a, b)

    model = Model(kernel=kernel).fit(WORDS[:3], np.ones(3))
    with pytest.raises(failure):
        getattr(model, method)(["matrix", "trap"], np.ones(2))
    model.partial_fit(WORDS[3:], np.ones(5))
    assert np.array_equal(output(model, WORDS), output(Model(kernel=kernel).fit(WORDS, np.ones(8)), WORDS))


@both
def test_a_failed_first_batch_leaves_the_model_unfitted(Model):
    model = Model()
    with pytest.raises(gs.InputError):
        model.partial_fit([[np.nan, 1.0]], [1.0])
    assert vars(model) == vars(Model())


@both
def test_shallow_copies_and_reused_arrays_do_not_interfere(Model):
    rows = X[:40].copy()
    model = Model().fit(rows, y[:40])
    rows[:] = 0
    twin = copy.copy(model)
    model.partial_fit(X[40:42], y[40:42])
    twin.partial_fit(X[60:], y[60:])
    assert np.array_equal(output(model, X), output(Model().fit(X[:42], y[:42]), X))


@both
def test_only_rates_may_change_in_a_stream(Model):
    model = Model().fit(X, y).set_params(eta=0.25).partial_fit(X[:1], y[:1])
    assert model.eta_ == 0.25
    with pytest.raises(gs.InputError, match="gamma was None"):
        model.set_params(gamma=2.0).partial_fit(X, y)


@pytest.mark.parametrize("model", [OnlineKernelPCA(), MatrixEGRegressor(), MatrixEGRegressor(solver="batch")], ids=str)
def test_invalid_precomputed_kernels_are_refused(model):
    model = clone(model).set_params(kernel="precomputed")
    for K, message in [
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], "not positive semidefinite"),
        ([[1, 0, 0], [0, 0, 0.5], [0, 0.5, 0]], "not positive semidefinite"),
        ([[1, 1, 1], [1, 1, -1], [1, -1, 1]], "not positive semidefinite"),
        (-np.eye(3), "not positive semidefinite"),
        (np.triu(np.ones((3, 3))), "asymmetric"),
        (np.ones((3, 4)), "a column for each"),
    ]:
        with pytest.raises(gs.InputError, match=message):
            model.fit(K, np.full(3, 0.5))


def test_a_precomputed_kernel_can_be_cross_validated():
    expected = cross_val_score(MatrixEGRegressor(), X, y, cv=3)
    assert cross_val_score(MatrixEGRegressor(kernel="precomputed"), rbf_kernel(X), y, cv=3) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        OnlineKernelPCA(),
        OnlineKernelPCA(kernel="precomputed"),
        MatrixEGRegressor(),
        MatrixEGRegressor(kernel="precomputed"),
        MatrixEGRegressor(kernel="linear", solver="batch"),
    ],
    ids=str,
)
def test_passes_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert set(failed) <= (UNFIT_FOR_PRECOMPUTED if model.kernel == "precomputed" else set()), failed


@pytest.mark.parametrize(
    ("name", "stored", "resumed"),
    [
        ("online_pca", 0.1457706344767462, 0.1549102410855423),
        ("matrix_eg", 1.0569802001818693, 0.6930594138433056),
        ("matrix_eg_batch", 0.7980235600995177, None),
    ],
)
def test_files_of_format_1_open_and_resume(name, stored, resumed):
    model = gs.load(FIXTURES / f"{name}.npz")
    assert output(model, [[1.0, 0.5]]) == pytest.approx([stored])
    if resumed is not None:
        rows = np.column_stack([np.sin(np.arange(80, 90)), np.cos(0.7 * np.arange(80, 90))])
        model.set_params(eta=0.5).partial_fit(rows, 0.5 * rows[:, 0] ** 2)
        assert output(model, [[1.0, 0.5]]) == pytest.approx([resumed], rel=1e-4)


@both
@pytest.mark.parametrize("columns", [list("abcdefgh"), None])
def test_precomputed_columns_are_aligned_without_row_labels(Model, columns, tmp_path):
    values = rbf_kernel(X[10:18])
    K = pd.DataFrame(values, columns=columns)
    model = Model(kernel="precomputed").fit(K.iloc[:5, :5], y[:5])
    model.partial_fit(K.iloc[5:].reset_index(drop=True), y[5:8]).save(tmp_path / "model.npz")
    expected = output(Model(kernel="precomputed").fit(values, y[:8]), values)
    for fitted in (model, gs.load(tmp_path / "model.npz")):
        assert output(fitted, K.iloc[:, ::-1]) == pytest.approx(expected)


@both
def test_a_result_serves_as_a_precomputed_kernel(Model):
    K = rbf_kernel(X[10:18])
    K[0, 1] = K[1, 0] = np.nan
    for result in (gs.complete(K), gs.nearest_psd(K)):
        expected = output(Model(kernel="precomputed").fit(result.matrix, y[:8]), result.matrix, diagonal=1.0)
        assert output(Model(kernel="precomputed").fit(result, y[:8]), result, diagonal=1.0) == pytest.approx(expected)


@both
@pytest.mark.parametrize("kind", [list, dict])
def test_a_container_that_is_refilled_for_each_point_is_copied(Model, kind):
    def kernel(a, b):
        return np.exp(-sum((a[0][k] - b[0][k]) ** 2 for k in range(3)))

    model, reading = Model(kernel=kernel), [0.0] * 3 if kind is list else {}
    for i in range(20):
        for k in range(3):
            reading[k] = X[i, k]
        model.partial_fit([(reading, "note")], y[i : i + 1])
    assert model.cumulative_loss_ == pytest.approx(Model(gamma=1.0).fit(X[:20], y[:20]).cumulative_loss_)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
def test_hashes_are_not_rounded_on_their_way_to_a_kernel(table):
    hashes = 2**60 + np.arange(8).reshape(4, 2)
    model = OnlineKernelPCA(2, kernel=lambda a, b: np.mean(a == b))
    with pytest.raises(gs.InputError, match="list of rows"):
        model.fit(table(hashes))
    assert model.fit(list(hashes)).cumulative_residual_ == pytest.approx(4)


def test_one_point_does_not_show_a_constant_diagonal():
    model = OnlineKernelPCA(1, kernel="precomputed")
    with pytest.raises(gs.InputError, match="diagonal="):
        model.fit([[4.0]]).residuals([[1.0]])
    assert model.fit([[1.0]]).residuals([[0.6]]) == pytest.approx(0.64)
