"""What is wrong with a matrix, and what to do about it."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from gramsmith._diagnose import entries, spectrum
from gramsmith._diagnose.advice import advise, for_sparse
from gramsmith._diagnose.distances import distance_findings
from gramsmith._diagnose.examination import Examination, examine
from gramsmith._diagnose.findings import Describer, Finding
from gramsmith._diagnose.meaning import NOUNS
from gramsmith._diagnose.result import Diagnosed, Diagnosis
from gramsmith._display import shown_positions
from gramsmith._errors import InputError
from gramsmith._inputs import (
    as_real,
    as_square,
    check_choice,
    check_flag,
    label_of,
    require_finite,
    round_off_of,
    with_absent,
)
from gramsmith._inputs.printed import with_longer_digits
from gramsmith._inputs.tables import float_bytes_of
from gramsmith._memory import require_memory
from gramsmith._results import details_of
from gramsmith._types import Array, Labels, MatrixLike

# A sparse matrix with gaps and more rows than this is examined entry by entry, and never made dense.
_LARGEST_DENSIFIED = 5000
_WORK_MATRICES = 12
_MAX_AT_FAULT = 5
_TIE_DECIMALS = 12  # shares that agree to here are listed in the matrix's order
_SEVERITIES = ("error", "warning", "note")


def diagnose(
    A: MatrixLike, *, kind: str | None = None, unit_diagonal: bool = False, absent: str | None = None
) -> Diagnosis:
    """Say whether a matrix is a valid kernel, what is wrong with it if not, and what to run next.

    Asymmetry, gaps and negative eigenvalues are findings here, not errors. Validity is judged on the correlation
    scale, so it does not depend on the units of any variable. The cost is one to three eigenvalue decompositions.

    Parameters
    ----------
    A : (n, n) array, masked array, table, sparse matrix or result
        NaN and a masked entry are unknown. A sparse matrix with gaps
        and over 5,000 rows stays sparse, and is not searched for duplicates or invalid blocks.
    kind : {None, "correlation", "covariance", "kernel", "distance"}
        What the matrix is meant to be. It is needed only where the diagonal is empty, zero or holds something else,
        and the other entries could be of two kinds. Distances are judged as distances.
    unit_diagonal : bool
        The same as ``kind="correlation"``.
    absent : {None, "unknown", "zero"}
        What the entries are that a sparse matrix does not store. None takes them as unknown, with a warning.

    Raises
    ------
    InputError
        If `A` is not a square matrix of real numbers, holds infinity, or is too large for memory.

    Examples
    --------
    >>> found = diagnose([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    >>> found.valid, found.definiteness, round(found.min_eigenvalue, 6)
    (False, 'indefinite', -0.8)
    >>> found.next_step
    'gramsmith.nearest_correlation(A)'
    """
    found = diagnosis(with_absent(A, absent), kind_of(kind, unit_diagonal))
    details = details_of(found)
    if details.advice is None or not sparse.issparse(A):
        return found
    return replace(found, _details=details._replace(advice=for_sparse(details.advice, absent)))


def kind_of(kind: str | None, unit_diagonal: bool) -> str | None:
    """What the user says that the matrix is, in either of the two ways."""
    check_choice(kind, "kind", (None, *NOUNS))
    if check_flag(unit_diagonal, "unit_diagonal") and kind not in (None, "correlation"):
        raise InputError(f'It cannot be both a correlation matrix and of kind="{kind}". Leave out one of the two.')
    return "correlation" if unit_diagonal else kind


def diagnosis(A: MatrixLike, kind: str | None, defined: str | None = None) -> Diagnosis:
    """`diagnose`, for a matrix whose file format may have `defined` its kind."""
    pairs, dense, shown, labels = _read(A)
    if (as_printed := with_longer_digits(shown) if dense else None) is not None:
        pairs = entries.KnownPairs.of_dense(as_printed)
    epsilon = float(np.finfo(f"f{float_bytes_of(A)}").eps)
    seen = examine(pairs, round_off_of(A), epsilon, kind, defined, dense=dense)
    findings = list(_findings(seen, Describer(labels), kind))
    valid = not any(finding.severity == "error" for finding in findings)
    is_beyond_help = any(finding.code == "negative_distance" for finding in findings)
    advice = None if (valid and kind != "distance") or is_beyond_help else advise(seen, kind)
    if advice is not None and "standardize" in advice.keywords:
        findings.append(Describer(labels).unlike_variances(pairs.diagonal))
    if as_printed is not None:
        findings.append(
            Finding("nearly_symmetric", "note", "The two sides differ only in the digits that were printed.")
        )
        if advice is not None and advice.function != "diagnose":
            advice = replace(advice, keywords={"symmetrize": "mean", **advice.keywords})
    whole = seen.whole
    return Diagnosis(
        valid=valid,
        definiteness=seen.verdict,
        findings=tuple(sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))),
        min_eigenvalue=float(whole.eigenvalues[0]) if whole else None,
        max_eigenvalue=float(whole.eigenvalues[-1]) if whole else None,
        n_negative=whole.n_negative if whole else None,
        rank=whole.rank if whole else None,
        condition=_condition(whole),
        asymmetry=seen.asymmetry.largest if as_printed is None else float(np.nanmax(np.abs(shown - shown.T))),
        n_unknown=seen.gaps.n_pairs + len(seen.gaps.diagonal),
        at_fault=_most_at_fault(seen, labels),
        duplicates=[[label_of(k, labels) for k in group] for group in seen.equal],
        zero_variances=[label_of(int(k), labels) for k in seen.diagonal.zero],
        _details=Diagnosed(pairs.n, labels, shown, whole.eigenvalues if whole else None, kind, seen.meaning, advice),
    )


def _findings(seen: Examination, describe: Describer, kind: str | None) -> Iterator[Finding]:
    reinterpreted = seen.meaning if kind != "distance" else None
    if reinterpreted:
        yield from describe.meaning(reinterpreted, seen.with_unit_diagonal)
    yield from describe.asymmetry(seen.asymmetry)
    yield from describe.gaps(seen.gaps)
    if not reinterpreted or reinterpreted.kind == "distance":
        yield from describe.unknown_diagonal(seen.gaps)
    if kind == "distance":
        yield from distance_findings(seen, describe)
    if seen.meaning:  # judged as a kernel as they stand, everything about them would be wrong
        return
    # What the eigenvalues put down to round-off is not reported as a fault of single entries.
    faulty = seen.verdict == "indefinite"
    yield from describe.diagonal(seen.diagonal, faulty=faulty, must_be_unit=kind == "correlation")
    if seen.impossible and faulty:
        yield describe.impossible(seen.impossible)
    if seen.whole:
        yield from describe.definiteness(seen.whole, seen.precision)
    if seen.block:
        yield from describe.invalid_block(*seen.block, seen.precision)
    yield from describe.duplicates(seen.equal, seen.multiples)


def _read(A: MatrixLike) -> tuple[entries.KnownPairs, bool, Array, Labels]:
    """The known pairs, whether the matrix may be made dense, the matrix to draw, and the labels."""
    shape: tuple[int, ...] = getattr(A, "shape", ())
    n = shape[0] if len(shape) == 2 and shape[0] == shape[1] else 0
    dense = n <= _LARGEST_DENSIFIED or getattr(A, "nnz", np.inf) >= n * (n + 1) // 2
    require_memory(dense * _WORK_MATRICES * 8.0 * n * n, f"Diagnosing a matrix of {n:,} rows", "Check a part of it.")
    values, labels = as_square(A, keep_sparse=not dense)
    require_finite(values, "A", labels, labels)
    if isinstance(values, np.ndarray):
        return entries.KnownPairs.of_dense(values), True, values, labels
    positions = shown_positions(n)
    return entries.KnownPairs.of_stored(values), False, as_real(values[positions][:, positions], "A"), labels


def _condition(found: spectrum.Definiteness | None) -> float | None:
    if found is None or found.n_negative:
        return None
    least, largest = float(found.eigenvalues[0]), float(found.eigenvalues[-1])
    return largest / least if found.verdict == "definite" and least > 0 else float("inf")


def _most_at_fault(seen: Examination, labels: Labels) -> dict[Hashable, float]:
    """The few with the largest shares, leaving out those that carry under half of an even share."""
    positions, judged = seen.block or (np.arange(len(seen.diagonal.values)), seen.whole)
    if judged is None or seen.meaning:
        return {}
    shares = judged.blame
    order = np.argsort(-shares.round(_TIE_DECIMALS), kind="stable")[:_MAX_AT_FAULT]
    return {label_of(int(positions[k]), labels): float(shares[k]) for k in order if shares[k] * len(shares) >= 0.5}
