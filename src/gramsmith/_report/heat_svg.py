"""A heat map as SVG: a cell for each entry while they can be told apart, and an embedded PNG beyond that."""

import base64
import html
import struct
import zlib

import numpy as np

from gramsmith._display.heat import ALL_LABELLED, DISTINCT_CELLS, UNKNOWN_COLOUR, ColourScale, HeatMap, axis_labels
from gramsmith._display.text import display_width, formatted, shortened
from gramsmith._types import Array

_SIDE = 300.0  # of the grid, in the picture's own units
_LEVELS = 127  # odd, so that zero has a colour of its own on a diverging scale
_NUMBERED = 12  # the most cells along a side that can each hold their value
_CHARACTER = 0.6  # a character's width over the font's size
_DARK = 140  # the brightness, of 255, below which a cell needs white text


def heat_map_figure(heat: HeatMap, names: list[str]) -> str:
    """A captioned figure. `names` holds every object's label, in the map's order."""
    n = len(names)
    positions, shown = axis_labels(n, names.__getitem__)
    font = min(11.0, 0.85 * _SIDE / len(positions))
    text_width = _CHARACTER * font * max(map(display_width, shown))
    upright = text_width < 0.9 * _SIDE / len(positions)
    left, below = text_width + 8, (font if upright else text_width) + 8
    parts = [_cells(heat, names) if n <= ALL_LABELLED else _picture(heat)]
    parts.append(f'<rect width="{_SIDE}" height="{_SIDE}" class="frame"/><g font-size="{font:.1f}" class="axis">')
    for position, name in zip(positions, map(html.escape, shown), strict=True):
        centre = (position + 0.5) * _SIDE / n
        turn = 'text-anchor="middle" dy=".8em"' if upright else 'text-anchor="end" dy=".35em" transform="rotate(-90)"'
        parts.append(f'<text x="-4" y="{centre:.1f}" dy=".35em" text-anchor="end">{name}</text>')
        parts.append(f'<g transform="translate({centre:.1f} {_SIDE + 4})"><text {turn}>{name}</text></g>')
    parts.append("</g>")
    width, height = left + _SIDE + 14, _SIDE + below + 6
    inset = f'style="margin:0 {100 * 14 / width:.1f}% 0 {100 * left / width:.1f}%"'
    return (
        f"<figure><figcaption {inset}>{heat.title}</figcaption>"
        f'<svg role="img" aria-label="Heat map: {heat.title}" viewBox="{-left:.1f} -6 {width:.1f} {height:.1f}">'
        f"{''.join(parts)}</svg><div {inset}>{_legend(heat)}</div></figure>"
    )


def _levels(values: Array, scale: ColourScale) -> Array:
    """Each cell's place in the palette, whose last colour is for NaN."""
    levels = np.round(scale.shares(values) * (_LEVELS - 1))
    return np.where(np.isnan(values), _LEVELS, levels).astype(np.uint8)


def _palette(scale: ColourScale) -> Array:
    return np.vstack([scale.palette(_LEVELS), np.frombuffer(bytes.fromhex(UNKNOWN_COLOUR[1:]), np.uint8)])


def _cells(heat: HeatMap, names: list[str]) -> str:
    n, palette, levels = len(names), _palette(heat.scale), _levels(heat.values, heat.scale)
    step = _SIDE / n
    names = [html.escape(shortened(name)) for name in names]
    texts = np.array([[_brief(value, heat.scale.high) for value in row] for row in heat.values], dtype=object)
    font = min(12.0, 0.9 * step / (_CHARACTER * max(1, *map(len, texts.flat))))
    cells, numbers = [], []
    for (i, j), value in np.ndenumerate(heat.values):
        colour = palette[levels[i, j]]
        said = heat.grey if np.isnan(value) else formatted(value)
        cells.append(
            f'<rect x="{j * step:.2f}" y="{i * step:.2f}" width="{step:.2f}" height="{step:.2f}" '
            f'fill="#{colour.tobytes().hex()}"><title>{names[i]}, {names[j]}: {said}</title></rect>'
        )
        if n <= _NUMBERED and texts[i, j]:
            ink = ' fill="#fff"' if colour @ (0.3, 0.59, 0.11) < _DARK else ""
            numbers.append(f'<text x="{(j + 0.5) * step:.1f}" y="{(i + 0.5) * step:.1f}"{ink}>{texts[i, j]}</text>')
    return f'<g class="cells">{"".join(cells)}</g><g class="values" font-size="{font:.1f}">{"".join(numbers)}</g>'


def _brief(value: float, limit: float) -> str:
    """A value in few characters, to about a hundredth of the scale's limit."""
    if np.isnan(value):
        return ""
    places = int(np.ceil(2 - np.log10(limit) - 0.5))
    text = f"{value:.{max(places, 0)}f}" if -3 <= places <= 5 else f"{value:.1g}"
    if float(text) == 0 or abs(value) < limit / 1000:
        return "0"
    return text.replace("0.", ".", 1) if text.lstrip("-").startswith("0.") else text


def _picture(heat: HeatMap) -> str:
    encoded = base64.b64encode(png(_levels(heat.cells(), heat.scale), _palette(heat.scale))).decode()
    # Enlarged cells stay crisp. Cells smaller than a pixel are blended, since dropping some could hide a change.
    crisp = ' class="crisp"' if len(heat.values) <= DISTINCT_CELLS else ""
    return f'<image{crisp} width="{_SIDE}" height="{_SIDE}" href="data:image/png;base64,{encoded}"/>'


def png(levels: Array, palette: Array) -> bytes:
    """A PNG whose pixels are bytes that index rows of red, green and blue."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width = levels.shape
    unfiltered_rows = np.pad(levels, ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)  # 8 bits, indexed colour
    chunks = {
        b"IHDR": header,
        b"PLTE": palette.tobytes(),
        b"IDAT": zlib.compress(unfiltered_rows.tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind, content) for kind, content in chunks.items())


def _legend(heat: HeatMap) -> str:
    scale = heat.scale
    if (heat.values == 0).all():
        return '<div class="ticks"><span>zero throughout</span></div>'
    low = ("≤ " if scale.clipped and scale.low < 0 else "") + f"{scale.low:.3g}"
    high = ("≥ " if scale.clipped else "") + f"{scale.high:.3g}"
    ticks = "".join(f"<span>{text}</span>" for text in (low, f"{scale.low / 2 + scale.high / 2:.3g}", high))
    grey = f'<div class="key"><i style="background:{UNKNOWN_COLOUR}"></i>{heat.grey}</div>'
    return (
        f'<div class="ramp" style="background:linear-gradient(90deg,{",".join(scale.colours)})"></div>'
        f'<div class="ticks">{ticks}</div>{grey if np.isnan(heat.values).any() else ""}'
    )
