"""The short way for small, plain problems gives the driver's answer, or leaves the problem to it."""

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._repair import run
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.solve.small import shortcut
from tests.repair.problems import correlation, indefinite
from tests.repair.test_margin import scipy_accepts

pytestmark = pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")


def taken(A, **keywords):
    options = RepairOptions(**keywords)
    return shortcut(state_problem(A, options), options.control()) is not None


@pytest.mark.parametrize("n", [4, 10, 25, 50])
@pytest.mark.parametrize("keywords", [{}, {"keep_diagonal": True}])
def test_it_agrees_with_the_driver(n, keywords, monkeypatch):
    rng = np.random.default_rng(n)
    deviations = 1e5 * rng.uniform(0.5, 2, n)
    A = indefinite(rng, n) * np.outer(deviations, deviations)
    short = gs.nearest_psd(A, **keywords)
    assert taken(A, **keywords) and gs.verify(A, short.matrix, short.certificate, **keywords)
    assert scipy_accepts(short.matrix)
    monkeypatch.setattr(run, "shortcut", lambda *_: None)
    np.testing.assert_allclose(short.matrix / 1e10, gs.nearest_psd(A, **keywords).matrix / 1e10, atol=1e-5)


@pytest.mark.parametrize(
    "A",
    [
        correlation(np.random.default_rng(0), 6),
        np.ones((5, 5)),
        -np.eye(3),
        np.zeros((3, 3)),
        1e4 * indefinite(np.random.default_rng(0), 8),
        1e100 * indefinite(np.random.default_rng(0), 8),
        [[0.0, 1], [1, 0]],
    ],
)
@pytest.mark.parametrize("nearest", [gs.nearest_psd, gs.nearest_correlation])
def test_whatever_it_cannot_finish_is_still_solved(A, nearest):
    r = nearest(A)
    assert r.status == "optimal" and scipy_accepts(r.matrix)


def test_it_keeps_the_limits_and_reports_progress():
    A, seen = indefinite(np.random.default_rng(1), 10), []
    r = gs.nearest_correlation(A, progress=lambda stage, done, *_: seen.append(done))
    assert seen == list(range(1, r.n_iter + 1))
    for limit in {"max_iter": 1}, {"max_time": 0}:
        with pytest.warns(gs.ConvergenceWarning):
            assert gs.nearest_correlation(A, **limit).feasible
