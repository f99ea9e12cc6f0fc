import io
import warnings

import numpy as np
import pytest
from scipy.spatial.distance import squareform

import gramsmith as gs
from gramsmith._repair.proof.infeasible import Infeasible
from gramsmith._repair.solve import driver
from tests.repair.problems import assert_meets_constraints, indefinite, random_problem, repair


def test_200_indefinite_matrices_are_usable_also_after_rounding_and_a_round_trip():
    rng = np.random.default_rng(0)
    for _ in range(200):
        A = indefinite(rng, int(rng.integers(6, 40)))
        exact, rounded = gs.nearest_correlation(A), gs.nearest_correlation(A, decimals=4)
        text = io.StringIO()
        np.savetxt(text, rounded.matrix, fmt="%.4f")
        read_back = np.loadtxt(io.StringIO(text.getvalue()))
        assert exact.status == rounded.status == "optimal"
        for X in exact.matrix, read_back:
            assert_meets_constraints(X, A, {"unit_diagonal": True})
        assert gs.verify(A, read_back, rounded.certificate, unit_diagonal=True, decimals=4)
        assert rounded.lower_bound <= exact.distance <= rounded.distance <= exact.distance + 1e-4 * len(A)


@pytest.mark.parametrize("seed", range(25))
def test_rounding_keeps_every_other_constraint(seed):
    A, keywords = random_problem(seed)
    keywords.pop("constraints", None)
    A = A.round(3)
    r = repair(A, decimals=3, **keywords)
    assert r.status == "optimal" and np.array_equal(r.matrix, r.matrix.round(3))
    assert_meets_constraints(r.matrix, A, keywords)
    assert gs.verify(A, r.matrix, r.certificate, decimals=3, **keywords)


def test_twins_stay_twins():
    A, fixed = indefinite(np.random.default_rng(1), 9), np.zeros((9, 9), bool)
    A[0, 1] = A[1, 0] = fixed[0, 1] = 1
    r = gs.nearest_correlation(A, fixed=fixed, decimals=3)
    assert r.status == "optimal" and r.singular and np.array_equal(r.matrix[0], r.matrix[1])
    assert np.linalg.eigvalsh(r.matrix[1:, 1:])[0] > 0


def test_bounds_round_inwards():
    assert gs.nearest_correlation([[1, 0.9], [0.9, 1]], upper=0.5678, decimals=2).matrix[0, 1] == 0.56


def test_another_valid_matrix_on_the_grid_is_not_optimal():
    A = indefinite(np.random.default_rng(2), 6)
    verdict = gs.verify(A, np.eye(6), gs.nearest_correlation(A, decimals=3).certificate, unit_diagonal=True, decimals=3)
    assert verdict.valid and not verdict.optimal


@pytest.mark.parametrize(
    ("scale", "keywords", "cause"),
    [
        (1.23456, {"keep_diagonal": True}, "more than 2 decimals"),
        (1, {"constraints": [(np.eye(2), 2)]}, "cannot be combined"),
        (1e-5, {}, "too coarse"),
        (1, {"lower": 0.111, "upper": 0.112}, "No number with 2 decimals"),
    ],
)
def test_what_cannot_be_rounded_is_refused(scale, keywords, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.nearest_psd(scale * np.array([[1, 2], [2, 1]]), decimals=2, **keywords)


def test_a_limit_keeps_the_best_solution_through_the_rounding():
    A = indefinite(np.random.default_rng(3), 40)
    exact = gs.nearest_correlation(A, lower=-0.3, solver="admm")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.ConvergenceWarning)
        r = gs.nearest_correlation(A, lower=-0.3, solver="admm", decimals=3, max_iter=exact.n_iter)
    assert r.feasible and r.lower_bound == pytest.approx(exact.lower_bound) and r.distance < 1.002 * exact.distance


def test_single_precision_values_and_a_vanished_variance_can_be_rounded():
    A = np.float32([[1, -0.46], [-0.46, 1]])
    assert gs.nearest_psd(A, fixed=np.ones((2, 2)), decimals=2).matrix[0, 1] == -0.46
    tiny, zero = (gs.nearest_psd([[corner, 0.5], [0.5, 1]], decimals=2).matrix for corner in (1e-17, 0))
    assert np.array_equal(tiny, zero)


def test_the_search_of_the_grid_comes_near_the_best_of_all_its_matrices():
    rng, grid = np.random.default_rng(4), np.arange(-9, 10) / 10
    a, b, c = (axis.ravel() for axis in np.meshgrid(grid, grid, grid))
    valid = np.column_stack([a, b, c])[1 + 2 * a * b * c - a * a - b * b - c * c > 1e-9]
    ratios = []
    for _ in range(40):
        upper = rng.uniform(0.5, 1, 3) * [1, 1, -1] + [0, 0, 0.7]
        A = np.eye(3) + squareform(upper)
        r = gs.nearest_correlation(A, decimals=1)
        ratios.append(r.distance / np.sqrt(2 * ((valid - upper) ** 2).sum(axis=1).min()))
    assert min(ratios) > 1 - 1e-12 and np.median(ratios) < 1 + 1e-12 and np.mean(ratios) < 1.05


def test_the_search_beats_plain_rounding_and_its_result_verifies():
    A = np.corrcoef(np.random.default_rng(5).normal(size=(40, 20))).round(2)
    r = gs.nearest_correlation(A, decimals=2)
    plain = r.certificate.unrounded.round(2)
    assert r.distance < 0.8 * np.linalg.norm(plain - A)
    for X in r.matrix, plain:
        assert gs.verify(A, X, r.certificate, unit_diagonal=True, decimals=2)
    further = gs.verify(A, (0.9 * plain + 0.1 * np.eye(40)).round(2), r.certificate, unit_diagonal=True, decimals=2)
    assert further.valid and "neither the rounding" in further.reasons[0]


def test_a_raised_floor_that_is_infeasible_is_lowered_again(monkeypatch):
    refused, solve = [], driver.solve

    def watched(*arguments, **keywords):
        try:
            return solve(*arguments, **keywords)
        except Infeasible:
            refused.append(keywords["lift"])
            raise

    monkeypatch.setattr(driver, "solve", watched)
    A, fixed = indefinite(np.random.default_rng(0), 12), np.zeros((12, 12), bool)
    A[0, 1] = A[1, 0] = 0.99
    fixed[0, 1] = True
    r = gs.nearest_correlation(A, fixed=fixed, decimals=2)
    assert r.status == "optimal" and r.certificate.lift <= 0.01 < min(refused)
    assert_meets_constraints(r.matrix, A, {"unit_diagonal": True, "fixed": fixed})


def test_constraints_that_leave_no_room_for_rounding_are_refused():
    # The fixed entries confine (0, 1) to the interval from 0.62 to 0.686, which holds no number with one decimal.
    A = np.eye(4) + squareform([0.65, 0.9, 0.9, 0.9, 0.3, 0.5])
    fixed = squareform([0, 1, 1, 1, 1, 0])
    assert gs.nearest_correlation(A, fixed=fixed).status == "optimal"
    with pytest.raises(gs.InputError, match="No valid matrix with 1 decimals was found"):
        gs.nearest_correlation(A, fixed=fixed, decimals=1)
