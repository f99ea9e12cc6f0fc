"""`gramsmith verify RECORD.xlsx`: recheck each claim of a workbook that a report wrote, from its own sheets."""

from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith._cli.common import ExitCode, finish
from gramsmith._display import Summary, Table
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._repair.record import Claim

_RESAVED = "A spreadsheet program drops digits when it saves a workbook. Verify the file as gramsmith wrote it."


def verified_as_record(source: str, flags: object) -> bool:
    """If `source` is a record, recheck it and end the command. `flags` are those that state a problem."""
    from gramsmith._report.record_reading import read_record

    if (found := read_record(Path(source).expanduser())) is None:
        return False
    if flags:
        raise InputError(f"{source} is a record, which states its own problem. Leave out the options.")
    claims, reasons = found
    outcomes = [_outcome(name, claim) for name, claim in claims.items()]
    for name, outcome in zip(claims, outcomes, strict=True):
        reasons += [f"{name}: {reason}" if name else reason for reason in outcome["reasons"]]  # type: ignore[attr-defined]
    options = next(iter(claims.values())).options
    facts, tables = [("tolerance", options.tol)], []
    if reasons:
        headline = "Not confirmed: the record does not prove what it claims"
    elif "" not in claims:
        headline = "Confirmed: every part of the record is proven"
    elif options.decimals is None:
        headline = "Confirmed: the result is valid, and no valid matrix is nearer, within the tolerance"
    else:
        headline = "Confirmed: the result is valid, and at least as near as the rounding of the proven solution"
    columns = ("part", "claim", "confirmed", "distance", "lower_bound")
    if "" in claims:
        facts = [("distance", outcomes[0]["distance"]), ("proven at least", outcomes[0]["lower_bound"]), *facts]  # type: ignore[list-item]
    else:
        tables = [Table("Parts", columns, [[outcome[key] for key in columns] for outcome in outcomes], n_labels=1)]
    record = (outcomes[0] if "" in claims else {"parts": outcomes}) | {"confirmed": not reasons, "reasons": reasons}
    summary = Summary(headline, facts, tables, [*reasons, _RESAVED] if reasons else [])
    finish(summary, record, ExitCode.INVALID if reasons else ExitCode.DONE)
    return True


def _outcome(name: str, claim: "Claim") -> dict[str, object]:
    from gramsmith._repair.proof.verification import recheck

    verdict, exists = recheck(*claim), claim.matrix is not None
    return {
        **({"part": name} if name else {}),
        "claim": "optimal" if exists else "infeasible",
        "confirmed": bool(verdict),
        "valid": verdict.valid,
        "optimal": verdict.optimal,
        "distance": verdict.distance if exists else None,
        "lower_bound": verdict.lower_bound if exists else None,
        "reasons": verdict.reasons,
    }
