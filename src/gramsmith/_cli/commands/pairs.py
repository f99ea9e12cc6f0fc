"""`gramsmith pairs`: learn from labelled pairs and two similarity files, and predict other pairs."""

import inspect
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gramsmith import _io
from gramsmith._cli.common import ExitCode
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import flag
from gramsmith._cli.outputs import TABLE_FORMATS, Output, Outputs
from gramsmith._cli.problem import SYMMETRIZE
from gramsmith._display import Summary, counted
from gramsmith._errors import InputError
from gramsmith._results import details_of

_LABELS_HELP = "Lines of row object, column object, value and optional weight; or a matrix with gaps."
_KERNEL_HELP = "A square matrix, or a result that `complete` or `approximate` saved."
_NEW_HELP = "a row for each, a column for each object that the model knows."
_flag = partial(flag, show_default=True)
_model_flag = partial(_flag, panel="The model")


@dataclass(frozen=True)
class _ModelFlags:
    """Parameters of the pairwise estimators, by their names."""

    penalty: str = _model_flag(
        "NAME", "auto, frobenius, two_step, trace, elastic, or your own file.py:Class.", default="auto"
    )
    alpha: str = _model_flag("X", "The penalty's strength, or auto.", default="auto")
    col_alpha: float | None = _model_flag("X", "The second ridge of two_step. Default: tuned, or a given --alpha.")
    symmetry: str | None = _model_flag("NAME", "symmetric or antisymmetric, for pairs from one set of objects.")
    biases: bool = _model_flag("--biases", "Add a term for each row object and each column object.")
    bias_alpha: str = _model_flag("X[,X]", "The penalty on those, for both sides or each; or auto.", default="auto")
    l1_ratio: float = _model_flag("X", "The trace norm's share of elastic.", default=0.5)
    rank: int | None = _model_flag("N", "A limit on the model's rank.")
    tol: float | None = _model_flag("X", "The relative duality gap to stop at.")
    max_iter: int = _model_flag("N", "Stop after N iterations.", default=10_000)


def fit(
    source: Annotated[str, typer.Argument(metavar="LABELS", help=_LABELS_HELP)],
    row_kernel: str = _flag("FILE", f"Similarities of the row objects. {_KERNEL_HELP}", default=...),
    col_kernel: str | None = _flag("FILE", "The same for the column objects. With --symmetry, leave it out."),
    output: Path = _flag("--output --save -o MODEL.npz", "Where to write the model.", default=...),
    setting: str = _flag(
        "NAME", "What to tune and score for: known (objects), new_row, new_col or both_new.", default="known"
    ),
    classify: bool = _flag("--classify", "The labels are two classes: fit probabilities."),
    symmetrize: str | None = SYMMETRIZE,
    normalize: bool = _flag("--normalize", "Scale each kernel to a unit diagonal, as raw scores need."),
    folds: int = _flag("N", "Folds of the cross-validated score; 0 for no score.", default=5),
    seed: int = _flag("N", "Draws the folds.", default=0),
    *,
    settings: _ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Fit a model, score it by cross-validation, and save it.

    An indefinite kernel is repaired, with a warning. Exit code 4 means that the fit stopped early; the model is
    still written.

    ```
    gramsmith pairs fit affinity.csv --row-kernel drugs.csv --col-kernel targets.csv -o model.npz --setting new_row
    gramsmith pairs fit binds.csv --row-kernel proteins.csv --symmetry symmetric --classify -o model.npz
    ```
    """
    from gramsmith._cli.commands import pair_tables
    from gramsmith._inputs import check_integer
    from gramsmith.estimators._pairwise import PairwiseClassifier, PairwiseRegressor

    outputs = Outputs([source, row_kernel, col_kernel], output=Output("model", output))
    check_integer(seed, "--seed")
    if folds:
        check_integer(folds, "--folds, unless it is 0,", minimum=2)
    if col_kernel is None and settings.symmetry is None:
        raise InputError("--col-kernel is missing. Name it, or for pairs from one set of objects pass --symmetry NAME.")
    parameters = asdict(settings)
    parameters.update(setting=setting, symmetrize=symmetrize, normalize=normalize)
    parameters.update(
        penalty=_penalty(settings.penalty, outputs),
        alpha=_strengths(settings.alpha, "--alpha", most=1),
        bias_alpha=_strengths(settings.bias_alpha, "--bias-alpha", most=2),
    )
    data = pair_tables.read_training(source, row_kernel, col_kernel, reading.options())
    splits = pair_tables.draw_folds(data, setting, folds, seed, symmetric=settings.symmetry is not None)
    model = (PairwiseClassifier if classify else PairwiseRegressor)(
        row_kernel=data.row_kernel, col_kernel=data.col_kernel, random_state=seed, progress=True, **parameters
    ).fit(data.pairs, data.y, data.weights)
    scores = pair_tables.cross_validate(model, data, splits)
    outputs.write(output=model.save)

    fitted = details_of(model)
    no_gap = "the rank binds" if isinstance(model.penalty_, str) else "the penalty is your own"
    facts: list[tuple[str, object]] = [
        ("pairs", f"{len(data.y):,}, among {fitted.rows.n:,} by {fitted.columns.n:,} objects"),
        *([("symmetry", settings.symmetry)] if settings.symmetry else []),
        ("penalty", f"{fitted.penalty}, alpha {fitted.alpha:.4g}"),
        *([("columns' alpha", f"{fitted.col_alpha:.4g}")] if fitted.col_alpha else []),
        *([("biases' alpha", "rows {:.4g}, columns {:.4g}".format(*fitted.bias_alpha))] if fitted.bias_alpha else []),
        *([] if model.rank_ is None else [("rank", model.rank_)]),
        ("duality gap", f"{fitted.gap:.2g}, of {fitted.objective:.6g}" if fitted.gap >= 0 else f"none: {no_gap}"),
        *([("cross-validated", f"{folds} folds, setting {setting}")] if scores else []),
        *((pair_tables.SCORE_NAMES[name], f"{value:.4g}") for name, value in scores.items()),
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
        "symmetry": settings.symmetry,
        **{name: getattr(fitted, name) for name in ("penalty", "alpha", "col_alpha", "bias_alpha")},
        **{name: getattr(model, f"{name}_") for name in ("rank", "objective", "dual_gap")},
        "n_iter": fitted.n_iter,
        "cross_validation": {"folds": folds, **scores} if scores else None,
        "notes": data.notes,
    }
    code = ExitCode.DONE if fitted.converged else ExitCode.NOT_CONVERGED
    outputs.finish(Summary(headline, facts, notes=data.notes), record, code)


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="What `pairs fit` wrote.")],
    source: Annotated[
        str | None, typer.Argument(metavar="[PAIRS]", help="Lines of row object and column object.")
    ] = None,
    output: Path = _flag(
        "--output -o OUT", "A .csv, .tsv, .xlsx or .parquet table; - is standard output.", default=Path("-")
    ),
    top: int | None = _flag("N", "In place of PAIRS: each row object's N best partners without a label."),
    row_kernel: str | None = _flag("FILE", f"New row objects: {_NEW_HELP}"),
    col_kernel: str | None = _flag("FILE", f"New column objects: {_NEW_HELP}"),
    *,
    reading: ReadingFlags,
) -> None:
    """Predict listed pairs, or find each object's best partners.

    ```
    gramsmith pairs predict model.npz pairs.csv -o predictions.csv
    gramsmith pairs predict model.npz --row-kernel new_drugs.csv --top 10
    ```
    """
    from gramsmith._cli.commands import pair_tables

    if (source is None) == (top is None):
        raise InputError("Name a file of pairs, or ask for the best partners with --top N, but not both.")
    table_file = Output("predictions", output, pipes=True, formats=TABLE_FORMATS)
    outputs = Outputs([model_file, source, row_kernel, col_kernel], output=table_file)
    model = pair_tables.load_model(model_file)
    notes: list[str] = []
    new = pair_tables.read_new_objects(row_kernel, col_kernel, reading.options(), notes)
    if source is None:
        table = pair_tables.best_partners(model, top, new)
        if len(table) == 0:
            notes.append(
                "Every pair already has a label, and --top ranks only the others. Name a file of pairs instead."
            )
    else:
        pairs = pair_tables.read_queries(model, source, new, reading.options(), notes)
        table = pair_tables.predictions(model, pairs, new)
    outputs.write(output=lambda path: _io.write_table(path, table))
    summary = Summary(f"Predicted {counted(len(table), 'pair')}", notes=notes)
    outputs.finish(summary, {"n_pairs": len(table), "notes": notes})


def _strengths(text: str, name: str, *, most: int) -> float | tuple[float, ...] | str:
    if text == "auto":
        return text
    try:
        numbers = tuple(map(float, text.split(",", most - 1)))
    except ValueError:
        raise InputError(f"{name} must be a positive number{', two' * (most > 1)} or auto, not {text!r}.") from None
    return numbers if len(numbers) > 1 else numbers[0]


def _penalty(text: str, outputs: Outputs) -> object:
    """A name, or an object of the class that "file.py:Name" or "module:Name" names."""
    from gramsmith._cli.kernel_import import imported_kernel

    if ":" not in text:
        return text
    outputs.spare([text.rpartition(":")[0]])
    with imported_kernel(text, by_value=False, flag="--penalty") as make:
        try:
            inspect.signature(make).bind()
        except TypeError as error:
            raise InputError(f"--penalty calls {text} without arguments: {error}. Give it a default.") from None
        return make()
