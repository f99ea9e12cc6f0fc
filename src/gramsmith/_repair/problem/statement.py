"""From the user's arguments to a `Problem`, with every check of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith import _inputs
from gramsmith._errors import InputError
from gramsmith._inputs import entry_name, first_entry
from gramsmith._numerics.linalg import EPS, diagonal_of
from gramsmith._repair.problem.definition import Box, Equalities, Problem
from gramsmith._repair.problem.options import Constraints, RepairOptions
from gramsmith._types import Array, Labels, MatrixLike, Sparse

_MOST_DECIMALS = 22  # the largest power of ten that float64 holds exactly, which exact rounding needs


@dataclass(frozen=True, eq=False)
class Statement:
    """A problem, with the parts of the request that solvers never see."""

    problem: Problem
    original: Array  # symmetric, NaN where the entry is unknown
    wants_definite: bool
    decimals: int | None


def state_problem(A: MatrixLike, options: RepairOptions) -> Statement:
    """Validate the arguments. A box that a fixed value empties is left to be reported as infeasible."""
    for name in ("unit_diagonal", "keep_diagonal", "standardize"):
        _inputs.check_flag(getattr(options, name), name)
    least, decimals = options.min_eigenvalue, options.decimals
    floor = 0.0 if least is None else _inputs.check_number(least, "min_eigenvalue", minimum=0)
    values, labels = _inputs.as_symmetric(A, "A", options.symmetrize)
    n = len(values)
    missing = np.isnan(values)
    has_gaps = bool(np.count_nonzero(missing))

    equalities = _equalities(options.constraints, n, labels)
    if decimals is not None:
        decimals = _check_decimals(decimals, equalities)
    box = _bounds(options.lower, options.upper, n, labels, decimals)
    if options.fixed is not None or options.keep_diagonal or not box.is_diagonal:
        keep = _fixed_mask(options.fixed, options.keep_diagonal, n, labels)
        box = _with_fixed(box, values, keep, options.unit_diagonal, _inputs.round_off_of(A), labels, decimals)
    elif options.unit_diagonal:
        box = _uniform_box(n, 1.0, 1.0)
    deviations = _deviations(values.diagonal(), options.unit_diagonal, labels) if options.standardize else None
    if deviations is not None:
        box = _with_zero_variances(box, values.diagonal() == 0)
    W, row_weights = _weights(options.weights, missing, deviations, labels)

    target = np.where(missing, 0.0, values) if has_gaps else values
    problem = Problem(target, W, box, equalities, floor, row_weights, labels=labels)
    if row_weights is None:
        _require_bounded_diagonal(problem)
        values = values if problem.unknown is None else np.where(problem.unknown, np.nan, values)
    if decimals is not None:
        _require_scale_for(decimals, problem)
    return Statement(problem, values, least is None, decimals)


def _deviations(variances: Array, unit_diagonal: bool, labels: Labels) -> Array:
    """What standardising divides by. A row of zero variance has no scale, and takes the largest."""
    if (bad := ~(variances > 0 if unit_diagonal else variances >= 0)).any():
        i = int(np.argmax(bad))
        raise InputError(
            f"standardize=True needs a positive diagonal, and entry {entry_name(i, i, labels)} is {variances[i]}. "
            "Correct that entry, or give weights instead."
        )
    return np.asarray(np.sqrt(np.where(variances > 0, variances, variances.max() or 1.0)))


def _with_zero_variances(box: Box, is_zero: Array) -> Box:
    """On the correlation scale any change of such a variance is infinite, so it is held, and its row with it."""
    lower, upper = box.lower.copy(), box.upper.copy()
    held = is_zero if box.is_diagonal else np.diag(is_zero)
    lower[held], upper[held] = np.maximum(lower[held], 0), np.minimum(upper[held], 0)
    return Box(lower, upper)


def _weights(
    weights: MatrixLike | None, missing: Array, deviations: Array | None, labels: Labels
) -> tuple[Array, Array | None]:
    n, has_gaps = len(missing), bool(np.count_nonzero(missing))
    if weights is None and deviations is None and not has_gaps:
        return _unit_weights(n)
    W = np.ones((n, n)) if weights is None else _inputs.as_weight_matrix(weights, n, labels)
    if deviations is not None:
        W = W * np.outer(1 / deviations, 1 / deviations)
    if has_gaps:
        W = np.where(missing, 0.0, W)
    w = np.sqrt(W.diagonal())
    is_outer_product = (w > 0).all() and (np.abs(W - np.outer(w, w)) <= 16 * EPS * W).all()
    return W, w if is_outer_product else None


# These two hold no more than a number, cannot be written to, and take longer to make than a small repair's checks.
@lru_cache(maxsize=64)
def _uniform_box(n: int, lower: float, upper: float) -> Box:
    return Box(np.broadcast_to(lower, n), np.broadcast_to(upper, n))


@lru_cache(maxsize=64)
def _unit_weights(n: int) -> tuple[Array, Array]:
    return np.broadcast_to(1.0, (n, n)), np.broadcast_to(1.0, n)


def _fixed_mask(fixed: MatrixLike | None, keep_diagonal: bool, n: int, labels: Labels) -> Array:
    """The entries to keep: a matrix, or a vector if all are on the diagonal."""
    if fixed is None:
        return np.full(n, bool(keep_diagonal))
    marks = np.nan_to_num(_inputs.as_companion(fixed, "fixed", n, labels, unstored=0.0), nan=0.0)
    if (bad := (marks != 0) & (marks != 1)).any():
        i, j = first_entry(bad)
        raise InputError(
            f"fixed must be a mask of True and False (or 1 and 0), and entry {entry_name(i, j, labels)} is "
            f"{marks[i, j]:g}. The values to keep belong in the matrix itself."
        )
    mask: Array = (marks + marks.T) > 0
    diagonal_of(mask)[...] |= bool(keep_diagonal)
    return mask if np.count_nonzero(mask) > np.count_nonzero(mask.diagonal()) else mask.diagonal()


def _bound(value: MatrixLike | None, name: str, absent: float, n: int, labels: Labels) -> Array:
    if value is None:
        return np.full((n, n), absent)
    if getattr(value, "ndim", 0) > 0 or (scalar := _inputs.as_real(value, name)).ndim > 0:
        bound = _inputs.as_companion(value, name, n, labels)
        bound[bound == absent] = np.nan
    elif np.isnan(scalar):
        raise InputError(f"{name} is NaN. Give a number, a matrix, or None for no bound.")
    else:
        bound = np.full((n, n), scalar)
        np.fill_diagonal(bound, np.nan)
    if (bad := bound == -absent).any():
        raise InputError(f"{name} is {-absent} at {entry_name(*first_entry(bad), labels)}. Use NaN for no bound.")
    bound = _inputs.symmetrized(bound, name, labels, remedy="Give both the same bound, or NaN for one.")
    return np.where(np.isnan(bound), absent, bound)


def _bounds(lower: MatrixLike | None, upper: MatrixLike | None, n: int, labels: Labels, decimals: int | None) -> Box:
    if lower is None and upper is None:
        return _uniform_box(n, -np.inf, np.inf)
    low, high = _bound(lower, "lower", -np.inf, n, labels), _bound(upper, "upper", np.inf, n, labels)
    box = Box(low, high) if decimals is None else Box(_round_up(low, decimals), -_round_up(-high, decimals))
    if (crossed := box.lower > box.upper).any():
        i, j = first_entry(crossed)
        number = "number" if decimals is None else f"number with {decimals} decimals"
        raise InputError(
            f"No {number} lies between lower={low[i, j]:.12g} and upper={high[i, j]:.12g} at "
            f"{entry_name(i, j, labels)}. Widen the bounds."
        )
    return box


def _round_up(values: Array, decimals: int) -> Array:
    nearest = np.round(values, decimals)
    return np.where(nearest < values, np.round(nearest + 10.0**-decimals, decimals), nearest)


def _with_fixed(
    box: Box, values: Array, keep: Array, unit_diagonal: bool, noise: float, labels: Labels, decimals: int | None
) -> Box:
    if keep.ndim == 1 and box.is_diagonal:
        values = values.diagonal()
    else:
        box, keep = Box(*box.dense()), np.diag(keep) if keep.ndim == 1 else keep

    def first(mask: Array) -> tuple[str, float]:
        i, j = first_entry(mask) if mask.ndim == 2 else (int(np.argmax(mask)),) * 2
        return entry_name(i, j, labels), float(values[mask][0])

    keep, lower, upper = keep.copy(), box.lower.copy(), box.upper.copy()
    diagonal: Any = slice(None) if box.is_diagonal else np.diag_indices(len(values))
    if unit_diagonal:
        # A computed correlation matrix has ones only to round-off, and a fixed block takes in its diagonal.
        keep[diagonal] &= np.abs(values[diagonal] - 1) > noise
        lower[diagonal], upper[diagonal] = np.maximum(lower[diagonal], 1), np.minimum(upper[diagonal], 1)
    if (bad := keep & np.isnan(values)).any():
        raise InputError(f"Entry {first(bad)[0]} is fixed, but it is unknown (NaN). Give its value, or do not fix it.")
    kept = values[keep]
    digit = 4 * EPS if noise == _inputs.round_off_of(0.0) else float(np.finfo(np.float32).eps)
    if decimals is not None:
        if (bad := keep & (np.abs(np.round(values, decimals) - values) > digit * np.abs(values))).any():
            name, value = first(bad)
            raise InputError(
                f"Entry {name} is fixed at {value!r}, which has more than {decimals} decimals. "
                "Round it first, or raise decimals."
            )
        kept = np.round(kept, decimals)
    lower[keep], upper[keep] = np.maximum(lower[keep], kept), np.minimum(upper[keep], kept)
    return Box(lower, upper)


def _equalities(constraints: Constraints | None, n: int, labels: Labels) -> Equalities | None:
    if constraints is None:
        return None
    form = "constraints must be a sequence of pairs (M, b), each meaning sum(M * X) == b"
    if not isinstance(constraints, Iterable):
        raise InputError(f"{form}, not {type(constraints).__name__}.")
    rows, values = [], []
    for k, pair in enumerate(constraints):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"{form}; item {k} is not a pair. Write a single constraint as [(M, b)].")
        rows.append(_flat_symmetric(pair[0], f"The matrix of constraint {k}", n, labels))
        value = pair[1].item() if isinstance(pair[1], np.ndarray) and pair[1].size == 1 else pair[1]
        values.append(_inputs.check_number(value, f"The value of constraint {k}"))
    return Equalities(sparse.csr_array(sparse.vstack(rows)), np.array(values), n) if rows else None


def _flat_symmetric(M: MatrixLike, name: str, n: int, labels: Labels) -> Sparse:
    """The symmetric part of M, which has the same product with any symmetric X, as one sparse row."""
    entries = sparse.coo_array(_inputs.as_companion(M, name, n, labels, keep_sparse=True))
    i, j = (index.astype(np.int64) for index in entries.coords)
    half = entries.data / 2
    if not np.isfinite(half).all():
        k = int(np.argmin(np.isfinite(half)))
        raise InputError(f"{name} is {half[k]} at {entry_name(i[k], j[k], labels)}. Use 0 to leave an entry out.")
    columns = np.concatenate([i * n + j, j * n + i])
    row = sparse.csr_array((np.tile(half, 2), (np.zeros_like(columns), columns)), shape=(1, n * n))
    row.eliminate_zeros()
    return row


def _require_bounded_diagonal(problem: Problem) -> None:
    if (loose := (problem.weights.diagonal() == 0) & np.isinf(problem.box.diagonal()[1])).any():
        i = int(np.argmax(loose))
        raise InputError(
            f"Diagonal entry {entry_name(i, i, problem.labels)} is unknown (NaN, or of weight 0), so it could grow "
            "without limit. Give it a value with a positive weight, fix it, or give it an upper bound."
        )


def _check_decimals(decimals: int, equalities: Equalities | None) -> int:
    if _inputs.check_integer(decimals, "decimals") > _MOST_DECIMALS:
        raise InputError(f"decimals is {decimals}, and at most {_MOST_DECIMALS} can be kept exactly. Leave it out.")
    if equalities is not None:
        raise InputError("decimals cannot be combined with constraints, which rounding would break. Drop one of them.")
    return int(decimals)


def _require_scale_for(decimals: int, problem: Problem) -> None:
    # A variance too small for its own covariances is a fault to repair, and says nothing of the row's scale.
    sizes = np.maximum(problem.magnitudes, (problem.target * (problem.target / problem.magnitudes)).max(axis=1))
    i = int(np.argmin(sizes))
    if sizes[i] < 10.0**-decimals:
        raise InputError(
            f"decimals={decimals} is too coarse for this scale: entry {entry_name(i, i, problem.labels)} is about "
            f"{problem.magnitudes[i]:.3g} and would be lost in the rounding. Raise decimals, or rescale the matrix."
        )
