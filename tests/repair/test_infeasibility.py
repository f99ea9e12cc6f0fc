"""Infeasibility as a finding: proven, and named within the objects that cause it."""

import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs

SOLVERS = ["admm", "interior_point_dual", "interior_point_primal"]
CYCLE = {(0, 1): 0.9, (1, 2): 0.9, (2, 3): 0.9, (0, 3): -0.9}


def correlation(rng, n, rank=None):
    F = rng.standard_normal((n, rank or 3 * n))
    F /= np.linalg.norm(F, axis=1)[:, None]
    return np.where(np.eye(n), 1, F @ F.T)


def entry(n, i, j):
    return sparse.coo_array(([1.0], ([i], [j])), shape=(n, n))


def planted(kind, size, seed, n=100, harmless=0.1):
    """A noisy correlation matrix with a conflict on `size` objects, and the pairs that make it up."""
    rng = np.random.default_rng(seed)
    objects = rng.choice(n, size, replace=False).tolist()
    fixed = np.triu(rng.random((n, n)) < harmless, 1)
    fixed[np.ix_(objects, objects)] = False
    A = correlation(rng, n) + np.where(fixed | fixed.T, 0, correlation(rng, n, 4) - correlation(rng, n, 4)) / 4
    if kind == "clique":
        values = dict.fromkeys(combinations(objects, 2), -1.1 / (size - 1))
    else:
        values = {(objects[k - 1], objects[k]): 0.9 if k else -0.9 for k in range(size)}
    keywords = {"fixed": fixed, "lower": np.full((n, n), np.nan), "upper": np.full((n, n), np.nan), "constraints": []}
    for (i, j), value in values.items():
        if kind == "bounds":
            keywords["lower" if value > 0 else "upper"][i, j] = value
        elif kind == "equalities":
            keywords["constraints"].append((entry(n, i, j), value))
        else:
            A[i, j] = A[j, i] = value
            fixed[i, j] = True
    return A, keywords, {tuple(sorted(pair)) for pair in values}


def holding(entries, n=8):
    A, fixed = correlation(np.random.default_rng(0), n, 2), np.zeros((n, n), bool)
    for (i, j), value in entries.items():
        A[i, j] = A[j, i] = value
        fixed[i, j] = True
    return A, fixed


def refuted(A, unit_diagonal=True, **keywords):
    """The error, which must come well before the limit and carry a proof."""
    with pytest.raises(gs.InfeasibleError) as caught:
        (gs.nearest_correlation if unit_diagonal else gs.nearest_psd)(A, **{"max_iter": 400} | keywords)
    assert gs.verify(A, None, caught.value.certificate, unit_diagonal=unit_diagonal, **keywords)
    return caught.value


@pytest.mark.parametrize("size", [3, 4, 5])
@pytest.mark.parametrize("kind", ["clique", "cycle", "bounds", "equalities"])
def test_a_conflict_among_a_hundred_objects_is_named_exactly(kind, size):
    A, keywords, pairs = planted(kind, size, seed=size)
    assert set(refuted(A, **keywords).conflicts) == pairs


@pytest.mark.parametrize("solver", ["admm", "interior_point"])
@pytest.mark.parametrize("kind", ["cycle", "bounds"])
def test_whichever_solver_ran(kind, solver):
    A, keywords, pairs = planted(kind, 4, seed=7, harmless=0.04)
    A[~(keywords["fixed"] | keywords["fixed"].T)] = np.nan
    assert set(refuted(A, solver=solver, **keywords).conflicts) == pairs


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_unlike_variances_of_which_most_are_free(unit):
    A, keywords, pairs = planted("cycle", 4, seed=8, n=40)
    objects = sorted({k for pair in pairs for k in pair})
    keywords["fixed"][objects, objects] = True
    d = 10 ** np.random.default_rng(8).uniform(-2, 2, 40)
    error = refuted(unit * A * np.outer(d, d), False, fixed=keywords["fixed"])
    assert set(error.conflicts) == pairs | {(k, k) for k in objects}


@pytest.mark.parametrize("solver", ["admm", "interior_point"])
def test_a_slight_conflict_does_not_run_to_the_limit(solver):
    A, fixed = holding(dict.fromkeys(CYCLE, np.cos(0.5)) | {(0, 3): np.cos(1.5) - 1e-5}, n=30)
    assert set(refuted(A, fixed=fixed, solver=solver).conflicts) == set(CYCLE)


_B = np.random.default_rng(1).standard_normal((8, 8))
_UNIT_VARIANCES = {(k, k): 1 for k in range(4)}
HARD = {  # fixed entries, equalities and other keywords; the variances are free unless they are fixed here
    "ones that force another": (_UNIT_VARIANCES | dict.fromkeys(CYCLE, 1) | {(0, 3): 0.5}, [], {}),
    "cycle beside a twin": (_UNIT_VARIANCES | CYCLE | {(4, 4): 1, (5, 5): 1, (4, 5): 1}, [], {}),
    "twins that differ": ({(0, 0): 1, (1, 1): 1, (0, 1): 1, (0, 2): 0.5, (1, 2): 0.3}, [], {}),
    "cycle in a centred kernel": (_UNIT_VARIANCES | CYCLE, [(np.ones((8, 8)), 0)], {}),
    "cycle beside dense equalities": (_UNIT_VARIANCES | CYCLE, [(_B, 1), (np.eye(8), 20)], {}),
    "covariance beyond the trace": ({(0, 1): 3}, [(np.eye(8), 4)], {}),
    "equalities with a definite difference": ({}, [(_B + _B @ _B.T, 1), (_B, 2)], {}),
    "equalities that differ in a bounded entry": ({}, [(_B + entry(8, 0, 1), 1), (_B, 2)], {"lower": 0}),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", HARD)
def test_rays_become_proofs_with_faces_equalities_and_free_variances(name, solver):
    entries, constraints, keywords = HARD[name]
    A, fixed = holding(entries)
    error = refuted(A, False, fixed=fixed, constraints=constraints, solver=solver, **keywords)
    if name.startswith("cycle"):
        assert set(error.conflicts) == {*_UNIT_VARIANCES, *CYCLE}


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_correlation_of_exactly_one_is_solved(solver):
    A, fixed = holding({(0, 1): 1})
    result = gs.nearest_correlation(A, fixed=fixed, solver=solver, tol=1e-9)
    # The twins are one object of twice the weight, whose correlations are their means.
    merged = A[1:, 1:].copy()
    merged[0, 1:] = merged[1:, 0] = A[:2, 2:].mean(axis=0)
    expected = gs.nearest_correlation(merged, weights=[2**0.5, *[1] * 6], tol=1e-9).matrix
    assert (result.status, result.singular, result.matrix[0, 1]) == ("optimal", True, 1)
    assert result.matrix[1:, 1:] == pytest.approx(expected, abs=1e-4)  # a gap of tol leaves entries its root


@pytest.mark.filterwarnings("ignore::gramsmith.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(25))
def test_a_feasible_problem_is_never_called_infeasible(seed):
    rng = np.random.default_rng(seed)
    d = 10 ** rng.uniform(-2, 2, 9)
    K, M = correlation(rng, 9, rank=1 + seed % 4) * np.outer(d, d), rng.standard_normal((9, 9)) / np.outer(d, d)
    fixed = np.triu(rng.random((9, 9)) < 0.4)
    A = np.where(fixed | fixed.T, K, np.outer(d, d))
    constraints = [(M, np.vdot(M, K)), (M / 3, np.vdot(M / 3, K))][: seed % 3]
    result = gs.nearest_psd(A, fixed=fixed, constraints=constraints, standardize=True, max_iter=60)
    assert result.lower_bound <= np.linalg.norm((K - A) / np.outer(d, d)) * (1 + 1e-9)


def test_the_message_gives_labels_values_and_a_remedy():
    A, fixed = holding({(0, 1): 0.9, (1, 2): 0.9, (3, 4): 0.2}, n=5)
    upper = np.where(entry(5, 0, 2).toarray(), -0.9, np.nan)
    error = refuted(pd.DataFrame(A, list("abcde"), list("abcde")), fixed=fixed, upper=upper, min_eigenvalue=0.01)
    assert error.conflicts == [("a", "b"), ("a", "c"), ("b", "c")]
    assert (
        "no correlation matrix in which ('a', 'b') is 0.9, ('a', 'c') is at most -0.9 and ('b', 'c') is 0.9. "
        "Change or drop at least one of these."
    ) in str(error)
    assert pickle.loads(pickle.dumps(error)).conflicts == error.conflicts


@pytest.mark.parametrize(
    ("entries", "keywords", "words", "conflicts"),
    [
        ({(1, 2): 0.9}, {"upper": 0.5}, "(1, 2) is fixed at 0.9, and its upper bound is 0.5", [(1, 2)]),
        ({(1, 2): -0.9, (3, 4): -1}, {"lower": 0}, "lower bound is 0. Widen the bound, or free it. 1 more", [(1, 2)]),
        ({(3, 3): 2}, {}, "(3, 3) is fixed at 2, and the diagonal must be 1", [(3, 3)]),
        ({(3, 3): 0.5}, {}, "(3, 3) is fixed at 0.5, and the diagonal must be 1", [(3, 3)]),
        ({}, {"min_eigenvalue": 1.5}, "no eigenvalue below 1.5 in which (0, 0) is 1", [(0, 0)]),
        ({(0, 1): 0.9}, {"min_eigenvalue": 0.2}, "or lower min_eigenvalue", [(0, 1)]),
        ({(0, 1): 0.5, (1, 2): 0.5, (0, 2): -0.5001}, {}, "miss by only 7e-05", [(0, 1), (0, 2), (1, 2)]),
        ({}, {"constraints": [(np.eye(8), 8), (entry(8, 2, 5), 2)]}, "constraint 1, on (2, 5), gives 2", [(2, 5)]),
        ({}, {"constraints": [(np.zeros((8, 8)), 1)]}, "constraint 0, whose matrix is zero", []),
    ],
)
def test_each_kind_of_cause_is_put_in_words(entries, keywords, words, conflicts):
    A, fixed = holding(entries)
    error = refuted(A, fixed=fixed, **keywords)
    assert words in str(error)
    assert error.conflicts == conflicts


def test_a_conflict_of_many_is_cut_to_the_fewest_objects():
    error = refuted(np.eye(40), upper=-0.18)  # m objects can average no less than -1 / (m - 1)
    assert len({k for pair in error.conflicts for k in pair}) == 7
    assert "6 more constraints" in str(error)


def test_with_no_time_left_the_first_proof_is_given():
    A, keywords, _ = planted("clique", 3, seed=0, n=20)
    assert len(refuted(A, fixed=np.ones((20, 20)), max_time=0).conflicts) == 190
    assert len(refuted(A, fixed=keywords["fixed"]).conflicts) == 3


def test_a_proof_holds_only_for_its_problem():
    A, fixed = holding(CYCLE)
    proof = refuted(A, fixed=fixed).certificate
    assert not gs.verify(np.abs(A), None, proof, unit_diagonal=True, fixed=fixed)
    assert not gs.verify(A, None, proof, fixed=fixed)
    hollow = replace(proof, dual=proof.dual - np.diag(proof.dual.diagonal()))
    assert not gs.verify(A, None, hollow, unit_diagonal=True, fixed=fixed)


def test_equalities_that_nearly_cancel_are_not_taken_to_cancel():
    constraints = [(_B, 1), (_B + 1e-6 * np.eye(8), 2)]  # met by a matrix of trace 1e6
    proof = refuted(np.eye(8), False, constraints=[(_B, 1), (_B, 2)]).certificate
    assert not gs.verify(np.eye(8), None, proof, constraints=constraints)
