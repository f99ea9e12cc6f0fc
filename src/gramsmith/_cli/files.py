"""The options for reading files, defined once so that every command has each flag that a message names."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from gramsmith._io.options import DUPLICATES, FORMATS, LABELS, LABELS_FROM, TRIANGLES, ReadOptions

__all__ = ["INPUT_HELP", "OUTPUT_HELP", "OutputFormat", "ReadOptions", "reads_files"]

INPUT_HELP = (
    "CSV, TSV, xlsx, Parquet, .npy, .npz, Matrix Market, a long table (id, id, value), BLAST or MMseqs2 hits, PHYLIP "
    "or LIBSVM; gzip too, and - for standard input. An empty cell is unknown."
)
OUTPUT_HELP = "The suffix sets the format: .csv, .tsv, .xlsx, .parquet, .npy, .npz, .mtx, .phy or .libsvm; .gz too."
OutputFormat = Annotated[
    str | None,
    typer.Option(
        "--output-format",
        metavar="NAME",
        help="Write this format whatever the suffix: csv, tsv, xlsx, parquet, npy, npz, mtx, long, phylip or libsvm.",
    ),
]

_PANEL = "Reading files (needed only when a message asks)"
_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "format": (str, "NAME", f"One of {', '.join(FORMATS)} (a table that is not a list of pairs)."),
    "labels": (str, "WHERE", f"Which axes carry labels: {', '.join(LABELS)}."),
    "labels_from": (str, "AXIS", f"Whose labels to keep if the axes disagree: {', '.join(LABELS_FROM)}."),
    "delimiter": (str, "CHAR", "What separates cells: comma, semicolon, tab, space, pipe, or the character."),
    "decimal_mark": (str, "CHAR", "'.' or ','. The other one then groups thousands."),
    "encoding": (str, "NAME", "The text encoding, such as cp1250 or shift_jis."),
    "skip_rows": (int, "N", "Lines above the table."),
    "missing": (list[str], "TEXT", "A further marker of unknown entries, such as -999. May be repeated."),
    "percent": (bool, None, "Whether plain numbers are percentages, to be divided by 100."),
    "triangle": (str, "WHICH", f"The triangle that holds the values: {', '.join(TRIANGLES)}."),
    "duplicates": (str, "RULE", f"What to keep of a pair that is listed twice: {', '.join(DUPLICATES)}."),
    "value_column": (str, "NAME", "The column of a long table to read, by name or number (the first is 1)."),
    "sheet": (str, "NAME", "The sheet of a workbook. FILE.xlsx:NAME says it for one file."),
    "key": (str, "NAME", "The array in an .npz archive. FILE.npz:NAME says it for one file."),
}


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, text = _OPTIONS[name]
    flag = name.replace("_", "-")
    flags = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
    option = typer.Option(flags, metavar=metavar, help=text, rich_help_panel=_PANEL, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(f"reading_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def reads_files(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the reading flags. It receives them as its keyword-only parameter `reading: ReadOptions`."""

    @functools.wraps(command)
    def with_flags(*args: Any, **keywords: Any) -> Any:
        given = {name: keywords.pop(f"reading_{name}", None) for name in _OPTIONS}
        given["missing"] = tuple(given["missing"] or ())
        return command(*args, reading=ReadOptions(**given, as_flags=True), **keywords)

    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    parameters += map(_parameter, _OPTIONS)
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
