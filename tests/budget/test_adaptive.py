"""Adaptive buying, distances and capped batches."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone

import gramsmith as gs
from gramsmith.estimators import KernelApproximator
from tests.complete.kernels import families, recall, rmse

N = 120
WHOLE, POINTS, CHEAP = families(N + 30)
K, ALL_PROXY = WHOLE[:N, :N], -cdist(CHEAP, CHEAP)
PROXY, ITEMS, NEW = ALL_PROXY[:N, :N], np.arange(N), np.arange(N, N + 30)


class Table:
    """A batch kernel that remembers what it was asked."""

    def __init__(self, values=WHOLE, most=np.inf):
        self.values, self.most, self.pairs, self.sizes = values, most, [], []

    def __call__(self, i, j):
        if len(self.pairs) > self.most:
            raise KeyboardInterrupt
        self.pairs += map(tuple, np.sort([i, j], axis=0).T.tolist())
        self.sizes.append(len(i))
        return self.values[i, j]


def run(kernel=None, items=ITEMS, **keywords):
    return gs.approximate_kernel(items, kernel or Table(), **{"budget": 0.2, "batch": True, "proxy": PROXY} | keywords)


@pytest.fixture(scope="module")
def first():
    return (kernel := Table()), run(kernel)


@pytest.fixture(scope="module")
def plain():
    return run(proxy=None)


def test_a_proxy_steers_the_budget_to_the_neighbours(first, plain):
    kernel, a = first
    assert a.strategy == "adaptive" and len(set(kernel.pairs)) == len(kernel.pairs) == a.n_evaluations == 1452
    assert recall(a.neighbors(4)[0], K) > 0.95 > recall(plain.neighbors(4)[0], K)
    assert np.linalg.eigvalsh(a.matrix)[0] > -1e-12 and np.array_equal(a.matrix.diagonal(), np.ones(N))
    assert 0.7 < a.relative_error * np.linalg.norm(K) / np.linalg.norm(a.matrix - K) < 1.4
    for result in (a, plain):
        low, high = result.interval(ITEMS[:, None], ITEMS)
        assert 0.86 < np.mean((low <= K) & (high >= K)) < 0.99


def test_a_killed_run_resumes_a_rerun_buys_nothing_and_more_builds_on_it(first, tmp_path):
    options = {"cache": tmp_path / "pairs.sqlite", "kernel_id": "table"}
    with pytest.raises(KeyboardInterrupt):
        run(Table(most=900), **options)
    resumed = run(kernel := Table(), **options)
    assert np.array_equal(resumed.matrix, first[1].matrix) and len(kernel.pairs) < 560
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(run(Table(most=-1), executor=pool, **options).matrix, resumed.matrix)
    more = run(items=np.arange(N + 30), proxy=ALL_PROXY, budget=0.25, **options)
    assert more.n_cached >= 0.98 * resumed.n_evaluations and recall(more.neighbors(4)[0], WHOLE) > 0.95


def test_a_useless_proxy_leaves_the_landmarks_their_budget():
    whole, _, cheap = families(300)
    keywords = {"items": np.arange(300), "budget": 0.35}
    with pytest.warns(gs.DataWarning, match="features shows no relation"):
        a = run(Table(whole), proxy=None, features=np.random.default_rng(1).permutation(cheap), **keywords)
    without = run(Table(whole), proxy=None, **keywords)
    np.testing.assert_array_equal(a.landmarks, without.landmarks)
    assert np.mean(a.matrix != without.matrix) < 0.004  # the pairs that it chose in place of random ones
    assert rmse(a.matrix, whole, ...) < 1.01 * rmse(without.matrix, whole, ...)
    assert a.transform([0], features=cheap[:1]).shape == (1, a.factor.shape[1])


def test_new_items_pay_an_average_share_each_alone(first, plain, tmp_path):
    _, a = first
    a.save(tmp_path / "a.npz")
    loaded = gs.load(tmp_path / "a.npz", kernel=(kernel := Table()))
    features = loaded.transform(NEW, proxy=ALL_PROXY[N:, :N])
    assert len(set(kernel.pairs)) == len(kernel.pairs) <= 30 * 0.2 * N
    error = rmse(features @ a.factor.T, WHOLE[N:, :N], ...)
    assert error < 0.7 * rmse(plain.transform(NEW) @ plain.factor.T, WHOLE[N:, :N], ...)
    np.testing.assert_allclose(loaded.transform(NEW[4:5], proxy=ALL_PROXY[N + 4, :N])[0], features[4], atol=1e-3)
    np.testing.assert_array_equal(loaded.interval(0, ITEMS), a.interval(0, ITEMS))
    with pytest.raises(gs.InputError, match="need theirs"):
        loaded.transform(NEW)


def test_copies_failures_and_raising_batches_stay_within_the_budget():
    calls = []

    def kernel(i, j):
        calls.append(len(i))
        if np.any((i == 3) & (j == 27)):
            raise ValueError("no alignment")
        return np.where((i != j) & ((i + j) % 37 == 0), np.nan, WHOLE[i, j])

    items = np.append(ITEMS[:60], [5, 7])
    with pytest.warns(gs.DataWarning, match="failed on"):
        a = run(kernel, items, proxy=None, features=CHEAP[items], budget=600)
    assert a.n_evaluations <= sum(calls) <= 600 and a.neighbors(1)[0][[5, 60], 0].tolist() == [60, 5]


@pytest.mark.parametrize("budget", [31, 40, 55, 100, 464, 465])
@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
def test_any_budget_gives_a_valid_kernel_with_or_without_a_proxy(budget):
    a = run(
        kernel := Table(), ITEMS[:30], budget=budget, strategy="adaptive", proxy=PROXY[:30, :30] if budget % 2 else None
    )
    assert len(kernel.pairs) <= budget and np.linalg.eigvalsh(a.matrix)[0] > -1e-9


def test_a_target_stops_the_rounds():
    a = run(budget=0.9, target_error=0.25)
    assert a.n_evaluations < 0.3 * 7260 and np.linalg.norm(a.matrix - K) < 0.27 * np.linalg.norm(K)


@pytest.mark.parametrize("strategy", ["landmarks", "entries", "adaptive"])
def test_distances_become_a_kernel_and_batches_are_capped(strategy, tmp_path):
    D = 50 * cdist(POINTS[:70, :2], POINTS[:70, :2])
    a = run(kernel := Table(D), ITEMS[:60], proxy=None, distances=True, batch_size=40, budget=0.4, strategy=strategy)
    assert a.gamma * np.median(D) ** 2 == pytest.approx(1, abs=0.3) and len(kernel.pairs) <= 732
    truth = np.exp(-a.gamma * D**2)
    a.save(tmp_path / "a.npz")
    rows = gs.load(tmp_path / "a.npz", kernel=kernel).transform(ITEMS[60:70]) @ a.factor.T
    assert rmse(a.matrix, truth[:60, :60], ...) < 0.2 * truth.std() > rmse(rows, truth[60:, :60], ...)
    assert max(kernel.sizes) == 40


def test_bad_options_name_their_cause():
    for kernel, keywords, cause in [
        (Table(), {"strategy": "landmarks"}, "cannot use a proxy"),
        (Table(), {"max_landmarks": 5}, "has no landmarks"),
        (Table(), {"batch": False, "batch_size": 5}, "batch=True"),
        (Table(), {"gamma": 2}, "distances=True"),
        (Table(), {"distances": True, "normalize": True}, "normalize is for"),
        (Table(), {"distances": True}, "distance 0 from itself"),
        (Table(WHOLE - 1), {"distances": True}, "not a negative"),
        (Table(1 - WHOLE), {}, "distances=True"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            run(kernel, **keywords)


def test_features_find_neighbours_among_too_many_for_a_matrix(tmp_path):
    rng, n = np.random.default_rng(0), 3100
    points = rng.normal(size=(n, 8))
    a = gs.approximate_kernel(
        points, lambda x, y: np.abs(x - y).sum(axis=1), batch=True, distances="laplacian", budget=30 * n,
        features=points + 0.3 * rng.normal(size=points.shape),
    )  # fmt: skip
    indices, values = a.neighbors(5)
    D = cdist(points[:200], points, "cityblock")
    found = np.take_along_axis(D, indices[:200], 1)
    assert a.strategy == "adaptive" and a.n_evaluations <= 30 * n and np.mean(found <= np.sort(D)[:, 5:6]) > 0.75
    low, high = a.interval(np.arange(200)[:, None], np.arange(n))
    assert 0.85 < np.mean((low <= np.exp(-a.gamma * D)) & (np.exp(-a.gamma * D) <= high)) < 0.97
    assert np.median(np.abs(values[:200] - np.exp(-a.gamma * found))) < 1e-12


def test_an_estimator_finds_its_items_side_data_in_a_function_or_a_table(tmp_path):
    train, test = np.arange(59, 9, -1), np.arange(10)
    options = {"kernel": Table(), "batch": True, "budget": 0.4}
    names = [f"x{k}" for k in range(len(WHOLE))]
    expected = KernelApproximator(**options).fit(train, features=CHEAP[train]).transform(test, features=CHEAP[test])
    for features in (CHEAP, CHEAP.__getitem__):
        np.testing.assert_array_equal(
            clone(KernelApproximator(features=features, **options)).fit(train).transform(test), expected
        )
    by_function = KernelApproximator(proxy=lambda a, b: ALL_PROXY[np.ix_(a, b)], **options).fit(train)
    table = pd.DataFrame(ALL_PROXY, names, names).iloc[::-1]
    KernelApproximator(proxy=table, **options).fit(pd.Series(train, np.take(names, train))).save(tmp_path / "e.npz")
    loaded = gs.load(tmp_path / "e.npz", kernel=options["kernel"], proxy=table)
    np.testing.assert_allclose(loaded.transform(pd.Series(test, names[:10])), by_function.transform(test), atol=1e-4)
    with pytest.raises(gs.InputError, match="which of its rows"):
        KernelApproximator(features=CHEAP, **options).fit(POINTS)


def test_an_estimator_is_pickled_without_its_executor():
    with ThreadPoolExecutor(2) as pool:
        model = KernelApproximator(Table(), batch=True, budget=0.5, executor=pool, n_jobs=2).fit(ITEMS[:30])
        copy = pickle.loads(pickle.dumps(model))
        assert model.executor is pool and copy.executor is copy.n_jobs is None
        np.testing.assert_array_equal(copy.transform(NEW), model.transform(NEW))
