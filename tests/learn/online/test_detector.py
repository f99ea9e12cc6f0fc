import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

import gramsmith as gs
from gramsmith._learn.online import detector
from gramsmith.estimators import KernelPCADetector


def stream(n=1500, seed=0):
    """Two clusters, and a tight one of anomalies that a model could easily learn."""
    rng = np.random.default_rng(seed)
    X, is_odd = rng.normal(size=(n, 4)) + 4 * rng.integers(0, 2, (n, 1)), rng.random(n) < 0.07
    X[is_odd] = [6, -3, 6, -3] + 0.3 * rng.normal(size=(is_odd.sum(), 4))
    return X, is_odd


@pytest.mark.filterwarnings("ignore:Skipping check")
def test_it_follows_scikit_learn():
    check_estimator(KernelPCADetector())


@pytest.mark.parametrize(("name", "kernel"), [("rbf", rbf_kernel), ("laplacian", laplacian_kernel)])
def test_scores_are_those_of_exact_kernel_pca(monkeypatch, name, kernel):
    for constant, value in (("_MOST_LEFT_OUT", 0), ("_APART", np.inf), ("_LANDMARKS", 1000), ("_JITTER", 1e-10)):
        monkeypatch.setattr(detector, constant, value)
    X = stream(260)[0]
    model = KernelPCADetector(3, kernel=name, gamma=0.2, window=200).fit(X[:230])
    Z = 2 * np.arcsinh((X - np.median(X[30:230], axis=0)) / X[30:230].std(axis=0) / 2)
    values, vectors = np.linalg.eigh(kernel(Z[30:230], gamma=0.2))
    explained = ((kernel(Z, Z[30:230], gamma=0.2) @ vectors[:, -3:]) ** 2 / values[-3:]).sum(axis=1)
    assert_allclose(-model.score_samples(X), np.log(explained) / np.median(np.log(explained[:230])), rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_of_anomalies_is_not_learnt(seed):
    X, is_odd = stream(seed=seed)
    scores, flagged = KernelPCADetector().score_and_learn(X)
    assert average_precision_score(is_odd, scores) > 0.9
    assert flagged[500:][is_odd[500:]].all() and flagged[500:].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("change", [lambda X: X + 1e4, lambda X: X * 1e-3, lambda X: X[:, ::-1] * [1, -1, 5, 1]])
def test_it_recovers_from_a_lasting_shift(change):
    X, is_odd = stream(1500)
    _, flagged = KernelPCADetector(window=400).score_and_learn(np.vstack([X[:600], change(X[600:])]))
    assert flagged[1100:].mean() == pytest.approx(0.1, abs=0.04)
    assert flagged[1100:][is_odd[1100:]].mean() > 0.95


def test_units_batches_dicts_and_saving_change_nothing(tmp_path):
    X = np.column_stack([stream(330)[0], np.arange(330) == 250])  # with a column that is constant for long
    expected = KernelPCADetector(window=120).score_and_learn(X)[0]
    assert expected[250] > 2 and not expected[:32].any()
    moved = (X + 3) * [1e-200, 1, 1e200, -7, 1e-9]
    assert_allclose(KernelPCADetector(window=120).score_and_learn(moved)[0], expected, rtol=1e-6)
    model, scores = KernelPCADetector(window=120), []
    for t, row in enumerate(pd.DataFrame(X, columns=list("abcde")).to_dict("records")):
        scores.append(model.score_one(dict(reversed(row.items()))))
        model.learn_one(row)
        if t == 170:
            model.save(tmp_path / "model.npz")
            model = gs.load(tmp_path / "model.npz")
    assert_allclose(scores, expected)
    assert -model.score_samples(pd.DataFrame([row])[list("edcba")]) == pytest.approx(model.score_one(X[-1]))


def test_a_wild_value_blinds_nothing_and_scores_stay_ordered():
    X, is_odd = stream(600)
    X[100, 0] = 1e290
    model = KernelPCADetector().fit(X)
    assert average_precision_score(is_odd, -model.score_samples(X)) > 0.9
    assert (np.diff(model.score_samples(np.outer(10.0 ** np.arange(1, 40), np.ones(4)))) < 0).all()
    assert_array_equal(model.fit(np.ones((50, 2))).predict([[1, 1], [1, 1.001]]), [1, -1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1}, "lacks 'b'"),
        ({"a": 1, "b": 2, "c": 3}, "also has 'c'"),
        ({"a": 1, "b": None}, "nan at 'b'"),
        ([1], "2 numbers"),
    ],
)
def test_a_bad_row_is_explained_and_changes_nothing(row, message):
    model = KernelPCADetector()
    model.learn_one({"a": 1, "b": 2})
    for call in (model.learn_one, model.score_one):
        with pytest.raises(gs.InputError, match=message):
            call(row)
    assert model.n_samples_seen_ == 1


def test_it_is_a_step_of_a_river_pipeline():
    preprocessing, anomaly = (pytest.importorskip(f"river.{name}") for name in ("preprocessing", "anomaly"))
    rows = [dict(enumerate(row)) for row in stream(100)[0]]
    pipeline, guard = (
        preprocessing.MaxAbsScaler() | KernelPCADetector(),
        anomaly.QuantileFilter(KernelPCADetector(), q=0.9),
    )
    for row in rows:
        pipeline.learn_one(row)
        guard.learn_one(row)
    assert pipeline.score_one(far := dict.fromkeys(range(4), 50.0)) > 5 and guard.classify(guard.score_one(far))
