"""Figures 1 to 3 of Graepel's paper, drawn from our own run of its experiment."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramsmith._cli.demo.xor_experiment import Experiment, Machine, Results, kernel

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#555555"
_CURVES = {"sdp": ("completion (sdp)", _BLUE, "o"), "spectral": ("spectral truncation", _ORANGE, "s")}
_GRID_POINTS = 400


def draw_task(experiment: Experiment) -> Figure:
    """Figure 1: the training points and the SVM of the full kernel."""
    points, classes = experiment.training.points, experiment.training.classes
    machine = Machine.trained(experiment.K, classes)
    axis = np.linspace(-1.05, 1.05, _GRID_POINTS)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    decisions = machine.decide(kernel(grid.reshape(-1, 2), points)).reshape(grid.shape[:2])

    figure = Figure(figsize=(5.4, 5.6), layout="constrained")
    axes = figure.subplots()
    axes.contourf(axis, axis, np.sign(decisions), levels=[-2, 0, 2], colors=[_ORANGE, _BLUE], alpha=0.08)
    axes.contour(axis, axis, decisions, levels=[-1, 0, 1], colors=_GREY, linestyles=[":", "-", ":"], linewidths=1)
    axes.scatter(*points[classes > 0].T, marker="o", facecolors="none", edgecolors=_BLUE, label="$x_1 x_2 > 0$")
    axes.scatter(*points[classes < 0].T, marker="x", color=_ORANGE, label="$x_1 x_2 < 0$")
    x, y = points[machine.coefficients != 0].T
    axes.scatter(x, y, s=190, facecolors="none", edgecolors="black", label=f"{len(x)} support vectors")
    axes.set(xlabel="$x_1$", ylabel="$x_2$", aspect="equal", title="XOR, and a hard-margin SVM with kernel $(x'z)^2$")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def draw_test_error(results: Results) -> Figure:
    """Figure 2."""
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    _draw_curves(figure.subplots(), results, "test_error", "test error").set_ylim(bottom=0)
    return figure


def draw_costs(results: Results) -> Figure:
    """Figure 3: support vectors, and the time of one completion."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_curves(left, results, "support_vectors", "support vectors").set_ylim(bottom=0)
    _draw_curves(right, results, "seconds", "seconds for one completion").set_yscale("log")
    return figure


def _draw_curves(axes: Axes, results: Results, measure: str, label: str) -> Axes:
    for method, (name, colour, marker) in _CURVES.items():
        mean, error = results.mean(method, measure), results.standard_error(method, measure)
        axes.errorbar(results.fractions, mean, error, label=name, color=colour, marker=marker, markersize=4, capsize=3)
    if measure in results.full:
        axes.axhline(results.full[measure], color=_GREY, linestyle="--", linewidth=1, label="full kernel")
    axes.set(xlabel="fraction $d$ of the pairs that is observed", ylabel=label, xticks=results.fractions)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return axes
