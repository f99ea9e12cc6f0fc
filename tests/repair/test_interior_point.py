"""The interior-point solver in both forms, against cvxpy, planted answers and its own equations."""

from dataclasses import replace

import numpy as np
import pytest

import gramsmith as gs
from benchmarks.workloads import digits_kernel, hide, weights
from gramsmith import _memory
from gramsmith._repair.problem.control import Control
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.solve import driver
from gramsmith._repair.solvers.base import Iterate
from gramsmith._repair.solvers.interior_point import solver as interior_point
from gramsmith._repair.solvers.interior_point.cones import SemidefinitePair
from gramsmith._repair.solvers.interior_point.newton import Newton, Point
from gramsmith._repair.solvers.interior_point.normal_equations import NormalMatrix
from gramsmith._repair.solvers.interior_point.rows import Rows
from gramsmith._repair.solvers.interior_point.systems import build_system
from tests.repair.problems import assert_meets_constraints, correlation, indefinite, oracle, random_problem, repair
from tests.repair.stated import problem_of

FORMS = ("dual", "primal")
both_forms = pytest.mark.parametrize("solver", [f"interior_point_{form}" for form in FORMS])


def xor_kernel(n, seed=0):
    points = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return (points @ points.T) ** 2


def with_fixed_block(block, n=10):
    A, fixed = indefinite(np.random.default_rng(0), n), np.zeros((n, n), bool)
    A[: len(block), : len(block)], fixed[: len(block), : len(block)] = block, True
    return A, {"fixed": fixed, "unit_diagonal": True}


def without_presolve(A, keywords, solver, control):
    return driver.solve(problem_of(A, **keywords), control, solver)


def problem_with_every_kind_of_row(n=6):
    rng = np.random.default_rng(1)
    A, fixed = hide(indefinite(rng, n), 0.7), np.zeros((n, n), bool)
    A[0, 1], A[1, 0], fixed[0, 1] = 0.3, 0.3, True
    keywords = {"lower": -0.5, "upper": np.where(np.tri(n, k=-3) + np.tri(n, k=-3).T, 0.4, np.nan), "fixed": fixed}
    constraints = [(rng.normal(size=(n, n)), 0.5), (np.eye(n), n)]
    return problem_of(A, weights=weights("uniform", n), constraints=constraints, **keywords)


@pytest.mark.parametrize("seed", range(2000, 2025))
def test_both_forms_agree_with_cvxpy_and_each_other(seed):
    A, keywords = random_problem(seed, largest=10)
    dual, primal = (repair(A, **keywords, solver=f"interior_point_{form}", tol=1e-9) for form in FORMS)
    for result in dual, primal:
        assert (result.status, result.centred) == ("optimal", True)
        assert_meets_constraints(result.matrix, A, keywords, 1e-9)
    assert dual.distance == pytest.approx(oracle(A, keywords)[0], rel=1e-6, abs=1e-6)
    root = np.sqrt(dual.matrix.diagonal())
    assert np.abs((dual.matrix - primal.matrix) / np.outer(root, root)).max() < 1e-4


@both_forms
@pytest.mark.parametrize("decades", [0, 2, 4])
def test_a_planted_answer_is_found_entry_by_entry(solver, decades):
    rng, n = np.random.default_rng(decades), 12
    Q = np.linalg.qr(rng.normal(size=(n, n)))[0]
    X, S = Q[:, :8] @ Q[:, :8].T, Q[:, 8:] @ Q[:, 8:].T
    W = weights("wide", n) ** (decades / 4)
    A = X - W.min() ** 2 * S / W**2
    result = gs.nearest_psd(A / 2 + A.T / 2, weights=W, solver=solver, tol=1e-9)
    assert np.abs(result.matrix - X).max() < (1e-7 if decades < 4 else 1e-3)
    assert result.n_iter < 30


@both_forms
def test_weights_over_twenty_decades(solver):
    A = indefinite(np.random.default_rng(0), 12)
    assert gs.nearest_psd(A, weights=weights("wide", 12) ** 5, solver=solver, tol=1e-9).status == "optimal"


@both_forms
@pytest.mark.parametrize("observed", [0.4, 0.9])
def test_a_kernel_of_low_rank_is_recovered_to_the_tolerance(solver, observed):
    K = xor_kernel(28)
    result = gs.nearest_psd(hide(K, observed), solver=solver, tol=1e-9)
    assert result.centred
    assert result.distance <= 1e-9 * np.linalg.norm(K)
    assert np.linalg.norm(result.matrix - K) <= 1e-7 * np.linalg.norm(K)
    assert result.n_iter < 20


@both_forms
@pytest.mark.parametrize("fix", [False, True])
def test_a_definite_completion_keeps_its_entries_and_has_a_sparse_inverse(solver, fix):
    A = hide(digits_kernel(20), 0.4)
    known = ~np.isnan(A)
    X = gs.nearest_psd(A, fixed=known & fix, solver=solver).matrix
    assert np.array_equal(X[known], A[known])
    assert np.abs(np.linalg.inv(X)[~known]).max() < 1e-5


@both_forms
def test_a_forced_null_space_is_respected(solver):
    A, keywords = with_fixed_block(correlation(np.random.default_rng(0), 5, samples=3))
    result = repair(A, **keywords, solver=solver, tol=1e-9)
    null_vectors = np.linalg.eigh(A[:5, :5])[1][:, :3]
    assert result.status == "optimal"
    assert np.abs(result.matrix[:, :5] @ null_vectors).max() < 1e-12
    assert result.n_iter < 20


@both_forms
@pytest.mark.parametrize("observed", [0.3, 0.8])
def test_a_kernel_of_low_rank_is_recovered_from_fixed_entries(solver, observed):
    K = xor_kernel(30)
    A = hide(K, observed, seed=1)
    result = gs.nearest_psd(A, fixed=~np.isnan(A), solver=solver)
    assert (result.status, result.centred) == ("optimal", True)
    assert np.abs(result.matrix - K).max() < 1e-6
    assert result.n_iter < 30


@both_forms
def test_constraints_that_force_zero(solver):
    A = indefinite(np.random.default_rng(0), 4) - np.eye(4)
    result = gs.nearest_psd(A, keep_diagonal=True, solver=solver)
    assert result.status == "optimal"
    assert not result.matrix.any()


@both_forms
def test_no_interior_is_solved_even_without_its_null_space(solver):
    A, keywords = with_fixed_block(np.ones((2, 2)))
    solution = without_presolve(A, keywords, solver, Control(1e-5))
    assert solution.verdict.optimal
    assert solution.verdict.distance == pytest.approx(repair(A, **keywords, tol=1e-9).distance, rel=1e-4)


@both_forms
def test_redundant_equalities_change_nothing(solver):
    rng, n = np.random.default_rng(0), 8
    A, M = indefinite(rng, n), rng.normal(size=(n, n))
    once = gs.nearest_correlation(A, constraints=[(M, 1.0)], solver=solver, tol=1e-9)
    repeated = [(M, 1.0), (np.eye(n), n), (2 * M + np.eye(n), 2 + n), (np.zeros((n, n)), 0.0)]
    again = gs.nearest_correlation(A, constraints=repeated, solver=solver, tol=1e-9)
    assert np.abs(once.matrix - again.matrix).max() < 1e-6


@both_forms
def test_an_unknown_diagonal_entry_rises_to_its_bound(solver):
    A, keywords = indefinite(np.random.default_rng(0), 6), {"upper": np.where(np.eye(6), 3.0, np.nan)}
    A[0, 0] = np.nan
    result = gs.nearest_psd(A, **keywords, solver=solver, tol=1e-9)
    assert result.matrix[0, 0] == pytest.approx(3, abs=1e-6)
    assert result.distance == pytest.approx(oracle(A, keywords)[0], rel=1e-6)


@both_forms
@pytest.mark.parametrize(
    "keywords",
    [
        with_fixed_block(np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]))[1],
        {"upper": -0.2, "unit_diagonal": True},
        {"constraints": [(np.eye(10), -1.0)]},
        {"constraints": [(np.eye(10), 1.0), (2 * np.eye(10), 3.0)]},
        {"constraints": [(np.eye(10), 1.0)], "unit_diagonal": True},
    ],
)
def test_infeasibility_is_proved_early(solver, keywords):
    A, control = with_fixed_block(np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]))[0], Control(1e-6)
    with pytest.raises(Infeasible) as raised:
        without_presolve(A, keywords, solver, control)
    assert gs.verify(A, None, raised.value.certificate, **keywords)
    assert control.n_iter <= 6


@pytest.mark.parametrize("max_iter", [1, 5, 9])
def test_the_iteration_limit_is_kept(max_iter):
    problem, control = problem_of(hide(xor_kernel(20), 0.4)), Control(1e-9, max_iter=max_iter)
    *_, last = interior_point.solve(problem, control)
    assert control.n_iter == max_iter
    assert isinstance(last, Iterate)
    assert not last.centred


def test_a_solver_that_is_resumed_improves_and_then_ends():
    problem, control = problem_of(hide(xor_kernel(16), 0.6)), Control(1e-4)
    distances = [problem.distance(iterate.matrix) for iterate in interior_point.solve(problem, control)]
    assert distances[0] > 1e-7 > 1e-10 > min(distances)
    assert control.n_iter < 80


def test_system_sizes_count_known_and_free_entries():
    A = hide(digits_kernel(300), 0.7)
    known, total = int(np.triu(~np.isnan(A)).sum()), 300 * 301 // 2
    weighted, fixed = (problem_of(A, fixed=mask) for mask in (None, ~np.isnan(A)))
    sizes = [[interior_point.system_size(p, form) for form in (*FORMS, "auto")] for p in (weighted, fixed)]
    assert sizes == [[known, total, known], [known, total - known, total - known]]


def test_a_system_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_memory", lambda: 2**30)
    with pytest.raises(gs.InputError, match=r"of order 20,100.*solver="):
        gs.nearest_psd(indefinite(np.random.default_rng(0), 200), solver="interior_point")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("has_null_space", [False, True])
def test_a_whole_newton_step_meets_every_linear_equation(form, has_null_space):
    problem = problem_with_every_kind_of_row()
    if has_null_space:
        problem = replace(problem, null_space=np.full((6, 1), 6**-0.5))
    system = build_system(problem, form)
    point = Point.central(system.rows, SemidefinitePair.central(np.ones(6), problem.null_space, 1.0), np.ones(99))
    for _ in range(2):  # leaves the start, at which most terms vanish
        step = Newton(point, system).predictor_corrector()
        point = point.moved(step, *(0.5 * length for length in point.long_steps(step)))
    step = Newton(point, system).step(point.mu)
    length = 0.5 * min(point.long_steps(step))
    moved = point.moved(step, length, length)
    for before, after in zip(point.primal_residuals, moved.primal_residuals, strict=True):
        np.testing.assert_allclose(after, (1 - length) * before, atol=1e-10)
    before, after = (p.pair.H @ p.dual_residual @ p.pair.H.T for p in (point, moved))
    np.testing.assert_allclose(after, (1 - length) * before, atol=1e-10)


def test_the_split_factorisation_keeps_eigenvalues_that_forming_the_matrix_loses():
    A = Rows.of(problem_with_every_kind_of_row()).functionals
    A = A.subset(np.delete(np.arange(len(A)), [0, 1]))  # leaves as many rows as X has entries
    G = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0] * [1e2, 1e2, 1e-3, 1e-3, 1e-3, 1e-3]
    root = np.array([(G.T @ A.adjoint(y) @ G).ravel() for y in np.eye(len(A))])
    matrix = NormalMatrix(A)
    for _ in range(2):  # the first factorisation finds out that it is not enough
        matrix.factorise(G, np.zeros(len(A)))
    found, wanted = (np.linalg.svd(M, compute_uv=False) for M in (np.tril(matrix.L), root))
    assert wanted[0] / wanted[-1] > 1e9
    np.testing.assert_allclose(found, wanted, rtol=1e-3)
