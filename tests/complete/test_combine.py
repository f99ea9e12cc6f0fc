import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gramsmith as gs
from tests.complete.kernels import low_rank, noisy, rmse

NAMES = [f"s{k}" for k in range(90)]
RNG = np.random.default_rng(0)
LATENT = RNG.normal(size=(90, 3))


def view(noise):
    points = LATENT + noise * RNG.normal(size=LATENT.shape)
    return pd.DataFrame(np.exp(-cdist(points, points, "sqeuclidean") / 6), NAMES, NAMES)


FIRST, SECOND, PEDIGREE = view(0.1), view(0.1), view(0.4)


def block(K, start, stop):
    return K.iloc[start:stop, start:stop]


def test_pieces_of_one_kernel_give_its_completion_of_largest_determinant():
    K = pd.DataFrame(low_rank(30, rank=60))
    m = gs.combine([block(K, 0, 20), block(K, 12, 30)])
    expected, shared = K.to_numpy().copy(), K.to_numpy()[12:20]
    expected[:12, 20:] = shared[:, :12].T @ np.linalg.solve(shared[:, 12:20], shared[:, 20:])
    expected[20:, :12] = expected[:12, 20:].T
    np.testing.assert_allclose(m.matrix, expected, atol=0.05)


def test_views_are_valid_keep_their_entries_and_units_and_predict_the_rest(tmp_path):
    kernels = {"rna": block(FIRST, 0, 70), "protein": 1e6 * block(SECOND, 20, 90).iloc[::-1]}
    m = gs.combine(kernels)
    for (name, given), whole in zip(kernels.items(), (FIRST, 1e6 * SECOND), strict=True):
        made, unit = m.views[name].loc[NAMES, NAMES], whole.iloc[0, 0]
        pd.testing.assert_frame_equal(made.loc[given.index, given.columns], given, check_exact=True)
        absent = ~made.index.isin(given.index)
        error = rmse(made, whole.to_numpy(), absent)
        assert error < 0.25 * whole.to_numpy().std() and 0.5 < m.heldout_rmse[name] / error < 2
        assert np.linalg.eigvalsh(made / unit)[0] > -1e-9 and np.allclose(np.diag(made), unit)
    assert np.array_equal(m.matrix, m.matrix.T) and np.linalg.eigvalsh(m.matrix / 1e6)[0] > -1e-9
    m.save(tmp_path / "m.npz")
    loaded = gs.load(tmp_path / "m.npz")
    pd.testing.assert_frame_equal(loaded.views["protein"], m.views["protein"])
    assert str(loaded) == str(m) and np.array_equal(loaded.neighbors(3), m.neighbors(3))


def test_rows_of_nan_are_absent_objects():
    arrays = [FIRST.to_numpy().copy(), SECOND.to_numpy().copy()]
    arrays[0][70:] = arrays[0][:, 70:] = arrays[1][:20] = arrays[1][:, :20] = np.nan
    np.fill_diagonal(arrays[0], 1.0)
    np.testing.assert_allclose(
        gs.combine(arrays).matrix, gs.combine([block(FIRST, 0, 70), block(SECOND, 20, 90)]).matrix
    )


def test_only_a_proxy_links_sources_that_share_nothing():
    kernels = [block(FIRST, 0, 40), block(SECOND, 40, 80)]
    with pytest.raises(gs.InputError, match="0 share no object with 1"):
        gs.combine(kernels)
    m = gs.combine(kernels, proxy=PEDIGREE.sample(frac=1, random_state=0))
    across = np.s_[:40, 40:]
    assert sorted(m.matrix.index) == sorted(NAMES) and "10 objects" in str(m)
    assert rmse(m.matrix.loc[NAMES, NAMES], FIRST.to_numpy(), across) < rmse(PEDIGREE, FIRST.to_numpy(), across)
    shuffled = PEDIGREE.set_axis(order := RNG.permutation(NAMES)).set_axis(order, axis=1)
    kernels[1] = block(SECOND, 30, 80)
    with pytest.warns(gs.DataWarning, match="no relation"):
        pd.testing.assert_frame_equal(gs.combine(kernels, proxy=shuffled).matrix, gs.combine(kernels).matrix)


def test_doubtful_sources_draw_a_warning():
    with pytest.warns(gs.DataWarning, match="fewer than 5"):
        gs.combine([block(FIRST, 0, 20), block(SECOND, 18, 40)])
    with pytest.warns(gs.DataWarning, match=r"kernels\[1\] is not a valid kernel"):
        m = gs.combine([block(FIRST, 0, 20), noisy(block(SECOND, 10, 30), 0.1)])
    assert np.linalg.eigvalsh(m.views[1])[0] > -1e-9


def test_bad_input_names_its_cause():
    holed = block(FIRST, 0, 9).copy()
    holed.iloc[1, 2] = holed.iloc[2, 1] = np.nan
    for kernels, keywords, cause in [
        (FIRST, {}, "list of matrices"),
        ([], {}, "empty"),
        ([np.eye(3), np.eye(4)], {}, "no labels"),
        ([FIRST, np.eye(90)], {}, "no labels"),
        ([holed, FIRST], {}, r"unknown at \('s1', 's2'\)"),
        ([1 - FIRST], {}, "distances"),
        ([FIRST], {"proxy": block(PEDIGREE, 1, 90)}, "lack 's0'"),
        ([FIRST], {"proxy": 1 - PEDIGREE}, "similarity"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            gs.combine(kernels, **keywords)
