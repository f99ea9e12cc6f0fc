"""`gramsmith pca`: scores and residuals for a stream of rows."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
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
from gramsmith._errors import InputError
from gramsmith._progress import reporter

if TYPE_CHECKING:
    from gramsmith._io import RowBatch
    from gramsmith._types import Array
    from gramsmith.estimators._online_pca import OnlineKernelPCA

_KERNELS = ("rbf", "laplacian", "linear", "poly", "cosine")
_DICTIONARY = 500  # a command may be fed for ever, so it has a limit by default
_WARM_UP = 50  # every early row has a large residual, so these are not listed as unusual
_ROWS_LISTED = 5
_flag = partial(flag, panel="The model")


@dataclass(frozen=True)
class _ModelFlags:
    """Parameters of `OnlineKernelPCA`. One that is not given keeps its default, or its value in a resumed model."""

    n_components: int | None = _flag("K", "The number of scores for each row. Default: 5.")
    kernel: str | None = _flag("NAME", f"One of {', '.join(_KERNELS)}. Default: rbf.")
    gamma: float | None = _flag("G", "The kernel's scale. Default: 1 / the number of columns.")
    degree: int | None = _flag("D", "The degree of poly. Default: 3.")
    coef0: float | None = _flag("C", "The constant of poly. Default: 1.")
    eta: float | None = _flag("RATE", "The learning rate. Default: it follows the stream.")
    share: float | None = _flag("S", "The part forgotten at each row. Default: 0.001.")
    center: bool = _flag("--center", "Subtract a running mean.")
    max_dictionary: int | None = _flag("N", f"The most rows to keep, or 0 for all. Default: {_DICTIONARY}.")


@dataclass
class _Tally:
    """What the summary says of the rows so far, in constant memory."""

    n_rows: int = 0
    n_skipped: int = 0
    total_residual: float = 0.0
    largest: list[tuple[object, float]] = field(default_factory=list)  # rows with their residuals
    interrupted: bool = False

    def add(self, names: Sequence[object], residuals: list[float], n_learnt: int) -> None:
        if math.isnan(residuals[0]):
            self.n_skipped += 1
            return
        self.n_rows += len(residuals)
        self.total_residual += sum(residuals)
        warm = list(zip(names, residuals, strict=True))[max(0, _WARM_UP - (n_learnt - len(residuals))) :]
        self.largest = heapq.nlargest(_ROWS_LISTED, self.largest + warm, key=lambda pair: pair[1])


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
    save: Path | None = flag("FILE.npz", "Store the model at the end."),
    resume: Path | None = flag("FILE.npz", "Go on from a stored model."),
    reading: ReadingFlags,
) -> None:
    """Kernel PCA on a stream: scores and a residual for each row.

    Each row is scored before it is learnt, so a large residual marks a row unlike the recent ones. Memory and time per
    row stay flat. Ctrl-C ends the stream and keeps the rows so far and the model (exit code 130).

    ```
    gramsmith pca readings.csv -o scores.csv --n-components 3 --gamma 0.1
    tail -f readings.csv | gramsmith pca - --save model.npz
    ```
    """
    outputs = Outputs(
        [source, resume],
        output=Output("scores", output, pipes=True, formats=("csv", "tsv")),
        save=Output("model", save, updates=resume),
    )
    model = _model(flags, resume)
    batches = _io.stream_rows(source, reading.options(), ignore=ignore or ())
    with outputs.staged() as stage:
        tally = _score_stream(model, batches, stage("output"), skip_bad_rows, progress=not outputs.uses_stdout)
        if save is not None:
            model.save(stage("save"))
    _summarize(model, tally, outputs)


def _model(flags: _ModelFlags, resume: Path | None) -> "OnlineKernelPCA":
    from gramsmith._inputs import check_choice
    from gramsmith._load import load
    from gramsmith.estimators._online_pca import ADJUSTABLE, OnlineKernelPCA

    settings = given(flags)
    check_choice(settings.get("kernel", "rbf"), "--kernel", _KERNELS)
    if settings.get("max_dictionary") == 0:
        settings["max_dictionary"] = None
    if resume is None:
        settings.setdefault("max_dictionary", _DICTIONARY)
        return OnlineKernelPCA(**settings)
    model = load(resume)
    if not isinstance(model, OnlineKernelPCA) or model.kernel == "precomputed":
        raise InputError(f"{resume} is not a model that learns from rows of numbers. Name one that --save wrote.")
    for name, value in settings.items():
        if name not in ADJUSTABLE and value != getattr(model, name):
            raise InputError(
                f"The model in {resume} has {name}={getattr(model, name)}, and only --eta and --share can change "
                f"during a stream. Leave --{name.replace('_', '-')} out, or start again without --resume."
            )
    model.set_params(**settings)
    return model


def _score_stream(
    model: "OnlineKernelPCA", batches: Iterable["RowBatch"], path: Path, skip_bad_rows: bool, *, progress: bool
) -> _Tally:
    tally, write = _Tally(), None
    with ExitStack() as stack, reporter(progress) as report:
        try:
            for rows in batches:
                for part, scores, residuals in _scored(model, rows, skip_bad_rows):
                    seen = tally.n_rows + tally.n_skipped
                    names = rows.labels[part] if rows.labels else list(range(seen + 1, seen + len(residuals) + 1))
                    header = ["row", *(f"pc{j + 1}" for j in range(scores.shape[1])), "residual"]
                    write = write or stack.enter_context(_io.table_writer(path, header))
                    write([names, *scores.T, residuals])
                    tally.add(names, residuals.tolist(), getattr(model, "n_samples_seen_", 0))
                report("Learning", tally.n_rows, None, "rows")
        except KeyboardInterrupt:
            if tally.n_rows == 0:
                raise
            tally.interrupted = True
    if tally.n_rows == 0:
        raise InputError("Every row has an empty cell. Leave an empty column out with --ignore.")
    return tally


def _scored(
    model: "OnlineKernelPCA", rows: "RowBatch", skip_bad_rows: bool
) -> Iterator[tuple[slice, "Array", "Array"]]:
    """Scores and residuals for runs of rows. The good rows before a bad one are delivered before it is dealt with."""
    import numpy as np
    import pandas as pd

    from gramsmith._kernels.functions import BadPointError

    width = rows.values.shape[1]
    if getattr(model, "n_features_in_", width) != width:
        raise InputError(f"The table has {width} columns of numbers, and the model learnt from {model.n_features_in_}.")
    # Names let a resumed model notice columns that have changed places.
    is_named = rows.columns is not None and len(set(rows.columns)) == width
    if is_named and (names := list(getattr(model, "feature_names_in_", []))) and names != rows.columns:
        raise InputError(f"The model learnt from the columns {', '.join(names)}. Give the same ones, in that order.")
    start, stop = 0, len(rows.values)
    while start < len(rows.values):
        part = slice(start, stop)
        try:
            table = pd.DataFrame(rows.values[part], columns=rows.columns) if is_named else rows.values[part]
            yield part, *model.score_and_learn(table)
            start, stop = stop, len(rows.values)
        except BadPointError as error:
            if error.row > 0:
                stop = start + error.row
                continue
            if not skip_bad_rows:
                raise InputError(f"Line {rows.lines[start]} {_cause(rows, start, error.cause)}") from error
            yield slice(start, start + 1), np.full((1, model.n_components), np.nan), np.full(1, np.nan)
            start, stop = start + 1, len(rows.values)


def _cause(rows: "RowBatch", i: int, cause: str) -> str:
    empty = [j for j, value in enumerate(rows.values[i]) if math.isnan(value)]
    if not empty:
        return f"{cause} --skip-bad-rows goes on without such rows."
    where = f"no number in column {rows.columns[empty[0]]!r}" if rows.columns else "an empty cell"
    return f"has {where}. Fill it in, or pass --skip-bad-rows to go on without such rows."


def _summarize(model: "OnlineKernelPCA", tally: _Tally, outputs: Outputs) -> None:
    mean, n_kept = tally.total_residual / tally.n_rows, len(model.dictionary_indices_)
    facts: list[tuple[str, object]] = [("columns", model.n_features_in_), ("mean residual", mean)]
    facts += [("rows kept in the model", f"{n_kept:,} of {model.n_samples_seen_:,}")]
    facts += [("rows skipped", tally.n_skipped)] if tally.n_skipped else []
    verb, code = ("Interrupted: scored", ExitCode.INTERRUPTED) if tally.interrupted else ("Scored", ExitCode.DONE)
    headline = f"{verb} {tally.n_rows:,} rows on {model.n_components} components"
    table = Table(
        f"Largest residuals after the model's first {_WARM_UP} rows", ("row", "residual"), tally.largest, n_labels=1
    )
    record = {
        "n_rows": tally.n_rows,
        "n_skipped": tally.n_skipped,
        "n_features": model.n_features_in_,
        "n_components": model.n_components,
        "n_samples_seen": model.n_samples_seen_,
        "dictionary_size": n_kept,
        "mean_residual": mean,
        "cumulative_loss": model.cumulative_loss_,
        "largest_residuals": [{"row": name, "residual": residual} for name, residual in tally.largest],
    }
    record |= {"output": None} if outputs.uses_stdout else {}  # where the other commands say "-"
    outputs.finish(Summary(headline, facts, [table]), record, code)
