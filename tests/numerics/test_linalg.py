"""The BLAS wrappers against NumPy, in every memory layout."""

import itertools

import numpy as np
import pytest

from gramsmith._numerics import linalg

LAYOUTS = (np.ascontiguousarray, np.asfortranarray, lambda M: np.repeat(M, 2, axis=1)[:, ::2])


@pytest.mark.parametrize(("first", "second"), list(itertools.product(LAYOUTS, repeat=2)))
@pytest.mark.parametrize("shape", [(150, 7), (1, 4), (4, 1), (3, 0)])
def test_products(first, second, shape):
    A, B = np.random.default_rng(0).normal(size=(2, *shape))
    for found, expected in (
        (linalg.matmul(first(A), second(B).T), A @ B.T),
        (linalg.matmul(first(A), B[0]), A @ B[0]),
        (linalg.gram(first(A)), A @ A.T),
        (linalg.symmetric_product(first(A), second(B)), A @ B.T + B @ A.T),
        (linalg.inner(first(A), second(B)), (A * B).sum()),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_factorisations_leave_their_input_alone(layout):
    F = np.random.default_rng(1).normal(size=(6, 9))
    K = layout(linalg.gram(F))
    values, vectors = linalg.eigh(K)
    np.testing.assert_allclose(vectors * values @ vectors.T, F @ F.T, atol=1e-12)
    np.testing.assert_allclose(linalg.cholesky_inverse(linalg.cholesky(K)) @ K, np.eye(6), atol=1e-12)
    assert linalg.cholesky(K, shift=-1.01 * values[0]) is None
    assert np.array_equal(K, linalg.gram(F))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_norm_neither_overflows_nor_underflows(scale):
    assert linalg.norm(np.array([3, 4]) * float(scale)) == pytest.approx(5 * scale, rel=1e-15, abs=0)
