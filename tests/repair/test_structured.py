"""Shrinking, a cap on the condition, a rank and factors: against published figures and independent solvers."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy import optimize, stats

import gramsmith as gs
from benchmarks.structured import exponential_decay
from benchmarks.workloads import hide, noisy_correlation, weights

CALLS = {
    "shrink": lambda A, **options: gs.shrink(A, **options),
    "condition": lambda A, **options: gs.conditioned_correlation(A, 20, **options),
    "rank": lambda A, **options: gs.low_rank_correlation(A, 2, **options),
    "factors": lambda A, **options: gs.factor_correlation(A, 2, **options),
}


def uniform(n, seed=0):
    upper = np.triu(np.random.default_rng(seed).uniform(-1, 1, (n, n)), 1)
    return upper + upper.T + np.eye(n)


def block(n, size):
    return np.maximum.outer(np.arange(n), np.arange(n)) < size


def test_shrinking_matches_nags_example():
    A = np.zeros((5, 5))
    A[np.triu_indices(5, 1)] = -0.0991, 0.5665, -0.5653, -0.3441, -0.4273, 0.8474, 0.4975, -0.1837, -0.0585, -0.2713
    A += A.T + np.eye(5)
    r = gs.shrink(A, fixed=block(5, 3))
    assert (r.status, round(r.alpha, 4), round(r.distance, 4)) == ("optimal", 0.3232, 0.5624)
    assert np.array_equal(r.matrix[:3, :3], A[:3, :3])


@pytest.mark.parametrize("floor", [None, 0.0, 0.05])
@pytest.mark.parametrize("kind", ["diagonal", "target", "weights", "covariance"])
def test_alpha_is_the_generalised_eigenvalue(kind, floor):
    A, T, options = uniform(12), np.eye(12), {}
    if kind == "target":
        T = options["target"] = 0.3 + 0.7 * T
    elif kind == "weights":
        options["weights"] = np.linspace(0, 0.5, 12)
        T = np.where(T, 1, np.outer(options["weights"], options["weights"]) * A)
    elif kind == "covariance":
        A = A * np.outer(*[np.geomspace(1, 30, 12)] * 2)
        T = np.diag(A.diagonal())
    shift = (floor or 0) * np.eye(12)
    mu = scipy.linalg.eigvalsh(A - shift, T - shift)[0]
    r = gs.shrink(A, min_eigenvalue=floor, **options)
    assert r.status == "optimal" and r.alpha == pytest.approx(mu / (mu - 1), abs=1e-6 if floor is None else 1e-12)
    np.testing.assert_allclose(r.matrix, (1 - r.alpha) * A + r.alpha * T, atol=1e-12)
    np.testing.assert_allclose(r.target, T)
    assert np.array_equal(r.matrix.diagonal(), A.diagonal())
    stats.multivariate_normal(cov=r.matrix, allow_singular=floor == 0)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_shrinking_does_not_depend_on_the_units(scale):
    assert gs.shrink(uniform(8) * scale).alpha == pytest.approx(gs.shrink(uniform(8)).alpha, abs=1e-12)


def test_shrinking_to_a_singular_target():
    twins = np.array([[1, 1, 1.25], [1, 1, 1.25], [1.25, 1.25, 1]])
    r = gs.shrink(twins, fixed=block(3, 2))
    assert r.status == "optimal" and r.singular and r.alpha == pytest.approx(0.2)
    twins[0, 2] = twins[2, 0] = 0.5  # twins cannot differ, so nothing short of the target will do
    assert gs.shrink(twins, fixed=block(3, 2)).alpha == pytest.approx(1, abs=1e-6)
    assert gs.shrink(np.pad(uniform(5), (0, 1))).alpha == pytest.approx(gs.shrink(uniform(5)).alpha, abs=1e-6)


def test_fixed_entries_that_zeros_do_not_suit_are_completed_or_proved_impossible():
    A = np.array([[1, 0.9, -0.5], [0.9, 1, 0.9], [-0.5, 0.9, 1]])
    with pytest.warns(gs.DataWarning, match="completion"):
        r = gs.shrink(A, fixed=A > 0)
    assert r.target[0, 2] == pytest.approx(0.81) and r.matrix[0, 2] == pytest.approx(0.62) and r.matrix[0, 1] == 0.9
    with pytest.raises(gs.InfeasibleError):
        gs.shrink(A, fixed=np.ones((3, 3)))


@pytest.mark.parametrize("cap", [1.5, 30, 1e4])
def test_the_cap_agrees_with_cvxpy(cap):
    cp = pytest.importorskip("cvxpy")
    A, X, t = uniform(9), cp.Variable((9, 9), symmetric=True), cp.Variable()
    inside = [cp.diag(X) == 1, X >> t * np.eye(9), cap * t * np.eye(9) >> X]
    least = cp.Problem(cp.Minimize(cp.norm(X - A, "fro")), inside).solve(cp.CLARABEL)
    r = gs.conditioned_correlation(A, cap)
    assert r.status == "optimal" and r.distance == pytest.approx(least, abs=1e-5) and r.lower_bound <= least + 1e-7
    np.testing.assert_allclose(r.matrix, X.value, atol=1e-3)


@pytest.mark.parametrize("cap", [1, 1.001, 10, 1e6, 1e15])
@pytest.mark.parametrize("A", [uniform(2), uniform(110), np.ones((6, 6)), np.kron(np.eye(3), uniform(4))])
def test_every_cap_is_met_and_proved(A, cap):
    r = gs.conditioned_correlation(A, cap)
    assert r.status == "optimal" and gs.verify(A, r.matrix, r.certificate, max_condition=cap)
    assert np.linalg.cond(r.matrix) <= cap and r.condition == pytest.approx(np.linalg.cond(r.matrix), rel=1e-4)
    stats.multivariate_normal(cov=r.matrix)


@pytest.mark.parametrize(("rank", "distance"), [(2, 156.392381), (5, 78.828747), (20, 15.706870), (125, 1.047921)])
def test_the_rank_table(rank, distance):
    r = gs.low_rank_correlation(exponential_decay(), rank)
    assert round(r.distance, 6) == distance and r.status == ("stationary" if rank == 2 else "optimal")
    assert r.factor.shape == (500, rank) and r.singular
    np.testing.assert_allclose(r.factor @ r.factor.T, r.matrix, atol=1e-13)


def test_the_rank_matches_nags_example():
    r = gs.low_rank_correlation(np.eye(4) - np.eye(4, k=1) - np.eye(4, k=-1), 2)
    assert (r.status, round(r.distance**2 / 2, 4)) == ("optimal", 0.3082)


def least_by_scipy(A, W, width, factors):
    n, rng = len(A), np.random.default_rng(1)

    def errors(flat):
        Y = flat.reshape(n, -1)
        L = (Y / np.linalg.norm(Y, axis=1, keepdims=True))[:, :width]
        return np.nan_to_num(W * (L @ L.T - A))[np.triu_indices(n, 1)]

    starts = rng.normal(size=(3, n * (width + factors)))
    return min(2 * np.sqrt(optimize.least_squares(errors, start, max_nfev=30).cost) for start in starts)


@pytest.mark.parametrize("factors", [False, True])
@pytest.mark.parametrize("kind", ["even", "vector", "matrix", "gaps"])
def test_no_other_solver_gets_lower_and_none_gets_below_the_bound(kind, factors):
    A = hide(uniform(7), 0.85) if kind == "gaps" else uniform(7)
    given = {"vector": np.linspace(1, 3, 7) * 1e-6, "matrix": 1e6 + 2e4 * weights("uniform", 7)}.get(kind)
    W = 1.0 if given is None else np.outer(given, given) if given.ndim == 1 else given
    r = (gs.factor_correlation if factors else gs.low_rank_correlation)(A, 2, weights=given)
    least = least_by_scipy(A, W / np.max(W), 2, factors) * np.max(W)
    assert r.lower_bound <= r.distance <= least * (1 + 1e-7) and r.status in ("optimal", "stationary")
    assert r.distance == pytest.approx(np.linalg.norm(np.nan_to_num(W * (r.matrix - A))))
    assert r.lower_bound > 0 or kind == "gaps" or factors


def test_rank_one_is_the_best_choice_of_signs():
    A = uniform(8)
    signs = 1 - 2 * ((np.arange(256)[:, None] >> np.arange(8)) & 1)
    r = gs.low_rank_correlation(A, 1)
    assert r.distance == pytest.approx(min(np.linalg.norm(np.outer(y, y) - A) for y in signs))


def test_a_rank_that_does_not_bind_gives_the_nearest_correlation_matrix():
    A, w = uniform(15), np.linspace(1, 4, 15)
    r = gs.low_rank_correlation(A, 15, weights=w)
    assert r.status == "optimal" and r.distance == pytest.approx(gs.nearest_correlation(A, weights=w).distance)
    assert gs.verify(A, r.matrix, r.certificate, rank=15, weights=w)


def test_a_start_with_rows_of_zero_still_finds_the_tight_frame():
    r = gs.low_rank_correlation(np.eye(90), 3)
    assert r.distance**2 == pytest.approx(90**2 / 3 - 90) and r.status == "optimal"


def test_planted_factors_are_recovered_through_gaps():
    L = np.random.default_rng(0).uniform(-0.55, 0.55, (70, 3))
    truth = L @ L.T + np.diag(1 - (L**2).sum(axis=1))
    r = gs.factor_correlation(hide(truth, 0.5), 3)
    assert r.status == "optimal" and np.abs(r.matrix - truth).max() < 1e-6
    np.testing.assert_allclose(r.loadings @ r.loadings.T + np.diag(r.unique_variances), r.matrix, atol=1e-14)


def test_a_heywood_case_is_named_and_stays_definite():
    r = gs.factor_correlation(pd.DataFrame([[1, 0.9, 0.8], [0.9, 1, 0.4], [0.8, 0.4, 1]], [*"abc"], [*"abc"]), 1)
    assert r.status == "stationary" and "variance of 'a' (a Heywood case)" in " ".join(repr(r).split())
    stats.multivariate_normal(cov=gs.factor_correlation(np.ones((30, 30)), 2).matrix)


def test_a_matrix_that_already_fits_comes_back_unchanged():
    C = np.corrcoef(np.random.default_rng(0).normal(size=(6, 40)))
    thin = np.corrcoef(np.random.default_rng(0).normal(size=(130, 4)))
    C, thin = (np.triu(M, 1) + np.triu(M, 1).T + np.eye(len(M)) for M in (C, thin))
    for A, r in (C, gs.shrink(C)), (C, gs.conditioned_correlation(C, 20)), (thin, gs.low_rank_correlation(thin, 3)):
        assert np.array_equal(r.matrix, A) and r.status == "optimal" and repr(r).startswith("Already a")


@pytest.mark.parametrize(("keyword", "value", "lower"), [("max_condition", 20, 19.9), ("rank", 3, 2)])
def test_the_verifier_passes_only_what_is_proved(keyword, value, lower):
    A, rng = exponential_decay(30), np.random.default_rng(0)
    solve = gs.low_rank_correlation if keyword == "rank" else gs.conditioned_correlation
    r, worse = solve(A, value), solve(A, lower)
    assert gs.verify(A, r.matrix, r.certificate, **{keyword: value})
    assert not gs.verify(A, r.matrix, r.certificate, **{keyword: lower}).valid
    assert not gs.verify(A, r.matrix, r.certificate, unit_diagonal=True)
    noise = rng.normal(size=A.shape)
    duals = [worse.certificate.dual, np.eye(3), 1e200 * (noise + noise.T), np.full_like(A, np.nan), -1e3 * np.eye(30)]
    duals += [r.certificate.dual * scale + size * (noise + noise.T) for scale in (0.9, 1.1) for size in (0, 1e-3)]
    for dual in duals:
        found = gs.verify(A, worse.matrix, type(r.certificate)(dual, np.zeros(0)), **{keyword: value})
        assert found.valid and not found.optimal and found.lower_bound <= r.distance
    with pytest.raises(gs.InputError, match=f"{keyword} cannot be combined with fixed"):
        gs.verify(A, r.matrix, r.certificate, fixed=np.eye(30), **{keyword: value})


@pytest.mark.parametrize("name", CALLS)
def test_each_has_labels_changes_storage_and_a_report(name, tmp_path):
    names = [*"abcdef"]
    A = pd.DataFrame(uniform(6), names, names)
    r = CALLS[name](A[names[::-1]])
    assert np.array_equal(r.matrix, CALLS[name](uniform(6)).matrix) and list(r.matrix.columns) == names
    assert np.array_equal(r.matrix, r.matrix.T) and (np.diag(r.matrix) == 1).all()
    assert np.linalg.norm(r.changes()["change"]) * np.sqrt(2) == pytest.approx(r.distance)
    r.save(tmp_path / "r.npz")
    again = gs.load(tmp_path / "r.npz")
    assert type(again) is type(r) and repr(again) == repr(r) and again.matrix.equals(r.matrix)
    again.report(tmp_path / "r.xlsx")
    again.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert repr(r).splitlines()[0] in page and "nearest valid matrix" not in page
    assert CALLS[name]([[1.0]] if name in ("shrink", "condition") else np.ones((2, 2))).status == "optimal"


@pytest.mark.parametrize("name", ["condition", "rank", "factors"])
@pytest.mark.parametrize(("limit", "value"), [("max_iter", 1), ("max_time", 0)])
def test_a_limit_leaves_a_valid_matrix_and_a_warning(name, limit, value):
    with pytest.warns(gs.ConvergenceWarning, match=limit):
        r = CALLS[name](noisy_correlation(30), **{limit: value})
    assert r.status == limit and r.feasible and gs.verify(r.matrix, r.matrix, None, unit_diagonal=True).valid


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: gs.low_rank_correlation(A, 0), "rank must be a whole number of at least 1"),
        (lambda A: gs.low_rank_correlation(A, 2.5), "rank must be a whole number"),
        (lambda A: gs.factor_correlation(A, 7), "7 factors are more than the matrix's 6 rows"),
        (lambda A: gs.factor_correlation(A, 1, weights=np.arange(6)), "Nothing is known of how 0"),
        (lambda A: gs.conditioned_correlation(A, 0.5), "max_condition must be at least 1"),
        (lambda A: gs.conditioned_correlation(hide(A, 0.7), 5), "needs every entry"),
        (lambda A: gs.shrink(hide(A, 0.7)), "needs every entry"),
        (lambda A: gs.low_rank_correlation(A * 1e200, 2), "Rescale"),
        (lambda A: gs.shrink(A, A), "target has the least eigenvalue"),
        (lambda A: gs.shrink(A, hide(np.eye(6), 0.5)), "target is unknown"),
        (lambda A: gs.shrink(A, min_eigenvalue=2), "least is 2 or more"),
        (lambda A: gs.shrink(A, weights=np.full(6, 2)), "The largest here is 2"),
        (lambda A: gs.shrink(np.triu(A)), "symmetrize"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(call, message):
    with pytest.raises(gs.InputError, match=message):
        call(uniform(6))
