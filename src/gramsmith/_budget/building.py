"""Turning what a budget bought into a valid kernel, with its error estimate and what places new objects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gramsmith._budget.choices import stream
from gramsmith._budget.placement import Placer
from gramsmith._budget.plan import Plan, all_pairs
from gramsmith._budget.sample import Sample, inverse_or_zero
from gramsmith._budget.selection import Fit
from gramsmith._complete.api import complete
from gramsmith._complete.proxy.rows import RowModel
from gramsmith._complete.proxy.views import Proxy
from gramsmith._errors import InputError, warn
from gramsmith._kernels.calibration import FEWEST_HELD, Calibration, HeldOut, calibrate
from gramsmith._kernels.evidence import Evidence, are_nonnegative
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._numerics.linalg import eigh, gram, norm, row_squares
from gramsmith._progress import Report
from gramsmith._repair import run
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._types import Array

_PAIRS_FOR_NORM = 20_000


@stored(
    "strategy", "scale", "heldout_rmse", "relative_error", kernel=FactoredKernel, placer=Placer,
    evidence=Key(holds=(Evidence,), default=Evidence()),
)  # fmt: skip
@dataclass(frozen=True)
class Built:
    """A valid kernel of the distinct objects, and how it came about."""

    kernel: FactoredKernel
    placer: Placer
    strategy: str
    scale: str
    heldout_rmse: float | None
    relative_error: float | None
    evidence: Evidence = field(default_factory=Evidence)  # unless the placer's completion has it

    def meets(self, target_error: float | None) -> bool:
        return target_error is None or (self.relative_error is not None and self.relative_error <= target_error)

    @classmethod
    def _restore(cls, kernel: FactoredKernel, placer: Placer, **facts: Any) -> Self:
        if placer.completion is not None:
            kernel, factor = details_of(placer.completion).kernel, kernel.factor
            kernel.factor = factor
        return cls(kernel, placer, **facts)


class Builder:
    """`counts` says how often each distinct object occurs among the user's items."""

    def __init__(self, plan: Plan, sample: Sample, counts: Array, report: Report) -> None:
        self._plan, self._sample, self._counts, self._report = plan, sample, counts.astype(float), report

    def from_landmarks(self, fit: Fit, strategy: str) -> Built:
        plan, sample = self._plan, self._sample
        calibration = fit.calibration()
        scale = "linear" if fit.model.centre is None else "log"
        if not plan.is_dense:
            factor = fit.places.z * sample.lengths[:, None]
            residual = np.maximum(sample.diagonal - row_squares(factor), 0.0)
            kernel = FactoredKernel(factor=factor, residual=residual)
            error = self._relative_error(fit.rmse, kernel.entries, residual=residual)
            evidence = Evidence(calibration=calibration, is_nonnegative=are_nonnegative(sample.columns.T.ravel()))
            placer = self._placer(fit.landmarks, model=fit.model)
            return Built(kernel, placer, strategy, scale, fit.rmse, error, evidence)

        predicted = fit.model.cosines(fit.places.against(fit.places)) * np.outer(sample.lengths, sample.lengths)
        np.fill_diagonal(predicted, sample.diagonal)
        kernel, damping, error, evidence = self._restored(predicted, fit.rmse, calibration)
        placer = self._placer(fit.landmarks, model=fit.model, places=fit.places, damping=damping)
        return Built(kernel, placer, strategy, scale, fit.rmse, error, evidence)

    def with_neighbours(self, built: Built) -> Built:
        """A thin result that also knows the pairs which were bought for its neighbours."""
        return replace(built, strategy="adaptive", evidence=replace(built.evidence, measured=self._sample.measured()))

    def from_all_pairs(self, known: Array) -> Built:
        n = len(known)
        kernel, damping, error, evidence = self._restored(known, 0.0, None)
        rmse = norm(kernel.values - known) / n
        return Built(kernel, self._placer(np.arange(n), damping=damping), "exact", "linear", rmse, error, evidence)

    def from_rows(self, model: RowModel, held: HeldOut) -> Built:
        """The negative eigenvalues are dropped, and the objects are scaled back to their lengths.

        The nearest matrix with that diagonal would drop the weakest positive directions as well, and these hold the
        near pairs that were paid for.
        """
        sample, n, known = self._sample, self._plan.n, self._sample.dense()
        gaps, divisors = np.isnan(known), inverse_or_zero(lengths := np.sqrt(sample.diagonal))
        merged = np.where(gaps, model.predict_all(), known)
        eigenvalues, vectors = eigh(merged * np.outer(divisors, divisors), overwrite=True)
        directions = vectors * np.sqrt(np.maximum(eigenvalues, 0.0))
        shrinks = inverse_or_zero(np.sqrt(row_squares(directions))) * (lengths > 0)
        values = merged if eigenvalues[0] >= 0 else gram(directions * (shrinks * lengths)[:, None])
        np.fill_diagonal(values, sample.diagonal)

        rmse = error = None
        if len(held.errors) >= FEWEST_HELD:
            moved = norm((values - merged)[gaps]) / np.sqrt(max(1, gaps.sum()))
            rmse = float(np.hypot(norm(held.errors) / np.sqrt(len(held.errors)), moved))
            error = self._restored_error(values, known, rmse)
        counts = n - 1 - gaps.sum(axis=1)
        placer = self._placer(
            np.arange(n), rows=model, calls=max(1, int(counts.mean())), shrinks=shrinks,
            damping=norm(np.minimum(eigenvalues, 0.0)) / np.sqrt(n),
        )  # fmt: skip
        calibration = calibrate(held, counts, [lengths + np.median(lengths)] * bool(np.ptp(lengths) and lengths.all()))
        evidence = Evidence(~gaps, merged, calibration, is_nonnegative=are_nonnegative(known[~gaps]))
        return Built(FactoredKernel(dense=values), placer, "adaptive", model.scale.name, rmse, error, evidence)

    def reached(self, predictions: Array, held: HeldOut) -> float | None:
        """The relative error of a row model's predictions, before they are made valid."""
        if len(held.errors) < FEWEST_HELD:
            return None
        known = self._sample.dense()
        rmse = norm(held.errors) / np.sqrt(len(held.errors))
        return self._restored_error(np.where(np.isnan(known), predictions, known), known, rmse)

    def from_entries(self, strategy: str, n_anchors: int, proxy: Proxy | None) -> Built:
        plan, sample = self._plan, self._sample
        if plan.is_dense or strategy == "exact":
            known = sample.dense()
        else:
            i, j, values = sample.scattered()
            ends = tuple(np.concatenate([side, np.arange(plan.n)]) for side in (i, j))
            known = sparse.coo_array((np.concatenate([values, sample.diagonal]), ends), shape=(plan.n, plan.n))
        predict = partial(complete, known, absent="unknown", random_state=plan.seed, progress=self._report)
        if proxy is not None:
            predict = partial(predict, proxy=proxy.data.matrix, features=proxy.data.features)
        try:
            completion = predict(scale=plan.scale)
        except InputError as refusal:
            if plan.scale != "log":
                raise
            # The calls are paid for by now, so a result is worth more than an error.
            warn(f"The linear scale is used instead: {refusal}")
            completion = predict(scale="linear")
        kernel, error = details_of(completion).kernel, None
        rmse = None if completion.heldout_rmse is None else self._with_unlinked(completion.heldout_rmse)
        if rmse is not None and kernel.dense is not None:
            error = self._restored_error(kernel.dense, sample.dense(), rmse)
        elif rmse is not None:
            error = self._relative_error(rmse, kernel.entries, residual=kernel.residual)
        anchors = np.sort(stream(plan.seed, "landmarks").permutation(plan.n)[:n_anchors])
        placer = self._placer(anchors, completion=completion)
        return Built(kernel, placer, strategy, completion.scale or "linear", rmse, error)

    def _with_unlinked(self, rmse: float) -> float:
        """Between objects that no chain of known pairs joins, the whole entry is the error."""
        n, (i, j, values) = self._plan.n, self._sample.scattered()
        if len(self._sample.landmarks) or not (gaps := all_pairs(n - 1) - len(values)):
            return rmse
        _, groups = connected_components(sparse.coo_array((np.ones(len(i), bool), (i, j)), (n, n)), directed=False)
        share = (n**2 - np.sum(np.bincount(groups) ** 2)) / 2 / gaps
        return float(np.hypot(np.sqrt(1 - share) * rmse, np.sqrt(share / len(values)) * norm(values)))

    def _placer(self, anchors: Array, **parts: Any) -> Placer:
        sample = self._sample
        return Placer(anchors, sample.lengths, sample.divisors, sample.typical_length, decay=sample.decay, **parts)

    def _restored(
        self, predicted: Array, rmse: float, calibration: Calibration | None
    ) -> tuple[FactoredKernel, float, float, Evidence]:
        """The valid kernel nearest to the known entries and the predicted others, its move, error and evidence."""
        known = self._sample.dense()
        merged = np.where(np.isnan(known), predicted, known)
        values = details_of(
            run.repair(merged, RepairOptions(keep_diagonal=True, min_eigenvalue=0), self._report)
        ).values
        divisors = inverse_or_zero(np.sqrt(self._sample.diagonal))
        damping = norm((values - predicted) * divisors[:, None] * divisors) / np.sqrt(len(values))
        is_measured = ~np.isnan(known)
        evidence = Evidence(is_measured, merged, calibration, is_nonnegative=are_nonnegative(known[is_measured]))
        return FactoredKernel(dense=values), damping, self._restored_error(values, known, rmse), evidence

    def _restored_error(self, values: Array, known: Array, rmse: float) -> float:
        """The relative Frobenius error: as it is where the kernel is known, and as estimated elsewhere."""
        unknown, weights = np.isnan(known), np.sqrt(np.outer(self._counts, self._counts))
        error = norm(np.where(unknown, rmse, values - known) * weights)
        return error / norm(np.where(unknown, np.hypot(values, rmse), known) * weights)

    def error_of(self, fit: Fit) -> float:
        lengths = self._sample.lengths
        return self._relative_error(
            fit.rmse, lambda i, j: fit.model.cosines(fit.places.pairs(i, j)) * lengths[i] * lengths[j]
        )

    def _relative_error(
        self, rmse: float, predict: Callable[[Array, Array], Array], residual: Array | None = None
    ) -> float:
        """The relative Frobenius error without the matrix. Copies of an object do not share its `residual`."""
        counts = self._counts
        i, j = stream(self._plan.seed, "rows").choice(len(counts), (2, _PAIRS_FOR_NORM), p=counts / counts.sum())
        typical = norm(predict(i[i != j], j[i != j])) / np.sqrt(max(1, np.sum(i != j)))
        root_pairs = np.sqrt(counts.sum() ** 2 - np.sum(counts**2))
        among_copies = 0.0 if residual is None else norm(residual * np.sqrt(counts * (counts - 1)))
        size = np.hypot(norm(counts * self._sample.diagonal), root_pairs * np.hypot(typical, rmse))
        return float(np.hypot(root_pairs * rmse, among_copies) / size)
