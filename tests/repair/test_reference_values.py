"""Published answers for real matrices."""

import numpy as np
import pytest

import gramsmith as gs

DISTANCES = {
    "high02": 0.52779046, "tec03": 0.03741667, "bhwi01": 0.15055422, "mmb13": 30.33235704, "fing97": 0.04907808,
    "tyda99r1": 1.40455072, "tyda99r2": 0.77465215, "tyda99r3": 0.67226004, "beyu11": 0.00959112, "usgs13": 0.05505106,
}  # fmt: skip


@pytest.fixture
def read(data):
    return lambda name: np.loadtxt(data / "correlation" / f"{name}.csv", delimiter=",")


def assert_meets(r, distance):
    assert r.status == "optimal"
    assert abs(r.distance - distance) <= 1e-6 * (1 + distance)


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize("solver", ["auto", "admm"])
def test_higham_and_strabic_collection(read, name, solver):
    assert_meets(gs.nearest_correlation(read(name), tol=1e-9, solver=solver), DISTANCES[name])


@pytest.mark.parametrize(("name", "distance"), [("fing97", 0.04951578), ("usgs13", 0.06369803)])
def test_fixed_patterns(read, name, distance):
    A, fixed = read(name), read(f"{name}_fixed") == 1
    r = gs.nearest_correlation(A, fixed=fixed, tol=1e-9)
    assert_meets(r, distance)
    assert np.array_equal(r.matrix[fixed], A[fixed])


def test_nag_answers(read):
    block = np.ones((8, 8))
    block[:3, :3] = 100
    cases = {
        "g02aa": {},
        "g02ab": {"weights": [10, 10, 10, 1, 1, 1, 1, 1], "min_eigenvalue": 0.001},
        "g02aj": {"weights": block, "min_eigenvalue": 0.001},
    }
    for routine, keywords in cases.items():
        X = gs.nearest_correlation(read("stocks8_G"), **keywords).matrix
        np.testing.assert_allclose(X, read(f"stocks8_{routine}_X"), atol=2e-4, err_msg=routine)


@pytest.mark.parametrize("solver", ["auto", "admm"])
def test_insurance_completion(read, solver):
    A = read("ghp18_insurance")
    r = gs.nearest_correlation(A, solver=solver)
    np.testing.assert_allclose(r.matrix, read("ghp18_insurance_maxdet"), atol=1e-5)
    assert np.array_equal(r.matrix[~np.isnan(A)], A[~np.isnan(A)])
