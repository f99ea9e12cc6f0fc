"""Spending the budget."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramsmith._budget import adaptive, shortlists
from gramsmith._budget.building import Builder, Built
from gramsmith._budget.choices import Choices, stream
from gramsmith._budget.evaluate.evaluator import Evaluator
from gramsmith._budget.pivots import Pivots
from gramsmith._budget.plan import Plan, all_pairs, reserve_of
from gramsmith._budget.sample import Sample
from gramsmith._budget.selection import fit_landmarks
from gramsmith._complete.proxy.assessment import FEWEST_TO_TEST, assess, telling_pairs
from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.rows import require_room
from gramsmith._complete.proxy.views import Proxy, blank_proxy
from gramsmith._errors import warn
from gramsmith._memory import available_memory, require_memory
from gramsmith._progress import Report
from gramsmith._types import Array

_TARGET_MARGIN = 0.9  # stopping at the first estimate below the target would favour those that are too low
_UNEVEN_DIAGONAL = 1 / 3  # the effective share of objects that carry the trace, below which uniform draws miss them
_FEWEST_TO_ADAPT = 20  # pairs
_SECOND_LOOK = 80  # pairs that a proxy may choose, to prove itself where random ones have not
# Peak memory, with room to spare: in copies of the landmarks' columns, in n by n matrices, and for a pair.
_COLUMN_COPIES, _DENSE_MATRICES, _BYTES_A_PAIR = 6, 14, 120


class Run:
    """One approximation. `counts` says how often each distinct object occurs among the user's items."""

    def __init__(self, plan: Plan, evaluator: Evaluator, counts: Array, side: SideData | None, report: Report) -> None:
        self._plan, self._evaluator, self._side, self._report = plan, evaluator, side, report
        self._proxy: Proxy | None = None
        self._require_memory()
        evaluator.planned = min(plan.calls, all_pairs(plan.n))
        if plan.max_landmarks is not None:
            evaluator.planned = min(evaluator.planned, plan.cost(plan.landmarks("landmarks"), "pivoted_cholesky"))
        self._spends_reserve = False
        evaluator.spare = plan.calls - min(self._cautious.calls, all_pairs(plan.n))
        evaluator.guards_spare = evaluator.is_batched and evaluator.spare > 0
        self._sample = Sample(evaluator, plan.n, plan.seed, normalize=plan.normalize, is_distance=bool(plan.distances))
        self._choices = Choices(plan.n, plan.seed, evaluator)
        self._builder = Builder(plan, self._sample, counts, report)

    @property
    def _cautious(self) -> Plan:
        return self._plan.with_reserve if self._evaluator.is_batched else self._plan

    def _require_memory(self) -> None:
        """Before the first call, not after the last."""
        plan, n = self._plan, self._plan.n
        if plan.is_dense and not plan.covers_all_pairs and (self._side is not None or plan.strategy == "adaptive"):
            require_room(n, self._side or blank_proxy(n).data)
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
        if plan.distances is not None:
            self._add_uniform(plan.probe)
            self._sample.settle_decay(plan.distances, plan.gamma)
        may_stop_early = plan.target_error is not None or plan.strategy == "pivoted_cholesky"
        if plan.covers_all_pairs and (not may_stop_early or plan.n <= 2):
            return self._from_all_pairs()
        if self._side is not None:
            self._proxy = self._proxy_if_useful(self._side)
        strategy = self._automatic_strategy() if plan.strategy == "auto" else plan.strategy
        if strategy == "adaptive" and not plan.is_dense and self._plan.for_landmarks_alone.landmarks("landmarks"):
            return self._from_shortlists()
        if strategy == "adaptive" and plan.is_dense and plan.n_pairs >= _FEWEST_TO_ADAPT:
            return self._from_rows()
        return self._from_entries() if strategy in ("entries", "adaptive") else self._from_landmarks(strategy)

    def _proxy_if_useful(self, side: SideData) -> Proxy | None:
        """It is tried on as many pairs as landmarks would be checked on, so that a useless one has cost nothing.

        Random pairs seldom meet the few near ones of which a proxy may know, so it can name the last of them itself.
        """
        plan, sample = self._plan, self._sample
        count = plan.validation_pairs(plan.rounds(self._cautious.landmarks("landmarks"))[0], "landmarks")
        second = _SECOND_LOOK if count >= FEWEST_TO_TEST else 0
        first = max(count - second, sample.n_scattered)  # distances have bought theirs already
        self._plan = replace(plan, probe=count)
        self._add_uniform(first)
        assessment = assess(side, *sample.scattered(), sample.diagonal)
        if second and not assessment.is_convincing:
            i, j = telling_pairs(assessment.proxy, self._choices.turn_order(0), second)
            sample.add_aimed_pairs(np.minimum(i, j).astype(np.int64) * plan.n + np.maximum(i, j))
            self._plan = replace(plan, probe=max(count, sample.n_scattered))
            assessment = assess(side, *sample.scattered(), sample.diagonal)
        return assessment.proxy_or_warning()

    def _add_uniform(self, count: int) -> None:
        """Those that a proxy chose count among them."""
        self._sample.add_pairs(self._choices.pairs(max(0, count - len(self._sample.aimed))))
        self._evaluator.require_mostly_values()

    def _automatic_strategy(self) -> str:
        if self._proxy is not None:
            return "adaptive"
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
            self._add_uniform(plan.validation_pairs(len(sample.landmarks), strategy))
            fit = fit_landmarks(sample, plan.scale, plan.seed, are_uniform=pivots is None, is_thin=not plan.is_dense)
            if self._reaches_target(self._builder.error_of(fit)) or len(sample.landmarks) < count:
                break

        return self._builder.from_landmarks(fit, strategy)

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
                self._add_uniform(step)
            built = self._builder.from_entries("entries", -(-2 * step // plan.n), self._proxy)
            if self._reaches_target(built.relative_error) or step < count:
                break
        return built

    def _from_rows(self) -> Built:
        plan, sample = self._plan, self._sample
        buyer = adaptive.Buyer(sample, self._choices, self._proxy or blank_proxy(plan.n), plan.scale, self._report)
        self._evaluator.planned, rounds = plan.n + plan.n_pairs, adaptive.ROUNDS
        stages = plan.rounds(plan.n_pairs, unit=plan.n)
        for count in stages:
            if count == all_pairs(plan.n - 1):
                return self._from_all_pairs()
            uniform = max(int(adaptive.UNIFORM_SHARE * count), plan.probe, min(count // 2, FEWEST_TO_TEST))
            buyer.add_uniform(uniform, max(0, min(count, self._cautious.n_pairs) - sample.n_scattered))
            self._evaluator.require_mostly_values()
            self._buy_in_rounds(buyer, count, self._cautious.n_pairs, rounds)
            held, rounds = buyer.held_out(polished=count == stages[-1]), 2
            if count != stages[-1] and self._reaches_target(self._builder.reached(buyer.predictions(), held)):
                break
        return self._builder.from_rows(buyer.finish(), held)

    def _from_shortlists(self) -> Built:
        """Landmarks give the factor, as if theirs were the whole budget. The rest is then a budget of its own."""
        whole, evaluator = self._plan, self._evaluator
        self._plan = whole.for_landmarks_alone
        evaluator.spare = self._plan.calls - self._cautious.calls
        built = self._from_landmarks("landmarks")
        count = min(whole.for_neighbours, all_pairs(whole.n) - evaluator.n_evaluations)
        evaluator.planned = evaluator.n_evaluations + count
        self._plan, self._spends_reserve = replace(whole, calls=evaluator.planned), False
        reserve = reserve_of(count) if evaluator.is_batched else 0
        evaluator.spare, evaluator.guards_spare = reserve, reserve > 0
        buyer = shortlists.Shortlists(
            self._sample, self._choices, self._proxy, built.kernel.factor, count, self._report
        )
        total = self._sample.n_scattered + count
        self._buy_in_rounds(buyer, total, total - reserve, shortlists.ROUNDS)
        return self._builder.with_neighbours(built)

    def _buy_in_rounds(
        self, buyer: adaptive.Buyer | shortlists.Shortlists, count: int, cautious: int, rounds: int
    ) -> None:
        """Until the sample has `count` scattered pairs. The last round is chosen whole, and paid for in steps."""
        sample = self._sample
        for left in range(rounds, 0, -1):
            had = sample.n_scattered
            goal = count if left == 1 else had + (min(count, cautious) - had) // left
            if goal <= had:
                continue
            codes = buyer.choose(goal - had)
            new = codes[~sample.has(codes)]
            for step in self._steps_to(goal, cautious, self._evaluator.planned):
                sample.add_pairs(new[: max(0, step - had)])
            buyer.learn(codes[sample.has(codes)])
            self._evaluator.require_mostly_values()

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
            built = self._builder.from_entries("exact", n, None)
            return built if step == len(codes) else replace(built, strategy="entries")
        return self._builder.from_all_pairs(known)
