"""What every solver must do, whatever its method."""

import warnings

import numpy as np
import pytest

import gramsmith as gs
from benchmarks import workloads
from gramsmith._repair.solvers.choice import SOLVERS
from tests.repair import problems
from tests.repair.problems import correlation, indefinite, pattern, random_problem, repair, symmetric

GENERAL = [name for name in SOLVERS if name != "newton"]
every_solver = pytest.mark.parametrize("solver", SOLVERS)
general_solvers = pytest.mark.parametrize("solver", GENERAL)


def planted(rng, n, W):
    """A problem built backwards from its optimality conditions: complementary X and S, and diagonal multipliers."""
    F = rng.normal(size=(n, n // 2))
    F /= np.linalg.norm(F, axis=1, keepdims=True)
    null = np.linalg.svd(F)[0][:, n // 2 :]
    S = symmetric(null * rng.uniform(0.1, 1, n - n // 2) @ null.T)
    X = symmetric(F @ F.T)
    np.fill_diagonal(X, 1)
    return X - (S + np.diag(rng.normal(size=n))) / W**2, X


@every_solver
def test_planted_answer_with_vector_weights(solver):
    rng = np.random.default_rng(0)
    w = rng.uniform(0.5, 2, 12)
    A, X = planted(rng, 12, np.outer(w, w))
    r = gs.nearest_correlation(A, weights=w, solver=solver, tol=1e-9)
    assert r.status == "optimal"
    np.testing.assert_allclose(r.matrix, X, atol=1e-5)


@general_solvers
def test_planted_answer_with_a_matrix_of_weights(solver):
    rng = np.random.default_rng(1)
    W = symmetric(rng.uniform(0.3, 3, (12, 12)))
    A, X = planted(rng, 12, W)
    r = gs.nearest_correlation(A, weights=W, solver=solver, tol=1e-9)
    assert r.status == "optimal"
    np.testing.assert_allclose(r.matrix, X, atol=1e-5)


@pytest.mark.parametrize(("solver", "family"), [("newton", None), ("admm", None), ("admm", "uniform")])
def test_planted_answer_at_a_size_that_uses_single_precision(solver, family):
    W = np.ones((180, 180)) if family is None else np.sqrt(workloads.weights(family, 180))
    A, X = planted(np.random.default_rng(2), 180, W)
    least = np.linalg.norm(W * (X - A))
    for tol, accuracy in (1e-6, 1e-2), (1e-10, 1e-4):
        r = gs.nearest_correlation(A, weights=W, solver=solver, tol=tol)
        assert r.status == "optimal"
        assert r.lower_bound <= least <= r.distance <= least + tol * np.linalg.norm(W * A)
        np.testing.assert_allclose(r.matrix, X, atol=accuracy)


def mixed_problem(solver):
    rng = np.random.default_rng(3)
    A = indefinite(rng, 9)
    if solver == "newton":
        return A, {"keep_diagonal": True, "min_eigenvalue": 0.05}
    fixed = pattern(rng, 9, 0.1)
    A[fixed] *= 0.3
    A[pattern(rng, 9, 0.1) & ~fixed] = np.nan
    keywords = {"fixed": fixed, "weights": symmetric(rng.uniform(0.5, 2, (9, 9))), "lower": -0.5, "upper": 0.6}
    return A, keywords | {"constraints": [(np.eye(9), 9.5)], "min_eigenvalue": 0.05}


@every_solver
def test_permuting_the_objects_permutes_the_answer(solver):
    A, keywords = mixed_problem(solver)
    order = np.ix_(*[np.random.default_rng(4).permutation(9)] * 2)
    permuted = {name: value[order] if name in ("fixed", "weights") else value for name, value in keywords.items()}
    first, second = repair(A, solver=solver, **keywords), repair(A[order], solver=solver, **permuted)
    np.testing.assert_allclose(second.matrix, first.matrix[order], atol=1e-5)


@every_solver
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_rescaling_changes_only_the_units(solver, factor):
    A, keywords = mixed_problem(solver)
    B, scaled = problems.rescaled(A, keywords, factor)
    first, second = repair(A, solver=solver, **keywords), repair(B, solver=solver, **scaled)
    assert second.status == "optimal"
    assert second.distance / factor == pytest.approx(first.distance, rel=1e-6)
    np.testing.assert_allclose(second.matrix / factor, first.matrix, atol=1e-5)


@every_solver
@pytest.mark.parametrize(("limit", "status"), [({"max_iter": 1}, "max_iter"), ({"max_time": 0}, "max_time")])
def test_a_limit_gives_its_status_a_warning_and_an_honest_bound(solver, limit, status):
    A = indefinite(np.random.default_rng(5), 20)
    with pytest.warns(gs.ConvergenceWarning, match=status):
        r = gs.nearest_correlation(A, solver=solver, **limit)
    assert (r.status, r.feasible, r.n_iter) == (status, True, 1)
    assert r.lower_bound <= gs.nearest_correlation(A).distance <= r.distance
    verdict = gs.verify(A, r.matrix, r.certificate, unit_diagonal=True)
    assert verdict.valid and not verdict.optimal


@general_solvers
def test_an_infeasible_cycle_is_proved_so(solver):
    A, fixed = np.eye(6), np.zeros((6, 6), bool)
    for (i, j), value in {(0, 1): 0.95, (1, 2): 0.95, (2, 3): 0.95, (0, 3): -0.5}.items():
        A[i, j] = A[j, i] = value
        fixed[i, j] = fixed[j, i] = True
    with pytest.raises(gs.InfeasibleError) as caught:
        gs.nearest_correlation(A, fixed=fixed, solver=solver)
    assert {name for entry in caught.value.conflicts for name in entry} == {0, 1, 2, 3}
    assert gs.verify(A, None, caught.value.certificate, unit_diagonal=True, fixed=fixed)


@every_solver
def test_a_row_held_at_zero_stays_zero(solver):
    A = np.array([[0, 0.5, 0.2], [0.5, 1, 1.2], [0.2, 1.2, 1]])
    r = gs.nearest_psd(A, keep_diagonal=True, solver=solver)
    assert r.status == "optimal" and r.singular
    np.testing.assert_allclose(r.matrix, [[0, 0, 0], [0, 1, 1], [0, 1, 1]], atol=1e-6)


@general_solvers
def test_a_correlation_fixed_at_one_is_solved_and_called_singular(solver):
    A, fixed = indefinite(np.random.default_rng(6), 7), np.zeros((7, 7), bool)
    A[0, 1] = A[1, 0] = fixed[0, 1] = fixed[1, 0] = 1
    r = gs.nearest_correlation(A, fixed=fixed, solver=solver, tol=1e-9)
    assert r.status == "optimal" and r.singular
    # The twins act as one object, of double weight, whose row is their mean.
    merged = A[1:, 1:].copy()
    merged[0, 1:] = merged[1:, 0] = (A[0, 2:] + A[1, 2:]) / 2
    expected = gs.nearest_correlation(merged, weights=np.sqrt([2, 1, 1, 1, 1, 1]), tol=1e-10).matrix
    np.testing.assert_allclose(r.matrix[1:, 1:], expected, atol=1e-5)


@general_solvers
@pytest.mark.parametrize(
    "extra", [{}, {"lower": -0.25}, {"min_eigenvalue": 0.1}, {"constraints": [(np.ones((8, 8)), 9.0)]}]
)
def test_a_definite_completion_is_the_one_of_largest_determinant(solver, extra):
    rng = np.random.default_rng(7)
    A = np.where(pattern(rng, 8, 0.5), np.nan, np.maximum(correlation(rng, 8, 12) * 0.7 + 0.3 * np.eye(8), -0.25))
    r = gs.nearest_psd(A, solver=solver, **extra)
    assert r.status == "optimal" and r.centred
    np.testing.assert_allclose(r.matrix, problems.largest_determinant(A, extra), atol=2e-5)


@pytest.mark.parametrize("seed", range(60))
def test_random_mixes_agree_with_the_oracle(seed):
    A, keywords = random_problem(seed)
    least, matrix = problems.oracle(A, keywords)
    W = problems.weight_matrix(A, keywords)
    size = max(np.linalg.norm(W * np.nan_to_num(A)), np.linalg.norm(W * matrix))
    factor = 1.0 if keywords["unit_diagonal"] else 10.0 ** (6 * (seed % 5 - 2))
    B, scaled = problems.rescaled(A, keywords, factor)
    units = 1.0 if keywords.get("standardize") else factor
    for solver in "auto", "admm", GENERAL[-1 - seed % 2]:
        r = repair(B, solver=solver, **scaled)
        assert r.status == "optimal", solver
        assert abs(r.distance / units - least) <= 1.1e-6 * size, solver
        assert r.lower_bound / units <= least + 1e-8 * size, solver  # the oracle's own accuracy
        problems.assert_meets_constraints(r.matrix, B, scaled)
        assert gs.verify(B, r.matrix, r.certificate, **scaled)


@pytest.mark.parametrize("seed", range(60, 80))
def test_an_early_stop_never_overstates(seed):
    A, keywords = random_problem(seed)
    least = repair(A, **keywords).distance
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.ConvergenceWarning)
        r = repair(A, solver=("admm", "auto")[seed % 2], max_iter=seed % 7 + 1, **keywords)
    verdict = gs.verify(A, r.matrix, r.certificate, **keywords)
    assert r.n_iter <= seed % 7 + 1 and r.lower_bound <= least
    assert (r.feasible, r.status == "optimal") == (verdict.valid, verdict.optimal)
