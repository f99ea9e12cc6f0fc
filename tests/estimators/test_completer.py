import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import gramsmith as gs
from benchmarks.workloads import hide
from gramsmith.estimators import KernelCompleter
from tests.complete.kernels import noisy

POINTS = np.random.default_rng(0).uniform(-1, 1, (150, 2))
K, Y = rbf_kernel(POINTS, gamma=2.0), POINTS.prod(axis=1) > 0


@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning", "ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks():
    check_estimator(KernelCompleter())


def test_grid_search_on_a_kernel_with_gaps():
    pipeline = make_pipeline(KernelCompleter(rank=4), SVC(kernel="precomputed"))
    search = GridSearchCV(pipeline, {"svc__C": [0.01, 10]}, cv=2, error_score="raise").fit(hide(K, 0.4), Y)
    assert search.best_params_ == {"svc__C": 10} and search.best_score_ > 0.85


def test_a_test_row_depends_on_no_other_and_changes_nothing():
    given = hide(K, 0.4)
    completer = KernelCompleter(rank=4)
    trained = completer.fit_transform(np.ma.masked_invalid(given[:100, :100]))
    rows, spoilt = completer.transform(given[100:, :100]), given[100:, :100].copy()
    spoilt[1:] = 5.0
    np.testing.assert_allclose(completer.transform(spoilt)[0], rows[0], atol=1e-12)
    np.testing.assert_array_equal(completer.transform(given[:100, :100]), trained)


def test_a_valid_kernel_passes_through_and_an_indefinite_one_is_repaired():
    valid = (K + K.T) / 2 + 0.1 * np.eye(150)
    completer = KernelCompleter()
    np.testing.assert_array_equal(completer.fit_transform(valid[:100, :100]), valid[:100, :100])
    np.testing.assert_array_equal(completer.transform(valid[100:, :100]), valid[100:, :100])
    indefinite = noisy(K, 0.2)
    np.testing.assert_array_equal(completer.fit_transform(indefinite), gs.nearest_psd(indefinite).matrix)


def test_labels_and_saving(tmp_path):
    names = [f"o{k}" for k in range(12)]
    frame = pd.DataFrame(hide(K[:12, :12] + np.eye(12), 0.7), index=names, columns=names)
    completer = KernelCompleter(symmetrize="mean").fit(frame)
    completer.save(tmp_path / "model.npz")
    loaded = gs.load(tmp_path / "model.npz")
    assert clone(loaded).get_params() == completer.get_params() and list(loaded.feature_names_in_) == names
    np.testing.assert_array_equal(loaded.transform(frame * 0.9), completer.transform(frame * 0.9))
    with pytest.raises(gs.InputError, match="feature names"):
        loaded.transform(frame.iloc[:, 1:])
