"""`gramsmith range`: how low and how high one entry can go."""

import warnings
from typing import Annotated, Any

import typer

from gramsmith._cli import problem
from gramsmith._cli.common import ExitCode, JsonOption, finish
from gramsmith._cli.files import ReadOptions, reads_files
from gramsmith._errors import ConvergenceWarning, InputError

_SAME = 1e-8  # relative: a value that prints like an end of the range is inside it

Row = Annotated[str, typer.Argument(metavar="ROW", help="A label, or a position counted from 0.", show_default=False)]
Column = Annotated[str, typer.Argument(metavar="COLUMN", help="Likewise.", show_default=False)]
Held = Annotated[
    str | None,
    problem.option("--fixed", "FILE", "A matrix with 1 at the entries to hold. By default all known ones are held."),
]
Floor = Annotated[float | None, problem.option("--min-eigenvalue", "X", "A floor for the eigenvalues. Default 0.")]
Tol = Annotated[
    float | None,
    problem.option(
        "--tol", "X", "The accuracy of each end, on the correlation scale. Default 1e-6.", problem.SOLVER_PANEL
    ),
]


@reads_files
def entry_range(
    context: typer.Context,
    source: problem.Source,
    row: Row,
    column: Column,
    correlation: problem.Correlation = False,
    fixed: Held = None,
    lower: problem.Lower = None,
    upper: problem.Upper = None,
    constraint: problem.Constraint = None,
    min_eigenvalue: Floor = None,
    symmetrize: problem.Symmetrize = None,
    tol: Tol = None,
    max_iter: problem.MaxIter = None,
    max_time: problem.MaxTime = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Find how low and how high one entry can go while the other known entries hold.

    Use it for a stress test, or to see how well a gap is determined. Empty cells take whatever values suit each end.
    Exit code 3 means that no value of the entry makes the matrix valid. Exit code 4 means that the solver stopped
    early.

    ```
    gramsmith range correlations.csv bonds equities --correlation
    gramsmith range kernel.npy 0 17 --json
    ```
    """
    import numpy as np

    from gramsmith._display import Summary
    from gramsmith._inputs import as_symmetric, entry_name, label_of
    from gramsmith._inputs.labels import position_of
    from gramsmith._repair.entry_range.api import entry_range as find_range

    inputs = problem.read_inputs(context, reading)
    if inputs.keywords.pop("weights", None) is not None:
        inputs.notes.append("The file's weights play no part in a range.")
    values, labels = as_symmetric(inputs.matrix, "A", symmetrize)
    keys = [_key(text, labels) for text in (row, column)]
    i, j = (position_of(key, name, len(values), labels) for key, name in zip(keys, ("ROW", "COLUMN"), strict=True))
    with warnings.catch_warnings(record=True) as caught:
        try:
            low, high = find_range(inputs.matrix, *keys, unit_diagonal=correlation, progress=True, **inputs.keywords)
        except InputError as error:
            raise InputError(str(error).replace("unit_diagonal=True", "--correlation")) from None
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)

    value = values[i, j]
    slack = _SAME * max(abs(end) for end in (low, high) if np.isfinite(end))
    inside = None if np.isnan(value) else bool(low - slack <= value <= high + slack)
    now = "unknown" if inside is None else f"{value:.8g}" + ("" if inside else ", which is outside the range")
    headline = f"Entry {entry_name(i, j, labels)} can go from {low:.6g} to {high:.6g}"
    facts = [("low", f"{low:.8g}"), ("high", f"{high:.8g}"), ("width", f"{high - low:.8g}"), ("now", now)]
    summary = Summary(headline if converged else f"Not converged. {headline}, roughly", facts, notes=inputs.notes)
    record = {
        "row": label_of(i, labels), "column": label_of(j, labels), "low": low, "high": high, "value": value,
        "inside": inside, "converged": converged, "notes": inputs.notes,
    }  # fmt: skip
    finish(summary, record, as_json=as_json, code=ExitCode.DONE if converged else ExitCode.NOT_CONVERGED)


def _key(text: str, labels: Any) -> Any:
    """The label that reads like this, or else a position, unless labels that are numbers make that ambiguous."""
    spelled = {} if labels is None else {str(label): label for label in labels}
    if text in spelled:
        return spelled[text]
    return int(text) if text.isdecimal() and not any(map(str.isdecimal, spelled)) else text
