"""`gramsmith check`: is this matrix valid, and if not, why?"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith import _io
from gramsmith._cli.common import ExitCode, in_flags
from gramsmith._cli.delivery import LARGE_TO_WRITE, REPORT, provenance
from gramsmith._cli.files import ReadingFlags, file_of
from gramsmith._cli.flags import flag, given, spelled
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._cli.problem import CORRELATION, MatrixArgument
from gramsmith._display import summary_of
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._diagnose.result import Diagnosed

_KEPT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".npy", ".grm.bin", ".rel", ".rel.bin")
_FIGURES = (
    "valid", "definiteness", "min_eigenvalue", "max_eigenvalue", "n_negative", "rank", "condition", "asymmetry",
    "n_unknown", "duplicates", "zero_variances",
)  # fmt: skip


def check(
    source: MatrixArgument,
    correlation: bool = CORRELATION,
    kind: str | None = flag(
        "NAME", "What it is meant to be: correlation, covariance, kernel or distance.", "The problem"
    ),
    report: Path | None = REPORT,
    *,
    reading: ReadingFlags,
) -> None:
    """Say whether a matrix is valid, what is wrong with it, and what to run next.

    It tells rounding from real contradictions, and looks at asymmetry, gaps, conditioning, duplicates, zero variances
    and the rows most at fault. Exit code 0 means valid and 1 not valid.

    ```
    gramsmith check risks.xlsx --correlation --report check.html
    ```
    """
    from gramsmith._diagnose.api import diagnosis, kind_of
    from gramsmith._report import write_report

    kind = kind_of(kind, correlation)
    outputs = Outputs([source], report=Output("report", report))
    file = _io.read_file(source, reading.options(), correlation=kind == "correlation")
    found = diagnosis(file.matrix, kind, file.kind)
    summary, next_command = summary_of(found), _next_command(details_of(found), source, reading, file.search_hits)

    def write(path: Path) -> None:
        write_report(path, found, provenance([source], file.notes, next_command), name=Path(str(report)))

    outputs.write(report=write)
    record = {name: getattr(found, name) for name in _FIGURES} | {
        "n": details_of(found).n,
        "at_fault": [{"row": label, "share": share} for label, share in found.at_fault.items()],
        "findings": list(map(asdict, found.findings)),
        "next_command": next_command or None,
        "notes": file.notes,
    }
    summary = replace(
        summary, notes=[*file.notes, *map(in_flags, summary.notes)], closing=next_command and f"Next: {next_command}"
    )
    outputs.finish(summary, record, ExitCode.DONE if found.valid else ExitCode.INVALID)


def _next_command(found: "Diagnosed", source: str, reading: ReadingFlags, are_search_hits: bool) -> str:
    if (advice := found.advice) is None:
        return ""
    flags = {**advice.keywords, **given(reading)}
    if advice.diagonal is not None:
        flags["diagonal"] = f"{advice.diagonal:g}"
    if advice.function == "diagnose":
        return spelled("check", source, **flags)
    if advice.function != "complete":
        kind = ["--correlation"] if advice.function == "nearest_correlation" else []
        return spelled("repair", source, "-o", _free_name(source, "repaired"), *kind, **flags)
    output, ending = ("--factor", "factor") if found.n > LARGE_TO_WRITE else ("-o", "completed")
    flags |= {"absent": "small"} if are_search_hits else {}
    return spelled("complete", source, output, _free_name(source, ending), **flags)


def _free_name(source: str, ending: str) -> Path:
    """A name for the result that no file in this folder has yet."""
    from gramsmith._io.source import suffix_of, unpacked_name

    name = unpacked_name((file_of(source) or Path("matrix")).name)
    own = suffix_of(name)
    stem, suffix = name[: len(name) - len(own)], ".grm.bin" if own == ".grm" else own
    suffix = suffix if suffix in _KEPT_SUFFIXES else ".csv"
    candidate, number = Path(f"{stem}-{ending}{suffix}"), 1
    while candidate.exists():
        number += 1
        candidate = Path(f"{stem}-{ending}-{number}{suffix}")
    return candidate
