"""Matplotlib figures."""

from typing import Any

import numpy as np

from gramsmith._inputs import Labels
from gramsmith._linalg import Array


def shown_positions(n: int) -> Array:
    return np.unique(np.linspace(0, n - 1, min(n, 1000)).round().astype(np.intp))


def plot_change(before: Array, after: Array, labels: Labels = None, *, titles: Any = None, n_total: Any = None) -> Any:
    raise NotImplementedError


def plot_matrix(matrix: Array, labels: Labels = None, *, title: str = "Kernel", n_total: int | None = None) -> Any:
    raise NotImplementedError
