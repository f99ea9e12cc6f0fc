"""Decompositions of X C Y' and X C X' from the kernel matrices X'X and Y'Y alone.

With K = F F', the matrix X C Y' has the singular values of the small matrix F' C G (the efficiency lemma of Warmuth,
Kotlowski and Zhou, 2012).
"""

from dataclasses import dataclass

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import aligned, as_real, axes_of, features_with_labels, round_off_of, symmetrized, unwrapped
from gramsmith._inputs.labels import is_default_index
from gramsmith._inputs.matrices import as_complete, first_where
from gramsmith._inputs.symmetry import ASK_FOR_REPAIR
from gramsmith._inputs.tables import is_instance
from gramsmith._numerics.linalg import EPS, eigh, matmul, norm, svd
from gramsmith._types import Array, DataFrame, Labels, MatrixLike


@dataclass(frozen=True)
class _Span:
    """An orthonormal basis X @ basis of the objects' span, and the objects' coordinates in it."""

    coordinates: Array
    basis: Array
    lengths: Array
    noise: float  # combinations of unit-length objects that are shorter than this are lost in the kernel's round-off
    labels: Labels

    def cancels(self, combinations: Array, lengths: Array) -> Array:
        """Which of the vectors X @ combinations, of these lengths, cannot be told from zero."""
        terms = self.lengths[:, None] * combinations
        return np.asarray(lengths <= self.noise * np.hypot.reduce(terms, axis=0))


def kernel_svd(Kx: MatrixLike, C: MatrixLike, Ky: MatrixLike) -> tuple[Array | DataFrame, Array, Array | DataFrame]:
    """The singular value decomposition of X C Y', from ``Kx = X'X`` and ``Ky = Y'Y``.

    ``X C Y' = (X U) diag(s) (Y V)'``, where ``X U`` and ``Y V`` have orthonormal columns. The kernels may be singular
    and may repeat objects. Directions that round-off cannot tell from zero are dropped.

    Parameters
    ----------
    Kx, Ky : arrays or tables of shapes (n, n) and (m, m)
        Positive semidefinite kernel matrices, or results of `complete`, `approximate_kernel` or `nearest_psd`.
    C : array, sparse matrix or table of shape (n, m)
        The coefficients. A vector stands for a diagonal matrix.

    Returns
    -------
    U : shape (n, k), labelled if `Kx` is
    s : shape (k,), positive and descending
    V : shape (m, k), labelled if `Ky` is

    Raises
    ------
    InputError
        If a kernel is asymmetric, indefinite or has unknown entries, or if the shapes or labels do not match.

    Examples
    --------
    >>> X, Y = np.array([[3.0, 3.0, 0.0], [0.0, 0.0, 1.0]]), np.eye(3)
    >>> U, s, V = kernel_svd(X.T @ X, np.eye(3), Y.T @ Y)
    >>> s.round(4)
    array([4.2426, 1.    ])
    >>> np.allclose((X @ U) * s @ (Y @ V).T, X)
    True
    """
    x, y = _span_of(Kx, "Kx"), _span_of(Ky, "Ky")
    coefficients = _coefficients(C, x, y)
    CG, CtF = matmul(coefficients, y.coordinates), matmul(coefficients.T, x.coordinates)
    A, s, Bt = svd(matmul(x.coordinates.T, CG))
    keep = _above_round_off(s, x, coefficients, y)
    keep &= ~x.cancels(matmul(CG, Bt.T), s) & ~y.cancels(matmul(CtF, A), s)
    U, V = matmul(x.basis, A[:, keep]), matmul(y.basis, Bt[keep].T)
    signs = leading_signs(U)
    return features_with_labels(U * signs, x.labels), s[keep], features_with_labels(V * signs, y.labels)


def kernel_eigh(K: MatrixLike, C: MatrixLike) -> tuple[Array, Array | DataFrame]:
    """The eigenvalue decomposition of X C X', from ``K = X'X``.

    ``X C X' = (X U) diag(w) (X U)'``, where ``X U`` has orthonormal columns. The kernel may be singular and may repeat
    objects. Directions whose eigenvalue round-off cannot tell from zero are dropped.

    Parameters
    ----------
    K : array or table of shape (n, n)
        A positive semidefinite kernel matrix, or a result that holds one.
    C : array, sparse matrix or table of shape (n, n)
        Symmetric coefficients, which may be indefinite. A vector stands for a diagonal matrix.

    Returns
    -------
    w : shape (k,), descending, of either sign
    U : shape (n, k), labelled if `K` is

    Raises
    ------
    InputError
        If `K` or `C` is asymmetric or has unknown entries, if `K` is indefinite, or if shapes or labels do not match.

    Examples
    --------
    >>> X = np.array([[2.0, 2.0, 0.0], [0.0, 0.0, 1.0]])
    >>> w, U = kernel_eigh(X.T @ X, [1.0, 1.0, -1.0])
    >>> w.round(4)
    array([ 8., -1.])
    """
    x = _span_of(K, "K")
    coefficients = _coefficients(C, x, x)
    # A computed C carries the round-off of its largest entries everywhere, so it is judged as a whole.
    if norm(coefficients - coefficients.T) > round_off_of(C) * norm(coefficients):
        remedy = "Pass (C + C.T) / 2, or use kernel_svd(K, C, K)."
        symmetrized(coefficients, "C", x.labels, round_off=0.0, remedy=remedy)
    CF = matmul(coefficients / 2 + coefficients.T / 2, x.coordinates)
    w, A = eigh(matmul(x.coordinates.T, CF))
    w, A = w[::-1], A[:, ::-1]
    keep = _above_round_off(np.abs(w), x, coefficients, x) & ~x.cancels(matmul(CF, A), np.abs(w))
    U = matmul(x.basis, A[:, keep])
    return w[keep], features_with_labels(U * leading_signs(U), x.labels)


def leading_signs(U: Array) -> Array:
    """The sign of each column's largest entry, which removes the freedom that LAPACK has in a vector's sign."""
    return np.where(U.max(axis=0) >= -U.min(axis=0), 1.0, -1.0)


def _above_round_off(values: Array, x: _Span, C: Array, y: _Span) -> Array:
    # The terms of the sum set its round-off, even where they cancel.
    size = max(values.max(initial=0.0), norm(x.lengths[:, None] * C * y.lengths))
    return np.asarray(values > max(C.shape) * EPS * size)


def _span_of(K: MatrixLike, name: str) -> _Span:
    table = unwrapped(K)
    values, labels = as_complete(table, name, remedy=ASK_FOR_REPAIR)
    # At unit length, a short object is not mistaken for the round-off of a long one.
    diagonal = values.diagonal()
    lengths = np.sqrt(np.where(diagonal > 0, diagonal, np.abs(values).max() or 1.0))
    d, P = eigh(values / lengths / lengths[:, None])
    if d[0] < -round_off_of(table) * d[-1]:
        raise InputError(
            f"{name} is not positive semidefinite, so no vectors have these inner products: scaled to a unit diagonal, "
            f"its least eigenvalue is {d[0]:.3g}. Repair it first, with nearest_psd(K).matrix."
        )
    # Round-off moves zero eigenvalues both ways, so the most negative one measures it.
    floor = max(len(d) * EPS * d[-1], -2 * d[0])
    P, roots = P[:, d > floor], np.sqrt(d[d > floor])
    true_lengths = np.sqrt(np.maximum(diagonal, 0))
    coordinates, basis = true_lengths[:, None] * P * roots, P / roots / lengths[:, None]
    return _Span(coordinates, basis, true_lengths, np.sqrt(floor) / 2, labels)


def _coefficients(C: MatrixLike, x: _Span, y: _Span) -> Array:
    table, shape = unwrapped(C), (len(x.lengths), len(y.lengths))
    given, (rows, columns) = as_real(table, "C", unstored=0.0), axes_of(table)
    is_diagonal = given.shape == shape[:1] == shape[1:]
    values, columns = (np.diag(given), rows) if is_diagonal else (given, columns)
    if values.shape != shape:
        raise InputError(f"C has shape {given.shape}, and the kernels call for {shape}: one coefficient for each pair.")
    # polars has no index, so where both sides are the same objects its column names serve for the rows, as in a kernel.
    if is_instance(C, "polars", "DataFrame") and columns is not None and is_default_index(rows):
        rows = columns if x.labels is not None and x.labels.equals(y.labels) else None
    for axis, (found, labels) in enumerate([(rows, x.labels), (columns, y.labels)]):
        values = aligned(values, found, labels, "The labels of C", axis=axis)
    if bad := first_where(values, lambda entries: ~np.isfinite(entries), x.labels, y.labels):
        raise InputError(f"C is {bad[1]} at {bad[0]}. Coefficients must be finite; use 0 for an absent pair.")
    return values
