"""The flags that state a repair problem, which `repair`, `complete`, `verify` and `range` share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gramsmith import _io
from gramsmith._cli.files import INPUT_HELP, ReadingFlags
from gramsmith._cli.flags import Subset, flag, given
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._repair.problem.options import RepairOptions
    from gramsmith._types import MatrixLike

_stating, _steering = partial(flag, panel="The problem"), partial(flag, panel="The solver")

MatrixArgument = Annotated[str, typer.Argument(metavar="IN", help=f"The matrix. {INPUT_HELP}", show_default=False)]
CORRELATION = _stating("--correlation", "It is a correlation matrix: the diagonal must be 1.")
SYMMETRIZE = _stating("RULE", "Where the two sides of a pair differ, take: mean, upper, lower, max.")


@dataclass(frozen=True)
class ProblemFlags:
    """`RepairOptions` as they were typed. Each field has its keyword's name, but for `correlation` and `constraint`."""

    correlation: bool = CORRELATION
    weights: str | None = _stating(
        "FILE",
        "How far to trust each entry: a matrix, or one weight for each row. Weights multiply the changes; 0 means "
        "unknown.",
    )
    fixed: str | None = _stating("FILE", "A matrix with 1 at the entries to keep exactly.")
    lower: str | None = _stating("X", "A lower bound off the diagonal, or a file of bounds (an empty cell is none).")
    upper: str | None = _stating("X", "An upper bound, in the same forms.")
    constraint: list[str] | None = _stating(
        "FILE=B", "The entries, times those of FILE, must sum to B. May be repeated."
    )
    keep_diagonal: bool = _stating("--keep-diagonal", "Keep the diagonal exactly.")
    standardize: bool = _stating("--standardize", "Measure changes on the correlation scale, as unlike variances need.")
    min_eigenvalue: float | None = _stating(
        "X", "A floor for the eigenvalues. By default just enough for Cholesky; 0 allows singular."
    )
    decimals: int | None = _stating("D", "Round to D decimal places, and stay valid when rounded.")
    symmetrize: str | None = SYMMETRIZE
    solver: str | None = _steering(
        "NAME", "auto (the default), newton, admm or interior_point. It changes the speed, not the answer."
    )
    tol: float | None = _steering("X", "How near the least distance to get, over the matrix's size. Default 1e-6.")
    max_iter: int | None = _steering("N", "Stop after N iterations.")
    max_time: float | None = _steering("SECONDS", "Stop after about this long.")

    def bounds(self) -> dict[str, float]:
        """Those that are a number, and not a file."""
        return {name: number for name in ("lower", "upper") if (number := _number(getattr(self, name))) is not None}

    def matrices(self) -> dict[str, str]:
        """The file of each keyword that is read from one."""
        named = {"weights": self.weights, "fixed": self.fixed, "lower": self.lower, "upper": self.upper}
        return {name: path for name, path in named.items() if path is not None and name not in self.bounds()}

    def constraints(self) -> list[tuple[str, float]]:
        parsed = []
        for text in self.constraint or ():
            path, _, value = text.rpartition("=")
            number = _number(value)
            if not path or number is None or not math.isfinite(number):
                raise InputError(f"--constraint takes a file and a number, as in sums.csv=1.5, not {text!r}.")
            parsed.append((path, number))
        return parsed

    def files(self) -> list[str]:
        return [*self.matrices().values(), *(path for path, _ in self.constraints())]


OF_COMPLETE = Subset(without=("correlation",))
OF_VERIFY = Subset(without=("solver", "max_iter", "max_time"))
OF_RANGE = Subset(
    only=(
        "correlation", "fixed", "lower", "upper", "constraint", "min_eigenvalue", "symmetrize", "tol", "max_iter",
        "max_time",
    ),
    reworded={
        "fixed": _stating("FILE", "A matrix with 1 at the entries to hold. By default all known ones are held."),
        "min_eigenvalue": _stating("X", "A floor for the eigenvalues. Default 0."),
        "tol": _steering("X", "The accuracy of each end, on the correlation scale. Default 1e-6."),
    },
)  # fmt: skip


def _number(text: str | None) -> float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return None


def read_problem(
    source: str, flags: ProblemFlags, reading: ReadingFlags, *, weighted: bool = True, stacks: bool = False
) -> tuple["_io.MatrixFile", "RepairOptions"]:
    """The matrix, with the notes of every file read, and the options. If `weighted`, a list's own weights count."""
    from gramsmith._repair.problem.options import RepairOptions

    if [source, *flags.files()].count("-") > 1:
        raise InputError("Only one file can come from standard input (-). Name the others.")
    main = _io.read_file(source, reading.options(), correlation=flags.correlation, stacks=stacks)

    def companion(path: str, *, vector: bool = False) -> "MatrixLike":
        found = _io.read_companion(path, reading.options(), vector=vector, stacks=main.values.ndim == 3)
        main.notes += found.notes
        return found.matrix

    keywords: dict[str, Any] = given(flags) | flags.bounds()
    if weighted and flags.weights is None and main.weights is not None:
        keywords["weights"] = main.weights
        main.notes.append(f"{source}: its column of weights is used.")
    keywords |= {name: companion(path, vector=name == "weights") for name, path in flags.matrices().items()}
    keywords["unit_diagonal"] = keywords.pop("correlation", False)
    if keywords.pop("constraint", None):
        keywords["constraints"] = [(companion(path), value) for path, value in flags.constraints()]
    return main, RepairOptions(**keywords)
