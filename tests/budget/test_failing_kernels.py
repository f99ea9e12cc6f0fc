from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gramsmith as gs
from tests.budget.kernels import Table, cauchy, error, gaussian, laplacian, points, whole


def is_unlucky(i, j):
    return (i != j) & ((i * j + i + j) % 41 == 0)


@pytest.mark.parametrize("strategy", ["landmarks", "pivoted_cholesky", "entries"])
def test_failed_pairs_are_listed_and_predicted(strategy):
    K = whole(laplacian, points(90))
    i, j = np.indices(K.shape)
    table = Table(np.where(is_unlucky(i, j), np.where(i + j > 90, np.nan, np.inf), K))
    settings = {"batch": True, "budget": 0.3, "strategy": strategy}
    with pytest.warns(gs.DataWarning, match=r"failed on \d+ of .* pairs, .*\(\d+, \d+\) returned (nan|inf)"):
        result = gs.approximate_kernel(np.arange(90), table, **settings)
    assert [failure[:2] for failure in result.failures] == sorted(pair for pair in table.calls if is_unlucky(*pair))
    assert len(set(table.calls)) == len(table.calls) == result.n_evaluations
    assert error(result, K) < 1.3 * error(gs.approximate_kernel(np.arange(90), Table(K), **settings), K)


class Raising:
    """A batch kernel that raises if it is given a bad pair, and counts all that it is given."""

    def __init__(self, is_bad):
        self.is_bad, self.given = is_bad, []

    def __call__(self, i, j):
        self.given.append(len(i))
        if np.any(self.is_bad(i, j)):
            raise ZeroDivisionError("no path")
        return cauchy(i, j)


@pytest.mark.parametrize("strategy", ["landmarks", "pivoted_cholesky", "entries"])
def test_a_batch_that_raises_loses_only_the_pairs_at_fault_wherever_it_runs(strategy):
    kernel, settings = Raising(is_unlucky), {"budget": 1000, "batch": True, "strategy": strategy, "scale": "linear"}
    cause = r"\) raised ZeroDivisionError: no path \(test_failing_kernels.py, line"
    with pytest.warns(gs.DataWarning, match=cause), ThreadPoolExecutor(3) as pool:
        serial = gs.approximate_kernel(np.arange(80), kernel, **settings)
        threaded = gs.approximate_kernel(np.arange(80), Raising(is_unlucky), executor=pool, **settings)
    assert all(is_unlucky(i, j) for i, j, _ in serial.failures) and sum(kernel.given) <= 1000
    assert serial.failures == threaded.failures and np.array_equal(serial.matrix, threaded.matrix)


@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning", "ignore::gramsmith.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(24))
def test_repeated_batches_stay_within_the_budget(seed):
    rng, n = np.random.default_rng(seed), 40
    bad = rng.random((n, n)) < rng.choice([0.002, 0.02, 0.2])
    kernel, budget = Raising(lambda i, j: bad[i, j]), int(rng.choice([90, 300, 800, 820, 830]))
    result = gs.approximate_kernel(
        np.arange(n), kernel, budget=budget, batch=True, scale="linear", random_state=seed,
        strategy=["landmarks", "pivoted_cholesky", "entries"][seed % 3], target_error=None if seed % 4 else 1e-9,
    )  # fmt: skip
    assert result.n_evaluations <= sum(kernel.given) <= budget
    assert all(bad[i, j] or "no room to repeat" in reason for i, j, reason in result.failures)


def test_a_kernel_that_takes_only_small_batches_loses_no_pair():
    kernel = Raising(lambda i, j: len(i) > 1)
    result = gs.approximate_kernel(np.arange(150), kernel, budget=4000, batch=True)
    assert not result.failures and result.n_evaluations < sum(kernel.given) <= 4000


def test_a_batch_that_raises_as_the_budget_ends_is_unknown_and_says_why():
    kernel = Raising(lambda i, j: len(i) > 1 and 3140 < sum(kernel.given) <= 3140 + len(i))
    with pytest.warns(gs.DataWarning, match=r"was in a batch of \d+ that raised .* no room to repeat it"):
        result = gs.approximate_kernel(np.arange(80), kernel, budget=1.0, batch=True, scale="linear")
    assert sum(kernel.given) == result.n_evaluations == 3240


def test_the_error_estimate_covers_an_item_that_always_fails():
    K = whole(laplacian, points(70))
    broken = K.copy()
    broken[:4] = broken[:, :4] = np.nan
    with pytest.warns(gs.DataWarning):
        result = gs.approximate_kernel(np.arange(70), Table(broken), batch=True, budget=0.8, strategy="entries")
    assert result.relative_error == pytest.approx(error(result, K), rel=0.25)


@pytest.mark.parametrize("budget", [0.4, 1.0])
@pytest.mark.parametrize("with_itself", [1.0, np.nan])
def test_an_item_that_always_fails_spoils_no_other(budget, with_itself):
    K = whole(gaussian, points(40))
    bad = gs.approximate_kernel(np.arange(40), Table(K), batch=True, budget=0.4).landmarks[0]
    broken, good = K.copy(), np.delete(np.arange(40), bad)
    broken[bad] = broken[:, bad] = np.nan
    broken[bad, bad] = with_itself
    with pytest.warns(gs.DataWarning) as caught:
        result = gs.approximate_kernel({f"p{k}": k for k in range(40)}, Table(broken), budget=budget)
    assert any(f"No pair with another item is known for 'p{bad}'" in str(warning.message) for warning in caught)
    assert all(f"p{bad}" in failure[:2] for failure in result.failures)
    np.testing.assert_allclose(result.entries(good[:, None], good), K[np.ix_(good, good)], atol=1e-3)


@pytest.mark.parametrize("batch", [False, True])
def test_a_broken_kernel_stops_the_run_early_with_its_cause(batch):
    calls = []

    def kernel(a, b):
        calls.append(a)
        raise KeyError("BLOSUM62")

    with pytest.raises(gs.InputError, match=r"failed on (\d+) of \1 pairs.* raised KeyError: 'BLOSUM62'") as caught:
        gs.approximate_kernel(range(2000), kernel, batch=batch)
    assert isinstance(caught.value.__cause__, KeyError) and len(calls) < 200


def test_failing_everywhere_but_on_the_diagonal_stops_the_run():
    with pytest.raises(gs.InputError, match="returned nan"):
        gs.approximate_kernel(range(100), lambda a, b: 1.0 if a == b else np.nan)


@pytest.mark.parametrize("value", [None, "0.5", 1j, np.complex128(1j), np.ones(2), [1.0]])
def test_what_is_not_one_real_number_is_a_failure(value):
    with pytest.raises(gs.InputError, match="not one real number"):
        gs.approximate_kernel(range(5), lambda a, b: value, budget=1.0)


@pytest.mark.parametrize("kind", [int, bool, np.float32, np.atleast_2d])
def test_any_real_number_is_a_value(kind):
    assert np.array_equal(gs.approximate_kernel(range(3), lambda a, b: kind(a == b), budget=1.0).matrix, np.eye(3))


def test_a_batch_kernel_that_returns_a_block_is_refused():
    with pytest.raises(gs.InputError, match=r"one real number for each pair.* shape \((\d+), \1\)"):
        gs.approximate_kernel(points(100), lambda A, B: A @ B.T, batch=True)


def test_a_distance_is_recognised():
    with pytest.raises(gs.InputError, match="If the function gives a distance"):
        gs.approximate_kernel(range(100), lambda a, b: abs(a - b))


@pytest.mark.parametrize("normalize", [False, True])
def test_an_empty_item_is_similar_to_nothing(normalize, recwarn):
    X = points(40)
    X[3] = 0
    result = gs.approximate_kernel(X, np.dot, budget=0.4, normalize=normalize)
    unit = X / np.where(X.any(axis=1), np.linalg.norm(X, axis=1), 1)[:, None] if normalize else X
    expected = unit @ unit.T
    expected[3, 3] = normalize
    np.testing.assert_allclose(result.matrix, expected, atol=1e-8)
    assert len(recwarn) == normalize


def test_a_failure_in_transform_is_reported_and_filled():
    K = whole(laplacian, points(101))
    table = Table(K.copy())
    result = gs.approximate_kernel(np.arange(100), table, budget=0.3)
    intact = result.transform([100])
    table.K[result.landmarks[0], 100] = np.nan
    with pytest.warns(gs.DataWarning, match=rf"\({result.landmarks[0]}, 0\) returned nan"):
        assert np.abs((result.transform([100]) - intact) @ result.factor.T).max() < 0.1
    table.K[:, 100] = np.nan
    with pytest.raises(gs.InputError, match="failed on"):
        result.transform([100])


def test_bad_items_at_the_head_of_the_list_do_not_stop_the_run():
    K = whole(laplacian, points(200))
    K[:20] = K[:, :20] = np.nan
    with pytest.warns(gs.DataWarning):
        result = gs.approximate_kernel(np.arange(200), Table(K), batch=True, budget=0.3)
    assert np.abs(result.matrix - K)[20:, 20:].mean() < 0.05
