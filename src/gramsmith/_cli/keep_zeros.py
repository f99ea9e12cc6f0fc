"""`--keep-zeros`, of `repair` and `verify`: the matrix stays sparse from the file to the file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith import _io
from gramsmith._cli.common import ExitCode
from gramsmith._cli.delivery import LARGE_TO_WRITE, OutputFlags, provenance, require_room_for_report
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import given, spelled
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._cli.problem import OF_VERIFY, ProblemFlags
from gramsmith._display import summary_of
from gramsmith._errors import InputError
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.problem.options import RepairOptions
    from gramsmith._types import Sparse

_LISTS = ("mtx", "npz", "long")  # the formats in which an entry that is left out is no empty cell


def read_sparse(source: str, reading: ReadingFlags, *, correlation: bool = False) -> "_io.MatrixFile":
    """A file's entries that are not zero."""
    if reading.absent == "unknown":
        raise InputError("--keep-zeros reads what a file leaves out as zero. Leave out --absent unknown.")
    file = _io.read_file(source, replace(reading.options(), sparse=True, absent="zero"), correlation=correlation)
    entries: Sparse = file.values
    if (entries.data == 0).any() and (left_out := entries.shape[0] ** 2 - entries.nnz):
        file.notes.append(f"{source}: the entries that it leaves out or empty ({left_out:,}) were read as zeros too.")
    entries.eliminate_zeros()
    return file


def read_sparse_problem(
    source: str, problem: ProblemFlags, reading: ReadingFlags
) -> tuple["_io.MatrixFile", "RepairOptions"]:
    from gramsmith._repair.problem.options import RepairOptions
    from gramsmith._repair.sparse.proof import DEFAULT_TOL

    keywords = {"tol": DEFAULT_TOL, **given(problem)}
    keywords["unit_diagonal"] = keywords.pop("correlation", False)
    file = read_sparse(source, reading, correlation=problem.correlation)
    if file.weight_values is not None:
        file.notes.append(f"{source}: its column of weights is not used, since --keep-zeros takes none.")
    return file, RepairOptions(**keywords)


def repair_keeping_zeros(
    source: str, output: Path, problem: ProblemFlags, extra: OutputFlags, reading: ReadingFlags
) -> None:
    from gramsmith._inputs import with_labels
    from gramsmith._repair.sparse.api import repair_sparse

    outputs = Outputs(
        [source],
        output=Output("matrix", output, pipes=True, format=extra.output_format),
        certificate=Output("certificate", extra.certificate),
        save=Output("result", extra.save),
        report=Output("report", extra.report),
    )
    file, options = read_sparse_problem(source, problem, reading)
    n, as_list = file.values.shape[0], _io.check_output(output, extra.output_format) in _LISTS
    require_room_for_report(extra.report, n)
    if n > LARGE_TO_WRITE and not as_list:
        raise InputError(
            f"{output} would spell out all {n * n:,} entries. Write .mtx or .npz, or pass --output-format long."
        )
    result = repair_sparse(file.matrix, options, progress=True)
    flags = {name: value for name, value in given(problem).items() if name in OF_VERIFY} | given(reading)
    recheck = spelled("verify", source, output, certificate=extra.certificate, keep_zeros=True, **flags)
    recheck, details = recheck * (extra.certificate is not None and result.feasible), details_of(result)

    def write_matrix(path: Path) -> None:
        matrix = result.matrix if as_list else with_labels(result.matrix.toarray(), details.labels)
        _io.write_matrix(path, matrix, format=extra.output_format, classes=file.classes)

    def write_report(path: Path) -> None:
        from gramsmith import _report

        _report.write_report(path, result, provenance([source], file.notes, recheck), name=Path(str(extra.report)))

    if result.feasible:
        outputs.write(certificate=result.certificate.save, save=result.save, report=write_report, output=write_matrix)
    summary = summary_of(result)
    record = {name: getattr(result, name) for name in ("status", "feasible", "distance", "lower_bound", "n_iter")}
    record |= {"n": n, "n_components": details.n_components, "bandwidth": details.bandwidth, "notes": file.notes}
    summary = replace(summary, notes=[*file.notes, *summary.notes], closing=recheck and f"Recheck: {recheck}")
    outputs.finish(summary, record, ExitCode.DONE if result.status == "optimal" else ExitCode.NOT_CONVERGED)
