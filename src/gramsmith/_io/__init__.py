"""Files in and out. Modules load on first use, so that `--help` can list the formats and options without NumPy."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
