"""From the arguments of `complete` to a checked request."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith import _inputs
from gramsmith._complete.distances import POWER_OF, Decay, from_distances
from gramsmith._complete.observed import Observed
from gramsmith._complete.reading import attached_labels, read_sparse
from gramsmith._complete.selection import Choices
from gramsmith._errors import InputError, warn
from gramsmith._kernels.factored import DENSE_LIMIT
from gramsmith._numerics.linalg import Array

METHODS = ("auto", "low_rank", "sdp", "spectral")
HARD_CONSTRAINTS = ("fixed", "lower", "upper", "constraints")
# Keywords of `nearest_psd` that any dense result can honour in its final repair, and those that only steer a solver.
_OF_THE_RESULT = ("keep_diagonal", "standardize", "min_eigenvalue", "decimals")
_OF_THE_SOLVER = ("solver", "tol", "max_iter", "max_time")


@dataclass(frozen=True, eq=False)
class Request:
    observed: Observed
    values: Array | None  # the kernel with NaN in its gaps; None if the result is to be thin
    weights: Array | None  # beside `values`
    method: str  # "auto" only if the held-out entries are to decide
    choices: Choices
    absent_is_small: bool
    decay: Decay | None
    repair_options: dict[str, Any]


def check_request(
    K: Any,
    *,
    method: str,
    rank: int | None,
    ridge: float | None,
    scale: str,
    absent: str,
    weights: Any,
    distances: bool | str,
    gamma: float | None,
    symmetrize: str | None,
    repair_options: dict[str, Any],
) -> Request:
    _inputs.check_choice(method, "method", METHODS)
    _inputs.check_choice(scale, "scale", ("auto", "linear", "log"))
    _inputs.check_choice(absent, "absent", ("unknown", "small"))
    _inputs.check_choice(distances, "distances", (False, True, *POWER_OF))
    if gamma is not None and not distances:
        raise InputError("gamma says how distances become a kernel. Pass distances=True with it, or leave it out.")
    gamma = None if gamma is None else _inputs.check_number(gamma, "gamma", minimum=0, strict=True)
    choices = Choices(
        None if rank is None else _inputs.check_integer(rank, "rank", minimum=1),
        None if ridge is None else _inputs.check_number(ridge, "ridge", minimum=0, strict=True),
        scale,
    )
    options, is_small = _known_options(repair_options), absent == "small"
    method = _settled_method(method, choices, options, is_small, weights is not None)

    if sparse.issparse(K) and K.shape[0] > DENSE_LIMIT and method != "sdp":
        observed, values, W = read_sparse(K, weights, symmetrize), None, None
    else:
        values, labels = _inputs.as_symmetric(K, "K", symmetrize)
        labels = attached_labels(K) if labels is None else labels
        W = None if weights is None else _inputs.as_weights(weights, len(values), labels)
        observed = Observed.from_dense(values, W, labels)

    decay = None
    if distances:
        observed, decay = from_distances(observed, distances if isinstance(distances, str) else "gaussian", gamma)
        if values is not None:
            values = decay(values)
            np.fill_diagonal(values, 1.0)
    elif observed.n_pairs and (observed.diagonal == 0).all() and observed.values.min() >= 0 < observed.values.max():
        warn("K has a zero diagonal and positive entries, as distances have. If they are, pass distances=True.")

    if method == "auto" and values is not None and observed.n_gaps == 0 and not np.isnan(observed.diagonal).any():
        method = "sdp"
    if observed.n > DENSE_LIMIT and method != "sdp":
        _require_fit_for_thin(observed.n, choices, options, is_small and weights is not None)
        values = W = None
    return Request(observed, values, W, method, choices, is_small, decay, options)


def _known_options(options: dict[str, Any]) -> dict[str, Any]:
    known = HARD_CONSTRAINTS + _OF_THE_RESULT + _OF_THE_SOLVER
    for name in options:
        if name not in known:
            close = get_close_matches(name, [*known, "method", "rank", "ridge", "absent", "weights", "distances"], 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"complete() got an unexpected keyword argument {name!r}.{hint}")
    return {name: value for name, value in options.items() if value is not None}


def _settled_method(method: str, choices: Choices, options: dict[str, Any], is_small: bool, weighted: bool) -> str:
    """The method as far as the keywords decide it. Refuses a keyword that the method would have to ignore."""
    hard = [name for name in HARD_CONSTRAINTS if name in options]
    of_model = [name for name, value in vars(choices).items() if value not in (None, "auto")]
    if is_small and (idle := [name for name in of_model if name != "rank"]):
        raise InputError(f'{idle[0]} has no use with absent="small", which leaves nothing to predict. Leave it out.')
    if method == "auto":
        if hard or (is_small and weighted and not of_model):
            method = "sdp"
        elif of_model:
            method = "low_rank"
        elif is_small:
            method = "spectral"
    if hard and method != "sdp":
        raise InputError(f'method="{method}" cannot hold {hard[0]}. Use method="sdp", or leave it out.')
    if of_model and method != "low_rank":
        cause = f"{hard[0]} needs" if hard else "this is"
        raise InputError(
            f'{of_model[0]} belongs to method="low_rank", and {cause} method="{method}". Drop one of them.'
        )
    if weighted and method == "spectral":
        raise InputError('method="spectral" takes no weights. Use "low_rank" or "sdp", or leave them out.')
    return method


def _require_fit_for_thin(n: int, choices: Choices, options: dict[str, Any], weighs_absent: bool) -> None:
    refused = [name for name in _OF_THE_RESULT if options.get(name, False) is not False]
    refused += ['scale="log"'] * (choices.scale == "log") + ['weights with absent="small"'] * weighs_absent
    if refused:
        raise InputError(
            f"{refused[0]} needs a dense result, and with {n:,} objects, above {DENSE_LIMIT:,}, the result is a thin "
            "factor. Leave it out."
        )
