"""Eigenvalues as SVG, on an axis that is linear near zero and logarithmic beyond."""

from collections.abc import Sequence

import numpy as np

from gramsmith._display.heat import ALL_LABELLED, round_step
from gramsmith._display.spectrum import Spectrum, linear_threshold
from gramsmith._types import Array

_WIDTH, _HEIGHT = 1000.0, 220.0
_MOST_POINTS = 600
_MOST_TICKS = 9


def spectrum_figure(spectra: Sequence[Spectrum]) -> str:
    threshold = linear_threshold(spectra)
    heights = [_height(spectrum.values, threshold) for spectrum in spectra]
    top = max(1.0, *(float(height.max()) for height in heights)) + 0.25
    bottom = min(0.0, *(float(height.min()) for height in heights)) - 0.35
    n = len(spectra[0].values)

    def x(rank: float) -> float:
        return 12 + (_WIDTH - 24) * ((rank - 1) / (n - 1) if n > 1 else 0.5)

    def y(height: float) -> float:
        return _HEIGHT * (top - height) / (top - bottom)

    parts = [f'<rect y="{y(0):.1f}" width="{_WIDTH}" height="{_HEIGHT - y(0):.1f}" class="negative"/>']
    stride = int(np.ceil((top - bottom) / _MOST_TICKS))
    for level in range(int(bottom), int(top) + 1):
        if level % stride == 0:
            value = np.sign(level) * threshold * 10.0 ** (abs(level) - 1)
            parts.append(f'<path d="M0 {y(level):.1f}H{_WIDTH}" class="{"grid" if level else "zero"}"/>')
            parts.append(f'<text x="-6" y="{y(level):.1f}" dy=".35em" text-anchor="end">{value:g}</text>')
    for rank in _round_ranks(n):
        parts.append(f'<text x="{x(rank):.1f}" y="{_HEIGHT + 17}" text-anchor="middle">{rank:,}</text>')
    # The first curve is wider, so that it shows from under the second where they agree.
    widths = (4.5, 2.0) if len(spectra) > 1 else (2.5,)
    for spectrum, height, width in zip(spectra, heights, widths, strict=True):
        points = [(x(k + 1), y(height[k])) for k in _drawn_ranks(height)]
        path = " ".join(f"{across:.1f},{up:.1f}" for across, up in points)
        parts.append(f'<polyline points="{path}" stroke="{spectrum.colour}" stroke-width="{width}"/>')
        dotted = range(n) if n <= ALL_LABELLED else (0, n - 1)
        parts += [
            f'<circle cx="{x(k + 1):.1f}" cy="{y(height[k]):.1f}" r="{width + 1.5}" fill="{spectrum.colour}">'
            f"<title>{spectrum.name}: {spectrum.values[k]:.6g}</title></circle>"
            for k in dotted
        ]
    keys = "".join(
        f'<span class="key"><i style="background:{spectrum.colour}"></i>{spectrum.name}: from '
        f"{spectrum.values[0]:.4g} down to {spectrum.values[-1]:.3g}</span>"
        for spectrum in spectra
    )
    return (
        f'<figure class="spectrum"><div><svg role="img" aria-label="Eigenvalues" class="axis" font-size="12" '
        f'viewBox="-62 -4 {_WIDTH + 76} {_HEIGHT + 28}">{"".join(parts)}</svg></div>{keys}</figure>'
    )


def _height(values: Array, threshold: float) -> Array:
    size = np.abs(values) / threshold
    return np.asarray(np.sign(values) * np.where(size > 1, 1 + np.log10(np.maximum(size, 1)), size))


def _drawn_ranks(height: Array) -> Array:
    """Even steps, and both sides of the steepest falls, which thinning must not smooth away."""
    even = np.linspace(0, len(height) - 1, min(len(height), _MOST_POINTS)).round().astype(int)
    steep = np.argsort(np.diff(height))[: _MOST_POINTS // 10]
    return np.unique(np.concatenate([even, steep, steep + 1]))


def _round_ranks(n: int) -> list[int]:
    step = round_step(n, 12)
    return sorted({1, *range(step, n + 1, step)})
