"""`gramsmith check`: is this matrix valid, and if not, why?"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from gramsmith._cli import problem
from gramsmith._cli.common import ExitCode, JsonOption, finish
from gramsmith._cli.delivery import LARGE_TO_WRITE
from gramsmith._cli.files import ReadOptions, reads_files
from gramsmith._cli.invocation import file_of, provenance, reading_flags, spelled
from gramsmith._cli.outputs import staged_outputs
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._diagnose.result import Diagnosis

_KEPT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".npy")
_FIGURES = (
    "valid", "definiteness", "min_eigenvalue", "max_eigenvalue", "n_negative", "rank", "condition", "asymmetry",
    "n_unknown", "duplicates", "zero_variances",
)  # fmt: skip


@reads_files
def check(
    context: typer.Context,
    source: problem.Source,
    correlation: problem.Correlation = False,
    report: problem.Report = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Say whether a matrix is valid, what is wrong with it, and what to run next.

    It tells rounding from real contradictions, and looks at asymmetry, gaps, conditioning, duplicates, zero variances
    and the rows most at fault. Exit code 0 means valid and 1 not valid.

    ```
    gramsmith check risks.xlsx --correlation --report check.html
    ```
    """
    from gramsmith._diagnose.api import diagnose

    problem.check_destinations(context, None, [report])
    inputs = problem.read_inputs(context, reading)
    found = diagnose(inputs.matrix, unit_diagonal=correlation)
    next_command = _as_command(found, context, inputs)
    from gramsmith._display import summary_of

    summary = summary_of(found)
    facts = list(summary.facts)
    if report is not None:
        from gramsmith._report import diagnosis_report

        page = diagnosis_report(found, provenance(context, source, [source], inputs.notes, next_command))
        with staged_outputs() as stage:
            stage(report).write_text(page, encoding="utf-8")
        facts.append(("report", report))
    record = {name: getattr(found, name) for name in _FIGURES} | {
        "n": details_of(found).n,
        "at_fault": [{"row": label, "share": share} for label, share in found.at_fault.items()],
        "findings": list(map(asdict, found.findings)),
        "next_command": next_command or None,
        "report": report,
        "notes": inputs.notes,
    }
    closing = next_command and f"Next: {next_command}"
    summary = replace(summary, facts=facts, notes=[*inputs.notes, *summary.notes], closing=closing)
    finish(summary, record, as_json=as_json, code=ExitCode.DONE if found.valid else ExitCode.INVALID)


def _as_command(found: "Diagnosis", context: typer.Context, inputs: problem.Inputs) -> str:
    advice, source = details_of(found).advice, context.params["source"]
    if advice is None:
        return ""
    name, ending = ("complete", "completed") if advice.function == "complete" else ("repair", "repaired")
    words = ["--correlation"] if advice.function == "nearest_correlation" else []
    for keyword, value in advice.keywords.items():
        words += [f"--{keyword.replace('_', '-')}", *([] if value is True else [str(value)])]
    if name == "complete" and inputs.are_search_hits:
        words += ["--absent", "small"]
    flag, ending = (
        ("--factor", "factor") if name == "complete" and details_of(found).n > LARGE_TO_WRITE else ("-o", ending)
    )
    return spelled(name, source, flag, _free_name(source, ending), *words, *reading_flags(context))


def _free_name(source: str, ending: str) -> Path:
    """A name for the result that no file in this folder has yet."""
    path = Path((file_of(source) or Path("matrix")).name.removesuffix(".gz"))
    suffix = path.suffix if path.suffix.lower() in _KEPT_SUFFIXES else ".csv"
    candidate, number = Path(f"{path.stem}-{ending}{suffix}"), 1
    while candidate.exists():
        number += 1
        candidate = Path(f"{path.stem}-{ending}-{number}{suffix}")
    return candidate
