"""What a record claims, read back from its workbook. Cells are taken by their place, and nothing is guessed."""

import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gramsmith._errors import InputError, import_extra
from gramsmith._io import limits
from gramsmith._io.source import damage_reported
from gramsmith._repair.record import MEANINGS, Claim, restated
from gramsmith._report.provenance import DIGEST, digest
from gramsmith._report.sheets import SIGNATURE
from gramsmith._report.workbook import MAX_CELLS, is_named
from gramsmith._types import Array

_TABLES = ("Constraints", "Coefficients", "Rounding", "Exposures", "End")
_NEEDED = re.compile(rf"(\d+ )?({'|'.join(['Summary', 'Options', 'Original', 'Result', *MEANINGS])})")
Rows = list[tuple[Any, ...]]


def read_record(path: Path) -> tuple[list[tuple[str, Claim]], list[str]] | None:
    """Each claim after the name of its part, if any, and what is amiss. None if this is no record."""
    if not (is_named(path) and path.is_file()) or (sheets := _sheets(path)) is None:
        return None
    prefixes = [title.removesuffix("Certificate") for title in sheets if title.endswith("Certificate")]
    if not prefixes or "Original" not in sheets:
        raise InputError(f"{path} is a record without a proof. Its first sheet has the command that checks its matrix.")
    with damage_reported(str(path), "record"):
        said, settings = ({row[0]: row[1] for row in sheets.pop(name) if row[1:]} for name in ("Summary", "Options"))
        labels = sheets["Original"][0][1:]
        tables = {title: sheets.pop(title)[1:] for title in list(sheets) if title.endswith(_TABLES)}
        matrices = {title: _matrix(rows, labels, f"Sheet {title!r} of {path}") for title, rows in sheets.items()}
        names = {f"{found[1]} ": found[0] for name in said if (found := re.fullmatch(r"(\d+): .*", str(name)))}
        claims, index = [], pd.Index(labels)
        for prefix in sorted({*prefixes, *names}, key=lambda prefix: int(prefix or 0)):
            own = {title.removeprefix(prefix): values for title, values in matrices.items()}
            own_tables = {title.removeprefix(prefix): rows for title, rows in tables.items()}
            stated = restated(own, own_tables, settings, index if index.is_unique else None)
            claims += [(names[prefix] if prefix else "", claim) for claim in stated]
    altered = said.get(DIGEST) != digest(matrices["Original"])
    return claims, ["The sheet 'Original' does not have the digest that the record states."] * altered


def _sheets(path: Path) -> dict[str, Rows] | None:
    openpyxl = import_extra("openpyxl", "excel", "Reading xlsx")
    with damage_reported(str(path), "xlsx workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no values
        with zipfile.ZipFile(path) as archive:
            sizes = np.array([(member.compress_size, member.file_size) for member in archive.infolist()]).sum(axis=0)
        limits.require_modest_packing(int(sizes[0]), int(sizes[1]), str(path))
        with closing(openpyxl.load_workbook(path, read_only=True, keep_links=False)) as book:
            if "Summary" not in book.sheetnames or book["Summary"]["A1"].value != SIGNATURE:
                return None
            sheets: dict[str, Rows] = {title: [] for title in book.sheetnames if _NEEDED.fullmatch(title)}
            cells = 0
            for title, rows in sheets.items():
                book[title].reset_dimensions()
                for row in book[title].iter_rows(values_only=True):
                    if (cells := cells + len(row) + 1) > 2 * MAX_CELLS:
                        raise InputError(f"{path} has more cells than a record can, which is {MAX_CELLS:,}.")
                    rows += [tuple(row)] * any(cell is not None for cell in row)
            return sheets


def _matrix(rows: Rows, labels: tuple[Any, ...], what: str) -> Array:
    if rows[0][1:] != labels or tuple(row[0] for row in rows[1:]) != labels:
        raise InputError(f"{what} does not have the original's labels, in their order. The record has been altered.")
    values = np.full((len(labels), len(labels)), np.nan)
    for i, (label, *cells) in enumerate(rows[1:]):
        if strange := [cell for cell in cells if cell is not None and type(cell) not in (int, float)]:
            raise InputError(f"{what} holds {strange[0]!r} in row {label!r}, which is no number. It has been altered.")
        values[i, : len(cells)] = cells
    return values
