"""Long tables, BLAST hits, and the pairs that the pair learners read."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from gramsmith._io import ReadOptions, read_pairs

nan = np.nan
PAIRS = "NA,NA,1\nNA,007,0\n007,007,1\nc,NA,0.25\nc,c,1\n"
K, NAMES = [[1, 0, 0.25], [0, 1, nan], [0.25, nan, 1]], ["NA", "007", "c"]
HIT = "{}\t{}\t{}\t50\t3\t0\t1\t50\t1\t50\t{}\t{}\n"


def each_line(pattern):
    return "".join(pattern.format(*line.split(","), k=k) + "\n" for k, line in enumerate(PAIRS.split()))


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "first gene,second gene,overlap\n" + PAIRS,
        "Gene overlaps\nYear,2024\n\nx,y,z\n" + PAIRS + ",,\n",
        "source,target,weight\n,,-\n" + PAIRS,
        "# a comment, with commas, too\n" + PAIRS,
        PAIRS.replace(",", ";").replace(".", ",").encode("utf-16"),
        PAIRS.replace(",", "  "),
        PAIRS + "007,c,\nc,NA,0.25\n",
        '"","Var1","Var2","value"\n' + each_line('"{k}","{0}","{1}",{2}'),
        '"Var1" "Var2" "value"\n' + each_line('"{k}" "{0}" "{1}" {2}'),
        ",,,,\n,,gene,partner,overlap\n" + each_line(",,{0},{1},{2}"),
        "note,gene,partner,overlap\n" + each_line(",{0},{1},{2}"),
        "gene,,partner,overlap\n" + each_line("{0},,{1},{2}"),
        *(f"gene,partner,overlap\n{units}\n{PAIRS}" for units in (",,nM", "-,-,nM", "id,id,(nM)")),
        "Year,2024,\n,,\n" + PAIRS,
        "value,column,row\n" + each_line("{2},{1},{0}"),
        "a,b,score,pvalue,note\n" + each_line("{0},{1},{2},0.01,fine"),
    ],
)
def test_long_tables(text, read, same):
    same(read(text), K, NAMES)


def test_numeric_ids_are_sorted(read, same):
    expected = [[1, 0.5, nan], [0.5, nan, 0], [nan, 0, 1]]
    for header in ("", "i,j,value\n"):
        same(read(header + "10,10,1\n2,1,0.5\n10,2,0\n1,1,1\n"), expected, ["1", "2", "10"])


def test_weights(read, same, refusal):
    text = "a,a,1,5\na,b,0.5,2\nb,b,1,0\nc,c,1,1\n"
    for header in ("", "id1,id2,similarity,weight\n"):
        matrix, weights = read(header + text, return_weights=True)
        same(matrix, [[1, 0.5, nan], [0.5, 1, nan], [nan, nan, 1]], "abc")
        same(weights, [[5, 2, 0], [2, 0, 0], [0, 0, 1]], "abc")
    with pytest.warns(gs.DataWarning, match="return_weights"):
        read(text)
    assert "line 2: the weight is -2.0" in refusal(text.replace(",2", ",-2"))
    assert 'value_column="r"' in refusal("x,y,r,p\n" + text)
    assert read("x,y,r,p\n" + text, value_column="p").loc["b", "a"] == 2
    assert read(PAIRS, return_weights=True)[1] is None


@pytest.mark.parametrize(("rule", "value"), {"mean": 3, "max": 6, "min": 0, "first": 2, "last": 4}.items())
def test_conflicting_duplicates(rule, value, read, refusal):
    text = "a,b,2\nb,b,1\na,b,6\na,b,0\na,b,4\n"
    message = refusal(text)
    assert "line 3: the pair ('a', 'b')" in message
    assert '6 here and 2 on line 1. Pass duplicates="mean"' in message
    assert read(text, duplicates=rule).loc["b", "a"] == value


def test_directions_that_differ_are_kept(read, same):
    same(read("a,b,1\nb,a,2\na,a,3\n"), [[3, 1], [2, nan]], "ab")


def test_different_objects_on_the_two_axes(read, same):
    same(read("d1,t1,1\nd2,t3,2\nd1,t2,0\n"), [[1, nan, 0], [nan, 2, nan]], ["d1", "d2"], ["t1", "t3", "t2"])
    assert read("d1,t1,1\nd2,t3,2\nd1,t2,0\n", square=True).shape == (5, 5)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (PAIRS + "c,007", "line 6 has 2 cells"),
        (PAIRS + "Total,,3.25\n", "line 6: an id is empty"),
        (PAIRS.replace("0.25", "high"), "line 4, column 3: 'high' is text"),
        ("a,b,high\na,a,1\nb,b,1\nb,c,2\n", "line 1, column 3: 'high' is text"),
        ("a,x,>100\nb,y,1\nc,z,2\n", "line 1, column 3: '>100' is text"),
        ("d1,t1,failed\nd2,t2,1\nd3,t3,2\n", "line 1, column 3: 'failed' is text"),
        ("a,b,0.5\na,a,1,2\nb,b,1,2\nc,c,1,2\nb,c,0,2\n", "line 1 has 3 cells"),
        ("drug,target,value\n", "pairs with values"),
        ("a,b\nb,c\nc,d\n", "without values"),
    ],
)
def test_faults_are_named(text, said, refusal):
    assert said in refusal(text)


def test_blast_takes_each_pairs_best_hit(read, same):
    hits = [("p", "p", 100, 0, 200), ("p", "q", 40.5, 1e-9, 60), ("p", "q", 80, 1e-3, 25), ("q", "q", 100, 0, 150)]
    text = "# BLASTP 2.15.0+\n# Fields: query acc.ver, subject acc.ver\n" + "".join(HIT.format(*hit) for hit in hits)
    same(read(text, "hits.txt"), [[200, 60], [60, 150]], "pq")
    same(read(text, value_column="fident"), [[100, 40.5], [40.5, 100]], "pq")
    same(read(text, value_column=11), [[0, 1e-9], [1e-9, 0]], "pq")
    same(read(HIT.format(1, 2, 90, 0.1, 7), "numbered.m8"), [[nan, 7], [7, nan]], "12")


@pytest.mark.parametrize(("sep", "decimal"), [",.", ";,", " .", "\t."])
def test_large_lists_stay_sparse_and_keep_their_zeros(sep, decimal, read, refusal, monkeypatch):
    monkeypatch.setattr("gramsmith._io.source._CHUNK_BYTES", 50_001)
    rng, n = np.random.default_rng(0), 6_000
    i, j = np.arange(n), (np.arange(n) + rng.integers(1, 100, n)) % n
    values = rng.normal(size=n) * (rng.random(n) < 0.9)
    names = np.array(["NA", *(f"{k:05d}" for k in range(1, n))])
    table = pd.DataFrame({"row": names[i], "column": names[j], "value": values})
    text = table.to_csv(sep=sep, decimal=decimal, index=False)
    matrix = read(text)
    assert sparse.issparse(matrix)
    assert matrix.nnz == 2 * n
    assert list(matrix.labels) == list(names)
    np.testing.assert_array_equal([matrix[i, j], matrix[j, i]], [values, values])
    lines = text.splitlines()
    lines[5000] = lines[5000].rpartition(sep)[0]
    assert "line 5001 has 2 cells" in refusal("\n".join(lines))


@pytest.mark.parametrize("style", ["{},{},{}", '"{}","{}",{}', "{} {} {}", " {} ;{};{}", "{}  {}\t{}"])
@pytest.mark.parametrize("strain", [None, "little room", "equal hashes"])
def test_ids_of_any_length_keep_their_identity_across_blocks(style, strain, saved, monkeypatch):
    monkeypatch.setattr("gramsmith._io.source._CHUNK_BYTES", 30_001)
    if strain == "little room":
        monkeypatch.setattr("gramsmith._io.table.id_codes._BYTES_AT_ONCE", 50_000)
    if strain == "equal hashes":
        monkeypatch.setattr("gramsmith._io.table.id_codes._hashed", lambda words: words[:, 0])
    rng = np.random.default_rng(0)
    # Ids differ only at their ends and grow down the file, so that blocks differ in their width.
    names = ["é" * (k // 90) + f"_{k % 90}" for k in range(3_000)]
    codes = (rng.random((12_000, 2)) * np.linspace(100, 3_000, 12_000)[:, None]).astype(int)
    pairs = [(names[i], names[j]) for i, j in codes]
    text = "".join(style.format(*pair, k) + "\n" for k, pair in enumerate(pairs))
    table = read_pairs(saved(text), ReadOptions(delimiter="space" if "\t" in style else None))
    assert listed(table) == pairs
    assert list(table.rows) == list(dict.fromkeys(row for row, _ in pairs))
    np.testing.assert_array_equal(table.values, np.arange(12_000))


@pytest.mark.parametrize("header", ["", "no,mol,prot,pKd\n"])
@pytest.mark.parametrize("numbers", ["1234", "9472"])
def test_row_numbers_are_not_ids(header, numbers, saved):
    table = read_pairs(saved(header + "{},a,x,5\n{},a,y,6\n{},b,x,7\n{},b,y,8\n".format(*numbers)), ReadOptions())
    assert listed(table) == [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]
    assert (list(table.values), table.weights) == ([5, 6, 7, 8], None)


def test_numeric_ids_stay_ids_beside_a_remark(saved):
    table = read_pairs(saved("cid,prot,lab,pKd\n7,x,old,5\n7,y,old,6\n9,x,old,7\n9,y,new,8\n"), ReadOptions())
    assert listed(table) == [("7", "x"), ("7", "y"), ("9", "x"), ("9", "y")]


def listed(table):
    return [(table.rows[i], table.columns[j]) for i, j in zip(table.row_codes, table.column_codes, strict=True)]


def test_read_pairs_keeps_order_and_replicates(saved):
    path = saved("drug,target,pKd\nd2,7,5\nd1,7,\nd1,8,0\nd2,7,6\n")
    table = read_pairs(path, ReadOptions())
    assert (listed(table), list(table.values), table.shape) == (
        [("d2", "7"), ("d1", "8"), ("d2", "7")],
        [5, 0, 6],
        None,
    )
    assert list(read_pairs(path, ReadOptions(duplicates="mean")).values) == [5.5, 0]


def test_read_pairs_from_a_matrix_with_gaps(saved):
    table = read_pairs(saved(",x,y\na,1,\nb,0,2\n"), ReadOptions())
    assert (listed(table), list(table.values), table.shape) == ([("a", "x"), ("b", "x"), ("b", "y")], [1, 0, 2], (2, 2))
    table = read_pairs(saved("1.5,,3\n,,\n,2,4\n7.5,8,9\n"), ReadOptions())
    assert (table.rows, list(table.row_codes), table.shape) == (None, [0, 0, 2, 2, 3, 3, 3], (4, 3))


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("d1,t1\nd2,t2\n", [("d1", "t1"), ("d2", "t2")]),
        ("drug1,target2\ndrug2,target1\n", [("drug1", "target2"), ("drug2", "target1")]),
        ("d1,t2\n", [("d1", "t2")]),
        ("drug;target\nd 1;t2\n", [("d 1", "t2")]),
        ("id1,id2\nx,y\n", [("x", "y")]),
        ("cell,line\n0,1\n3,0\n", [("0", "1"), ("3", "0")]),
        ("0 1\n3 0\n", [("0", "1"), ("3", "0")]),
        ("a,b,y\nd1,t1,5\nd1,t2,\n", [("d1", "t1"), ("d1", "t2")]),
    ],
)
def test_pairs_without_values(text, pairs, saved):
    assert listed(read_pairs(saved(text), ReadOptions(), values=False)) == pairs


@pytest.mark.parametrize("blank", ["", " ", "\t ", "\xa0"])
def test_a_row_of_blanks_in_a_large_list_is_skipped_and_an_empty_id_refused(blank, saved, refusal):
    lines = [f"a{k};b{k}\n" for k in range(600)]
    text = "".join([*lines, f"{blank};{blank}\n", "x;y\n"])
    assert len(read_pairs(saved(text), ReadOptions(), values=False).row_codes) == 601
    assert "line 601: an id is empty" in refusal(text.replace("\n", ";1\n"))


def test_a_title_may_stand_left_of_the_list(read, same):
    same(read("Overlaps\n,1,1,1\n,1,2,0.5\n,2,2,1\n,3,1,0\n"), [[1, 0.5, 0], [0.5, 1, nan], [0, nan, nan]], "123")


def test_the_mean_of_duplicates_is_weighted(read, saved):
    text = "a,b,0.8,99\na,b,0,1\na,c,1,0\na,c,3,0\nb,c,5,0\nb,c,7,2\n"
    matrix, weights = read(text, duplicates="mean", return_weights=True)
    np.testing.assert_allclose(matrix.to_numpy()[[0, 0, 1], [1, 2, 2]], [0.792, 2, 7])
    assert weights.loc["a", "b"] == 50
    np.testing.assert_allclose(read_pairs(saved(text), ReadOptions(duplicates="mean")).values, [0.792, 2, 7])


def test_a_bad_weight_suggests_only_what_helps(read, refusal):
    text = "a,b,7,-0.5\nb,b,9,1\n"
    assert "value_column=3 to read the third column alone, or value_column=4" in refusal(text)
    assert [read(text, value_column=k).loc["a", "b"] for k in (3, 4)] == [7, -0.5]
    assert "rename the column" in refusal("x,y,value,weight\n" + text)


@pytest.mark.parametrize("other", ["gold", "GOLD", "Go ld", "Go\xa0ld"])
def test_ids_that_differ_only_in_case_or_spacing_are_noted(other, saved):
    with pytest.warns(gs.DataWarning, match="'Gold' and .* differ only in case or spacing"):
        assert gs.read_matrix(saved(f"Gold,Oil,0.5\nOil,{other},0.5\n")).shape == (3, 3)
    assert not read_pairs(saved("Gold,Oil,0.5\nOil, Gold ,0.5\n"), ReadOptions()).notes


@pytest.mark.parametrize(
    ("header", "pattern", "suggested"),
    [
        ("name,hash,other,overlap\n", "{0},h{0},{1},{2}", ("name", "other")),
        ("", "{0},h{0},{1},h{1},{2}", (1, 3)),
        ("group1,member1,group2,member2,value\n", "g,{0},g,{1},{2}", ("member1", "member2")),
    ],
)
def test_columns_that_only_describe_the_ids_are_not_taken_for_them(header, pattern, suggested, read, same, refusal):
    text = header + each_line(pattern)
    assert f"id_columns={suggested} if".replace("'", '"') in refusal(text)
    same(read(text, id_columns=suggested), K, NAMES)


def test_id_columns(read, same, refusal, tmp_path):
    text = "2024,from,lab,to\n" + each_line("{2},{0},x,{1}")
    for columns in (("from", "TO"), (2, 4), ("2", "to")):
        same(read(text, id_columns=columns, labels="columns" if columns[1] != "TO" else None), K, NAMES)
    assert read("0.5,1.5,7\n1.5,2.5,8\n2.5,2.5,9\n", id_columns=(1, 2)).loc["1.5", "0.5"] == 7
    assert "has no column 'too'" in refusal(text, id_columns=("from", "too"))
    assert "column 2 twice" in refusal(text, id_columns=("from", 2))
    pd.DataFrame({"r": [0.5], "x": [1.5], "y": [2.5]}).to_parquet(tmp_path / "a.parquet")
    assert gs.read_matrix(tmp_path / "a.parquet", id_columns=("x", "y")).loc["2.5", "1.5"] == 0.5


def test_absent_pairs_as_zeros(read, same, monkeypatch):
    monkeypatch.setattr("gramsmith._io.limits.DENSE_LIST_ENTRIES", 4)
    same(read(PAIRS, absent="zero"), np.nan_to_num(K), NAMES)
    text = "a,a,1,5\na,b,NA,5\na,c,NA,5\nc,a,2,5\n"  # what is listed as unknown stays so, unless its mirror is known
    expected = [[1, 2, nan], [2, 0, 0], [nan, 0, 0]]
    matrix, weights = read(text, absent="zero", return_weights=True)
    same(matrix, expected, "acb")
    same(weights, [[5, 5, 0], [5, 1, 1], [0, 1, 1]], "acb")
    same(read(text, absent="zero", sparse=True).toarray(), expected)


def test_ids_that_passed_through_floats_on_one_side(read, same):
    same(read("i,j,value\n1,1.0,1\n1,2.0,0.5\n2,2.0,1\n"), [[1, 0.5], [0.5, 1]], "12")


def test_two_linked_pairs_are_not_a_matrix(read, same):
    same(read("a,b,1\nb,c,2\n"), [[nan, 1, nan], [1, nan, 2], [nan, 2, nan]], "abc")


def test_weights_added_to_a_tools_columns_are_kept(read):
    assert read("SNP_A,SNP_B,R,weight\na,b,0.5,3\nb,c,0.1,4\n", return_weights=True)[1].loc["b", "c"] == 4
