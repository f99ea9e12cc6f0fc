"""`gramsmith pca`: scores and residuals, or anomaly flags, for a stream of rows."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gramsmith import _io
from gramsmith._cli.common import ExitCode
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import flag, given
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._display import Summary, Table
from gramsmith._errors import InputError, in_words

if TYPE_CHECKING:
    from gramsmith._cli.commands.pca_run import Model, Run

_KERNELS = ("rbf", "laplacian", "linear", "poly", "cosine")
_DICTIONARY = 500  # a command may be fed for ever, so it has a limit by default
_flag = partial(flag, panel="The model")


@dataclass(frozen=True)
class _ModelFlags:
    """Parameters of the two estimators. One that is not given keeps its default, or its value in a resumed model."""

    n_components: int | None = _flag("K", "The number of scores for each row. Default: 5.")
    kernel: str | None = _flag("NAME", f"One of {', '.join(_KERNELS)}. Default: rbf.")
    gamma: float | None = _flag("G", "The kernel's scale. Default: 1 / the number of columns.")
    degree: int | None = _flag("D", "The degree of poly. Default: 3.")
    coef0: float | None = _flag("C", "The constant of poly. Default: 1.")
    eta: float | None = _flag("RATE", "The learning rate. Default: it follows the stream.")
    share: float | None = _flag("S", "The part forgotten at each row. Default: 0.001.")
    center: bool = _flag("--center", "Subtract a running mean.")
    max_dictionary: int | None = _flag("N", f"The most rows to keep, or 0 for all. Default: {_DICTIONARY}.")
    contamination: float | None = _flag("SHARE", "Flag about this share of the rows as anomalies.", panel="Anomalies")
    window: int | None = _flag("N", "The recent rows that count as normal. Default: 1000.", panel="Anomalies")


def pca(
    *,
    source: Annotated[
        str, typer.Argument(metavar="IN", help="A table with a row for each point, or - for standard input.")
    ],
    output: str = flag(
        "--output -o OUT", "A .csv or .tsv file, or - for standard output.", show_default=True, default="-"
    ),
    flags: _ModelFlags,
    ignore: list[str] | None = flag(
        "COLUMN", "A column to leave out, by name or number (the first is 1). May be repeated."
    ),
    skip_bad_rows: bool = flag("--skip-bad-rows", "Give a row with an empty cell no scores, and go on."),
    save: Path | None = flag("FILE.npz", "Store the model as the stream runs, and however it ends."),
    checkpoint: float = flag(
        "SECONDS", "How often --save stores; 0 for only at the end.", default=10.0, show_default=True, min=0
    ),
    resume: Path | None = flag("FILE.npz", "Go on from a stored model, and past the rows that a stopped run had read."),
    from_row: int | None = flag("N", "Begin at this row of IN, whatever a resumed model has read.", min=1),
    reading: ReadingFlags,
) -> None:
    """Kernel PCA on a stream: scores and a residual for each row.

    Each row is scored before it is learnt, so a large residual marks a row unlike the recent ones. Memory and time per
    row stay flat. Ctrl-C ends the stream and keeps the rows so far and the model (exit code 130). With
    --contamination, each row gets an anomaly score and a flag instead, from a model that does not learn the anomalies.

    ```
    gramsmith pca readings.csv -o scores.csv --n-components 3 --gamma 0.1
    tail -f readings.csv | gramsmith pca - --save model.npz
    gramsmith pca readings.csv -o flags.csv --contamination 0.01
    ```
    """
    from gramsmith._cli.commands.pca_run import Run

    scores = Output("scores", output, pipes=True, formats=("csv", "tsv"))
    outputs = Outputs([source, resume], output=scores, save=Output("model", save, updates=resume))
    run = Run(_model(flags, resume), outputs, scores, save, skip_bad_rows)
    run.go(_io.stream_rows(source, reading.options(), ignore=ignore or ()), from_row, checkpoint)
    _summarize(run)


def _model(flags: _ModelFlags, resume: Path | None) -> "Model":
    from gramsmith._cli.commands.pca_run import Model
    from gramsmith._inputs import check_choice
    from gramsmith._load import load
    from gramsmith.estimators._detector import KernelPCADetector
    from gramsmith.estimators._online_pca import ADJUSTABLE, OnlineKernelPCA

    settings = given(flags)
    check_choice(settings.get("kernel", "rbf"), "--kernel", _KERNELS)
    if settings.get("max_dictionary") == 0:
        settings["max_dictionary"] = None
    model: Model = KernelPCADetector() if "contamination" in settings else OnlineKernelPCA(max_dictionary=_DICTIONARY)
    if resume is not None and (not isinstance(model := load(resume), Model) or model.kernel == "precomputed"):
        raise InputError(f"{resume} is not a model that learns from rows of numbers. Name one that --save wrote.")
    detects = isinstance(model, KernelPCADetector)
    if foreign := [f"--{name.replace('_', '-')}" for name in settings if name not in model.get_params()]:
        what = f"The model in {resume} is" if resume else "This run is"
        mode = "one that flags anomalies" if detects else "one that gives components, as without --contamination"
        raise InputError(f"{what} {mode}, and takes no {in_words(foreign, 'or')}. Leave that out.")
    for name, value in settings.items():
        if resume is not None and not detects and name not in ADJUSTABLE and value != getattr(model, name):
            raise InputError(
                f"The model in {resume} has {name}={getattr(model, name)}, and only --eta and --share can change "
                f"during a stream. Leave --{name.replace('_', '-')} out, or start again without --resume."
            )
    model.set_params(**settings)
    return model


def _summarize(run: "Run") -> None:
    from gramsmith._cli.commands.pca_run import WARM_UP
    from gramsmith.estimators._online_pca import OnlineKernelPCA

    assert run.state is not None
    (model, place), tally = run.state, run.tally
    facts: list[tuple[str, object]] = [("columns", model.n_features_in_)]
    record: dict[str, object] = {
        "n_rows": tally.n_rows,
        "n_skipped": tally.n_skipped,
        "n_features": model.n_features_in_,
        "n_components": model.n_components,
        "n_samples_seen": model.n_samples_seen_,
        "first_row": run.n_passed_over + 1,
        "next_row": place.n_rows + 1,
    }
    if isinstance(model, OnlineKernelPCA):
        measure, outcome = "residual", f" on {model.n_components} components"
        mean, n_kept = tally.total / tally.n_rows if tally.n_rows else None, len(model.dictionary_indices_)
        facts += [("mean residual", mean)] if tally.n_rows else []
        facts += [("rows kept in the model", f"{n_kept:,} of {model.n_samples_seen_:,}")]
        record |= {"dictionary_size": n_kept, "mean_residual": mean, "cumulative_loss": model.cumulative_loss_}
    else:
        measure, outcome = "score", f" and flagged {tally.n_flagged:,}"
        facts += [("latest threshold", -model.offset_)]
        record |= {"n_flagged": tally.n_flagged, "threshold": -model.offset_}
    record[f"largest_{measure}s"] = [{"row": name, measure: value} for name, value in tally.largest]
    facts += [("rows passed over", f"the first {run.n_passed_over:,}")] if run.n_passed_over else []
    facts += [("rows skipped", tally.n_skipped)] if tally.n_skipped else []
    for key, holds, path in (("output", "scores", run.in_place and run.scores.path), ("save", "model", run.save)):
        if path:  # written under their own names, and not staged
            record[key] = path
            facts.append((f"{holds} in", path))
    record |= {"output": None} if run.outputs.uses_stdout else {}  # where the other commands say "-"
    verb, code = ("Interrupted: scored", ExitCode.INTERRUPTED) if run.interrupted else ("Scored", ExitCode.DONE)
    title = f"Largest {measure}s after the model's first {WARM_UP} rows"
    table = Table(title, ("row", measure), tally.largest, n_labels=1)
    notes = [run.way_back] if run.interrupted and run.save else []
    run.outputs.finish(Summary(f"{verb} {tally.n_rows:,} rows{outcome}", facts, [table], notes=notes), record, code)
