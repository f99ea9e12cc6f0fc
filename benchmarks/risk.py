"""`stress` beside separate repairs by ADMM, and `variance_range` beside cvxpy with SCS and Clarabel."""

import numpy as np

import gramsmith as gs
from benchmarks import workloads
from benchmarks.harness import DATA, has_data, print_table, timed


def sample_correlation(n, seed=0):
    """Of 4n periods of returns that a market and four other factors drive."""
    rng = np.random.default_rng(seed)
    loadings = np.column_stack([rng.uniform(0.5, 1.5, n), 0.5 * rng.normal(size=(n, 4))])
    returns = rng.normal(size=(4 * n, 5)) @ loadings.T + rng.uniform(0.5, 1.5, n) * rng.normal(size=(4 * n, n))
    upper = np.triu(np.corrcoef(returns, rowvar=False), 1)
    return upper + upper.T + np.eye(n)


def fifty_scenarios(n, seed=0):
    """Ten of each kind, by (kind, number)."""
    rng, scenarios = np.random.default_rng(seed), {}
    for k in range(10):
        p, level = tuple(rng.permutation(n).tolist()), float(rng.uniform(0.6, 0.9))
        scenarios["one pair", k] = {p[:2]: level}
        scenarios["ten pairs", k] = {p[2 * m : 2 * m + 2]: level for m in range(10)}
        scenarios["a block of 20", k] = {(p[:20], p[:20]): level}
        scenarios["a block of 50", k] = {(p[:50], p[:50]): level}
        scenarios["10 against 10", k] = {(p[:10], p[10:20]): level}
    return scenarios


def by_hand(C, scenario):
    A, fixed = C.copy(), np.zeros(C.shape, bool)
    for (rows, columns), value in scenario.items():
        block = np.ix_(np.atleast_1d(rows), np.atleast_1d(columns))
        A[block] = A.T[block] = value
        fixed[block] = True
    np.fill_diagonal(A, 1)
    return A, fixed


def scenarios():
    C, every = sample_correlation(500), fifty_scenarios(500)

    def rows():
        totals = np.zeros(2)
        for kind in dict.fromkeys(kind for kind, _ in every):
            own = {name: scenario for name, scenario in every.items() if name[0] == kind}
            problems = [by_hand(C, scenario) for scenario in own.values()]
            ours, found = timed(lambda own=own: gs.stress(C, scenarios=own), repeats=1)
            theirs, separate = timed(
                lambda each=problems: [gs.nearest_correlation(A, fixed=F, solver="admm") for A, F in each], repeats=1
            )
            assert set(found.summary().status) == {"optimal"}
            totals += ours, theirs
            difference = np.abs(found.summary().distance / [r.distance for r in separate] - 1).max()
            yield kind, ours, theirs, theirs / ours, difference
        yield "all fifty", *totals.tolist(), totals[1] / totals[0], ""

    print_table(["Ten scenarios of", "stress (s)", "ADMM, one by one (s)", "Ratio", "Distances differ by"], rows())


def _cvxpy(A, e, solver):
    import cvxpy as cp

    X, known, u = cp.Variable(A.shape, PSD=True), np.nonzero(np.triu(~np.isnan(A))), e / np.linalg.norm(e)
    variance = cp.sum(cp.multiply(np.outer(u, u), X))
    programs = [cp.Problem(sense(variance), [X[known] == A[known]]) for sense in (cp.Minimize, cp.Maximize)]
    return np.array([program.solve(solver=solver) for program in programs]) * (e @ e)


def variance_range():
    n, rng = 200, np.random.default_rng(0)
    C, k = sample_correlation(n), np.arange(n)
    long, hedged = rng.uniform(10, 100, n), 50 * rng.normal(size=n)
    cases = {
        "random half, long positions": (workloads.hide(C, 0.5), long),
        "random half, long and short": (workloads.hide(C, 0.5), hedged),
        "between two books": (np.where((k < n // 2) == (k < n // 2)[:, None], C, np.nan), long),
        "outside a band": (np.where(abs(k - k[:, None]) < 58, C, np.nan), long),
    }

    def rows():
        for name, (A, e) in cases.items():
            ours, found = timed(lambda A=A, e=e: gs.variance_range(A, e))
            theirs, ends = timed(lambda A=A, e=e: _cvxpy(A, e, "SCS"), repeats=1)
            yield name, found.status, ours, theirs, theirs / ours, np.abs(ends - found).max() / np.abs(e).sum() ** 2

    _cvxpy(np.eye(2), np.ones(2), "SCS")  # so that its imports are not timed
    print_table(["Unknown", "Status", "gramsmith (s)", "SCS (s)", "Ratio", "Ends differ by"], rows())


def insurance():
    if not has_data():
        return
    A = np.loadtxt(DATA / "correlation" / "ghp18_insurance.csv", delimiter=",")
    e = np.array([100, 60, 80, 40, 30, 20, 90, 50, 40, 70.0])
    ends = np.array([A, A])
    for i, j in np.argwhere(np.isnan(A)).tolist():
        ends[:, i, j] = gs.entry_range(A, i, j)
    found = {
        "gramsmith": gs.variance_range(A, e),
        "Clarabel": _cvxpy(A, e, "CLARABEL"),
        "each entry alone": ends @ e @ e,
    }
    print_table(
        ["Standard deviation", "Least", "Greatest"],
        [(name, *(f"{np.sqrt(end):.4f}" for end in both)) for name, both in found.items()],
    )


TABLES = (scenarios, variance_range, insurance)
