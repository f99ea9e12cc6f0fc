"""Every measurement of a diagnosis, taken once and in order."""

from dataclasses import dataclass, field, replace

import numpy as np

from gramsmith._diagnose import entries, spectrum
from gramsmith._diagnose.meaning import Meaning, interpret
from gramsmith._types import Array

_SAMPLED_OBJECTS = 300  # for what is measured on triangles


@dataclass(frozen=True)
class Examination:
    pairs: entries.KnownPairs
    values: Array  # one for each pair
    dense: bool  # whether an n by n array may be built
    sampled: Array  # some of the objects
    sample: Array  # and their symmetric matrix
    asymmetry: entries.Asymmetry
    rule: str | None  # how an asymmetric matrix was made symmetric for the rest
    precision: spectrum.Precision
    gaps: entries.Gaps
    diagonal: entries.Diagonal
    meaning: Meaning | None = None
    impossible: entries.ImpossibleEntries | None = None
    whole: spectrum.Definiteness | None = None  # if there are no gaps
    block: tuple[Array, spectrum.Definiteness] | None = None  # among gaps, a known block that is invalid
    with_unit_diagonal: spectrum.Definiteness | None = None  # of complete correlations that lack it
    equal: list[list[int]] = field(default_factory=list)
    multiples: list[list[int]] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.whole:
            return self.whole.verdict
        if self.block:
            return self.block[1].verdict
        return "indefinite" if self.impossible or self.diagonal.negative.size else "unknown"


def examine(
    pairs: entries.KnownPairs, round_off: float, epsilon: float, kind: str | None, defined: str | None, *, dense: bool
) -> Examination:
    """Measure a matrix whose type has this `epsilon`. The user may say its `kind`, or its format have `defined` it."""
    asymmetry = entries.examine_asymmetry(pairs, round_off)
    rule = (asymmetry.only_triangle or "mean") if asymmetry.n_pairs else None
    values = entries.symmetric_values(pairs, rule)
    # Means have more digits than the values that were given.
    given = entries.symmetric_values(pairs, "upper") if rule in (None, "mean") else values
    precision = spectrum.detect_precision(np.concatenate([pairs.diagonal, given]), epsilon)
    gaps = entries.examine_gaps(pairs)
    diagonal = entries.Diagonal.of(pairs.diagonal, precision.working)
    sampled = np.arange(0, pairs.n, -(-pairs.n // _SAMPLED_OBJECTS))
    sample = pairs.matrix(values, sampled)
    meaning = interpret(pairs, values, diagonal, sample, kind or defined, certain=defined == (kind or defined))
    seen = Examination(pairs, values, dense, sampled, sample, asymmetry, rule, precision, gaps, diagonal, meaning)
    if kind == "distance":
        return seen
    seen = replace(seen, impossible=entries.find_impossible(pairs, values, precision.working))
    if not dense:
        return seen
    S = pairs.matrix(values)
    equal, multiples = spectrum.find_duplicates(S, precision.working)
    seen = replace(seen, equal=equal, multiples=multiples)
    if gaps.n_pairs or gaps.diagonal.size:
        seen = replace(seen, block=spectrum.find_invalid_block(S, gaps.kinds, precision))
    else:
        seen = replace(seen, whole=spectrum.examine_definiteness(S, precision))
    if meaning and meaning.kind == "correlation" and not (meaning.rival or gaps.n_pairs):
        np.fill_diagonal(S, 1.0)
        return replace(seen, with_unit_diagonal=spectrum.examine_definiteness(S, precision))
    return seen
