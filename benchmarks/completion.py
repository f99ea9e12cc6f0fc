"""Accuracy and speed of `complete`, beside scikit-learn's KNNImputer. See docs/performance/completion.md."""

import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import gramsmith as gs
from benchmarks.harness import DATA, has_data, peak_bytes, print_table, timed
from benchmarks.workloads import hide, sparse_low_rank
from gramsmith.estimators import KernelCompleter

KERNELS = ("bace", "digits", "scop", "leaf")


def _load(name):
    with np.load(DATA / "kernels" / f"{name}.npz") as file:
        return dict(file) | {"K": file["K"].astype(float)}


def _svm(C=3):
    """On the full kernels, C=3 is the best of 0.3, 1, 3, 10 and 100, or ties with it."""
    return SVC(kernel="precomputed", C=C)


def _imputed(given):
    """KNNImputer at its best: blind to the diagonal, which would mislead it, and then made symmetric and valid."""
    on_diagonal = np.eye(len(given), dtype=bool)
    filled = np.where(on_diagonal, given, KNNImputer().fit_transform(np.where(on_diagonal, np.nan, given)))
    return gs.nearest_psd((filled + filled.T) / 2).matrix


def _rmse(estimate, K, given):
    return float(np.sqrt(np.mean((estimate - K)[np.isnan(given)] ** 2)))


def _estimate(c):
    return f"{c.heldout_rmse:.3g}" + ("" if c.heldout_reliable else " (flagged)")


def real_kernels():
    """Error on the hidden entries, and five-fold accuracy of an SVM on the completed kernel."""

    def rows():
        for name in KERNELS:
            data = _load(name)
            K, folds = data["K"], PredefinedSplit(data["fold"])
            for observed in (0.1, 0.3):
                given = hide(K, observed)
                c = gs.complete(given)
                matrices = c.matrix, _imputed(given)
                accuracies = [100 * cross_val_score(_svm(), X, data["y"], cv=folds).mean() for X in matrices]
                errors = [_rmse(X, K, given) for X in matrices]
                yield name, f"{observed:.0%}", f"{c.scale}, {c.rank}", _estimate(c), *errors, *accuracies

    if has_data():
        header = "kernel", "observed", "scale, rank", "heldout_rmse", "RMSE", "KNNImputer", "accuracy", "KNNImputer"
        print_table(header, rows())


def smooth_kernels():
    """Kernels of scikit-learn's own data sets, with 20% observed."""
    pixels, cells = load_digits().data[:600], load_breast_cancer().data
    kernels = {
        "Laplacian, digits": laplacian_kernel(pixels / 16, gamma=1 / 16),
        "Laplacian, breast cancer": laplacian_kernel(scale(cells)),
        "chi-squared, digits": chi2_kernel(pixels / pixels.sum(axis=1, keepdims=True), gamma=2.0),
        "chi-squared, breast cancer": chi2_kernel(cells / cells.max(axis=0), gamma=0.5),
    }

    def rows():
        for name, K in kernels.items():
            given = hide(K, 0.2)
            c = gs.complete(given)
            ours, theirs = _rmse(c.matrix, K, given), _rmse(_imputed(given), K, given)
            yield name, _estimate(c), ours, theirs, ours / theirs

    print_table(("kernel", "heldout_rmse", "RMSE", "KNNImputer", "ratio"), rows())


def pipeline():
    """Accuracy on the saved splits, with 30% observed in training and test rows alike, averaged over three masks."""

    def accuracies(data, K):
        train, test, y = data["train"], data["test"], data["y"]
        completer = KernelCompleter()
        old, new = completer.fit_transform(K[np.ix_(train, train)]), completer.transform(K[np.ix_(test, train)])
        return [100 * _svm(C).fit(old, y[train]).score(new, y[test]) for C in (1, 3, 10)]

    def rows():
        for name in KERNELS:
            data = _load(name)
            with_gaps = np.mean([accuracies(data, hide(data["K"], 0.3, seed)) for seed in range(3)], axis=0)
            yield name, *with_gaps.tolist(), accuracies(data, data["K"])[1]

    if has_data():
        print_table(("kernel", "C=1", "C=3", "C=10", "all observed, C=3"), rows())


def speed():
    """The whole call on bace with 30% observed. KNNImputer's time includes no repair."""
    if has_data():
        given = hide(_load("bace")["K"], 0.3)
        calls = {"complete": partial(gs.complete, given), "KNNImputer": partial(KNNImputer().fit_transform, given)}
        print_table(("call", "seconds"), ((name, timed(call, 2)[0]) for name, call in calls.items()))


def large():
    """Sparse samples of a rank-20 kernel. A product is one `A @ Z`; memory includes the input's."""
    with warnings.catch_warnings(action="ignore"):
        gs.complete(sparse_low_rank(4000, 100_000, 3)[0], absent="unknown")  # loads or compiles the loops

    def rows():
        for n, pairs, ranks in ((10_000, 10**6, [20]), (100_000, 10**7, [20, None])):
            A, Z = sparse_low_rank(n, pairs)
            product = timed(partial(A.__matmul__, Z))[0]
            i, j = np.random.default_rng(1).integers(n, size=(2, 200_000))
            unseen = A[i, j] == 0
            truth = np.einsum("ik,ik->i", Z[i], Z[j])[unseen]
            for rank in ranks:
                call = partial(gs.complete, A, rank=rank, absent="unknown")
                seconds, c = timed(call, 1)
                error = float(np.linalg.norm(c.entries(i, j)[unseen] - truth) / np.linalg.norm(truth))
                memory = (peak_bytes(call) + A.data.nbytes + A.indices.nbytes) / 1e9
                yield f"{n:,}", f"{pairs:,}", rank, c.rank, error, seconds, seconds / product, memory

    print_table(("objects", "pairs", "rank given", "rank", "relative error", "seconds", "products", "GB"), rows())


TABLES = [real_kernels, smooth_kernels, pipeline, speed, large]
