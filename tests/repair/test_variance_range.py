import pickle

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs

CHAIN = pd.DataFrame([[1, 0.9, None], [0.9, 1, 0.9], [None, 0.9, 1]], [*"abc"], [*"abc"], dtype=float)


def gappy(n, seed, known=0.5):
    """A correlation matrix, the same with gaps, and exposures."""
    rng = np.random.default_rng(seed)
    C = np.corrcoef(rng.normal(size=(n, 2 * n)) + rng.normal(size=2 * n))
    C, hidden = (C + C.T) / 2, np.triu(rng.random((n, n)) > known, 1)
    return C, np.where(hidden | hidden.T, np.nan, C), rng.uniform(-0.3, 1, n)


def assert_certified(found, A, e, constraints=(), **keywords):
    scale = (np.abs(e) @ np.sqrt(np.diag(A))) ** 2
    assert found.status == "optimal" and found.low.bound < found.low <= found.high < found.high.bound
    for end in found:
        assert e @ end.matrix @ e == pytest.approx(end, abs=1e-12 * scale) and abs(end - end.bound) <= 1e-6 * scale
        keywords["fixed"] = ~np.isnan(A)
        assert gs.verify(A, end.matrix, None, constraints=constraints, **keywords).valid
        for value, is_refuted in ((end.bound, True), (float(end), False)):
            tied = [*constraints, (np.outer(e, e), value)]
            assert gs.verify(A, None, end.certificate, constraints=tied, **keywords).valid == is_refuted


def oracle(A, e, lower=None, upper=None, constraints=(), min_eigenvalue=0.0):
    cp = pytest.importorskip("cvxpy")
    X, known = cp.Variable(A.shape, symmetric=True), ~np.isnan(A)
    rules = [X[known] == A[known], X - min_eigenvalue * np.eye(len(A)) >> 0]
    rules += [cp.sum(cp.multiply(M, X)) == b for M, b in constraints] + (
        [] if lower is None else [lower <= X, upper >= X]
    )
    return [cp.Problem(sense(e @ X @ e), rules).solve(solver="CLARABEL") for sense in (cp.Minimize, cp.Maximize)]


def test_the_insurance_example(data):
    A = np.loadtxt(data / "correlation" / "ghp18_insurance.csv", delimiter=",")
    e = np.array([100, 60, 80, 40, 30, 20, 90, 50, 40, 70.0])
    found = gs.variance_range(A, e)
    assert np.sqrt(found).round().tolist() == [301, 388]
    assert list(found) == pytest.approx(oracle(A, e), rel=1e-6)
    assert_certified(found, A, e)


@pytest.mark.parametrize("method", ["interior_point", "admm"])
@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_clarabel_under_every_kind_of_constraint(seed, method, monkeypatch):
    if method == "admm":
        monkeypatch.setattr("gramsmith._repair.variance_range.search._FEW_OBJECTS", 0)
    C, A, e = gappy(9, seed)
    M = np.random.default_rng(seed).normal(size=C.shape)
    each = [{}, {"lower": C - 0.1, "upper": C + 0.2}, {"constraints": [(M, (M * C).sum())]}, {"min_eigenvalue": 0.02}]
    found = gs.variance_range(A, e, **each[seed])
    assert list(found) == pytest.approx(oracle(A, e, **each[seed]), abs=1.1e-6 * np.abs(e).sum() ** 2)
    assert_certified(found, A, e, **each[seed])


def test_a_large_problem_takes_few_steps_and_its_units_do_not_matter():
    _, A, e = gappy(70, 0)
    sizes = np.geomspace(1e-3, 1e4, 70)
    found, rescaled = gs.variance_range(A, e), gs.variance_range(A * np.outer(sizes, sizes), 1e3 * e / sizes)
    assert_certified(found, A, e)
    assert found.n_iter < 600 and rescaled.status == "optimal"
    assert np.array(rescaled) / 1e6 == pytest.approx(list(found), abs=2e-6 * np.abs(e).sum() ** 2)


def test_two_unlinked_books_have_a_closed_form():
    C, _, e = gappy(64, 1)
    first = np.arange(64) < 20
    a, b = (np.sqrt((e * part) @ C @ (e * part)) for part in (first, ~first))
    found = gs.variance_range(np.where(first == first[:, None], C, np.nan), e)
    assert list(found) == pytest.approx([(a - b) ** 2, (a + b) ** 2], abs=1e-6 * np.abs(e).sum() ** 2)


def test_a_whole_matrix_a_forced_twin_and_a_perfect_hedge():
    C, _, e = gappy(5, 0)
    assert list(gs.variance_range(C, e)) == pytest.approx([e @ C @ e] * 2)
    twins = np.array([[1, 1, np.nan], [1, 1, 0.5], [np.nan, 0.5, 1]])
    assert list(gs.variance_range(twins, [1, 1, 1], tol=1e-5)) == pytest.approx([7, 7])
    assert list(gs.variance_range([[1, None], [None, 4]], [2, 1])) == pytest.approx([0, 16], abs=1e-6)


def test_exposures_align_by_label_and_the_result_is_stored(tmp_path):
    found = gs.variance_range(CHAIN, pd.Series({"c": 3, "a": -1, "b": 0}))
    assert list(found) == pytest.approx([4, 10 - 6 * 0.62]) == list(gs.variance_range(CHAIN, {"a": -1, "c": 3}))
    found.save(tmp_path / "range.npz")
    for low, high in (gs.load(tmp_path / "range.npz"), pickle.loads(pickle.dumps(tuple(found)))):
        assert (low, high.bound) == (found.low, found.high.bound) and low.matrix.equals(found.low.matrix)
        assert high.matrix.loc["a", "c"] == pytest.approx(0.62)


@pytest.mark.parametrize(
    ("exposures", "words"),
    [
        (pd.Series({"a": 1, "b": 1, "d": 1}), "lack 'c' and add 'd'"),
        ({"A": 1}, "Did you mean 'a'"),
        ([1, 2], "one number for each"),
        ([1, np.nan, 1], "exposure of 'b' is nan"),
        ([0, 0, 0], "Every exposure is 0"),
        ([1e200, 0, 0], "overflow"),
    ],
)
def test_faulty_exposures_are_named(exposures, words):
    with pytest.raises(gs.InputError, match=words):
        gs.variance_range(CHAIN, exposures)


@pytest.mark.parametrize("n", [4, 62])
def test_a_matrix_with_no_completion_is_proved_so(n):
    A = np.where(np.eye(n), 1.0, np.nan)
    for i, j, value in (0, 1, 0.9), (1, 2, 0.9), (2, 3, 0.9), (0, 3, -0.9):
        A[i, j] = A[j, i] = value
    with pytest.raises(gs.InfeasibleError) as caught:
        gs.variance_range(A, np.ones(n))
    assert len(caught.value.conflicts) == 4 and gs.verify(A, None, caught.value.certificate, fixed=~np.isnan(A))


@pytest.mark.parametrize("n", [9, 70])
def test_a_search_that_is_stopped_warns_and_its_bounds_still_hold(n):
    _, A, e = gappy(n, 0)
    with pytest.warns(gs.ConvergenceWarning):
        stopped = gs.variance_range(A, e, max_iter=3)
    low, high = gs.variance_range(A, e)
    assert stopped.status == "max_iter" and stopped.low.bound < low and high < stopped.high.bound < np.inf
