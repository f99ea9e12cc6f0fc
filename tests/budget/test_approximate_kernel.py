import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from gramsmith._budget import api
from gramsmith._budget.plan import Plan, all_pairs
from gramsmith._results import details_of
from tests.budget.kernels import Opaque, Table, error, gaussian, laplacian, linear, points, triangle, whole

STRATEGIES = ["auto", "landmarks", "pivoted_cholesky", "entries"]


def from_table(K, **keywords):
    table = Table(K)
    return gs.approximate_kernel(np.arange(len(K)), table, batch=True, **keywords), table.calls


def assert_valid(result):
    matrix, factor = np.asarray(result.matrix), np.asarray(result.factor)
    size = matrix.diagonal().max()
    assert np.array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix)[0] >= -1e-10 * size
    assert (result.residual_diagonal >= 0).all()
    np.testing.assert_allclose(factor @ factor.T + np.diag(result.residual_diagonal), matrix, atol=1e-9 * size)
    i = np.arange(len(matrix))
    np.testing.assert_allclose(result.entries(i[:, None], i), matrix, atol=1e-12 * size)


@pytest.fixture
def thin(monkeypatch):
    monkeypatch.setattr(api, "DENSE_LIMIT", 10)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("budget", [130, 0.3, 0.97, 1.0, 10**6])
def test_the_budget_counts_every_call_and_no_pair_is_repeated(strategy, budget):
    K = whole(laplacian, points(40))
    result, calls = from_table(K, budget=budget, strategy=strategy)
    assert len(set(calls)) == len(calls) == result.n_evaluations
    assert len(calls) <= (budget if isinstance(budget, int) else budget * all_pairs(40))
    assert_valid(result)
    np.testing.assert_allclose(result.matrix.diagonal(), 1, atol=1e-9)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
def test_every_budget_of_a_tiny_problem_is_kept_or_refused(n):
    K = whole(laplacian, points(n))
    for strategy in ("landmarks", "pivoted_cholesky"):
        for budget in range(1, all_pairs(n) + 1):
            if budget < min(
                Plan(n, budget, strategy, "auto", None, None, False, 0, True).cost(1, strategy), all_pairs(n)
            ):
                with pytest.raises(gs.InputError, match="Raise the budget"):
                    from_table(K, budget=budget, strategy=strategy)
                continue
            result, calls = from_table(K, budget=budget, strategy=strategy)
            assert len(set(calls)) == len(calls) <= budget
            assert_valid(result)
        np.testing.assert_allclose(result.matrix, K, atol=1e-12)


def test_a_pair_kernel_and_a_batch_kernel_agree():
    X = points(60)
    one, many = (gs.approximate_kernel(X, laplacian, budget=0.3, batch=batch) for batch in (False, True))
    np.testing.assert_allclose(one.matrix, many.matrix, atol=1e-12)


def test_the_whole_budget_returns_the_kernel_or_its_nearest_valid_one():
    X = points(30)
    result = gs.approximate_kernel(X, laplacian, budget=1.0)
    assert (result.strategy, result.relative_error, result.heldout_rmse) == ("exact", 0, 0)
    assert np.array_equal(result.matrix, whole(laplacian, X))
    result = gs.approximate_kernel(X, triangle, budget=1.0)
    np.testing.assert_allclose(result.matrix, gs.nearest_correlation(whole(triangle, X)).matrix, atol=1e-5)
    assert result.relative_error == pytest.approx(error(result, whole(triangle, X)))


@pytest.mark.parametrize(("kernel", "scale"), [(linear, "linear"), (gaussian, "log")])
def test_low_rank_on_either_scale_is_recovered_exactly_for_old_and_new_objects(kernel, scale):
    X, new = points(120), points(7, seed=1)
    result = gs.approximate_kernel(X, kernel, batch=True, budget=0.15)
    assert result.scale == scale
    assert error(result, whole(kernel, X)) < 1e-9 and result.relative_error < 1e-9
    np.testing.assert_allclose(result.transform(new) @ result.factor.T, whole(kernel, new, X), atol=1e-5)


@pytest.mark.parametrize("kernel", [laplacian, triangle])
@pytest.mark.parametrize("seed", range(3))
def test_the_error_is_below_nystroms_and_is_estimated(kernel, seed):
    K = whole(kernel, points(250, seed=seed))
    result, _ = from_table(K, budget=0.15, random_state=seed)
    columns = K[:, result.landmarks]
    nystrom = columns @ np.linalg.pinv(columns[result.landmarks]) @ columns.T
    assert_valid(result)
    assert error(result, K) < np.linalg.norm(nystrom - K) / np.linalg.norm(K)
    assert 1 / 1.5 < result.relative_error / error(result, K) < 1.5
    assert 1 / 1.5 < result.heldout_rmse / np.sqrt(np.mean((result.matrix - K) ** 2)) < 1.5


@pytest.mark.parametrize(("name", "target"), [("bace", 0.17), ("digits", 0.06), ("scop", 0.24), ("leaf", 0.24)])
def test_real_kernels_at_a_tenth_of_the_pairs(data, name, target):
    K = np.load(data / "kernels" / f"{name}.npz")["K"].astype(float)
    result, _ = from_table(K)
    assert error(result, K) <= target
    assert 1 / 1.5 < result.relative_error / error(result, K) < 1.5


@pytest.mark.parametrize("units", [1e-150, 1e150])
def test_units_change_nothing_else(units):
    K = whole(laplacian, points(60))
    plain, scaled = from_table(K, budget=0.3)[0], from_table(K * units, budget=0.3)[0]
    np.testing.assert_allclose(scaled.matrix / units, plain.matrix, atol=1e-5)
    assert scaled.relative_error == pytest.approx(plain.relative_error, rel=1e-3)


def test_normalising_removes_the_objects_sizes():
    K, sizes = whole(laplacian, points(80)), np.geomspace(1, 1000, 80)
    raw = K * np.outer(sizes, sizes)
    plain = gs.approximate_kernel(np.arange(70), Table(K), batch=True, budget=0.3)
    result = gs.approximate_kernel(np.arange(70), Table(raw), batch=True, budget=0.3, normalize=True)
    assert np.array_equal(result.matrix.diagonal(), np.ones(70))
    np.testing.assert_allclose(result.matrix, plain.matrix, atol=1e-5)
    new = np.arange(70, 80)
    np.testing.assert_allclose(
        result.transform(new) @ result.factor.T, plain.transform(new) @ plain.factor.T, atol=1e-4
    )


def test_pivoting_stops_at_the_rank():
    K = whole(linear, points(100, dimensions=5))
    result, calls = from_table(K, budget=1.0, strategy="pivoted_cholesky")
    assert len(result.landmarks) == 5 and len(calls) < 7 * 100
    assert error(result, K) < 1e-10 and result.relative_error < 1e-10


def test_single_precision_sounds_no_alarm():
    K = whole(linear, points(100, dimensions=5)).astype(np.float32)
    with warnings.catch_warnings(action="error"):
        assert error(from_table(K, budget=0.5, strategy="pivoted_cholesky")[0], K) < 1e-5


def test_pivoting_on_an_indefinite_kernel_warns_and_stays_honest():
    K = whole(triangle, points(200))
    with pytest.warns(gs.DataWarning, match="indefinite: after .* pivots"):
        result, calls = from_table(K, budget=0.4, strategy="pivoted_cholesky")
    assert len(set(calls)) == len(calls) <= 0.4 * all_pairs(200)
    assert error(result, K) < 0.3
    assert 1 / 1.5 < result.relative_error / error(result, K) < 1.5


def test_auto_pivots_when_a_few_objects_carry_the_kernel():
    sizes = np.where(np.arange(150) % 30 == 0, 30.0, 1.0)
    K = whole(laplacian, points(150, dimensions=8)) * np.outer(sizes, sizes)
    chosen, uniform = from_table(K, budget=0.2)[0], from_table(K, budget=0.2, strategy="landmarks")[0]
    assert chosen.strategy == "pivoted_cholesky"
    assert error(chosen, K) < error(uniform, K) / 2


def test_random_entries_are_completed_and_place_new_objects():
    X, new = points(100), points(10, seed=1)
    result = gs.approximate_kernel(X, gaussian, batch=True, budget=0.3, strategy="entries")
    assert error(result, whole(gaussian, X)) < 0.05 and result.relative_error < 0.05
    assert len(result.landmarks) < 30
    assert np.abs(result.transform(new) @ result.factor.T - whole(gaussian, new, X)).mean() < 0.03


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
def test_a_target_stops_the_run_early(strategy):
    K = whole(laplacian, points(120))
    result, calls = from_table(K, budget=1.0, target_error=0.1, strategy=strategy)
    assert len(set(calls)) == len(calls) < 0.6 * all_pairs(120)
    assert result.relative_error <= 0.1 and error(result, K) <= 0.15


def test_a_target_beyond_the_budget_warns_and_one_within_it_may_take_every_pair():
    K = whole(laplacian, points(40))
    with pytest.warns(gs.ConvergenceWarning, match="does not meet target_error=1e-09"):
        assert len(from_table(K, budget=500, target_error=1e-9)[1]) <= 500
    result, calls = from_table(K, budget=1.0, target_error=1e-9)
    assert len(set(calls)) == len(calls) and np.array_equal(result.matrix, K)


def test_many_objects_give_a_thin_factor_and_no_matrix():
    X = points(3001, dimensions=4)
    result = gs.approximate_kernel(X, linear, batch=True, max_landmarks=6)
    assert result.factor.shape == (3001, 4) and result.n_evaluations < 7.2 * 3001
    np.testing.assert_allclose(result.entries(np.arange(100), 3000), X[:100] @ X[3000], atol=1e-9)
    np.testing.assert_allclose(result.transform(2 * X[:5]), 2 * result.factor[:5], atol=1e-9)
    assert "values" not in vars(details_of(result).kernel)


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
def test_a_thin_result_is_valid_and_estimated(thin, strategy):
    K = whole(laplacian, points(150))
    result, _ = from_table(K, budget=0.3, strategy=strategy)
    assert result.scale == "linear"
    assert_valid(result)
    assert 1 / 1.5 < result.relative_error / error(result, K) < 1.5


def test_equal_items_are_paid_for_once_and_get_equal_rows():
    K, items = whole(laplacian, points(50)), np.random.default_rng(0).integers(50, size=120)
    table = Table(K)
    result = gs.approximate_kernel(items, table, batch=True, budget=0.08)
    assert len(set(table.calls)) == len(table.calls)
    assert_valid(result)
    assert np.all(result.matrix[items[:, None] == items] == 1)
    assert 1 / 1.5 < result.relative_error / error(result, K[np.ix_(items, items)]) < 1.5
    assert np.array_equal(result.transform(items), result.factor)


def test_objects_that_differ_only_in_identity_stay_distinct():
    handles = [Opaque(0) for _ in range(5)]
    value = {id(handle): k + 1.0 for k, handle in enumerate(handles)}
    result = gs.approximate_kernel(handles, lambda a, b: value[id(a)] * value[id(b)], budget=1.0)
    np.testing.assert_allclose(result.matrix, np.outer(range(1, 6), range(1, 6)))
    assert np.array_equal(result.transform(handles[::-1]), result.factor[::-1])


def test_every_kind_of_collection_gives_the_same_kernel():
    X, names = points(30), [f"p{k}" for k in range(30)]
    expected = gs.approximate_kernel(X, linear, budget=0.5).matrix
    for items in (
        list(X),
        iter(X),
        dict(zip(names, X, strict=True)),
        pd.DataFrame(X, names),
        pd.Series(list(X), names),
    ):
        result = gs.approximate_kernel(items, linear, budget=0.5)
        np.testing.assert_allclose(result.matrix, expected, atol=1e-12)
    assert list(result.matrix.index) == list(result.matrix.columns) == list(result.factor.index) == names
    assert list(result.transform({"new": X[0] + 1}).index) == ["new"]
    rows = gs.approximate_kernel(sparse.csr_array(X), lambda a, b: a.multiply(b).sum(axis=1), batch=True, budget=0.5)
    np.testing.assert_allclose(rows.transform(sparse.csr_array(2 * X[:2])) @ rows.factor.T, 2 * expected[:2], atol=1e-9)


def test_progress_counts_up_to_the_calls_made():
    seen = []
    result, _ = from_table(whole(laplacian, points(50)), budget=0.3, progress=lambda *step: seen.append(step))
    steps = [(done, total) for stage, done, total, _ in seen if stage == "Evaluating pairs"]
    assert len(steps) > 10 and steps[-1][0] == result.n_evaluations
    assert [done for done, _ in steps] == sorted(done for done, total in steps if done <= total)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"items": "ACGT"}, "single value 'ACGT'"),
        ({"items": {1, 2}}, "no order"),
        ({"items": 5}, "sequence of objects"),
        ({"items": []}, "empty"),
        ({"kernel": np.eye(3)}, "function of two items"),
        *(({"budget": value}, "share of all pairs") for value in (0, -1, 1.5, 0.0, np.nan, True, "10%", None)),
        ({"budget": 1}, "budget=1.0 evaluates all"),
        ({"strategy": "nystrom"}, "strategy must be one of"),
        ({"strategy": "entries", "max_landmarks": 3}, "has no landmarks"),
        ({"items": range(3001), "scale": "log"}, "limited to 3,000"),
        ({"items": range(200_000), "budget": 1.0}, "GiB of memory"),
        ({"max_landmarks": 0}, "max_landmarks"),
        ({"target_error": 0}, "target_error"),
        ({"cache": True}, "path of a file"),
        ({"kernel_id": 3}, "kernel_id must be text"),
        ({"executor": "threads"}, "executor must be"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(arguments, message):
    with pytest.raises(gs.InputError, match=message):
        gs.approximate_kernel(**{"items": range(50), "kernel": lambda a, b: pytest.fail("called")} | arguments)


def test_a_scale_that_the_values_rule_out_does_not_waste_them():
    with pytest.warns(gs.DataWarning, match="linear scale is used instead"):
        result, _ = from_table(np.eye(20), budget=0.6, strategy="entries", scale="log")
    np.testing.assert_allclose(result.matrix, np.eye(20), atol=1e-5)


@pytest.mark.parametrize(
    "held",
    [np.ma.array, np.asmatrix, lambda X: np.vectorize(Fraction)(X), lambda X: X[:, 0].astype("datetime64[D]")],
    ids=["masked", "matrix", "objects", "dates"],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_rows_that_are_not_plain_data_are_not_taken_for_each_other(held):
    items = held(np.arange(18).reshape(6, 3))
    rows = np.asarray(items).astype(float).reshape(6, -1)

    def kernel(a, b):
        return np.exp(-np.sum((np.asarray(a).astype(float) - np.asarray(b).astype(float)) ** 2) / 50)

    result = gs.approximate_kernel(items, kernel, budget=1.0)
    expected = np.exp(-np.sum((rows[:, None] - rows) ** 2, axis=2) / 50)
    np.testing.assert_allclose(result.matrix, expected, atol=1e-9)
    np.testing.assert_allclose(result.transform(items[::-1]) @ result.factor.T, expected[::-1], atol=1e-6)
