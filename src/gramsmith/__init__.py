"""Turn a similarity matrix with holes or errors into a valid kernel, prove how close it is, and learn from it."""

import lazy_loader as _lazy_loader

# The stub lists the names. Each is imported on first use, so that `gramsmith --help` and workers start without SciPy.
_resolve, _, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("estimators", "sdp")]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    if name != "__version__":
        return _resolve(name)
    from importlib.metadata import version

    return version("gramsmith")
