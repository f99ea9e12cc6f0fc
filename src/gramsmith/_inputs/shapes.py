"""What an array that is no square matrix seems to be, and what to call for it."""

from math import isqrt


def _condensed_size(length: int) -> int | None:
    """The number of objects that have this many pairs, if there are three or more."""
    n = (1 + isqrt(1 + 8 * length)) // 2
    return n if n > 2 and n * (n - 1) // 2 == length else None


def what_it_seems(shape: tuple[int, ...], name: str, estimate: str | None = None) -> str:
    """A sentence to end a refusal, or nothing.

    `name` is the array in Python, and `estimate` the command for a table of observations, if one was asked for.
    """
    sides = [side for side in shape if side > 1]
    if len(shape) <= 2 and len(sides) == 1 and (n := _condensed_size(sides[0])):
        vector = name if len(shape) == 1 else f"numpy.ravel({name})"
        return (
            f"It seems to be the condensed vector of distances among {n:,} objects, as SciPy's pdist returns it: "
            f"scipy.spatial.distance.squareform({vector}) is its matrix."
        )
    if len(shape) == len(sides) == 2:
        call = estimate or f"gramsmith.estimate_covariance({name})"
        return f"If it holds {shape[0]:,} observations of {shape[1]:,} variables, estimate their covariance: {call}"
    return ""
