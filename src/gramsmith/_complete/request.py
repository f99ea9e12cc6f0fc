"""From the arguments of `complete` to a checked request."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._complete.distances import POWER_OF, Decay, from_distances
from gramsmith._complete.observed import Observed
from gramsmith._complete.selection import Choices
from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_symmetric, as_weight_matrix, check_choice, check_integer, check_positive
from gramsmith._inputs.matrices import as_weights
from gramsmith._kernels.factored import DENSE_LIMIT
from gramsmith._repair.problem.options import HARD, OF_THE_SOLVER, RepairOptions
from gramsmith._types import Array, MatrixLike

METHODS = ("auto", "low_rank", "sdp", "spectral")
_PASSED_ON = [name for name in vars(RepairOptions()) if name not in ("unit_diagonal", "weights", "symmetrize")]


@dataclass(frozen=True, eq=False)
class Request:
    observed: Observed
    values: Array | None  # the kernel with NaN in its gaps; None if the result is to be thin
    weights: Array | None  # beside `values`
    method: str  # "auto" only if the held-out entries are to decide
    choices: Choices
    absent_is_small: bool
    decay: Decay | None
    options: RepairOptions
    says_keep_diagonal: bool  # either way; otherwise the method chooses


def check_request(
    K: MatrixLike,
    *,
    method: str,
    rank: int | None,
    ridge: float | None,
    scale: str,
    absent: str,
    weights: MatrixLike | None,
    distances: bool | str,
    gamma: float | None,
    symmetrize: str | None,
    repair_options: dict[str, Any],
) -> Request:
    check_choice(method, "method", METHODS)
    check_choice(scale, "scale", ("auto", "linear", "log"))
    check_choice(absent, "absent", ("unknown", "small"))
    check_choice(distances, "distances", (False, True, *POWER_OF))
    if gamma is not None and not distances:
        raise InputError("gamma says how distances become a kernel. Pass distances=True with it, or leave it out.")
    gamma = None if gamma is None else check_positive(gamma, "gamma")
    choices = Choices(
        None if rank is None else check_integer(rank, "rank", minimum=1),
        None if ridge is None else check_positive(ridge, "ridge"),
        scale,
    )
    options, is_small = _known_options(repair_options), absent == "small"
    method = _settled_method(method, choices, options, is_small, weights is not None)

    stays_sparse = sparse.issparse(K) and np.shape(K)[0] > DENSE_LIMIT and method != "sdp"  # type: ignore[arg-type]
    given, labels = as_symmetric(K, "K", symmetrize, keep_sparse=stays_sparse)
    if stays_sparse:
        W = None if weights is None else as_weights(weights, given.shape[0], labels, keep_sparse=True)
        observed, values, W = Observed.from_sparse(given, W, labels), None, None
    else:
        values, W = given, None if weights is None else as_weight_matrix(weights, len(given), labels)
        observed = Observed.from_dense(given, W, labels)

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
    says_keep_diagonal = repair_options.get("keep_diagonal") is not None
    return Request(observed, values, W, method, choices, is_small, decay, options, says_keep_diagonal)


def _known_options(options: dict[str, Any]) -> RepairOptions:
    for name in options:
        if name not in _PASSED_ON:
            close = get_close_matches(name, [*_PASSED_ON, "method", "rank", "ridge", "absent", "weights", "distances"])
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"complete() got an unexpected keyword argument {name!r}.{hint}")
    return RepairOptions(**{name: value for name, value in options.items() if value is not None})


def _settled_method(method: str, choices: Choices, options: RepairOptions, is_small: bool, weighted: bool) -> str:
    """The method as far as the keywords decide it. Refuses a keyword that the method would have to ignore."""
    hard = [name for name in HARD if name in options.given()]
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


def _require_fit_for_thin(n: int, choices: Choices, options: RepairOptions, weighs_absent: bool) -> None:
    refused = [name for name in options.given() if name not in OF_THE_SOLVER]
    refused += ['scale="log"'] * (choices.scale == "log") + ['weights with absent="small"'] * weighs_absent
    if refused:
        raise InputError(
            f"{refused[0]} needs a dense result, and with {n:,} objects, above {DENSE_LIMIT:,}, the result is a thin "
            "factor. Leave it out."
        )
