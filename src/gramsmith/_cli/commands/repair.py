"""`gramsmith repair`: the nearest valid matrix, with its proof."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gramsmith import _io
from gramsmith._cli.common import in_flags
from gramsmith._cli.delivery import MATRIX_HELP, NOT_WRITTEN, Delivery, OutputFlags, repair_record
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import Subset, flag
from gramsmith._cli.keep_zeros import repair_keeping_zeros
from gramsmith._cli.problem import MatrixArgument, ProblemFlags
from gramsmith._cli.structure import StructureFlags
from gramsmith._display import Summary, counted, summary_of
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.result import Repair
    from gramsmith._types import Array, DataFrame

_VISIBLE_CHANGE = 1e-4  # above the margin that is added for SciPy


def repair(
    source: MatrixArgument,
    output: Path = flag("--output -o OUT", MATRIX_HELP, default=...),
    *,
    problem: ProblemFlags,
    structure: StructureFlags,
    extra: Annotated[OutputFlags, Subset(without=("factor",))],
    reading: ReadingFlags,
) -> None:
    """Find the nearest valid matrix, with a proof of how near it is.

    Valid means symmetric and positive semidefinite, under your constraints. Unknown entries get the filling of
    largest determinant. Exit code 3 means that no matrix meets the constraints. Exit code 4 means that the solver
    stopped early; its matrix is then written only if it is valid. A .npy file may hold a stack, of shape (m, n, n).

    ```
    gramsmith repair in.csv -o out.csv --correlation --decimals 4
    gramsmith repair in.xlsx -o out.xlsx --fixed keep.csv --report r.html
    gramsmith repair in.csv -o out.csv --factors 3 --loadings loadings.csv
    gramsmith repair ld.mtx -o out.mtx --keep-zeros
    ```
    """
    from gramsmith._display.changes import count_unknown
    from gramsmith._repair import run
    from gramsmith._repair.structured.run import Job

    chosen = structure.chosen(problem, extra.certificate is not None)
    if structure.keep_zeros:
        return repair_keeping_zeros(source, output, problem, extra, reading)
    problem = replace(problem, correlation=problem.correlation or (chosen is not None and not structure.shrink))
    delivery = Delivery(
        source, output, problem, replace(extra, factor=structure.loadings), reading,
        inputs=[structure.target] if structure.target else [], for_verify=structure.certified(), stacks=True,
    )  # fmt: skip
    if delivery.file.values.ndim == 3:
        from gramsmith._cli import stacks

        return stacks.repair(delivery, output, extra.output_format, chosen)
    matrix, options, notes = delivery.file.matrix, delivery.options, delivery.file.notes
    if chosen is None:
        with delivery.saving_infeasibility():
            result = run.repair(matrix, options, progress=True, advise=True)
    else:
        target = None if structure.target is None else _io.read_companion(structure.target, reading.options())
        notes += target.notes if target else []
        result = Job.of(matrix, chosen, options, True, "unknown").solved(target and target.matrix)
    loadings = getattr(result, "factor", getattr(result, "loadings", None))
    delivery.write(result, result, factor=lambda path: _write_loadings(path, loadings))

    original, own = details_of(result).original, summary_of(result)
    n, n_filled, (changes,) = len(original), count_unknown(original), own.tables
    figures = {name: getattr(result, name) for name in ("alpha", "condition") if hasattr(result, name)}
    facts: list[tuple[str, object]] = [("size", f"{n:,} by {n:,}"), *([("filled in", n_filled)] if n_filled else [])]
    facts += [*figures.items(), ("distance", f"{result.distance:.8g}")]
    facts += [] if structure.shrink else [("proven at least", f"{result.lower_bound:.8g}")]
    facts += [("solver", f"{result.solver}, iterations: {result.n_iter:,}")]
    largest = [dict(zip(("row", "column", "before", "after"), row[:4], strict=True)) for row in changes.rows]
    record = (
        repair_record(result) | figures | {"n": n, "n_filled": n_filled, "largest_changes": largest, "notes": notes}
    )
    remarks = [in_flags(note).replace("estimate_covariance", "`gramsmith estimate`") for note in own.notes]
    headline = _headline(result, problem) if chosen is None else own.headline
    remarks = _remarks(result) + remarks if result.feasible else [NOT_WRITTEN]
    delivery.finish(Summary(headline, facts, [changes], notes + remarks), record, result)


def _write_loadings(path: Path, loadings: "Array | DataFrame") -> None:
    rename = getattr(loadings, "rename", None)
    _io.write_matrix(path, rename(columns=lambda k: f"factor {k + 1}") if rename else loadings)


def _headline(result: "Repair", problem: ProblemFlags) -> str:
    repaired, kind = details_of(result), "correlation matrix" if problem.correlation else "matrix"
    if result.status != "optimal":
        found = f"a valid {kind}, not proven to be the nearest" if result.feasible else f"no valid {kind} yet"
        return f"Not converged ({result.status}): {found}"
    if (repaired.original != repaired.values).any():
        if problem.decimals is not None:
            return f"Repaired: a valid {kind} with {counted(problem.decimals, 'decimal')}"
        return f"Repaired: the nearest valid {kind} (optimal)"
    if problem.symmetrize is not None:
        return f"A valid {kind} once made symmetric: nothing else was changed"
    return f"Already a valid {kind}: nothing was changed"


def _remarks(result: "Repair") -> list[str]:
    repaired, remarks = details_of(result), []
    if (repaired.original.diagonal() == 1).all() and abs(repaired.values.diagonal() - 1).max() > _VISIBLE_CHANGE:
        remarks.append("The diagonal was 1 and has moved. Add --correlation to keep it.")
    return remarks
