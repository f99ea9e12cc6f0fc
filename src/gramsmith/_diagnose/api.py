"""What is wrong with a matrix, and what to do about it."""

from collections.abc import Hashable, Iterator

import numpy as np

from gramsmith._diagnose import entries, spectrum
from gramsmith._diagnose.examination import Examination, examine
from gramsmith._diagnose.findings import Describer, Finding
from gramsmith._diagnose.result import Advice, Diagnosed, Diagnosis
from gramsmith._display import shown_positions
from gramsmith._inputs import as_real, as_square, check_flag, label_of, require_finite, round_off_of
from gramsmith._inputs.tables import float_bytes_of
from gramsmith._memory import require_memory
from gramsmith._types import Array, Labels, MatrixLike

# A sparse matrix with gaps and more rows than this is examined entry by entry, and never made dense.
_LARGEST_DENSIFIED = 5000
_WORK_MATRICES = 12
_MAX_AT_FAULT = 5
_TIE_DECIMALS = 12  # shares that agree to here are listed in the matrix's order
_SEVERITIES = ("error", "warning", "note")


def diagnose(A: MatrixLike, *, unit_diagonal: bool = False) -> Diagnosis:
    """Say whether a matrix is a valid kernel, what is wrong with it if not, and what to run next.

    Asymmetry, gaps and negative eigenvalues are findings here, not errors. Validity is judged on the correlation
    scale, so it does not depend on the units of any variable. The cost is one or two eigenvalue decompositions.

    Parameters
    ----------
    A : (n, n) array, masked array, table, sparse matrix or result
        NaN, a masked entry and an entry that a sparse matrix does not store are unknown. A sparse matrix with gaps
        and over 5,000 rows stays sparse, and is not searched for duplicates or invalid blocks.
    unit_diagonal : bool
        Whether it must be a correlation matrix.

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
    check_flag(unit_diagonal, "unit_diagonal")
    pairs, dense, shown, labels = _read(A)
    seen = examine(pairs, round_off_of(A), float(np.finfo(f"f{float_bytes_of(A)}").eps), dense=dense)
    findings = list(_findings(seen, Describer(labels), unit_diagonal))
    valid = not any(finding.severity == "error" for finding in findings)
    advice = None if valid else _advise(seen, unit_diagonal)
    if advice is not None and "standardize" in advice.keywords:
        findings.append(Describer(labels).unlike_variances(pairs.diagonal))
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
        asymmetry=seen.asymmetry.largest,
        n_unknown=seen.gaps.n_pairs + len(seen.gaps.diagonal),
        at_fault=_most_at_fault(seen, labels),
        duplicates=[[label_of(k, labels) for k in group] for group in seen.equal],
        zero_variances=[label_of(int(k), labels) for k in seen.diagonal.zero],
        _details=Diagnosed(pairs.n, labels, shown, whole.eigenvalues if whole else None, unit_diagonal, advice),
    )


def _findings(seen: Examination, describe: Describer, unit_diagonal: bool) -> Iterator[Finding]:
    if seen.diagonal.distances:
        yield describe.distances()
    yield from describe.asymmetry(seen.asymmetry)
    yield from describe.gaps(seen.gaps)
    if seen.diagonal.distances:  # judged as a kernel, everything about them would be wrong
        return
    # What the eigenvalues put down to round-off is not reported as a fault of single entries.
    faulty = seen.verdict == "indefinite"
    yield from describe.diagonal(seen.diagonal, faulty=faulty, must_be_unit=unit_diagonal)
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


def _advise(seen: Examination, unit: bool) -> Advice:
    diagonal, gaps, rule = seen.diagonal, seen.gaps, seen.rule
    keywords: dict[str, object] = {"symmetrize": rule} if rule else {}
    if diagonal.distances:
        return Advice("complete", {"distances": True, **keywords})
    if gaps.diagonal.size:  # a correlation matrix says what belongs there; otherwise it must be estimated
        is_correlation = unit or (diagonal.unit_where_known and not gaps.n_pairs)
        return Advice("nearest_correlation" if is_correlation else "complete", keywords)
    if gaps.n_pairs and not (unit or diagonal.negative.size or diagonal.zero.size):
        return Advice("complete", keywords)
    if unit or diagonal.unit_where_known:
        return Advice("nearest_correlation", keywords)
    if diagonal.unlike and seen.verdict in ("indefinite", "rounding"):
        keywords |= {"standardize": True, "keep_diagonal": True}
    return Advice("nearest_psd", keywords)


def _condition(found: spectrum.Definiteness | None) -> float | None:
    if found is None or found.n_negative:
        return None
    least, largest = float(found.eigenvalues[0]), float(found.eigenvalues[-1])
    return largest / least if found.verdict == "definite" and least > 0 else float("inf")


def _most_at_fault(seen: Examination, labels: Labels) -> dict[Hashable, float]:
    """The few with the largest shares, leaving out those that carry under half of an even share."""
    positions, judged = seen.block or (np.arange(len(seen.diagonal.values)), seen.whole)
    if judged is None or seen.diagonal.distances:
        return {}
    shares = judged.blame
    order = np.argsort(-shares.round(_TIE_DECIMALS), kind="stable")[:_MAX_AT_FAULT]
    return {label_of(int(positions[k]), labels): float(shares[k]) for k in order if shares[k] * len(shares) >= 0.5}
