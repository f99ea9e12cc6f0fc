"""The one product that BLAS cannot express."""

from gramsmith._numerics.compiled import compiled
from gramsmith._types import Array


@compiled(fastmath=True)
def sampled_products(left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    """out[t] = left[rows[t]] @ right[columns[t]]."""
    for t in range(len(out)):
        x, y = left[rows[t]], right[columns[t]]
        total = x.dtype.type(0)
        for k in range(len(x)):
            total += x[k] * y[k]
        out[t] = total
