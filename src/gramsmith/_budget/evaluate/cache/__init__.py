"""The SQLite store of evaluated pairs. docs/approximate.md describes its tables."""

from gramsmith._budget.evaluate.cache.store import PairCache

__all__ = ["PairCache"]
