"""The entries that a sparse matrix does not store."""

import numpy as np
import pytest
from scipy import sparse

import gramsmith as gs

A = np.array([[1.0, 0.9, 0.0], [0.9, 1.0, 0.9], [0.0, 0.9, 1.0]])


@pytest.mark.parametrize("repair", [gs.nearest_psd, gs.nearest_correlation])
@pytest.mark.parametrize("store", [sparse.csr_array, sparse.coo_matrix, sparse.triu, sparse.tril])
def test_absent_zero_is_the_dense_problem(repair, store):
    r = repair(store(A), absent="zero")
    np.testing.assert_array_equal(r.matrix, repair(A).matrix)
    unit = repair is gs.nearest_correlation
    assert gs.verify(store(A), r.matrix, r.certificate, unit_diagonal=unit, absent="zero")
    assert not gs.verify(store(A), r.matrix, r.certificate, unit_diagonal=unit)


def test_filling_warns_unless_it_was_asked_for():
    with pytest.warns(gs.DataWarning, match='2 entries.*absent="zero"') as caught:
        r = gs.nearest_correlation(sparse.csr_array(A))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert r.matrix[0, 2] == pytest.approx(0.81)
    np.testing.assert_array_equal(gs.nearest_correlation(sparse.csr_array(A), absent="unknown").matrix, r.matrix)


def test_a_full_triangle_with_stored_zeros_leaves_nothing_to_warn_of():
    i, j = np.triu_indices(3)
    r = gs.nearest_correlation(sparse.coo_array((A[i, j], (i, j))))
    np.testing.assert_array_equal(r.matrix, gs.nearest_correlation(A).matrix)


def test_nan_stays_unknown_and_labels_stay():
    gaps = np.where(A == 0, np.nan, A)
    stored = sparse.csr_array(gaps)
    stored.labels = ["a", "b", "c"]
    assert gs.nearest_psd(stored, absent="zero").matrix.loc["a", "c"] == pytest.approx(0.81)
    assert gs.nearest_psd(gaps, absent="zero").matrix[0, 2] == pytest.approx(0.81)


def test_a_zero_that_faces_a_value_is_asymmetry():
    lopsided = A.copy()
    lopsided[0, 1] = 0
    with pytest.raises(gs.InputError, match="asymmetric"):
        gs.nearest_psd(sparse.csr_array(lopsided), absent="zero")
    with pytest.raises(gs.InputError, match="absent must be one of"):
        gs.nearest_psd(A, absent="small")
