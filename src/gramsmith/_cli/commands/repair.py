"""`gramsmith repair`: the nearest valid matrix, with its proof."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gramsmith._cli.delivery import MATRIX_HELP, NOT_WRITTEN, Delivery, OutputFlags, repair_record
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import Subset, flag
from gramsmith._cli.problem import MatrixArgument, ProblemFlags
from gramsmith._display import Summary, summary_of
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.result import Repair

_VISIBLE_CHANGE = 1e-9  # above the margin that is added for Cholesky


def repair(
    source: MatrixArgument,
    output: Path = flag("--output -o OUT", MATRIX_HELP, default=...),
    *,
    problem: ProblemFlags,
    extra: Annotated[OutputFlags, Subset(without=("factor",))],
    reading: ReadingFlags,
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
    from gramsmith._display.changes import count_unknown
    from gramsmith._repair import run
    from gramsmith._report import repair_report

    delivery = Delivery(source, output, problem, extra, reading)
    with delivery.saving_infeasibility():
        result = run.repair(delivery.file.matrix, delivery.options, progress=True)
    delivery.write(result, result, partial(repair_report, result, weighted=delivery.options.weights is not None))

    original, notes, (changes,) = details_of(result).original, delivery.file.notes, summary_of(result).tables
    n, n_filled = len(original), count_unknown(original)
    facts: list[tuple[str, object]] = [("size", f"{n:,} by {n:,}"), *([("filled in", n_filled)] if n_filled else [])]
    facts += [("distance", f"{result.distance:.8g}"), ("proven at least", f"{result.lower_bound:.8g}")]
    facts += [("solver", f"{result.solver}, iterations: {result.n_iter:,}")]
    largest = [dict(zip(("row", "column", "before", "after"), row[:4], strict=True)) for row in changes.rows]
    record = repair_record(result) | {"n": n, "n_filled": n_filled, "largest_changes": largest, "notes": notes}
    delivery.finish(Summary(_headline(result, problem), facts, [changes], notes + _remarks(result)), record, result)


def _headline(result: "Repair", problem: ProblemFlags) -> str:
    repaired, kind = details_of(result), "correlation matrix" if problem.correlation else "matrix"
    if result.status != "optimal":
        found = f"a valid {kind}, not proven to be the nearest" if result.feasible else f"no valid {kind} yet"
        return f"Not converged ({result.status}): {found}"
    if (repaired.original != repaired.values).any():
        return f"Repaired: the nearest valid {kind} (optimal)"
    if problem.symmetrize is not None:
        return f"A valid {kind} once made symmetric: nothing else was changed"
    return f"Already a valid {kind}: nothing was changed"


def _remarks(result: "Repair") -> list[str]:
    if not result.feasible:
        return [NOT_WRITTEN]
    repaired, remarks = details_of(result), []
    if (repaired.original.diagonal() == 1).all() and abs(repaired.values.diagonal() - 1).max() > _VISIBLE_CHANGE:
        remarks.append("The diagonal was 1 and has moved. Add --correlation to keep it.")
    if repaired.settings.get("decimals") is not None:
        remarks.append("The distance includes the rounding, and the rounded matrix is itself valid.")
    if result.singular:
        remarks.append("The result is singular: it has no inverse, and Cholesky factorisation may refuse it.")
    return remarks
