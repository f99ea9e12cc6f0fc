"""How results look. Everything here takes arrays and plain values, and knows no result class."""

import lazy_loader

# The stub lists the names. Each is imported on first use, so that `--help` can import `Summary` without NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
