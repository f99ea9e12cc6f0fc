"""When an axis is matched by label, and when by position."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import gramsmith as gs
from gramsmith.estimators import KernelCompleter

INVALID = np.array([[1, 0.9, -0.7], [0.9, 1, 0.8], [-0.7, 0.8, 1]])
VALID = np.array([[2, 0.5, 0.1], [0.5, 3, 0.2], [0.1, 0.2, 4]])
WEIGHTS, ROW = np.array([1.0, 2, 10]), np.array([[0.1, 0.2, 0.3]])
WEIGHTED = gs.nearest_psd(INVALID, weights=WEIGHTS).matrix
LEVELS = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])
WINDOWS = pd.IntervalIndex.from_tuples([(2, 4), (1, 3), (0, 2)])


def labelled(values, labels):
    return pd.DataFrame(values, labels, labels)


@pytest.mark.parametrize("labels", [list("abc"), [5, 3, 4], LEVELS])
@pytest.mark.parametrize(
    "weights",
    [pd.Series(WEIGHTS), pl.Series(WEIGHTS), pl.DataFrame(np.outer(WEIGHTS, WEIGHTS), schema=list("012"))],
    ids=["pandas", "polars", "polars from pandas"],
)
def test_weights_that_are_only_numbered_match_by_position(labels, weights):
    np.testing.assert_allclose(gs.nearest_psd(labelled(INVALID, labels), weights=weights).matrix, WEIGHTED)


def test_numbers_that_are_also_the_labels_match_by_label_and_say_so():
    with pytest.warns(gs.DataWarning, match="matched by label"):
        found = gs.nearest_psd(labelled(INVALID, [2, 0, 1]), weights=pd.Series(WEIGHTS[[1, 2, 0]]))
    np.testing.assert_allclose(found.matrix, WEIGHTED)


@pytest.mark.parametrize(
    "labels", [LEVELS, WINDOWS, pd.interval_range(0, 3)[::-1], list("abc"), [12, 10, 11], [0.5, 2.5, 1.5]]
)
@pytest.mark.parametrize("columns", [range(3), range(1, 4)])
def test_new_rows_that_are_only_numbered_match_by_position(labels, columns):
    np.testing.assert_allclose(gs.complete(labelled(VALID, labels)).extend(pd.DataFrame(ROW, columns=columns)), ROW)


def test_a_run_of_numbers_that_are_partly_labels_matches_by_position_and_says_so():
    with pytest.warns(gs.DataWarning, match="no object is labelled 3, so they were matched by position"):
        found = gs.complete(pd.DataFrame(VALID)).extend(pd.DataFrame(ROW, columns=range(1, 4)))
    np.testing.assert_allclose(found, ROW)


@pytest.mark.parametrize("labels", [[3, 1, 2], list("312")])
@pytest.mark.parametrize("columns", [range(1, 4), [1, 2, 3]])
def test_a_run_of_numbers_that_are_the_labels_matches_as_a_list_of_them_does(labels, columns):
    found = gs.complete(labelled(VALID, labels)).extend(pd.DataFrame(ROW, columns=columns))
    np.testing.assert_allclose(found, ROW[:, [2, 0, 1]])


def test_other_numbers_are_not_taken_for_positions():
    with pytest.raises(gs.InputError, match="they add 14"):
        gs.complete(labelled(VALID, [10, 11, 12])).extend(pd.DataFrame(ROW, columns=[11, 12, 14]))
    with pytest.raises(gs.InputError, match="do not match"):
        gs.nearest_psd(pd.DataFrame(VALID, list("abc"), range(10, 13)))


def test_too_few_numbers_for_positions_match_the_same_digits_as_text():
    found = gs.complete(labelled(VALID, list("201"))).extend(pd.DataFrame(ROW[:, :2]))
    np.testing.assert_allclose(found[["0", "1"]], ROW[:, :2])


def test_numbers_match_the_intervals_that_hold_them():
    new = pd.DataFrame(ROW[:, ::-1], columns=[2.5, 1.5, 0.5])
    np.testing.assert_allclose(gs.complete(labelled(VALID, pd.interval_range(0, 3))).extend(new), ROW)


def test_intervals_that_overlap_match_themselves():
    new = pd.DataFrame(ROW[:, ::-1], columns=WINDOWS[::-1])
    np.testing.assert_allclose(gs.complete(labelled(VALID, WINDOWS)).extend(new), ROW)


def test_dates_match_the_text_of_a_csv_header():
    new = pd.read_csv(io.StringIO("id,2020-01-03,2020-01-01,2020-01-02\np,.3,.1,.2\n"), index_col=0)
    np.testing.assert_allclose(gs.complete(labelled(VALID, pd.date_range("2020-01-01", periods=3))).extend(new), ROW)


def test_a_polars_column_of_values_is_not_taken_for_labels():
    values = np.ones((3, 3), int) + np.eye(3, dtype=int)
    np.testing.assert_array_equal(gs.nearest_psd(pl.DataFrame(values, schema=list("012"))).matrix, values)


def test_polars_default_names_keep_track_of_columns():
    new = pl.DataFrame(ROW)
    np.testing.assert_allclose(KernelCompleter().fit(pl.DataFrame(VALID)).transform(new[:, ::-1]), ROW)


def test_a_weight_that_a_sparse_matrix_leaves_out_is_zero():
    with pytest.raises(gs.InputError, match="weights is asymmetric"):
        gs.nearest_psd(INVALID, weights=sparse.csr_array(1 - np.eye(3, k=2)))


def test_labelling_an_approximation_does_not_copy_it():
    result = gs.approximate_kernel(pd.DataFrame(np.eye(200)), np.dot, budget=1.0, max_landmarks=199)
    before = len(pickle.dumps(result))
    assert result.matrix.shape == (200, 200) and len(pickle.dumps(result)) < before + 8 * 200**2 / 2


def test_a_list_can_label_a_sparse_matrix():
    matrix = sparse.csr_array(VALID)
    matrix.labels = list("abc")
    assert list(gs.nearest_psd(matrix).matrix.index) == list("abc")
