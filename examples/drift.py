"""Follow a stream whose subject changes: handwritten digits that arrive one class after another.

    python examples/drift.py [PICTURE.png]

Each image is scored before it is learnt. The residual jumps when a new digit begins and falls as the model adapts. A
model that was fitted once, on a sample of all the classes, serves as the comparison.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits

from gramsmith.estimators import OnlineKernelPCA

WINDOW = 10


def main(picture: str | None = None) -> None:
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y, kind="stable")

    online = OnlineKernelPCA(n_components=5, gamma=0.001, max_dictionary=200)
    _, residuals = online.score_and_learn(X[order])
    frozen = OnlineKernelPCA(n_components=5, gamma=0.001).fit(X[:500]).residuals(X[order])

    print(f"Mean residual, learning all along: {residuals.mean():.2f}")
    print(f"Mean residual, fitted once:        {frozen.mean():.2f}")
    print(f"Images kept: {len(online.dictionary_)} of {online.n_samples_seen_}")
    if picture is not None:
        draw({"fitted once, on all classes": frozen, "learning all along": residuals}, y[order], picture)


def draw(curves: dict[str, np.ndarray], classes: np.ndarray, picture: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, residuals), colour in zip(curves.items(), ("0.6", "#1f5fa8"), strict=True):
        means = np.convolve(residuals, np.ones(WINDOW) / WINDOW, mode="valid")
        axes.plot(np.arange(WINDOW, len(residuals) + 1), means, color=colour, linewidth=1.3, label=name)
    for digit in np.unique(classes):
        first, last = np.flatnonzero(classes == digit)[[0, -1]]
        axes.axvspan(first, last + 1, color="0.95" if digit % 2 else "white", zorder=0)
        axes.text((first + last) / 2, 1.03, str(digit), ha="center")
    axes.set(xlim=(0, len(classes)), ylim=(0, 1.1), xlabel="images seen", ylabel=f"residual, mean of the last {WINDOW}")
    axes.set_title("Loss under drift: digits sorted by class, five components", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", ncols=2, frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:2])
