"""Which variables of a singular matrix are combinations of which."""

from dataclasses import dataclass

import numpy as np

from gramsmith._numerics.linalg import eigh, row_squares
from gramsmith._types import Array

# With more null directions than this, the matrix is of low rank, and no single relation is of interest.
_MAX_RELATIONS = 100
# A null vector is known to the noise over the gap to the next eigenvalue. Terms within this many times that are none.
_DOUBT = 3
_LARGEST_DOUBT = 0.03
_FIRM_PIVOT = 0.05  # of the largest row: solving for a variable with less would magnify the noise


@dataclass(frozen=True)
class Relation:
    """``variable = sum(coefficients * others)``, up to a constant, in the user's units."""

    variable: int
    others: Array
    coefficients: Array


def find_relations(C: Array, root: Array, eigenvalues: Array, noise: float) -> list[Relation]:
    """The relations behind the `eigenvalues` of ``C = A / outer(root, root)`` that lie within `noise` of zero.

    Each is solved for its last variable, as totals come after their parts, and that variable is in no other relation.
    """
    nullity = int((eigenvalues <= noise).sum())
    if not 0 < nullity <= min(_MAX_RELATIONS, len(C) - 1):
        return []
    if (doubt := _DOUBT * noise / eigenvalues[nullity]) > _LARGEST_DOUBT:
        return []
    null, solved = np.array(eigh(C)[1][:, :nullity]), []
    for k in range(nullity):  # Gauss-Jordan elimination on the columns
        sizes = row_squares(null[:, k:])
        row = int(np.flatnonzero(sizes >= _FIRM_PIVOT**2 * sizes.max())[-1])
        column = k + int(np.argmax(np.abs(null[row, k:])))
        null[:, [k, column]] = null[:, [column, k]]
        pivot = null[:, k] / null[row, k]
        null -= np.outer(pivot, null[row])
        null[:, k] = pivot
        solved.append(row)
    relations = []
    for row, vector in sorted(zip(solved, null.T, strict=True), key=lambda pair: pair[0]):
        others = np.flatnonzero((np.abs(vector) > doubt * np.abs(vector).max()) & (np.arange(len(C)) != row))
        if len(others) > 1:  # a constant and a duplicate have findings of their own
            with np.errstate(over="ignore"):
                relations.append(Relation(row, others, -vector[others] * root[row] / root[others]))
    return sorted(relations, key=lambda relation: len(relation.others))
