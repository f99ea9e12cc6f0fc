"""Stacks. The oracles are the verifier and the solver of a single matrix, which share no code with the fast path."""

import subprocess
import sys
from dataclasses import replace

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import gramsmith as gs
from gramsmith._repair.stacks import batches, run

HIGHAM = [[1.0, 1, 0], [1, 1, 1], [0, 1, 1]]


def unit(stack):
    np.einsum("mii->mi", stack)[...] = 1
    return stack


def uniform(m, n, seed=0):
    upper = np.triu(np.random.default_rng(seed).uniform(-1, 1, (m, n, n)), 1)
    return unit(upper + upper.transpose(0, 2, 1))


def samples(m, n, periods):
    return np.array([np.corrcoef(data) for data in np.random.default_rng(1).normal(size=(m, n, periods))])


def mixed(n):
    """Far from valid, nearly valid, singular, valid, with repeated eigenvalues, and with zero rows in the dual."""
    far, singular = uniform(3, n), samples(2, n, 3)
    return np.concatenate([
        far, unit(3 * far[:1]), singular, singular.round(2), samples(1, n, 9 * n), unit(np.full((1, n, n), -0.6)),
        unit(np.sign(far) * (abs(far) > 0.7))[:2], [np.eye(n) + 0.9 * (np.eye(n, k=1) + np.eye(n, k=-1))],
    ])  # fmt: skip


@pytest.fixture
def alone(monkeypatch):
    """The matrices that went to the general solver."""
    seen, repair = [], run.repair
    monkeypatch.setattr(run, "repair", lambda A, *rest, **more: seen.append(A) or repair(A, *rest, **more))
    return seen


def confirm(A, rs, unit_diagonal=True, **keywords):
    """Each member is what a call of its own gives, with a proof that the single verifier accepts."""
    solve = gs.nearest_correlation if unit_diagonal else gs.nearest_psd
    assert len(rs) == len(A) and (rs.status == "optimal").all()
    assert gs.verify(A, rs, rs.certificate, unit_diagonal=unit_diagonal, **keywords)
    for a, r in zip(A, rs, strict=True):
        found = gs.verify(a, r.matrix, r.certificate, unit_diagonal=unit_diagonal, **keywords)
        own, size = solve(a, **keywords), np.nanmax(np.abs(a))
        assert found, found.reasons
        assert (r.distance, r.lower_bound) == pytest.approx(
            (found.distance, found.lower_bound), rel=1e-9, abs=1e-7 * size
        )
        assert r.matrix == pytest.approx(own.matrix, abs=2e-5 * size)
        assert np.array_equal(r.matrix, a) == np.array_equal(own.matrix, a)
        if "min_eigenvalue" not in keywords and not own.singular:
            multivariate_normal(cov=r.matrix)


@pytest.mark.parametrize("n", [2, 7, 18])
@pytest.mark.parametrize("keywords", [{}, {"min_eigenvalue": 0}, {"min_eigenvalue": 0.05}, {"unit_diagonal": False}])
def test_the_fast_path_finishes_what_single_calls_do(n, keywords, alone):
    A, options = mixed(n), {name: value for name, value in keywords.items() if name != "unit_diagonal"}
    before = A.copy()
    rs = (gs.nearest_psd if "unit_diagonal" in keywords else gs.nearest_correlation)(A, **options)
    assert not alone and np.array_equal(A, before)
    confirm(A, rs, **keywords)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_covariances_and_row_weights_are_on_the_fast_path(scale, alone):
    deviations = np.random.default_rng(0).uniform(0.1, 3, (9, 5))
    A = scale * uniform(9, 5) * deviations[:, :, None] * deviations[:, None]
    for keywords in {"keep_diagonal": True, "standardize": True}, {"weights": np.linspace(1, 2, 5)}:
        rs = gs.nearest_psd(A, **keywords)
        assert not alone
        confirm(A, rs, False, **keywords)


def test_the_known_answer():
    rs = gs.nearest_correlation([HIGHAM] * 8)
    assert rs.matrix[:, 0, 1:] == pytest.approx(np.tile([0.760690, 0.157298], (8, 1)), abs=2e-6)


def test_a_member_does_not_depend_on_the_others_or_on_the_cores(monkeypatch):
    A = np.concatenate([mixed(7), uniform(30, 7)])
    whole, order = gs.nearest_correlation(A), np.random.default_rng(0).permutation(len(A))[:35]
    monkeypatch.setattr(batches, "_BATCH_ENTRIES", 500)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    calls = []
    part = gs.nearest_correlation(np.asfortranarray(A[order]), progress=lambda *call: calls.append(call[1:3]))
    assert np.array_equal(part.matrix, whole.matrix[order])
    assert calls == [(16, 35), (32, 35), (35, 35)]


def test_valid_members_come_back_unchanged():
    A = samples(9, 6, 40)
    A = unit(A + A.transpose(0, 2, 1)) / 2 + np.eye(6) / 2
    A[4] = uniform(1, 6)
    rs = gs.nearest_correlation(A)
    assert (rs.matrix == A).all(axis=(1, 2)).tolist() == (rs.distance == 0).tolist() == [k != 4 for k in range(9)]
    assert not np.shares_memory(rs.matrix, A)


def test_odd_members_go_to_the_general_solver(alone):
    A = uniform(9, 4)
    A[1, 0, 2] = A[1, 2, 0] = A[2, 0, 3] = np.nan
    A[5] *= 1e40
    A[6] = 0
    rs = gs.nearest_psd(A)
    assert len(alone) == 4 and gs.verify(A, rs, rs.certificate)
    for k in 1, 2, 5, 6:
        assert np.array_equal(rs.matrix[k], gs.nearest_psd(A[k]).matrix)


@pytest.mark.parametrize(
    "keywords",
    [{"lower": -0.2}, {"decimals": 3}, {"solver": "admm"}, {"constraints": [(np.ones((4, 4)), 5.0)]},
     {"fixed": np.eye(4, k=1)}, {"weights": 1 + np.eye(4)[::-1]}],
)  # fmt: skip
def test_other_keywords_reach_each_member_and_are_stored(keywords, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "FEWEST_FOR_BATCHES", 1)
    A = uniform(3, 4)
    A[0, 0, 1] = A[0, 1, 0] = 1  # if fixed, it forces a singular matrix
    gs.nearest_correlation(A, **keywords).save(tmp_path / "rs.npz")
    confirm(A, gs.load(tmp_path / "rs.npz"), **keywords)


def test_each_member_may_have_its_own_weights():
    A, W = uniform(3, 4), 1.5 + uniform(3, 4, seed=1)
    rs = gs.nearest_correlation(A, weights=W)
    assert np.array_equal(rs.matrix, [gs.nearest_correlation(a, weights=w).matrix for a, w in zip(A, W, strict=True)])
    assert gs.verify(A, rs, rs.certificate, unit_diagonal=True, weights=W)
    with pytest.raises(gs.InputError, match="one for each"):
        gs.nearest_correlation(A, weights=W[:2])


@pytest.mark.parametrize("rule", ["mean", "upper", "lower", "max"])
def test_the_rules_of_symmetry_are_those_of_one_matrix(rule, alone):
    A = unit(np.random.default_rng(0).uniform(-1, 1, (8, 4, 4)))
    rs = gs.nearest_correlation(A, symmetrize=rule)
    assert not alone
    confirm(A, rs, symmetrize=rule)


def test_single_precision_may_be_asymmetric_by_its_round_off():
    A = uniform(8, 4).astype(np.float32)
    A[:, 0, 1] += 1e-6
    A[3, 2, 3] = A[3, 3, 2] = np.nan
    rs = gs.nearest_correlation(A)
    assert gs.verify(A, rs, rs.certificate, unit_diagonal=True)
    with pytest.raises(gs.InputError, match=r"^Member 0: A is asymmetric"):
        gs.nearest_correlation(A.astype(float))


@pytest.mark.parametrize("m", [7, 20])
@pytest.mark.parametrize("value", [np.inf, 0.5])
def test_a_bad_member_is_named_in_the_words_of_a_single_call(m, value):
    A = uniform(m, 4)
    A[6, 1, 2] = value
    with pytest.raises(gs.InputError) as single:
        gs.nearest_correlation(A[6])
    with pytest.raises(gs.InputError) as stacked:
        gs.nearest_correlation(A)
    assert str(stacked.value) == f"Member 6: {single.value}"


def test_an_infeasible_member_is_named_and_keeps_its_proof():
    A, fixed = np.array([np.eye(3), HIGHAM]), np.ones((3, 3))
    with pytest.raises(gs.InfeasibleError, match=r"^Member 1: ") as found:
        gs.nearest_correlation(A, fixed=fixed)
    assert gs.verify(A, None, found.value.certificate, unit_diagonal=True, fixed=fixed)


@pytest.mark.parametrize(
    ("A", "keywords", "message"),
    [(np.ones((3, 3, 9)), {}, "moveaxis"), (np.ones((0, 3, 3)), {}, "empty"), (uniform(8, 3) * 1j, {}, "complex"),
     ([np.eye(2), np.eye(3)], {}, "^Member 1: A has shape"), (uniform(8, 3), {"tol": -1}, "^tol"),
     (uniform(8, 3), {"weights": [1, 2]}, "^weights has 2"), (uniform(8, 3), {"symmetrize": "x"}, "^symmetrize")],
)  # fmt: skip
def test_refusals(A, keywords, message):
    with pytest.raises(gs.InputError, match=message):
        gs.nearest_correlation(A, **keywords)


def test_a_kind_of_warning_is_given_once():
    with pytest.warns(gs.ConvergenceWarning, match=r"^Member 0: .* members 1, 2, 3, 4, 5 and 3 more") as caught:
        rs = gs.nearest_correlation(uniform(9, 8), max_iter=1)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert rs.status.tolist() == ["max_iter"] * 9 and "9 max_iter" in repr(rs)
    A = uniform(9, 4)
    A[5] *= 2
    with pytest.warns(gs.DataWarning, match=r"^Member 5: Diagonal entry"):
        gs.nearest_correlation(A)


def test_the_verifier_of_a_stack_agrees_with_that_of_a_matrix():
    A = uniform(12, 6)
    rs = gs.nearest_correlation(A)
    X, dual = rs.matrix.copy(), rs.certificate.dual.copy()
    X[0], X[1], X[2, 0, 0], X[3, 0, 1], X[4, 2, 2] = A[0], np.eye(6), 1 + 1e-15, X[3, 0, 1] + 1e-16, np.nan
    X[5] = unit((X[5] * (1 + 1e-8))[None])  # indefinite by a hair
    dual[6], dual[7], dual[8, 0, 1] = 0, dual[7] - 1e-9 * np.eye(6), dual[8, 0, 1] + 1e-9
    proof = replace(rs.certificate, dual=dual)
    found = gs.verify(A, X, proof, unit_diagonal=True)
    single = [gs.verify(A[k], X[k], replace(rs[k].certificate, dual=dual[k]), unit_diagonal=True) for k in range(12)]
    for name in "valid", "optimal", "distance", "lower_bound":
        assert getattr(found, name).tolist() == pytest.approx([getattr(v, name) for v in single], nan_ok=True)
    assert not found and found.optimal.tolist() == [False] * 9 + [True] * 3
    assert found.reasons[0] == f"Member 0: {single[0].reasons[0]}" and "members 1, 6, 7, 8" in found.reasons[-1]
    assert gs.verify(A, list(rs), [r.certificate for r in rs], unit_diagonal=True)
    assert gs.verify(A, rs, None, unit_diagonal=True).valid.all()
    assert not gs.verify(A, rs, rs.certificate, unit_diagonal=True, min_eigenvalue=0.01).valid.any()
    for answer, certificate in (X[:3], proof), (X[0], proof), (X, rs[0].certificate):
        with pytest.raises(gs.InputError):
            gs.verify(A, answer, certificate)


def test_labelled_members_are_aligned():
    names, A = list("abcd"), uniform(8, 4)
    frames = [pd.DataFrame(a, names, names) for a in A]
    frames[3] = frames[3].iloc[::-1, [1, 0, 3, 2]]
    rs = gs.nearest_correlation(frames, weights=pd.Series([4.0, 3, 2, 1], names[::-1]))
    assert np.array_equal(rs.matrix, gs.nearest_correlation(A, weights=[1, 2, 3, 4]).matrix)
    assert list(rs[3].matrix) == names


def test_rolling_windows_of_pandas_come_back_as_they_came(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 4)), pd.date_range("2020-01-01", periods=40, name="day"), list("dcba"))
    windows = data.mask(rng.random(data.shape) < 0.2).rolling(9, min_periods=3).corr().loc["2020-01-15":]
    gs.nearest_correlation(windows).save(tmp_path / "rs.npz")
    rs = gs.load(tmp_path / "rs.npz")
    pd.testing.assert_index_equal(rs.matrix.index, windows.index)
    own = gs.nearest_correlation(windows.loc[data.index[16]]).matrix
    pd.testing.assert_frame_equal(rs.matrix.loc[data.index[16]], own, atol=1e-5)
    assert gs.verify(windows, rs.matrix, rs.certificate, unit_diagonal=True) and "2020-0" in repr(rs)
    with pytest.raises(gs.InputError, match="same 4 rows"):
        gs.nearest_correlation(windows.drop(windows.index[5]))


def test_the_summary_and_the_reports(tmp_path):
    rs = gs.nearest_correlation(uniform(9, 4))
    assert "9 matrices of size 4 by 4" in repr(rs) and f"Member {rs.distance.argmax()}" in repr(rs)
    rs.report(tmp_path / "r.html")
    assert "Members that moved most" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert rs[-1].distance == rs.distance[8] and len(rs[rs.distance.argmax()].changes())
    with pytest.raises(IndexError):
        rs[9]


def test_a_few_matrices_never_wait_for_the_compiler():
    script = "import sys, numpy, gramsmith; gramsmith.nearest_psd(numpy.ones((7, 3, 3))); exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
