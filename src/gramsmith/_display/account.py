"""What a report says of a result, in plain values. `_report` makes the page and the workbook of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._display.heat import shown_positions
from gramsmith._display.summary import Facts, Summary, Table
from gramsmith._inputs import axes_of
from gramsmith._types import Array, Labels

FINISHED = ("optimal", "stationary")


@dataclass(frozen=True, eq=False, kw_only=True)
class Account:
    """Whatever is left empty is left out. All text is plain, and nothing is read as markup."""

    kind: str  # a noun, such as "Repair"
    headline: str
    lead: str = ""  # a sentence under it; by default how `matrix` differs from `original`
    good: bool = True
    matrix: Array | None = None  # the result, square and symmetric
    original: Array | None = None  # what it was made from, symmetric, with NaN for unknown
    asked: Array | None = None  # marks the changes that the user asked for, which `tables` then list with the others
    labels: Labels = None
    n_total: int = 0  # the number of objects, if the two matrices hold only the `shown_positions` of them
    figures: Facts = ()  # the few that the reader wants first
    passages: Mapping[str, Sequence[str]] = field(default_factory=dict)  # paragraphs under each title
    notes: Sequence[str] = ()
    tables: Sequence[Table] = ()  # short ones; those of the changes are added
    settings: Mapping[str, object] = field(default_factory=dict)  # the options, as single values
    # For the workbook alone, by the name of the sheet: whole tables, and matrices with the same objects.
    sheets: Mapping[str, Array | Table] = field(default_factory=dict)
    verifiable: bool = False  # `sheets` hold a problem and its proof, as `_repair/record.py` lays them out
    parts: Sequence["Account"] = ()  # results that share this `original`, each with its `kind` as its name


def plain_account(result: Any, summary: Summary) -> Account:
    """The summary, and the result's `matrix` if it has one."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(result).__name__).capitalize()
    matrix, labels, n = _shown(result)
    return Account(
        kind=words, headline=summary.headline, matrix=matrix, labels=labels, n_total=n, figures=summary.facts,
        good=all(status in FINISHED for status in np.ravel(getattr(result, "status", "optimal"))) and bool(result),
        notes=summary.notes, tables=summary.tables,
    )  # fmt: skip


def _shown(result: Any) -> tuple[Array | None, Labels, int]:
    """As many of its objects as can be drawn, without building a matrix that is held thin or sparse."""
    if hasattr(result, "entries"):
        n, labels = result.shape[0], axes_of(result.residual_diagonal)[0]
        shown = shown_positions(n)
        values = result.entries(shown[:, None], shown)
    elif getattr(matrix := getattr(result, "matrix", None), "ndim", 0) == 2:
        assert matrix is not None
        n, labels = matrix.shape[0], axes_of(matrix)[0]
        shown = shown_positions(n) if sparse.issparse(matrix) else np.arange(n)
        values = sparse.csr_array(matrix)[shown][:, shown].toarray() if sparse.issparse(matrix) else np.asarray(matrix)
    else:
        return None, None, 0
    if len(shown) == n:
        return values, labels, 0
    return values, shown if labels is None else labels[shown], n
