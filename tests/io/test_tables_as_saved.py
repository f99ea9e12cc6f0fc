"""Files as people save them give the same result as a clean one, or a message that settles the doubt."""

import gzip
import io
import itertools
import sys

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs

nan = np.nan
K = [[1, 0.25, -0.5], [0.25, 1, 0], [-0.5, 0, 1]]
CLEAN = ",a,b,é\na,1,0.25,-0.5\nb,0.25,1,0\né,-0.5,0,1\n"
PLAIN = "1,0.25,-0.5\n0.25,1,0\n-0.5,0,1\n"

LABELLED = {
    "clean": CLEAN,
    "named corner": "name" + CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    **{code: CLEAN.encode(code) for code in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded title": "Correlations,,,\n,,,\n" + CLEAN,
    "title with commas": "Correlations, 2020, by sector\n" + CLEAN,
    "export details": "Exported by,Ann\nYear,2024\n\n" + CLEAN,
    "units": CLEAN.replace("\n", "\n,r,r,r\n", 1),
    "dashes under the header": CLEAN.replace("\n", "\n,-,-,-\n", 1),
    "remarks": CLEAN.replace("\n", ",checked\n"),
    "groups": ",Stocks,,Bonds\n" + CLEAN,
    "footer": CLEAN + ",,,\nSource: own work,,,\n",
    "margins": ",,,,,\n" + "".join(f",,{line}\n" for line in CLEAN.split()),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "row labels only": CLEAN.partition("\n")[2],
    "column labels only": "a,b,é\n" + PLAIN,
    "savetxt header": "# a,b,é\n" + PLAIN,
    "pandas row numbers": ",a,b,é\n0,1,0.25,-0.5\n1,0.25,1,0\n2,-0.5,0,1\n",
    "numbered columns": "Variable,1,2,3\n" + CLEAN.partition("\n")[2],
    "R short header": CLEAN[1:],
    **{f"{filler} in the corner": filler + CLEAN for filler in ("-", "NA", "0", "2024")},
    "title as wide as the header": "Asset class correlations\na b é\n" + PLAIN.replace(",", " "),
    "R write.table": '"a" "b" "é"\n"a" 1 0.25 -0.5\n"b" 0.25 1 0\n"é" -0.5 0 1\n',
    "R print": "      a    b    é\na  1.00 0.25 -0.5\nb  0.25 1.00  0.0\né -0.50 0.00  1.0\n",
    "columns in another order": ",é,a,b\na,-0.5,1,0.25\nb,0,0.25,1\né,1,-0.5,0\n",
    "labels last": "é,b,a,id\n-0.5,0.25,1,a\n0,1,0.25,b\n1,0,-0.5,é\n",
    "header in capitals": CLEAN.replace(",a,b,é", ",A,B,É"),
    "lower triangle": ",a,b,é\na,1,,\nb,0.25,1,\né,-0.5,0,1\n",
    "upper triangle": ",a,b,é\na,1,0.25,-0.5\nb,NA,1,0\né,NA,NA,1\n",
    "ragged lower triangle": ",a,b,é\na,1\nb,0.25,1\né,-0.5,0,1\n",
    "ragged triangle without header": "a,1\nb,0.25,1\né,-0.5,0,1\n",
    "percentages": ",a,b,é\na,100%,25%,-50%\nb,25 %,100%,0%\né,-50.0%,0,1\n",
    "stars": CLEAN.replace("0.25", ".25**"),
    "markdown": "| | a | b | é |\n|---|---:|---|---|\n| a | 1 | .25 | -.5 |\n|b|.25|1|0|\n|é|-.5|0|1|\n",
}
HABITS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": lambda text: text.replace(",", "  ").replace(".", ","),
    "quoted decimal commas": lambda text: text.replace("0.25", '"0,25"').replace("-0.5", '"-0,5"'),
    "bars": lambda text: text.replace(",", "|"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final line end": str.rstrip,
    "title": lambda text: "My matrix\n\n" + text,
    "comments": lambda text: "# made on Monday\n" + text + "# end\n",
    "blank lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "empty row": lambda text: text.replace("\n", "\n,,,\n", 2),
    "stray spaces": lambda text: text.replace(",", " ,\xa0"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "unicode minus": lambda text: text.replace("-", "\u2212"),
    "exponents": lambda text: text.replace("0.25", "2.5E-01").replace("-0.5", "-5.0D-01"),
    "code fence": lambda text: f"```csv\n{text}```\n",
}


@pytest.mark.parametrize("form", LABELLED)
def test_labelled_forms(form, read, same):
    same(read(LABELLED[form]), K, "abé")


@pytest.mark.parametrize("habit", HABITS)
def test_habits(habit, read, same):
    same(read(HABITS[habit](CLEAN)), K, "abé")
    same(read(HABITS[habit](PLAIN)), K)


@pytest.mark.parametrize(
    "text",
    [
        "1\n0.25,1\n-0.5,0,1\n",
        "1 0.25 -0.5\n1 0\n1\n",
        "1,0.25,-0.5\n,1,0\n,,1\n",
        '"","V1","V2","V3"\n"1",1,0.25,-0.5\n"2",0.25,1,0\n"3",-0.5,0,1\n',
        "Table 1\n" + PLAIN.replace(",", " "),
        "Correlations, 2020\n" + PLAIN,
    ],
)
def test_unlabelled_forms(text, read, same):
    same(read(text), K)


@pytest.mark.parametrize("marker", ["", "NA", "#N/A", "?", ".", "-", "\u2013", "\u2014", "nan", "n/a", " "])
def test_unknown_entries(marker, read, same):
    expected = [[1, nan, -0.5], [nan, 1, 0], [-0.5, 0, 1]]
    same(read(CLEAN.replace("0.25", marker)), expected, "abé")
    same(read(PLAIN.replace("0.25", marker)), expected)


NAMES = [
    ["NA", "007", "x", "nan", "1e5", "TRUE"],
    ["101", "7", "33", "2", "5000", "64"],
    ["NA", "007", "3", "4", "5", "6"],
    [str(k) for k in range(6)],
    [str(k) for k in range(1, 7)],
    ["Large cap", "Small, cap", 'The "rest"', "a;b", "sp|P1|X", "# of kids"],
]


@pytest.mark.parametrize("n", [3, 4, 6])
@pytest.mark.parametrize("names", NAMES, ids=lambda names: names[0] + names[1])
def test_what_pandas_writes(names, n, read, same):
    """Every size near a long table's, with whole and fractional values, gaps, and labels on either axis."""
    rng, names = np.random.default_rng(n), names[:n]
    for whole, gaps, (sep, decimal) in itertools.product((0, 1), (0, 1), (",.", ";,", "\t.")):
        values = rng.integers(0, 9, (n, n)) if whole else rng.uniform(-0.4, 0.4, (n, n)).round(2)
        values = np.triu(values, 1) + np.triu(values, 1).T + np.eye(n) * (10 if whole else 1)
        if gaps:
            values[0, -1] = values[-1, 0] = nan
        frame = pd.DataFrame(values, names, names)
        for axes in ({}, {"index_label": "ticker"}, {"index_label": False}, {"index": False}, {"header": False}):
            same(read(frame.to_csv(sep=sep, decimal=decimal, float_format="%g", **axes)), values, names)
        same(read(frame.to_csv(sep=sep, decimal=decimal, float_format="%g", index=False, header=False)), values)


@pytest.mark.parametrize(
    ("text", "values", "labels"),
    [
        ("5\n", [[5]], None),
        (",a\na,2\n", [[2]], "a"),
        ("2,1\n1,2\n", [[2, 1], [1, 2]], None),
        ("0,1,2\n1,0,1\n2,1,0\n", [[0, 1, 2], [1, 0, 1], [2, 1, 0]], None),
        ("1,2,3\n4,5,6\n7,8,9\n", [[1, 2, 3], [4, 5, 6], [7, 8, 9]], None),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]], None),
        ("1\n2\n3\n4\n", [[1], [2], [3], [4]], None),
        (",0.5,0.3\n0.5,,0.2\n0.3,0.2,\n", [[nan, 0.5, 0.3], [0.5, nan, 0.2], [0.3, 0.2, nan]], None),
        ("1,,0.3\n,,\n0.3,,1\n", [[1, nan, 0.3], [nan, nan, nan], [0.3, nan, 1]], None),
        ("1,,\n,1,\n,,1\n", [[1, nan, nan], [nan, 1, nan], [nan, nan, 1]], None),
        (",a,b,c\na,,,\nb,.5,,\nc,.3,.2,\n", [[nan, 0.5, 0.3], [0.5, nan, 0.2], [0.3, 0.2, nan]], "abc"),
        (",a,b,c\na\nb,.5\nc,.3,.2\n", [[nan, 0.5, 0.3], [0.5, nan, 0.2], [0.3, 0.2, nan]], "abc"),
        (",a,b,c\na,,.5,.3\nb,,,.2\nc,,,\n", [[nan, 0.5, 0.3], [0.5, nan, 0.2], [0.3, 0.2, nan]], "abc"),
        (",0.5,2.5\n0.5,1,0.9\n2.5,0.9,1\n", [[1, 0.9], [0.9, 1]], ["0.5", "2.5"]),
        (',"X1.y","a.b"\n"1 y",1,0\n"a-b",0,1\n', np.eye(2), ["1 y", "a-b"]),
        (',"x\ny",z\n"x\ny",1,0\nz,0,1\n', np.eye(2), ["x\ny", "z"]),
        ("2.500,5;1.200\n1.200;9\n", [[2500.5, 1200], [1200, 9]], None),
        ("TRUE,FALSE\nFALSE,True\n", np.eye(2), None),
        ("1.234,5;1 000,25\n1 000,25;2.000.000\n", [[1234.5, 1000.25], [1000.25, 2e6]], None),
        ('"1,234",0.5\n0.5,"12,000.5"\n', [[1234, 0.5], [0.5, 12000.5]], None),
        ("1,000;0,250\n0,250;1,000\n", [[1, 0.25], [0.25, 1]], None),
        ("1.200;0.5\n0.5;2.500\n", [[1.2, 0.5], [0.5, 2.5]], None),
        (",a,b\nb,.5\nc,.3,.2\n", [[nan, 0.5, 0.3], [0.5, nan, 0.2], [0.3, 0.2, nan]], "abc"),
        (",b,c\na,.5,.3\nb,,.2\n", [[nan, 0.5, 0.3], [0.5, nan, 0.2], [0.3, 0.2, nan]], "abc"),
        ("US equity 1 .25 -.5\nEU equity .25 1 0\nGold -.5 0 1\n", K, ["US equity", "EU equity", "Gold"]),
        ("  F 1 F 2 F 3\nF 1 1 .25 -.5\nF 2 .25 1 0\nF 3 -.5 0 1\n", K, ["F 1", "F 2", "F 3"]),
        ("100%,45.3%\n45.3%,100%\n", [[1, 0.453], [0.453, 1]], None),
    ],
)
def test_corner_cases(text, values, labels, read, same):
    same(read(text), values, labels)


def test_rectangular_table_keeps_its_empty_rows_and_columns(read, same):
    text = ",t1,t2,t3,t4\nd1,1,,0,\nd2,,,,\nd3,2,5,,\nd4,7,,,\nd5,,,,\n"
    expected = pd.read_csv(io.StringIO(text), index_col=0)
    same(read(text), expected, expected.index, list(expected.columns))


@pytest.mark.parametrize(
    ("text", "said", "option", "values"),
    [
        ("1,0.5\n0,1\n", "line 2: the lower triangle is all zeros", {"triangle": "upper"}, [[1, 0.5], [0.5, 1]]),
        ("1,0\n0.5,1\n", "line 1: the upper triangle is all zeros", {"triangle": "both"}, [[1, 0], [0.5, 1]]),
        ("0.2\n0.9,0.3\n", "does not look like a diagonal", {"triangle": "lower"}, [[0.2, 0.9], [0.9, 0.3]]),
        ("100,45\n45,100\n", "line 1: entry (0, 0) is 100", {"percent": True}, [[1, 0.45], [0.45, 1]]),
        ("100,45\n45,100\n", "look like percentages", {"percent": False}, [[100, 45], [45, 100]]),
        ("1,45\n45,1\n", "look like percentages", {"percent": True}, [[1, 0.45], [0.45, 1]]),
        ("100%,45\n45%,100%\n", "column 2: '45' has no percent sign", {"percent": False}, [[1, 45], [0.45, 1]]),
        (",a,x\na,1,0\nb,0,1\n", "line 3: the labels differ", {"labels_from": "rows"}, np.eye(2)),
        (",x,y\na,1,0\nb,2,1\n", "only the columns have 'x', 'y'", {"square": False}, [[1, 0], [2, 1]]),
        ("2,500;7\n7;9\n", "line 1, column 1: in '2,500'", {"decimal_mark": ","}, [[2.5, 7], [7, 9]]),
        ("2.500;0,5\n0,5;9\n", "line 1, column 1: in '2.500'", {"decimal_mark": ","}, [[2500, 0.5], [0.5, 9]]),
        ("1,x,0\nx,1,0\n0,0,1\n", "line 1, column 2", {"missing": "x"}, [[1, nan, 0], [nan, 1, 0], [0, 0, 1]]),
        (",7,3\n7,,4\n3,4,\n", "line 1: the table starts", {"labels": "both"}, [[nan, 4], [4, nan]]),
        (",0.3,0.5\n0.3,1,0\n0.5,0,1\n", "labels or values", {"labels": "both"}, np.eye(2)),
        ("0,2,5\n2,1,.5\n5,.5,1\n", "labels or values", {"labels": "both"}, [[1, 0.5], [0.5, 1]]),
        ("NaN,2019,2020\n2019,1,.5\n2020,.5,1\n", "labels or values", {"labels": "both"}, [[1, 0.5], [0.5, 1]]),
        (",1.5,.2,2.5\n1.5,1,0,0\n.2,0,1,0\n2.5,0,0,1\n", "labels or values", {"labels": "both"}, np.eye(3)),
        ("1.200;30\n30;2.500\n", "line 1, column 1: in '1.200'", {"decimal_mark": ","}, [[1200, 30], [30, 2500]]),
        ("0,0,1\n0,1,0.5\n1,1,1\n", "ids or values", {"format": "long"}, [[1, 0.5], [0.5, 1]]),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(text, said, option, values, read, refusal):
    ((name, value),) = option.items()
    message = refusal(text)
    assert said in message
    assert (f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}") in message
    np.testing.assert_array_equal(np.asarray(read(text, **option)), values)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (",a,b\n", "no numbers"),
        (PLAIN[:-3], "line 3 has 2 cells, and line 1 has 3"),
        (CLEAN.replace(",0\n", ",0,9\n"), "line 3 has 5 cells, and line 1 has 4"),
        (CLEAN.replace("-0.5,0", "-0.5,about 3"), "line 4, column 3: 'about 3' is text"),
        (PLAIN.replace("0.25", "(0.25)").replace("-0.5", "(0.5)"), "minus sign in front"),
        (PLAIN.replace("1,0\n", "1,1_0\n"), "'1_0' is text"),
        (",a,b\na,1,oops\nb,0,1\n", "line 2, column 3: 'oops' is text"),
        (",x,y\nd1,ND,ND\nd2,0.5,1\nd3,1,2\n", "line 2, column 2: 'ND' is text"),
        (PLAIN.replace("1", "about 1", 1), "line 1: the table starts with 'about 1"),
        ("1,0.5\n0.5\n", "line 2 has 1 cell"),
        ("3\n1\n.2 1\n.3 .4 1\n", "skip_rows"),
        ("1 0 1\n0 oops 1\n1 1 1\n", "line 2, column 2: 'oops' is text"),
        (CLEAN.replace("b", "a"), "line 3: row 2 repeats the label 'a'"),
        (CLEAN.replace("\nb", '\n"b'), "line 3: a quote"),
        (b"\x80\x04\x95", "pickle"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "old Excel workbook"),
        (bytes(range(256)), "is not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_faults_are_named(content, said, refusal):
    assert said in refusal(content)


@pytest.mark.parametrize(
    ("text", "axis"),
    [(CLEAN + "Total,0.75,1.25,0.5\n", "columns"), (",SD,b,a\na,3.5,0.25,1\nb,2.5,1,0.25\n", "rows")],
)
def test_totals_and_means_are_left_out_on_request(text, axis, read, refusal):
    assert f'labels_from="{axis}"' in refusal(text, square=True)
    np.testing.assert_array_equal(read(text, square=True, labels_from=axis).loc[["a", "b"], "b"], [0.25, 1])


@pytest.mark.parametrize(
    ("title", "gap"),
    [
        ("Weekly stock returns\n", " "),
        ("TABLE 2 RISKS\n", " "),
        ("OUR BEST GUESS\n\n", " "),
        ("Correlations,EU,2024\n", ","),
    ],
)
def test_a_title_with_a_word_for_each_column_is_not_taken_for_labels(title, gap, read, refusal, same):
    text = title + PLAIN.replace(",", gap)
    assert 'Pass skip_rows=1 if it is a title, or labels="columns"' in refusal(text)
    same(read(text, skip_rows=1), K)
    same(read(text, labels="columns"), K, title.strip().split(gap))


@pytest.mark.parametrize("n", [3, 4, 5])
def test_a_stray_word_anywhere_in_a_triangle_is_refused(n, refusal):
    for upper, labelled, gap in itertools.product((0, 1), (0, 1), ", "):
        places = [[(i, j) for j in (range(i, n) if upper else range(i + 1))] for i in range(n)]
        for stray in itertools.chain(*places):
            rows = [["oops" if (i, j) == stray else "1" if i == j else f"0.{i + j}" for i, j in row] for row in places]
            assert refusal("\n".join(gap.join(["abcde"[i]] * labelled + row) for i, row in enumerate(rows)))


def test_totals_on_both_axes_are_announced(read):
    with pytest.warns(gs.DataWarning, match="line 4: 'Total' sums up the other rows"):
        read(",a,b,Total\na,1,.2,1.2\nb,.2,1,1.2\nTotal,1.2,1.2,2.4\n")


def test_an_empty_border_is_announced(read, same):
    with pytest.warns(gs.DataWarning, match="line 3 and a column are empty"):
        same(read("1,0,\n0,1,\n,,\n"), np.eye(2))


def test_options_override_the_guesses(read, same):
    same(read("9,9\n1:0\n0:1\n", skip_rows=1, delimiter=":"), np.eye(2))
    same(read("1,-999.0\n-999,1\n", missing=-999), [[1, nan], [nan, 1]])
    same(read(",Ж\nЖ,1\n".encode("cp1251"), encoding="cp1251"), [[1]], "Ж")
    same(read("1,0.5\n0.01,1\n", triangle="upper"), [[1, 0.5], [0.5, 1]])
    same(read("0,1,2\n1,0,1\n2,1,0\n", labels="both"), [[0, 1], [1, 0]], "12")
    assert read("1,0\n0,\n", sparse=True).nnz == 3


@pytest.mark.parametrize("option", [{"format": "xls"}, {"skip_rows": -1}, {"encoding": "hex"}, {"delimiter": "ab"}])
def test_bad_options(option, refusal):
    assert refusal(PLAIN, **option).startswith(f"{next(iter(option))} must")


def test_standard_input_and_open_files(monkeypatch, same, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    same(gs.read_matrix("-"), K, "abé")
    same(gs.read_matrix(io.StringIO(CLEAN)), K, "abé")
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(gs.InputError, match="Cannot read"):
            gs.read_matrix(path)


@pytest.mark.parametrize("habit", ["semicolons and decimal commas", "unicode minus", "stray spaces", "crlf"])
def test_large_tables_are_exact_across_blocks(habit, read, refusal, same, monkeypatch):
    monkeypatch.setattr("gramsmith._io.source._CHUNK_BYTES", 5_001)
    monkeypatch.setattr("gramsmith._io.table.grid._CELLS_AT_ONCE", 2_500)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 80)) * 10.0 ** rng.integers(-300, 300, (80, 80))
    values[rng.random((80, 80)) < 0.1] = nan
    names = [f"é{k}" for k in range(80)]
    frame = pd.DataFrame(values, names, names)
    same(read(HABITS[habit](frame.to_csv())), values, names)
    frame = frame.astype(object)
    frame.iloc[70, 5] = "15x"
    assert "line 72, column 7: '15x'" in refusal(HABITS[habit](frame.to_csv()))
