"""`gramsmith demo`: what the package does, on data that needs no download."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from gramsmith._cli.common import JsonOption, finish
from gramsmith._cli.outputs import check_outputs, staged_outputs
from gramsmith._errors import InputError, import_extra

_DEFAULT_SIZE, _DEFAULT_OBSERVED = 800, 0.1
_ALL_DIGITS = 1797
_SMALLEST = 100  # leaves every fold some images of every digit
_FOLDS = 5
_SVM_PENALTY = 10.0
_METHODS = {
    "spectral": "spectral truncation (zero fill and clip)",
    "sdp": "largest determinant (sdp)",
    "auto": "gramsmith's default",
}


def demo(
    name: Annotated[str, typer.Argument(metavar="[digits|xor]", help="Which one to run.")] = "digits",
    size: Annotated[
        int | None,
        typer.Option(metavar="N", min=_SMALLEST, max=_ALL_DIGITS, help="digits: how many images. Default 800."),
    ] = None,
    observed: Annotated[
        float | None, typer.Option(metavar="SHARE", help="digits: the share of pairs to keep. Default 0.1.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also draw pictures there. Needs Matplotlib.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Chooses what is hidden.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Hide most of a kernel, complete it, and see how well a classifier does on the result.

    **digits** uses scikit-learn's handwritten digits. **xor** repeats the experiment in Graepel's paper on kernel
    matrix completion by semidefinite programming.
    """
    from gramsmith._inputs import check_choice

    check_choice(name, "The demo", ("digits", "xor"))
    if name == "xor" and (size is not None or observed is not None):
        raise InputError("--size and --observed belong to the digits demo. Leave them out.")
    if observed is not None and not 0 < observed < 1:
        raise InputError(f"--observed is a share between 0 and 1, such as 0.1, not {observed:g}.")
    if figures is not None:
        import_extra("matplotlib", "plot", "--figures")
        figures.mkdir(parents=True, exist_ok=True)
    if name == "xor":
        from gramsmith._cli.demo.xor import demo_xor

        demo_xor(figures=figures, seed=seed, as_json=as_json)
    else:
        _demo_digits(size or _DEFAULT_SIZE, observed or _DEFAULT_OBSERVED, figures, seed, as_json)


def _demo_digits(n: int, observed: float, figures: Path | None, seed: int, as_json: bool) -> None:
    import numpy as np

    from gramsmith._complete.api import complete
    from gramsmith._display import Summary, Table

    picture = None if figures is None else figures / "digits.png"
    check_outputs(picture)
    truth, digits = _digits_kernel(n)
    hidden = np.zeros((n, n), dtype=bool)
    pairs = np.triu_indices(n, 1)
    n_hidden = max(1, round((1 - observed) * len(pairs[0])))
    hidden[pairs] = np.random.default_rng(seed).permutation(len(pairs[0])) < n_hidden
    hidden |= hidden.T
    given = np.where(hidden, np.nan, truth)

    def scores(method: str, kernel: Any, seconds: float | None) -> dict[str, Any]:
        error = np.linalg.norm((kernel - truth)[hidden]) / np.linalg.norm(truth[hidden])
        return {"method": method, "error": error, "accuracy": _accuracy(kernel, digits), "seconds": seconds}

    results, names = [], dict(_METHODS, full="the full kernel")
    for method in _METHODS:
        start = time.perf_counter()
        completed = complete(given, method=method, random_state=seed, progress=True)
        results.append(scores(method, completed.matrix, time.perf_counter() - start))
    results.append(scores("full", truth, None))
    names["auto"] += f" (chose {completed.method})"
    if picture is not None:
        _draw(picture, given, completed.matrix)

    rows = [
        (
            names[r["method"]],
            f"{r['error']:.3f}",
            f"{r['accuracy']:.1%}",
            "" if r["seconds"] is None else f"{r['seconds']:.1f} s",
        )
        for r in results
    ]
    summary = Summary(
        f"The Gaussian kernel of {n:,} handwritten digits, with {n_hidden / len(pairs[0]):.0%} of its pairs hidden",
        facts=[] if picture is None else [("picture in", picture)],
        tables=[
            Table(
                f"Relative error on the hidden entries, and an SVM's accuracy ({_FOLDS}-fold):",
                ("method", "error", "accuracy", "time"),
                rows,
            )
        ],
        closing="Try a matrix of your own: gramsmith check FILE",
    )
    finish(summary, {"n": n, "observed": observed, "seed": seed, "results": results}, as_json=as_json)


def _digits_kernel(n: int) -> tuple[Any, Any]:
    """The kernel of the first n images, at the width that scikit-learn's SVC calls "scale", and their digits."""
    import numpy as np
    from scipy.spatial.distance import pdist, squareform
    from sklearn.datasets import load_digits

    pixels, digits = (part[:n] for part in load_digits(return_X_y=True))
    order = np.argsort(digits, kind="stable")  # so that a picture shows the classes
    squared_distances = squareform(pdist(pixels[order], "sqeuclidean"))
    return np.exp(-squared_distances / (pixels.shape[1] * pixels.var())), digits[order]


def _accuracy(kernel: Any, digits: Any) -> float:
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.svm import SVC

    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return float(cross_val_score(SVC(kernel="precomputed", C=_SVM_PENALTY), kernel, digits, cv=folds).mean())


def _draw(path: Path, given: Any, completed: Any) -> None:
    import matplotlib

    from gramsmith._display import plot_change

    matplotlib.use("agg")
    with staged_outputs() as stage:
        plot_change(given, completed).savefig(stage(path), dpi=120)
