import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs

NAN = np.nan


def correlation(rng, n, rank=None):
    F = rng.standard_normal((n, rank or 2 * n))
    F /= np.linalg.norm(F, axis=1)[:, None]
    C = F @ F.T
    np.fill_diagonal(C, 1)
    return C


def with_gaps(rng, C, share):
    hidden = np.triu(rng.random(C.shape) < share, 1)
    return np.where(hidden | hidden.T, NAN, C)


def oracle(A, i, j, lower=None, upper=None, constraints=(), min_eigenvalue=0.0):
    n = len(A)
    X = cp.Variable((n, n), symmetric=True)
    held = np.triu(~np.isnan(A))
    held[i, j] = held[j, i] = False
    rules = [X >> min_eigenvalue * np.eye(n), X[held] == A[held]]
    rules += [cp.sum(cp.multiply(M, X)) == b for M, b in constraints]
    pairs = np.triu_indices(n, 1)
    rules += [X[pairs] >= lower] if lower is not None else []
    rules += [X[pairs] <= upper] if upper is not None else []
    return [cp.Problem(goal(X[i, j]), rules).solve(cp.CLARABEL) for goal in (cp.Minimize, cp.Maximize)]


@pytest.mark.parametrize(("a", "b"), [(0.9, 0.9), (0.3, -0.8), (0, 0), (1, 0.4), (-1, 1), (0.999999, 0.2)])
@pytest.mark.parametrize("own", [NAN, 5.0])
def test_three_by_three_is_the_closed_form(a, b, own):
    reach = np.sqrt((1 - a * a) * (1 - b * b))
    found = gs.entry_range([[1, a, own], [a, 1, b], [own, b, 1]], 0, 2)
    assert found == pytest.approx((a * b - reach, a * b + reach), abs=1e-11)
    assert [type(end) for end in found] == [float, float]


def test_the_ends_of_a_full_matrix_make_it_singular():
    C = correlation(np.random.default_rng(0), 300)
    for end in gs.entry_range(C, 7, 200):
        C[7, 200] = C[200, 7] = end
        assert abs(np.linalg.eigvalsh(C)[0]) < 1e-11


@pytest.mark.parametrize("seed", range(16))
def test_agrees_with_cvxpy(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(5, 12))
    C = correlation(rng, n)
    A, keywords = with_gaps(rng, C, rng.choice([0.1, 0.4, 0.7])), {}
    i, j = rng.choice(n, 2, replace=False)
    pairs = C[np.triu_indices(n, 1)]
    if seed & 1:
        keywords |= {"lower": pairs.min() - 0.05, "upper": pairs.max() + 0.05}
    if seed & 2:
        keywords["min_eigenvalue"] = np.linalg.eigvalsh(C)[0] / 2
    if seed & 4:
        M = rng.standard_normal((n, n)) * (rng.random((n, n)) < 0.1)
        M[i, j] = M[i, (j + 1) % n] = 1
        keywords["constraints"] = [(M, np.vdot(M, C))]
    assert gs.entry_range(A, i, j, **keywords) == pytest.approx(oracle(A, i, j, **keywords), abs=1e-6)


def test_a_cycle_follows_the_triangle_inequality_of_angles():
    angles = [0.9, 0.2, 0.1, 0.3]
    A = np.where(np.eye(5), 1, NAN)
    for k, angle in enumerate(angles):
        A[k, k + 1] = np.cos(angle)
    assert gs.entry_range(A, 0, 4) == pytest.approx((np.cos(1.5), np.cos(0.3)), abs=1e-7)


def test_large_matrices_reduce_to_the_objects_that_matter():
    steps = []
    n = 400
    C = correlation(np.random.default_rng(1), n)
    band = np.where(np.abs(np.subtract.outer(np.arange(n), np.arange(n))) <= 2, C, NAN)
    found = gs.entry_range(band, 100, 103, progress=lambda *step: steps.append(step))
    assert found == pytest.approx(gs.entry_range(C[100:104, 100:104], 0, 3), abs=1e-12)
    assert not steps

    gaps = C.copy()
    gaps[[0, 1, 2, 3], [1, 0, 3, 2]] = NAN
    shift = C[:4, 4:] @ np.linalg.solve(C[4:, 4:], C[4:, :4])
    assert gs.entry_range(gaps, 0, 1) == pytest.approx(shift[0, 1] + oracle(gaps[:4, :4] - shift, 0, 1), abs=1e-6)


@pytest.mark.parametrize("share", [0, 0.02, 0.4])
def test_a_low_rank_kernel_determines_its_gaps(share):
    rng = np.random.default_rng(2)
    C = correlation(rng, 30, rank=3)
    assert gs.entry_range(with_gaps(rng, C, share), 3, 8) == pytest.approx((C[3, 8], C[3, 8]), abs=1e-7)


def test_a_duplicated_object_changes_nothing():
    rng = np.random.default_rng(3)
    A = with_gaps(rng, correlation(rng, 7), 0.4)
    for copied in range(7):
        twice = np.ix_([*range(7), copied], [*range(7), copied])
        doubled = A[twice]
        if copied in (0, 1):
            doubled[7, 1 - copied] = doubled[1 - copied, 7] = NAN
        assert gs.entry_range(doubled, 0, 1) == pytest.approx(gs.entry_range(A, 0, 1), abs=1e-6)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(share, unit):
    rng = np.random.default_rng(4)
    A, s = with_gaps(rng, correlation(rng, 8), share), unit * 10 ** rng.uniform(-4, 4, 8)
    found = np.array(gs.entry_range(A * np.outer(s, s), 2, 5)) / s[2] / s[5]
    assert found == pytest.approx(gs.entry_range(A, 2, 5), abs=1e-7)


def test_a_diagonal_entry_has_a_least_value():
    rng = np.random.default_rng(5)
    C = correlation(rng, 7)
    assert gs.entry_range(C, 2, 2) == pytest.approx((1 - 1 / np.linalg.inv(C)[2, 2], np.inf))
    assert gs.entry_range(C, 2, 2, unit_diagonal=True) == (1, 1)
    assert gs.entry_range([[3.0]], 0, 0, min_eigenvalue=2) == (2, np.inf)
    A, caps = with_gaps(rng, C, 0.3), np.where(np.eye(7), 4, NAN)
    X = cp.Variable((7, 7), symmetric=True)
    held = ~np.isnan(A)
    held[2, 2] = False
    least = cp.Problem(cp.Minimize(X[2, 2]), [X >> 0, X[held] == A[held]]).solve(cp.CLARABEL)
    assert gs.entry_range(A, 2, 2, upper=caps) == pytest.approx((least, 4), abs=1e-6)
    assert gs.entry_range(A, 2, 2, upper=caps, constraints=[(np.eye(7), 9)]) == pytest.approx((3, 3), abs=1e-6)


def test_an_entry_that_nothing_restricts_has_the_whole_range():
    assert gs.entry_range(sparse.diags_array([4.0, 9.0, 1.0]), 0, 1) == (-6, 6)
    assert gs.entry_range(np.full((3, 3), NAN), 0, 1, unit_diagonal=True, lower=0) == (0, 1)
    assert gs.entry_range(np.diag([0.0, 1, 1]), 0, 1) == (0, 0)


def test_fixed_chooses_what_is_held():
    C = correlation(np.random.default_rng(6), 6)
    fixed = np.zeros((6, 6), bool)
    fixed[:3, :3] = True
    before = C.copy(), fixed.copy()
    assert gs.entry_range(C, 0, 1, fixed=fixed) == pytest.approx(gs.entry_range(C[:3, :3], 0, 1))
    np.testing.assert_equal((C, fixed), before)


def test_labels_and_positions():
    C = correlation(np.random.default_rng(7), 4)
    named, numbered = (pd.DataFrame(C, labels, labels) for labels in (list("abcd"), [3, 2, 1, 7]))
    expected = gs.entry_range(C, 0, 3)
    assert gs.entry_range(named, "a", "d") == gs.entry_range(named, 0, -1) == gs.entry_range(numbered, 3, 7) == expected
    for A, key, cause in [
        (named, "e", "not among the matrix's labels"), (numbered, 0, "not among"), (C, 4, "from 0 to 3"),
        (C, "a", "position"), (C, 1.0, "position"), (C, True, "position"), (named, ["a"], "not among"),
    ]:  # fmt: skip
        with pytest.raises(gs.InputError, match=cause):
            gs.entry_range(A, key, 1)


@pytest.mark.parametrize(
    ("n", "entries"),
    [
        (5, {(2, 3): 0.9, (3, 4): 0.9, (2, 4): -0.9}),
        (60, {(1, 2): 0.9, (2, 3): 0.9, (1, 3): -0.9}),
        (60, {(2, 3): 0.9, (3, 4): 0.9, (4, 5): 0.9, (2, 5): -0.9, (2, 4): NAN, (3, 5): NAN}),
        (5, {(2, 3): 1.0, (0, 2): 0.5, (0, 3): 0.4}),
    ],
)
def test_an_impossible_matrix_is_named_and_proven(n, entries):
    A = np.eye(n)
    for (i, j), value in entries.items():
        A[i, j] = A[j, i] = value
    with pytest.raises(gs.InfeasibleError, match="repair the matrix first") as caught:
        gs.entry_range(A, 0, 1)
    assert {k for entry in caught.value.conflicts for k in entry} <= {k for entry in entries for k in entry}
    assert gs.verify(A, None, caught.value.certificate, fixed=~np.isnan(A))


def test_bounds_and_singular_blocks_can_empty_the_range():
    with pytest.raises(gs.InfeasibleError, match=r"\(0, 2\) is at most 0.5"):
        gs.entry_range([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]], 0, 2, upper=[[NAN, NAN, 0.5], [NAN] * 3, [NAN] * 3])
    with pytest.raises(gs.InfeasibleError):
        gs.entry_range([[1, 1, 0.5], [1, 1, 0.3], [0.5, 0.3, 1]], 2, 2)


def test_doubts_are_voiced():
    rng = np.random.default_rng(8)
    with pytest.warns(gs.ConvergenceWarning, match="max_iter"):
        gs.entry_range(with_gaps(rng, correlation(rng, 10), 0.4), 0, 1, max_iter=2)
    x = np.linspace(0, 1, 30)
    x[0] = -1
    with pytest.warns(gs.DataWarning, match="nearly singular"):
        gs.entry_range(np.exp(-(np.subtract.outer(x, x) ** 2)), 0, 15)
    with pytest.raises(gs.InputError, match=r"Diagonal entry \(1, 1\) is free"):
        gs.entry_range([[1, 0], [0, NAN]], 0, 1)
