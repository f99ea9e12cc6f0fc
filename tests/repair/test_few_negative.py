"""A matrix that is wrong in few directions gets the full solver's answer without it, or is left to that solver."""

from functools import cache

import numpy as np
import pytest

import gramsmith as gs
from benchmarks import workloads
from benchmarks.harness import peak_bytes
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.solve import room
from gramsmith._repair.solvers import newton, subspace
from tests.repair.problems import symmetric

N = 600
DEVIATIONS = np.random.default_rng(0).uniform(0.5, 2, N)
CORRELATION = {"unit_diagonal": True}


@cache
def stressed():
    return workloads.stressed_block(N, block=10)


@cache
def late():
    return workloads.late_listings(N, 3 * N, late=8)[::-1, ::-1]


def covariance(deviations):
    return stressed() * np.outer(deviations, deviations)


def planted(negative, least=0.1):
    """A unit diagonal, and about these negative eigenvalues."""
    rng = np.random.default_rng(len(negative))
    Q = np.linalg.qr(rng.normal(size=(N, N)))[0]
    A = symmetric((Q * np.append(negative, rng.uniform(least, 2, N - len(negative)))) @ Q.T)
    return A / np.sqrt(np.outer(A.diagonal(), A.diagonal()))


def one_bad_triple():
    A = np.eye(N)
    A[-3:, -3:] = [[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]
    return A


def solved(A, unit_diagonal=False, **keywords):
    return (gs.nearest_correlation if unit_diagonal else gs.nearest_psd)(A, **keywords)


@pytest.fixture
def full_solves(monkeypatch):
    calls, solve = [], newton.solve
    monkeypatch.setattr(newton, "solve", lambda *arguments: calls.append(1) or solve(*arguments))
    return calls


@pytest.mark.parametrize(
    ("make", "keywords"),
    [
        (stressed, CORRELATION),
        (late, CORRELATION),
        (one_bad_triple, CORRELATION),
        (lambda: planted([-0.5] * 8), CORRELATION),
        (lambda: planted([-1e-6] * 4), CORRELATION),
        (lambda: planted(-np.logspace(0, -9, 10)), CORRELATION),
        (stressed, CORRELATION | {"min_eigenvalue": 0.01}),
        (stressed, CORRELATION | {"tol": 1e-11}),
        (stressed, CORRELATION | {"weights": DEVIATIONS}),
        (lambda: covariance(1e6 * DEVIATIONS), {}),
        (lambda: covariance(1e-6 * DEVIATIONS), {"keep_diagonal": True}),
        (lambda: covariance(DEVIATIONS**6), {"keep_diagonal": True, "standardize": True}),
    ],
)
def test_it_agrees_with_the_full_solver(make, keywords, full_solves):
    A = make()
    short = solved(A, **keywords)
    assert short.status == "optimal" and not short.singular and not full_solves
    assert gs.verify(A, short.matrix, short.certificate, **keywords)
    full = solved(A, solver="newton", **keywords)
    assert max(short.lower_bound, full.lower_bound) <= min(short.distance, full.distance)
    assert short.distance <= 1.001 * full.distance + 1e-5
    values, least = np.linalg.eigvalsh(short.matrix), keywords.get("min_eigenvalue", 0)
    if "standardize" not in keywords and "tol" not in keywords:  # which leave SciPy too little margin
        assert values[0] > max(least, 1e6 * np.finfo(float).eps * values[-1])


def test_without_a_fixed_diagonal_the_answer_is_the_clipped_spectrum(full_solves):
    values, vectors = np.linalg.eigh(late())
    r = gs.nearest_psd(late(), tol=1e-10, min_eigenvalue=0)
    np.testing.assert_allclose(r.matrix, (vectors * values.clip(0)) @ vectors.T, atol=1e-5)
    assert not full_solves


@pytest.mark.parametrize(
    ("make", "keywords"),
    [
        (lambda: planted([-0.5] * (N // 30 + 2)), CORRELATION),
        (lambda: workloads.noisy_correlation(N), CORRELATION),
        (stressed, CORRELATION | {"min_eigenvalue": 0.2}),
        (lambda: covariance(DEVIATIONS**3), {}),
    ],
)
@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
def test_many_directions_or_unlike_rows_go_to_the_full_solver(make, keywords, full_solves):
    assert solved(make(), **keywords).status == "optimal" and full_solves


def test_a_missed_direction_is_caught_by_the_verifier(monkeypatch, full_solves):
    A = planted([-0.5, -1e-3])
    blind = next(subspace.solve(state_problem(A + 2e-3 * np.eye(N), RepairOptions()).problem, 1e-6))
    monkeypatch.setattr(subspace, "solve", lambda *_: iter([blind]))
    r = gs.nearest_psd(A)
    assert blind.V.shape == (N, 1) and full_solves
    assert r.status == "optimal" and np.linalg.eigvalsh(r.matrix)[0] > 0


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 0}])
def test_it_counts_as_the_one_iteration_that_any_limit_allows(limit, full_solves):
    r = gs.nearest_correlation(stressed(), **limit)
    assert r.status == "optimal" and r.n_iter == 1 and not full_solves
    with pytest.warns(gs.ConvergenceWarning):
        r = gs.nearest_correlation(planted([-2.0] * (N // 30 + 2)), tol=1e-9, **limit)
    assert r.feasible and r.n_iter == 1


def test_a_valid_matrix_comes_back_unchanged():
    X = gs.nearest_correlation(stressed()).matrix
    assert np.array_equal(gs.nearest_correlation(X).matrix, X)


def test_it_fits_in_the_memory_that_it_asks_for_and_the_full_solver_asks_again(monkeypatch):
    A = np.pad(stressed(), (0, 2 * N)) + np.diag(np.arange(3 * N) >= N)
    assert peak_bytes(lambda: gs.nearest_correlation(A)) < room.FEW_NEGATIVE * A.nbytes
    monkeypatch.setattr("gramsmith._memory.available_memory", lambda: 5 * A.nbytes)
    assert gs.nearest_correlation(A).status == "optimal"
    with pytest.raises(gs.InputError, match="memory"):
        gs.nearest_correlation(workloads.noisy_correlation(3 * N))


@pytest.mark.parametrize("n", [4, N])
@pytest.mark.parametrize(("entry", "diagonal"), [(1e200, 1.0), (1e139, 1e-60)])
def test_an_entry_that_cannot_be_squared_is_refused(n, entry, diagonal):
    A = diagonal * np.eye(n)
    A[0, 1] = A[1, 0] = entry
    with pytest.raises(gs.InputError, match="squared"):
        gs.nearest_psd(A, keep_diagonal=True)


def test_an_entry_beyond_single_precision_is_repaired():
    A = workloads.noisy_correlation(160)
    A[0, 1] = A[1, 0] = 1e39
    assert gs.nearest_correlation(A).status == "optimal"
