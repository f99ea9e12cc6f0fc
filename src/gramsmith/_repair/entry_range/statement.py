"""The valid completions of a matrix, as a problem. Every range is taken over these."""

from dataclasses import replace

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InputError
from gramsmith._inputs import entry_name
from gramsmith._numerics.linalg import diagonal_of
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._types import Array, Labels

ADVICE = "Mark an entry as unknown (NaN) to drop it, or repair the matrix first."


def completions(
    values: Array, labels: Labels, options: RepairOptions, round_off: float, freed: tuple[int, int] | None = None
) -> Problem:
    """The constraints, in a problem whose weights and target do no more than give each row its scale.

    The entry `freed` counts as unknown. `values` is overwritten.
    """
    if options.unit_diagonal:
        diagonal_of(values)[np.abs(values.diagonal() - 1) <= round_off] = 1
    n, known = len(values), ~np.isnan(values)
    held = known
    if options.fixed is not None:
        held = np.nan_to_num(_inputs.as_companion(options.fixed, "fixed", n, labels, unstored=0.0), nan=0.0)
        diagonal_of(held)[...] = known.diagonal()
    if freed is not None:
        held[freed] = held[freed[::-1]] = False
    i = freed[0] if freed is not None and freed[0] == freed[1] else None
    # A stand-in for each free diagonal entry gets the statement past the rule that is checked below instead.
    diagonal_of(values)[~held.diagonal().astype(bool)] = 1
    problem = state_problem(_inputs.with_labels(values, labels), replace(options, fixed=held)).problem

    caps, loose = problem.box.diagonal()[1], np.isinf(problem.box.diagonal()[1])
    if i is not None and not is_in_equality(problem, i):
        loose[i] = False
    if loose.any():
        k = int(np.argmax(loose))
        raise InputError(
            f"Diagonal entry {entry_name(k, k, labels)} is free, so it could grow without limit. Give it an upper "
            "bound or a value, or pass unit_diagonal=True for a correlation matrix."
        )
    sizes = caps.copy()
    if i is not None:
        lower, upper = (side[0] for side in problem.box.dense(slice(i, i + 1)))
        others = (np.arange(n) != i) & (caps > 0)
        least = ((np.clip(0.0, lower, upper)[others] / np.sqrt(caps[others])) ** 2).max(initial=problem.floor)
        sizes[i] = min(caps[i], least or caps[others].max(initial=0) or 1.0)
    diagonal_of(problem.target)[...] = np.where(problem.box.diagonal()[0] == caps, problem.target.diagonal(), sizes)
    return replace(problem, weights=np.broadcast_to(1.0, (n, n)), row_weights=np.ones(n))


def is_in_equality(problem: Problem, i: int) -> bool:
    return problem.equalities is not None and bool((problem.equalities.operator.indices == i * problem.n + i).any())
