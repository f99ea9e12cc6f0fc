import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import gramsmith as gs
from benchmarks.workloads import hide
from tests.complete.kernels import gaussian, laplacian, low_rank, noisy, rmse

NAN = np.nan
CHAIN = np.array([[1.0, 0.8, NAN], [0.8, 1.0, 0.5], [NAN, 0.5, 1.0]])


@pytest.fixture(scope="module")
def smooth():
    K = laplacian(150)
    given = hide(K, 0.3)
    return K, given, gs.complete(given)


def test_result_is_a_valid_kernel_that_keeps_what_was_observed(smooth):
    _, given, c = smooth
    assert c.method == "low_rank" and c.repair.status == "optimal"
    assert np.array_equal(c.matrix, c.matrix.T) and np.array_equal(c.matrix.diagonal(), given.diagonal())
    np.linalg.cholesky(c.matrix)
    assert rmse(c.matrix, given, ~np.isnan(given)) < 0.1 * c.heldout_rmse
    np.testing.assert_allclose(c.factor @ c.factor.T + np.diag(c.residual_diagonal), c.matrix, atol=1e-12)


def test_prediction_beats_the_other_methods_and_knows_its_error(smooth):
    K, given, c = smooth
    error = rmse(c.matrix, K, np.isnan(given))
    assert error < 0.7 * rmse(gs.complete(given, method="sdp").matrix, K, np.isnan(given))
    assert c.heldout_reliable and c.heldout_rmse == pytest.approx(error, rel=0.25)
    assert "held-out RMSE" in repr(c) and "low_rank" in c._repr_html_()


def test_entries_broadcast_like_indexing(smooth):
    c = smooth[2]
    i, j = np.array([[0], [-1], [7]]), np.array([3, 7])
    assert np.array_equal(c.entries(i, j), c.matrix[i, j]) and c.entries(2, 5) == c.matrix[2, 5]
    for bad, cause in [((0, 150), "position 150"), ((0.5, 1), "whole-number"), (([0, 1], [0, 1, 2]), "broadcast")]:
        with pytest.raises(gs.InputError, match=cause):
            c.entries(*bad)


def test_every_form_of_input_gives_the_same_answer():
    given = hide(np.maximum(gaussian(40), 0.05) - 0.05, 0.6)
    before, known = given.copy(), ~np.isnan(given)
    assert (given == 0).any()
    stored = sparse.coo_array((given[known], np.nonzero(known)), shape=given.shape)
    names = [f"o{k}" for k in range(40)]
    frame = pd.DataFrame(given, index=names, columns=names).iloc[:, ::-1]
    options = {"rank": 6, "ridge": 0.5, "scale": "linear"}
    expected = gs.complete(given, **options).matrix
    for form in (np.ma.masked_invalid(given), stored, sparse.triu(stored), frame):
        c = gs.complete(form, **options)
        np.testing.assert_array_equal(c.matrix, expected)
    assert list(c.matrix.columns) == list(c.factor.index) == list(c.residual_diagonal.index) == names
    assert c.rank <= 6 and (c.ridge, c.scale) == (0.5, "linear")
    np.testing.assert_array_equal(given, before)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(smooth, unit):
    _, given, c = smooth
    scaled = gs.complete(given * unit)
    np.testing.assert_allclose(scaled.matrix / unit, c.matrix, atol=1e-5)
    assert scaled.heldout_rmse / unit == pytest.approx(c.heldout_rmse, rel=1e-4)


@pytest.mark.parametrize(("kernel", "scale", "rank"), [(low_rank(130), "linear", 3), (gaussian(130), "log", 4)])
def test_exact_low_rank_is_recovered_on_the_right_scale(kernel, scale, rank):
    c = gs.complete(hide(kernel, 0.3), method="low_rank")
    assert (c.scale, c.rank) == (scale, rank)
    np.testing.assert_allclose(c.matrix, kernel, atol=1e-4)


def test_objects_of_unlike_size_are_each_predicted_on_their_own_scale():
    K, sizes = laplacian(120), 10 ** np.random.default_rng(0).uniform(-2, 2, 120)
    scaling = np.outer(sizes, sizes)
    given = hide(K * scaling, 0.4)
    assert rmse(gs.complete(given).matrix / scaling, K, np.isnan(given)) < 0.4 * K.std()


@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
@pytest.mark.parametrize("observed", [0.1, 0.2, 0.4])
def test_auto_does_not_lose_to_sdp_on_xor(observed):
    points = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    K = (points @ points.T) ** 2
    given = hide(K, observed)
    errors = [rmse(gs.complete(given, method=method).matrix, K, np.isnan(given)) for method in ("auto", "sdp")]
    assert errors[0] <= errors[1]


@pytest.mark.parametrize("constant", [0, 1])
def test_auto_takes_sdp_for_exactly_low_rank_beyond_small_problems(constant):
    points = np.random.default_rng(10).uniform(-1, 1, (100, 2))
    K = (constant + points @ points.T) ** 2
    c = gs.complete(hide(K, 0.4, seed=0))
    assert c.method == "sdp" and np.abs(c.matrix - K).max() < 1e-5


def test_the_estimate_includes_what_the_repair_of_an_indefinite_kernel_costs():
    K = np.tanh(low_rank(120, rank=4) / 2 + 0.3)
    given = hide(K, 0.4)
    c = gs.complete(given)
    assert c.heldout_rmse == pytest.approx(rmse(c.matrix, K, np.isnan(given)), rel=0.15)


def test_auto_takes_sdp_for_a_mostly_observed_matrix_with_a_flat_spectrum():
    rng = np.random.default_rng(0)
    c = gs.complete(hide(np.corrcoef(rng.normal(size=(90, 110))), 0.97))
    assert c.method == "sdp" and c.heldout_rmse > 0 and c.rank is None


def test_sdp_is_nearest_psd_and_the_choice_for_few_entries_or_constraints(smooth):
    c = gs.complete(CHAIN)
    assert (c.method, c.heldout_rmse, c.heldout_reliable) == ("sdp", None, False)
    assert c.matrix[0, 2] == pytest.approx(0.8 * 0.5, abs=1e-5)
    given = smooth[1][:30, :30]
    bounded = gs.complete(given, upper=0.6, keep_diagonal=True)
    assert bounded.method == "sdp"
    np.testing.assert_array_equal(bounded.matrix, gs.nearest_psd(given, upper=0.6, keep_diagonal=True).matrix)


def test_spectral_is_zero_fill_and_clip(smooth):
    values, vectors = np.linalg.eigh(np.nan_to_num(smooth[1]))
    c = gs.complete(smooth[1], method="spectral")
    np.testing.assert_allclose(c.matrix, (vectors * np.maximum(values, 0)) @ vectors.T, atol=1e-6)


def test_repair_options_reach_the_final_repair(smooth):
    X = gs.complete(smooth[1], rank=8, min_eigenvalue=0.2, decimals=3).matrix
    assert np.array_equal(X, X.round(3)) and np.linalg.eigvalsh(X)[0] >= 0.2 - 1e-9


def test_weights_discount_bad_entries():
    K = gaussian(110)
    bad = np.isnan(hide(K, 0.85, seed=5))
    given = hide(np.where(bad, noisy(K, 0.3), K), 0.4)
    plain, weighted = gs.complete(given), gs.complete(given, weights=np.where(bad, 0.01, 1.0))
    for where in (np.isnan(given), bad & ~np.isnan(given)):
        assert rmse(weighted.matrix, K, where) < 0.25 * rmse(plain.matrix, K, where)
    zero = gs.complete(given, weights=np.where(bad, 0.0, 3.0), rank=5)
    np.testing.assert_array_equal(zero.matrix, gs.complete(np.where(bad, NAN, given), rank=5).matrix)


def test_block_gaps_are_held_out_as_blocks_and_flagged():
    K, position = laplacian(150), np.random.default_rng(0).permutation(150)
    gaps = np.outer(position < 60, position >= 90)
    gaps |= gaps.T
    with pytest.warns(gs.DataWarning, match="not random"):
        c = gs.complete(np.where(gaps, NAN, K), method="low_rank")
    assert not c.heldout_reliable and "cannot be trusted" in repr(c)
    assert 0.65 < c.heldout_rmse / rmse(c.matrix, K, gaps) < 1.5


def test_gaps_that_depend_on_the_value_are_flagged():
    K = laplacian(150)
    with pytest.warns(gs.DataWarning) as caught:
        gs.complete(np.where(np.quantile(K, 0.8) < K, K, NAN), rank=3)
    assert 'absent="small"' in str(caught[-1].message)


def test_absent_small_counts_unlisted_pairs_as_zero():
    K = gaussian(60) ** 4
    listed = K > 0.2
    with pytest.warns(gs.DataWarning, match="no observed pair"):
        c = gs.complete(sparse.csr_array(K * listed), absent="small")
    np.testing.assert_allclose(c.matrix, gs.nearest_psd(K * listed).matrix, atol=1e-9)
    assert c.method == "spectral" and c.matrix[~listed].max() < 0.2


def test_unlinked_objects_and_groups_are_named_and_left_unrelated():
    given, group = hide(gaussian(61), 0.7), np.arange(61) // 30
    given[group[:, None] != group] = NAN
    names = [f"o{k}" for k in range(61)]
    with pytest.warns(gs.DataWarning) as caught:
        c = gs.complete(pd.DataFrame(given, index=names, columns=names), method="low_rank")
    messages = " ".join(str(warning.message) for warning in caught)
    assert "no observed pair: 'o60'" in messages and "2 disconnected groups, those of 'o0', 'o30'" in messages
    assert np.abs(c.matrix.to_numpy()[group[:, None] != group]).max() < 1e-9 and not c.heldout_reliable
    assert np.abs(c.extend(np.where(np.arange(61) < 10, given[0], NAN))[30:]).max() < 1e-9


def test_an_unknown_diagonal_entry_is_estimated_with_a_warning(smooth):
    given = smooth[1].copy()
    given[4, 4] = NAN
    with pytest.warns(gs.DataWarning, match="diagonal entry is unknown for 4"):
        diagonal = gs.complete(given, rank=5).matrix.diagonal()
    assert diagonal[4] == pytest.approx(1, abs=0.05) and (np.delete(diagonal, 4) == 1).all()
    with pytest.raises(gs.InputError, match=r"Diagonal entry \(4, 4\) is unknown"):
        gs.complete(given, method="sdp")


def test_distances_become_a_kernel_for_old_and_new_objects():
    points = np.random.default_rng(0).normal(size=(110, 3))
    D = cdist(points, points)
    given = hide(D, 0.4)
    c = gs.complete(given[:100, :100], distances=True)
    assert c.gamma == pytest.approx(np.nanmedian(given[:100, :100][np.triu_indices(100, 1)]) ** -2)
    K = np.exp(-c.gamma * D**2)
    np.testing.assert_allclose(c.matrix, K[:100, :100], atol=1e-3)
    np.testing.assert_allclose(c.extend(given[100:, :100]), K[100:, :100], atol=1e-3)
    full = gs.complete(D[:9, :9], distances="laplacian", gamma=0.5)
    np.testing.assert_allclose(full.matrix, np.exp(-0.5 * D[:9, :9]))
    with pytest.warns(gs.DataWarning, match="distances=True"):
        gs.complete(D[:9, :9])


@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
@pytest.mark.parametrize("method", ["auto", "low_rank", "spectral"])
@pytest.mark.parametrize(
    "given",
    [[[2.0]], [[1, NAN], [NAN, 1]], CHAIN, hide(np.ones((25, 25)), 0.6), hide(np.zeros((25, 25)), 0.6),
     hide(np.eye(25), 0.6), hide(-gaussian(25), 0.6), hide(np.ones((25, 25)), 0.0)],
    ids=["one", "two", "chain", "constant", "zero", "identity", "negative", "diagonal"],
)  # fmt: skip
def test_degenerate_input_still_gives_a_valid_kernel(given, method):
    c = gs.complete(given, method=method)
    assert np.linalg.eigvalsh(c.matrix)[0] > -1e-9
    row = np.where(np.arange(len(c.matrix)) % 2, NAN, 0.1)
    assert np.isfinite(c.extend(row)).all() and np.isfinite(c.embed(row)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "svd"}, "method must be one of"),
        ({"rank": 0}, "rank must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"absent": "none"}, "absent must be"),
        ({"random_state": "a"}, "random_state"),
        ({"gamma": 1.0}, "distances=True"),
        ({"distances": True}, r"distance at \(0, 0\) is 1"),
        ({"method": "low_rank", "lower": 0}, "cannot hold lower"),
        ({"method": "sdp", "rank": 2}, "rank belongs to"),
        ({"rank": 2, "upper": 1}, "upper needs"),
        ({"method": "spectral", "weights": [1, 2, 3]}, "takes no weights"),
        ({"absent": "small", "ridge": 1}, "no use"),
        ({"weights": [1, -1, 1]}, "weight of 1"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.complete(CHAIN, **options)


def test_a_misspelt_keyword_and_an_impossible_scale_are_refused():
    with pytest.raises(TypeError, match="Did you mean 'rank'"):
        gs.complete(CHAIN, rnak=2)
    with pytest.raises(gs.InputError, match="mostly positive"):
        gs.complete(hide(low_rank(20), 0.5), scale="log")


def test_real_kernel(data):
    K = np.load(data / "kernels" / "leaf.npz")["K"].astype(float)
    given = hide(K, 0.3)
    c = gs.complete(given)
    assert c.heldout_rmse == pytest.approx(rmse(c.matrix, K, np.isnan(given)), rel=0.25) and c.heldout_rmse < 0.068
