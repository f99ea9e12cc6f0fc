"""The conventions of `nearest_psd` and `nearest_correlation`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from benchmarks import workloads
from tests.repair.problems import assert_meets_constraints, correlation, indefinite, oracle

A = np.array([[1, 0.9, 0.7], [0.9, 1, -0.6], [0.7, -0.6, 1]])
NAMES = ["x", "y", "z"]


def frame(M):
    return pd.DataFrame(M, index=NAMES, columns=NAMES)


def having(i, j, value, M=A):
    M = np.array(M, dtype=float)
    M[i, j] = M[j, i] = value
    return M


def test_without_constraints_negative_eigenvalues_are_clipped():
    B = indefinite(np.random.default_rng(0), 200)
    values, vectors = np.linalg.eigh(B)
    for floor in 0, 0.3:
        r = gs.nearest_psd(B, min_eigenvalue=floor)
        np.testing.assert_allclose(r.matrix, vectors * np.maximum(values, floor) @ vectors.T, atol=1e-12)
        assert r.singular == (floor == 0)


@pytest.mark.parametrize("keywords", [{}, {"lower": -1}, {"min_eigenvalue": 0.01}, {"weights": np.arange(1, 7)}])
def test_valid_input_comes_back_unchanged(keywords):
    C = correlation(np.random.default_rng(1), 6)
    r = gs.nearest_correlation(C, **keywords)
    assert np.array_equal(r.matrix, C) and r.matrix is not C
    assert (r.status, r.distance, r.n_iter, len(r.changes())) == ("optimal", 0, 0, 0)


def test_a_repair_is_idempotent():
    X = gs.nearest_correlation(A).matrix
    assert np.array_equal(gs.nearest_correlation(X).matrix, X)


@pytest.mark.parametrize("B", [np.ones((4, 4)), np.zeros((3, 3)), -np.eye(3), [[-2.0]], np.diag([1.0, 0])])
def test_cholesky_accepts_the_default_and_the_closed_cone_needs_no_margin(B):
    r, closed = gs.nearest_psd(B), gs.nearest_psd(B, min_eigenvalue=0)
    np.linalg.cholesky(r.matrix)
    assert r.status == closed.status == "optimal" and closed.singular and not r.singular
    assert np.array_equal(closed.matrix, np.maximum(B, 0))
    np.testing.assert_allclose(r.matrix, closed.matrix, atol=3e-10)  # the margin that SciPy asks for


def test_every_way_to_say_unknown_agrees():
    gaps = having(0, 2, np.nan)
    one_sided = A.copy()
    one_sided[0, 2] = one_sided[2, 0] = one_sided[1, 0] = np.nan
    expected = having(0, 2, 0.9 * -0.6)
    for r in (
        gs.nearest_psd(gaps),
        gs.nearest_psd(one_sided),
        gs.nearest_psd(np.ma.masked_array(A, np.isnan(gaps))),
        gs.nearest_psd(A, weights=having(0, 2, 0, np.ones((3, 3)))),
        gs.nearest_psd(sparse.csr_array(having(0, 2, 0)), absent="unknown"),
        gs.nearest_psd(frame(gaps).astype("Float64")),
    ):
        np.testing.assert_allclose(r.matrix, expected, atol=1e-6)


def test_weights_masks_and_columns_are_aligned_by_label():
    W, fixed = having(0, 1, 5, np.ones((3, 3))), having(1, 2, 1, np.zeros((3, 3))) == 1
    expected = gs.nearest_correlation(A, weights=W, fixed=fixed).matrix
    r = gs.nearest_correlation(
        frame(A)[["z", "x", "y"]], weights=frame(W).iloc[::-1, ::-1], fixed=frame(fixed).iloc[[1, 2, 0]]
    )
    pd.testing.assert_frame_equal(r.matrix, frame(expected))
    by_label = gs.nearest_correlation(frame(A), weights=pd.Series({"z": 1, "x": 3, "y": 2})).matrix
    assert np.array_equal(by_label, gs.nearest_correlation(A, weights=[3, 2, 1]).matrix)


@pytest.mark.parametrize(("rule", "value"), [("mean", 0.3), ("upper", 0.2), ("lower", 0.4), ("max", 0.4)])
def test_symmetrize(rule, value):
    assert gs.nearest_psd([[1, 0.2], [0.4, 1]], symmetrize=rule).matrix[0, 1] == pytest.approx(value)


def test_standardize_is_the_correlation_problem_in_other_units():
    units = np.outer(*[[1e-6, 1, 1e6]] * 2)
    r = gs.nearest_psd(A * units, standardize=True, keep_diagonal=True)
    np.testing.assert_allclose(r.matrix / units, gs.nearest_correlation(A).matrix, atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "admm"])
def test_unlike_variances_keep_their_constraints(solver):
    rng = np.random.default_rng(2)
    B, fixed = indefinite(rng, 20), np.zeros((20, 20), bool)
    B[:4, :4], fixed[:4, :4] = correlation(rng, 4), True
    B *= np.outer(*[10 ** rng.uniform(-2, 2, 20)] * 2)
    keywords = {"fixed": fixed, "keep_diagonal": True}
    r = gs.nearest_psd(B, solver=solver, **keywords)
    assert r.status == "optimal"
    assert_meets_constraints(r.matrix, B, keywords)


def test_an_unknown_diagonal_entry_rises_to_its_upper_bound():
    upper = np.full((3, 3), np.nan)
    upper[2, 2] = 20
    for solver in "auto", "admm":
        r = gs.nearest_psd(having(2, 2, np.nan), upper=upper, solver=solver)
        np.testing.assert_allclose(r.matrix, having(2, 2, 20), atol=1e-5)


def test_a_fixed_block_may_have_ones_only_to_round_off():
    r = gs.nearest_correlation(having(0, 0, 1 + 2e-16), fixed=having(0, 1, 1, np.eye(3)))
    assert r.matrix[0, 0] == 1 and r.matrix[0, 1] == 0.9


def test_many_equalities_in_any_order_of_entries():
    rng = np.random.default_rng(3)
    inside, matrices = correlation(rng, 8), rng.normal(size=(6, 8, 8))
    keywords = {"constraints": [(M, (M * inside).sum()) for M in [*matrices, matrices[0]]], "keep_diagonal": True}
    B = indefinite(rng, 8)
    assert gs.nearest_psd(B, solver="admm", **keywords).distance == pytest.approx(oracle(B, keywords)[0], rel=1e-6)


def test_inputs_are_left_alone_and_nothing_is_printed(capsys):
    arguments = {"weights": np.ones((3, 3)) + np.eye(3), "lower": np.full((3, 3), -0.5), "fixed": np.eye(3) == 1}
    B = having(0, 1, np.nan)
    for array in B, *arguments.values():
        array.flags.writeable = False
    assert gs.nearest_psd(B, progress=True, **arguments).status == "optimal"
    assert capsys.readouterr() == ("", "")


def test_progress_goes_to_a_function():
    calls = []
    r = gs.nearest_correlation(workloads.noisy_correlation(60), progress=lambda *call: calls.append(call))
    assert [done for _, done, _, _ in calls] == list(range(1, r.n_iter + 1))


def test_changes_are_labelled_and_largest_first():
    B = np.full((4, 4), np.nan)
    B[:3, :3], B[3, 3], B[2, 3] = A, 1, 0.1
    r = gs.nearest_correlation(pd.DataFrame(B, index=list("wxyz"), columns=list("wxyz")))
    changes = r.changes()
    assert list(changes.columns) == ["row", "column", "before", "after", "change"]
    assert changes.change.dropna().abs().is_monotonic_decreasing and changes.before.tail(2).isna().all()
    assert all(r.matrix.loc[row.row, row.column] == row.after for row in changes.itertuples())
    pd.testing.assert_frame_equal(r.changes(top=2), changes.head(2))
    assert "optimal" in repr(r)


@pytest.mark.parametrize(
    ("B", "keywords", "cause"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([1, 2], {}, "square"),
        (np.zeros((0, 0)), {}, "empty"),
        ([[1, 2], [3]], {}, "different lengths"),
        (frame(having(0, 1, np.inf)), {}, r"infinite at \('x', 'y'\)"),
        ([[1, 0.2], [0.4, 1]], {}, r"asymmetric: entry \(0, 1\) is 0.2 .* symmetrize"),
        ([[1e12, 0, 0], [0, 1e-3, 2e-4], [0, 3e-4, 1e-3]], {}, r"asymmetric: entry \(1, 2\)"),
        (A + 0j, {}, "complex"),
        ([[1, "a"], ["a", 1]], {}, "text"),
        (frame(A).rename(columns={"z": "w"}), {}, "lack 'z' and add 'w'"),
        (frame(A).rename(index={"z": "x"}), {}, "repeat 'x'"),
        (having(1, 1, np.nan), {}, r"Diagonal entry \(1, 1\)"),
        (A, {"weights": -np.ones((3, 3))}, "negative"),
        (A, {"weights": [1, -1, 1]}, "negative"),
        (A, {"weights": np.ones((2, 2))}, "shape"),
        (A, {"weights": np.tri(3)}, "weights is asymmetric"),
        (frame(A), {"weights": frame(A).rename(index=str.upper, columns=str.upper).abs()}, "labels of weights"),
        (A, {"fixed": A}, "mask"),
        (A, {"fixed": np.eye(4)}, "shape"),
        (having(0, 1, np.nan), {"fixed": np.ones((3, 3))}, "fixed, but it is unknown"),
        (A, {"lower": 0.5, "upper": 0.4}, "No number lies between"),
        (A, {"lower": np.nan}, "NaN"),
        (A, {"upper": -np.inf}, "-inf"),
        (A, {"constraints": (np.eye(3), 3)}, r"\[\(M, b\)\]"),
        (A, {"constraints": [(np.eye(3), np.nan)]}, "constraint 0"),
        (A, {"constraints": [(np.eye(3) * np.nan, 1)]}, "constraint 0"),
        (-A, {"standardize": True}, "positive diagonal"),
        (A, {"min_eigenvalue": -1}, "min_eigenvalue"),
        (A, {"decimals": 1.5}, "decimals"),
        (A, {"tol": 0}, "tol"),
        (A, {"max_iter": 0}, "max_iter"),
        (A, {"symmetrize": True}, "symmetrize"),
        (A, {"solver": "scs"}, "solver"),
        (A, {"solver": "newton", "lower": 0}, "cannot take bounds"),
        (np.broadcast_to(0.0, (10**6, 10**6)), {}, "memory"),
        (sparse.eye_array(10**6), {}, "memory"),
    ],
)
def test_bad_input_names_its_cause(B, keywords, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.nearest_psd(B, **keywords)


def test_unknown_variances_rise_even_if_all_else_is_zero():
    r = gs.nearest_psd([[np.nan, 0], [0, np.nan]], upper=[[4, np.nan], [np.nan, 4]])
    np.testing.assert_allclose(r.matrix, 4 * np.eye(2), atol=1e-6)


@pytest.mark.parametrize(("n", "bound"), [(6, 1e20), (160, 1e300)])
def test_a_huge_bound_is_as_good_as_none(n, bound):
    B = workloads.hide(indefinite(np.random.default_rng(4), n), 0.8)
    r = gs.nearest_correlation(B, lower=-bound, upper=bound, solver="admm")
    assert r.status == "optimal" and r.distance == pytest.approx(gs.nearest_correlation(B).distance, rel=1e-5)


def test_a_large_fixed_singular_block_with_gaps_elsewhere():
    rng = np.random.default_rng(5)
    C, fixed = correlation(rng, 160, 60), np.zeros((160, 160), bool)
    fixed[:100, :100] = True
    r = gs.nearest_correlation(np.where(fixed, C, workloads.hide(C + indefinite(rng, 160) / 5, 0.7)), fixed=fixed)
    assert r.status == "optimal" and r.singular and r.n_iter < 300


def test_a_scale_beyond_float64s_reach_is_refused():
    for B, weights in (A * 1e200, None), (A, np.full((3, 3), 1e-160)):
        with pytest.raises(gs.InputError, match="Rescale"):
            gs.nearest_psd(B, weights=weights)
