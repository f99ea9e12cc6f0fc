"""The measurements of a diagnosis, put into sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gramsmith._diagnose.dependence import Relation
from gramsmith._diagnose.entries import Asymmetry, Diagonal, Gaps, ImpossibleEntries
from gramsmith._diagnose.meaning import Meaning
from gramsmith._diagnose.spectrum import ILL_CONDITIONED, Definiteness, Precision
from gramsmith._display import percent
from gramsmith._display.text import counted, shortened
from gramsmith._errors import in_words
from gramsmith._inputs.labels import NAMES_SHOWN, label_of
from gramsmith._numerics.linalg import EPS
from gramsmith._types import Array, Labels

# No row stands out if each carries under this share of the negative part, and under this many even shares.
_SMALL_SHARE, _EVEN_SHARES = 0.05, 3
_MOSTLY_UNKNOWN = 0.95  # the sparsity that lists of hits have
_GROUPS_SHOWN = 3
_TERMS_SHOWN = 8
_FAULTS = {"absent": "The diagonal is empty", "zero": "The diagonal is zero", "foreign": "The diagonal does not fit"}
_ENTRIES = {
    "correlation": "correlations",
    "covariance": "covariances",
    "kernel": "similarities",
    "distance": "distances",
}


@dataclass(frozen=True)
class Finding:
    """One thing that `diagnose` noticed.

    Attributes
    ----------
    code : str
        A name that programs can rely on, such as "asymmetric".
    severity : {"error", "warning", "note"}
        An error makes the matrix invalid. A warning may spoil what is done with it.
    message : str
        The finding in words, which may change between releases.
    """

    code: str
    severity: str
    message: str


@dataclass(frozen=True)
class Describer:
    """Words findings, naming objects by label or else by position."""

    labels: Labels

    def name(self, position: int) -> str:
        label = label_of(int(position), self.labels)
        return f"'{shortened(label)}'" if isinstance(label, str) else shortened(label)

    def names(self, positions: Iterable[int], last: str = "and") -> str:
        listed = list(positions)
        names = [self.name(position) for position in listed[:NAMES_SHOWN]]
        if len(listed) > NAMES_SHOWN:
            names.append(f"{len(listed) - NAMES_SHOWN:,} more")
        joined = in_words(names, last)
        return joined if self.labels is not None else f"{'row' if len(listed) == 1 else 'rows'} {joined}"

    def entry(self, i: int, j: int) -> str:
        return f"({self.name(i)}, {self.name(j)})"

    def asymmetry(self, found: Asymmetry) -> Iterator[Finding]:
        if found.worst is not None:
            i, j, upper, lower = found.worst
            cause = (
                f"Only the {found.only_triangle} triangle holds values, and the other is zero. The rest is about "
                "that triangle, mirrored."
                if found.only_triangle
                else "The rest is about the mean of the two sides."
            )
            yield Finding(
                "asymmetric",
                "error",
                f"The two sides differ in {counted(found.n_pairs, 'pair')}, most at {self.entry(i, j)}, which is "
                f"{upper:.12g} while {self.entry(j, i)} is {lower:.12g}. {cause}",
            )
        elif found.largest:
            message = f"The two sides differ by round-off only, at most {found.largest:.2g}."
            yield Finding("nearly_symmetric", "note", message)
        if found.n_one_sided:
            message = f"For {counted(found.n_one_sided, 'pair')} only one side is given, which stands for both."
            yield Finding("one_sided", "note", message)

    def meaning(self, found: Meaning, with_unit_diagonal: Definiteness | None) -> Iterator[Finding]:
        kind, fault = found.kind, found.fault
        if fault is None:
            message = "The diagonal is far from 1, and these seem to be covariances. Correlations are those divided by "
            message += "both standard deviations. If they are correlations already, read them with diagonal=1."
            yield Finding("not_unit_diagonal", "error", message)
            return
        seem = "are probably" if found.rival else "seem to be"
        message = f"{_FAULTS[fault]}, and the other entries {seem} {_ENTRIES[kind]}"
        if kind == "distance":
            message += ". In a kernel each object is most similar to itself, so they must be turned into similarities."
        elif kind == "correlation":
            message += " with standard errors or the like beside them" * (fault == "foreign")
            message += ". Set it to 1, so that no repair bends them to fit it."
        else:
            message += ". Add it, or read them with diagonal= if it is one number. `complete` can estimate one that is "
            message += "empty, but moves the other entries to fit."
        absent = "unknown_diagonal" if fault == "absent" else None
        own = {"distance": "distances", "correlation": absent or "not_unit_diagonal"}.get(kind, "unknown_diagonal")
        yield Finding(own, "error", message)
        if found.rival:
            message = f"They could be {_ENTRIES[found.rival]} too. Say which: "
            yield Finding("ambiguous", "warning", f'{message}kind="{kind}" or kind="{found.rival}".')
        if with_unit_diagonal is not None:
            is_valid = not with_unit_diagonal.n_negative
            verdict = "they are valid as they stand" if is_valid else "they still need a repair"
            least = f"the least eigenvalue is {with_unit_diagonal.eigenvalues[0]:.3g}"
            yield Finding("with_unit_diagonal", "note", f"With 1 on the diagonal {verdict}: {least}.")

    def diagonal(self, found: Diagonal, *, faulty: bool, must_be_unit: bool) -> Iterator[Finding]:
        diagonal, negative, zero, off_unit = found.values, found.negative, found.zero, found.off_unit
        if negative.size and faulty:
            message = (
                f"The diagonal is negative for {self.names(negative)}, down to {diagonal[negative].min():.6g}. "
                "A variance or a self-similarity cannot be."
            )
            yield Finding("negative_diagonal", "error", message)
        if zero.size:
            message = (
                f"The diagonal is zero for {self.names(zero)}, as for a constant variable. Such a row must be zero "
                "throughout and has no correlations; consider leaving it out."
            )
            yield Finding("zero_variance", "warning", message)
        if off_unit.size and must_be_unit:
            worst = off_unit[np.argmax(np.abs(diagonal[off_unit] - 1))]
            message = (
                f"A correlation matrix has 1 on its diagonal, and this one does not for {self.names(off_unit)}: "
                f"{self.entry(worst, worst)} is {diagonal[worst]:.12g}."
            )
            yield Finding("not_unit_diagonal", "error", message)

    def impossible(self, found: ImpossibleEntries) -> Finding:
        i, j, value, limit = found.worst
        return Finding(
            "out_of_range",
            "error",
            f"The diagonal is too small for {counted(found.n_pairs, 'pair')} (a correlation beyond 1): "
            f"{self.entry(i, j)} is {value:.9g}, and can be at most {limit:.9g} in size.",
        )

    def gaps(self, gaps: Gaps) -> Iterator[Finding]:
        if gaps.n_pairs:
            share = gaps.n_pairs / gaps.n_all_pairs
            verb = "is" if gaps.n_pairs == 1 else "are"
            count = f"{gaps.n_pairs:,} of {counted(gaps.n_all_pairs, 'pair')} ({percent(share)}) {verb} unknown."
            yield Finding("unknown_entries", "error", f"{count} {self._pattern(gaps)}".strip())
            if gaps.pattern == "scattered" and share > _MOSTLY_UNKNOWN:
                message = (
                    "If a search tool left these pairs out because they are weak, tell complete that absent pairs are "
                    "small. Predicting them from the strong ones would make them far too large."
                )
                yield Finding("mostly_unknown", "note", message)
        if gaps.isolated.size:
            message = f"No pair is known for {self.names(gaps.isolated)}, so nothing can be learnt about such a row."
            yield Finding("isolated", "warning", message)
        if gaps.n_groups > 1:
            message = (
                f"The known pairs form {gaps.n_groups:,} separate groups. Entries between two groups can only be "
                "guessed, so measure a few of them if you can."
            )
            yield Finding("disconnected", "warning", message)

    def unknown_diagonal(self, gaps: Gaps) -> Iterator[Finding]:
        if gaps.diagonal.size:
            yield Finding("unknown_diagonal", "error", f"The diagonal is unknown for {self.names(gaps.diagonal)}.")

    def _pattern(self, gaps: Gaps) -> str:
        if gaps.n_pairs in (1, gaps.n_all_pairs):
            return ""
        if gaps.pattern == "band":
            return f"The known ones form a band, up to {counted(gaps.bandwidth, 'place')} from the diagonal."
        if gaps.pattern == "objects":
            return f"The gaps lie mostly in {self.names(gaps.crowded)}."
        if gaps.pattern == "blocks":
            return (
                "The gaps form whole blocks, as when separate studies are joined. An error measured on known "
                "entries will understate the error in such blocks."
            )
        return (
            f"The gaps are scattered: a typical row has {counted(gaps.median_partners, 'known partner')}, and the "
            f"poorest has {gaps.fewest_partners:,}."
        )

    def definiteness(self, found: Definiteness, precision: Precision) -> Iterator[Finding]:
        n, least, largest = len(found.scaled), found.eigenvalues[0], found.eigenvalues[-1]
        negative = (
            f"{found.n_negative:,} of {counted(n, 'eigenvalue')} {'is' if found.n_negative == 1 else 'are'} negative"
        )
        if least >= -n * EPS * largest:  # lost in the round-off of far larger variances
            extent = f"down to {found.scaled[0]:.3g} on the correlation scale"
        else:
            extent = f"down to {least:.3g}"
        if found.verdict == "indefinite":
            message = f"{negative}, {extent}. That is more than rounding explains: the entries contradict each other."
            yield Finding("indefinite", "error", message)
            yield from self._culprits(found)
        elif found.verdict == "rounding":
            cause = self._rounding(found, precision)
            yield Finding(
                "rounding", "error", f"{negative}, {extent}, which {cause} explains. A repair will change little."
            )
        elif found.verdict == "singular":
            precise = "" if precision.epsilon == EPS else " in the low precision that the values have"
            refusal = "Cholesky factorisation passes only by luck" if found.cholesky else "Cholesky factorisation fails"
            message = (
                f"The rank is {found.rank:,} of {n:,}: the other eigenvalues are zero up to round-off{precise}. That "
                f"is a valid kernel, but it has no inverse, and {refusal}."
            )
            yield Finding("singular", "warning", message)
        elif (condition := found.scaled[-1] / found.scaled[0]) > ILL_CONDITIONED:
            message = (
                f"The condition number is {condition:.2g} on the correlation scale, so solving with this matrix "
                f"can lose {np.log10(condition):.0f} of 16 digits."
            )
            yield Finding("ill_conditioned", "warning", message)
        if found.relations:
            yield self._relations(found)

    def _relations(self, found: Definiteness) -> Finding:
        relations, n = found.relations, len(found.scaled)
        if len(relations) > 1 and len(relations[0].others) >= max(n - len(relations), _GROUPS_SHOWN):
            message = (
                f"Any {n - len(relations):,} variables determine the rest, as when there are fewer observations than "
                "variables. An estimate from the data (gramsmith estimate) has an inverse."
            )
            return Finding("low_rank", "note", message)
        more = len(relations) - _GROUPS_SHOWN
        shown = "; ".join(map(self._relation, relations[:_GROUPS_SHOWN]))
        rest = f"; and {more:,} more" if more > 0 else ""
        nearly = "" if found.verdict == "singular" else ", or nearly so"
        message = f"Some variables depend on others{nearly}: {shown}{rest}. Consider leaving out one from each."
        return Finding("dependent", "warning", message)

    def _relation(self, relation: Relation) -> str:
        def term(position: int) -> str:
            return f"row {position}" if self.labels is None else shortened(label_of(position, self.labels))

        if len(relation.others) > _TERMS_SHOWN:
            return f"{term(relation.variable)} is a combination of {self.names(relation.others)}"
        text = ""
        for position, coefficient in zip(relation.others.tolist(), relation.coefficients, strict=True):
            factor = f"{abs(coefficient):.3g} * "
            text += f" {'-' if coefficient < 0 else '+'} {'' if factor == '1 * ' else factor}{term(position)}"
        return f"{term(relation.variable)} = {text.removeprefix(' +').lstrip()}"

    @staticmethod
    def _rounding(found: Definiteness, precision: Precision) -> str:
        if found.printed_rounding and precision.decimals is not None:
            return f"rounding to {counted(precision.decimals, 'decimal')}"
        if found.printed_rounding and precision.digits is not None:
            return f"rounding to {counted(precision.digits, 'digit')}"
        return "round-off in computing or storing it"

    def invalid_block(self, block: Array, found: Definiteness, precision: Precision) -> Iterator[Finding]:
        start = f"All pairs among {self.names(block)} are known, and give the eigenvalue {found.eigenvalues[0]:.3g}"
        if found.verdict == "rounding":
            yield Finding("rounding", "error", f"{start}, which {self._rounding(found, precision)} explains.")
        else:
            message = f"{start}. No filling of the gaps can make it valid: known entries must change too."
            yield Finding("indefinite", "error", message)

    def _culprits(self, found: Definiteness) -> Iterator[Finding]:
        culprits = found.any_one_of or found.all_of
        if not culprits:
            if found.blame.max() < min(_SMALL_SHARE, _EVEN_SHARES / len(found.blame)):
                yield Finding(
                    "widespread", "note", "The fault is spread over the whole matrix: no few rows are to blame."
                )
            return
        if len(found.any_one_of) == 2:
            message = (
                f"Leaving out either of {self.names(culprits)} leaves a valid matrix, so one wrong entry at "
                f"{self.entry(*culprits)} would explain everything. Check it first."
            )
        elif len(found.any_one_of) > 2:
            message = (
                f"Leaving out one of {self.names(culprits, 'or')} leaves a valid matrix. Check the entries among them."
            )
        else:
            message = f"Leaving out {self.names(culprits)} leaves a valid matrix."
        yield Finding("culprits", "note", message)

    def duplicates(self, equal: list[list[int]], multiples: list[list[int]]) -> Iterator[Finding]:
        for code, groups, what in (
            ("duplicates", equal, "Equal rows"),
            ("proportional", multiples, "Rows that are multiples of each other"),
        ):
            if groups:
                shown = "; ".join(self.names(group) for group in groups[:_GROUPS_SHOWN])
                more = len(groups) - _GROUPS_SHOWN
                rest = f"; and {counted(more, 'more group')}" if more > 0 else ""
                message = f"{what} make a matrix singular: {shown}{rest}. Consider keeping one of each."
                yield Finding(code, "warning", message)

    def unlike_variances(self, diagonal: Array) -> Finding:
        return Finding(
            "unlike_variances",
            "note",
            f"The diagonal ranges from {np.nanmin(diagonal):.3g} to {np.nanmax(diagonal):.3g}. A repair should "
            "standardize, or the small rows will bear most of the change.",
        )
