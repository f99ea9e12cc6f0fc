import hashlib
import html
import runpy
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith._cli import main

NAMES = ["=1+1", "007", "NA", "a\x07b", " x "]
A = np.array(
    [
        [1, 0.9, -0.7, 0.1, 0.3],
        [0.9, 1, 0.8, 0.2, 0],
        [-0.7, 0.8, 1, 0, 0.4],
        [0.1, 0.2, 0, 1, 0.5],
        [0.3, 0, 0.4, 0.5, 1],
    ]
)
GAPS = np.where(A == 0, np.nan, A)
SUMS = [(np.ones((5, 5)), 9.0)]
REPAIRS = {
    "plain": lambda: gs.nearest_psd(A),
    "labelled": lambda: gs.nearest_correlation(pd.DataFrame(GAPS, NAMES, NAMES), fixed=A == 0.9),
    "weights": lambda: gs.nearest_psd(A * 9, weights=np.abs(A), standardize=True, keep_diagonal=True),
    "row weights": lambda: gs.nearest_correlation(A, weights=np.arange(1.0, 6), min_eigenvalue=0.1),
    "bounds": lambda: gs.nearest_correlation(A, lower=-0.2, upper=np.abs(A) + 0.1, decimals=2),
    "equality": lambda: gs.nearest_correlation(A, constraints=iter(SUMS)),
    "face": lambda: gs.nearest_correlation(np.where(A == 0.9, 1, A), fixed=A == 0.9, constraints=SUMS),
    "stress": lambda: gs.stress(GAPS, {(3, 4): 0.95, (1, 4): -0.5}, weights=np.where(A == 0.1, 0, 1)),
    "out of bounds": lambda: gs.stress(A, scenarios={"fine": {(3, 4): 0.2}, "high": {(3, 4): 0.99}}, upper=0.95),
    "range": lambda: gs.variance_range(np.where(np.abs(A) > 0.6, A * np.eye(5), GAPS), np.arange(5), constraints=SUMS),
    "completion": lambda: gs.complete(GAPS, method="sdp", fixed=A == 0.9),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said(path):
    return dict(openpyxl.load_workbook(path)["Summary"].values)


def recheck(path):
    (command,) = (text for name, text in said(path).items() if str(name).endswith(" again"))
    return main(shlex.split(command)[1:])


@pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")
@pytest.mark.parametrize("kind", REPAIRS)
def test_the_command_in_a_record_verifies_it_even_after_storage(kind, capsys):
    REPAIRS[kind]().save("r.npz")
    gs.load("r.npz").report("my record.xlsx")
    assert recheck("my record.xlsx") == 0 and capsys.readouterr().out.startswith("Confirmed")


def test_a_record_holds_the_problem_the_result_and_the_digest_with_labels_as_text():
    W = np.abs(A) + 1
    r = gs.nearest_correlation(pd.DataFrame(GAPS, NAMES, NAMES), fixed=A == 0.9, weights=W, tol=1e-7)
    r.report("r.xlsx")
    book, shown = openpyxl.load_workbook("r.xlsx"), [name.replace("\x07", "\\x07") for name in NAMES]
    fixed = np.where((A == 0.9) | (A == 1), A, np.nan)
    for sheet, expected in {"Original": GAPS, "Result": r.matrix, "Fixed": fixed, "Weights": W * (A != 0)}.items():
        header, *rows = book[sheet].values
        assert list(header[1:]) == [row[0] for row in rows] == shown
        np.testing.assert_array_equal(np.array([row[1:] for row in rows], float), expected)
    assert [row[3] for row in book["Changes"].values][1:] == list(r.changes().after)
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert dict(book["Options"].values)["tol"] == 1e-7 and f"gramsmith {gs.__version__}" in said("r.xlsx")["software"]
    assert said("r.xlsx")["SHA-256 of the original"] == hashlib.sha256(GAPS.tobytes()).hexdigest()


@pytest.mark.parametrize(
    ("kind", "sheet", "cells", "value"),
    [
        ("plain", "Result", ("F5", "E6"), 0.45),
        ("plain", "Original", ("F5", "E6"), 0.5 + 1e-12),
        ("plain", "Result", ("C1",), "other"),
        ("plain", "Result", ("F5",), "=0.5"),
        ("row weights", "Weights", ("B2", "C2", "B3"), 50),
        ("stress", "Scenario", ("F5", "E6"), 0.99),
        ("range", "2 End", ("B2",), 57),
        ("range", "Exposures", ("B3",), 2),
    ],
)
def test_an_altered_record_is_not_confirmed(kind, sheet, cells, value):
    REPAIRS[kind]().report("r.xlsx")
    book = openpyxl.load_workbook("r.xlsx")
    for cell in cells:
        book[sheet][cell] = value
    book.save("r.xlsx")
    assert recheck("r.xlsx") in (1, 2)


def test_results_that_the_release_stored_still_report():
    reported = 0
    for path in sorted((Path(__file__).parents[1] / "fixtures" / "format1").glob("*.npz")):
        if path.stem in ("repair", "completion", "completion_thin", "approximation"):
            result = gs.load(path)
            result.report("r.html")
            result.report("r.xlsx")
            reported += 1
            assert recheck("r.xlsx") == 0, path
    assert reported == 4


OTHERS = {
    "diagnosis": lambda: gs.diagnose(np.eye(3)),
    "spectral": lambda: gs.complete(GAPS, method="spectral"),
    "approximation": lambda: gs.approximate_kernel(range(12), lambda a, b: 0.5 ** abs(a - b), budget=1.0),
    "verification": lambda: gs.verify(A, A, None),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_every_other_result_reports_too(kind):
    result = OTHERS[kind]()
    result.report("r.html")
    result.report(Path("r.xlsx"))
    assert html.escape(said("r.xlsx")["Outcome"]) in Path("r.html").read_text(encoding="utf-8")
    assert kind == "verification" or recheck("r.xlsx") == 0


def test_what_cannot_be_reported_is_refused_and_leaves_no_file(monkeypatch):
    with pytest.raises(gs.InputError, match=r"an \.html or an \.xlsx"):
        gs.nearest_psd(A).report("r.pdf")
    monkeypatch.setattr("gramsmith._report.workbook.MAX_OBJECTS", 4)
    with pytest.raises(gs.InputError, match="up to 4 objects"):
        gs.nearest_psd(A).report("r.xlsx")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("matrix", [A, np.eye(2) + 1e-9])
def test_a_rounded_result_is_never_called_the_nearest(matrix, capsys):
    r = gs.nearest_psd(matrix, decimals=2)
    r.report("r.html")
    r.report("r.xlsx")
    assert recheck("r.xlsx") == 0
    for text in (Path("r.html").read_text(encoding="utf-8"), str(said("r.xlsx")), capsys.readouterr().out):
        assert "nearest" not in text and "nearer" not in text


def test_the_worked_example_ends_in_a_record_that_verifies():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "portfolio_risk.py"))
    with pytest.warns(gs.DataWarning, match="too much at once"):
        risks = example["main"](draws=20_000)
    deviations, values_at_risk = risks.to_numpy().T
    assert len(risks) == 4 and (deviations[1:] > deviations[0]).all() and recheck("stress.xlsx") == 0
    np.testing.assert_allclose(values_at_risk, 2.326 * deviations, rtol=0.04)
