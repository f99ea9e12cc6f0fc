import sys
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import clarabel
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, sparse

import gramsmith as gs
from gramsmith.sdp import Program, from_completion, from_lp, from_qcqp
from tests.sdp_families import control, max_cut, symmetric, without_optimum

CSDP_VALUES = {0: -187.66267, 4: -290.46419, 7: -560.69077}  # of the control problems, by seed


def test_a_program_of_several_blocks_and_its_dual():
    rng = np.random.default_rng(0)
    C, D, costs = symmetric(rng, 4), rng.standard_normal((3, 3)), np.array([2.0, -1.0, 5.0])
    program = Program(
        [C, costs, sparse.csr_array(D)],
        [([np.eye(4), None, None], 1), ([None, [1, 1, 1], None], 2), ([None, None, sparse.eye_array(3)], 3)],
    )
    assert (program.block_sizes, program.n_constraints) == ((4, -3, 3), 3)
    solution = program.solve()
    values, vectors = np.linalg.eigh(C)
    least = [values[0], -1, np.linalg.eigvalsh((D + D.T) / 2)[0]]
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(np.dot(least, [1, 2, 3]), abs=1e-6)
    assert solution.multipliers == pytest.approx(least, abs=1e-6)
    assert solution.blocks[0] == pytest.approx(np.outer(vectors[:, 0], vectors[:, 0]), abs=1e-4)
    assert solution.x[1] == pytest.approx([0, 2, 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_linear_programs_match_linprog(seed):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((5, 12))
    b, c = A @ rng.random(12), rng.random(12) + A.T @ rng.standard_normal(5)
    expected = optimize.linprog(c, A_eq=A, b_eq=b)
    solution = from_lp(c, sparse.csr_matrix(A) if seed % 2 else A, b).solve()
    assert solution.value == pytest.approx(expected.fun, abs=1e-6)
    assert solution.x == pytest.approx(expected.x, abs=1e-5)


@pytest.mark.parametrize(
    ("program", "status", "value"),
    [
        (from_lp([1, 1], [[1, 1]], [-1]), "infeasible", np.inf),
        (from_lp([-1, 0], [[1, -1]], [0]), "unbounded", -np.inf),
        (from_lp([-1, 0], [[0, 1]], [-1]), "infeasible", np.inf),
        (from_lp([-1, 1]), "unbounded", -np.inf),
        (from_qcqp((None, [1], 0), [([[1]], [0], -1)]), "infeasible", np.inf),
        (from_completion([[1, 2], [2, 1]], fixed=np.ones((2, 2))), "infeasible", np.inf),
        (from_completion([[1, 0.9], [0.9, 1]], fixed=np.ones((2, 2)), upper=0.5), "infeasible", np.inf),
    ],
)
def test_programs_without_a_solution(program, status, value):
    solution = program.solve()
    assert (solution.status, solution.value, solution.x) == (status, value, None)


@pytest.mark.parametrize("seed", range(6))
def test_quadratic_programs_match_a_direct_solve(seed):
    rng = np.random.default_rng(seed)
    n, start = 6, rng.random(6)
    roots = [rng.standard_normal((rank, n)) for rank in (n, 2, n, 0)]
    slopes = 4 * rng.standard_normal((4, n))
    triples = [(R.T @ R, q, np.sum((R @ start) ** 2) - q @ start + 0.5) for R, q in zip(roots, slopes, strict=True)]
    x = cp.Variable(n, nonneg=True)
    f = [(cp.sum_squares(R @ x) if len(R) else 0) - q @ x - c for R, (_, q, c) in zip(roots, triples, strict=True)]
    equality = {"A": np.ones((1, n)), "b": [start.sum()]} if seed % 2 else {}
    rules = [g <= 0 for g in f[1:]] + ([cp.sum(x) == start.sum()] if equality else [])
    expected = cp.Problem(cp.Minimize(f[0]), rules).solve(cp.CLARABEL)
    solution = from_qcqp(triples[0], triples[1:], **equality).solve()
    assert solution.value == pytest.approx(expected, abs=1e-6)
    assert solution.x == pytest.approx(x.value, abs=1e-3)


def test_the_objective_does_not_loosen_the_constraints_and_x_is_not_negative():
    # (x - 3)^2 + (y + 1)^2 in the unit disc
    solution = from_qcqp((np.eye(2), [6, -2], -10), [(np.eye(2), [0, 0], 1)]).solve()
    assert (solution.value, *solution.x) == pytest.approx((5, 1, 0), abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_completions_match_nearest_psd(seed):
    rng = np.random.default_rng(seed)
    n = 5
    A, keywords = symmetric(rng, n) + np.eye(n), {"weights": np.abs(symmetric(rng, n)) + 0.5}
    A[0, 1] = A[1, 0] = np.nan
    if seed & 1:
        A[2, 3] = A[3, 2] = 0.25
        keywords |= {"fixed": A == 0.25, "lower": -0.3, "upper": 0.6, "min_eigenvalue": 0.1}
    if seed & 2:
        M = rng.standard_normal((n, n))
        keywords["constraints"] = [(M, M.trace() + 0.2)]
    expected = (gs.nearest_correlation if seed & 4 else gs.nearest_psd)(A, tol=1e-9, **keywords)
    solution = from_completion(A, unit_diagonal=bool(seed & 4), **keywords).solve()
    assert solution.value == pytest.approx(expected.distance**2, rel=1e-6)
    assert solution.x[~np.isnan(A)] == pytest.approx(expected.matrix[~np.isnan(A)], abs=1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1e4, 1e12])
def test_units_do_not_matter(unit):
    A = symmetric(np.random.default_rng(1), 4)
    assert from_completion(unit * A).solve().value / unit**2 == pytest.approx(gs.nearest_psd(A).distance ** 2, rel=1e-6)
    assert from_lp([unit, 2 * unit], [[1, 1]], [3 * unit]).solve().x / unit == pytest.approx([3, 0], abs=1e-6)
    assert from_lp([1, 2], [[unit, unit]], [3]).solve().x * unit == pytest.approx([3, 0], abs=1e-6)
    far = from_qcqp((np.eye(2), [6 * unit, -2 * unit], -10 * unit**2), [(np.eye(2), [0, 0], unit**2)]).solve()
    assert far.x / unit == pytest.approx([1, 0], abs=1e-5)


def test_a_completion_keeps_its_labels():
    A = pd.DataFrame([[1, 2], [2, 1]], ["a", "b"], ["a", "b"])
    assert from_completion(A).solve().x.loc["a", "b"] == pytest.approx(1.5, abs=1e-4)


def test_the_sdpa_file_states_the_same_program(tmp_path):
    A = symmetric(np.random.default_rng(2), 3)
    program = from_completion(A, unit_diagonal=True, lower=0.1)
    program.write_sdpa(tmp_path / "program.dat-s")
    (m,), (n_blocks,), sizes, costs, *entries = map(str.split, (tmp_path / "program.dat-s").read_text().splitlines())
    assert (int(m), int(n_blocks), sizes) == (len(costs), 8, ["3", *["2"] * 6, "-3"])
    F = [np.zeros((int(m) + 1, abs(int(n)), abs(int(n)))) for n in sizes]
    for *place, value in entries:
        k, block, i, j = map(int, place)
        assert 1 <= i <= j
        F[block - 1][k, i - 1, j - 1] = F[block - 1][k, j - 1, i - 1] = float(value)
    x = cp.Variable(int(m))
    rules = [cp.reshape(x @ f[1:].reshape(int(m), -1), f[0].shape, order="C") >> f[0] for f in F]
    primal = cp.Problem(cp.Minimize(np.array(costs, float) @ x), rules).solve(cp.CLARABEL)
    assert -primal == pytest.approx(gs.nearest_correlation(A, lower=0.1).distance ** 2, rel=1e-6)


def test_the_sdpa_file_is_exact(tmp_path):
    Program([[[1, 0.1], [0.1, 0]], [1 / 3]], [([[[0, 2], [0, 0]], [4]], 1e-20)]).write_sdpa(tmp_path / "p")
    lines = [
        "1",
        "2",
        "2 -1",
        "1e-20",
        "0 1 1 1 -1.0",
        "0 1 1 2 -0.1",
        f"0 2 1 1 {-1 / 3}",
        "1 1 1 2 1.0",
        "1 2 1 1 4.0",
    ]
    assert (tmp_path / "p").read_text().splitlines() == lines


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Program(np.eye(2)), "list of blocks"),
        (lambda: Program([np.ones((2, 3))]), r"shape \(2, 3\)"),
        (lambda: Program([None]), "shape"),
        (lambda: Program([np.eye(2)], [([np.eye(3)], 1)]), "Constraint 0 has shape"),
        (lambda: Program([np.eye(2)], [([None, None], 1)]), "2 blocks"),
        (lambda: Program([np.eye(2)], [[np.eye(2)]]), "not a pair"),
        (lambda: Program([[1, np.nan]]), "NaN"),
        (lambda: from_lp([1, 2], [[1, 1]]), "both"),
        (lambda: from_lp([1, 2], [[1, 1, 1]], [1]), r"shape \(1, 2\)"),
        (lambda: from_lp([]), "not empty"),
        (lambda: from_qcqp(([[1, 2], [2, 1]], [0, 0], 0)), "not convex: Q has the eigenvalue -1"),
        (lambda: from_qcqp((None, [0, 0], 0), [(None, [1], 0)]), "Constraint 0's q"),
    ],
)
def test_bad_input_is_named(build, cause):
    with pytest.raises(gs.InputError, match=cause):
        build()


@pytest.mark.parametrize("seed", [0, 4, 7])
def test_a_badly_scaled_control_problem_has_the_value_that_its_dual_proves(seed):
    objective, constraints = control(seed, size=1e3)
    solution = Program(objective, constraints).solve()
    assert solution.status == "optimal" and solution.value == pytest.approx(solution.multipliers[-1], rel=2e-7)
    for block, X in enumerate(solution.blocks):
        slack = objective[block] - np.tensordot(solution.multipliers, [A[block] for A, _ in constraints], 1)
        assert np.linalg.eigvalsh(X)[0] > -1e-9 * X.max() and np.linalg.eigvalsh(slack)[0] > -1e-9 * slack.max()
    assert solution.value == pytest.approx(CSDP_VALUES[seed], rel=2e-7)


@pytest.mark.parametrize("status", ["infeasible", "unbounded"])
def test_a_planted_ray_is_found(status):
    assert without_optimum(0, status, n=20).solve().status == status


def test_too_few_digits_are_not_called_optimal():
    """Every feasible matrix has the null vector of ones."""
    (C,), constraints = max_cut(0, 14, density=0.3)
    V = linalg.null_space(np.ones((1, 14)))
    exact = Program([-V.T @ C @ V], [([V.T @ A @ V], b) for (A,), b in constraints]).solve().value
    with warnings.catch_warnings(record=True, action="always") as caught:
        solution = Program([-C], [*constraints, ([np.ones((14, 14))], 0)]).solve()
    assert solution.value == pytest.approx(exact, rel=1e-3 if caught else 3e-7)
    assert solution.status == ("stalled" if caught else "optimal")


def test_sparsity_on_which_clarabels_default_decomposition_panics(capfd):
    rng = np.random.default_rng(17)
    n, density = rng.integers(6, 36), rng.uniform(0.02, 0.2)
    C, kept = symmetric(rng, n), rng.random((n, n)) < density
    C *= kept | kept.T
    assert Program([C], [([np.eye(n)], 1)]).solve().value == pytest.approx(np.linalg.eigvalsh(C)[0])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("lie", ["panic", "Solved", "PrimalInfeasible", "DualInfeasible"])
@pytest.mark.parametrize("times", [1, 99])
def test_clarabel_is_not_taken_at_its_word(monkeypatch, lie, times):
    honest, tries = clarabel.DefaultSolver, iter(range(99))

    def solver(*program):
        if next(tries) >= times:
            return honest(*program)
        if lie == "panic":
            raise type("PanicException", (BaseException,), {})
        found = honest(*program).solve()
        return SimpleNamespace(solve=lambda: SimpleNamespace(status=lie, x=found.x, z=np.multiply(found.z, 1.001)))

    monkeypatch.setattr(clarabel, "DefaultSolver", solver)
    with pytest.warns(gs.ConvergenceWarning, match="stalled") if times > 1 else nullcontext():
        solution = from_lp([1, 2], [[1, 1]], [3]).solve()
    assert solution.status == "stalled" if times > 1 else solution.value == pytest.approx(3)


def test_a_limit_is_reported():
    with pytest.warns(gs.ConvergenceWarning):
        assert from_completion([[1, 2], [2, 1]]).solve(max_iter=1).status == "max_iter"


def test_only_solving_needs_clarabel(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "clarabel", None)
    program = from_lp([1], [[1]], [1])
    program.write_sdpa(tmp_path / "p")
    with pytest.raises(gs.GramsmithError, match="extra 'sdp'"):
        program.solve()


def test_a_program_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("gramsmith._memory.available_memory", lambda: 2**30)
    with pytest.raises(gs.InputError, match="standard form needs about"):
        Program([sparse.eye_array(10**4)])
    with pytest.raises(gs.InputError, match="Clarabel's linear system needs about"):
        Program([np.eye(150)]).solve()
