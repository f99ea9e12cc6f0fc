"""What `repair` and `verify` do with a stack of matrices, which a NumPy file can hold."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gramsmith import _io
from gramsmith._cli.common import ExitCode, finish, in_flags
from gramsmith._cli.delivery import NOT_WRITTEN, Delivery, repair_record
from gramsmith._display import Summary, summary_of
from gramsmith._errors import InputError
from gramsmith._io.formats.npy import write_array
from gramsmith._repair.stacks.run import recheck_stack, repair_stack
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._repair.problem.options import RepairOptions
    from gramsmith._repair.proof.certificate import Certificate
    from gramsmith._types import MatrixLike


def _require_no_structure(structure: object) -> None:
    if structure is not None:
        raise InputError("The input is a stack, and a rank, factors, a condition or shrinking are for a single matrix.")


def repair(delivery: Delivery, output: Path, output_format: str | None, structure: object) -> None:
    _require_no_structure(structure)
    if _io.check_output(output, output_format) != "npy":
        raise InputError(
            f"The input is a stack, which {output} cannot hold. Name a .npy file, or add --output-format npy."
        )
    with delivery.saving_infeasibility():
        result = repair_stack(delivery.file.values, delivery.options, progress=True)
    values, own = details_of(result).values, summary_of(result)
    delivery.write(result, result, output=lambda path: write_array(path, values))
    record = repair_record(result) | {"m": len(values), "n": values.shape[1], "changed": details_of(result).changed()}
    notes = [in_flags(note).replace("estimate_covariance", "`gramsmith estimate`") for note in own.notes]
    notes += [] if result.feasible.all() else [NOT_WRITTEN]
    before, after = (stack.diagonal(axis1=1, axis2=2) for stack in (details_of(result).original, values))
    if np.allclose(before, 1, rtol=0, atol=1e-6) and not np.allclose(after, 1, rtol=0, atol=1e-4):
        notes.insert(0, "The diagonals were 1 and have moved. Add --correlation to keep them.")
    delivery.finish(replace(own, notes=delivery.file.notes + notes), record | {"notes": delivery.file.notes}, result)


def verify(
    file: "_io.MatrixFile", answer: "MatrixLike | None", proof: "Certificate | None", options: "RepairOptions",
    structure: object,
) -> None:  # fmt: skip
    _require_no_structure(structure)
    verdict = recheck_stack(file.values, answer, proof, options)
    confirmed, summary = bool(np.all(verdict.valid) if proof is None else verdict), summary_of(verdict)
    reasons = [] if confirmed else [in_flags(reason) for reason in verdict.reasons]
    claim = "infeasible" if answer is None else "valid" if proof is None else "optimal"
    if answer is None:
        found = "Confirmed: one member has no valid matrix under these constraints"
        summary = Summary(found if confirmed else "Not confirmed: the certificate proves no member infeasible")
        reasons += ["If it is that of a repair, name the repaired stack after the input."] * (not confirmed)
    elif confirmed and proof is None:
        headline = "Every member is valid. Whether it is the nearest was not checked: that needs --certificate"
        summary = replace(summary, headline=headline, facts=summary.facts[:1])
    elif proof is not None and not confirmed:
        reasons.append("Check too that the options are those of the repair, such as --correlation and --weights.")
    record = {name: getattr(verdict, name) for name in ("valid", "optimal", "distance", "lower_bound")}
    record |= {"confirmed": confirmed, "claim": claim, "reasons": reasons}
    code = ExitCode.DONE if confirmed else ExitCode.INVALID
    finish(replace(summary, notes=file.notes + reasons), record | {"notes": file.notes}, code)
