"""The options that state a repair problem, which `repair`, `complete` and `verify` share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from gramsmith._cli.files import INPUT_HELP, ReadOptions
from gramsmith._cli.invocation import file_of, given_flags, reading_flags, spelled
from gramsmith._cli.outputs import check_outputs, staged_outputs
from gramsmith._errors import InfeasibleError, InputError

PROBLEM_PANEL, SOLVER_PANEL, OUTPUT_PANEL = "The problem", "The solver", "Output"
# The parameters that `verify` must be given again.
_STATING = (
    "correlation", "weights", "fixed", "lower", "upper", "constraint", "keep_diagonal", "standardize",
    "min_eigenvalue", "decimals", "symmetrize", "tol",
)  # fmt: skip


def option(flag: str, metavar: str | None, text: str, panel: str = PROBLEM_PANEL) -> Any:
    return typer.Option(*flag.split(), metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Source = Annotated[str, typer.Argument(metavar="IN", help=f"The matrix. {INPUT_HELP}", show_default=False)]
Correlation = Annotated[bool, option("--correlation", None, "It is a correlation matrix: the diagonal must be 1.")]
Weights = Annotated[
    str | None,
    option(
        "--weights",
        "FILE",
        "How far to trust each entry: a matrix, or one weight for each row. Weights multiply the changes; 0 means "
        "unknown.",
    ),
]
Fixed = Annotated[str | None, option("--fixed", "FILE", "A matrix with 1 at the entries to keep exactly.")]
Lower = Annotated[
    str | None, option("--lower", "X", "A lower bound off the diagonal, or a file of bounds (an empty cell is none).")
]
Upper = Annotated[str | None, option("--upper", "X", "An upper bound, in the same forms.")]
Constraint = Annotated[
    list[str] | None,
    option("--constraint", "FILE=B", "The entries, times those of FILE, must sum to B. May be repeated."),
]
KeepDiagonal = Annotated[bool, option("--keep-diagonal", None, "Keep the diagonal exactly.")]
Standardize = Annotated[
    bool, option("--standardize", None, "Measure changes on the correlation scale, as unlike variances need.")
]
MinEigenvalue = Annotated[
    float | None,
    option(
        "--min-eigenvalue", "X", "A floor for the eigenvalues. By default just enough for Cholesky; 0 allows singular."
    ),
]
Decimals = Annotated[int | None, option("--decimals", "D", "Round to D decimal places, and stay valid when rounded.")]
Symmetrize = Annotated[
    str | None, option("--symmetrize", "RULE", "Where the two sides of a pair differ, take: mean, upper, lower, max.")
]
Solver = Annotated[
    str | None,
    option(
        "--solver",
        "NAME",
        "auto (the default), newton, admm or interior_point. It changes the speed, not the answer.",
        SOLVER_PANEL,
    ),
]
Tol = Annotated[
    float | None,
    option("--tol", "X", "How near the least distance to get, over the matrix's size. Default 1e-6.", SOLVER_PANEL),
]
MaxIter = Annotated[int | None, option("--max-iter", "N", "Stop after N iterations.", SOLVER_PANEL)]
MaxTime = Annotated[float | None, option("--max-time", "SECONDS", "Stop after about this long.", SOLVER_PANEL)]
Report = Annotated[
    Path | None, option("--report", "FILE.html", "Also write a page that explains it all, with pictures.", OUTPUT_PANEL)
]
CertificateFile = Annotated[
    Path | None,
    option(
        "--certificate",
        "FILE.npz",
        "Also write the proof, for `gramsmith verify`. If no matrix meets the constraints, the proof of that.",
        OUTPUT_PANEL,
    ),
]
Save = Annotated[
    Path | None, option("--save", "FILE.npz", "Also write the whole result, for `gramsmith.load`.", OUTPUT_PANEL)
]


@dataclass
class Inputs:
    """A problem as read from its files."""

    matrix: Any
    keywords: dict[str, Any] = field(default_factory=dict)  # only those that were given
    notes: list[str] = field(default_factory=list)
    classes: list[str] | None = None  # of a LIBSVM file, which its output needs in order to train
    are_search_hits: bool = False


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _constraints(context: typer.Context) -> list[tuple[str, float]]:
    parsed = []
    for text in context.params.get("constraint") or ():
        path, _, value = text.rpartition("=")
        number = _number(value)
        if not path or number is None or not math.isfinite(number):
            raise InputError(f"--constraint takes a file and a number, as in sums.csv=1.5, not {text!r}.")
        parsed.append((path, number))
    return parsed


def input_files(context: typer.Context) -> list[str]:
    """Every argument that names a file of the problem."""
    given = context.params
    bounds = [given[name] for name in ("lower", "upper") if given.get(name) and _number(given[name]) is None]
    others = [given.get("weights"), given.get("fixed"), *bounds, *(path for path, _ in _constraints(context))]
    return [given["source"], *filter(None, others)]


def read_inputs(context: typer.Context, reading: ReadOptions) -> Inputs:
    """Read the files that the command's problem options name, and turn the options into the library's keywords."""
    from gramsmith._io import read_companion, read_file

    given = context.params
    if input_files(context).count("-") > 1:
        raise InputError("Only one file can come from standard input (-). Name the others.")
    main = read_file(given["source"], reading, correlation=bool(given.get("correlation")))
    inputs = Inputs(main.matrix, notes=list(main.notes), classes=main.classes, are_search_hits=main.search_hits)

    def companion(path: str, *, vector: bool = False) -> Any:
        found = read_companion(path, reading, vector=vector)
        inputs.notes += found.notes
        return found.matrix

    keywords = inputs.keywords
    if main.weights is not None and "weights" in given and given["weights"] is None:
        keywords["weights"] = main.weights
        inputs.notes.append(f"{given['source']}: its column of weights is used.")
    for name in ("weights", "fixed", "lower", "upper"):
        if (text := given.get(name)) is not None:
            number = _number(text) if name in ("lower", "upper") else None
            keywords[name] = companion(text, vector=name == "weights") if number is None else number
    keywords["constraints"] = [(companion(path), value) for path, value in _constraints(context)] or None
    plain = ("keep_diagonal", "standardize", "min_eigenvalue", "decimals", "symmetrize", "solver", "tol")
    keywords |= {name: given.get(name) for name in (*plain, "max_iter", "max_time")}
    inputs.keywords = {name: value for name, value in keywords.items() if value is not None and value is not False}
    return inputs


def check_destinations(context: typer.Context, matrix: Path | None, others: Sequence[Path | None]) -> None:
    """Before any work, refuse outputs that could not be written or that would replace an input."""
    from gramsmith._io import check_output

    if "-" in map(str, others):
        raise InputError("Only the matrix can go to standard output (-). Name a file for the rest.")
    files = [path for path in (matrix, *others) if path is not None and str(path) != "-"]
    for source in filter(None, map(file_of, input_files(context))):
        for path in files:
            if path.exists() and path.samefile(source):
                raise InputError(f"{path} is an input, and would be lost. Write to another file.")
    check_outputs(*files)
    if matrix is not None:
        check_output(str(matrix), context.params.get("output_format"))


def verify_command(context: typer.Context, result: Path | None, certificate: Path) -> str:
    """The command that rechecks what the running one wrote."""
    files = [context.params["source"], *([] if result is None else [result])]
    stating = given_flags(context, _STATING) + reading_flags(context)
    return spelled("verify", *files, "--certificate", certificate, *stating)


@contextmanager
def saving_infeasibility(context: typer.Context, certificate: Path | None) -> Iterator[None]:
    """If the block finds the problem infeasible, write the proof where it was asked for, and say how to check it."""
    try:
        yield
    except InfeasibleError as error:
        if error.certificate is not None and certificate is None:
            error.add_note("Add --certificate FILE.npz to keep the proof.")
        elif error.certificate is not None and certificate is not None:
            with staged_outputs() as stage:
                error.certificate.save(stage(certificate))
            error.add_note(f"Recheck the proof with: {verify_command(context, None, certificate)}")
        raise
