"""Problems on which a solver once stalled, crawled or broke down. Iteration counts stand in for time."""

import warnings

import numpy as np
import pytest
from scipy.linalg import block_diag

import gramsmith as gs
from gramsmith._repair.problem.rotation import Rotation, by_blocks
from tests.repair.problems import assert_meets_constraints, correlation, indefinite, pattern, symmetric
from tests.repair.stated import problem_of
from tests.repair.test_margin import CASES

pytestmark = pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")


def test_a_dual_whose_rows_underflow():
    A = np.loadtxt(CASES / "stall_sparse_blocks.csv", delimiter=",")
    r = gs.nearest_psd(A)
    assert r.status == "optimal" and r.distance == pytest.approx(np.linalg.norm(np.linalg.eigvalsh(A).clip(max=0)))


def beside_blocks(seed, sizes, rest, least):
    rng = np.random.default_rng(seed)
    blocks = [(1 - least) * correlation(rng, k, k // 2) + least * np.eye(k) for k in sizes]
    fixed = block_diag(*(np.ones((k, k)) for k in sizes), np.zeros((rest, rest))) > 0
    A = np.where(fixed, block_diag(*blocks, np.eye(rest)), indefinite(rng, len(fixed)) / 2)
    np.fill_diagonal(A, 1)
    return A, fixed


@pytest.mark.parametrize("least", [1e-5, 1e-9])
@pytest.mark.parametrize("keywords", [{}, {"weights": np.linspace(1, 3, 24)}, {"min_eigenvalue": 5e-10}])
def test_nearly_singular_fixed_blocks_agree_with_the_interior_point_method(least, keywords):
    A, fixed = beside_blocks(0, (8, 6), 10, least)
    r, slow = (gs.nearest_correlation(A, fixed=fixed, solver=name, **keywords) for name in ("admm", "interior_point"))
    assert r.status == "optimal" and r.distance == pytest.approx(slow.distance, rel=1e-5)
    assert_meets_constraints(r.matrix, A, {"unit_diagonal": True, "fixed": fixed})


def test_the_rotation_keeps_distances_and_products():
    A, fixed = beside_blocks(1, (8, 6), 10, 1e-6)
    problem = problem_of(A, unit_diagonal=True, fixed=fixed, weights=np.linspace(1, 3, 24))
    rotation, rng = by_blocks(problem), np.random.default_rng(0)
    X, Y, S = (problem.box.clip(indefinite(rng, 24)) for _ in range(3))
    scaled = [rotation.problem.distance(rotation.scale(M)) / problem.distance(M) for M in (X, Y)]
    assert isinstance(rotation, Rotation) and scaled[0] == pytest.approx(scaled[1])
    np.testing.assert_allclose(rotation.unscale(rotation.scale(X)), X, atol=1e-10)
    np.testing.assert_allclose(rotation.unscale_dual(rotation.scale_slack(S), None)[0], S, atol=1e-10)


def test_a_large_nearly_singular_fixed_block_takes_few_steps():
    A, fixed = beside_blocks(2, (40,), 40, 1e-8)
    r = gs.nearest_correlation(A, fixed=fixed, max_iter=600)
    assert (r.status, r.solver) == ("optimal", "admm")


def wide_covariance(seed, n):
    rng = np.random.default_rng(seed)
    C, deviations = correlation(rng, n), rng.permutation(np.logspace(-3, 3, n))
    fixed = np.outer(*[np.arange(n) < n // 4] * 2)
    noisy = np.where(pattern(rng, n, 0.2), np.nan, C + np.triu(rng.normal(0, 0.3, (n, n)), 1))
    return symmetric(np.where(fixed, C, noisy)) * np.outer(deviations, deviations), fixed


def test_small_rows_beside_a_fixed_block_are_made_feasible():
    A, fixed = wide_covariance(0, 48)
    r = gs.nearest_psd(A, fixed=fixed, keep_diagonal=True, solver="admm", max_iter=1000)
    assert r.status == "optimal"


@pytest.mark.parametrize("seed", range(6))
def test_a_tolerance_below_round_off_ends_with_a_valid_matrix(seed):
    A, fixed = wide_covariance(seed, 8)
    with warnings.catch_warnings(action="ignore", category=gs.ConvergenceWarning):
        r = gs.nearest_psd(A, fixed=fixed, keep_diagonal=True, tol=1e-13, solver="interior_point")
    assert r.feasible
