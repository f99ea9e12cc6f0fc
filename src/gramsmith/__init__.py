"""Turn a similarity matrix with holes or errors into a valid kernel, prove how close it is, and learn from it."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from gramsmith._errors import ConvergenceWarning, DataWarning, GramsmithError, InfeasibleError, InputError

__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "GramsmithError",
    "InfeasibleError",
    "InputError",
    "approximate_kernel",
    "check_kernelizable",
    "complete",
    "diagnose",
    "entry_range",
    "kernel_eigh",
    "kernel_svd",
    "load",
    "nearest_correlation",
    "nearest_psd",
    "read_matrix",
    "verify",
    "write_matrix",
]

# Names are imported on first use, so that `gramsmith --help` and worker processes start without SciPy.
_HOMES = {
    "approximate_kernel": "_budget.api",
    "check_kernelizable": "_learn.kernelizable",
    "complete": "_complete.api",
    "diagnose": "_diagnose.api",
    "entry_range": "_repair.entry_range.api",
    "kernel_eigh": "_learn.decompositions",
    "kernel_svd": "_learn.decompositions",
    "load": "_load",
    "nearest_correlation": "_repair.api",
    "nearest_psd": "_repair.api",
    "read_matrix": "_io",
    "verify": "_repair.proof.verification",
    "write_matrix": "_io",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _resolve(name: str) -> object:
    if name == "__version__":
        return _import_module("importlib.metadata").version("gramsmith")
    if name in ("estimators", "sdp"):
        return _import_module(f"gramsmith.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gramsmith' has no attribute {name!r}")
    return getattr(_import_module(f"gramsmith.{_HOMES[name]}"), name)


if TYPE_CHECKING:
    from gramsmith._budget.api import approximate_kernel
    from gramsmith._complete.api import complete
    from gramsmith._diagnose.api import diagnose
    from gramsmith._io import read_matrix, write_matrix
    from gramsmith._learn.decompositions import kernel_eigh, kernel_svd
    from gramsmith._learn.kernelizable import check_kernelizable
    from gramsmith._load import load
    from gramsmith._repair.api import nearest_correlation, nearest_psd
    from gramsmith._repair.entry_range.api import entry_range
    from gramsmith._repair.proof.verification import verify

    __version__: str
else:
    __getattr__ = _resolve
