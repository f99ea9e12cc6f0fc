import shutil
import sqlite3
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._budget.evaluate.identity import default_kernel_id
from gramsmith._budget.evaluate.items import digest
from tests.budget.kernels import Logged, Opaque, Table, cauchy, laplacian, opaque_cauchy, points, whole

ROOT = Path(__file__).parents[2]
K = whole(laplacian, points(110))
STRATEGIES = ["landmarks", "pivoted_cholesky", "entries"]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "pairs.sqlite"


def run(items, cache, **keywords):
    table = Table(K)
    return gs.approximate_kernel(np.asarray(items), table, batch=True, cache=cache, **keywords), table.calls


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_rerun_is_free_and_a_larger_budget_pays_the_difference(cache, strategy):
    first, paid = run(range(60), cache, budget=0.2, strategy=strategy)
    again, calls = run(range(60), cache, budget=0.2, strategy=strategy)
    assert not calls and again.n_cached == again.n_evaluations == len(paid)
    assert np.array_equal(again.matrix, first.matrix)
    larger, calls = run(range(60), cache, budget=0.3, strategy=strategy)
    assert larger.n_cached == len(paid) and len(calls) == larger.n_evaluations - len(paid)
    assert np.array_equal(larger.matrix, run(range(60), None, budget=0.3, strategy=strategy)[0].matrix)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_added_items_in_any_order_reuse_all_that_was_paid_for(cache, strategy):
    _, paid = run(range(60), cache, budget=0.25, strategy=strategy)
    items = np.random.default_rng(0).permutation(80)
    result, calls = run(items, cache, budget=0.25, strategy=strategy)
    assert result.n_cached == len(paid) and not set(paid) & set(calls)
    assert not run(items, cache, budget=0.25, strategy=strategy)[1]
    assert not run(range(60), cache, budget=0.25, strategy=strategy)[1]
    if strategy == "entries":
        degrees = np.bincount(np.ravel(paid + calls))
        assert degrees[60:].mean() == pytest.approx(degrees[:60].mean(), rel=0.15)


def test_transform_goes_through_the_cache(cache):
    table = Table(K)
    result = gs.approximate_kernel(np.arange(100), table, budget=0.2, cache=cache)
    table.calls.clear()
    features = result.transform([100, 101, 100, 5])
    assert len(table.calls) == len(set(table.calls)) == 2 * (len(result.landmarks) + 1)
    table.calls.clear()
    assert np.array_equal(result.transform([100, 101, 100, 5]), features) and not table.calls


@pytest.mark.parametrize("keywords", [{}, {"strategy": "pivoted_cholesky", "target_error": 0.01, "scale": "linear"}])
def test_a_killed_run_resumes_to_the_same_result(tmp_path, cache, keywords):
    order = []
    settings = {"budget": 0.5, **keywords}
    unbroken = gs.approximate_kernel(range(100), lambda a, b: order.append((a, b)) or cauchy(a, b), **settings)
    script = (
        "import gramsmith as gs; from tests.budget.kernels import Logged\n"
        f"kernel = Logged({str(tmp_path)!r}, {order[len(order) // 2]})\n"
        f"gs.approximate_kernel(range(100), kernel, cache={str(cache)!r}, **{settings})"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -9

    kernel = Logged(tmp_path)
    resumed = gs.approximate_kernel(range(100), kernel, cache=cache, **settings)
    assert np.array_equal(resumed.matrix, unbroken.matrix)
    assert len(set(kernel.lines())) == unbroken.n_evaluations
    assert len(kernel.lines()) - unbroken.n_evaluations <= 0.5 * 5050 / 50  # the largest batch


def test_failed_pairs_are_tried_again(cache):
    table = Table(np.where(np.add.outer(range(110), range(110)) % 19 == 1, np.nan, K))
    with pytest.warns(gs.DataWarning, match="failed on"):
        first = gs.approximate_kernel(np.arange(30), table, budget=1.0, cache=cache)
    second, calls = run(range(30), cache, budget=1.0)
    assert sorted(calls) == [failure[:2] for failure in first.failures]
    assert np.array_equal(second.matrix, K[:30, :30])


def test_runs_may_share_a_new_cache(cache):
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: run(range(50), cache, budget=0.3, random_state=seed)[0], range(4)))
    for seed, result in enumerate(results):
        np.testing.assert_allclose(result.matrix, run(range(50), None, budget=0.3, random_state=seed)[0].matrix)


def widened(a, b, width=1.0):
    return cauchy(a / width, b / width)


def test_another_kernel_is_refused_unless_it_claims_the_id(cache):
    approximate = partial(gs.approximate_kernel, range(30), budget=0.5, cache=cache)
    first = approximate(partial(widened, width=2.0))
    for other in (cauchy, widened, partial(widened, width=3.0)):
        with pytest.raises(gs.InputError, match=r"was made for the kernel .*widened@"):
            approximate(other)
    claimed = approximate(cauchy, kernel_id=default_kernel_id(partial(widened, width=2.0)))
    assert np.array_equal(claimed.matrix, first.matrix)


def compiled(source):
    exec(source, namespace := {})
    return default_kernel_id(namespace["k"])


def test_the_default_id_follows_what_the_code_does():
    base = "def k(a, b, p=1): return max(f(x, lo=2) for x in a) + 0.5"
    assert compiled(base) == compiled('\n# moved\ndef k(a, b, p=1):\n "Doc."\n return max(f(x, lo=2) for x in a) + 0.5')
    changes = [("0.5", "0.6"), ("+", "-"), ("max", "min"), ("p=1", "p=2"), ("lo=2", "lo=3"), ("lo=", "hi=")]
    assert len({compiled(base), *(compiled(base.replace(*change)) for change in changes)}) == 1 + len(changes)
    assert default_kernel_id(partial(map, cauchy)) != default_kernel_id(partial(map, widened))
    assert default_kernel_id(np.dot) != default_kernel_id(np.minimum)


def test_a_changed_captured_number_warns(cache):
    def closure(width):
        return lambda a, b: widened(a, b, width)

    gs.approximate_kernel(range(30), closure(2.0), budget=0.5, cache=cache)
    with pytest.warns(gs.DataWarning, match="reads width = 3.0, which was 2.0"):
        gs.approximate_kernel(range(30), closure(3.0), budget=0.5, cache=cache)


def test_a_kernel_that_never_worked_can_be_mended(cache):
    with pytest.raises(gs.InputError, match="ZeroDivisionError"):
        gs.approximate_kernel(range(30), lambda a, b: 1 / 0, budget=0.5, cache=cache)
    assert gs.approximate_kernel(range(30), cauchy, budget=0.5, cache=cache).n_cached == 0


def test_other_items_are_noticed_and_changed_ones_are_evaluated(cache):
    X = points(20)
    gs.approximate_kernel(X, laplacian, budget=1.0, cache=cache)
    with pytest.warns(gs.DataWarning, match="made for other items"):
        assert gs.approximate_kernel(X + 1, laplacian, budget=1.0, cache=cache).n_cached == 0
    X[7, 0] += 1e-9
    result = gs.approximate_kernel(X, laplacian, budget=1.0, cache=cache)
    assert result.n_evaluations - result.n_cached == 20 and np.array_equal(result.matrix, whole(laplacian, X))


def test_any_picklable_object_is_known_by_content(cache):
    for expected in (0, 55):
        result = gs.approximate_kernel([Opaque(k) for k in range(10)], opaque_cauchy, budget=1.0, cache=cache)
        assert result.n_cached == expected
    with pytest.raises(gs.InputError, match="item 0, a generator, cannot be pickled"):
        gs.approximate_kernel([(k for k in "ab")], cauchy, budget=1.0, cache=cache)


def test_digests_tell_contents_apart_and_ignore_their_history():
    different = [1, 1.0, True, "1", b"1", None, (1,), [1], {1}, {1: 1}, ((1,),), ("a", "b"), ("ab",), Path("1")]
    different += [np.zeros(2), np.zeros((1, 2)), np.zeros(2, dtype=int), np.array([0, 0], dtype=object), Opaque(1)]
    assert len(set(map(digest, different))) == len(different)
    assert digest(np.int32(3)) == digest(3) and digest(np.str_("a")) == digest("a")
    assert digest({0, 8}) == digest({8, 0}) and digest(np.eye(3)[:, 0]) == digest(np.eye(3)[0])


def test_files_that_are_not_this_versions_cache_are_refused_and_left_alone(tmp_path, cache):
    run(range(20), cache, budget=0.5)
    with closing(sqlite3.connect(cache)) as database:
        database.execute("PRAGMA user_version = 3")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    (tmp_path / "data.csv").write_text("1,2\n" * 500)
    for name, message in [
        (cache.name, "version 3"),
        ("other.db", "another program's"),
        ("data.csv", "not a pair cache"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(gs.InputError, match=f"{name}.* {message}"):
            run(range(20), tmp_path / name, budget=0.5)
        assert (tmp_path / name).read_bytes() == before
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "absent" / "a.db", "does not exist")]:
        with pytest.raises(gs.InputError, match=message):
            run(range(20), path, budget=0.5)


@pytest.mark.filterwarnings("error::gramsmith.DataWarning")
@pytest.mark.parametrize("format", ["format1", "format2"])
def test_a_released_cache_still_serves(cache, format):
    """It holds 0.5 ** |i - j| for these items, with the landmarks of seed 0."""
    shutil.copyfile(ROOT / "tests" / "fixtures" / format / "pair_cache.sqlite", cache)
    items = [
        "é",
        b"b",
        3,
        0.25,
        None,
        (1, "a"),
        [True],
        {"k": 1},
        frozenset("xy"),
        np.arange(3, dtype="<f8"),
        Path("a/b"),
    ]
    result = gs.approximate_kernel(
        items, lambda a, b: pytest.fail("called"), budget=1.0, cache=cache, kernel_id="halving"
    )
    assert np.array_equal(result.matrix, 0.5 ** np.abs(np.subtract.outer(range(11), range(11))))
    result = gs.approximate_kernel(items[::-1], cauchy, budget=0.7, cache=cache, kernel_id="halving")
    assert (10 - result.landmarks).tolist() == [7, 10, 4, 5]
