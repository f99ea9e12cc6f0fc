"""Tables that statistics programs print, that journals set, and that phylogenetics programs exchange."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith._cli import main
from gramsmith._inputs.printed import with_longer_digits
from gramsmith._io import ReadOptions, read_file
from tests.io import printers

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
WEATHER, STUDY = [-0.62, 0.21, -0.14], [0.42, 0.31, -0.18]
# The labels, the diagonal, and the rest of the lower triangle by rows.
RIGHT = {
    "stata_correlate.log": ("rain sun wind", 1, WEATHER),
    "ruled_triangle.txt": ("RAIN SUN WIND", 1, WEATHER),
    "sas_corr.lst": ("rain sun wind", 1, WEATHER),
    "spss_correlations.csv": ("rain sun", 1, [-0.62]),
    "r_wrapped_print.txt": ("rain sun wind fog", 1, [*WEATHER, 0.4, -0.3, -0.25]),
    "boxed_table.txt": ("a b", 1, [0.3]),
    "dash_diagonal_with_note.md": ("x y z", 1, [0.42, 0.31, 0.18]),
    "apa_means.csv": ("Focus Mood Rest", 1, STUDY),
    "apa_reliabilities.csv": ("Focus Mood Rest", 1, STUDY),
    "apa_square_by_chance.csv": ("Focus Mood Rest Pace", 1, [*STUDY, 0.05, 0.22, 0.12]),
    "means_then_triangle.dat": (None, 1, [0.4, 0.3, 0.2]),
    "commented_names.covmat": ("alpha beta gamma", [2, 1, 4], [0.3, 0.1, 0.2]),
    "printed_digits_differ.txt": ("a b c", 1, [0.01234568, 0.4567891, 0.25]),
    "distances.nex": ("ant bee fly", 0, [2, 5, 4]),
    "distances.meg": ("ant bee fly moth", 0, [0.2, 0.5, 0.4, 0.55, 0.45, 0.3]),
    "se_on_diagonal.cor": ("THETA1 THETA2 OMEGA(1,1)", [0.05, 2.4, 0.03], [-0.6, 0.2, 0.1]),
}
WORDS = ["displacement", "b", "AGE", "x10", "x1", "wt_kg", "größe", "N2", "mood", "rest", "income_2020"]
PHRASES = ["Job strain", "Age", "Time 2 mood", "Fund 1", "Fund 2", "Self-esteem (T1)", "IQ"]


def symmetric(diagonal, below):
    n = (1 + int((1 + 8 * len(below)) ** 0.5)) // 2
    values = np.zeros((n, n))
    values[np.tril_indices(n, -1)] = below
    return values + values.T + np.diag(np.broadcast_to(diagonal, n))


@pytest.mark.parametrize("name", RIGHT)
def test_the_cases(name, same):
    labels, diagonal, below = RIGHT[name]
    same(gs.read_matrix(CASES / name), symmetric(diagonal, below), labels and labels.split())
    same(
        gs.read_matrix(io.BytesIO((CASES / name).read_bytes().replace(b"\n", b" \r\n"))),
        symmetric(diagonal, below),
        labels and labels.split(),
    )


@pytest.mark.parametrize(
    ("printer", "names"),
    [(printer, WORDS[:n]) for printer in printers.OF_ANY_LABELS + printers.OF_ONE_WORD for n in (2, 3, 11)]
    + [(printer, PHRASES) for printer in printers.OF_ANY_LABELS]
    + [(printer, [f"v{k}" for k in range(70)]) for printer in (printers.sas, printers.spss, printers.apa)],
    ids=lambda value: getattr(value, "__name__", None) or len(value),
)
def test_other_sizes_and_labels(printer, names, read, same):
    table = printers.correlations(names)
    same(read(printer(table), "out.txt"), table, names)


@pytest.mark.parametrize("names", [range(12), [f"v{k}" for k in range(450)], PHRASES], ids=len)
def test_what_pandas_prints(names, read, same):
    table = printers.correlations(list(map(str, names))).iloc[:, :12]
    for named in (table, table.rename_axis("variable")):
        same(read(named.to_string(line_width=50)), table, table.index, list(table.columns))


def test_what_polars_prints(read, refusal, same):
    pl = pytest.importorskip("polars")
    table = printers.correlations(PHRASES)
    frame = pl.DataFrame(table.to_numpy(), schema=PHRASES)
    for style in ("UTF8_FULL_CONDENSED", "ASCII_FULL", "MARKDOWN"):
        with pl.Config(tbl_formatting=style, tbl_width_chars=200):
            same(read(str(frame)), table, PHRASES)
    with pl.Config(tbl_rows=4):
        assert "left rows or columns out" in refusal(str(frame))


@pytest.mark.parametrize(
    ("text", "diagonal"),
    [
        ("     [,1]  [,2]\n[1,]  1.0  0.42\n[2,] 0.42  1.00\n[3,] 0.31 -0.18\n"
         "      [,3]\n[1,]  0.31\n[2,] -0.18\n[3,]  1.00\n", 1),
        ("     a\nb 0.42\nc 0.31\n      b\nb      \nc -0.18\n", np.nan),  # dist
        ("$cor\n     a    b     c\na    1  .42   .31\nb  .42    1  -.18\nc  .31 -.18     1\n\n$n\n[1] 145\n", 1),
        ("     1     2\n2 0.42      \n3 0.31 -0.18\n", np.nan),
        ("a b\na 1 0.42\nb 0.42 1\nc 0.31 -0.18\nc\na 0.31\nb -0.18\nc 1\n", 1),  # the spaces were lost
        ("    a   b     c\na   1 .42   .31\nb       1  -.18\nc             1\n", 1),
        ("          rain  snhrs fog  \nrain      1.00\nsun hours 0.42  1.00\nfog       0.31 -0.18  1.00\n", 1),  # psych
    ],
)  # fmt: skip
def test_what_r_prints(text, diagonal, read):
    np.testing.assert_array_equal(read(text), symmetric(diagonal, STUDY))


@pytest.mark.parametrize("name", RIGHT)
def test_spaces_that_do_not_break(name, read):
    pasted = (CASES / name).read_text(encoding="utf-8").replace(" ", "\xa0")
    np.testing.assert_array_equal(read(pasted, name), gs.read_matrix(CASES / name))


def test_a_first_row_beside_a_zeroed_diagonal_is_not_taken_for_labels(refusal):
    assert "may be labels or values" in refusal(",0.9,-0.2\n0.9,0,0.1\n-0.2,0.1,0\n")


def test_text_below_a_table_is_not_taken_for_one(refusal):
    refusal("a 1 .42 .31\nb .42 1 -.18\nc .31 -.18 1\nsize\nreported 145\n", square=True)


def test_the_dots_of_a_sparse_matrix_from_r_are_zeros(read, same):
    same(read('2 x 2 sparse Matrix of class "dgCMatrix"\n  a b\na 1 .\nb . 2\n'), [[1, 0], [0, 2]], "ab")


@pytest.mark.parametrize("triangle", ["lower", "upper", "both"])
@pytest.mark.parametrize(
    "options", [{}, {"diagonal": False}, {"labels": False}, {"interleave": True, "diagonal": False}]
)
def test_nexus(triangle, options, read, same):
    names = ["Homo sapiens", "7", "it's [odd]; yes", "Pan_paniscus", "end"]
    table = (1 - printers.correlations(names)).round(3)
    same(read(printers.nexus(table, triangle, **options)), table, names)


@pytest.mark.parametrize("upper", [False, True])
def test_mega(upper, read, same):
    table = (1 - printers.correlations(WORDS)).round(3)
    same(read(printers.mega(table, upper)), table, WORDS)
    assert np.isnan(read(printers.mega(table, upper).replace(str(table.iloc[0, 1]), "n/c")).iloc[1, 0])


def test_layouts_are_known_in_a_workbook(tmp_path, same):
    table = printers.correlations(PHRASES)
    for printer in (printers.spss, printers.apa):
        pd.DataFrame([dict(enumerate(line.split(","))) for line in printer(table).splitlines()]).to_excel(
            tmp_path / "a.xlsx", header=False, index=False
        )
        same(gs.read_matrix(tmp_path / "a.xlsx"), table, PHRASES)


SMALL = printers.correlations(WORDS[:8])


@pytest.mark.parametrize(
    ("printer", "format"),
    [
        (printers.r_print, "printed"), (printers.stata, "stata"), (printers.mplus, "mplus"), (printers.sas, "sas"),
        (printers.spss, "spss"), (printers.grid, "boxed"), (printers.nonmem, "nonmem"),
        (lambda table: printers.nexus(table).removeprefix("#NEXUS"), "nexus"),
    ],
)  # fmt: skip
def test_several_tables_need_the_option(printer, format, read, refusal, same):
    other = SMALL.where(SMALL == 1, -SMALL)
    text = printer(SMALL) + "\n" + printer(other)
    assert re.search(r"holds 2 tables\. Pass table=1 for .*, or table=2 for", refusal(text, format=format))
    same(read(text, table=1, format=format), SMALL, SMALL.index)
    same(read(text, table=2, format=format), other, SMALL.index)
    assert "none for table=3" in refusal(text, table=3, format=format)


@pytest.mark.parametrize(
    "printer", [printers.spss, printers.sas, printers.stata_with_levels, printers.apa_with_intervals]
)
def test_numbers_that_are_left_out_are_noted(printer, saved):
    found = read_file(saved(printer(SMALL)), ReadOptions())
    assert any("skipped the numbers on line" in note for note in found.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (printers.r_print(SMALL).rsplit("\n", 3)[0], "cut short"),
        (printers.stata(SMALL.iloc[:3, :3]).replace("1.0000", "1.0000 0.5 0.5 0.5", 1), "4 values for the 3 columns"),
        (printers.r_print(SMALL).replace("1.000", "1.O00", 1), "line 2, column 2: '1.O00' is text"),
        (SMALL.to_string(max_cols=4), "left rows or columns out"),
        (printers.nonmem(SMALL)[:-20], "lacks some of its 8 values"),
        (printers.nexus(SMALL).replace("= lower", "= both"), "lists 36 distances, and its 8 taxa need 64"),
        (printers.mega(SMALL).rsplit("\n", 2)[0], "lists 21 distances, and its 8 taxa need 28"),
        ("#NEXUS\nbegin trees; tree t = (a,b); end;\n", "without a DISTANCES block, only 'TREES'"),
        ("#NEXUS\nbegin taxa; [never closed\n", "comment"),
        ("#mega\n!Title x;\n#a\nACGT\n#b\nAC-T\n", "MEGA file of sequences"),
        ("{smcl}\n{com}. corr a b\n", "SMCL"),
        ("Mplus VERSION 8\nINPUT INSTRUCTIONS\n", "SAMPSTAT"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(text, cause, refusal):
    assert cause in refusal(text)


RELIABLE = ",M,1,2,3\n1. a,3.4,.88\n2. b,2.9,.42,.79\n3. c,4.1,.31,-.18,.91\n"
BARE = "0.42\n0.31 -0.18\n"
ADJACENT = "0.5\n0.2 0.6\n"


@pytest.mark.parametrize(
    ("text", "given", "results"),
    [
        ((CASES / "two_tables.cov").read_text(), "", [([0.02, 0.04], [0.01]), ([0.021, 0.042], [0.011])]),
        (RELIABLE, "", [(1, STUDY), ([0.88, 0.79, 0.91], STUDY)]),
        (BARE, "", [([0.42, -0.18], [0.31]), (1, STUDY), (0, STUDY)]),
        (ADJACENT, "--diagonal 1", [(1, [0.2]), (1, [0.5, 0.2, 0.6])]),
        ("3.1 2.5 4.5\n1\n.42 1\n.31 -.18 1\n", "", [(1, STUDY), (1, STUDY)]),
        (",a,b\na,1,0.5\nb,0.5,1\n", "--format spss", [(1, [0.5])]),
    ],
)
def test_each_option_that_a_refusal_suggests_gives_the_right_values(text, given, results, saved, capsys):
    path = saved(text)
    assert main(["check", str(path), *shlex.split(given)]) == 2
    message = " ".join(capsys.readouterr().err.split()).partition(" Pass ")[2]
    flags = re.findall(r"--([\w-]+) (\w+)", message)
    for (flag, value), right in zip(flags, results, strict=True):
        options = {flag.replace("-", "_"): int(value) if value.isdigit() else value}
        options = {"diagonal": 1} | options if given == "--diagonal 1" else options
        np.testing.assert_array_equal(gs.read_matrix(path, **options), symmetric(*right))
        assert main(["check", str(path), *shlex.split(given), f"--{flag}", value]) in (0, 1)


@pytest.mark.parametrize("value", [1, 0, np.nan])
@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,,,\nb,.42,,\nc,.31,-.18,\n",
        ",a,b\nb,.42,\nc,.31,-.18\n",
        "0\n.42 0\n.31 -.18 0\n",
        "NA,.42,.31\n.42,NA,-.18\n.31,-.18,NA\n",
        ",a,b,c\na,(0.05),.42,.31\nb,.42,(2.4),-.18\nc,.31,-.18,(0.03)\n",
        "(.88)\n.42 (.79)\n.31 -.18 (.91)\n",
        ",a,b,c\na,x,.42,.31\nb,.42,x,-.18\nc,.31,-.18,x\n",
        "a,b,.42\na,c,.31\nb,c,-.18\nb,b,7\n",
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 4\n2 1 .42\n3 1 .31\n3 2 -.18\n3 3 5\n",
        BARE,
        RELIABLE,
    ],
)
def test_the_diagonal_is_filled_or_replaced(text, value, read):
    np.testing.assert_array_equal(read(text, diagonal=value, sparse=False), symmetric(value, STUDY))


def test_the_diagonal_of_a_sparse_matrix_is_stored_and_weighted(read):
    values, weights = read(
        "row,column,value,weight\na,b,.4,3\nb,c,.2,2\n", diagonal=0, sparse=True, return_weights=True
    )
    assert values.nnz == 7 and list(weights.diagonal()) == [3, 3, 3]
    assert read("a,b,.4\na,a,1\n", diagonal=np.nan, sparse=True).nnz == 2


def test_options_that_do_not_apply_are_refused(refusal):
    assert "holds one table" in refusal("1,0\n0,1\n", table=2)
    assert "no diagonal to set" in refusal("1.5,0,2\n0.5,1,2\n", diagonal=1)
    assert "diagonal must be a finite number" in refusal("1\n", diagonal=np.inf)
    assert "must name two columns" in refusal("1\n", id_columns="a")


@pytest.mark.parametrize("comment", ["# made by hand", "# Correlation matrix 2024", "# units: kg m", "# a b"])
def test_a_remark_is_not_taken_for_names(comment, read, same):
    same(read(f"{comment}\n1 0 0\n0 1 0\n0 0 1\n"), np.eye(3))


def test_dashes_stay_unknown_where_nothing_says_that_the_entries_are_correlations(read):
    text = ",1,2,3\n1. North,-\n2. East,0.042*,-\n3. South,0.031,0.018,-\n"
    np.testing.assert_array_equal(read(text), symmetric(np.nan, [0.042, 0.031, 0.018]))


@pytest.mark.parametrize("seed", range(20))
def test_sides_that_differ_only_in_the_digits_printed(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, 9)) if seed else 300
    exact = np.corrcoef(rng.normal(size=(n, 2 * n))) * 10.0 ** rng.integers(-3, 4)
    exact, scale = (exact + exact.T) / 2, exact[0, 0]
    places = rng.integers(4, 9, n) - round(np.log10(scale))
    shown = np.column_stack([column.round(k) for column, k in zip(exact.T, places, strict=True)])
    settled = with_longer_digits(shown)
    np.testing.assert_allclose(settled, settled.T, rtol=0, atol=1e-10 * scale)
    assert (np.abs(settled - exact) <= np.abs(shown - exact) + 1e-12 * scale).all()
    shown[0, 1] += 2e-4 * scale
    assert with_longer_digits(shown) is None


@pytest.mark.parametrize(("one", "other"), [(0.3, 0.34), (0.5, 0.500001), (0.1234, 0.1235), (0, 1e-5), (0.25, 0.25)])
def test_sides_that_really_differ_or_agree_are_left_alone(one, other):
    assert with_longer_digits(np.array([[1, one], [other, 1]])) is None
