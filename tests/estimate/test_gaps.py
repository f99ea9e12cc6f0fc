"""The staged products against the textbook formulas, row by row."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from gramsmith._estimate.gaps import Tier, expected_moments, refitted, tiers_of, whitening


def gappy(kind, n, T, seed=0):
    """Rows in the order that the fit gives them, and a covariance that is not their own."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(T, n)) @ rng.normal(size=(n, n)) / np.sqrt(n)
    if "late" in kind:
        Z[np.arange(T)[:, None] < rng.integers(-T // 2, T - 5, n)] = np.nan
    if "holes" in kind:
        Z[rng.random(Z.shape) < 0.5] = np.nan
        Z[1::7] = Z[0]  # a pattern that repeats
    Z[:, 0] = 1
    B = rng.normal(size=(n, n))
    return Z[:, np.argsort(np.isnan(Z).sum(axis=0), kind="stable")], B @ B.T / n + np.eye(n)


def plain_moments(Z, S):
    total = np.zeros_like(S)
    for row in Z:
        known = ~np.isnan(row)
        slopes = np.linalg.solve(S[np.ix_(known, known)], S[known]).T
        total += np.outer(slopes @ row[known], slopes @ row[known]) + S - slopes @ S[known]
    return total


@pytest.mark.parametrize("kind", ["whole", "late", "holes", "late with holes"])
@pytest.mark.parametrize("n", [6, 80])
def test_expected_moments_are_those_of_each_row(kind, n):
    Z, S = gappy(kind, n, 50)
    np.testing.assert_allclose(expected_moments(tiers_of(Z), whitening(S)), plain_moments(Z, S), atol=1e-9)


@pytest.mark.parametrize("kind", ["late", "late with holes"])
def test_the_staged_step_rests_where_plain_em_does(kind):
    (Z, _), prior = gappy(kind, 8, 60), 3.0
    tiers, W = tiers_of(Z), np.eye(8)
    assert len(tiers) > 2
    for _ in range(200):
        W = refitted(tiers, W, prior)
    S = np.linalg.inv(W.T @ W)
    np.testing.assert_allclose((plain_moments(Z, S) + prior * np.eye(8)) / (len(Z) + prior), S, atol=1e-8)


@pytest.mark.parametrize("n", [6, 80])
def test_the_deviance_is_scipys(n):
    Z, S = gappy("holes", n, 12)
    known = ~np.isnan(Z)
    expected = sum(multivariate_normal(cov=S[np.ix_(k, k)]).logpdf(z[k]) for z, k in zip(Z, known, strict=True))
    assert Tier(Z, 0, n).deviance(whitening(S)) + known.sum() * np.log(2 * np.pi) == pytest.approx(-2 * expected)
