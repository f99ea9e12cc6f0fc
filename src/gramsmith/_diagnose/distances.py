"""A matrix that the user says holds distances, judged as such."""

from collections.abc import Iterator

import numpy as np

from gramsmith._diagnose.examination import Examination
from gramsmith._diagnose.findings import Describer, Finding
from gramsmith._diagnose.spectrum import Precision
from gramsmith._display.text import counted
from gramsmith._numerics.linalg import eigvalsh
from gramsmith._types import Array

# Distances computed through inner products are exact only to the square root of the round-off.
_SLACK = 1e-6


def distance_findings(seen: Examination, describe: Describer) -> Iterator[Finding]:
    pairs, values = seen.pairs, seen.values
    size = float(np.abs(values).max(initial=0.0))
    if (negative := values < -_SLACK * size).any():
        k = int(np.argmin(values))
        message = (
            f"The distance is negative for {counted(int(negative.sum()), 'pair')}, down to {values[k]:.6g} at "
            f"{describe.entry(pairs.i[k], pairs.j[k])}. If that marks an unknown entry, read it as missing."
        )
        yield Finding("negative_distance", "error", message)
    if (apart := np.flatnonzero(np.abs(pairs.diagonal) > _SLACK * size)).size:
        message = f"An object is at distance 0 from itself, and the diagonal is not 0 for {describe.names(apart)}."
        yield Finding("not_zero_diagonal", "error", message)
    if size and not negative.any():
        D = seen.sample / size
        np.fill_diagonal(D, 0)
        slack = _SLACK + _step(seen.precision, seen.sample) / size
        yield from _triangles(D, size, slack, seen.sampled, describe)
        if not np.isnan(D).any():
            yield _geometry(D, slack, "" if len(D) == pairs.n else f"Among {len(D):,} of the objects, ")


def _step(precision: Precision, D: Array) -> float:
    """The coarsest step of rounding. Whole numbers, such as counts of edits, are exact."""
    return 0.0 if precision.decimals == 0 else float(precision.steps(np.nan_to_num(D)).max())


def _triangles(D: Array, size: float, slack: float, objects: Array, describe: Describer) -> Iterator[Finding]:
    detours = np.array([np.fmin.reduce(row[:, None] + D) for row in D])
    if (excess := np.nan_to_num(D - detours)).max() > 1.5 * slack:
        i, j = np.unravel_index(np.argmax(excess), D.shape)
        k = np.nanargmin(D[i] + D[j])
        message = (
            f"The distance at {describe.entry(objects[i], objects[j])} is {D[i, j] * size:.6g}, but only "
            f"{detours[i, j] * size:.6g} by way of {describe.names([objects[k]])}. Methods that rely on the triangle "
            "inequality do not apply. Squared distances and time warping often break it."
        )
        yield Finding("not_metric", "warning", message)


def _geometry(D: Array, slack: float, among: str) -> Finding:
    """Classical scaling: distances are Euclidean exactly if their centred squares are negative semidefinite."""
    squares = D**2
    means = squares.mean(axis=0)
    eigenvalues = eigvalsh((means + means[:, None] - means.mean() - squares) / 2)
    noise = slack * np.sqrt(len(D))
    if eigenvalues[0] >= -noise:
        dimensions = counted(int((eigenvalues > noise).sum()), "dimension")
        return Finding("euclidean", "note", f"{among}these are distances between points in {dimensions}.".capitalize())
    share = -eigenvalues[eigenvalues < 0].sum() / np.abs(eigenvalues).sum()
    message = (
        f"{among}no points in a Euclidean space have these distances: {share:.2%} of their spectrum is negative, so "
        "a kernel made from them may need repair."
    )
    return Finding("not_euclidean", "note", message[0].upper() + message[1:])
