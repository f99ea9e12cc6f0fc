"""What the entries mean that a sparse matrix does not store."""

import numpy as np
from scipy import sparse

from gramsmith._errors import warn
from gramsmith._inputs.arguments import check_choice
from gramsmith._inputs.labels import with_labels
from gramsmith._inputs.matrices import as_square
from gramsmith._inputs.tables import float_bytes_of, unwrapped
from gramsmith._types import MatrixLike

ABSENT = (None, "unknown", "zero")


def warn_of_absent(count: int, name: str) -> None:
    if count:
        warn(
            f"{name} is sparse, and the {count:,} entries that it does not store count as unknown, to be filled "
            'in. If they are zeros, pass absent="zero". absent="unknown" confirms this reading.'
        )


def with_absent(A: MatrixLike, absent: str | None, name: str = "A") -> MatrixLike:
    """A itself, unless it is sparse and `absent` is "zero": then a dense matrix with its labels and precision.

    None means "unknown", with a warning if any pair is absent. A stored NaN is always unknown, and where only one
    triangle is stored, the other is its mirror.
    """
    check_choice(absent, "absent", ABSENT)
    if absent == "unknown" or isinstance(A, np.ndarray) or not sparse.issparse(table := unwrapped(A)):
        return A
    stored, labels = as_square(table, name, keep_sparse=True)
    pattern = sparse.csr_array(stored, copy=True)
    pattern.data = np.ones(pattern.nnz, bool)
    if absent is None:
        warn_of_absent(pattern.shape[0] ** 2 - (pattern + pattern.T).nnz, name)
        return A
    values = as_square(stored, name, unstored=0.0)[0]
    if not (sparse.triu(pattern, 1).nnz and sparse.tril(pattern, -1).nnz):
        values = np.where(pattern.toarray(), values, values.T)
    return with_labels(values.astype(f"f{float_bytes_of(table)}", copy=False), labels)
