"""What the presolve finds with no solver, in any units; and that the problems it calls singular are then solved."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._repair.presolve.cliques import Graph
from gramsmith._repair.presolve.findings import presolve
from gramsmith._repair.proof.certificate import forced_null_space
from gramsmith._repair.proof.infeasible import Infeasible
from tests.repair.stated import problem_of

N = 10
I, ONES = np.eye(N), np.ones((N, N))
DISTANCE = np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
_rng = np.random.default_rng(0)
M1, M2, NOISE = ((B + B.T) / 2 for B in _rng.standard_normal((3, N, N)))
NOISY = np.where(I, 1, NOISE / 2)


def low_rank(n, rank, seed=1):
    F = np.random.default_rng(seed).standard_normal((n, rank))
    F /= np.linalg.norm(F, axis=1)[:, None]
    return np.where(np.eye(n), 1, F @ F.T)


def entry(i, j):
    return np.outer(I[i], I[j])


def holding(entries, diagonal=True, **keywords):
    """A noisy matrix with these entries fixed, or those of a rank-3 matrix where `entries` is a mask."""
    A, fixed = NOISY.copy(), (I > 0) & diagonal
    if isinstance(entries, np.ndarray):
        return {"A": np.where(entries, low_rank(N, 3), A), "fixed": entries | fixed, **keywords}
    for (i, j), value in entries.items():
        A[i, j] = A[j, i] = value
        fixed[i, j] = True
    return {"A": A, "fixed": fixed, **keywords}


def in_units(case, unit, unlike):
    """The same problem for D X D. A floor allows only a multiple of the identity as D."""
    d = np.sqrt(unit) * 10 ** (np.linspace(-4, 4, N) * (unlike and "min_eigenvalue" not in case))
    D, scaled = np.outer(d, d), {"standardize": bool(case["A"].diagonal().min() > 0), **case}
    for name in {"A", "lower", "upper"} & set(case):
        scaled[name] = D * (case[name] if np.ndim(case[name]) else np.where(I, np.nan, case[name]))
    if "min_eigenvalue" in case:
        scaled["min_eigenvalue"] *= unit
    scaled["constraints"] = [(M / D, b) for M, b in case.get("constraints", ())]
    return scaled


UNITS = pytest.mark.parametrize(("unit", "unlike"), [(1, False), (1e12, False), (1e-12, False), (1, True)])
TRIANGLE = {(0, 1): 0.9, (1, 2): 0.9, (0, 2): -0.9}

IMPOSSIBLE = {
    "fixed outside its bounds": holding({(0, 1): 0.9}, upper=0.5),
    "negative variance": holding({(3, 3): -1}),
    "diagonal below the floor": holding({}, min_eigenvalue=1.1),
    "pair": holding({(0, 1): -1.001}),
    "pair by bound and floor": holding({}, lower=0.6, min_eigenvalue=0.5),
    "covariance of a constant": holding({(0, 0): 0, (0, 1): 1e-3}),
    "covariance of a constant with a free variance": holding({(0, 0): 0, (0, 1): 1}, diagonal=False),
    "triangle": holding(TRIANGLE),
    "triangle of equalities": holding({}, constraints=[(entry(*at), value) for at, value in TRIANGLE.items()]),
    "whole matrix": holding({}) | {"fixed": ONES},
    "too negative": holding({}, upper=-0.12),
    "frustrated cycle": holding({(0, 1): 1, (1, 2): 1, (2, 3): 1, (0, 3): -1}),
    "dependent equalities": holding({}, False, constraints=[(M1, 1), (M2, 2), (I, 9), (0.1 * M1 + 0.3 * M2, 5)]),
    "equalities that differ in a fixed entry": holding({(0, 1): 0.5}, constraints=[(M1, 1), (M1 + entry(0, 1), 1)]),
    "zero equals one": holding({}, False, constraints=[(0 * I, 1)]),
    "negative trace": holding({}, False, constraints=[(I, -1)]),
    "trace of a correlation": holding({}, constraints=[(I, 3)]),
    "centred and positive": holding({}, False, constraints=[(ONES, 0)], lower=0.1),
    "centred above a floor": holding({}, False, constraints=[(ONES, 0)], min_eigenvalue=0.1),
    "average too high": holding({}, constraints=[(ONES, N * N + 1)]),
    "average too low": holding({}, constraints=[(ONES - I, -N - 0.1)]),
}

SINGULAR = {  # with the dimension of the null space
    "zero variance": (holding({(2, 2): 0}, diagonal=False), 1),
    "floor of one": (holding({}, min_eigenvalue=1), N),
    "correlations of one": (holding({(0, 1): 1, (1, 2): -1, (5, 6): 1, (0, 4): 0.3}), 3),
    "lower bound of one": (holding({}, lower=1), N - 1),
    "pair at the floor": (holding({(0, 1): 0.7}, min_eigenvalue=0.3), 1),
    "as negative as can be": (holding({}, upper=-1 / (N - 1)), 1),
    "tight triangle of bounds": (holding({(0, 1): 0.5, (1, 2): 0.5}, upper=np.where(entry(0, 2), -0.5, np.nan)), 1),
    "block": (holding(np.outer(np.arange(N) < 6, np.arange(N) < 6)), 3),
    "band": (holding(DISTANCE <= 4), N - 3),
    "one by equality": (holding({}, constraints=[(entry(0, 1), 1)]), 1),
    "centred": (holding({}, False, constraints=[(ONES, 0)]), 1),
    "centred row by row": (holding({}, False, constraints=[(np.outer(e, ONES[0]), 0) for e in I]), 1),
    "centred, with a twin": (holding({(0, 1): 1}, constraints=[(-ONES, 0)]), 2),
    "highest average": (holding({}, constraints=[(ONES, N * N)]), N - 1),
    "lowest average": (holding({}, constraints=[(ONES - I, -N)]), 1),
}

ORDINARY = {
    "diagonal": holding({}),
    "bounds": holding({}, lower=0.1, upper=0.99),
    "nearly one": holding({(0, 1): 1 - 1e-11}),
    "definite band": holding(DISTANCE <= 2),
    "triangle with free variances": holding(TRIANGLE, diagonal=False),
    "loose triangle of bounds": holding(
        {}, lower=np.where(entry(0, 1), 0.1, np.nan), upper=np.where(entry(1, 2), -0.1, np.nan)
    ),
    "redundant equalities": holding({}, constraints=[(M, M.trace()) for M in (M1, M2, 0.1 * M1 + 0.3 * M2, I, 0 * I)]),
    "indefinite with value zero": holding({}, False, constraints=[(ONES - 0.5 * I, 0), (entry(0, 0) - entry(1, 1), 0)]),
}


@UNITS
@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_cheap_contradictions(name, unit, unlike):
    case = in_units(IMPOSSIBLE[name], unit, unlike)
    with pytest.raises(Infeasible) as caught:
        presolve(problem_of(**case))
    assert gs.verify(X=None, certificate=caught.value.certificate, **case)


@UNITS
@pytest.mark.parametrize("name", SINGULAR)
def test_forced_null_spaces_are_found_and_solved(name, unit, unlike):
    case, nullity = in_units(SINGULAR[name][0], unit, unlike), SINGULAR[name][1]
    problem = problem_of(**case)
    assert forced_null_space(problem, presolve(problem)).shape == (N, nullity)
    result = gs.nearest_psd(**case)
    assert gs.verify(X=result.matrix, certificate=result.certificate, **case)


@UNITS
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_problems_pass(name, unit, unlike):
    assert presolve(problem_of(**in_units(ORDINARY[name], unit, unlike))) is None


@pytest.mark.parametrize("pattern", ["random", "shuffled band", "chain", "star"])
def test_overlapping_blocks_expose_the_whole_null_space(pattern):
    n, rng = 80, np.random.default_rng(2)
    order = rng.permutation(n)
    distance = np.abs(np.subtract.outer(order, order))
    fixed, rank = {
        "random": (rng.random((n, n)) < 0.2, 3),
        "shuffled band": (distance <= 6, 3),
        "chain": (distance <= 1, 1),
        "star": (np.outer(order == 0, np.ones(n)), 1),
    }[pattern]
    K = low_rank(n, rank)
    problem = problem_of(K, fixed=fixed, keep_diagonal=True)
    null_space = forced_null_space(problem, presolve(problem))
    assert null_space.shape[1] == n - rank
    assert np.abs(K @ null_space).max() < 1e-10


def test_the_sweep_finds_every_maximal_clique_of_a_chordal_graph():
    rng = np.random.default_rng(3)
    for _ in range(20):
        start = rng.random(25)
        stop = start + 0.3 * rng.random(25)
        overlap = (start[:, None] <= stop) & (start <= stop[:, None])  # interval graphs are chordal
        found = [set(clique) for clique in Graph(overlap & ~np.eye(25, dtype=bool)).sweep()]
        assert all(overlap[i, j] for clique in found for i, j in combinations(clique, 2))
        for point in start:
            covering = set(np.flatnonzero((start <= point) & (point <= stop)))
            assert len(covering) < 3 or any(covering <= clique for clique in found)


def test_a_face_proves_nothing_of_a_problem_that_does_not_force_it():
    case = IMPOSSIBLE["covariance of a constant with a free variance"]
    with pytest.raises(Infeasible) as caught:
        presolve(problem_of(**case))
    proof = caught.value.certificate
    assert not gs.verify(X=None, certificate=replace(proof, face=None), **case)
    assert not gs.verify(X=None, certificate=proof, **holding({(0, 0): 1e-9, (0, 1): 1}, diagonal=False))


def test_overlapping_blocks_of_a_smooth_kernel_force_nothing():
    x = np.linspace(0, 1, 24)
    K = np.exp(-0.3 * np.subtract.outer(x, x) ** 2)
    assert presolve(problem_of(K, fixed=np.abs(np.subtract.outer(x, x)) < 0.35)) is None
    assert presolve(problem_of(K, fixed=np.outer(x < 0.5, x < 0.5))) is not None
