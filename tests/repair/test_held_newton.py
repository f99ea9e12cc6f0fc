import numpy as np
import pytest

import gramsmith as gs


def held(n, pattern, seed=0):
    """A sample correlation matrix with some entries overwritten, and their mask."""
    rng = np.random.default_rng(seed)
    A = np.corrcoef(rng.normal(size=(n, 3)) @ rng.normal(size=(3, 2 * n)) + rng.normal(size=(n, 2 * n)))
    fixed, (a, b, c) = np.zeros((n, n), bool), np.split(rng.permutation(n)[: 3 * (n // 6)], 3)
    blocks = {
        "block": [(a, a, 0.95)],
        "across": [(a, b, 0.7)],
        "chain": [(a[:1], b, 0.8), (b[:1], c, -0.6), (c, c, 0.5)],
    }
    for rows, columns, value in blocks[pattern]:
        A[np.ix_(rows, columns)] = A[np.ix_(columns, rows)] = value
        fixed[np.ix_(rows, columns)] = True
    np.fill_diagonal(A, 1)
    return (A + A.T) / 2, fixed


@pytest.mark.parametrize("repair", [gs.nearest_correlation, gs.nearest_psd])
@pytest.mark.parametrize("pattern", ["block", "across", "chain"])
def test_it_finds_the_interior_point_methods_matrix(pattern, repair):
    A, fixed = held(18, pattern)
    keywords = {"fixed": fixed, "weights": np.linspace(1, 2, 18), "min_eigenvalue": 0.01, "tol": 1e-9}
    found, expected = (repair(A, solver=solver, **keywords) for solver in ("newton", "interior_point"))
    assert found.status == "optimal" and (found.matrix[fixed] == A[fixed]).all()
    np.testing.assert_allclose(found.matrix, expected.matrix, atol=2e-5)


@pytest.mark.parametrize("pattern", ["block", "across", "chain"])
def test_a_large_problem_takes_a_few_steps_and_is_verified(pattern):
    A, fixed = held(160, pattern)
    r = gs.nearest_correlation(A, fixed=fixed)
    assert r.solver == "newton" and r.n_iter <= 14
    assert gs.verify(A, r.matrix, r.certificate, fixed=fixed, unit_diagonal=True)


@pytest.mark.parametrize("solver", ["auto", "newton"])
def test_an_impossible_cycle_is_proved_so(solver):
    A, fixed = np.eye(12), np.zeros((12, 12), bool)
    for i, j, value in (0, 1, 0.9), (1, 2, 0.9), (2, 3, 0.9), (0, 3, -0.9):
        A[i, j], A[j, i], fixed[i, j] = value, value, True
    with pytest.raises(gs.InfeasibleError) as caught:
        gs.nearest_correlation(A, fixed=fixed, solver=solver)
    assert sorted(caught.value.conflicts) == [(0, 1), (0, 3), (1, 2), (2, 3)]
