"""The one product that BLAS cannot express."""

import numba

from gramsmith._types import Array


@numba.njit(cache=True, fastmath=True, nogil=True)  # type: ignore[untyped-decorator]
def sampled_products(left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    """out[t] = left[rows[t]] @ right[columns[t]]."""
    for t in range(len(out)):
        x, y = left[rows[t]], right[columns[t]]
        total = x.dtype.type(0)
        for k in range(len(x)):
            total += x[k] * y[k]
        out[t] = total
