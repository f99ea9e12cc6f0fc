import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import gramsmith as gs
from gramsmith.estimators import OnlineKernelPCA
from tests.learn.online.explicit import capped_pca, features_of, with_duplicates

SORTED = np.linspace(0, 4, 800)[:, None]


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("share", [0.0, 0.02])
@pytest.mark.parametrize(
    ("kernel", "n", "d"),
    [("linear", 120, 5), ("linear", 15, 30), ("rbf", 30, 3), ("poly", 30, 2), ("cosine", 30, 4), ("laplacian", 20, 3)],
)
def test_matches_explicit_features(kernel, n, d, share, center):
    X = with_duplicates(n + 6, d)
    features = X if kernel == "linear" else features_of(pairwise_kernels(X, metric=kernel))
    total, A, mean = capped_pca(features[:n], 2, 0.8, share, center=center)
    model = OnlineKernelPCA(2, kernel=kernel, eta=0.8, share=share, center=center).fit(X[:n])
    a, V = np.linalg.eigh(A)
    scores = (features - mean) @ V[:, :-3:-1]
    assert model.cumulative_loss_ == pytest.approx(total, abs=1e-9)
    assert model.probabilities_[:3] == pytest.approx(1 - np.exp(-a[::-1][: len(model.probabilities_[:3])]), abs=1e-9)
    assert np.abs(model.transform(X)) == pytest.approx(np.abs(scores), abs=1e-8)
    assert model.residuals(X) == pytest.approx(((features - mean) ** 2).sum(1) - (scores**2).sum(1), abs=1e-8)


def test_components_are_orthonormal_and_give_the_scores():
    X = with_duplicates(200, 3)
    model = OnlineKernelPCA(3, gamma=1.0, max_dictionary=40).fit(X)
    B, kept = model.components_, model.dictionary_
    assert np.array_equal(kept, X[model.dictionary_indices_])
    assert B @ rbf_kernel(kept, gamma=1.0) @ B.T == pytest.approx(np.eye(3), abs=1e-8)
    assert rbf_kernel(X, kept, gamma=1.0) @ B.T == pytest.approx(model.transform(X), abs=1e-8)


def adversarial(model, n, d):
    """Always the axis that the model explains least."""
    X = [np.eye(d)[0]]
    model.fit(X)
    for _ in range(n - 1):
        X.append(np.eye(d)[np.argmax(model.residuals(np.eye(d)))])
        model.partial_fit(X[-1][None])
    return np.array(X)


@pytest.mark.parametrize("eta", [0.2, 3.0, "auto"])
@pytest.mark.parametrize("stream", ["random", "low rank", "alternating", "adversarial"])
@pytest.mark.parametrize("k", [1, 3])
def test_the_loss_bound_holds(k, stream, eta):
    rng, model = np.random.default_rng(k), OnlineKernelPCA(k, kernel="linear", eta=eta, share=0)
    if stream == "adversarial":
        X = adversarial(model, 150, k + 1)
    else:
        scales = np.ones(8) if stream == "random" else 0.01 + (np.arange(8) < k)
        X = np.eye(k + 1)[np.arange(200) % (k + 1)] if stream == "alternating" else rng.normal(size=(200, 8)) * scales
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        model.fit(X)
    best = np.linalg.eigvalsh(X.T @ X)[:-k].sum()
    assert 0 < model.cumulative_loss_ <= (model.eta_ * best + k) / (1 - np.exp(-model.eta_))


def test_the_sorted_stream_stays_exact_and_is_sane_under_a_limit():
    # exp(-(x - y)^2) has explicit features exp(-x^2) x^j sqrt(2^j / j!), and 60 of them reach round-off here.
    x, j = SORTED - 2, np.arange(60)
    features = np.exp(-(x**2)) * x**j * np.sqrt(np.cumprod(np.append(1.0, 2 / j[1:])))
    total = capped_pca(features, 5, 1.0, 0.0)[0]
    settings = {"gamma": 1.0, "eta": 1.0, "share": 0}
    assert OnlineKernelPCA(**settings).fit(SORTED).cumulative_loss_ == pytest.approx(total, abs=1e-8)
    for limit in (20, 100):
        model = OnlineKernelPCA(**settings, max_dictionary=limit).fit(SORTED)
        assert len(model.dictionary_) <= limit
        assert model.cumulative_loss_ == pytest.approx(total, rel=0.02)
        assert (model.transform(SORTED) ** 2).sum(axis=1).max() <= 1 + 1e-6


@pytest.mark.parametrize("center", [False, True])
def test_a_limit_above_the_rank_loses_nothing(center):
    X = with_duplicates(400, 6) + 1
    full, small = (OnlineKernelPCA(2, kernel="linear", center=center, max_dictionary=m).fit(X) for m in (None, 12))
    assert small.transform(X) == pytest.approx(full.transform(X), abs=1e-5)


def test_sampled_subspaces_average_to_the_expected_loss():
    X = with_duplicates(61, 5)
    model = OnlineKernelPCA(2, kernel="linear", eta=0.5).fit(X[:-1])
    rng = np.random.default_rng(0)
    draws = [model.sample_subspace(random_state=rng) for _ in range(1500)]
    first, before = draws[0].transform(X), model.cumulative_loss_
    expected = model.partial_fit(X[-1:]).cumulative_loss_ - before
    residuals = np.array([draw.residuals(X[-1:])[0] for draw in draws])
    assert residuals.std() > 0
    assert abs(residuals.mean() - expected) < 4 * residuals.std() / np.sqrt(len(draws))
    assert np.array_equal(draws[0].transform(X), first)
    assert all(draw.components_.any(axis=1).all() for draw in draws[:50])


def test_rows_are_scored_before_they_are_learnt():
    X = with_duplicates(30, 3)
    scores, residuals = OnlineKernelPCA(2, center=True).score_and_learn(X)
    model = OnlineKernelPCA(2, center=True).fit(X[:20])
    assert scores[20] == pytest.approx(model.transform(X[20:21])[0])
    assert residuals[20] == pytest.approx(model.residuals(X[20:21])[0])
    assert residuals[:20].sum() == pytest.approx(model.cumulative_residual_)


def test_scores_keep_their_sign_through_a_stream():
    X = np.random.default_rng(0).normal(size=(300, 3)) * [3, 1, 0.1]
    model = OnlineKernelPCA(2, kernel="linear", max_dictionary=20).fit(X[:50])
    probes = np.array([model.partial_fit(x[None]).transform(np.eye(3)[:2]).diagonal() for x in X[50:]])
    assert (np.sign(probes) == np.sign(probes[0])).all()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_default_rate_ignores_units(scale):
    X = with_duplicates(100, 5)
    plain, scaled = (OnlineKernelPCA(2, kernel="linear").fit(X * s) for s in (1, scale))
    assert scaled.transform(X * scale) / scale == pytest.approx(plain.transform(X), abs=1e-8)


def test_the_default_follows_a_change_and_survives_an_outlier():
    rng = np.random.default_rng(0)
    before, after = (rng.normal(size=(300, 1)) * np.eye(6)[j] + 0.05 * rng.normal(size=(300, 6)) for j in (0, 1))
    model = OnlineKernelPCA(1, kernel="linear").fit(before).partial_fit(1e6 * np.eye(6)[5:])
    assert model.residuals(np.eye(6)[:1]) < 0.01
    assert model.partial_fit(after[:100]).residuals(np.eye(6)[1:2]) < 0.01


def test_huge_eigenvalues_do_not_overflow():
    X = with_duplicates(200, 4)
    model = OnlineKernelPCA(2, kernel="linear", eta=1e6, share=0).fit(X)
    assert 0 < model.cumulative_loss_ < (X**2).sum()
    assert model.probabilities_.sum() == pytest.approx(2)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("value", [0.0, 2.0])
def test_a_constant_stream_gives_zero_columns(value, center):
    X = np.full((40, 3), value)
    model = OnlineKernelPCA(4, kernel="linear", center=center, max_dictionary=10).fit(X)
    assert model.transform(X).shape == (40, 4)
    assert not model.transform(X)[:, 1:].any()
    assert model.residuals(X) == pytest.approx(0, abs=1e-8)


def test_a_kernel_that_is_too_narrow_is_pointed_out():
    with pytest.warns(gs.DataWarning, match="gamma=0.2 .* Standardise"):
        OnlineKernelPCA(1).fit(100 * np.random.default_rng(0).normal(size=(100, 5)))


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 0},
        {"share": 1},
        {"eta": 0},
        {"eta": "fast"},
        {"max_dictionary": 5},
        {"kernel": "sigmoid"},
        {"gamma": -1},
        {"center": "yes"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(gs.InputError, match=next(iter(setting))):
        OnlineKernelPCA(**setting).fit(np.eye(3))
