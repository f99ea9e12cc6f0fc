"""Neighbours, intervals and the error estimate."""

import numpy as np
import pytest
from scipy import sparse

import gramsmith as gs
from benchmarks.workloads import hide
from gramsmith._kernels.calibration import HeldOut, calibrate
from tests.complete.kernels import laplacian, low_rank, noisy, rmse

K = laplacian(150)
GIVEN = hide(K, 0.3)


@pytest.fixture(scope="module")
def c():
    return gs.complete(GIVEN, method="low_rank")


def test_neighbours_are_sorted_others_at_their_measured_values(c):
    indices, values = c.neighbors(7)
    best = np.where(np.isnan(GIVEN), c.matrix, GIVEN) - np.diag(np.full(150, np.inf))
    np.testing.assert_array_equal(indices, np.argsort(-best, axis=1)[:, :7])
    np.testing.assert_array_equal(values, np.take_along_axis(best, indices, 1))
    assert c.neighbors(149)[0].shape == (150, 149)
    for k in (0, 150, 2.5):
        with pytest.raises(gs.InputError, match=r"^k "):
            c.neighbors(k)


def test_a_repair_does_not_reorder_measured_neighbours():
    given = noisy(laplacian(30), 0.15)
    np.testing.assert_array_equal(
        gs.complete(given).neighbors(3)[0], np.argsort(np.diag(np.full(30, np.inf)) - given, axis=1)[:, :3]
    )


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_share_and_hold_the_entries(c, level):
    low, high = c.interval(np.arange(150)[:, None], np.arange(150), level)
    covers = (low <= K) & (high >= K)
    assert (
        level - 0.02 < covers[np.isnan(GIVEN)].mean() < level + 0.1 * (1.8 - level) and covers[~np.isnan(GIVEN)].all()
    )
    assert ((low <= c.matrix) & (c.matrix <= high)).all() and np.array_equal(low, low.T)
    assert c.interval(3, 5, level) == (low[3, 5], high[3, 5])


def test_calibration_learns_who_is_doubtful_and_where():
    rng, n = np.random.default_rng(0), 200
    doubt = np.exp(rng.normal(size=n))

    def sample(count):
        (i, j), predictions = rng.integers(n, size=(2, count)), rng.random(count)
        return HeldOut(
            i, j, predictions, np.sqrt(doubt[i] * doubt[j]) * np.exp(2 * predictions) * rng.normal(size=count)
        )

    calibration, fresh = calibrate(sample(3000), np.ones(n), [doubt]), sample(20_000)
    covered = np.abs(fresh.errors) <= calibration.half_widths(*fresh[:3], 0.9)
    for part in (doubt[fresh.i] > 2, doubt[fresh.i] < 0.5, fresh.predictions > 0.8, fresh.predictions < 0.2):
        assert 0.87 < covered[part].mean() < 0.94


def test_intervals_that_cannot_be_vouched_for_are_refused(c):
    for level, cause in [(90, "between 0 and 1"), (1 - 1e-9, "can vouch for")]:
        with pytest.raises(gs.InputError, match=cause):
            c.interval(*np.nonzero(np.isnan(GIVEN)), level)
    small = gs.complete([[1.0, 0.8, np.nan], [0.8, 1.0, 0.5], [np.nan, 0.5, 1.0]])
    assert small.interval(0, 1) == pytest.approx((0.8, 0.8))
    with pytest.raises(gs.InputError, match="entry_range"):
        small.interval(0, 2)


@pytest.mark.parametrize("are_shared", [True, False])
def test_the_estimate_counts_a_rare_direction_only_if_objects_share_it(are_shared):
    rare = np.where(np.arange(200) < 12, 1.5 * 0.7 ** np.arange(200), 0.02 * np.sin(np.arange(200)))
    truth = low_rank(200) + (np.outer(rare, rare) if are_shared else np.diag(rare**2))
    given = hide(noisy(truth, 1e-3), 0.5, seed=0)
    c = gs.complete(given, rank=3)
    assert 0.7 < c.heldout_rmse / rmse(c.matrix, noisy(truth, 1e-3), np.isnan(given)) < 1.5


def test_what_a_sparse_matrix_lacks_is_unknown_with_a_warning_or_zero(recwarn):
    dense = np.array([[1, 0.5, 0], [0.5, 1, 0.4], [0, 0.4, 1]])
    A = sparse.csr_array(dense)
    assert gs.complete(A, absent="unknown").entries(0, 2) == pytest.approx(0.2, abs=1e-4) and not recwarn.list
    zeros = gs.complete(A, absent="zero")
    np.testing.assert_array_equal(zeros.matrix, dense)
    np.testing.assert_array_equal(zeros.extend(sparse.csr_array([[0.3, 0, 0]])), [[0.3, 0, 0]])
    with pytest.warns(gs.DataWarning, match='the 2 entries.*absent="zero"'):
        gs.complete(A)


def test_a_rank_without_gaps_is_not_claimed():
    with pytest.warns(gs.DataWarning, match="no gaps, so rank=3"):
        c = gs.complete(K[:30, :30], rank=3)
    assert c.rank is None and "rank  " not in str(c)
