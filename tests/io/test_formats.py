"""Each format, in files made by its usual writer or typed from its specification."""

import io
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import gramsmith as gs
from gramsmith._cli import main
from gramsmith._io import ReadOptions, read_file

nan = np.nan
CASES = Path(__file__).parents[1] / "fixtures" / "cases"
K = np.array([[1, 0.25, 0], [0.25, 1, -0.5], [0, -0.5, 1]])
NAMES = ["NA", "007", "c"]
FRAME = pd.DataFrame(K, NAMES, NAMES)
LONG = FRAME.stack().rename_axis(["row", "column"]).rename("value")
DISTANCES = [[0, 1.5, 2], [1.5, 0, 3], [2, 3, 0]]


def made(write, *args, **keywords):
    write(file := io.BytesIO(), *args, **keywords)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return made(book.save)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("   3\nape  0 1.5 2\nbat  1.5 0 3\na_long_species_name 2 3 0\n", ["ape", "bat", "a_long_species_name"]),
        ("3\nape\nbat 1.5\ncat 2 3\n", ["ape", "bat", "cat"]),
        ("3\nape 0\nbat 1.5 0\ncat 2 3 0\n", ["ape", "bat", "cat"]),
        ("3\nape 1.5 2\nbat 3\ncat\n", ["ape", "bat", "cat"]),
        ("3\nape 0 1.5\n  2\nbat 1.5 0\n  3\ncat 2 3\n  0\n", ["ape", "bat", "cat"]),
        ("3\nH. sapiens0.0 1.5 2\nSquir Monk1.5 0 3\nCat       2 3 0\n", ["H. sapiens", "Squir Monk", "Cat"]),
        ("3\nTaxon 1   \nTaxon 2   1.5\nTaxon 3   2 3\n", ["Taxon 1", "Taxon 2", "Taxon 3"]),
        ("3\n007 0 1.5 2\n8 1.5 0 3\n9 2 3 0\n", ["007", "8", "9"]),
    ],
)
def test_phylip(text, names, read, same):
    same(read(text, "outfile"), DISTANCES, names)


def test_phylip_that_is_cut_short(refusal):
    assert "after 'bat' on line 3" in refusal("3\nape 0 1 2\nbat 1 0 3\ncat 2 3\n")


def test_libsvm(read, saved, same, refusal, tmp_path):
    text = "15 0:2 1:0.25 2:1 3:-0.5\n-1 0:1 1:1 2:0.25 3:0\n+1 0:3 1:0 2:-0.5 3:1\n"
    same(read(text, "train"), K)
    assert read_file(saved(text), ReadOptions()).classes == ["-1", "15", "+1"]
    numbered = np.column_stack([[1, 2, 3], K])
    dump_svmlight_file(numbered, [1, 0, 1], file := io.BytesIO())
    same(read(file.getvalue()), K)
    same(read("1 0:? 1:2 2:6 3:1\n"), [[2, 6, 1]])
    assert "line 1 is not a row of a precomputed" in refusal("1 1:0.5 7:1\n")
    gs.write_matrix(tmp_path / "out.libsvm", K, classes=[1, -1, 1])
    features, classes = load_svmlight_file(tmp_path / "out.libsvm")
    same(features.toarray(), numbered)
    assert list(classes) == [1, -1, 1]


@pytest.mark.parametrize("values", [K, K[:2], np.triu(K, 1) - np.triu(K, 1).T, (4 * K).astype(int)])
def test_matrix_market_agrees_with_scipy(values, read, same, tmp_path):
    same(read(made(scipy.io.mmwrite, values), "m.mtx"), values)
    same(read(made(scipy.io.mmwrite, sparse.coo_array(values))).toarray(), values)
    for matrix in (values, sparse.csr_array(values)):
        gs.write_matrix(tmp_path / "out.mtx", matrix)
        same(sparse.coo_array(scipy.io.mmread(tmp_path / "out.mtx")).toarray(), values)


def test_matrix_market_keeps_zeros_and_refuses_damage(read, refusal):
    head = "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 2\n"
    assert read(head + "2 1 0\n3 3 1").nnz == 3
    assert read(head.replace("real", "pattern") + "2 1\n3 3\n").sum() == 3
    assert np.isnan(read(head + "2 1 0\n3 3 1\n", sparse=False)).sum() == 6
    assert "holds only 1" in refusal(head + "2 1 0\n")
    assert "line 5: the position" in refusal(head + "2 1 0\n0 1 1\n")
    assert "line 4: '1.5x'" in refusal(head + "2 1 1.5x\n1 1 1\n")
    assert "conflicting" in refusal(head + "2 1 1\n1 2 3\n")
    assert "complex" in refusal(head.replace("real", "complex"))


def test_numpy_files(read, saved, same, refusal):
    same(read(made(np.save, np.asfortranarray(K[:2]).astype(">f8")), "k.npy"), K[:2])
    same(read(made(np.save, K > 0), "k.npy"), K > 0)
    assert read(made(np.save, K.astype(np.float32)), "k.npy").dtype == np.float32
    same(read(made(np.savez_compressed, K=K, labels=[0, 1, 2], y=[0, 1, 1]), "k.npz"), K)
    same(read(made(np.savez, K=K, labels=NAMES), "k.npz"), K, NAMES)
    two = made(np.savez, K=K, raw=2 * K)
    assert 'key="K"' in refusal(two, "k.npz")
    same(read(two, "k.npz", key="raw"), 2 * K)
    same(gs.read_matrix(f"{saved(two, 'k.npz')}:raw"), 2 * K)
    assert "no array 'L'" in refusal(two, "k.npz", key="L")
    assert "complex" in refusal(made(np.save, 1j * K), "k.npy")
    assert "shape (3,)" in refusal(made(np.save, K[0]), "k.npy")
    assert "cut short" in refusal(made(np.save, K)[:-8], "k.npy")


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr"])
def test_scipy_archives(kind, read, same, tmp_path):
    stored = sparse.coo_array(([0.0, 2.0], ([0, 1], [1, 1])), shape=(2, 3))
    matrix = read(made(sparse.save_npz, stored.asformat(kind)), "s.npz")
    gs.write_matrix(tmp_path / "out.npz", matrix)
    for found in (matrix, sparse.load_npz(tmp_path / "out.npz")):
        same(found.toarray(), stored.toarray())
        assert found.nnz == 2


def test_parquet(read, same, refusal):
    for frame in (FRAME, FRAME.reset_index(), FRAME.reset_index(drop=True), LONG.to_frame(), LONG.reset_index()):
        same(read(made(frame.to_parquet), "k.parquet"), K, NAMES)
    same(read(made(pd.DataFrame(K).to_parquet), "k.parquet"), K)
    numbered = pd.DataFrame({"i": [0, 0, 1, 5], "j": [0, 1, 1, 5], "value": [1, 0, 1, None]}).iloc[[0, 2, 1]]
    same(read(made(numbered.to_parquet), "k.parquet"), np.eye(2), "01")
    assert "column 'note'" in refusal(made(FRAME.assign(x=1.0, y=1.0, note="x").to_parquet), "k.parquet")


def test_workbooks(read, same, refusal):
    same(read(made(FRAME.to_excel, startrow=2, startcol=1), "k.xlsx"), K, NAMES)
    same(read(made(LONG.reset_index().to_excel), "k.xlsx"), K, NAMES)
    typed = [["Table 1"], [], [None, 2020, 2021], [2020, 1.125, " 0,5 "], [2021, "#N/A", 1]]
    same(read(workbook(notes=[["Read me"]], data=typed), "k.xlsx"), [[1.125, 0.5], [0.5, 1]], ["2020", "2021"])
    two = workbook(first=K.tolist(), second=(2 * K).tolist())
    assert 'sheet="first"' in refusal(two, "k.xlsx")
    same(read(two, "k.xlsx", sheet="second"), 2 * K)
    assert "row 2, column 1: '#DIV/0!'" in refusal(workbook(data=[[1, 0], ["#DIV/0!", 1]]), "k.xlsx")


def test_formulas_give_their_value_or_a_refusal(read, same, refusal):
    uncalculated = workbook(data=[[1, 0.5], ["=B1", 1]])
    assert "row 2, column 1: the formula has never been calculated" in refusal(uncalculated, "k.xlsx")
    with zipfile.ZipFile(io.BytesIO(uncalculated)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v />", b"<v>0.5</v>").replace(b"<v></v>", b"<v>0.5</v>"))
    same(read(file.getvalue(), "k.xlsx"), [[1, 0.5], [0.5, 1]])


def test_workbook_marks_changed_and_filled_cells(tmp_path, same):
    before = pd.DataFrame([[1, 0.9, nan], [0.9, 1, nan], [nan, -0.5, 1]], NAMES, NAMES)
    gs.write_matrix(path := tmp_path / "k.xlsx", FRAME, original=before.iloc[::-1, [1, 0, 2]], decimals=2)
    book = openpyxl.load_workbook(path)
    meanings = {cell.fill.fgColor.rgb: cell.value[0] for (cell,) in book["Legend"].rows}
    marks = ["".join(meanings.get(cell.fill.fgColor.rgb, ".") for cell in row) for row in book["Matrix"]["B2:D4"]]
    assert marks == [".CF", "C..", "F.."]
    assert book["Matrix"]["B2"].number_format == "0.00"
    same(gs.read_matrix(path), K, NAMES)


def test_zeros_that_only_a_cells_format_shows_survive(tmp_path, same):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ([None, 7, 12], [7, 1, 0], [12, 0, 1]):
        book.active.append(row)
    for place in ("B1", "C1", "A2", "A3"):
        book.active[place].number_format = "000"
    book.save(tmp_path / "codes.xlsx")
    same(gs.read_matrix(tmp_path / "codes.xlsx"), np.eye(2), ["007", "012"])


@pytest.mark.parametrize("start", [0, 1])
def test_parquet_rows_labelled_by_a_range_are_aligned(start, tmp_path, same):
    pytest.importorskip("pyarrow")
    values, names = [[1, 0.5, 0.1], [0.5, 2, 0.2], [0.1, 0.2, 3]], [str(start + k) for k in range(3)]
    pd.DataFrame(values, pd.RangeIndex(start, start + 3), names)[names[::-1]].to_parquet(tmp_path / "k.parquet")
    same(gs.read_matrix(tmp_path / "k.parquet"), values, names)


@pytest.mark.parametrize("cell", ["0,5", "1.5x", "1.5.2", "1e", "1-2", "1.5 7"])
@pytest.mark.parametrize("head", ["coordinate real general\n1 1 1\n1 1 ", "array real general\n1 1\n"])
def test_matrix_market_refuses_what_scipy_would_cut_short(head, cell, refusal):
    assert "line 3" in refusal(f"%%MatrixMarket matrix {head}{cell}\n")


def test_matrix_market_in_other_spellings(read, same, refusal):
    head = "%%MatrixMarket matrix coordinate integer skew-symmetric\n\n3 3 3\n"
    body = "2 1 +1.5\n% note\n\n3\t1  2.5D-01\n3 2 -999\n"
    same(read(head + body, sparse=False, missing=-999), [[nan, -1.5, -0.25], [1.5, nan, nan], [0.25, nan, nan]])
    assert "Line 8: Row index out of bounds" in refusal(head + body.replace("3 2", "4 2"))
    assert "line 8: the position" in refusal(head + body.replace("3 2", "3 1.5"))
    assert "line 8: the pair (1, 0)" in refusal(head + body.replace("3 2", "2 1"))
    same(read("%%MatrixMarket matrix array real general\n1 1\n0,5\n", decimal_mark=","), [[0.5]])
    general = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 NA\n2 1 3\n"
    same(read(general, sparse=False), [[nan, nan], [3, nan]])


@pytest.mark.parametrize("suffix", ["mtx", "npz"])
def test_absent_entries_of_a_sparse_file(suffix, tmp_path, same, capsys):
    path, expected = tmp_path / f"t.{suffix}", [[2, -1, 0], [-1, 2, -1], [0, -1, 2]]
    gs.write_matrix(path, gs.read_matrix(CASES / "tridiagonal.mtx"))
    with pytest.warns(gs.DataWarning, match=r'does not list \(2\) were read as unknown. Pass absent="zero"'):
        assert gs.read_matrix(path).nnz == 7
    with warnings.catch_warnings(action="error"):
        assert gs.read_matrix(path, absent="unknown").nnz == gs.read_matrix(path, absent="zero", sparse=True).nnz == 7
        same(gs.read_matrix(path, absent="zero"), expected)
    for command in ("repair", "complete"):
        for flags, n_warnings in (([], 1), (["--absent", "zero"], 0)):
            assert main([command, str(path), "-o", str(tmp_path / "out.npy"), *flags]) == 0
            assert " ".join("".join(capsys.readouterr()).split()).count("--absent zero") == n_warnings
        np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-6)


def test_one_stored_triangle_is_mirrored_only_for_a_kernel(read, same):
    text = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n2 1 0.5\n2 2 1\n"
    same(read(text, absent="zero"), [[1, 0], [0.5, 1]])
    same(read(text, absent="zero", square=True), [[1, 0.5], [0.5, 1]])


def test_matrix_market_lines_keep_to_the_formats_length(tmp_path, same):
    names = [" \\" * k + f'"é{k}' for k in range(40)] + ["x" * 3000]
    gs.write_matrix(path := tmp_path / "k.mtx", pd.DataFrame(np.eye(41), names, names))
    assert max(map(len, path.read_bytes().splitlines(keepends=True))) <= 1024
    same(gs.read_matrix(path), np.eye(41), names)
    same(scipy.io.mmread(path), np.eye(41))


@pytest.mark.parametrize(
    "row", ["1:{} 2:{} 3:{} ", "0:{} 1:{} 2:{}", "0:{k} 1:{} 2:{} 3:{}", "-1 1:{} 2:{} 3:{}", "\t1:{}\t2:{}\t3:{} # x"]
)
def test_rows_of_indexed_values(row, read, same):
    text = "".join(row.format(*values, k=k) + "\n" for k, values in enumerate(K, 1))
    same(read(text), K)
    same(read(text.replace(" 3:0.0", "").replace("1:0.0 ", "")), K)


def test_what_only_looks_like_indexed_values(read, same, refusal):
    same(gs.read_matrix(CASES / "indexed_rows.txt"), [[1, 0.25, 0.1], [0.25, 1, 0.3], [0.1, 0.3, 1]])
    assert "features is not a kernel" in refusal("1 1:1 2:0.5\n-1 1:0.25 2:1\n")
    same(read("1:500 1:900\n1:500 1 0\n1:900 0 1\n"), np.eye(2), ["1:500", "1:900"])
    assert read("1:500 1:900 0.5\n1:500 1:950 0.2\n1:900 1:950 0.1\n").loc["1:950", "1:900"] == 0.1


def test_libsvm_gets_only_what_it_reads(tmp_path):
    path = tmp_path / "k.libsvm"
    with pytest.warns(gs.DataWarning, match="in this order: 'a cat', 'dog'"):
        gs.write_matrix(path, [[1, 1e-310], [-5e-324, 1]], classes=["dog", "a cat"])
    assert path.read_text() == "1 0:1 1:1.0 2:0.0\n0 0:2 1:0.0 2:1.0\n"
    with pytest.raises(gs.InputError, match=r"entry \(0, 1\) is nan"):
        gs.write_matrix(path, [[1, nan], [nan, 1]])
    with pytest.raises(gs.InputError, match="one known class"):
        gs.write_matrix(path, np.eye(2), classes=[1, nan])


@pytest.mark.parametrize("name", ["Homo_sapiens", "ééééééé", "a(1)"])
def test_names_that_phylip_cannot_read_are_announced(name, tmp_path, same):
    with pytest.warns(gs.DataWarning, match="PHYLIP's own programs"):
        gs.write_matrix(tmp_path / "d.phy", pd.DataFrame(1 - np.eye(2), [name, "b"], [name, "b"]))
    same(gs.read_matrix(tmp_path / "d.phy"), 1 - np.eye(2), [name, "b"])


@pytest.mark.parametrize("mirror", [(0.453, "0.0%"), (45.3, '0.0"%"'), (45.3, "General")])
def test_a_cell_shown_as_a_percentage_is_divided_once(mirror, read):
    book = openpyxl.Workbook()
    for place, (value, shown) in {"A1": (1, "0%"), "B1": (0.453, "0.0%"), "A2": mirror, "B2": (1, "0%")}.items():
        book.active[place], book.active[place].number_format = value, shown
    found = read(made(book.save), "k.xlsx", percent=True)
    np.testing.assert_allclose(found, [[1, 0.453], [0.453, 1]], rtol=0 if mirror[0] < 1 else 1e-15)


MTX = "%%MatrixMarket matrix coordinate real symmetric\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mtx", lambda: MTX + "19000000 19000000 1\n1 1 1\n"),
        ("a.mtx", lambda: MTX + "%\n" * 200_000),
        ("a.mtx", lambda: MTX + "% row labels: [\\\n" + "%\\\n" * 200_000),
        ("a.mtx", lambda: MTX + "1 1 1\n" + "%\n" * 200_000),
        ("a.npz", lambda: made(sparse.save_npz, sparse.coo_array(([1.0], ([0], [0])), shape=(19_000_000,) * 2))),
        ("a.grm", lambda: "1 1 9 1.5\n19000000 1 9 0.5\n"),
        ("a.libsvm", lambda: "1 0:1 19000000:1\n"),
    ],
)
def test_a_few_bytes_cannot_ask_for_much_work(name, content, refusal):
    assert "limit" in refusal(content(), name)


def test_an_npz_whose_shape_was_damaged_is_not_read_short(tmp_path):
    np.savez(path := tmp_path / "a.npz", matrix=np.eye(90))
    path.write_bytes(path.read_bytes().replace(b"(90, 90)", b"(10, 10)"))
    with pytest.raises(gs.InputError, match="damaged"):
        gs.read_matrix(path)
