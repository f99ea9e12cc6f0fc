import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._budget import api
from tests.budget.kernels import Opaque, Table, laplacian, opaque_cauchy, points, shared_letters, triangle, whole, words

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kernel", [laplacian, triangle])
def test_new_objects_are_placed_about_as_well_as_old_ones_with_few_calls(kernel):
    K = whole(kernel, points(240))
    table = Table(K)
    result = gs.approximate_kernel(np.arange(200), table, batch=True, budget=0.2)
    table.calls.clear()
    features = result.transform(np.arange(200, 240))
    assert len(table.calls) == 40 * (len(result.landmarks) + 1)
    assert np.sqrt(np.mean((features @ result.factor.T - K[200:, :200]) ** 2)) < 1.4 * result.heldout_rmse
    assert np.linalg.norm(features, axis=1).max() < 1.1


def test_transform_checks_its_input():
    result = gs.approximate_kernel(points(30), laplacian, budget=0.5)
    assert result.transform([]).shape == (0, result.factor.shape[1])
    for wrong in (np.ones(3), np.ones((2, 4))):
        with pytest.raises(gs.InputError, match=r"items have shape \(3,\) each"):
            result.transform(wrong)


@pytest.mark.parametrize("limit", [10, 3000])
@pytest.mark.parametrize("keywords", [{"budget": 0.4}, {"budget": 1.0}, {"budget": 0.4, "strategy": "entries"}])
def test_saving_and_pickling_keep_everything(tmp_path, monkeypatch, limit, keywords):
    monkeypatch.setattr(api, "DENSE_LIMIT", limit)
    items, new = {f"w{k}": word for k, word in enumerate(words(40) + words(2))}, words(5, seed=1) + words(1)
    result = gs.approximate_kernel(items, shared_letters, normalize=True, **keywords)
    result.save(tmp_path / "a.npz")
    for twin in (gs.load(tmp_path / "a.npz", kernel=shared_letters), pickle.loads(pickle.dumps(result))):
        assert twin.matrix.equals(result.matrix) and twin.factor.equals(result.factor) and repr(twin) == repr(result)
        np.testing.assert_allclose(twin.transform(new), result.transform(new), atol=1e-10)
    with pytest.raises(gs.InputError, match=r"load\(path, kernel=your_function\)"):
        gs.load(tmp_path / "a.npz").transform(new)
    with pytest.warns(gs.DataWarning, match="was made with the kernel .*shared_letters"):
        gs.load(tmp_path / "a.npz", kernel=laplacian)


def test_objects_that_cannot_be_stored_are_handed_back(tmp_path):
    items, path = [Opaque(k) for k in range(30)], tmp_path / "a.npz"
    result = gs.approximate_kernel(items, opaque_cauchy, budget=0.5)
    result.save(path)
    with pytest.raises(gs.InputError, match="items=the_original_items"):
        gs.load(path, kernel=opaque_cauchy).transform([Opaque(0.5)])
    with pytest.raises(gs.InputError, match="made from 30 items, not 29"):
        gs.load(path, items=items[1:])
    loaded = gs.load(path, kernel=opaque_cauchy, items=items)
    np.testing.assert_allclose(loaded.transform([Opaque(0.5)]), result.transform([Opaque(0.5)]), atol=1e-12)


def test_display():
    result = gs.approximate_kernel(points(30), laplacian, budget=0.5)
    assert f"{result.n_evaluations} (" in repr(result) and "estimated relative error" in result._repr_html_()
    pytest.importorskip("matplotlib")
    assert result.plot().axes


def bell(a, b):
    return np.exp(-((a - b) ** 2) / 50)


@pytest.mark.parametrize("name", ["approximation", "approximation_entries", "approximation_thin"])
def test_files_of_format_1_open(name):
    """Of `bell` on range(16)."""
    result = gs.load(ROOT / "tests" / "fixtures" / "format1" / f"{name}.npz", kernel=bell)
    x = np.arange(16)
    np.testing.assert_allclose(result.matrix, whole(bell, x), atol=0.02)
    np.testing.assert_allclose(result.transform([7.5])[0] @ result.factor.T, bell(7.5, x), atol=0.02)
    assert np.array_equal(result.transform([3]), result.factor[[3]]) and result.n_evaluations <= 0.8 * 136


def test_the_worked_example(capsys):
    figures = runpy.run_path(str(ROOT / "examples" / "sequences.py"))["main"]()
    assert figures["accuracy"] >= 0.9 and 1 / 1.5 < figures["estimate"] / figures["error"] < 1.5
    assert "Accuracy on 60 new sequences" in capsys.readouterr().out
