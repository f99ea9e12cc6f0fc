"""Matplotlib figures of a kernel, and of what a repair changed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gramsmith._display.heat import ALL_LABELLED, UNKNOWN_COLOUR, HeatMap, axis_labels, change_maps, value_maps
from gramsmith._display.spectrum import Spectrum, change_spectra, linear_threshold
from gramsmith._errors import import_extra
from gramsmith._inputs import label_of, symmetrized
from gramsmith._types import Array, Figure, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS = 255
_RESCALED = "on the correlation scale"


def _new_figure(width: float, height: float) -> Figure:
    pyplot = import_extra("matplotlib.pyplot", "plot", "Plotting")
    figure: Figure = pyplot.figure(figsize=(width, height), layout="constrained")
    return figure


def plot_change(before: Array, after: Array, labels: Labels = None) -> Figure:
    """A figure of both matrices, their difference and their eigenvalues. NaN in `before` is unknown."""
    figure = _new_figure(12, 5.7 if labels is None else 6.2)
    axes: Any = figure.subplot_mosaic([["before", "after", "change"], ["spectrum"] * 3], height_ratios=(2, 1))
    maps, rescaled = change_maps(before, after)
    for heat, name in zip(maps, ("before", "after", "change"), strict=True):
        _draw_heat_map(axes[name], heat, labels, _RESCALED if rescaled else "")
    _draw_spectra(axes["spectrum"], change_spectra(before, after))
    return figure


def plot_matrix(matrix: Array, labels: Labels = None, *, title: str = "Kernel", n_total: int | None = None) -> Figure:
    """A figure of one matrix and its eigenvalues. `n_total` is the number of objects that these were sampled from."""
    figure = _new_figure(11, 5)
    left, right = figure.subplots(1, 2)
    (heat,), rescaled = value_maps({title: matrix})
    remarks = [_RESCALED] if rescaled else []
    if n_total is not None and n_total != len(matrix):
        remarks.append(f"{len(matrix):,} of {n_total:,} objects")
        labels = np.linspace(0, n_total - 1, len(matrix)).round().astype(int) if labels is None else labels
    _draw_heat_map(left, heat, labels, ", ".join(remarks))
    name = "The objects shown" if n_total not in (None, len(matrix)) else title
    _draw_spectra(right, [Spectrum.of(name, symmetrized(matrix, title, rule="mean"))])
    return figure


def _draw_heat_map(axes: "Axes", heat: HeatMap, labels: Labels, remark: str) -> None:
    from matplotlib.colors import ListedColormap

    n, scale = len(heat.values), heat.scale
    colours = ListedColormap(scale.palette(_LEVELS) / 255).with_extremes(bad=UNKNOWN_COLOUR)
    image = axes.imshow(
        heat.cells(), cmap=colours, vmin=scale.low, vmax=scale.high, extent=(-0.5, n - 0.5, n - 0.5, -0.5)
    )
    positions, names = axis_labels(n, lambda position: label_of(position, labels))
    # A label is never mathematics or TeX, whatever dollars or backslashes it holds.
    style: dict[str, Any] = {
        "parse_math": False,
        "usetex": False,
        "fontsize": 6 if len(names) > ALL_LABELLED / 2 else 8,
    }
    axes.set_yticks(positions, names, **style)
    axes.set_xticks(positions, names, rotation=0 if labels is None else 90, **style)
    axes.tick_params(length=2, color="#888888")
    axes.spines[:].set_color("#cccccc")
    remarks = [remark] if remark else []
    if np.isnan(heat.values).any():
        remarks.append(f"grey: {heat.grey}")
    axes.set_title(heat.title + (f" ({'; '.join(remarks)})" if remarks else ""), fontsize=10, loc="left")
    extend = ("both" if scale.low < 0 else "max") if scale.clipped else "neither"
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), extend=extend)
    bar.ax.tick_params(labelsize=8, length=2)
    bar.outline.set_visible(False)


def _draw_spectra(axes: "Axes", spectra: Sequence[Spectrum]) -> None:
    from matplotlib.ticker import MaxNLocator

    for spectrum, width in zip(spectra[::-1], (1.6, 3.0), strict=False):
        n = len(spectrum.values)
        marker = "o" if n <= ALL_LABELLED else ""
        style: dict[str, Any] = {"marker": marker, "markersize": 2.5 * width, "linewidth": width, "zorder": 6 - width}
        axes.plot(np.arange(1, n + 1), spectrum.values, color=spectrum.colour, label=spectrum.name, **style)
    axes.set_yscale("symlog", linthresh=linear_threshold(spectra))
    axes.axhline(0, color="#444444", linewidth=0.7)
    low, high = axes.get_ylim()
    axes.axhspan(min(low, 0), 0, color="#c8553d", alpha=0.07, linewidth=0)
    axes.set_ylim(min(low, 0), high)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=(1, 2, 5, 10)))
    axes.margins(x=0.015)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("Eigenvalues, largest first (a valid kernel has none below zero)", fontsize=10, loc="left")
    axes.legend(frameon=False, fontsize=9, reverse=True)
