"""Warnings of a problem that is unlikely to be the one meant, and a zero variance under `standardize`."""

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from tests.repair.problems import indefinite
from tests.repair.test_margin import CASES, covariance

pytestmark = pytest.mark.filterwarnings("error::gramsmith.DataWarning")
C = indefinite(np.random.default_rng(0), 6)


@pytest.mark.parametrize("variance", [0.04, 25])
def test_covariances_given_as_correlations(variance):
    with pytest.warns(gs.DataWarning, match=f"is {variance}, as in a covariance.*keep_diagonal=True and standardize"):
        gs.nearest_correlation(variance * C)


@pytest.mark.parametrize("diagonal", [0, np.nan, 0.97, 1 + 1e-7])
def test_a_diagonal_that_is_absent_or_nearly_one_is_no_covariance(diagonal):
    gs.nearest_correlation(np.where(np.eye(6), diagonal, C))


def test_small_variances_that_count_for_nothing():
    A = covariance(12)
    with pytest.warns(gs.DataWarning, match=r"from 1 \(0\) to 1e\+12 \(7\).*standardize=True"):
        gs.nearest_psd(A, keep_diagonal=True)
    gs.nearest_psd(A, keep_diagonal=True, weights=A.diagonal() ** -0.5)
    gs.nearest_psd(gs.nearest_psd(A, keep_diagonal=True, standardize=True))
    gs.nearest_psd(covariance(2))


def test_a_variable_of_which_nothing_is_known():
    A = pd.read_csv(CASES / "unmeasured_variable.csv", index_col=0)
    with pytest.warns(gs.DataWarning, match="Nothing is known of how 'c' relates") as caught:
        r = gs.nearest_correlation(A)
    assert len(caught) == 1 and r.matrix.loc["a", "c"] == pytest.approx(0)
    gs.nearest_correlation(A, lower=0.1)
    gs.nearest_correlation(A, constraints=[(np.ones((3, 3)), 5)])
    assert gs.verify(A, r.matrix, r.certificate, unit_diagonal=True)


@pytest.mark.parametrize("row", [0, np.nan, 1e-3])
@pytest.mark.parametrize("keywords", [{}, {"keep_diagonal": True}, {"lower": -50}, {"decimals": 4}])
def test_a_zero_variance_keeps_its_row_at_zero(row, keywords):
    A = covariance(2).round(4)
    padded = np.pad(A, (1, 0), constant_values=row)
    padded[0, 0] = 0
    r = gs.nearest_psd(padded, standardize=True, **keywords)
    assert r.status == "optimal" and r.singular and not r.matrix[0].any()
    assert gs.verify(padded, r.matrix, r.certificate, standardize=True, **keywords)
    np.testing.assert_allclose(r.matrix[1:, 1:], gs.nearest_psd(A, standardize=True, **keywords).matrix, atol=2e-3)


def test_a_zero_variance_cannot_be_one_or_reach_a_floor():
    with pytest.raises(gs.InputError, match="positive diagonal"):
        gs.nearest_correlation(np.diag([1.0, 0]), standardize=True)
    with pytest.raises(gs.InfeasibleError, match=r"\(1, 1\)"):
        gs.nearest_psd(np.diag([1.0, 0]), standardize=True, min_eigenvalue=0.1)
    assert not gs.nearest_psd(np.zeros((2, 2)), standardize=True).matrix.any()
