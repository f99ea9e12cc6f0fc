"""The keys inside stored files are the format, so they are all written down in stored_keys.txt.

A change there needs a new format version and a migration. `python -m tests.test_stored_keys` prints the present keys.
"""

import json
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import gramsmith as gs
from gramsmith import estimators

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
FORMAT_2 = FIXTURES.with_name("format2")
RELEASED = [path for path in sorted(FIXTURES.parent.glob("format*/*.npz")) if "expected" not in path.name]
PINNED = set(Path(__file__).with_name("stored_keys.txt").read_text().splitlines())


def paths(node, prefix):
    if isinstance(node, list):
        for item in node:
            yield from paths(item, prefix)
    elif isinstance(node, dict):
        for key, value in node.get("dict", ()):
            yield f"{prefix}.{key}"
            yield from paths(value, f"{prefix}.{key}")


def keys_in(path):
    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes())
    return set(paths(header["state"], header["kind"]))


def gaussian(a, b):
    return float(np.exp(-np.sum((a - b) ** 2) / 8))


@cache
def since_format_2():
    """What format 2 added, each small and by its fixture's name, with a function that takes numbers from it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    K, names = np.exp(-cdist(X, X, "sqeuclidean") / 8), list("abc")
    hidden = np.triu(rng.random((30, 30)) < 0.3, 1)
    table, pairs = pd.DataFrame(X, columns=names), np.argwhere(rng.random((30, 30)) < 0.2)
    A = pd.DataFrame([[1, 0.9, 0.7], [0.9, 1, -0.6], [0.7, -0.6, 1]], names, names)
    gap, y = A.mask(A == 0.7), K[tuple(pairs.T)]
    conflict = {("a", "b"): 0.9, ("a", "c"): 0.9, ("b", "c"): -0.9}
    with warnings.catch_warnings(action="ignore", category=gs.DataWarning):
        matrices = {
            "repair": gs.nearest_psd(A, weights=[1, 2, 3], fixed=A == 0.9, lower=A - 1, constraints=[(np.eye(3), 3)]),
            "repair_stack": gs.nearest_correlation(np.array([A, np.eye(3)])),
            "shrinkage": gs.shrink(A),
            "conditioned_repair": gs.conditioned_correlation(A, 10),
            "low_rank_repair": gs.low_rank_correlation(A, 2),
            "factor_repair": gs.factor_correlation(A, 1),
            "stress": gs.stress(A, {("a", "b"): 0.5}),
            "covariance_estimate": gs.estimate_covariance(table),
            "completion_proxy": gs.complete(np.where(hidden | hidden.T, np.nan, K), features=X),
            "approximation_adaptive": gs.approximate_kernel(X, gaussian, budget=0.5, features=X),
            "combination": gs.combine([pd.DataFrame(K).iloc[part, part] for part in (slice(20), slice(8, 30))]),
        }
        scenarios = gs.stress(A, scenarios={"calm": {("a", "b"): 0.0}, "impossible": conflict})
    banded, regressor = gs.nearest_sparse(sparse.csr_array(A)), estimators.PairwiseRegressor
    return {name: (result, lambda r: r.matrix) for name, result in matrices.items()} | {
        "scenarios": (scenarios, lambda r: r["calm"].matrix),
        "variance_range": (gs.variance_range(gap, [1, 2, 3]), lambda r: [end.matrix for end in r]),
        "sparse_repair": (banded, lambda r: r.matrix.toarray()),
        "sparse_certificate": (banded.certificate, lambda c: gs.verify(sparse.csr_array(A), banded.matrix, c).valid),
        "incomplete_covariance": (estimators.IncompleteCovariance().fit(table), lambda m: m.mahalanobis(table)),
        "kernel_pca_detector": (estimators.KernelPCADetector().fit(table), lambda m: m.score_samples(table)),
        "pairwise_symmetric": (
            regressor(row_kernel=K, symmetry="symmetric", biases=True, penalty="frobenius").fit(pairs, y),
            lambda m: m.predict(pairs),
        ),
        "pairwise_two_step": (
            regressor(row_kernel=K, col_kernel=K, penalty="two_step").fit(pairs, y),
            lambda m: m.predict(pairs),
        ),
    }


def everything_storable():
    """Something of each kind, with each of its optional parts present somewhere."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    table = pd.DataFrame(X, columns=list("xyz"))
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    hidden = np.triu(rng.random((60, 60)) < 0.4, 1)
    gaps = np.where(hidden | hidden.T, np.nan, distances)
    twins = np.array([[1, 1, 0.7], [1, 1, -0.6], [0.7, -0.6, 1]])
    pairs, K = np.argwhere(rng.random((60, 60)) < 0.1), X @ X.T
    on_pairs = {"row_kernel": K, "col_kernel": K, "penalty": "frobenius"}

    yield (repair := gs.nearest_correlation(twins, fixed=twins == 1, decimals=3))
    yield repair.certificate
    yield gs.complete(gaps, distances=True, method="low_rank")
    yield estimators.KernelCompleter(distances=True, method="low_rank").fit(gaps)
    for strategy in "landmarks", "entries":
        yield (fitted := estimators.KernelApproximator(gaussian, budget=0.6, strategy=strategy).fit(table))
        yield fitted.approximation_
    yield estimators.PairwiseRegressor(**on_pairs).fit(pairs, K[tuple(pairs.T)])
    yield estimators.PairwiseClassifier(**on_pairs).fit(pairs, K[tuple(pairs.T)] > 0)
    yield estimators.OnlineKernelPCA(2).fit(table)
    for solver in "online", "batch":
        yield estimators.MatrixEGRegressor(kernel="linear", solver=solver).fit(X, X[:, 0] ** 2)
    yield from (stored for stored, _ in since_format_2().values())
    # These two forms arise only with thousands of objects.
    yield gs.load(FIXTURES / "approximation_thin.npz")
    yield gs.load(FIXTURES / "pairwise_regressor_sparse.npz")


def present_keys(folder):
    found = set()
    for stored in everything_storable():
        stored.save(folder / "stored.npz")
        found |= keys_in(folder / "stored.npz")
    return found


def test_the_keys_are_those_written_down(tmp_path):
    present = present_keys(tmp_path)
    assert sorted(PINNED - present) == [], "released files have these"
    assert sorted(present - PINNED) == [], "these would have to be read for ever"


@pytest.mark.parametrize("name", [f"{path.parent.name}/{path.name}" for path in RELEASED])
def test_a_released_file_is_saved_again_with_all_its_keys(name, tmp_path):
    released = keys_in(FIXTURES.parent / name)
    gs.load(FIXTURES.parent / name).save(tmp_path / "again.npz")
    assert released <= keys_in(tmp_path / "again.npz") <= PINNED


def test_files_of_format_2_give_the_numbers_that_they_were_saved_with():
    with np.load(FORMAT_2 / "expected.npz") as expected:
        assert expected.files
        for name in expected.files:
            numbers = since_format_2()[name][1](gs.load(FORMAT_2 / f"{name}.npz"))
            np.testing.assert_allclose(numbers, expected[name], rtol=1e-9, atol=1e-12, err_msg=name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*sorted(present_keys(Path(scratch))), sep="\n")
