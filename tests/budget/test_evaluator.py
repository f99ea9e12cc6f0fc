import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gramsmith._budget.evaluate.evaluator import Roster, Source, open_evaluator
from tests.budget.kernels import cauchy

N = 45
FIRST, SECOND = np.triu_indices(N, 1)


def evaluate(source):
    roster = Roster(np.arange(N), [bytes([k]) for k in range(N)], list(range(N)))
    with open_evaluator(source, roster, lambda *_: None) as evaluator:
        evaluator.planned = len(FIRST)
        return evaluator.evaluate(FIRST, SECOND)


def test_a_slow_service_gets_full_requests():
    sizes = []

    def service(a, b):
        sizes.append(len(a))
        time.sleep(0.11 if len(sizes) == 1 else 0)
        return cauchy(a, b)

    assert np.array_equal(evaluate(Source(service, batch=True, batch_size=300)), cauchy(FIRST, SECOND))
    assert sizes == [300, 300, 300, 90]


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_no_request_passes_the_cap_with_workers_and_repeats(batch_size):
    sizes = []

    def service(a, b):
        sizes.append(len(a))
        if ((a == 3) & (b == 9)).any():
            raise OSError("refused")
        return cauchy(a, b)

    with ThreadPoolExecutor(3) as pool:
        values = evaluate(Source(service, batch=True, executor=pool, batch_size=batch_size))
    assert max(sizes) == batch_size
    assert np.array_equal(values, np.where((FIRST == 3) & (SECOND == 9), np.nan, cauchy(FIRST, SECOND)), equal_nan=True)
