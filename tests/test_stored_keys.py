"""The keys inside stored files are the format, so they are all written down in stored_keys.txt.

A change there needs a new format version and a migration. `python -m tests.test_stored_keys` prints the present keys.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith import estimators

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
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


@pytest.mark.parametrize("name", [path.name for path in sorted(FIXTURES.glob("*.npz")) if "expected" not in path.name])
def test_a_released_file_is_saved_again_with_all_its_keys(name, tmp_path):
    released = keys_in(FIXTURES / name)
    gs.load(FIXTURES / name).save(tmp_path / name)
    assert released <= keys_in(tmp_path / name) <= PINNED


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*sorted(present_keys(Path(scratch))), sep="\n")
