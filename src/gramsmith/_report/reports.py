"""The three reports: of a check, a repair and a completion."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import counted, shown_positions, summary_of
from gramsmith._display.changes import changed_table, count_unknown, filled_table, moved_rows_table
from gramsmith._display.heat import change_maps, difference_map, peak, value_maps
from gramsmith._display.spectrum import Spectrum, change_spectra
from gramsmith._inputs import symmetrized
from gramsmith._report import page
from gramsmith._report.page import Provenance, paragraph, section
from gramsmith._results import details_of
from gramsmith._types import Array, Labels

if TYPE_CHECKING:
    from gramsmith._complete.result import Completion
    from gramsmith._diagnose.result import Diagnosed, Diagnosis
    from gramsmith._repair.problem.options import RepairOptions
    from gramsmith._repair.result import Repair

_ROWS_LISTED = 20
_THE_INPUT = "the input"
_FOUND = "What was found in the input"
_FILLING = {
    "sdp": "The gaps hold the values of largest determinant among the valid matrices nearest to the known entries.",
    "low_rank": "The gaps hold the predictions of a factor model that was fitted to the known entries.",
    "spectral": "The gaps were set to zero and the negative eigenvalues dropped, which biases them towards zero.",
    "small": "Unlisted pairs were taken to be too weak to list, and set to zero before the repair.",
}
_REPAIRED_FROM = {
    "sdp": _THE_INPUT,
    "low_rank": "the known entries together with the model's predictions",
    "spectral": "the input with zero in its gaps",
    "small": "the input with zero in its gaps",
}
_STOPPED = {
    "max_iter": "reached its limit of iterations",
    "max_time": "ran out of time",
    "stalled": "could make no more progress",
}


def diagnosis_report(found: "Diagnosis", origin: Provenance) -> str:
    """The page for `gramsmith check`."""
    checked = details_of(found)
    shown, eigenvalues = np.where(np.isnan(checked.shown), checked.shown.T, checked.shown), checked.eigenvalues
    maps, rescaled = value_maps({"Entries": shown})
    if any(finding.code == "asymmetric" for finding in found.findings):
        maps.append(difference_map("Each entry minus its mirror", maps[0].values - maps[0].values.T, grey="unknown"))
    figures: list[tuple[str, object]] = [("Objects", checked.n), ("Unknown entries", found.n_unknown)]
    if eigenvalues is not None:
        figures += [("Negative eigenvalues", found.n_negative), ("Least eigenvalue", f"{found.min_eigenvalue:.3g}")]
        figures += [("Condition number", f"{found.condition:.3g}")] if found.definiteness == "definite" else []
    lead = (
        "It is complete, symmetric and positive semidefinite, so it needs no repair."
        if found.valid
        else "Methods that expect a valid matrix may fail on this one, or give wrong answers without a warning."
    )
    body = [
        page.tiles(figures),
        _findings_section("Findings", found, origin),
        section("What to run next", origin.follow_up and page.command(origin.follow_up)),
        section("The matrix", page.heat_maps(maps, checked.shown_labels, rescaled=rescaled, n_total=checked.n)),
        "" if eigenvalues is None else page.spectrum_section([Spectrum("Eigenvalues", eigenvalues[::-1])]),
        page.reproduction(origin),
    ]
    return page.page("Check", origin, summary_of(found).headline, lead, found.valid, body)


def repair_report(result: "Repair", found: "Diagnosis", origin: Provenance, *, weighted: bool) -> str:
    """The page for `gramsmith repair`. `found` is the diagnosis of its input."""
    after, before, labels, settings = details_of(result)
    spectra = change_spectra(before, after)
    body = [
        page.tiles([*_change_figures(before, after, spectra), ("Distance", f"{result.distance:.4g}")]),
        *_change_sections(before, after, labels, len(after), spectra),
        _certificate_section(result, origin, weighted),
        _findings_section(_FOUND, found, origin),
        page.reproduction(origin, _solver_settings(result)),
    ]
    if result.status != "optimal":
        headline = "A valid matrix, not proven to be the nearest"
    elif np.array_equal(before, after):
        symmetrized_only = settings.get("symmetrize") is not None and found.asymmetry > 0
        headline = "Valid once made symmetric" if symmetrized_only else "Already valid: nothing was changed"
    else:
        headline = "Repaired, and proven to be the nearest valid matrix"
        headline += " before rounding" if settings.get("decimals") is not None else ""
    return page.page("Repair", origin, headline, _lead(before, after), result.status == "optimal", body)


def completion_report(
    result: "Completion", found: "Diagnosis", origin: Provenance, *, options: "RepairOptions", absent_is_small: bool
) -> str:
    """The page for `gramsmith complete`. `found` is the diagnosis of its input."""
    n, completed, repair = details_of(found).n, details_of(result), result.repair
    before, after, labels = _known_and_completed(result, details_of(found), options.symmetrize)
    spectra = change_spectra(before, after)
    if len(after) == n:
        figures, lead = _change_figures(before, after, spectra), _lead(before, after)
    else:
        figures = [("Objects", n), ("Entries filled in", found.n_unknown), ("Rank", result.rank)]
        lead = f"The pictures and tables are of {len(after):,} of the {n:,} objects."
    if result.heldout_rmse is not None:
        figures.append(("Held-out error (RMSE)", f"{result.heldout_rmse:.3g}"))
    method = "small" if absent_is_small else result.method
    # With a factor model the user's weights went into the model, and the repair has its own.
    weighted = (completed.extension.repair_weights if method == "low_rank" else options.weights) is not None
    settings = [(name, getattr(result, name)) for name in ("method", "rank", "ridge", "scale")]
    settings = [(name, value) for name, value in [*settings, ("kernel", completed.decay)] if value is not None]
    body = [
        page.tiles(figures),
        *_change_sections(before, after, labels, n, spectra),
        section("How far to trust the filled entries", *map(paragraph, [_FILLING[method], *_trust(result)])),
        "" if repair is None else _certificate_section(repair, origin, weighted, _REPAIRED_FROM[method]),
        _findings_section(_FOUND, found, origin),
        page.reproduction(origin, settings + ([] if repair is None else _solver_settings(repair))),
    ]
    good = repair is None or repair.status == "optimal"
    headline = "Completed to a valid kernel" + ("" if good else ", though the solver stopped early")
    return page.page("Completion", origin, headline, lead, good, body)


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


def _lead(before: Array, after: Array) -> str:
    n_filled, largest = count_unknown(before), peak(after - before)
    filled = f"{counted(n_filled, 'unknown entry was', 'unknown entries were')} filled in. " if n_filled else ""
    known = "known " if n_filled else ""
    return filled + (
        f"The largest change to any {known}entry is {largest:.3g}." if largest else f"No {known}entry moved."
    )


def _change_figures(before: Array, after: Array, spectra: Sequence[Spectrum]) -> list[tuple[str, object]]:
    n_filled = count_unknown(before)
    first = ("Entries filled in", n_filled) if n_filled else ("Least eigenvalue before", f"{spectra[0].values[-1]:.3g}")
    return [
        ("Objects", len(after)),
        first,
        ("Least eigenvalue after", f"{spectra[1].values[-1]:.3g}"),
        ("Largest change", f"{peak(after - before):.3g}"),
    ]


def _change_sections(before: Array, after: Array, labels: Labels, n: int, spectra: Sequence[Spectrum]) -> list[str]:
    maps, rescaled = change_maps(before, after)
    listed = [table(before, after, labels, _ROWS_LISTED) for table in (changed_table, moved_rows_table, filled_table)]
    sampled = "" if len(after) == n else f", among the {len(after):,} objects shown"
    return [
        section("Before and after", page.heat_maps(maps, labels, rescaled=rescaled, n_total=n, grouped_by=1)),
        page.spectrum_section(spectra, sampled),
        section(f"Entry by entry{sampled}", page.tables(*listed)),
    ]


def _findings_section(title: str, found: "Diagnosis", origin: Provenance) -> str:
    return section(title, page.findings_list(found.findings, origin), page.tables(*summary_of(found).tables))


def _solver_settings(result: "Repair") -> list[tuple[str, object]]:
    settings = details_of(result).settings
    given = [(name, value) for name, value in settings.items() if value is not None and value is not False]
    ran = ("solver", f"{result.solver}, {counted(result.n_iter, 'iteration')}")
    return [ran, *((name.replace("_", " "), value) for name, value in given if name != "solver")]


def _certificate_section(result: "Repair", origin: Provenance, weighted: bool, start: str = _THE_INPUT) -> str:
    _, original, _, settings = details_of(result)
    scaling = " Each change is first multiplied by its weight." if weighted else ""
    if settings.get("standardize"):
        scaling += " Changes are measured on the correlation scale."
    if (rule := settings.get("symmetrize")) is not None:
        scaling += f' The input was first made symmetric, by the rule "{rule}".'
    gap = max(result.distance - result.lower_bound, 0.0)
    sentences = [
        f"The result is symmetric, has no negative eigenvalue and meets every constraint. Its distance from {start} "
        f"is {result.distance:.8g}: the square root of the sum of the squared changes, on both sides of the "
        f"diagonal.{scaling}"
    ]
    if result.lower_bound > 0:
        sentences.append(
            f"The certificate is a proof that every such matrix lies at least {result.lower_bound:.8g} away. So no "
            f"other method, however long it ran, could come closer by more than {gap:.3g}."
        )
    elif result.status == "optimal":
        sentences.append("Rounding apart, that is zero within the tolerance, so no matrix could be nearer.")
    if (decimals := settings.get("decimals")) is not None:
        sentences.append(
            f"The distance includes the rounding to {counted(decimals, 'decimal')}, after which the matrix is still "
            "valid."
        )
    if result.status != "optimal":
        sentences.append(f"The solver {_STOPPED[result.status]} before it could prove that this matrix is the nearest.")
    if np.isnan(original).any():
        sentences.append(
            "Many fillings of the unknown entries are equally near. "
            + (
                "This is the one of largest determinant, which assumes the least beyond the known entries."
                if result.centred
                else "This is one of them: the solver did not reach the one of largest determinant."
            )
        )
    if result.singular:
        sentences.append("The result is singular, so it has no inverse and Cholesky factorisation may refuse it.")
    parts = list(map(paragraph, sentences))
    if origin.follow_up:
        parts += [paragraph("Anyone can recheck this without running a solver:"), page.command(origin.follow_up)]
    elif start == _THE_INPUT:
        parts.append(
            paragraph("With --certificate FILE.npz, gramsmith repair keeps such a proof for others.", quiet=True)
        )
    return section("What is proven", *parts)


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
