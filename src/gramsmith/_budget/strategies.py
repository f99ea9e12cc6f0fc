"""Spending the budget, and turning what it bought into a valid kernel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gramsmith._budget.choices import Choices, stream
from gramsmith._budget.evaluate.evaluator import Evaluator
from gramsmith._budget.pivots import Pivots
from gramsmith._budget.placement import Placer
from gramsmith._budget.plan import Plan, all_pairs
from gramsmith._budget.sample import Sample, inverse_or_zero
from gramsmith._budget.selection import Fit, fit_landmarks
from gramsmith._complete.api import complete
from gramsmith._errors import InputError, warn
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._memory import available_memory, require_memory
from gramsmith._numerics.linalg import norm, row_squares
from gramsmith._progress import Report
from gramsmith._repair.api import nearest_psd
from gramsmith._results import details_of
from gramsmith._schema import stored
from gramsmith._types import Array

_TARGET_MARGIN = 0.9  # stopping at the first estimate below the target would favour those that are too low
_UNEVEN_DIAGONAL = 1 / 3  # the effective share of objects that carry the trace, below which uniform draws miss them
_PAIRS_FOR_NORM = 20_000
# Peak memory, with room to spare: in copies of the landmarks' columns, in n by n matrices, and for a pair.
_COLUMN_COPIES, _DENSE_MATRICES, _BYTES_A_PAIR = 6, 14, 120


@stored("strategy", "scale", "heldout_rmse", "relative_error", kernel=FactoredKernel, placer=Placer)
@dataclass(frozen=True)
class Built:
    """A valid kernel of the distinct objects, and how it came about."""

    kernel: FactoredKernel
    placer: Placer
    strategy: str
    scale: str
    heldout_rmse: float | None
    relative_error: float | None

    def meets(self, target_error: float | None) -> bool:
        return target_error is None or (self.relative_error is not None and self.relative_error <= target_error)

    @classmethod
    def _restore(cls, kernel: FactoredKernel, placer: Placer, **facts: Any) -> Self:
        if placer.completion is not None:
            kernel, factor = details_of(placer.completion).kernel, kernel.factor
            kernel.factor = factor
        return cls(kernel, placer, **facts)


class Run:
    """One approximation. `counts` says how often each distinct object occurs among the user's items."""

    def __init__(self, plan: Plan, evaluator: Evaluator, counts: Array, report: Report) -> None:
        self._plan, self._evaluator, self._counts, self._report = plan, evaluator, counts.astype(float), report
        self._require_memory()
        evaluator.planned = min(plan.calls, all_pairs(plan.n))
        if plan.max_landmarks is not None:
            evaluator.planned = min(evaluator.planned, plan.cost(plan.landmarks("landmarks"), "pivoted_cholesky"))
        self._cautious = plan.with_reserve if evaluator.is_batched else plan
        self._spends_reserve = False
        evaluator.spare = plan.calls - min(self._cautious.calls, all_pairs(plan.n))
        evaluator.guards_spare = evaluator.is_batched and evaluator.spare > 0
        self._sample = Sample(evaluator, plan.n, plan.seed, normalize=plan.normalize)
        self._choices = Choices(plan.n, plan.seed, evaluator)

    def _require_memory(self) -> None:
        """Before the first call, not after the last."""
        plan, n = self._plan, self._plan.n
        if plan.target_error is not None:
            needed = 0.0  # the budget is only a ceiling, and each round checks for itself
        elif plan.covers_all_pairs and plan.strategy != "pivoted_cholesky":
            needed = 8.0 * _DENSE_MATRICES * n * n
        elif plan.strategy == "entries":
            needed = _BYTES_A_PAIR * plan.calls
        else:
            needed = 8.0 * _COLUMN_COPIES * n * plan.landmarks("landmarks")
        require_memory(
            max(needed, 8.0 * _DENSE_MATRICES * n * n if plan.is_dense else 0.0),
            f"Approximating {n:,} items from {min(plan.calls, all_pairs(n)):,} kernel calls",
            "Lower the budget, or set max_landmarks.",
        )

    def build(self) -> Built:
        built = self._spend()
        self._sample.warn_of_unpaired_items()
        return built

    def _spend(self) -> Built:
        plan = self._plan
        strategy = self._automatic_strategy() if plan.strategy == "auto" else plan.strategy
        may_stop_early = plan.target_error is not None or plan.strategy == "pivoted_cholesky"
        if plan.covers_all_pairs and (not may_stop_early or plan.n <= 2):
            return self._from_all_pairs()
        return self._from_entries() if strategy == "entries" else self._from_landmarks(strategy)

    def _automatic_strategy(self) -> str:
        diagonal = self._sample.diagonal / self._sample.diagonal.max()
        is_uneven = diagonal.sum() ** 2 < _UNEVEN_DIAGONAL * len(diagonal) * np.sum(diagonal**2)
        if is_uneven and self._plan.landmarks("pivoted_cholesky"):
            return "pivoted_cholesky"
        return "landmarks" if self._plan.landmarks("landmarks") else "entries"

    def _reaches_target(self, error: float | None) -> bool:
        target = self._plan.target_error
        return target is not None and error is not None and error <= _TARGET_MARGIN * target

    def _steps_to(self, count: int, cautious: int, cost: int) -> Iterator[int]:
        """`count` landmarks or pairs, by way of the `cautious` number that leaves the reserve for repeating batches.

        The reserve is spent last, on a plan of this `cost`, and only if no batch has raised. What is bought thus does
        not depend on how the batches fell.
        """
        evaluator = self._evaluator
        if not self._spends_reserve:
            yield min(count, cautious)
            if count <= cautious or evaluator.has_raised:
                return
            self._spends_reserve, evaluator.guards_spare, evaluator.spare = True, False, self._plan.calls - cost
        yield count

    def _from_landmarks(self, strategy: str) -> Built:
        plan, sample = self._plan, self._sample
        pivots = Pivots(sample, self._choices) if strategy == "pivoted_cholesky" else None
        most = plan.landmarks(strategy)
        self._evaluator.planned = plan.cost(most, strategy)
        for count in plan.rounds(most):
            if len(sample.landmarks) and 8.0 * _COLUMN_COPIES * plan.n * count > available_memory():
                warn(f"The run stops at {len(sample.landmarks):,} landmarks, because more would not fit in memory.")
                break
            sample.reserve(count)
            for step in self._steps_to(count, self._cautious.landmarks(strategy), plan.cost(most, strategy)):
                self._add_landmarks(step, pivots)
            if len(sample.landmarks) >= plan.n - 1:
                return self._from_all_pairs()
            sample.add_pairs(self._choices.pairs(plan.validation_pairs(len(sample.landmarks), strategy)))
            self._evaluator.require_mostly_values()
            fit = fit_landmarks(sample, plan.scale, plan.seed, are_uniform=pivots is None, is_thin=not plan.is_dense)
            error = self._relative_error(fit.rmse, self._predictor(fit))
            if self._reaches_target(error) or len(sample.landmarks) < count:
                break

        scale = "linear" if fit.model.centre is None else "log"
        if not plan.is_dense:
            factor = fit.places.z * sample.lengths[:, None]
            residual = np.maximum(sample.diagonal - row_squares(factor), 0.0)
            kernel = FactoredKernel(factor=factor, residual=residual)
            error = self._relative_error(fit.rmse, kernel.entries, residual=residual)
            return Built(kernel, self._placer(fit.landmarks, model=fit.model), strategy, scale, fit.rmse, error)

        predicted = fit.model.cosines(fit.places.against(fit.places)) * np.outer(sample.lengths, sample.lengths)
        np.fill_diagonal(predicted, sample.diagonal)
        kernel, damping, error = self._restored(predicted, fit.rmse)
        placer = self._placer(fit.landmarks, model=fit.model, places=fit.places, damping=damping)
        return Built(kernel, placer, strategy, scale, fit.rmse, error)

    def _add_landmarks(self, count: int, pivots: Pivots | None) -> None:
        sample = self._sample
        if pivots is not None and pivots.is_usable:
            pivots.extend_to(count)
            self._warn_if_indefinite(pivots)
        if pivots is None or not pivots.is_usable:
            drawn = self._choices.landmarks(count, sample.eligible)
            sample.add_landmarks(drawn[~np.isin(drawn, sample.landmarks)][: count - len(sample.landmarks)])

    def _warn_if_indefinite(self, pivots: Pivots) -> None:
        if pivots.negative_residual is not None and self._plan.strategy != "auto":
            item, residual = pivots.negative_residual
            warn(
                f"The kernel is indefinite: after {len(self._sample.landmarks)} pivots, the residual diagonal of item "
                f"{self._evaluator.name(item)!r} is {residual:.3g}. Pivoted Cholesky does not apply, so the other "
                'landmarks are uniform and the core is truncated. strategy="landmarks" does that from the start.'
            )

    def _from_entries(self) -> Built:
        plan, cost = self._plan, min(self._plan.calls, all_pairs(self._plan.n))
        for count in plan.rounds(cost - plan.n, unit=plan.n):
            if count == all_pairs(plan.n - 1):
                return self._from_all_pairs()
            for step in self._steps_to(count, self._cautious.calls - plan.n, cost):
                self._sample.add_pairs(self._choices.pairs(step))
            self._evaluator.require_mostly_values()
            built = self._completed("entries", n_anchors=-(-2 * step // plan.n))
            if self._reaches_target(built.relative_error) or step < count:
                break
        return built

    def _from_all_pairs(self) -> Built:
        n, sample = self._plan.n, self._sample
        require_memory(8.0 * _DENSE_MATRICES * n * n, f"The whole kernel of {n:,} items", "Lower the budget.")
        codes = sample.unasked_pairs()
        cautious = max(0, self._cautious.calls - self._evaluator.n_evaluations)
        if cautious < len(codes):
            stream(self._plan.seed, "pairs").shuffle(codes)
        for step in self._steps_to(len(codes), cautious, all_pairs(n)):
            sample.add_pairs(codes[:step])
        self._evaluator.require_mostly_values()
        known = sample.dense()
        if np.isnan(known).any():
            built = self._completed("exact", n_anchors=n)
            return built if step == len(codes) else replace(built, strategy="entries")
        kernel, damping, error = self._restored(known, 0.0)
        rmse = norm(kernel.values - known) / n
        return Built(kernel, self._placer(np.arange(n), damping=damping), "exact", "linear", rmse, error)

    def _completed(self, strategy: str, n_anchors: int) -> Built:
        plan, sample = self._plan, self._sample
        if plan.is_dense or strategy == "exact":
            known = sample.dense()
        else:
            i, j, values = sample.scattered()
            ends = tuple(np.concatenate([side, np.arange(plan.n)]) for side in (i, j))
            known = sparse.coo_array((np.concatenate([values, sample.diagonal]), ends), shape=(plan.n, plan.n))
        try:
            completion = complete(known, scale=plan.scale, random_state=plan.seed, progress=self._report)
        except InputError as refusal:
            if plan.scale != "log":
                raise
            # The calls are paid for by now, so a result is worth more than an error.
            warn(f"The linear scale is used instead: {refusal}")
            completion = complete(known, scale="linear", random_state=plan.seed, progress=self._report)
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

    def _placer(self, anchors: Array, **parts: object) -> Placer:
        sample = self._sample
        return Placer(anchors, sample.lengths, sample.divisors, sample.typical_length, **parts)  # type: ignore[arg-type]

    def _restored(self, predicted: Array, rmse: float) -> tuple[FactoredKernel, float, float]:
        """The valid kernel nearest to the known entries and the predicted others, its move, and its error."""
        known = self._sample.dense()
        merged = np.where(np.isnan(known), predicted, known)
        values = nearest_psd(merged, keep_diagonal=True, min_eigenvalue=0, progress=self._report).matrix
        divisors = inverse_or_zero(np.sqrt(self._sample.diagonal))
        damping = norm((values - predicted) * divisors[:, None] * divisors) / np.sqrt(len(values))
        return FactoredKernel(dense=values), damping, self._restored_error(values, known, rmse)

    def _restored_error(self, values: Array, known: Array, rmse: float) -> float:
        """The relative Frobenius error: as it is where the kernel is known, and as estimated elsewhere."""
        unknown, weights = np.isnan(known), np.sqrt(np.outer(self._counts, self._counts))
        error = norm(np.where(unknown, rmse, values - known) * weights)
        return error / norm(np.where(unknown, np.hypot(values, rmse), known) * weights)

    def _predictor(self, fit: Fit) -> Callable[[Array, Array], Array]:
        lengths = self._sample.lengths
        return lambda i, j: fit.model.cosines(fit.places.pairs(i, j)) * lengths[i] * lengths[j]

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
