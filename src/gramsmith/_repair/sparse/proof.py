"""The verifier of a repair that keeps zeros. It runs no solver, and forms no n by n array.

For S = V V' and a valid X with A's diagonal and pattern, <S, X> >= 0. With s the part of S off the diagonal and in the
pattern, that gives ||X - A||^2 >= 2 <s, X - A> - ||s||^2 >= -2 <S, A> - ||s||^2.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._inputs import aligned, entry_name, label_of
from gramsmith._inputs.matrices import as_square, first_where
from gramsmith._inputs.tables import row_of_each
from gramsmith._memory import require_memory
from gramsmith._numerics import banded, linalg
from gramsmith._numerics.linalg import EPS
from gramsmith._repair.problem.definition import round_off
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.proof.verification import Verification
from gramsmith._repair.sparse.bands import Layout
from gramsmith._repair.sparse.statement import stated
from gramsmith._schema import Stored, stored
from gramsmith._types import Array, Labels, MatrixLike, Sparse

DEFAULT_TOL = 1e-4


@stored("factor")
@dataclass(frozen=True, eq=False, repr=False)
class SparseCertificate(Stored):
    """The evidence of `nearest_sparse`: a thin `factor` V of the dual matrix V V', in the input's order."""

    _kind = "sparse_certificate"

    factor: Array

    def __repr__(self) -> str:
        return f"<SparseCertificate: factor of shape {np.shape(self.factor)}>"


def recheck_sparse(
    given: MatrixLike, X: MatrixLike | None, certificate: object, options: RepairOptions
) -> Verification:
    """`verify`, with `keep_zeros`."""
    (A, labels), tol = stated(given, options.symmetrize, options.unit_diagonal), options.control().tol
    if X is None:
        raise InputError("A repair that keeps zeros always has an answer, so give the matrix to check.")
    if not isinstance(certificate, SparseCertificate | None):
        raise InputError("This certificate is not from a repair that keeps zeros. Pass that repair's own.")
    values, own_labels = as_square(X, "X", keep_sparse=True)
    for axis in (0, 1):
        values = aligned(values, own_labels, labels, "The labels of X", axis=axis)
    if values.shape != A.shape:
        raise InputError(f"X has shape {values.shape}, and the matrix has shape {A.shape}. They must be the same.")
    return judged(A, labels, sparse.csr_array(values), certificate, tol)


def judged(A: Sparse, labels: Labels, X: Sparse, certificate: SparseCertificate | None, tol: float) -> Verification:
    if found := first_where(X, lambda values: ~np.isfinite(values), labels, labels):
        return Verification(False, False, [f"Entry {found[0]} is {found[1]}."], np.nan, 0.0)
    reasons = _violations(A, labels, X)
    valid, distance, bound = not reasons, linalg.norm((X - A).data), 0.0
    if certificate is not None and np.ndim(certificate.factor) == 2 and len(certificate.factor) == A.shape[0]:
        bound = _lower_bound(A, np.asarray(certificate.factor))
    elif certificate is not None:
        reasons.append("The certificate is for a matrix of another size.")
    if not distance - bound <= (allowed := tol * max(linalg.norm(A.data), linalg.norm(X.data))):
        reasons.append(
            f"The distance lies {distance - bound:.3g} above its lower bound, and the tolerance allows {allowed:.3g}."
        )
    return Verification(valid, not reasons, reasons, distance, min(bound, distance) if valid else bound)


def _violations(A: Sparse, labels: Labels, X: Sparse) -> list[str]:
    pattern = sparse.csr_array((np.ones(A.nnz, bool), A.indices, A.indptr), A.shape)
    if (moved := X.diagonal() != A.diagonal()).any():
        i = int(moved.argmax())
        return [f"Entry {entry_name(i, i, labels)} is {float(X[i, i])!r} and must be {float(A[i, i])!r}."]
    for wrong, fault in ((X != X.T, "differs from its mirror"), ((X != 0) > pattern, "must be zero")):
        if found := first_where(wrong, np.asarray, labels, labels):
            return [f"Entry {found[0]} {fault}."]
    layout = Layout.of(X)
    needed = 16.0 * np.max(layout.sizes * (layout.widths + 1.0))
    require_memory(needed, f"Checking a band that is {layout.widths.max():,} wide", "Use a larger machine.")
    for band in layout.bands(X):
        if not (band.diagonal.min() > 0 and banded.is_definite(band.diagonals(), round_off(2 * band.width))):
            return [f"The rows that are connected to {label_of(int(band.objects[0]), labels)!r} are not semidefinite."]
    return []


@np.errstate(all="ignore")  # a forged factor may overflow, and a value that is not finite proves nothing
def _lower_bound(A: Sparse, V: Array) -> float:
    unit = np.abs(A.data).max(initial=0) or 1.0
    V, rows = V / np.sqrt(np.float64(unit)), row_of_each(A.indptr)
    lengths, below = linalg.row_squares(V), rows > A.indices
    i, j, a = rows[below], A.indices[below], A.data[below] / unit
    s, on_diagonal = linalg.row_products(V, i, j), linalg.inner(lengths, A.diagonal() / unit)
    value = -2 * (on_diagonal + 2 * linalg.inner(a, s) + linalg.inner(s, s))
    # No product of two rows is out by more than this share of their lengths.
    error = (V.shape[1] + 64) * EPS * linalg.inner(np.abs(a) + 2 * np.abs(s), np.sqrt(lengths[i] * lengths[j]))
    value -= 4 * error + round_off(V.shape[1]) * on_diagonal
    return float(unit * np.sqrt(value)) if 0 < value < np.inf else 0.0
