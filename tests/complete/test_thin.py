import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from benchmarks.workloads import hide, sparse_low_rank
from gramsmith._complete.misfit import DenseMisfit, SparseMisfit
from gramsmith._complete.observed import Observed
from gramsmith._inputs.matrices import as_symmetric, as_weight_matrix, as_weights
from tests.complete.kernels import low_rank

N = 4000


@pytest.fixture(scope="module")
def problem():
    A, Z = sparse_low_rank(N + 10, 120_000, rank=4)
    return A[:N, :N], A[N:, :N], Z


@pytest.fixture(scope="module")
def thin(problem):
    return gs.complete(problem[0])


def relative_error(c, Z):
    i, j = np.random.default_rng(1).integers(N, size=(2, 20_000))
    truth = (Z[i] * Z[j]).sum(axis=1)
    return np.linalg.norm(c.entries(i, j) - truth) / np.linalg.norm(truth)


def test_rank_is_found_and_unseen_pairs_predicted(problem, thin):
    assert (thin.method, thin.scale, thin.factor.shape, thin.repair) == ("low_rank", "linear", (N, 4), None)
    assert relative_error(thin, problem[2]) < 0.012
    assert thin.heldout_reliable and thin.heldout_rmse == pytest.approx(0.011, rel=0.1)


def test_weak_components_are_found_below_a_strong_one(problem):
    Z = 1 + 0.2 * problem[2][:N]
    i, j = problem[0].nonzero()
    c = gs.complete(sparse.coo_array(((Z[i] * Z[j]).sum(axis=1), (i, j))))
    assert c.rank == 4 and relative_error(c, Z) < 1e-4


def test_entries_are_the_factor_plus_its_residual(problem, thin):
    some = np.arange(50)
    expected = thin.factor[some] @ thin.factor[some].T + np.diag(thin.residual_diagonal[some])
    np.testing.assert_allclose(thin.entries(some[:, None], some), expected, atol=1e-12)
    assert thin.residual_diagonal.min() >= 0
    assert (expected.diagonal() >= problem[0].diagonal()[some] - 1e-12).all()


def test_no_square_array_is_made_and_the_input_is_untouched(problem, thin):
    before = problem[0].copy()
    tracemalloc.start()
    c = gs.complete(problem[0], rank=6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * N * N and c.factor.shape == (N, 6) and relative_error(c, problem[2]) < 0.012
    assert (before != problem[0]).nnz == 0


def test_matrix_refuses_when_it_would_not_fit(thin, monkeypatch):
    monkeypatch.setattr("gramsmith._memory.available_memory", lambda: 10**8)
    with pytest.raises(gs.InputError, match=r"entries\(i, j\)"):
        _ = thin.matrix


def test_new_rows_survive_saving(problem, thin, tmp_path):
    old, new, Z = problem
    thin.save(tmp_path / "thin.npz")
    loaded = gs.load(tmp_path / "thin.npz")
    np.testing.assert_array_equal(loaded.embed(new), thin.embed(new))
    np.testing.assert_allclose(loaded.extend(new), Z[N:] @ Z[:N].T, atol=0.06)
    np.testing.assert_allclose(loaded.extend(old[:3]), thin.entries(np.arange(3)[:, None], np.arange(N)), atol=1e-12)


def test_a_thin_file_of_format_1_still_opens():
    c = gs.load(Path(__file__).parents[1] / "fixtures" / "format1" / "completion_thin.npz")
    x = np.linspace(0, 3, 41)
    K = np.cos(x[:, None] - x)  # the file holds the first 40, from `hide(K, 0.5)` with 0.25 added to the diagonal
    assert (c.method, c.scale, c.factor.shape, c.repair, c.heldout_reliable) == (
        "low_rank",
        "linear",
        (40, 2),
        None,
        True,
    )
    np.testing.assert_allclose(c.matrix, K[:40, :40] + 0.25 * np.eye(40), atol=1e-4)
    np.testing.assert_allclose(c.residual_diagonal, 0.25, atol=1e-4)
    np.testing.assert_allclose(c.extend(hide(K, 0.5)[40, :40]), K[40, :40], atol=1e-4)


def read_sparse(A, weights, rule):
    matrix, labels = as_symmetric(A, "K", rule, keep_sparse=True)
    W = None if weights is None else as_weights(weights, A.shape[0], labels, keep_sparse=True)
    return Observed.from_sparse(matrix, W, labels)


def test_labelled_sparse_weights_are_aligned_by_label():
    W, order = np.abs(low_rank(5, seed=1)), [2, 0, 4, 1, 3]
    A, weights = sparse.csr_array(low_rank(5)), sparse.csr_array(W[np.ix_(order, order)])
    A.labels = pd.Index(list("abcde"))
    weights.labels = A.labels[order]
    np.testing.assert_allclose(read_sparse(A, weights, None).precision, read_sparse(A, W, None).precision)


def test_sparse_weights_discount_noisy_entries(problem):
    upper, rng = sparse.triu(problem[0], 1, format="csr"), np.random.default_rng(0)
    bad, weights = rng.random(upper.nnz) < 0.2, upper.copy()
    upper.data += bad * rng.normal(size=upper.nnz)
    weights.data = np.where(bad, 0.01, 1.0)
    diagonal = sparse.diags_array(problem[0].diagonal())
    c = gs.complete(upper + diagonal, weights=weights + sparse.eye_array(N), rank=4)
    assert relative_error(c, problem[2]) < 0.02


def test_absent_small_truncates_the_spectrum_and_says_what_is_lost():
    sizes = [120, 100, 80] + [2] * 1400
    A = sparse.block_diag([np.full((size, size), 0.5) + 0.5 * np.eye(size) for size in sizes], format="csr")
    A.labels = pd.Index([f"p{k}" for k in range(A.shape[0])])
    with pytest.warns(gs.DataWarning, match="'p0', 'p120', 'p220'.*unrelated"):
        c = gs.complete(A, absent="small", rank=3)
    np.testing.assert_allclose(c.entries([0, 0, 0, 130], [0, 1, 130, 131]), [1, 0.5, 0, 0.5], atol=0.01)
    np.testing.assert_allclose(c.extend(0.9 * A[[0]].toarray()[0])[[1, 130]], [0.45, 0], atol=0.01)
    with pytest.warns(gs.DataWarning) as caught:
        gs.complete(sparse.block_diag([np.ones((2, 2))] * 1600), absent="small", rank=2)
    assert "keeps only about 0%" in str(caught[-1].message)


@pytest.mark.parametrize("options", [{"scale": "log"}, {"decimals": 3}, {"keep_diagonal": True}])
def test_options_that_need_a_dense_result_are_refused(problem, options):
    with pytest.raises(gs.InputError, match="needs a dense result"):
        gs.complete(problem[0], **options)


@pytest.mark.parametrize("width", [0, 1, 8, 21])
def test_compiled_loops_and_blas_agree_with_the_formula(width):
    rng = np.random.default_rng(width)
    given = hide(low_rank(30), 0.3)
    given[5] = given[:, 5] = np.nan
    observed = Observed.from_dense(given, None, None)
    targets, weights = observed.values.astype(np.float32), rng.random(len(observed.values), np.float32)
    left, right = rng.standard_normal((2, 30, width), np.float32)
    differences = observed.scattered(targets) - left @ right.T
    R = observed.scattered(weights) * differences
    for kind in (DenseMisfit, SparseMisfit):
        misfit = kind(observed, targets, weights)
        error, product = misfit.update(left, right)
        assert error == pytest.approx((R * differences).sum(), rel=1e-5)
        np.testing.assert_allclose(product, R @ right, atol=1e-3)
        np.testing.assert_allclose(misfit.times(left), R @ left, atol=1e-3)


@pytest.mark.parametrize("rule", ["mean", "upper", "lower", "max"])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_input_is_read_as_dense_input_is(rule, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0.0, 1.0, 2.5, -1.0, np.nan], size=60)
    A = sparse.coo_array((values, np.divmod(rng.choice(144, 60, replace=False), 12)), shape=(12, 12))
    W = rng.integers(3, size=(12, 12))
    weights = [rng.integers(3, size=12), W + W.T, sparse.csr_array(W + W.T)][seed]
    found = read_sparse(A, weights, rule)
    expected = Observed.from_dense(as_symmetric(A, "K", rule)[0], as_weight_matrix(weights, 12, None), None)
    for name in ("starts", "columns", "values", "precision", "diagonal"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("entries", "weights", "cause"),
    [
        ([[1, 2], [3, 1]], None, r"asymmetric: entry \(0, 1\) is 2"),
        ([[1, np.inf], [0, 1]], None, r"infinite at \(0, 1\)"),
        ([[1, 1j], [0, 1]], None, "complex"),
        ([[1, 2, 3]], None, "square"),
        ([[1, 2], [2, 1]], [1, 2, 3], "weights has 3 values"),
        ([[1, 2], [2, 1]], [1, -2], "weight of 1"),
        ([[1, 2], [2, 1]], sparse.csr_array([[1, -2], [0, 1]]), r"weight at \(0, 1\)"),
    ],
)
def test_bad_sparse_input_names_its_cause(entries, weights, cause):
    with pytest.raises(gs.InputError, match=cause):
        read_sparse(sparse.csr_array(entries), weights, None)
