"""One run of `gramsmith pca`: rows in, scores out, and the model saved however the run ends."""

import copy
import heapq
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gramsmith import _io
from gramsmith._cli.commands.pca_bookmark import Bookmark, checkpoints, ending_of, take_up
from gramsmith._cli.common import handling, stop_signals
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._errors import InputError
from gramsmith._io import RowBatch
from gramsmith._kernels.functions import BadPointError
from gramsmith._progress import reporter
from gramsmith._storage import is_stream
from gramsmith._types import Array
from gramsmith.estimators._detector import KernelPCADetector
from gramsmith.estimators._online_pca import OnlineKernelPCA

Model = OnlineKernelPCA | KernelPCADetector
WARM_UP = 50  # every early row has a large residual, so these are not listed as unusual
_ROWS_LISTED = 5
_BOOKMARK = "_bookmark"  # the estimators store this attribute, and know nothing else of it


@dataclass
class Tally:
    """What the summary says of the rows so far, in constant memory."""

    n_rows: int = 0
    n_skipped: int = 0
    n_flagged: int = 0
    total: float = 0.0  # of the residuals, or of the anomaly scores
    largest: list[tuple[object, float]] = field(default_factory=list)

    def add(self, names: Sequence[object], residuals: list[float], n_learnt: int) -> None:
        if math.isnan(residuals[0]):
            self.n_skipped += 1
            return
        self.n_rows += len(residuals)
        self.total += sum(residuals)
        warm = list(zip(names, residuals, strict=True))[max(0, WARM_UP - (n_learnt - len(residuals))) :]
        self.largest = heapq.nlargest(_ROWS_LISTED, self.largest + warm, key=lambda pair: pair[1])


class State(NamedTuple):
    """A snapshot of the model, and the rows that it stands for. Their scores are written already."""

    model: Model
    place: Bookmark


@dataclass
class Run:
    """`state` is replaced whole after each write, so that a checkpoint or a signal never finds half of one."""

    model: Model
    outputs: Outputs
    scores: Output
    save: Path | None
    skip_bad_rows: bool
    tally: Tally = field(default_factory=Tally)
    state: State | None = None
    n_passed_over: int = 0
    in_place: IO[bytes] | None = None  # the file of scores, where it grows under its own name
    interrupted: bool = False
    _saved: State | None = None
    _is_ending: bool = False

    def go(self, batches: Iterator[RowBatch], from_row: int | None, seconds: float) -> None:
        failure: BaseException | None = None
        keeps_saving = self.save is not None and seconds > 0 and not is_stream(self.save)
        with self.outputs.staged() as stage, ExitStack() as files, handling(stop_signals(), self._stop):
            with checkpoints(self._store, seconds) if keeps_saving else nullcontext():
                try:
                    self._learn(batches, from_row, lambda header, left: self._open(header, left, stage, files))
                    self._is_ending = True
                except BaseException as error:
                    self._is_ending, self.interrupted = True, isinstance(error, KeyboardInterrupt)
                    if self.state is None or (self.save is None and not self.interrupted):
                        raise
                    failure = error
            if self.state is not None:
                if self.in_place is not None:
                    self.in_place.truncate(self.state.place.scores_size)
                self.state = self.state._replace(place=replace(self.state.place, finished=failure is None))
                self._store()
        if isinstance(failure, InputError):
            raise InputError(f"{failure} {self.way_back}") from failure
        if failure is not None and not self.interrupted:
            raise failure

    @property
    def way_back(self) -> str:
        assert self.state is not None
        n_rows = self.state.place.n_rows
        return f"{self.save} holds the model after row {n_rows:,}: add --resume {self.save} to go on from there."

    def _stop(self, *_: object) -> None:
        """A closing terminal may signal twice, and the second must not break off the saving."""
        if not self._is_ending:
            self._is_ending = True
            raise KeyboardInterrupt

    def _store(self) -> None:
        if self.save is None or (state := self.state) is None or state is self._saved:
            return
        place = state.place
        if self.in_place is not None:  # the scores reach the disk before the model that counts on them
            os.fsync(self.in_place.fileno())
            place = replace(place, scores_ending=ending_of(Path(place.scores_name), place.scores_size))
        setattr(state.model, _BOOKMARK, asdict(place))
        state.model.save(self.save)
        self._saved = state

    def _learn(self, batches: Iterator[RowBatch], from_row: int | None, open_scores: "_Opener") -> None:
        model, write = self.model, None
        left = Bookmark(**getattr(model, _BOOKMARK, {}))
        left = left if left.n_learnt == getattr(model, "n_samples_seen_", 0) else Bookmark()
        place, batches = take_up(batches, left, from_row)
        self.n_passed_over = place.n_rows
        left = left if place.n_rows == left.n_rows else Bookmark()  # or else this run does not continue that one
        place = replace(place, scores_name="" if self.scores.is_direct else os.path.realpath(str(self.scores.path)))
        with reporter(not self.outputs.uses_stdout) as report:
            for rows in batches:
                for part, columns in _scored(model, rows, self.skip_bad_rows):
                    first, place = place.n_rows + 1, place.after(rows.values[part])
                    names = rows.labels[part] if rows.labels else list(range(first, place.n_rows + 1))
                    write = write or open_scores(["row", *columns], left)
                    write([names, *columns.values()])
                    if n_learnt := getattr(model, "n_samples_seen_", 0):
                        size = 0 if self.in_place is None else self.in_place.tell()
                        self.state = State(copy.copy(model), replace(place, n_learnt=n_learnt, scores_size=size))
                    self.tally.add(names, columns["score" if "score" in columns else "residual"].tolist(), n_learnt)
                    self.tally.n_flagged += int(np.nansum(columns.get("flagged", 0)))
                report("Learning", self.tally.n_rows, None, "rows")
        if self.state is None and place.n_rows == self.n_passed_over and left.n_rows:  # nothing new, and nothing wrong
            self.state = State(model, left)
        if self.state is None:
            raise InputError(
                "Every row has an empty cell. Leave an empty column out with --ignore."
                if self.tally.n_skipped
                else f"The input has no row after the first {self.n_passed_over:,}. Lower --from-row."
            )

    def _open(self, header: list[str], left: Bookmark, stage: Callable[[str], Path], files: ExitStack) -> "_Writer":
        """Scores that a stored model accounts for are written under their own name, and a resumed run adds to them."""
        path = Path(str(self.scores.path))
        can_grow = not self.scores.is_direct and path.suffix.lower() in (".csv", ".tsv", ".txt")  # not packed
        is_whole = can_grow and left.scores_size > 0 and ending_of(path, left.scores_size) == left.scores_ending
        if left.n_rows and not is_whole and path.is_file() and os.path.realpath(path) == left.scores_name:
            raise InputError(f"{path} holds scores of the earlier rows, and cannot be added to. Name another file.")
        if not (is_whole or (can_grow and self.save is not None)):
            return files.enter_context(_io.table_writer(stage("output"), header))
        self.in_place = files.enter_context(open(path, "rb+" if is_whole else "wb"))  # noqa: SIM115
        self.in_place.truncate(self.in_place.seek(left.scores_size if is_whole else 0))
        return files.enter_context(_io.table_writer(path, header, into=self.in_place))


_Writer = Callable[[Sequence[ArrayLike]], None]
_Opener = Callable[[list[str], Bookmark], _Writer]


def _columns(model: Model, table: Array | pd.DataFrame | None) -> dict[str, Array]:
    """What is written of some rows, which are then learnt; or the gaps of a row that is skipped."""
    if isinstance(model, KernelPCADetector):
        if table is None:
            return dict.fromkeys(("score", "flagged"), np.full(1, np.nan))
        scores, flagged = model.score_and_learn(table)
        return {"score": scores, "flagged": flagged.astype(int)}
    names = [*(f"pc{j + 1}" for j in range(model.n_components)), "residual"]
    values = np.full((1, len(names)), np.nan) if table is None else np.column_stack(model.score_and_learn(table))
    return dict(zip(names, values.T, strict=True))


def _scored(model: Model, rows: RowBatch, skip_bad_rows: bool) -> Iterator[tuple[slice, dict[str, Array]]]:
    """The output for runs of rows. The good rows before a bad one are delivered before it is dealt with."""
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
            yield part, _columns(model, table)
            start, stop = stop, len(rows.values)
        except BadPointError as error:
            if error.row > 0:
                stop = start + error.row
                continue
            if not skip_bad_rows:
                raise InputError(f"Line {rows.lines[start]} {_cause(rows, start, error.cause)}") from error
            yield slice(start, start + 1), _columns(model, None)
            start, stop = start + 1, len(rows.values)


def _cause(rows: RowBatch, i: int, cause: str) -> str:
    empty = [j for j, value in enumerate(rows.values[i]) if math.isnan(value)]
    if not empty:
        return f"{cause} --skip-bad-rows goes on without such rows."
    where = f"no number in column {rows.columns[empty[0]]!r}" if rows.columns else "an empty cell"
    return f"has {where}. Fill it in, or pass --skip-bad-rows to go on without such rows."
