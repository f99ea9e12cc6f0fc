"""What a report says of a repair."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gramsmith._display import Account, counted, summary_of
from gramsmith._display.account import FINISHED
from gramsmith._inputs import with_labels
from gramsmith._repair.problem.margin import remarks_on_use
from gramsmith._repair.problem.options import HARD, RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.record import Terms, proof_sheets
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.result import Repair

PROVEN = "What is proven"
_STOPPED = {
    "max_iter": "reached its limit of iterations",
    "max_time": "ran out of time",
    "stalled": "could make no more progress",
}
_NO_TERMS = (
    "This result was stored without its weights and constraints, so they are not shown and its proof cannot be "
    "rechecked from here. Repeat the repair for a whole record."
)


def unproven_account(result: "Repair") -> Account:
    """The matrices and the options alone, for a kind of repair that has another claim to make."""
    details = details_of(result)
    return Account(
        kind="Repair",
        headline=summary_of(result).headline,
        good=result.status in FINISHED,
        matrix=details.values,
        original=details.original,
        labels=details.labels,
        figures=[("Distance", result.distance)],
        settings={**details.settings, "solver": f"{result.solver}, {counted(result.n_iter, 'iteration')}"},
    )


def repair_account(result: "Repair", terms: Terms | None, start: str = "the input") -> Account:
    """`start` is what the distance is measured from. Without `terms`, the settings give them if they can."""
    details = details_of(result)
    before, settings = details.original, details.settings
    if terms is None and all(name in settings for name in ("weights", *HARD)):  # arrays are not among the settings
        known = {name: value for name, value in settings.items() if name in vars(RepairOptions())}
        terms = Terms.of(state_problem(with_labels(before, details.labels), RepairOptions(**known)).problem)
    return replace(
        unproven_account(result),
        headline=_headline(result, settings, np.array_equal(before, details.values)),
        passages={PROVEN: _proven(result, settings, "weights" not in settings, start)},
        notes=[] if terms else [_NO_TERMS],
        sheets=proof_sheets(terms, result.certificate, details.labels) if terms else {},
        verifiable=terms is not None,
    )


def _headline(result: "Repair", settings: Mapping[str, Any], unchanged: bool) -> str:
    if not result.feasible:
        return "No valid matrix was found"
    if result.status != "optimal":
        return "A valid matrix, not proven to be the nearest"
    if unchanged and settings.get("symmetrize") is not None:
        return "Valid once made symmetric: nothing else was changed"
    if unchanged:
        return "Already valid: nothing was changed"
    if (decimals := settings.get("decimals")) is not None:
        return f"Repaired, and still valid when rounded to {counted(decimals, 'decimal')}"
    return "Repaired, and proven to be the nearest valid matrix"


def _proven(result: "Repair", settings: Mapping[str, Any], weighted: bool, start: str) -> list[str]:
    if not result.feasible:
        return [f"Nothing. The solver {_STOPPED[result.status]} before it found a matrix that meets the constraints."]
    scaling, decimals = " Each change is first multiplied by its weight." * weighted, settings.get("decimals")
    if settings.get("standardize"):
        scaling += " Changes are measured on the correlation scale."
    if (rule := settings.get("symmetrize")) is not None:
        scaling += f' The input was first made symmetric, by the rule "{rule}".'
    sentences = [
        f"The result is symmetric, has no negative eigenvalue and meets every constraint. Its distance from {start} "
        f"is {result.distance:.8g}: the square root of the sum of the squared changes, on both sides of the "
        f"diagonal.{scaling}"
    ]
    if result.lower_bound > 0:
        sentences.append(
            f"The certificate is a proof that every such matrix lies at least {result.lower_bound:.8g} away. So any "
            f"other is closer by at most {max(result.distance - result.lower_bound, 0.0):.3g}."
        )
    elif result.status == "optimal" and decimals is None:
        sentences.append("That is zero within the tolerance, so no matrix could be nearer.")
    if decimals is not None:
        sentences.append(
            f"The distance includes the rounding to {counted(decimals, 'decimal')}, after which the matrix is still "
            "valid. Another valid matrix with as many decimals may be closer."
        )
    if result.status != "optimal":
        sentences.append(f"The solver {_STOPPED[result.status]} before it could prove that this matrix is the nearest.")
    if np.isnan(details_of(result).original).any():
        sentences.append(
            "Many fillings of the unknown entries are equally near. "
            + (
                "This is the one of largest determinant, which assumes the least beyond the known entries."
                if result.centred
                else "This is one of them: the solver did not reach the one of largest determinant."
            )
        )
    return sentences + remarks_on_use(details_of(result).values, result.singular, details_of(result).labels)
