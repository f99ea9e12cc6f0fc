"""What the record that a reviewer files holds."""

import datetime
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import Account, Table
from gramsmith._display.changes import CHANGE_COLUMNS, asked_then_followed, change_in_words
from gramsmith._errors import InputError, import_extra
from gramsmith._inputs import label_of
from gramsmith._repair.record import MEANINGS
from gramsmith._report.provenance import Provenance
from gramsmith._report.sheets import SIGNATURE, Book
from gramsmith._shell import command_line
from gramsmith._types import Array

if TYPE_CHECKING:
    from gramsmith._diagnose.result import Diagnosis

MAX_OBJECTS = 1000  # the changes of many more would not fit on a sheet, and a report holds no more of a thin kernel
MAX_CELLS = 10_000_000
_MEANINGS = {
    "Original": "The input. An empty cell was unknown. Its digest is of the entries as little-endian float64, by rows.",
    "Result": "The result. Orange entries changed, blue ones were filled in, and green ones were held.",
    "Changes": "Each pair that differs from the original, the largest change first, after any asked for.",
    "Options": "The options that are single values, by their names in Python. The others have sheets.",
    **MEANINGS,
}
Content = Array | Table


def is_named(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".xlsx"


def require_room(n: int) -> None:
    import_extra("openpyxl", "excel", "Writing xlsx")
    if n > MAX_OBJECTS:
        raise InputError(
            f"A record in a workbook takes up to {MAX_OBJECTS:,} objects, and there are {n:,}. Write the report as "
            ".html, and save the result as .npz."
        )


def write(path: Path, account: Account, found: "Diagnosis | None", origin: Provenance, name: Path) -> None:
    sheets: dict[str, Content] = {} if account.original is None else {"Original": account.original}
    marks: dict[str, Array] = {}
    for prefix, part in [("", account), *((f"{k} ", part) for k, part in enumerate(account.parts, 1))]:
        sheets |= {prefix + title: content for title, content in _sheets_of(part).items()}
        if part.matrix is not None and part.original is not None:
            marks[f"{prefix}Result"] = _marks(part.original, part.matrix, part.sheets.get("Fixed"))
    if used := [(name, value) for name, value in account.settings.items() if value is not None]:
        sheets["Options"] = Table("", ("option", "value"), used, n_labels=1)
    cells = sum(len(c.rows) * len(c.columns) if isinstance(c, Table) else c.size for c in sheets.values())
    if cells > MAX_CELLS:
        raise InputError(
            f"This record would have {cells:,} cells, and the limit is {MAX_CELLS:,}. Write a record of each part, or "
            "the report as .html."
        )
    book = Book(account.settings.get("decimals"))
    book.summary(_summary(account, found, origin, _recheck(account, name), sheets))
    for title, content in sheets.items():
        if isinstance(content, Table):
            book.table(title, content)
        else:
            book.matrix(title, content, account.labels, marks.get(title))
    book.save(path)


def _sheets_of(account: Account) -> dict[str, Content]:
    before, after, labels = account.original, account.matrix, account.labels
    sheets: dict[str, Content] = {} if after is None else {"Result": after}
    if before is not None and after is not None:
        asked = np.zeros(after.shape, bool) if account.asked is None else account.asked
        i, j = asked_then_followed(before, after, asked)
        names = [label_of(k, labels) for k in range(len(after))]
        columns = [[names[k] for k in side] for side in (i, j)]
        columns += [values[i, j].tolist() for values in (before, after, after - before)]
        columns += [np.where(asked[i, j], "asked", "followed").tolist()] * (account.asked is not None)
        rows = list(zip(*columns, strict=True))
        sheets["Changes"] = Table("", (*CHANGE_COLUMNS, "cause")[: len(columns)], rows, n_labels=2)
    return sheets | dict(account.sheets)


def _marks(before: Array, after: Array, fixed: Content | None) -> Array:
    """Positions in `Book.COLOURS`."""
    held = ~np.isnan(fixed) if isinstance(fixed, np.ndarray) else False
    return np.where(held, 3, np.where(np.isnan(before), 2, before != after))


def _recheck(account: Account, name: Path) -> list[tuple[str, object]]:
    file = f"./{name}" if str(name).startswith("-") else str(name)
    if account.verifiable:
        return [("To verify this again", command_line(["gramsmith", "verify", file]))]
    if account.matrix is None and account.original is None:
        return []
    words = ["gramsmith", "check", f"{file}:{'Original' if account.matrix is None else 'Result'}", "--labels", "both"]
    words += ["--correlation"] * bool(account.settings.get("unit_diagonal"))
    return [("To check its validity again", command_line(words))]


def _summary(
    account: Account,
    found: "Diagnosis | None",
    origin: Provenance,
    recheck: list[tuple[str, object]],
    sheets: Mapping[str, Content],
) -> Iterator[str | tuple[str, object] | Table]:
    """Headings, named values and tables, from the top down."""
    yield SIGNATURE, origin.title(account.kind)
    yield "Outcome", account.headline
    if account.lead or (account.original is not None and account.matrix is not None):
        yield "", account.lead or change_in_words(account.original, account.matrix)  # type: ignore[arg-type]
    yield from account.figures
    yield from recheck
    for title, texts in account.passages.items():
        yield title
        yield from (("", text) for text in texts if text)
    if account.parts:
        yield "Parts, by the number on their sheets"
    for k, part in enumerate(account.parts, 1):
        yield f"{k}: {part.kind}", " ".join(filter(None, [f"{part.headline}.", part.lead, *part.notes]))
    if said := origin.remarks(found, account):
        yield "Findings about the input, and notes" if found is not None and found.findings else "Notes"
        yield from said
    yield "Where this came from"
    yield "written", datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")
    if origin.command:
        yield "command", origin.command
    yield from origin.facts(account, with_settings=False)
    if explained := [(name, text) for name, text in _MEANINGS.items() if any(t.endswith(name) for t in sheets)]:
        yield "Sheets"
        yield from explained
    if not account.sheets:  # which otherwise hold the same, whole
        yield from (table for table in account.tables if table.rows and "Changes" not in sheets)
