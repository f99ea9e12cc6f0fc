"""The default result is accepted by the next program, or says why not."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gramsmith as gs
from gramsmith._numerics.linalg import cholesky
from gramsmith._repair.problem.margin import FOR_SCIPY, clears
from tests.repair.problems import indefinite, random_problem, repair

CASES = Path(__file__).parents[1] / "fixtures" / "cases"


def scipy_accepts(X):
    try:
        stats.multivariate_normal(cov=X), stats.multivariate_t(shape=X)
    except np.linalg.LinAlgError:
        return False
    return True


def covariance(decades, n=8):
    deviations = np.logspace(0, decades / 2, n)
    return indefinite(np.random.default_rng(0), n) * np.outer(deviations, deviations)


@pytest.mark.parametrize("solver", ["newton", "admm", "interior_point"])
@pytest.mark.parametrize("nearest", [gs.nearest_psd, gs.nearest_correlation])
def test_scipy_accepts_the_repair_and_a_second_repair_changes_nothing(nearest, solver):
    r = nearest(np.loadtxt(CASES / "repaired_still_rejected.csv", delimiter=",", skiprows=1), solver=solver)
    assert r.status == "optimal" and scipy_accepts(r.matrix)
    assert np.array_equal(nearest(r).matrix, r.matrix)
    assert "estimate_covariance" in str(r) and "SciPy" not in str(r)


@pytest.mark.parametrize("n", [4, 9, 30, 70, 200])
def test_scipy_accepts_every_size_scale_and_rounding(n):
    A = indefinite(np.random.default_rng(n), n)
    for r in (
        gs.nearest_psd(1e9 * A),
        gs.nearest_psd(1e-9 * A),
        *(gs.nearest_correlation(A, decimals=d) for d in (None, 9, 12)),
    ):
        assert r.status == "optimal" and scipy_accepts(r.matrix)


@pytest.mark.parametrize("seed", range(20))
def test_constraints_keep_the_margin_or_the_result_says_so(seed):
    A, keywords = random_problem(seed)
    keywords.pop("min_eigenvalue", None)
    r = repair(A, **keywords)
    assert r.status == "optimal" and scipy_accepts(r.matrix) != ("SciPy" in str(r))
    assert scipy_accepts(r.matrix) or keywords.get("standardize")


@pytest.mark.parametrize(("least", "stays"), [(1e-12, False), (4.3e-10, False), (4.6e-10, True), (1e-6, True)])
def test_valid_input_changes_only_if_scipy_refuses_it(least, stays):
    A = np.kron(np.eye(4), [[1, 1 - least], [1 - least, 1]])
    r = gs.nearest_correlation(A)
    assert scipy_accepts(A) == stays == clears(A, FOR_SCIPY) == np.array_equal(r.matrix, A)
    assert r.status == "optimal" and scipy_accepts(r.matrix)
    assert np.array_equal(gs.nearest_correlation(A, min_eigenvalue=0).matrix, A)


def test_a_tight_tolerance_comes_before_the_margin():
    r = gs.nearest_correlation(indefinite(np.random.default_rng(0), 8), tol=1e-11)
    np.linalg.cholesky(r.matrix)
    assert r.status == "optimal" and not scipy_accepts(r.matrix) and "allow_singular=True" in str(r)


@pytest.mark.parametrize(("decades", "accepted", "positive"), [(3, True, True), (8, False, True), (16, False, False)])
def test_unlike_variances_get_the_margin_that_leaves_their_correlations_alone(decades, accepted, positive):
    r = gs.nearest_psd(covariance(decades), keep_diagonal=True, standardize=True)
    deviations = np.sqrt(r.matrix.diagonal())
    np.testing.assert_allclose(
        r.matrix / np.outer(deviations, deviations), gs.nearest_correlation(covariance(0)).matrix, atol=1e-5
    )
    stats.multivariate_normal(cov=stats.Covariance.from_cholesky(np.linalg.cholesky(r.matrix)))
    assert r.status == "optimal" and scipy_accepts(r.matrix) == accepted == ("far apart" not in str(r))
    assert positive == ("eigvalsh" not in str(r)) and (np.linalg.eigvalsh(r.matrix)[0] > 0 or not positive)


def test_a_valid_covariance_of_unlike_variances_is_left_alone():
    A = np.array([[1e-8, 0.5], [0.5, 1e8]])
    r = gs.nearest_psd(A)
    assert np.array_equal(r.matrix, A) and "far apart" in str(r) and "estimate_covariance" not in str(r)


def test_the_floor_that_the_manual_gives_survives_float32():
    A = indefinite(np.random.default_rng(1), 100)
    single = gs.nearest_correlation(A, min_eigenvalue=1e-7 * len(A)).matrix.astype(np.float32)
    assert cholesky(single) is not None and scipy_accepts(single)
