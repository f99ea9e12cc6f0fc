"""The files of `gramsmith pairs`, matched to each other, and the tables that it writes."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import average_precision_score, log_loss, mean_squared_error

from gramsmith._errors import InputError
from gramsmith._inputs import check_integer, is_frame
from gramsmith._io import PairTable, ReadOptions, read_companion, read_pairs
from gramsmith._kernels.result import KernelResult
from gramsmith._learn.pairs.metrics import concordance_index
from gramsmith._learn.pairs.objects import KnownObjects
from gramsmith._load import load
from gramsmith._progress import reporter
from gramsmith._repair.result import Repair
from gramsmith._results import details_of
from gramsmith._types import Array, DataFrame, Labels, MatrixLike
from gramsmith.estimators._pair_split import PairSplit
from gramsmith.estimators._pairwise import PairwiseClassifier, PairwiseRegressor

SCORE_NAMES = {
    "mse": "mean squared error",
    "concordance": "concordance index",
    "auc": "area under ROC curve",
    "average_precision": "average precision",
    "log_loss": "logistic loss",
}
_SCORING_TOLERANCE = 1e-4  # a score settles long before the trace norm's gap does
Splits = list[tuple[Array, Array]]
PairModel = PairwiseRegressor | PairwiseClassifier
NewObjects = dict[str, Any]  # matrices of similarities, by the keyword with which a model takes them


@dataclass
class Training:
    row_kernel: MatrixLike
    col_kernel: MatrixLike | None
    pairs: DataFrame
    y: Array
    weights: Array
    notes: list[str]


@dataclass(frozen=True)
class _Side:
    """The objects that one column of a pair table may name."""

    flag: str
    n: int
    labels: Labels

    def names(self, ids: Labels) -> bool:
        return self.labels is not None and ids is not None and bool(ids.isin(self.labels.map(str)).all())

    def translate(self, ids: Labels, codes: Array, length: int | None, notes: list[str]) -> Array:
        """A file's ids, which are text, as the kernel's labels or positions. Unknown ones are left for the model."""
        if ids is None:
            if length != self.n:
                raise InputError(
                    f"The matrix of pairs has no labels, and {length} objects where {self.flag} has {self.n}. "
                    "Give the files the same objects in the same order, or label them."
                )
            return codes if self.labels is None else np.asarray(self.labels.to_numpy()[codes])
        if self.labels is not None:
            label_of = {str(label): label for label in self.labels}
            return np.fromiter((label_of.get(text, text) for text in ids), object)[codes]
        if not (whole := ids.str.fullmatch(r"\d{1,18}")).all():
            raise InputError(
                f"The pairs name {ids[~whole][0]!r}, and {self.flag} has no labels. "
                "Add a header to that file, or give positions counted from zero."
            )
        notes.append(f"{self.flag} has no labels, so the pairs' ids were read as positions counted from zero.")
        return np.asarray(ids.astype(np.int64).to_numpy()[codes])


def _match(table: PairTable, rows: _Side, columns: _Side, notes: list[str]) -> DataFrame:
    """The table's pairs as (row object, column object), even if the file has them the other way round."""
    shape = table.shape or (None, None)
    first, second = (table.rows, table.row_codes, shape[0]), (table.columns, table.column_codes, shape[1])
    if table.rows is None and table.columns is None:
        swapped = shape == (columns.n, rows.n) != (rows.n, columns.n)
    else:
        as_given = rows.names(table.rows) and columns.names(table.columns)
        swapped = not as_given and rows.names(table.columns) and columns.names(table.rows)
    if swapped:
        first, second = second, first
        notes.append("The file has the column objects first, so it was transposed.")
    return pd.DataFrame({"row": rows.translate(*first, notes), "column": columns.translate(*second, notes)})


def _read_kernel(path: str, flag: str, reading: ReadOptions, notes: list[str]) -> tuple[MatrixLike, _Side]:
    if _is_saved_result(path):
        result = load(path)
        if isinstance(result, KernelResult):  # a thin one need not build its matrix
            return result, _Side(flag, result.shape[0], details_of(result).kernel.labels)
        if not isinstance(result, Repair):
            raise InputError(f"{path} holds a {type(result).__name__}, and {flag} needs a matrix.")
        return result, _Side(flag, len(result.matrix), details_of(result).labels)
    file = read_companion(path, reading)
    notes += file.notes
    return file.matrix, _Side(flag, file.values.shape[0], file.columns if file.rows is None else file.rows)


def _is_saved_result(path: str) -> bool:
    if not (Path(path).is_file() and zipfile.is_zipfile(path)):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read_training(source: str, row_kernel: str, col_kernel: str | None, reading: ReadOptions) -> Training:
    notes: list[str] = []
    x, rows = _read_kernel(row_kernel, "--row-kernel", reading, notes)
    y, columns = (None, rows) if col_kernel is None else _read_kernel(col_kernel, "--col-kernel", reading, notes)
    table = read_pairs(source, reading)
    notes += table.notes
    labels = np.asarray(table.values)
    weights = np.ones(len(labels)) if table.weights is None else table.weights
    return Training(x, y, _match(table, rows, columns, notes), labels, weights, notes)


def draw_folds(data: Training, setting: str, folds: int, seed: int, *, symmetric: bool) -> Splits:
    # Another seed than the tuning's, so that the score is not taken on the very folds that chose the model.
    if not folds:
        return []
    return list(PairSplit(setting, folds, random_state=seed + 1, symmetric=symmetric).split(data.pairs, data.y))


def cross_validate(model: PairModel, data: Training, splits: Splits) -> dict[str, float]:
    """The folds' mean scores at the model's penalty and alpha. Folds in which a score is undefined are skipped."""
    options: dict[str, object] = {"penalty": model.penalty_, "alpha": model.alpha_, "tol": model.tol, "progress": False}
    options |= {"col_alpha": model.col_alpha_, "bias_alpha": model.bias_alpha_ or "auto"}
    if model.penalty_ == "trace" or not isinstance(model.penalty_, str):
        options["tol"] = max(model.tol or 0, _SCORING_TOLERANCE)
    fold_model = clone(model).set_params(**options)
    found = []
    with reporter(True) as report:
        for k, (train, test) in enumerate(splits):
            report("Cross-validating", k, len(splits), "")
            train, test = train[data.weights[train] > 0], test[data.weights[test] > 0]
            if len(test) and len(set(data.y[train])) > (is_classifier(model) and model.symmetry != "antisymmetric"):
                fold_model.fit(data.pairs.iloc[train], data.y[train], data.weights[train])
                found.append(_scores(fold_model, data.pairs.iloc[test], data.y[test], data.weights[test]))
    return {name: float(mean) for name, mean in pd.DataFrame(found).mean().dropna().items()}


def _scores(model: PairModel, pairs: DataFrame, y: Array, weights: Array) -> dict[str, float]:
    if not is_classifier(model):
        predicted = model.predict(pairs)
        error = mean_squared_error(y, predicted, sample_weight=weights)
        return {"mse": error, "concordance": concordance_index(y, predicted)}
    positive, p = y == model.classes_[1], model.predict_proba(pairs)[:, 1]
    if model.symmetry == "antisymmetric":  # the order in which a file names two rivals must not matter
        positive, p, weights = np.r_[positive, ~positive], np.r_[p, 1 - p], np.r_[weights, weights]
    return {
        "auc": concordance_index(positive, p),
        "average_precision": average_precision_score(positive, p) if positive.any() else np.nan,
        "log_loss": log_loss(positive, p, sample_weight=weights, labels=[False, True]),
    }


def load_model(path: Path) -> PairModel:
    model = load(path)
    if not isinstance(model, PairModel):
        raise InputError(f"{path} holds a {type(model).__name__}, not a pair model. Make one with `pairs fit`.")
    return model


def read_new_objects(
    row_kernel: str | None, col_kernel: str | None, reading: ReadOptions, notes: list[str]
) -> NewObjects:
    new = {}
    for name, path in (("row_kernel", row_kernel), ("col_kernel", col_kernel)):
        if path is not None:
            file = read_companion(path, reading, square=False)
            notes += file.notes
            new[name] = file.matrix
    return new


def _candidates(known: KnownObjects, similarities: Any, *, with_known: bool) -> _Side:
    flag = "--" + known.name.replace("_", "-")
    if similarities is None:
        return _Side(f"The model's {flag}", known.n, known.labels)
    if not is_frame(similarities) or isinstance(similarities.index, pd.RangeIndex):
        return _Side(flag, similarities.shape[0], None)
    labels = similarities.index
    if with_known and known.labels is not None:
        labels = known.labels.append(labels)
    return _Side(flag, len(labels), labels)


def read_queries(model: PairModel, source: str, new: NewObjects, reading: ReadOptions, notes: list[str]) -> DataFrame:
    table, fitted = read_pairs(source, reading, values=False), details_of(model)
    notes += table.notes
    given = fitted.serving([new.get("row_kernel"), new.get("col_kernel")])
    rows, columns = (
        _candidates(*side, with_known=True) for side in zip((fitted.rows, fitted.columns), given, strict=True)
    )
    return _match(table, rows, columns, notes)


def predictions(model: PairModel, pairs: DataFrame, new: NewObjects) -> DataFrame:
    if is_classifier(model):
        return pairs.assign(probability=model.predict_proba(pairs, **new)[:, 1])
    return pairs.assign(prediction=model.predict(pairs, **new))


def best_partners(model: PairModel, top: int | None, new: NewObjects) -> DataFrame:
    """For each row object, or each new one if there are any, its best partners."""
    top = check_integer(top, "--top", minimum=1)
    rows = _candidates(details_of(model).rows, new.get("row_kernel"), with_known=False)
    best = {}
    with reporter(True) as report:
        for k, row in enumerate(range(rows.n) if rows.labels is None else rows.labels):
            report("Ranking partners", k, rows.n, "")
            if "row_kernel" in new:  # only its own row, which keeps the work linear in the new objects
                own = new["row_kernel"]
                own, name = (own.iloc[[k]], row) if is_frame(own) else (own[[k]], 0)
                best[row] = model.top_partners(row=name, n=top, **new | {"row_kernel": own})
            else:
                best[row] = model.top_partners(row=row, n=top, **new)
    table = pd.concat(best, names=["row", "column"])
    return table.rename("probability" if is_classifier(model) else "prediction").reset_index()
