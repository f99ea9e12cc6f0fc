"""`gramsmith demo digits`: hide most of a kernel of handwritten digits, and complete it in three ways."""

import time
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.svm import SVC

from gramsmith._cli.common import finish
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._complete.api import complete
from gramsmith._display import Summary, Table, plot_change
from gramsmith._types import Array

_FOLDS = 5
_SVM_PENALTY = 10.0
_METHODS = {
    "spectral": "spectral truncation (zero fill and clip)",
    "sdp": "largest determinant (sdp)",
    "auto": "gramsmith's default (chose {})",
}


def demo_digits(n: int, observed: float, figures: Path | None, seed: int) -> None:
    outputs = Outputs([], picture=Output("picture", figures and figures / "digits.png"))
    truth, digits = _digits_kernel(n)
    hidden = np.zeros((n, n), dtype=bool)
    pairs = np.triu_indices(n, 1)
    n_hidden = max(1, round((1 - observed) * len(pairs[0])))
    hidden[pairs] = np.random.default_rng(seed).permutation(len(pairs[0])) < n_hidden
    hidden |= hidden.T
    given = np.where(hidden, np.nan, truth)

    results, rows = [], []

    def score(method: str, name: str, kernel: Array, seconds: float | None) -> None:
        error = np.linalg.norm((kernel - truth)[hidden]) / np.linalg.norm(truth[hidden])
        folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
        accuracy = cross_val_score(SVC(kernel="precomputed", C=_SVM_PENALTY), kernel, digits, cv=folds).mean()
        results.append({"method": method, "error": error, "accuracy": accuracy, "seconds": seconds})
        rows.append((name, f"{error:.3f}", f"{accuracy:.1%}", "" if seconds is None else f"{seconds:.1f} s"))

    for method, name in _METHODS.items():
        start = time.perf_counter()
        completed = complete(given, method=method, random_state=seed, progress=True)
        score(method, name.format(completed.method), completed.matrix, time.perf_counter() - start)
    score("full", "the full kernel", truth, None)
    outputs.write(picture=lambda path: plot_change(given, completed.matrix).savefig(path, dpi=120))

    title = f"Relative error on the hidden entries, and an SVM's accuracy ({_FOLDS}-fold):"
    summary = Summary(
        f"The Gaussian kernel of {n:,} handwritten digits, with {n_hidden / len(pairs[0]):.0%} of its pairs hidden",
        outputs.facts(),
        [Table(title, ("method", "error", "accuracy", "time"), rows)],
        closing="Try a matrix of your own: gramsmith check FILE",
    )
    finish(summary, {"n": n, "observed": observed, "seed": seed, "results": results})


def _digits_kernel(n: int) -> tuple[Array, Array]:
    """The kernel of the first n images, at the width that scikit-learn's SVC calls "scale", and their digits."""
    pixels, digits = (part[:n] for part in load_digits(return_X_y=True))
    order = np.argsort(digits, kind="stable")  # so that a picture shows the classes
    squared_distances = squareform(pdist(pixels[order], "sqeuclidean"))
    return np.exp(-squared_distances / (pixels.shape[1] * pixels.var())), digits[order]
