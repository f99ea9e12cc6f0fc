import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from gramsmith import InputError, diagnose

NAN = np.nan


def correlation(n, rank=None, seed=0):
    F = np.random.default_rng(seed).normal(size=(n, rank or 3 * n))
    F /= np.linalg.norm(F, axis=1, keepdims=True)
    C = F @ F.T
    np.fill_diagonal(C, 1)
    return C


def codes(found):
    return {finding.code for finding in found.findings}


def message(found, code):
    return next(finding.message for finding in found.findings if finding.code == code)


def test_a_definite_matrix_has_numpys_figures_and_no_findings():
    C = correlation(12) * np.outer(*[np.linspace(1, 3, 12)] * 2)
    found, eigenvalues = diagnose(C), np.linalg.eigvalsh(C)
    assert found and found.definiteness == "definite"
    assert (found.findings, found.next_step, found.rank, found.n_negative) == ((), None, 12, 0)
    assert (found.min_eigenvalue, found.max_eigenvalue) == pytest.approx((eigenvalues[0], eigenvalues[-1]))
    assert found.condition == pytest.approx(np.linalg.cond(C))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("cast", ["double", "single", "single then double"])
def test_round_off_in_a_singular_matrix_is_valid(seed, cast):
    F = np.random.default_rng(seed).normal(size=(40, 5)).astype(float if cast == "double" else np.float32)
    K = F @ F.T
    found = diagnose(K.astype(float) if cast == "single then double" else K)
    assert (found.valid, found.definiteness, found.rank, found.condition) == (True, "singular", 5, np.inf)


@pytest.mark.parametrize(("n", "rank", "decimals"), [(6, 3, 2), (30, 5, 2), (30, 20, 4), (200, 10, 3), (200, 150, 6)])
def test_rounding_for_print_is_told_from_a_fault_a_few_steps_large(n, rank, decimals):
    for seed in range(5):
        C = correlation(n, rank, seed)
        found = diagnose(C.round(decimals))
        assert (found.valid, found.definiteness) == (False, "rounding")
        assert f"{decimals} decimals" in message(found, "rounding")
        null = np.linalg.eigh(C)[1][:, 0]
        faulty = C - 4 * np.sqrt(n) * 10.0**-decimals * np.outer(null, null)
        assert diagnose(faulty.round(decimals)).definiteness == "indefinite"


def test_rounding_to_significant_digits_is_recognised_in_a_covariance():
    deviations = np.logspace(-3, 3, 20)
    printed = np.vectorize(lambda x: float(f"{x:.5g}"))(correlation(20, 4) * np.outer(deviations, deviations))
    assert "5 digits" in message(diagnose(printed), "rounding")


def test_whole_numbers_are_not_excused_as_rounding():
    assert diagnose([[1, 1, 0], [1, 1, 1], [0, 1, 1]]).definiteness == "indefinite"
    assert not diagnose([[10**7, 10**7 + 1], [10**7 + 1, 10**7]])


@pytest.mark.parametrize("seed", range(20))
def test_the_verdict_follows_numpy_whatever_the_units_and_the_order(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, 12))
    noise = np.triu(rng.normal(scale=0.25, size=(n, n)), 1)
    A = correlation(n, seed=seed) + noise + noise.T
    n_negative = int((np.linalg.eigvalsh(A) < 0).sum())
    units, order = 10.0 ** rng.uniform(-40, 40, n), rng.permutation(n)
    plain, scaled = diagnose(A), diagnose((A * np.outer(units, units))[np.ix_(order, order)])
    assert plain.n_negative == scaled.n_negative == n_negative
    assert plain.valid == scaled.valid == (n_negative == 0)
    assert {order[k]: share for k, share in scaled.at_fault.items()} == pytest.approx(plain.at_fault)


def test_a_large_variance_hides_neither_a_fault_nor_the_least_eigenvalue():
    A = np.diag([1e12, 1e-6, 1e-6])
    A[1, 2] = A[2, 1] = 2e-6
    found = diagnose(A)
    assert {"indefinite", "out_of_range", "unlike_variances"} <= codes(found)
    assert "standardize=True" in found.next_step
    units = np.array([1e-9, 1.0, 1e9])
    valid = (0.5 + 0.5 * np.eye(3)) * np.outer(units, units)
    assert diagnose(valid).min_eigenvalue == pytest.approx(1e-18 * 2 / 3, rel=1e-9, abs=0)


def test_a_single_wrong_sign_is_found_by_label():
    A = 0.7 + 0.3 * np.eye(8)
    A[2, 5] = A[5, 2] = -0.7
    found = diagnose(pd.DataFrame(A, index=list("abcdefgh"), columns=list("abcdefgh")))
    assert set(itertools.islice(found.at_fault, 2)) == {"c", "f"}
    assert "('c', 'f')" in message(found, "culprits")


def test_every_sole_culprit_is_one_by_brute_force():
    from gramsmith._diagnose.spectrum import Precision, examine_definiteness

    checked = 0
    for seed in range(60):
        noise = np.triu(np.random.default_rng(seed).normal(scale=0.25, size=(6, 6)), 1)
        A = correlation(6, 8, seed) + noise + noise.T
        if np.linalg.eigvalsh(A)[0] < 0:
            minors = (np.delete(np.delete(A, i, 0), i, 1) for i in range(6))
            expected = tuple(i for i, minor in enumerate(minors) if np.linalg.eigvalsh(minor)[0] > 0)
            assert examine_definiteness(A, Precision(2.0**-52)).any_one_of == expected
            checked += bool(expected)
    assert checked > 10


def test_asymmetry_is_a_finding_and_round_off_is_only_noted():
    A = correlation(5)
    A[3, 1] += 1e-15
    assert diagnose(A).valid and codes(diagnose(A)) == {"nearly_symmetric"}
    A[3, 1] += 0.01
    found = diagnose(A)
    assert not found and found.asymmetry == pytest.approx(0.01)
    assert "(1, 3)" in message(found, "asymmetric") and "symmetrize='mean'" in found.next_step


@pytest.mark.parametrize(("keep", "rule"), [(np.triu, "upper"), (np.tril, "lower")])
def test_a_triangle_of_zeros_is_mirrored_and_not_averaged(keep, rule):
    C = correlation(5)
    found = diagnose(keep(C))
    assert f"symmetrize='{rule}'" in found.next_step
    assert found.min_eigenvalue == pytest.approx(np.linalg.eigvalsh(C)[0])
    assert diagnose(np.where(keep(C) == 0, NAN, C)).valid


def with_gaps(kind, n=30):
    i, j = np.indices((n, n))
    scattered = np.triu(np.random.default_rng(1).random((n, n)) < 0.3, 1)
    hidden = {
        "band": abs(i - j) > 3,
        "blocks": (i < 10) & (j >= 20),
        "mostly in rows 4 and 9": np.isin(i, (4, 9)) & (j > 10),
        "scattered": scattered,
    }[kind]
    return np.where(hidden | hidden.T, NAN, correlation(n))


@pytest.mark.parametrize("kind", ["band", "blocks", "mostly in rows 4 and 9", "scattered"])
def test_the_pattern_of_gaps_is_named(kind):
    A = with_gaps(kind)
    found = diagnose(A)
    assert kind in message(found, "unknown_entries")
    assert (found.valid, found.definiteness, found.min_eigenvalue) == (False, "unknown", None)
    assert found.n_unknown == np.isnan(A).sum() // 2


def test_known_entries_that_contradict_each_other_are_found_among_gaps():
    A = with_gaps("blocks")
    A[21, 22] = A[22, 21] = A[21, 23] = A[23, 21] = 0.9
    A[22, 23] = A[23, 22] = -0.9
    found = diagnose(A)
    assert found.definiteness == "indefinite"
    assert set(itertools.islice(found.at_fault, 3)) == {21, 22, 23}


def test_isolated_rows_separate_groups_and_an_unknown_diagonal():
    A = np.full((5, 5), NAN)
    A[:2, :2] = A[2:4, 2:4] = [[2, 1], [1, 2]]
    found = diagnose(A)
    assert codes(found) == {"unknown_entries", "unknown_diagonal", "isolated", "disconnected"}
    assert found.n_unknown == 9 and "row 4" in message(found, "isolated")


def test_duplicates_multiples_and_zero_variances():
    X = np.random.default_rng(0).normal(size=(7, 50))
    X[3], X[6], X[4], X[5] = X[0], X[0], -2 * X[1], 4.0
    found = diagnose(np.cov(X))
    assert (found.valid, found.duplicates, found.zero_variances, found.rank) == (True, [[0, 3, 6]], [5], 3)
    assert "rows 1 and 4" in message(found, "proportional")


def test_a_correlation_of_one_alone_is_no_duplicate():
    assert diagnose([[1, 1, 0], [1, 1, 1], [0, 1, 1]]).duplicates == []


def test_a_centred_kernel_with_an_object_at_the_mean_is_valid():
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(9, 3))
        X[0] = X[1:].mean(axis=0)
        K = X @ X.T
        assert diagnose(K - np.add.outer(*[K.mean(axis=0)] * 2) + K.mean()).valid


def test_distances_and_diagonals():
    distances = diagnose(squareform(pdist(np.random.default_rng(0).normal(size=(6, 2)))))
    assert codes(distances) == {"distances"} and "distances=" in distances.next_step
    assert "negative_diagonal" in codes(diagnose(np.diag([1.0, -0.5])))
    assert diagnose(2 * np.eye(2)) and codes(diagnose(2 * np.eye(2), unit_diagonal=True)) == {"not_unit_diagonal"}
    assert codes(diagnose([[1, 1 - 1e-11], [1 - 1e-11, 1]])) == {"ill_conditioned"}


def test_a_large_sparse_matrix_stays_sparse():
    n = 200_000
    A = sparse.diags_array([np.full(n - 1, 0.5), np.ones(n), np.full(n - 1, 0.5)], offsets=[-1, 0, 1]).tocsr()
    A[7, 8], A[20, 21], A[21, 20] = 0.25, 3, 3
    found = diagnose(A, absent="unknown")
    assert found.n_unknown == (n - 1) * (n - 2) // 2
    assert (found.definiteness, found.asymmetry) == ("indefinite", 0.25)
    assert "band" in message(found, "unknown_entries") and "(20, 21)" in message(found, "out_of_range")


def test_awkward_small_matrices_get_a_verdict_and_are_left_unchanged():
    rng = np.random.default_rng(0)
    cells = [0, 1, -1, 0.5, NAN, 1e-320, 1e-200, 1e200, 1.7e308, -1.7e308]
    for _ in range(400):
        n = int(rng.integers(1, 5))
        A = rng.choice(rng.choice(cells, 3), (n, n))
        A = np.where(np.tri(n, dtype=bool), A, A.T) if rng.random() < 0.7 else A
        kept = A.copy()
        found = diagnose(A)
        assert found.valid == all(finding.severity != "error" for finding in found.findings)
        assert not repr(found).splitlines()[0].endswith(": ")
        np.testing.assert_array_equal(A, kept)


@pytest.mark.parametrize(
    ("A", "cause"), [([[1, 2, 3]], "square"), ([], "empty"), ([[np.inf]], "infinite"), ([["a"]], "text")]
)
def test_what_is_no_matrix_is_refused(A, cause):
    with pytest.raises(InputError, match=cause):
        diagnose(A)


def test_published_invalid_matrices_are_not_put_down_to_rounding(data):
    for name in ("high02", "tec03", "bhwi01", "mmb13", "fing97", "tyda99r1", "beyu11", "usgs13"):
        A = np.loadtxt(data / "correlation" / f"{name}.csv", delimiter=",")
        assert diagnose(A).definiteness == "indefinite", name
