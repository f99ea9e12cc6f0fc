"""`gramsmith stress`: hold the entries of each scenario, and move the rest as little as possible."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gramsmith import _io
from gramsmith._cli.common import ExitCode, finish, in_flags
from gramsmith._cli.delivery import REPORT, provenance, require_room_for_report
from gramsmith._cli.files import OUTPUT_FORMAT, OUTPUT_HELP, ReadingFlags
from gramsmith._cli.flags import flag
from gramsmith._cli.outputs import TABLE_FORMATS, Output, Outputs
from gramsmith._cli.problem import MatrixArgument, ProblemFlags, read_problem
from gramsmith._display import summary_of
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._repair.stress.result import Scenarios

_flag = partial(flag, panel="Output")
_LONGEST_NAME = 60
_SCENARIOS = "A table of scenario, id, id, value, as CSV or xlsx. An id is a label of the matrix or a group."


def stress(
    source: MatrixArgument,
    scenarios: Annotated[str, typer.Argument(metavar="SCENARIOS", help=_SCENARIOS, show_default=False)],
    groups: str | None = flag("FILE", "A table of group, label. A pair of groups sets every entry between them."),
    units: str | None = flag("WHAT", "For a covariance matrix, what the values are: correlation or covariance."),
    output: Path | None = _flag(
        "--output -o OUT",
        f"Where to write the matrix. With several scenarios each name is added to it, or put for {{}}. {OUTPUT_HELP}",
    ),
    summary: Path | None = _flag("FILE", "Also write a table with a row for each scenario."),
    report: Path | None = REPORT,
    save: Path | None = _flag("FILE.npz", "Also write all the results, for `gramsmith.load`."),
    output_format: str | None = OUTPUT_FORMAT,
    *,
    problem: ProblemFlags,
    reading: ReadingFlags,
) -> None:
    """Set some correlations, and move the others as little as a valid matrix allows.

    The variances of a covariance matrix are kept. Exit code 3 means that a scenario is impossible, and 4 that the
    solver stopped early. The other scenarios are still written.

    ```
    gramsmith stress risks.csv scenarios.csv --groups sectors.csv -o stressed.csv --report record.xlsx
    ```
    """
    from gramsmith._diagnose.api import diagnose
    from gramsmith._inputs import axes_of
    from gramsmith._io.risk.groups import read_groups
    from gramsmith._io.risk.scenarios import read_scenarios
    from gramsmith._repair.stress.run import stress_each
    from gramsmith._repair.stress.scenario import Group
    from gramsmith._report import write_report

    inputs = [source, scenarios, *filter(None, [groups]), *problem.files()]
    if inputs.count("-") > 1:
        raise InputError("Only one file can come from standard input (-). Name the others.")
    file, options = read_problem(source, problem, reading)
    require_room_for_report(report, n := file.values.shape[0])
    labels = axes_of(file.matrix)[0]
    names: dict[str, Hashable] = {str(label): label for label in (range(n) if labels is None else labels)}
    members, of_groups = ({}, []) if groups is None else read_groups(groups, reading.options(), names)
    for name, group in members.items():
        names[name] = named = Group(group)
        named.name = name
    asked, of_scenarios = read_scenarios(scenarios, reading.options(), names)
    notes, paths = [*file.notes, *of_groups, *of_scenarios], _paths(output, list(asked))
    outputs = Outputs(
        inputs,
        **{
            f"{k}": Output(f"matrix of {name}" if len(paths) > 1 else "matrix", path, pipes=True, format=output_format)
            for k, (name, path) in enumerate(paths.items())
        },
        summary=Output("summary", summary, formats=TABLE_FORMATS),
        report=Output("report", report),
        save=Output("results", save),
    )
    results = stress_each(file.matrix, asked, options, units, progress=True, quiet=True)

    def write_matrix(name: str, path: Path) -> None:
        matrix = results[name].matrix
        _io.write_matrix(path, matrix, format=output_format, decimals=options.decimals, original=file.matrix)

    def write_page(path: Path) -> None:
        shown = results if len(results) > 1 else next(iter(results.values()))
        found = diagnose(file.matrix, unit_diagonal=options.unit_diagonal)
        write_report(path, shown, provenance(inputs, notes, ""), found, name=Path(str(report)))

    writers: dict[str, Callable[[Path], object]] = {
        f"{k}": partial(write_matrix, name) for k, name in enumerate(paths) if results[name].feasible
    }
    table = results.summary().reset_index()
    outputs.write(**writers, summary=partial(_io.write_table, table=table), report=write_page, save=results.save)
    _finish(results, outputs, {name: paths[name] for name in paths if results[name].feasible}, notes)


def _paths(output: Path | None, names: list[str]) -> dict[str, Path]:
    """A file for each scenario. A name is made safe for a file's, and distinct whatever the case."""
    if output is None or (len(names) == 1 and "{}" not in output.name):
        return {} if output is None else {names[0]: output}
    if str(output) == "-":
        raise InputError("Only one scenario can go to standard output (-). Name a file.")
    suffix = "".join(output.suffixes[-2 if output.suffix.lower() in (".gz", ".bz2", ".xz") else -1 :])
    pattern = output.name if "{}" in output.name else f"{output.name.removesuffix(suffix)}-{{}}{suffix}"
    safe = [re.sub(r"[^\w-]+", "_", name)[:_LONGEST_NAME] for name in names]
    if len({name.casefold() for name in safe}) < len(safe):
        safe = [f"{k}-{name}" for k, name in enumerate(safe, 1)]
    return {name: output.with_name(pattern.replace("{}", part)) for name, part in zip(names, safe, strict=True)}


def _finish(results: "Scenarios", outputs: Outputs, written: dict[str, Path], notes: list[str]) -> None:
    statuses = {result.status for result in results.values()}
    code = ExitCode.INFEASIBLE if "infeasible" in statuses else ExitCode.NOT_CONVERGED
    rows = results.summary().reset_index().to_dict("records")
    for row, (name, result) in zip(rows, results.items(), strict=True):
        ranges = [
            {"row": key[0], "column": key[1], "low": low, "high": high}
            for key, (low, high) in getattr(result, "ranges", {}).items()
        ]
        row |= {"output": written.get(str(name)), "conflicts": getattr(result, "conflicts", []), "ranges": ranges}
    said = summary_of(results if len(results) > 1 else next(iter(results.values())))
    said = replace(said, facts=[*said.facts, *outputs.facts()], notes=[*notes, *map(in_flags, said.notes)])
    record = {"scenarios": rows, "notes": notes} | {k: path for k, path in outputs.paths().items() if not k.isdigit()}
    finish(said, record, ExitCode.DONE if statuses == {"optimal"} else code, to_stderr=outputs.uses_stdout)
