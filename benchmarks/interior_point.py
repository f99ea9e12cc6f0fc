"""The interior-point method: against cvxpy with Clarabel, its two forms against each other, and against ADMM."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

import gramsmith as gs
from benchmarks.harness import print_table, timed
from benchmarks.workloads import Matrix, digits_kernel, hide, noisy_correlation, weights
from gramsmith._cli.demo.xor_experiment import Experiment

Rows = Iterator[Sequence[object]]


def xor_kernel(n: int, seed: int = 0) -> Matrix:
    """The kernel (x'z)^2 of points that are uniform on the square [-1, 1]^2. Its rank is 3."""
    points = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return (points @ points.T) ** 2


def _error(X: Matrix, K: Matrix) -> str:
    return f"{np.linalg.norm(X - K) / np.linalg.norm(K):.0e}"


def _with_clarabel(A: Matrix) -> tuple[Matrix, str]:
    import cvxpy as cp

    X, known = cp.Variable(A.shape, PSD=True), ~np.isnan(A)
    problem = cp.Problem(cp.Minimize(cp.norm(X[known] - A[known])))
    problem.solve(solver="CLARABEL")
    return X.value, problem.status


def clarabel() -> None:
    """XOR with 100 points and a fifth of the pairs, whole calls."""
    K = xor_kernel(100)
    A = hide(K, 0.2)
    _with_clarabel(A[:5, :5])  # imports cvxpy
    peer_seconds, (X, status) = timed(partial(_with_clarabel, A), repeats=1)

    def rows() -> Rows:
        yield "cvxpy with Clarabel", peer_seconds, 1.0, status, _error(X, K)
        for keywords in {}, {"solver": "interior_point"}, {"solver": "interior_point", "tol": 1e-9}:
            seconds, result = timed(partial(gs.nearest_psd, A, **keywords))
            name = ", ".join(f"{key}={value!r}" for key, value in keywords.items()) or f"default ({result.solver})"
            yield name, seconds, peer_seconds / seconds, result.status, _error(result.matrix, K)

    print_table(("call", "seconds", "times faster", "status", "error of the kernel"), rows())


def masks() -> None:
    """The same problem on ten samples and masks, since a first-order method's time depends on the draw."""
    problems = [hide(xor_kernel(100, seed), 0.2, seed + 1) for seed in range(10)]

    def rows() -> Rows:
        for solver in "auto", "interior_point":
            runs = [timed(partial(gs.nearest_psd, A, solver=solver), 1) for A in problems]
            assert all(result.status == "optimal" for _, result in runs)
            yield solver, *map(float, np.percentile([seconds for seconds, _ in runs], [0, 50, 100]))

    print_table(("solver", "least seconds", "median", "most"), rows())


def crossover() -> None:
    """Both forms on XOR with 70 points and a ridge, the known entries fixed."""
    K = xor_kernel(70) + 0.01 * np.eye(70)  # the ridge keeps presolve from shrinking the problem first

    def rows() -> Rows:
        for observed in 0.1, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.9:
            A = hide(K, observed)
            known = ~np.isnan(A)
            seconds = []
            for form in "dual", "primal":
                took, result = timed(partial(gs.nearest_psd, A, fixed=known, solver=f"interior_point_{form}"), 2)
                assert (result.status, result.centred) == ("optimal", True)
                seconds.append(took)
            faster = "dual" if seconds[0] < seconds[1] else "primal"
            yield observed, int(np.triu(known).sum()), int(np.triu(~known).sum()), *seconds, faster

    print_table(("d", "known entries", "free entries", "dual, seconds", "primal, seconds", "faster"), rows())


def admm() -> None:
    """Where each of the two general solvers wins, and which one "auto" ends with."""
    problems = {
        **{
            f"XOR, n={n}, d={d}": partial(gs.nearest_psd, hide(xor_kernel(n), d))
            for n, d in ((40, 0.2), (100, 0.1), (100, 0.4), (200, 0.05))
        },
        "digits, n=100, d=0.3": partial(gs.nearest_psd, hide(digits_kernel(100), 0.3)),
        **{
            f"{family} weights, n={n}": partial(
                gs.nearest_correlation, noisy_correlation(n), weights=weights(family, n)
            )
            for family, n in (("wide", 25), ("wide", 50), ("mask", 50))
        },
    }

    def rows() -> Rows:
        for name, call in problems.items():
            runs = [timed(partial(call, solver=solver), 1) for solver in ("interior_point", "admm", "auto")]
            assert all(result.status == "optimal" for _, result in runs)
            yield name, *(f"{seconds:.2f} ({result.n_iter})" for seconds, result in runs)

    print_table(("problem", "interior_point, seconds (iterations)", "admm", "auto"), rows())


def samples() -> None:
    """The paper's experiment on other training samples than the demo's, at the two fractions that decide its claims."""

    def rows() -> Rows:
        for seed in range(1, 9):
            results = Experiment.drawn(seed).run((0.2, 0.4), n_masks=30)
            yield (
                seed,
                f"{results.full['test_error']:.3f}",
                f"{results.mean('sdp', 'test_error')[0]:.3f}",
                " / ".join(f"{results.mean(method, 'support_vectors')[0]:.1f}" for method in ("sdp", "spectral")),
                f"{results.mean('sdp', 'kernel_error')[1]:.0e}",
            )

    header = "seed", "test error, full", "at d=0.2", "support vectors at d=0.2, sdp / spectral", "kernel error at d=0.4"
    print_table(header, rows())


TABLES = [clarabel, masks, crossover, admm, samples]
