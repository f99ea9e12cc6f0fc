"""The result of `approximate_kernel`."""

import os
from dataclasses import replace

import numpy as np

from gramsmith._budget.evaluate.evaluator import Failure, Roster, Source, open_evaluator
from gramsmith._budget.evaluate.items import Items, ItemsLike, as_items, first_occurrences
from gramsmith._budget.evaluate.launch import check_workers
from gramsmith._budget.evaluate.workers import Executor
from gramsmith._budget.plan import all_pairs
from gramsmith._budget.record import Approximated, absent_kernel
from gramsmith._complete.proxy.inputs import SideData, as_new_side_data, refuse_side_data
from gramsmith._display import Summary, Table, counted, percent
from gramsmith._errors import InputError
from gramsmith._inputs import features_with_labels
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._kernels.result import PredictedKernel
from gramsmith._memory import require_memory
from gramsmith._progress import Report, reporter
from gramsmith._results import details_of
from gramsmith._schema import stored
from gramsmith._types import Array, DataFrame, MatrixLike

_FAILURES_SHOWN = 5


@stored(inline={"_details": Approximated})
class Approximation(PredictedKernel):
    """A valid kernel made from some of its pairs: ``matrix = factor @ factor.T + diag(residual_diagonal)``.

    `save` stores no code, so `transform` then needs ``load(path, kernel=...)``. It stores the landmarks if they are
    text, numbers, arrays, or lists, tuples or dicts of those; otherwise pass ``items=...`` as well.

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
        "landmarks", "pivoted_cholesky", "entries", "adaptive", or "exact" if every pair was evaluated.
    scale : str
        "linear" or "log".
    landmarks : array of int
        The positions of the items with which `transform` compares a new one, or among which "adaptive" chooses.
    gamma : float or None
        The rate at which the kernel falls with distance, if the function gives distances.
    failures : list of (first, second, reason)
        The pairs on which the kernel raised or gave no finite number, by label or else by position.
    """

    _kind, _title = "approximation", "Approximated kernel"
    _details: Approximated

    def __init__(self, _details: Approximated) -> None:
        self._details, built = _details, _details.built
        self.n_evaluations, self.n_cached, self.failures = _details.n_evaluations, _details.n_cached, _details.failures
        self.heldout_rmse, self.relative_error = built.heldout_rmse, built.relative_error
        self.strategy, self.scale = built.strategy, built.scale
        self.gamma = None if built.placer.decay is None else built.placer.decay.gamma
        self.landmarks: Array = np.unique(_details.inverse, return_index=True)[1][built.placer.anchors]

    def transform(
        self,
        new_items: ItemsLike,
        *,
        proxy: MatrixLike | None = None,
        features: MatrixLike | None = None,
        executor: Executor | None = None,
        n_jobs: int | None = None,
        progress: bool | Report = False,
    ) -> Array | DataFrame:
        """Features of new objects, of shape (len(new_items), rank), in the coordinates of `factor`.

        ``transform(new_items) @ factor.T`` is their kernel with the items. Each new object costs one call for each of
        `landmarks` and at most one with itself; these calls are outside the budget and go through the cache. One of
        the original items costs nothing and gets its row of `factor`. `executor`, `n_jobs` and `progress` are as in
        `approximate_kernel`.

        If the result was made with them, pass the new objects' `proxy`, of shape (len(new_items), n), or their
        `features`. With the strategy "adaptive", each then costs as many calls as an item had pairs on average.

        Raises
        ------
        InputError
            If the kernel fails on most pairs, or a loaded result was not given its kernel again.
        """
        new, own = new_items if isinstance(new_items, Items) else as_items(new_items, "new_items"), self._details
        check_workers(executor, n_jobs)
        if not own.had_proxy:
            refuse_side_data(proxy, features)
        source = replace(own.source, executor=executor, n_jobs=n_jobs)
        if source.cache is not None and not os.path.exists(source.cache):
            source = replace(source, cache=None)  # a pickled model may have moved to another machine
        factor = own.built.kernel.factor
        require_memory(16.0 * len(new) * factor.shape[1], "The features", "Pass fewer items.")

        digests = new.digests(required=source.cache is not None)
        keys = new.keys(digests)
        own_keys = own.digests if own.items is None else own.items.keys(own.digests)
        position_of = {key: position for position, key in enumerate(own_keys)}
        positions = np.array([position_of.get(key, -1) for key in keys], dtype=np.intp)
        placed = factor[positions]
        if (unseen := np.flatnonzero(positions < 0)).size:
            firsts, inverse = first_occurrences([keys[k] for k in unseen])
            roster = Roster.of(new.subset(unseen[firsts]), [digests[k] for k in unseen[firsts]], unseen[firsts])
            side = self._side_data(new, proxy, features)
            with reporter(progress) as report:
                placed[unseen] = self._place(roster, side and side.rows(unseen[firsts]), source, report)[inverse]
        return features_with_labels(placed, new.labels)

    def _place(self, new: Roster, side: SideData | None, source: Source, report: Report) -> Array:
        own = self._details
        if source.kernel is absent_kernel or own.anchors is None:
            needed = "kernel=your_function" + (", items=the_original_items" if own.anchors is None else "")
            raise InputError(f"A saved file holds no code. To place new objects, open it with load(path, {needed}).")
        placer, count, width = own.built.placer, len(new.names), len(own.anchors)
        anchors = Roster.of(own.anchors, [own.digests[k] for k in placer.anchors], self.landmarks)
        both = anchors.followed_by(new)
        with open_evaluator(source, both, report) as evaluator:
            evaluator.planned = count * placer.n_calls

            def evaluate(i: Array, j: Array | None) -> Array:
                values = evaluator.evaluate(width + i if j is None else j, width + i)
                if j is not None:
                    evaluator.require_mostly_values()
                return values

            features = placer.features(own.built.kernel, count, evaluate, side)
            evaluator.warn_of_failures(" The first of each pair is a landmark or the new item itself.")
        return features

    def _side_data(self, new: Items, proxy: MatrixLike | None, features: MatrixLike | None) -> SideData | None:
        own, used = self._details, self._details.built.placer.proxy
        if used is None:
            return None
        side = as_new_side_data(
            proxy, features, len(new), new.labels, like=used.data, n=self.shape[0], labels=own.labels
        )
        return side.columns(np.unique(own.inverse, return_index=True)[1])

    def _distinct(self) -> tuple[FactoredKernel, Array]:
        return self._details.built.kernel, self._details.inverse

    def _summary(self) -> Summary:
        share, placer = self.n_evaluations / all_pairs(self.shape[0]), self._details.built.placer
        facts: list[tuple[str, object]] = [
            ("strategy", self.strategy),
            ("scale", self.scale),
            *([("landmarks", len(self.landmarks))] if placer.rows is None else []),
            *([("kernel", f"{placer.decay} of the distances d")] if placer.decay else []),
            ("pairs used", f"{self.n_evaluations:,} ({percent(share)} of {all_pairs(self.shape[0]):,})"),
            ("from the cache", self.n_cached),
            ("estimated relative error", _rounded(self.relative_error)),
            ("held-out RMSE", _rounded(self.heldout_rmse)),
        ]
        failed = f"The kernel failed on {counted(len(self.failures), 'pair')}"
        table = Table(failed, Failure._fields, self.failures[:_FAILURES_SHOWN], n_labels=2)
        estimate = None if placer.completion is None else details_of(placer.completion).estimate
        doubt = estimate and estimate.doubt
        notes = [] if doubt is None else [f"The error estimate is rough: {doubt}."]
        return Summary(f"Approximated kernel of {counted(self.shape[0], 'item')}", facts, [table], notes)


def _rounded(estimate: float | None) -> float:
    return np.nan if estimate is None else float(f"{estimate:.3g}")
