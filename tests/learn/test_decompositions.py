import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gramsmith as gs


def objects(rng, dimension, n):
    """Columns with a duplicate and a zero vector among them."""
    X = rng.normal(size=(dimension, n))
    X[:, 1], X[:, 2] = X[:, 0], 0
    return X


@pytest.mark.parametrize("seed", range(20))
def test_svd_matches_explicit_features(seed):
    rng = np.random.default_rng(seed)
    X, Y = (objects(rng, rng.integers(1, 15), rng.integers(4, 12)) for _ in "xy")
    C = rng.normal(size=(X.shape[1], 3)) @ rng.normal(size=(3, Y.shape[1]))
    W = X @ C @ Y.T
    U, s, V = gs.kernel_svd(X.T @ X, C, Y.T @ Y)
    assert_allclose(s, np.linalg.svd(W, compute_uv=False)[: np.linalg.matrix_rank(W, tol=1e-9)], rtol=1e-9)
    assert_allclose((X @ U) * s @ (Y @ V).T, W, atol=1e-10)
    for vectors in (X @ U, Y @ V):
        assert_allclose(vectors.T @ vectors, np.eye(len(s)), atol=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_eigh_matches_explicit_features(seed):
    rng = np.random.default_rng(seed)
    X = objects(rng, rng.integers(1, 15), rng.integers(4, 12))
    C = rng.normal(size=(X.shape[1],) * 2)
    C += C.T
    w, U = gs.kernel_eigh(X.T @ X, C)
    expected = np.linalg.eigvalsh(X @ C @ X.T)[::-1]
    assert_allclose(w, expected[np.abs(expected) > 1e-9], rtol=1e-8)
    assert_allclose((X @ U) * w @ (X @ U).T, X @ C @ X.T, atol=1e-10)
    assert_allclose(U.T @ X.T @ X @ U, np.eye(len(w)), atol=1e-10)


def test_coefficients_that_cancel_on_duplicates_leave_nothing():
    points = np.r_[0.0, np.linspace(0, 1, 30)]
    K = np.exp(-(np.subtract.outer(points, points) ** 2))
    c = np.r_[1.0, -1.0, np.zeros(29)]
    assert gs.kernel_eigh(K, c)[1].shape == (31, 0)
    assert gs.kernel_svd(K, np.outer(c, np.ones(31)), K)[1].size == 0
    assert gs.kernel_svd(np.zeros((2, 2)), np.ones((2, 31)), K)[1].size == 0


def test_short_objects_and_small_values_are_kept():
    assert_allclose(gs.kernel_svd(np.diag([1e20, 1e-20]), [1e-10, 1e10], np.eye(2))[1], [1, 1])
    assert_allclose(gs.kernel_eigh(np.eye(2), [1, 1e-12])[0], [1, 1e-12])


def test_single_precision_round_off_adds_no_directions():
    X = np.random.default_rng(0).normal(size=(3, 40))
    w, _ = gs.kernel_eigh((X.T @ X).astype(np.float32), sparse.eye_array(40))
    assert_allclose(w, np.linalg.eigvalsh(X @ X.T)[::-1], rtol=1e-5)


def test_labels_align_the_coefficients():
    Kx = pd.DataFrame([[2.0, 1], [1, 3]], index=["a", "b"], columns=["a", "b"])
    Ky = pd.DataFrame(np.diag([1.0, 2, 3]), index=list("xyz"), columns=list("xyz"))
    C = pd.DataFrame([[1.0, 2, 3], [4, 5, 7]], index=Kx.index, columns=Ky.index, dtype=float)
    U, s, V = gs.kernel_svd(Kx, C.iloc[::-1, ::-1], Ky)
    pd.testing.assert_frame_equal(U * s @ V.T, C)


@pytest.mark.parametrize(
    ("K", "C", "message"),
    [
        ([[1, 2], [2, 1]], np.eye(2), "least eigenvalue is -1"),
        ([[1, 0.5], [0.2, 1]], np.eye(2), "K is asymmetric"),
        ([[1, np.nan], [np.nan, 1]], np.eye(2), r"unknown entries \(NaN\), the first at \(0, 1\)"),
        (np.eye(2), np.eye(3), r"shape \(3, 3\)"),
        (np.eye(2), [[1, 2], [3, 1]], "C is asymmetric"),
        (np.eye(2), [1, np.inf], r"inf at \(1, 1\)"),
    ],
)
def test_bad_input_is_named(K, C, message):
    with pytest.raises(gs.InputError, match=message):
        gs.kernel_eigh(K, C)


def test_results_serve_as_kernels():
    X = np.random.default_rng(0).normal(size=(6, 8))
    K = pd.DataFrame(X @ X.T, index=list("abcdef"), columns=list("abcdef"))
    approximation = gs.approximate_kernel(X, np.dot, budget=1.0)
    for result in (gs.nearest_psd(K), gs.complete(K), approximation):
        assert_allclose(gs.kernel_eigh(result, np.ones(6))[0], np.linalg.eigvalsh(K)[::-1], rtol=1e-6)
        assert_allclose(gs.kernel_svd(result, np.eye(6), np.eye(6))[1], np.linalg.svd(X).S, rtol=1e-6)
    assert gs.kernel_eigh(gs.complete(K), np.ones(6))[1].index.equals(K.index)
