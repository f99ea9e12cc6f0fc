"""The tie-break by Newton's method, from starts that are far off and barely definite."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import hide
from gramsmith._repair.problem.control import Control
from gramsmith._repair.solvers.centring.dense_newton import centre, system_size
from tests.repair.problems import correlation, largest_determinant, pattern
from tests.repair.stated import problem_of


def centred(A, Z, null_space=None, **keywords):
    problem = replace(problem_of(A, **keywords), null_space=null_space)
    X, is_centred = centre(problem, Z, Control(1e-6))
    assert is_centred
    assert np.array_equal(X, X.T)
    assert np.array_equal(X[~problem.unknown], Z[~problem.unknown])
    return X


def at_the_edge(Z, unknown, rng):
    """Z with its unknown entries moved until its least eigenvalue is 1e-13."""
    direction = np.where(unknown, rng.normal(size=Z.shape), 0)
    direction += direction.T
    root = np.linalg.inv(np.linalg.cholesky(Z - 1e-13 * np.eye(len(Z))))
    return Z - direction / np.linalg.eigvalsh(root @ direction @ root.T)[-1]


@pytest.mark.parametrize("hidden", [0.2, 0.8])
@pytest.mark.parametrize("start", ["edge", "inside"])
@pytest.mark.parametrize("seed", range(4))
def test_a_planted_sparse_inverse_is_found(hidden, start, seed):
    rng, n = np.random.default_rng(seed), 20
    unknown = pattern(rng, n, hidden)
    inverse = np.where(unknown, 0, correlation(rng, n))
    truth = np.linalg.inv(inverse + (10.0**-seed - np.linalg.eigvalsh(inverse)[0]) * np.eye(n))
    truth = (truth + truth.T) / 2 / np.sqrt(np.outer(truth.diagonal(), truth.diagonal()))
    Z = at_the_edge(truth, unknown, rng)
    X = centred(np.where(unknown, np.nan, truth), Z if start == "edge" else (Z + truth) / 2)
    assert np.abs(X - truth).max() < 1e-7


@pytest.mark.parametrize("seed", range(8))
def test_bounds_and_equalities_agree_with_cvxpy(seed):
    rng, n = np.random.default_rng(seed), 8
    Z = correlation(rng, n)
    A = hide(Z, [0.3, 0.7][seed % 2], seed)
    keywords = {"lower": Z - 0.03, "upper": np.where(pattern(rng, n, 0.5), Z + 0.05, np.nan)}
    if seed >= 4:
        keywords["constraints"] = [(M, (M * Z).sum()) for M in rng.normal(size=(2, n, n))]
    X, expected = centred(A, Z, **keywords), largest_determinant(A, keywords)
    assert np.abs(X - expected).max() < 1e-4
    assert np.linalg.slogdet(X)[1] >= np.linalg.slogdet(expected)[1] - 1e-7
    assert (keywords["lower"] <= X).all()


@pytest.mark.parametrize(("lower", "expected"), [(0.0, 0.48), (0.48, 0.48), (0.479999, 0.48), (0.6, 0.6)])
def test_a_bound_adds_no_barrier(lower, expected):
    Z = np.array([[1, 0.8, 0.7], [0.8, 1, 0.6], [0.7, 0.6, 1]])
    A = np.where(Z == 0.7, np.nan, Z)
    assert centred(A, Z, lower=lower)[0, 2] == pytest.approx(expected, abs=1e-7)


def test_unknown_diagonal_entries_share_a_trace_or_rise_to_their_bounds():
    A, Z, upper = np.diag([np.nan, np.nan, 1]), np.diag([0.5, 2.5, 1]), np.where(np.eye(3), 4, np.nan)
    assert centred(A, Z, upper=upper).diagonal() == pytest.approx([4, 4, 1])
    assert centred(A, Z, upper=upper, constraints=[(np.eye(3), 4)]).diagonal() == pytest.approx([1.5, 1.5, 1], abs=1e-7)


@pytest.mark.parametrize("is_known", [False, True])
def test_a_singular_block_leaves_the_other_entries_to_the_tie_break(is_known):
    """Two overlapping blocks are completed by regression on the overlap, whether or not the first is singular."""
    rng = np.random.default_rng(0)
    F = rng.normal(size=(8, 8)) / 3
    F[0] = F[1] - 2 * F[2] + F[3]
    Z = F @ F.T + (0 if is_known else 1e-13) * np.eye(8)
    A = Z.copy()
    A[:3, 5:] = A[5:, :3] = np.nan
    null_space = np.array([[1, -1, 2, -1, 0, 0, 0, 0]]).T / np.sqrt(7) if is_known else None
    X = centred(A, Z, null_space)
    np.testing.assert_allclose(X[:3, 5:], Z[:3, 3:5] @ np.linalg.solve(Z[3:5, 3:5], Z[3:5, 5:]), atol=1e-7)
    assert np.linalg.eigvalsh(X)[0] > -1e-13


def test_a_unique_completion_stays_where_it_is():
    F = np.random.default_rng(0).normal(size=(16, 2))
    Z = F @ F.T + 1e-13 * np.eye(16)
    assert np.abs(centred(hide(Z, 0.6), Z) - Z).max() < 1e-7


def test_a_limit_leaves_the_matrix_as_it_was():
    Z, control = correlation(np.random.default_rng(0), 10, samples=11), Control(1e-6, max_iter=2)
    X, is_centred = centre(problem_of(hide(Z, 0.5)), Z, control)
    assert (X is Z, is_centred, control.n_iter) == (True, False, 2)


@pytest.mark.parametrize("observed", [0.1, 0.9])
def test_the_system_is_in_the_smaller_set_of_entries(observed):
    A = hide(np.eye(30), observed)
    unknown = np.triu(np.isnan(A)).sum()
    assert system_size(problem_of(A)) == min(unknown, 30 * 31 // 2 - unknown)
