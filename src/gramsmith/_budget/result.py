"""The result of `approximate_kernel`."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.evaluator import Failure, Roster, Source, open_evaluator
from gramsmith._budget.evaluate.identity import kernel_name
from gramsmith._budget.evaluate.items import DIGEST_BYTES, Items, as_items, first_occurrences, is_storable
from gramsmith._budget.evaluate.workers import check_workers
from gramsmith._budget.placement import Placer
from gramsmith._budget.plan import all_pairs
from gramsmith._budget.strategies import Built
from gramsmith._display import Displayed, Summary, Table, counted, plot_matrix, shown_positions
from gramsmith._errors import InputError, warn
from gramsmith._inputs import Labels
from gramsmith._kernels.factored import DENSE_LIMIT, FactoredKernel
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import Array
from gramsmith._progress import Report, reporter
from gramsmith._storage import PathLike, save_state

_FAILURES_SHOWN = 5
_NO_DIGEST = bytes(DIGEST_BYTES)
_PAIRS_A_REQUEST = 2**21


class Approximation(Displayed, FactoredKernel):
    """A valid kernel made from some of its pairs: ``matrix = factor @ factor.T + diag(residual_diagonal)``.

    Attributes
    ----------
    n_evaluations : int
        The distinct pairs used, with the diagonal, the validation pairs, failed pairs and cached pairs.
    n_cached : int
        How many of them came from the cache.
    heldout_rmse : float or None
        The estimated root mean square error of an entry that was not evaluated. If all were, it is the change that
        made the kernel valid. None if there were too few entries to hold any out.
    relative_error : float or None
        The estimate of ``||matrix - K||_F / ||K||_F``, K being the whole kernel.
    strategy : str
        "landmarks", "pivoted_cholesky", "entries", or "exact" if every pair was evaluated.
    scale : str
        "linear" or "log".
    landmarks : array of int
        The positions of the items with which `transform` compares a new one.
    failures : list of (first, second, reason)
        The pairs on which the kernel raised or gave no finite number, by label or else by position.
    """

    def __init__(
        self,
        built: Built,
        *,
        source: Source,
        inverse: Array,
        labels: Labels,
        digests: list[bytes | None],
        items: Items | None,
        anchors: Items | None,
        n_evaluations: int,
        n_cached: int,
        failures: list[Failure],
    ) -> None:
        self._built, self._inverse, self._digests, self._anchors = built, inverse, digests, anchors
        self._source = replace(source, executor=None, n_jobs=None)  # the workers may not outlive the run
        self._kernel_name = kernel_name(source.kernel)
        self._items = items if None in digests else None  # what has no digest is recognised by being the same object
        self._has_copies = len(inverse) > len(digests)
        kernel = built.kernel
        if kernel._is_dense and (not self._has_copies or len(inverse) <= DENSE_LIMIT):
            values = kernel._values[np.ix_(inverse, inverse)] if self._has_copies else kernel._values
            super().__init__(values=values, labels=labels)
        else:
            factor = kernel._factor[inverse] if self._has_copies else kernel._factor
            super().__init__(factor=factor, residual=kernel._residual[inverse], labels=labels)
        self.n_evaluations, self.n_cached, self.failures = n_evaluations, n_cached, failures
        self.heldout_rmse, self.relative_error = built.heldout_rmse, built.relative_error
        self.strategy, self.scale = built.strategy, built.scale
        self.landmarks: Array = np.unique(inverse, return_index=True)[1][built.placer.anchors]

    @property
    def _factor(self) -> Array:
        if self._known_factor is None:
            factor = self._built.kernel._factor
            self._known_factor = factor[self._inverse] if self._has_copies else factor
        return self._known_factor

    def transform(
        self, new_items: Any, *, executor: Any = None, n_jobs: int | None = None, progress: bool | Report = False
    ) -> Any:
        """Features of new objects, of shape (len(new_items), rank), in the coordinates of `factor`.

        ``transform(new_items) @ factor.T`` is their kernel with the items. Each new object costs one call for each of
        `landmarks` and at most one with itself; these calls are outside the budget and go through the cache. One of
        the original items costs nothing and gets its row of `factor`. `executor`, `n_jobs` and `progress` are as in
        `approximate_kernel`.

        Raises
        ------
        InputError
            If the kernel fails on most pairs, or a loaded result was not given its kernel again.
        """
        new = as_items(new_items, "new_items")
        check_workers(executor, n_jobs)
        source = replace(self._source, executor=executor, n_jobs=n_jobs)
        if source.cache is not None and not os.path.exists(source.cache):
            source = replace(source, cache=None)  # a pickled model may have moved to another machine
        factor = self._built.kernel._factor
        require_memory(
            8.0 * len(new) * (factor.shape[1] + 4 * len(self.landmarks)), "The features", "Pass fewer items."
        )

        digests = new.digests(required=source.cache is not None)
        keys = new.keys(digests)
        own_keys = self._digests if self._items is None else self._items.keys(self._digests)
        position_of = {key: position for position, key in enumerate(own_keys)}
        positions = np.array([position_of.get(key, -1) for key in keys], dtype=np.intp)
        features = factor[positions]
        if (unseen := np.flatnonzero(positions < 0)).size:
            firsts, inverse = first_occurrences([keys[k] for k in unseen])
            roster = Roster.of(new.subset(unseen[firsts]), [digests[k] for k in unseen[firsts]], unseen[firsts])
            with reporter(progress) as report:
                features[unseen] = self._place(roster, source, report)[inverse]
        return self._features_with_labels(features, new.labels)

    def _place(self, new: Roster, source: Source, report: Report) -> Array:
        if source.kernel is _absent_kernel or self._anchors is None:
            needed = "kernel=your_function" + (", items=the_original_items" if self._anchors is None else "")
            raise InputError(f"A saved file holds no code. To place new objects, open it with load(path, {needed}).")
        placer, count, width = self._built.placer, len(new.names), len(self._anchors)
        anchors = Roster.of(self._anchors, [self._digests[k] for k in placer.anchors], self.landmarks)
        both = anchors.followed_by(new)
        rows, diagonal = np.empty((count, width)), np.full(count, np.nan)
        with open_evaluator(source, both, report) as evaluator:
            evaluator.planned = count * (width + placer.needs_self_similarity)
            if placer.needs_self_similarity:
                diagonal = evaluator.evaluate(np.arange(width, width + count), np.arange(width, width + count))
            for start in range(0, rows.size, _PAIRS_A_REQUEST):
                i, j = np.divmod(np.arange(start, min(start + _PAIRS_A_REQUEST, rows.size)), width)
                rows[i, j] = evaluator.evaluate(j, width + i)
            evaluator.require_mostly_values()
            evaluator.warn_of_failures(" The first of each pair is a landmark or the new item itself.")
        return placer.features(self._built.kernel, rows, diagonal)

    def _meets(self, target_error: float | None) -> bool:
        return target_error is None or (self.relative_error is not None and self.relative_error <= target_error)

    def plot(self) -> Any:
        """A Matplotlib figure of the kernel and its spectrum."""
        shown = shown_positions(self._n)
        labels = None if self._labels is None else self._labels[shown]
        return plot_matrix(self.entries(shown[:, None], shown), labels, title="Approximated kernel", n_total=self._n)

    def _summary(self) -> Summary:
        share = self.n_evaluations / all_pairs(self._n)
        facts: list[tuple[str, object]] = [
            ("strategy", self.strategy),
            ("scale", self.scale),
            ("landmarks", len(self.landmarks)),
            ("pairs used", f"{self.n_evaluations:,} ({100 * share:.3g}% of {all_pairs(self._n):,})"),
            ("from the cache", self.n_cached),
            ("estimated relative error", _rounded(self.relative_error)),
            ("held-out RMSE", _rounded(self.heldout_rmse)),
        ]
        failed = f"The kernel failed on {counted(len(self.failures), 'pair')}"
        table = Table(failed, Failure._fields, self.failures[:_FAILURES_SHOWN], n_labels=2)
        doubt = getattr(getattr(self._built.placer.completion, "_estimate", None), "doubt", None)
        notes = [] if doubt is None else [f"The error estimate is rough: {doubt}."]
        return Summary(f"Approximated kernel of {counted(self._n, 'item')}", facts, [table], notes)

    def save(self, path: PathLike) -> None:
        """Store the result in an .npz file, for ``gramsmith.load``.

        The file holds no code, so `transform` needs ``load(path, kernel=...)``. It holds the landmarks if they are
        text, numbers, arrays, or lists, tuples or dicts of those; otherwise pass ``items=...`` as well.
        """
        save_state(path, "approximation", self._to_state())

    def _to_state(self) -> dict[str, Any]:
        built, anchors = self._built, None if self._anchors is None else self._anchors.objects
        kernel = {} if built.placer.completion is not None else built.kernel._kernel_state()
        return {
            # With its factor, since a model trained on it needs the very same columns wherever the file is opened.
            "kernel": kernel | {"factor": built.kernel._factor},
            "placer": built.placer.to_state(),
            "strategy": self.strategy,
            "scale": self.scale,
            "heldout_rmse": self.heldout_rmse,
            "relative_error": self.relative_error,
            "n_evaluations": self.n_evaluations,
            "n_cached": self.n_cached,
            "failures": [[part if is_storable(part) else str(part) for part in pair] for pair in self.failures],
            "kernel_name": self._kernel_name,
            "batch": self._source.batch,
            "inverse": self._inverse,
            "labels": self._labels,
            "digests": np.frombuffer(b"".join(key or _NO_DIGEST for key in self._digests), dtype=np.uint8),
            "anchors": anchors if sparse.issparse(anchors) or is_storable(anchors) else None,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any], *, kernel: Kernel | None = None, items: Any = None) -> Self:
        placer = Placer.from_state(state["placer"])
        distinct = FactoredKernel(**state["kernel"]) if placer.completion is None else placer.completion
        distinct._known_factor = state["kernel"]["factor"]
        facts = (state[name] for name in ("strategy", "scale", "heldout_rmse", "relative_error"))
        inverse, labels = state["inverse"], state["labels"]
        keys = (row.tobytes() for row in state["digests"].reshape(-1, DIGEST_BYTES))
        digests = [None if key == _NO_DIGEST else key for key in keys]
        firsts = np.unique(inverse, return_index=True)[1]
        held = None if items is None else _original_items(items, len(inverse), firsts, digests)
        anchors = None if held is None else held.subset(placer.anchors)
        if anchors is None and state["anchors"] is not None:
            anchors = as_items(state["anchors"])
        if anchors is not None:
            anchors.labels = None if labels is None else labels[firsts[placer.anchors]]
        if kernel is not None:
            _check_kernel(kernel, state["kernel_name"])
        result = cls(
            Built(distinct, placer, *facts),
            source=Source(_absent_kernel if kernel is None else kernel, state["batch"]),
            inverse=inverse,
            labels=labels,
            digests=digests,
            items=held,
            anchors=anchors,
            n_evaluations=state["n_evaluations"],
            n_cached=state["n_cached"],
            failures=[Failure(*failure) for failure in state["failures"]],
        )
        result._kernel_name = state["kernel_name"]
        return result


def _absent_kernel(first: Any, second: Any) -> None:
    """Stands for the kernel of a result that was loaded without it."""


def _rounded(estimate: float | None) -> float:
    return np.nan if estimate is None else float(f"{estimate:.3g}")


def _check_kernel(kernel: Kernel, saved_name: str) -> None:
    if not callable(kernel):
        raise InputError(f"kernel must be a function of two items, not {kernel!r}.")
    if kernel_name(kernel).partition(":")[2] != saved_name.partition(":")[2]:
        warn(f"The result was made with the kernel {saved_name}, and is now given {kernel_name(kernel)}.")


def _original_items(items: Any, n: int, firsts: Array, digests: list[bytes | None]) -> Items:
    given = as_items(items)
    if len(given) != n:
        raise InputError(f"The result was made from {n:,} items, not {len(given):,}. Pass the same items, in order.")
    held = given.subset(firsts)
    for position, (saved, found) in enumerate(zip(digests, held.digests(required=False), strict=True)):
        if found is not None and found != saved:
            raise InputError(f"Item {firsts[position]} is not the one that was saved. Pass the same items, in order.")
    return held
