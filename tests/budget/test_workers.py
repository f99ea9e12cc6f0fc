import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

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


def test_a_worker_ends_with_its_run_whatever_getppid_says():
    """On Windows it goes on naming a parent that has ended."""
    script = "import os, time; os.getppid = lambda: {0}\nfrom gramsmith._budget.evaluate import calls\n"
    script += (
        "calls._PARENT_CHECK_SECONDS = 0.01; calls.start_worker({0}, 'token', b''); print(flush=True); time.sleep(60)"
    )
    with (
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as run,
        subprocess.Popen([sys.executable, "-c", script.format(run.pid)], stdout=subprocess.PIPE) as worker,
    ):
        worker.stdout.readline()
        assert worker.poll() is None
        run.kill()
        assert worker.wait() == 1


@contextmanager
def local_client(**shape):
    distributed = pytest.importorskip("distributed")
    patience = {f"distributed.{name}": "10 minutes" for name in ("comm.timeouts.connect", "comm.timeouts.tcp")}
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        pytest.importorskip("dask").config.set(patience),
        distributed.LocalCluster(
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False}, **settings, **shape
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client():
    with local_client(n_workers=2) as client:
        yield client


def traces(scheduler):
    return [name for name in [*scheduler.plugins, *scheduler.worker_plugins, *scheduler.tasks] if "gramsmith" in name]


def comes_true(condition):
    return any(condition() or time.sleep(0.05) for _ in range(1200))


def test_an_adaptive_cluster_grows_to_its_full_size(serial):
    """Its workers are threads here, which start in no time. The run would take a minute on one, until it has four."""
    with local_client(n_workers=0, processes=False, protocol="tcp") as client:
        sizes = [0]
        client.cluster.adapt(minimum=0, maximum=4, interval="50 ms")

        def kernel(a, b):
            time.sleep(0.04 * (sizes[-1] < 4))
            return cauchy(a, b)

        def note(*_):
            sizes.append(max(sizes[-1], len(client.cluster.scheduler.workers)))

        result = gs.approximate_kernel(ITEMS, kernel, budget=BUDGET, executor=client, progress=note)
        assert sizes[-1] == 4 and np.array_equal(result.matrix, serial[0].matrix)
        assert comes_true(lambda: not traces(client.cluster.scheduler))


def test_a_killed_run_leaves_nothing_on_the_scheduler():
    script = (
        "import sys, distributed, gramsmith as gs\n"
        "gs.approximate_kernel(range(99), lambda a, b: 1.0, executor=distributed.Client(sys.argv[1]))"
    )
    with local_client(n_workers=0, processes=False, protocol="tcp") as client:
        scheduler = client.cluster.scheduler
        with subprocess.Popen([sys.executable, "-c", script, scheduler.address]) as run:
            has_begun = comes_true(lambda: scheduler.tasks)
            run.kill()
        assert has_begun and comes_true(lambda: not traces(scheduler))


def test_a_worker_that_joins_and_cannot_load_the_kernel_says_so(monkeypatch):
    monkeypatch.setattr(calls, "held_jobs", {})  # as in another process
    calls.hold("token", b"cabsent_module\nkernel\n.")
    with pytest.raises(gs.InputError, match=r"cannot load the kernel.*absent_module"):
        calls.run_batch("token", np.zeros(1), np.zeros(1))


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
