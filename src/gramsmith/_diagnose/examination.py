"""Every measurement of a diagnosis, taken once and in order."""

from dataclasses import dataclass, field, replace

import numpy as np

from gramsmith._diagnose import entries, spectrum
from gramsmith._types import Array


@dataclass(frozen=True)
class Examination:
    asymmetry: entries.Asymmetry
    rule: str | None  # how an asymmetric matrix was made symmetric for the rest
    precision: spectrum.Precision
    gaps: entries.Gaps
    diagonal: entries.Diagonal
    impossible: entries.ImpossibleEntries | None
    whole: spectrum.Definiteness | None = None  # if there are no gaps
    block: tuple[Array, spectrum.Definiteness] | None = None  # among gaps, a known block that is invalid
    equal: list[list[int]] = field(default_factory=list)
    multiples: list[list[int]] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.whole:
            return self.whole.verdict
        if self.block:
            return self.block[1].verdict
        return "indefinite" if self.impossible or self.diagonal.negative.size else "unknown"


def examine(pairs: entries.KnownPairs, round_off: float, epsilon: float, *, dense: bool) -> Examination:
    """Measure a matrix whose type has this `epsilon`. Only if `dense` may an n by n array be built."""
    asymmetry = entries.examine_asymmetry(pairs, round_off)
    rule = (asymmetry.only_triangle or "mean") if asymmetry.n_pairs else None
    values = entries.symmetric_values(pairs, rule)
    # Means have more digits than the values that were given.
    given = entries.symmetric_values(pairs, "upper") if rule in (None, "mean") else values
    precision = spectrum.detect_precision(np.concatenate([pairs.diagonal, given]), epsilon)
    gaps = entries.examine_gaps(pairs)
    diagonal = entries.Diagonal.of(pairs.diagonal, values, precision.working)
    impossible = entries.find_impossible(pairs, values, precision.working)
    seen = Examination(asymmetry, rule, precision, gaps, diagonal, impossible)
    if not dense:
        return seen
    S = np.full((pairs.n, pairs.n), np.nan)
    S[pairs.i, pairs.j] = S[pairs.j, pairs.i] = values
    np.fill_diagonal(S, pairs.diagonal)
    equal, multiples = spectrum.find_duplicates(S, precision.working)
    seen = replace(seen, equal=equal, multiples=multiples)
    if gaps.n_pairs or gaps.diagonal.size:
        return replace(seen, block=spectrum.find_invalid_block(S, gaps.kinds, precision))
    return replace(seen, whole=spectrum.examine_definiteness(S, precision))
