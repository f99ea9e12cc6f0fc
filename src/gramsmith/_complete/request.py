"""From the arguments of `complete` to a checked request."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith._complete.distances import Decay, check_distances, from_distances
from gramsmith._complete.observed import Observed
from gramsmith._complete.proxy.assessment import assess
from gramsmith._complete.proxy.inputs import SideData, as_side_data
from gramsmith._complete.proxy.rows import require_room
from gramsmith._complete.proxy.views import Proxy
from gramsmith._complete.selection import Choices
from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_symmetric, as_weight_matrix, check_choice, check_integer, check_positive, with_absent
from gramsmith._inputs.absent import warn_of_absent
from gramsmith._inputs.matrices import as_weights
from gramsmith._kernels.factored import DENSE_LIMIT
from gramsmith._repair.problem.options import HARD, OF_THE_SOLVER, RepairOptions
from gramsmith._types import Array, MatrixLike

METHODS = ("auto", "low_rank", "sdp", "spectral")
# The default of `absent`. It is a second object of that text, so that a caller who spells it out is not warned.
UNSAID = "UNKNOWN".lower()
_PASSED_ON = [name for name in vars(RepairOptions()) if name not in ("unit_diagonal", "weights", "symmetrize")]
_OWN_KEYWORDS = ("method", "rank", "ridge", "absent", "weights", "distances", "proxy", "features")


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
    absent_is_zero: bool
    had_proxy: bool
    proxy: Proxy | None  # if it is worth using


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
    proxy: MatrixLike | None,
    features: MatrixLike | None,
    repair_options: dict[str, Any],
) -> Request:
    check_choice(method, "method", METHODS)
    check_choice(scale, "scale", ("auto", "linear", "log"))
    check_choice(absent, "absent", ("unknown", "zero", "small"))
    kind, gamma = check_distances(distances, gamma)
    choices = Choices(
        None if rank is None else check_integer(rank, "rank", minimum=1),
        None if ridge is None else check_positive(ridge, "ridge"),
        scale,
    )
    options, is_small = _known_options(repair_options), absent == "small"
    if proxy is not None or features is not None:
        _require_prediction("features" if proxy is None else "proxy", method, options, is_small)
    elif absent == "zero" and _is_large_and_sparse(K) and method != "sdp" and not distances:
        is_small = not np.isnan(sparse.csr_array(K).data).any()  # the same thing, without an n by n array
    if absent == "zero" and not is_small:
        K = with_absent(K, absent, "K")
    method = _settled_method(method, choices, options, is_small, weights is not None)

    stays_sparse = _is_large_and_sparse(K) and method != "sdp"
    given, labels = as_symmetric(K, "K", symmetrize, keep_sparse=stays_sparse)
    if stays_sparse:
        W = None if weights is None else as_weights(weights, given.shape[0], labels, keep_sparse=True)
        observed, values, W = Observed.from_sparse(given, W, labels), None, None
    else:
        values, W = given, None if weights is None else as_weight_matrix(weights, len(given), labels)
        observed = Observed.from_dense(given, W, labels)
    if absent is UNSAID and sparse.issparse(K):
        warn_of_absent(2 * observed.n_gaps + int(np.isnan(observed.diagonal).sum()), "K")

    decay = None
    if kind is not None:
        observed, decay = from_distances(observed, kind, gamma)
        if values is not None:
            values = decay(values)
            np.fill_diagonal(values, 1.0)
    elif observed.n_pairs and (observed.diagonal == 0).all() and observed.values.min() >= 0 < observed.values.max():
        warn("K has a zero diagonal and positive entries, as distances have. If they are, pass distances=True.")

    side = as_side_data(proxy, features, observed.n, labels, symmetrize)
    useful = None if side is None else _if_useful(observed, side)
    if values is not None and observed.n_gaps == 0 and not np.isnan(observed.diagonal).any():
        method = "sdp" if method == "auto" and useful is None else method
        if rank is not None and observed.n <= DENSE_LIMIT:
            warn(
                f"K has no gaps, so rank={rank} does not change the matrix: it limits the model that fills gaps, and "
                "observed entries are kept. For a matrix of low rank, use low_rank_correlation."
            )
    if observed.n > DENSE_LIMIT and method != "sdp":
        _require_fit_for_thin(observed.n, choices, options, is_small and weights is not None)
        values = W = None
    says_keep_diagonal = repair_options.get("keep_diagonal") is not None
    return Request(
        observed, values, W, method, choices, is_small, decay, options, says_keep_diagonal,
        absent == "zero" and not is_small, side is not None, useful,
    )  # fmt: skip


def _is_large_and_sparse(K: MatrixLike) -> bool:
    return bool(sparse.issparse(K) and np.shape(K)[0] > DENSE_LIMIT)  # type: ignore[arg-type]


def _require_prediction(name: str, method: str, options: RepairOptions, is_small: bool) -> None:
    rivals = [f'method="{method}"'] * (method in ("sdp", "spectral")) + ['absent="small"'] * is_small
    if rivals := rivals + [name for name in HARD if name in options.given()]:
        raise InputError(
            f"{name} helps to predict the gaps, and with {rivals[0]} nothing is predicted. Drop one of them."
        )


def _if_useful(observed: Observed, data: SideData) -> Proxy | None:
    if observed.n <= DENSE_LIMIT:
        require_room(observed.n, data)
    once = np.flatnonzero(observed.rows < observed.columns)
    i, j, values = observed.rows[once], observed.columns[once], observed.values[once]
    return assess(data, i, j, values, observed.diagonal).proxy_or_warning()


def _known_options(options: dict[str, Any]) -> RepairOptions:
    for name in options:
        if name not in _PASSED_ON:
            close = get_close_matches(name, [*_PASSED_ON, *_OWN_KEYWORDS])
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
