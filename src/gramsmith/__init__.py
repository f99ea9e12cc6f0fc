"""Turn a similarity matrix with holes or errors into a valid kernel, prove how close it is, and learn from it."""

from importlib import import_module

from gramsmith._errors import ConvergenceWarning, DataWarning, GramsmithError, InfeasibleError, InputError

_HOMES = {
    "nearest_psd": "_repair.api", "nearest_correlation": "_repair.api", "verify": "_repair.verification",
    "entry_range": "_repair.entry_range", "diagnose": "_repair.diagnosis", "complete": "_complete.api",
    "approximate_kernel": "_budget.api", "kernel_svd": "_learn.decompositions", "kernel_eigh": "_learn.decompositions",
    "check_kernelizable": "_learn.kernelizable", "read_matrix": "_io", "write_matrix": "_io", "load": "_load",
}  # fmt: skip
__all__ = ["ConvergenceWarning", "DataWarning", "GramsmithError", "InfeasibleError", "InputError"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gramsmith' has no attribute {name!r}")
    return getattr(import_module(f"gramsmith.{_HOMES[name]}"), name)
