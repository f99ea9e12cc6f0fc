"""The flags that ask `repair` for a structure, and `verify` for its recheck."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gramsmith._cli.flags import Subset, flag, given
from gramsmith._cli.problem import ProblemFlags
from gramsmith._errors import InputError, in_words

if TYPE_CHECKING:
    from gramsmith._repair.structured.statement import Structure

_flag = partial(flag, panel="A structure (choose at most one)")
_CERTIFIED = ("max_condition", "rank", "keep_zeros")
_KEYWORD_OF_FLAG = {"shrink": "shrink", "factors": "n_factors", **{name: name for name in _CERTIFIED}}
_COMPANIONS = {"target": ("shrink",), "loadings": ("rank", "factors")}
STRUCTURES_OF_VERIFY = Subset(only=_CERTIFIED)


@dataclass(frozen=True)
class StructureFlags:
    shrink: bool = _flag("--shrink", "Move every entry the same share of its way to a target, as little as is valid.")
    target: str | None = _flag("FILE", "With --shrink, a valid matrix to move to. By default the diagonal.")
    max_condition: float | None = _flag("C", "A correlation matrix whose condition number is at most C.", min=1)
    rank: int | None = _flag("R", "A correlation matrix of rank at most R.", min=1)
    factors: int | None = _flag("K", "A correlation matrix of K common factors.", min=1)
    keep_zeros: bool = _flag(
        "--keep-zeros", "Keep every zero and the diagonal, and stay sparse however large it is. --tol is then 1e-4."
    )
    loadings: Path | None = _flag("FILE", "With --rank or --factors, also write the loadings, a row for each object.")

    def certified(self) -> dict[str, object]:
        """The flags that `verify` must be given again."""
        return {name: value for name, value in given(self).items() if name in _CERTIFIED}

    def chosen(self, problem: ProblemFlags, wants_certificate: bool = False) -> "Structure | None":
        """The structure, if any. Refuses by name, before a file is read, each flag that does not go with it."""
        asked = given(self)
        for name, owners in _COMPANIONS.items():
            if name in asked and asked.keys().isdisjoint(owners):
                raise InputError(f"{_spelled([name])} goes with {_spelled(owners, 'or')}. Add that, or leave it out.")
        if not (names := [name for name in asked if name in _KEYWORD_OF_FLAG]):
            return None
        if len(names) > 1:
            raise InputError(f"{_spelled(names)} ask for different matrices. Choose one.")
        from gramsmith._repair.structured.statement import TAKES, Structure

        (name,), keyword = names, _KEYWORD_OF_FLAG[names[0]]
        if others := [other for other in given(problem) if other not in ("correlation", *TAKES[keyword])]:
            raise InputError(f"{_spelled(names)} cannot be combined with {_spelled(others, 'or')}. Leave one out.")
        if wants_certificate and name not in _CERTIFIED:
            raise InputError(f"{_spelled(names)} has no certificate to check. Leave out --certificate.")
        return Structure(keyword, asked[name])


def _spelled(names: "list[str] | tuple[str, ...]", last: str = "and") -> str:
    return in_words(["--" + name.replace("_", "-") for name in names], last)
