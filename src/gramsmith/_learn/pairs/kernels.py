"""The boundary for kernels: whatever the user passed becomes a positive semidefinite matrix or factor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramsmith import _inputs
from gramsmith._errors import InputError, warn
from gramsmith._inputs.symmetry import RULES
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import EPS, cholesky, eigh, gram, matmul, norm, pivoted_cholesky, row_squares
from gramsmith._types import Array, Labels

_WIDEST_RANGE = 1e8  # beyond it, a typical object keeps under half of its digits beside the largest
_THIN = 0.85  # below this share of full rank, decomposing a factor is faster than decomposing the matrix


@dataclass(frozen=True)
class Kernel:
    """`values`, or ``values @ values.T + diag(residual)`` if there is a residual; in units of `scale`."""

    values: Array
    residual: Array | None
    scale: float  # the mean self-similarity, divided out so that single precision cannot overflow
    labels: Labels
    lengths: Array | None  # the roots of the diagonal that normalising divided out
    was_clipped: bool = False  # then the columns of `values` are the eigenvectors that were kept, scaled

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, objects: Array) -> Array:
        """The rows of `values` for some ascending objects, without a copy if that is all of them."""
        return self.values if len(objects) == len(self) else self.values[objects]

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


def as_kernel(source: Any, name: str, *, symmetrize: str | None = None, normalize: bool = False) -> Kernel:
    """Check an array, a DataFrame, or a result of `complete`, `approximate_kernel` or `nearest_psd`."""
    _inputs.check_choice(symmetrize, "symmetrize", RULES)
    if source is None:
        raise InputError(f"{name} is missing. Pass the objects' square similarity matrix when you create the model.")
    if not _inputs.is_frame(source):
        # A result that holds its matrix would have to decompose it to offer a factor.
        if not getattr(source, "_is_dense", False) and hasattr(source, "factor"):
            return _from_factor(source, name, normalize)
        source = getattr(source, "matrix", source)
    return _from_matrix(source, name, symmetrize, normalize)


def _from_factor(source: Any, name: str, normalize: bool) -> Kernel:
    given = source.factor
    labels = given.index if _inputs.is_frame(given) else getattr(source, "_labels", None)
    factor = _inputs.as_real(given, f"{name}.factor")
    residual = _inputs.as_real(getattr(source, "residual_diagonal", np.zeros(len(factor))), f"{name}.residual_diagonal")
    if factor.ndim != 2 or residual.shape != factor.shape[:1]:
        raise InputError(
            f"{name} has a factor of shape {factor.shape} and a residual diagonal of shape {residual.shape}. "
            "They must be (n, rank) and (n,)."
        )
    diagonal = row_squares(factor) + residual
    if (bad := ~(np.isfinite(diagonal) & (residual >= 0))).any():
        raise InputError(
            f"{name} is not a kernel at object {_inputs.label_of(int(np.argmax(bad)), labels)!r}: "
            "its factor must be finite, and its residual diagonal finite and not negative."
        )
    lengths = _lengths(diagonal, name, labels) if normalize else None
    scale = 1.0 if normalize else _scale(diagonal, name, labels)
    divisor = diagonal if normalize else np.full(len(factor), scale)
    factor /= np.sqrt(divisor)[:, None]
    residual[residual <= factor.shape[1] * EPS * diagonal] = 0  # what subtracting the factor's diagonal leaves
    return Kernel(factor, residual / divisor, scale, labels, lengths)


def _from_matrix(source: Any, name: str, symmetrize: str | None, normalize: bool) -> Kernel:
    values, labels = _inputs.as_symmetric(source, name, symmetrize)
    if (unknown := np.isnan(values)).any():
        entry = _inputs.entry_name(*_inputs.first_entry(unknown), labels)
        raise InputError(
            f"{name} has {unknown.sum():,} unknown entries, the first at {entry}. "
            "Fill them in first with gramsmith's `complete`, and pass its result."
        )
    lengths = _lengths(values.diagonal(), name, labels) if normalize else None
    if lengths is not None:
        values /= np.outer(lengths, lengths)
    scale = _scale(np.maximum(values.diagonal(), 0), name, labels)
    values /= scale
    require_memory(32.0 * values.size, f"Decomposing {name}", "Pass a thin factor, from approximate_kernel.")
    round_off = len(values) * EPS * norm(values)
    order, L = pivoted_cholesky(values.T, len(values) * EPS)  # column-major, as LAPACK reads it
    factor, rest = L[np.argsort(order)], order[L.shape[1] :]
    if norm(values[np.ix_(rest, rest)] - gram(factor[rest])) <= round_off:
        if factor.shape[1] < _THIN * len(values):
            return Kernel(factor, np.zeros(len(values)), scale, labels, lengths)
        return Kernel(values, None, scale, labels, lengths)
    if cholesky(values, shift=round_off) is not None:  # tiny pivots can magnify round-off in what they leave
        return Kernel(values, None, scale, labels, lengths)

    d, P = eigh(values, overwrite=True)
    if d[0] < -_inputs.round_off_of(source) * d[-1]:
        warn(_describe_repair(name, d * scale, P, labels))
    kept = d > round_off
    return Kernel(np.ascontiguousarray(P[:, kept] * np.sqrt(d[kept])), np.zeros(len(d)), scale, labels, lengths, True)


def _describe_repair(name: str, d: Array, P: Array, labels: Labels) -> str:
    negative = d < 0
    # The change is semidefinite, so its largest entry is on its diagonal.
    raised = matmul(P[:, negative] ** 2, -d[negative])
    i = int(np.argmax(raised))
    return (
        f"{name} is not positive semidefinite (least eigenvalue {d[0]:.3g}), so the nearest matrix that is was used. "
        f"That changed it by {norm(d[negative]):.3g} in Frobenius norm ({100 * norm(d[negative]) / norm(d):.2g}%), "
        f"and most at {_inputs.entry_name(i, i, labels)}, by {raised[i]:.3g}."
    )


def _lengths(diagonal: Array, name: str, labels: Labels) -> Array:
    if (diagonal <= 0).any():
        i = int(np.argmin(diagonal))
        raise InputError(
            f"{name} is {diagonal[i]:g} at {_inputs.entry_name(i, i, labels)}, and normalising needs a positive "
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
            f"{name} is {diagonal[i]:.3g} at {_inputs.entry_name(i, i, labels)}, and its diagonal is typically "
            f"{typical:.3g}, so round-off will blur the other objects. Pass normalize=True, or correct that object."
        )
    return float(diagonal.mean())
