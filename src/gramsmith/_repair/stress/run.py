"""Each scenario as a repair with fixed entries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InfeasibleError, InputError, warn
from gramsmith._inputs import entry_name, list_names, with_labels
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._progress import Report, reporter
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._repair.record import Terms
from gramsmith._repair.result import Repaired
from gramsmith._repair.run import repair
from gramsmith._repair.stress.reach import impossible
from gramsmith._repair.stress.result import Asked, ImpossibleStress, Scenarios, Stress
from gramsmith._repair.stress.scenario import Demands, Scenario, demands_of, plain
from gramsmith._results import details_of
from gramsmith._types import Array, MatrixLike

_PRINTED_ONE = 1e-6  # a diagonal this near to 1 is that of a correlation matrix
_UNITS = (None, "correlation", "covariance")
_KEPT_MATRICES = 3  # by each result


def stress_one(
    C: MatrixLike, scenario: Scenario, options: RepairOptions, units: str | None, progress: bool | Report
) -> Stress:
    base = _Base(C, options)
    demands = base.demands(scenario)
    result = base.stressed(demands, base.units([demands], units), progress, advise=True)
    return result if isinstance(result, Stress) else result.matrix


def stress_each(
    C: MatrixLike,
    scenarios: Mapping[Any, Scenario],
    options: RepairOptions,
    units: str | None,
    progress: bool | Report,
    *,
    quiet: bool = False,
) -> Scenarios:
    """`quiet` is for a caller that says itself which are impossible."""
    if not isinstance(scenarios, Mapping) or not scenarios:
        raise InputError('scenarios must map at least one name to its scenario, as in {"crash": {("a", "b"): 0.9}}.')
    base, each, results = _Base(C, options), {}, list[Stress | ImpossibleStress]()
    n = len(base.values)
    require_memory(8.0 * n * n * _KEPT_MATRICES * len(scenarios), f"{len(scenarios):,} scenarios", "Run fewer at once.")
    _inputs.check_choice(units, "units", _UNITS)
    try:
        for name, scenario in scenarios.items():
            each[name] = base.demands(scenario)
        scale = base.units(each.values(), units)
        with reporter(progress) as report:
            for name, demands in each.items():
                report("Scenarios", len(results), len(each), str(name))
                results.append(base.stressed(demands, scale, False, advise=not results))
    except InputError as error:
        raise InputError(f"In scenario {name!r}: {error}") from None
    failed = [name for name, result in zip(each, results, strict=True) if isinstance(result, ImpossibleStress)]
    if failed and not quiet:
        warn(f"No valid matrix holds {list_names(failed)}. The summary of the scenarios says why.")
    return Scenarios(list(each), results)


class _Base:
    """The matrix and the options, checked once for all scenarios."""

    def __init__(self, C: MatrixLike, options: RepairOptions) -> None:
        options.control()  # a faulty limit is no scenario's fault
        self.values, self.labels = _inputs.as_symmetric(C, "C", options.symmetrize)
        n, diagonal = len(self.values), diagonal_of(self.values)
        is_one = np.abs(diagonal - 1) <= max(_PRINTED_ONE, _inputs.round_off_of(C))
        self.is_correlation = options.unit_diagonal or bool((is_one | np.isnan(diagonal)).all())
        if self.is_correlation:
            diagonal[is_one] = 1
        elif (bad := ~(diagonal >= 0)).any():
            k = int(np.argmax(bad))
            raise InputError(
                f"A stress keeps the variances, and entry {entry_name(k, k, self.labels)} is {diagonal[k]}. Correct it."
            )
        self.options = replace(
            options, unit_diagonal=self.is_correlation, keep_diagonal=options.keep_diagonal or not self.is_correlation,
            constraints=list(options.constraints) if isinstance(options.constraints, Iterable) else options.constraints,
        )  # fmt: skip
        self.fixed: Array = np.zeros((n, n), bool)
        if options.fixed is not None:
            self.fixed = _inputs.as_companion(options.fixed, "fixed", n, self.labels, unstored=0.0)
        self.original = self.values
        if options.weights is not None:  # which may make entries unknown
            W = _inputs.as_weight_matrix(options.weights, n, self.labels)
            is_held = (self.fixed > 0) | (self.fixed.T > 0) | np.eye(n, dtype=bool)
            self.original = np.where((W > 0) | is_held, self.values, np.nan)

    def demands(self, scenario: Scenario) -> Demands:
        variances = np.ones(len(self.values)) if self.is_correlation else self.values.diagonal()
        return demands_of(scenario, variances, self.labels)

    def units(self, scenarios: Iterable[Demands], units: str | None) -> Array:
        """For each object, what a scenario's value is multiplied by."""
        _inputs.check_choice(units, "units", _UNITS)
        n = len(self.values)
        if self.is_correlation or units == "covariance":
            return np.ones(n)
        deviations = np.sqrt(self.values.diagonal())
        if units is None:
            units = _guessed_units(list(scenarios), deviations)
        return deviations if units == "correlation" else np.ones(n)

    def stressed(
        self, demands: Demands, units: Array, progress: bool | Report, *, advise: bool
    ) -> Stress | ImpossibleStress:
        i, j = np.divmod(demands.places, len(units))
        values = demands.values * units[i] * units[j]
        if self.options.decimals is not None and (units != 1).any():
            values = np.round(values, _inputs.check_integer(self.options.decimals, "decimals"))
        asked = Asked(demands.places, values)
        target = with_labels(asked.put_in(self.values), self.labels)
        options = replace(self.options, fixed=Asked(demands.places, np.ones(1)).put_in(self.fixed))
        try:
            found = repair(target, options, progress, advise=advise)
        except InfeasibleError as error:
            problem = state_problem(target, options).problem
            bounds = state_problem(target, replace(options, fixed=None)).problem.box
            message, ranges = impossible(error, problem, bounds, demands, units)
            details = Repaired(self.original, self.original, self.labels, options.settings())
            ranges = {(plain(key[0]), plain(key[1])): ends for key, ends in ranges.items()}
            return ImpossibleStress(
                message, error.conflicts, ranges, error.certificate, asked, Terms.of(problem), details
            )
        return replace(Stress(**vars(found), _asked=asked), _details=details_of(found)._replace(original=self.original))


def _guessed_units(scenarios: Sequence[Demands], deviations: Array) -> str:
    sizes = np.abs(np.concatenate([demands.values for demands in scenarios]))
    i, j = np.divmod(np.concatenate([demands.places for demands in scenarios]), len(deviations))
    if (sizes > 1).any() or not sizes.any():
        return "covariance"
    if (sizes > deviations[i] * deviations[j]).any():
        warn(
            "The matrix holds covariances, and some values are too large to be any. So all were taken as "
            'correlations. Say so with units="correlation", or pass units="covariance".'
        )
        return "correlation"
    warn(
        'The matrix holds covariances, so the values were taken as covariances too. Say so with units="covariance", '
        'or pass units="correlation".'
    )
    return "covariance"
