"""The last steps of `repair` and `complete`: write every file asked for, and say what was done."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from gramsmith._cli import problem
from gramsmith._cli.common import ExitCode
from gramsmith._cli.files import OUTPUT_HELP
from gramsmith._cli.invocation import provenance
from gramsmith._cli.outputs import staged_outputs
from gramsmith._errors import InputError
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.result import Repair
    from gramsmith._report import Provenance

OUTPUT_TEXT = f"Where to write the matrix, or - for standard output. {OUTPUT_HELP}"
LARGE_TO_WRITE = 10_000  # rows; a matrix of more takes gigabytes as text
_TABLE_FORMATS = ("csv", "tsv", "xlsx", "parquet")
_REPAIR_FIGURES = ("status", "feasible", "centred", "singular", "distance", "lower_bound", "solver", "n_iter")


@dataclass(frozen=True)
class Destinations:
    """Where a command was asked to write."""

    output: Path | None
    certificate: Path | None
    save: Path | None
    report: Path | None
    factor: Path | None = None

    @property
    def uses_stdout(self) -> bool:
        return str(self.output) == "-"

    def check(self, context: typer.Context) -> None:
        problem.check_destinations(context, self.output, [self.certificate, self.save, self.report, self.factor])
        if self.factor is not None:
            from gramsmith._io import check_output

            if check_output(self.factor) not in _TABLE_FORMATS:
                raise InputError(f"--factor writes a table. End {self.factor} in .csv, .tsv, .xlsx or .parquet.")

    def facts(self) -> list[tuple[str, object]]:
        named = {"matrix": self.output, "factor": self.factor, "certificate": self.certificate}
        named |= {"result": self.save, "report": self.report}
        return [(f"{name} in", "standard output" if str(path) == "-" else path) for name, path in named.items() if path]

    def recheck(self, context: typer.Context) -> str:
        """The command that verifies what was written, if a certificate was."""
        if self.certificate is None or self.output is None:
            return ""
        return problem.verify_command(context, self.output, self.certificate)

    def write(
        self,
        context: typer.Context,
        inputs: problem.Inputs,
        result: Any,
        repair: "Repair | None",
        make_report: Callable[["Provenance"], str],
    ) -> None:
        """Write all of the files or none. Standard output, which cannot be taken back, comes last."""
        from gramsmith._io import write_matrix, write_table

        style = {"format": context.params["output_format"], "decimals": inputs.keywords.get("decimals")}
        with staged_outputs() as stage:
            if self.certificate is not None and repair is not None:
                repair.certificate.save(stage(self.certificate))
            if self.save is not None:
                result.save(stage(self.save))
            if self.report is not None:
                files, source = problem.input_files(context), context.params["source"]
                origin = provenance(context, source, files, inputs.notes, self.recheck(context))
                stage(self.report).write_text(make_report(origin), encoding="utf-8")
            if self.factor is not None:
                write_table(stage(self.factor), _factor_table(result))
            if self.output is not None:
                target = "-" if self.uses_stdout else stage(self.output)
                write_matrix(target, result.matrix, original=inputs.matrix, classes=inputs.classes, **style)


NOWHERE = Destinations(None, None, None, None)
NOT_WRITTEN = "Nothing was written, because the best matrix so far is not valid. Allow more iterations or more time."


def _factor_table(result: Any) -> dict[str, Any]:
    objects = (
        range(details_of(result).kernel.n)
        if details_of(result).kernel.labels is None
        else details_of(result).kernel.labels
    )
    features = {f"f{k + 1}": column for k, column in enumerate(details_of(result).kernel.factor.T)}
    return {"object": list(objects), **features, "residual_diagonal": details_of(result).kernel.residual}


def repair_record(repair: "Repair") -> dict[str, Any]:
    return {name: getattr(repair, name) for name in _REPAIR_FIGURES}


def exit_code(repair: "Repair | None") -> ExitCode:
    return ExitCode.DONE if repair is None or repair.status == "optimal" else ExitCode.NOT_CONVERGED
