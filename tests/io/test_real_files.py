"""Other people's files, as they saved them, against readers that are told each file's layout."""

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs


def test_plain_tables(data, same):
    for path in [*data.glob("correlation/*.csv"), *data.glob("kernels/ionq*.csv")]:
        same(gs.read_matrix(path), np.loadtxt(path, delimiter=","))
    for path in [*data.glob("pairs/davis_*.txt"), data / "pairs/metz_pki.txt"]:
        same(gs.read_matrix(path), np.loadtxt(path))


def test_labelled_tables(data, same):
    for path in data.glob("pairs/*mat_*.txt"):
        header, *rows = (line.split() for line in path.read_text().splitlines())
        same(gs.read_matrix(path), [list(map(float, row[1:])) for row in rows], [row[0] for row in rows], header)
    with pytest.raises(gs.InputError, match="symmetrize"):
        gs.nearest_psd(gs.read_matrix(data / "pairs/nr_simmat_dc.txt"))


def test_percentages(data, same):
    path = data / "pairs/metz_targets.txt"
    with pytest.raises(gs.InputError, match="percent=True"):
        gs.read_matrix(path)
    same(gs.read_matrix(path, percent=True), np.loadtxt(path) / 100)


def test_archives(data):
    for name, key in {"correlation/bccd16": "A", "kernels/bace": "K", "pairs/metz_drugs": "S"}.items():
        with np.load(data / f"{name}.npz") as archive:
            assert np.array_equal(gs.read_matrix(data / f"{name}.npz"), archive[key])
    with pytest.raises(gs.InputError, match='key="K"'):
        gs.read_matrix(data / "kernels/scop.npz")
    assert gs.read_matrix(data / "kernels/leaf.npz", key="K").shape == (442, 442)


def test_mmseqs_hits(data):
    path = data / "kernels/scop_mmseqs.m8"
    found = gs.read_matrix(path)
    listed = pd.read_csv(path, sep="\t", header=None).pivot(index=0, columns=1, values=11)
    listed = listed.reindex(index=found.index, columns=found.index).to_numpy(float)
    np.testing.assert_array_equal(found, np.where(np.isnan(listed), listed.T, listed))
    assert np.count_nonzero(np.nan_to_num(found - found.T)) == 2 * 1036
    with pytest.raises(gs.InputError, match="symmetrize"):
        gs.nearest_psd(found)
