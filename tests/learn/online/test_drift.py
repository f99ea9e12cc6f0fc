import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from benchmarks.online import GAMMA, nystroem_loss
from gramsmith.estimators import OnlineKernelPCA


@pytest.mark.parametrize(("is_sorted", "ratio"), [(True, 0.8), (False, 1.03)])
def test_the_default_against_nystroem_and_incremental_pca(is_sorted, ratio):
    X, y = load_digits(return_X_y=True)
    X = X[np.argsort(y, kind="stable") if is_sorted else np.random.default_rng(1).permutation(len(X))]
    assert OnlineKernelPCA(gamma=GAMMA).fit(X).cumulative_residual_ < ratio * nystroem_loss(X, GAMMA, 100)


def test_the_example_runs(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    runpy.run_path(Path(__file__).parents[3] / "examples" / "drift.py")["main"](tmp_path / "drift.png")
    online, frozen = map(float, re.findall(r"0\.\d+", capsys.readouterr().out))
    assert online < 0.8 * frozen
    assert (tmp_path / "drift.png").read_bytes().startswith(b"\x89PNG")
