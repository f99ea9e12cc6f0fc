from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from benchmarks.workloads import hide
from tests.complete.kernels import laplacian, low_rank, noisy, rmse

N = 90
TRUTH = laplacian(N + 20)
GIVEN = hide(TRUTH, 0.4)
OLD, NEW = GIVEN[:N, :N], GIVEN[N:, :N]
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"


@pytest.fixture(scope="module", params=["low_rank", "sdp", "spectral"])
def completion(request):
    return gs.complete(OLD, method=request.param)


def test_new_rows_are_as_good_as_old_ones(completion):
    old_error = rmse(completion.matrix, TRUTH[:N, :N], np.isnan(OLD))
    assert rmse(completion.extend(NEW), TRUTH[N:, :N], np.isnan(NEW)) < 1.3 * old_error


def test_extension_agrees_with_the_kernel(completion):
    np.testing.assert_array_equal(completion.extend(OLD), completion.matrix)
    np.testing.assert_array_equal(completion.embed(OLD), completion.factor)
    np.testing.assert_allclose(completion.embed(NEW) @ completion.factor.T, completion.extend(NEW), atol=1e-6)


def test_a_copy_of_a_training_object_is_predicted_as_well_as_a_stranger():
    c = gs.complete(OLD, method="low_rank")
    copies = hide(TRUTH[:N, :N], 0.4, seed=7)  # with other gaps, so that they are not recognised as rows of the input
    error = rmse(c.extend(copies), TRUTH[:N, :N], np.isnan(copies))
    assert error < 1.1 * rmse(c.extend(NEW), TRUTH[N:, :N], np.isnan(NEW))
    assert np.abs(c.extend(OLD.astype(np.float32)) - c.matrix).mean() < 0.2 * error


def test_rows_are_extended_independently_and_in_any_form(completion):
    rows, known = completion.extend(NEW), ~np.isnan(NEW)
    np.testing.assert_allclose(completion.extend(NEW[3]), rows[3], atol=1e-12)
    stored = sparse.coo_array((NEW[known], np.nonzero(known)), shape=NEW.shape)
    for form in (np.ma.masked_invalid(NEW), stored, NEW.tolist()):
        np.testing.assert_array_equal(completion.extend(form), rows)
    assert completion.extend(NEW[:0]).shape == (0, N)


def test_saving_keeps_everything(completion, tmp_path):
    completion.save(tmp_path / "c.npz")
    loaded = gs.load(tmp_path / "c.npz")
    assert repr(loaded) == repr(completion) and loaded.repair.distance == completion.repair.distance
    np.testing.assert_array_equal(loaded.matrix, completion.matrix)
    np.testing.assert_allclose(loaded.extend(GIVEN[:, :N]), completion.extend(GIVEN[:, :N]), atol=1e-12)


def test_sdp_extends_as_it_would_complete_the_bordered_matrix():
    c = gs.complete(OLD[:25, :25], method="sdp")
    bordered = np.block([[c.matrix, NEW[:1, :25].T], [NEW[:1, :25], np.full((1, 1), 2.0)]])
    np.testing.assert_allclose(c.extend(NEW[0, :25]), gs.nearest_psd(bordered).matrix[-1, :-1], atol=1e-4)


def test_sdp_extends_a_singular_kernel_exactly():
    K = low_rank(40)
    rows = gs.complete(K[:30, :30]).extend(hide(K, 0.5)[30:, :30])
    np.testing.assert_allclose(rows, K[30:, :30], atol=1e-4)


def test_rows_of_an_indefinite_kernel_lose_their_negative_part():
    K = noisy(TRUTH, 0.1)
    values, vectors = np.linalg.eigh(K[:N, :N])
    positive = vectors[:, values > 0]
    np.testing.assert_allclose(gs.complete(K[:N, :N]).extend(K[N:, :N]), K[N:, :N] @ positive @ positive.T, atol=1e-6)
    given = hide(K, 0.5)
    rows = gs.complete(given[:N, :N]).extend(given[N:, :N])
    assert rmse(rows, TRUTH[N:, :N], ~np.isnan(given[N:, :N])) < 0.07


def test_labelled_rows_are_matched_by_label():
    names = [f"o{k}" for k in range(20)]
    c = gs.complete(pd.DataFrame(TRUTH[:20, :20], index=names, columns=names))
    frame = pd.DataFrame(NEW[:2, :20], index=["x", "y"], columns=names)
    rows = c.extend(frame.iloc[:, ::-1].dropna(axis=1, how="all"))
    assert list(rows.index) == ["x", "y"] and list(rows.columns) == names
    np.testing.assert_array_equal(rows, c.extend(NEW[:2, :20]))
    pd.testing.assert_series_equal(c.extend(frame.loc["y"].dropna()), rows.loc["y"])
    assert list(c.embed(frame).index) == ["x", "y"]
    with pytest.raises(gs.InputError, match="they add 'stranger'"):
        c.extend(frame.assign(stranger=1.0))
    with pytest.warns(gs.DataWarning, match="no observed pair: 'x', 'y'"):
        assert not c.extend(frame * np.nan).to_numpy().any()


def test_bad_rows_are_refused(completion):
    with pytest.raises(gs.InputError, match="each of the 90 objects"):
        completion.extend(NEW.T)
    with pytest.raises(gs.InputError, match=r"infinite at \(0, 0\)"):
        completion.extend(np.full((1, N), np.inf))


def test_files_of_format_1_still_open():
    c = gs.load(FIXTURES / "completion.npz")
    K = laplacian(22)
    assert (c.method, c.scale, c.rank, list(c.matrix.index[:2])) == ("low_rank", "log", 3, ["o0", "o1"])
    np.testing.assert_array_equal(c.matrix.to_numpy().diagonal(), 1)
    with np.load(FIXTURES / "completion_expected.npz") as expected:
        np.testing.assert_allclose(c.extend(expected["rows"]), expected["extended"], atol=1e-9)
        np.testing.assert_array_equal(c.extend(expected["rows"][:20]), c.matrix)
        estimator = gs.load(FIXTURES / "kernel_completer.npz")
        np.testing.assert_allclose(estimator.transform(expected["rows"]), expected["extended"], atol=1e-9)
    assert estimator.rank == 3 and np.abs(c.matrix - K[:20, :20]).max(axis=None) < 0.3
