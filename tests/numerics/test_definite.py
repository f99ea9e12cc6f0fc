"""The quick tests of definiteness agree with the spectrum, and say yes only where that is so."""

import numpy as np
import pytest

from gramsmith._numerics.definite import is_definite, is_thin_product
from gramsmith._numerics.linalg import gram, is_symmetric

SHARE = 1e-12


@pytest.mark.parametrize("n", [30, 512, 601])
@pytest.mark.parametrize("order", "CF")
def test_is_definite_turns_at_the_least_eigenvalue(n, order):
    rng = np.random.default_rng(n)
    A, shift = np.asarray(gram(rng.normal(size=(n, n))), order=order), rng.normal(size=n)
    least, before = np.linalg.eigvalsh(A + np.diag(shift))[0], A.copy()
    assert is_definite(A, shift - least + 1e-9) and not is_definite(A, shift - least - 1e-9)
    assert np.array_equal(A, before)
    A[-1, 0] = A[0, -1] = np.nan
    assert not is_definite(A, 1e6)


@pytest.fixture
def factor():
    rng = np.random.default_rng(0)
    F = rng.normal(size=(520, 6)) * 10.0 ** rng.uniform(-30, 30, (520, 1))
    F[7] = 0
    return F


def test_a_thin_product_is_recognised_on_any_scale(factor):
    assert is_thin_product(gram(factor), SHARE) and is_thin_product(np.zeros((520, 520)), SHARE)


@pytest.mark.parametrize(("i", "j"), [(0, 1), (519, 3), (519, 518), (300, 300), (7, 9), (7, 7)])
@pytest.mark.parametrize("error", [1e-10, np.nan])
def test_one_wrong_entry_is_noticed_however_small_its_rows(factor, i, j, error):
    S = gram(factor)
    S[i, j] = S[j, i] = S[i, j] - error * (np.sqrt(S[i, i] * S[j, j]) or 1e-200)
    assert not is_thin_product(S, SHARE)


def test_a_thin_matrix_with_a_slight_negative_direction_is_no_product(factor):
    assert not is_thin_product(gram(factor[:, 1:]) - 1e-12 * gram(factor[:, :1]), SHARE)


@pytest.mark.parametrize(("i", "j"), [(0, 1), (299, 0), (127, 128), (298, 299)])
def test_asymmetry_is_found_in_every_tile(i, j):
    A = gram(np.random.default_rng(0).normal(size=(300, 2)))
    assert is_symmetric(A)
    A[i, j] = np.nextafter(A[i, j], np.inf)
    assert not is_symmetric(A)
