"""`gramsmith pca`: scores and residuals for a stream of rows."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gramsmith._cli.common import ExitCode, JsonOption, finish
from gramsmith._cli.files import ReadOptions, reads_files
from gramsmith._cli.outputs import check_outputs, staged_outputs
from gramsmith._errors import InputError

if TYPE_CHECKING:
    from gramsmith._io.records import RowBatch
    from gramsmith.estimators._online_pca import OnlineKernelPCA

_KERNELS = ("rbf", "laplacian", "linear", "poly", "cosine")
_DICTIONARY = 500  # a command may be fed for ever, so it has a limit by default
_WARM_UP = 50  # every early row has a large residual, so these are not listed as unusual
_ROWS_LISTED = 5


def _model_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="The model", show_default=False)


@dataclass
class _Tally:
    """What the summary says of the rows so far, in constant memory."""

    n_rows: int = 0
    n_skipped: int = 0
    total_residual: float = 0.0
    largest: list[tuple[float, Any]] = field(default_factory=list)


@reads_files
def pca(
    source: Annotated[
        str, typer.Argument(metavar="IN", help="A table with a row for each point, or - for standard input.")
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .tsv file, or - for standard output.")
    ] = "-",
    n_components: Annotated[int | None, _model_option("K", "The number of scores for each row. Default: 5.")] = None,
    kernel: Annotated[str | None, _model_option("NAME", f"One of {', '.join(_KERNELS)}. Default: rbf.")] = None,
    gamma: Annotated[
        float | None, _model_option("G", "The kernel's scale. Default: 1 / the number of columns.")
    ] = None,
    degree: Annotated[int | None, _model_option("D", "The degree of poly. Default: 3.")] = None,
    coef0: Annotated[float | None, _model_option("C", "The constant of poly. Default: 1.")] = None,
    eta: Annotated[float | None, _model_option("RATE", "The learning rate. Default: it follows the stream.")] = None,
    share: Annotated[float | None, _model_option("S", "The part forgotten at each row. Default: 0.001.")] = None,
    center: Annotated[
        bool, typer.Option("--center", help="Subtract a running mean.", rich_help_panel="The model")
    ] = False,
    max_dictionary: Annotated[
        int | None, _model_option("N", f"The most rows to keep, or 0 for all. Default: {_DICTIONARY}.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="A column to leave out, by name or number (the first is 1). May be repeated."
        ),
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Give a row with an empty cell no scores, and go on.")
    ] = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Store the model at the end.")] = None,
    resume: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Go on from a stored model.")] = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Kernel PCA on a stream: scores and a residual for each row.

    Each row is scored before it is learnt, so a large residual marks a row unlike the recent ones. Memory and time per
    row stay flat. Ctrl-C ends the stream and keeps the rows so far and the model (exit code 130).

    ```
    gramsmith pca readings.csv -o scores.csv --n-components 3 --gamma 0.1
    tail -f readings.csv | gramsmith pca - --save model.npz
    ```
    """
    from gramsmith._io import check_output, stream_rows, table_writer

    settings = {
        "n_components": n_components, "kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0, "eta": eta,
        "share": share, "center": center or None, "max_dictionary": max_dictionary,
    }  # fmt: skip
    model = _model({name: value for name, value in settings.items() if value is not None}, resume)
    to_stdout = output == "-"
    if check_output(output) not in ("csv", "tsv"):
        raise InputError(f"Cannot write {output} row by row. Name a .csv or .tsv file.")
    targets = [path for path in (None if to_stdout else Path(output), save) if path is not None]
    check_outputs(*targets)
    if Path(source).exists() and any(path.exists() and path.samefile(source) for path in targets):
        raise InputError(f"An output would replace the input, {source}. Name another file.")

    tally, code = _Tally(), ExitCode.DONE
    with staged_outputs() as stage, ExitStack() as stack:

        def open_writer(header: list[str]) -> Callable[[Sequence[Any]], None]:
            return stack.enter_context(table_writer(output if to_stdout else stage(Path(output)), header))

        batches = (_without(rows, ignore or []) for rows in stream_rows(source, reading))
        try:
            _run(model, batches, open_writer, tally, skip_bad_rows, quiet=to_stdout)
        except KeyboardInterrupt:
            if tally.n_rows == 0:
                raise
            code = ExitCode.INTERRUPTED
        if tally.n_rows == 0:
            raise InputError("Every row has an empty cell. Leave an empty column out with --ignore.")
        if save is not None:
            model.save(stage(save))
    _report(model, tally, None if to_stdout else output, save, as_json=as_json, code=code)


def _model(settings: dict[str, Any], resume: Path | None) -> "OnlineKernelPCA":
    from gramsmith._inputs import check_choice
    from gramsmith._load import load
    from gramsmith.estimators._online_pca import OnlineKernelPCA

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
        if name not in model._ADJUSTABLE and value != getattr(model, name):
            raise InputError(
                f"The model in {resume} has {name}={getattr(model, name)}, and only --eta and --share can change "
                f"during a stream. Leave --{name.replace('_', '-')} out, or start again without --resume."
            )
    model.set_params(**settings)
    return model


def _without(rows: "RowBatch", ignored: list[str]) -> "RowBatch":
    from dataclasses import replace

    from gramsmith._inputs import list_names

    width, dropped = rows.values.shape[1], set()
    offset = 1 + (rows.labels is not None)  # numbers count the file's columns, that of the labels included
    for name in ignored:
        if name in (rows.columns or []):
            dropped |= {j for j, column in enumerate(rows.columns or []) if column == name}
        elif name.isdecimal() and 0 <= int(name) - offset < width:
            dropped.add(int(name) - offset)
        else:
            known = list_names(rows.columns or range(offset, offset + width))
            raise InputError(f"--ignore {name} names no column of numbers. They are {known}.")
    kept = [j for j in range(width) if j not in dropped]
    if not kept:
        raise InputError("--ignore leaves no column.")
    return replace(rows, values=rows.values[:, kept], columns=rows.columns and [rows.columns[j] for j in kept])


def _run(
    model: "OnlineKernelPCA",
    batches: Iterable["RowBatch"],
    open_writer: Callable[[list[str]], Callable[[Sequence[Any]], None]],
    tally: _Tally,
    skip_bad_rows: bool,
    *,
    quiet: bool,
) -> None:
    from gramsmith._progress import reporter

    write = None
    with reporter(not quiet) as report:
        for rows in batches:
            for part, scores, residuals in _scored(model, rows, skip_bad_rows):
                seen = tally.n_rows + tally.n_skipped
                names = rows.labels[part] if rows.labels else list(range(seen + 1, seen + len(residuals) + 1))
                header = ["row", *(f"pc{j + 1}" for j in range(scores.shape[1])), "residual"]
                write = write or open_writer(header)
                write([names, *scores.T, residuals])
                _count(tally, names, residuals.tolist(), getattr(model, "n_samples_seen_", 0))
            report("Learning", tally.n_rows, None, "rows")


def _scored(model: "OnlineKernelPCA", rows: "RowBatch", skip_bad_rows: bool) -> Iterator[tuple[slice, Any, Any]]:
    """Scores and residuals for runs of rows. The good rows before a bad one are delivered before it is dealt with."""
    import numpy as np
    import pandas as pd

    from gramsmith._kernels.functions import BadPointError

    width = rows.values.shape[1]
    if getattr(model, "n_features_in_", width) != width:
        raise InputError(f"The table has {width} columns of numbers, and the model learnt from {model.n_features_in_}.")
    # Names let a resumed model notice columns that have changed places.
    is_named = rows.columns is not None and len(set(rows.columns)) == width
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
    import numpy as np

    empty = np.flatnonzero(np.isnan(rows.values[i]))
    if len(empty) == 0:
        return f"{cause} --skip-bad-rows goes on without such rows."
    where = f"no number in column {rows.columns[empty[0]]!r}" if rows.columns else "an empty cell"
    return f"has {where}. Fill it in, or pass --skip-bad-rows to go on without such rows."


def _count(tally: _Tally, names: Sequence[Any], residuals: list[float], n_learnt: int) -> None:
    if residuals[0] != residuals[0]:  # NaN: a skipped row
        tally.n_skipped += 1
        return
    tally.n_rows += len(residuals)
    tally.total_residual += sum(residuals)
    warm = list(zip(residuals, names, strict=True))[max(0, _WARM_UP - (n_learnt - len(residuals))) :]
    tally.largest = heapq.nlargest(_ROWS_LISTED, tally.largest + warm, key=lambda pair: pair[0])


def _report(
    model: "OnlineKernelPCA", tally: _Tally, output: str | None, save: Path | None, *, as_json: bool, code: ExitCode
) -> None:
    from gramsmith._display import Summary, Table

    mean, n_kept = tally.total_residual / tally.n_rows, len(model.dictionary_indices_)
    facts: list[tuple[str, object]] = [("columns", model.n_features_in_), ("mean residual", mean)]
    facts += [("rows kept in the model", f"{n_kept:,} of {model.n_samples_seen_:,}")]
    optional = (("rows skipped", tally.n_skipped), ("scores", output), ("model", save and str(save)))
    facts += [(name, value) for name, value in optional if value]
    largest = [(name, residual) for residual, name in tally.largest]
    summary = Summary(
        f"{'Interrupted: scored' if code else 'Scored'} {tally.n_rows:,} rows on {model.n_components} components",
        facts,
        [Table(f"Largest residuals after the model's first {_WARM_UP} rows", ("row", "residual"), largest, n_labels=1)],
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
        "largest_residuals": [{"row": name, "residual": residual} for name, residual in largest],
        "output": output,
        "save": save,
    }
    finish(summary, record, as_json=as_json, code=code, to_stderr=output is None)
