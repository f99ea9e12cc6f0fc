"""`gramsmith verify RECORD.xlsx`: recheck each claim of a workbook that a report wrote, from its own sheets."""

from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith._cli.common import ExitCode, finish
from gramsmith._display import Summary, Table
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._repair.record import Claim

_KEYS = ("part", "claim", "confirmed", "distance", "lower_bound", "valid", "optimal")
_RESAVED = "A spreadsheet program drops digits when it saves a workbook. Verify the file as gramsmith wrote it."


def verified_as_record(source: str, flags: object) -> bool:
    """If `source` is a record, recheck it and end the command. `flags` are those that state a problem."""
    from gramsmith._report.record_reading import read_record

    if (found := read_record(Path(source).expanduser())) is None:
        return False
    if flags:
        raise InputError(f"{source} is a record, which states its own problem. Leave out the options.")
    (claims, reasons), outcomes = found, []
    for name, claim in claims:
        verdict, is_repair = claim.verdict(), not claim.words
        reasons += [f"{name}: {reason}" if name else reason for reason in verdict.reasons]
        figures = (verdict.distance, verdict.lower_bound) if is_repair else (None, None)
        outcome = name, claim.words or "optimal", bool(verdict), *figures, verdict.valid, verdict.optimal
        outcomes.append(dict(zip(_KEYS, outcome, strict=True)))
    (name, first), facts, tables = claims[0], [], []
    if name:
        rows = [["" if outcome[key] is None else outcome[key] for key in _KEYS[:5]] for outcome in outcomes]
        tables = [Table("Claims", [key.replace("_", " ") for key in _KEYS[:5]], rows, n_labels=1)]
    elif not first.words:
        facts = [("distance", outcomes[0]["distance"]), ("proven at least", outcomes[0]["lower_bound"])]
    summary = Summary(
        "Not confirmed: the record does not prove what it claims" if reasons else _confirmed(name, first),
        [*facts, ("tolerance", first.options.tol)], tables, [*reasons, _RESAVED] if reasons else [],
    )  # fmt: skip
    record = ({"parts": outcomes} if name else outcomes[0]) | {"confirmed": not reasons, "reasons": reasons}
    finish(summary, record, ExitCode.INVALID if reasons else ExitCode.DONE)
    return True


def _confirmed(part: str, claim: "Claim") -> str:
    if part:
        return "Confirmed: every claim of the record is proven"
    if claim.matrix is None:
        return "Confirmed: no valid matrix meets these constraints"
    if claim.options.decimals is None:
        return "Confirmed: the result is valid, and no valid matrix is nearer, within the tolerance"
    return "Confirmed: the result is valid, and at least as near as the rounding of the proven solution"
