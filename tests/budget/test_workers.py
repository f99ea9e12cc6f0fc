import multiprocessing
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._budget.evaluate import calls
from tests.budget.kernels import Logged, cauchy

ITEMS, BUDGET = range(100), 0.3
LARGEST_BATCH = BUDGET * 5050 / (50 * 2)


@pytest.fixture(scope="module")
def serial():
    """The result, and the pairs in the order of their evaluation."""
    order = []
    return gs.approximate_kernel(ITEMS, lambda a, b: order.append((a, b)) or cauchy(a, b), budget=BUDGET), order


def assert_same_and_sent_once(result, kernel, serial):
    assert np.array_equal(result.matrix, serial[0].matrix)
    assert len(kernel.lines()) == len(set(kernel.lines())) == result.n_evaluations
    assert len(kernel.lines("arrivals")) == len(set(kernel.lines("arrivals"))) <= 2
    assert not calls.held_jobs


def test_n_jobs(tmp_path, serial):
    kernel = Logged(tmp_path)
    result = gs.approximate_kernel(ITEMS, lambda a, b: kernel(a, b), budget=BUDGET, n_jobs=2)
    assert_same_and_sent_once(result, kernel, serial)
    assert kernel.lines("arrivals")


def test_a_process_pool_until_it_breaks(tmp_path, serial):
    kernel, cache = Logged(tmp_path), tmp_path / "pairs.sqlite"
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert_same_and_sent_once(gs.approximate_kernel(ITEMS, kernel, budget=BUDGET, executor=pool), kernel, serial)
        assert kernel.lines("arrivals")
        lock = threading.Lock()
        with pytest.raises(gs.InputError, match="cannot be pickled for other processes"):
            gs.approximate_kernel(ITEMS, lambda a, b: lock.locked(), executor=pool)
        with pytest.raises(gs.GramsmithError, match=r"workers stopped \(BrokenProcessPool"):
            gs.approximate_kernel(ITEMS, Logged(tmp_path, serial[1][700]), budget=BUDGET, executor=pool, cache=cache)
    resumed = gs.approximate_kernel(ITEMS, kernel, budget=BUDGET, cache=cache)
    assert resumed.n_cached >= 700 - 4 * LARGEST_BATCH and np.array_equal(resumed.matrix, serial[0].matrix)


def test_threads_need_no_pickle_and_may_be_closed_before_transform(serial):
    lock = threading.Lock()
    with ThreadPoolExecutor(3) as pool:
        result = gs.approximate_kernel(ITEMS, lambda a, b: lock and cauchy(a, b), budget=BUDGET, executor=pool)
    assert np.array_equal(result.matrix, serial[0].matrix)
    assert np.array_equal(result.transform([0.5]), serial[0].transform([0.5]))
    with pytest.raises(gs.GramsmithError, match="executor may be closed"):
        result.transform([0.5], executor=pool)


def test_a_worker_that_cannot_see_our_files_is_sent_the_bytes(tmp_path, serial, monkeypatch):
    class Remote(Executor):
        def submit(self, function, token, first, second, parcel):
            future = Future()
            parcel = str(tmp_path / "not-here") if isinstance(parcel, str) else parcel
            future.set_result(function(f"remote {token}", first, second, parcel))
            return future

    monkeypatch.setattr(calls, "_received_jobs", {})
    kernel = Logged(tmp_path)
    assert_same_and_sent_once(gs.approximate_kernel(ITEMS, kernel, budget=BUDGET, executor=Remote()), kernel, serial)
    assert len(kernel.lines("arrivals")) == 1


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    patience = {f"distributed.{name}": "10 minutes" for name in ("comm.timeouts.connect", "comm.timeouts.tcp")}
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        pytest.importorskip("dask").config.set(patience),
        distributed.LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False}, **settings
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_dask_from_python_and_the_shell_and_with_a_worker_killed(tmp_path, serial, client):
    from gramsmith._cli import main

    kernel = Logged(tmp_path)
    assert_same_and_sent_once(gs.approximate_kernel(ITEMS, kernel, budget=BUDGET, executor=client), kernel, serial)
    assert len(kernel.lines("arrivals")) == 2

    # The workers cannot import this module, so it has to travel.
    (tmp_path / "local_kernel.py").write_text("def k(a, b):\n    return 1 / (1 + (a - b) ** 2 / 400)\n")
    (tmp_path / "items.json").write_text(str(list(ITEMS)))
    arguments = [tmp_path / "items.json", "--kernel", tmp_path / "local_kernel.py:k", "--budget", BUDGET]
    arguments += ["--scheduler", client.scheduler.address, "-o", tmp_path / "K.npy"]
    assert main(["approximate", *map(str, arguments)]) == 0
    assert np.array_equal(np.load(tmp_path / "K.npy"), serial[0].matrix)

    (tmp_path / "calls").unlink()
    kernel = Logged(tmp_path, serial[1][700])
    result = gs.approximate_kernel(ITEMS, kernel, budget=BUDGET, executor=client, cache=tmp_path / "pairs.sqlite")
    assert (tmp_path / "killed").exists() and np.array_equal(result.matrix, serial[0].matrix)
    assert 0 < len(kernel.lines()) - result.n_evaluations <= 4 * BUDGET * 5050 / (16 * 2)  # the batches in flight
    assert not client.run_on_scheduler(lambda dask_scheduler: [n for n in dask_scheduler.worker_plugins if "gram" in n])
