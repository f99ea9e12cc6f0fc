import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith._display import Summary, Table, plot_change, plot_matrix
from gramsmith._display.changes import changed_table, count_unknown, filled_table, moved_rows_table
from gramsmith._display.heat import MAX_CELLS, change_maps, value_maps
from gramsmith._display.text import shortened

matplotlib.use("agg")
AWKWARD = ["<b>a</b>", r"$\frac{$ and $x$", "line\nbreak"]
INVALID = pd.DataFrame([[1, 1, 0], [1, 1, 1], [0, 1, 1.0]], index=AWKWARD, columns=AWKWARD)


@pytest.fixture(autouse=True)
def close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")


def test_a_summary_lines_up_wide_characters_and_leaves_labels_unformatted():
    table = Table("Top", ("row", "value"), [("日本", 0.5), (12345, np.nan)], n_labels=1)
    summary = Summary("Head", [("count", 12345), ("ok", True)], [table], ["A note."], "Next: go")
    assert summary.text().splitlines() == [
        "Head", "  count  12,345", "  ok     yes", "", "- A note.", "",
        "Top", "  row      value", "  日本       0.5", "  12345  unknown", "", "Next: go",
    ]  # fmt: skip


def test_long_labels_keep_both_ends():
    assert shortened("a_very_long_sample_name_0042", 16) == "a_very_lon…_0042"


@pytest.mark.parametrize("compute", ["diagnose", "nearest_correlation"])
def test_labels_stay_text_at_the_prompt_in_a_notebook_and_in_a_plot(compute):
    result = getattr(gs, compute)(INVALID)
    assert "line\\nbreak" in repr(result)
    html = result._repr_html_()
    assert "&lt;b&gt;a&lt;/b&gt;" in html and "<b>" not in html and "$x$" not in html
    figure = result.plot()
    figure.canvas.draw()  # mathematics with an open brace would fail here
    assert figure.axes[0].get_yticklabels()[0].get_text() == AWKWARD[0]


def test_a_plot_shows_the_matrices_and_their_eigenvalues():
    before, after = np.array([[1, 2], [2, 1.0]]), np.full((2, 2), 1.5)
    axes = plot_change(before, after).axes
    for panel, expected in zip(axes, (before, after, after - before), strict=False):
        np.testing.assert_array_equal(panel.images[0].get_array(), expected)
    curves = {line.get_label(): line.get_ydata() for line in axes[3].lines}
    np.testing.assert_allclose([curves["Before"], curves["After"]], [[3, -1], [3, 0]], atol=1e-12)


def test_a_sample_is_called_one_and_keeps_the_objects_positions():
    panel = plot_matrix(np.eye(3), n_total=101).axes[0]
    assert "3 of 101" in panel.get_title("left")
    assert [label.get_text() for label in panel.get_yticklabels()] == ["0", "50", "100"]


def test_plotting_without_matplotlib_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(gs.GramsmithError, match="extra 'plot'"):
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        gs.diagnose(np.eye(2)).plot()


def test_one_changed_entry_stays_visible_in_a_large_map():
    before = np.eye(3 * MAX_CELLS)
    after = before.copy()
    after[700, 1001] = -0.25
    cells = change_maps(before, after)[0][2].cells()
    assert cells.shape == (MAX_CELLS, MAX_CELLS) and cells[233, 333] == 0.25 == cells.sum()


def test_unlike_variances_are_drawn_as_correlations():
    (heat,), rescaled = value_maps({"A": np.array([[1e6, 0.5], [0.5, 1e-6]])})
    assert rescaled and heat.values == pytest.approx(np.array([[1, 0.5], [0.5, 1]]))


def test_the_tables_list_each_pair_once_and_skip_a_solvers_last_digits():
    before = np.array([[1, 0.5, np.nan], [0.5, 1, 0.9], [np.nan, 0.9, 1]])
    after = np.array([[1 + 1e-12, 0.6, 0], [0.6, 1, 0.6], [0, 0.6, 1]])
    assert [row[:2] for row in changed_table(before, after, None, 5).rows] == [(1, 2), (0, 1)]
    assert [row[:2] for row in moved_rows_table(before, after, None, 2).rows] == [(1, "50.0%"), (2, "45.0%")]
    assert filled_table(before, after, None, 5).rows == [(0, 2, 0.0)] and count_unknown(before) == 1
