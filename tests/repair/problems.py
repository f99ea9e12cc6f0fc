"""Random repair problems, and cvxpy with Clarabel as their independent oracle."""

import warnings

import numpy as np
from scipy import sparse


def symmetric(M):
    return np.triu(M) + np.triu(M, 1).T


def correlation(rng, n, samples=None):
    C = symmetric(np.corrcoef(rng.normal(size=(n, samples or 2 * n + 2))))
    np.fill_diagonal(C, 1)
    return C


def indefinite(rng, n):
    A = symmetric(rng.uniform(-1, 1, (n, n)))
    np.fill_diagonal(A, 1)
    return A


def pattern(rng, n, share):
    """A symmetric mask of off-diagonal entries."""
    return symmetric(rng.random((n, n)) * (1 + np.eye(n)) + np.eye(n)) < share


def random_problem(seed, largest=12):
    """A matrix and keywords with a random mix of every feature. A hidden definite matrix keeps it feasible."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(max(2, largest // 4), largest + 1))

    def maybe(chance):
        return rng.random() < chance

    unit_diagonal = maybe(0.4)
    spread = np.ones(n) if unit_diagonal or maybe(0.5) else 10 ** rng.uniform(-0.7, 0.7, n)
    units = np.outer(spread, spread)
    inside = correlation(rng, n) * units
    A = inside + rng.choice([0.05, 0.3, 1.0]) * symmetric(rng.normal(size=(n, n))) * units * (1 - np.eye(n))
    keywords, fixed = {}, np.zeros((n, n), bool)
    if maybe(0.4):
        keywords["fixed"] = fixed = pattern(rng, n, rng.uniform(0.05, 0.4))
        A[fixed] = inside[fixed]
    if maybe(0.5):
        A[pattern(rng, n, rng.uniform(0.1, 0.8)) & ~fixed] = np.nan
    if maybe(0.5):
        W = symmetric(10 ** rng.uniform(-1, 1, (n, n)))
        keywords["weights"] = W[0] if maybe(0.3) else W * ~pattern(rng, n, 0.2 * maybe(0.4))
    for name, sign in ("lower", -1), ("upper", 1):
        if maybe(0.25):
            bound = inside + sign * symmetric(rng.uniform(0, 0.3, (n, n))) * units
            keywords[name] = np.where(symmetric(rng.random((n, n))) < 0.6, bound, np.nan)
        elif maybe(0.15):
            keywords[name] = sign * (sign * inside[~np.eye(n, dtype=bool)]).max() + sign * 0.01
    if maybe(0.3):
        matrices = [rng.normal(size=(n, n)) * (rng.random((n, n)) < rng.choice([0.15, 1])) for _ in range(3)]
        keywords["constraints"] = [
            (sparse.csr_array(M) if maybe(0.5) else M, float((M * inside).sum()))
            for M in matrices[: rng.integers(1, 4)]
        ]
    if maybe(0.3):
        keywords["min_eigenvalue"] = float(rng.choice([0, 0.1, 0.8]) * np.linalg.eigvalsh(inside)[0])
    if not unit_diagonal:
        keywords |= {"keep_diagonal": maybe(0.3), "standardize": maybe(0.2)}
    return A, keywords | {"unit_diagonal": unit_diagonal}


def rescaled(A, keywords, factor):
    """The same problem in other units."""
    scaled = {name: keywords[name] * factor for name in ("lower", "upper", "min_eigenvalue") if name in keywords}
    if "constraints" in keywords:
        scaled["constraints"] = [(M, b * factor) for M, b in keywords["constraints"]]
    return A * factor, keywords | scaled


def repair(A, *, unit_diagonal=False, **keywords):
    import gramsmith as gs

    return (gs.nearest_correlation if unit_diagonal else gs.nearest_psd)(A, **keywords)


def weight_matrix(A, keywords):
    W = np.asarray(keywords.get("weights", np.ones(len(A))))
    W = np.outer(W, W) if W.ndim == 1 else W
    if keywords.get("standardize"):
        W = W / np.sqrt(np.outer(A.diagonal(), A.diagonal()))
    return np.where(np.isnan(A), 0.0, W)


def bound_matrix(bound, n):
    return np.where(np.eye(n, dtype=bool), np.nan, bound) if np.ndim(bound) == 0 else bound


def _model(A, keywords):
    import cvxpy as cp

    n = len(A)
    X = cp.Variable((n, n), symmetric=True)
    upper_half = np.triu(np.ones((n, n), bool))
    rules = []
    kept = keywords.get("fixed", np.zeros((n, n), bool)) | (
        np.eye(n, dtype=bool) & keywords.get("keep_diagonal", False)
    )
    if kept.any():
        rules.append(X[kept & upper_half] == A[kept & upper_half])
    if keywords.get("unit_diagonal"):
        rules.append(cp.diag(X) == 1)
    for name, sign in ("lower", 1), ("upper", -1):
        bound = bound_matrix(keywords.get(name, np.nan), n)
        if (where := np.isfinite(bound) & upper_half).any():
            rules.append(sign * X[where] >= sign * bound[where])
    rules += [cp.sum(cp.multiply(sparse.csr_array(M).toarray(), X)) == b for M, b in keywords.get("constraints", ())]
    return cp, X, X - keywords.get("min_eigenvalue", 0) * np.eye(n), rules


def _solved(problem, X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    assert problem.status in ("optimal", "optimal_inaccurate")
    return X.value


def oracle(A, keywords):
    """The least distance, and a matrix that has it."""
    cp, X, Z, rules = _model(A, keywords)
    objective = cp.norm(cp.multiply(weight_matrix(A, keywords), X - np.nan_to_num(A)), "fro")
    problem = cp.Problem(cp.Minimize(objective), [*rules, Z >> 0])
    matrix = _solved(problem, X)
    return problem.value, matrix


def largest_determinant(A, keywords):
    """The exact completion of largest determinant."""
    cp, X, Z, rules = _model(A, keywords | {"fixed": (weight_matrix(A, keywords) > 0) | keywords.get("fixed", False)})
    return _solved(cp.Problem(cp.Maximize(cp.log_det(Z)), rules), X)


def assert_meets_constraints(X, A, keywords, tol=1e-6):
    """The design's promises about a result, checked without the project's verifier."""
    n = len(A)
    assert np.array_equal(X, X.T)
    if "fixed" in keywords:
        assert np.array_equal(X[keywords["fixed"]], A[keywords["fixed"]])
    if keywords.get("keep_diagonal"):
        assert np.array_equal(X.diagonal(), A.diagonal())
    if keywords.get("unit_diagonal"):
        assert (X.diagonal() == 1).all()
    assert not (bound_matrix(keywords.get("lower", np.nan), n) > X).any()
    assert not (bound_matrix(keywords.get("upper", np.nan), n) < X).any()
    for M, b in keywords.get("constraints", ()):
        M = sparse.csr_array(M).toarray()
        assert abs((M * X).sum() - b) <= tol / 100 * max(abs(b), np.abs(M * X).sum())
    if "min_eigenvalue" in keywords:
        assert np.linalg.eigvalsh(X)[0] >= keywords["min_eigenvalue"] - 1e-12 * np.abs(X).max()
    else:
        np.linalg.cholesky(X)
