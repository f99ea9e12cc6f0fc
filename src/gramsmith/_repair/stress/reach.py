"""Of an impossible scenario: how far each of the values in conflict could go, while the others hold."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gramsmith._errors import GramsmithError, InfeasibleError
from gramsmith._inputs import label_of
from gramsmith._repair.entry_range.api import find_range
from gramsmith._repair.problem.definition import Box, Problem
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.stress.scenario import Demands, key_name
from gramsmith._types import Array

Ranges = dict[tuple[Hashable, Hashable], tuple[float, float]]
_MOST_NAMED = 10
_MOST_OBJECTS, _MOST_TIED = 80, 500  # of a range's problem, which then takes about a second
_MOST_ITERATIONS = 200
_DIGITS = 4


class _Asked(NamedTuple):
    """Entries that share one value."""

    key: tuple[Hashable, Hashable]
    places: Array
    value: float


def impossible(
    error: InfeasibleError, problem: Problem, bounds: Box, demands: Demands, units: Array
) -> tuple[str, Ranges]:
    """The repair's error in the scenario's terms. `bounds` is the box without any fixed entry.

    An entry is its value times the `units` of its two objects.
    """
    position = {label_of(k, problem.labels): k for k in range(problem.n)}
    conflicts = np.array([sorted(map(position.__getitem__, pair)) for pair in error.conflicts], int).reshape(-1, 2)
    held = np.equal(*problem.box.dense())
    everyone = np.flatnonzero((np.count_nonzero(held, axis=1) > 1) | np.isin(np.arange(problem.n), conflicts))
    ranges, clauses = {}, []
    for asked in list(_in_conflict(conflicts @ [problem.n, 1], demands, problem))[:_MOST_NAMED]:
        for objects in (everyone, np.unique(conflicts)):
            if (ends := _range(problem, bounds, asked, objects, units)) is not None:
                ranges[asked.key] = ends
                alone = " as far as this conflict goes" * (len(objects) < len(everyone))
                low, high = (f"{_inwards(end, side):.{_DIGITS}g}" for end, side in zip(ends, (1, -1), strict=True))
                clauses.append(f"{key_name(asked.key)}, set to {asked.value:.12g}, can go from {low} to {high}{alone}")
                break
    cause, _, remedy = str(error).partition(" Change or drop")
    cause = cause.replace("The constraints are infeasible", "The scenario is impossible")
    advice = (
        f" While the others hold, {'; '.join(clauses)}." if clauses else " Change or drop some of these." * bool(remedy)
    )
    return cause + advice, ranges


def _in_conflict(places: Array, demands: Demands, problem: Problem) -> Iterator[_Asked]:
    """A block that was set to one value moves as a whole, and any other entry alone."""
    chosen = np.isin(demands.places, places)
    for source in np.unique(demands.sources[chosen]).tolist():
        own = demands.sources == source
        if np.ptp(demands.values[own]) == 0:
            yield _Asked(demands.keys[source], demands.places[own], demands.values[own][0])
            continue
        for k in np.flatnonzero(own & chosen):
            i, j = (label_of(end, problem.labels) for end in divmod(int(demands.places[k]), problem.n))
            yield _Asked((i, j), demands.places[k : k + 1], demands.values[k])


def _range(problem: Problem, bounds: Box, asked: _Asked, objects: Array, units: Array) -> tuple[float, float] | None:
    """Among these objects alone, and without the linear constraints. None if no value will do, or it is too dear."""
    ends = np.array(np.divmod(asked.places, problem.n))
    i, j = np.searchsorted(objects, ends[:, np.isin(ends, objects).all(axis=0)])
    members, least = np.unique(ends), -np.inf
    if len(members) * (len(members) - 1) == 2 * len(asked.places):
        # The sum of a whole block's objects, each over its unit, must have a variance.
        least = -np.sum(problem.magnitudes[members] / units[members] ** 2) / (2 * len(asked.places))
    m, units = len(objects), units[objects]
    if len(i) > _MOST_TIED or (m > _MOST_OBJECTS and len(i) > 1):
        return None
    lower, upper = (side[np.ix_(objects, objects)] for side in problem.box.dense())
    for side, bound in zip((lower, upper), bounds.dense(), strict=True):
        side[i, j] = side[j, i] = bound[objects[i], objects[j]]
    inverse = 1 / (units[i] * units[j])
    ties = [
        (sparse.coo_array((inverse[[0, k]] * [1, -1], (i[[0, k]], j[[0, k]])), (m, m)), 0.0) for k in range(1, len(i))
    ]
    options = RepairOptions(lower=lower, upper=upper, constraints=ties, min_eigenvalue=problem.floor)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a range in doubt is left out
            known = np.where(lower == upper, upper, np.nan)
            low, high, is_accurate = find_range(known, i[0], j[0], replace(options, max_iter=_MOST_ITERATIONS), False)
    except GramsmithError:
        return None
    low, high = float(max(low * inverse[0], least)), float(high * inverse[0])
    return (low, high) if is_accurate and low <= high else None


def _inwards(end: float, side: int) -> float:
    """Rounded so that the value which is shown is possible."""
    step = 10.0 ** (np.floor(np.log10(abs(end) or 1.0)) + 1 - _DIGITS)
    return float(side * np.ceil(side * end / step - 1e-3) * step) + 0.0
