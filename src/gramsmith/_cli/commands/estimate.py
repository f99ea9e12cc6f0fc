"""`gramsmith estimate`: a covariance matrix that is safe to invert, from observations with gaps."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gramsmith import _io
from gramsmith._cli.delivery import MATRIX_HELP, OutputFlags, provenance, require_room_for_report
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import Subset, flag
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._display import summary_of
from gramsmith._errors import InputError
from gramsmith._results import details_of

_DATA_HELP = (
    "A table with a row for each observation and a column for each series: CSV, TSV, xlsx, Parquet or .npy, or - for "
    "standard input. Dates or ids may stand down the side. An empty cell is unknown."
)


def estimate(
    source: Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP, show_default=False)],
    output: Path = flag("--output -o OUT", MATRIX_HELP, default=...),
    prices: bool = flag("--prices", "The values are prices: estimate from the returns between consecutive rows."),
    correlation: bool = flag("--correlation", "Write the correlations instead of the covariances."),
    ignore: list[str] | None = flag("COLUMN", "Leave this column out. May be repeated."),
    *,
    extra: Annotated[OutputFlags, Subset(without=("factor", "certificate"))],
    reading: ReadingFlags,
) -> None:
    """Estimate a covariance matrix from observations with gaps.

    The result is positive definite and safe to invert, even with more series than rows. If you have the data, this
    serves an optimiser or a simulation far better than repairing a matrix of pairwise covariances.

    ```
    gramsmith estimate returns.csv -o covariance.csv
    gramsmith estimate closes.xlsx -o correlation.xlsx --prices --correlation --report r.html
    ```
    """
    from gramsmith._estimate.api import estimate_covariance

    outputs = Outputs(
        [source],
        output=Output("correlations" if correlation else "matrix", output, pipes=True, format=extra.output_format),
        save=Output("result", extra.save),
        report=Output("report", extra.report),
    )
    file = _read(source, reading, ignore or [])
    require_room_for_report(extra.report, file.values.shape[1])
    result = estimate_covariance(file.matrix, prices=prices, progress=True)
    matrix, details = result.correlation if correlation else result.matrix, details_of(result)

    def write_report(path: Path) -> None:
        from gramsmith import _report

        _report.write_report(path, result, provenance([source], file.notes, ""), name=Path(str(extra.report)))

    outputs.write(
        save=result.save,
        report=write_report,
        output=lambda path: _io.write_matrix(path, matrix, format=extra.output_format),
    )
    notes = [*file.notes, *details.notes]  # the doubts have been shown as warnings
    record = {
        "n": len(details.mean), "n_rows": result.n_rows, "condition": result.condition,
        "least_overlap": details.overlap.min(), "series": details.labels, "n_values": details.overlap.diagonal(),
        "mean": details.mean, "deviation": details.deviation, "notes": notes,
    }  # fmt: skip
    outputs.finish(replace(summary_of(result), notes=notes), record)


def _read(source: str, reading: ReadingFlags, ignore: list[str]) -> "_io.MatrixFile":
    from gramsmith._estimate.observations import as_dates

    options = reading.options()
    if options.format == "long":
        if ignore:
            raise InputError("--ignore leaves out columns of a table. Choose that of a list with --value-column.")
        return _io.read_file(source, replace(options, sparse=False), square=False)
    file = _io.read_observations(source, options, ignore)
    if options.format is not None or file.rows is None or file.rows.is_unique:
        return file
    if file.values.shape[1] == 1 or as_dates(file.rows):
        raise options.ask(
            "format",
            f"{source} has several rows labelled {file.rows[file.rows.duplicated()][0]!r}.",
            ("long", "if each line is a date or an id, a series and its value"),
            ("matrix", "if each line is an observation and each column a series"),
        )
    return file
