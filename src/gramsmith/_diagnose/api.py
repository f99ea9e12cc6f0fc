"""What is wrong with a matrix, and what to do about it."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._diagnose import entries, spectrum
from gramsmith._diagnose.examination import Examination, examine
from gramsmith._diagnose.findings import Finding, Narrator
from gramsmith._display import Displayed, Summary, Table, plot_matrix, shown_positions
from gramsmith._errors import InputError
from gramsmith._inputs import (
    Labels,
    as_real,
    as_square,
    check_choice,
    entry_name,
    is_frame,
    label_of,
    require_finite,
    round_off_of,
)
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, Array

# A sparse matrix with gaps and more rows than this is examined entry by entry, and never made dense.
_LARGEST_DENSIFIED = 5000
_WORK_MATRICES = 12
_MAX_AT_FAULT = 5
_TIE_DECIMALS = 12  # shares that agree to here are listed in the matrix's order
_SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Advice:
    """The call to make next, in a form that can be spelled as Python or as a command."""

    function: str
    keywords: Mapping[str, object]

    def __str__(self) -> str:
        return f"gramsmith.{self.function}({', '.join(['A', *(f'{k}={v!r}' for k, v in self.keywords.items())])})"


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Displayed):
    """What `diagnose` found. It is true if the matrix is valid.

    Attributes
    ----------
    valid : bool
        Whether the matrix is complete, symmetric and positive semidefinite, the last two up to round-off.
    definiteness : {"definite", "singular", "rounding", "indefinite", "unknown"}
        "rounding" is indefinite by no more than the digits given explain. With gaps it is "unknown", unless the
        known entries already rule out a valid matrix.
    findings : tuple of Finding
        Each has a `code`, a `severity` and a `message`. Errors come first.
    next_step : str or None
        The call that would make the matrix valid.
    min_eigenvalue, max_eigenvalue : float or None
        None with gaps, as are `n_negative`, `rank` and `condition`.
    n_negative, rank : int or None
        The eigenvalues below zero, and those other than zero, by more than round-off.
    condition : float or None
        The largest eigenvalue over the least: infinite if singular, None if some are negative.
    asymmetry : float
        The largest difference between the two sides of a pair.
    n_unknown : int
        Unknown entries on and above the diagonal that have no mirror to take.
    at_fault : dict
        The objects that carry most of the negative eigenvalues, by label or position, each with its share.
    duplicates : list of lists
        Groups of objects with equal rows.
    zero_variances : list
        Objects with zero on the diagonal.
    """

    valid: bool
    definiteness: str
    findings: tuple[Finding, ...]
    min_eigenvalue: float | None
    max_eigenvalue: float | None
    n_negative: int | None
    rank: int | None
    condition: float | None
    asymmetry: float
    n_unknown: int
    at_fault: dict[Hashable, float]
    duplicates: list[list[Hashable]]
    zero_variances: list[Hashable]
    _advice: Advice | None
    _n: int
    _labels: Labels
    _shown: Array  # the input, or a sample of its objects where it was never made dense
    _eigenvalues: Array | None
    _unit_diagonal: bool

    @property
    def next_step(self) -> str | None:
        return None if self._advice is None else str(self._advice)

    def __bool__(self) -> bool:
        return self.valid

    def plot(self) -> Any:
        """A Matplotlib figure of the matrix and its eigenvalues. Needs the extra "plot"."""
        return plot_matrix(self._shown, self._shown_labels(), title="Matrix", n_total=self._n)

    def _shown_labels(self) -> Labels:
        if len(self._shown) == self._n:
            return self._labels
        return shown_positions(self._n) if self._labels is None else self._labels[shown_positions(self._n)]

    def _headline(self) -> str:
        kind = "correlation matrix" if self._unit_diagonal else "kernel"
        if self.valid:
            return f"A valid {kind}, {'positive definite' if self.definiteness == 'definite' else 'but singular'}"
        codes = {finding.code for finding in self.findings}
        causes = {
            "distances": "it seems to hold distances",
            "asymmetric": "asymmetric",
            "unknown_entries": "incomplete",
            "unknown_diagonal": "incomplete",
            "not_unit_diagonal": "the diagonal is not 1",
        }
        named = list(dict.fromkeys(words for code, words in causes.items() if code in codes))
        if "distances" not in codes and self.definiteness in ("indefinite", "rounding"):
            named.append("indefinite" if self.definiteness == "indefinite" else "slightly indefinite, from rounding")
        return f"Not a valid {kind}: {', '.join(named)}"

    def _facts(self) -> list[tuple[str, object]]:
        numbering = ", rows counted from 0" if self._labels is None and self.findings else ""
        facts: list[tuple[str, object]] = [("size", f"{self._n:,} by {self._n:,}{numbering}")]
        if self.min_eigenvalue is not None:
            facts.append(("eigenvalues", f"{self.min_eigenvalue:.4g} to {self.max_eigenvalue:.4g}"))
        if self.definiteness == "definite":
            facts.append(("condition number", f"{self.condition:.3g}"))
        return facts

    def _fault_table(self) -> Table:
        rows = [(label, f"{share:.1%}") for label, share in self.at_fault.items()]
        return Table("Most at fault", ("row", "share of the negative part"), rows, n_labels=1)

    def _summary(self) -> Summary:
        notes = [finding.message for finding in self.findings]
        closing = "" if self._advice is None else f"Next: {self._advice}"
        return Summary(self._headline(), self._facts(), [self._fault_table()], notes, closing)


def diagnose(A: Any, *, unit_diagonal: bool = False) -> Diagnosis:
    """Say whether a matrix is a valid kernel, what is wrong with it if not, and what to run next.

    Asymmetry, gaps and negative eigenvalues are findings here, not errors. Validity is judged on the correlation
    scale, so it does not depend on the units of any variable. The cost is one or two eigenvalue decompositions.

    Parameters
    ----------
    A : (n, n) array, masked array, DataFrame or sparse matrix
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
    check_choice(unit_diagonal, "unit_diagonal", (True, False))
    pairs, dense, shown, labels = _read(A)
    seen = examine(pairs, round_off_of(A), _epsilon_of(A), dense=dense)
    findings = list(_findings(seen, Narrator(labels), unit_diagonal))
    valid = not any(finding.severity == "error" for finding in findings)
    advice = None if valid else _advise(seen, unit_diagonal)
    if advice is not None and "standardize" in advice.keywords:
        findings.append(Narrator(labels).unlike_variances(pairs.diagonal))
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
        _advice=advice,
        _n=pairs.n,
        _labels=labels,
        _shown=shown,
        _eigenvalues=whole.eigenvalues if whole else None,
        _unit_diagonal=unit_diagonal,
    )


def _findings(seen: Examination, narrator: Narrator, unit_diagonal: bool) -> Iterator[Finding]:
    if seen.diagonal.distances:
        yield narrator.distances()
    yield from narrator.asymmetry(seen.asymmetry)
    yield from narrator.gaps(seen.gaps)
    if seen.diagonal.distances:  # judged as a kernel, everything about them would be wrong
        return
    # What the eigenvalues put down to round-off is not reported as a fault of single entries.
    faulty = seen.verdict == "indefinite"
    yield from narrator.diagonal(seen.diagonal, faulty=faulty, must_be_unit=unit_diagonal)
    if seen.impossible and faulty:
        yield narrator.impossible(seen.impossible)
    if seen.whole:
        yield from narrator.definiteness(seen.whole, seen.precision)
    if seen.block:
        yield from narrator.invalid_block(*seen.block, seen.precision)
    yield from narrator.duplicates(seen.equal, seen.multiples)


def _read(A: Any) -> tuple[entries.KnownPairs, bool, Array, Labels]:
    """The known pairs, whether the matrix may be made dense, the matrix to draw, and the labels."""
    shape: tuple[int, ...] = getattr(A, "shape", ())
    n = shape[0] if len(shape) == 2 and shape[0] == shape[1] else 0
    stored_labels = getattr(A, "labels", None) if sparse.issparse(A) else None
    if not (sparse.issparse(A) and n > _LARGEST_DENSIFIED and A.nnz < n * (n + 1) // 2):
        require_memory(_WORK_MATRICES * 8.0 * n * n, f"Diagnosing a matrix of {n:,} rows", "Check a part of it.")
        values, labels = as_square(A)
        labels = stored_labels if labels is None else labels
        require_finite(values, "A", labels)
        return entries.KnownPairs.of_dense(values), True, values, labels
    stored = sparse.coo_array(A, copy=True).tocsr().tocoo()
    rows, columns, values = stored.row, stored.col, as_real(stored.data, "A")
    if (infinite := np.flatnonzero(np.isinf(values))).size:
        entry = entry_name(int(rows[infinite[0]]), int(columns[infinite[0]]), stored_labels)
        raise InputError(f"A is infinite at {entry}: {values[infinite[0]]}. Leave an unknown entry out.")
    positions = shown_positions(n)
    place = np.full(n, -1, dtype=np.int32)
    place[positions] = np.arange(len(positions))
    sampled = (place[rows] >= 0) & (place[columns] >= 0)
    shown = np.full((len(positions),) * 2, np.nan)
    shown[place[rows[sampled]], place[columns[sampled]]] = values[sampled]
    return entries.KnownPairs.of_stored(n, rows, columns, values), False, shown, stored_labels


def _epsilon_of(A: Any) -> float:
    dtypes = set(A.dtypes) if is_frame(A) else {getattr(A, "dtype", None)}
    sizes = [getattr(dtype, "itemsize", 8) for dtype in dtypes if getattr(dtype, "kind", "") == "f"]
    return max([EPS, *(float(np.finfo(f"f{size}").eps) for size in sizes if size < 8)])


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
