"""`gramsmith repair`: the nearest valid matrix, with its proof."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gramsmith._cli import delivery, problem
from gramsmith._cli.common import JsonOption, finish
from gramsmith._cli.files import OutputFormat, ReadOptions, reads_files
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.result import Repair
    from gramsmith._report import Provenance

_CHANGES_LISTED = 5
_VISIBLE_CHANGE = 1e-9  # above the margin that is added for Cholesky


@reads_files
def repair(
    context: typer.Context,
    source: problem.Source,
    output: Annotated[Path, problem.option("--output -o", "OUT", delivery.OUTPUT_TEXT, "Options")],
    correlation: problem.Correlation = False,
    weights: problem.Weights = None,
    fixed: problem.Fixed = None,
    lower: problem.Lower = None,
    upper: problem.Upper = None,
    constraint: problem.Constraint = None,
    keep_diagonal: problem.KeepDiagonal = False,
    standardize: problem.Standardize = False,
    min_eigenvalue: problem.MinEigenvalue = None,
    decimals: problem.Decimals = None,
    symmetrize: problem.Symmetrize = None,
    solver: problem.Solver = None,
    tol: problem.Tol = None,
    max_iter: problem.MaxIter = None,
    max_time: problem.MaxTime = None,
    report: problem.Report = None,
    certificate: problem.CertificateFile = None,
    save: problem.Save = None,
    output_format: OutputFormat = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Find the nearest valid matrix, and prove that none is nearer.

    Valid means symmetric and positive semidefinite, under your constraints. Unknown entries get the filling of
    largest determinant. Exit code 3 means that no matrix meets the constraints. Exit code 4 means that the solver
    stopped early; its matrix is then written only if it is valid.

    ```
    gramsmith repair in.csv -o out.csv --correlation --decimals 4
    gramsmith repair in.xlsx -o out.xlsx --fixed keep.csv --report r.html
    ```
    """
    import numpy as np

    from gramsmith._display import Summary
    from gramsmith._display.changes import changed_table, count_unknown
    from gramsmith._repair.api import nearest_correlation, nearest_psd

    destinations = delivery.Destinations(output, certificate, save, report)
    destinations.check(context)
    inputs = problem.read_inputs(context, reading)
    with problem.saving_infeasibility(context, certificate):
        result = (nearest_correlation if correlation else nearest_psd)(inputs.matrix, progress=True, **inputs.keywords)

    def make_report(origin: "Provenance") -> str:
        from gramsmith._diagnose.api import diagnose
        from gramsmith._report import repair_report

        found = diagnose(inputs.matrix, unit_diagonal=correlation)
        return repair_report(result, found, origin, weighted="weights" in inputs.keywords)

    written = destinations if result.feasible else delivery.NOWHERE
    written.write(context, inputs, result, result, make_report)

    n, n_filled = len(details_of(result).values), count_unknown(details_of(result).original)
    changes = changed_table(
        details_of(result).original, details_of(result).values, details_of(result).labels, _CHANGES_LISTED
    )
    facts: list[tuple[str, object]] = [("size", f"{n:,} by {n:,}"), *([("filled in", n_filled)] if n_filled else [])]
    facts += [("distance", f"{result.distance:.8g}"), ("proven at least", f"{result.lower_bound:.8g}")]
    facts += [("solver", f"{result.solver}, iterations: {result.n_iter:,}"), *written.facts()]
    recheck = written.recheck(context)
    summary = Summary(
        _headline(
            result,
            "correlation matrix" if correlation else "matrix",
            not np.array_equal(details_of(result).original, details_of(result).values),
        ),
        facts,
        [changes],
        [*inputs.notes, *_remarks(result)],
        recheck and f"Recheck: {recheck}",
    )
    record = delivery.repair_record(result) | {
        "n": n,
        "n_filled": n_filled,
        "largest_changes": [
            {"row": row, "column": column, "before": before, "after": after}
            for row, column, before, after, _ in changes.rows
        ],
        **asdict(written),
        "notes": inputs.notes,
    }
    finish(summary, record, as_json=as_json, code=delivery.exit_code(result), to_stderr=destinations.uses_stdout)


def _headline(result: "Repair", kind: str, changed: bool) -> str:
    if result.status != "optimal":
        found = f"a valid {kind}, not proven to be the nearest" if result.feasible else f"no valid {kind} yet"
        return f"Not converged ({result.status}): {found}"
    if changed:
        return f"Repaired: the nearest valid {kind} (optimal)"
    if details_of(result).settings.get("symmetrize") is not None:
        return f"A valid {kind} once made symmetric: nothing else was changed"
    return f"Already a valid {kind}: nothing was changed"


def _remarks(result: "Repair") -> list[str]:
    if not result.feasible:
        return [delivery.NOT_WRITTEN]
    remarks = []
    if (details_of(result).original.diagonal() == 1).all() and abs(
        details_of(result).values.diagonal() - 1
    ).max() > _VISIBLE_CHANGE:
        remarks.append("The diagonal was 1 and has moved. Add --correlation to keep it.")
    if details_of(result).settings.get("decimals") is not None:
        remarks.append("The distance includes the rounding, and the rounded matrix is itself valid.")
    if result.singular:
        remarks.append("The result is singular: it has no inverse, and Cholesky factorisation may refuse it.")
    return remarks
