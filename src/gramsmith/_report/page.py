"""The parts that every report is made of. Whatever came from the user passes through `escaped`."""

import html
from collections.abc import Sequence
from importlib.resources import files

from gramsmith._display import Table
from gramsmith._display.heat import ALL_LABELLED, MAX_CELLS, HeatMap
from gramsmith._display.spectrum import Spectrum
from gramsmith._display.summary import Facts, escaped, facts_html
from gramsmith._display.text import formatted, printable
from gramsmith._report.heat_svg import heat_map_figure
from gramsmith._report.ordering import grouped_order, is_ordered
from gramsmith._report.provenance import Provenance
from gramsmith._report.spectrum_svg import spectrum_figure
from gramsmith._types import Labels

# A second line of defence behind escaping: the page may run nothing and fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_LARGEST_GROUPED = 5000  # clustering more would take longer than the rest of the report


def page(kind: str, origin: Provenance, headline: str, lead: str, good: bool, body: Sequence[str]) -> str:
    title = origin.title(kind)
    style = files("gramsmith._report").joinpath("report.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(printable(title))}</title><style>\n{style}</style></head>\n<body>"
        f'<header class="{"good" if good else "bad"}"><p class="quiet">{escaped(title)}</p>'
        f"<h1>{escaped(headline)}</h1><p>{escaped(lead)}</p></header>\n" + "\n".join(body) + "\n</body></html>\n"
    )


def section(title: str, *parts: str) -> str:
    return f"<section><h2>{escaped(title)}</h2>{''.join(parts)}</section>" if any(parts) else ""


def paragraph(text: str, *, quiet: bool = False) -> str:
    return ('<p class="quiet">' if quiet else "<p>") + f"{escaped(text)}</p>" if text else ""


def command(text: str) -> str:
    return f"<pre>{escaped(text)}</pre>"


def _briefly(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) and value == value else formatted(value)


def tiles(figures: Facts) -> str:
    items = (f"<div><dt>{escaped(name)}</dt><dd>{escaped(_briefly(value))}</dd></div>" for name, value in figures)
    return f'<dl class="tiles">{"".join(items)}</dl>' if figures else ""


def remarks_list(said: Sequence[tuple[str, str]]) -> str:
    items = "".join(f'<li><b class="{kind}">{kind}</b><span>{escaped(text)}</span></li>' for kind, text in said)
    return items and f'<ul class="findings">{items}</ul>'


def tables(*shown: Table) -> str:
    parts = [f'<div>{paragraph(t.title)}<div class="scroll">{t.html()}</div></div>' for t in shown if t.rows]
    return f'<div class="columns">{"".join(parts)}</div>' if parts else ""


def heat_maps(
    maps: Sequence[HeatMap], labels: Labels, *, rescaled: bool, n_total: int, grouped_by: int | None = 0
) -> str:
    """Maps side by side. Large ones come `grouped_by` one of them too, with a switch that a page has room for once."""
    n = len(maps[0].values)
    names = [str(label) for label in (range(n) if labels is None else labels)]
    remarks = ["Rows are counted from 0."] if labels is None else []
    if rescaled:
        remarks.append("The variances differ widely, so the maps are on the correlation scale.")
    if n < n_total:
        remarks.append(f"These are {n:,} evenly spread objects of the {n_total:,}.")
    if n > MAX_CELLS:
        peaks = ", but in the last a cell shows the largest entry that it covers" if maps[-1].keep_peaks else ""
        remarks.append(f"A map shows {MAX_CELLS} evenly spread rows and columns{peaks}.")
    if n <= ALL_LABELLED:
        remarks.append("Point at a cell for its value.")
    caption = paragraph(" ".join(remarks), quiet=True)
    given = "".join(heat_map_figure(heat, names) for heat in maps)
    if grouped_by is None or not ALL_LABELLED < n <= _LARGEST_GROUPED:
        return f'{caption}<div class="maps">{given}</div>'
    order = grouped_order(maps[grouped_by].values)
    grouped = "".join(heat_map_figure(heat.reordered(order), [names[k] for k in order]) for heat in maps)
    first = "given" if is_ordered(maps[0].values) else "grouped"
    switch = "".join(
        f'<input type="radio" name="order" id="{key}"{" checked" * (key == first)}><label for="{key}">{words}</label>'
        for key, words in (("given", "In the order given"), ("grouped", "Similar objects together"))
    )
    return f'{caption}{switch}<div class="maps given">{given}</div><div class="maps grouped">{grouped}</div>'


def spectrum_section(spectra: Sequence[Spectrum], qualifier: str = "") -> str:
    meaning = (
        "Largest first, on an axis that is logarithmic away from zero. A negative eigenvalue means that some "
        "combination of the objects would have a negative variance, so a valid matrix has none."
    )
    return section(f"Eigenvalues{qualifier}", paragraph(meaning, quiet=True), spectrum_figure(spectra))


def reproduction(origin: Provenance, facts: Facts) -> str:
    return section("To reproduce this", origin.command and command(origin.command), facts_html(facts))
