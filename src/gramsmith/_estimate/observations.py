"""The user's table as series that can be fitted, and what they should be told of it."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs import as_real, axes_of, first_entry, is_frame, label_of, list_names, require_finite, unwrapped
from gramsmith._inputs.labels import is_default_index, require_unique
from gramsmith._inputs.tables import float_bytes_of
from gramsmith._numerics.linalg import EPS
from gramsmith._types import Array, DataFrame, Index, Labels, MatrixLike

_FEW_VALUES = 10  # a variance from fewer is often out by half
_WANDERING = 0.25  # mean squared step over variance: 2 for independent rows, about 6 / rows for a random walk
_SAFE_SIZES = 1e-150, 1e150  # their squares, and sums of those, are ordinary floats


class Observations(NamedTuple):
    values: Array  # NaN for unknown; every row has a value, and every column two
    labels: Labels
    varies: Array  # by column, beyond round-off
    doubts: list[str]


def as_observations(data: MatrixLike, prices: bool) -> Observations:
    table = _with_dates_aside(unwrapped(data))
    if sparse.issparse(table):
        raise InputError("data is sparse, so a zero could be a value or a gap. Pass a dense table with NaN for gaps.")
    values, (rows, labels) = as_real(table, "data"), axes_of(table)
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"data has shape {values.shape}. It needs a row for each observation and a column for each series."
        )
    if labels is not None:
        require_unique(labels, "The column labels of data")
    require_finite(values, "data", rows, labels)
    noise = 4 * float(np.finfo(f"f{float_bytes_of(table)}").eps)
    present = ~np.isnan(values).all(axis=1)
    values, rows = values[present], np.flatnonzero(present) if rows is None else rows[present]
    if prices:
        values = _returns(values, rows, labels)
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    if (counts < 2).any():
        unit = "returns (each needs prices in two rows that follow each other)" if prices else "values"
        raise InputError(
            f"A variance needs two {unit}, and there are fewer in the series {_names(counts < 2, labels)}. "
            "Leave those columns out, or add rows."
        )
    spread, size = np.nanmax(values / 2, axis=0) - np.nanmin(values / 2, axis=0), np.nanmax(np.abs(values), axis=0)
    # Round-off in float32 is a small share of a value, yet what varies by more than one step of it is data.
    varies = spread > (noise * (size + 1) if prices else 4 * EPS * size)
    if not varies.any():
        raise InputError("Every series is constant, so there is no covariance to estimate.")
    if (extreme := varies & ((spread < _SAFE_SIZES[0]) | (spread > _SAFE_SIZES[1]))).any():
        raise InputError(f"A float cannot hold the variance of the series {_names(extreme, labels)}. Rescale it.")
    return Observations(values, labels, varies, _doubts(values, labels, counts, varies, prices))


def _with_dates_aside(table: DataFrame) -> DataFrame:
    """A table's one column of dates labels its rows. polars has no other place for them."""
    dates = [name for name, kind in table.dtypes.items() if kind.kind == "M"] if is_frame(table) else []
    return table.set_index(dates[0]) if len(dates) == 1 and table.columns.is_unique else table


def _names(chosen: Array, labels: Labels) -> str:
    return list_names(label_of(int(k), labels) for k in np.flatnonzero(chosen))


def _returns(prices: Array, rows: Labels, labels: Labels) -> Array:
    """From each row to the next in time. None spans a gap, since it would cover a longer period than the others."""
    if (bad := prices <= 0).any():
        i, j = first_entry(bad)
        raise InputError(
            f"The price of {label_of(j, labels)!r} in row {label_of(i, rows)!r} is {prices[i, j]:g}, and prices must "
            "be positive. Leave an unknown price empty (NaN). If these are returns already, leave out prices=True."
        )
    prices = prices[_time_order(rows)]
    returns = prices[1:] / prices[:-1] - 1
    return np.asarray(returns[~np.isnan(returns).all(axis=1)])


def _time_order(rows: Labels) -> Array | slice:
    """Rows that are labelled by dates are put in their order. Others are taken to be in order."""
    readings = [] if isinstance(rows, np.ndarray) or rows is None or is_default_index(rows) else as_dates(rows)
    if not readings or any(dates.is_monotonic_increasing and dates.is_unique for dates in readings):
        return slice(None)
    if not readings[0].is_unique:
        repeated = list_names(map(str, np.asarray(rows)[readings[0].duplicated()]))
        raise InputError(f"The dates of the prices repeat {repeated}. Keep one row for each.")
    if any(dates.is_monotonic_decreasing for dates in readings):
        return slice(None, None, -1)
    orders = [np.asarray(dates.argsort()) for dates in readings]
    if not np.array_equal(orders[0], orders[-1]):
        raise InputError(
            "The prices are not in the order of their dates, which can be read with the day or the month first. "
            "Sort the rows, or write the dates as 2024-12-31."
        )
    return orders[0]


def as_dates(rows: Index) -> list[Index]:
    """Each way to read all of these labels as dates: with the month first, and with the day first."""
    import pandas as pd

    if isinstance(rows, pd.DatetimeIndex | pd.PeriodIndex):
        return [] if rows.hasnans else [rows]
    texts = pd.Index(map(str, rows))
    if texts.str.fullmatch(r"[3-5]\d{4}").all():  # a spreadsheet's count of days, from 1982 on
        return [texts.astype(int)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on the format that it has guessed
        for formats in ([("ISO8601", False)], [(None, False), (None, True)]):
            found = [pd.to_datetime(texts, errors="coerce", format=f, dayfirst=first, utc=True) for f, first in formats]
            if whole := [dates for dates in found if not dates.hasnans]:
                return whole
    return []


def _doubts(values: Array, labels: Labels, counts: Array, varies: Array, prices: bool) -> list[str]:
    doubts = []
    if not varies.all():
        doubts.append(
            f"Nothing changes in the series {_names(~varies, labels)}. A constant series gets no correlation, and a "
            "token variance that keeps the matrix definite. Unless it is riskless, leave it out."
        )
    if (short := varies & (counts < min(_FEW_VALUES, len(values) / 2))).any():
        doubts.append(
            f"There are fewer than {_FEW_VALUES} values in the series {_names(short, labels)}. A variance from so few "
            "is a rough guess, so leave such a series out if much depends on it."
        )
    if len(values) > 1 and values.shape[0] == values.shape[1] and np.array_equal(values, values.T, equal_nan=True):
        doubts.append(
            "The table is symmetric, so it may be a covariance or correlation matrix. It was read as observations. "
            "To mend a matrix, use nearest_psd or `gramsmith repair`."
        )
    elif not prices and np.mean([_wanders(column) for column in values.T[varies]]) > 0.5:
        doubts.append(
            "Most series are positive and move little from row to row, as prices do, and the covariance of prices "
            "says little about risk. Pass prices=True to estimate that of their returns."
        )
    return doubts


def _wanders(column: Array) -> bool:
    known = column[~np.isnan(column)]
    return bool(
        len(known) >= _FEW_VALUES and known.min() > 0 and np.mean(np.diff(known) ** 2) < _WANDERING * known.var()
    )
