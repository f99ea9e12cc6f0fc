"""`--proxy` and `--features`, and `gramsmith combine`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gramsmith as gs
from benchmarks.workloads import hide
from tests.complete.kernels import families

NAMES = [f"p{k}" for k in range(40)]
VALUES, POINTS, CHEAP = families(40)
K, PROXY = (pd.DataFrame(values, NAMES, NAMES) for values in (VALUES, np.exp(-cdist(CHEAP, CHEAP) / 4)))
FEATURES = pd.DataFrame(CHEAP, NAMES).add_prefix("f")


@pytest.mark.parametrize(("name", "table"), [("proxy", PROXY), ("features", FEATURES)])
def test_complete_matches_side_files_by_label(cli, name, table):
    given = pd.DataFrame(hide(VALUES, 0.4), NAMES, NAMES)
    given.to_csv("gaps.csv")
    table.iloc[::-1].to_csv("side.csv")
    done = cli(
        "complete", "gaps.csv", f"--{name}", "side.csv", "-o", "K.csv", "--ridge", 1, "--report", "r.html", "--json"
    )
    assert done.code == 0 and done.json["method"] == "proxy"
    np.testing.assert_allclose(gs.read_matrix("K.csv"), gs.complete(given, ridge=1, **{name: table}).matrix, atol=1e-3)
    assert "would be lost" in cli("complete", "gaps.csv", f"--{name}", "side.csv", "-o", "side.csv").err


def test_approximate_takes_distances_and_features_and_lists_neighbours(cli):
    pd.DataFrame(POINTS, NAMES).add_prefix("t").to_csv("series.csv")
    done = cli(
        "approximate", "series.csv", "--kernel", "scipy.spatial.distance:cityblock", "--distances", "--budget", "40%",
        "--features", "series.csv", "--neighbors", "near.csv", "--n-neighbors", 2, "--json",
    )  # fmt: skip
    assert done.code == 0 and done.json["strategy"] == "adaptive" and done.json["gamma"] > 0
    nearest = np.take(NAMES, np.argsort(-VALUES)[:, 1:3].ravel())
    assert np.mean(pd.read_csv("near.csv")["neighbor"] == nearest) > 0.9


def test_combine_writes_the_kernel_and_each_view(cli):
    kernels = [K.iloc[:25, :25], K.iloc[25:, 25:]]
    for name, table in zip(("a.csv", "b.csv", "P.csv"), (*kernels, PROXY), strict=True):
        table.to_csv(name)
    assert "a.csv' share no object" in cli("combine", "a.csv", "b.csv", "-o", "K.csv").err
    assert "once for each" in cli("combine", "a.csv", "b.csv", "--view", "A.csv").err and not Path("K.csv").exists()
    done = cli(
        "combine", "a.csv", "b.csv", "--proxy", "P.csv", "-o", "K.csv", "--view", "v1.csv", "--view", "v2.csv",
        "--report", "r.html", "--factor", "F.csv", "--save", "m.npz", "--json",
    )  # fmt: skip
    m = gs.combine(kernels, proxy=PROXY)
    assert done.code == 0 and [kernel["n"] for kernel in done.json["kernels"]] == [25, 15]
    for name, expected in zip(("K.csv", "v1.csv", "v2.csv"), (m.matrix, *m.views), strict=True):
        pd.testing.assert_frame_equal(gs.read_matrix(name), expected)
