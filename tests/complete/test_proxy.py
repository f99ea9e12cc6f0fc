import numpy as np
import pandas as pd
import pytest
import sklearn
from packaging.version import Version
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

import gramsmith as gs
from benchmarks.workloads import hide
from gramsmith._complete.proxy.process import Entries, Process
from gramsmith.estimators import KernelCompleter
from tests.complete.kernels import families, recall, rmse

N = 100
WHOLE, POINTS, CHEAP = families(N + 20)
ALL_GIVEN, ALL_PROXY = hide(WHOLE, 0.35), np.exp(-cdist(CHEAP, CHEAP) / 4)
K, GIVEN, PROXY = (matrix[:N, :N] for matrix in (WHOLE, ALL_GIVEN, ALL_PROXY))
GAPS = np.isnan(GIVEN)


@pytest.fixture(scope="module")
def plain():
    return gs.complete(GIVEN)


@pytest.fixture(scope="module")
def aided():
    return gs.complete(GIVEN, proxy=PROXY)


def test_rows_are_conditioned_as_the_textbook_says():
    rng = np.random.default_rng(0)
    own = rng.normal(size=(9, 9)).astype(np.float32)
    C, known = own.T @ own, np.where(rng.random((9, 9)) < 0.5, rng.normal(size=(9, 9)), np.nan)
    known[3] = np.nan
    precision = rng.uniform(0.5, 2, (9, 9))
    process = Process(C, own, 0.3, entries := Entries.of(known, precision))
    means, variances = process.means(process.solve(entries.values)), process.variances(np.tile(np.arange(9), (9, 1)))
    for i, seen in enumerate(~np.isnan(known)):
        S = C - np.outer(own[i], own[i]).astype(float)
        gain = np.linalg.solve(S[np.ix_(seen, seen)] + np.diag(0.3 / precision[i, seen]), S[seen]).T
        np.testing.assert_allclose(means[i], gain @ known[i, seen], atol=1e-4)
        np.testing.assert_allclose(variances[i], np.diag(S - gain @ S[seen]) + 0.3, atol=1e-4)


def test_a_proxy_lowers_the_error_and_finds_the_neighbours(plain, aided):
    error = rmse(aided.matrix, K, GAPS)
    assert aided.method == "proxy" and error < 0.75 * rmse(plain.matrix, K, GAPS)
    assert 0.7 < aided.heldout_rmse / error < 1.4 and np.linalg.eigvalsh(aided.matrix)[0] > 0
    assert recall(aided.neighbors(4)[0], K) > 0.05 + recall(plain.neighbors(4)[0], K)


def test_a_shuffled_proxy_is_found_out_and_changes_nothing(plain):
    order = np.random.default_rng(0).permutation(N)
    with pytest.warns(gs.DataWarning, match="proxy shows no relation"):
        c = gs.complete(GIVEN, proxy=PROXY[np.ix_(order, order)])
    assert np.array_equal(c.matrix, plain.matrix) and "not used" in str(c)
    assert np.array_equal(c.extend(ALL_GIVEN[N:, :N], proxy=ALL_PROXY[N:, :N]), plain.extend(ALL_GIVEN[N:, :N]))


@pytest.mark.parametrize("form", ["distances", "features", "unlike units", "sparse"])
def test_distances_and_features_serve_as_a_proxy(form, aided):
    X = CHEAP[:N]
    side = {
        "distances": {"proxy": 1e9 * cdist(X, X)},
        "features": {"features": X + 1e6},
        "unlike units": {"features": X * np.geomspace(1e-3, 1e3, 12)},
        "sparse": {"features": sparse.csr_array(X)},
    }[form]
    c = gs.complete(1e-9 * GIVEN, method="low_rank", **side)
    assert rmse(1e9 * c.matrix, K, GAPS) < 1.2 * rmse(aided.matrix, K, GAPS)


@pytest.mark.filterwarnings("error")
def test_objects_without_an_entry_are_placed_and_labels_are_matched():
    names, given = [f"x{k}" for k in range(N + 20)], GIVEN.copy()
    given[:6] = given[:, :6] = np.nan
    np.fill_diagonal(given, 1.0)
    proxy = pd.DataFrame(ALL_PROXY, names, names).sample(frac=1, random_state=0)  # with further objects
    c = gs.complete(pd.DataFrame(given, names[:N], names[:N]), proxy=proxy)
    lone = np.isnan(given) & (np.arange(N) < 6)
    assert rmse(c.matrix, K, lone) < 0.6 * K[lone].std()
    assert np.median(np.ptp(c.interval(0, np.arange(6, N)), axis=0)) > np.median(
        np.ptp(c.interval(*np.nonzero(GAPS[6:, 6:]) + np.int64(6)), axis=0)
    )
    empty = pd.DataFrame(np.nan, names[N:], names[:N])
    assert rmse(c.extend(empty, proxy=proxy), WHOLE[N:, :N], ...) < 0.7 * WHOLE[N:, :N].std()


def test_new_rows_use_their_proxy_each_alone_and_after_loading(plain, aided, tmp_path):
    new, proxy, truth = ALL_GIVEN[N:, :N], ALL_PROXY[N:, :N], WHOLE[N:, :N]
    rows = aided.extend(new, proxy=proxy)
    assert rmse(rows, truth, np.isnan(new)) < 0.8 * rmse(plain.extend(new), truth, np.isnan(new))
    np.testing.assert_allclose(aided.extend(new[3], proxy=proxy[3]), rows[3], atol=1e-4)
    np.testing.assert_allclose(aided.embed(new, proxy=proxy) @ aided.factor.T, rows, atol=1e-6)
    np.testing.assert_array_equal(aided.extend(GIVEN[:5], proxy=PROXY[:5]), aided.matrix[:5])
    aided.save(tmp_path / "c.npz")
    loaded = gs.load(tmp_path / "c.npz")
    np.testing.assert_allclose(loaded.extend(new, proxy=proxy), rows, atol=1e-5)
    np.testing.assert_array_equal(loaded.interval(0, np.arange(N)), aided.interval(0, np.arange(N)))
    np.testing.assert_array_equal(loaded.neighbors(3), aided.neighbors(3))


def test_bad_side_data_names_its_cause(plain, aided):
    holed = PROXY.copy()
    holed[2, 5] = holed[5, 2] = np.nan
    for keywords, cause in [
        ({"proxy": PROXY[:9, :9]}, "9 by 9, and there are 100"),
        ({"proxy": holed}, r"nan at \(2, 5\)"),
        ({"proxy": np.triu(PROXY)}, "asymmetric"),
        ({"proxy": cdist}, "not a function"),
        ({"features": CHEAP}, "each of the 100"),
        ({"features": np.full((N, 2), np.inf)}, "no gaps"),
        ({"proxy": PROXY, "method": "sdp"}, 'with method="sdp"'),
        ({"features": CHEAP[:N], "lower": 0}, "with lower"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            gs.complete(GIVEN, **keywords)
    for c, keywords, cause in [
        (aided, {}, "need theirs"),
        (aided, {"proxy": PROXY}, "each of the 2 new"),
        (aided, {"proxy": PROXY[:2], "features": CHEAP[:2]}, "without features"),
        (plain, {"proxy": PROXY[:2]}, "without proxy"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            c.extend(GIVEN[:2], **keywords)


def test_cross_validation_slices_the_proxy_as_one_would_by_hand():
    given, proxy, X, y = GIVEN[:50, :50], PROXY[:50, :50], CHEAP[:50], POINTS[:50, 0]
    [(a, b)] = folds = list(KFold(5, shuffle=True, random_state=0).split(y))[:1]
    pipeline = make_pipeline(KernelCompleter(ridge=1.0), SVR(kernel="precomputed"))

    def by_hand(old, new):
        completer = KernelCompleter(ridge=1.0)
        model = SVR(kernel="precomputed").fit(completer.fit_transform(given[np.ix_(a, a)], **old), y[a])
        assert completer.completion_.method == "proxy"
        return pytest.approx(model.score(completer.transform(given[np.ix_(b, a)], **new), y[b]), abs=1e-4)

    def score(matrix, **params):
        return cross_val_score(pipeline, matrix, y, cv=folds, params=params, error_score="raise")[0]

    expected = by_hand({"proxy": proxy[np.ix_(a, a)]}, {"proxy": proxy[np.ix_(b, a)]})
    assert score(np.dstack([given, proxy])) == expected
    with sklearn.config_context(enable_metadata_routing=True):
        if Version(sklearn.__version__) >= Version("1.8"):
            assert score(given, proxy=proxy) == expected
            assert score(given, features=X) == by_hand({"features": X[a]}, {"features": X[b]})
        else:  # which routes nothing to a pipeline's score
            with pytest.raises(gs.InputError, match="dstack"):
                score(given, proxy=proxy)
    with pytest.raises(gs.InputError, match="dstack"):
        score(given, kernelcompleter__proxy=proxy)
    pipeline.set_params(kernelcompleter__proxy=proxy)
    with pytest.raises(gs.InputError, match="dstack"):
        score(given)


def test_a_thin_result_places_objects_by_their_features(tmp_path):
    rng, n = np.random.default_rng(0), 3100
    Z = rng.normal(size=(n + 100, 3))
    X = Z + 0.2 * rng.normal(size=Z.shape)
    i, j = np.divmod(np.unique(rng.integers(10, n, 40_000) * n + rng.integers(10, n, 40_000)), n)
    i, j = np.append(i[i < j], np.arange(n)), np.append(j[i < j], np.arange(n))
    c = gs.complete(sparse.coo_array((np.sum(Z[i] * Z[j], 1), (i, j))), absent="unknown", rank=3, features=X[:n])

    def limit(objects):
        """The error of an oracle that knows the other objects' factor."""
        return rmse(X[objects] @ Z.T / 1.04, Z[objects] @ Z.T, ...)

    assert c.method == "proxy" and c.repair is None
    assert rmse(c.entries(np.arange(10)[:, None], np.arange(10, n)), Z[:10] @ Z[10:n].T, ...) < 1.2 * limit(slice(10))
    assert rmse(c.entries(np.arange(10, 40)[:, None], np.arange(40, n)), Z[10:40] @ Z[40:n].T, ...) < 0.2
    c.save(tmp_path / "c.npz")
    rows = gs.load(tmp_path / "c.npz").extend(np.full((100, n), np.nan), features=X[n:])
    assert rmse(rows, Z[n:] @ Z[:n].T, ...) < 1.1 * limit(slice(n, None))
