"""The largest-determinant tie-break, at sizes where first-order methods take it."""

import numpy as np
import pytest

import gramsmith as gs
from benchmarks import workloads
from tests.repair.problems import correlation


def largest_partial_correlation(X, entries):
    """Zero on the free entries exactly when the determinant is largest."""
    precision = np.linalg.inv(X)
    root = np.sqrt(precision.diagonal())
    return np.abs(precision / np.outer(root, root))[entries].max()


@pytest.mark.parametrize("observed", [0.15, 0.8])
def test_a_real_kernel_is_completed_exactly_and_centred(observed):
    A = workloads.hide(workloads.digits_kernel(170), observed)
    r = gs.nearest_psd(A)
    assert (r.status, r.centred, r.distance) == ("optimal", True, 0)
    centre = gs.nearest_psd(A, tol=1e-10).matrix
    assert largest_partial_correlation(centre, np.isnan(A)) < 1e-5
    np.testing.assert_allclose(r.matrix, centre, atol=1e-4)


def test_the_centre_does_not_depend_on_each_rows_units():
    A = workloads.hide(workloads.digits_kernel(170), 0.15)
    units = np.outer(*[10 ** np.random.default_rng(0).uniform(-4, 4, 170)] * 2)
    np.testing.assert_allclose(gs.nearest_psd(A * units).matrix / units, gs.nearest_psd(A).matrix, atol=1e-5)


def test_a_band_of_an_autoregression_completes_to_the_autoregression():
    lag = np.abs(np.subtract.outer(*[np.arange(160)] * 2))
    r = gs.nearest_correlation(np.where(lag <= 1, 0.8**lag, np.nan), solver="admm")
    np.testing.assert_allclose(r.matrix, 0.8**lag, atol=1e-4)


def test_bounds_add_no_barrier_of_their_own():
    A = workloads.hide(workloads.digits_kernel(160), 0.3)
    free = gs.nearest_psd(A).matrix
    lower = np.where(np.isnan(A), np.quantile(free, 0.05), np.nan)
    r = gs.nearest_psd(A, lower=lower)
    assert r.centred and (r.matrix == lower).any()
    assert largest_partial_correlation(r.matrix, r.matrix > lower) < 2e-3


def test_duplicate_objects_do_not_spoil_the_rest():
    K = workloads.digits_kernel(160)
    A = workloads.hide(K, 0.2)
    twins = np.ix_(*[[0, *range(160)]] * 2)
    r = gs.nearest_psd(A[twins])
    assert r.status == "optimal" and r.centred
    np.testing.assert_allclose(r.matrix[1:, 1:], gs.nearest_psd(A).matrix, atol=5e-3)


@pytest.mark.parametrize("n", [12, 170])
def test_two_indefinite_blocks_end_independent_given_their_overlap(n):
    first, overlap, second = slice(n // 2), slice(n // 2, n // 2 + 2), slice(n // 2 + 2, n)
    A = correlation(np.random.default_rng(1), n, 3 * n)
    A[:3, :3] = A[-3:, -3:] = [[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]
    A[first, second] = A[second, first] = np.nan
    r = gs.nearest_correlation(A, solver="admm")
    X = r.matrix
    assert r.status == "optimal" and r.centred and r.distance > 1
    expected = X[first, overlap] @ np.linalg.solve(X[overlap, overlap], X[overlap, second])
    np.testing.assert_allclose(X[first, second], expected, atol=2e-3)


def test_a_unique_minimiser_counts_as_centred():
    r = gs.nearest_correlation(workloads.noisy_correlation(200) * 1.5, weights=workloads.weights("mask", 200))
    assert r.status == "optimal" and r.centred


@pytest.mark.parametrize("fix", [False, True])
def test_a_low_rank_kernel_is_recovered(fix):
    F = np.random.default_rng(2).normal(size=(160, 4))
    K = F @ F.T
    A = workloads.hide(K, 0.25)
    r = gs.nearest_psd(A, fixed=~np.isnan(A) if fix else None, solver="admm")
    assert (r.status, r.centred, r.singular) == ("optimal", True, fix)
    np.testing.assert_allclose(r.matrix, K, atol=1e-6)
