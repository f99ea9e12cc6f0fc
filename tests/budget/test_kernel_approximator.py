from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import gramsmith as gs
from gramsmith.estimators import KernelApproximator
from tests.budget.kernels import laplacian, linear, points, shared_letters, words


def any_rows(A, B):
    return laplacian(
        *(np.nan_to_num(np.asarray(M.toarray() if sparse.issparse(M) else M, dtype=float)) for M in (A, B))
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(KernelApproximator(any_rows, batch=True, budget=600))


def test_a_grid_search_on_strings_pays_for_no_pair_twice(tmp_path):
    calls = []

    def kernel(a, b):
        calls.append(frozenset((a, b)))
        return shared_letters(a, b)

    with ThreadPoolExecutor(2) as pool:
        features = KernelApproximator(kernel, normalize=True, cache=tmp_path / "pairs.sqlite", executor=pool)
        grid = {"kernelapproximator__budget": [0.2, 0.4], "linearsvc__C": [0.1, 1]}
        search = GridSearchCV(make_pipeline(features, LinearSVC()), grid, cv=3).fit(words(60), [0, 1] * 30)
        assert search.score(words(20, seed=1), [0, 1] * 10) >= 0.9
    assert len(calls) == len(set(calls)) > 0


def test_features_names_and_storage(tmp_path):
    X = pd.DataFrame(points(40), columns=list("abc"))
    model = clone(KernelApproximator(laplacian, budget=0.5, n_components=4).set_output(transform="pandas"))
    features = model.fit_transform(X)
    assert list(features.columns) == [f"kernelapproximator{k}" for k in range(4)]
    assert features.equals(model.transform(X))
    with pytest.raises(gs.InputError, match="same order"):
        model.transform(X[list("cba")])
    model.save(tmp_path / "model.npz")
    loaded = gs.load(tmp_path / "model.npz", kernel=laplacian)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_allclose(loaded.transform(X + 1), model.transform(X + 1), atol=1e-12)


def test_a_model_of_format_1_opens():
    """Fitted with `linear` on the rows (k, k mod 3), for k from 1 to 12."""
    model = gs.load(Path(__file__).parents[1] / "fixtures" / "format1" / "kernel_approximator.npz", kernel=linear)
    X = np.array([[0.5, 2.0], [-1.0, 1.0], [1.0, 1.0]])
    np.testing.assert_allclose(model.transform(X) @ model.transform(X).T, X @ X.T, atol=1e-9)
    assert (model.budget, model.n_components_, model.n_features_in_) == (0.6, 2, 2)
