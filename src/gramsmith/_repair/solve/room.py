"""The memory that a repair needs."""

from gramsmith._memory import require_memory
from gramsmith._repair.problem.options import RepairOptions

# Peaks in n by n matrices, from benchmarks/repair.py.
FEW_NEGATIVE, PLAIN, GENERAL = 4, 10, 40
_ALWAYS_FITS = 100  # rows


def least_for(options: RepairOptions, is_free: bool) -> int:
    """The matrices that the quickest way needs. `is_free` says that there are no hard constraints off the diagonal."""
    if not is_free or getattr(options.weights, "ndim", 0) >= 2:
        return GENERAL
    extras = options.weights, options.decimals, options.symmetrize
    is_bare = options.solver == "auto" and options.standardize is False and all(extra is None for extra in extras)
    return FEW_NEGATIVE if is_bare else PLAIN


def require_room(n: int, matrices: int) -> None:
    if n > _ALWAYS_FITS:
        require_memory(
            8.0 * n**2 * matrices,
            f"Repairing a {n:,} by {n:,} matrix",
            'Use a larger machine, or complete(method="low_rank"), which never builds the whole matrix.',
        )
