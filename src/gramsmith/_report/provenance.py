"""Where a report came from, and what the page and the workbook both say of that."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import Account
from gramsmith._types import Array

if TYPE_CHECKING:
    from gramsmith._diagnose.result import Diagnosis

DIGEST = "SHA-256 of the original"
# What the diagnosis, a reader, a warning and the report each put in their own words.
_SUBJECTS = (
    r"^No pair is known for|^[\d,]+ objects? ha(s|ve) no observed pair|^Nothing is known of how",
    r"^The known pairs form \S+ separate groups|^The observed pairs fall into",
    r"Do not rely on that figure|^The held-out RMSE.* cannot be trusted",
    r"^The solve ended|The solver [a-z ]+ before it",
)


@dataclass(frozen=True)
class Provenance:
    """A command fills this in, and a call from Python leaves it empty."""

    source: str = ""
    command: str = ""
    follow_up: str = ""  # the command that rechecks a result, or that repairs what a check found
    files: Sequence[Path] = ()  # that were read
    warnings: Sequence[str] = ()  # from reading and solving
    notes: Sequence[str] = ()  # from reading

    def title(self, kind: str) -> str:
        return f"{kind} of {self.source}" if self.source else kind

    def remarks(self, found: "Diagnosis | None", account: Account | None = None) -> list[tuple[str, str]]:
        """Each finding, warning and note after its severity: once, and not at all if a passage has said it."""
        said = [] if found is None else [(finding.severity, finding.message) for finding in found.findings]
        notes = [*self.notes, *(account.notes if account else ())]
        said += [*(("warning", text) for text in self.warnings), *(("note", text) for text in notes)]
        seen = {_subject(text) for texts in (account.passages.values() if account else ()) for text in texts}
        first: dict[str, tuple[str, str]] = {}
        for severity, text in said:
            first.setdefault(_subject(text), (severity, text))
        return [remark for subject, remark in first.items() if subject not in seen]

    def facts(self, account: Account | None, *, with_settings: bool = True) -> list[tuple[str, object]]:
        """The options that were used, the software, and a digest of each input."""
        settings = account.settings.items() if account is not None and with_settings else ()
        facts = [
            (name.replace("_", " "), value) for name, value in settings if value is not None and value is not False
        ]
        facts.append(("software", ", ".join(f"{name} {version(name)}" for name in ("gramsmith", "numpy", "scipy"))))
        if account is not None and account.original is not None and not account.n_total:
            facts.append((DIGEST, digest(account.original)))
        for path in dict.fromkeys(self.files):
            with open(path, "rb") as file:
                facts.append((f"SHA-256 of {path}", hashlib.file_digest(file, "sha256").hexdigest()))
        return facts


def _subject(text: str) -> str:
    """What two remarks share if they say the same, even where one spells a keyword as a flag."""
    text = text.replace("read column 4 as weights", "its column of weights is used")
    plain = " ".join(re.sub(r"(?<= )--|=True|(?<=[a-z])[-_=]", " ", text).split())
    return next((subject for subject in _SUBJECTS if re.search(subject, text)), plain)


def digest(matrix: Array) -> str:
    """Of the entries as little-endian float64, row by row, with one spelling each for zero and for NaN."""
    return hashlib.sha256(np.where(np.isnan(matrix), np.nan, matrix + 0.0).astype("<f8").tobytes()).hexdigest()
