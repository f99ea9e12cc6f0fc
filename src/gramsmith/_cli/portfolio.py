"""`gramsmith range --exposures`: how far the unknown entries can move a portfolio's risk."""

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith import _io
from gramsmith._cli.common import ExitCode
from gramsmith._cli.delivery import provenance, require_room_for_report
from gramsmith._cli.files import ReadingFlags, file_of
from gramsmith._cli.flags import flag
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._cli.problem import ProblemFlags, read_problem
from gramsmith._display import summary_of
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._types import MatrixLike

_flag = partial(flag, panel="A portfolio")
_ARRAYS = (".npy", ".npz", ".parquet")


@dataclass(frozen=True)
class PortfolioFlags:
    exposures: str | None = _flag("FILE", "A table of label, exposure; or the numbers themselves, as in 100,60,-20.")
    low_matrix: Path | None = _flag("FILE", "Also write the matrix that gives the least risk.")
    high_matrix: Path | None = _flag("FILE", "Also write the matrix that gives the greatest risk.")
    report: Path | None = _flag("FILE", "Also write a page that explains it all (.html), or a record to file (.xlsx).")


def portfolio_range(source: str, flags: PortfolioFlags, problem: ProblemFlags, reading: ReadingFlags) -> None:
    from gramsmith._repair.variance_range.api import find_variance_range
    from gramsmith._report import write_report

    inputs = [source, str(flags.exposures), *problem.files()]
    if inputs.count("-") > 1:
        raise InputError("Only one file can come from standard input (-). Name the others.")
    outputs = Outputs(
        inputs,
        low_matrix=Output("least risk's matrix", flags.low_matrix, pipes=True),
        high_matrix=Output("greatest risk's matrix", flags.high_matrix, pipes=True),
        report=Output("report", flags.report),
    )
    file, options = read_problem(source, problem, reading, weighted=False)
    require_room_for_report(flags.report, file.values.shape[0])
    exposures = _exposures(str(flags.exposures), reading, file)
    try:
        result = find_variance_range(file.matrix, exposures, options, progress=True)
    except InputError as error:
        raise InputError(str(error).replace("unit_diagonal=True", "--correlation")) from None

    def write_page(path: Path) -> None:
        write_report(path, result, provenance(inputs, file.notes, ""), name=Path(str(flags.report)))

    record: dict[str, object] = {"converged": result.status == "optimal", "status": result.status, "notes": file.notes}
    matrices = {}
    for name, end in zip(("low", "high"), result, strict=True):
        record |= {name: float(end), f"{name}_standard_deviation": math.sqrt(end), f"{name}_bound": end.bound}
        if end.matrix is not None:
            matrices[f"{name}_matrix"] = partial(_io.write_matrix, M=end.matrix, original=file.matrix)
    outputs.write(**matrices, report=write_page)
    code = ExitCode.DONE if result.status == "optimal" else ExitCode.NOT_CONVERGED
    outputs.finish(replace(summary_of(result), notes=file.notes), record, code)


def _exposures(argument: str, reading: ReadingFlags, file: "_io.MatrixFile") -> "MatrixLike | dict[Hashable, float]":
    from gramsmith._io.risk.exposures import read_exposures

    if file_of(argument) is None:
        with suppress(ValueError):
            return [float(cell) for cell in argument.split(",")]
    if file.rows is not None and argument != "-" and Path(argument).suffix.lower() not in _ARRAYS:
        listed = read_exposures(argument, reading.options(), {str(label): label for label in file.rows})
        if listed is not None:
            file.notes.extend(listed[1])
            return listed[0]
    found = _io.read_companion(argument, reading.options(), vector=True)
    file.notes.extend(found.notes)
    return found.matrix
