"""What `repair` and `complete` do around their solver: check the outputs, read, write, and say what was done."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith import _io
from gramsmith._cli.common import ExitCode, typed_arguments, warnings_so_far
from gramsmith._cli.files import OUTPUT_FORMAT, OUTPUT_HELP, ReadingFlags, file_of
from gramsmith._cli.flags import flag, given, spelled
from gramsmith._cli.outputs import TABLE_FORMATS, Output, Outputs
from gramsmith._cli.problem import OF_VERIFY, ProblemFlags, read_problem
from gramsmith._display import Summary
from gramsmith._errors import InfeasibleError

if TYPE_CHECKING:
    from gramsmith._complete.result import Completion
    from gramsmith._repair.result import Repair
    from gramsmith._repair.stacks.result import RepairStack
    from gramsmith._report import Provenance

MATRIX_HELP = f"Where to write the matrix, or - for standard output. {OUTPUT_HELP}"
LARGE_TO_WRITE = 10_000  # rows; a matrix of more takes gigabytes as text
NOT_WRITTEN = "Nothing was written, because the best matrix so far is not valid. Allow more iterations or more time."
_REPAIR_FIGURES = ("status", "feasible", "centred", "singular", "distance", "lower_bound", "solver", "n_iter")
_flag = partial(flag, panel="Output")
REPORT = _flag("FILE", "Also write a page that explains it all (.html), or a record to file (.xlsx).")


@dataclass(frozen=True)
class OutputFlags:
    report: Path | None = REPORT
    factor: Path | None = _flag(
        "FILE",
        "Also, or only, write a table of features whose inner products are the kernel. It stays small however many "
        "objects there are.",
    )
    certificate: Path | None = _flag(
        "FILE.npz",
        "Also write the proof, for `gramsmith verify`. If no matrix meets the constraints, the proof of that.",
    )
    save: Path | None = _flag("FILE.npz", "Also write the whole result, for `gramsmith.load`.")
    output_format: str | None = OUTPUT_FORMAT


class Delivery:
    """One run of either command. Making it checks the outputs, and then reads `file` and `options`."""

    def __init__(
        self, source: str, output: Path | None, problem: ProblemFlags, extra: OutputFlags, reading: ReadingFlags,
        inputs: Sequence[str] = (), for_verify: Mapping[str, object] | None = None, stacks: bool = False,
    ) -> None:  # fmt: skip
        """`inputs` are further files that the command reads, and `for_verify` further flags that state its problem."""
        self._inputs, self._output, self._extra = [source, *problem.files(), *inputs], output, extra
        self._for_verify = {name: value for name, value in given(problem).items() if name in OF_VERIFY}
        self._for_verify |= {**(for_verify or {}), **given(reading)}
        self._outputs = Outputs(
            self._inputs,
            output=Output("matrix", output, pipes=True, format=extra.output_format),
            factor=Output("factor", extra.factor, formats=TABLE_FORMATS),
            certificate=Output("certificate", extra.certificate),
            save=Output("result", extra.save),
            report=Output("report", extra.report),
        )
        self.file, self.options = read_problem(source, problem, reading, stacks=stacks)
        require_room_for_report(extra.report, self.file.values.shape[1])
        self._recheck = ""  # the command that verifies what was written

    def _verify_command(self, *results: Path) -> str:
        return spelled("verify", self._inputs[0], *results, certificate=self._extra.certificate, **self._for_verify)

    @contextmanager
    def saving_infeasibility(self) -> Iterator[None]:
        """If the block finds the problem infeasible, write the proof where it was asked for and say how to check it."""
        try:
            yield
        except InfeasibleError as error:
            if error.certificate is not None and self._extra.certificate is None:
                error.add_note("Add --certificate FILE.npz to keep the proof.")
            elif error.certificate is not None:
                self._outputs.write(certificate=error.certificate.save)
                error.add_note(f"Recheck the proof with: {self._verify_command()}")
            raise

    def write(
        self,
        result: "Repair | RepairStack | Completion",
        repair: "Repair | RepairStack | None",
        **others: Callable[[Path], object],
    ) -> None:
        """Write every file that was asked for, unless `repair`, which made the matrix, found no valid one."""
        import numpy as np

        from gramsmith._diagnose.api import diagnose

        if repair is not None and not np.all(repair.feasible):
            return
        if self._extra.certificate is not None and self._output is not None:
            self._recheck = self._verify_command(self._output)

        def write_report(path: Path) -> None:
            from gramsmith import _report

            origin = provenance(self._inputs, self.file.notes, self._recheck)
            is_stack = self.file.values.ndim == 3
            found = None if is_stack else diagnose(self.file.matrix, unit_diagonal=self.options.unit_diagonal)
            name = Path(str(self._extra.report))
            _report.write_report(path, result, origin, found, name=name, symmetrize=self.options.symmetrize)

        def write_matrix(path: Path) -> None:
            _io.write_matrix(
                path, result.matrix, format=self._extra.output_format, decimals=self.options.decimals,
                original=self.file.matrix, classes=self.file.classes,
            )  # fmt: skip

        proof = {} if repair is None or self._extra.certificate is None else {"certificate": repair.certificate.save}
        self._outputs.write(**proof, save=result.save, report=write_report, **{"output": write_matrix, **others})

    def finish(self, summary: Summary, record: dict[str, object], repair: "Repair | RepairStack | None") -> None:
        """End the command. Its exit code says how `repair` ended."""
        from gramsmith._display.account import FINISHED

        statuses = () if repair is None else [repair.status] if isinstance(repair.status, str) else repair.status
        code = ExitCode.DONE if set(statuses) <= set(FINISHED) else ExitCode.NOT_CONVERGED
        self._outputs.finish(replace(summary, closing=self._recheck and f"Recheck: {self._recheck}"), record, code)


def require_room_for_report(path: Path | None, n: int) -> None:
    """Refuse before the work, not after it."""
    if path is not None:
        from gramsmith._report import workbook

        if workbook.is_named(path):
            workbook.require_room(n)


def repair_record(repair: "Repair | RepairStack") -> dict[str, object]:
    return {name: getattr(repair, name) for name in _REPAIR_FIGURES}


def provenance(inputs: list[str], notes: list[str], follow_up: str) -> "Provenance":
    """What a report says of the running command, whose first input is the matrix."""
    from gramsmith._report import Provenance

    source = "standard input" if inputs[0] == "-" else Path(inputs[0]).name
    files = list(filter(None, map(file_of, inputs)))
    return Provenance(source, spelled(*typed_arguments()), follow_up, files, warnings_so_far(), notes)
