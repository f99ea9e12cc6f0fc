"""From a result to its report, of the kind that the file's suffix asks for."""

import os
from pathlib import Path

from gramsmith._complete.result import Completion
from gramsmith._diagnose.api import diagnose
from gramsmith._diagnose.result import Diagnosis
from gramsmith._display import Account, Displayed, account_of, summary_of
from gramsmith._errors import InputError
from gramsmith._inputs import with_labels
from gramsmith._report import workbook
from gramsmith._report.completion import completion_account
from gramsmith._report.pages import diagnosis_page, result_page
from gramsmith._report.provenance import Provenance
from gramsmith._results import details_of
from gramsmith._storage import atomic_path
from gramsmith._types import PathLike


def report(result: Displayed, path: PathLike) -> None:
    """The method `report`."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm", ".xlsx"):
        raise InputError(f"A report is a page or a workbook. Name an .html or an .xlsx file, not {str(path)!r}.")
    target = Path(path).expanduser()
    with atomic_path(target) as scratch:
        write_report(scratch, result, name=target)


def write_report(
    path: Path,
    result: Displayed,
    origin: Provenance | None = None,
    found: Diagnosis | None = None,
    *,
    name: Path,
    symmetrize: str | None = None,
) -> None:
    """Write to `path` the report that will be called `name`. `found` is the diagnosis of the input as it was read."""
    origin = origin or Provenance()
    if isinstance(result, Diagnosis):
        account, found = _diagnosis_account(result), result
    elif isinstance(result, Completion):
        account = completion_account(result, found, symmetrize)
    else:
        account = account_of(result)
    if workbook.is_named(name):
        workbook.require_room(_objects(account))
    if found is None and account.original is not None and not account.n_total:
        unit_diagonal = bool(account.settings.get("unit_diagonal"))
        found = diagnose(with_labels(account.original, account.labels), unit_diagonal=unit_diagonal)
    if workbook.is_named(name):
        workbook.write(path, account, found, origin, name)
    else:
        page = diagnosis_page(result, origin) if isinstance(result, Diagnosis) else result_page(account, found, origin)
        path.write_text(page, encoding="utf-8")


def _objects(account: Account) -> int:
    return account.n_total or max((len(M) for M in (account.original, account.matrix) if M is not None), default=0)


def _diagnosis_account(found: Diagnosis) -> Account:
    checked, summary = details_of(found), summary_of(found)
    return Account(
        kind="Check", headline=summary.headline, good=found.valid, original=checked.shown, labels=checked.labels,
        n_total=checked.n * (len(checked.shown) < checked.n), figures=summary.facts, tables=summary.tables,
        settings={"unit_diagonal": checked.kind == "correlation"},
    )  # fmt: skip
