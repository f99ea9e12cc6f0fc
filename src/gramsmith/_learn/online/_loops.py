"""The product that takes nearly all of a large update's time. BLAS would read the factor twice for it."""

from gramsmith._numerics.compiled import compiled
from gramsmith._types import Array


@compiled(fastmath=True)
def add_weighted_rows(packed: Array, first: int, weights: Array, v: Array, out: Array, backwards: bool) -> None:
    """out += R' diag(weights) R v, where R holds the rows from `first` on of a lower triangle, packed row after row.

    Four rows at a time are read from memory for their products with v, and used again while they are in cache.
    """
    n_blocks = len(weights) // 4
    for block in range(n_blocks):
        t = 4 * (n_blocks - 1 - block if backwards else block)
        n = first + t + 1  # the length of the shortest row
        a = packed[n * (n - 1) // 2 :]
        b = a[n:]
        c = b[n + 1 :]
        d = c[n + 2 :]
        p, q = 0.0, b[n] * v[n]
        r, s = c[n] * v[n] + c[n + 1] * v[n + 1], d[n] * v[n] + d[n + 1] * v[n + 1] + d[n + 2] * v[n + 2]
        for k in range(n):
            p += a[k] * v[k]
            q += b[k] * v[k]
            r += c[k] * v[k]
            s += d[k] * v[k]
        p, q, r, s = p * weights[t], q * weights[t + 1], r * weights[t + 2], s * weights[t + 3]
        for k in range(n):
            out[k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
        out[n] += q * b[n] + r * c[n] + s * d[n]
        out[n + 1] += r * c[n + 1] + s * d[n + 1]
        out[n + 2] += s * d[n + 2]
    for t in range(4 * n_blocks, len(weights)):
        n = first + t + 1
        a, p = packed[n * (n - 1) // 2 :], 0.0
        for k in range(n):
            p += a[k] * v[k]
        for k in range(n):
            out[k] += weights[t] * p * a[k]
