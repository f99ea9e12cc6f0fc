"""Limits on what a file may hold. Each is checked before the memory is taken; docs/files.md lists them."""

from gramsmith._errors import InputError
from gramsmith._memory import require_memory

MAX_DENSE_ENTRIES = 40_000**2
MAX_TABLE_ROWS = 2**20  # as in Excel; lists of pairs and streams are not tables
MAX_OBJECTS = 20_000_000
MAX_EMPTY_OBJECTS = 1_000_000  # that a header may declare beyond what its entries could mention
MAX_PAIRS = 500_000_000
MAX_LINE_CHARACTERS = 2**24
MAX_WORKBOOK_CELLS = 5_000**2
# Numbers shrink 2 to 20 times and a matrix with few distinct values 150 times. Deflate's best is about 1,000.
MAX_PACKING_RATIO = 250
ANY_RATIO_TEXT_BYTES = 2**27
ANY_RATIO_ARRAY_BYTES = 2**30
# A list of pairs becomes a dense matrix up to this size (200 MB) and stays sparse above it.
DENSE_LIST_ENTRIES = 5_000**2


def require_dense(n_rows: int, n_columns: int, name: str, *, bytes_each: float = 8, remedy: str = "") -> None:
    remedy = remedy or "List the known entries in a long table (id, id, value), which stays sparse."
    if max(n_rows, 1) * max(n_columns, 1) > MAX_DENSE_ENTRIES:
        raise InputError(
            f"{name} has {n_rows:,} by {n_columns:,} entries, and the limit for a dense matrix is "
            f"{MAX_DENSE_ENTRIES:,}. {remedy}"
        )
    require_memory(bytes_each * n_rows * n_columns, f"{name}, with {n_rows:,} by {n_columns:,} entries,", remedy)


def require_sparse(n_objects: int, n_pairs: int, name: str) -> None:
    for count, limit, what in ((n_objects, MAX_OBJECTS, "objects"), (n_pairs, MAX_PAIRS, "pairs")):
        if count > limit:
            raise InputError(f"{name} has {count:,} {what}, and the limit is {limit:,}. Split it or take a sample.")
    # Measured: the lists, their sparse form and its mirror image.
    require_memory(80 * n_pairs, f"{name}, with {n_pairs:,} pairs,", "Split it or take a sample.")


def require_entries(n_objects: int, n_entries: int, name: str) -> None:
    """A few bytes can declare a size that takes minutes and gigabytes to work on."""
    if n_objects > 2 * n_entries + MAX_EMPTY_OBJECTS:
        raise InputError(
            f"{name} declares {n_objects:,} objects, far more than its entries ({n_entries:,}) can mention. The limit "
            f"is {MAX_EMPTY_OBJECTS:,} objects without an entry. Correct the size, or leave those objects out."
        )


def require_modest_packing(packed: int, unpacked: int, name: str, *, free: int = ANY_RATIO_TEXT_BYTES) -> None:
    if unpacked > max(free, MAX_PACKING_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {free // 2**20:,} MiB and over {MAX_PACKING_RATIO} times its size, which is "
            "the limit. If it is meant to, store it without compression."
        )
