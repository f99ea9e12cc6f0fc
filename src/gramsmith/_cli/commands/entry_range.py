"""`gramsmith range`: how low and how high one entry, or a portfolio's risk, can go."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Annotated

import typer

from gramsmith._cli.common import ExitCode, finish
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import given
from gramsmith._cli.portfolio import PortfolioFlags, portfolio_range
from gramsmith._cli.problem import OF_RANGE, MatrixArgument, ProblemFlags, read_problem
from gramsmith._display import Summary
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._types import Labels

_SAME = 1e-8  # relative: a value that prints like an end of the range is inside it


def entry_range(
    source: MatrixArgument,
    row: Annotated[str | None, typer.Argument(metavar="[ROW]", help="A label, or a position counted from 0.")] = None,
    column: Annotated[str | None, typer.Argument(metavar="[COLUMN]", help="Likewise.")] = None,
    *,
    portfolio: PortfolioFlags,
    problem: Annotated[ProblemFlags, OF_RANGE],
    reading: ReadingFlags,
) -> None:
    """Find how low and how high one entry can go while the other known entries hold.

    Use it for a stress test, or to see how well a gap is determined. Empty cells take whatever values suit each end.
    With `--exposures` in place of an entry, find the least and the greatest risk of a portfolio. Exit code 3 means
    that the known entries allow no valid matrix. Exit code 4 means that the solver stopped early.

    ```
    gramsmith range correlations.csv bonds equities --correlation
    gramsmith range kernel.npy 0 17 --json
    gramsmith range correlations.csv --exposures book.csv --report range.html
    ```
    """
    from gramsmith._inputs import as_symmetric, entry_name, label_of
    from gramsmith._inputs.labels import position_of
    from gramsmith._repair.entry_range.api import find_range

    if portfolio.exposures is not None and row is None:
        return portfolio_range(source, portfolio, problem, reading)
    if row is None or column is None or portfolio.exposures is not None:
        raise InputError("Name either an entry, by its ROW and COLUMN, or a portfolio, by --exposures FILE.")
    if asked := given(portfolio):
        raise InputError(f"--{next(iter(asked)).replace('_', '-')} is for the range of a portfolio, with --exposures.")
    file, options = read_problem(source, problem, reading, weighted=False)
    values, labels = as_symmetric(file.matrix, "A", options.symmetrize)
    first, second = _key(row, labels), _key(column, labels)
    i, j = position_of(first, "ROW", len(values), labels), position_of(second, "COLUMN", len(values), labels)
    try:
        low, high, converged = find_range(file.matrix, first, second, options, progress=True)
    except InputError as error:
        raise InputError(str(error).replace("unit_diagonal=True", "--correlation")) from None

    value = values[i, j]
    slack = _SAME * max(abs(end) for end in (low, high) if math.isfinite(end))
    inside = None if math.isnan(value) else bool(low - slack <= value <= high + slack)
    now = "unknown" if inside is None else f"{value:.8g}" + ("" if inside else ", which is outside the range")
    headline = f"Entry {entry_name(i, j, labels)} can go from {low:.6g} to {high:.6g}"
    facts = [("low", f"{low:.8g}"), ("high", f"{high:.8g}"), ("width", f"{high - low:.8g}"), ("now", now)]
    summary = Summary(headline if converged else f"Not converged. {headline}, roughly", facts, notes=file.notes)
    record = {
        "row": label_of(i, labels), "column": label_of(j, labels), "low": low, "high": high, "value": value,
        "inside": inside, "converged": converged, "notes": file.notes,
    }  # fmt: skip
    finish(summary, record, ExitCode.DONE if converged else ExitCode.NOT_CONVERGED)


def _key(text: str, labels: "Labels") -> Hashable:
    """The label that reads like this, or else a position, unless labels that are numbers make that ambiguous."""
    spelled: dict[str, Hashable] = {} if labels is None else {str(label): label for label in labels}
    if text in spelled:
        return spelled[text]
    return int(text) if text.isdecimal() and not any(map(str.isdecimal, spelled)) else text
