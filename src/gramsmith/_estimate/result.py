"""What `estimate_covariance` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramsmith._display import Account, Displayed, Summary, Table, counted, percent, plot_matrix
from gramsmith._inputs import label_of, with_labels
from gramsmith._schema import Stored, stored
from gramsmith._types import Array, DataFrame, Figure, Labels, Series

_SERIES_SHOWN = 5
_METHOD = (
    "This is an estimate, and nothing about it is proved. A Gaussian model was fitted to every known value by "
    "expectation-maximisation, which suits gaps that do not depend on the hidden values themselves.",
    "The eigenvalues of its correlations were then replaced by the variances that held-out rows show along the "
    "eigenvectors, so that no combination of the series looks calmer than it is out of sample.",
)


@stored("mean", "deviation", "correlation", "overlap", "labels", "prices", "doubts", "notes")
class Estimated(NamedTuple):
    mean: Array
    deviation: Array
    correlation: Array
    overlap: Array
    labels: Labels
    prices: bool
    doubts: list[str]  # those that were warned of
    notes: list[str]


@stored("n_rows", "condition", inline={"_details": Estimated})
@dataclass(frozen=True, eq=False, repr=False)
class CovarianceEstimate(Displayed, Stored):
    """A positive definite covariance matrix, estimated from observations.

    Attributes
    ----------
    matrix, correlation : (n, n) array, or DataFrame for labelled input
        The covariances, in the squared units of one row; and the same with a unit diagonal.
    mean : (n,) array or Series
        For a series with gaps it also draws on what the others did meanwhile.
    n_overlap : (n, n) integer array or DataFrame
        The number of rows in which both of a pair are known.
    n_rows : int
        The number of rows that hold a value; with `prices`, of returns.
    condition : float
        The condition number of `correlation`.
    """

    _kind = "covariance_estimate"

    n_rows: int
    condition: float
    _details: Estimated

    @cached_property
    def matrix(self) -> Array | DataFrame:
        details = self._details
        return with_labels(details.correlation * np.outer(details.deviation, details.deviation), details.labels)

    @cached_property
    def correlation(self) -> Array | DataFrame:
        return with_labels(self._details.correlation.copy(), self._details.labels)

    @cached_property
    def mean(self) -> Array | Series:
        return with_labels(self._details.mean.copy(), self._details.labels)

    @cached_property
    def n_overlap(self) -> Array | DataFrame:
        return with_labels(self._details.overlap.copy(), self._details.labels)

    def plot(self) -> Figure:
        """A Matplotlib figure of the correlations and their eigenvalues. Needs the extra "plot"."""
        return plot_matrix(self._details.correlation, self._details.labels, title="Correlation")

    def _series(self, title: str, positions: Array) -> Table:
        mean, deviation, _, overlap, labels, *_ = self._details
        rows = [(label_of(int(k), labels), overlap[k, k], mean[k], deviation[k]) for k in positions]
        return Table(title, ("series", "values", "mean", "standard deviation"), rows, n_labels=1)

    def _summary(self) -> Summary:
        details = self._details
        counts = details.overlap.diagonal()
        facts: list[tuple[str, object]] = [
            ("known values", percent(counts.mean() / self.n_rows)),
            ("least overlap", counted(int(details.overlap.min()), "row")),
            ("condition of the correlations", float(f"{self.condition:.3g}")),
        ]
        shortest = np.argsort(counts, kind="stable")[: min(_SERIES_SHOWN, np.count_nonzero(counts < self.n_rows))]
        source = counted(self.n_rows, "row") + " of returns" * details.prices
        headline = f"Covariance of {len(counts):,} series, estimated from {source}"
        return Summary(headline, facts, [self._series("Shortest series", shortest)], details.doubts + details.notes)

    def _account(self) -> Account:
        details = self._details
        series = self._series("", np.arange(len(details.mean)))
        return replace(
            super()._account(), kind="Estimate", passages={"How it was estimated": _METHOD},
            settings={"prices": details.prices},
            sheets={"Correlation": details.correlation, "Overlap": details.overlap, "Series": series},
        )  # fmt: skip
