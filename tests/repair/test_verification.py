from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from tests.repair.problems import indefinite, random_problem, repair, symmetric

A = indefinite(np.random.default_rng(0), 8)


@pytest.fixture(scope="module")
def r():
    return gs.nearest_correlation(A)


def check(X, certificate, **keywords):
    return gs.verify(A, X, certificate, unit_diagonal=True, **keywords)


def changed(X, i, j, by):
    X = X.copy()
    X[i, j] += by
    X[j, i] = X[i, j]
    return X


def test_a_result_passes(r):
    verdict = check(r.matrix, r.certificate)
    assert verdict and verdict.reasons == []
    assert (verdict.distance, verdict.lower_bound) == (r.distance, r.lower_bound)


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (lambda X: X + 1e-3 * (A - X), "eigenvalue"),
        (lambda X: changed(X, 2, 2, 1e-15), "must be 1.0"),
        (lambda X: X + np.eye(8, k=1) * 1e-15, "not symmetric"),
        (lambda X: changed(X, 0, 1, np.nan), "nan"),
    ],
)
def test_an_invalid_matrix_is_rejected(r, tamper, reason):
    verdict = check(tamper(r.matrix), r.certificate)
    assert not verdict.valid and not verdict.optimal and reason in verdict.reasons[0]


def test_a_valid_but_farther_matrix_is_not_optimal(r):
    verdict = check(r.matrix + 1e-3 * (np.eye(8) - r.matrix), r.certificate)
    assert verdict.valid and not verdict and "gap" in verdict.reasons[0]


@pytest.mark.parametrize(
    "tamper",
    [
        lambda G: G * 1.1,
        lambda G: -G,
        lambda G: G - 1e-4 * np.eye(8),
        lambda G: G + np.eye(8, k=1) * 1e-9,
        lambda G: G * np.nan,
        lambda G: G[:7, :7],
        lambda G: G * 1e300,
        np.zeros_like,
    ],
)
def test_a_tampered_certificate_is_rejected(r, tamper):
    verdict = check(r.matrix, replace(r.certificate, dual=tamper(r.certificate.dual)))
    assert verdict.valid and not verdict.optimal and verdict.reasons


def test_a_forged_face_or_lift_proves_nothing(r):
    for forged in replace(r.certificate, face=r.certificate), replace(r.certificate, lift=10.0):
        assert not check(np.eye(8), forged)
    assert not check(np.eye(8), replace(r.certificate, lift=10.0, unrounded=np.eye(8)), decimals=3)


@pytest.mark.parametrize("seed", range(30))
def test_no_perturbed_certificate_proves_more_than_the_truth(seed):
    B, keywords = random_problem(seed)
    found, rng = repair(B, **keywords), np.random.default_rng(seed)
    G, y = found.certificate.dual, found.certificate.multipliers
    for size in 1e-8, 1e-4, 1e-1:
        noise = 1 + size * symmetric(rng.normal(size=G.shape))
        forged = replace(found.certificate, dual=G * noise, multipliers=y * (1 + size))
        farther = gs.verify(B, found.matrix * 0 - np.eye(len(B)), forged, **keywords)
        assert farther.lower_bound <= found.distance * (1 + 1e-9)
        assert not gs.verify(B, None, forged, **keywords)


def test_a_certificate_is_for_one_problem(r):
    assert not gs.verify(A, r.matrix, r.certificate)
    assert not check(r.matrix, r.certificate, min_eigenvalue=0.1).valid
    assert not check(r.matrix, r.certificate, constraints=[(np.eye(8), 7.0)]).valid


def test_without_a_certificate_only_validity_is_shown(r):
    verdict = check(r.matrix, None)
    assert verdict.valid and not verdict.optimal


def test_the_answer_is_matched_by_label():
    frame = pd.DataFrame(A, index=list("abcdefgh"), columns=list("abcdefgh"))
    r = gs.nearest_correlation(frame)
    assert gs.verify(frame, r.matrix.iloc[::-1, ::-1], r.certificate, unit_diagonal=True)


def test_a_small_row_cannot_hide_behind_a_large_one():
    X = np.array([[1e12, 0, 0], [0, 1e-12, 2e-12], [0, 2e-12, 1e-12]])
    assert not gs.verify(X, X, None).valid


def test_a_lift_that_no_matrix_can_meet_proves_nothing():
    far = np.where(np.eye(12) == 1, 1.0, 0.9)
    forged = replace(gs.nearest_correlation(np.eye(12)).certificate, dual=1e6 * np.eye(12), lift=1.1, unrounded=far)
    verdict = gs.verify(np.eye(12), far, forged, unit_diagonal=True, decimals=1)
    assert verdict.valid and not verdict.optimal


def test_a_nearly_singular_pair_cannot_be_passed_off_as_singular():
    B = symmetric(np.eye(5) + np.diag([1, 0, 1, -0.5], k=1) + np.diag([0, 0, 0.5], k=2))
    fixed = B == 1
    singular = gs.nearest_correlation(B, fixed=fixed, tol=1e-10)
    B[2, 3] = B[3, 2] = 1 - 4e-8
    u, v = np.array([[1.0, -1, 0, 0, 0], [0, 0, 1, -1, 0]])
    face = replace(singular.certificate.face, dual=np.outer(u, u) + 5e-7 * np.outer(v, v))
    verdict = gs.verify(B, np.eye(5), replace(singular.certificate, face=face), unit_diagonal=True, fixed=fixed)
    assert verdict.lower_bound <= gs.nearest_correlation(B, fixed=fixed, tol=1e-9).distance < 0.9998
