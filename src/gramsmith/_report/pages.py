"""The two pages: of a check, and of any result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gramsmith._display import Account, summary_of
from gramsmith._display.changes import change_in_words, changed_table, count_unknown, filled_table, moved_rows_table
from gramsmith._display.heat import change_maps, difference_map, peak, value_maps
from gramsmith._display.spectrum import Spectrum, change_spectra
from gramsmith._display.summary import Facts
from gramsmith._repair.account import PROVEN
from gramsmith._report import page
from gramsmith._report.page import paragraph, section
from gramsmith._report.provenance import Provenance
from gramsmith._results import details_of
from gramsmith._types import Array

if TYPE_CHECKING:
    from gramsmith._diagnose.result import Diagnosis

_ROWS_LISTED = 20
_MOST_PARTS_DRAWN = 12


def diagnosis_page(found: "Diagnosis", origin: Provenance) -> str:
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
        _findings_section("Findings", found, origin.remarks(found)),
        section("What to run next", origin.follow_up and page.command(origin.follow_up)),
        section("The matrix", page.heat_maps(maps, checked.shown_labels, rescaled=rescaled, n_total=checked.n)),
        "" if eigenvalues is None else page.spectrum_section([Spectrum("Eigenvalues", eigenvalues[::-1])]),
        page.reproduction(origin, origin.facts(None)),
    ]
    return page.page("Check", origin, summary_of(found).headline, lead, found.valid, body)


def result_page(account: Account, found: "Diagnosis | None", origin: Provenance) -> str:
    """`found` is the diagnosis of the result's input."""
    before, after, lead = account.original, account.matrix, account.lead
    figures, pictures = list(account.figures), []
    if after is not None:
        spectra = [Spectrum.of("Eigenvalues", after)] if before is None else change_spectra(before, after)
        pictures = _pictures(account, after, spectra)
        if account.n_total:
            lead = lead or f"The pictures and tables are of {len(after):,} of the {account.n_total:,} objects."
        elif before is not None:
            figures, lead = [*_change_figures(before, after, spectra), *figures], lead or change_in_words(before, after)
    passages = [
        section(title, *map(paragraph, texts), _how_to_recheck(account, origin) if title == PROVEN else "")
        for title, texts in account.passages.items()
    ]
    said = origin.remarks(found, account)
    body = [
        page.tiles(figures),
        page.tables(*account.tables) if account.asked is None else "",
        *pictures,
        *(_part(part, drawn=len(account.parts) <= _MOST_PARTS_DRAWN) for part in account.parts),
        *passages,
        _findings_section("Notes" if found is None else "What was found in the input", found, said),
        page.reproduction(origin, origin.facts(account)),
    ]
    return page.page(account.kind, origin, account.headline, lead, account.good, body)


def _change_figures(before: Array, after: Array, spectra: Sequence[Spectrum]) -> Facts:
    n_filled = count_unknown(before)
    first = ("Entries filled in", n_filled) if n_filled else ("Least eigenvalue before", f"{spectra[0].values[-1]:.3g}")
    return [
        ("Objects", len(after)),
        first,
        ("Least eigenvalue after", f"{spectra[1].values[-1]:.3g}"),
        ("Largest change", f"{peak(after - before):.3g}"),
    ]


def _pictures(account: Account, after: Array, spectra: Sequence[Spectrum]) -> list[str]:
    before, labels, n = account.original, account.labels, account.n_total or len(after)
    sampled = "" if len(after) == n else f", among the {len(after):,} objects shown"
    maps, rescaled = value_maps({"Entries": after}) if before is None else change_maps(before, after)
    drawn = page.heat_maps(maps, labels, rescaled=rescaled, n_total=n, grouped_by=int(before is not None))
    if before is None:
        return [section("The matrix", drawn), page.spectrum_section(spectra, sampled)]
    start = before if account.asked is None else np.where(account.asked, after, before)
    listed = [changed_table(before, after, labels, _ROWS_LISTED)] if account.asked is None else list(account.tables)
    listed += [table(start, after, labels, _ROWS_LISTED) for table in (moved_rows_table, filled_table)]
    return [
        section("Before and after", drawn),
        page.spectrum_section(spectra, sampled),
        section(f"Entry by entry{sampled}", page.tables(*listed)),
    ]


def _part(part: Account, *, drawn: bool) -> str:
    maps = ""
    if drawn and part.original is not None and part.matrix is not None:
        heats, rescaled = change_maps(part.original, part.matrix)
        maps = page.heat_maps(heats, part.labels, rescaled=rescaled, n_total=len(part.matrix), grouped_by=None)
    texts = map(paragraph, [f"{part.headline}. {part.lead}", *part.notes])
    return section(part.kind, *texts, maps, page.tables(*part.tables))


def _how_to_recheck(account: Account, origin: Provenance) -> str:
    if origin.follow_up:
        return paragraph("Anyone can recheck this without running a solver:") + page.command(origin.follow_up)
    advice = "The same report as .xlsx holds the whole proof, which anyone can recheck without running a solver."
    return paragraph(advice * account.verifiable, quiet=True)


def _findings_section(title: str, found: "Diagnosis | None", said: Sequence[tuple[str, str]]) -> str:
    return section(title, page.remarks_list(said), "" if found is None else page.tables(*summary_of(found).tables))
