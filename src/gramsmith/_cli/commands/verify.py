"""`gramsmith verify`: recheck a result, or a proof that there is none, without any solver."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gramsmith import _io
from gramsmith._cli.common import ExitCode, finish, in_flags
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import flag, given
from gramsmith._cli.keep_zeros import read_sparse, read_sparse_problem
from gramsmith._cli.problem import OF_VERIFY, MatrixArgument, ProblemFlags, read_problem
from gramsmith._cli.records import verified_as_record
from gramsmith._cli.structure import STRUCTURES_OF_VERIFY, StructureFlags
from gramsmith._display import Summary
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._repair.proof.certificate import Certificate
    from gramsmith._repair.proof.verification import Verification
    from gramsmith._repair.sparse.proof import SparseCertificate
    from gramsmith._types import MatrixLike


def verify(
    source: MatrixArgument,
    result: Annotated[
        str | None,
        typer.Argument(metavar="[RESULT]", help="The repaired matrix. Leave it out for a proof of infeasibility."),
    ] = None,
    certificate: Path | None = flag(
        "FILE.npz", "What `--certificate` or `--save` wrote. Without it, only validity is checked."
    ),
    *,
    problem: Annotated[ProblemFlags, OF_VERIFY],
    structure: Annotated[StructureFlags, STRUCTURES_OF_VERIFY],
    reading: ReadingFlags,
) -> None:
    """Recheck a repair, or a proof that none exists, without running a solver.

    State the problem with the same options that `repair` was given. They are never taken from the certificate, so
    that a proof of some other problem cannot pass. A record, which `--report FILE.xlsx` writes, states its own
    problem and is named alone. Exit code 0 means confirmed and 1 not confirmed.

    ```
    gramsmith repair in.csv -o out.csv --correlation --certificate c.npz
    gramsmith verify in.csv out.csv --correlation --certificate c.npz
    ```
    """
    from gramsmith._repair.proof.verification import recheck
    from gramsmith._repair.sparse.proof import SparseCertificate, recheck_sparse
    from gramsmith._repair.structured.statement import recheck_structured

    if result is None and certificate is None:
        if verified_as_record(source, given(problem) | given(structure)):
            return
        raise InputError(
            "There is nothing to verify. Name the repaired matrix, a --certificate, or both. "
            "For a single matrix, run `gramsmith check`."
        )
    proof, answer = (None, None) if certificate is None else _open_proof(certificate)
    chosen = structure.chosen(problem)
    if isinstance(proof, SparseCertificate) and not structure.keep_zeros:
        raise InputError(f"{certificate} is the proof of a repair that kept zeros. Add --keep-zeros.")
    read = read_sparse_problem if structure.keep_zeros else partial(read_problem, stacks=True)
    file, options = read(source, problem, reading)
    is_stack = file.values.ndim == 3
    if result is not None and structure.keep_zeros:
        answer = read_sparse(result, ReadingFlags()).matrix
    elif result is not None:
        answer = _io.read_companion(result, reading.options(), stacks=is_stack).matrix
    if structure.keep_zeros or isinstance(proof, SparseCertificate):
        verdict = recheck_sparse(file.matrix, answer, proof, options)
    elif is_stack:
        from gramsmith._cli import stacks

        return stacks.verify(file, answer, proof, options, chosen)
    elif chosen is None:
        verdict = recheck(file.matrix, answer, proof, options)
    else:
        verdict = recheck_structured(file.matrix, answer, proof, options, structure.max_condition, structure.rank)

    confirmed = bool(verdict) if proof is not None else verdict.valid
    reasons = [] if confirmed else [in_flags(reason) for reason in verdict.reasons]
    if not confirmed and answer is None:
        reasons.append("If this is the certificate of a repair, name the repaired matrix after the input.")
    elif not confirmed and proof is not None:
        reasons.append("Check too that the options are those of the repair, such as --correlation and --weights.")
    facts = [] if answer is None else [("distance", f"{verdict.distance:.8g}")]
    facts += [("proven at least", f"{verdict.lower_bound:.8g}")] if facts and proof is not None else []
    headline = _headline(verdict, answer is None, proof is not None, rounded=options.decimals is not None)
    summary = Summary(headline, facts, notes=[*file.notes, *reasons])
    record = {
        "confirmed": confirmed,
        "claim": "infeasible" if answer is None else "valid" if proof is None else "optimal",
        "valid": verdict.valid,
        "optimal": verdict.optimal,
        "distance": None if answer is None else verdict.distance,
        "lower_bound": None if answer is None else verdict.lower_bound,
        "reasons": reasons,
        "notes": file.notes,
    }
    finish(summary, record, ExitCode.DONE if confirmed else ExitCode.INVALID)


def _open_proof(path: Path) -> tuple["Certificate | SparseCertificate", "MatrixLike | None"]:
    """The certificate in a stored file, and the matrix that is stored with it, if any."""
    from gramsmith._load import load
    from gramsmith._repair.proof.certificate import Certificate
    from gramsmith._repair.result import Repair
    from gramsmith._repair.sparse.proof import SparseCertificate
    from gramsmith._repair.sparse.result import SparseRepair
    from gramsmith._repair.stacks.result import RepairStack

    stored = load(path)
    if isinstance(stored, Certificate | SparseCertificate):
        return stored, None
    of_the_input = getattr(stored, "method", None) == "sdp" and stored.gamma is None
    repair = stored.repair if of_the_input else stored
    if not isinstance(repair, Repair | RepairStack | SparseRepair) or repair.certificate is None:
        raise InputError(
            f"{path} holds a {type(stored).__name__}, which makes no claim to be nearest to the input. Name a file "
            "that --certificate wrote, or run `gramsmith check` on the matrix."
        )
    return repair.certificate, repair.matrix


def _headline(verdict: "Verification", of_infeasibility: bool, has_proof: bool, *, rounded: bool) -> str:
    if of_infeasibility:
        if verdict.valid:
            return "Confirmed: no valid matrix meets these constraints"
        return "Not confirmed: the certificate does not prove that the constraints are impossible"
    if not verdict.valid:
        return "Not valid: the result breaks the problem's constraints"
    if verdict.optimal and rounded:
        return "Confirmed: the result is valid, and at least as near as the rounding of the proven solution"
    if verdict.optimal:
        return "Confirmed: the result is valid, and no valid matrix is nearer, within the tolerance"
    if has_proof:
        return "Not confirmed: the result is valid, but the certificate does not prove it the nearest"
    return "Valid. Whether it is the nearest was not checked: that needs --certificate"
