"""The boundary for kernels: whatever the user passed becomes a positive semidefinite matrix or factor."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_real, axes_of, entry_name, is_frame, label_of, round_off_of, unwrapped
from gramsmith._inputs.matrices import as_complete
from gramsmith._inputs.tables import is_instance
from gramsmith._kernels.result import KernelResult
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, cholesky, eigh, gram, matmul, norm, pivoted_cholesky, row_squares
from gramsmith._results import details_of
from gramsmith._types import Array, Labels, MatrixLike

_WIDEST_RANGE = 1e8  # beyond it, a typical object keeps under half of its digits beside the largest
_THIN = 0.85  # below this share of full rank, decomposing a factor is faster than decomposing the matrix


@dataclass(frozen=True)
class SideKernel:
    """One side's kernel: `values`, or with a residual ``values @ values.T + diag(residual)``; in units of `scale`."""

    values: Array
    residual: Array | None
    scale: float  # the mean self-similarity, divided out so that single precision cannot overflow
    labels: Labels
    lengths: Array | None  # the roots of the diagonal that normalising divided out
    was_clipped: bool = False  # then the columns of `values` are the eigenvectors that were kept, scaled

    def __len__(self) -> int:
        return len(self.values)

    def is_same(self, other: "SideKernel") -> bool:
        labels = [None if kernel.labels is None else list(kernel.labels) for kernel in (self, other)]
        is_alike = labels[0] == labels[1] and self.values.shape == other.values.shape
        return is_alike and np.allclose(self.values, other.values) and bool(np.isclose(self.scale / other.scale, 1))

    def rows(self, objects: Array) -> Array:
        """The rows of `values` for some ascending objects, without a copy if that is all of them."""
        return self.values if len(objects) == len(self) else self.values[objects]

    def block(self, objects: Array) -> Array:
        """A copy of a dense kernel's block."""
        return self.values.copy() if len(objects) == len(self) else self.values[objects].take(objects, axis=1)

    def times(self, objects: Array, coefficients: Array) -> Array:
        """K[:, objects] @ coefficients."""
        if self.residual is None:
            return matmul(self.rows(objects).T, coefficients)
        product = matmul(self.values, matmul(self.rows(objects).T, coefficients))
        product[objects] += self.residual[objects, None] * coefficients
        return product

    def pad(self, objects: Array, coefficients: Array) -> Array:
        """Coefficients of all objects that give the same vectors, and that suit raw similarities too."""
        if self.was_clipped:
            # Within the kept eigenspace the raw and the repaired kernel agree, so a new object's raw similarities
            # receive the same repair as everyone else's.
            squares = row_squares(self.values.T)
            return matmul(self.values, matmul(self.rows(objects).T, coefficients) / squares[:, None])
        padded = np.zeros((len(self), coefficients.shape[1]))
        padded[objects] = coefficients
        return padded


def as_kernel(given: object, name: str, symmetrize: str | None, normalize: bool) -> SideKernel:
    """Check an array, a table, a result, or anything else that has a `factor` or a `matrix`."""
    if given is None:
        remedy = ', or symmetry="symmetric" if the pairs come from one set' if name == "col_kernel" else ""
        raise InputError(f"{name} is missing. Pass the objects' square similarity matrix{remedy}.")
    # A result that holds its matrix would have to decompose it to offer a factor.
    is_dense = isinstance(given, KernelResult) and details_of(given).kernel.dense is not None
    if is_dense or is_frame(given) or is_instance(given, "xarray", "DataArray") or not hasattr(given, "factor"):
        return _from_matrix(unwrapped(given), name, symmetrize, normalize)
    return _from_factor(unwrapped(given.factor), getattr(given, "residual_diagonal", None), name, normalize)


def _from_factor(table: MatrixLike, rest: ArrayLike | None, name: str, normalize: bool) -> SideKernel:
    factor, labels = as_real(table, f"{name}.factor"), axes_of(table)[0]
    residual = np.zeros(factor.shape[:1]) if rest is None else as_real(rest, f"{name}.residual_diagonal")
    if factor.ndim != 2 or residual.shape != factor.shape[:1]:
        raise InputError(
            f"{name} has a factor of shape {factor.shape} and a residual diagonal of shape {residual.shape}. "
            "They must be (n, rank) and (n,)."
        )
    diagonal = row_squares(factor) + residual
    if (bad := ~(np.isfinite(diagonal) & (residual >= 0))).any():
        raise InputError(
            f"{name} is not a kernel at object {label_of(int(np.argmax(bad)), labels)!r}: "
            "its factor must be finite, and its residual diagonal finite and not negative."
        )
    lengths = _lengths(diagonal, name, labels) if normalize else None
    scale = 1.0 if normalize else _scale(diagonal, name, labels)
    divisor = diagonal if normalize else np.full(len(factor), scale)
    factor /= np.sqrt(divisor)[:, None]
    residual[residual <= factor.shape[1] * EPS * diagonal] = 0  # what subtracting the factor's diagonal leaves
    return SideKernel(factor, residual / divisor, scale, labels, lengths)


def _from_matrix(source: MatrixLike, name: str, symmetrize: str | None, normalize: bool) -> SideKernel:
    values, labels = as_complete(source, name, symmetrize)
    lengths = _lengths(values.diagonal(), name, labels) if normalize else None
    if lengths is not None:
        values /= np.outer(lengths, lengths)
    scale = _scale(np.maximum(values.diagonal(), 0), name, labels)
    values /= scale
    require_memory(32.0 * values.size, f"Decomposing {name}", "Pass a thin factor, from approximate_kernel.")
    if cholesky(values, shift=-len(values) * EPS) is not None:  # of full rank, which is found sooner without pivots
        return SideKernel(values, None, scale, labels, lengths)
    round_off = len(values) * EPS * norm(values)
    order, L = pivoted_cholesky(values.T, len(values) * EPS)  # column-major, as LAPACK reads it
    factor, rest = L[np.argsort(order)], order[L.shape[1] :]
    is_factored = norm(values[np.ix_(rest, rest)] - gram(factor[rest])) <= round_off
    if is_factored and factor.shape[1] < _THIN * len(values):
        return SideKernel(factor, np.zeros(len(values)), scale, labels, lengths)
    # Tiny pivots can magnify round-off in what they leave, so a matrix that seems indefinite gets a second test.
    if is_factored or cholesky(values, shift=round_off) is not None:
        return SideKernel(values, None, scale, labels, lengths)

    d, P = eigh(values, overwrite=True)
    if d[0] < -round_off_of(source) * d[-1]:
        warn(_describe_repair(name, d * scale, P, labels))
    kept = d > round_off
    return SideKernel(
        np.ascontiguousarray(P[:, kept] * np.sqrt(d[kept])), np.zeros(len(d)), scale, labels, lengths, True
    )


def _describe_repair(name: str, d: Array, P: Array, labels: Labels) -> str:
    negative = d < 0
    # The change is semidefinite, so its largest entry is on its diagonal.
    raised = matmul(P[:, negative] ** 2, -d[negative])
    i = int(np.argmax(raised))
    return (
        f"{name} is not positive semidefinite (least eigenvalue {d[0]:.3g}), so the nearest matrix that is was used. "
        f"That changed it by {norm(d[negative]):.3g} in Frobenius norm ({100 * norm(d[negative]) / norm(d):.2g}%), "
        f"and most at {entry_name(i, i, labels)}, by {raised[i]:.3g}."
    )


def _lengths(diagonal: Array, name: str, labels: Labels) -> Array:
    if (diagonal <= 0).any():
        i = int(np.argmin(diagonal))
        raise InputError(
            f"{name} is {diagonal[i]:g} at {entry_name(i, i, labels)}, and normalising needs a positive "
            "diagonal. Correct that entry or drop the object."
        )
    return np.asarray(np.sqrt(diagonal))


def _scale(diagonal: Array, name: str, labels: Labels) -> float:
    if not diagonal.any():
        raise InputError(
            f"{name} has no positive entry on its diagonal, so it is not a similarity. If it holds distances D, "
            "convert them first, for example to exp(-(D / width) ** 2)."
        )
    i, typical = int(np.argmax(diagonal)), np.median(diagonal[diagonal > 0])
    if diagonal[i] > _WIDEST_RANGE * typical:
        warn(
            f"{name} is {diagonal[i]:.3g} at {entry_name(i, i, labels)}, and its diagonal is typically "
            f"{typical:.3g}, so round-off will blur the other objects. Pass normalize=True, or correct that object."
        )
    return float(diagonal.mean())
