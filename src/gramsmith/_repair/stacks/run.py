"""A stack, from its options to its result: the fast path where it applies, and the general one for the rest."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import as_symmetric, check_choice, with_absent
from gramsmith._memory import require_memory
from gramsmith._progress import Report, reporter
from gramsmith._repair.problem.cautions import warn_of_doubts
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.verification import Verification, recheck
from gramsmith._repair.run import repair
from gramsmith._repair.solvers.choice import SOLVERS
from gramsmith._repair.stacks import certificates
from gramsmith._repair.stacks.members import Remarks, Stack, as_stack, is_stack, member_name, naming
from gramsmith._repair.stacks.request import Request
from gramsmith._repair.stacks.result import RepairStack, Stacked, StackVerification, members_named
from gramsmith._results import Status, details_of
from gramsmith._types import Array, MatrixLike

if TYPE_CHECKING:
    from gramsmith._repair.stacks.batches import Batch, Findings

FEWEST_FOR_BATCHES = 8  # fewer are repaired before the compiler is even imported
LARGEST_FOR_BATCHES = 200  # beyond this size a batch outgrows the cache, and LAPACK is faster
_STAGE = "Matrices"
_REASONS_GIVEN = 5
_FIGURES = ("feasible", "centred", "singular", "distance", "lower_bound", "n_iter")


def _suits_batches(stack: Stack, request: Request) -> bool:
    m, n, _ = stack.values.shape
    is_newton = request.settings["solver"] in ("auto", "newton")
    return m >= FEWEST_FOR_BATCHES and n <= LARGEST_FOR_BATCHES and request.is_plain and is_newton


def repair_stack(
    A: MatrixLike, options: RepairOptions, progress: bool | Report = False, absent: str | None = "unknown"
) -> RepairStack:
    """`max_iter` limits each member, and `max_time` the whole."""
    check_choice(options.solver, "solver", SOLVERS)
    started, stack = time.monotonic(), as_stack(with_absent(A, absent), "A")
    request, (m, n, _), remarks = Request.of(options, stack), stack.values.shape, Remarks(stack.keys)
    require_memory(
        stack.values.nbytes * (2 if options.decimals is None else 3),
        f"Repairing {m:,} matrices of size {n:,} by {n:,}",
        "Repair a part of the stack at a time.",
    )
    own = Stacked(
        np.empty((m, n, n)), stack.values, stack.labels, stack.keys, [(str(Status.OPTIMAL), "newton")],
        np.zeros(m, np.uint8), request,
    )  # fmt: skip
    proof = certificates.blank(m, n, len(request.constraints or ()))
    yes, no = np.ones(m, bool), np.zeros(m, bool)
    result = RepairStack(yes, yes.copy(), no, np.zeros(m), np.zeros(m), proof, np.zeros(m, np.int64), own)
    with reporter(progress) as report:
        done = _repair_batches(stack, result, remarks, report) if _suits_batches(stack, request) else no.copy()
        rest = np.flatnonzero(~done).tolist()
        for k in rest:  # so that a bad member is refused before the slow work
            with naming(k, stack.keys):
                as_symmetric(stack.member(k), "A", options.symmetrize)
        for count, k in enumerate(rest, m - len(rest) + 1):
            left = None if options.max_time is None else max(0.0, started + options.max_time - time.monotonic())
            with remarks.about(k):
                found = repair(stack.member(k), replace(request.options(k), max_time=left), advise=True)
            own.values[k], own.original[k] = details_of(found).values, details_of(found).original
            proof = certificates.with_member(proof, k, found.certificate)
            for name in _FIGURES:
                getattr(result, name)[k] = getattr(found, name)
            if (outcome := (str(found.status), found.solver)) not in own.outcomes:
                own.outcomes.append(outcome)
            own.outcome[k] = own.outcomes.index(outcome)
            report(_STAGE, count, m, "")
    remarks.give()
    return replace(result, certificate=proof)


def _repair_batches(stack: Stack, result: RepairStack, remarks: Remarks, report: Report) -> Array:
    """Fills in `result`, and returns which members are finished."""
    from gramsmith._repair.stacks.batches import over_batches

    own, m, count = details_of(result), len(result), 0
    done, oddness, is_unit = np.zeros(m, bool), np.zeros(m), own.request.settings["unit_diagonal"]

    def work(batch: "Batch") -> int:
        part, least, largest = batch.part, batch.least, batch.largest
        done[part], result.singular[part], found = batch.repair(
            own.values[part], result.certificate.dual[part], result.n_iter[part]
        )
        result.distance[part], result.lower_bound[part] = found.distance, np.minimum(found.lower_bound, found.distance)
        odd = np.maximum(largest - 1, (1 - least) * (least > 0)) if is_unit else (largest / least - 1) * found.distance
        oddness[part] = np.where(done[part] & np.isfinite(odd), odd, 0.0)
        return int(np.count_nonzero(done[part]))

    for _, finished in over_batches(stack, own.request, work):
        report(_STAGE, count := count + finished, m, "")
    # What a diagonal says of a mistaken problem holds for a whole stack, so the oddest member speaks for all.
    if oddness[k := int(oddness.argmax())] > 1e-3 * is_unit:
        with remarks.about(k):
            options = own.request.options(k)
            warn_of_doubts(state_problem(stack.member(k), options), options, own.values[k])
    return done


def recheck_stack(
    A: MatrixLike, X: MatrixLike | None, certificate: Certificate | None, options: RepairOptions
) -> StackVerification | Verification:
    """`verify`. Without X, the claim is that some member has no valid matrix."""
    stack = as_stack(A, "A")
    request = Request.of(options, stack)
    if X is not None:
        return _recheck_answers(stack, request, X, certificate)
    for k in range(len(stack.values) if np.ndim(getattr(certificate, "dual", 0)) == 2 else 1):
        with naming(k, stack.keys):
            if found := recheck(stack.member(k), None, certificate, request.options(k)):
                break
    return found


def _recheck_answers(stack: Stack, request: Request, X: MatrixLike, certificate: object) -> StackVerification:
    m, n, _ = stack.values.shape
    if not is_stack(X) or (answers := as_stack(X, "X", stack.labels).values).shape != (m, n, n):
        raise InputError(f"X must be a stack of the same shape as A, which is {(m, n, n)}.")
    proof = certificates.as_stacked(certificate, m, n, len(request.constraints or ()))
    judged, valid, optimal = np.zeros((3, m), bool)
    distance, bound = np.zeros((2, m))

    def work(batch: "Batch") -> "tuple[Array, Array, Findings]":
        return batch.verify(answers[batch.part], np.require(proof.dual[batch.part], requirements=["C", "W"]))

    if _suits_batches(stack, request):
        from gramsmith._repair.stacks.batches import over_batches

        for part, (judged[part], valid[part], found) in over_batches(stack, request, work):
            optimal[part], distance[part] = valid[part] & found.near, found.distance
            bound[part] = np.where(valid[part], np.minimum(found.lower_bound, found.distance), found.lower_bound)
        if proof.face is not None:
            judged &= ~proof.face.dual.any(axis=(1, 2))

    def recheck_member(k: int) -> list[str]:
        with naming(k, stack.keys):
            found = recheck(stack.member(k), answers[k], certificates.of_member(proof, k), request.options(k))
        valid[k], optimal[k], distance[k], bound[k] = found.valid, found.optimal, found.distance, found.lower_bound
        return [f"{member_name(k, stack.keys)}: {reason}" for reason in found.reasons]

    for k in np.flatnonzero(~judged).tolist():
        recheck_member(k)
    failed = np.flatnonzero(~optimal)
    shown = failed[np.argsort(valid[failed], kind="stable")[:_REASONS_GIVEN]]  # the invalid ones first
    reasons = [reason for k in shown.tolist() for reason in recheck_member(k)]
    if len(failed) > len(shown):
        reasons.append(f"Nor is there proof for {members_named(~optimal & ~np.isin(np.arange(m), shown))}.")
    return StackVerification(valid, optimal, reasons, distance, bound)
