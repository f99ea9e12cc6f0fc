"""Write-then-read for every format, harmless labels, and files that survive a failure."""

import csv
import gzip
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from gramsmith._io import check_output, table_writer, write_table

HOSTILE = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "'=x", "#N/A", "<b>x</b>"]
ORDINARY = ["NA", "007", "7", "-1", "0.5", "1e5", "nan", "TRUE", "?", "a", "A", "id", "x y", "é", "和", "value", "row"]
AWKWARD = ["a,b", "a;b", "a|b", '"q"', "# x", "1,5", "sep=;", "3:4", "```", "[[", "1 2"]
BREAKS = ["two\nlines", "a\ttab"]
TARGETS = ["m.csv", "m.tsv", "m.csv.gz", "m.tsv.bz2", "m.xlsx", "m.parquet", "m.npy", "m.npy.xz", "m.npz", "m.mtx"]
TARGETS += ["m.phy", "m.libsvm", "long.csv", "long.tsv", "long.xlsx", "long.parquet"]


def random_case(seed, target):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 8))
    square = "phy" in target or rng.random() < 0.7
    m = n if square else n + int(rng.integers(1, 3))
    values = [
        rng.normal(size=(n, m)),
        rng.normal(size=(n, m)) * 10.0 ** rng.integers(-320, 300, (n, m)),
        rng.integers(0, 4, (n, m)).astype(float),
        rng.normal(size=(n, m)).round(3) * 10,
    ][rng.integers(4)]
    values[rng.random((n, m)) < rng.choice([0, 0.3])] = np.nan
    if square:
        values = np.where(np.tri(n, dtype=bool), values, values.T)
    if "libsvm" in target:  # which takes neither NaN nor subnormal numbers
        values = np.where(np.abs(values) > 1e-300, values, 0.0)
    if rng.random() < 0.3 or "npy" in target or "libsvm" in target:
        return values
    pools = [ORDINARY, HOSTILE + AWKWARD + BREAKS * ("phy" not in target), [str(k) for k in range(20)]]
    pools.append([str(k / 4) for k in range(1, 20)])
    names = [str(name) for name in rng.permutation(pools[rng.integers(4)])]
    return pd.DataFrame(values, names[:n], names[:n] if square else names[n:][:m] if len(names) >= n + m else None)


def check_round_trip(seed, path):
    target, long = path.name, path.name.startswith("long")
    written = random_case(seed, target)
    gs.write_matrix(path, written, format="long" if long else None)
    rectangular = written.shape[0] != written.shape[1]
    found = gs.read_matrix(path, **{"square": False} if long and rectangular else {})
    if isinstance(written, pd.DataFrame) or long:
        written = pd.DataFrame(written).rename(index=str, columns=str)
        if long:  # a list has no order of its own
            assert found.shape == written.shape
            found = found.loc[written.index, written.columns]
        assert (list(found.index), list(found.columns)) == (list(written.index), list(written.columns))
    else:
        assert isinstance(found, np.ndarray) or "phy" in target
    np.testing.assert_array_equal(np.asarray(found), np.asarray(written), strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_round_trip(target, tmp_path):
    for seed in range(15 if "xlsx" in target else 30):
        check_round_trip(seed, tmp_path / target)


@pytest.mark.parametrize("target", ["m.npz", "m.mtx", "m.csv", "long.csv"])
def test_sparse_round_trip_keeps_zeros_and_labels(target, tmp_path):
    written = sparse.csr_array(([1.0, 0.0, 0.0, 0.1], ([0, 0, 2, 1], [0, 2, 0, 1])), shape=(4, 4))
    written.labels = ["NA", "007", "c", "alone"]
    gs.write_matrix(tmp_path / target, written, format="long" if target == "long.csv" else None)
    found = gs.read_matrix(tmp_path / target, sparse=True)
    assert (found.nnz, (found != written).nnz, list(found.labels)) == (4, 0, written.labels)


@pytest.mark.parametrize("target", ["m.csv", "m.xlsx", "m.npy", "m.mtx"])
def test_decimals(target, tmp_path):
    values = [[1.0, 0.00025, -1e-9], [2.67505, 1e305, np.nan]]
    gs.write_matrix(tmp_path / target, values, decimals=4)
    expected = [[round(value, 4) for value in row] for row in values]
    np.testing.assert_array_equal(gs.read_matrix(tmp_path / target), expected)
    if target == "m.csv":
        assert (tmp_path / target).read_text().startswith("1.0000,0.0003,0.0000\n")


def test_other_tools_read_our_csv(tmp_path):
    values = np.array([[0.1 + 0.2, np.nan], [1e-300, 2]])
    gs.write_matrix(path := tmp_path / "m.csv", values)
    np.testing.assert_array_equal(np.loadtxt(path, delimiter=","), values)
    gs.write_matrix(path, frame := pd.DataFrame(values, ["a,b", "é"], ["a,b", "é"]))
    pd.testing.assert_frame_equal(pd.read_csv(path, index_col=0), frame)


def test_labels_are_never_formulas(tmp_path):
    frame = pd.DataFrame(np.eye(len(HOSTILE)), HOSTILE, HOSTILE)
    for suffix in ("csv", "xlsx"):
        gs.write_matrix(tmp_path / f"matrix.{suffix}", frame)
        write_table(tmp_path / f"table.{suffix}", {"=name": HOSTILE, "score": np.ones(len(HOSTILE))})
    for name in ("matrix", "table"):
        cells = [cell for row in csv.reader((tmp_path / f"{name}.csv").read_text().splitlines()) for cell in row]
        assert "'=1+1" in cells
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
        cells = [cell for row in openpyxl.load_workbook(tmp_path / f"{name}.xlsx").active for cell in row]
        assert {cell.data_type for cell in cells} == {"s", "n"}
        assert set(HOSTILE) <= {cell.value for cell in cells}


@pytest.mark.parametrize(
    ("target", "matrix", "said"),
    [
        ("m.phy", np.ones((2, 3)), "only square"),
        ("m.phy", pd.DataFrame([[1]], ["a\nb"], ["a\nb"]), "cannot hold the label"),
        ("m.xlsx", pd.DataFrame([[1]], ["a\x07"], ["a\x07"]), "cannot hold the label"),
        ("m.xlsx", np.ones((1, 20_000)), "too many"),
        ("m.csv", pd.DataFrame(np.eye(2), ["a", "a"], ["a", "a"]), "repeat 'a'"),
        ("m.csv", pd.DataFrame(np.eye(2), ["a", " "], ["a", " "]), "empty label"),
        ("m.csv", [1, 2], "shape"),
        ("m.csv", [["a"]], "text"),
        ("m.doc", np.eye(2), "suffix"),
    ],
)
def test_a_refusal_leaves_the_old_file(target, matrix, said, tmp_path):
    (path := tmp_path / target).write_text("old")
    with pytest.raises(gs.InputError, match=said):
        gs.write_matrix(path, matrix)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_an_interrupted_stream_leaves_the_old_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), table_writer(path, ["a"]) as write:
        write([[1.5]])
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_tables(tmp_path, capsys):
    table = {"id": ["007", "a,b"], "rank": np.array([1, 2]), "score": [0.1 + 0.2, np.nan]}
    text = 'id,rank,score\n007,1,0.30000000000000004\n"a,b",2,NaN\n'
    write_table("-", table)
    assert capsys.readouterr().out == text
    write_table(tmp_path / "t.csv.gz", pd.DataFrame(table))
    assert gzip.decompress((tmp_path / "t.csv.gz").read_bytes()).decode() == text
    for name, read in (("t.xlsx", pd.read_excel), ("t.parquet", pd.read_parquet)):
        write_table(tmp_path / name, table)
        pd.testing.assert_frame_equal(read(tmp_path / name), pd.DataFrame(table), check_exact=True)


def test_lost_labels_are_announced(tmp_path):
    with pytest.warns(gs.DataWarning, match="no place for labels"):
        gs.write_matrix(tmp_path / "m.npy", pd.DataFrame([[1]], ["a"], ["a"]))


def test_output_is_checked_beforehand(tmp_path, monkeypatch):
    with pytest.raises(gs.InputError, match="does not exist"):
        check_output(tmp_path / "absent" / "m.csv")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(gs.GramsmithError, match="extra 'excel'"):
        check_output(tmp_path / "m.xlsx")


def test_every_kind_of_table_is_written_with_its_labels(tmp_path, same):
    polars, xarray = pytest.importorskip("polars"), pytest.importorskip("xarray")
    values, names, path = np.array([[1, 0.5], [0.5, 2]]), ["b", "a"], tmp_path / "m.csv"
    frame, columns = pd.DataFrame(values, names, names), dict(zip(names, values.T, strict=True))
    kinds = [polars.DataFrame(columns), polars.DataFrame({"id": names, **columns}), xarray.DataArray(frame)]
    for table in (*kinds, gs.nearest_psd(frame)):
        gs.write_matrix(path, table)
        same(gs.read_matrix(path), values, names)
        gs.write_matrix(tmp_path / "m.xlsx", frame.iloc[::-1, ::-1], original=table)
        assert openpyxl.load_workbook(tmp_path / "m.xlsx")["Legend"]["A1"].value == "Changed: 0 cells"
    gs.write_matrix(path, np.ma.masked_equal(values, 0.5))
    same(gs.read_matrix(path), [[1, np.nan], [np.nan, 2]])


def test_an_original_with_other_labels_is_refused(tmp_path):
    frame = pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"])
    with pytest.raises(gs.InputError, match="lack 'b' and add 'c'"):
        gs.write_matrix(tmp_path / "m.xlsx", frame, original=frame.rename({"b": "c"}))


def test_equal_matrices_give_equal_gzip_files(tmp_path):
    """gzip.open would store the name and the time."""
    for name in "ab":
        gs.write_matrix(tmp_path / f"{name}.csv.gz", np.eye(2))
    assert (tmp_path / "a.csv.gz").read_bytes() == (tmp_path / "b.csv.gz").read_bytes()
