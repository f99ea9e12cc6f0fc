"""`gramsmith pairs`: learn from labelled pairs and two similarity files, and predict other pairs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gramsmith._cli.common import ExitCode, JsonOption, finish
from gramsmith._cli.files import ReadOptions, reads_files
from gramsmith._cli.outputs import check_outputs
from gramsmith._cli.problem import Symmetrize
from gramsmith._errors import InputError

app = typer.Typer(no_args_is_help=True, help="Learn from labelled pairs of objects and a similarity for each side.")

_MODEL_PANEL = "The model"


def _option(flags: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(*flags.split(), metavar=metavar, help=text, rich_help_panel=panel)


_KERNEL_HELP = "A square matrix, or a result that `complete` or `approximate` saved."
_NEW_HELP = "a row for each, a column for each object that the model knows."
Labelled = Annotated[
    str,
    typer.Argument(
        metavar="LABELS", help="Lines of row object, column object, value and optional weight; or a matrix with gaps."
    ),
]
RowKernel = Annotated[str, _option("--row-kernel", "FILE", f"Similarities of the row objects. {_KERNEL_HELP}")]
ColKernel = Annotated[str, _option("--col-kernel", "FILE", "The same for the column objects.")]
ModelFile = Annotated[Path, _option("--output --save -o", "MODEL.npz", "Where to write the model.")]
Setting = Annotated[
    str, _option("--setting", "NAME", "What to tune and score for: known (objects), new_row, new_col or both_new.")
]
Classify = Annotated[bool, _option("--classify", None, "The labels are two classes: fit probabilities.")]
Normalize = Annotated[bool, _option("--normalize", None, "Scale each kernel to a unit diagonal, as raw scores need.")]
Folds = Annotated[int, _option("--folds", "N", "Folds of the cross-validated score; 0 for no score.")]
Seed = Annotated[int, _option("--seed", "N", "Draws the folds.")]
PenaltyName = Annotated[str, _option("--penalty", "NAME", "auto, frobenius, trace or elastic.", _MODEL_PANEL)]
Alpha = Annotated[str, _option("--alpha", "X", "The penalty's strength, or auto.", _MODEL_PANEL)]
L1Ratio = Annotated[float, _option("--l1-ratio", "X", "The trace norm's share of elastic.", _MODEL_PANEL)]
Rank = Annotated[int | None, _option("--rank", "N", "A limit on the model's rank.", _MODEL_PANEL)]
Tol = Annotated[float | None, _option("--tol", "X", "The relative duality gap to stop at.", _MODEL_PANEL)]
MaxIter = Annotated[int, _option("--max-iter", "N", "Stop after N iterations.", _MODEL_PANEL)]


@app.command()
@reads_files
def fit(
    source: Labelled,
    row_kernel: RowKernel,
    col_kernel: ColKernel,
    output: ModelFile,
    setting: Setting = "known",
    classify: Classify = False,
    symmetrize: Symmetrize = None,
    normalize: Normalize = False,
    folds: Folds = 5,
    seed: Seed = 0,
    penalty: PenaltyName = "auto",
    alpha: Alpha = "auto",
    l1_ratio: L1Ratio = 0.5,
    rank: Rank = None,
    tol: Tol = None,
    max_iter: MaxIter = 10_000,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit a model, score it by cross-validation, and save it.

    An indefinite kernel is repaired, with a warning. Exit code 4 means that the fit stopped early; the model is
    still written.

    ```
    gramsmith pairs fit affinity.csv --row-kernel drugs.csv --col-kernel targets.csv -o model.npz --setting new_row
    ```
    """
    from gramsmith._cli.commands import pair_tables
    from gramsmith._display import Summary
    from gramsmith._inputs import check_integer
    from gramsmith.estimators._pairwise import PairwiseClassifier, PairwiseRegressor

    _check_destination(output, source, row_kernel, col_kernel)
    if str(output) == "-":
        raise InputError("A model cannot go to standard output. Name a file, such as model.npz.")
    check_integer(seed, "--seed")
    if folds:
        check_integer(folds, "--folds, unless it is 0,", minimum=2)
    strength = _number_or_auto(alpha)
    data = pair_tables.read_training(source, row_kernel, col_kernel, reading)
    splits = pair_tables.draw_folds(data, setting, folds, seed)
    model = (PairwiseClassifier if classify else PairwiseRegressor)(
        row_kernel=data.row_kernel,
        col_kernel=data.col_kernel,
        penalty=penalty,
        alpha=strength,
        setting=setting,
        l1_ratio=l1_ratio,
        rank=rank,
        symmetrize=symmetrize,
        normalize=normalize,
        tol=tol,
        max_iter=max_iter,
        random_state=seed,
        progress=True,
    ).fit(data.pairs, data.y, data.weights)
    scores = pair_tables.cross_validate(model, data, splits)
    model.save(output)

    fitted = model._fitted
    facts: list[tuple[str, object]] = [
        ("pairs", f"{len(data.y):,}, among {fitted.rows.n:,} by {fitted.columns.n:,} objects"),
        ("penalty", f"{fitted.penalty}, alpha {fitted.alpha:.4g}"),
        *([] if model.rank_ is None else [("rank", model.rank_)]),
        ("duality gap", f"{fitted.gap:.2g}, of {fitted.objective:.6g}" if fitted.gap >= 0 else "none: the rank binds"),
        *([("cross-validated", f"{folds} folds, setting {setting}")] if scores else []),
        *((pair_tables.SCORE_NAMES[name], f"{value:.4g}") for name, value in scores.items()),
        ("model in", output),
    ]
    if not classify and len(set(data.y)) == 2:
        data.notes.append("The labels take two values. For probabilities, add --classify.")
    kind = "classifier" if classify else "regressor"
    headline = f"Fitted a pairwise {kind}" if fitted.converged else f"Not converged: the pairwise {kind} is approximate"
    record = {
        "kind": kind,
        "converged": fitted.converged,
        "n_pairs": len(data.y),
        "shape": (fitted.rows.n, fitted.columns.n),
        "setting": setting,
        **{name: getattr(model, f"{name}_") for name in ("penalty", "alpha", "rank", "objective", "dual_gap")},
        "n_iter": fitted.n_iter,
        "cross_validation": {"folds": folds, **scores} if scores else None,
        "output": output,
        "notes": data.notes,
    }
    code = ExitCode.DONE if fitted.converged else ExitCode.NOT_CONVERGED
    finish(Summary(headline, facts, notes=data.notes), record, as_json=as_json, code=code)


@app.command()
@reads_files
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="What `pairs fit` wrote.")],
    source: Annotated[
        str | None, typer.Argument(metavar="[PAIRS]", help="Lines of row object and column object.")
    ] = None,
    output: Annotated[
        Path, _option("--output -o", "OUT", "A .csv, .tsv, .xlsx or .parquet table; - is standard output.")
    ] = Path("-"),
    top: Annotated[
        int | None, _option("--top", "N", "In place of PAIRS: each row object's N best partners without a label.")
    ] = None,
    row_kernel: Annotated[str | None, _option("--row-kernel", "FILE", f"New row objects: {_NEW_HELP}")] = None,
    col_kernel: Annotated[str | None, _option("--col-kernel", "FILE", f"New column objects: {_NEW_HELP}")] = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Predict listed pairs, or find each object's best partners.

    ```
    gramsmith pairs predict model.npz pairs.csv -o predictions.csv
    gramsmith pairs predict model.npz --row-kernel new_drugs.csv --top 10
    ```
    """
    from gramsmith._cli.commands import pair_tables
    from gramsmith._display import Summary, counted
    from gramsmith._io import check_output, write_table

    if (source is None) == (top is None):
        raise InputError("Name a file of pairs, or ask for the best partners with --top N, but not both.")
    check_output(output)
    _check_destination(output, model_file, source, row_kernel, col_kernel)
    model = pair_tables.load_model(model_file)
    notes: list[str] = []
    new = pair_tables.read_new_objects(row_kernel, col_kernel, reading, notes)
    if source is None:
        table = pair_tables.best_partners(model, top, new)
        if len(table) == 0:
            notes.append(
                "Every pair already has a label, and --top ranks only the others. Name a file of pairs instead."
            )
    else:
        table = pair_tables.predictions(model, pair_tables.read_queries(model, source, new, reading, notes), new)
    write_table(output, table)
    to_stdout = str(output) == "-"
    facts = [] if to_stdout else [("predictions in", output)]
    summary = Summary(f"Predicted {counted(len(table), 'pair')}", facts, notes=notes)
    finish(summary, {"n_pairs": len(table), "output": output, "notes": notes}, as_json=as_json, to_stderr=to_stdout)


def _number_or_auto(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"--alpha must be a positive number or auto, not {text!r}.") from None


def _check_destination(output: Path, *inputs: str | Path | None) -> None:
    if str(output) == "-":
        return
    check_outputs(output)
    for source in filter(None, inputs):
        if output.exists() and Path(source).exists() and output.samefile(source):
            raise InputError(f"{output} is an input, and would be lost. Write to another file.")
