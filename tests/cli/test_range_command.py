from pathlib import Path

import pytest

import gramsmith as gs

LABELLED = ",a,b,c\na,1,0.9,{0}\nb,0.9,1,0.9\nc,{0},0.9,1\n"
CHAIN = "1,0.9,,\n0.9,1,0.9,\n,0.9,1,0.9\n,,0.9,1\n"


def test_a_gap_by_label_or_position(cli):
    Path("in.csv").write_text(LABELLED.format(""))
    assert "Entry ('a', 'c') can go from 0.62 to 1" in cli("range", "in.csv", "a", "c").out
    found = cli("range", "in.csv", 0, 2, "--upper", 0.95, "--json").json
    assert (found["row"], found["column"], found["value"], found["inside"]) == ("a", "c", None, None)
    assert (found["low"], found["high"]) == pytest.approx((0.62, 0.95))


def test_says_when_the_present_value_is_outside(cli):
    Path("in.csv").write_text(LABELLED.format(0.1))
    outcome = cli("range", "in.csv", "a", "c", "--correlation")
    assert outcome.code == 0
    assert "0.1, which is outside the range" in outcome.out


def test_a_number_is_no_position_among_numbered_labels(cli):
    Path("in.csv").write_text("id,1,2,3\n1,1,0.9,\n2,0.9,1,0.9\n3,,0.9,1\n")
    assert cli("range", "in.csv", 1, 3, "--json").json["low"] == pytest.approx(0.62)
    outcome = cli("range", "in.csv", 0, 2)
    assert outcome.code == 2
    assert "ROW is '0', which is not among the matrix's labels" in outcome.err


def test_exit_codes(cli):
    Path("in.csv").write_text(CHAIN)
    assert cli("range", "in.csv", 0, 4).code == 2
    impossible = cli("range", "in.csv", 0, 3, "--min-eigenvalue", 0.5, "--json")
    assert (impossible.code, impossible.json["error"]) == (3, "infeasible")
    stopped = cli("range", "in.csv", 0, 3, "--max-iter", 1, "--json")
    assert (stopped.code, stopped.json["converged"]) == (4, False)
    assert "--max-iter" in stopped.err


def test_an_unknown_diagonal_needs_the_correlation_flag(cli):
    Path("in.csv").write_text(LABELLED.format("").replace("a,1,", "a,,"))
    assert "pass --correlation" in cli("range", "in.csv", "a", "c").err
    assert cli("range", "in.csv", "a", "c", "--correlation", "--json").json["low"] == pytest.approx(0.62)


def test_a_portfolios_range_its_matrices_and_its_record(cli):
    Path("in.csv").write_text(LABELLED.format(""))
    Path("book.csv").write_text("asset,exposure\nc,3\na,-1\nb,0\n")
    found = cli(
        "range", "in.csv", "--exposures", "book.csv", "--high-matrix", "h.csv", "--report", "r.xlsx", "--json"
    ).json
    assert (found["low_standard_deviation"], found["high"]) == pytest.approx((2, 6.28))
    assert gs.read_matrix("h.csv").loc["a", "c"] == pytest.approx(0.62)
    assert [part["confirmed"] for part in cli("verify", "r.xlsx", "--json").json["parts"]] == [True] * 4
    assert "from 2.8 to 2.93258" in cli("range", "in.csv", "--exposures", "1,1,1").out
    for wrong in ([], ["a"], ["a", "c", "--exposures", "book.csv"], ["a", "c", "--report", "r.html"]):
        assert cli("range", "in.csv", *wrong).code == 2


@pytest.mark.parametrize(
    ("book", "note"),
    [
        ("exposure,asset\n3,c\n-1,a\n0,b\n", ""),
        ("c,a,b\n3,-1,0\n", ""),
        ("-1\n0\n3\n", ""),
        ("Book;Today\nAsset;Price;Exposure;Desk\nc;7;3,0;rates\na;8;-1,0\nb;9;0\n", "ignored column 2 and 4"),
        ("c,3\na,-1\nb,0\nTotal,2\n", "left out line 4"),
        ("asset,exposure\nc,3\na,-1\n", "exposure of 'b' as 0"),
    ],
)
def test_exposures_as_people_write_them(cli, book, note):
    Path("in.csv").write_text(LABELLED.format(""))
    Path("book.csv").write_text(book)
    found = cli("range", "in.csv", "--exposures", "book.csv", "--json").json
    assert (found["low"], found["high"]) == pytest.approx((4, 6.28)) and note in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("book", "words"),
    [
        ("asset,exposure\nC,3\na,-1\n", "line 2: 'C' is not a label of the matrix. Did you mean 'c'?"),
        ("c,3\na,-1\nc,1\n", "line 3 repeats 'c'"),
        ("c,3,7\na,-1,8\n", "2 columns of numbers"),
        ("c,3\na,\nb,1\n", "'a' must be a finite number"),
    ],
)
def test_a_fault_in_the_exposures_is_named(cli, book, words):
    Path("in.csv").write_text(LABELLED.format(""))
    Path("book.csv").write_text(book)
    outcome = cli("range", "in.csv", "--exposures", "book.csv")
    assert outcome.code == 2 and words in outcome.err
