"""The call to make next."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gramsmith._diagnose.examination import Examination


@dataclass(frozen=True)
class Advice:
    """A call, in a form that can be spelled as Python or as a command."""

    function: str
    keywords: Mapping[str, object]
    diagonal: float | None = None  # what must first be put on the diagonal
    argument: str = "A"  # the matrix with that diagonal, where the function needs it

    def __str__(self) -> str:
        arguments = [self.argument, *(f"{name}={value!r}" for name, value in self.keywords.items())]
        return f"gramsmith.{self.function}({', '.join(arguments)})"


def advise(seen: Examination, kind: str | None) -> Advice | None:
    """For a matrix that is not valid, or holds distances. `kind` is what the user says it is."""
    diagonal, gaps, meaning = seen.diagonal, seen.gaps, seen.meaning
    keywords: dict[str, object] = {"symmetrize": seen.rule} if seen.rule else {}
    if meaning is not None:
        if meaning.rival:
            return Advice("diagnose", {"kind": meaning.kind})
        return _with_own_diagonal(seen, meaning.kind, meaning.fault, keywords)
    unit = kind == "correlation" or (kind is None and diagonal.unit_where_known)
    if gaps.diagonal.size:  # a correlation matrix says what belongs there; otherwise it must be estimated
        is_correlation = kind == "correlation" or (unit and not gaps.n_pairs)
        return Advice("nearest_correlation" if is_correlation else "complete", keywords)
    if gaps.n_pairs and kind in (None, "kernel") and not (diagonal.negative.size or diagonal.zero.size):
        return Advice("complete", keywords)
    if unit or diagonal.unit_where_known:
        return Advice("nearest_correlation", keywords)
    if diagonal.unlike and (kind == "covariance" or seen.verdict in ("indefinite", "rounding")):
        keywords |= {"standardize": True, "keep_diagonal": True}
    elif kind == "covariance" and not (diagonal.negative.size or diagonal.zero.size):
        keywords |= {"keep_diagonal": True}
    return Advice("nearest_psd", keywords)


def _with_own_diagonal(seen: Examination, kind: str, fault: str | None, keywords: dict[str, object]) -> Advice | None:
    advice = Advice("complete", {"distances": True, **keywords} if kind == "distance" else keywords)
    if kind == "correlation":
        return replace(advice, function="nearest_correlation" if seen.dense else "complete", diagonal=1.0)
    if kind != "distance":  # nothing but gaps to fill is worth moving known entries for a guessed diagonal
        return advice if fault == "absent" and seen.gaps.n_pairs else None
    if fault != "foreign":
        return advice
    return replace(advice, diagonal=0.0, argument="A - numpy.diag(numpy.diag(A))")


def for_sparse(advice: Advice, absent: str | None) -> Advice:
    argument = "A" if advice.argument == "A" else "A - scipy.sparse.diags_array(A.diagonal())"
    keywords = {**advice.keywords, "absent": absent} if absent == "zero" else advice.keywords
    return replace(advice, keywords=keywords, argument=argument)
