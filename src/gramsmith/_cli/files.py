"""The options for reading files, defined once so that every command has each flag that a message names."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gramsmith._cli.flags import flag, given
from gramsmith._io import FORMATS, OUTPUT_FORMATS, OUTPUT_SUFFIXES
from gramsmith._io.options import ABSENT, DUPLICATES, LABELS, LABELS_FROM, TRIANGLES, ReadOptions

INPUT_HELP = (
    "CSV, TSV, xlsx, Parquet, NumPy, Matrix Market, a long table (id, id, value), a tool's own file (GCTA, PLINK, "
    "BLAST, NONMEM, ...) or a printed table (R, Stata, SPSS, ...); gzip too, and - for standard input. An empty cell "
    "is unknown."
)
OUTPUT_HELP = f"The suffix sets the format: {', '.join(OUTPUT_SUFFIXES)}; .gz too."
OUTPUT_FORMAT = flag("NAME", f"Write this format whatever the suffix: {', '.join(OUTPUT_FORMATS)}.")
_flag = partial(flag, panel="Reading files (needed only when a message asks)")


@dataclass(frozen=True)
class ReadingFlags:
    """`ReadOptions` as they were typed, which is how a suggested command repeats them."""

    format: str | None = _flag("NAME", f"One of {', '.join(FORMATS)} (a table that is not a list of pairs).")
    labels: str | None = _flag("WHERE", f"Which axes carry labels: {', '.join(LABELS)}.")
    labels_from: str | None = _flag("AXIS", f"Whose labels to keep if the axes disagree: {', '.join(LABELS_FROM)}.")
    delimiter: str | None = _flag("CHAR", "What separates cells: comma, semicolon, tab, space, pipe, or the character.")
    decimal_mark: str | None = _flag("CHAR", "'.' or ','. The other one then groups thousands.")
    encoding: str | None = _flag("NAME", "The text encoding, such as cp1250 or shift_jis.")
    skip_rows: int | None = _flag("N", "Lines above the table.")
    missing: list[str] | None = _flag("TEXT", "A further marker of unknown entries, such as -999. May be repeated.")
    percent: bool | None = _flag("", "Whether plain numbers are percentages, to be divided by 100.")
    triangle: str | None = _flag("WHICH", f"The triangle that holds the values: {', '.join(TRIANGLES)}.")
    duplicates: str | None = _flag("RULE", f"What to keep of a pair that is listed twice: {', '.join(DUPLICATES)}.")
    value_column: str | None = _flag("NAME", "The column of a long table to read, by name or number (the first is 1).")
    id_columns: str | None = _flag("A,B", "The two columns of a long table that name the objects, by name or number.")
    table: int | None = _flag("N", "Which table to read, of a file that holds several (the first is 1).")
    diagonal: float | None = _flag(
        "X", "Fill or replace the diagonal: 1 for correlations, 0 for distances, nan for unknown."
    )
    absent: str | None = _flag(
        "WHAT", f"What a pair is that a list or a sparse format leaves out: {', '.join(ABSENT)}."
    )
    sheet: str | None = _flag("NAME", "The sheet of a workbook. FILE.xlsx:NAME says it for one file.")
    key: str | None = _flag("NAME", "The array in an .npz archive. FILE.npz:NAME says it for one file.")

    def options(self) -> ReadOptions:
        keywords = given(self)
        return ReadOptions(missing=tuple(keywords.pop("missing", ())), as_flags=True, **keywords)


def file_of(argument: str | Path) -> Path | None:
    """The file that an argument names, as FILE or as FILE:PART, if there is one."""
    whole = os.path.expanduser(argument)
    return next((Path(name) for name in (whole, whole.rpartition(":")[0]) if os.path.isfile(name)), None)
