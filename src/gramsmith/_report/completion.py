"""What a report says of a completion, which does not keep its input, so that a command has more to show."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import Account, account_of, shown_positions, summary_of
from gramsmith._display.account import plain_account
from gramsmith._inputs import symmetrized
from gramsmith._repair.account import PROVEN, repair_account
from gramsmith._results import details_of
from gramsmith._types import Array, Labels

if TYPE_CHECKING:
    from gramsmith._complete.result import Completion
    from gramsmith._diagnose.result import Diagnosed, Diagnosis

_FILLING = {
    "sdp": "The gaps hold the values of largest determinant among the valid matrices nearest to the known entries.",
    "low_rank": "The gaps hold the predictions of a factor model that was fitted to the known entries.",
    "proxy": "The gaps hold the predictions of a model that was fitted to the known entries and a cheap similarity.",
    "spectral": "The gaps were set to zero and the negative eigenvalues dropped, which biases them towards zero.",
    "small": "Unlisted pairs were taken to be too weak to list, and set to zero before the repair.",
}
_REPAIRED_FROM = {
    "sdp": "the input",
    "low_rank": "the known entries together with the model's predictions",
    "spectral": "the input with zero in its gaps",
    "small": "the input with zero in its gaps",
}


def completion_account(result: "Completion", found: "Diagnosis | None" = None, rule: str | None = None) -> Account:
    """`found` is the diagnosis of its input, which `rule` made symmetric."""
    completed, repair = details_of(result), result.repair
    method = "small" if completed.extension.fill == "zero" and result.method != "spectral" else result.method
    figures: list[tuple[str, object]] = []
    account = plain_account(result, summary_of(result))
    if found is not None:
        before, after, labels = _known_and_completed(result, details_of(found), rule)
        n = details_of(found).n
        account = replace(account, original=before, matrix=after, labels=labels, n_total=n * (len(after) < n))
    elif method == "sdp" and repair is not None:
        account = replace(account, original=details_of(repair).original)
    if account.n_total or account.original is None:
        figures += [("Objects", result.shape[0]), ("Pairs observed", completed.n_pairs)]
        figures += [] if result.rank is None else [("Rank", result.rank)]
    if result.heldout_rmse is not None:
        figures.append(("Held-out error (RMSE)", f"{result.heldout_rmse:.3g}"))
    settings = {name: getattr(result, name) for name in ("method", "rank", "ridge", "scale")}
    settings["kernel"] = completed.decay and str(completed.decay)
    passages = {"How far to trust the filled entries": [_FILLING.get(method, ""), *_trust(result)]}
    if repair is not None:
        proven = repair_account(repair, None, _REPAIRED_FROM.get(method, "the prediction"))
        passages[PROVEN], settings = list(proven.passages[PROVEN]), {**settings, **proven.settings}
        if method == "sdp" and np.array_equal(account.original, proven.original, equal_nan=True):  # type: ignore[arg-type]
            account = replace(account, sheets=(whole := account_of(repair)).sheets, verifiable=whole.verifiable)
    good = repair is None or repair.status == "optimal"
    headline = "Completed to a valid kernel" + ("" if good else ", though the solver stopped early")
    return replace(
        account, headline=headline, good=good, figures=figures, notes=(), passages=passages, settings=settings
    )


def _known_and_completed(result: "Completion", found: "Diagnosed", rule: str | None) -> tuple[Array, Array, Labels]:
    """The input as a kernel with gaps, the result, and their labels; for a thin result, of a sample of the objects."""
    completed, n, given = details_of(result), found.n, found.shown
    positions = np.arange(n) if result.repair is not None and len(given) == n else shown_positions(n)
    if len(given) != len(positions):
        given = given[np.ix_(positions, positions)]
    before = symmetrized(given, "The matrix", rule=rule or "mean")
    if completed.decay is not None:
        before = completed.decay(before)
        np.fill_diagonal(before, 1.0)
    if len(positions) == n:
        return before, completed.kernel.values, found.labels
    labels = positions if found.labels is None else found.labels[positions]
    return before, result.entries(positions[:, None], positions), labels


def _trust(result: "Completion") -> list[str]:
    estimate = details_of(result).estimate
    if estimate is None:
        return ["No known entries were held out, so the error of the filled entries was not measured."]
    measured = (
        "Some known entries were hidden and predicted in the same way. The typical error (root mean square) was "
        f"{estimate.rmse:.3g}."
    )
    if estimate.doubt is None:
        return [f"{measured} Expect about the same in the filled entries, if the gaps are unrelated to the values."]
    return [f"{measured} Do not rely on that figure: {estimate.doubt}."]
