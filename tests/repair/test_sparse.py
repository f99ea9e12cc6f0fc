"""`nearest_sparse`, against the dense solver with the zeros fixed."""

import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import gramsmith as gs
from gramsmith._cli import main
from gramsmith._numerics import banded


def band(n, width, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    upper = np.tril(np.triu(rng.uniform(-0.9, 0.9, (n, n)) * (rng.random((n, n)) < density), 1), width)
    return upper + upper.T + np.eye(n)


def shuffled(A):
    order = np.random.default_rng(0).permutation(len(A))
    return A[np.ix_(order, order)]


def twins(n):
    """Variants that are copies of their neighbours, cut to a window: the dual then needs many columns."""
    genotypes = np.repeat(np.random.default_rng(0).normal(size=(n // 5, 12)), 5, axis=0)
    upper = np.tril(np.triu(np.corrcoef(genotypes), 1), 12)
    return upper + upper.T + np.eye(n)


MATRICES = {
    "tridiagonal": band(100, 1),
    "shuffled, with holes": shuffled(band(110, 6, 0.6)),
    "dense": band(20, 20),
    "components": shuffled(sparse.block_diag([band(n, 3, seed=n) for n in (1, 3, 5, 8, 70)] + [[[0]]]).toarray()),
    "twins": twins(60),
    "covariances": band(80, 4) * np.outer(*[np.random.default_rng(0).permutation(np.geomspace(1e-7, 1e-5, 80))] * 2),
}


@pytest.mark.filterwarnings("ignore:The variances run from")
@pytest.mark.parametrize("name", MATRICES)
def test_it_agrees_with_the_dense_solver(name):
    A = MATRICES[name]
    r, exact = gs.nearest_sparse(sparse.csr_array(A)), gs.nearest_psd(A, fixed=A == 0, keep_diagonal=True, tol=1e-5)
    X, slack = r.matrix.toarray(), 1e-4 * np.linalg.norm(A)
    assert r.status == "optimal" and r.distance == pytest.approx(np.linalg.norm(X - A))
    assert r.lower_bound <= exact.distance and exact.lower_bound <= r.distance <= exact.distance + slack
    assert np.array_equal(X, X.T) and np.array_equal(X.diagonal(), A.diagonal()) and not X[A == 0].any()
    stats.multivariate_normal(cov=X[np.ix_(*[X.diagonal() > 0] * 2)])
    assert gs.verify(A, r.matrix, r.certificate)


def test_the_strips_multiply_and_solve_as_dense_matrices_do():
    rng, t, A = np.random.default_rng(0), 4, np.pad(band(12, 4, 0.7), (0, 4))
    mask, V = (A != 0) & (A != 1), np.pad(rng.normal(size=(12, 3)), ((0, 4), (0, 0)))
    strips, masks = (np.array([M[k : k + 2 * t, k : k + t] for k in (0, 4, 8)]) for M in (A, mask))
    product, squares = banded.masked_update(strips, masks, V)
    np.testing.assert_allclose(product, (A + mask * (V @ V.T)) @ V, atol=1e-12)
    assert squares == pytest.approx(np.sum((mask * (V @ V.T)) ** 2))
    np.testing.assert_allclose((A + 5 * np.eye(16)) @ banded.StripSolver(strips, np.full(16, 5.0))(V), V, atol=1e-12)


def test_a_tight_tolerance_is_reached_in_double_precision():
    r = gs.nearest_sparse([[1, 1, 0], [1, 1, 1], [0, 1, 1]], tol=1e-8)
    assert r.status == "optimal" and r.distance == pytest.approx(2 - np.sqrt(2), abs=3e-8)


def test_definite_components_stay_and_singular_ones_barely_move():
    valid, singular = np.eye(9) + band(9, 2) / 10, np.ones((4, 4))
    r = gs.nearest_sparse(sparse.block_diag([valid, band(9, 2), singular]))
    assert np.array_equal(r.matrix[:9, :9].toarray(), valid) and set(r.changes()["row"]).isdisjoint(range(9))
    for A in valid, np.zeros((3, 3)), [[2.0]]:
        assert (r := gs.nearest_sparse(A)).status == "optimal" and r.distance == 0 and r.changes().empty
    assert 0 < gs.nearest_sparse(singular).distance < 1e-7


def test_every_way_to_store_it_gives_the_same_and_is_left_alone():
    A = sparse.csr_array(band(30, 3))
    before, expected = A.copy(), gs.nearest_sparse(A).matrix
    for same in (sparse.triu(A), sparse.tril(A).tocsc(), sparse.coo_matrix(A), A.toarray(), A.todia()):
        assert (gs.nearest_sparse(same).matrix != expected).nnz == 0
    assert (before != A).nnz == 0


def test_a_stored_zero_may_move():
    A = sparse.csr_array(np.array([[1, 1, 9], [1, 1, 1], [9, 1, 1.0]]))
    A.data[A.data == 9] = 0
    assert gs.nearest_sparse(A).distance == pytest.approx(0.52779046, abs=3e-4)


def test_no_square_array_is_formed():
    A = sparse.diags_array([0.6, 1, 0.6], offsets=[-1, 0, 1], shape=(4000, 4000), format="csr")
    tracemalloc.start()
    try:
        r = gs.nearest_sparse(A, tol=1e-2)
        assert gs.verify(A, r.matrix, r.certificate, tol=1e-2) and tracemalloc.get_traced_memory()[1] < 4000**2
    finally:
        tracemalloc.stop()
    assert r.lower_bound <= 0.1 * np.sqrt(2 * 3999) <= r.distance * (1 + 1e-3)


def test_a_pattern_that_is_too_wide_is_refused_with_its_size():
    n = 200_000
    star = sparse.csr_array((np.full(n - 1, 0.1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n)) + sparse.eye_array(
        n
    )
    with pytest.raises(gs.InputError, match=r"199,99\d wide, and repairing it needs about [\d,.]+ GiB"):
        gs.nearest_sparse(star)


@pytest.mark.parametrize(("limit", "value"), [("max_iter", 7), ("max_time", 0)])
def test_a_limit_leaves_a_valid_matrix(limit, value):
    with pytest.warns(gs.ConvergenceWarning, match=limit):
        r = gs.nearest_sparse(band(300, 30), **{limit: value})
    assert r.status == limit and r.feasible and np.linalg.eigvalsh(r.matrix.toarray())[0] > 0


def test_the_verifier_passes_only_what_is_proved():
    A = band(40, 3)
    r = gs.nearest_sparse(A)
    X, V, kind = r.matrix.toarray(), r.certificate.factor, type(r.certificate)
    for (i, j), step, reason in [((0, 0), 1, "must be 1.0"), ((0, 1), 1e-9, "mirror"), ((0, 9), 1e-9, "must be zero")]:
        wrong = X.copy()
        wrong[i, j] += step
        wrong[j, i] += step * (j == 9)
        assert reason in gs.verify(A, wrong, r.certificate).reasons[0]
    assert "not semidefinite" in gs.verify(A, A, None, keep_zeros=True).reasons[0]
    assert not gs.verify(A, X, r.certificate, tol=1e-9)
    for forged in (V * 1.2, V[::-1], V[1:], V.astype(float) * 1e200, V * np.nan, np.ones(40)):
        found = gs.verify(A, X, kind(forged))
        assert found.valid and not found.optimal and found.lower_bound < r.lower_bound
    with pytest.raises(gs.InputError, match="keep_zeros cannot be combined with lower"):
        gs.verify(A, X, r.certificate, lower=0)


@pytest.mark.parametrize(
    ("A", "message"),
    [
        ([[0, 0.5], [0.5, 1]], r"\(0, 0\) is 0, or is not stored"),
        ([[1, 0], [0, -1]], r"\(1, 1\) is -1"),
        ([[1, np.nan], [np.nan, 1]], "fills no gaps"),
        ([[1, np.inf], [np.inf, 1]], "infinite"),
        ([[1, 0.5, 0.2], [0.5, 1, 0], [0, 0, 1]], r"asymmetric: entry \(0, 2\) is 0.2"),
        (np.ones((2, 3)), "square"),
        (np.eye(2) * 1e200, "Rescale"),
    ],
)
def test_bad_input_is_refused_by_name(A, message):
    with pytest.raises(gs.InputError, match=message):
        gs.nearest_sparse(sparse.csr_array(np.array(A)))


def test_it_has_labels_changes_storage_and_a_report(tmp_path):
    names = [*"abcdefgh"]
    r = gs.nearest_sparse(pd.DataFrame(band(8, 2), names, names))
    r.save(tmp_path / "r.npz")
    again = gs.load(tmp_path / "r.npz")
    assert repr(again) == repr(r) and list(again.matrix.labels) == names and again.changes().equals(r.changes())
    assert np.linalg.norm(r.changes()["change"]) * np.sqrt(2) == pytest.approx(r.distance)
    assert r.changes(2).equals(r.changes()[:2]) and set(r.changes()["row"]) <= set(names)
    again.report(tmp_path / "r.html")
    assert "same zeros and diagonal" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("source", "flags"),
    [("in.mtx", "-o out.mtx"), ("in.csv", "-o out.csv"), ("in.mtx", "-o out.csv"), ("pairs.csv", "-o out.npz")],
)
def test_the_command_keeps_zeros_in_any_file_and_its_recheck_runs(source, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    A, names = band(12, 2), [f"rs{k}" for k in range(12)]
    gs.write_matrix("in.mtx", sparse.csr_array(A))
    gs.write_matrix("in.csv", pd.DataFrame(A, names, names))
    pairs = [f"{names[i]},{names[j]},{float(A[i, j])!r}\n" for i, j in np.argwhere(np.triu(A, 1))]
    Path("pairs.csv").write_text("".join(["a,b,r\n", *pairs]))
    assert main(["repair", source, *flags.split(), "--keep-zeros", "--correlation", "--certificate", "c.npz"]) == 0
    recheck = shlex.split(capsys.readouterr().out.split("Recheck: gramsmith")[1])
    written = gs.read_matrix(flags.split()[1], absent="zero")
    np.testing.assert_allclose(written, gs.nearest_sparse(A).matrix.toarray())
    assert main(recheck) == 0 and main([word for word in recheck if word != "--keep-zeros"]) == 2
    assert main(["repair", source, "-o", "x.csv", "--keep-zeros", "--decimals", "2"]) == 2
