"""Kernels for the tests, in a module that worker processes can import."""

import os
import signal
from collections import Counter
from pathlib import Path

import numpy as np


def points(n, dimensions=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, dimensions))


def laplacian(a, b):
    """For one pair or a batch."""
    return np.exp(-np.abs(a - b).sum(axis=-1) / 4)


def gaussian(a, b):
    return np.exp(-((a - b) ** 2).sum(axis=-1) / 8)


def linear(a, b):
    return (a * b).sum(axis=-1)


def triangle(a, b):
    """Indefinite in more than one dimension."""
    return np.maximum(1 - np.abs(a - b).max(axis=-1) / 2.5, 0.0) ** 0.5


def cauchy(a, b):
    return 1 / (1 + (a - b) ** 2 / 400)


def shared_letters(a, b):
    return float(sum((Counter(a) & Counter(b)).values()))


def words(n, seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list("abcd" if k % 2 else "cdef"), 12)) for k in range(n)]


def whole(kernel, X, Y=None):
    return kernel(X[:, None], (X if Y is None else Y)[None])


def error(result, K):
    return np.linalg.norm(np.asarray(result.matrix) - K) / np.linalg.norm(K)


class Table:
    """Looks pairs of positions up in a matrix, and records them."""

    def __init__(self, K):
        self.K, self.calls = K, []

    def __call__(self, i, j):
        self.calls += zip(np.minimum(i, j).ravel().tolist(), np.maximum(i, j).ravel().tolist(), strict=True)
        return self.K[i, j]


class Logged:
    """`cauchy`, with a log that survives a crash. The process that meets the pair `fatal` first kills itself."""

    def __init__(self, folder, fatal=None):
        self.folder, self.fatal = Path(folder), fatal

    def __call__(self, a, b):
        self._append("calls", f"{a} {b}")
        if (a, b) == self.fatal and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return cauchy(a, b)

    def __setstate__(self, state):
        vars(self).update(state)
        self._append("arrivals", os.getpid())

    def _append(self, name, line):
        with open(self.folder / name, "a") as file:
            file.write(f"{line}\n")

    def lines(self, name="calls"):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


class Opaque:
    """An object that is not plain data."""

    def __init__(self, x):
        self.x, self.tags = x, {"red", "green", "blue"}


def opaque_cauchy(a, b):
    return cauchy(a.x, b.x)
