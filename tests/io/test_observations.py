"""Tables whose rows are observations or items: totals, columns of text, titles and notes."""

import io

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith._io import ReadOptions, read_items, read_observations, stream_rows

DATA = pd.DataFrame(np.random.default_rng(0).gamma(4, size=(40, 3)).round(2), columns=["x", "y", "z"])
NAMED = DATA.rename(index="r{}".format)
KINDS = ["oak", "red ash"] * 20


def line(label, values):
    return ",".join([*label, *(f"{value:.2f}" for value in values)]) + "\n"


@pytest.fixture
def observed(saved):
    return lambda text, *ignore, **options: read_observations(saved(text), ReadOptions(**options), ignore)


@pytest.mark.parametrize("batch", [1, 7, 41, 256])
@pytest.mark.parametrize(
    "text",
    [
        NAMED.to_csv() + line(["Total"], DATA.sum()),
        NAMED.to_csv() + ",,,\n" + line(["Grand Total:"], DATA.sum().round()),
        NAMED.to_csv() + line(["Mean"], DATA.mean()) + line(["SD"], DATA.std()) + "\nSource: a survey,,,\n",
        NAMED.to_csv() + line(["Summe"], DATA.sum()),
        NAMED.to_csv() + line([""], DATA.sum()),
        NAMED[:9].to_csv() + line(["Subtotal"], DATA[:9].sum()) + NAMED[9:].to_csv(header=False)
        + line(["Subtotal"], DATA[9:].sum()) + line(["Total"], DATA.sum()),
        DATA.to_csv(index=False) + line([], DATA.sum()),
        DATA.to_csv(index=False) + line(["Total"], DATA.sum()[1:]),
        DATA.assign(kind=KINDS).to_csv(index=False) + line([], DATA.sum())[:-1] + ",Total\n",
    ],
    ids=range(9),
)  # fmt: skip
def test_a_stream_leaves_out_totals_with_a_note(text, batch, saved):
    with pytest.warns(gs.DataWarning) as notes:
        batches = list(stream_rows(saved(text), ReadOptions(), batch=batch))
    assert any("left out" in str(note.message) and "sum" in str(note.message) for note in notes)
    np.testing.assert_array_equal(np.vstack([rows.values for rows in batches]), DATA)


def test_rows_that_only_look_like_totals_stay(observed):
    found = observed(NAMED.rename(index={"r39": "Total", "r20": "Max"}).to_csv())
    np.testing.assert_array_equal(found.values, DATA)
    assert "is not the sum" in found.notes[0]
    text = "a,b\n" + "1.5,1\n" * 4 + "6,4\n"
    assert len(observed(text + "2,1\n").values) == 6  # a sum, but not the last row
    assert len(observed("a,b\n1.5,0\n0,0\n0,1\n0,0\n1.5,1\n").values) == 5


@pytest.mark.parametrize("options", [{}, {"header": False}, {"sep": ";", "decimal": ","}, {"sep": "\t"}])
def test_a_last_column_of_text_labels_the_rows_if_it_tells_them_apart(options, observed):
    found = observed(DATA.assign(name=NAMED.index).to_csv(index=False, **options))
    np.testing.assert_array_equal(found.values, DATA)
    assert list(found.rows) == list(NAMED.index) and "holds text, and labels the rows" in found.notes[0]
    found = observed(DATA.assign(kind=KINDS).to_csv(index=False, **options))
    np.testing.assert_array_equal(found.values, DATA)
    assert found.rows is None and "holds text, and was left out" in found.notes[0]


def test_other_text_is_left_out_and_columns_keep_their_numbers(observed):
    table = NAMED.copy()
    table.insert(1, "day", pd.date_range("2024-01-01", periods=40))
    for text in (table.to_csv(), table.to_csv(index_label=False)):  # the second is R's header, without a corner
        found = observed(text)
        pd.testing.assert_frame_equal(found.matrix, NAMED)
        assert "'day' holds text, and was left out" in found.notes[0]
        found = observed(text, "day", "4")
        assert (list(found.columns), found.notes) == (["x", "z"], [])
    with pytest.raises(gs.InputError, match="line 42, column 5: 'oops' is text"):
        observed(table.to_csv() + "r40,1,2025-01-01,2,oops\n")


def test_numbers_are_never_taken_for_a_column_of_text(observed):
    with pytest.raises(gs.InputError, match="kg' is text, not a number"):
        observed(DATA.assign(z=DATA.z.map("{} kg".format)).to_csv(index=False))
    late = "x,y,z\n" + "1.5,2,lost\n" * 300 + "1.5,2,0.25\n"
    with pytest.raises(gs.InputError, match=r"line 302 has the number '0\.25' in column 'z'"):
        observed(late)
    assert observed(late, missing=("lost",)).values[-1, -1] == 0.25


@pytest.mark.parametrize(
    "side", [pd.date_range("2024-01-01", periods=40), range(1980, 2020), range(20240101, 20240141)]
)
def test_dates_down_the_side_are_labels(side, observed):
    table = DATA.mask(DATA > 6).set_axis(pd.Index(side, name="Date"))
    found = observed("Prices\n\n" + table.to_csv())
    np.testing.assert_array_equal(found.values, table)
    assert list(found.columns) == ["x", "y", "z"] and found.rows[0] == str(side[0])[:10]
    if isinstance(side, range):
        assert observed(table.to_csv(), labels="columns").values.shape == (40, 4)


def test_a_workbook_of_observations(tmp_path):
    table = NAMED.assign(kind=KINDS)
    table.loc["Total"] = [*DATA.sum(), None]
    table.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_observations(tmp_path / "a.xlsx", ReadOptions()).matrix, NAMED)


def test_a_rule_under_the_header_is_no_observation(observed):
    np.testing.assert_array_equal(observed(DATA.to_csv(index=False).replace("z\n", "z\n-,-,-\n")).values, DATA)


def test_a_faulty_row_is_no_footer_if_rows_follow():
    with pytest.raises(gs.InputError, match="line 5 has 1 cell"):
        list(stream_rows(io.StringIO("1.5,2\n" * 4 + "lost\n1.5,2\n"), ReadOptions()))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_a_column_of_items_is_found_under_titles(delimiter, saved):
    path = saved("Compounds, 2024\n\nExported by the lab\n" + "id,SMILES\na,CCO\nb,C=O\n".replace(",", delimiter))
    with pytest.warns(gs.DataWarning, match="skipped line 1 and 1 more above the header"):
        assert read_items(str(path), ReadOptions(), None, "smiles", "id") == {"a": "CCO", "b": "C=O"}


def test_items_that_are_text_are_not_left_out(saved):
    with pytest.raises(gs.InputError, match=r"column 'seq' holds text.*--column"):
        read_items(str(saved("id,seq,length\nx,AC,2\ny,GTA,3\n")), ReadOptions(), None, None, None)
