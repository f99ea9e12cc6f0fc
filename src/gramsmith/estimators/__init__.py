"""scikit-learn estimators."""

from importlib import import_module

_HOMES = {
    "KernelCompleter": "_completer", "KernelApproximator": "_approximator", "PairwiseRegressor": "_pairwise",
    "PairwiseClassifier": "_pairwise", "PairSplit": "_pair_split", "MatrixEGRegressor": "_matrix_eg",
    "OnlineKernelPCA": "_online_pca",
}  # fmt: skip


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gramsmith.estimators' has no attribute {name!r}")
    return getattr(import_module(f"gramsmith.estimators.{_HOMES[name]}"), name)
