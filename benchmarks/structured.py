"""A rank, factors, a cap on the condition number and shrinking, beside pymanopt, cvxpy and statsmodels."""

import warnings
from functools import partial

import numpy as np
import scipy.linalg

import gramsmith as gs
from benchmarks import workloads
from benchmarks.harness import eigh_seconds, print_table, timed


def exponential_decay(n=500):
    """Gao and Sun's test of rank-constrained solvers: 0.5 + 0.5 exp(-0.05 |i - j|)."""
    return scipy.linalg.toeplitz(0.5 + 0.5 * np.exp(-0.05 * np.arange(n)))


def _pymanopt(A, rank, optimizer, tuned):
    """From the principal components, until the distance has about six decimals. `tuned` never forms an n by n error."""
    import pymanopt

    n, size = len(A), np.vdot(A, A)
    manifold = pymanopt.manifolds.Oblique(rank, n)
    plain = (
        lambda Y: np.sum((Y.T @ Y - A) ** 2) / 2,
        lambda Y: 2 * Y @ (Y.T @ Y - A),
        lambda Y, D: 2 * (D @ (Y.T @ Y - A) + Y @ (Y.T @ D + D.T @ Y)),
    )
    thin = (
        lambda Y: (np.sum((Y @ Y.T) ** 2) + size) / 2 - np.vdot(Y @ A, Y),
        lambda Y: 2 * (Y @ Y.T @ Y - Y @ A),
        lambda Y, D: 2 * ((D @ Y.T + Y @ D.T) @ Y + Y @ Y.T @ D - D @ A),
    )
    cost, gradient, hessian = map(pymanopt.function.numpy(manifold), thin if tuned else plain)
    problem = pymanopt.Problem(manifold, cost, euclidean_gradient=gradient, euclidean_hessian=hessian)
    values, vectors = scipy.linalg.eigh(A, subset_by_index=(n - rank, n - 1))
    start = (vectors * np.sqrt(values)).T
    solver = getattr(pymanopt.optimizers, optimizer)(verbosity=0, min_gradient_norm=1e-3, max_iterations=5000)
    Y = solver.run(problem, initial_point=start / np.linalg.norm(start, axis=0)).point
    return np.linalg.norm(Y.T @ Y - A)


def rank():
    """The whole call with its proof, against the quicker of pymanopt's conjugate gradients and trust regions."""
    A = exponential_decay()

    def peer(rank, tuned):
        optimizers = ("ConjugateGradient", "TrustRegions")
        return min(timed(partial(_pymanopt, A, rank, name, tuned), 3 if rank < 50 else 1) for name in optimizers)

    def row(rank):
        seconds, r = timed(lambda: gs.low_rank_correlation(A, rank))
        ours = rank, f"{r.distance:.6f}", r.status, seconds
        try:
            (plain, _), (tuned, distance) = peer(rank, False), peer(rank, True)
        except ImportError:
            return *ours, "skipped: pymanopt is not installed", "", ""
        return *ours, f"{distance:.6f}", plain / seconds, tuned / seconds

    header = ("rank", "distance", "status", "seconds", "pymanopt's distance", "its time over ours", "tuned")
    print_table(header, map(row, (2, 5, 10, 20, 50, 100, 125)))


def _scs(A, cap):
    try:
        import cvxpy as cp
    except ImportError:
        return "skipped: cvxpy is not installed", ""
    X, t, identity = cp.Variable(A.shape, symmetric=True), cp.Variable(), np.eye(len(A))
    constraints = [cp.diag(X) == 1, X >> t * identity, cap * t * identity >> X]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X - A)), constraints)
    seconds = timed(lambda: problem.solve(cp.SCS, eps=1e-7), 1)[0]
    return f"{np.linalg.norm(X.value - A):.5f}", seconds


def condition():
    def row(name, A, cap):
        seconds, r = timed(lambda: gs.conditioned_correlation(A, cap), 2)
        peer = _scs(A, cap) if len(A) <= 100 else ("", "")
        return name, len(A), cap, f"{r.distance:.5f}", r.status, seconds, seconds / eigh_seconds(len(A)), *peer

    families = {"noisy_correlation": workloads.noisy_correlation, "exponential_decay": exponential_decay}
    rows = (row(name, make(n), cap) for name, make in families.items() for n in (60, 500) for cap in (10, 100, 1000))
    print_table(("matrix", "n", "cap", "distance", "status", "seconds", "eigh", "SCS's distance", "seconds"), rows)


def _statsmodels(A, n_factors):
    try:
        from statsmodels.stats.correlation_tools import corr_nearest_factor
    except ImportError:
        return "skipped: statsmodels is not installed", ""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds, found = timed(lambda: corr_nearest_factor(A, n_factors), 1)
    return f"{np.linalg.norm(found.corr.to_matrix() - A):.5f}", seconds


def factors():
    A = workloads.noisy_correlation(500)

    def row(n_factors):
        seconds, r = timed(lambda: gs.factor_correlation(A, n_factors))
        return n_factors, f"{r.distance:.5f}", f"{r.lower_bound:.5f}", seconds, *_statsmodels(A, n_factors)

    print_table(("factors", "distance", "bound", "seconds", "statsmodels' distance", "seconds"), map(row, (1, 5, 10)))


def shrinking():
    def row(n):
        A = workloads.noisy_correlation(n)
        (seconds, r), (slower, nearest) = timed(lambda: gs.shrink(A)), timed(lambda: gs.nearest_correlation(A))
        return n, r.alpha, r.distance, seconds, nearest.distance, slower

    print_table(("n", "alpha", "distance", "seconds", "nearest distance", "seconds"), map(row, (100, 500, 1000)))


TABLES = (rank, condition, factors, shrinking)
