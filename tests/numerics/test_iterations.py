"""The shared iterations, against direct solutions."""

import numpy as np
import pytest
from scipy import optimize

import gramsmith as gs
from gramsmith._numerics.anderson import Anderson
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.lbfgs import minimise
from gramsmith._numerics.linalg import row_products
from gramsmith._numerics.seeds import as_generator, as_seed

seeds = pytest.mark.parametrize("seed", range(4))


def definite(rng, n):
    F = rng.normal(size=(n, 2 * n)) * np.geomspace(1, 100, n)[:, None]
    return F @ F.T


@seeds
def test_conjugate_gradients_solve_for_a_matrix_of_unknowns(seed):
    rng = np.random.default_rng(seed)
    A, B = definite(rng, 12), rng.normal(size=(12, 3))
    found = conjugate_gradients(A.__matmul__, B, A.diagonal()[:, None], 1e-12, 100)
    np.testing.assert_allclose(found, np.linalg.solve(A, B), atol=1e-10)


@seeds
def test_conjugate_gradients_give_the_least_solution_of_a_singular_system(seed):
    F = np.random.default_rng(seed).normal(size=(12, 4))
    A, b = F @ F.T, F.sum(axis=1)
    np.testing.assert_allclose(conjugate_gradients(A.__matmul__, b, 1.0, 1e-12, 50), np.linalg.pinv(A) @ b, atol=1e-9)
    assert not conjugate_gradients(A.__matmul__, np.zeros(12), 1.0, 1e-12, 50).any()


@seeds
def test_lbfgs_finds_rosenbrocks_minimum(seed):
    start, called_at = 1 + np.random.default_rng(seed).uniform(-0.3, 0.3, 6), []

    def objective(x):
        called_at.append(x)
        return float(optimize.rosen(x)), optimize.rosen_der(x)

    x, _, _ = minimise(
        objective, start, lambda gradient: gradient / 1000, max_steps=300, memory=8, backtracks=(30, 0.5)
    )
    np.testing.assert_allclose(x, 1, atol=1e-6)
    assert called_at[-1] is x


@seeds
def test_anderson_outruns_a_slow_contraction(seed):
    rng = np.random.default_rng(seed)
    Q = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    M, b = Q * np.linspace(0, 0.99, 8) @ Q.T, rng.normal(size=8)
    x, anderson = np.zeros(8), Anderson(8, 10, np.float64)
    for _ in range(40):  # the plain iteration would still have two thirds of its error
        x = anderson.extrapolate(M @ x + b, M @ x + b - x)
    np.testing.assert_allclose(x, np.linalg.solve(np.eye(8) - M, b), atol=1e-6)


def test_row_products_span_several_blocks():
    rng = np.random.default_rng(0)
    F, (i, j) = rng.normal(size=(50, 300)), rng.integers(50, size=(2, 3, 1000))
    np.testing.assert_allclose(row_products(F, i, j), (F @ F.T)[i, j].ravel(), atol=1e-10)


@pytest.mark.parametrize("make", [int, np.int64, np.random.default_rng, np.random.RandomState])
def test_equal_random_states_give_equal_draws(make):
    assert as_generator(make(3)).random() == as_generator(make(3)).random() != as_generator(make(4)).random()
    assert as_seed(make(3)) == as_seed(make(3)) != as_seed(make(4))


@pytest.mark.parametrize("convert", [as_generator, as_seed])
@pytest.mark.parametrize("bad", [-1, 0.5, "0"])
def test_a_bad_random_state_is_named(convert, bad):
    with pytest.raises(gs.InputError, match="random_state"):
        convert(bad)
