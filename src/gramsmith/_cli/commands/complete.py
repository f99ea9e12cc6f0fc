"""`gramsmith complete`: predict a kernel's missing entries."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gramsmith._cli import delivery, problem
from gramsmith._cli.common import JsonOption, finish, in_flags
from gramsmith._cli.files import OutputFormat, ReadOptions, reads_files
from gramsmith._cli.problem import OUTPUT_PANEL, option
from gramsmith._errors import InputError, warn
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._report import Provenance

_PANEL = "The prediction"
_Output = Annotated[Path | None, option("--output -o", "OUT", delivery.OUTPUT_TEXT, "Options")]
_Method = Annotated[
    str,
    option(
        "--method",
        "NAME",
        "auto (the default) chooses on held-out entries. low_rank fits a factor model, sdp takes the largest "
        "determinant, spectral fills with zero and clips.",
        _PANEL,
    ),
]
_Rank = Annotated[int | None, option("--rank", "R", "The most columns of the factor model. Default: chosen.", _PANEL)]
_Ridge = Annotated[float | None, option("--ridge", "X", "The factor model's penalty. Default: chosen.", _PANEL)]
_Scale = Annotated[str, option("--scale", "NAME", "Model the entries (linear), their log, or auto.", _PANEL)]
_Absent = Annotated[
    str,
    option(
        "--absent", "WHAT", "unknown (the default), or small if a search tool such as BLAST omitted weak pairs.", _PANEL
    ),
]
_Distances = Annotated[bool, option("--distances", None, "The input holds distances d, not similarities.", _PANEL)]
_Decay = Annotated[
    str | None,
    option("--decay", "NAME", "For distances: gaussian, exp(-gamma d^2), the default; or laplacian.", _PANEL),
]
_Gamma = Annotated[float | None, option("--gamma", "X", "For distances. By default the median becomes 1/e.", _PANEL)]
_Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the held-out entries.", rich_help_panel=_PANEL)]
_Factor = Annotated[
    Path | None,
    option(
        "--factor",
        "FILE",
        "Also, or only, write a table of features whose inner products are the kernel. It stays small however many "
        "objects there are.",
        OUTPUT_PANEL,
    ),
]
_FIGURES = ("method", "rank", "ridge", "scale", "gamma", "heldout_rmse", "heldout_reliable")


@reads_files
def complete(
    context: typer.Context,
    source: problem.Source,
    output: _Output = None,
    method: _Method = "auto",
    rank: _Rank = None,
    ridge: _Ridge = None,
    scale: _Scale = "auto",
    absent: _Absent = "unknown",
    distances: _Distances = False,
    decay: _Decay = None,
    gamma: _Gamma = None,
    seed: _Seed = 0,
    weights: problem.Weights = None,
    fixed: problem.Fixed = None,
    lower: problem.Lower = None,
    upper: problem.Upper = None,
    constraint: problem.Constraint = None,
    keep_diagonal: problem.KeepDiagonal = False,
    standardize: problem.Standardize = False,
    min_eigenvalue: problem.MinEigenvalue = None,
    decimals: problem.Decimals = None,
    symmetrize: problem.Symmetrize = None,
    solver: problem.Solver = None,
    tol: problem.Tol = None,
    max_iter: problem.MaxIter = None,
    max_time: problem.MaxTime = None,
    report: problem.Report = None,
    factor: _Factor = None,
    certificate: problem.CertificateFile = None,
    save: problem.Save = None,
    output_format: OutputFormat = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Predict the missing entries of a kernel, so that the whole is valid.

    An empty cell, or a pair that a list leaves out, is a gap. Zero is a value. Fixed entries, bounds, constraints and
    a certificate need the method sdp. For tens of thousands of objects, ask for `--factor` in place of `-o`.

    ```
    gramsmith complete gaps.csv -o full.csv --report r.html
    gramsmith complete hits.m8 -o k.csv --absent small --symmetrize max
    ```
    """
    from gramsmith._complete.api import complete as predict
    from gramsmith._inputs import check_choice

    if output is None and factor is None and save is None:
        raise InputError("Say where the result goes: -o FILE for the matrix, --factor FILE or --save FILE.npz.")
    if decay is not None:
        check_choice(decay, "--decay", ("gaussian", "laplacian"))
    keywords: dict[str, Any] = {"method": method, "rank": rank, "ridge": ridge, "scale": scale, "absent": absent}
    keywords |= {"distances": decay or distances, "gamma": gamma, "random_state": seed}
    if certificate is not None and (method != "sdp" or absent != "unknown" or keywords["distances"]):
        raise InputError(
            "--certificate needs --method sdp, without --absent small or --distances. The other results are "
            "predictions, not the nearest matrix to the file. `gramsmith check` confirms that they are valid."
        )
    destinations = delivery.Destinations(output, certificate, save, report, factor)
    destinations.check(context)
    inputs = problem.read_inputs(context, reading)
    n = inputs.matrix.shape[0]
    if output is not None:
        _require_room_for_matrix(n)
    with problem.saving_infeasibility(context, certificate):
        result = predict(inputs.matrix, progress=True, **keywords, **inputs.keywords)

    def make_report(origin: "Provenance") -> str:
        from gramsmith._diagnose.api import diagnose
        from gramsmith._report import completion_report

        return completion_report(
            result, diagnose(inputs.matrix), origin, weighted="weights" in inputs.keywords,
            absent_is_small=absent == "small", symmetrize=symmetrize,
        )  # fmt: skip

    repair = result.repair
    usable = repair is None or repair.feasible
    written = destinations if usable else delivery.NOWHERE
    written.write(context, inputs, result, repair, make_report)

    from gramsmith._display import summary_of

    summary, recheck = summary_of(result), written.recheck(context)
    notes = [*inputs.notes, *map(in_flags, summary.notes), *([] if usable else [delivery.NOT_WRITTEN])]
    summary = replace(
        summary, facts=[*summary.facts, *written.facts()], notes=notes, closing=recheck and f"Recheck: {recheck}"
    )
    record = {"n": n, "n_observed": details_of(result).n_pairs} | {name: getattr(result, name) for name in _FIGURES}
    record |= {"repair": repair and delivery.repair_record(repair), **asdict(written), "notes": notes}
    finish(summary, record, as_json=as_json, code=delivery.exit_code(repair), to_stderr=destinations.uses_stdout)


def _require_room_for_matrix(n: int) -> None:
    from gramsmith._io.limits import MAX_DENSE_ENTRIES
    from gramsmith._memory import require_memory

    remedy = "Write --factor FILE or --save FILE.npz in place of -o."
    if n * n > MAX_DENSE_ENTRIES:
        raise InputError(f"The completed matrix would have {n * n:,} entries, too many for a file. {remedy}")
    require_memory(2 * 8.0 * n * n, f"Writing a {n:,} by {n:,} matrix", remedy)
    if n > delivery.LARGE_TO_WRITE:
        warn(
            f"The matrix will take {8 * n * n / 1e9:.1f} GB, and over twice that as text. --factor FILE is far smaller."
        )
