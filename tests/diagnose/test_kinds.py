"""Matrices whose diagonal is absent, zero or something else; distances; dependent variables; float32."""

import numpy as np
import pandas as pd
import pytest
import scipy
from scipy.spatial.distance import pdist, squareform

import gramsmith as gs
from tests.diagnose.test_diagnosis import codes, correlation, message


def with_diagonal(A, diagonal):
    A = np.array(A, float)
    np.fill_diagonal(A, diagonal)
    return A


def followed(found, A):
    return eval(found.next_step, {"gramsmith": gs, "numpy": np, "scipy": scipy, "A": A})


def positive_correlations(n, seed):
    rng = np.random.default_rng(seed)
    F = rng.random((n, 4)) ** 2
    return np.corrcoef(F @ rng.normal(size=(4, 2000)) + 0.4 * rng.normal(size=(n, 2000)))


def unit_distances(n, seed):
    D = squareform(pdist(np.random.default_rng(seed).normal(size=(n, 3))))
    return D / D.max()


@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
@pytest.mark.parametrize("n", [4, 9, 30])
@pytest.mark.parametrize("diagonal", ["absent", "zero", "standard errors"])
def test_correlations_keep_their_values_whatever_stands_on_the_diagonal(n, diagonal):
    C = correlation(n, seed=n)
    A = with_diagonal(C, {"absent": np.nan, "zero": 0}.get(diagonal, np.logspace(-2.5, 0.3, n)))
    found = gs.diagnose(A)
    assert not found and "valid as they stand" in message(found, "with_unit_diagonal")
    assert not codes(found) & {"indefinite", "out_of_range", "zero_variance"}
    assert followed(found, A).matrix == pytest.approx(C, abs=1e-9)


@pytest.mark.parametrize("diagonal", [np.nan, 0, 0.001])
@pytest.mark.parametrize("n", [3, 4, 6, 10, 40])
def test_positive_entries_are_told_apart_by_their_triangles_or_the_user_is_asked(n, diagonal):
    for seed in range(5):
        for A, right in (
            (np.abs(positive_correlations(n, seed)), "nearest_corr"),
            (unit_distances(n, seed), "distances"),
        ):
            found = gs.diagnose(with_diagonal(A, diagonal))
            if "ambiguous" in codes(found):
                assert n < 40 and found.next_step.startswith("gramsmith.diagnose(")
                assert all(f'kind="{kind}"' in message(found, "ambiguous") for kind in ("distance", "correlation"))
            else:
                assert right in found.next_step


@pytest.mark.parametrize("diagonal", [np.nan, 0, 0.001])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_the_kind_settles_it(diagonal, wrap):
    D = unit_distances(5, 0)
    A = wrap(with_diagonal(D, diagonal))
    expected = gs.complete(D, distances=True).matrix
    found = gs.diagnose(A, kind="distance", absent="zero")
    assert found.valid == (diagonal == 0)
    assert np.asarray(followed(found, A).matrix) == pytest.approx(expected)
    assert "nearest_correlation" in gs.diagnose(A, kind="correlation", absent="zero").next_step


@pytest.mark.parametrize("diagonal", [0, np.nan])
def test_no_call_is_advised_that_would_bend_covariances_to_guessed_variances(diagonal):
    found = gs.diagnose(with_diagonal(40 * correlation(6), diagonal))
    assert (found.valid, codes(found), found.next_step) == (False, {"unknown_diagonal"}, None)


def test_a_covariance_matrix_keeps_its_variances_and_is_not_repaired_as_correlations():
    S = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]) * np.outer(*[[0.1, 0.2, 0.3]] * 2)
    assert followed(gs.diagnose(S, kind="covariance"), S).matrix.diagonal() == pytest.approx(S.diagonal())
    assert gs.diagnose(S, kind="correlation").next_step == "gramsmith.diagnose(A, kind='covariance')"
    assert "indefinite" in codes(gs.diagnose(S))


def test_distances_are_judged_as_distances():
    X = np.random.default_rng(0).normal(size=(12, 3))
    for D in squareform(pdist(X)), squareform(pdist(X)).round(3):
        found = gs.diagnose(D, kind="distance")
        assert found and codes(found) == {"euclidean"} and "3 dimensions" in message(found, "euclidean")
    assert codes(gs.diagnose(squareform(pdist(X, "cityblock")), kind="distance")) == {"not_euclidean"}
    detour = gs.diagnose([[0, 1, 3], [1, 0, 1], [3, 1, 0]], kind="distance")
    assert detour and "(0, 2) is 3, but only 2 by way of row 1" in message(detour, "not_metric")
    negative = gs.diagnose([[0, -1], [-1, 0]], kind="distance")
    assert (negative.valid, codes(negative), negative.next_step) == (False, {"negative_distance"}, None)


def test_a_kind_must_be_known_and_agree_with_unit_diagonal():
    with pytest.raises(gs.InputError, match="kind must be one of"):
        gs.diagnose(np.eye(2), kind="distances")
    with pytest.raises(gs.InputError, match="both"):
        gs.diagnose(np.eye(2), kind="kernel", unit_diagonal=True)


@pytest.mark.parametrize("seed", range(5))
def test_dependent_variables_are_named_in_their_own_units(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(200, 7)) * 10.0 ** rng.integers(-1, 2, 7), columns=list("abcdefg"))
    data = data.assign(total=data.a + data.b, net=2.5 * data.c - data.d - 0.1 * data.a)
    said = message(gs.diagnose(data.cov()), "dependent")
    assert "total = a + b;" in said and "net = - 0.1 * a + 2.5 * c - d." in said


def test_a_sum_is_still_named_once_printed_and_too_few_observations_are_no_sum():
    X = np.random.default_rng(1).normal(size=(5, 100))
    X[4] = X[0] + X[2]
    for decimals in range(3, 10):
        assert "row 4 = row 0 + row 2" in message(gs.diagnose(np.cov(X).round(decimals)), "dependent")
    few = gs.diagnose(np.cov(np.random.default_rng(1).normal(size=(12, 6))))
    assert "Any 5 variables" in message(few, "low_rank") and "dependent" not in codes(few)


@pytest.mark.parametrize("seed", range(20))
def test_a_float32_covariance_of_deficient_rank_is_singular_even_when_saved_as_text(seed):
    X = np.random.default_rng(seed).normal(size=(20, 20)).astype(np.float32)
    X -= X.mean(axis=0)
    S = X.T @ X
    for given in S, S.astype(float), S.astype(str).astype(float):
        found = gs.diagnose(given)
        assert found.definiteness == "singular" and found.rank <= 19


def test_what_a_sparse_matrix_does_not_store_is_unknown_with_a_warning_or_zero():
    A = scipy.sparse.csr_array(np.array([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]]))
    with pytest.warns(gs.DataWarning, match='absent="zero"'):
        assert gs.diagnose(A).n_unknown == 1
    found = gs.diagnose(A, absent="zero")
    assert found.definiteness == "indefinite"
    assert followed(found, A).matrix == pytest.approx(gs.nearest_correlation(A.toarray()).matrix)


@pytest.mark.parametrize(("shape", "call"), [((10,), r"squareform\(A\)"), ((50, 4), r"estimate_covariance\(A\)")])
def test_what_is_not_square_is_told_what_it_seems_to_be(shape, call):
    with pytest.raises(gs.InputError, match=call):
        gs.diagnose(np.ones(shape))


def test_sides_that_differ_only_in_their_printed_digits_are_symmetric():
    A = np.array([[1, 0.01234568, 0.4567891], [0.0123457, 1, 0.25], [0.4567891, 0.25, 1]])
    found = gs.diagnose(A)
    assert found and codes(found) == {"nearly_symmetric"} and found.asymmetry == pytest.approx(2e-8)
    A[1, 2] = A[2, 1] = -0.95
    assert followed(gs.diagnose(A), A).status == "optimal"
